//! Group identity under loss, delay, upgrades and operators' mistakes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use swimring::sim::Cluster;
use swimring::{Config, Election, Event, Uuid};

use super::founding::{
    ELECTION, follow, group_of_three, has_ever_led, leader, open, options, reason, warnings,
};
use super::secs;

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn open_from(cluster: &mut Cluster, id: usize, voters: &[usize], record: &[u8]) {
    let options = options(cluster, voters);
    cluster.with(id, |node| node.open_election(&options, Some(record))).unwrap();
}

fn voters(cluster: &Cluster, id: usize) -> usize {
    cluster.node(id).election_status(ELECTION).unwrap().voters.len()
}

fn has_stopped(cluster: &Cluster, id: usize) -> bool {
    reason(cluster, id).contains("has stopped serving")
}

fn leaders(cluster: &mut Cluster) -> usize {
    let leads = |id: &usize| cluster.node(*id).election_status(ELECTION).is_ok_and(|s| s.is_leader);
    cluster.running().into_iter().filter(leads).count()
}

#[track_caller]
fn assert_never(seeds: u64, mut is_broken: impl FnMut(u64) -> bool) {
    let broken: Vec<u64> = (0..seeds).filter(|&seed| is_broken(seed)).collect();
    assert!(broken.is_empty(), "broken in {} of {seeds} seeds: {broken:?}", broken.len());
}

/// Opens the election from a record as 0.1.0 wrote it.
fn open_format_1(cluster: &mut Cluster, id: usize, voters: &[usize], term: u64) {
    #[derive(Serialize)]
    struct Owner(Uuid, &'static str);
    #[derive(Serialize)]
    struct Record {
        term: u64,
        lease: Duration,
        stamp: (u64, u64),
        parent: (u64, u64),
        roster: (Vec<Uuid>, u64),
        entries: BTreeMap<String, ()>,
    }
    let mut ids: Vec<_> = voters.iter().map(|&voter| cluster.uuid(voter)).collect();
    ids.sort();
    let record = Record {
        term,
        lease: secs(1),
        stamp: (term, term),
        parent: (0, 0),
        roster: (ids, 0),
        entries: BTreeMap::new(),
    };
    let mut bytes = [&b"swimring"[..], &1u32.to_be_bytes()].concat();
    let owner = Owner(cluster.uuid(id), "default");
    rmp_serde::encode::write_named(&mut bytes, &(owner, record)).unwrap();
    bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_be_bytes());
    open_from(cluster, id, voters, &bytes);
}

/// Node 0 founds a group, adds two voters, and is back without its disk after `down`.
fn founder_founds_again(seed: u64, seeds: &[usize], down: Duration, delay: u64, loss: f64) -> bool {
    let mut cluster = Cluster::converged(3, seed, Config::new());
    (0..3).for_each(|id| open(&mut cluster, id, &[0]));
    for voter in [1, 2].map(|id| cluster.uuid(id)) {
        cluster.with(0, |node| node.add_voter(ELECTION, voter, secs(10))).unwrap();
        cluster.run_for(secs(5));
    }
    assert_eq!(voters(&cluster, 1), 3);
    (cluster.network.delay, cluster.network.loss) = (millis(delay)..=millis(delay), loss);
    cluster.crash(0);
    cluster.lose_disk(0);
    cluster.run_for(down + millis(seed * 37 % 1000));
    cluster
        .restart_with(0, |config| config.seeds(seeds.iter().map(|&id| Cluster::addr(id).into())));
    open(&mut cluster, 0, &[0]);
    cluster.run_for(secs(10));
    has_stopped(&cluster, 0)
}

#[test]
fn a_wiped_founder_that_is_everyones_seed_founds_nothing() {
    assert_never(40, |seed| founder_founds_again(seed, &[0], secs(30), 1, 0.0));
}

#[test]
fn a_wiped_founder_whose_seed_is_80_ms_away_founds_nothing() {
    assert_never(40, |seed| founder_founds_again(seed, &[1], secs(3), 40, 0.0));
}

#[test]
fn a_wiped_founder_founds_nothing_under_loss() {
    assert_never(200, |seed| founder_founds_again(seed, &[1], secs(0), 1, 0.2));
}

#[test]
fn three_blank_voters_wait_for_a_seed_that_is_slower_than_their_fellows() {
    assert_never(20, |seed| {
        let mut cluster = group_of_three(3, seed);
        let seeds = || [0, 3, 4, 5].map(|id| Cluster::addr(id).into());
        (3..6).for_each(|_| _ = cluster.add_with(|config| config.seeds(seeds())));
        // As a slow name lookup, ARP or a distant seed would.
        cluster.partition(&[3, 4, 5]);
        (3..6).for_each(|id| open(&mut cluster, id, &[3, 4, 5]));
        cluster.run_for(millis(100));
        cluster.heal();
        cluster.run_for(secs(10));
        has_stopped(&cluster, 3)
    });
}

#[test]
fn one_voter_of_a_dead_group_does_not_stop_a_live_one() {
    let mut cluster = group_of_three(4, 1);
    (0..3).for_each(|id| cluster.crash(id));
    // Node 2 is down for repair, so the operator starts afresh with node 3 in its place.
    for id in [0, 1] {
        cluster.lose_disk(id);
        cluster.restart(id);
    }
    [0, 1, 3].into_iter().for_each(|id| open(&mut cluster, id, &[0, 1, 3]));
    cluster.run_for(secs(60));
    assert_eq!(leaders(&mut cluster), 1);
    cluster.restart(2);
    open(&mut cluster, 2, &[0, 1, 2]);
    cluster.run_for(secs(60));
    assert_eq!(leaders(&mut cluster), 1, "{} / {}", reason(&cluster, 0), reason(&cluster, 2));
}

#[test]
fn a_recovered_younger_group_takes_its_other_voters_back() {
    let (mut cluster, younger) = (group_of_three(6, 1), [3, 4, 5]);
    cluster.partition(&younger);
    younger.into_iter().for_each(|id| open(&mut cluster, id, &younger));
    cluster.run_until(secs(60), |cluster| younger.iter().all(|&id| leader(cluster, id).is_some()));
    cluster.run_for(secs(5));
    cluster.heal();
    cluster.run_until(secs(120), |cluster| younger.iter().all(|&id| has_stopped(cluster, id)));
    cluster.run_for(secs(1));
    (0..6).for_each(|id| cluster.crash(id));

    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("default.election");
    std::fs::write(&path, cluster.disk(3).read("default.election").unwrap()).unwrap();
    Election::recover(dir.path(), "default", &[cluster.uuid(3)]).unwrap();
    cluster.restart(3);
    open_from(&mut cluster, 3, &[3], &std::fs::read(&path).unwrap());
    cluster.run_for(secs(5));
    assert_eq!(leaders(&mut cluster), 1);
    cluster.restart_with(4, |config| config.seeds([Cluster::addr(3).into()]));
    open(&mut cluster, 4, &[3]);
    assert!(has_stopped(&cluster, 4));
    cluster.run_for(secs(5));
    assert_eq!(leaders(&mut cluster), 1, "{}", reason(&cluster, 3));
}

#[test]
fn an_upgrade_does_not_let_a_stray_voter_stop_the_real_group() {
    assert_never(20, |seed| {
        let mut cluster = Cluster::converged(4, seed, Config::new());
        (0..3).for_each(|id| open_format_1(&mut cluster, id, &[0, 1, 2], 50));
        cluster.run_for(secs(60));
        assert_eq!(leaders(&mut cluster), 1);
        open_format_1(&mut cluster, 3, &[3], 1);
        cluster.run_for(secs(10));
        has_stopped(&cluster, 0)
    });
}

#[test]
fn two_groups_from_before_ids_that_share_a_voter_get_two_ids() {
    assert_never(20, |seed| {
        let mut cluster = Cluster::converged(3, seed, Config::new());
        open_format_1(&mut cluster, 0, &[0], 1);
        cluster.run_for(secs(5));
        (1..3).for_each(|id| open_format_1(&mut cluster, id, &[0, 1, 2], 50));
        cluster.run_for(secs(30));
        let is_merged = voters(&cluster, 0) == 3 && leader(&cluster, 0).is_some();
        is_merged && warnings(&cluster, 0, "two groups") == 0
    });
}

#[test]
fn a_new_group_never_takes_a_record_from_before_ids() {
    assert_never(20, |seed| {
        let mut cluster = Cluster::converged(4, seed, Config::new());
        [0, 1, 3].into_iter().for_each(|id| open(&mut cluster, id, &[0, 1, 3]));
        cluster.run_for(secs(20));
        open_format_1(&mut cluster, 2, &[0, 1, 2], 50);
        cluster.run_for(secs(20));
        for id in [0, 1, 3] {
            cluster.restart(id);
            open(&mut cluster, id, &[0, 1, 3]);
            cluster.run_for(secs(5));
        }
        cluster.node(0).election_status(ELECTION).unwrap().voters.contains(&cluster.uuid(2))
    });
}

/// Kills the leader, and returns whether any member announced it again, and blamed a healthy voter.
fn kill_leader(seed: u64, delay: (u64, u64), loss: f64) -> (bool, bool) {
    let mut cluster = group_of_three(8, seed);
    (3..8).for_each(|id| follow(&mut cluster, id));
    (cluster.network.delay, cluster.network.loss) = (millis(delay.0)..=millis(delay.1), loss);
    cluster.run_for(secs(3) + millis(seed * 53 % 1000));
    let leads = |id: &usize| cluster.node(*id).election_status(ELECTION).unwrap().is_leader;
    let Some(killed) = (0..3).find(leads) else { return (false, false) };
    cluster.vanish(killed);
    cluster.run_for(millis(delay.1));
    (0..8).for_each(|id| _ = cluster.take_events(id));
    let mut has_blamed = false;
    for _ in 0..300 {
        cluster.run_for(millis(10));
        let blames = |id| reason(&cluster, id).contains("voters are needed");
        has_blamed |= cluster.running().into_iter().any(blames);
    }
    let is_killed = |event: &Event| matches!(event, Event::Leader { leader: Some(it), .. } if it.member.uuid == cluster.uuid(killed));
    let has_announced = |id| {
        let is_vacancy = |event: &&Event| matches!(event, Event::Leader { leader: None, .. });
        cluster.events(id).iter().skip_while(|event| !is_vacancy(event)).any(is_killed)
    };
    (cluster.running().into_iter().any(has_announced), has_blamed)
}

#[test]
fn no_healthy_voter_is_blamed_at_five_percent_loss() {
    assert_never(100, |seed| kill_leader(seed, (1, 1), 0.05).1);
}

#[test]
fn no_killed_leader_is_announced_again_under_loss_and_delay() {
    assert_never(100, |seed| kill_leader(seed, (1, 50), 0.2).0);
}

#[test]
fn a_killed_leader_is_forgotten_when_no_majority_is_left() {
    assert_never(20, |seed| {
        let mut cluster = Cluster::converged(7, seed, Config::new());
        (0..7).for_each(|id| open(&mut cluster, id, &[0, 1, 2, 3, 4]));
        cluster.network.delay = millis(45)..=millis(45);
        cluster.run_for(secs(20));
        let killed = (0..5).find(|&id| leader(&cluster, 0) == Some(cluster.uuid(id))).unwrap();
        (0..3).for_each(|step| cluster.vanish((killed + step) % 5));
        cluster.run_for(secs(3));
        cluster.running().into_iter().any(|id| leader(&cluster, id).is_some())
    });
}

/// Crashes, cuts and one voter's lost disks, from the first moment.
fn first_terms_go_wrong(seed: u64, is_upgrade: bool) -> bool {
    let mut cluster = Cluster::converged(4, seed, Config::new());
    (cluster.network.delay, cluster.network.loss) = (millis(1)..=millis(10), 0.1);
    for id in 0..3 {
        match is_upgrade {
            true => open_format_1(&mut cluster, id, &[0, 1, 2], 5),
            false => open(&mut cluster, id, &[0, 1, 2]),
        }
    }
    follow(&mut cluster, 3);
    cluster.run_for(secs(is_upgrade.into()));
    for _ in 0..25 {
        let (span, id) = (cluster.random_below(150) as u64, cluster.random_below(3));
        cluster.run_for(millis(span));
        if leaders(&mut cluster) > 1 {
            return true;
        }
        match cluster.random_below(4) {
            0 => cluster.partition(&[id]),
            1 | 2 => cluster.heal(),
            _ if is_upgrade => {}
            _ => {
                if id == 0 {
                    cluster.lose_disk(0);
                }
                cluster.restart(id);
                open(&mut cluster, id, &[0, 1, 2]);
            }
        }
    }
    cluster.heal();
    cluster.run_for(secs(15));
    let is_wrong = |id| leader(&cluster, id).is_none() || warnings(&cluster, id, "two groups") > 0;
    (0..4).find(|&id| is_wrong(id)).inspect(|&id| println!("{}", reason(&cluster, id))).is_some()
}

#[test]
fn a_troubled_first_start_ends_with_one_group() {
    assert_never(400, |seed| first_terms_go_wrong(seed, false));
}

#[test]
fn a_troubled_upgrade_ends_with_one_group() {
    assert_never(200, |seed| first_terms_go_wrong(seed, true));
}

fn newcomer_founds(seed: u64, delay: (u64, u64), loss: f64) -> bool {
    let mut cluster = group_of_three(8, seed);
    (cluster.network.delay, cluster.network.loss) = (millis(delay.0)..=millis(delay.1), loss);
    let newcomer = cluster.add_with(|config| config.seeds([Cluster::addr(7).into()]));
    open(&mut cluster, newcomer, &[newcomer]);
    cluster.run_for(secs(5));
    has_ever_led(&cluster, newcomer)
}

#[test]
fn a_newcomer_founds_nothing_under_loss_and_delay() {
    assert_never(100, |seed| newcomer_founds(seed, (1, 80), 0.3));
}
