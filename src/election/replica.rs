//! What a member runs if it has a `state_dir`, and so is a voter or may become one: consensus, its
//! file, nomination and leadership transfer.

use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::consensus::{Consensus, Role};
use super::message::{AdminRequest, Leadership, Message, Obstacle, To};
use super::nomination::Nomination;
use super::step::Step;
use super::storage::Storage;
use super::timers::{self, Timer};
use super::voter::Voter;
use crate::Time;
use crate::base::member::Peer;
use crate::log::{DiskId, HardState, Log, Owner, Stored, VoterSet, Writer};

#[derive(Debug)]
pub(super) struct Replica {
    pub consensus: Consensus,
    pub storage: Storage,
    nomination: Nomination,
    /// The term and the version of the voters that everyone was last told of.
    announced: (u64, u64),
    offer_at: Time,
    /// When the leader next tells a random member that it leads.
    advertise_at: Time,
    /// A `Release` that waits until the host has had time to notice that it no longer leads.
    delayed_release: Option<(Time, Vec<Uuid>, Message)>,
    /// The term in which a transfer last chose this member, when that was, and its rank then.
    pub chosen: Option<(u64, Time, u32)>,
    /// Until when its log counts as up to date, and the commit index of the leader's last renewal.
    pub up_to_date_until: Time,
    renewal_commit: Option<u64>,
}

impl Replica {
    pub fn new(step: &mut Step, listed: VoterSet, stored: Option<Stored>) -> Replica {
        if let Some(torn @ 1..) = stored.as_ref().map(|stored| stored.torn) {
            step.warn(format!(
                "cut {torn} bytes off the log, of a write that was never acknowledged"
            ));
        }
        let empty = Log::empty(listed, step.options.log_sizes);
        let (writer, hard_state, log) = stored.map(Writer::open).unwrap_or_else(|| {
            let hard_state = HardState {
                disk: DiskId(step.rng.random_range(1..=u64::MAX)),
                ..HardState::default()
            };
            let owner = Owner { uuid: step.me.uuid, election: step.options.name.clone() };
            (Writer::blank(owner, hard_state), hard_state, empty.clone())
        });
        Replica {
            // Until there is an entry, the option says who the voters are.
            consensus: Consensus::new(Voter::new(
                step.now,
                hard_state,
                if log.is_empty() { empty } else { log },
            )),
            storage: Storage::new(writer),
            nomination: Nomination::new(step),
            announced: (0, 0),
            offer_at: Time::ZERO,
            advertise_at: Time::ZERO,
            delayed_release: None,
            chosen: None,
            up_to_date_until: Time::ZERO,
            renewal_commit: None,
        }
    }

    pub fn handle(
        &mut self,
        step: &mut Step,
        from: Peer,
        message: Message,
        leader: Option<Leadership>,
    ) {
        self.nomination.handle(step, &self.consensus, from, &message);
        let renewal = match message {
            Message::LeaseRequest { commit, shortest_lease, .. } => Some((commit, shortest_lease)),
            _ => None,
        };
        match message {
            Message::VoterStatus(ref status) => {
                self.nomination.hear(&self.consensus, from.uuid, status)
            }
            Message::Release { term, successor } if term > self.consensus.voter.released_term => {
                self.nomination
                    .hold_off(step, successor.map_or(timers::NONE, |_| timers::TRANSFER));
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
                self.hand_over(step, Some(from.uuid), timers::STEP_DOWN_NOTICE);
            }
            Message::AdminRequest { id, term, request: AdminRequest::Transfer(to), .. } => {
                self.handle_transfer(step, (from, id), term, Some(to));
            }
            Message::AdminRequest {
                id, term, request: AdminRequest::TransferFrom(old), ..
            } => {
                let me = Some(step.me.uuid).filter(|&me| me != old);
                self.handle_transfer(step, (from, id), term, me);
            }
            _ => {}
        }
        match (self.consensus.handle(step, from, message), renewal) {
            (true, None) => self.nomination.hold_off(step, timers::HOLD_OFF),
            (true, Some((commit, lease))) => {
                self.nomination.follow(step);
                self.note_renewal(step, commit, lease);
            }
            (false, _) => {}
        }
    }

    /// Under steady writes a follower always lacks the latest commits, so those of the renewal
    /// before are enough.
    fn note_renewal(&mut self, step: &Step, commit: u64, lease: Duration) {
        let earlier = self.renewal_commit.replace(commit).unwrap_or(commit);
        if self.consensus.voter.log.commit_index() >= earlier.min(commit) {
            self.up_to_date_until = step.now + lease.min(step.options.lease);
        }
    }

    /// Without `to` it hands over to the best other voter.
    fn handle_transfer(
        &mut self,
        step: &mut Step,
        (from, id): (Peer, u64),
        term: u64,
        to: Option<Uuid>,
    ) {
        let Some(leader) = self.consensus.leading().filter(|leader| leader.term == term) else {
            return;
        };
        let log = &self.consensus.voter.log;
        let Some(to) = to.or_else(|| leader.transferee(step, log).map(|((_, id), _)| id)) else {
            let obstacle = Some(Obstacle::NoTransferee);
            return step.reply(from, Message::AdminResponse { id, obstacle });
        };
        let obstacle = match leader.candidate(step, log, to) {
            _ if to == step.me.uuid => {
                self.chosen = Some((term, step.now, step.options.rank));
                None
            }
            // A host that asks for itself needs no notice.
            Some(_) if from == step.me => return self.hand_over(step, Some(to), timers::NONE),
            Some(_) => return self.hand_over(step, Some(to), timers::STEP_DOWN_NOTICE),
            None if !log.voters().has(to) => Some(Obstacle::NotVoter),
            None if leader.declines(to) => Some(Obstacle::Declines),
            None => Some(Obstacle::Silent(vec![to])),
        };
        step.reply(from, Message::AdminResponse { id, obstacle });
    }

    /// Stops leading or campaigning now, and releases the voters after `notice`.
    fn hand_over(&mut self, step: &mut Step, successor: Option<Uuid>, notice: Timer) {
        if let Some((term, voters)) = self.consensus.step_down(step, successor) {
            self.delayed_release =
                Some((step.after(notice), voters, Message::Release { term, successor }));
        }
    }

    /// Stops leading or campaigning, and names the best other voter as the successor.
    pub fn resign(&mut self, step: &mut Step) {
        let log = &self.consensus.voter.log;
        let transferee = self.consensus.leading().and_then(|leader| leader.transferee(step, log));
        self.hand_over(step, transferee.map(|((_, id), _)| id), timers::NONE);
        self.send_release(step, Time::NEVER);
    }

    fn send_release(&mut self, step: &mut Step, now: Time) {
        if let Some((_, voters, release)) = self.delayed_release.take_if(|&mut (at, ..)| now >= at)
        {
            step.send_each(voters, &release);
        }
    }

    /// Serves no more, and only saves that.
    pub fn stop(&mut self, step: &mut Step) {
        (self.consensus.role, self.delayed_release) = (Role::Follower, None);
        self.storage.settle(step, &mut self.consensus.voter, u64::MAX);
    }

    /// The voter that this leader should hand over to, and the leader's term.
    fn preemptor(&self, step: &Step) -> Option<(Uuid, u64)> {
        let leader = self.consensus.leading()?;
        let (priority, progress) = leader.transferee(step, &self.consensus.voter.log)?;
        let is_steady = step.now >= progress.steady_since + step.options.preempt_after?;
        // A transfer moves the lead off a voter that is about to be stopped, so it outranks that voter
        // until it has been away. The first grants of a term take up to a lease.
        let is_chosen = self.chosen.is_some_and(|(term, at, rank)| {
            (term, rank) == (leader.term, step.options.rank)
                && progress.changed_at <= at
                && progress.steady_since <= at + step.options.lease
        });
        (is_steady && !is_chosen && !progress.is_slow() && priority < step.priority())
            .then_some((priority.1, leader.term))
    }

    /// Returns who should hear that this member leads: everyone of a new term or set of voters, and
    /// otherwise a random member once a lease, in case it is in another group.
    pub fn settle(&mut self, step: &mut Step) -> Option<To> {
        self.consensus.settle(step);
        let log = &self.consensus.voter.log;
        let is_settled =
            self.consensus.leading().is_some_and(|it| it.are_voters_settled(step.now, log));
        if is_settled && !log.voters().has(step.me.uuid) {
            self.resign(step);
        }
        // It won only to pass its entries on, and they are committed now.
        if let (Role::Leader(leader), log) = (&self.consensus.role, &self.consensus.voter.log)
            && !step.is_willing
            && !leader.leads()
            && leader.has_committed(log)
            && let Some(((_, successor), _)) = leader.transferee(step, log)
        {
            self.hand_over(step, Some(successor), timers::NONE);
        }
        self.send_release(step, step.now);
        self.nomination.settle(step, &mut self.consensus);
        let needed_after =
            self.consensus.leading().map_or(u64::MAX, |leader| leader.needed_after(step.now));
        self.storage.settle(step, &mut self.consensus.voter, needed_after);
        if step.now >= self.offer_at
            && let Some((preemptor, _)) = self.preemptor(step)
        {
            self.offer_at = step.after(timers::TRANSFER_OFFER);
            step.send(To::Member(preemptor), Message::TransferOffer);
        }
        let leader = self.consensus.leading()?;
        let news = (leader.term, leader.voters(&self.consensus.voter.log).config_version);
        let is_news = std::mem::replace(&mut self.announced, news) != news;
        (is_news || step.now >= self.advertise_at).then(|| {
            self.advertise_at = step.after(timers::ADVERTISEMENT);
            if is_news { To::Everyone } else { To::Anyone }
        })
    }

    pub fn save_at(&self) -> Time {
        self.storage.deadline(&self.consensus.voter)
    }

    pub fn deadline(&self, me: Uuid) -> Time {
        let release_at = self.delayed_release.as_ref().map_or(Time::NEVER, |&(at, ..)| at);
        self.consensus
            .deadline(me)
            .min(self.nomination.deadline)
            .min(release_at)
            .min(self.save_at())
    }
}
