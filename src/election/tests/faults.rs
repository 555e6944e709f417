//! Random faults against every promise.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::Time;
use crate::election::sim::{Chaos, LEASE, World, for_each_seed, index_of};
use crate::election::{Algorithm, Election};

const KEYS: [&str; 3] = ["a", "b", "c"];

/// Counts in the replicated map, and checks that no count that was reported saved is ever lost.
#[derive(Default)]
pub(super) struct Counters {
    saved: [u64; KEYS.len()],
    /// The writes that are not yet reported saved: (term, version) to (key, count).
    written: BTreeMap<(u64, u64), (usize, u64)>,
    last_count: u64,
}

impl Counters {
    fn write(&mut self, world: &mut World) {
        let (Some(leader), key) = (world.leader(), world.rng.random_range(0..KEYS.len())) else {
            return;
        };
        self.last_count += 1;
        let mut value = self.last_count.to_be_bytes().to_vec();
        // Some values are so large that the record travels in several parts.
        value.resize(if world.rng.random_bool(0.2) { 40_000 } else { 8 }, 0);
        world.act(leader, |process, _| {
            let version = process.election.write(KEYS[key], value).unwrap();
            let term = process.election.leader().unwrap().term;
            self.written.insert((term, version), (key, self.last_count));
        });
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

    fn run(&mut self, world: &mut World, span: std::time::Duration) {
        let limit = world.now + span;
        while let Some(index) = world.step(limit) {
            if world.leads(index) {
                self.check(world.election(index));
            }
        }
    }
}

fn random_world(seed: u64, has_voters: bool) -> World {
    let mut rng = StdRng::seed_from_u64(!seed);
    let voters = [1, 2, 3, 3, 3, 3, 4, 5, 5][rng.random_range(0..9)];
    let members = voters + rng.random_range(0..=2);
    let is_ring = has_voters && rng.random_bool(0.3);
    let preempt_after = [None, Some(LEASE / 2), Some(LEASE * 3)][rng.random_range(0..3)];
    let is_mixed = rng.random_bool(0.3);
    World::with_options(seed, members, if has_voters { voters } else { 0 }, |index, options| {
        options.algorithm = if is_ring { Algorithm::Ring } else { Algorithm::Bully };
        (options.rank, options.preempt_after) = (rng.random_range(0..3), preempt_after);
        options.lease = if is_mixed { LEASE / rng.random_range(1..=4) } else { LEASE };
        options.state_dir.take_if(|_| index > voters && rng.random());
    })
}

pub(super) fn suffer(seed: u64) -> (World, Counters) {
    let mut world = random_world(seed, true);
    let (chaos, mut counters) = (Chaos::new(&mut world), Counters::default());
    while world.now < Time::ZERO + LEASE * 30 {
        counters.write(&mut world);
        if world.rng.random_bool(0.02) {
            // It takes effect at the next restart.
            let index = world.rng.random_range(0..world.hosts.len());
            world.hosts[index].options.lease = LEASE / world.rng.random_range(1..=4);
        }
        let span = chaos.strike(&mut world);
        counters.run(&mut world, span);
    }
    (world, counters)
}

/// Demands a leader that stays, and that is the best voter if pre-emption is on.
fn demand_a_leader(world: &mut World) {
    let leader = world.agreed_leader().unwrap_or_else(|| panic!("no leader: {}", world.dump()));
    let term = world.election(leader).leader();
    world.run_for(LEASE * 2);
    assert_eq!(world.election(leader).leader(), term, "the leader did not stay: {}", world.dump());
    let election = world.election(leader);
    if election.options().preempt_after.is_some() {
        let voters =
            world.uuids().filter(|id| election.is_voteless() || election.voters().contains(id));
        let best = voters.map(index_of).min_by_key(|&index| world.hosts[index].options.rank);
        assert_eq!(Some(leader), best, "the best voter does not lead: {}", world.dump());
    }
}

#[test]
fn no_fault_gives_two_leaders_repeats_a_term_or_loses_a_write() {
    for_each_seed(300, |seed| {
        let (mut world, mut counters) = suffer(seed);
        world.heal();
        counters.run(&mut world, LEASE * 14);
        demand_a_leader(&mut world);
    });
}

#[test]
fn without_voters_a_healed_cluster_has_one_leader() {
    for_each_seed(200, |seed| {
        let mut world = random_world(seed, false);
        let chaos = Chaos::new(&mut world);

        for _ in 0..30 {
            let span = chaos.strike(&mut world);
            world.run_for(span);
        }
        world.heal();
        world.run_for(LEASE * 14);
        demand_a_leader(&mut world);
        assert_eq!((0..world.hosts.len()).filter(|&index| world.leads(index)).count(), 1);
    });
}
