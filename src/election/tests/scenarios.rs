//! What users rely on, one story each.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::election::sim::{LEASE, World, for_each_seed, uuid_of};
use crate::election::{Algorithm, ConfChange, Failure, Message, Voters};
use crate::limits::{MAX_RECORD_KEYS, MAX_RECORD_VALUE};
use crate::{Error, Uuid};

const BOTH: [Algorithm; 2] = [Algorithm::Bully, Algorithm::Ring];

fn settled(members: usize, voters: usize) -> World {
    let mut world = World::new(1, members, voters);
    assert_eq!(world.agree(), 0);
    world.run_for(LEASE * 2);
    world
}

fn vacancy(world: &World, index: usize) -> String {
    world.election(index).vacancy(world.hosts[index].clock(world.now)).unwrap()
}

fn until_leader_is(world: &mut World, index: usize) -> Duration {
    world.run_until(LEASE * 20, |world| world.leads(index))
}

fn change(world: &mut World, asker: usize, change: ConfChange) -> Result<(), Failure> {
    world.act(asker, |process, cx| {
        process.election.change_voters(cx, crate::RequestId(1), change, LEASE * 5)
    });
    let has_ended = |w: &World| !w.hosts[asker].process.as_ref().unwrap().changed.is_empty();
    world.run_until(LEASE * 6, has_ended);
    world.hosts[asker].process.as_mut().unwrap().changed.remove(0).1
}

#[test]
fn the_best_survivor_replaces_a_crashed_leader_within_1_2_leases() {
    for algorithm in BOTH {
        for_each_seed(100, |seed| {
            let mut world: World = World::with_options(seed, 5, 5, |index, options| {
                (options.algorithm, options.rank) = (algorithm, [3, 2, 4, 1, 5][index]);
            });
            until_leader_is(&mut world, 3);
            let phase = LEASE.mul_f64(world.rng.random());
            world.run_for(LEASE * 2 + phase);
            world.crash(3);
            assert!(until_leader_is(&mut world, 1) < LEASE * 12 / 10);
        });
    }
}

#[test]
fn a_thousand_followers_learn_of_a_new_leader_within_a_tenth_of_a_lease() {
    let mut world: World = World::with_options(1, 1003, 3, |index, options| {
        options.state_dir.take_if(|_| index >= 3);
    });
    let old = world.agree();
    world.crash(old);
    world.run_until(LEASE * 2, |world| world.leader().is_some());
    let delay = world.run_until(LEASE / 10, |world| world.agreed_leader().is_some());
    println!("1,000 followers knew after {delay:?}");
}

#[test]
fn an_election_takes_few_messages() {
    for (algorithm, voters) in BOTH.into_iter().flat_map(|a| [3, 5, 9].map(|count| (a, count))) {
        let counts = Rc::new([Cell::new(0), Cell::new(0)]);
        for seed in 0..20 {
            let mut world: World =
                World::with_options(seed, voters, voters, |_, o| o.algorithm = algorithm);
            let old = world.agree();
            world.run_for(LEASE * 2);
            world.crash(old);
            let counts = counts.clone();
            world.filter = Box::new(move |_, _, message| {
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
                counts[usize::from(is_nomination)].update(|count| count + 1);
                true
            });
            world.run_until(LEASE * 2, |w| w.agreed_leader().is_some());
        }
        let [other, nomination] = [0, 1].map(|kind| counts[kind].get() / 20);
        println!("{algorithm:?}, {voters} voters: {nomination} to nominate, {other} others");
        assert!(nomination <= 4 * voters * voters);
    }
}

#[test]
fn resigning_hands_over_in_two_saves_and_a_few_round_trips() {
    let mut world = settled(3, 3);
    world.act(0, |process, cx| process.election.resign(cx).unwrap());
    assert!(!world.leads(0));
    assert!(until_leader_is(&mut world, 1) < Duration::from_millis(10));
    let again = world.act(0, |process, cx| process.election.resign(cx));
    assert!(matches!(again, Some(Err(Error::NotLeader))));
}

#[test]
fn one_that_resigned_abstains_until_another_has_led() {
    let mut world = settled(2, 2);
    world.act(1, |process, cx| process.election.set_stalled(cx, true));
    world.act(0, |process, cx| process.election.resign(cx).unwrap());
    world.run_for(LEASE * 30);
    assert!(vacancy(&world, 0).contains("has resigned"));
    world.act(1, |process, cx| process.election.set_stalled(cx, false));
    until_leader_is(&mut world, 1);
    until_leader_is(&mut world, 0);
}

#[test]
fn a_cut_link_or_a_returning_voter_disturbs_no_leader() {
    let mut world = settled(3, 3);
    world.cut(0, 1);
    world.run_for(LEASE * 10);
    assert_eq!(world.agreed_leader(), Some(0), "the third voter passes the news on");
    world.isolate(&[1]);
    world.run_for(LEASE * 10);
    world.heal();
    world.run_for(LEASE * 10);
    assert_eq!(world.leaders.len(), 1);
}

#[test]
fn a_best_voter_that_reaches_no_majority_blocks_nobody() {
    for algorithm in BOTH {
        let mut world: World = World::with_options(1, 5, 5, |_, o| o.algorithm = algorithm);
        until_leader_is(&mut world, 0);
        (2..5).for_each(|other| world.cut(0, other));
        world.run_until(LEASE * 4, |world| world.leader().is_some_and(|leader| leader != 0));
        world.run_for(LEASE * 15);
        let changes = world.leaders.len();
        world.run_for(LEASE * 60);
        assert_eq!(world.leaders.len(), changes);
    }
}

#[test]
fn a_flapping_best_voter_causes_one_change_and_returns_when_steady() {
    let mut world = settled(3, 3);
    for _ in 0..10 {
        world.restart_after(0, LEASE * 2);
        world.run_for(LEASE * 8);
    }
    assert_eq!(world.leaders.len(), 2);
    assert!(until_leader_is(&mut world, 0) > LEASE * 3);
}

#[test]
fn without_preemption_the_sitting_leader_stays() {
    for voters in [3, 0] {
        let mut world: World = World::with_options(1, 3, voters, |_, o| o.preempt_after = None);
        let best = world.agree();
        world.restart_after(best, LEASE * 2);
        world.run_for(LEASE * 60);
        assert_eq!((best, world.agreed_leader(), world.leaders.len()), (0, Some(1), 2));
    }
}

#[test]
fn without_voters_each_side_of_a_partition_has_a_leader() {
    let mut world = settled(4, 0);
    world.isolate(&[2, 3]);
    world.run_for(LEASE * 2);
    assert_eq!([0, 1, 2, 3].map(|index| world.leads(index)), [true, false, true, false]);
}

#[test]
fn every_member_says_which_voters_are_missing() {
    let mut world: World = World::new(1, 4, 3);
    world.step(world.now);
    world.isolate(&[2]);
    world.run_for(LEASE * 3);
    let first =
        format!("the first term needs every voter, and these do not answer: {}", uuid_of(2));
    assert_eq!([vacancy(&world, 0), vacancy(&world, 3)], [first.clone(), first]);
    world.heal();
    world.agree();
    world.isolate(&[1, 2]);
    world.run_for(LEASE * 3);
    let later = format!("2 of 3 voters are needed, and these do not answer: {}", uuid_of(1));
    assert!(vacancy(&world, 0).starts_with(&later) && vacancy(&world, 3).starts_with(&later));
}

/// Three members, of which so many vote, and a fourth that is given no list.
fn with_learner(voters: usize) -> World {
    World::with_options(1, 4, voters, |index, options| {
        if index == 3 {
            (options.voters, options.state_dir, options.rank) = (Voters::Learn, None, 0);
        }
    })
}

#[test]
fn a_member_without_a_list_learns_why_there_is_no_leader() {
    let mut world = with_learner(3);
    world.isolate(&[2]);
    world.run_for(LEASE * 3);
    assert_eq!(vacancy(&world, 3), vacancy(&world, 0));
}

#[test]
fn a_member_without_a_list_follows_and_never_leads() {
    for voters in [3, 0] {
        let mut world = with_learner(voters);
        world.agree();
        world.isolate(&[3]);
        world.run_for(LEASE * 5);
        assert_eq!(vacancy(&world, 3).contains("2 of 3 voters are needed"), voters == 3);
    }
}

#[test]
fn voters_with_different_lists_found_nothing() {
    let mut world: World = World::with_options(1, 3, 3, |index, options| {
        if index == 2 {
            options.voters = Voters::List(vec![uuid_of(1), uuid_of(2)]);
        }
    });
    world.run_for(LEASE * 5);
    assert!(vacancy(&world, 0).ends_with(&format!("another list of voters: {}", uuid_of(2))));
}

#[test]
fn a_failing_disk_is_reported_and_retried() {
    let mut world: World = World::new(1, 1, 1);
    world.conditions.save_failure = 1.0;
    world.run_for(LEASE * 5);
    assert_eq!(vacancy(&world, 0), "this voter cannot save its record: disk full");
    world.heal();
    world.agree();
}

#[test]
fn every_voter_can_be_replaced_from_a_member_that_does_not_vote() {
    let mut world = settled(7, 3);
    for old in 0..3 {
        change(&mut world, 6, ConfChange::Add(uuid_of(old + 3))).unwrap();
        change(&mut world, 6, ConfChange::Remove(uuid_of(old))).unwrap();
    }
    (0..3).for_each(|index| world.crash(index));
    (3..7).for_each(|index| world.restart_after(index, LEASE));
    world.run_for(LEASE * 2);
    world.agree();
    assert_eq!(world.election(6).voters(), [3, 4, 5].map(uuid_of));
}

#[test]
fn a_change_that_would_stop_the_cluster_is_not_made() {
    let mut world = settled(1, 1);
    let absent = Uuid::from_u128(9);
    let Err(Failure::TimedOut(cause)) = change(&mut world, 0, ConfChange::Add(absent)) else {
        panic!("an absent voter was added");
    };
    assert!(cause.starts_with(&format!("{absent} must be running")), "{cause}");
    let last = change(&mut world, 0, ConfChange::Remove(uuid_of(0)));
    assert_eq!(last, Err(Failure::Refused("the last voter cannot be removed".into())));
    assert!(world.leads(0) && world.leaders.len() == 1);
}

#[test]
fn two_lost_disks_and_a_lost_voter_need_recovery() {
    let mut world = settled(3, 3);
    (0..3).for_each(|index| world.crash(index));
    world.hosts[1].disk = None;
    (1..3).for_each(|index| world.start(index));
    world.run_for(LEASE * 10);
    assert!(vacancy(&world, 2).contains("must learn the record"));
    world.crash(2);
    world.hosts[2].disk.as_mut().unwrap().recover(&[uuid_of(2)]);
    world.start(2);
    assert_eq!(world.agree(), 2);
    change(&mut world, 1, ConfChange::Add(uuid_of(1))).unwrap();
}

#[test]
fn a_full_record_reaches_a_blank_voter_that_then_leads() {
    let mut world = settled(3, 3);
    world.act(0, |process, _| {
        let election = &mut process.election;
        election.write("0", vec![1; MAX_RECORD_VALUE - 1]).unwrap();
        assert!(election.write("0", vec![1; MAX_RECORD_VALUE]).is_err());
        (1..MAX_RECORD_KEYS).for_each(|n| drop(election.write(&n.to_string(), vec![2; 300])));
        assert!(matches!(election.write("more", vec![]), Err(Error::Full { .. })));
    });
    world.hosts[1].disk = None;
    world.restart_after(1, Duration::ZERO);
    world.run_for(LEASE * 3);
    world.crash(0);
    until_leader_is(&mut world, 1);
    assert_eq!(world.election(1).keys().count(), MAX_RECORD_KEYS);
    assert_eq!(world.election(1).read("4095"), Some(&[2; 300][..]));
}

#[test]
fn damaged_messages_crash_nobody() {
    for_each_seed(50, |seed| {
        let mut world: World = World::new(seed, 4, if seed % 5 == 0 { 0 } else { 3 });
        let sent = Rc::new(std::cell::RefCell::new(Vec::new()));
        let log = sent.clone();
        world.filter = Box::new(move |from, to, message| {
            log.borrow_mut().push((from, to, message.encode("default", None)));
            true
        });
        world.agree();
        let captured = sent.take();
        let mut accepted = 0;
        for (from, to, mut bytes) in captured.iter().cycle().take(2000).cloned() {
            let at = world.rng.random_range(0..bytes.len());
            bytes[at] = world.rng.random();
            let Some((.., message)) = Message::decode(&bytes) else { continue };
            let from = world.hosts[from].process.as_ref().unwrap().me;
            let mut election = world.election(to).clone();
            let from = (from, election.group());
            world.act(to, |_, cx| election.handle_message(cx, from, message));
            accepted += 1;
        }
        assert!(accepted > 0);
    });
}

#[test]
fn members_whose_leases_differ_keep_their_leader_and_can_all_take_over() {
    for_each_seed(30, |seed| {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut world: World = World::with_options(seed, 5, 3, |_, options| {
            options.lease = *[LEASE / 15, LEASE, LEASE * 3].choose(&mut rng).unwrap();
        });
        world.run_for(LEASE * 20);
        change(&mut world, 4, ConfChange::Add(uuid_of(3))).unwrap();
        world.run_for(LEASE);
        world.act(0, |process, cx| process.election.resign(cx).unwrap());
        assert!(until_leader_is(&mut world, 1) < LEASE / 50);
        until_leader_is(&mut world, 0);
        world.agree();
        let limit = world.now + LEASE * 20;
        while world.step(limit).is_some() {
            assert_eq!(world.agreed_leader(), Some(0));
        }
    });
}
