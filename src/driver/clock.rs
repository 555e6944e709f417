//! The clock of every real node: no time daemon steers it, and it runs on through suspend.
//!
//! Linux has no such clock. `CLOCK_BOOTTIME` counts suspend, but chrony and ntpd change its rate by
//! up to a tenth, which would let a lease outlast its time. `CLOCK_MONOTONIC_RAW` keeps the
//! hardware's rate, but stops in suspend. So the time is the raw clock plus the time spent
//! suspended, which is the difference between `CLOCK_BOOTTIME` and `CLOCK_MONOTONIC`.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::Time;

/// For this long after all three clocks were read, `CLOCK_BOOTTIME` alone tells the time. That
/// keeps a lease check at one read, with an error far below 1% of the shortest lease.
const CALIBRATION_NANOS: u64 = 200_000;

/// One moment, by `CLOCK_BOOTTIME` and by our clock.
#[derive(Clone, Copy)]
struct Calibration {
    boottime: u64,
    time: u64,
}

thread_local! {
    static CALIBRATION: Cell<Calibration> = const { Cell::new(Calibration { boottime: 0, time: 0 }) };
    static LATEST: Cell<Time> = const { Cell::new(Time::ZERO) };
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(clock);
    tv_sec as u64 * 1_000_000_000 + tv_nsec as u64
}

#[inline]
pub(crate) fn now() -> Time {
    let (boottime, last) = (read(ClockId::Boottime), CALIBRATION.get());
    let time = match boottime.wrapping_sub(last.boottime) {
        elapsed @ ..CALIBRATION_NANOS => Time::from_nanos(last.time + elapsed),
        _ => calibrate(),
    };
    // A new calibration may take back a few microseconds.
    LATEST.set(time.max(LATEST.get()));
    LATEST.get()
}

impl Time {
    /// The clock that real nodes count leases on. All processes of a host share it, no time daemon
    /// steers it, and it runs on through suspend.
    pub fn now() -> Time {
        now()
    }
}

#[cold]
fn calibrate() -> Time {
    let boottime = read(ClockId::Boottime);
    let (monotonic, raw) = (read(ClockId::Monotonic), read(ClockId::MonotonicRaw));
    let time = (raw + boottime).saturating_sub(monotonic);
    CALIBRATION.set(Calibration { boottime, time });
    Time::from_nanos(time)
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(super) fn timespec(span: Duration) -> Timespec {
    Timespec { tv_sec: span.as_secs() as _, tv_nsec: span.subsec_nanos() as _ }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_runs_backwards() {
        assert!(std::iter::repeat_with(now).take(5_000_000).is_sorted());
    }
}
