//! The wait for the lock.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use swimring::limits::MAX_TIMER;
use swimring::{Election, Event, RequestId, Ring, Started, Uuid};

use crate::client::Client;
use crate::text;

/// After this a person at a terminal is told what the wait is for.
const QUIET_WAIT: Duration = Duration::from_secs(1);
/// The pause between two questions about a lock that was free, yet has not been granted.
const QUERY_INTERVAL: Duration = Duration::from_millis(50);

pub struct Queue<'a> {
    pub client: &'a Client,
    pub election: &'a Election,
    pub ring: &'a Ring,
    pub name: &'a str,
    /// How long to wait for a lock that another member holds.
    pub wait: Duration,
    /// How much longer to wait for one that nobody is known to hold.
    pub timeout: Duration,
}

/// The state of a request for the lock.
enum Progress {
    /// It was granted, or has failed.
    Ended,
    HeldBy(Uuid),
    Pending,
}

impl Queue<'_> {
    /// The fencing number, or else the member that has said that it holds the lock.
    pub fn acquire(&self) -> Result<Result<u64, Uuid>> {
        let mut query_at = Instant::now() + self.wait;
        let request = match self.ring.start_lock((self.wait + self.timeout).min(MAX_TIMER))? {
            Started::Done(fence) => return Ok(Ok(fence)),
            Started::Pending(request) => request,
        };
        if self.wait > QUIET_WAIT && stderr().is_terminal() {
            let holder = match self.check(request, Instant::now() + QUIET_WAIT, QUIET_WAIT)? {
                Progress::Ended => return self.fence(request).map(Ok),
                Progress::HeldBy(uuid) => format!(", held by {}", self.locate(uuid)),
                Progress::Pending => String::new(),
            };
            text::complain(format_args!("waiting for the lock {:?}{holder}", self.name));
        }
        loop {
            match self.check(request, query_at, self.timeout)? {
                Progress::Ended => return self.fence(request).map(Ok),
                Progress::HeldBy(uuid) => return Ok(Err(uuid)),
                Progress::Pending => query_at = Instant::now() + QUERY_INTERVAL,
            }
        }
    }

    /// Waits for ever, and says when that begins and ends, for the log of a service.
    pub fn stand_by(&self) -> Result<u64> {
        text::complain(format_args!("waiting for the lock {:?}", self.name));
        let fence = self.fence(self.ring.start_turn(Duration::ZERO)?)?;
        text::complain(format_args!("got the lock {:?} with fence {fence}", self.name));
        Ok(fence)
    }

    /// Waits for `request` until `query_at`, and then also for word of the lock's holder.
    fn check(&self, request: RequestId, query_at: Instant, timeout: Duration) -> Result<Progress> {
        if self.next_completed(query_at).is_some() {
            return Ok(Progress::Ended);
        }
        let query = self.election.start_lock_holder(self.name, timeout)?;
        if self.next_completed(Instant::now() + MAX_TIMER) == Some(request) {
            return Ok(Progress::Ended);
        }
        let (node, me) = (&self.client.node, self.client.node.me().uuid);
        let holder = node.wait(query).ok().and_then(|answer| answer.holder());
        Ok(holder.filter(|&uuid| uuid != me).map_or(Progress::Pending, Progress::HeldBy))
    }

    fn next_completed(&self, until: Instant) -> Option<RequestId> {
        let next =
            || self.client.node.inbox().poll(until.saturating_duration_since(Instant::now()));
        std::iter::from_fn(next).find_map(|(_, event)| match event {
            Event::Completed(request) => Some(request),
            _ => None,
        })
    }

    fn fence(&self, request: RequestId) -> Result<u64> {
        let answer = self.client.node.wait(request).map_err(|error| match self.election.status() {
            Ok(status) if status.leader.is_none() => self.client.vacancy(&status),
            _ => error.into(),
        });
        let answer = answer.with_context(|| format!("could not get the lock {:?}", self.name))?;
        Ok(answer.number().expect("a lock is answered with its fence"))
    }

    fn locate(&self, uuid: Uuid) -> String {
        self.client.names.locate_in_ring(self.election, uuid)
    }
}
