//! An election with voters, on one member: joins nomination, the vote, and news of the leader.

use std::time::Duration;

use uuid::Uuid;

use super::conf_change::ConfChanges;
use super::consensus::{Consensus, Role};
use super::group_id::{Binding, GroupId};
use super::identity::Identity;
use super::leader_hint::{LeaderHint, LeaderNews};
use super::message::{Leadership, Message, To};
use super::nomination::Nomination;
use super::options::Voters;
use super::record::Record;
use super::step::Step;
use super::timers;
use super::voter::Voter;
use super::voter_set::{VoterSet, list};
use crate::Time;
use crate::base::member::Peer;

/// What a member has if it has a `state_dir`, and so is a voter or may become one.
#[derive(Clone, Debug)]
pub(super) struct Replica {
    pub consensus: Consensus,
    nomination: Nomination,
    /// The term and the edition of the list that everyone was last told of.
    announced: (u64, u64),
    offer_at: Time,
    /// When the leader next tells a random member that it leads.
    advertise_at: Time,
    /// A `Release` that waits until the host has had time to notice that it no longer leads.
    delayed_release: Option<(Time, Vec<Uuid>, Message)>,
}

#[derive(Clone, Debug)]
pub(super) struct Majority {
    pub replica: Option<Replica>,
    pub identity: Identity,
    pub hint: LeaderHint,
    pub conf_changes: ConfChanges,
    /// Whether the `voters` option has been compared with the group's list.
    has_checked_option: bool,
}

impl Majority {
    pub fn new(step: &mut Step, voters: &[Uuid], record: Option<Record>) -> Majority {
        let voters = VoterSet::new(voters, 0);
        let identity = Identity::new(record.as_ref().map_or(Binding::Unbound, |r| r.binding));
        let replica = step.options.state_dir.is_some().then(|| Replica {
            consensus: Consensus::new(Voter::new(step.now, voters.clone(), record)),
            nomination: Nomination::new(step),
            announced: (0, 0),
            offer_at: Time::ZERO,
            advertise_at: Time::ZERO,
            delayed_release: None,
        });
        let voters = replica.as_ref().map_or(voters, |e| e.consensus.voter.record.voters.clone());
        let (hint, conf_changes) = (LeaderHint::new(voters), ConfChanges::default());
        Majority { replica, identity, hint, conf_changes, has_checked_option: false }
    }

    pub fn consensus(&self) -> Option<&Consensus> {
        self.replica.as_ref().map(|replica| &replica.consensus)
    }

    pub fn leader(&self, me: Peer) -> Option<Leadership> {
        let leader = self.consensus().and_then(Consensus::leading);
        leader.map(|leader| Leadership { peer: me, term: leader.term }).or(self.hint.leader())
    }

    /// The voters. A leader leaves out a change that is under way.
    pub fn voters(&self) -> &VoterSet {
        self.consensus()
            .and_then(Consensus::leading)
            .map_or(&self.hint.voters, |leader| &leader.voters)
    }

    pub fn expire(&mut self, now: Time) {
        self.hint.expire(now);
        if let Some(replica) = &mut self.replica {
            replica.consensus.expire(now);
        }
    }

    fn coordinator(&self, step: &Step) -> Option<Message> {
        let own =
            self.consensus().and_then(Consensus::leading).map(|leader| Message::Coordinator {
                leader: Leadership { peer: step.me, term: leader.term },
                voters: leader.voters.clone(),
                valid_for: step.options.lease,
                age: Duration::ZERO,
            });
        own.or_else(|| self.hint.pass_on(step.now))
    }

    /// A member has become reachable.
    pub fn greet(&self, step: &mut Step, id: Uuid) {
        if self.leader(step.me).is_none() && self.voters().has(id) {
            step.send(To::Member(id), Message::LeaderQuery(step.echo()));
        }
    }

    /// Tells a member that this one leads, if it does. That is also how two groups meet.
    pub fn advertise(&self, step: &mut Step, to: To) {
        let leads = self.consensus().and_then(Consensus::leading).is_some();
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
        let voter = self.replica.as_mut().map(|replica| &mut replica.consensus.voter);
        let is_admitted = self.identity.admit(step, voter, has_leader, from, message);
        self.share_binding();
        self.hint.note_sender(step.now, from.0.uuid);
        is_admitted
    }

    /// Puts the binding in the record, which is then saved.
    fn share_binding(&mut self) {
        if let Some(replica) = &mut self.replica {
            replica.consensus.voter.record.binding = self.identity.binding;
        }
    }

    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) {
        match message {
            Message::LeaderQuery(echo) => match (self.coordinator(step), self.consensus()) {
                (Some(coordinator), _) => step.reply(from, coordinator),
                (None, Some(consensus)) => consensus.voter.status(step, from, echo),
                (None, None) => {}
            },
            Message::Coordinator { leader, ref voters, valid_for, age } => {
                let (heard_at, until) = (step.now - age, step.now + valid_for);
                if self.hint.believe(step, LeaderNews { leader, heard_at, until }) {
                    self.hint.note_voters(leader.term, voters);
                }
            }
            Message::LeaseRequest { term, leads: true, .. } => {
                let (leader, until) =
                    (Leadership { peer: from, term }, step.now + step.options.lease);
                self.hint.believe(step, LeaderNews { leader, heard_at: step.now, until });
            }
            Message::Release { term, .. } => self.hint.forget(step, term),
            Message::VoterStatus(ref status) => self.hint.hear(from.uuid, status),
            Message::ConfChangeResponse { id, ref obstacle } => {
                self.conf_changes.handle_answer(step, crate::RequestId(id), obstacle.as_ref());
            }
            _ => {}
        }
        if let Some(replica) = &mut self.replica {
            replica.handle(step, from, message, self.hint.leader());
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if self.identity.binding.is_superseded() {
            return self.stay_stopped(step);
        }
        let mut recipients = None;
        if let Some(replica) = &mut self.replica {
            recipients = replica.settle(step);
            let record = &replica.consensus.voter.record;
            self.hint.note_record(record.last_write, &record.voters);
            // It leads only once a majority has saved its first write, and with that the id.
            if let Some(group) = record.group.filter(|_| replica.consensus.leading().is_some()) {
                self.identity.binding = Binding::Bound(group);
            }
        }
        self.share_binding();
        self.check_option(step);
        recipients.into_iter().for_each(|to| self.advertise(step, to));
        match self.consensus().and_then(Consensus::leading).map(|leader| leader.term) {
            Some(term) => {
                self.hint.forget(step, term);
                self.hint.end_vacancy();
            }
            None => self.hint.query(step),
        }
        if self
            .consensus()
            .and_then(Consensus::leading)
            .is_some_and(|t| !t.voters.has(step.me.uuid))
        {
            self.resign(step);
        }
        let (leader, config_version) = (self.leader(step.me), self.voters().config_version);
        self.conf_changes.settle(step, leader, config_version);
    }

    /// A member of a superseded group only saves that fact, and spreads it.
    fn stay_stopped(&mut self, step: &mut Step) {
        if let Some(Replica { consensus, delayed_release, .. }) = &mut self.replica {
            (consensus.role, *delayed_release) = (Role::Follower, None);
            consensus.voter.settle(step);
        }
        self.hint.forget(step, u64::MAX);
        self.identity.notify(step, &self.hint.voters);
        self.conf_changes.settle(step, None, 0);
    }

    /// Warns once if the group's list of voters overrides another that this member was given.
    fn check_option(&mut self, step: &mut Step) {
        let (Voters::List(given), actual) = (&step.options.voters, &self.hint.voters.ids) else {
            return;
        };
        if self.hint.led_term > 0
            && !std::mem::replace(&mut self.has_checked_option, true)
            && VoterSet::new(given, 0).ids != *actual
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
        if let Some(Replica { consensus, delayed_release, .. }) = &mut self.replica {
            let transferee = consensus.leading().and_then(|leader| leader.transferee(step));
            consensus.release(step, transferee.map(|((_, id), _)| id));
            if let Some((_, voters, release)) = delayed_release.take() {
                step.send_each(voters, &release);
            }
        }
    }

    pub fn deadline(&self) -> Time {
        if self.identity.binding.is_superseded() {
            let voter = self.consensus().map_or(Time::NEVER, Consensus::deadline);
            return self.identity.notify_at.min(voter).min(self.conf_changes.deadline());
        }
        let leads = self.consensus().and_then(Consensus::leading).is_some();
        let deadline = if leads { Time::NEVER } else { self.hint.deadline() };
        let replica = self.replica.as_ref().map_or(Time::NEVER, |replica| {
            let delayed_release = replica
                .delayed_release
                .as_ref()
                .map_or(Time::NEVER, |delayed_release| delayed_release.0);
            replica.consensus.deadline().min(replica.nomination.deadline).min(delayed_release)
        });
        deadline.min(replica).min(self.conf_changes.deadline())
    }
}

impl Replica {
    fn handle(
        &mut self,
        step: &mut Step,
        from: Peer,
        message: Message,
        leader: Option<Leadership>,
    ) {
        self.nomination.handle(step, &self.consensus, from, &message);
        let is_vote = matches!(message, Message::VoteRequest { .. });
        match message {
            Message::VoterStatus(ref status) => {
                self.nomination.hear(&self.consensus, from.uuid, status)
            }
            Message::Release { term, successor } if term > self.consensus.voter.released_term => {
                self.nomination.hold_off(
                    step,
                    if successor.is_some() { timers::TRANSFER } else { timers::NONE },
                );
                if successor == Some(step.me.uuid) {
                    self.consensus.campaign(step);
                }
            }
            Message::TransferOffer => {
                if let Some(leader) = leader.filter(|leader| leader.peer == from) {
                    self.nomination.preempt(step, from, leader.term);
                }
            }
            Message::TransferAccept { term } if self.preemptor(step) == Some((from.uuid, term)) => {
                let release = Message::Release { term, successor: Some(from.uuid) };
                let voters = self.consensus.step_down().map(|(_, voters)| voters);
                self.delayed_release =
                    voters.map(|voters| (step.after(timers::STEP_DOWN_NOTICE), voters, release));
            }
            _ => {}
        }
        match (self.consensus.handle(step, from, message), is_vote) {
            (true, true) => self.nomination.hold_off(step, timers::HOLD_OFF),
            (true, false) => self.nomination.follow(step),
            (false, _) => {}
        }
    }

    /// The voter that this leader should hand over to, and the leader's term.
    fn preemptor(&self, step: &Step) -> Option<(Uuid, u64)> {
        let leader = self.consensus.leading()?;
        let (transferee, steady_since) = leader.transferee(step)?;
        let is_steady = step.now >= steady_since + step.options.preempt_after?;
        (is_steady && transferee < step.priority()).then_some((transferee.1, leader.term))
    }

    /// Returns who should hear that this member leads: everyone of a new term or list, and
    /// otherwise a random member once a lease, in case it is in another group.
    fn settle(&mut self, step: &mut Step) -> Option<To> {
        if let Some((_, voters, release)) =
            self.delayed_release.take_if(|delayed_release| step.now >= delayed_release.0)
        {
            step.send_each(voters, &release);
        }
        self.consensus.settle(step);
        self.nomination.settle(step, &mut self.consensus);
        if step.now >= self.offer_at
            && let Some((preemptor, _)) = self.preemptor(step)
        {
            self.offer_at = step.after(timers::TRANSFER_OFFER);
            step.send(To::Member(preemptor), Message::TransferOffer);
        }
        let leader = self.consensus.leading()?;
        let news = (leader.term, leader.voters.config_version);
        let is_news = std::mem::replace(&mut self.announced, news) != news;
        (is_news || step.now >= self.advertise_at).then(|| {
            self.advertise_at = step.after(timers::ADVERTISEMENT);
            if is_news { To::Everyone } else { To::Anyone }
        })
    }
}
