//! A member's side of proposals: its queue of operations, and the batches that are unanswered.

use std::collections::VecDeque;

use rand::RngExt;

use super::message::{Batch, Operation, ProposerId, Request, Response, WINDOW};
use crate::base::backoff::Retry;
use crate::base::serial_queue::SerialQueue;
use crate::election::Election;
use crate::limits::MAX_PROPOSED_BYTES;
use crate::transport::Io;
use crate::{Error, Result, Time};

/// A batch leaves before it is full only while fewer than this are unanswered. So a lone operation
/// waits for nothing, and a burst shares a few datagrams and syncs.
const PARTIAL_WINDOW: usize = 3;
/// A proposer registers anew after this fraction of the idle time in which a leader would forget it.
const IDLE_DIVISOR: u32 = 4;

/// Why an operation has no outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// It was never sent.
    NotApplied,
    /// It may have been applied, or may still be.
    Unconfirmed,
}

struct Unanswered<R> {
    number: u64,
    serials: Vec<u64>,
    /// A large batch is not sent again before then, since the link repeats its pieces.
    resend_at: Time,
    /// They wait for those of the earlier batches.
    outcomes: Option<Vec<Option<R>>>,
}

/// `T` tells the caller whose operation has ended.
pub(crate) struct Proposer<O: Operation, T> {
    /// The operations that have not ended.
    calls: SerialQueue<(O, T)>,
    /// The operations after this one are in no batch yet.
    last_sent: u64,
    bytes: usize,
    unsent_bytes: usize,
    id: Option<ProposerId>,
    /// That of a registration which is unanswered.
    nonce: Option<u64>,
    used_at: Time,
    next_number: u64,
    batches: VecDeque<Unanswered<O::Outcome>>,
    /// The term of the leader that they were sent to.
    term: Option<u64>,
    retry: Retry,
    pub outbox: Vec<Request<O>>,
    pub ended: VecDeque<(T, Result<O::Outcome, Failure>)>,
}

impl<O: Operation, T> Default for Proposer<O, T> {
    fn default() -> Self {
        Proposer {
            calls: SerialQueue::default(),
            last_sent: 0,
            bytes: 0,
            unsent_bytes: 0,
            id: None,
            nonce: None,
            used_at: Time::ZERO,
            next_number: 0,
            batches: VecDeque::new(),
            term: None,
            retry: Retry::STOPPED,
            outbox: Vec::new(),
            ended: VecDeque::new(),
        }
    }
}

impl<O: Operation, T> Proposer<O, T> {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// Queues an operation, and returns its serial number. Unless it is cancelled, it ends once.
    pub fn propose(&mut self, operation: O, tag: T, deadline: Time) -> Result<u64> {
        let size = operation.size();
        if self.bytes + size > MAX_PROPOSED_BYTES {
            let what = "the queue of writes that wait for the voters";
            return Err(Error::Full { what, limit: MAX_PROPOSED_BYTES });
        }
        (self.bytes, self.unsent_bytes) = (self.bytes + size, self.unsent_bytes + size);
        Ok(self.calls.push(deadline, (operation, tag)))
    }

    pub fn cancel(&mut self, serial: u64) -> Option<T> {
        let (operation, tag) = self.calls.remove(serial)?;
        self.bytes -= operation.size();
        self.unsent_bytes -= if serial > self.last_sent { operation.size() } else { 0 };
        Some(tag)
    }

    fn end(&mut self, serial: u64, outcome: Option<O::Outcome>) {
        let failure =
            if serial > self.last_sent { Failure::NotApplied } else { Failure::Unconfirmed };
        if let Some(tag) = self.cancel(serial) {
            self.ended.push_back((tag, outcome.ok_or(failure)));
        }
    }

    /// Fails the operations that are due by then.
    pub fn expire(&mut self, now: Time) {
        self.calls.expired(now).into_iter().for_each(|serial| self.end(serial, None));
    }

    /// Fails all that was sent, and goes on under a new id.
    pub fn restart(&mut self) {
        let sent: Vec<u64> = self.batches.drain(..).flat_map(|batch| batch.serials).collect();
        sent.into_iter().for_each(|serial| self.end(serial, None));
        (self.id, self.nonce, self.retry) = (None, None, Retry::STOPPED);
    }

    pub fn handle(&mut self, now: Time, response: Response<O::Outcome>) {
        match response {
            Response::Registered { nonce, proposer } if self.nonce == Some(nonce) => {
                (self.id, self.nonce, self.retry) = (Some(proposer), None, Retry::STOPPED);
                (self.next_number, self.used_at) = (0, now);
            }
            Response::Applied { proposer, number, outcomes } if self.id == Some(proposer) => {
                if let Some(batch) = self.batches.iter_mut().find(|it| it.number == number) {
                    batch.outcomes = Some(outcomes);
                }
                while let Some(batch) = self.batches.pop_front_if(|it| it.outcomes.is_some()) {
                    let mut outcomes = batch.outcomes.into_iter().flatten();
                    batch
                        .serials
                        .into_iter()
                        .for_each(|it| self.end(it, outcomes.next().flatten()));
                    self.retry = Retry::STOPPED;
                }
            }
            Response::Forgotten(proposer) if self.id == Some(proposer) => self.restart(),
            _ => {}
        }
    }

    /// Sends what is due. `prepare` completes an operation that is about to leave, or holds it and
    /// all later ones back by returning false.
    pub fn advance(&mut self, io: &mut Io, election: &Election, prepare: impl Fn(&mut O) -> bool) {
        self.expire(io.now);
        let term = election.leader().map(|leader| leader.term).filter(|_| self.calls.len() > 0);
        if std::mem::replace(&mut self.term, term) != term {
            self.batches.iter_mut().for_each(|batch| batch.resend_at = Time::ZERO);
            self.retry = Retry::NOW;
        }
        if term.is_none() {
            return self.retry = Retry::STOPPED;
        }
        let idle = election.options().log_sizes.proposer_idle / IDLE_DIVISOR;
        // The leader may have forgotten it, so nothing new is sent under this id.
        let is_stale = io.now > self.used_at + idle;
        if self.batches.is_empty() && is_stale {
            self.id = None;
        }
        let (first, longest) = election.resend_intervals();
        let Some(id) = self.id else {
            if self.nonce.is_none() {
                self.retry = Retry::NOW;
            }
            let nonce = *self.nonce.get_or_insert_with(|| io.rng.random());
            let is_due = self.retry.fire(io.now, first, longest).is_some();
            return self.outbox.extend(is_due.then_some(Request::Register { nonce }));
        };
        if self.retry.fire(io.now, first, longest).is_some() {
            (0..self.batches.len()).for_each(|at| self.send(io, election, id, at));
        }
        while !is_stale
            && let Some(serials) = self.next_batch(election.options().log_sizes.batch, &prepare)
        {
            let (number, resend_at) = (self.next_number, Time::ZERO);
            self.batches.push_back(Unanswered { number, serials, resend_at, outcomes: None });
            (self.next_number, self.used_at) = (number + 1, io.now);
            self.send(io, election, id, self.batches.len() - 1);
        }
        if self.batches.is_empty() {
            self.retry = Retry::STOPPED;
        } else if self.retry == Retry::STOPPED {
            self.retry.at = io.now + self.retry.backoff.next(first, longest);
        }
    }

    fn next_batch(&mut self, limit: usize, prepare: impl Fn(&mut O) -> bool) -> Option<Vec<u64>> {
        let window = if self.unsent_bytes >= limit { WINDOW as usize } else { PARTIAL_WINDOW };
        if self.unsent_bytes == 0 || self.batches.len() >= window {
            return None;
        }
        let (mut serials, mut size) = (Vec::new(), 0);
        for (serial, (operation, _)) in self.calls.after(self.last_sent) {
            if size > 0 && size + operation.size() > limit || !prepare(operation) {
                break;
            }
            size += operation.size();
            serials.push(serial);
        }
        self.last_sent = *serials.last()?;
        self.unsent_bytes -= size;
        Some(serials)
    }

    fn send(&mut self, io: &Io, election: &Election, proposer: ProposerId, at: usize) {
        let (oldest, batch) = (self.batches[0].number, &mut self.batches[at]);
        let mut message = Batch { proposer, number: batch.number, oldest, operations: Vec::new() };
        if batch.outcomes.is_some() {
            return;
        } else if io.now >= batch.resend_at {
            let operation = |&serial: &u64| self.calls.get(serial).map(|(it, _)| it.clone());
            message.operations = batch.serials.iter().map(operation).collect();
            // A repeat would only queue behind it.
            if message.size() > 2 * io.message_room() {
                batch.resend_at = io.now + election.pace();
            }
        }
        self.outbox.push(Request::Batch(message));
    }

    pub fn deadline(&self) -> Time {
        self.calls.deadline().min(self.retry.at)
    }
}
