//! The local callers that wait on one ring. Request ids rise, so their order is first come,
//! first served.

use std::collections::{BTreeMap, BTreeSet};

use crate::Time;

/// What a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Lock,
    /// The lock, but asked for only at the deadline, and then with no timeout.
    Turn,
    /// This many tickets in a row.
    Tickets(u64),
    /// The name of the token's holder.
    Holder,
    /// The name of the lock's holder.
    LockHolder,
    /// The leader's word that this member has left.
    Leave,
}

#[derive(Default)]
pub(super) struct Waiters {
    all: BTreeMap<u64, (Request, Time)>,
    /// The ids of each kind of request.
    queues: [BTreeSet<u64>; 6],
    deadlines: BTreeSet<(Time, u64)>,
}

/// Selects a queue.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Lock,
    Turn,
    Tickets,
    Holder,
    LockHolder,
    Leave,
}

impl Request {
    fn kind(self) -> Kind {
        match self {
            Request::Lock => Kind::Lock,
            Request::Turn => Kind::Turn,
            Request::Tickets(_) => Kind::Tickets,
            Request::Holder => Kind::Holder,
            Request::LockHolder => Kind::LockHolder,
            Request::Leave => Kind::Leave,
        }
    }
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn push(&mut self, id: u64, request: Request, deadline: Time) {
        self.all.insert(id, (request, deadline));
        self.queues[request.kind() as usize].insert(id);
        self.deadlines.insert((deadline, id));
    }

    pub fn remove(&mut self, id: u64) -> Option<Request> {
        let (request, deadline) = self.all.remove(&id)?;
        self.queues[request.kind() as usize].remove(&id);
        self.deadlines.remove(&(deadline, id));
        Some(request)
    }

    pub fn first(&self, kind: Kind) -> Option<(u64, Request)> {
        self.queues[kind as usize].first().map(|id| (*id, self.all[id].0))
    }

    pub fn pop(&mut self, kind: Kind) -> Option<u64> {
        let (id, _) = self.first(kind)?;
        self.remove(id).map(|_| id)
    }

    #[inline]
    pub fn has(&self, kind: Kind) -> bool {
        !self.queues[kind as usize].is_empty()
    }

    /// The earliest request that needs the token.
    pub fn first_for_token(&self) -> Option<u64> {
        let first = |kind| self.queues[kind as usize].first().copied();
        [Kind::Lock, Kind::Tickets].into_iter().filter_map(first).min()
    }

    pub fn last_id(&self) -> u64 {
        self.all.last_key_value().map_or(0, |(id, _)| *id)
    }

    pub fn deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |(at, _)| *at)
    }

    /// Makes lock requests of the turns whose pause is over.
    pub fn start_turns(&mut self, now: Time) {
        let is_due = |id: &&u64| self.all[id].1 <= now;
        let due: Vec<u64> =
            self.queues[Kind::Turn as usize].iter().filter(is_due).copied().collect();
        for id in due {
            self.remove(id);
            self.push(id, Request::Lock, Time::NEVER);
        }
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<(u64, Request)> {
        let &(_, id) = self.deadlines.first().filter(|(at, _)| *at <= now)?;
        self.remove(id).map(|request| (id, request))
    }
}
