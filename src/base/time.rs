//! The state machines' notion of time, and rate limits built on it.

use std::ops::{Add, Sub};
use std::time::Duration;

/// An instant on the driver's monotonic clock. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The clock's origin, which is never in the future.
    pub const ZERO: Time = Time(0);
    /// A deadline that never comes.
    pub const NEVER: Time = Time(u64::MAX);

    /// The instant `nanos` nanoseconds after the origin.
    pub const fn from_nanos(nanos: u64) -> Time {
        Time(nanos)
    }

    /// Nanoseconds since the origin.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(u64::try_from(span.as_nanos()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A token bucket that holds `PER_PERIOD` tokens and regains as many each period.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget<const PER_PERIOD: u32> {
    /// When the next token may be spent. It lags the clock by up to a period, which is the burst.
    ready_at: Time,
}

impl<const PER_PERIOD: u32> Budget<PER_PERIOD> {
    pub fn ready_at(&self) -> Time {
        self.ready_at
    }

    /// Spends one token if there is one.
    pub fn allows(&mut self, now: Time, period: Duration) -> bool {
        let ready = self.ready_at <= now;
        if ready {
            self.spend(now, period, 1);
        }
        ready
    }

    /// Spends tokens even into debt, for work that cannot be split.
    pub fn spend(&mut self, now: Time, period: Duration, tokens: u32) {
        let each = period / PER_PERIOD;
        let full = Time(now.0.saturating_sub((period - each).as_nanos() as u64));
        self.ready_at = self.ready_at.max(full) + each * tokens;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_gives_one_burst_and_then_its_rate() {
        let (mut budget, second) = (Budget::<10>::default(), Duration::from_secs(1));
        let mut granted = |now| (0..100).filter(|_| budget.allows(now, second)).count();
        assert_eq!(granted(Time::ZERO + second * 50), 10);
        assert_eq!(granted(Time::ZERO + second * 50 + second / 2), 5);
        assert_eq!(granted(Time::ZERO + second * 99), 10);
    }
}
