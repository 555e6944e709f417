//! What a member does while it has the token: it issues numbers to its own callers.

use std::time::Duration;

use super::context::{Context, Outcome};
use super::message::Token;
use super::types::{Cargo, Hop, Numbers};
use super::waiters::{Kind, Request, Waiters};
use crate::Time;
use crate::base::safety::Rule;
use crate::limits::MAX_RING_NUMBER;
use crate::{Answer, Error};

/// How long a member that takes tickets in a loop keeps a token that others want.
const SLICE: Duration = Duration::from_millis(1);
/// The most that a ceiling is raised beyond need, and so about the largest gap after a loss.
const MAX_HEADROOM: u64 = 1 << 30;

/// What a member keeps of a ring from one view to the next.
pub(super) struct Store {
    /// The highest numbers seen. They are the token's own while it is here.
    pub next: Numbers,
    pub cargo: Cargo,
    /// The last hop that this member made or received.
    pub trail: Option<Hop>,
    /// Whether that hop was to this member.
    pub held_last: bool,
    /// The fencing number of the local caller that has the lock.
    pub grant: Option<u64>,
    /// The request that was last granted the lock.
    pub granted_to: u64,
    pub waiters: Waiters,
    last_ticket_at: Option<Time>,
    /// Whether the latest ticket request came hard on the heels of the ticket before.
    streaming: bool,
    unlocked_at: Option<Time>,
    /// The same for the latest request for the lock, and the unlock before.
    relocking: bool,
}

impl Store {
    pub fn new() -> Store {
        Store {
            next: Numbers::FIRST,
            cargo: Cargo::default(),
            trail: None,
            held_last: false,
            grant: None,
            granted_to: 0,
            waiters: Waiters::default(),
            last_ticket_at: None,
            streaming: false,
            unlocked_at: None,
            relocking: false,
        }
    }

    pub fn enqueue(&mut self, now: Time, id: u64, request: Request, deadline: Time) {
        let follows = |last: Option<Time>| last.is_some_and(|last| now - last < SLICE);
        match request {
            Request::Tickets(_) => self.streaming = follows(self.last_ticket_at),
            Request::Lock => self.relocking = follows(self.unlocked_at),
            _ => {}
        }
        self.waiters.push(id, request, deadline);
    }

    pub fn unlock(&mut self, now: Time) {
        (self.grant, self.unlocked_at) = (None, Some(now));
    }

    /// Whether a token that leaves now should come back. A member that locks in a loop is about to
    /// ask again, and its want would cost as much as the hop.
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

/// The token, during one visit.
pub(super) struct Visit {
    /// Its numbers and cargo are in the [`Store`] meanwhile.
    pub token: Token,
    /// Requests up to this id are served in this visit. Later ones wait for the other members.
    admitted: u64,
    stay_until: Time,
    /// Tickets up to here need no request for a higher ceiling, beyond any that was made.
    low_water: u64,
}

impl Visit {
    pub fn begin(now: Time, store: &Store, token: Token) -> Visit {
        let streams = store.streaming && store.waiters.has(Kind::Tickets);
        let stay_until = if streams { now + SLICE } else { Time::ZERO };
        Visit { token, admitted: store.waiters.last_id(), stay_until, low_water: 0 }
    }

    /// Issues tickets when doing so calls for no message and no timer.
    #[inline]
    pub fn quick_tickets(&self, now: Time, store: &mut Store, count: u64) -> Option<u64> {
        let may_stay = self.token.wants.is_empty() || now < self.stay_until;
        let fits = store.next.ticket + count <= self.low_water;
        (may_stay && fits && !store.waiters.has(Kind::Tickets))
            .then(|| store.issue_tickets(now, count))
    }

    /// Serves the waiters that can be served. Returns the ceilings to ask for, if these run low.
    pub fn serve(
        &mut self,
        cx: &mut Context,
        store: &mut Store,
        may_lock: bool,
    ) -> Option<Numbers> {
        if self.token.wants.is_empty() {
            self.admitted = self.admitted.max(store.waiters.last_id());
        }
        let mut need = Numbers::default();
        while let Some((id, Request::Tickets(count))) = store.waiters.first(Kind::Tickets) {
            let Some(room) = room(store.next.ticket + count, self.token.ceilings.ticket) else {
                need.ticket = count;
                break;
            };
            let first = room.map(|()| store.issue_tickets(cx.now, count));
            finish(cx, store, id, first.map(Answer::Tickets));
        }
        while may_lock
            && store.grant.is_none()
            && let Some((id, _)) = store.waiters.first(Kind::Lock)
            && id <= self.admitted
            && let Some(room) = room(store.next.fence + 1, self.token.ceilings.fence)
        {
            let fence = room.map(|()| {
                (store.next.fence, store.granted_to) = (store.next.fence + 1, id);
                *store.grant.insert(store.next.fence - 1)
            });
            finish(cx, store, id, fence.map(Answer::Fence));
        }
        self.shortfall(cx.headroom, store.next.plus(need))
    }

    /// Headroom grows with use, so that a busy ring seldom writes and a quiet one jumps little.
    fn shortfall(&mut self, least: u64, next: Numbers) -> Option<Numbers> {
        let Token { start, ceilings, .. } = self.token;
        let room = |next: u64, start| next.saturating_sub(start).clamp(least, MAX_HEADROOM);
        let full = Numbers {
            ticket: room(next.ticket, start.ticket),
            fence: room(next.fence, start.fence),
        };
        let half = Numbers { ticket: full.ticket / 2, fence: full.fence / 2 };
        let is_short = !ceilings.covers(next.plus(half));
        self.low_water = ceilings.ticket.saturating_sub(if is_short { 0 } else { half.ticket });
        is_short.then(|| next.plus(full))
    }

    /// When the token should go to the next member, as things stand.
    pub fn leave_at(&self, store: &Store) -> Time {
        let is_owed = store.waiters.first_for_token().is_some_and(|id| id <= self.admitted);
        let is_locked = store.grant.is_some() && Rule::KeepTokenUnderLock.is_on();
        let stays = self.token.wants.is_empty() || is_locked || is_owed;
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

fn finish(cx: &mut Context, store: &mut Store, id: u64, answer: Result<Answer, Error>) {
    store.waiters.remove(id);
    cx.outcomes.push_back(Outcome::Done(id, answer));
}
