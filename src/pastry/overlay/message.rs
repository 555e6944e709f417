//! What overlay nodes say to each other. Every message fits the smallest datagram, or over IPv6
//! its two fragments.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use crate::base::address;
use crate::pastry::{Id, Owner};

/// The most contacts in one message: a row of the routing table.
pub(super) const MAX_CONTACTS: usize = 15;

/// A node and the way to reach it. On the wire it is the bytes of its UUID and its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "ByteBuf", into = "ByteBuf")]
pub(crate) struct Contact {
    pub id: Id,
    /// Nil for a seed, of which only the address is known.
    pub uuid: Uuid,
    pub addr: SocketAddr,
}

impl Contact {
    pub fn new(uuid: Uuid, addr: SocketAddr) -> Contact {
        Contact { id: Id::of_member(uuid), uuid, addr }
    }
}

impl From<Contact> for Owner {
    fn from(Contact { uuid, addr, .. }: Contact) -> Owner {
        Owner { uuid, addr }
    }
}

impl From<Contact> for ByteBuf {
    fn from(contact: Contact) -> ByteBuf {
        [&contact.uuid.as_bytes()[..], &address::to_bytes(contact.addr)].concat().into()
    }
}

impl TryFrom<ByteBuf> for Contact {
    type Error = &'static str;

    fn try_from(bytes: ByteBuf) -> Result<Contact, Self::Error> {
        let Owner { uuid, addr } = Owner::from_bytes(&bytes).ok_or("not a contact")?;
        Ok(Contact::new(uuid, addr))
    }
}

/// IPv4 contacts travel as one string of bytes, since a header for each would not fit the smallest
/// packet. IPv6 contacts travel as an array.
mod packed {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_bytes::ByteBuf;

    use super::Contact;

    const IPV4_CONTACT_SIZE: usize = 22;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Contacts<'a> {
        Ipv4(&'a [u8]),
        Ipv6(Vec<Contact>),
    }

    pub fn serialize<S: Serializer>(contacts: &[Contact], to: S) -> Result<S::Ok, S::Error> {
        if contacts.iter().any(|contact| contact.addr.is_ipv6()) {
            return contacts.serialize(to);
        }
        to.serialize_bytes(&Vec::from_iter(
            contacts.iter().copied().flat_map(Into::<ByteBuf>::into),
        ))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Vec<Contact>, D::Error> {
        let read = |it: &[u8]| Contact::try_from(ByteBuf::from(it)).map_err(D::Error::custom);
        match Contacts::deserialize(from)? {
            Contacts::Ipv4(bytes) => bytes.chunks(IPV4_CONTACT_SIZE).map(read).collect(),
            Contacts::Ipv6(contacts) => Ok(contacts),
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
