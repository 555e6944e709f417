//! Which seeds a test runs, and how to run one of them again.

use std::ops::Range;
use std::thread;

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
