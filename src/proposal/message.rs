//! What a proposer and the leader say to each other. Any message may be lost, late or repeated.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::log::Sizes;

/// How many batches a proposer may have unanswered.
pub(super) const WINDOW: u64 = 16;

/// No operation counts for less, so neither does one that was left out.
const LEAST_SIZE: usize = 64;

pub(crate) trait Operation: Clone {
    /// The log stores these, so a change must leave old ones readable.
    type Outcome: Serialize + DeserializeOwned;

    /// What it counts for in a batch. It may add up to twice as many bytes to the log.
    fn size(&self) -> usize;

    /// Whether it is within the limits that its proposer has checked.
    fn is_valid(&self) -> bool;
}

/// A leader hands these out, each above all earlier ones.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct ProposerId {
    pub term: u64,
    pub serial: u64,
}

impl fmt::Display for ProposerId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:x}.{:x}", self.term, self.serial)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Request<O> {
    Register { nonce: u64 },
    Batch(Batch<O>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch<O> {
    pub proposer: ProposerId,
    /// From 0, with no gaps.
    pub number: u64,
    /// The outcomes of the batches before this one have arrived, and need not be kept.
    pub oldest: u64,
    /// In a repeat, an operation whose caller has given up is `None`. An empty list only asks for the
    /// outcomes.
    pub operations: Vec<Option<O>>,
}

impl<O: Operation> Batch<O> {
    pub fn size(&self) -> usize {
        self.operations.iter().flatten().map(O::size).sum()
    }

    /// A larger batch would make an entry that cannot be replicated.
    pub fn is_valid(&self) -> bool {
        let size = self.operations.iter().map(|it| it.as_ref().map_or(LEAST_SIZE, O::size));
        self.number.checked_sub(self.oldest).is_some_and(|ahead| ahead < WINDOW)
            && self.operations.iter().flatten().all(O::is_valid)
            && (self.operations.len() == 1 || size.sum::<usize>() <= Sizes::DEFAULT.batch)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Response<R> {
    Registered {
        nonce: u64,
        proposer: ProposerId,
    },
    /// The batch is committed.
    Applied {
        proposer: ProposerId,
        number: u64,
        outcomes: Vec<Option<R>>,
    },
    /// No more of its batches will be applied, and nobody knows which were.
    Forgotten(ProposerId),
}
