//! The voter: it grants each term once and one lease at a time, and says nothing that it could
//! forget in a crash.

use std::time::Duration;

use uuid::Uuid;

use super::group_id::Binding;
use super::message::{Chunk, Echo, LeaseGrant, Message, VoterStatus};
use super::record::{LogId, Record};
use super::recovery::Recovery;
use super::step::{Output, Step};
use super::timers::{self, with_drift};
use super::transfer::Transfer;
use super::voter_set::VoterSet;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;

/// The fields of a record of which one changes whenever it must be saved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct SaveKey {
    term: u64,
    lease: Duration,
    last_write: LogId,
    binding: Binding,
}

impl From<&Record> for SaveKey {
    fn from(record: &Record) -> SaveKey {
        let Record { term, lease, last_write, binding, .. } = *record;
        SaveKey { term, lease, last_write, binding }
    }
}

/// The newest request that the voter accepted. Its answer may have to wait for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct AcceptedRequest {
    from: Peer,
    echo: Echo,
    term: u64,
    is_vote: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Voter {
    pub record: Record,
    /// Present while the voter is blank.
    recovery: Option<Recovery>,
    transfer: Transfer,
    accepted: Option<AcceptedRequest>,
    /// When the lease that it granted ends. Its holder's term is at most `leased_term`.
    leased_until: Time,
    leased_term: u64,
    /// When every lease from before the restart has ended.
    inherited_until: Time,
    /// The newest term whose leader is known to have stopped leading.
    pub released_term: u64,
    saved: SaveKey,
    saving: Option<SaveKey>,
    /// Why the last save failed, and when to try again.
    failure: Option<(String, Time)>,
}

impl Voter {
    pub fn new(now: Time, voters: VoterSet, record: Option<Record>) -> Voter {
        let Some(record) = record else {
            let record = Record { voters, ..Record::default() };
            return Voter { record, recovery: Some(Recovery::new(now)), ..Voter::default() };
        };
        let inherited_until = now + with_drift(record.lease);
        Voter {
            leased_until: if Rule::LeaseOutlivesRestart.is_on() { inherited_until } else { now },
            leased_term: record.term,
            inherited_until,
            saved: SaveKey::from(&record),
            record,
            ..Voter::default()
        }
    }

    pub fn is_blank(&self) -> bool {
        self.recovery.is_some()
    }

    /// Makes it learn the record again before it counts.
    pub fn become_blank(&mut self, now: Time) {
        self.recovery.get_or_insert_with(|| Recovery::new(now));
    }

    /// Whether the listed voters, of which this is one, are all up and have never had a term.
    pub fn is_first_start(&self, me: Uuid) -> bool {
        self.recovery.as_ref().is_some_and(|recovery| recovery.is_first_start(me, &self.record))
            && self.record.voters.has(me)
            && self.record.binding == Binding::Unbound
    }

    /// Lets it vote at a first start, when there is nothing to learn.
    pub fn found(&mut self, me: Uuid) {
        if self.is_first_start(me) {
            self.recovery = None;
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
        let is_bound = self.leased_term > self.released_term && Rule::WaitOutLease.is_on();
        if is_bound { self.leased_until } else { Time::ZERO }
    }

    pub fn status(&self, step: &mut Step, to: Peer, echo: Echo) {
        let Record { term, last_write, lease, .. } = self.record;
        let status = VoterStatus {
            echo,
            term,
            last_write,
            voters: self.record.voters.clone(),
            lease: lease.max(step.options.lease),
            is_blank: self.is_blank(),
            is_free: !self.is_blank() && self.failure.is_none() && step.now >= self.free_at(),
        };
        step.reply(to, Message::VoterStatus(status));
    }

    pub fn answer_status_request(&mut self, step: &mut Step, from: Peer, echo: Echo) {
        if let Some(recovery) = self.recovery.as_mut().filter(|_| self.record.voters.has(from.uuid))
        {
            recovery.notice(step.now, from.uuid);
        }
        self.status(step, from, echo);
    }

    pub fn hear(&mut self, step: &mut Step, from: Peer, status: &VoterStatus) {
        if let Some(recovery) = self.recovery.as_mut().filter(|_| self.record.voters.has(from.uuid))
        {
            recovery.hear(from.uuid, status);
        }
        self.transfer.pull(step, &self.record, from, status.last_write);
    }

    pub fn receive(&mut self, step: &mut Step, from: Peer, chunk: Chunk) {
        self.transfer.receive(step, &mut self.record, from, chunk);
    }

    /// Returns whether the candidate has this voter's vote.
    pub fn vote(&mut self, step: &mut Step, from: Peer, echo: Echo, claim: Position) -> bool {
        let Position { term, last_write } = claim;
        let is_repeat = self.accepted.is_some_and(|old| (old.from, old.term) == (from, term));
        let is_taken = term == self.record.term && !is_repeat && Rule::OneVotePerTerm.is_on();
        let is_refused = self.is_blank()
            || term < self.record.term
            || is_taken
            || step.now < self.free_at()
            || (last_write < self.record.last_write && Rule::UpToDateCheck.is_on());
        if is_refused {
            self.status(step, from, echo);
            return false;
        }
        self.accept(step, AcceptedRequest { from, echo, term, is_vote: true });
        true
    }

    /// Returns whether the leader has this voter's lease.
    pub fn renew(&mut self, step: &mut Step, from: Peer, echo: Echo, claim: Position) -> bool {
        let Position { term, last_write } = claim;
        self.transfer.pull(step, &self.record, from, last_write);
        if self.is_blank() || term <= self.released_term {
            return false;
        }
        if term < self.record.term && Rule::RefuseOlderTerm.is_on() {
            self.status(step, from, echo);
            return false;
        }
        // A newer term was won from a majority that no lease bound, so the old lease is over.
        self.leased_term = term;
        self.leased_until = self.leased_until.max(step.now + with_drift(step.options.lease));
        self.accept(step, AcceptedRequest { from, echo, term, is_vote: false });
        true
    }

    fn accept(&mut self, step: &mut Step, request: AcceptedRequest) {
        self.record.term = self.record.term.max(request.term);
        // A vote notes the lease too, which spares the first grant a save.
        if step.now >= self.inherited_until || step.options.lease > self.record.lease {
            self.record.lease = step.options.lease;
        }
        self.accepted = Some(request);
        self.answer(step);
    }

    fn answer(&self, step: &mut Step) {
        let Some(AcceptedRequest { from, echo, term, is_vote }) = self.accepted else { return };
        let (latest, lease) = (SaveKey::from(&self.record), step.options.lease);
        let mut saved = self.saved;
        if !Rule::SaveTermFirst.is_on() {
            saved = SaveKey { last_write: saved.last_write, ..latest };
        }
        if !Rule::SaveWriteFirst.is_on() {
            saved.last_write = latest.last_write;
        }
        let is_outdated = term < latest.term && Rule::RefuseOlderTerm.is_on();
        if is_outdated || saved.term < term || saved.lease < lease {
            return;
        }
        let rank = self.can_lead(step).then_some(step.options.rank);
        let grant = LeaseGrant { echo, term, lease, saved: saved.last_write, rank };
        let vote = Message::VoteResponse { echo, term, lease };
        step.reply(from, if is_vote { vote } else { Message::LeaseGrant(grant) });
    }

    pub fn handle_saved(&mut self, step: &mut Step, outcome: Result<(), String>) {
        let Some(key) = self.saving.take() else { return };
        self.failure = outcome.err().map(|text| (text, step.after(timers::SAVE_RETRY)));
        if self.failure.is_none() {
            self.saved = key;
            self.answer(step);
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if let Some(recovery) = &mut self.recovery {
            let Some(term) = recovery.conclusion(step, &self.record) else {
                return recovery.handle_timeout(step, &self.record);
            };
            (self.record.term, self.recovery) = (term, None);
        }
        if step.now >= self.save_at() {
            self.saving = Some(SaveKey::from(&self.record));
            step.out.push_back(Output::Save(self.record.clone()));
        }
    }

    /// One save runs at a time, and the next takes in all that changed meanwhile.
    fn save_at(&self) -> Time {
        if self.saving.is_some() || self.saved == SaveKey::from(&self.record) {
            return Time::NEVER;
        }
        self.failure.as_ref().map_or(Time::ZERO, |&(_, retry_at)| retry_at)
    }

    pub fn deadline(&self) -> Time {
        self.recovery.as_ref().map_or_else(|| self.save_at(), |recovery| recovery.query_at)
    }
}

/// The term that a candidate or a leader asks in, and its last write.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub term: u64,
    pub last_write: LogId,
}
