//! Elections on whole nodes: real packets, the member table's addresses, and the watchdog.

use swimring::node::ElectionId;
use swimring::sim::{Cluster, seeds};
use swimring::{Config, ElectionOptions, Event, LogLevel, Voters};

use super::{is_dead_everywhere, quick, secs};

/// Every node opens one election, so all have this id for it.
const ELECTION: ElectionId = ElectionId(1);

fn open(cluster: &mut Cluster, id: usize) {
    let voters = (0..3).map(|voter| cluster.uuid(voter)).collect();
    let mut options = ElectionOptions::new(Voters::List(voters));
    (options.rank, options.state_dir) = (id as u32, (id < 3).then(|| "simulated".into()));
    assert_eq!(cluster.open_election(id, &options), ELECTION);
}

fn led_by_node_0(size: usize, seed: u64, config: Config) -> Cluster {
    let mut cluster = Cluster::converged(size, seed, config);
    (0..size).for_each(|id| open(&mut cluster, id));
    cluster.run_until(secs(20), |cluster| all_follow(cluster, 0));
    cluster.run_for(secs(2));
    cluster
}

fn follows(cluster: &Cluster, id: usize, leader: usize) -> bool {
    let known = cluster.node(id).election_status(ELECTION).unwrap().leader;
    known.is_some_and(|known| known.member.uuid == cluster.uuid(leader))
}

fn all_follow(cluster: &Cluster, leader: usize) -> bool {
    cluster.running().into_iter().all(|id| follows(cluster, id, leader))
}

#[test]
fn a_hundred_members_follow_the_successor_of_a_crashed_leader() {
    let mut cluster = led_by_node_0(100, 1, Config::new());
    cluster.crash(0);
    cluster.run_until(secs(12) / 10, |cluster| follows(cluster, 1, 1));
    cluster.run_until(secs(1) / 10, |cluster| all_follow(cluster, 1));
    let is_news = |event: &&Event| matches!(event, Event::Leader { .. });
    let Some(Event::Leader { leader, .. }) = cluster.events(99).iter().rfind(is_news) else {
        panic!("the follower's host was not told");
    };
    assert_eq!(leader.as_ref().unwrap().member.uuid, cluster.uuid(1));
}

#[test]
fn the_very_first_leader_is_replaced_if_it_crashes_at_once() {
    for seed in seeds(40) {
        let mut cluster = Cluster::converged(3, seed, Config::new());
        for id in 0..3 {
            open(&mut cluster, id);
            cluster.run_for(secs(seed * 37 % 100) / 1000);
        }
        cluster.run_until(secs(1), |cluster| (0..3).any(|id| all_follow(cluster, id)));
        let first = (0..3).find(|&id| all_follow(&cluster, id)).unwrap();
        cluster.run_for(secs(1) / 50);
        cluster.crash(first);
        let is_heir = |cluster: &Cluster, id| id != first && all_follow(cluster, id);
        cluster.run_until(secs(3), |cluster| (0..3).any(|id| is_heir(cluster, id)));
    }
}

#[test]
fn voters_that_the_tables_have_dropped_still_elect() {
    for seed in seeds(10) {
        let mut cluster = led_by_node_0(3, seed, quick().max_packet_size(512));
        cluster.crash(0);
        cluster.partition(&[1]);
        cluster.run_for(secs(60));
        assert!(
            is_dead_everywhere(&cluster, 0) && cluster.node(1).member(cluster.uuid(2)).is_none()
        );
        let is_warning = |event: &&Event| matches!(event, Event::Log { level: LogLevel::Warn, text } if text.contains("2 of 3"));
        assert_eq!(cluster.events(1).iter().filter(is_warning).count(), 1);
        cluster.heal();
        cluster.run_until(secs(1), |cluster| follows(cluster, 1, 1) || follows(cluster, 2, 2));
    }
}

#[test]
fn a_member_that_joins_learns_the_leader_at_once() {
    let mut cluster = led_by_node_0(3, 1, Config::new());
    let joiner = cluster.add();
    open(&mut cluster, joiner);
    cluster.run_until(secs(1) / 10, |cluster| follows(cluster, joiner, 0));
}

#[test]
fn a_hung_host_loses_the_lead_and_regains_it_later() {
    let mut cluster = led_by_node_0(3, 1, Config::new().stall_limit(secs(5)));
    cluster.set_hung(0, true);
    cluster.run_until(secs(7), |cluster| follows(cluster, 1, 1));
    let status = cluster.node(0).election_status(ELECTION).unwrap();
    assert_eq!(status.reason.unwrap(), "the host has stopped polling");
    cluster.set_hung(0, false);
    cluster.run_until(secs(12), |cluster| all_follow(cluster, 0));
}

#[test]
fn a_full_restart_goes_on_from_the_saved_term() {
    let mut cluster = led_by_node_0(3, 1, Config::new());
    let term = |cluster: &Cluster| cluster.node(0).election_status(ELECTION).unwrap().leader;
    let before = term(&cluster).unwrap().term;
    for id in 0..3 {
        cluster.restart(id);
        open(&mut cluster, id);
    }
    cluster.run_until(secs(15), |cluster| all_follow(cluster, 0));
    assert!(term(&cluster).unwrap().term > before);
}

#[test]
fn a_transfer_back_to_a_leader_that_has_just_resigned_ends_when_it_leads_again() {
    for seed in seeds(10) {
        let mut cluster = led_by_node_0(4, seed, Config::new());
        let old = cluster.uuid(0);
        cluster.with(0, |node| node.resign(ELECTION)).unwrap();
        let request = cluster.with(3, |node| node.transfer(ELECTION, old, secs(5))).unwrap();
        cluster.run_until(secs(5), |it| it.events(3).contains(&Event::Completed(request)));
        cluster.with(3, |node| node.take_result(request)).unwrap().unwrap();
        assert!(cluster.node(0).election_status(ELECTION).unwrap().is_leader);
    }
}
