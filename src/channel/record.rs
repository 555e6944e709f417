//! How a channel lies in the log's tables. A change must leave old records readable.
//!
//! | Table | Name | Value |
//! | --- | --- | --- |
//! | `ChannelIds` | A channel's name | Its id |
//! | `Channels` | Empty | The last id |
//! | `Channels` | `ID` | A [`Record`] |
//! | `Channels` | `deleted/ID` | The positions of a deleted channel that are still stored |
//! | `Segments` | `ID/FIRST`, with the bits of `FIRST` inverted | A segment |
//! | `Chunks` | `ID/CHECKPOINT/OFFSET` | A piece of a checkpoint |

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::bytes::Bytes;
use crate::limits::DEFAULT_KEEP;
use crate::log::{State, Table};
use crate::wire::codec;

/// The name of the last id. It comes first in its table, so a snapshot reads it before any record.
pub(super) const LAST_ID: &str = "";

/// After a recovery, the maps' versions go on from a multiple of this, so that none is used twice.
const VERSIONS_PER_RECOVERY: u64 = 1 << 44;

/// Names a channel from its first use until it is deleted, or until the group is recovered: the
/// positions that a reader has had may then be given to other messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ChannelId {
    /// All that the tables store.
    pub(super) number: u64,
    pub(super) recoveries: u64,
}

impl ChannelId {
    /// The channel without a name that carries the changes of all maps.
    pub fn map_changes(recoveries: u64) -> ChannelId {
        ChannelId { number: 0, recoveries }
    }

    pub(super) fn parse(name: &str, recoveries: u64) -> Option<ChannelId> {
        u64::from_str_radix(name, 16).ok().map(|number| ChannelId { number, recoveries })
    }

    /// The lowest position that a new message may have.
    pub(super) fn lowest_position(self) -> u64 {
        if self.number == 0 {
            self.recoveries.saturating_mul(VERSIONS_PER_RECOVERY).saturating_add(1)
        } else {
            1
        }
    }

    /// The newest sorts first. Otherwise a snapshot would chase the end of a busy channel for ever.
    pub(super) fn segment_name(self, first: u64) -> String {
        format!("{self}/{:016x}", !first)
    }

    pub(super) fn checkpoint_name(self, checkpoint: Checkpoint) -> String {
        format!("{self}/{:x}", checkpoint.id)
    }

    pub(super) fn chunk_name(self, checkpoint: Checkpoint, offset: usize) -> String {
        format!("{}/{offset:x}", self.checkpoint_name(checkpoint))
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}", self.number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// Drawn at random for each attempt to save one.
    pub id: u64,
    pub position: u64,
    pub size: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub keep: usize,
    /// The oldest position that is kept, the one after the newest, and what those between count for.
    pub first: u64,
    pub end: u64,
    pub kept_bytes: usize,
    pub checkpoint: Option<Checkpoint>,
    /// The checkpoint that is being saved, and how many of its bytes are.
    pub upload: Option<(Checkpoint, usize)>,
}

impl Record {
    pub fn new(keep: Option<usize>) -> Record {
        let keep = keep.unwrap_or(DEFAULT_KEEP);
        Record { keep, first: 1, end: 1, kept_bytes: 0, checkpoint: None, upload: None }
    }

    pub fn read(state: &State, id: ChannelId) -> Option<Record> {
        decode(state.get(Table::Channels, &id.to_string()))
    }
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(value: Option<&Bytes>) -> Option<T> {
    codec::decode(value?)
}

/// The messages and the bytes that a channel stores, given its value in `ChannelIds`.
pub(crate) fn count_and_bytes(state: &State, id: &Bytes) -> (u64, usize) {
    let record = decode(Some(id))
        .and_then(|number| Record::read(state, ChannelId { number, recoveries: 0 }));
    record.map_or((0, 0), |it| {
        (it.end - it.first, it.kept_bytes + it.checkpoint.map_or(0, |it| it.size))
    })
}

/// The position of a channel's next message.
pub(crate) fn end_of(state: &State, id: ChannelId) -> u64 {
    Record::read(state, id).map_or(1, |record| record.end).max(id.lowest_position())
}
