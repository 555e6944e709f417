//! What tells one group of voters from another of the same name.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Drawn by a group's first leader. An older group has the lower id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId {
    /// In milliseconds since 1970. It is 0 for a group that was founded before groups had ids.
    pub founded_at: u64,
    pub nonce: u64,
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
