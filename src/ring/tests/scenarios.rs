//! Stories in a calm cluster, each with one thing that goes wrong. The checker watches them all.

use std::time::Duration;

use super::hosts::{Hosts, MOMENT, PATIENCE, TTL, assert_fails};
use crate::election::Table;
use crate::limits::{MAX_CARGO, MAX_RING_NUMBER};
use crate::ring::message::{ToLeader, ToMember};
use crate::ring::record::{Entry, RingRecord};
use crate::ring::store::SHARED;
use crate::ring::types::Numbers;
use crate::ring::{LeaveMode, Message, Request};
use crate::sim::{ELECTION, LEASE, uuid_of};
use crate::{Answer, Error, Event, Result, RingEvent};

fn is_token(message: &Message) -> bool {
    matches!(
        message,
        Message::ToMember(_, ToMember::Token(_)) | Message::ToLeader(_, ToLeader::Relay(_))
    )
}

impl Hosts {
    pub fn write_cargo(&mut self, member: usize, data: &[u8]) {
        let fence = self.lock(member);
        self.act_on(member, 0, |node, ring| node.set_cargo(ring, fence, data).unwrap());
        self.unlock(member, 0, fence);
    }

    pub fn read_cargo(&mut self, member: usize) -> Vec<u8> {
        let fence = self.lock(member);
        let cargo = self.cluster.node(member).cargo(self.ring_id(member, 0)).unwrap().to_vec();
        self.unlock(member, 0, fence);
        cargo
    }

    fn try_lock(&mut self, member: usize, timeout: Duration) -> Result<Answer> {
        let id = self.ask(member, 0, Request::Lock, timeout);
        self.wait(id)
    }

    fn join(&mut self, member: usize) {
        self.absent.remove(&member);
        self.open(member, 0);
    }

    fn evict(&mut self, member: usize) -> Result<()> {
        self.cluster
            .with(self.cluster.leader().unwrap(), |node| node.evict(ELECTION, uuid_of(member)))
    }

    fn has_lapsed(&self, member: usize, fence: u64) -> bool {
        let news = RingEvent::Lapsed { fence };
        self.cluster.events(member).contains(&Event::Ring { ring: self.ring_id(member, 0), news })
    }
}

fn with_absent(members: usize, absent: &[usize]) -> Hosts {
    let mut hosts = Hosts::unstarted(1, members);
    hosts.absent.extend(absent);
    hosts.form();
    hosts
}

#[test]
fn a_member_that_returns_with_an_old_token_after_two_leaders_issues_nothing() {
    let mut hosts = Hosts::formed(1, 5);
    assert_eq!(hosts.ticket(3), 0);
    hosts.withhold(3, is_token);
    let waiter = hosts.ask(4, 0, Request::Tickets(1), PATIENCE);
    hosts.run_for(MOMENT);
    hosts.cluster.pause_for(3, LEASE * 6);
    hosts.cluster.partition(&[3]);
    for _ in 0..2 {
        hosts.resign();
        hosts.run_for(LEASE * 2);
    }
    let first = hosts.number(waiter);
    hosts.run_for(LEASE * 3);
    hosts.cluster.network.mend();
    hosts.form();
    assert!(hosts.release(3) > 0);
    let next = hosts.ticket(0);
    assert_eq!([next, hosts.ticket(4), hosts.ticket(3)], [first + 1, first + 2, first + 3]);
}

#[test]
fn a_holder_that_restarts_at_once_is_a_loss_and_a_join() {
    let mut hosts = Hosts::formed(1, 4);
    hosts.ticket(3);
    let fence = hosts.lock(3);
    hosts.cluster.restart_after(3, Duration::ZERO);
    hosts.run_for(MOMENT);
    assert_fails(hosts.try_lock(3, LEASE / 2), "from changing its view");
    assert!(hosts.lock(3) > fence + 1);
    assert_eq!(hosts.ticket(3), hosts.view(3).unwrap().last_jump.unwrap().to);
    hosts.run_for(MOMENT);
    assert!(
        hosts
            .cluster
            .events(1)
            .iter()
            .any(|event| matches!(event, Event::Ring { news: RingEvent::Jumped(_), .. }))
    );
}

#[test]
fn a_leader_that_resigns_while_a_holder_is_cut_off_does_not_free_its_lock() {
    let mut hosts = Hosts::formed(1, 4);
    let fence = hosts.lock(3);
    hosts.cluster.partition(&[3]);
    hosts.resign();
    assert!(hosts.holds(3, fence));
    hosts.lock(1);
    assert!(hosts.has_lapsed(3, fence));
    hosts.cluster.network.mend();
    hosts.run_for(LEASE * 2);
    assert_eq!(hosts.unlock(3, 0, fence), Some(false));
}

#[test]
fn a_release_that_was_meant_for_an_earlier_run_changes_nothing() {
    let mut hosts = Hosts::formed(1, 4);
    let [leader, (_, run)] = [0, 3].map(|id| hosts.cluster.node(id).rings(ELECTION).unwrap().me());
    let release = |hosts: &mut Hosts| {
        for serial in 0..10 {
            let late = Message::ToMember(
                "a".into(),
                ToMember::Released { run: !run, serial, is_final: true },
            );
            let now = hosts.cluster.time_at(3);
            hosts.act(3, |node| {
                let (rings, election) = node.rings_mut(ELECTION);
                rings.handle(now, election, leader, late);
            });
        }
    };
    hosts.ticket(3);
    release(&mut hosts);
    hosts.cluster.partition(&[3]);
    hosts.ticket(1);
    assert_fails(hosts.try_lock(3, MOMENT), "timed out");

    hosts.close(3, 0, LeaveMode::Graceful);
    let left = hosts.ask(3, 0, Request::Leave, MOMENT);
    release(&mut hosts);
    assert_fails(hosts.wait(left), "timed out");
}

#[test]
fn a_lock_outlives_a_resignation_and_a_join_and_leaves_no_gap() {
    let mut hosts = with_absent(5, &[4]);
    let (ticket, fence) = (hosts.ticket(3), hosts.lock(3));
    hosts.join(4);
    let waiter = hosts.ask(4, 0, Request::Lock, PATIENCE);
    hosts.run_for(LEASE * 3);
    hosts.resign();
    hosts.run_for(LEASE * 3);
    assert!(hosts.holds(3, fence));
    // More than the ceiling allows, so the new leader must raise that of the old view.
    let many = hosts.ask(3, 0, Request::Tickets(5000), PATIENCE);
    assert_eq!(hosts.number(many), ticket + 1);
    hosts.unlock(3, 0, fence);
    assert_eq!((hosts.number(waiter), hosts.ticket(4)), (fence + 1, ticket + 5001));
    hosts.unlock(4, 0, fence + 1);
    hosts.form();
    let view = hosts.view(4).unwrap();
    assert_eq!((view.predecessor, view.successor), (uuid_of(3), uuid_of(0)));
}

#[test]
fn the_token_crosses_a_cut_link_through_the_leader() {
    let mut hosts = Hosts::formed(1, 5);
    let epoch = hosts.view(3).unwrap().epoch;
    hosts.cluster.cut_both_ways(3, 4);
    for turn in 0..20 {
        assert_eq!(hosts.ticket(3 + turn % 2), turn as u64);
    }
    assert_eq!(hosts.view(3).unwrap().epoch, epoch);
}

#[test]
fn a_call_that_times_out_as_it_is_granted_takes_no_number() {
    let (mut hosts, mut served, mut timed_out) = (Hosts::formed(1, 3), 0, 0);
    for micros in (100..1500).step_by(5) {
        hosts.ticket(1);
        let id = hosts.ask(2, 0, Request::Tickets(1), Duration::from_micros(micros));
        *(if hosts.wait(id).is_ok() { &mut served } else { &mut timed_out }) += 1;
        hosts.run_for(MOMENT);
    }
    assert!(served > 20 && timed_out > 20, "{served} and {timed_out}");
    assert_eq!(hosts.ticket(0), 2 * served + timed_out);
}

#[test]
fn waiters_are_served_in_ring_order_and_in_their_own_order() {
    let mut hosts = Hosts::formed(1, 4);
    let fence = hosts.lock(1);
    hosts.fresh_grants.clear();
    let mut ids = Vec::new();
    for member in [0, 3, 3, 1, 2] {
        ids.push(hosts.ask(member, 0, Request::Lock, PATIENCE));
        hosts.run_for(MOMENT);
    }
    hosts.unlock(1, 0, fence);
    for _ in &ids {
        hosts.run_until(|hosts| !hosts.fresh_grants.is_empty());
        let (member, ring, fence) = hosts.fresh_grants.remove(0);
        hosts.unlock(member, ring, fence);
    }
    let turns: Vec<u64> = ids.into_iter().map(|id| hosts.number(id) - fence).collect();
    assert_eq!(turns, [4, 2, 3, 5, 1]);
}

#[test]
fn a_member_that_streams_tickets_keeps_the_token_for_one_slice() {
    let mut hosts = Hosts::formed(1, 3);
    let mut next = [1, 2].map(|member| hosts.ask(member, 0, Request::Tickets(1), PATIENCE));
    let mut taken = [0; 2];
    for _ in 0..2000 {
        hosts.run_for(Duration::from_micros(10));
        for i in 0..2 {
            if hosts.results.contains_key(&next[i]) {
                taken[i] += 1;
                if hosts.local_ticket(i + 1, 0).is_none() {
                    next[i] = hosts.ask(i + 1, 0, Request::Tickets(1), PATIENCE);
                }
            }
        }
    }
    assert!(taken.iter().all(|count| (500..1100).contains(count)), "{taken:?}");
}

#[test]
fn the_crash_of_a_member_without_the_token_costs_no_wait_and_no_gap() {
    let mut hosts = Hosts::formed(1, 4);
    hosts.ticket(1);
    hosts.cluster.crash(3);
    for turn in 1..100 {
        let id = hosts.ask(turn % 3, 0, Request::Tickets(1), MOMENT);
        assert_eq!(hosts.number(id), turn as u64);
        hosts.run_for(MOMENT);
    }
    assert_eq!(hosts.view(0).unwrap().members.len(), 3);
}

#[test]
fn a_holder_that_leaves_passes_on_its_numbers_and_its_cargo() {
    let mut hosts = Hosts::formed(1, 4);
    hosts.write_cargo(3, &[7; MAX_CARGO]);
    hosts.ticket(3);
    hosts.close(3, 0, LeaveMode::Graceful);
    let left = hosts.ask(3, 0, Request::Leave, MOMENT);
    assert_eq!(hosts.wait(left).unwrap(), Answer::Done);
    hosts.cluster.crash(3);
    assert_eq!((hosts.ticket(0), hosts.read_cargo(0)), (1, vec![7; MAX_CARGO]));

    hosts.write_cargo(0, b"from the leader");
    hosts.run_for(MOMENT);
    let quit_at = hosts.cluster.now();
    hosts.cluster.quit(0);
    hosts.observe();
    assert_eq!((hosts.ticket(2), hosts.read_cargo(2)), (2, b"from the leader".to_vec()));
    assert!(hosts.cluster.now() - quit_at < LEASE / 5);
}

#[test]
fn a_lost_token_is_rebuilt_with_the_newest_cargo_that_survives() {
    let mut hosts = Hosts::formed(1, 5);
    for member in [1, 3, 4] {
        hosts.write_cargo(member, &[member as u8; 5000]);
    }
    hosts.cluster.partition(&[4]);
    assert_eq!(hosts.read_cargo(2), [3; 5000]);
    hosts.cluster.network.mend();
    hosts.form();
    assert_eq!(hosts.read_cargo(4), [3; 5000], "what was rolled back came back");
}

#[test]
fn a_new_leader_fetches_the_cargo_of_a_member_whose_renewals_it_has_not_seen() {
    let mut hosts = Hosts::formed(1, 5);
    hosts.write_cargo(3, &[3; 5000]);
    hosts.withhold(3, is_token);
    let waiter = hosts.ask(4, 0, Request::Lock, PATIENCE);
    hosts.run_for(MOMENT);
    hosts.withhold(3, |message| is_token(message) || matches!(message, Message::Renew { .. }));
    hosts.resign();
    hosts.run_for(LEASE / 5);
    hosts.release(3);
    hosts.number(waiter);
    assert_eq!(*hosts.cluster.node(4).cargo(hosts.ring_id(4, 0)).unwrap(), [3; 5000]);
}

#[test]
fn cargo_travels_only_to_members_whose_copy_is_old() {
    let mut hosts = Hosts::formed(1, 3);
    hosts.write_cargo(1, b"once");
    hosts.read_cargo(2);
    hosts.run_for(MOMENT);
    for member in [1, 2] {
        hosts.withhold(member, |message| matches!(message, Message::ToMember(_, ToMember::Token(t)) if t.cargo.is_some()));
    }
    assert_eq!([1, 2, 1].map(|member| hosts.read_cargo(member)), [b"once"; 3]);
}

#[test]
fn an_evicted_member_takes_no_part_even_if_nobody_could_tell_it() {
    let mut hosts = Hosts::formed(1, 4);
    let fence = hosts.lock(3);
    hosts.cluster.partition(&[3]);
    hosts.evict(3).unwrap();
    hosts.run_for(MOMENT);
    hosts.resign();
    hosts.cluster.network.mend();
    (0..3).for_each(|voter| {
        hosts.withhold(voter, |message| matches!(message, Message::Evicted { .. }));
    });
    let next = hosts.lock(1);
    assert!(hosts.has_lapsed(3, fence));
    hosts.unlock(1, 0, next);
    assert_fails(hosts.try_lock(3, LEASE * 3), "no lease");
    (0..3).for_each(|voter| _ = hosts.release(voter));
    assert_fails(hosts.try_lock(3, LEASE), "evicted");
    assert_fails(hosts.evict(9), "is in no ring");
    hosts.cluster.restart_after(3, Duration::ZERO);
    hosts.form();
}

#[test]
fn the_leaders_host_decides_who_joins() {
    let mut hosts = with_absent(5, &[3, 4]);
    hosts.act(0, |node| node.screen_applicants(ELECTION, true).unwrap());
    for (member, admit) in [(3, true), (4, false)] {
        hosts.join(member);
        let id = hosts.ask(member, 0, Request::Tickets(1), LEASE);
        hosts.run_for(MOMENT);
        let asked = |event: &&Event| matches!(event, Event::Applicant { member: it, .. } if it.uuid == uuid_of(member));
        assert_eq!(hosts.cluster.events(0).iter().filter(asked).count(), 1);
        assert_eq!(hosts.view(member), None);
        hosts.act(0, |node| node.admit(ELECTION, uuid_of(member), admit).unwrap());
        match hosts.wait(id) {
            result if admit => assert_eq!(result.unwrap(), Answer::Tickets(0)),
            result => assert_fails(result, "did not admit"),
        }
    }
    hosts.act(0, |node| node.screen_applicants(ELECTION, false).unwrap());
    hosts.form();
}

#[test]
fn cancelling_a_lock_withdraws_it_or_unlocks_it() {
    let mut hosts = Hosts::formed(1, 3);
    let [first, second, third] = [0; 3].map(|_| hosts.ask(1, 0, Request::Lock, PATIENCE));
    let fence = hosts.number(first);
    hosts.cancel(1, 0, second);
    assert_fails(hosts.wait(second), "cancelled");
    assert!(hosts.holds(1, fence));
    hosts.cancel(1, 0, first);
    assert_eq!(hosts.number(third), fence + 1);
}

#[test]
fn a_stalled_host_loses_its_lock() {
    let mut hosts = Hosts::formed(1, 4);
    let fence = hosts.lock(3);
    hosts.cluster.set_stalled(3, true);
    hosts.lock(1);
    hosts.cluster.set_stalled(3, false);
    assert!(hosts.has_lapsed(3, fence));
}

#[test]
fn the_leader_says_who_has_the_token() {
    let mut hosts = Hosts::formed(1, 4);
    for holder in [2, 3, 0] {
        hosts.ticket(holder);
        hosts.run_for(MOMENT);
        let id = hosts.query(1, |node| node.start_holder(ELECTION, "a", LEASE));
        assert_eq!(hosts.wait(id).unwrap(), Answer::Holder(Some(uuid_of(holder))));
    }
}

#[test]
fn only_a_member_with_a_grant_is_named_as_the_holder_of_the_lock() {
    let mut hosts = Hosts::formed(1, 4);
    let lock_holder = |hosts: &mut Hosts| {
        let id = hosts.query(1, |node| node.start_lock_holder(ELECTION, "a", LEASE / 2));
        hosts.wait(id).ok()
    };
    let held_by = |member| Some(Answer::Holder(Some(uuid_of(member))));
    for holder in [2, 1, 0, 3] {
        let fence = hosts.lock(holder);
        assert_eq!(lock_holder(&mut hosts), held_by(holder));
        hosts.unlock(holder, 0, fence);
        assert_eq!(lock_holder(&mut hosts), Some(Answer::Holder(None)));
    }
    hosts.lock(3);
    hosts.resign();
    assert_eq!(lock_holder(&mut hosts), held_by(3));
    hosts.cluster.crash(3);
    assert_eq!(lock_holder(&mut hosts), None);
    hosts.run_for(TTL);
    assert_eq!(lock_holder(&mut hosts), Some(Answer::Holder(None)));
}

impl Hosts {
    /// A group whose leader finds these entries among the rings', and nobody in any ring.
    pub fn with_entries(entries: &[(&str, Vec<u8>)]) -> Hosts {
        let mut hosts = Hosts::idle(1, 3);
        hosts.checks = false;
        for (name, entry) in entries {
            let entry = Some(entry.clone());
            hosts.act(0, |node| {
                node.election_mut(ELECTION).0.write(Table::Rings, name, entry).unwrap()
            });
        }
        hosts.run_for(MOMENT);
        hosts.resign();
        hosts
    }
}

#[test]
fn an_entry_from_a_newer_release_is_refused_and_not_restarted_from_zero() {
    for name in ["a", SHARED] {
        let mut hosts = Hosts::with_entries(&[(name, vec![9, 0x90])]);
        hosts.join(2);
        assert_fails(hosts.try_lock(2, LEASE), "newer release");
    }
}

#[test]
fn numbers_end_below_2_to_the_53() {
    let start = Numbers { ticket: MAX_RING_NUMBER - 1, fence: MAX_RING_NUMBER - 1 };
    let entry = RingRecord { start, ceilings: start, ..RingRecord::default() };
    let mut hosts = Hosts::with_entries(&[("a", entry.encode())]);
    hosts.join(2);
    assert_eq!((hosts.ticket(2), hosts.lock(2)), (start.ticket, start.fence));
    hosts.unlock(2, 0, start.fence);
    for request in [Request::Lock, Request::Tickets(1)] {
        let id = hosts.ask(2, 0, request, LEASE);
        assert!(matches!(hosts.wait(id), Err(Error::Full { .. })));
    }
}
