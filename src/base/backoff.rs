//! Exponential back-off, for everything that is tried again until it is answered.

use std::time::Duration;

use super::time::Time;

/// A pause that doubles with each attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Backoff {
    pub attempts: u32,
}

impl Backoff {
    /// The pause after the attempts so far: `first` after none, and never more than `longest`.
    pub fn pause(self, first: Duration, longest: Duration) -> Duration {
        first.saturating_mul(1 << self.attempts.min(31)).min(longest)
    }

    /// Counts an attempt, and returns the pause before the next.
    pub fn next(&mut self, first: Duration, longest: Duration) -> Duration {
        let pause = self.pause(first, longest);
        self.attempts = self.attempts.saturating_add(1);
        pause
    }
}

/// A timer that backs off. By default it is due at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub at: Time,
    pub backoff: Backoff,
}

impl Retry {
    pub const NOW: Retry = Retry { at: Time::ZERO, backoff: Backoff { attempts: 0 } };
    pub const STOPPED: Retry = Retry { at: Time::NEVER, ..Retry::NOW };

    /// If an attempt is due, schedules the next and returns how many came before.
    pub fn fire(&mut self, now: Time, first: Duration, longest: Duration) -> Option<u32> {
        let earlier = self.backoff.attempts;
        (self.at <= now).then(|| {
            self.at = now + self.backoff.next(first, longest);
            earlier
        })
    }

    /// Starts a stopped timer, or stops a running one.
    pub fn set_running(&mut self, is_running: bool) {
        if is_running == (self.at == Time::NEVER) {
            *self = if is_running { Retry::NOW } else { Retry::STOPPED };
        }
    }
}
