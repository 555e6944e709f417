//! The voters, and what a majority of them agrees on.
//!
//! A voter is a UUID and a disk. One that has lost its disk has forgotten its promises, so it comes
//! back under another disk id, and counts for nothing until a leader has put it in the old one's place.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::group_id::GroupId;
use crate::limits::MAX_VOTERS;

/// Drawn at random by a voter that starts without a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct DiskId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct VoterSet {
    /// In ascending order.
    pub ids: Vec<Uuid>,
    /// The disk of each. A voter has none before the first term, and while it is being replaced.
    pub disks: Vec<Option<DiskId>>,
    /// Counts changes of the set.
    pub config_version: u64,
    /// The id that the group's first leader wrote with its first set.
    pub group: Option<GroupId>,
}

impl VoterSet {
    /// The set of the `voters` option, in which nobody counts yet.
    pub fn listed(ids: &[Uuid]) -> VoterSet {
        let mut ids = ids.to_vec();
        ids.sort();
        VoterSet { disks: vec![None; ids.len()], ids, ..VoterSet::default() }
    }

    /// Whether a set from the network or the disk is one that a member could have written.
    pub fn is_valid(&self) -> bool {
        (1..=MAX_VOTERS).contains(&self.ids.len())
            && self.ids.is_sorted_by(|a, b| a < b)
            && self.disks.len() == self.ids.len()
    }

    pub fn has(&self, id: Uuid) -> bool {
        self.ids.contains(&id)
    }

    pub fn disk_of(&self, id: Uuid) -> Option<DiskId> {
        self.counted().find(|&(other, _)| other == id).map(|(_, disk)| disk)
    }

    /// The voters whose votes count.
    pub fn counted(&self) -> impl Iterator<Item = (Uuid, DiskId)> {
        self.ids.iter().zip(&self.disks).filter_map(|(&id, &disk)| Some((id, disk?)))
    }

    pub fn majority(&self) -> usize {
        self.counted().count() / 2 + 1
    }

    /// The greatest value that a majority has reached.
    pub fn agreed<T: Ord + Copy + Default>(&self, value: impl Fn(Uuid, DiskId) -> T) -> T {
        let mut values = [T::default(); MAX_VOTERS];
        values
            .iter_mut()
            .zip(self.counted())
            .for_each(|(slot, (id, disk))| *slot = value(id, disk));
        values.sort_unstable_by(|a, b| b.cmp(a));
        values[self.majority() - 1]
    }

    /// The next set, in which `id` is a voter with this disk.
    pub fn with(&self, id: Uuid, disk: Option<DiskId>) -> VoterSet {
        let mut next = self.without(id);
        let at = next.ids.partition_point(|&other| other < id);
        next.ids.insert(at, id);
        next.disks.insert(at, disk);
        next
    }

    /// The next set, in which `id` is no voter.
    pub fn without(&self, id: Uuid) -> VoterSet {
        let others = self.ids.iter().zip(&self.disks).filter(|&(&other, _)| other != id);
        let (ids, disks) = others.unzip();
        VoterSet { ids, disks, config_version: self.config_version.saturating_add(1), ..*self }
    }
}

/// UUIDs for a message to an operator.
pub(crate) fn list<'a>(ids: impl IntoIterator<Item = &'a Uuid>) -> String {
    ids.into_iter().map(Uuid::to_string).collect::<Vec<_>>().join(", ")
}
