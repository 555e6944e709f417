//! The wait for the lock.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::Result;
use swimring::limits::MAX_TIMER;
use swimring::{Election, Error, Event, RequestId, Ring, Started};

use crate::text;
use crate::visit::Visit;

/// Even a free lock takes a few round trips and a write to the voters' disks.
const MIN_WAIT: Duration = Duration::from_millis(500);
/// After this a person at a terminal is told what the wait is for.
const QUIET_WAIT: Duration = Duration::from_secs(1);

pub struct Queue<'a> {
    pub visit: &'a Visit,
    pub election: &'a Election,
    pub ring: &'a Ring,
    pub name: &'a str,
}

impl Queue<'_> {
    /// The fencing number, or `None` if the lock stayed busy.
    pub fn wait(&self, limit: Option<Duration>) -> Result<Option<u64>> {
        let mut limit = limit.unwrap_or(MAX_TIMER).max(MIN_WAIT);
        let holder = loop {
            match self.ask(limit) {
                Err(Error::Timeout(_)) => limit = MIN_WAIT,
                fence => return Ok(Some(fence?)),
            }
            // A lock that nobody has is only slow, which a caller must not take for "busy".
            self.visit.wait_leader(self.election)?;
            let holder = self.holder();
            if holder.is_some() || self.visit.time_left().is_zero() {
                break holder.unwrap_or_default();
            }
        };
        text::complain(format_args!("the lock {:?} is busy{holder}", self.name));
        Ok(None)
    }

    fn ask(&self, limit: Duration) -> swimring::Result<u64> {
        let request = match self.ring.start_lock(limit)? {
            Started::Done(fence) => return Ok(fence),
            Started::Pending(request) => request,
        };
        if stderr().is_terminal() && !self.ends_soon(request) {
            let holder = self.holder().unwrap_or_default();
            text::complain(format_args!("waiting for the lock {:?}{holder}", self.name));
        }
        Ok(self.visit.node.wait(request)?.number)
    }

    fn ends_soon(&self, request: RequestId) -> bool {
        let (inbox, until) = (self.visit.node.inbox(), Instant::now() + QUIET_WAIT);
        let next = || inbox.poll(until.saturating_duration_since(Instant::now()));
        std::iter::from_fn(next).any(|(_, event)| event == Event::Completed(request))
    }

    /// The end of a sentence that names another member with the token.
    fn holder(&self) -> Option<String> {
        let holder = self.election.holder(self.name, MIN_WAIT).ok()?;
        let other = holder.filter(|&uuid| uuid != self.visit.node.me().uuid)?;
        Some(format!("; the token is with {}", self.visit.names.locate_uuid(other)))
    }
}
