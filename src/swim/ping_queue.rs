//! Pings addresses that may not be members yet: seeds, and whatever the host or gossip names.

use std::collections::VecDeque;
use std::net::SocketAddr;

use foldhash::HashSet;

use super::{Piggyback, View};
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::transport::{Destination, Io};

/// The pings leave in small groups, so that their answers do not overflow our socket.
const PINGS_AT_ONCE: usize = 32;

#[derive(Default)]
pub(super) struct PingQueue {
    /// A queue and a set take half the memory of a linked set, and a whole table may wait here.
    addrs: VecDeque<SocketAddr>,
    queued: HashSet<SocketAddr>,
    pub budget: Budget<1024>,
}

impl PingQueue {
    pub fn len(&self) -> usize {
        self.addrs.len()
    }

    pub fn push(&mut self, addr: SocketAddr) {
        if self.addrs.len() < MAX_MEMBERS && self.queued.insert(addr) {
            self.addrs.push_back(addr);
        }
    }

    pub fn deadline(&self) -> Time {
        if self.addrs.is_empty() { Time::NEVER } else { self.budget.ready_at() }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, view: &View) {
        for _ in 0..PINGS_AT_ONCE.min(self.addrs.len()) {
            if self.budget.allows(io.now, view.timing.gossip_period())
                && let Some(addr) = self.addrs.pop_front()
            {
                self.queued.remove(&addr);
                view.ping(io, Destination::anyone(addr), &[], Piggyback::OwnRecord);
            }
        }
    }
}
