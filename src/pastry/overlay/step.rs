//! What each part of the overlay is handed: its timers, the time, randomness and the messages to send.

use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use super::message::{Contact, Message};
use crate::Time;

/// Bounds on [`Timing::retry`]: above a usual round trip, and well within a lookup's timeout.
const MIN_RETRY: Duration = Duration::from_millis(50);
const MAX_RETRY: Duration = Duration::from_millis(500);
const RETRIES_PER_HEARTBEAT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timing {
    pub heartbeat: Duration,
    /// How long to wait for an answer before asking again.
    pub retry: Duration,
    /// How long a peer may stay silent.
    pub patience: Duration,
}

impl Timing {
    pub fn new(heartbeat: Duration, patience: Duration) -> Timing {
        let retry = (heartbeat / RETRIES_PER_HEARTBEAT).clamp(MIN_RETRY, MAX_RETRY);
        Timing { heartbeat, retry, patience }
    }
}

pub(crate) struct Step<'a> {
    pub now: Time,
    pub rng: &'a mut StdRng,
    pub sends: &'a mut Vec<(Contact, Message)>,
}

impl Step<'_> {
    pub(super) fn send(&mut self, to: Contact, message: Message) {
        self.sends.push((to, message));
    }

    pub(super) fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.rng.random_range(0..items.len())])
    }
}
