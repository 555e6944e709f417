//! A member's questions to the leader. They join no ring, and are repeated until they are answered.

use super::context::Context;
use super::inspection::ATTEMPTS_BEFORE_SILENCE;
use super::message::{Message, Query, Reply};
use crate::base::backoff::Retry;
use crate::base::deadline_map::DeadlineMap;
use crate::limits::{MAX_COUNTERS, MAX_RINGS};
use crate::{Answer, Error, LockState, RequestId, Result, RingInfo, Time};

/// Rings come and go between pages, so a list may be longer than the limits, but not endless.
const MAX_LISTED: usize = 2 * (MAX_COUNTERS + MAX_RINGS);

struct Pending {
    query: Query,
    retry: Retry,
    deadline: Time,
    /// The pages of a list so far.
    listed: Vec<RingInfo>,
}

/// Each is due at its next attempt or its timeout.
#[derive(Default)]
pub(super) struct Queries(DeadlineMap<RequestId, Pending>);

impl Queries {
    pub fn start(&mut self, id: RequestId, query: Query, deadline: Time) {
        self.0.insert(
            id,
            Time::ZERO,
            Pending { query, retry: Retry::NOW, deadline, listed: Vec::new() },
        );
    }

    pub fn handle_reply(&mut self, cx: &mut Context, id: RequestId, reply: Reply) {
        let Some(mut pending) = self.0.remove(id) else { return };
        match pending.accept(reply) {
            Some(result) => cx.complete(id, result),
            None => self.0.insert(id, pending.retry.at.min(pending.deadline), pending),
        }
    }

    pub fn advance(&mut self, cx: &mut Context) {
        while let Some((id, mut pending)) = self.0.pop_expired(cx.now) {
            if pending.deadline <= cx.now {
                cx.complete(id, Err(Error::Timeout(pending.timeout_reason(cx))));
                continue;
            }
            let interval = match pending.query {
                Query::Holder(_) | Query::LockInfo(_) | Query::Revoke(..) => cx.token_retransmit,
                _ => cx.control_retransmit,
            };
            cx.attempt(&mut pending.retry, interval);
            cx.tell_leader(Message::Query { id: id.0, query: pending.query.clone() });
            self.0.insert(id, pending.retry.at.min(pending.deadline), pending);
        }
    }

    /// Asks a new leader at once.
    pub fn restart(&mut self) {
        let mut old = std::mem::take(&mut self.0);
        while let Some((id, pending)) = old.pop_expired(Time::NEVER) {
            self.0.insert(id, Time::ZERO, Pending { retry: Retry::NOW, ..pending });
        }
    }

    pub fn fail(&mut self, cx: &mut Context, error: impl Fn() -> Error) {
        while let Some((id, _)) = self.0.pop_expired(Time::NEVER) {
            cx.complete(id, Err(error()));
        }
    }

    pub fn deadline(&self) -> Time {
        self.0.deadline()
    }
}

impl Pending {
    /// Returns the result, or `None` if the query goes on.
    fn accept(&mut self, reply: Reply) -> Option<Result<Answer>> {
        match (&mut self.query, reply) {
            (_, Reply::Refused(error)) => return Some(Err(error.into())),
            (Query::Holder(_) | Query::LockHolder(_), Reply::Holder(holder)) => {
                return Some(Ok(Answer::Holder(holder)));
            }
            (Query::LockInfo(_), Reply::Lock(info)) => {
                let is_settled = info.state != LockState::Unreachable
                    || self.retry.backoff.attempts >= ATTEMPTS_BEFORE_SILENCE;
                return is_settled.then_some(Ok(Answer::Lock(info)));
            }
            (&mut Query::Revoke(_, fence), Reply::Lock(info)) => {
                let is_over = info.state != LockState::Unreachable && info.fence != Some(fence);
                return is_over.then_some(Ok(Answer::Done));
            }
            (Query::Delete(..), Reply::Deleted) => return Some(Ok(Answer::Done)),
            (Query::Delete(_, named @ None), Reply::Counter(version)) => *named = Some(version),
            (Query::List(asked), Reply::Page { after, rings, is_last }) if after == *asked => {
                self.listed.extend(rings);
                if is_last {
                    return Some(Ok(Answer::Rings(std::mem::take(&mut self.listed))));
                } else if self.listed.len() > MAX_LISTED {
                    return Some(Err(Error::Full { what: "the list of rings", limit: MAX_LISTED }));
                }
                asked.clone_from(&self.listed.last()?.name);
            }
            _ => return None,
        }
        self.retry = Retry::NOW;
        None
    }

    fn timeout_reason(&self, cx: &Context) -> &'static str {
        match self.query {
            Query::Delete(_, Some(_)) => {
                "the leader did not confirm the deletion, which may have been applied"
            }
            Query::Revoke(..) => "the grant is not known to have ended, and may have been revoked",
            _ if cx.leader.is_none() => "the election has no leader",
            Query::Delete(_, None) => "the leader did not answer, and nothing was deleted",
            Query::Holder(_) => "the leader did not say who has the token",
            Query::LockHolder(_) | Query::LockInfo(_) => "no member has answered for the token",
            Query::List(_) => "the leader did not list the rings",
        }
    }
}
