//! The packet format: Tarantool's two MessagePack maps, then our trailer. See `docs/wire.md`.
//!
//! Reading is all or nothing: it yields a whole packet or an error, and changes no state.

pub(crate) mod codec;
mod dissect;
mod read;
pub(crate) mod trailer;
mod write;

use std::net::SocketAddr;

use uuid::Uuid;

pub use dissect::{Dissection, Extension};
pub use read::Malformed;
pub use trailer::Options;
pub(crate) use write::{
    BodyWriter, IPV6_EXTRA, MAX_META_SIZE, MAX_OVERHEAD_OF_PAYLOAD, SOURCE_SIZE,
};

use crate::{Incarnation, Status};

/// The longest body, trailer included, that a stock proxy forwards. One more byte crashes it.
pub(crate) const MAX_ROUTED_BODY: usize = 1401;

/// The first map: who sent this hop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meta {
    /// The sender's Tarantool version. Receivers only check that it is not 0.
    pub version: u32,
    /// The address of this hop's sender.
    pub source: SocketAddr,
    /// Present when the packet travels through a proxy.
    pub route: Option<Route>,
}

impl Meta {
    pub(crate) fn has_ipv6(&self) -> bool {
        self.source.is_ipv6()
            || self.route.is_some_and(|route| route.origin.is_ipv6() || route.target.is_ipv6())
    }
}

/// The two ends of a packet that travels through a proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// Who wrote the body.
    pub origin: SocketAddr,
    /// Who reads it.
    pub target: SocketAddr,
}

/// The second map: what the origin has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Body<'a> {
    /// The origin's identity.
    pub source: Uuid,
    /// The failure detection section.
    pub probe: Option<Probe>,
    /// The records of both gossip sections, in order.
    pub records: Vec<Record<'a>>,
    /// The incarnation at which the origin quits.
    pub quit: Option<Incarnation>,
}

/// A ping or an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// Whether it answers a ping.
    pub is_ack: bool,
    /// The origin's incarnation.
    pub incarnation: Incarnation,
}

/// A statement about one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The member.
    pub uuid: Uuid,
    /// Its address.
    pub addr: SocketAddr,
    /// Its status.
    pub status: Status,
    /// The incarnation that the statement is about.
    pub incarnation: Incarnation,
    /// `None` is "not stated", which differs from an empty payload.
    pub payload: Option<&'a [u8]>,
    /// Whether it came in the anti-entropy section, where Tarantool states every payload it has.
    pub is_anti_entropy: bool,
}

/// The integer keys of each map.
mod key {
    pub mod meta {
        pub const VERSION: u64 = 0;
        pub const IP: u64 = 1;
        pub const PORT: u64 = 2;
        pub const ROUTE: u64 = 3;
    }
    pub mod body {
        pub const SOURCE: u64 = 0;
        pub const ANTI_ENTROPY: u64 = 1;
        pub const PROBE: u64 = 2;
        pub const DISSEMINATION: u64 = 3;
        pub const QUIT: u64 = 4;
    }
    pub mod record {
        pub const STATUS: u64 = 0;
        pub const IP: u64 = 1;
        pub const PORT: u64 = 2;
        pub const UUID: u64 = 3;
        pub const GENERATION: u64 = 4;
        pub const VERSION: u64 = 5;
        pub const PAYLOAD: u64 = 6;
    }
}
