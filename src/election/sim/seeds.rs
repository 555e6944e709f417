//! Runs a scenario over many seeds, as [`crate::sim::seeds`] chooses them.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The first seed for which `scenario` panics, and what it said.
pub(crate) fn first_failure(
    mut seeds: Range<u64>,
    scenario: impl Fn(u64),
) -> Option<(u64, String)> {
    seeds.find_map(|seed| {
        let panic = catch_unwind(AssertUnwindSafe(|| scenario(seed))).err()?;
        Some((seed, panic.downcast_ref::<String>().cloned().unwrap_or_default()))
    })
}

/// Runs `scenario` for `quick` seeds, unless the environment says otherwise.
pub(crate) fn for_each_seed(quick: u64, scenario: impl Fn(u64)) {
    if let Some((seed, _)) = first_failure(crate::sim::seeds(quick), scenario) {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        panic!("to replay: SWIMRING_SEED={seed} cargo test --lib {test}");
    }
}
