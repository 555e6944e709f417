//! What tells one group of voters from another of the same name.

use std::fmt;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

/// Lower values of `founded_at` are for groups that were founded before groups had ids.
const FIRST_FOUNDING: u64 = 1000;

/// Drawn by a group's first leader. An older group has the lower id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId {
    /// In milliseconds since 1970. See also [`GroupId::draw`].
    pub founded_at: u64,
    pub nonce: u64,
}

impl GroupId {
    /// A group that was founded before groups had ids has no `founded_at`, and is older than any
    /// that has one. Among such groups, the one with more voters counts as the older.
    pub fn draw(rng: &mut StdRng, founded_at: Option<Duration>, voters: usize) -> GroupId {
        let millis = founded_at.map(|time| (time.as_millis() as u64).max(FIRST_FOUNDING));
        GroupId {
            founded_at: millis.unwrap_or(FIRST_FOUNDING - voters as u64),
            nonce: rng.random(),
        }
    }

    pub fn predates_ids(self) -> bool {
        self.founded_at < FIRST_FOUNDING
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.nonce)
    }
}

/// The group that a member belongs to. It only ever moves down this list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Binding {
    /// It knows of no id that a majority has saved.
    #[default]
    Unbound,
    Bound(GroupId),
    /// Its group has met an older one of the same name, and serves no more.
    Superseded {
        own: GroupId,
        by: GroupId,
    },
}

impl Binding {
    pub fn group(self) -> Option<GroupId> {
        match self {
            Binding::Unbound => None,
            Binding::Bound(own) | Binding::Superseded { own, .. } => Some(own),
        }
    }

    pub fn is_superseded(self) -> bool {
        matches!(self, Binding::Superseded { .. })
    }
}
