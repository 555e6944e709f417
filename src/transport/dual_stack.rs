//! Lets IPv6 members talk to a member that advertises an IPv4 address and is bound to `[::]`.
//!
//! A stock or 0.1.0 member may be behind any IPv4 address, and cannot parse an IPv6 one. So an IPv6
//! member sends its packets over IPv6 only. It reaches a dual-stack member at the IPv6 source of that
//! member's packets. Over IPv4 it sends nothing but a solicitation, which asks for such a packet.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use hashlink::LruCache;
use serde::{Deserialize, Serialize};

use crate::base::address;
use crate::limits::MAX_MEMBERS;
use crate::wire::codec;

/// The source in a solicitation's meta map, which must be IPv4: the dummy address of RFC 7600.
pub(super) const DUMMY_SOURCE: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 0, 8)), 1);

/// The first byte of a solicitation, on the handshake's layer.
const SOLICIT: u8 = 3;

/// Asks the receiver to ping this IPv6 address.
#[derive(Serialize, Deserialize)]
pub(super) struct Solicitation(#[serde(with = "address::encoding")] pub SocketAddr);

impl Solicitation {
    pub fn encode(&self) -> Vec<u8> {
        [&[SOLICIT][..], &codec::encode(self)].concat()
    }

    pub fn decode(message: &[u8]) -> Option<Solicitation> {
        codec::decode(message.strip_prefix(&[SOLICIT])?)
    }
}

/// For each dual-stack member's IPv4 address, the IPv6 address that its packets come from.
pub(super) struct Ipv6Sources(LruCache<SocketAddr, SocketAddr>);

impl Default for Ipv6Sources {
    fn default() -> Ipv6Sources {
        Ipv6Sources(LruCache::new(MAX_MEMBERS))
    }
}

impl Ipv6Sources {
    pub fn get(&mut self, member: SocketAddr) -> Option<SocketAddr> {
        self.0.get(&member).copied()
    }

    /// Returns the source that it replaces.
    pub fn insert(&mut self, member: SocketAddr, source: SocketAddr) -> Option<SocketAddr> {
        self.0.insert(member, source)
    }

    pub fn member_at(&self, source: SocketAddr) -> Option<SocketAddr> {
        self.0.iter().rev().find(|&(_, &it)| it == source).map(|(&member, _)| member)
    }
}
