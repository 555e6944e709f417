//! Reads the record that 0.1.0 kept in place of a log: one state, rewritten at each change.
//!
//! It becomes a snapshot. Its term and version named a state as a term and an index do, so voters
//! that migrate at different times still compare their logs rightly.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_bytes::ByteBuf;
use uuid::Uuid;

use super::entry::{Base, HardState, LogId, Table, Write};
use super::state::State;
use super::voter_set::{DiskId, VoterSet};

#[derive(Deserialize)]
pub(super) struct Record {
    term: u64,
    lease: Duration,
    stamp: Stamp,
    roster: Roster,
    entries: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Stamp {
    term: u64,
    version: u64,
}

#[derive(Deserialize)]
struct Roster {
    ids: Vec<Uuid>,
    edition: u64,
}

#[derive(Deserialize)]
struct Value {
    value: ByteBuf,
}

impl Record {
    pub fn migrate(self) -> (HardState, Base, State) {
        let Record { term, lease, stamp, roster: Roster { ids, edition }, entries } = self;
        // All voters from before disks had ids get the same one, which no blank voter draws.
        let disks = vec![Some(DiskId::default()); ids.len()];
        let voters = VoterSet { ids, disks, config_version: edition, group: None }.into();
        let last = LogId { term: stamp.term, index: stamp.version };
        let mut state = State::default();
        for (name, Value { value }) in entries {
            state.apply(&Write {
                table: Table::Rings,
                name: name.into(),
                value: Some(value.into_vec().into()),
            });
        }
        let hard_state = HardState { term, lease, has_counted: true, ..HardState::default() };
        (hard_state, Base { last, is_committed: false, voters }, state)
    }
}

/// A file of format 1, without the fields that a migration ignores, for what this log has applied.
#[cfg(test)]
pub(crate) fn encode(
    owner: &impl serde::Serialize,
    hard_state: HardState,
    log: &super::memory::Log,
) -> Vec<u8> {
    let (Base { last, voters, .. }, HardState { term, lease, .. }) = (log.base(), hard_state);
    let values = log.state().scan(Table::Rings, None);
    let entries: BTreeMap<_, _> =
        values.map(|(name, value)| (name, [ByteBuf::from(&value[..])])).collect();
    let record = (term, lease, last, (&voters.ids, voters.config_version), entries);
    let mut file = b"swimring\0\0\0\x01".to_vec();
    rmp_serde::encode::write(&mut file, &(owner, record)).unwrap();
    file.extend(xxhash_rust::xxh3::xxh3_64(&file).to_be_bytes());
    file
}
