//! What overlay nodes say to each other. Every message fits the smallest datagram.

use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;
use uuid::Uuid;

use crate::pastry::{Id, Owner};

/// The most contacts in one message: a row of the routing table.
pub(super) const MAX_CONTACTS: usize = 15;

/// A contact on the wire. Its id is computed from its UUID.
type Packed = ByteArray<{ Owner::SIZE }>;

/// A node and the way to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Packed", into = "Packed")]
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

impl From<Contact> for Packed {
    fn from(contact: Contact) -> Self {
        Owner::from(contact).to_bytes().into()
    }
}

impl From<Packed> for Contact {
    fn from(bytes: Packed) -> Contact {
        let Owner { uuid, addr } = Owner::from_bytes(bytes.into_array());
        Contact::new(uuid, addr)
    }
}

/// Contacts travel as one string of bytes, since a header for each would not fit the smallest packet.
/// So a contact keeps its size, and what a later revision says of each goes in a further field.
mod packed {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Contact, Owner};

    pub fn serialize<S: Serializer>(contacts: &[Contact], to: S) -> Result<S::Ok, S::Error> {
        let bytes = contacts.iter().flat_map(|&contact| Owner::from(contact).to_bytes());
        to.serialize_bytes(&Vec::from_iter(bytes))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Contact>, D::Error> {
        match serde_bytes::deserialize::<&[u8], D>(from)?.as_chunks() {
            (whole, []) => {
                Ok(whole.iter().map(|&bytes| super::Packed::new(bytes).into()).collect())
            }
            _ => Err(D::Error::custom("part of a contact")),
        }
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
    Tell(Part, #[serde(with = "packed")] Vec<Contact>),
    Route(Route),
    /// The sender is the last node on the receiver's join route.
    Welcome,
    /// The sender owns the key. The contacts are the next closest.
    Found(u32, u8, #[serde(with = "packed")] Vec<Contact>),
}

#[cfg(test)]
impl Message {
    pub fn longest(contact: Contact) -> [Message; 2] {
        let contacts = vec![contact; MAX_CONTACTS];
        [
            Message::Tell(Part::Row(31), contacts.clone()),
            Message::Found(u32::MAX, u8::MAX, contacts),
        ]
    }
}
