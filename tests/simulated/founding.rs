//! A group is founded once, and two of one name never serve side by side.

use swimring::node::ElectionId;
use swimring::sim::{Cluster, seeds};
use swimring::{Config, ElectionOptions, Event, LogLevel, Uuid, Voters};

use super::secs;

/// Every node opens one election in each run, so all have this id for it.
pub const ELECTION: ElectionId = ElectionId(1);

pub fn options(cluster: &Cluster, voters: &[usize]) -> ElectionOptions {
    let list = voters.iter().map(|&voter| cluster.uuid(voter)).collect();
    let mut options = ElectionOptions::new(Voters::List(list));
    options.state_dir = Some("simulated".into());
    options
}

pub fn open(cluster: &mut Cluster, id: usize, voters: &[usize]) {
    cluster.open_election(id, &options(cluster, voters));
}

pub fn follow(cluster: &mut Cluster, id: usize) {
    cluster.open_election(id, &ElectionOptions::new(Voters::Learn));
}

pub fn leader(cluster: &Cluster, id: usize) -> Option<Uuid> {
    cluster.node(id).election_status(ELECTION).unwrap().leader.map(|leader| leader.member.uuid)
}

pub fn reason(cluster: &Cluster, id: usize) -> String {
    cluster.node(id).election_status(ELECTION).unwrap().reason.unwrap_or_default()
}

pub fn warnings(cluster: &Cluster, id: usize, words: &str) -> usize {
    let has_words = |event: &&Event| matches!(event, Event::Log { level: LogLevel::Warn, text } if text.contains(words));
    cluster.events(id).iter().filter(has_words).count()
}

pub fn has_ever_led(cluster: &Cluster, id: usize) -> bool {
    cluster.events(id).iter().any(|event| {
        matches!(event, Event::Leader { leader: Some(it), .. } if it.member.uuid == cluster.uuid(id))
    })
}

/// Nodes 0 to 2 vote and have a leader. The others have not opened the election.
pub fn group_of_three(size: usize, seed: u64) -> Cluster {
    let mut cluster = Cluster::converged(size, seed, Config::new());
    (0..3).for_each(|id| open(&mut cluster, id, &[0, 1, 2]));
    cluster.run_until(secs(5), |cluster| (0..3).all(|id| leader(cluster, id).is_some()));
    cluster.run_for(secs(15) + secs(seed * 37 % 1000) / 1000);
    cluster
}

#[test]
fn a_newcomer_that_lists_only_itself_follows_the_group() {
    for seed in seeds(20) {
        let mut cluster = group_of_three(8, seed);
        cluster.network.loss = [0.0, 0.2][seed as usize % 2];
        // Its seed has not opened the election.
        let newcomer = cluster.add_with(|config| config.seeds([Cluster::addr(7).into()]));
        open(&mut cluster, newcomer, &[newcomer]);
        cluster.run_for(secs(10));
        cluster.heal();
        cluster.run_for(secs(5));
        assert!(!has_ever_led(&cluster, newcomer));
        assert_eq!(leader(&cluster, newcomer), leader(&cluster, 0));
        assert_eq!(warnings(&cluster, newcomer, "swimring voters add"), 1);
    }
}

#[test]
fn a_list_of_blank_voters_founds_nothing_beside_a_group_that_has_no_leader() {
    let mut cluster = group_of_three(7, 1);
    follow(&mut cluster, 3);
    cluster.run_for(secs(1));
    (0..3).for_each(|id| cluster.crash(id));
    cluster.run_for(secs(3));
    (4..7).for_each(|id| open(&mut cluster, id, &[4, 5, 6]));
    cluster.run_for(secs(20));
    assert!(reason(&cluster, 4).contains(&format!("{} knows a group", cluster.uuid(3))));
    assert!((4..7).all(|id| !has_ever_led(&cluster, id)));
}

#[test]
fn a_founder_that_lost_its_disk_waits_for_its_seeds_and_then_votes_again() {
    let mut cluster = Cluster::converged(3, 1, Config::new());
    (0..3).for_each(|id| open(&mut cluster, id, &[0]));
    for voter in [1, 2].map(|id| cluster.uuid(id)) {
        cluster.with(0, |node| node.add_voter(ELECTION, voter, secs(10))).unwrap();
        cluster.run_for(secs(5));
    }
    cluster.partition(&[0]);
    cluster.lose_disk(0);
    cluster.take_events(0);
    cluster.restart_with(0, |config| config.seeds([0, 1, 2].map(|id| Cluster::addr(id).into())));
    open(&mut cluster, 0, &[0]);
    cluster.run_for(secs(30));
    let seeds = format!("{}, {}", Cluster::addr(1), Cluster::addr(2));
    assert!(reason(&cluster, 0).contains(&seeds) && warnings(&cluster, 0, &seeds) == 1);
    assert!(!has_ever_led(&cluster, 0));

    cluster.heal();
    cluster.run_for(secs(5));
    cluster.crash(1);
    cluster.run_for(secs(5));
    assert!(leader(&cluster, 0).is_some() && leader(&cluster, 0) == leader(&cluster, 2));
}

#[test]
fn a_closed_port_or_the_found_option_ends_the_wait_for_a_seed() {
    for found in [false, true] {
        let mut cluster = Cluster::converged(1, 1, Config::new());
        if found {
            cluster.vanish(0)
        } else {
            cluster.crash(0)
        }
        let voter = cluster.add();
        let mut options = options(&cluster, &[voter]);
        options.found = found;
        cluster.open_election(voter, &options);
        cluster.run_until(secs(12) / 10, |cluster| leader(cluster, voter).is_some());
    }
}

#[test]
fn the_younger_of_two_groups_stops_for_good_and_every_member_says_so() {
    for seed in seeds(10) {
        let mut cluster = group_of_three(6, seed);
        follow(&mut cluster, 3);
        cluster.partition(&[4, 5]);
        let mut options = options(&cluster, &[4]);
        options.found = true;
        cluster.open_election(4, &options);
        follow(&mut cluster, 5);
        cluster.run_for(secs(60));
        assert_eq!(leader(&cluster, 5), Some(cluster.uuid(4)));
        let (elder, ring) =
            (leader(&cluster, 0), cluster.with(5, |it| it.open_ring(ELECTION, "r")));
        let ring = ring.unwrap();
        cluster.run_until(secs(1), |cluster| cluster.node(5).ring_view(ring).is_some());

        cluster.heal();
        cluster.run_until(secs(30), |cluster| leader(cluster, 4).is_none());
        cluster.run_until(secs(1) / 10, |cluster| cluster.node(5).ring_view(ring).is_none());
        cluster.run_for(secs(30));
        assert!((0..4).all(|id| warnings(&cluster, id, "is the older, and goes on") == 1));
        assert!((4..6).all(|id| warnings(&cluster, id, "is the younger, and stops serving") >= 1));
        assert!((0..4).all(|id| leader(&cluster, id) == elder));
        assert!([4, 5].iter().all(|&id| reason(&cluster, id).contains("has stopped serving")));

        let command = cluster.add_with(|config| config.seeds([Cluster::addr(4).into()]));
        follow(&mut cluster, command);
        cluster.run_until(secs(2), |cluster| leader(cluster, command) == elder);

        cluster.partition(&[4]);
        cluster.restart(4);
        cluster.open_election(4, &options);
        cluster.run_for(secs(10));
        assert!(reason(&cluster, 4).contains("has stopped serving"));
    }
}

#[test]
fn followers_never_announce_a_killed_leader_again_nor_blame_healthy_voters() {
    for seed in seeds(40) {
        let mut cluster = group_of_three(8, seed);
        (3..8).for_each(|id| follow(&mut cluster, id));
        cluster.run_for(secs(3) + secs(seed * 37 % 100) / 100);
        let killed = (0..3).find(|&id| leader(&cluster, 0) == Some(cluster.uuid(id))).unwrap();
        (0..8).for_each(|id| _ = cluster.take_events(id));
        cluster.crash(killed);
        for _ in 0..300 {
            cluster.run_for(secs(1) / 100);
            for id in cluster.running().into_iter().filter(|&id| leader(&cluster, id).is_none()) {
                assert!(!reason(&cluster, id).contains("voters are needed"), "node {id}");
            }
        }
        for id in cluster.running() {
            let is_killed = |event: &Event| matches!(event, Event::Leader { leader: Some(it), .. } if it.member.uuid == cluster.uuid(killed));
            assert!(!cluster.events(id).iter().any(is_killed), "node {id}");
            assert_eq!(warnings(&cluster, id, "there is no leader"), 0, "node {id}");
        }
    }
}
