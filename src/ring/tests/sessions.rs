//! How long a lock lasts without a leader, and how long it waits for a member that is gone.

use std::time::Duration;

use super::hosts::{Hosts, MOMENT, PATIENCE, TTL};
use super::probe;
use crate::ElectionOptions;
use crate::base::safety::Rule;
use crate::ring::message::ToMember;
use crate::ring::record::tests::{RING_RECORD_V1, SHARED_RECORD_V1};
use crate::ring::store::SHARED;
use crate::ring::{LeaveMode, Message, Request};
use crate::sim::{Cluster, LEASE, assert_rule_is_needed, seeds};

fn formed_with(seed: u64, members: usize, adjust: impl Fn(usize, &mut ElectionOptions)) -> Hosts {
    let cluster = Cluster::group_with(seed, members, 3, |member, options| {
        options.preempt_after = None;
        adjust(member, options);
    });
    let mut hosts = Hosts::new(cluster, 1000);
    hosts.form();
    hosts
}

/// How long `serve` takes after a crash at a random moment.
fn wait_after_crash(
    hosts: &mut Hosts,
    victim: usize,
    serve: fn(&mut Hosts, usize) -> u64,
) -> Duration {
    let span = hosts.cluster.random_span(LEASE..=LEASE * 2);
    hosts.run_for(span);
    let crashed_at = hosts.cluster.now();
    hosts.cluster.crash(victim);
    serve(hosts, 2);
    hosts.cluster.now() - crashed_at
}

#[test]
fn a_crashed_holder_blocks_its_lock_for_its_own_ttl_whether_or_not_it_led() {
    for seed in seeds(20) {
        for (holder, ttl) in [(3, None), (0, None), (3, Some(LEASE / 2)), (0, Some(LEASE * 8))] {
            let mut hosts = formed_with(seed, 4, |member, options| {
                options.session_ttl = ttl.filter(|_| member == holder);
            });
            hosts.lock(holder);
            let (waited, ttl) =
                (wait_after_crash(&mut hosts, holder, Hosts::lock), ttl.unwrap_or(TTL));
            assert!((0.75..1.05).contains(&waited.div_duration_f64(ttl)), "{waited:?} of {ttl:?}");
        }
    }
}

#[test]
fn a_ring_that_only_issues_tickets_recovers_in_about_one_lease() {
    for seed in seeds(20) {
        for holder in [3, 0] {
            let mut hosts = Hosts::formed(seed, 4);
            hosts.ticket(holder);
            let waited = wait_after_crash(&mut hosts, holder, Hosts::ticket);
            assert!(waited < LEASE * 13 / 10, "{waited:?} after {holder} crashed");
        }
    }
}

#[test]
fn a_holder_with_a_long_lease_of_its_own_repeats_a_lost_renewal_in_time() {
    let mut hosts = formed_with(1, 4, |member, options| {
        if member == 3 {
            (options.lease, options.session_ttl) = (LEASE * 30, Some(LEASE));
        }
    });
    let fence = hosts.lock(3);
    hosts.cluster.partition(&[3]);
    hosts.run_for(LEASE / 3);
    hosts.cluster.network.mend();
    hosts.run_for(LEASE * 2);
    assert!(hosts.holds(3, fence));
}

#[test]
fn a_member_that_quits_frees_its_session_and_its_lock_at_once_even_under_a_new_leader() {
    let mut hosts = Hosts::idle(1, 4);
    hosts.lock_by_name(3, 0);
    hosts.resign();
    hosts.run_for(LEASE);
    let leader = hosts.cluster.leader().unwrap();
    let sessions = |hosts: &Hosts| probe::rings(&hosts.cluster, leader).unwrap().usage().sessions;
    assert_eq!(sessions(&hosts), 1);
    hosts.withhold(3, |message| matches!(message, Message::ToLeader(..)));
    hosts.cluster.quit(3);
    hosts.run_for(MOMENT);
    assert_eq!(sessions(&hosts), 0);
    let id = hosts.ask_by_name(2, 0, MOMENT);
    hosts.number(id);
}

#[test]
fn a_leader_that_quits_frees_the_lock_that_it_alone_used() {
    let mut hosts = Hosts::idle(1, 3);
    let fence = hosts.lock_by_name(0, 0);
    hosts.cluster.quit(0);
    let id = hosts.ask_by_name(2, 0, LEASE);
    assert_eq!(hosts.number(id), fence + 1);
}

#[test]
fn a_ring_as_0_1_0_saved_it_waits_out_that_releases_lease_and_goes_on_at_its_ceilings() {
    let entries = [("a", RING_RECORD_V1), (SHARED, SHARED_RECORD_V1)];
    let mut hosts =
        Hosts::with_entries(&entries.map(|(name, it)| (name, hex::decode(it).unwrap())));
    let start = hosts.cluster.now();
    hosts.open(2, 0);
    assert_eq!(hosts.ticket(2), 3000);
    assert!(hosts.cluster.now() - start > Duration::from_millis(1500));
    hosts.close(2, 0, LeaveMode::Immediate);
    assert_eq!(hosts.lock_by_name(1, 0), 4000);
}

#[test]
fn a_leader_with_a_longer_lease_gives_no_longer_grace_than_its_successor_will_wait_out() {
    assert_rule_is_needed(Rule::GraceIsFixed, 0..10, |seed| {
        let mut hosts = formed_with(seed, 5, |member, options| {
            options.lease = if member == 1 { LEASE * 4 } else { LEASE };
        });
        hosts.lock(3);
        hosts.resign();
        hosts.run_for(LEASE * 2);
        assert_eq!(hosts.cluster.leader(), Some(1));
        hosts.cluster.partition(&[1, 3]);
        hosts.lock(4);
    });
}

#[test]
fn a_leader_whose_clock_is_fast_still_waits_out_a_holder_that_is_cut_off() {
    assert_rule_is_needed(Rule::AllowForDrift, 0..10, |seed| {
        let mut hosts = Hosts::formed(seed, 4);
        hosts.cluster.set_drift(0, 0.0099);
        hosts.lock(3);
        hosts.run_for(LEASE);
        hosts.cluster.partition(&[3]);
        hosts.lock(2);
    });
}

#[test]
fn a_view_that_the_leader_gave_up_on_is_not_used_under_a_later_grant() {
    fn installs(message: &Message) -> bool {
        use ToMember::{Token, View, ViewDelta};
        matches!(message, Message::ToMember(_, View(_) | ViewDelta(_) | Token(_)))
    }
    assert_rule_is_needed(Rule::RefuseViewsBeforeLease, 0..5, |seed| {
        let mut hosts = Hosts::unstarted(seed, 4);
        hosts.absent.extend([1, 2]);
        hosts.checks = false;
        hosts.run_for(LEASE * 2);
        hosts.ticket(0);
        // Member 3 asks for a new short lease and is given the token, but hears of neither.
        hosts.withhold(0, |message| installs(message) || matches!(message, Message::Lease { .. }));
        hosts.run_for(LEASE * 3 / 2);
        hosts.cluster.partition(&[3]);
        let earlier = hosts.ticket(0);
        hosts.withhold(0, installs);
        hosts.withhold(3, |message| matches!(message, Message::ToLeader(..)));
        hosts.cluster.network.mend();
        hosts.run_for(LEASE / 2);
        let id = hosts.ask(3, 0, Request::Tickets(1), PATIENCE);
        hosts.release(0);
        hosts.run_for(MOMENT);
        hosts.release(3);
        let later = hosts.number(id);
        assert!(later > earlier, "unsafe: ticket {later} follows {earlier}");
    });
}

#[test]
fn a_member_that_reaches_every_voter_but_the_leader_locks_and_keeps_its_lock() {
    let mut hosts = formed_with(1, 4, |_, _| {});
    hosts.cluster.cut_both_ways(0, 3);
    let first = hosts.ticket(0);
    assert_eq!(hosts.ticket(3), first + 1);
    let fence = hosts.lock(3);
    hosts.run_for(TTL * 3);
    assert_eq!(hosts.unlock(3, 0, fence), Some(true));
}
