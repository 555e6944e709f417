//! Runs a scenario over many seeds. `SEEDS=100000` sets how many, and `SEED=7` replays one.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.trim().parse().expect("a number"))
}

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
    let all = 0..variable("SEEDS").unwrap_or(quick);
    let seeds = variable("SEED").map_or(all, |seed| seed..seed + 1);
    if let Some((seed, _)) = first_failure(seeds, scenario) {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        panic!("to replay: SEED={seed} cargo test --lib {test}");
    }
}
