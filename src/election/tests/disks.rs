//! Disks that are slow, lost or damaged.

use std::time::Duration;

use crate::election::Table;
use crate::limits::MAX_LOG_VALUE;
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE, seeds, uuid_of};
use crate::{Error, Event};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn set_sync_time(cluster: &mut Cluster, id: usize, time: Duration) {
    cluster.disk(id).sync_time = time..=time;
}

fn settled(seed: u64, members: usize) -> Cluster {
    let mut cluster = Cluster::group(seed, members, 3);
    assert_eq!(cluster.serve(), 0);
    cluster.run_for(LEASE * 2);
    cluster
}

fn time_a_write(cluster: &mut Cluster, leader: usize) -> Duration {
    let index = cluster.write(leader, "key", vec![1]).unwrap();
    cluster.step_until(LEASE * 5, |cluster| cluster.election(leader).commit_index() >= index)
}

fn has_logged(cluster: &Cluster, id: usize, text: &str) -> bool {
    cluster
        .events(id)
        .iter()
        .any(|event| matches!(event, Event::Log { text: line, .. } if line.contains(text)))
}

#[test]
fn a_leader_serves_within_5_s_or_ten_syncs_and_stays() {
    for (seed, millis) in seeds(10).flat_map(|seed| [50, 150, 250, 600, 2000].map(|it| (seed, it)))
    {
        let limit = if millis <= 250 { ms(5000) } else { ms(millis) * 10 };
        let serves = |cluster: &Cluster| cluster.leader().is_some_and(|id| cluster.serves(id));
        let mut cluster = Cluster::group(seed, 3, 3);
        (0..3).for_each(|id| set_sync_time(&mut cluster, id, ms(millis)));
        for leaders in 1..=3 {
            cluster.step_until(limit, serves);
            cluster.run_for(LEASE * 15);
            assert_eq!(cluster.leaders(), leaders, "with syncs of {millis} ms");
            let leader = cluster.leader().unwrap();
            assert!(cluster.election(leader).leader().unwrap().term <= 2 * leaders as u64);
            cluster.restart_after(leader, ms(millis) * 10 + LEASE * 5);
            // It comes back as the worst, or would preempt a leader with a disk like its own.
            cluster.options(leader).rank += 1;
            if leaders == 2 {
                (0..3).for_each(|id| cluster.restart(id));
            }
        }
    }
}

#[test]
fn a_candidate_does_not_wait_for_a_vote_whose_voter_has_restarted() {
    for seed in seeds(10) {
        let mut cluster = settled(seed, 3);
        let term = cluster.election(0).leader().unwrap().term;
        // This voter misses a write, so it cannot win in the candidate's place.
        set_sync_time(&mut cluster, 2, ms(20));
        cluster.cut_both_ways(0, 2);
        time_a_write(&mut cluster, 0);
        cluster.crash(0);
        let has_voted = |cluster: &Cluster| cluster.stored(1).unwrap().hard_state.term > term;
        cluster.step_until(LEASE * 3, has_voted);
        // The candidate hears the promise of a vote, but not that it is saved.
        cluster.run_for(ms(5));
        cluster.cut_both_ways(1, 2);
        cluster.run_for(ms(40));
        assert!(cluster.stored(2).unwrap().hard_state.term > term && cluster.leader().is_none());
        cluster.restart(2);
        cluster.heal();
        cluster.step_until(LEASE * 3, |cluster| cluster.leader().is_some_and(|id| id != 0));
    }
}

#[test]
fn one_slow_voter_of_three_slows_no_write_even_if_it_leads() {
    for slow in 0..3 {
        let mut cluster = settled(1, 3);
        set_sync_time(&mut cluster, slow, ms(2000));
        for _ in 0..50 {
            assert!(time_a_write(&mut cluster, 0) < ms(3));
            cluster.run_for(ms(100));
        }
    }
}

#[test]
fn a_best_voter_with_a_slow_disk_says_so_and_preempts_only_when_it_is_fast_again() {
    let mut cluster = settled(1, 3);
    set_sync_time(&mut cluster, 0, ms(700));
    cluster.restart_after(0, LEASE * 3);
    cluster.run_for(LEASE * 60);
    assert_eq!((cluster.agreed_leader(), cluster.leaders()), (Some(1), 2));
    assert!(has_logged(&cluster, 0, "the disk of \"simulated\" is slow"));
    cluster.end_faults();
    cluster.step_until(LEASE * 30, |cluster| cluster.leads(0));
}

#[test]
fn a_voter_that_was_replaced_by_a_blank_one_counts_for_nothing_when_it_returns() {
    let mut cluster = settled(1, 3);
    cluster.crash(2);
    let old = cluster.disk(2).read("default.election").unwrap().to_vec();
    cluster.lose_disk(2);
    cluster.restart(2);
    cluster.run_for(LEASE * 3);
    assert!(has_logged(&cluster, 0, "is back without its log"));
    // Only voter 0 and the new disk have this write.
    cluster.crash(1);
    time_a_write(&mut cluster, 0);
    [0, 2].into_iter().for_each(|id| cluster.crash(id));
    cluster.replace_file(2, old);
    [1, 2].into_iter().for_each(|id| cluster.restart(id));
    cluster.run_for(LEASE * 20);
    assert_eq!(cluster.leaders(), 1);
    cluster.restart(0);
    let leader = cluster.serve();
    assert_eq!(cluster.read(leader, "key"), Some(&[1][..]));
}

#[test]
fn a_large_state_reaches_a_blank_voter_under_writes_and_it_then_leads() {
    const NAMES: usize = 20_000;
    let mut cluster = settled(1, 3);
    let large = cluster.write(0, "large", vec![1; MAX_LOG_VALUE + 1]);
    assert!(matches!(large, Err(Error::TooLarge { .. })));
    cluster.write(0, "large", vec![1; MAX_LOG_VALUE]).unwrap();
    for name in 0..NAMES {
        cluster
            .with(0, |node| {
                node.election_mut(ELECTION).0.write(
                    Table::Counters,
                    &name.to_string(),
                    Some(vec![2; 100]),
                )
            })
            .unwrap();
        cluster.run_for(Duration::from_micros(20));
    }
    cluster.lose_disk(1);
    cluster.restart_after(1, Duration::ZERO);
    for _ in 0..300 {
        time_a_write(&mut cluster, 0);
        cluster.run_for(ms(10));
    }
    cluster.crash(0);
    assert_eq!(cluster.serve(), 1);
    assert_eq!(cluster.election(1).scan(Table::Counters, "").count(), NAMES);
    assert_eq!(cluster.read(1, "large"), Some(&[1; MAX_LOG_VALUE][..]));
}

#[test]
fn a_damaged_file_is_refused_and_its_voter_rejoins_blank() {
    let mut cluster = settled(1, 3);
    time_a_write(&mut cluster, 0);
    let options = cluster.options(1).clone();
    cluster.run_for(LEASE);
    cluster.with(1, |node| node.close_election(ELECTION));
    cluster.disk(1).damage("default.election");
    let refusal = cluster.try_open_election(1, &options).unwrap_err().to_string();
    assert!(refusal.contains("is damaged"), "{refusal}");
    cluster.lose_disk(1);
    cluster.restart(1);
    cluster.run_for(LEASE * 3);
    cluster.crash(0);
    assert_eq!(cluster.serve(), 1);
    assert_eq!(cluster.read(1, "key"), Some(&[1][..]));
    assert_eq!(cluster.election(1).voters(), [0, 1, 2].map(uuid_of));
}

/// Has leader 0 write at each `pause`, for some leases.
fn write_steadily(cluster: &mut Cluster, pause: Duration, leases: u32) {
    let end = cluster.now() + LEASE * leases;
    while cluster.now() < end {
        cluster.write(0, "key", vec![1]).unwrap();
        cluster.run_for(pause);
    }
}

#[test]
fn a_voter_catches_up_although_more_is_written_during_its_snapshot_than_is_retained() {
    let sizes = Sizes { batch: 150, retained: 2000, ..Sizes::TINY };
    let mut cluster = Cluster::group_with(1, 3, 3, |_, options| options.log_sizes = sizes);
    assert_eq!(cluster.serve(), 0);
    cluster.crash(2);
    for name in 0..800 {
        cluster.write(0, &name.to_string(), vec![1]).unwrap();
        cluster.run_for(ms(1));
    }
    cluster.restart(2);
    write_steadily(&mut cluster, ms(2), 2);
    let lag = cluster.election(0).commit_index() - cluster.election(2).commit_index();
    assert!(lag < 10, "it is {lag} entries behind");
}

#[test]
fn a_voter_with_a_slow_disk_is_replaced_or_added_under_steady_writes() {
    for millis in [600, 2000] {
        let mut cluster = settled(1, 4);
        (2..4).for_each(|id| set_sync_time(&mut cluster, id, ms(millis)));
        let counted = |cluster: &Cluster, id| {
            cluster.election(0).log().unwrap().applied_voters().disk_of(uuid_of(id))
        };
        let old = counted(&cluster, 2);
        cluster.crash(2);
        cluster.lose_disk(2);
        cluster.restart(2);
        write_steadily(&mut cluster, ms(20), 20);
        assert!(counted(&cluster, 2).is_some_and(|new| Some(new) != old), "it is not replaced");
        cluster.with(0, |node| node.add_voter(ELECTION, uuid_of(3), LEASE * 20)).unwrap();
        write_steadily(&mut cluster, ms(20), 20);
        assert!(counted(&cluster, 3).is_some(), "it is not added");
    }
}
