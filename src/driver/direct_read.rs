//! Lets the host read a node's socket itself during a run of calls.
//!
//! Passing each datagram from the background thread to the host costs more than the round trip. So
//! while the host keeps waiting for calls or replies it reads the socket, and the background thread
//! only checks it once a period. A host that stops polling delays a packet by one period. The period
//! doubles while those checks find nothing, since each costs about as much as a call.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use super::node_id::NodeId;
use super::poller::WakeablePoller;
use crate::Time;

/// Two waits less than this far apart start a direct read. An event loop watches the socket between its
/// events too, whereas after a blocking call nobody does.
pub(super) const EVENT_GAP: Duration = Duration::from_millis(4);
pub(super) const BLOCKING_GAP: Duration = PERIOD;
const PERIOD: Duration = Duration::from_millis(1);
const LONGEST_PERIOD: Duration = Duration::from_millis(8);

pub(super) struct DirectRead {
    pub until: Time,
    period: Duration,
    /// Whether the host has waited for a call or a reply in this period.
    pub is_wanted: bool,
    socket_poller: Option<Arc<WakeablePoller>>,
}

impl DirectRead {
    /// The first period is long enough for another wait after the same `gap`.
    pub fn new(now: Time, gap: Duration) -> DirectRead {
        let period = PERIOD.max(gap * 2);
        DirectRead { until: now + period, period, is_wanted: false, socket_poller: None }
    }

    /// Starts the next period, and returns whether the host used the last.
    pub fn renew(&mut self, now: Time) -> bool {
        self.period = LONGEST_PERIOD.min(self.period * 2);
        self.until = now + self.period;
        std::mem::take(&mut self.is_wanted)
    }

    /// A thread that is awake anyway renews a used period early, which saves its next wake-up.
    pub fn is_due(&self, now: Time) -> bool {
        now >= self.until || self.is_wanted && now + self.period / 2 >= self.until
    }

    /// After a check has found packets that the host had left.
    pub fn shorten(&mut self, now: Time) {
        (self.period, self.until) = (PERIOD, self.until.min(now + PERIOD));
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
