//! The clock of every real node. It runs on through suspend, so a lease cannot outlive its time.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::Time;

#[inline]
pub(crate) fn now() -> Time {
    let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::Boottime);
    Time::from_nanos(tv_sec as u64 * 1_000_000_000 + tv_nsec as u64)
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(super) fn timespec(span: Duration) -> Timespec {
    Timespec { tv_sec: span.as_secs() as _, tv_nsec: span.subsec_nanos() as _ }
}
