//! What a member does while it has the token: it issues numbers to its own callers.

use std::time::Duration;

use super::context::Context;
use super::message::Token;
use super::types::{Cargo, Hop, Numbers};
use super::waiters::{Kind, Request, Waiters};
use crate::base::safety::Rule;
use crate::limits::MAX_RING_NUMBER;
use crate::{Answer, Error, RequestId, Time};

/// How long a member that takes tickets in a loop keeps a token that others want.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// The most that a ceiling is raised beyond need, and so about the largest gap after a loss.
const MAX_HEADROOM: u64 = 1 << 30;

/// What a member keeps of a ring from one view to the next.
#[derive(Default)]
pub(super) struct LocalState {
    /// The highest numbers seen. They are the token's own while it is here.
    pub next: Numbers,
    pub cargo: Cargo,
    /// The last hop that this member made or received.
    pub last_hop: Option<Hop>,
    /// Whether that hop was to this member.
    pub held_last: bool,
    /// The fencing number of the local caller that has the lock.
    pub grant: Option<u64>,
    /// The request that was last granted the lock.
    pub granted_to: Option<RequestId>,
    pub granted_at: Time,
    /// The fence of a grant that was revoked, and when it lapses.
    pub revoked: Option<(u64, Time)>,
    pub waiters: Waiters,
    last_ticket_at: Option<Time>,
    /// Whether tickets are taken in a loop: the latest request came within a time slice of the
    /// last.
    streaming: bool,
    unlocked_at: Option<Time>,
    /// The same for the latest request for the lock, and the unlock before.
    relocking: bool,
}

impl LocalState {
    pub fn new() -> LocalState {
        LocalState { next: Numbers::FIRST, ..LocalState::default() }
    }

    pub fn enqueue(&mut self, now: Time, id: RequestId, request: Request, deadline: Time) {
        let follows = |last: Option<Time>| last.is_some_and(|last| now - last < TIME_SLICE);
        match request {
            Request::Tickets(_) => self.streaming = follows(self.last_ticket_at),
            Request::Lock => self.relocking = follows(self.unlocked_at),
            _ => {}
        }
        self.waiters.push(id, request, deadline);
    }

    /// When the present grant lapses, if it was revoked.
    #[inline]
    pub fn revoked_until(&self) -> Option<Time> {
        self.revoked.filter(|&(fence, _)| self.grant == Some(fence)).map(|(_, until)| until)
    }

    pub fn unlock(&mut self, now: Time) {
        (self.grant, self.unlocked_at) = (None, Some(now));
    }

    /// Whether a token that leaves now should come back. A member that locks in a loop is about to
    /// ask again, and its token request would cost as much as the hop.
    pub fn wants_token_back(&self, now: Time) -> bool {
        self.waiters.first_for_token().is_some()
            || (self.relocking && self.unlocked_at == Some(now))
    }

    #[inline]
    fn issue_tickets(&mut self, now: Time, count: u64) -> u64 {
        self.last_ticket_at = Some(now);
        self.next.ticket += count;
        self.next.ticket - count
    }
}

/// The token, from its arrival until it is passed on.
pub(super) struct HeldToken {
    /// Its numbers and cargo are in the [`LocalState`] meanwhile.
    pub token: Token,
    /// Requests up to this id are served before the token leaves. Later ones wait for the other
    /// members.
    serve_up_to: RequestId,
    stay_until: Time,
    /// The fast path issues tickets up to here. Beyond it, the ceiling may need raising.
    fast_path_limit: u64,
}

impl HeldToken {
    pub fn begin(now: Time, local: &LocalState, token: Token) -> HeldToken {
        let streams = local.streaming && local.waiters.has(Kind::Tickets);
        let stay_until = if streams { now + TIME_SLICE } else { Time::ZERO };
        HeldToken { token, serve_up_to: local.waiters.last_id(), stay_until, fast_path_limit: 0 }
    }

    /// Issues tickets when doing so calls for no message and no timer.
    #[inline]
    pub fn try_tickets(&self, now: Time, local: &mut LocalState, count: u64) -> Option<u64> {
        let may_stay = self.token.requests.is_empty() || now < self.stay_until;
        let fits = local.next.ticket + count <= self.fast_path_limit;
        (may_stay && fits && !local.waiters.has(Kind::Tickets))
            .then(|| local.issue_tickets(now, count))
    }

    /// Serves the waiters that can be served. Returns the ceilings to ask for, if these run low.
    pub fn serve(
        &mut self,
        cx: &mut Context,
        local: &mut LocalState,
        may_lock: bool,
    ) -> Option<Numbers> {
        if self.token.requests.is_empty() {
            self.serve_up_to = self.serve_up_to.max(local.waiters.last_id());
        }
        let mut need = Numbers::default();
        while let Some((id, Request::Tickets(count))) = local.waiters.first(Kind::Tickets) {
            let Some(room) = room(local.next.ticket + count, self.token.ceilings.ticket) else {
                need.ticket = count;
                break;
            };
            let first = room.map(|()| local.issue_tickets(cx.now, count));
            local.waiters.remove(id);
            cx.complete(id, first.map(Answer::Tickets));
        }
        while may_lock
            && local.grant.is_none()
            && let Some((id, _)) = local.waiters.first(Kind::Lock)
            && id <= self.serve_up_to
            && let Some(room) = room(local.next.fence + 1, self.token.ceilings.fence)
        {
            let fence = room.map(|()| {
                (local.next.fence, local.granted_to) = (local.next.fence + 1, Some(id));
                local.granted_at = cx.now;
                *local.grant.insert(local.next.fence - 1)
            });
            local.waiters.remove(id);
            cx.complete(id, fence.map(Answer::Fence));
        }
        // A ring gets room for tickets, and with it a counter, only once one is wanted.
        let has_tickets = need.ticket > 0 || self.token.start.ticket < self.token.ceilings.ticket;
        self.ceilings_needed(cx.headroom, local.next.plus(need), has_tickets)
    }

    /// Headroom grows with use, so that a busy ring seldom writes and a quiet one jumps little.
    fn ceilings_needed(&mut self, least: u64, next: Numbers, has_tickets: bool) -> Option<Numbers> {
        let Token { start, ceilings, .. } = self.token;
        let room = |next: u64, start| next.saturating_sub(start).clamp(least, MAX_HEADROOM);
        let full = Numbers {
            ticket: if has_tickets { room(next.ticket, start.ticket) } else { 0 },
            fence: room(next.fence, start.fence),
        };
        let half = Numbers { ticket: full.ticket / 2, fence: full.fence / 2 };
        let is_short = !ceilings.covers(next.plus(half));
        self.fast_path_limit =
            ceilings.ticket.saturating_sub(if is_short { 0 } else { half.ticket });
        is_short.then(|| next.plus(full))
    }

    /// When the token should go to the next member, as things stand.
    pub fn leave_at(&self, local: &LocalState) -> Time {
        let is_owed = local.waiters.first_for_token().is_some_and(|id| id <= self.serve_up_to);
        let is_locked = local.grant.is_some() && Rule::KeepTokenUnderLock.is_on();
        let stays = self.token.requests.is_empty() || is_locked || is_owed;
        if stays { Time::NEVER } else { self.stay_until }
    }
}

/// Whether numbers below `end` may be issued: yes, never, or `None` for not yet.
fn room(end: u64, ceiling: u64) -> Option<Result<(), Error>> {
    if end > MAX_RING_NUMBER {
        let limit = usize::try_from(MAX_RING_NUMBER).unwrap_or(usize::MAX);
        return Some(Err(Error::Full { what: "the ring's range of numbers", limit }));
    }
    (end <= ceiling || !Rule::StayBelowCeilings.is_on()).then_some(Ok(()))
}
