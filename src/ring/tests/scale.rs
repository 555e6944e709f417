//! What grows with the number of members and rings, and what must not.

use std::time::Duration;

use super::hosts::{Hosts, MOMENT, PATIENCE};
use super::probe::PROBE;
use crate::ring::{LeaveMode, Request};
use crate::sim::LEASE;

impl Hosts {
    fn messages_during(&mut self, work: impl FnOnce(&mut Hosts)) -> usize {
        let sent =
            || PROBE.with_borrow(|probe| probe.members.iter().map(|it| it.sent).sum::<usize>());
        let before = sent();
        work(self);
        sent() - before
    }
}

#[test]
fn a_locks_latency_does_not_grow_with_the_number_of_idle_members() {
    let slowest_lock = |members: usize| {
        let mut hosts = Hosts::formed(1, members);
        hosts.cluster.network.delay = Duration::from_millis(1)..=Duration::from_millis(1);
        // Each member takes the token once, which leaves the longest possible trail.
        (0..members).for_each(|member| assert_eq!(hosts.ticket(member), member as u64));
        let fence = hosts.lock(0);
        hosts.unlock(0, 0, fence);
        let waits = [1, 2, 3, 1].map(|member| {
            hosts.run_for(LEASE / 10);
            let start = hosts.cluster.now();
            let fence = hosts.lock(member);
            hosts.unlock(member, 0, fence);
            hosts.cluster.now() - start
        });
        waits.into_iter().max().unwrap()
    };
    let three_messages = Duration::from_millis(3);
    assert_eq!([slowest_lock(5), slowest_lock(256)], [three_messages; 2]);
}

#[test]
fn all_of_256_members_are_served_when_they_ask_at_once() {
    let mut hosts = Hosts::formed(2, 256);
    let ids: Vec<u64> = (0..256).map(|i| hosts.ask(i, 0, Request::Tickets(1), LEASE)).collect();
    assert_eq!(ids.into_iter().map(|id| hosts.number(id)).max(), Some(255));
}

#[test]
fn a_thousand_idle_rings_send_no_more_than_one() {
    let mut hosts = Hosts::formed(1, 3);
    hosts.checks = false;
    hosts.run_for(LEASE);
    let one = hosts.messages_during(|hosts| hosts.run_for(LEASE * 10));
    for member in 0..3 {
        (1..1000).for_each(|ring| hosts.open(member, ring));
    }
    for member in 0..3 {
        let ask = |ring| hosts.ask(member, ring, Request::Tickets(1), PATIENCE);
        for id in (0..1000).map(ask).collect::<Vec<_>>() {
            assert_eq!(hosts.number(id), member as u64);
        }
    }
    hosts.run_for(LEASE);
    assert_eq!(hosts.messages_during(|hosts| hosts.run_for(LEASE * 10)), one);
}

#[test]
fn a_steady_stream_of_tickets_never_waits_for_a_disk() {
    let mut hosts = Hosts::formed(1, 3);
    hosts.ticket(1);
    for _ in 0..20_000 {
        let id = hosts.ask(1, 0, Request::Tickets(5), Duration::ZERO);
        hosts.number(id);
        hosts.run_for(Duration::from_micros(100));
    }
}

#[test]
fn tickets_that_members_take_in_turn_never_wait_for_a_slow_disk() {
    let mut hosts = Hosts::formed(1, 3);
    hosts.ticket(0);
    let sync_time = Duration::from_millis(10);
    (0..3).for_each(|voter| hosts.cluster.disk(voter).sync_time = sync_time..=sync_time);
    for turn in 1..3000 {
        let id = hosts.ask(turn % 3, 0, Request::Tickets(1), Duration::from_millis(5));
        assert_eq!(hosts.number(id), turn as u64);
    }
}

#[test]
fn members_that_lock_in_a_loop_send_little_but_the_token_which_rests_when_they_stop() {
    let mut hosts = Hosts::formed(1, 3);
    (0..3).for_each(|member| _ = hosts.ask(member, 0, Request::Lock, PATIENCE));
    let hand_over = |hosts: &mut Hosts, asks_again: bool| {
        hosts.run_until(|hosts| !hosts.fresh_grants.is_empty());
        let (member, ring, fence) = hosts.fresh_grants.remove(0);
        hosts.run_for(Duration::from_millis(1));
        hosts.unlock(member, ring, fence);
        asks_again.then(|| hosts.ask(member, ring, Request::Lock, PATIENCE));
    };
    let busy = hosts.messages_during(|hosts| (0..300).for_each(|_| hand_over(hosts, true)));
    assert!((300..500).contains(&busy), "{busy}");
    (0..3).for_each(|_| hand_over(&mut hosts, false));
    hosts.run_for(LEASE);
    let renewals = 2 * 2 * 5;
    assert!(hosts.messages_during(|hosts| hosts.run_for(LEASE)) <= renewals + 2);
}

#[test]
fn a_join_and_a_leave_cost_bytes_in_proportion_to_the_ring() {
    let bytes_per_member = |members: usize| {
        let mut hosts = Hosts::unstarted(1, members);
        hosts.absent.insert(3);
        hosts.form();
        hosts.ticket(1);
        hosts.run_for(LEASE);
        let before = hosts.cluster.network.sent.bytes;
        hosts.open(3, 0);
        assert_eq!(hosts.ticket(3), 1);
        hosts.close(3, 0, LeaveMode::Graceful);
        hosts.run_for(MOMENT);
        assert_eq!(hosts.view(1).unwrap().members.len(), members - 1);
        (hosts.cluster.network.sent.bytes - before) / members as u64
    };
    let (few, many) = (bytes_per_member(20), bytes_per_member(160));
    assert!(many < few + few / 2, "{few} bytes for each of 20 members, and {many} for 160");
}

#[test]
fn a_fresh_name_costs_seven_messages_and_one_sync() {
    const NAMES: usize = 200;
    let mut hosts = Hosts::idle(1, 4);
    let syncs = |hosts: &Hosts| hosts.cluster.election(0).disk_use().syncs;
    let before = syncs(&hosts);
    let messages = hosts.messages_during(|hosts| {
        for ring in 0..NAMES {
            let fence = hosts.lock_by_name(3, ring);
            hosts.unlock(3, ring, fence);
        }
    });
    let syncs = syncs(&hosts) - before;
    assert!(messages <= 7 * NAMES && syncs <= NAMES as u64 + 5, "{messages} and {syncs}");
}
