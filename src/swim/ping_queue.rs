//! Pings addresses that may not be members yet: seeds, and whatever the host or gossip names.

use std::collections::VecDeque;
use std::net::{SocketAddr, SocketAddrV4, SocketAddrV6};

use super::{Piggyback, View};
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::transport::{Destination, Io};

/// The pings leave in small groups, so that their answers do not overflow our socket.
const PINGS_AT_ONCE: usize = 32;

/// A whole table may wait here, and a sorted list takes under half the memory of a hash set.
struct Queue<A> {
    addrs: VecDeque<A>,
    sorted: Vec<A>,
}

impl<A> Default for Queue<A> {
    fn default() -> Queue<A> {
        Queue { addrs: VecDeque::new(), sorted: Vec::new() }
    }
}

impl<A: Copy + Ord + Into<SocketAddr>> Queue<A> {
    fn push(&mut self, addr: A) {
        if let Err(place) = self.sorted.binary_search(&addr) {
            self.sorted.insert(place, addr);
            self.addrs.push_back(addr);
        }
    }

    fn pop(&mut self) -> Option<SocketAddr> {
        let addr = self.addrs.pop_front()?;
        self.sorted.remove(self.sorted.partition_point(|other| *other < addr));
        if self.addrs.is_empty() {
            *self = Queue::default();
        }
        Some(addr.into())
    }
}

#[derive(Default)]
pub(super) struct PingQueue {
    /// Apart, since an IPv4 address takes a fifth of the memory.
    ipv4: Queue<SocketAddrV4>,
    ipv6: Queue<SocketAddrV6>,
    pub budget: Budget<1024>,
}

impl PingQueue {
    pub fn len(&self) -> usize {
        self.ipv4.addrs.len() + self.ipv6.addrs.len()
    }

    pub fn push(&mut self, addr: SocketAddr) {
        match addr {
            _ if self.len() == MAX_MEMBERS => {}
            SocketAddr::V4(addr) => self.ipv4.push(addr),
            SocketAddr::V6(addr) => self.ipv6.push(addr),
        }
    }

    pub fn deadline(&self) -> Time {
        if self.len() == 0 { Time::NEVER } else { self.budget.ready_at() }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, view: &View) {
        for _ in 0..PINGS_AT_ONCE.min(self.len()) {
            if self.budget.allows(io.now, view.timing.gossip_period())
                && let Some(addr) = self.ipv4.pop().or_else(|| self.ipv6.pop())
            {
                view.ping(io, Destination::anyone(addr), &[], Piggyback::OwnRecord);
            }
        }
    }
}
