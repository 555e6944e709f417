//! What a node knows about a member, and how that can change.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::address;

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
    pub addr: SocketAddr,
    /// Its state.
    pub status: Status,
    /// Its latest known incarnation.
    pub incarnation: Incarnation,
    /// Its latest known payload; empty if none has arrived.
    pub payload: Payload,
}

/// One run of a native member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub uuid: Uuid,
    #[serde(with = "address::encoding")]
    pub addr: SocketAddr,
    /// Drawn at random at each start.
    pub boot: u64,
}

/// A member that leads, or lately did. Only its own `is_leader` is sure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// Its entry. If the table has none, only the UUID and the address are filled in.
    pub member: Member,
    /// Higher than that of every earlier leader, so it can fence them off.
    pub term: u64,
}

/// A member that owns keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// Its identity.
    pub uuid: Uuid,
    /// Where it receives.
    pub addr: SocketAddr,
}

impl Owner {
    /// The bytes of a UUID, an IPv6 or IPv4-mapped address and a port, all in network order.
    pub(crate) const SIZE: usize = 34;

    /// An owner for [`Ownership::updated`](crate::Ownership::updated).
    pub fn new(uuid: Uuid, addr: SocketAddr) -> Owner {
        Owner { uuid, addr }
    }

    pub(crate) fn to_bytes(self) -> [u8; Owner::SIZE] {
        let ip = match self.addr.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let mut bytes = [0; Owner::SIZE];
        bytes[..16].copy_from_slice(self.uuid.as_bytes());
        bytes[16..32].copy_from_slice(&ip.octets());
        bytes[32..].copy_from_slice(&self.addr.port().to_be_bytes());
        bytes
    }

    /// Reads a UUID and an address of either length.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Owner> {
        let (uuid, addr) = bytes.split_first_chunk()?;
        Some(Owner { uuid: Uuid::from_bytes(*uuid), addr: address::from_bytes(addr)? })
    }
}

impl From<Peer> for Owner {
    fn from(Peer { uuid, addr, .. }: Peer) -> Owner {
        Owner { uuid, addr }
    }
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
