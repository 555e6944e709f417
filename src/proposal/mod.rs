//! Proposals: any member's operations, applied by the leader once and in that member's order.
//!
//! A [`Proposer`] sends numbered batches, and repeats them until they are answered. The leader's
//! [`Sequencer`] turns each into one transaction, which also saves its number and its outcomes. So
//! any later leader answers a repeat from the log, and does not apply it again.
//!
//! A leader forgets a proposer that has long been idle. Ids rise, and the log keeps the highest that
//! was forgotten, so a stray batch of such a proposer is refused and never taken for a new one's.

mod message;
mod proposer;
mod sequencer;

pub(crate) use message::{Operation, Request, Response};
pub(crate) use proposer::{Failure, Proposer};
pub(crate) use sequencer::{IdleTimes, Sequencer};
