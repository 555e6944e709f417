//! Keeps two groups of one name apart, and stops the younger when they meet.
//!
//! A group's id is the first entry of its first leader. A member binds to the id once it knows that
//! the entry is committed, and from then on names the id in each message and takes none that names
//! another. Until then the id in a log is only a proposal, which a later leader may replace.

use uuid::Uuid;

use super::message::{Conflict, Message, To};
use super::step::Step;
use super::timers;
use super::voter::Voter;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::log::{Binding, GroupId, VoterSet};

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
    /// `has_leader` says whether this member knows a leader.
    pub fn admit(
        &mut self,
        step: &mut Step,
        voter: Option<&Voter>,
        has_leader: bool,
        (from, theirs): (Peer, Option<GroupId>),
        message: &Message,
    ) -> bool {
        if let (Binding::Unbound, Some(theirs)) = (self.binding, theirs)
            && may_bind(step, voter, (from.uuid, theirs), message)
        {
            self.binding = Binding::Bound(theirs);
        }
        if let Message::Conflict(conflict) = *message {
            self.note_conflict(step, from, conflict);
            return false;
        }
        let they_serve = matches!(
            message,
            Message::Coordinator { .. } | Message::LeaseRequest { leads: true, .. }
        );
        let (older, younger, older_serves) = match (self.binding, theirs) {
            (Binding::Superseded { own, by }, _) => (by, own, true),
            (binding, _) if binding.group() == theirs => return true,
            _ if !Rule::OneGroup.is_on() => return true,
            (Binding::Bound(own), Some(theirs)) if own < theirs => (own, theirs, has_leader),
            (Binding::Bound(own), Some(theirs)) => (theirs, own, they_serve),
            // The answers let whichever of the two is unbound learn the id.
            _ => return message.is_harmless(),
        };
        let conflict = Conflict { older, younger, older_serves };
        self.note_conflict(step, from, conflict);
        step.reply(from, Message::Conflict(conflict));
        false
    }

    /// A leftover member of a group that has no leader must not stop one that has.
    fn note_conflict(&mut self, step: &mut Step, from: Peer, conflict: Conflict) {
        let Conflict { older, younger, older_serves } = conflict;
        let is_news = self.conflict.replace((older, younger)) != Some((older, younger));
        let consequence = match self.binding {
            Binding::Bound(own) if older < own && older_serves => {
                self.binding = Binding::Superseded { own, by: older };
                "This member's is the younger, and stops serving"
            }
            Binding::Superseded { .. } => return,
            _ if !is_news => return,
            Binding::Bound(own) if older < own => {
                "This member's is the younger, and stops serving if the older gets a leader"
            }
            Binding::Bound(_) => "This member's is the older, and goes on",
            Binding::Unbound => "This member has joined neither",
        };
        step.warn(format!(
            "two groups have this name, as member {} at {} has shown: {older} and {younger}. \
             Their locks and tickets may have repeated. {consequence}",
            from.uuid, from.addr
        ));
    }

    /// Spreads the news that this member's group is superseded: from a voter to everyone, and from
    /// any other member to the voters.
    pub fn notify(&mut self, step: &mut Step, voters: &VoterSet) {
        let Binding::Superseded { own, by } = self.binding else { return };
        if step.now >= self.notify_at {
            self.notify_at = step.after(timers::CONFLICT_NOTICE);
            let conflict =
                Message::Conflict(Conflict { older: by, younger: own, older_serves: true });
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
    voter: Option<&Voter>,
    (from, theirs): (Uuid, GroupId),
    message: &Message,
) -> bool {
    let Some(own) = voter.filter(|voter| !voter.log.is_empty()).map(|voter| voter.log.voters())
    else {
        return message.written_voters().is_some();
    };
    let Some(voters) = message.written_voters() else { return own.group == Some(theirs) };
    // The log is older than the id. It may end in one change of voters that was never committed.
    let is_related = match voters.config_version == own.config_version {
        true => voters.ids == own.ids,
        false => own.has(from) || voters.has(step.me.uuid),
    };
    own.group == Some(theirs)
        || is_related
            && voters.config_version.saturating_add(1) >= own.config_version
            && own.group.is_none_or(GroupId::predates_ids) == theirs.predates_ids()
}
