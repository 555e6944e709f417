//! What can go wrong in a call to the library.

use std::io;

use uuid::Uuid;

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Unless a variant says otherwise, the call changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is outside what is accepted; the text names both.
    #[error("{0}")]
    InvalidArgument(String),
    /// The text is not an address.
    #[error("invalid uri {0:?}: expected an IPv4 address and a port, such as 127.0.0.1:3301")]
    InvalidUri(String),
    /// The key does not fit the cipher.
    #[error("key size expected {expected}, got {got}")]
    KeySize {
        /// The cipher's key size, in bytes.
        expected: usize,
        /// The size given.
        got: usize,
    },
    /// A new node lacks its `uuid` or its `uri`.
    #[error("UUID and URI are mandatory in a first config")]
    Incomplete,
    /// The UUID is already in the member table.
    #[error("a member with such UUID already exists")]
    MemberExists,
    /// A node is always a member of its own table.
    #[error("can not remove self")]
    RemoveSelf,
    /// A queue or table is at its limit.
    #[error("{what} is full: the limit is {limit}")]
    Full {
        /// The queue or table.
        what: &'static str,
        /// How much it holds.
        limit: usize,
    },
    /// Data is longer than its limit.
    #[error("{what} is too large: {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// The data.
        what: &'static str,
        /// Its size, in bytes.
        size: usize,
        /// The most that is accepted.
        limit: usize,
    },
    /// The time allowed ran out; the text says what is known of the operation.
    #[error("timed out: {0}")]
    Timeout(&'static str),
    /// The UUID is not in the member table.
    #[error("no member has the UUID {0}")]
    UnknownMember(Uuid),
    /// The member is dead or has left. The call did not run.
    #[error("member {0} is dead or has left")]
    MemberDown(Uuid),
    /// The member runs Tarantool's own module, which takes no calls.
    #[error("member {0} runs Tarantool's own swim module, which takes no calls")]
    StockMember(Uuid),
    /// The member's host has no handler. The call did not run.
    #[error("member {0} has no handler for the call")]
    NoHandler(Uuid),
    /// The member's host has no handler for the service. The call did not run.
    #[error("member {member} has no handler for the service {name:?}")]
    NoService {
        /// The member that was called.
        member: Uuid,
        /// The service.
        name: String,
    },
    /// The member holds too many unanswered calls. The call did not run.
    #[error("member {0} is busy: its queue of calls is full")]
    Busy(Uuid),
    /// The call ran, and its handler failed with this text, which has no control characters.
    #[error("the handler failed: {0}")]
    Handler(String),
    /// The member died, left or restarted before it replied. The call may have run.
    #[error("member {0} died, left or restarted during the call, which may have run")]
    Interrupted(Uuid),
    /// No member could be found to own a key; the text says why. A call did not run.
    #[error("the key has no owner: {0}")]
    NoOwner(&'static str),
    /// No member answered in time; the text says what was seen instead.
    #[error("could not join: {0}")]
    NotJoined(String),
    /// The node has quit, or belongs to the process that this one was forked from.
    #[error("the node is not running: {0}")]
    Closed(&'static str),
    /// The request was cancelled before it was served, and took no number.
    #[error("the request was cancelled")]
    Cancelled,
    /// An [`Interrupter`](crate::Interrupter) ended the wait. A lock or tickets were not taken; any
    /// other request may still take effect.
    #[error("the wait was interrupted")]
    WaitInterrupted,
    /// The leader refused a call on a ring; the text says why.
    #[error("{0}")]
    RingRefused(&'static str),
    /// The ring, or its election, has been closed.
    #[error("the ring is closed")]
    RingClosed,
    /// The grant with this fencing number was unlocked, has lapsed, or was never this member's.
    #[error("the lock is not held with fence {0}")]
    NotHeld(u64),
    /// Only the leader may make this call.
    #[error("this member is not the leader")]
    NotLeader,
    /// No member led in time; the text says why.
    #[error("there is no leader: {0}")]
    NoLeader(String),
    /// A change of the voters or of the leader timed out, for this reason. It may still take effect.
    #[error("the change timed out, and may still take effect: {0}")]
    ChangeUnconfirmed(String),
    /// A write to a channel or a map got no answer, for this reason. It may have been applied, or may
    /// still be.
    #[error("the write may have been applied: {0}")]
    Unconfirmed(&'static str),
    /// A key does not have the version that a write asked for.
    #[error("conflict: the key's version is {version}")]
    Conflict {
        /// The version that it has; 0 if there is no such key.
        version: u64,
    },
    /// The channel of a subscription was deleted, or a recovery may have cut its end off.
    #[error("{0}")]
    ChannelDeleted(&'static str),
    /// The subscription or the watch was closed, or has ended with an earlier error.
    #[error("the subscription has ended")]
    Unsubscribed,
    /// The election was closed.
    #[error("the election is closed")]
    ElectionClosed,
    /// A voter's record is locked, damaged, another member's or too new; the text says what to do.
    #[error("{0}")]
    Record(String),
    /// The operating system refused.
    #[error("{action}: {cause}")]
    System {
        /// What was attempted.
        action: String,
        /// The system's answer.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Error {
        Error::InvalidArgument(message.into())
    }

    pub(crate) fn storage_full() -> Error {
        Error::Full { what: "the group's storage", limit: super::limits::MAX_STORED_BYTES }
    }

    pub(crate) fn no_storage() -> Error {
        Error::invalid(
            "an election with voters = 'none' stores nothing, so it has no channels or maps",
        )
    }

    /// An adapter for `map_err`.
    pub(crate) fn system<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
        move |cause| Error::System { action: action.into(), cause: cause.into() }
    }
}
