//! The voter: it grants each term once and one lease at a time, and says nothing that it could
//! forget in a crash.

use std::time::Duration;

use uuid::Uuid;

use super::group_id::Binding;
use super::learner::Learner;
use super::message::{Grant, Message, Part, Receipt, Report};
use super::record::{Record, Roster, Stamp};
use super::step::Step;
use super::transfer::Transfer;
use super::{Output, with_drift};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;

/// Tells one state of a voter's record from every other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Mark {
    term: u64,
    lease: Duration,
    stamp: Stamp,
    binding: Binding,
}

impl From<&Record> for Mark {
    fn from(record: &Record) -> Mark {
        let Record { term, lease, stamp, binding, .. } = *record;
        Mark { term, lease, stamp, binding }
    }
}

/// The newest request that the voter accepted. Its answer may have to wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Accepted {
    from: Peer,
    receipt: Receipt,
    term: u64,
    is_vote: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Voter {
    pub record: Record,
    /// Present while the voter is blank.
    learner: Option<Learner>,
    transfer: Transfer,
    accepted: Option<Accepted>,
    /// When the lease that it granted ends. Its holder's term is at most `leased_term`.
    leased_until: Time,
    leased_term: u64,
    /// When every lease from before the restart has ended.
    inherited_until: Time,
    /// The newest term whose leader is known to have stopped leading.
    pub freed: u64,
    saved: Mark,
    saving: Option<Mark>,
    /// Why the last save failed, and when to try again.
    failure: Option<(String, Time)>,
}

impl Voter {
    pub fn new(now: Time, roster: Roster, record: Option<Record>) -> Voter {
        let Some(record) = record else {
            let record = Record { roster, ..Record::default() };
            return Voter { record, learner: Some(Learner::new(now)), ..Voter::default() };
        };
        let inherited_until = now + with_drift(record.lease);
        Voter {
            leased_until: if Rule::LeaseOutlivesRestart.is_on() { inherited_until } else { now },
            leased_term: record.term,
            inherited_until,
            saved: Mark::from(&record),
            record,
            ..Voter::default()
        }
    }

    pub fn is_blank(&self) -> bool {
        self.learner.is_some()
    }

    /// Makes it learn the record again before it counts.
    pub fn become_blank(&mut self, now: Time) {
        self.learner.get_or_insert_with(|| Learner::new(now));
    }

    /// Whether the listed voters, of which this is one, are all up and have never had a term.
    pub fn is_first_start(&self, me: Uuid) -> bool {
        self.learner.as_ref().is_some_and(|learner| learner.is_first_start(me, &self.record))
            && self.record.roster.has(me)
            && self.record.binding == Binding::Unbound
    }

    /// Lets it vote at a first start, when there is nothing to learn.
    pub fn found(&mut self, me: Uuid) {
        if self.is_first_start(me) {
            self.learner = None;
        }
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(text, _)| text.as_str())
    }

    pub fn can_lead(&self, step: &Step) -> bool {
        step.is_willing && !self.is_blank() && self.failure.is_none()
    }

    /// When it may vote again.
    pub fn free_at(&self) -> Time {
        let is_bound = self.leased_term > self.freed && Rule::WaitOutLease.is_on();
        if is_bound { self.leased_until } else { Time::ZERO }
    }

    pub fn report(&self, step: &mut Step, to: Peer, receipt: Receipt) {
        let Record { term, stamp, lease, .. } = self.record;
        let report = Report {
            receipt,
            term,
            stamp,
            roster: self.record.roster.clone(),
            lease: lease.max(step.options.lease),
            is_blank: self.is_blank(),
            is_free: !self.is_blank() && self.failure.is_none() && step.now >= self.free_at(),
        };
        step.reply(to, Message::Report(report));
    }

    pub fn answer_poll(&mut self, step: &mut Step, from: Peer, receipt: Receipt) {
        if let Some(learner) = self.learner.as_mut().filter(|_| self.record.roster.has(from.uuid)) {
            learner.notice(step.now, from.uuid);
        }
        self.report(step, from, receipt);
    }

    pub fn hear(&mut self, step: &mut Step, from: Peer, report: &Report) {
        if let Some(learner) = self.learner.as_mut().filter(|_| self.record.roster.has(from.uuid)) {
            learner.hear(from.uuid, report);
        }
        self.transfer.pull(step, &self.record, from, report.stamp);
    }

    pub fn receive(&mut self, step: &mut Step, from: Peer, part: Part) {
        self.transfer.receive(step, &mut self.record, from, part);
    }

    /// Returns whether the candidate has this voter's vote.
    pub fn vote(&mut self, step: &mut Step, from: Peer, receipt: Receipt, claim: Claim) -> bool {
        let Claim { term, stamp } = claim;
        let is_repeat = self.accepted.is_some_and(|old| (old.from, old.term) == (from, term));
        let is_taken = term == self.record.term && !is_repeat && Rule::OneVotePerTerm.is_on();
        let is_refused = self.is_blank()
            || term < self.record.term
            || is_taken
            || step.now < self.free_at()
            || (stamp < self.record.stamp && Rule::UpToDateCheck.is_on());
        if is_refused {
            self.report(step, from, receipt);
            return false;
        }
        self.accept(step, Accepted { from, receipt, term, is_vote: true });
        true
    }

    /// Returns whether the leader has this voter's lease.
    pub fn renew(&mut self, step: &mut Step, from: Peer, receipt: Receipt, claim: Claim) -> bool {
        let Claim { term, stamp } = claim;
        self.transfer.pull(step, &self.record, from, stamp);
        if self.is_blank() || term <= self.freed {
            return false;
        }
        if term < self.record.term && Rule::RefuseOlderTerm.is_on() {
            self.report(step, from, receipt);
            return false;
        }
        // A newer term was won from a majority that no lease bound, so the old lease is over.
        self.leased_term = term;
        self.leased_until = self.leased_until.max(step.now + with_drift(step.options.lease));
        self.accept(step, Accepted { from, receipt, term, is_vote: false });
        true
    }

    fn accept(&mut self, step: &mut Step, request: Accepted) {
        self.record.term = self.record.term.max(request.term);
        // A vote notes the lease too, which spares the first grant a save.
        if step.now >= self.inherited_until || step.options.lease > self.record.lease {
            self.record.lease = step.options.lease;
        }
        self.accepted = Some(request);
        self.answer(step);
    }

    fn answer(&self, step: &mut Step) {
        let Some(Accepted { from, receipt, term, is_vote }) = self.accepted else { return };
        let (latest, lease) = (Mark::from(&self.record), step.options.lease);
        let mut saved = self.saved;
        if !Rule::SaveTermFirst.is_on() {
            saved = Mark { stamp: saved.stamp, ..latest };
        }
        if !Rule::SaveWriteFirst.is_on() {
            saved.stamp = latest.stamp;
        }
        let is_outdated = term < latest.term && Rule::RefuseOlderTerm.is_on();
        if is_outdated || saved.term < term || saved.lease < lease {
            return;
        }
        let rank = self.can_lead(step).then_some(step.options.rank);
        let grant = Grant { receipt, term, lease, saved: saved.stamp, rank };
        let vote = Message::Voted { receipt, term, lease };
        step.reply(from, if is_vote { vote } else { Message::Grant(grant) });
    }

    pub fn handle_saved(&mut self, step: &mut Step, outcome: Result<(), String>) {
        let Some(mark) = self.saving.take() else { return };
        self.failure = outcome.err().map(|text| (text, step.after(2)));
        if self.failure.is_none() {
            self.saved = mark;
            self.answer(step);
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if let Some(learner) = &mut self.learner {
            let Some(term) = learner.conclusion(step, &self.record) else {
                return learner.handle_timeout(step, &self.record);
            };
            (self.record.term, self.learner) = (term, None);
        }
        if step.now >= self.save_at() {
            self.saving = Some(Mark::from(&self.record));
            step.out.push_back(Output::Save(self.record.clone()));
        }
    }

    /// One save runs at a time, and the next takes in all that changed meanwhile.
    fn save_at(&self) -> Time {
        if self.saving.is_some() || self.saved == Mark::from(&self.record) {
            return Time::NEVER;
        }
        self.failure.as_ref().map_or(Time::ZERO, |&(_, retry_at)| retry_at)
    }

    pub fn deadline(&self) -> Time {
        self.learner.as_ref().map_or_else(|| self.save_at(), |learner| learner.poll_at)
    }
}

/// What a candidate or a leader says of itself.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub term: u64,
    pub stamp: Stamp,
}
