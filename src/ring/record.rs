//! What the rings keep in the voters' record: a version byte, then MessagePack.
//!
//! This is a stored format. Every later release must read it, and the fixture below holds it still.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::message::Refusal;
use super::types::{Numbers, View};
use crate::election::Election;
use crate::wire::codec;

const VERSION: u8 = 1;
/// The key of the [`Bylaws`]. No ring can have this name.
pub(super) const BYLAWS_KEY: &str = "";

/// One ring's entry. It is saved before its token is minted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Charter {
    pub view: Arc<View>,
    /// The numbers that the token is minted with.
    pub start: Numbers,
    /// No number at or above these has been issued.
    pub ceilings: Numbers,
}

impl Default for Charter {
    fn default() -> Charter {
        Charter { view: Arc::default(), start: Numbers::FIRST, ceilings: Numbers::FIRST }
    }
}

/// The entry that all rings share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bylaws {
    /// No member's lease is longer, so a new leader knows how long to wait.
    pub lease: Duration,
    /// The UUID and boot id of evicted members, oldest first.
    pub evicted: Vec<(Uuid, u64)>,
}

/// Starts to save an entry. Returns the write's version, or `None` if the record is full.
pub(super) fn store(election: &mut Election, key: &str, value: &impl Serialize) -> Option<u64> {
    election.write(key, encode(value)).ok()
}

/// A missing entry is a new one. An unreadable one is an error, since starting afresh would repeat
/// numbers.
pub(super) fn load<T>(election: &Election, key: &str) -> Result<T, Refusal>
where
    T: Default + DeserializeOwned,
{
    election.read(key).map_or_else(|| Ok(T::default()), decode)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![VERSION];
    codec::append(&mut bytes, value);
    bytes
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let body = bytes.strip_prefix(&[VERSION]).ok_or(Refusal::Unreadable)?;
    rmp_serde::from_slice(body).map_err(|_| Refusal::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::super::types::{Epoch, Jump, Seat};
    use super::*;
    use crate::base::member::Peer;

    const CHARTER_V1: &str = "019394920302919393c410000000000000000000000000000000ab92940a000001cd0ce54d5804009392030205cd03e892cd03e8cd07d092cd0bb8cd0fa0";
    const BYLAWS_V1: &str = "01929201ce1dcd65009192c410000000000000000000000000000000ab4c";

    #[test]
    fn version_1_entries_still_open() {
        let (uuid, epoch) = (Uuid::from_u128(0xab), Epoch { term: 3, serial: 2 });
        let peer = Peer { uuid, addr: "10.0.0.1:3301".parse().unwrap(), boot: 77 };
        let seats = vec![Seat { peer, run: 88, session: 4 }];
        let jump = Some(Jump { epoch, from: 5, to: 1000 });
        let charter = Charter {
            view: Arc::new(View { epoch, seats, first: 0, jump }),
            start: Numbers { ticket: 1000, fence: 2000 },
            ceilings: Numbers { ticket: 3000, fence: 4000 },
        };
        let bylaws = Bylaws { lease: Duration::from_millis(1500), evicted: vec![(uuid, 76)] };
        assert_eq!(decode(&hex::decode(CHARTER_V1).unwrap()), Ok(charter));
        assert_eq!(decode(&hex::decode(BYLAWS_V1).unwrap()), Ok(bylaws));
    }

    #[test]
    fn a_newer_or_damaged_entry_is_never_a_fresh_start() {
        let good = hex::decode(CHARTER_V1).unwrap();
        let newer = [&[VERSION + 1], &good[1..]].concat();
        for bytes in [&newer[..], &good[..good.len() - 1], &[]] {
            assert_eq!(decode::<Charter>(bytes), Err(Refusal::Unreadable));
        }
    }
}
