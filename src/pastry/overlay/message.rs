//! What overlay nodes say to each other. Every message fits the smallest datagram.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;
use uuid::Uuid;

use crate::pastry::{Id, Owner};

/// The most contacts in one message: a row of the routing table.
pub(super) const MAX_CONTACTS: usize = 15;
/// A UUID, an IPv4 address and a port. The id is computed from the UUID.
const CONTACT_SIZE: usize = 22;

/// A node and the way to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ByteArray<CONTACT_SIZE>", into = "ByteArray<CONTACT_SIZE>")]
pub(crate) struct Contact {
    pub id: Id,
    /// Nil for a seed, of which only the address is known.
    pub uuid: Uuid,
    pub addr: SocketAddrV4,
}

impl Contact {
    pub fn new(uuid: Uuid, addr: SocketAddrV4) -> Contact {
        Contact { id: Id::of_member(uuid), uuid, addr }
    }
}

impl From<Contact> for Owner {
    fn from(Contact { uuid, addr, .. }: Contact) -> Owner {
        Owner { uuid, addr }
    }
}

impl From<Contact> for ByteArray<CONTACT_SIZE> {
    fn from(contact: Contact) -> Self {
        let mut bytes = [0; CONTACT_SIZE];
        bytes[..16].copy_from_slice(contact.uuid.as_bytes());
        bytes[16..20].copy_from_slice(&contact.addr.ip().octets());
        bytes[20..].copy_from_slice(&contact.addr.port().to_be_bytes());
        bytes.into()
    }
}

impl From<ByteArray<CONTACT_SIZE>> for Contact {
    fn from(bytes: ByteArray<CONTACT_SIZE>) -> Contact {
        let [uuid @ .., a, b, c, d, high, low] = bytes.into_array();
        let addr = SocketAddrV4::new(Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low]));
        Contact::new(Uuid::from_bytes(uuid), addr)
    }
}

/// A part of a node's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Part {
    Leaves,
    Row(u8),
    /// The neighbourhood set.
    Near,
}

/// Why a message is routed to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// The origin looks for its own place.
    Join,
    /// The origin wants the `count` nodes closest to the key.
    Lookup { serial: u32, count: u8 },
}

/// A message on its way to the node closest to `key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub key: Id,
    pub origin: Contact,
    pub hops: u8,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Carries the sender's clock, in nanoseconds.
    Ping(u64),
    /// Returns a clock reading. A node that does not know the pinger adds its own, so that one
    /// more `Pong` gives both the round trip.
    Pong {
        echo: u64,
        ping: Option<u64>,
    },
    /// The sender is not part of the overlay.
    Bye,
    /// This leaf has stopped answering the sender; see for yourself.
    Silent(Id),
    Ask(Part),
    /// Some or all of a part.
    Tell(Part, Vec<Contact>),
    Route(Route),
    /// The sender is the last node on the receiver's join route.
    Welcome,
    /// The sender owns the key. The contacts are the next closest.
    Found(u32, u8, Vec<Contact>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_messages_fit_the_smallest_datagram() {
        let contact = Contact::new(Uuid::max(), "10.1.2.3:65000".parse().unwrap());
        let tell = Message::Tell(Part::Row(31), vec![contact; MAX_CONTACTS]);
        for message in [tell, Message::Found(u32::MAX, u8::MAX, vec![contact; MAX_CONTACTS])] {
            let bytes = rmp_serde::to_vec(&message).unwrap();
            assert!(bytes.len() <= 380, "{}", bytes.len());
            assert_eq!(rmp_serde::from_slice::<Message>(&bytes).unwrap(), message);
        }
    }
}
