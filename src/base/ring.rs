//! The ids of elections and rings, and what a ring tells its host.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Names an open election of a node. A node never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElectionId(pub u64);

impl ElectionId {
    /// No two open elections of a node have the same slot.
    #[inline]
    pub(crate) fn slot(self) -> u8 {
        self.0 as u8
    }
}

/// Names a ring for as long as a node is in it. A node never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RingId(pub u64);

impl RingId {
    /// `serial` counts the rings of all of the node's elections.
    pub(crate) fn new(election: ElectionId, serial: u64) -> RingId {
        RingId(serial << u8::BITS | u64::from(election.slot()))
    }

    /// Whether it belongs to this election, if it still names a ring.
    #[inline]
    pub(crate) fn is_in(self, election: ElectionId) -> bool {
        self.0 as u8 == election.slot()
    }
}

/// A ring that has members or a ticket counter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RingInfo {
    /// Its name.
    pub name: String,
    /// The members of its saved view, in UUID order.
    pub members: Vec<Uuid>,
    /// Whether it has a ticket counter, which it keeps until it is deleted.
    pub has_counter: bool,
}

/// News of one ring. Each kind replaces an undelivered event of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingEvent {
    /// The view changed, or this member dropped out of it.
    ViewChanged,
    /// A grant ended without an unlock.
    Lapsed {
        /// Its fencing number.
        fence: u64,
    },
    /// Tickets were skipped after a loss.
    Jumped(Jump),
}

/// Names one view of a ring, and its one token. Later views have greater epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch {
    /// The term of the leader that made the view.
    pub term: u64,
    /// Rises with each view that the leader makes in that term, in any ring.
    pub serial: u64,
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.term, self.serial)
    }
}

/// A range of tickets that was skipped, because a lost member may have issued some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Jump {
    /// The epoch whose token starts after the gap.
    pub epoch: Epoch,
    /// The first ticket that no survivor knows to have been issued.
    pub from: u64,
    /// The first ticket after the gap.
    pub to: u64,
}

/// Who holds a ring's lock, and who waits for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LockInfo {
    /// Whether the lock is held.
    pub state: LockState,
    /// Who holds it, or may hold it. `None` if it is free.
    pub holder: Option<Uuid>,
    /// The grant's fencing number; `None` if the lock is free or its holder is unreachable.
    pub fence: Option<u64>,
    /// How long ago that grant was made, or else zero.
    pub age: Duration,
    /// The members that wait for the lock or for tickets, in UUID order. One whose call has timed
    /// out is listed for as long as it stays in the ring and the token has its request.
    pub waiters: Vec<Uuid>,
}

/// What is known of a lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LockState {
    /// Nobody holds it.
    #[default]
    Free,
    /// The holder has said that it holds it.
    Held,
    /// The same, but the grant was revoked and is no longer renewed.
    Revoked,
    /// The member that has the token does not answer. The lock is free when its session ends.
    Unreachable,
}

impl LockState {
    /// `free`, `held`, `revoked` or `unreachable`.
    pub fn name(self) -> &'static str {
        match self {
            LockState::Free => "free",
            LockState::Held => "held",
            LockState::Revoked => "revoked",
            LockState::Unreachable => "unreachable",
        }
    }
}
