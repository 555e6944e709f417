//! Operations that finish later than the command that starts them: calls, locks, tickets.
//!
//! The layer that starts a request completes it once, by its timeout at the latest. The result then
//! waits here until the host takes it.

use foldhash::HashMap;

use super::serial_queue::SerialQueue;
use super::time::Time;
use crate::limits::MAX_REQUESTS;
use crate::{Error, LockInfo, MapEntry, Owner, Result, RingInfo, StorageInfo, Uuid};

/// Names an operation that a node has started. A node never uses a number twice, nor 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A handler's reply to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// What the handler returned.
    pub data: Vec<u8>,
    /// How many hops a routed call took.
    pub hops: u64,
}

/// What a request yields. Each kind of request has one kind of answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// To a call.
    Reply(Reply),
    /// To a search for a key's owners.
    Owners {
        /// The owner, then the members next in line.
        owners: Vec<Owner>,
        /// How many hops the search took.
        hops: u64,
    },
    /// The fencing number of a lock that was granted.
    Fence(u64),
    /// The first of the tickets that were asked for.
    Tickets(u64),
    /// Who has a ring's token or its lock, if anyone.
    Holder(Option<Uuid>),
    /// Who holds a lock and who waits for it.
    Lock(LockInfo),
    /// An election's rings, in the order of their names.
    Rings(Vec<RingInfo>),
    /// The position of a message in its channel.
    Position(u64),
    /// The version that a put has given its key.
    Version(u64),
    /// Whether a key that was to be deleted existed.
    Existed(bool),
    /// A key and its value, if it has one.
    Entry(Option<MapEntry>),
    /// Keys and their values, in the order of the keys.
    Entries(Vec<MapEntry>),
    /// An election's channels and maps.
    Storage(Vec<StorageInfo>),
    /// The request has succeeded, and has nothing more to tell.
    Done,
}

impl Answer {
    /// The reply, if the request was a call.
    pub fn into_reply(self) -> Option<Reply> {
        if let Answer::Reply(reply) = self { Some(reply) } else { None }
    }

    /// The fence, the first ticket, the position or the version, if the request was for one.
    pub fn number(&self) -> Option<u64> {
        use Answer::{Fence, Position, Tickets, Version};
        match *self {
            Fence(number) | Tickets(number) | Position(number) | Version(number) => Some(number),
            _ => None,
        }
    }

    /// The holder, if the request was for one and there is one.
    pub fn holder(&self) -> Option<Uuid> {
        if let Answer::Holder(holder) = *self { holder } else { None }
    }
}

/// What a C host attaches to a request, to get it back with the result.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tag {
    pub kind: u32,
    pub user: usize,
}

enum State {
    Running {
        is_announced: bool,
        is_write: bool,
        tag: Tag,
    },
    /// With its place in `news`, if it is there.
    Done(Tag, Result<Answer>, Option<u64>),
}

#[derive(Default)]
pub(crate) struct Requests {
    last_id: u64,
    /// For the next request that begins.
    pub next_tag: Tag,
    states: HashMap<RequestId, State>,
    /// Finished requests that the host has not heard of.
    news: SerialQueue<RequestId>,
}

impl Requests {
    pub fn begin(&mut self) -> Result<RequestId> {
        if self.states.len() >= MAX_REQUESTS {
            return Err(Error::Full { what: "the table of requests", limit: MAX_REQUESTS });
        }
        self.last_id += 1;
        let tag = std::mem::take(&mut self.next_tag);
        self.states.insert(
            RequestId(self.last_id),
            State::Running { is_announced: true, is_write: false, tag },
        );
        Ok(RequestId(self.last_id))
    }

    /// Does nothing to a request that is finished or forgotten.
    pub fn complete(&mut self, id: RequestId, result: Result<Answer>) {
        let Some(state) = self.states.get_mut(&id) else { return };
        let State::Running { is_announced, tag, .. } = *state else { return };
        *state = State::Done(tag, result, is_announced.then(|| self.news.push(Time::NEVER, id)));
    }

    /// Ends every request that still runs, when the node stops.
    pub fn close(&mut self, reason: &'static str) {
        let mut ids: Vec<_> = self.states.keys().copied().collect();
        ids.sort_unstable();
        for id in ids {
            let is_write = matches!(self.states[&id], State::Running { is_write: true, .. });
            self.complete(
                id,
                Err(if is_write {
                    Error::Unconfirmed("the node has stopped")
                } else {
                    Error::Closed(reason)
                }),
            );
        }
    }

    /// Notes that a request may take effect even if the node stops first.
    pub fn mark_write(&mut self, id: RequestId) {
        if let Some(State::Running { is_write, .. }) = self.states.get_mut(&id) {
            *is_write = true;
        }
    }

    /// Keeps a request out of the events, since a thread waits for it and no other may take it.
    pub fn silence(&mut self, id: RequestId) {
        match self.states.get_mut(&id) {
            Some(State::Running { is_announced, .. }) => *is_announced = false,
            Some(State::Done(.., Some(place))) => _ = self.news.remove(*place),
            _ => {}
        }
    }

    pub fn is_running(&self, id: RequestId) -> bool {
        matches!(self.states.get(&id), Some(State::Running { .. }))
    }

    /// Hands the result over and forgets the request; `None` while it runs.
    pub fn take(&mut self, id: RequestId) -> Option<Result<Answer>> {
        if self.is_running(id) {
            return None;
        }
        self.silence(id);
        Some(self.take_announced(id).1)
    }

    /// The same with the tag, for a request that [`Requests::pop_news`] has just given.
    pub fn take_announced(&mut self, id: RequestId) -> (Tag, Result<Answer>) {
        let unknown = || Error::invalid(format!("request {} is unknown or was taken", id.0));
        match self.states.remove(&id) {
            Some(State::Done(tag, result, _)) => (tag, result),
            _ => (Tag::default(), Err(unknown())),
        }
    }

    /// Drops a request whose id the host never got, or whose result it no longer wants.
    pub fn forget(&mut self, id: RequestId) {
        self.silence(id);
        self.states.remove(&id);
    }

    pub fn pop_news(&mut self) -> Option<RequestId> {
        let (place, _) = self.news.after(0).next()?;
        self.news.remove(place)
    }

    pub fn news_len(&self) -> usize {
        self.news.len()
    }
}
