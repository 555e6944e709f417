//! Finds the largest datagram that a path carries, as in RFC 8899.
//!
//! A connection starts at the size that all other packets have. While it has large messages to
//! send, it tries the next size with a packet of padding. If large packets keep being lost while
//! smaller ones arrive, it falls to the smallest size and climbs again. It needs no ICMP.

use std::time::Duration;

use crate::Time;
use crate::base::backoff::Retry;
use crate::limits::{MAX_IPV6_PACKET_SIZE, MAX_LINK_PACKET_SIZE, MAX_PACKET_SIZE, MIN_PACKET_SIZE};

/// Datagram sizes for any path, IPv6's minimum, tunnels, Ethernet, the smallest jumbo frames of
/// the clouds, and loopback.
const SIZES: [usize; 6] =
    [MIN_PACKET_SIZE, MAX_IPV6_PACKET_SIZE, 1352, MAX_PACKET_SIZE, 8452, MAX_LINK_PACKET_SIZE];
/// The pause between probes that fail doubles up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// So many losses in a row, each found by another acknowledgement, mean a black hole. Fewer are common
/// on a path that loses a third of all packets.
const BLACK_HOLE_LOSSES: u32 = 8;

pub(super) struct PathMtu {
    size: usize,
    probe: Retry,
    /// The losses since a packet as large as `smallest_lost` last arrived.
    losses: u32,
    smallest_lost: usize,
}

impl PathMtu {
    pub fn new(size: usize) -> PathMtu {
        PathMtu { size, probe: Retry::NOW, losses: 0, smallest_lost: usize::MAX }
    }

    /// The largest datagram to send.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The size to probe now, if any, up to `limit`. An answer is due within `timeout`.
    pub fn next_probe(&mut self, now: Time, limit: usize, timeout: Duration) -> Option<usize> {
        let mut sizes = SIZES.into_iter().map(|size| size.min(limit));
        let size = sizes.find(|&size| size > self.size)?;
        self.probe.fire(now, timeout, LONGEST_PAUSE).and(Some(size))
    }

    pub fn handle_probe_acked(&mut self, size: usize) {
        if size > self.size {
            *self = PathMtu::new(size);
        }
    }

    pub fn handle_acked(&mut self, size: usize) {
        if size >= self.smallest_lost {
            (self.losses, self.smallest_lost) = (0, usize::MAX);
        }
    }

    /// Takes the size of the largest packet that one acknowledgement has shown to be lost.
    pub fn handle_loss(&mut self, size: usize) {
        if (MIN_PACKET_SIZE + 1..=self.size).contains(&size) {
            self.losses += 1;
            self.smallest_lost = self.smallest_lost.min(size);
            if self.losses == BLACK_HOLE_LOSSES {
                *self = PathMtu::new(MIN_PACKET_SIZE);
            }
        }
    }
}
