//! A host's clock. No node sees the simulator's true time.

use std::time::Duration;

use crate::Time;

/// A sleep this short is not cut shorter, or early wake-ups would only end at the last nanosecond.
const SHORTEST_STEERED_SLEEP: Duration = Duration::from_millis(1);

/// The clock that a node counts leases on, and the timers that wake it.
#[derive(Clone, Debug)]
pub struct Clock {
    /// A true time, and what the clock showed then.
    anchor: (Time, Time),
    drift: f64,
    steering: f64,
}

impl Clock {
    pub(super) fn new(now: Time, reading: Time) -> Clock {
        Clock { anchor: (now, reading), drift: 0.0, steering: 0.0 }
    }

    /// What it shows at a true time.
    pub fn read(&self, now: Time) -> Time {
        let elapsed = now.as_nanos() - self.anchor.0.as_nanos();
        let gained = (elapsed as f64 * self.drift) as i64;
        Time::from_nanos(self.anchor.1.as_nanos() + elapsed.saturating_add_signed(gained))
    }

    pub(super) fn set_drift(&mut self, now: Time, drift: f64) {
        (self.anchor, self.drift) = ((now, self.read(now)), drift);
    }

    pub(super) fn set_steering(&mut self, steering: f64) {
        self.steering = steering;
    }

    /// The true time at which a timer fires that is set now for a reading of `deadline`. A time
    /// daemon steers the kernel's timers but not the lease clock, so that may be early or late.
    pub(super) fn fires_at(&self, now: Time, deadline: Time) -> Time {
        let mut nanos = deadline.as_nanos().saturating_sub(self.read(now).as_nanos());
        if deadline != Time::NEVER && (self.drift, self.steering) != (0.0, 0.0) {
            let exact = nanos as f64 / (1.0 + self.drift);
            let least = exact.min(SHORTEST_STEERED_SLEEP.as_nanos() as f64);
            nanos = (exact * (1.0 + self.steering)).max(least).ceil() as u64;
        }
        match deadline {
            Time::NEVER => Time::NEVER,
            _ => Time::from_nanos(now.as_nanos().saturating_add(nanos)),
        }
    }
}
