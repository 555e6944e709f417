//! The voter: it grants each term once and one lease at a time, takes its leader's entries, and says
//! nothing that it could forget in a crash.

use std::time::Duration;

use uuid::Uuid;

use super::follower::Follower;
use super::message::{Append, Echo, LeaseGrant, Message, Vote, VoterStatus};
use super::step::Step;
use super::timers::with_drift;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::log::{Entry, HardState, Log, LogId};

/// The newest request that the voter accepted. Its answer may have to wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct AcceptedRequest {
    from: Peer,
    echo: Echo,
    term: u64,
    is_vote: bool,
}

/// How a voter's disk is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct DiskHealth {
    pub is_quick: bool,
    pub is_slow: bool,
    pub is_failing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Voter {
    pub hard_state: HardState,
    /// The hard state that would survive a power cut.
    saved: HardState,
    pub log: Log,
    pub follower: Follower,
    pub health: DiskHealth,
    /// Whether it may vote while its log is empty, since no group of this name exists.
    pub may_found: bool,
    accepted: Option<AcceptedRequest>,
    /// The serial number of a message that the next sync's acknowledgement answers, or 0.
    deferred_serial: u64,
    /// When the lease that it granted ends. Its holder's term is at most `leased_term`.
    leased_until: Time,
    leased_term: u64,
    /// When every lease from before the restart has ended.
    inherited_until: Time,
    /// The newest term whose leader is known to have stopped leading.
    pub released_term: u64,
}

impl Voter {
    /// Nothing counts as saved until [`Voter::handle_saved`] says so.
    pub fn new(now: Time, hard_state: HardState, log: Log) -> Voter {
        let inherited_until = now + with_drift(hard_state.lease);
        Voter {
            hard_state,
            saved: HardState::default(),
            log,
            follower: Follower::default(),
            health: DiskHealth::default(),
            may_found: false,
            accepted: None,
            deferred_serial: 0,
            leased_until: if Rule::LeaseOutlivesRestart.is_on() { inherited_until } else { now },
            leased_term: hard_state.term,
            inherited_until,
            released_term: 0,
        }
    }

    /// Whether it may campaign. One that has appended its own removal must be able to commit that.
    pub fn is_eligible(&self, step: &Step) -> bool {
        let sets = [self.log.voters(), self.log.applied_voters()];
        let counts = sets.iter().any(|set| set.disk_of(step.me.uuid) == Some(self.hard_state.disk));
        let stands = (step.is_willing || step.must_campaign) && !self.health.is_failing;
        stands && if self.log.is_empty() { self.may_found } else { counts }
    }

    /// When it may vote again.
    pub fn free_at(&self) -> Time {
        let is_bound = self.leased_term > self.released_term && Rule::WaitOutLease.is_on();
        if is_bound { self.leased_until } else { Time::ZERO }
    }

    pub fn send_status(&self, step: &mut Step, to: Peer, echo: Echo) {
        let status = VoterStatus {
            echo,
            term: self.hard_state.term,
            last: self.log.last(),
            voters: self.log.voters().clone(),
            disk: self.hard_state.disk,
            may_found: self.may_found,
            is_free: !self.health.is_failing && step.now >= self.free_at(),
            is_failing: self.health.is_failing,
        };
        step.reply(to, Message::VoterStatus(status));
    }

    /// Returns whether the candidate has this voter's vote.
    pub fn vote(
        &mut self,
        step: &mut Step,
        from: Peer,
        echo: Echo,
        term: u64,
        last: LogId,
    ) -> bool {
        let is_repeat = self.accepted.is_some_and(|old| (old.from, old.term) == (from, term));
        let is_taken = term == self.hard_state.term && !is_repeat && Rule::OneVotePerTerm.is_on();
        let is_refused = term < self.hard_state.term
            || is_taken
            || step.now < self.free_at()
            || (last < self.log.last() && Rule::UpToDateCheck.is_on())
            || (last.index == 0 && !self.may_found)
            || self.health.is_failing;
        if is_refused {
            self.send_status(step, from, echo);
            return false;
        }
        self.accept(step, AcceptedRequest { from, echo, term, is_vote: true });
        true
    }

    /// Returns whether the leader has this voter's lease.
    pub fn renew(&mut self, step: &mut Step, from: Peer, echo: Echo, term: u64) -> bool {
        if term <= self.released_term {
            return false;
        }
        if !self.follow(term) {
            self.send_status(step, from, echo);
            return false;
        }
        // A newer term was won from a majority that no lease bound, so the old lease is over.
        self.leased_term = term;
        self.leased_until = self.leased_until.max(step.now + with_drift(step.options.lease));
        self.accept(step, AcceptedRequest { from, echo, term, is_vote: false });
        true
    }

    /// Returns whether the leader of `term` may be followed.
    pub fn follow(&mut self, term: u64) -> bool {
        self.hard_state.term = self.hard_state.term.max(term);
        term == self.hard_state.term || !Rule::RefuseOlderTerm.is_on()
    }

    fn accept(&mut self, step: &mut Step, request: AcceptedRequest) {
        self.follow(request.term);
        // A vote notes the lease too, which spares the first grant a sync.
        if step.now >= self.inherited_until || step.options.lease > self.hard_state.lease {
            self.hard_state.lease = step.options.lease;
        }
        self.accepted = Some(request);
        self.answer(step);
    }

    /// Whether it has saved `term`, and with that its disk's id.
    pub fn has_saved(&self, term: u64) -> bool {
        self.saved.term >= term || !Rule::SaveTermFirst.is_on()
    }

    /// Answers the accepted request, on its arrival and again after each save. A vote says whether
    /// it is saved yet, and a lease is granted only once it is.
    fn answer(&self, step: &mut Step) {
        let Some(AcceptedRequest { from, echo, term, is_vote }) = self.accepted else { return };
        let (HardState { disk, has_counted, .. }, lease) = (self.hard_state, step.options.lease);
        let is_saved =
            self.has_saved(term) && (self.saved.lease >= lease || !Rule::SaveTermFirst.is_on());
        if term < self.hard_state.term && Rule::RefuseOlderTerm.is_on() {
            return;
        }
        if is_vote {
            let lease_left: Duration = self.leased_until - step.now;
            step.reply(
                from,
                Message::VoteResponse(Vote { echo, term, disk, is_saved, lease_left }),
            );
        } else if is_saved {
            let DiskHealth { is_slow, is_failing, .. } = self.health;
            let rank = (step.is_willing && !is_failing).then_some(step.options.rank);
            let grant = LeaseGrant { echo, term, disk, has_counted, lease, rank, is_slow };
            step.reply(from, Message::LeaseGrant(grant));
        }
    }

    /// Takes the news that the disk has this hard state, and the entries that the log says.
    pub fn handle_saved(&mut self, step: &mut Step, saved: HardState) {
        if std::mem::replace(&mut self.saved, saved) != saved {
            self.answer(step);
        }
        let serial = std::mem::take(&mut self.deferred_serial);
        self.acknowledge(step, serial);
    }

    /// Takes a leader's entries. If they are few and the disk is quick, one acknowledgement after
    /// the sync is enough, and the next batch is the larger for it.
    pub fn append(&mut self, step: &mut Step, from: Peer, append: Append) {
        let (serial, last) = (append.serial, self.log.last());
        let is_small =
            append.entries.iter().map(Entry::size).sum::<usize>() <= self.log.sizes.batch;
        self.follower.append(&mut self.log, from, append);
        self.deferred_serial =
            if self.health.is_quick && is_small && self.log.last() != last { serial } else { 0 };
        if self.deferred_serial == 0 {
            self.acknowledge(step, serial);
        }
    }

    /// Tells the leader how far this log agrees with its own. `serial` names the message that this
    /// answers, or is 0.
    pub fn acknowledge(&self, step: &mut Step, serial: u64) {
        if let Some((leader, mut response)) = self.follower.response(serial, self.hard_state.disk)
            && (response.term == self.hard_state.term || !Rule::RefuseOlderTerm.is_on())
        {
            let saved = if self.has_saved(response.term) { self.log.saved_index() } else { 0 };
            response.saved = response.matched.min(saved);
            step.reply(leader, Message::AppendResponse(response));
        }
    }

    /// Notes that this disk counts, once the log says so.
    pub fn note_counted(&mut self, me: Uuid) {
        self.hard_state.has_counted |= self.log.voters().disk_of(me) == Some(self.hard_state.disk);
    }
}
