//! What grows with the number of members and rings, and what must not.

use std::time::Duration;

use super::sim::{PATIENCE, Sim};
use crate::election::sim::LEASE;
use crate::ring::Request;

impl Sim {
    fn messages_during(&mut self, work: impl FnOnce(&mut Sim)) -> usize {
        let sent =
            |sim: &mut Sim| (0..sim.world.hosts.len()).map(|i| sim.member(i).sent).sum::<usize>();
        let before = sent(self);
        work(self);
        sent(self) - before
    }
}

#[test]
fn a_locks_latency_does_not_grow_with_the_number_of_idle_members() {
    let slowest_lock = |members: usize| {
        let mut sim = Sim::formed(1, members);
        sim.world.conditions.latency = (Duration::from_millis(1), Duration::from_millis(1));
        // Each member takes the token once, which leaves the longest possible trail.
        (0..members).for_each(|member| assert_eq!(sim.ticket(member), member as u64));
        let waits = [1, 2, 3, 1].map(|member| {
            sim.run_for(LEASE / 10);
            let start = sim.world.now;
            let fence = sim.lock(member);
            sim.unlock(member, 0, fence);
            sim.world.now - start
        });
        waits.into_iter().max().unwrap()
    };
    let three_messages = Duration::from_millis(3);
    assert_eq!([slowest_lock(5), slowest_lock(256)], [three_messages; 2]);
}

#[test]
fn all_of_256_members_are_served_when_they_ask_at_once() {
    let mut sim = Sim::formed(2, 256);
    let ids: Vec<u64> = (0..256).map(|i| sim.ask(i, 0, Request::Tickets(1), LEASE)).collect();
    assert_eq!(ids.into_iter().map(|id| sim.number(id)).max(), Some(255));
}

#[test]
fn a_thousand_idle_rings_send_no_more_than_one() {
    let mut sim = Sim::formed(1, 3);
    sim.checks = false;
    sim.run_for(LEASE);
    let one = sim.messages_during(|sim| sim.run_for(LEASE * 10));
    for member in 0..3 {
        sim.act(member, |rings, now| {
            (1..1000)
                .for_each(|ring| assert_eq!(rings.open(now, &ring.to_string()).unwrap(), ring));
        });
    }
    for member in 0..3 {
        let ask = |ring| sim.ask(member, ring, Request::Tickets(1), PATIENCE);
        for id in (0..1000).map(ask).collect::<Vec<_>>() {
            assert_eq!(sim.number(id), member as u64);
        }
    }
    sim.run_for(LEASE);
    assert_eq!(sim.messages_during(|sim| sim.run_for(LEASE * 10)), one);
}

#[test]
fn a_steady_stream_of_tickets_never_waits_for_a_disk() {
    let mut sim = Sim::formed(1, 3);
    sim.ticket(1);
    for _ in 0..20_000 {
        let id = sim.ask(1, 0, Request::Tickets(5), Duration::ZERO);
        sim.number(id);
        sim.run_for(Duration::from_micros(100));
    }
}

#[test]
fn tickets_that_members_take_in_turn_never_wait_for_a_slow_disk() {
    let mut sim = Sim::formed(1, 3);
    sim.ticket(0);
    sim.world.conditions.save_time = (Duration::from_millis(20), Duration::from_millis(20));
    for turn in 1..3000 {
        let id = sim.ask(turn % 3, 0, Request::Tickets(1), Duration::from_millis(5));
        assert_eq!(sim.number(id), turn as u64);
    }
}

#[test]
fn members_that_lock_in_a_loop_send_little_but_the_token_which_rests_when_they_stop() {
    let mut sim = Sim::formed(1, 3);
    (0..3).for_each(|member| _ = sim.ask(member, 0, Request::Lock, PATIENCE));
    let hand_over = |sim: &mut Sim, asks_again: bool| {
        sim.run_until(|sim| !sim.fresh_grants.is_empty());
        let (member, ring, fence) = sim.fresh_grants.remove(0);
        sim.run_for(Duration::from_millis(1));
        sim.unlock(member, ring, fence);
        asks_again.then(|| sim.ask(member, ring, Request::Lock, PATIENCE));
    };
    let busy = sim.messages_during(|sim| (0..300).for_each(|_| hand_over(sim, true)));
    assert!((300..500).contains(&busy), "{busy}");
    (0..3).for_each(|_| hand_over(&mut sim, false));
    sim.run_for(LEASE);
    let renewals = 2 * 2 * 5;
    assert!(sim.messages_during(|sim| sim.run_for(LEASE)) <= renewals + 2);
}
