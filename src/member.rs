//! What a node knows about a member, and how that can change.

use std::net::SocketAddrV4;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A member's state. At equal incarnations a later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It answers.
    Alive,
    /// It has stopped answering, and may still refute that.
    Suspected,
    /// It crashed or stayed silent for too long.
    Dead,
    /// It quit, or took another UUID.
    Left,
}

impl Status {
    /// Whether the member still counts as part of the cluster.
    pub fn is_live(self) -> bool {
        self <= Status::Suspected
    }

    /// Tarantool's word for the status.
    pub fn name(self) -> &'static str {
        ["alive", "suspected", "dead", "left"][self as usize]
    }
}

/// Orders what is said about a member. Only the member itself raises it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation {
    /// Tells one run of a process from the next.
    pub generation: u64,
    /// Counts changes within a run.
    pub version: u64,
}

impl Incarnation {
    /// The one incarnation that cannot be outbid.
    pub(crate) const MAX: Incarnation = Incarnation { generation: u64::MAX, version: u64::MAX };

    /// The next incarnation. It carries into the generation and stops at the largest.
    pub(crate) fn next(self) -> Incarnation {
        let next = (u128::from(self.generation) << 64 | u128::from(self.version)).saturating_add(1);
        Incarnation { generation: (next >> 64) as u64, version: next as u64 }
    }
}

/// Which implementation a member runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Not heard from yet.
    Unknown,
    /// Tarantool's own `swim` module.
    Stock,
    /// This library.
    Native,
}

/// A member's payload bytes. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload(Option<Arc<[u8]>>);

impl Payload {
    /// Whether both come from one assignment. Tarantool reports a payload that was set again
    /// as new, even if the bytes are equal.
    pub(crate) fn is_same(&self, other: &Payload) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl From<&[u8]> for Payload {
    fn from(bytes: &[u8]) -> Payload {
        Payload((!bytes.is_empty()).then(|| bytes.into()))
    }
}

impl Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

/// A member as it was when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its identity.
    pub uuid: Uuid,
    /// Where it receives.
    pub addr: SocketAddrV4,
    /// Its state.
    pub status: Status,
    /// Its latest known incarnation.
    pub incarnation: Incarnation,
    /// Its latest known payload; empty if none has arrived.
    pub payload: Payload,
}

/// What this node has observed of a member. These values change without an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemberStats {
    /// Which implementation it runs.
    pub kind: Kind,
    /// The smoothed round-trip time, once a probe has measured it.
    pub round_trip: Option<Duration>,
    /// The time since its last ping or ack, if there was one.
    pub since_contact: Option<Duration>,
    /// Whether the payload belongs to the present incarnation.
    pub payload_is_current: bool,
}

bitflags::bitflags! {
    /// What happened to a member since its last event. The bits are Tarantool's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Changes: u8 {
        /// It entered the table.
        const NEW = 1;
        /// Its status changed.
        const STATUS = 2;
        /// Its address changed.
        const URI = 4;
        /// Its generation rose.
        const GENERATION = 8;
        /// Its incarnation rose.
        const VERSION = 16;
        /// Its payload was set.
        const PAYLOAD = 32;
        /// It is no longer in the table.
        const DROP = 64;
    }
}

impl Changes {
    pub(crate) fn between(old: &Member, new: &Member) -> Changes {
        let mut changes = Changes::empty();
        changes.set(Changes::STATUS, old.status != new.status);
        changes.set(Changes::URI, old.addr != new.addr);
        changes.set(Changes::GENERATION, old.incarnation.generation != new.incarnation.generation);
        changes.set(Changes::VERSION, old.incarnation != new.incarnation);
        changes.set(Changes::PAYLOAD, !old.payload.is_same(&new.payload));
        changes
    }
}
