//! What a node tells its host.

use std::net::SocketAddr;

use crate::{Call, Changes, Leader, Member, RequestId, RingEvent, RingId, SubscriptionId};

/// Something that happened to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A member changed. All changes since its last event are merged.
    Member {
        /// Its present state, or its last one if it was dropped.
        member: Member,
        /// What changed.
        changes: Changes,
    },
    /// News about the node itself.
    Notice(Notice),
    /// Another member calls this one, and waits for a reply.
    Call(Call),
    /// A request has finished, and its result waits to be taken.
    Completed(RequestId),
    /// A [`Subscription`](crate::Subscription) or a [`Watch`](crate::Watch) has something to take, or
    /// has ended.
    Readable(SubscriptionId),
    /// An election has a new leader, or none. Only the latest change of each election is kept.
    Leader {
        /// The election's name.
        election: String,
        /// Who leads now.
        leader: Option<Leader>,
    },
    /// News of a ring.
    Ring {
        /// Its [`Ring::id`](crate::Ring::id).
        ring: RingId,
        /// What happened.
        news: RingEvent,
    },
    /// A member asks to join a ring, and waits for [`Election::admit`](crate::Election::admit).
    Applicant {
        /// The name of the election, which this node leads.
        election: String,
        /// Its entry. If the table has none, only the UUID and the address are filled in.
        member: Member,
    },
    /// The owners of keys changed, once or more. [`Router::take_moves`](crate::Router::take_moves)
    /// tells what this member gained and lost.
    OwnersChanged,
    /// A line for the host's log. It holds no key and no text from a peer.
    Log {
        /// How much it matters.
        level: LogLevel,
        /// The line, without a line end.
        text: String,
    },
}

/// News about the node itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// It has met another member and has that member's table.
    Joined,
    /// The cluster had declared it dead. It has refuted that, but others may have acted on it.
    DeclaredDead,
    /// The host did not poll within `stall_limit`, so the node stopped answering.
    Stalled,
    /// The host polled again, and the node answers again.
    Resumed,
    /// [`Interrupter::interrupt`](crate::Interrupter::interrupt) was called, once or more.
    Interrupted,
    /// Another live process holds its UUID.
    DuplicateUuid {
        /// Where the other one is.
        addr: SocketAddr,
        /// Whether this node is the newer one, and stays silent for as long as the other lives.
        yielded: bool,
    },
}

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// An operator should look.
    Warn,
    /// An expected change.
    Info,
}
