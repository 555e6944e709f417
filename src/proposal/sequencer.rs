//! The leader's side of proposals, for one term.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use hashlink::{LinkedHashMap, LinkedHashSet};
use serde::de::IgnoredAny;
use uuid::Uuid;

use super::message::{Batch, Operation, ProposerId, Request, Response};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::limits::MAX_PROPOSERS;
use crate::log::{OpenTransaction, Table};
use crate::wire::codec;

/// The name in `Proposals` of the highest id that was forgotten.
const LAST_FORGOTTEN: &str = "";
/// Beyond these a batch or an answer is dropped, and its proposer repeats the batch.
const MAX_WAITING_BYTES: usize = 32 << 20;
const MAX_UNCOMMITTED: usize = 65_536;
/// What a waiting batch counts for, beyond its operations.
const BATCH_OVERHEAD: usize = 256;
/// Its proposer has repeated it by then, or is gone.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// What the log keeps of a batch.
type SavedBatch<R> = (ProposerId, u64, R);

fn name_of(proposer: ProposerId, number: u64) -> String {
    format!("{proposer}/{number:016x}")
}

struct Known {
    next_number: u64,
    forget_at: Time,
}

/// How much longer each proposer could stay idle when this member last led. If every term began the
/// count again, a group whose leader often changes would never forget one.
#[derive(Default)]
pub(crate) struct IdleTimes(BTreeMap<ProposerId, (u64, Duration)>);

pub(crate) struct Sequencer<O: Operation> {
    last_id: ProposerId,
    /// `None` once the proposers are loaded.
    earlier: Option<IdleTimes>,
    advanced_at: Time,
    last_forgotten: ProposerId,
    /// The proposers that the log knows, the longest idle first.
    proposers: LinkedHashMap<ProposerId, Known>,
    /// Batches that wait for an earlier one, or for room in the log.
    waiting: DeadlineMap<(ProposerId, u64), (Peer, Batch<O>)>,
    waiting_bytes: usize,
    /// The proposers that may have a batch to apply. They take turns.
    ready: LinkedHashSet<ProposerId>,
    /// Answers, each with the entry that must be committed first.
    uncommitted: VecDeque<(u64, Peer, Response<O::Outcome>)>,
}

impl<O: Operation> Sequencer<O> {
    pub fn new(term: u64, earlier: IdleTimes) -> Self {
        Sequencer {
            last_id: ProposerId { term, serial: 0 },
            earlier: Some(earlier),
            advanced_at: Time::ZERO,
            last_forgotten: ProposerId::default(),
            proposers: LinkedHashMap::new(),
            waiting: DeadlineMap::default(),
            waiting_bytes: 0,
            ready: LinkedHashSet::new(),
            uncommitted: VecDeque::new(),
        }
    }

    /// Ends the term.
    pub fn into_idle_times(self) -> IdleTimes {
        let left = |known: &Known| (known.next_number, known.forget_at - self.advanced_at);
        let own = || IdleTimes(self.proposers.iter().map(|(&id, it)| (id, left(it))).collect());
        self.earlier.unwrap_or_else(own)
    }

    /// Returns the answer, if that needs no write.
    pub fn handle(
        &mut self,
        now: Time,
        from: Peer,
        request: Request<O>,
    ) -> Option<Response<O::Outcome>> {
        let batch = match request {
            Request::Register { nonce } => {
                self.last_id.serial += 1;
                return Some(Response::Registered { nonce, proposer: self.last_id });
            }
            Request::Batch(batch) => batch,
        };
        let (key, size) = ((batch.proposer, batch.number), batch.size() + BATCH_OVERHEAD);
        let is_known = self.waiting.get(key).is_some_and(|(_, it)| !it.operations.is_empty());
        let is_valid = batch.is_valid() && batch.proposer <= self.last_id;
        if !is_known && is_valid && self.waiting_bytes + size <= MAX_WAITING_BYTES {
            self.take_waiting(key);
            self.waiting_bytes += size;
            self.waiting.insert(key, now + LONGEST_WAIT, (from, batch));
            self.ready.replace(key.0);
        }
        None
    }

    fn take_waiting(&mut self, key: (ProposerId, u64)) -> Option<(Peer, Batch<O>)> {
        let (from, batch) = self.waiting.remove(key)?;
        self.waiting_bytes -= batch.size() + BATCH_OVERHEAD;
        Some((from, batch))
    }

    /// Writes the batches that are next. `apply` carries out one batch of the member with that UUID.
    pub fn advance(
        &mut self,
        now: Time,
        election: &mut Election,
        mut apply: impl FnMut(&mut OpenTransaction, Uuid, Vec<Option<O>>) -> Vec<Option<O::Outcome>>,
    ) {
        while let Some(key) = { self.waiting.expired(now).next() } {
            self.take_waiting(key);
        }
        if !election.is_ready() {
            return;
        }
        self.advanced_at = now;
        if let Some(earlier) = self.earlier.take() {
            self.load(now, election, earlier);
        }
        while !election.is_backlogged()
            && let Some(proposer) = self.ready.pop_front()
        {
            let first = self.waiting.range((proposer, 0)..=(proposer, u64::MAX)).next();
            let Some((key, (_, batch))) = first else { continue };
            let known = self.proposers.get(&proposer).map(|known| known.next_number);
            let next = known.unwrap_or(0);
            // Only a recovery loses batches that were answered.
            let is_forgotten = batch.oldest > next
                || known.is_none()
                    && proposer <= self.last_forgotten
                    && Rule::ProposerFloor.is_on();
            if batch.number > next && !is_forgotten {
                continue;
            }
            let (from, batch) = self.take_waiting(key).expect("it was just found");
            self.ready.replace(proposer);
            let number = batch.number;
            let applied = |outcomes| Response::Applied { proposer, number, outcomes };
            let response = match batch.operations.is_empty() {
                _ if is_forgotten => Some(Response::Forgotten(proposer)),
                _ if number < next => saved_outcomes(election, proposer, number).map(applied),
                true => None,
                false => Some(applied(self.write(now, election, (from.uuid, batch), &mut apply))),
            };
            if let Some(response) = response.filter(|_| self.uncommitted.len() < MAX_UNCOMMITTED) {
                self.uncommitted.push_back((election.last_index(), from, response));
            }
        }
        while self.proposers.len() > MAX_PROPOSERS || self.forget_at() <= now {
            self.forget_oldest(election);
        }
    }

    fn load(&mut self, now: Time, election: &Election, earlier: IdleTimes) {
        let last_forgotten =
            election.read(Table::Proposals, LAST_FORGOTTEN).and_then(codec::decode);
        self.last_forgotten = last_forgotten.unwrap_or_default();
        let records =
            election.scan(Table::Proposals, LAST_FORGOTTEN).filter_map(|(_, it)| codec::decode(it));
        let mut known = BTreeMap::new();
        for record in records.filter(|_| Rule::ApplyOnce.is_on()) {
            let (proposer, number, _): SavedBatch<IgnoredAny> = record;
            let next_number = number.saturating_add(1);
            let left = match earlier.0.get(&proposer) {
                Some(&(then, left)) if then == next_number => left,
                _ => election.options().log_sizes.proposer_idle,
            };
            known.insert(proposer, Known { next_number, forget_at: now + left });
        }
        let mut known = Vec::from_iter(known);
        known.sort_by_key(|(_, it)| it.forget_at);
        self.proposers.extend(known);
    }

    fn write(
        &mut self,
        now: Time,
        election: &mut Election,
        (sender, batch): (Uuid, Batch<O>),
        apply: impl FnOnce(&mut OpenTransaction, Uuid, Vec<Option<O>>) -> Vec<Option<O::Outcome>>,
    ) -> Vec<Option<O::Outcome>> {
        let Batch { proposer, number, oldest, operations } = batch;
        let mut transaction = election.transaction();
        let outcomes = apply(&mut transaction, sender, operations);
        let record: SavedBatch<_> = (proposer, number, &outcomes);
        let table = Table::Proposals;
        transaction.write(table, name_of(proposer, number), Some(codec::encode(&record).into()));
        transaction.delete_range(table, format!("{proposer}/"), name_of(proposer, oldest));
        transaction.append();
        let forget_at = now + election.options().log_sizes.proposer_idle;
        self.proposers.insert(proposer, Known { next_number: number + 1, forget_at });
        outcomes
    }

    fn forget_at(&self) -> Time {
        self.proposers.front().map_or(Time::NEVER, |(_, known)| known.forget_at)
    }

    fn forget_oldest(&mut self, election: &mut Election) {
        let Some((proposer, _)) = self.proposers.pop_front() else { return };
        self.last_forgotten = self.last_forgotten.max(proposer);
        let mut transaction = election.transaction();
        transaction.write(
            Table::Proposals,
            LAST_FORGOTTEN,
            Some(codec::encode(&self.last_forgotten).into()),
        );
        transaction.delete_under(Table::Proposals, proposer);
        transaction.append();
    }

    /// The next answer whose entry is committed.
    pub fn poll(&mut self, election: &Election) -> Option<(Peer, Response<O::Outcome>)> {
        let is_committed = |(index, ..): &mut (u64, _, _)| {
            *index <= election.commit_index() || !Rule::AcknowledgeAfterCommit.is_on()
        };
        self.uncommitted.pop_front_if(is_committed).map(|(_, to, response)| (to, response))
    }

    pub fn deadline(&self) -> Time {
        self.waiting.deadline().min(self.forget_at())
    }
}

/// `None` once its proposer has said that it has them.
fn saved_outcomes<R: serde::de::DeserializeOwned>(
    election: &Election,
    proposer: ProposerId,
    number: u64,
) -> Option<R> {
    let record: SavedBatch<R> =
        codec::decode(election.read(Table::Proposals, &name_of(proposer, number))?)?;
    Some(record.2)
}
