//! An election with voters, on one member: joins nomination, the vote, and news of the leader.

use std::time::Duration;

use uuid::Uuid;

use super::group_id::{Binding, GroupId};
use super::identity::Identity;
use super::message::{Message, To};
use super::nomination::Nomination;
use super::petitions::Petitions;
use super::quorum::{Quorum, Role};
use super::record::{Record, Roster};
use super::status::list;
use super::step::Step;
use super::voter::Voter;
use super::watch::{Sighting, Watch};
use super::{Leader, Voters};
use crate::Time;
use crate::base::member::Peer;

/// The part of a member that has a `state_dir`, and so is a voter or may become one.
#[derive(Clone, Debug)]
pub(super) struct Elector {
    pub quorum: Quorum,
    nomination: Nomination,
    /// The term and the edition of the list that everyone was last told of.
    announced: (u64, u64),
    invite_at: Time,
    /// When the leader next tells a random member that it leads.
    advertise_at: Time,
    /// A `Release` that waits until the host has had time to notice that it no longer leads.
    parting: Option<(Time, Vec<Uuid>, Message)>,
}

#[derive(Clone, Debug)]
pub(super) struct Voted {
    pub elector: Option<Elector>,
    pub identity: Identity,
    pub watch: Watch,
    pub petitions: Petitions,
    /// Whether the `voters` option has been compared with the group's list.
    has_checked_option: bool,
}

impl Voted {
    pub fn new(step: &mut Step, voters: &[Uuid], record: Option<Record>) -> Voted {
        let roster = Roster::new(voters, 0);
        let identity = Identity::new(record.as_ref().map_or(Binding::Unbound, |r| r.binding));
        let elector = step.options.state_dir.is_some().then(|| Elector {
            quorum: Quorum::new(Voter::new(step.now, roster.clone(), record)),
            nomination: Nomination::new(step),
            announced: (0, 0),
            invite_at: Time::ZERO,
            advertise_at: Time::ZERO,
            parting: None,
        });
        let roster = elector.as_ref().map_or(roster, |e| e.quorum.voter.record.roster.clone());
        let (watch, petitions) = (Watch::new(roster), Petitions::default());
        Voted { elector, identity, watch, petitions, has_checked_option: false }
    }

    pub fn quorum(&self) -> Option<&Quorum> {
        self.elector.as_ref().map(|elector| &elector.quorum)
    }

    pub fn leader(&self, me: Peer) -> Option<Leader> {
        let tenure = self.quorum().and_then(Quorum::leading);
        tenure.map(|tenure| Leader { peer: me, term: tenure.term }).or(self.watch.leader())
    }

    /// The voters. A leader leaves out a change that is under way.
    pub fn roster(&self) -> &Roster {
        self.quorum().and_then(Quorum::leading).map_or(&self.watch.roster, |tenure| &tenure.roster)
    }

    pub fn expire(&mut self, now: Time) {
        self.watch.expire(now);
        if let Some(elector) = &mut self.elector {
            elector.quorum.expire(now);
        }
    }

    fn coordinator(&self, step: &Step) -> Option<Message> {
        let own = self.quorum().and_then(Quorum::leading).map(|tenure| Message::Coordinator {
            leader: Leader { peer: step.me, term: tenure.term },
            roster: tenure.roster.clone(),
            valid_for: step.options.lease,
            age: Duration::ZERO,
        });
        own.or_else(|| self.watch.hearsay(step.now))
    }

    /// A member has become reachable.
    pub fn greet(&self, step: &mut Step, id: Uuid) {
        if self.leader(step.me).is_none() && self.roster().has(id) {
            step.send(To::Member(id), Message::Seek(step.receipt()));
        }
    }

    /// Tells a member that this one leads, if it does. That is also how two groups meet.
    pub fn advertise(&self, step: &mut Step, to: To) {
        let leads = self.quorum().and_then(Quorum::leading).is_some();
        if let Some(coordinator) = leads.then(|| self.coordinator(step)).flatten() {
            step.send(to, coordinator);
        }
    }

    /// Returns whether a message from another member may be handled.
    pub fn admit(
        &mut self,
        step: &mut Step,
        from: (Peer, Option<GroupId>),
        message: &Message,
    ) -> bool {
        let has_leader = self.leader(step.me).is_some();
        let voter = self.elector.as_mut().map(|elector| &mut elector.quorum.voter);
        let is_admitted = self.identity.admit(step, voter, has_leader, from, message);
        self.share_binding();
        self.watch.note_sender(step.now, from.0.uuid);
        is_admitted
    }

    /// Puts the binding in the record, which is then saved.
    fn share_binding(&mut self) {
        if let Some(elector) = &mut self.elector {
            elector.quorum.voter.record.binding = self.identity.binding;
        }
    }

    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) {
        match message {
            Message::Seek(receipt) => match (self.coordinator(step), self.quorum()) {
                (Some(coordinator), _) => step.reply(from, coordinator),
                (None, Some(quorum)) => quorum.voter.report(step, from, receipt),
                (None, None) => {}
            },
            Message::Coordinator { leader, ref roster, valid_for, age } => {
                let (heard_at, until) = (step.now - age, step.now + valid_for);
                if self.watch.believe(step, Sighting { leader, heard_at, until }) {
                    self.watch.note_roster(leader.term, roster);
                }
            }
            Message::Renew { term, leads: true, .. } => {
                let (leader, until) = (Leader { peer: from, term }, step.now + step.options.lease);
                self.watch.believe(step, Sighting { leader, heard_at: step.now, until });
            }
            Message::Release { term, .. } => self.watch.forget(step, term),
            Message::Report(ref report) => self.watch.hear(from.uuid, report),
            Message::Changed { id, ref obstacle } => {
                self.petitions.handle_answer(step, id, obstacle.as_ref());
            }
            _ => {}
        }
        if let Some(elector) = &mut self.elector {
            elector.handle(step, from, message, self.watch.leader());
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if self.identity.binding.is_superseded() {
            return self.stay_stopped(step);
        }
        let mut audience = None;
        if let Some(elector) = &mut self.elector {
            audience = elector.settle(step);
            let record = &elector.quorum.voter.record;
            self.watch.note_record(record.stamp, &record.roster);
            // It leads only once a majority has saved its first write, and with that the id.
            if let Some(group) = record.group.filter(|_| elector.quorum.leading().is_some()) {
                self.identity.binding = Binding::Bound(group);
            }
        }
        self.share_binding();
        self.check_option(step);
        audience.into_iter().for_each(|to| self.advertise(step, to));
        match self.quorum().and_then(Quorum::leading).map(|tenure| tenure.term) {
            Some(term) => {
                self.watch.forget(step, term);
                self.watch.end_vacancy();
            }
            None => self.watch.seek(step),
        }
        if self.quorum().and_then(Quorum::leading).is_some_and(|t| !t.roster.has(step.me.uuid)) {
            self.resign(step);
        }
        let (leader, edition) = (self.leader(step.me), self.roster().edition);
        self.petitions.settle(step, leader, edition);
    }

    /// A member of a superseded group only saves that fact, and spreads it.
    fn stay_stopped(&mut self, step: &mut Step) {
        if let Some(Elector { quorum, parting, .. }) = &mut self.elector {
            (quorum.role, *parting) = (Role::Idle, None);
            quorum.voter.settle(step);
        }
        self.watch.forget(step, u64::MAX);
        self.identity.notify(step, &self.watch.roster);
        self.petitions.settle(step, None, 0);
    }

    /// Warns once if the group's list of voters overrides another that this member was given.
    fn check_option(&mut self, step: &mut Step) {
        let (Voters::List(given), actual) = (&step.options.voters, &self.watch.roster.ids) else {
            return;
        };
        if self.watch.led_term > 0
            && !std::mem::replace(&mut self.has_checked_option, true)
            && Roster::new(given, 0).ids != *actual
        {
            step.warn(format!(
                "the voters option lists {}, but has no effect: the group's saved voters are {}. \
                 Change those with `swimring voters add` and `swimring voters remove`, or \
                 add_voter and remove_voter, and make the option match",
                list(given),
                list(actual)
            ));
        }
    }

    /// Stops leading or standing, and names the best other voter as the successor.
    pub fn resign(&mut self, step: &mut Step) {
        if let Some(Elector { quorum, parting, .. }) = &mut self.elector {
            let heir = quorum.leading().and_then(|tenure| tenure.heir(step));
            quorum.release(step, heir.map(|((_, id), _)| id));
            if let Some((_, voters, release)) = parting.take() {
                step.send_each(voters, &release);
            }
        }
    }

    pub fn deadline(&self) -> Time {
        if self.identity.binding.is_superseded() {
            let voter = self.quorum().map_or(Time::NEVER, Quorum::deadline);
            return self.identity.notify_at.min(voter).min(self.petitions.deadline());
        }
        let leads = self.quorum().and_then(Quorum::leading).is_some();
        let deadline = if leads { Time::NEVER } else { self.watch.deadline() };
        let elector = self.elector.as_ref().map_or(Time::NEVER, |elector| {
            let parting = elector.parting.as_ref().map_or(Time::NEVER, |parting| parting.0);
            elector.quorum.deadline().min(elector.nomination.deadline).min(parting)
        });
        deadline.min(elector).min(self.petitions.deadline())
    }
}

impl Elector {
    fn handle(&mut self, step: &mut Step, from: Peer, message: Message, leader: Option<Leader>) {
        self.nomination.handle(step, &self.quorum, from, &message);
        let is_vote = matches!(message, Message::Vote { .. });
        match message {
            Message::Report(ref report) => self.nomination.hear(&self.quorum, from.uuid, report),
            Message::Release { term, successor } if term > self.quorum.voter.freed => {
                self.nomination.hush(step, if successor.is_some() { 8 } else { 1000 });
                if successor == Some(step.me.uuid) {
                    self.quorum.stand(step);
                }
            }
            Message::Invite => {
                if let Some(leader) = leader.filter(|leader| leader.peer == from) {
                    self.nomination.preempt(step, from, leader.term);
                }
            }
            Message::Claim { term } if self.challenger(step) == Some((from.uuid, term)) => {
                let release = Message::Release { term, successor: Some(from.uuid) };
                let voters = self.quorum.step_down().map(|(_, voters)| voters);
                self.parting = voters.map(|voters| (step.after(20), voters, release));
            }
            _ => {}
        }
        match (self.quorum.handle(step, from, message), is_vote) {
            (true, true) => self.nomination.hush(step, 4),
            (true, false) => self.nomination.follow(step),
            (false, _) => {}
        }
    }

    /// The voter that this leader should hand over to, and the leader's term.
    fn challenger(&self, step: &Step) -> Option<(Uuid, u64)> {
        let tenure = self.quorum.leading()?;
        let (heir, steady_since) = tenure.heir(step)?;
        let is_steady = step.now >= steady_since + step.options.preempt_after?;
        (is_steady && heir < step.priority()).then_some((heir.1, tenure.term))
    }

    /// Returns who should hear that this member leads: everyone of a new term or list, and
    /// otherwise a random member once a lease, in case it is in another group.
    fn settle(&mut self, step: &mut Step) -> Option<To> {
        if let Some((_, voters, release)) = self.parting.take_if(|parting| step.now >= parting.0) {
            step.send_each(voters, &release);
        }
        self.quorum.settle(step);
        self.nomination.settle(step, &mut self.quorum);
        if step.now >= self.invite_at
            && let Some((challenger, _)) = self.challenger(step)
        {
            self.invite_at = step.after(2);
            step.send(To::Member(challenger), Message::Invite);
        }
        let tenure = self.quorum.leading()?;
        let news = (tenure.term, tenure.roster.edition);
        let is_news = std::mem::replace(&mut self.announced, news) != news;
        (is_news || step.now >= self.advertise_at).then(|| {
            self.advertise_at = step.now + step.options.lease;
            if is_news { To::Everyone } else { To::Anyone }
        })
    }
}
