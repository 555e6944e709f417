//! Keeps two groups of one name apart, and stops the younger when they meet.
//!
//! A group's id is the first write of its first leader. A member binds to the id once it knows that
//! the write is committed, and from then on names the id in each message and takes none that names
//! another. Until then the id in a record is only a proposal, which a later leader may replace.

use uuid::Uuid;

use super::group_id::{Binding, GroupId};
use super::message::{Message, To};
use super::record::{Roster, Stamp};
use super::step::Step;
use super::voter::Voter;
use crate::io::Peer;
use crate::safety::keeps;
use crate::time::Time;

/// A member of a superseded group says so again after this many leases, since any message may be lost.
const LEASES_BETWEEN_NOTICES: u32 = 10;

#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub binding: Binding,
    /// The last two groups that were logged as being in conflict, the older first.
    conflict: Option<(GroupId, GroupId)>,
    pub notify_at: Time,
}

impl Identity {
    pub fn new(binding: Binding) -> Identity {
        Identity { binding, conflict: None, notify_at: Time::ZERO }
    }

    /// Whether this member has heard of two groups of this name.
    pub fn has_conflict(&self) -> bool {
        self.conflict.is_some()
    }

    /// Returns whether the election may act on a message whose sender is bound to `theirs`.
    pub fn admit(
        &mut self,
        step: &mut Step,
        voter: Option<&mut Voter>,
        (from, theirs): (Peer, Option<GroupId>),
        message: &Message,
    ) -> bool {
        if let (Binding::Unbound, Some(theirs)) = (self.binding, theirs)
            && may_bind(step, voter, (from.uuid, theirs), message)
        {
            self.binding = Binding::Bound(theirs);
        }
        if let Message::Conflict { older, younger } = *message {
            self.note_conflict(step, from, older, younger);
            return false;
        }
        let (older, younger) = match (self.binding, theirs) {
            (Binding::Superseded { own, by }, _) => (by, own),
            (binding, _) if binding.group() == theirs => return true,
            _ if !keeps("a member follows one group") => return true,
            (Binding::Bound(own), Some(theirs)) => {
                self.note_conflict(step, from, own.min(theirs), own.max(theirs));
                (own.min(theirs), own.max(theirs))
            }
            // The answers let whichever of the two is unbound learn the id.
            _ => return message.is_harmless(),
        };
        step.reply(from, Message::Conflict { older, younger });
        false
    }

    fn note_conflict(&mut self, step: &mut Step, from: Peer, older: GroupId, younger: GroupId) {
        let was_superseded = self.binding.is_superseded();
        if let Binding::Bound(own) = self.binding
            && older < own
        {
            self.binding = Binding::Superseded { own, by: older };
        }
        let is_news = self.conflict.replace((older, younger)) != Some((older, younger));
        if is_news && !was_superseded {
            let consequence = match self.binding {
                Binding::Unbound => "This member has joined neither",
                Binding::Bound(_) => "This member's group is the older, and goes on",
                Binding::Superseded { .. } => "This member's group is the younger",
            };
            step.warn(format!(
                "two groups have this name, as member {} at {} has shown: {older} and {younger}. \
                 The younger stops serving; its locks and tickets may have repeated the other's. \
                 {consequence}",
                from.uuid, from.addr
            ));
        }
    }

    /// Spreads the news that this member's group is superseded: from a voter to everyone, and from
    /// any other member to the voters.
    pub fn notify(&mut self, step: &mut Step, voters: &Roster) {
        let Binding::Superseded { own, by } = self.binding else { return };
        if step.now >= self.notify_at {
            self.notify_at = step.now + step.options.lease * LEASES_BETWEEN_NOTICES;
            let conflict = Message::Conflict { older: by, younger: own };
            match voters.has(step.me.uuid) {
                true => step.send(To::Everyone, conflict),
                false => step.send_each(voters.ids.iter().copied(), &conflict),
            }
        }
    }
}

/// Whether a message shows that its sender's group is this member's too.
fn may_bind(
    step: &Step,
    voter: Option<&mut Voter>,
    (from, theirs): (Uuid, GroupId),
    message: &Message,
) -> bool {
    let Some(voter) = voter else { return message.committed_voters().is_some() };
    if voter.record.group == Some(theirs) {
        return true;
    }
    let Some(voters) = message.committed_voters() else { return false };
    let own = &voter.record.roster;
    if voter.record.stamp == Stamp::default() {
        if voters != own {
            // It took this for a first start, but may have voted in that group and lost its disk.
            voter.become_blank(step.now);
        }
        return true;
    }
    // The record is older than the id. It may end in one change of voters that was never committed.
    voters.edition.saturating_add(1) >= own.edition && (own.has(from) || voters.has(step.me.uuid))
}
