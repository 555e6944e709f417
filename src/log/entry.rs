//! What a log holds. These types are stored as they are sent, so a change must leave old files readable.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::group_id::Binding;
use super::voter_set::{DiskId, VoterSet};
use crate::base::bytes::Bytes;
use crate::base::text::shared;

/// Terms and indexes stay below this, so they are exact as Lua numbers.
pub(crate) const MAX_TERM: u64 = 1 << 53;
/// About what an entry or a value takes in memory, beyond its bytes.
pub(super) const OVERHEAD: usize = 64;

/// Names an entry. As in Raft, two logs that have one agree up to it, and the log whose last entry
/// has the greater one is the more up to date.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct LogId {
    pub term: u64,
    pub index: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Table {
    /// The rings that have members, and what they share.
    Rings,
    /// The next ticket of each ring that has none.
    Counters,
    /// The latest batches of each proposer.
    Proposals,
    /// The channels, which `channel::record` describes.
    ChannelIds,
    Channels,
    Segments,
    Chunks,
    /// The keys of all maps, and the sessions of those that are ephemeral.
    Map,
    Owners,
    /// Under the empty name, how often the group has been recovered from a lost majority.
    Recoveries,
}

/// Sets a value, or deletes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Write {
    pub table: Table,
    #[serde(deserialize_with = "shared")]
    pub name: Arc<str>,
    pub value: Option<Bytes>,
}

impl Write {
    pub fn size(&self) -> usize {
        self.name.len() + self.value.as_ref().map_or(0, |value| value.len()) + OVERHEAD
    }
}

/// The names of a table from `from` up to but not including `to`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Range {
    pub table: Table,
    pub from: String,
    pub to: String,
}

/// Writes that are applied in order, and then ranges that are deleted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Transaction {
    pub writes: Vec<Write>,
    pub deleted: Vec<Range>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Command {
    /// A new leader's first entry, which commits those before it.
    Noop,
    /// The voters. As in Raft, they take effect when they are appended.
    Voters(Arc<VoterSet>),
    Write(Arc<Write>),
    Transaction(Arc<Transaction>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub term: u64,
    pub command: Command,
}

impl Entry {
    /// What it writes, and what it then deletes.
    pub fn changes(&self) -> (&[Write], &[Range]) {
        match &self.command {
            Command::Noop | Command::Voters(_) => (&[], &[]),
            Command::Write(write) => (std::slice::from_ref(write), &[]),
            Command::Transaction(transaction) => (&transaction.writes, &transaction.deleted),
        }
    }

    pub fn size(&self) -> usize {
        let (writes, deleted) = self.changes();
        let ranges = deleted.iter().map(|range| range.from.len() + range.to.len() + OVERHEAD);
        writes.iter().map(Write::size).chain(ranges).sum::<usize>().max(OVERHEAD)
    }

    pub fn is_valid(&self) -> bool {
        self.term < MAX_TERM && !matches!(&self.command, Command::Voters(it) if !it.is_valid())
    }
}

/// Where a snapshot stands in the log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Base {
    /// The last entry that it includes.
    pub last: LogId,
    /// It is not if it was migrated from format 1, whose records did not say.
    pub is_committed: bool,
    pub voters: Arc<VoterSet>,
}

impl Base {
    pub fn is_valid(&self) -> bool {
        self.last.term.max(self.last.index) < MAX_TERM && self.voters.is_valid()
    }
}

/// What a voter must remember besides its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct HardState {
    /// The highest term that it has voted in or followed.
    pub term: u64,
    /// The longest lease of its own that may still run.
    pub lease: Duration,
    pub disk: DiskId,
    /// Whether this disk has ever counted. One that has never replaces another.
    pub has_counted: bool,
    pub binding: Binding,
}
