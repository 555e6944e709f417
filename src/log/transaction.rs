//! A leader's changes that must be applied all or not at all, and so share one entry.

use std::sync::Arc;

use super::entry::{Command, Entry, Range, Table, Transaction, Write};
use super::memory::{Log, Sizes};
use crate::base::bytes::Bytes;

/// A transaction that is being built. It reads its own writes, and cannot be taken back.
pub(crate) struct OpenTransaction<'a> {
    log: &'a mut Log,
    term: u64,
    changes: Transaction,
    size: usize,
}

impl<'a> OpenTransaction<'a> {
    pub fn new(log: &'a mut Log, term: u64) -> OpenTransaction<'a> {
        OpenTransaction { log, term, changes: Transaction::default(), size: 0 }
    }

    pub fn sizes(&self) -> Sizes {
        self.log.sizes
    }

    pub fn recoveries(&self) -> u64 {
        self.log.state().recoveries()
    }

    pub fn read(&self, table: Table, name: &str) -> Option<&Bytes> {
        self.log.read(table, name)
    }

    /// Whether the group may store this much more, if all that is not committed yet adds to it.
    pub fn has_room(&self, size: usize) -> bool {
        let stored = self.log.state().bytes() + self.log.uncommitted_bytes() + self.size;
        stored + size <= self.log.sizes.capacity
    }

    /// Whether it is as large as an entry should be.
    pub fn is_full(&self) -> bool {
        self.size >= self.log.sizes.batch
    }

    /// Sets a value, or deletes it.
    pub fn write(&mut self, table: Table, name: impl Into<Arc<str>>, value: Option<Bytes>) {
        let write = Write { table, name: name.into(), value };
        self.size += write.size();
        self.log.note_proposed(&write);
        self.changes.writes.push(write);
    }

    /// Deletes the names from `from` up to but not including `to`. They must never be used again,
    /// since a read still finds them until this is committed.
    pub fn delete_range(&mut self, table: Table, from: String, to: String) {
        self.changes.deleted.push(Range { table, from, to });
    }

    /// Deletes the names that start with `parent` and a slash, on the same terms.
    pub fn delete_under(&mut self, table: Table, parent: impl std::fmt::Display) {
        // '0' is the character after '/'.
        self.delete_range(table, format!("{parent}/"), format!("{parent}0"));
    }

    /// Appends it to the log, and returns the entry's index.
    pub fn append(self) -> u64 {
        self.log.push(Entry { term: self.term, command: Command::Transaction(self.changes.into()) })
    }
}
