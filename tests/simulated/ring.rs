//! Rings on whole nodes: real packets, the link for long ones, the host's events and the watchdog.

use std::time::Duration;

use swimring::limits::MAX_CARGO;
use swimring::node::{ElectionId, Machine};
use swimring::sim::{Cluster, seeds};
use swimring::{Config, ElectionOptions, Event, RequestId, RingEvent, RingId, Voters};

use super::{BEAT, bytes_per_member_beat, quick, secs};

/// Every node opens one election and then one ring, so all have these ids for them.
const ELECTION: ElectionId = ElectionId(1);
const RING: RingId = RingId(1 << 8 | 1);
const PATIENCE: Duration = Duration::from_secs(20);

fn open(cluster: &mut Cluster, id: usize) {
    let voters = (0..3).map(|voter| cluster.uuid(voter)).collect();
    let mut options = ElectionOptions::new(Voters::List(voters));
    (options.rank, options.state_dir) = (id as u32, (id < 3).then(|| "simulated".into()));
    assert_eq!(cluster.open_election(id, &options), ELECTION);
    assert_eq!(cluster.with(id, |node| node.open_ring(ELECTION, "jobs")).unwrap(), RING);
}

fn all_are_seated(cluster: &Cluster) -> bool {
    let running = cluster.running();
    let size = |&id: &usize| cluster.node(id).ring_view(RING).map(|view| view.members.len());
    running.iter().all(|id| size(id) == Some(running.len()))
}

fn formed(size: usize, seed: u64, config: Config) -> Cluster {
    let mut cluster = Cluster::converged(size, seed, config);
    (0..size).for_each(|id| open(&mut cluster, id));
    cluster.run_until(PATIENCE, all_are_seated);
    cluster
}

#[track_caller]
fn number(cluster: &mut Cluster, id: usize, request: RequestId) -> u64 {
    loop {
        match cluster.with(id, |node| node.take_result(request)) {
            Some(result) => return result.unwrap().number().unwrap(),
            None => cluster.run_for(Duration::from_millis(1)),
        }
    }
}

#[track_caller]
fn lock(cluster: &mut Cluster, id: usize) -> u64 {
    let request = cluster.with(id, |node| node.start_lock(RING, PATIENCE)).unwrap();
    number(cluster, id, request)
}

#[track_caller]
fn ticket(cluster: &mut Cluster, id: usize, ring: RingId) -> u64 {
    let request = cluster.with(id, |node| node.start_ticket(ring, 1, PATIENCE)).unwrap();
    number(cluster, id, request)
}

fn has_heard(cluster: &Cluster, id: usize, news: RingEvent) -> bool {
    cluster.events(id).contains(&Event::Ring { ring: RING, news })
}

#[test]
fn full_cargo_goes_round_in_small_packets_over_a_bad_network() {
    for seed in seeds(3) {
        let mut cluster = formed(4, seed, Config::new().max_packet_size(512));
        (cluster.network.loss, cluster.network.duplication) = (0.1, 0.1);
        cluster.network.delay = Duration::from_micros(100)..=Duration::from_millis(3);
        let mut cargo = Vec::new();
        for turn in 0..8 {
            let fence = lock(&mut cluster, turn % 4);
            assert!(
                fence == turn as u64 + 1 && *cluster.node(turn % 4).cargo(RING).unwrap() == cargo
            );
            cargo = vec![turn as u8; MAX_CARGO];
            cluster.with(turn % 4, |node| node.set_cargo(RING, fence, &cargo)).unwrap();
            cluster.with(turn % 4, |node| node.unlock(RING, fence)).unwrap();
        }
    }
}

#[test]
fn a_hung_host_loses_its_lock_and_is_told_when_it_comes_back() {
    let mut cluster = formed(4, 1, Config::new().stall_limit(secs(5)));
    let (first, fence) = (ticket(&mut cluster, 3, RING), lock(&mut cluster, 3));
    cluster.set_hung(3, true);
    let next = ticket(&mut cluster, 1, RING);
    assert_eq!(cluster.node(3).held_for(RING, fence), None);
    let jump = cluster.node(1).ring_view(RING).unwrap().last_jump.unwrap();
    assert!(jump.to == next && next > first + 1 && has_heard(&cluster, 1, RingEvent::Jumped(jump)));
    cluster.set_hung(3, false);
    assert!(has_heard(&cluster, 3, RingEvent::Lapsed { fence }));
    assert_eq!(ticket(&mut cluster, 3, RING), next + 1);
}

#[test]
fn members_that_quit_in_turn_leave_no_gap_and_a_full_crash_repeats_nothing() {
    let mut cluster = formed(4, 1, Config::new());
    for id in 0..4 {
        assert_eq!(ticket(&mut cluster, id, RING), id as u64);
        cluster.quit(id);
        cluster.run_for(secs(2));
        cluster.restart_with(id, |config| config.seeds([Cluster::addr((id + 1) % 4).into()]));
        open(&mut cluster, id);
        cluster.run_until(PATIENCE, all_are_seated);
    }
    let fence = lock(&mut cluster, 0);
    assert_eq!(ticket(&mut cluster, 0, RING), 4);
    (0..4).for_each(|id| cluster.restart(id));
    (0..4).for_each(|id| open(&mut cluster, id));
    assert!(ticket(&mut cluster, 1, RING) > 4 && lock(&mut cluster, 2) > fence);
}

#[test]
fn a_leader_that_closes_the_ring_and_quits_at_once_leaves_no_gap() {
    let mut cluster = formed(3, 1, Config::new());
    assert!(cluster.node(0).election_status(ELECTION).unwrap().is_leader);
    assert_eq!(ticket(&mut cluster, 0, RING), 0);
    cluster.with(0, |node| node.close_ring(RING));
    cluster.quit(0);
    assert_eq!(ticket(&mut cluster, 2, RING), 1);
}

#[test]
fn a_ring_of_256_members_serves_each_and_outlives_its_leader() {
    let mut cluster = formed(256, 1, Config::new());
    for id in 0..256 {
        assert_eq!(ticket(&mut cluster, id, RING), id as u64);
    }
    cluster.crash(0);
    cluster.run_for(secs(3));
    assert!(all_are_seated(&cluster));
    assert!(ticket(&mut cluster, 100, RING) >= 256);
}

#[test]
fn a_thousand_rings_idle_as_quietly_as_one_and_outlive_their_leader() {
    let mut cluster = formed(3, 1, Config::new());
    let idle_bytes = |cluster: &mut Cluster| {
        cluster.run_for(secs(15));
        bytes_per_member_beat(cluster, secs(1), 10)
    };
    let one = idle_bytes(&mut cluster);
    let open_all = |node: &mut Machine| -> Vec<RingId> {
        (0..1000).map(|n| node.open_ring(ELECTION, &format!("ring {n}")).unwrap()).collect()
    };
    let [rings, ..] = [0, 1, 2].map(|id| cluster.with(id, open_all));
    assert!(rings.iter().all(|&ring| ticket(&mut cluster, 2, ring) == 0));
    let many = idle_bytes(&mut cluster);
    assert!(many <= one + one / 20, "{many} bytes a second, and {one} with one ring");
    cluster.quit(0);
    assert!(rings.iter().all(|&ring| ticket(&mut cluster, 1, ring) == 1));
}

/// What the hosts of a storm have been given.
#[derive(Default)]
struct History {
    /// The number after the latest ticket, and the latest fence.
    next_ticket: u64,
    holder: Option<(usize, u64)>,
}

impl History {
    /// Calls one at a time, so that each number must be above all earlier ones.
    fn call(&mut self, cluster: &mut Cluster, id: usize, wants_lock: bool) {
        let start = |node: &mut Machine| match wants_lock {
            true => node.start_lock(RING, BEAT),
            false => node.start_ticket(RING, 1, BEAT),
        };
        let request = cluster.with(id, start).unwrap();
        cluster.run_for(BEAT);
        let result = cluster.with(id, |node| node.take_result(request)).expect("its time is up");
        let Ok(number) = result.map(|answer| answer.number().unwrap()) else { return };
        if !wants_lock {
            assert!(number >= self.next_ticket, "ticket {number} fell or was repeated");
            self.next_ticket = number + 1;
        } else if let Some((rival, fence)) = self.holder.replace((id, number)) {
            assert!(number > fence, "fence {number} follows {fence}");
            let runs = cluster.running().contains(&rival);
            assert!(!runs || cluster.with(rival, |node| node.held_for(RING, fence)).is_none());
        }
    }

    fn unlock(&self, cluster: &mut Cluster) {
        if let Some((id, fence)) = self.holder.filter(|(id, _)| cluster.running().contains(id)) {
            _ = cluster.with(id, |node| node.unlock(RING, fence));
        }
    }
}

#[test]
fn a_storm_repeats_no_number_and_the_ring_recovers() {
    for seed in seeds(20) {
        let (mut cluster, mut history) = (formed(5, seed, quick()), History::default());
        let reopen = |cluster: &mut Cluster| {
            for id in cluster.running() {
                if cluster.node(id).election_status(ELECTION).is_err() {
                    open(cluster, id);
                }
            }
        };
        for _ in 0..12 {
            cluster.strike();
            reopen(&mut cluster);
            for id in cluster.running().repeat(3) {
                match cluster.random_below(3) {
                    0 => history.unlock(&mut cluster),
                    choice => history.call(&mut cluster, id, choice == 1),
                }
            }
        }
        cluster.heal();
        (0..5).for_each(|id| cluster.resume(id));
        let running = cluster.running();
        (0..5).filter(|id| !running.contains(id)).for_each(|id| cluster.restart(id));
        reopen(&mut cluster);
        history.unlock(&mut cluster);
        cluster.run_until(PATIENCE, all_are_seated);
        assert!(ticket(&mut cluster, 4, RING) >= history.next_ticket);
    }
}
