//! The voters, and what a majority of them agrees on.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::limits::MAX_VOTERS;

/// Raft's single-server change: any majority of the old set meets any majority of the new.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ConfChange {
    Add(Uuid),
    Remove(Uuid),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct VoterSet {
    /// In ascending order.
    pub ids: Vec<Uuid>,
    /// Counts changes of the list.
    #[serde(rename = "edition")]
    pub config_version: u64,
}

impl VoterSet {
    pub fn new(ids: &[Uuid], config_version: u64) -> VoterSet {
        let mut ids = ids.to_vec();
        ids.sort();
        VoterSet { ids, config_version }
    }

    /// Whether a list from the network or the disk is one that a member could have written.
    pub fn is_sound(&self) -> bool {
        (1..=MAX_VOTERS).contains(&self.ids.len()) && self.ids.is_sorted_by(|a, b| a < b)
    }

    pub fn has(&self, id: Uuid) -> bool {
        self.ids.contains(&id)
    }

    pub fn majority(&self) -> usize {
        self.ids.len() / 2 + 1
    }

    /// The greatest value that a majority has reached.
    pub fn agreed<T: Ord + Copy + Default>(&self, value: impl Fn(Uuid) -> T) -> T {
        let mut values: Vec<T> = self.ids.iter().map(|&id| value(id)).collect();
        values.sort_unstable_by(|a, b| b.cmp(a));
        values.get(self.majority() - 1).copied().unwrap_or_default()
    }

    pub fn changed(&self, change: ConfChange) -> VoterSet {
        let mut ids = self.ids.clone();
        match change {
            ConfChange::Add(id) => ids.push(id),
            ConfChange::Remove(id) => ids.retain(|&other| other != id),
        }
        VoterSet::new(&ids, self.config_version.saturating_add(1))
    }
}

/// UUIDs for a message to an operator.
pub(super) fn list<'a>(ids: impl IntoIterator<Item = &'a Uuid>) -> String {
    ids.into_iter().map(Uuid::to_string).collect::<Vec<_>>().join(", ")
}
