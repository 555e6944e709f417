//! A member's queries to the leader. They travel in batches, and are repeated until they are answered.

use std::collections::{BTreeSet, VecDeque};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::query::{Query, Reply};
use crate::Time;
use crate::base::backoff::Retry;
use crate::base::serial_queue::SerialQueue;
use crate::election::Election;
use crate::log::take_about;
use crate::transport::Io;

/// How many batches may be unanswered. It bounds what the leader has on its way to this member.
const WINDOW: usize = 4;
/// The bytes of queries in one batch.
const BATCH_SIZE: usize = 8 << 10;

/// Queries, each with its serial number.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReadBatch {
    pub nonce: u64,
    pub queries: Vec<(u64, Query)>,
}

/// The replies to a batch, or to as much of it as fits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Replies {
    pub nonce: u64,
    pub replies: Vec<(u64, Reply)>,
}

struct Unanswered {
    nonce: u64,
    serials: Vec<u64>,
    retry: Retry,
}

/// `T` tells the caller whose query has ended.
pub(crate) struct Reads<T> {
    /// The queries that have not ended.
    calls: SerialQueue<(Query, T)>,
    unsent: BTreeSet<u64>,
    batches: Vec<Unanswered>,
    /// The term of the leader that they were sent to.
    term: Option<u64>,
    pub outbox: Vec<ReadBatch>,
    /// Without a reply, the query has timed out.
    pub ended: VecDeque<(T, Query, Option<Reply>)>,
}

impl<T> Default for Reads<T> {
    fn default() -> Self {
        let (calls, unsent, batches, outbox, ended) = Default::default();
        Reads { calls, unsent, batches, term: None, outbox, ended }
    }
}

impl<T> Reads<T> {
    pub fn len(&self) -> usize {
        self.calls.len()
    }

    /// Returns the query's serial number. Unless it is cancelled, it ends once.
    pub fn ask(&mut self, query: Query, tag: T, deadline: Time) -> u64 {
        let serial = self.calls.push(deadline, (query, tag));
        self.unsent.insert(serial);
        serial
    }

    pub fn cancel(&mut self, serial: u64) {
        self.calls.remove(serial);
        self.unsent.remove(&serial);
    }

    /// Fails the queries that are due by then.
    pub fn expire(&mut self, now: Time) {
        for serial in self.calls.expired(now) {
            self.unsent.remove(&serial);
            self.ended.extend(self.calls.remove(serial).map(|(query, tag)| (tag, query, None)));
        }
    }

    pub fn handle(&mut self, Replies { nonce, replies }: Replies) {
        let Some(at) = self.batches.iter().position(|batch| batch.nonce == nonce) else { return };
        let mut replies = replies.into_iter().peekable();
        for serial in self.batches.remove(at).serials {
            match replies.next_if(|&(answered, _)| answered == serial) {
                Some((_, reply)) => {
                    let call = self.calls.remove(serial);
                    self.ended.extend(call.map(|(query, tag)| (tag, query, Some(reply))));
                }
                None => self.unsent.extend(self.calls.get(serial).and(Some(serial))),
            }
        }
    }

    /// Sends what is due.
    pub fn advance(&mut self, io: &mut Io, election: &Election) {
        self.expire(io.now);
        let term = election.leader().map(|leader| leader.term).filter(|_| self.calls.len() > 0);
        if std::mem::replace(&mut self.term, term) != term {
            let sent = self.batches.drain(..).flat_map(|batch| batch.serials);
            self.unsent.extend(sent.filter(|&serial| self.calls.get(serial).is_some()));
        }
        let query = |serial: u64| Some((serial, self.calls.get(serial)?.0.clone()));
        while term.is_some() && self.batches.len() < WINDOW && !self.unsent.is_empty() {
            let size = |&serial: &u64| self.calls.get(serial).map_or(0, |(query, _)| query.size());
            let serials = take_about(self.unsent.iter().copied(), BATCH_SIZE, size);
            self.unsent = self.unsent.split_off(&(serials[serials.len() - 1] + 1));
            self.batches.push(Unanswered { nonce: io.rng.random(), serials, retry: Retry::NOW });
        }
        for Unanswered { nonce, serials, retry } in &mut self.batches {
            let (first, longest) = election.resend_intervals();
            if retry.fire(io.now, first, longest).is_some() {
                let queries = serials.iter().copied().filter_map(query).collect();
                self.outbox.push(ReadBatch { nonce: *nonce, queries });
            }
        }
    }

    pub fn deadline(&self) -> Time {
        self.batches.iter().map(|batch| batch.retry.at).fold(self.calls.deadline(), Time::min)
    }
}
