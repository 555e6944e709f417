//! The local callers that wait on one ring. Request ids rise, so their order is first come,
//! first served.

use std::collections::BTreeSet;

use crate::base::deadline_map::DeadlineMap;
use crate::{RequestId, Time};

/// What a caller waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Lock,
    /// The lock, but asked for only at the deadline, and then with no timeout.
    Turn,
    /// This many tickets in a row.
    Tickets(u64),
    /// The leader's confirmation that this member has left.
    Leave,
}

#[derive(Default)]
pub(super) struct Waiters {
    all: DeadlineMap<RequestId, Request>,
    /// The ids of each kind of request.
    queues: [BTreeSet<RequestId>; 4],
}

/// Selects a queue.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Lock,
    Turn,
    Tickets,
    Leave,
}

pub(super) const NEED_TOKEN: &[Kind] = &[Kind::Lock, Kind::Turn, Kind::Tickets];

impl Request {
    fn kind(self) -> Kind {
        match self {
            Request::Lock => Kind::Lock,
            Request::Turn => Kind::Turn,
            Request::Tickets(_) => Kind::Tickets,
            Request::Leave => Kind::Leave,
        }
    }
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn push(&mut self, id: RequestId, request: Request, deadline: Time) {
        self.all.insert(id, deadline, request);
        self.queues[request.kind() as usize].insert(id);
    }

    pub fn remove(&mut self, id: RequestId) -> Option<Request> {
        let request = self.all.remove(id)?;
        self.queues[request.kind() as usize].remove(&id);
        Some(request)
    }

    pub fn first(&self, kind: Kind) -> Option<(RequestId, Request)> {
        self.queues[kind as usize].first().and_then(|&id| Some((id, *self.all.get(id)?)))
    }

    pub fn pop(&mut self, kind: Kind) -> Option<RequestId> {
        let (id, _) = self.first(kind)?;
        self.remove(id).map(|_| id)
    }

    #[inline]
    pub fn has(&self, kind: Kind) -> bool {
        !self.queues[kind as usize].is_empty()
    }

    pub fn for_token(&self) -> impl Iterator<Item = RequestId> {
        NEED_TOKEN.iter().flat_map(|&kind| &self.queues[kind as usize]).copied()
    }

    /// The earliest request that needs the token.
    pub fn first_for_token(&self) -> Option<RequestId> {
        let first = |kind| self.queues[kind as usize].first().copied();
        [Kind::Lock, Kind::Tickets].into_iter().filter_map(first).min()
    }

    pub fn last_id(&self) -> RequestId {
        self.all.iter().next_back().map_or(RequestId(0), |(id, _)| id)
    }

    pub fn deadline(&self) -> Time {
        self.all.deadline()
    }

    /// Makes lock requests of the turns whose pause is over.
    pub fn start_turns(&mut self, now: Time) {
        let is_turn = |id: &RequestId| self.queues[Kind::Turn as usize].contains(id);
        let due: Vec<RequestId> = self.all.expired(now).filter(is_turn).collect();
        for id in due {
            self.remove(id);
            self.push(id, Request::Lock, Time::NEVER);
        }
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<(RequestId, Request)> {
        let id = self.all.expired(now).next()?;
        self.remove(id).map(|request| (id, request))
    }
}
