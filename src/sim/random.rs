//! The distributions that the simulator draws from.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

/// Draws nothing for a fault that is switched off, so that the fault costs no time.
pub(super) fn chance(rng: &mut StdRng, probability: f64) -> bool {
    probability > 0.0 && rng.random_bool(probability)
}

/// Each order of magnitude is equally likely, so one range gives both short and long spans.
pub(super) fn log_uniform(rng: &mut StdRng, range: &RangeInclusive<Duration>) -> Duration {
    if range.start() == range.end() {
        return *range.start();
    }
    let least = Duration::from_nanos(1).max(*range.start());
    least.mul_f64(range.end().div_duration_f64(least).powf(rng.random()))
}
