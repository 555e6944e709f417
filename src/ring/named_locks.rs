//! The callers that lock a ring by its name. Each keeps the member in the ring as a handle does,
//! from its request until that fails or it releases its grant.

use std::collections::BTreeMap;
use std::time::Duration;

use super::context::{Context, Outcome};
use super::message::{Name, ToLeader};
use crate::base::backoff::Retry;
use crate::session::LeaseKind;
use crate::{Answer, RequestId, Time};

/// How long a member stays after the last caller, so that a loop on one name changes no view.
const LINGER: Duration = Duration::from_millis(50);
/// How long a try-lock waits for a leader. That is enough to find one, but not to elect one.
const LEADER_WAIT: Duration = Duration::from_secs(1);

pub(super) struct NamedLocks {
    /// Each caller's request, and its fence once it was granted the lock.
    callers: BTreeMap<RequestId, Option<u64>>,
    /// The requests that wait only until another is known to hold the lock, and when each was made.
    tries: BTreeMap<RequestId, Time>,
    try_retry: Retry,
    linger_until: Option<Time>,
}

impl Default for NamedLocks {
    fn default() -> NamedLocks {
        NamedLocks {
            callers: BTreeMap::new(),
            tries: BTreeMap::new(),
            try_retry: Retry::STOPPED,
            linger_until: None,
        }
    }
}

impl NamedLocks {
    /// Whether the member should be in the ring for them.
    pub fn is_active(&self) -> bool {
        !self.callers.is_empty() || self.linger_until.is_some()
    }

    pub fn has(&self, id: RequestId) -> bool {
        self.callers.contains_key(&id)
    }

    pub fn add(&mut self, now: Time, id: RequestId, is_try: bool) {
        self.callers.insert(id, None);
        self.linger_until = None;
        if is_try {
            self.tries.insert(id, now);
            self.try_retry = Retry::NOW;
        }
    }

    pub fn remove(&mut self, now: Time, id: RequestId) {
        self.tries.remove(&id);
        if self.callers.remove(&id).is_some() && self.callers.is_empty() {
            self.linger_until = Some(now + LINGER);
        }
    }

    /// The fence that a caller was granted.
    pub fn fence(&self, id: RequestId) -> Option<u64> {
        *self.callers.get(&id)?
    }

    /// The caller that was granted this fence. Grants go in order, so it is among the first.
    pub fn granted(&self, fence: u64) -> Option<RequestId> {
        self.callers.iter().find(|(_, granted)| **granted == Some(fence)).map(|(&id, _)| id)
    }

    /// Takes note of the requests that ended since `cx.outcomes` had the length `since`.
    #[inline]
    pub fn note_outcomes(&mut self, cx: &Context, since: usize) {
        if self.callers.is_empty() {
            return;
        }
        for outcome in cx.outcomes.range(since..) {
            match *outcome {
                Outcome::Done(id, Ok(Answer::Fence(fence))) if self.has(id) => {
                    self.tries.remove(&id);
                    self.callers.insert(id, Some(fence));
                }
                Outcome::Done(id, _) => self.remove(cx.now, id),
                _ => {}
            }
        }
        self.try_retry.set_running(!self.tries.is_empty());
    }

    /// The try-locks that wait, up to the request `last`.
    pub fn tries(&self, last: RequestId) -> impl Iterator<Item = RequestId> {
        self.tries.range(..=last).map(|(&id, _)| id)
    }

    /// How often the holder has been asked for since the latest try-lock.
    pub fn attempts(&self) -> u32 {
        self.try_retry.backoff.attempts
    }

    /// The latest try-lock that has waited long enough, while no leader renews this member's lease.
    #[inline]
    pub fn last_try_without_leader(&self, cx: &Context) -> Option<RequestId> {
        let is_due = |(_, at): &(_, &Time)| {
            cx.leases.until(LeaseKind::Short).is_none() && **at + LEADER_WAIT <= cx.now
        };
        self.tries.iter().take_while(is_due).last().map(|(&id, _)| id)
    }

    /// Asks who holds the lock, for as long as a try-lock waits.
    #[inline]
    pub fn ask_for_holder(&mut self, cx: &mut Context, name: &Name) {
        let last = self.tries.keys().next_back();
        if cx.retry_while(last.is_some(), &mut self.try_retry, cx.token_retransmit).is_some()
            && let Some(last) = last
        {
            cx.send_to_leader(name, ToLeader::TryLock(last.0));
        }
    }

    /// Ends the lingering if it would end by `time`, and returns whether it did.
    pub fn stop_lingering(&mut self, time: Time) -> bool {
        self.linger_until.take_if(|until| *until <= time).is_some()
    }

    pub fn deadline(&self) -> Time {
        self.try_retry.at.min(self.linger_until.unwrap_or(Time::NEVER))
    }
}
