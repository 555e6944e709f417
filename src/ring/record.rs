//! What the rings keep in the voters' record: a version byte, then MessagePack.
//!
//! This is a stored format. Every later release must read it, which the fixtures below check.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::message::JoinError;
use super::types::{Numbers, View};
use crate::election::{Election, Table};
use crate::wire::codec;

const VERSION: u8 = 1;
/// The key of the [`SessionRecord`]. No ring can have this name.
pub(super) const SESSION_RECORD_KEY: &str = "";

/// One ring's entry. It is saved before its token is created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RingRecord {
    pub view: Arc<View>,
    /// The numbers that the token is created with.
    pub start: Numbers,
    /// No number at or above these has been issued.
    pub ceilings: Numbers,
}

impl Default for RingRecord {
    fn default() -> RingRecord {
        RingRecord { view: Arc::default(), start: Numbers::FIRST, ceilings: Numbers::FIRST }
    }
}

/// The entry that all rings share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SessionRecord {
    /// No member's lease is longer, so a new leader knows how long to wait.
    pub lease: Duration,
    /// The UUID and boot id of evicted members, oldest first.
    pub evicted: Vec<(Uuid, u64)>,
}

/// Starts to save an entry. Returns the write's version, or `None` if the record is full.
pub(super) fn save(election: &mut Election, key: &str, value: &impl Serialize) -> Option<u64> {
    election.write(Table::Rings, key, Some(encode(value))).ok()
}

/// A missing entry is a new one. An unreadable one is an error, since starting afresh would repeat
/// numbers.
pub(super) fn load<T>(election: &Election, key: &str) -> Result<T, JoinError>
where
    T: Default + DeserializeOwned,
{
    election.read(Table::Rings, key).map_or_else(|| Ok(T::default()), decode)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    codec::append(&mut bytes, value);
    bytes
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, JoinError> {
    let body = bytes.strip_prefix(&[VERSION]).ok_or(JoinError::Unreadable)?;
    rmp_serde::from_slice(body).map_err(|_| JoinError::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::super::types::{Epoch, Jump, ViewMember};
    use super::*;
    use crate::base::member::Peer;

    const RING_RECORD_V1: &str = "019394920302919393c410000000000000000000000000000000ab92940a000001cd0ce54d5804009392030205cd03e892cd03e8cd07d092cd0bb8cd0fa0";
    const SESSION_RECORD_V1: &str = "01929201ce1dcd65009192c410000000000000000000000000000000ab4c";

    #[test]
    fn version_1_entries_still_open() {
        let (uuid, epoch) = (Uuid::from_u128(0xab), Epoch { term: 3, serial: 2 });
        let peer = Peer { uuid, addr: "10.0.0.1:3301".parse().unwrap(), boot: 77 };
        let members = vec![ViewMember { peer, run: 88, session: 4 }];
        let jump = Some(Jump { epoch, from: 5, to: 1000 });
        let record = RingRecord {
            view: Arc::new(View { epoch, members, first: 0, jump }),
            start: Numbers { ticket: 1000, fence: 2000 },
            ceilings: Numbers { ticket: 3000, fence: 4000 },
        };
        let session_record =
            SessionRecord { lease: Duration::from_millis(1500), evicted: vec![(uuid, 76)] };
        assert_eq!(decode(&hex::decode(RING_RECORD_V1).unwrap()), Ok(record));
        assert_eq!(decode(&hex::decode(SESSION_RECORD_V1).unwrap()), Ok(session_record));
    }

    #[test]
    fn a_newer_or_damaged_entry_is_never_a_fresh_start() {
        let good = hex::decode(RING_RECORD_V1).unwrap();
        let newer = [&[VERSION + 1], &good[1..]].concat();
        for bytes in [&newer[..], &good[..good.len() - 1], &[]] {
            assert_eq!(decode::<RingRecord>(bytes), Err(JoinError::Unreadable));
        }
    }
}
