//! Lets the host read a node's socket itself during a run of calls.
//!
//! Passing each datagram from the background thread to the host costs more than the round trip. So
//! while the host keeps waiting for calls or replies it reads the socket, and the background thread
//! only checks it once a period. A host that stops polling delays a packet by one period.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::node_id::NodeId;
use super::poller::WakeablePoller;
use crate::Time;

pub(super) const PERIOD: Duration = Duration::from_millis(1);

pub(super) struct DirectRead {
    pub until: Time,
    /// Whether the host has waited for a call or a reply in this period.
    pub is_wanted: bool,
    socket_poller: Option<Arc<WakeablePoller>>,
}

impl DirectRead {
    pub fn new(now: Time) -> DirectRead {
        DirectRead { until: now + PERIOD, is_wanted: false, socket_poller: None }
    }

    /// Starts the next period, and returns whether the host used the last.
    pub fn renew(&mut self, now: Time) -> bool {
        self.until = now + PERIOD;
        std::mem::take(&mut self.is_wanted)
    }

    /// Where a thread that blocks outside the inbox waits for the socket. `None` if there are no
    /// descriptors to spare; the socket is then read once a period.
    pub fn socket_poller(&mut self, id: NodeId, socket: impl AsFd) -> Option<Arc<WakeablePoller>> {
        if self.socket_poller.is_none() {
            let epoll = WakeablePoller::new(false).ok()?;
            epoll.poller.add(socket, id.0).ok()?;
            self.socket_poller = Some(Arc::new(epoll));
        }
        self.socket_poller.clone()
    }
}
