//! An election with voters, on one member: joins nomination, the vote, and news of the leader.

use std::time::Duration;

use uuid::Uuid;

use super::admin::AdminRequests;
use super::consensus::Consensus;
use super::identity::Identity;
use super::leader_hint::{LeaderHint, LeaderNews};
use super::message::{Leadership, Message, To};
use super::options::Voters;
use super::replica::Replica;
use super::step::Step;
use super::timers;
use crate::base::member::Peer;
use crate::log::{Binding, GroupId, Stored, VoterSet, list};
use crate::{RequestId, Time};

#[derive(Debug)]
pub(super) struct Majority {
    pub replica: Option<Replica>,
    pub identity: Identity,
    pub hint: LeaderHint,
    pub requests: AdminRequests,
    /// Whether the `voters` option has been compared with the group's list.
    has_checked_option: bool,
}

impl Majority {
    pub fn new(step: &mut Step, listed: &[Uuid], stored: Option<Stored>) -> Majority {
        let listed = VoterSet::listed(listed);
        let replica =
            step.options.state_dir.is_some().then(|| Replica::new(step, listed.clone(), stored));
        let voter = replica.as_ref().map(|replica| &replica.consensus.voter);
        let identity =
            Identity::new(voter.map_or(Binding::Unbound, |voter| voter.hard_state.binding));
        let voters = voter.map_or(listed, |voter| voter.log.voters().clone());
        let (hint, requests) = (LeaderHint::new(voters), AdminRequests::default());
        Majority { replica, identity, hint, requests, has_checked_option: false }
    }

    pub fn consensus(&self) -> Option<&Consensus> {
        self.replica.as_ref().map(|replica| &replica.consensus)
    }

    pub fn leader(&self, me: Peer) -> Option<Leadership> {
        let leader = self.consensus().and_then(Consensus::leading);
        leader.map(|leader| Leadership { peer: me, term: leader.term }).or(self.hint.leader())
    }

    /// The voters. A leader leaves out a change that is not committed.
    pub fn voters(&self) -> &VoterSet {
        let own = self.consensus().and_then(|it| Some(it.leading()?.voters(&it.voter.log)));
        own.unwrap_or(&self.hint.voters)
    }

    /// Whether this is a listed voter that waits to found the group: its log and all its fellows' are
    /// empty, and they were given the same list.
    pub fn is_first_start(&self, me: Uuid) -> bool {
        let Some(voter) = self.consensus().map(|consensus| &consensus.voter) else { return false };
        let (ids, statuses) = (&voter.log.voters().ids, &self.hint.statuses);
        let is_blank =
            |id| statuses.get(id).is_some_and(|it| it.last.index == 0 && it.voters.ids == *ids);
        voter.log.is_empty()
            && !voter.may_found
            && self.identity.binding == Binding::Unbound
            && ids.contains(&me)
            && ids.iter().all(|id| *id == me || is_blank(id))
    }

    /// Whether there has long been no leader, and a voter lacks entries that this one has.
    pub fn blocks_election(&self, step: &Step) -> bool {
        let is_ahead = |it: &Consensus| {
            self.hint.statuses.values().any(|status| status.last < it.voter.log.last())
        };
        step.now >= self.hint.asking_since + timers::BLOCKED_ELECTION.of(step.options.lease)
            && self.consensus().is_some_and(is_ahead)
    }

    pub fn expire(&mut self, step: &Step) {
        self.hint.expire(step.now);
        if let Some(replica) = &mut self.replica {
            replica.storage.report_health(step, &mut replica.consensus.voter);
            replica.consensus.expire(step.now);
        }
    }

    fn coordinator(&self, step: &Step) -> Option<Message> {
        let own =
            self.consensus().and_then(Consensus::leading).map(|leader| Message::Coordinator {
                leader: Leadership { peer: step.me, term: leader.term },
                voters: self.voters().clone(),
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
        let voter = self.replica.as_ref().map(|replica| &replica.consensus.voter);
        let is_admitted = self.identity.admit(step, voter, has_leader, from, message);
        self.share_binding();
        self.hint.note_sender(step.now, from.0.uuid);
        is_admitted
    }

    /// Puts the binding in the hard state, which is then saved.
    fn share_binding(&mut self) {
        if let Some(replica) = &mut self.replica {
            replica.consensus.voter.hard_state.binding = self.identity.binding;
        }
    }

    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) {
        match message {
            Message::LeaderQuery(echo) => match (self.coordinator(step), self.consensus()) {
                (Some(coordinator), _) => step.reply(from, coordinator),
                (None, Some(consensus)) => {
                    consensus.voter.send_status(step, from, echo);
                    // At a first start, each voter waits to hear of every other.
                    let is_awaited = self.voters().has(from.uuid)
                        && !self.hint.statuses.contains_key(&from.uuid);
                    if is_awaited && consensus.voter.log.is_empty() {
                        step.reply(from, Message::StatusRequest(step.echo()));
                    }
                }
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
            Message::AdminResponse { id, ref obstacle } => {
                self.requests.handle_answer(step, RequestId(id), obstacle.as_ref());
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
            // A voter that missed its own removal would campaign for ever.
            let (voter, heard) = (&replica.consensus.voter, &self.hint.voters);
            step.is_willing &= self.hint.leader().is_none()
                || heard.config_version <= voter.log.voters().config_version
                || heard.disk_of(step.me.uuid) == Some(voter.hard_state.disk);
            recipients = replica.settle(step);
            let log = &replica.consensus.voter.log;
            self.hint.note_log(log.last(), log.voters());
            // The first leader leads only once a majority has saved the id.
            if let Some(group) =
                log.voters().group.filter(|_| replica.consensus.leading().is_some())
            {
                self.identity.binding =
                    Binding::Bound(self.identity.binding.group().unwrap_or(group));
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
        let (leader, config_version) = (self.leader(step.me), self.voters().config_version);
        self.requests.settle(step, leader, config_version);
    }

    /// A member of a superseded group only saves that fact, and spreads it.
    fn stay_stopped(&mut self, step: &mut Step) {
        if let Some(replica) = &mut self.replica {
            replica.stop(step);
        }
        self.hint.forget(step, u64::MAX);
        self.identity.notify(step, &self.hint.voters);
        self.requests.settle(step, None, 0);
    }

    /// Warns once if the group's list of voters overrides another that this member was given.
    fn check_option(&mut self, step: &mut Step) {
        let (Voters::List(given), actual) = (&step.options.voters, &self.hint.voters.ids) else {
            return;
        };
        if self.hint.led_term > 0
            && !std::mem::replace(&mut self.has_checked_option, true)
            && VoterSet::listed(given).ids != *actual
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

    pub fn deadline(&self, me: Uuid) -> Time {
        let (own, replica) = match &self.replica {
            _ if self.identity.binding.is_superseded() => (
                self.identity.notify_at,
                self.replica.as_ref().map_or(Time::NEVER, Replica::save_at),
            ),
            Some(it) if it.consensus.leading().is_some() => (Time::NEVER, it.deadline(me)),
            replica => {
                (self.hint.deadline(), replica.as_ref().map_or(Time::NEVER, |it| it.deadline(me)))
            }
        };
        own.min(replica).min(self.requests.deadline())
    }
}
