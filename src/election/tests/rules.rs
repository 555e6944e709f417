//! Each safety rule is needed: with it switched off, the simulator's checks fail.

use std::time::Duration;

use super::faults::suffer;
use crate::election::Message;
use crate::election::sim::{Conditions, LEASE, World, first_failure};
use crate::safety;

const MOMENT: Duration = Duration::from_millis(20);

#[track_caller]
fn assert_unsafe(rule: &'static str, seeds: std::ops::Range<u64>, scenario: impl Fn(u64)) {
    let failure = safety::without(rule, || first_failure(seeds, &scenario));
    let (seed, text) = failure.unwrap_or_else(|| panic!("nothing fails without {rule:?}"));
    assert!(text.starts_with("unsafe"), "without {rule:?}: {text}");
    println!("seed {seed} fails without {rule:?}");
    scenario(seed);
}

#[test]
fn random_faults_find_the_absence_of_a_rule() {
    // Each search starts near a seed that is known to fail, to keep the test quick.
    for (rule, first) in [
        ("a term is granted once", 0),
        ("a candidate has the newest record", 0),
        ("a voter waits out its lease", 0),
        ("a lease outlives a restart", 0),
        ("a lease counts from the request", 0),
        ("a write is saved before the answer", 0),
        ("a leader first rewrites the record", 800),
        ("a voter change completes before the next", 900),
        ("a blank voter learns the record", 0),
    ] {
        assert_unsafe(rule, first..100_000, |seed| drop(suffer(seed)));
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
        Message::Renew { .. } => senders.contains(&from),
        Message::Election { .. } | Message::Poll(_) | Message::Report(_) => false,
        _ => true,
    });
}

#[test]
fn a_voter_must_refuse_an_older_term() {
    assert_unsafe("an older term is refused", 0..1, |seed| {
        let mut world = idle_voters(seed);
        pass_renewals_of(&mut world, &[]);
        world.stand(0);
        world.run_for(MOMENT);
        world.cut(0, 1);
        world.stand(1);
        world.run_for(MOMENT);
        pass_renewals_of(&mut world, &[0]);
        world.run_for(LEASE / 4);
        pass_renewals_of(&mut world, &[1]);
        world.run_for(LEASE);
    });
}

#[test]
fn a_voter_must_save_a_term_before_it_answers() {
    assert_unsafe("a term is saved before the answer", 0..1, |seed| {
        let mut world = idle_voters(seed);
        pass_renewals_of(&mut world, &[]);
        world.cut(0, 1);
        world.stand(0);
        world.conditions.save_time = (LEASE, LEASE);
        world.run_for(MOMENT);
        world.conditions = Conditions::CALM;
        world.restart_after(2, Duration::ZERO);
        world.cut(0, 2);
        world.run_for(LEASE + MOMENT);
        world.stand(1);
        world.run_for(MOMENT);
        world.cuts.clear();
        world.cut(0, 1);
        pass_renewals_of(&mut world, &[0, 1]);
        world.run_for(LEASE);
    });
}

#[test]
fn a_blank_voter_must_wait_out_a_lease() {
    assert_unsafe("a blank voter waits out a lease", 0..1, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        assert_eq!(world.agree(), 0);
        world.cut(0, 1);
        world.run_for(LEASE * 2);
        world.filter = Box::new(|from, _, m| from != 0 || !matches!(m, Message::Renew { .. }));
        world.hosts[2].disk = None;
        world.restart_after(2, Duration::ZERO);
        world.run_for(LEASE * 2);
    });
}

#[test]
fn a_voter_must_allow_for_a_slower_clock() {
    assert_unsafe("a grantor allows for drift", 0..20, |seed| {
        let mut world: World = World::new(seed, 3, 3);
        (world.hosts[1].drift, world.hosts[2].drift) = (9_999, 9_999);
        world.conditions.save_time = (LEASE / 10_000, LEASE / 10_000);
        assert_eq!(world.agree(), 0);
        world.isolate(&[0]);
        let lease_ends = world.hosts[0].true_time(world.election(0).lease_until());
        world.run_for(lease_ends - world.now - LEASE / 200);
        world.stand(1);
        world.run_for(LEASE);
    });
}
