//! The values shared by members, the leader and the saved record.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) use crate::base::bytes::Bytes;
use crate::base::member::Peer;
pub(super) use crate::base::ring::{Epoch, Jump};
use crate::limits::{MAX_RING_MEMBERS, MAX_RING_NAME, MAX_RING_NUMBER};
use crate::session::{LeaseKind, ParticipantId, Session};
use crate::{Error, Result};

pub(super) fn check_name(name: &str) -> Result<()> {
    match name.len() {
        1..=MAX_RING_NAME => Ok(()),
        size => Err(Error::invalid(format!(
            "a ring's name must have 1 to {MAX_RING_NAME} bytes, not {size}"
        ))),
    }
}

/// A participant as a view lists it. The entry is valid for one lease of the view's kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewMember {
    pub peer: Peer,
    pub run: u64,
    pub session: Session,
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
    /// Whether the token may grant the lock. Once a member has asked for it, this stays set until
    /// the ring is empty, so no member is ever dropped while it counts on a long lease.
    pub may_lock: bool,
}

impl View {
    /// The lease that its members act under. Tickets need none that outlives a leader.
    #[inline]
    pub fn lease(&self) -> LeaseKind {
        if self.may_lock { LeaseKind::Long } else { LeaseKind::Short }
    }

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

/// A view, as its difference from the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ViewDelta {
    pub base: Epoch,
    pub epoch: Epoch,
    /// Positions in the base view, in rising order.
    pub removed: Vec<MemberIndex>,
    /// In UUID order. A member whose entry has changed is both removed and added.
    pub added: Vec<ViewMember>,
    pub first: MemberIndex,
    pub jump: Option<Jump>,
    pub may_lock: bool,
}

impl ViewDelta {
    /// `None` if the views have no entry in common.
    pub fn between(old: &View, new: &View) -> Option<ViewDelta> {
        let lacks = |view: &View, member: &ViewMember| {
            view.find(member.id()).is_none_or(|(_, listed)| listed != member)
        };
        let removed = (0..).zip(&old.members).filter(|(_, member)| lacks(new, member));
        let removed: Vec<MemberIndex> = removed.map(|(index, _)| index).collect();
        (removed.len() < old.members.len()).then(|| {
            let added = new.members.iter().filter(|member| lacks(old, member)).copied().collect();
            let View { epoch, first, jump, may_lock, .. } = *new;
            ViewDelta { base: old.epoch, epoch, removed, added, first, jump, may_lock }
        })
    }

    /// Whether this member of the new view was in the base view too.
    pub fn suits(&self, new: &View, index: MemberIndex) -> bool {
        let is_added = |uuid| self.added.binary_search_by_key(&uuid, |it| it.peer.uuid).is_ok();
        new.member(index).is_some_and(|member| !is_added(member.peer.uuid))
    }

    /// The new view, if `known` is either that or the base.
    pub fn apply(&self, known: &Arc<View>) -> Option<Arc<View>> {
        let ViewDelta { base, epoch, first, jump, may_lock, .. } = *self;
        if known.epoch != base {
            return (known.epoch == epoch).then(|| known.clone());
        }
        let stays = |(index, _): &(MemberIndex, _)| self.removed.binary_search(index).is_err();
        let kept = (0..=MemberIndex::MAX).zip(&known.members).filter(stays).map(|(_, it)| it);
        let mut members: Vec<ViewMember> = kept.chain(&self.added).copied().collect();
        members.sort_by_key(|member| member.peer.uuid);
        (members.len() <= MAX_RING_MEMBERS)
            .then(|| Arc::new(View { epoch, members, first, jump, may_lock }))
    }
}

/// What a member has asked of a ring since it joined. A ring gets a long wait for lost members, or
/// a counter, only if one of them needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wants {
    pub lock: bool,
    pub tickets: bool,
}

/// The epochs in which a ring's counter was created and last written. Neither ever comes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CounterVersion {
    pub created: Epoch,
    pub written: Epoch,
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

#[derive(Clone, Debug, Default)]
pub(crate) struct Cargo {
    pub version: CargoVersion,
    pub bytes: Bytes,
}
