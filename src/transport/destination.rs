//! The address, proxy and expected receiver of a packet.

use std::net::SocketAddrV4;

use uuid::Uuid;

/// Where a packet goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub addr: SocketAddrV4,
    /// The proxy, if the packet is routed.
    pub via: Option<SocketAddrV4>,
    /// The native member expected there. Anyone else ignores the packet.
    pub name: Option<Uuid>,
}

impl Destination {
    pub fn anyone(addr: SocketAddrV4) -> Destination {
        Destination { addr, via: None, name: None }
    }

    pub fn native(uuid: Uuid, addr: SocketAddrV4) -> Destination {
        Destination { addr, via: None, name: Some(uuid) }
    }

    pub fn via(self, via: Option<SocketAddrV4>) -> Destination {
        Destination { via, ..self }
    }
}
