//! The values that members, the leader and the saved record all speak of.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::base::member::Peer;
pub(super) use crate::base::ring::{Epoch, Jump};
use crate::limits::MAX_RING_NUMBER;

/// One opening of an election by one process. It never forgets a token that it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Party {
    pub uuid: Uuid,
    pub run: u64,
}

/// A party's place in a view. It is good for one unbroken lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub peer: Peer,
    pub run: u64,
    pub session: u64,
}

impl Seat {
    pub fn party(&self) -> Party {
        Party { uuid: self.peer.uuid, run: self.run }
    }
}

/// A position in a view.
pub(crate) type Place = u16;

/// The members of one epoch, in UUID order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct View {
    pub epoch: Epoch,
    pub seats: Vec<Seat>,
    /// The member that the token is minted for.
    pub first: Place,
    /// The latest gap in the tickets.
    pub jump: Option<Jump>,
}

impl View {
    pub fn place_of(&self, uuid: Uuid) -> Option<Place> {
        let place = self.seats.binary_search_by_key(&uuid, |seat| seat.peer.uuid).ok()?;
        Place::try_from(place).ok()
    }

    pub fn seat(&self, place: Place) -> Option<&Seat> {
        self.seats.get(usize::from(place))
    }

    pub fn seat_of(&self, party: Party) -> Option<(Place, &Seat)> {
        let place = self.place_of(party.uuid)?;
        self.seat(place).filter(|seat| seat.run == party.run).map(|seat| (place, seat))
    }
}

/// A ticket and a fencing number: either the next to be issued, or the ceilings over them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Numbers {
    pub ticket: u64,
    pub fence: u64,
}

impl Numbers {
    /// Fencing numbers start at 1, so that 0 can mean "none" in a store and in C.
    pub const FIRST: Numbers = Numbers { ticket: 0, fence: 1 };

    pub fn max(self, other: Numbers) -> Numbers {
        Numbers { ticket: self.ticket.max(other.ticket), fence: self.fence.max(other.fence) }
    }

    pub fn plus(self, other: Numbers) -> Numbers {
        let add = |a: u64, b: u64| a.saturating_add(b).min(MAX_RING_NUMBER);
        Numbers { ticket: add(self.ticket, other.ticket), fence: add(self.fence, other.fence) }
    }

    pub fn covers(self, other: Numbers) -> bool {
        self.ticket >= other.ticket && self.fence >= other.fence
    }
}

/// One step of a token: its hop number, and the member that it was sent to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hop {
    pub epoch: Epoch,
    pub number: u64,
    pub to: Place,
}

/// Orders copies of the cargo by the grant under which they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub fence: u64,
    pub writes: u64,
}

impl Stamp {
    /// A new token restamps its cargo, so that what was rolled back stays rolled back.
    pub fn minted(start: Numbers) -> Stamp {
        Stamp { fence: start.fence, writes: 0 }
    }
}

/// The users' bytes, cheap to copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bytes(pub Arc<[u8]>);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| Bytes(bytes[..].into()))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Cargo {
    pub stamp: Stamp,
    pub bytes: Bytes,
}
