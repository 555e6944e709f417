//! The ids of elections and rings, and what a ring tells its host.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names an open election of a node. A node never uses a number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElectionId(pub u64);

/// Names a ring of a node. It stays the same for as long as the ring's election is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RingId(pub u64);

impl RingId {
    pub(crate) fn new(election: ElectionId, index: usize) -> RingId {
        RingId(election.0 << 16 | index as u64)
    }

    pub(crate) fn election(self) -> ElectionId {
        ElectionId(self.0 >> 16)
    }

    pub(crate) fn index(self) -> usize {
        (self.0 & 0xffff) as usize
    }
}

/// News of one ring. Each kind replaces an undelivered event of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingEvent {
    /// The view changed, or this member lost its seat.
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
    /// Counts the ring's views in that term, from 1.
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
