//! What a node tells its host.

use std::net::SocketAddrV4;

use crate::{Call, Changes, Member, RequestId};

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
    /// Another live process holds its UUID.
    DuplicateUuid {
        /// Where the other one is.
        addr: SocketAddrV4,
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
