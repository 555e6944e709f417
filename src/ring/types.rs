//! The values shared by members, the leader and the saved record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::base::member::Peer;
pub(super) use crate::base::ring::{Epoch, Jump};
use crate::limits::MAX_RING_NUMBER;

/// Identifies one opening of an election by one process, which never forgets a token it has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ParticipantId {
    pub uuid: Uuid,
    pub run: u64,
}

/// A participant as a view lists it. The entry is valid for one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewMember {
    pub peer: Peer,
    pub run: u64,
    pub session: u64,
}

impl ViewMember {
    pub fn id(&self) -> ParticipantId {
        ParticipantId { uuid: self.peer.uuid, run: self.run }
    }
}

/// A position in a view.
pub(crate) type MemberIndex = u16;

/// The members of one epoch, in UUID order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct View {
    pub epoch: Epoch,
    pub members: Vec<ViewMember>,
    /// The member that the token is created for.
    pub first: MemberIndex,
    /// The latest gap in the tickets.
    pub jump: Option<Jump>,
}

impl View {
    /// The hop from the leader to the first holder.
    pub fn first_hop(&self) -> Hop {
        Hop { epoch: self.epoch, number: 1, to: self.first }
    }

    pub fn index_of(&self, uuid: Uuid) -> Option<MemberIndex> {
        let index = self.members.binary_search_by_key(&uuid, |member| member.peer.uuid).ok()?;
        MemberIndex::try_from(index).ok()
    }

    pub fn member(&self, index: MemberIndex) -> Option<&ViewMember> {
        self.members.get(usize::from(index))
    }

    pub fn find(&self, id: ParticipantId) -> Option<(MemberIndex, &ViewMember)> {
        let index = self.index_of(id.uuid)?;
        self.member(index).filter(|member| member.run == id.run).map(|member| (index, member))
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hop {
    pub epoch: Epoch,
    pub number: u64,
    pub to: MemberIndex,
}

/// Orders copies of the cargo by the grant under which they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct CargoVersion {
    pub fence: u64,
    pub writes: u64,
}

impl CargoVersion {
    /// A new token gives its cargo a new version, so that a rolled-back copy can never win again.
    pub fn initial(start: Numbers) -> CargoVersion {
        CargoVersion { fence: start.fence, writes: 0 }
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
    pub version: CargoVersion,
    pub bytes: Bytes,
}
