//! The entries that the rings keep in the log: a version byte, then MessagePack.
//!
//! This is a stored format. Every later release must read it, which the fixtures below check.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::message::JoinError;
use super::types::{CounterVersion, Epoch, Jump, MemberIndex, Numbers, View, ViewMember};
use crate::base::member::Peer;
use crate::session::Session;
use crate::wire::codec;

pub(super) trait Entry: Serialize + DeserializeOwned {
    const VERSION: u8;

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(Self::VERSION);
        codec::append(&mut bytes, self);
        bytes
    }

    /// An unreadable entry is an error, since starting afresh would repeat numbers.
    fn decode(bytes: &[u8]) -> Result<Self, JoinError> {
        let body = bytes.strip_prefix(&[Self::VERSION]).ok_or(JoinError::Unreadable)?;
        rmp_serde::from_slice(body).map_err(|_| JoinError::Unreadable)
    }
}

/// The entry of a ring that has members. It is saved before its token is created.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct RingRecord {
    pub view: Arc<View>,
    /// The numbers that the token is created with.
    pub start: Numbers,
    /// No number at or above these has been issued.
    pub ceilings: Numbers,
}

impl Entry for RingRecord {
    const VERSION: u8 = 2;
}

impl RingRecord {
    /// Reads either version. `lease` is [`SharedRecord::lease`].
    pub fn decode_any(bytes: &[u8], lease: Duration) -> Result<RingRecord, JoinError> {
        RingRecord::decode(bytes).or_else(|_| Ok(RingRecordV1::decode(bytes)?.upgrade(lease)))
    }

    /// Whether the token may issue tickets. It has no room for any until a member wants one.
    pub fn has_ticket_room(&self) -> bool {
        self.start.ticket < self.ceilings.ticket
    }
}

/// A ring's entry as 0.1.0 wrote it, with one lease for each member.
#[derive(Serialize, Deserialize)]
struct RingRecordV1 {
    view: ViewV1,
    start: Numbers,
    ceilings: Numbers,
}

#[derive(Serialize, Deserialize)]
struct ViewV1 {
    epoch: Epoch,
    members: Vec<(Peer, u64, u64)>,
    first: MemberIndex,
    jump: Option<Jump>,
}

impl Entry for RingRecordV1 {
    const VERSION: u8 = 1;
}

impl RingRecordV1 {
    /// Any member may hold the lock, under a lease that outlasts its leader's by up to `lease`.
    fn upgrade(self, lease: Duration) -> RingRecord {
        let RingRecordV1 { view: ViewV1 { epoch, members, first, jump }, start, ceilings } = self;
        let member = |(peer, run, number)| {
            let session = Session { short: number, long: number, grace_ms: 0 }.with_grace(lease);
            ViewMember { peer, run, session }
        };
        let members = members.into_iter().map(member).collect();
        let view = Arc::new(View { epoch, members, first, jump, may_lock: true });
        RingRecord { view, start, ceilings }
    }
}

/// Where a ring's tickets go on once it has had no members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Counter {
    pub version: CounterVersion,
    pub next: u64,
    pub jump: Option<Jump>,
}

impl Entry for Counter {
    const VERSION: u8 = 1;
}

/// The first fence of a new ring. It is above every fence of every forgotten ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FenceFloor(pub u64);

impl Entry for FenceFloor {
    const VERSION: u8 = 1;
}

/// The entry that all rings share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SharedRecord {
    /// The longest lease of any member in a version 1 ring entry.
    pub lease: Duration,
    /// The UUID and boot id of evicted members, oldest first.
    pub evicted: Vec<(Uuid, u64)>,
}

impl Entry for SharedRecord {
    const VERSION: u8 = 1;
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const RING_RECORD_V1: &str = "019394920302919393c410000000000000000000000000000000ab92940a000001cd0ce54d5804009392030205cd03e892cd03e8cd07d092cd0bb8cd0fa0";
    const RING_RECORD_V2: &str = "029395920302919393c410000000000000000000000000000000ab92940a000001cd0ce54d58930404cd05dc009392030205cd03e8c392cd03e8cd07d092cd0bb8cd0fa0";
    pub const SHARED_RECORD_V1: &str =
        "01929201ce1dcd65009192c410000000000000000000000000000000ab4c";
    const COUNTER_V1: &str = "01939292030192030207c0";
    const FENCE_FLOOR_V1: &str = "0109";

    fn bytes(fixture: &str) -> Vec<u8> {
        hex::decode(fixture).unwrap()
    }

    #[test]
    fn every_version_of_every_entry_still_opens() {
        let (uuid, epoch) = (Uuid::from_u128(0xab), Epoch { term: 3, serial: 2 });
        let peer = Peer { uuid, addr: "10.0.0.1:3301".parse().unwrap(), boot: 77 };
        let session = Session { short: 4, long: 4, grace_ms: 1500 };
        let members = vec![ViewMember { peer, run: 88, session }];
        let jump = Some(Jump { epoch, from: 5, to: 1000 });
        let record = RingRecord {
            view: Arc::new(View { epoch, members, first: 0, jump, may_lock: true }),
            start: Numbers { ticket: 1000, fence: 2000 },
            ceilings: Numbers { ticket: 3000, fence: 4000 },
        };
        let shared = SharedRecord { lease: Duration::from_millis(1500), evicted: vec![(uuid, 76)] };
        for fixture in [RING_RECORD_V1, RING_RECORD_V2] {
            assert_eq!(RingRecord::decode_any(&bytes(fixture), shared.lease), Ok(record.clone()));
        }
        assert_eq!(SharedRecord::decode(&bytes(SHARED_RECORD_V1)), Ok(shared));
        let version = CounterVersion { created: Epoch { term: 3, serial: 1 }, written: epoch };
        assert_eq!(
            Counter::decode(&bytes(COUNTER_V1)),
            Ok(Counter { version, next: 7, jump: None })
        );
        assert_eq!(FenceFloor::decode(&bytes(FENCE_FLOOR_V1)), Ok(FenceFloor(9)));
    }

    #[test]
    fn a_newer_or_damaged_entry_is_never_a_fresh_start() {
        let good = bytes(RING_RECORD_V2);
        let newer = [&[RingRecord::VERSION + 1], &good[1..]].concat();
        for bytes in [&newer[..], &good[..good.len() - 1], &[]] {
            assert_eq!(RingRecord::decode_any(bytes, Duration::ZERO), Err(JoinError::Unreadable));
        }
    }
}
