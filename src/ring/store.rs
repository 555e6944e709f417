//! The leader's reads and writes of the rings' entries in the log.
//!
//! A ring has an entry in `Rings` only while it has members. What must outlive them is written
//! before that entry is deleted, and the log commits in order, so no leader sees one without the
//! other: its fences raise one floor that all rings share, and its tickets go to `Counters`.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::Context;
use super::message::{JoinError, Message};
use super::record::{Counter, Entry, FenceFloor, RingRecord, SharedRecord};
use super::types::{CounterVersion, Epoch, Numbers, View};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::{Election, Table};
use crate::limits::MAX_RINGS;

/// The name of the [`SharedRecord`] in `Rings`, and of the [`FenceFloor`] in `Counters`. No ring
/// can have it.
pub(super) const SHARED: &str = "";
/// Beyond this many, an answer is dropped, and its question is repeated.
const MAX_HELD_ANSWERS: usize = 2 * MAX_RINGS;

pub(super) struct Store {
    pub shared: SharedRecord,
    fence_floor: u64,
    pub counters: usize,
    /// The latest epoch of any ring. A ring that is forgotten and opened again goes on from here.
    pub last_epoch: Epoch,
    /// The index of the latest write.
    pub last_write: u64,
    /// Answers that wait for a write to commit, in the order of the writes.
    held: VecDeque<(u64, Peer, Message)>,
}

fn read<T: Entry>(election: &Election, table: Table, name: &str) -> Result<Option<T>, JoinError> {
    election.read(table, name).map(T::decode).transpose()
}

impl Store {
    /// For a leader that has written nothing yet in its term.
    pub fn open(election: &Election, term: u64) -> Result<Store, JoinError> {
        let floor = read(election, Table::Counters, SHARED)?;
        Ok(Store {
            shared: read(election, Table::Rings, SHARED)?.unwrap_or_default(),
            fence_floor: floor.map_or(Numbers::FIRST.fence, |FenceFloor(fence)| fence),
            counters: election.scan(Table::Counters, SHARED).count(),
            last_epoch: Epoch { term, serial: 0 },
            last_write: 0,
            held: VecDeque::new(),
        })
    }

    fn write(
        &mut self,
        election: &mut Election,
        table: Table,
        name: &str,
        value: Option<Vec<u8>>,
    ) -> Result<u64, JoinError> {
        self.last_write = election.write(table, name, value).map_err(|_| JoinError::StateFull)?;
        Ok(self.last_write)
    }

    pub fn save_shared(
        &mut self,
        election: &mut Election,
        shared: SharedRecord,
    ) -> Result<(), JoinError> {
        self.write(election, Table::Rings, SHARED, Some(shared.encode()))?;
        self.shared = shared;
        Ok(())
    }

    pub fn is_evicted(&self, peer: Peer) -> bool {
        self.shared.evicted.contains(&(peer.uuid, peer.boot))
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<RingRecord, JoinError> {
        RingRecord::decode_any(bytes, self.shared.lease)
    }

    pub fn counter(&self, election: &Election, name: &str) -> Result<Option<Counter>, JoinError> {
        read(election, Table::Counters, name)
    }

    /// A ring's record. That of a ring without members has the numbers that it would go on from.
    pub fn load(&self, election: &Election, name: &str) -> Result<RingRecord, JoinError> {
        if let Some(bytes) = election.read(Table::Rings, name) {
            return self.decode(bytes);
        }
        let counter = self.counter(election, name)?;
        let (ticket, jump) = counter.map_or((0, None), |counter| (counter.next, counter.jump));
        let start = Numbers { ticket, fence: self.fence_floor };
        Ok(RingRecord { view: Arc::new(View { jump, ..View::default() }), start, ceilings: start })
    }

    /// Whether the ring has a counter, or there is room for one.
    pub fn may_count(&self, cx: &Context, election: &Election, name: &str) -> bool {
        self.counters < cx.max_counters || election.read(Table::Counters, name).is_some()
    }

    /// Starts to save a ring that has members, and returns the write's index. Its counter is
    /// created with its first room for tickets, so that the limit never refuses one that was used.
    pub fn save(
        &mut self,
        election: &mut Election,
        name: &str,
        record: &RingRecord,
    ) -> Result<u64, JoinError> {
        if record.has_ticket_room() && election.read(Table::Counters, name).is_none() {
            self.save_counter(election, name, record)?;
        }
        self.write(election, Table::Rings, name, Some(record.encode()))
    }

    /// Deletes the entry of a ring whose last view is empty.
    pub fn forget(
        &mut self,
        election: &mut Election,
        name: &str,
        record: &RingRecord,
    ) -> Result<(), JoinError> {
        let Numbers { ticket, fence } = record.start;
        if fence > self.fence_floor && Rule::FenceFloor.is_on() {
            self.write(election, Table::Counters, SHARED, Some(FenceFloor(fence).encode()))?;
            self.fence_floor = fence;
        }
        match ticket {
            0 => self.delete_counter(election, name)?,
            _ => self.save_counter(election, name, record)?,
        }
        self.write(election, Table::Rings, name, None).map(drop)
    }

    fn save_counter(
        &mut self,
        election: &mut Election,
        name: &str,
        record: &RingRecord,
    ) -> Result<(), JoinError> {
        let (old, written) = (self.counter(election, name)?, record.view.epoch);
        let created = old.map_or(written, |counter| counter.version.created);
        let version = CounterVersion { created, written };
        let counter = Counter { version, next: record.start.ticket, jump: record.view.jump };
        self.write(election, Table::Counters, name, Some(counter.encode()))?;
        self.counters += usize::from(old.is_none());
        Ok(())
    }

    pub fn delete_counter(&mut self, election: &mut Election, name: &str) -> Result<(), JoinError> {
        if election.read(Table::Counters, name).is_some() {
            self.write(election, Table::Counters, name, None)?;
            self.counters -= 1;
        }
        Ok(())
    }

    /// Sends a message once all that has been written so far is committed.
    pub fn send_after_commit(&mut self, to: Peer, message: Message) {
        if self.held.len() < MAX_HELD_ANSWERS {
            self.held.push_back((self.last_write, to, message));
        }
    }

    pub fn send_committed(&mut self, cx: &mut Context, election: &Election) {
        let is_committed = |(write, ..): &mut (u64, Peer, Message)| {
            *write <= election.commit_index() || !Rule::AnswerAfterCommit.is_on()
        };
        while let Some((_, to, message)) = self.held.pop_front_if(is_committed) {
            cx.send(to, message);
        }
    }
}
