//! The datagrams that wait for the driver, in one buffer so that a batch costs no allocation.

use std::net::SocketAddr;
use std::ops::Range;

use crate::limits::{MAX_IPV6_PACKET_SIZE, MAX_LINK_PACKET_SIZE, MAX_PACKET_SIZE, MIN_PACKET_SIZE};

/// What stays allocated after a burst.
const KEPT_BYTES: usize = 128 * 1024;
/// A burst is over after so many batches that fit in that.
const CALM_BATCHES: u8 = 32;

/// Datagrams to send, in order. The driver empties it after each batch of inputs.
///
/// One above [`MAX_PACKET_SIZE`] should be dropped rather than sent
/// as IP fragments: that is how the node learns what its path carries.
#[derive(Debug, Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    datagrams: Vec<(SocketAddr, Range<usize>)>,
    calm_batches: u8,
}

/// One or more datagrams of `size` bytes, end to end. The last may be shorter.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub to: SocketAddr,
    pub bytes: &'a [u8],
    pub size: usize,
}

impl Run<'_> {
    /// Whether its datagrams are larger than those that any path must take, whole or as fragments.
    pub fn is_large(&self) -> bool {
        self.size > if self.to.is_ipv6() { MAX_IPV6_PACKET_SIZE } else { MAX_PACKET_SIZE }
    }
}

impl Outbox {
    /// Adds the datagram that `write` appends, and returns its size.
    pub(super) fn push(&mut self, to: SocketAddr, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.datagrams.push((to, start..self.bytes.len()));
        self.bytes.len() - start
    }

    /// Takes back the last datagram.
    pub(super) fn pop(&mut self) {
        if let Some((_, range)) = self.datagrams.pop() {
            self.bytes.truncate(range.start);
        }
    }

    /// Each destination with its datagram.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SocketAddr, &[u8])> + Clone {
        self.datagrams.iter().map(|(to, range)| (*to, &self.bytes[range.clone()]))
    }

    /// The same datagrams, with neighbours of one size and destination joined, up to `most` of them.
    pub(crate) fn runs(&self, most: usize) -> impl Iterator<Item = Run<'_>> + Clone {
        let mut rest = &self.datagrams[..];
        std::iter::from_fn(move || {
            let (to, first) = rest.first()?;
            let (size, mut end, mut count) = (first.len(), first.end, 1);
            for (next_to, next) in rest[1..].iter().take(most - 1) {
                // The tail of a long message may end a run.
                let fits = next.len() == size || next.len() < size && size > MIN_PACKET_SIZE;
                if next_to != to || !fits || next.end - first.start > MAX_LINK_PACKET_SIZE {
                    break;
                }
                (end, count) = (next.end, count + 1);
                if next.len() < size {
                    break;
                }
            }
            rest = &rest[count..];
            Some(Run { to: *to, bytes: &self.bytes[first.start..end], size })
        })
    }

    /// The bytes of all datagrams.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Whether there is nothing to send.
    pub fn is_empty(&self) -> bool {
        self.datagrams.is_empty()
    }

    /// Forgets the datagrams.
    pub fn clear(&mut self) {
        let is_calm = self.bytes.len() <= KEPT_BYTES;
        self.calm_batches = if is_calm { self.calm_batches.saturating_add(1) } else { 0 };
        self.bytes.clear();
        if self.calm_batches >= CALM_BATCHES {
            self.bytes.shrink_to(KEPT_BYTES);
        }
        self.datagrams.clear();
    }
}
