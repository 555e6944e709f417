//! Which seeds a test runs, and how to run one of them again.

use std::ops::Range;
use std::thread;

#[cfg(test)]
use crate::base::safety::{self, Rule};

/// The seeds for a test that runs `count` by default. `SWIMRING_SEEDS=n` changes the count, and
/// `SWIMRING_SEED=n` picks one seed. Together they give that many from that seed on.
pub fn seeds(count: u64) -> Range<u64> {
    let variable = |name| std::env::var(name).ok().map(|text| text.trim().parse().expect(name));
    match variable("SWIMRING_SEED") {
        Some(seed) => seed..seed + variable("SWIMRING_SEEDS").unwrap_or(1),
        None => 0..variable("SWIMRING_SEEDS").unwrap_or(count),
    }
}

/// The test harness names each thread after its test.
pub(crate) fn print_replay_if_failing(seed: u64) {
    if thread::panicking() {
        let test = thread::current().name().unwrap_or_default().to_owned();
        eprintln!("replay with: SWIMRING_SEED={seed} cargo test {test}");
    }
}

/// Asserts that with `rule` off one of these seeds breaks a promise, and that it passes with it on.
/// A promise is an assertion whose message starts with "unsafe".
#[cfg(test)]
#[track_caller]
pub(crate) fn assert_rule_is_needed(rule: Rule, mut seeds: Range<u64>, scenario: impl Fn(u64)) {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    let failure = |seed| {
        let panic = catch_unwind(AssertUnwindSafe(|| scenario(seed))).err()?;
        Some((seed, panic.downcast_ref::<String>().cloned().unwrap_or_default()))
    };
    let first = safety::without(rule, || seeds.find_map(failure));
    let (seed, text) = first.unwrap_or_else(|| panic!("nothing fails without {rule:?}"));
    assert!(text.contains("unsafe: "), "seed {seed} without {rule:?}: {text}");
    println!("seed {seed} fails without {rule:?}");
    scenario(seed);
}
