//! Random programs and random faults against every promise, and against the code with one rule removed.

use super::workload::Workload;
use crate::base::safety::Rule;
use crate::sim::{Chaos, LEASE, assert_rule_is_needed, seeds};

fn suffer(seed: u64) {
    let mut load = Workload::new(seed);
    let mut chaos = Chaos::new(&mut load.cluster);
    let end = load.cluster.now() + LEASE * 12;
    load.run_for(LEASE);
    while load.cluster.now() < end {
        let span = chaos.strike(&mut load.cluster);
        load.run_for(span);
    }
    load.finish();
}

#[test]
fn no_fault_breaks_a_promise_and_every_reader_ends_at_the_true_state() {
    seeds(300).for_each(suffer);
}

/// Each search starts at a seed that is known to fail, and goes on if the code has changed since.
const RULES: [(Rule, u64); 6] = [
    (Rule::ApplyOnce, 0),
    (Rule::ProposerFloor, 0),
    (Rule::AcknowledgeAfterCommit, 0),
    (Rule::ReadUnderLease, 0),
    (Rule::ChangesSinceFirstPage, 0),
    (Rule::SkipListedChanges, 0),
];

#[test]
fn removing_any_safety_rule_breaks_a_promise() {
    for (rule, seed) in RULES {
        assert_rule_is_needed(rule, seed..seed + 1500, suffer);
    }
}
