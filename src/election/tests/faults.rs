//! Random faults against every promise.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::election::{Algorithm, Election};
use crate::sim::{Chaos, Cluster, LEASE, index_of, seeds, uuid_of};

const KEYS: [&str; 3] = ["a", "b", "c"];

/// Counts in the replicated map, and checks that no count that was reported saved is ever lost.
#[derive(Default)]
pub(super) struct Counters {
    saved: [u64; KEYS.len()],
    /// The writes that are not yet reported saved: (term, version) to (key, count).
    written: BTreeMap<(u64, u64), (usize, u64)>,
    last_count: u64,
    /// Whether some values are so large that the record travels in several chunks.
    has_large_values: bool,
}

impl Counters {
    fn write(&mut self, cluster: &mut Cluster) {
        let (Some(leader), key) = (cluster.leader(), cluster.rng().random_range(0..KEYS.len()))
        else {
            return;
        };
        self.last_count += 1;
        let mut value = self.last_count.to_be_bytes().to_vec();
        let is_large = self.has_large_values && cluster.rng().random_bool(0.2);
        value.resize(if is_large { 40_000 } else { 8 }, 0);
        if cluster.is_running(leader) {
            let term = cluster.election(leader).leader().unwrap().term;
            let index = cluster.write(leader, KEYS[key], value).unwrap();
            self.written.insert((term, index), (key, self.last_count));
        }
    }

    fn check(&mut self, leader: &Election) {
        let term = leader.leader().unwrap().term;
        let newly_saved = (term, 0)..=(term, leader.saved_version());
        for (_, (key, count)) in self.written.extract_if(newly_saved, |_, _| true) {
            self.saved[key] = count;
        }
        let is_writing = self.written.range((term, 0)..).next().is_some();
        for (key, saved) in KEYS.iter().zip(&mut self.saved) {
            let count =
                leader.read(key).map_or(0, |v| u64::from_be_bytes(*v.first_chunk().unwrap()));
            assert!(count >= *saved, "unsafe: {key} fell from {saved} to {count}");
            if !is_writing {
                // What a leader took over counts as saved too.
                *saved = count;
            }
        }
    }

    fn run(&mut self, cluster: &mut Cluster, span: std::time::Duration) {
        let limit = cluster.now() + span;
        while let Some(index) = cluster.step(limit) {
            if cluster.leads(index) {
                self.check(cluster.election(index));
            }
        }
    }
}

fn random_group(seed: u64, has_voters: bool) -> Cluster {
    let mut rng = StdRng::seed_from_u64(!seed);
    let voters = [1, 2, 3, 3, 3, 3, 4, 5, 5][rng.random_range(0..9)];
    let members = voters + rng.random_range(0..=2);
    let is_ring = has_voters && rng.random_bool(0.3);
    let preempt_after = [None, Some(LEASE / 2), Some(LEASE * 3)][rng.random_range(0..3)];
    let is_mixed = rng.random_bool(0.3);
    Cluster::group_with(seed, members, if has_voters { voters } else { 0 }, |index, options| {
        options.algorithm = if is_ring { Algorithm::Ring } else { Algorithm::Bully };
        (options.rank, options.preempt_after) = (rng.random_range(0..3), preempt_after);
        options.lease = if is_mixed { LEASE / rng.random_range(1..=4) } else { LEASE };
        options.state_dir.take_if(|_| index > voters && rng.random());
    })
}

pub(super) fn suffer(seed: u64) -> (Cluster, Counters) {
    let mut cluster = random_group(seed, true);
    let mut counters =
        Counters { has_large_values: cluster.rng().random_bool(0.1), ..Counters::default() };
    let (mut chaos, end) = (Chaos::new(&mut cluster), cluster.now() + LEASE * 30);
    while cluster.now() < end {
        counters.write(&mut cluster);
        if cluster.rng().random_bool(0.02) {
            // It takes effect at the next restart.
            let index = cluster.random_below(cluster.size());
            cluster.options(index).lease = LEASE / cluster.rng().random_range(1..=4);
        }
        let span = chaos.strike(&mut cluster);
        counters.run(&mut cluster, span);
    }
    (cluster, counters)
}

/// Demands a leader that stays, and that is the best voter if pre-emption is on.
fn demand_a_leader(cluster: &mut Cluster) {
    let leader = cluster.agreed_leader().unwrap_or_else(|| panic!("no leader: {}", cluster.dump()));
    let term = cluster.election(leader).leader();
    cluster.run_for(LEASE * 2);
    assert_eq!(
        cluster.election(leader).leader(),
        term,
        "the leader did not stay: {}",
        cluster.dump()
    );
    let election = cluster.election(leader);
    if election.options().preempt_after.is_some() {
        let voters = (0..cluster.size())
            .map(uuid_of)
            .filter(|id| election.is_voteless() || election.voters().contains(id));
        let best = voters.map(index_of).min_by_key(|&index| cluster.election(index).options().rank);
        assert_eq!(Some(leader), best, "the best voter does not lead: {}", cluster.dump());
    }
}

#[test]
fn no_fault_gives_two_leaders_repeats_a_term_or_loses_a_write() {
    for seed in seeds(300) {
        let (mut cluster, mut counters) = suffer(seed);
        cluster.end_faults();
        counters.run(&mut cluster, LEASE * 14);
        demand_a_leader(&mut cluster);
    }
}

#[test]
fn without_voters_a_healed_cluster_has_one_leader() {
    for seed in seeds(200) {
        let mut cluster = random_group(seed, false);
        let mut chaos = Chaos::new(&mut cluster);

        for _ in 0..30 {
            let span = chaos.strike(&mut cluster);
            cluster.run_for(span);
        }
        cluster.end_faults();
        cluster.run_for(LEASE * 14);
        demand_a_leader(&mut cluster);
        assert_eq!((0..cluster.size()).filter(|&index| cluster.leads(index)).count(), 1);
    }
}
