//! Each safety rule is needed: with it switched off, the simulator's checks fail.

use std::time::Duration;

use super::faults::suffer;
use crate::base::safety::{self, Rule};
use crate::election::sim::{Conditions, LEASE, World, first_failure, uuid_of};
use crate::election::{ConfChange, Message};

const MOMENT: Duration = Duration::from_millis(20);

#[track_caller]
fn assert_unsafe(rule: Rule, seeds: std::ops::Range<u64>, scenario: impl Fn(u64)) {
    let failure = safety::without(rule, || first_failure(seeds, &scenario));
    let (seed, text) = failure.unwrap_or_else(|| panic!("nothing fails without {rule:?}"));
    assert!(text.starts_with("unsafe"), "without {rule:?}: {text}");
    println!("seed {seed} fails without {rule:?}");
    scenario(seed);
}

#[test]
fn random_faults_find_the_absence_of_a_rule() {
    for rule in [
        Rule::OneVotePerTerm,
        Rule::UpToDateCheck,
        Rule::WaitOutLease,
        Rule::LeaseOutlivesRestart,
        Rule::SaveWriteFirst,
        Rule::RecoverRecord,
    ] {
        assert_unsafe(rule, 0..100_000, |seed| drop(suffer(seed)));
    }
}

/// Three voters with records and no leader, of which none stands unless it is told to.
fn idle_voters(seed: u64) -> World {
    let mut world = World::new(seed, 3, 3);
    world.agree();
    world.filter = Box::new(|_, _, _| false);
    world.run_for(LEASE * 3);
    world
}

/// Lets through no nomination, and the renewals of only these members.
fn pass_renewals_of(world: &mut World, senders: &'static [usize]) {
    world.filter = Box::new(move |from, _, message| match message {
        Message::LeaseRequest { .. } => senders.contains(&from),
        Message::Election { .. } | Message::StatusRequest(_) | Message::VoterStatus(_) => false,
        _ => true,
    });
}

#[test]
fn a_voter_must_refuse_an_older_term() {
    assert_unsafe(Rule::RefuseOlderTerm, 0..1, |seed| {
        let mut world = idle_voters(seed);
        pass_renewals_of(&mut world, &[]);
        world.campaign(0);
        world.run_for(MOMENT);
        world.cut(0, 1);
        world.campaign(1);
        world.run_for(MOMENT);
        pass_renewals_of(&mut world, &[0]);
        world.run_for(LEASE / 4);
        pass_renewals_of(&mut world, &[1]);
        world.run_for(LEASE);
    });
}

#[test]
fn a_voter_must_save_a_term_before_it_answers() {
    assert_unsafe(Rule::SaveTermFirst, 0..1, |seed| {
        let mut world = idle_voters(seed);
        pass_renewals_of(&mut world, &[]);
        world.cut(0, 1);
        world.campaign(0);
        world.conditions.save_time = (LEASE, LEASE);
        world.run_for(MOMENT);
        world.conditions = Conditions::CALM;
        world.restart_after(2, Duration::ZERO);
        world.cut(0, 2);
        world.run_for(LEASE + MOMENT);
        world.campaign(1);
        world.run_for(MOMENT);
        world.cuts.clear();
        world.cut(0, 1);
        pass_renewals_of(&mut world, &[0, 1]);
        world.run_for(LEASE);
    });
}

#[test]
fn a_leader_must_count_its_lease_from_the_request() {
    assert_unsafe(Rule::LeaseFromRequest, 0..1, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        assert_eq!(world.agree(), 0);
        world.run_for(LEASE * 2);
        // A write sends a renewal at once, and the grants wait for the end of the pause.
        world.act(0, |process, _| process.election.write("key", vec![]).unwrap());
        world.run_for(Duration::from_micros(50));
        world.pause(0, LEASE / 2);
        world.run_for(MOMENT);
        world.isolate(&[0]);
        world.run_for(LEASE * 2);
    });
}

#[test]
fn a_leader_must_first_rewrite_the_record() {
    assert_unsafe(Rule::CommitInOwnTerm, 0..1, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        assert_eq!(world.agree(), 0);
        world.run_for(LEASE * 2);
        // The write reaches only its author's disk, and its author wins the next term.
        world.filter = Box::new(|from, _, message| match message {
            Message::VoteRequest { .. } => from == 0,
            message => !matches!(message, Message::Chunk(_)),
        });
        world.act(0, |process, _| process.election.write("key", vec![1]).unwrap());
        world.run_for(MOMENT);
        world.restart_after(0, Duration::ZERO);
        world.run_for(LEASE * 4);
        let was_read = world.leads(0) && world.election(0).read("key").is_some();
        world.crash(0);
        world.run_for(MOMENT);
        world.filter = Box::new(|_, _, _| true);
        let next = world.agree();
        assert!(!was_read || world.election(next).read("key").is_some(), "unsafe: {next} lacks it");
    });
}

#[test]
fn a_voter_change_must_complete_before_the_next() {
    assert_unsafe(Rule::OneConfChange, 0..1, |seed| {
        let mut world: World = World::new(seed, 5, 3);
        assert_eq!(world.agree(), 0);
        world.run_for(LEASE * 2);
        // Voters 1 and 2 keep the list of three, of which they are a majority.
        world.filter = Box::new(|from, to, message| {
            !matches!((from, to, message), (0 | 3 | 4, 1 | 2, Message::Chunk(_)))
        });
        for joiner in [3, 4] {
            let change = ConfChange::Add(uuid_of(joiner));
            world.act(0, |process, cx| {
                process.election.change_voters(cx, crate::RequestId(1), change, LEASE * 3)
            });
            world.run_for(LEASE * 3);
        }
        world.isolate(&[1, 2]);
        world.run_for(LEASE * 3);
    });
}

#[test]
fn a_blank_voter_must_wait_out_a_lease() {
    assert_unsafe(Rule::RecoveryWaitsOutLease, 0..1, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        assert_eq!(world.agree(), 0);
        world.cut(0, 1);
        world.run_for(LEASE * 2);
        world.filter =
            Box::new(|from, _, m| from != 0 || !matches!(m, Message::LeaseRequest { .. }));
        world.hosts[2].disk = None;
        world.restart_after(2, Duration::ZERO);
        world.run_for(LEASE * 2);
    });
}

#[test]
fn a_vote_must_not_outlast_its_voters_lease() {
    assert_unsafe(Rule::VoteExpires, 0..1, |seed| {
        let mut world: World = World::with_options(seed, 5, 5, |index, options| {
            options.lease = if index == 0 { LEASE * 10 } else { LEASE };
        });
        world.run_for(LEASE * 12);
        world.filter = Box::new(|_, _, _| false);
        world.run_for(LEASE * 12);
        // Voter 1 votes for 0, forgets that, and votes for 2 in the same term.
        world.filter = Box::new(|from, to, message| match message {
            Message::StatusRequest(_) => from == 1,
            Message::VoterStatus(_) => to == 1,
            Message::Election { .. } | Message::LeaderQuery(_) | Message::LeaseRequest { .. } => {
                false
            }
            _ => true,
        });
        (2..5).for_each(|other| world.cut(0, other));
        world.campaign(0);
        world.run_for(MOMENT);
        world.cut(0, 1);
        world.hosts[1].disk = None;
        world.restart_after(1, Duration::ZERO);
        world.run_for(LEASE * 2);
        world.cut(2, 4);
        world.campaign(2);
        world.run_for(MOMENT);
        pass_renewals_of(&mut world, &[0, 2]);
        world.cuts.retain(|&(a, b)| ![1, 4].contains(&(a + b)));
        world.run_for(LEASE * 2);
    });
}

#[test]
fn a_voter_must_allow_for_a_slower_clock() {
    assert_unsafe(Rule::AllowForDrift, 0..20, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        (world.hosts[1].drift, world.hosts[2].drift) = (9_999, 9_999);
        world.conditions.save_time = (LEASE / 10_000, LEASE / 10_000);
        assert_eq!(world.agree(), 0);
        world.isolate(&[0]);
        let lease_ends = world.hosts[0].true_time(world.election(0).lease_until());
        world.run_for(lease_ends - world.now - LEASE / 200);
        world.campaign(1);
        world.run_for(LEASE);
    });
}
