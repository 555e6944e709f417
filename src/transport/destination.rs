//! The address, proxy and expected receiver of a packet.

use std::net::SocketAddr;

use uuid::Uuid;

/// Where a packet goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub addr: SocketAddr,
    /// The proxy, if the packet is routed.
    pub via: Option<SocketAddr>,
    /// The native member expected there. Anyone else ignores the packet.
    pub name: Option<Uuid>,
}

impl Destination {
    pub fn anyone(addr: SocketAddr) -> Destination {
        Destination { addr, via: None, name: None }
    }

    pub fn native(uuid: Uuid, addr: SocketAddr) -> Destination {
        Destination { addr, via: None, name: Some(uuid) }
    }

    pub fn via(self, via: Option<SocketAddr>) -> Destination {
        Destination { via, ..self }
    }
}
