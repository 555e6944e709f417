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
    seeds(200).for_each(suffer);
}

#[test]
fn the_checkers_notice_an_acknowledgement_before_the_commit() {
    assert_rule_is_needed(Rule::AcknowledgeAfterCommit, 0..1500, suffer);
}
