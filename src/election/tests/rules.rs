//! Each safety rule is needed: with it switched off, the simulator's checks fail.

use std::time::Duration;

use super::faults::suffer;
use crate::base::safety::Rule;
use crate::election::{Message, Voters};
use crate::sim::{Cluster, ELECTION, LEASE, assert_rule_is_needed, uuid_of};

const MOMENT: Duration = Duration::from_millis(20);

/// Each search starts at a seed that is known to fail, and goes on if the code has changed since.
#[test]
fn random_faults_find_the_absence_of_a_rule() {
    for (rule, seed) in [
        (Rule::OneVotePerTerm, 59),
        (Rule::UpToDateCheck, 831),
        (Rule::WaitOutLease, 5),
        (Rule::LogMatching, 24),
        (Rule::ReplayOverSnapshot, 10),
    ] {
        assert_rule_is_needed(rule, seed..seed + 5000, |seed| drop(suffer(seed)));
    }
}

/// Three voters, which voter 0 has led for a while.
fn led_by_0(seed: u64) -> Cluster {
    let mut cluster = Cluster::group(seed, 3, 3);
    assert_eq!(cluster.elect(), 0);
    cluster.run_for(LEASE * 2);
    cluster
}

/// Writes on the leader, and returns whether that is committed half a lease later.
fn commits_a_write(cluster: &mut Cluster) -> bool {
    let index = cluster.write(0, "key", vec![1]).unwrap();
    cluster.run_for(LEASE / 2);
    cluster.election(0).commit_index() >= index
}

#[test]
fn a_voter_must_assume_a_lease_after_a_restart() {
    assert_rule_is_needed(Rule::LeaseOutlivesRestart, 0..1, |seed| {
        let mut cluster = led_by_0(seed);
        cluster.partition(&[0]);
        (1..3).for_each(|id| cluster.restart(id));
        cluster.run_for(MOMENT);
        cluster.campaign(1);
        cluster.run_for(LEASE * 2);
    });
}

#[test]
fn a_voter_must_save_a_write_before_it_acknowledges() {
    assert_rule_is_needed(Rule::SaveWriteFirst, 0..1, |seed| {
        let mut cluster = led_by_0(seed);
        (1..3).for_each(|id| cluster.disk(id).sync_time = LEASE..=LEASE);
        let is_committed = commits_a_write(&mut cluster);
        (0..3).for_each(|id| cluster.vanish(id));
        (1..3).for_each(|id| cluster.disk(id).sync_time = Duration::ZERO..=Duration::ZERO);
        (1..3).for_each(|id| cluster.restart(id));
        let next = cluster.serve();
        assert!(!is_committed || cluster.read(next, "key").is_some(), "unsafe: {next} lacks it");
    });
}

#[test]
fn a_blank_voter_must_not_count_for_the_disk_that_it_lost() {
    assert_rule_is_needed(Rule::CountByDisk, 0..1, |seed| {
        let mut cluster = led_by_0(seed);
        cluster.cut_both_ways(0, 1);
        assert!(commits_a_write(&mut cluster));
        cluster.crash(0);
        cluster.lose_disk(2);
        cluster.restart(2);
        cluster.run_for(LEASE * 5);
        cluster.end_faults();
        let next = cluster.serve();
        assert!(cluster.read(next, "key").is_some(), "unsafe: {next} lacks it");
    });
}

/// Three voters with records and no leader, of which none stands unless it is told to.
fn idle_voters(seed: u64) -> Cluster {
    let mut cluster = Cluster::group(seed, 3, 3);
    cluster.elect();
    cluster.filter(|_, _, _| false);
    cluster.run_for(LEASE * 3);
    cluster
}

/// Lets through no nomination, and the renewals of only these members.
fn pass_renewals_of(cluster: &mut Cluster, senders: &'static [usize]) {
    cluster.filter(move |from, _, message| match message {
        Message::LeaseRequest { .. } | Message::Append(_) => senders.contains(&from),
        Message::Election { .. } | Message::StatusRequest(_) | Message::VoterStatus(_) => false,
        _ => true,
    });
}

#[test]
fn a_voter_must_refuse_an_older_term() {
    assert_rule_is_needed(Rule::RefuseOlderTerm, 0..1, |seed| {
        let mut cluster = idle_voters(seed);
        pass_renewals_of(&mut cluster, &[]);
        cluster.campaign(0);
        cluster.run_for(MOMENT);
        cluster.cut_both_ways(0, 1);
        cluster.campaign(1);
        cluster.run_for(MOMENT);
        pass_renewals_of(&mut cluster, &[0]);
        cluster.run_for(LEASE / 4);
        pass_renewals_of(&mut cluster, &[1]);
        cluster.run_for(LEASE);
    });
}

#[test]
fn a_voter_must_save_a_term_before_it_answers() {
    assert_rule_is_needed(Rule::SaveTermFirst, 0..20, |seed| {
        let mut cluster = idle_voters(seed);
        pass_renewals_of(&mut cluster, &[]);
        cluster.cut_both_ways(0, 1);
        cluster.campaign(0);
        cluster.disk(2).sync_time = LEASE..=LEASE;
        cluster.run_for(MOMENT);
        cluster.disk(2).sync_time = Duration::ZERO..=Duration::ZERO;
        cluster.vanish(2);
        cluster.restart(2);
        cluster.cut_both_ways(0, 2);
        cluster.run_for(LEASE + MOMENT);
        cluster.campaign(1);
        cluster.run_for(MOMENT);
        cluster.network.mend();
        cluster.cut_both_ways(0, 1);
        pass_renewals_of(&mut cluster, &[0, 1]);
        cluster.run_for(LEASE);
    });
}

#[test]
fn a_leader_must_count_its_lease_from_the_request() {
    assert_rule_is_needed(Rule::LeaseFromRequest, 0..20, |seed| {
        let mut cluster = led_by_0(seed);
        // The grants for a renewal wait for the end of the pause.
        let until = cluster.election(0).lease_until();
        cluster.step_until(LEASE, |cluster| cluster.election(0).lease_until() > until);
        cluster.run_for(cluster.election(0).lease_until() - cluster.time_at(0) - LEASE * 3 / 4);
        cluster.run_for(Duration::from_micros(50));
        cluster.pause_for(0, LEASE / 2);
        cluster.run_for(MOMENT);
        cluster.partition(&[0]);
        cluster.run_for(LEASE * 2);
    });
}

#[test]
fn a_leader_must_first_commit_an_entry_of_its_own() {
    assert_rule_is_needed(Rule::CommitInOwnTerm, 0..1, |seed| {
        let mut cluster = led_by_0(seed);
        // The others have the write, but do not know that it is committed.
        let index = cluster.write(0, "key", vec![1]).unwrap();
        cluster.step_until(MOMENT, |cluster| cluster.election(0).commit_index() >= index);
        cluster.crash(0);
        cluster.filter(|_, _, message| !matches!(message, Message::AppendResponse(_)));
        let next = cluster.elect();
        assert!(
            !cluster.serves(next) || cluster.read(next, "key").is_some(),
            "unsafe: {next} lacks it"
        );
    });
}

#[test]
fn a_voter_change_must_complete_before_the_next() {
    assert_rule_is_needed(Rule::OneConfChange, 0..1, |seed| {
        let mut cluster = Cluster::group(seed, 5, 3);
        assert_eq!(cluster.elect(), 0);
        cluster.run_for(LEASE * 2);
        // Voters 1 and 2 keep the list of three, of which they are a majority.
        cluster.filter(|from, to, message| {
            !matches!((from, to, message), (0 | 3 | 4, 1 | 2, Message::Append(_)))
        });
        for (asker, joiner) in [(0, 3), (3, 4)] {
            cluster
                .with(asker, |node| node.add_voter(ELECTION, uuid_of(joiner), LEASE * 3))
                .unwrap();
            cluster.run_for(LEASE * 3);
        }
        cluster.partition(&[1, 2]);
        cluster.run_for(LEASE * 3);
    });
}

#[test]
fn the_first_term_must_have_every_vote() {
    assert_rule_is_needed(Rule::UnanimousFounding, 0..1, |seed| {
        let mut cluster = Cluster::group(seed, 3, 3);
        pass_no_votes(&mut cluster);
        // Voters 0 and 1 found the group. Then 1 loses its disk, and founds it again with 2.
        cluster.partition(&[2]);
        cluster.filter(|_, _, _| true);
        cluster.run_for(LEASE * 3);
        cluster.network.mend();
        cluster.partition(&[0]);
        cluster.lose_disk(1);
        cluster.restart(1);
        cluster.with(1, |node| {
            let (election, mut cx) = node.election_mut(ELECTION);
            election.found(&mut cx);
        });
        cluster.run_for(LEASE * 3);
    });
}

/// Runs a first start up to where every voter may vote.
fn pass_no_votes(cluster: &mut Cluster) {
    cluster.filter(|_, _, message| {
        !matches!(message, Message::Election { .. } | Message::VoteRequest { .. })
    });
    cluster.run_for(LEASE / 10);
}

#[test]
fn a_voter_must_allow_for_a_slower_clock() {
    assert_rule_is_needed(Rule::AllowForDrift, 0..20, |seed| {
        let mut cluster = Cluster::group(seed, 3, 3);
        (1..3).for_each(|id| cluster.set_drift(id, 0.009_999));
        (0..3).for_each(|id| cluster.disk(id).sync_time = Duration::ZERO..=Duration::ZERO);
        assert_eq!(cluster.elect(), 0);
        cluster.partition(&[0]);
        cluster.run_for(cluster.election(0).lease_until() - cluster.time_at(0) - LEASE / 200);
        cluster.campaign(1);
        cluster.run_for(LEASE);
    });
}

#[test]
fn a_member_must_keep_two_groups_of_one_name_apart() {
    assert_rule_is_needed(Rule::OneGroup, 0..1, |seed| {
        let mut cluster = Cluster::group(seed, 4, 3);
        cluster.allow_two_groups();
        assert_eq!(cluster.elect(), 0);
        // Member 3 is cut off, and is told to found a group of its own.
        cluster.partition(&[3]);
        let options = cluster.options(3);
        (options.voters, options.found) = (Voters::List(vec![uuid_of(3)]), true);
        cluster.lose_disk(3);
        cluster.restart(3);
        cluster.run_for(LEASE * 10);
        assert!(cluster.leads(0) && cluster.leads(3));
        cluster.heal();
        cluster.run_for(LEASE * 10);
        assert!(
            !cluster.leads(3),
            "unsafe: group {} serves on",
            cluster.election(3).group().unwrap()
        );
        assert!((0..3).all(|id| cluster.election(id).leader().unwrap().peer.uuid == uuid_of(0)));
    });
}
