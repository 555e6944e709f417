//! What users rely on, one story each.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::election::{AdminRequest, Algorithm, Message, Voters};
use crate::sim::{Cluster, ELECTION, LEASE, election_message, seeds, uuid_of};
use crate::{Answer, Error, Event, Result, Uuid};

const BOTH: [Algorithm; 2] = [Algorithm::Bully, Algorithm::Ring];

fn settled(members: usize, voters: usize) -> Cluster {
    let mut cluster = Cluster::group(1, members, voters);
    assert_eq!(cluster.elect(), 0);
    cluster.run_for(LEASE * 2);
    cluster
}

fn vacancy(cluster: &Cluster, index: usize) -> String {
    cluster.node(index).election_status(ELECTION).unwrap().reason.unwrap()
}

fn until_leader_is(cluster: &mut Cluster, index: usize) -> Duration {
    cluster.step_until(LEASE * 20, |cluster| cluster.leads(index))
}

fn change(cluster: &mut Cluster, asker: usize, change: AdminRequest) -> Result<Answer> {
    let request = cluster.with(asker, |node| match change {
        AdminRequest::Add(voter) => node.add_voter(ELECTION, voter, LEASE * 5),
        AdminRequest::Remove(voter) => node.remove_voter(ELECTION, voter, LEASE * 5),
        AdminRequest::Transfer(voter) => node.transfer(ELECTION, voter, LEASE * 5),
        AdminRequest::TransferFrom(_) => node.transfer(ELECTION, None, LEASE * 5),
    })?;
    cluster.step_until(LEASE * 6, |it| it.events(asker).contains(&Event::Completed(request)));
    cluster.with(asker, |node| node.take_result(request)).unwrap()
}

#[test]
fn the_best_survivor_replaces_a_crashed_leader_within_1_2_leases() {
    for algorithm in BOTH {
        for seed in seeds(100) {
            let mut cluster = Cluster::group_with(seed, 5, 5, |index, options| {
                (options.algorithm, options.rank) = (algorithm, [3, 2, 4, 1, 5][index]);
            });
            until_leader_is(&mut cluster, 3);
            let phase = LEASE.mul_f64(cluster.rng().random());
            cluster.run_for(LEASE * 2 + phase);
            cluster.crash(3);
            assert!(until_leader_is(&mut cluster, 1) < LEASE * 12 / 10);
        }
    }
}

#[test]
fn a_thousand_followers_learn_of_a_new_leader_within_a_tenth_of_a_lease() {
    let mut cluster = Cluster::group_with(1, 1003, 3, |index, options| {
        options.state_dir.take_if(|_| index >= 3);
    });
    let old = cluster.elect();
    cluster.crash(old);
    cluster.step_until(LEASE * 2, |cluster| cluster.leader().is_some());
    let delay = cluster.step_until(LEASE / 10, |cluster| cluster.agreed_leader().is_some());
    println!("1,000 followers knew after {delay:?}");
}

#[test]
fn an_election_takes_few_messages() {
    for (algorithm, voters) in BOTH.into_iter().flat_map(|a| [3, 5, 9].map(|count| (a, count))) {
        let mut counts = [0, 0];
        for seed in 0..20 {
            let mut cluster: Cluster =
                Cluster::group_with(seed, voters, voters, |_, o| o.algorithm = algorithm);
            let old = cluster.elect();
            cluster.run_for(LEASE * 2);
            cluster.crash(old);
            cluster.network.recording = Some(Vec::new());
            cluster.step_until(LEASE * 2, |cluster| cluster.agreed_leader().is_some());
            let sent = cluster.network.recording.take().unwrap();
            for (.., message) in
                sent.iter().filter_map(election_message).filter_map(Message::decode)
            {
                use Message::*;
                let is_nomination = matches!(
                    message,
                    Election { .. }
                        | Stop
                        | RingElection(_)
                        | RingAck
                        | Nominate
                        | StatusRequest(_)
                        | VoterStatus(_)
                );
                counts[usize::from(is_nomination)] += 1;
            }
        }
        let [other, nomination] = counts.map(|count| count / 20);
        println!("{algorithm:?}, {voters} voters: {nomination} to nominate, {other} others");
        assert!((1..=4 * voters * voters).contains(&nomination));
    }
}

#[test]
fn resigning_hands_over_in_two_saves_and_a_few_round_trips() {
    let mut cluster = settled(3, 3);
    cluster.with(0, |node| node.resign(ELECTION)).unwrap();
    assert!(!cluster.leads(0));
    assert!(until_leader_is(&mut cluster, 1) < Duration::from_millis(10));
    let again = cluster.with(0, |node| node.resign(ELECTION));
    assert!(matches!(again, Err(Error::NotLeader)));
}

#[test]
fn one_that_resigned_abstains_until_another_has_led() {
    let mut cluster = settled(2, 2);
    // Voter 1 answers, but cannot win.
    cluster.filter(|from, _, message| from == 0 || !matches!(message, Message::VoteRequest { .. }));
    cluster.with(0, |node| node.resign(ELECTION)).unwrap();
    cluster.run_for(LEASE * 30);
    assert!(vacancy(&cluster, 0).contains("has resigned"));
    cluster.network.filter = None;
    until_leader_is(&mut cluster, 1);
    until_leader_is(&mut cluster, 0);
}

#[test]
fn a_cut_link_or_a_returning_voter_disturbs_no_leader() {
    let mut cluster = settled(3, 3);
    cluster.cut_both_ways(0, 1);
    cluster.run_for(LEASE * 10);
    assert_eq!(cluster.agreed_leader(), Some(0), "the third voter passes the news on");
    cluster.partition(&[1]);
    cluster.run_for(LEASE * 10);
    cluster.end_faults();
    cluster.run_for(LEASE * 10);
    assert_eq!(cluster.leaders(), 1);
}

#[test]
fn a_best_voter_that_reaches_no_majority_blocks_nobody() {
    for algorithm in BOTH {
        let mut cluster = Cluster::group_with(1, 5, 5, |_, o| o.algorithm = algorithm);
        until_leader_is(&mut cluster, 0);
        (2..5).for_each(|other| cluster.cut_both_ways(0, other));
        cluster.step_until(LEASE * 4, |cluster| cluster.leader().is_some_and(|leader| leader != 0));
        cluster.run_for(LEASE * 15);
        let changes = cluster.leaders();
        cluster.run_for(LEASE * 60);
        assert_eq!(cluster.leaders(), changes);
    }
}

#[test]
fn a_flapping_best_voter_causes_one_change_and_returns_when_steady() {
    let mut cluster = settled(3, 3);
    for _ in 0..10 {
        cluster.restart_after(0, LEASE * 2);
        cluster.run_for(LEASE * 8);
    }
    assert_eq!(cluster.leaders(), 2);
    assert!(until_leader_is(&mut cluster, 0) > LEASE * 3);
}

#[test]
fn without_preemption_the_sitting_leader_stays() {
    for voters in [3, 0] {
        let mut cluster = Cluster::group_with(1, 3, voters, |_, o| o.preempt_after = None);
        let best = cluster.elect();
        cluster.restart_after(best, LEASE * 2);
        cluster.run_for(LEASE * 60);
        assert_eq!((best, cluster.agreed_leader(), cluster.leaders()), (0, Some(1), 2));
    }
}

#[test]
fn without_voters_each_side_of_a_partition_has_a_leader() {
    let mut cluster = settled(4, 0);
    cluster.partition(&[2, 3]);
    cluster.run_for(LEASE * 2);
    assert_eq!([0, 1, 2, 3].map(|index| cluster.leads(index)), [true, false, true, false]);
}

#[test]
fn every_member_says_which_voters_are_missing() {
    let mut cluster = Cluster::group(1, 4, 3);

    cluster.partition(&[2]);
    cluster.run_for(LEASE * 3);
    let first =
        format!("the first term needs every voter, and these do not answer: {}", uuid_of(2));
    assert_eq!([vacancy(&cluster, 0), vacancy(&cluster, 3)], [first.clone(), first]);
    cluster.end_faults();
    cluster.elect();
    cluster.partition(&[1, 2]);
    cluster.run_for(LEASE * 3);
    let later = format!("2 of 3 voters are needed, and these do not answer: {}", uuid_of(1));
    assert!(vacancy(&cluster, 0).starts_with(&later) && vacancy(&cluster, 3).starts_with(&later));
}

/// Three members, of which so many vote, and a fourth that is given no list.
fn with_learner(voters: usize) -> Cluster {
    Cluster::group_with(1, 4, voters, |index, options| {
        if index == 3 {
            (options.voters, options.state_dir, options.rank) = (Voters::Learn, None, 0);
        }
    })
}

#[test]
fn a_member_without_a_list_learns_why_there_is_no_leader() {
    let mut cluster = with_learner(3);
    cluster.partition(&[2]);
    cluster.run_for(LEASE * 3);
    assert_eq!(vacancy(&cluster, 3), vacancy(&cluster, 0));
}

#[test]
fn a_member_without_a_list_follows_and_never_leads() {
    for voters in [3, 0] {
        let mut cluster = with_learner(voters);
        cluster.elect();
        cluster.partition(&[3]);
        cluster.run_for(LEASE * 5);
        assert_eq!(vacancy(&cluster, 3).contains("2 of 3 voters are needed"), voters == 3);
    }
}

#[test]
fn voters_with_different_lists_found_nothing() {
    let mut cluster = Cluster::group_with(1, 3, 3, |index, options| {
        if index == 2 {
            options.voters = Voters::List(vec![uuid_of(1), uuid_of(2)]);
        }
    });
    cluster.run_for(LEASE * 5);
    assert!(vacancy(&cluster, 0).ends_with(&format!("another list of voters: {}", uuid_of(2))));
}

#[test]
fn a_failing_disk_is_reported_and_retried() {
    let mut cluster = Cluster::group(1, 1, 1);
    cluster.disk(0).capacity = 0;
    cluster.run_for(LEASE * 5);
    assert_eq!(vacancy(&cluster, 0), "this voter cannot save its record: no storage space");
    cluster.end_faults();
    cluster.elect();
}

#[test]
fn every_voter_can_be_replaced_from_a_member_that_does_not_vote() {
    let mut cluster = settled(7, 3);
    for old in 0..3 {
        change(&mut cluster, 6, AdminRequest::Add(uuid_of(old + 3))).unwrap();
        change(&mut cluster, 6, AdminRequest::Remove(uuid_of(old))).unwrap();
    }
    (0..3).for_each(|index| cluster.crash(index));
    (3..7).for_each(|index| cluster.restart_after(index, LEASE));
    cluster.run_for(LEASE * 2);
    cluster.elect();
    assert_eq!(cluster.election(6).voters(), [3, 4, 5].map(uuid_of));
}

#[test]
fn a_change_that_would_stop_the_cluster_is_not_made() {
    let mut cluster = settled(1, 1);
    let absent = Uuid::from_u128(9);
    let Err(Error::ChangeUnconfirmed(cause)) = change(&mut cluster, 0, AdminRequest::Add(absent))
    else {
        panic!("an absent voter was added");
    };
    assert!(cause.starts_with(&format!("{absent} must be running")), "{cause}");
    let last = change(&mut cluster, 0, AdminRequest::Remove(uuid_of(0)));
    assert_eq!(last.unwrap_err().to_string(), "the last voter cannot be removed");
    assert!(cluster.leads(0) && cluster.leaders() == 1);
}

#[test]
fn two_lost_disks_and_a_lost_voter_need_recovery() {
    let mut cluster = settled(3, 3);
    (0..3).for_each(|index| cluster.crash(index));
    cluster.lose_disk(1);
    (1..3).for_each(|index| cluster.restart(index));
    cluster.run_for(LEASE * 10);
    assert!(vacancy(&cluster, 2).contains("came back without a record"));
    cluster.crash(2);
    let ops = crate::log::recover(cluster.stored(2).unwrap(), &[uuid_of(2)]).unwrap();
    ops.into_iter().for_each(|op| cluster.disk(2).apply(op).unwrap());
    cluster.restart(2);
    assert_eq!(cluster.elect(), 2);
    change(&mut cluster, 1, AdminRequest::Add(uuid_of(1))).unwrap();
}

#[test]
fn any_member_can_move_the_lead_to_a_voter_that_is_willing() {
    let mut cluster = settled(4, 3);
    change(&mut cluster, 3, AdminRequest::Transfer(uuid_of(2))).unwrap();
    assert!(cluster.leads(2));
    cluster.with(1, |node| node.set_rank(ELECTION, None)).unwrap();
    cluster.run_for(LEASE);
    for (to, cause) in [(1, "declines to lead"), (3, "only a voter can lead")] {
        let refusal = change(&mut cluster, 3, AdminRequest::Transfer(uuid_of(to))).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    assert!(cluster.leads(2) && cluster.leaders() == 2);
}

#[test]
fn a_transfer_goes_to_the_best_other_voter_and_stands_until_a_restart_or_a_new_rank() {
    let changes: [fn(&mut Cluster); 3] = [
        |cluster| cluster.restart_after(0, LEASE / 10),
        |cluster| cluster.with(0, |node| node.set_rank(ELECTION, Some(0))).unwrap(),
        |cluster| cluster.with(2, |node| node.set_rank(ELECTION, Some(9))).unwrap(),
    ];
    for apply in changes {
        let mut cluster = Cluster::group_with(1, 4, 3, |index, it| it.rank = [1, 3, 2, 4][index]);
        until_leader_is(&mut cluster, 0);
        cluster.run_for(LEASE * 2);
        change(&mut cluster, 3, AdminRequest::TransferFrom(uuid_of(0))).unwrap();
        cluster.run_for(LEASE * 30);
        assert!(cluster.leads(2));
        apply(&mut cluster);
        until_leader_is(&mut cluster, 0);
    }
    let refusal = change(&mut settled(2, 1), 1, AdminRequest::TransferFrom(uuid_of(0)));
    assert!(refusal.unwrap_err().to_string().contains("no other voter"));
}

#[test]
fn two_voters_that_decline_leave_the_lead_to_the_third() {
    let mut cluster = settled(3, 3);
    (0..2).for_each(|id| cluster.with(id, |node| node.set_rank(ELECTION, None)).unwrap());
    assert!(until_leader_is(&mut cluster, 2) < LEASE / 2);
    cluster.run_for(LEASE * 30);
    assert_eq!(cluster.leaders(), 2);
    cluster.with(1, |node| node.set_rank(ELECTION, Some(0))).unwrap();
    until_leader_is(&mut cluster, 1);
}

#[test]
fn a_voter_that_declines_passes_on_the_entries_that_only_it_has_and_never_leads() {
    let mut cluster = settled(3, 3);
    cluster.with(1, |node| node.set_rank(ELECTION, None)).unwrap();
    cluster.cut_both_ways(0, 2);
    cluster.write(0, "key", vec![1]).unwrap();
    cluster.run_for(LEASE / 10);
    cluster.crash(0);
    assert!(until_leader_is(&mut cluster, 2) < LEASE * 3);
    assert_eq!((cluster.serve(), cluster.leaders()), (2, 2));
    assert_eq!(cluster.read(2, "key"), Some(&[1][..]));
}

#[test]
fn a_member_with_a_long_lease_that_misses_the_announcement_still_finds_the_next_leader_soon() {
    let mut cluster = Cluster::group_with(1, 4, 3, |index, options| {
        options.lease *= if index == 3 { 30 } else { 1 };
    });
    cluster.elect();
    cluster.partition(&[3]);
    cluster.crash(0);
    cluster.run_for(LEASE * 5 / 2);
    cluster.network.mend();
    // The leader's unasked announcements would hide a slow search.
    cluster.filter(|from, to, _| (from, to) != (1, 3));
    cluster.step_until(LEASE * 3 / 4, |cluster| cluster.agreed_leader().is_some());
}

#[test]
fn a_voter_whose_first_acknowledgement_was_lost_can_still_take_over() {
    let mut cluster = settled(3, 3);
    cluster
        .filter(|_, _, message| !matches!(message, Message::AppendResponse(it) if it.serial > 0));
    cluster.write(0, "key", vec![1]).unwrap();
    cluster.run_for(LEASE);
    cluster.network.filter = None;
    change(&mut cluster, 0, AdminRequest::Transfer(uuid_of(1))).unwrap();
}

#[test]
fn a_member_that_cannot_reach_the_leader_goes_through_a_voter() {
    for (from, to) in [(&[0][..], &[3][..]), (&[3], &[0]), (&[0, 3], &[3, 0])] {
        let mut cluster = settled(4, 3);
        from.iter().zip(to).for_each(|(&from, &to)| cluster.cut(from, to));
        change(&mut cluster, 3, AdminRequest::Remove(uuid_of(1))).unwrap();
        cluster.network.mend();
        cluster.run_for(LEASE * 4);
        cluster.network.recording = Some(Vec::new());
        cluster.run_for(LEASE * 2);
        let sent = cluster.network.recording.take().unwrap();
        let mut messages = sent.iter().filter_map(election_message).filter_map(Message::decode);
        assert!(!messages.any(|(.., message)| matches!(message, Message::Forward { .. })));
    }
}

#[test]
fn damaged_messages_crash_nobody() {
    for seed in seeds(50) {
        let mut cluster = Cluster::group(seed, 4, if seed % 5 == 0 { 0 } else { 3 });
        cluster.network.recording = Some(Vec::new());
        cluster.elect();
        let sent = cluster.network.recording.take().unwrap();
        let id = |addr| (0..4).find(|&id| Cluster::addr(id) == addr).unwrap();
        let captured: Vec<_> = sent
            .iter()
            .filter_map(|it| Some((id(it.from), id(it.to), election_message(it)?.to_vec())))
            .collect();
        let mut accepted = 0;
        for (from, to, mut bytes) in captured.iter().cycle().take(2000).cloned() {
            let at = cluster.rng().random_range(0..bytes.len());
            bytes[at] = cluster.rng().random();
            let Some((.., message)) = Message::decode(&bytes) else { continue };
            let from = cluster.node(from).io.me();
            // Nothing is flushed or checked, since forged messages may break any promise.
            let (election, mut cx) = cluster.node_mut(to).unwrap().election_mut(ELECTION);
            election.handle_message(&mut cx, (from, election.group()), message);
            while election.poll_output().is_some() {}
            accepted += 1;
        }
        assert!(accepted > 0);
    }
}

#[test]
fn members_whose_leases_differ_keep_their_leader_and_can_all_take_over() {
    for seed in seeds(30) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut cluster = Cluster::group_with(seed, 5, 3, |_, options| {
            options.lease = *[LEASE / 15, LEASE, LEASE * 3].choose(&mut rng).unwrap();
        });
        cluster.run_for(LEASE * 20);
        change(&mut cluster, 4, AdminRequest::Add(uuid_of(3))).unwrap();
        cluster.run_for(LEASE);
        cluster.with(0, |node| node.resign(ELECTION)).unwrap();
        assert!(until_leader_is(&mut cluster, 1) < LEASE / 50);
        until_leader_is(&mut cluster, 0);
        cluster.elect();
        let limit = cluster.now() + LEASE * 20;
        while cluster.step(limit).is_some() {
            assert_eq!(cluster.agreed_leader(), Some(0));
        }
    }
}

#[test]
fn a_client_that_asks_for_a_transfer_learns_of_the_new_leader_soon_after_the_notice() {
    let mut cluster = Cluster::group(1, 3, 3);
    let client = cluster.add_client_to_group();
    assert_eq!(cluster.elect(), 0);
    cluster.run_for(LEASE);
    let request = cluster.with(client, |node| node.transfer(ELECTION, uuid_of(2), LEASE)).unwrap();
    cluster.step_until(LEASE / 10, |it| !it.node(client).io.events.requests.is_running(request));
    assert!(
        cluster.with(client, |node| node.take_result(request)).unwrap().is_ok() && cluster.leads(2)
    );
}
