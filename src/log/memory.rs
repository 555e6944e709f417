//! A voter's log in memory: the committed state, the recent entries, and how many are on the disk.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::entry::{Base, Command, Entry, LogId, Table, Write};
use super::state::{State, take_about};
use super::voter_set::VoterSet;
use crate::base::bytes::Bytes;
use crate::base::safety::Rule;
use crate::limits::{MAX_LOG_VALUE, MAX_STORED_BYTES};
use crate::{Error, Result};

/// How much is kept and sent at a time. Tests shrink these, to meet snapshots soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sizes {
    /// The bytes of operations in one entry. Other sizes are multiples of it.
    pub batch: usize,
    /// The bytes of committed entries that are kept for a voter that lags. A file is compacted when
    /// it is this much longer than twice its state, and its slack.
    pub retained: usize,
    /// The most slack, which is otherwise four times the state. Without it, a busy channel would have
    /// each byte written twice.
    pub slack: usize,
    /// The bytes that channels and maps may fill the state to.
    pub capacity: usize,
    /// How long the log remembers a proposer that has written nothing.
    pub proposer_idle: Duration,
    /// How many subscribers one member sends a channel's messages to.
    pub fan_out: usize,
}

impl Sizes {
    pub const DEFAULT: Sizes = Sizes {
        batch: 64 << 10,
        retained: 2 << 20,
        slack: 64 << 20,
        capacity: MAX_STORED_BYTES,
        proposer_idle: Duration::from_secs(300),
        fan_out: 16,
    };
    /// A snapshot of a few names takes several pieces, and is due after a few entries.
    #[cfg(any(test, fuzzing))]
    pub const TINY: Sizes =
        Sizes { batch: 20, retained: 200, slack: 0, fan_out: 1, ..Sizes::DEFAULT };
    /// The most bytes in one message that carries several batches: 128 KiB.
    pub fn page(self) -> usize {
        2 * self.batch
    }

    /// Entries that a slow disk or a snapshot still needs are kept up to this multiple of `retained`,
    /// and the size of the state.
    const MOST_NEEDED: usize = 32;
}

/// Values by name, each with the index of the entry that writes it.
type Proposed = BTreeMap<Arc<str>, (u64, Option<Bytes>)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Log {
    pub sizes: Sizes,
    /// The entry before the first of `entries`.
    first: LogId,
    entries: VecDeque<Entry>,
    bytes: usize,
    /// How many of those bytes are not applied yet.
    uncommitted_bytes: usize,
    /// The index of the last transaction that was applied.
    last_transaction: u64,
    /// The state and the voters as of the entry `applied`.
    state: State,
    applied: u64,
    applied_voters: Arc<VoterSet>,
    /// Whether that entry is known to be committed. Only a migrated one may not be.
    is_committed: bool,
    /// The latest voters, and the index of their entry.
    voters: (Arc<VoterSet>, u64),
    /// This leader's own writes that are not committed yet.
    proposed: BTreeMap<Table, Proposed>,
    /// Up to where the disk has these entries, and will have once the write under way has ended.
    saved: u64,
    saving: u64,
}

impl Log {
    /// A log that starts from a snapshot, none of which is on the disk.
    pub fn new(base: Base, state: State, sizes: Sizes) -> Log {
        Log {
            sizes,
            first: base.last,
            entries: VecDeque::new(),
            bytes: 0,
            uncommitted_bytes: 0,
            last_transaction: 0,
            state,
            applied: base.last.index,
            applied_voters: base.voters.clone(),
            is_committed: base.is_committed,
            voters: (base.voters, base.last.index),
            proposed: BTreeMap::new(),
            saved: 0,
            saving: 0,
        }
    }

    pub fn empty(voters: VoterSet, sizes: Sizes) -> Log {
        let base = Base { last: LogId::default(), is_committed: true, voters: voters.into() };
        Log::new(base, State::default(), sizes)
    }

    pub fn is_empty(&self) -> bool {
        self.last().index == 0
    }

    pub fn last(&self) -> LogId {
        let term = self.entries.back().map_or(self.first.term, |entry| entry.term);
        LogId { term, index: self.first.index + self.entries.len() as u64 }
    }

    /// `None` past the end, and for an entry that only a snapshot holds.
    pub fn id_at(&self, index: u64) -> Option<LogId> {
        let term = match index.checked_sub(self.first.index)? {
            0 => self.first.term,
            offset => self.entries.get(offset as usize - 1)?.term,
        };
        Some(LogId { term, index })
    }

    /// Whether this log agrees with a leader's up to that leader's entry `id`.
    pub fn contains(&self, id: LogId) -> bool {
        // Every leader has the committed entries, unless a recovery gave it a much higher term.
        let is_compacted = id.index < self.first.index && id.term <= self.first.term;
        self.id_at(id.index) == Some(id) || is_compacted && self.is_committed
    }

    pub fn commit_index(&self) -> u64 {
        if self.is_committed { self.applied } else { 0 }
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.uncommitted_bytes
    }

    pub fn last_transaction(&self) -> u64 {
        self.last_transaction
    }

    /// The names in a table that the applied entries after `index` wrote; `None` if those are gone.
    pub fn written_after(&self, index: u64, table: Table) -> Option<impl Iterator<Item = &str>> {
        let offset = |index: u64| Some(index.checked_sub(self.first.index)? as usize);
        let entries = self
            .entries
            .range(offset(index).filter(|_| index <= self.applied)?..offset(self.applied)?);
        let writes = entries.flat_map(|entry| entry.changes().0);
        Some(writes.filter(move |write| write.table == table).map(|write| &*write.name))
    }

    pub fn voters(&self) -> &VoterSet {
        &self.voters.0
    }

    /// The voters without a change that is not committed yet.
    pub fn applied_voters(&self) -> &VoterSet {
        &self.applied_voters
    }

    pub fn has_uncommitted_voters(&self) -> bool {
        self.voters.1 > self.commit_index()
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Where a snapshot that starts now stands.
    pub fn base(&self) -> Base {
        let last = self.id_at(self.applied).expect("only applied entries are dropped");
        Base { last, is_committed: self.is_committed, voters: self.applied_voters.clone() }
    }

    /// About `size` bytes of the entries after an index that [`Log::id_at`] knows.
    pub fn entries_after(&self, index: u64, size: usize) -> Vec<Entry> {
        let entries = self.entries.range((index - self.first.index) as usize..);
        take_about(entries.cloned(), size, Entry::size)
    }

    /// How many bytes a snapshot must advance to make up for the entries after `index`. At that pace
    /// it ends before [`Log::trim`] must drop the entries since its start.
    pub fn snapshot_pace(&self, index: u64) -> usize {
        let skipped = (index - self.first.index) as usize;
        let added: usize = self.entries.iter().skip(skipped).map(Entry::size).sum();
        let room = self.sizes.retained * Sizes::MOST_NEEDED / 2;
        added + added.saturating_mul(self.state.bytes()) / room.max(1)
    }

    /// A value as this leader's own writes have left it.
    pub fn read(&self, table: Table, name: &str) -> Option<&Bytes> {
        match self.proposed.get(&table).and_then(|proposed| proposed.get(name)) {
            Some((_, value)) => value.as_ref(),
            None => self.state.get(table, name),
        }
    }

    /// Appends a write of this leader's, and returns its index. A delete always has room.
    pub fn propose(&mut self, term: u64, write: Write) -> Result<u64> {
        let size = write.value.as_ref().map_or(0, |value| value.len());
        if size > MAX_LOG_VALUE {
            return Err(Error::TooLarge { what: "a value of the log", size, limit: MAX_LOG_VALUE });
        }
        // A group that channels and maps have filled still has room for rings, and yet more for those
        // that exist.
        let is_new = self.state.get(write.table, &write.name).is_none();
        let limit = MAX_STORED_BYTES + MAX_STORED_BYTES / if is_new { 8 } else { 4 };
        if write.value.is_some() && self.state.bytes() > limit {
            return Err(Error::storage_full());
        }
        self.note_proposed(&write);
        Ok(self.push(Entry { term, command: Command::Write(write.into()) }))
    }

    /// Lets [`Log::read`] see a write that the next entry will have.
    pub(super) fn note_proposed(&mut self, write: &Write) {
        let proposed = (self.last().index + 1, write.value.clone());
        self.proposed.entry(write.table).or_default().insert(write.name.clone(), proposed);
    }

    /// Returns the entry's index.
    pub fn push(&mut self, entry: Entry) -> u64 {
        let index = self.last().index + 1;
        if let Command::Voters(voters) = &entry.command {
            self.voters = (voters.clone(), index);
        }
        let size = entry.size();
        (self.bytes, self.uncommitted_bytes) = (self.bytes + size, self.uncommitted_bytes + size);
        self.entries.push_back(entry);
        index
    }

    /// Takes a leader's entries after one that this log [contains](Log::contains), in place of any
    /// that conflict with them. Returns false if that would undo an applied one.
    pub fn extend(&mut self, after: u64, entries: Vec<Entry>) -> bool {
        for (index, entry) in (after + 1..).zip(entries) {
            if self.contains(LogId { term: entry.term, index }) {
                continue;
            } else if index <= self.applied {
                return false;
            }
            self.truncate(index - 1);
            self.push(entry);
        }
        true
    }

    fn truncate(&mut self, last: u64) {
        let dropped = self.entries.drain((last - self.first.index) as usize..);
        let bytes: usize = dropped.map(|entry| entry.size()).sum();
        if bytes == 0 {
            return;
        }
        (self.bytes, self.uncommitted_bytes) = (self.bytes - bytes, self.uncommitted_bytes - bytes);
        self.proposed.clear();
        if Rule::ResaveAfterTruncation.is_on() {
            (self.saved, self.saving) = (self.saved.min(last), self.saving.min(last));
        }
        let voters = |(index, entry): (u64, &Entry)| match &entry.command {
            Command::Voters(voters) => Some((voters.clone(), index)),
            _ => None,
        };
        let latest = (self.first.index + 1..).zip(&self.entries).filter_map(voters).last();
        self.voters = latest.unwrap_or_else(|| (self.applied_voters.clone(), self.applied));
    }

    /// Applies the entries up to `index`, which are committed.
    pub fn commit(&mut self, index: u64) {
        self.is_committed |= index >= self.applied;
        while self.applied < index.min(self.last().index) {
            let entry = &self.entries[(self.applied - self.first.index) as usize];
            self.applied += 1;
            self.uncommitted_bytes -= entry.size();
            match &entry.command {
                Command::Voters(voters) => self.applied_voters = voters.clone(),
                Command::Transaction(_) => self.last_transaction = self.applied,
                Command::Noop | Command::Write(_) => {}
            }
            let (writes, deleted) = entry.changes();
            for write in writes {
                self.state.apply(write);
                if let Some(proposed) = self.proposed.get_mut(&write.table)
                    && proposed.get(&write.name).is_some_and(|&(last, _)| last == self.applied)
                {
                    proposed.remove(&write.name);
                }
            }
            deleted.iter().for_each(|range| self.state.delete(range));
        }
        if self.uncommitted_bytes == 0 {
            self.proposed.clear();
        }
    }

    /// Drops old entries from memory. Those after `needed_after` are kept if there is room.
    pub fn trim(&mut self, needed_after: u64) {
        // A snapshot travels as fast as entries do, so at most its own size is written meanwhile.
        let most = self.sizes.retained * Sizes::MOST_NEEDED + self.state.bytes();
        while self.first.index < self.applied {
            let kept = if self.first.index < needed_after { self.sizes.retained } else { most };
            let is_over = |_: &mut Entry| self.bytes > kept;
            let Some(entry) = self.entries.pop_front_if(is_over) else { return };
            self.bytes -= entry.size();
            self.first = LogId { term: entry.term, index: self.first.index + 1 };
        }
    }

    /// The last entry that would survive a power cut.
    pub fn saved_index(&self) -> u64 {
        if Rule::SaveWriteFirst.is_on() { self.saved } else { self.last().index }
    }

    /// The entry after which the disk needs the rest; `None` if it needs a snapshot.
    pub fn saved_id(&self) -> Option<LogId> {
        self.id_at(self.saved)
    }

    /// Notes that a write of all present entries begins.
    pub fn begin_save(&mut self) {
        self.saving = self.last().index;
    }

    /// Notes that it has failed.
    pub fn cancel_save(&mut self) {
        self.saving = self.saved;
    }

    /// Notes that it has succeeded. What was replaced meanwhile does not count.
    pub fn end_save(&mut self) {
        self.saved = self.saving;
    }
}
