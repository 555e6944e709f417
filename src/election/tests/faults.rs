//! Random faults against every promise.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::election::machine::Mode;
use crate::election::{Algorithm, Election, Table};
use crate::log::Sizes;
use crate::sim::{Chaos, Cluster, LEASE, index_of, seeds, uuid_of};

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// The count under each name, or 0 where there is none.
type Counts = [u64; NAMES.len()];

/// Writes rising counts, and checks that each leader has exactly the committed writes.
#[derive(Default)]
pub(super) struct Counters {
    /// The term, the index and the effect of the last write that was seen committed.
    committed: (u64, u64, Counts),
    /// The effect of each write that may be committed since, by term and index.
    written: BTreeMap<(u64, u64), Counts>,
    last_count: u64,
    /// Whether some values are so large that they travel in several datagrams.
    has_large_values: bool,
}

fn counts(election: &Election) -> Counts {
    let count = |value: &[u8]| u64::from_be_bytes(*value.first_chunk().unwrap());
    NAMES.map(|name| election.read(Table::Rings, name).map_or(0, count))
}

impl Counters {
    fn write(&mut self, cluster: &mut Cluster) {
        let Some(leader) =
            cluster.leader().filter(|&id| cluster.is_running(id) && cluster.serves(id))
        else {
            return;
        };
        self.check(cluster.election(leader));
        self.last_count += 1;
        let mut value = self.last_count.to_be_bytes().to_vec();
        let is_large = self.has_large_values && cluster.rng().random_bool(0.1);
        value.resize(if is_large { 40_000 } else { 8 }, 0);
        let value = cluster.rng().random_bool(0.9).then_some(value);
        let name = NAMES[cluster.random_below(NAMES.len())];
        cluster.with(leader, |node| {
            let election = node.election_mut(crate::sim::ELECTION).0;
            let index = election.write(Table::Rings, name, value).unwrap();
            self.written.insert((election.leader().unwrap().term, index), counts(election));
        });
    }

    fn check(&mut self, leader: &Election) {
        let (term, index) = (leader.leader().unwrap().term, leader.commit_index());
        if self.committed.0 != term {
            // Its state is that after some write, and no earlier than the last committed one.
            let found = counts(leader);
            let is_known =
                found == self.committed.2 || self.written.values().any(|counts| *counts == found);
            assert!(is_known, "unsafe: {found:?} follows {:?}", self.committed);
            (self.committed, self.written) = ((term, index, found), BTreeMap::new());
        }
        for ((_, index), counts) in self.written.extract_if(..=(term, index), |_, _| true) {
            self.committed = (term, index, counts);
        }
    }

    /// Runs for `span`, with a few writes.
    fn run(&mut self, cluster: &mut Cluster, span: std::time::Duration) {
        let writes = cluster.rng().random_range(1..=4);
        for _ in 0..writes {
            let limit = cluster.now() + span / writes;
            while let Some(index) = cluster.step(limit) {
                if cluster.serves(index) {
                    self.check(cluster.election(index));
                }
            }
            (0..cluster.random_below(4)).for_each(|_| self.write(cluster));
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
    let log_sizes = if rng.random_bool(0.7) { Sizes::TINY } else { Sizes::DEFAULT };
    Cluster::group_with(seed, members, if has_voters { voters } else { 0 }, |index, options| {
        options.algorithm = if is_ring { Algorithm::Ring } else { Algorithm::Bully };
        (options.rank, options.preempt_after) = (rng.random_range(0..3), preempt_after);
        options.lease = if is_mixed { LEASE / rng.random_range(1..=4) } else { LEASE };
        options.log_sizes = log_sizes;
        options.state_dir.take_if(|_| index > voters && rng.random());
    })
}

pub(super) fn suffer(seed: u64) -> (Cluster, Counters) {
    let mut cluster = random_group(seed, true);
    let mut counters =
        Counters { has_large_values: cluster.rng().random_bool(0.1), ..Counters::default() };
    let (mut chaos, end) = (Chaos::new(&mut cluster), cluster.now() + LEASE * 30);
    while cluster.now() < end {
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

/// Demands a leader that stays, and that is the best voter if pre-emption is on and no transfer chose it.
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
    let chosen = match &election.mode {
        Mode::Majority(majority) => majority.replica.as_ref().and_then(|replica| replica.chosen),
        Mode::Voteless(_) => None,
    };
    let is_chosen = chosen.map(|(term, ..)| term) == term.map(|leader| leader.term);
    if election.options().preempt_after.is_some() && !is_chosen {
        let voters = (0..cluster.size())
            .map(uuid_of)
            .filter(|id| election.is_voteless() || election.voters().contains(id));
        let best = voters.map(index_of).min_by_key(|&index| cluster.election(index).options().rank);
        assert_eq!(Some(leader), best, "the best voter does not lead: {}", cluster.dump());
    }
}

/// Demands that a write is committed within a lease, and that every voter then has the same state on
/// the disk that it is counted by.
fn demand_replication(cluster: &mut Cluster) {
    let leader = cluster.serve();
    let index = cluster.write(leader, "last", vec![]).unwrap();
    cluster.run_for(LEASE);
    let log = cluster.election(leader).log().unwrap();
    assert!(log.commit_index() >= index, "no commit: {}", cluster.dump());
    for &voter in &log.voters().ids {
        let mut stored = cluster.stored(index_of(voter)).unwrap();
        stored.log.commit(index);
        assert_eq!(log.voters().disk_of(voter), Some(stored.hard_state.disk), "{}", cluster.dump());
        assert!(stored.log.state() == log.state(), "unsafe: {voter} differs: {}", cluster.dump());
    }
}

#[test]
fn no_fault_gives_two_leaders_repeats_a_term_or_loses_a_write() {
    for seed in seeds(300) {
        let (mut cluster, mut counters) = suffer(seed);
        cluster.end_faults();
        counters.run(&mut cluster, LEASE * 14);
        demand_a_leader(&mut cluster);
        demand_replication(&mut cluster);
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
