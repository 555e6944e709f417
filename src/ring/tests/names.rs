//! Locks by name, and what is left of a ring that nobody is in.

use std::time::Duration;

use super::hosts::{Hosts, MOMENT, PATIENCE, TTL, assert_fails};
use super::probe::{self, PROBE, name_of};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::node::Machine;
use crate::ring::message::{Query, ToMember};
use crate::ring::{LeaveMode, Message, Request, Usage};
use crate::sim::{ELECTION, LEASE, assert_rule_is_needed, uuid_of};
use crate::{Answer, Result, RingInfo};

/// Long enough for a member to stop lingering and be released.
const AFTER_LINGER: Duration = Duration::from_millis(100);

impl Hosts {
    fn usage(&self) -> Usage {
        probe::rings(&self.cluster, self.cluster.leader().unwrap()).unwrap().usage()
    }

    fn rings_known_to(&self, member: usize) -> usize {
        probe::rings(&self.cluster, member).unwrap().members.len()
    }

    fn try_by_name(&mut self, member: usize, ring: usize) -> Result<Answer> {
        let id = self.ask_by_name(member, ring, Duration::ZERO);
        self.wait(id)
    }

    /// Joins a ring for one ticket.
    fn one_ticket(&mut self, member: usize, ring: usize) -> Result<u64> {
        self.open(member, ring);
        let id = self.ask(member, ring, Request::Tickets(1), PATIENCE);
        let ticket = self.wait(id).map(|answer| answer.number().unwrap());
        self.close(member, ring, LeaveMode::Immediate);
        self.run_for(MOMENT);
        ticket
    }

    fn list(&mut self, member: usize) -> Vec<RingInfo> {
        let id = self.query(member, |node| node.start_list_rings(ELECTION, PATIENCE));
        let Ok(Answer::Rings(rings)) = self.wait(id) else { panic!("there is no list") };
        rings
    }

    fn delete(&mut self, member: usize, ring: usize) -> Result<Answer> {
        let id = self.query(member, |node| node.start_delete_ring(ELECTION, &name_of(ring), LEASE));
        self.wait(id)
    }

    /// Stops withholding, and returns what was kept back without sending it.
    fn intercept(&mut self, member: usize) -> Vec<(Peer, Message)> {
        PROBE.with_borrow_mut(|probe| {
            probe.members[member].withhold = None;
            std::mem::take(&mut probe.members[member].withheld)
        })
    }

    fn replay(&mut self, member: usize, messages: &[(Peer, Message)]) {
        self.act(member, |node| node.rings_mut(ELECTION).0.outbox().extend_from_slice(messages));
        self.run_for(MOMENT);
    }
}

#[test]
fn names_and_queries_leave_nothing_behind_and_fences_rise_across_leaders() {
    let mut hosts = Hosts::idle(1, 4);
    let mut last = 0;
    for round in 0..3 {
        let ask = |ring| (ring, hosts.ask_by_name(ring % 4, ring, PATIENCE));
        let mut fences = Vec::new();
        for (ring, id) in (round * 1000..round * 1000 + 2000).map(ask).collect::<Vec<_>>() {
            let fence = hosts.number(id);
            assert_eq!(hosts.unlock(ring % 4, ring, fence), Some(true));
            fences.push(fence);
        }
        assert!(fences.iter().all(|&fence| fence > last));
        last = fences.into_iter().max().unwrap();
        for start in [Machine::start_holder, Machine::start_lock_holder] {
            let id = hosts.query(3, |node| start(node, ELECTION, "unused", LEASE));
            assert_eq!(hosts.wait(id).unwrap(), Answer::Holder(None));
        }
        hosts.run_for(LEASE);
        assert_eq!([0, 1, 2, 3].map(|member| hosts.rings_known_to(member)), [0; 4]);
        assert_eq!((hosts.usage().rings, hosts.usage().counters), (0, 0));
        let state = hosts.cluster.election(1).log().unwrap().state();
        assert_eq!(state.chunk(None, usize::MAX).len(), 1, "only the fence floor is saved");
        hosts.resign();
    }
    hosts.run_for(TTL);
    assert_eq!(hosts.usage(), Usage::default());
}

#[test]
fn a_new_leader_forgets_the_rings_of_members_that_are_gone() {
    let mut hosts = Hosts::idle(1, 4);
    (0..10).for_each(|ring| _ = hosts.lock_by_name(3, ring));
    hosts.cluster.crash(3);
    hosts.resign();
    assert_eq!(hosts.list(2).len(), 10);
    hosts.run_for(TTL + LEASE / 5);
    assert_eq!((hosts.list(2), hosts.usage()), (vec![], Usage::default()));
}

#[test]
fn a_loop_on_one_name_changes_no_view_and_a_ring_id_is_never_reused() {
    let mut hosts = Hosts::idle(1, 4);
    let first = hosts.lock_by_name(3, 0);
    let (id, written) = (hosts.ring_id(3, 0), hosts.cluster.election(0).commit_index());
    for fence in first..first + 20 {
        hosts.unlock(3, 0, fence);
        hosts.run_for(MOMENT);
        assert_eq!(hosts.lock_by_name(3, 0), fence + 1);
    }
    assert_eq!(hosts.cluster.election(0).commit_index(), written);
    hosts.unlock(3, 0, first + 20);
    hosts.run_for(AFTER_LINGER);
    let fence = hosts.lock_by_name(3, 0);
    assert_ne!(hosts.ring_id(3, 0), id);
    assert_fails(hosts.cluster.with(3, |node| node.release_named_lock(id, fence)), "not held");
    assert!(hosts.holds(3, fence));
}

#[test]
fn a_try_lock_gets_a_free_lock_and_fails_at_once_on_a_held_one() {
    let mut hosts = Hosts::idle(1, 4);
    for holder in [3, 2, 3] {
        let fence = hosts.try_by_name(holder, 0).unwrap().number().unwrap();
        let start = hosts.cluster.now();
        assert_fails(hosts.try_by_name(5 - holder, 0), "another member has the lock");
        assert_fails(hosts.try_by_name(holder, 0), "another caller on this member");
        assert!(hosts.cluster.now() - start < MOMENT);
        assert_eq!(hosts.unlock(holder, 0, fence), Some(true));
    }
    hosts.lock_by_name(3, 0);
    hosts.cluster.crash(3);
    let start = hosts.cluster.now();
    (0..2).for_each(|_| assert_fails(hosts.try_by_name(2, 0), "a member that does not answer"));
    assert!(hosts.cluster.now() - start < LEASE * 13 / 10);
    hosts.run_for(TTL);
    assert!(hosts.try_by_name(2, 0).is_ok(), "the lock of a crashed holder is free after its ttl");
}

#[test]
fn a_try_lock_waits_a_second_for_a_leader() {
    let mut hosts = Hosts::idle(1, 4);
    (0..2).for_each(|voter| hosts.cluster.crash(voter));
    let start = hosts.cluster.now();
    assert_fails(hosts.try_by_name(3, 0), "the leader does not answer");
    assert!((1.0..1.2).contains(&(hosts.cluster.now() - start).as_secs_f64()));
}

#[test]
fn a_named_lock_that_fails_lapses_or_is_cancelled_leaves_its_ring() {
    let mut hosts = Hosts::idle(1, 4);
    let fence = hosts.lock_by_name(3, 0);
    let [late, cancelled] = [MOMENT, PATIENCE].map(|timeout| hosts.ask_by_name(2, 0, timeout));
    assert_fails(hosts.wait(late), "timed out");
    hosts.cancel(2, 0, cancelled);
    hosts.cluster.pause_for(3, TTL);
    hosts.run_for(TTL + LEASE);
    assert_eq!(hosts.unlock(3, 0, fence), Some(false));
    let granted = hosts.ask_by_name(1, 0, PATIENCE);
    hosts.number(granted);
    hosts.cancel(1, 0, granted);
    hosts.run_for(AFTER_LINGER);
    assert_eq!([1, 2, 3].map(|member| hosts.rings_known_to(member)), [0; 3]);
}

#[test]
fn closing_the_last_handle_ends_its_calls_but_not_a_named_lock() {
    let mut hosts = Hosts::formed(1, 3);
    let fence = hosts.lock(1);
    let (plain, named) =
        (hosts.ask(1, 0, Request::Lock, PATIENCE), hosts.ask_by_name(1, 0, PATIENCE));
    hosts.close(1, 0, LeaveMode::Immediate);
    assert_fails(hosts.wait(plain), "closed");
    assert_eq!(hosts.number(named), fence + 1);
}

#[test]
fn members_that_use_a_ring_one_after_another_share_its_tickets_and_cargo() {
    let mut hosts = Hosts::idle(1, 4);
    hosts.open(3, 0);
    hosts.write_cargo(3, &[7; 5000]);
    hosts.close(3, 0, LeaveMode::Immediate);
    hosts.run_for(MOMENT);
    assert_eq!([2, 1].map(|member| hosts.one_ticket(member, 0).unwrap()), [0, 1]);
    hosts.open(2, 0);
    assert_eq!(hosts.read_cargo(2), [7; 5000]);
    hosts.close(2, 0, LeaveMode::Immediate);
    hosts.resign();
    assert_eq!(hosts.one_ticket(3, 0).unwrap(), 2);
}

#[test]
fn the_list_has_every_ring_with_members_or_a_counter_over_many_pages() {
    let mut hosts = Hosts::idle(1, 4);
    hosts.one_ticket(2, 1).unwrap();
    (2..2000).for_each(|ring| hosts.open(3, ring));
    hosts.run_for(LEASE);
    hosts.cluster.network.loss = 0.05;
    let info = |ring| RingInfo {
        name: name_of(ring),
        members: (ring != 1).then(|| uuid_of(3)).into_iter().collect(),
        has_counter: ring == 1,
    };
    let mut expected: Vec<RingInfo> = (1..2000).map(info).collect();
    expected.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(hosts.list(1) == expected);
}

#[test]
fn only_a_ring_without_members_is_deleted_and_then_starts_at_0() {
    let mut hosts = Hosts::idle(1, 4);
    hosts.checks = false;
    hosts.open(3, 0);
    hosts.ticket(3);
    assert_fails(hosts.delete(2, 0), "has members");
    // This member comes back with the numbers of the deleted ring.
    hosts.cluster.pause_for(3, LEASE * 3);
    hosts.run_for(LEASE * 2);
    let fence = hosts.lock_by_name(2, 0);
    hosts.unlock(2, 0, fence);
    assert_eq!([0, 1].map(|ring| hosts.delete(2, ring).unwrap()), [Answer::Done, Answer::Done]);
    assert_eq!(hosts.list(2), []);
    hosts.run_for(LEASE * 2);
    assert_eq!(hosts.ticket(3), 0);
}

#[test]
fn a_deletion_that_is_repeated_or_late_spares_a_counter_that_was_used_since() {
    assert_rule_is_needed(Rule::DeleteNamedVersion, 0..1, |seed| {
        let mut hosts = Hosts::idle(seed, 4);
        hosts.checks = false;
        for is_applied in [false, true] {
            hosts.one_ticket(2, 0).unwrap();
            hosts.withhold(3, |it| {
                matches!(it, Message::Query { query: Query::Delete(_, Some(_)), .. })
            });
            assert_fails(hosts.delete(3, 0), "may have been applied");
            let deletion = hosts.intercept(3);
            if is_applied {
                hosts.replay(3, &deletion);
            }
            let ticket = hosts.one_ticket(2, 0).unwrap();
            assert_eq!(ticket == 0, is_applied);
            hosts.replay(3, &deletion);
            assert!(hosts.one_ticket(2, 0).unwrap() > ticket, "unsafe: ticket {ticket} again");
        }
    });
}

#[test]
fn a_refusal_names_the_limit_and_ends_when_there_is_room() {
    let mut hosts = Hosts::idle(1, 4);
    hosts.act(0, |node| {
        let cx = &mut node.rings_mut(ELECTION).0.cx;
        (cx.max_rings, cx.max_counters) = (1, 1);
    });
    let fence = hosts.lock_by_name(2, 0);
    assert_fails(hosts.try_by_name(3, 1), "65536 rings in use");
    hosts.unlock(2, 0, fence);
    hosts.run_for(AFTER_LINGER);
    assert_eq!(hosts.one_ticket(2, 2).unwrap(), 0);
    assert_fails(hosts.one_ticket(2, 1), "1000000 ticket counters");
    assert_eq!(hosts.one_ticket(2, 2).unwrap(), 1);
    hosts.delete(2, 2).unwrap();
    assert_eq!(hosts.one_ticket(2, 1).unwrap(), 0);
}

/// Member 3 takes a ticket and leaves. Returns the view and the token that the leader sent it.
fn record_a_membership(hosts: &mut Hosts) -> Vec<(Peer, Message)> {
    hosts.withhold(0, |it| {
        matches!(it, Message::ToMember(_, ToMember::View(_) | ToMember::Token(_)))
    });
    hosts.open(3, 0);
    let id = hosts.ask(3, 0, Request::Tickets(1), PATIENCE);
    hosts.run_for(MOMENT);
    let sent = hosts.intercept(0);
    hosts.number(id);
    hosts.close(3, 0, LeaveMode::Immediate);
    hosts.run_for(LEASE / 5);
    sent
}

#[test]
fn a_member_that_opens_a_ring_again_refuses_its_old_view_and_token() {
    assert_rule_is_needed(Rule::EpochFloor, 0..1, |seed| {
        let mut hosts = Hosts::idle(seed, 4);
        hosts.open(3, 1);
        let old = record_a_membership(&mut hosts);
        hosts.withhold(3, |message| matches!(message, Message::ToLeader(..)));
        hosts.open(3, 0);
        let id = hosts.ask(3, 0, Request::Tickets(1), PATIENCE);
        hosts.replay(0, &old);
        hosts.release(3);
        assert_eq!(hosts.number(id), 1);
    });
}

#[test]
fn a_ring_that_is_opened_again_repeats_no_epoch() {
    assert_rule_is_needed(Rule::EpochsRiseAcrossRings, 0..1, |seed| {
        let mut hosts = Hosts::idle(seed, 4);
        let (member_2, _) = probe::rings(&hosts.cluster, 2).unwrap().me();
        let mut old = record_a_membership(&mut hosts);
        // As if the leader relayed it to whoever has that place in the view now.
        old.iter_mut().for_each(|(to, _)| *to = member_2);
        hosts.withhold(0, |message| matches!(message, Message::ToMember(_, ToMember::Token(_))));
        hosts.open(2, 0);
        let id = hosts.ask(2, 0, Request::Tickets(1), PATIENCE);
        hosts.run_for(MOMENT);
        hosts.intercept(0);
        hosts.replay(0, &old);
        assert_eq!(hosts.number(id), 1);
    });
}

#[test]
fn a_member_remembers_its_last_hop_until_a_view_without_it_is_made() {
    assert_rule_is_needed(Rule::ReleaseAfterNextView, 0..10, |seed| {
        let mut hosts = Hosts::formed(seed, 5);
        [4, 2, 3].into_iter().for_each(|member| hosts.write_cargo(member, b""));
        // Only member 3 knows that the token has gone on to member 4.
        hosts.lock(4);
        hosts.close(3, 0, LeaveMode::Immediate);
        hosts.run_for(MOMENT);
        hosts.cluster.partition(&[4]);
        hosts.resign();
        hosts.lock(2);
    });
}

#[test]
fn a_member_remembers_its_fences_until_the_view_without_it_is_committed() {
    assert_rule_is_needed(Rule::AnswerAfterCommit, 0..10, |seed| {
        let mut hosts = Hosts::idle(seed, 4);
        hosts.open(3, 0);
        hosts.lock(3);
        [1, 2].into_iter().for_each(|voter| hosts.cluster.cut(0, voter));
        hosts.close(3, 0, LeaveMode::Immediate);
        hosts.run_for(MOMENT);
        hosts.cluster.crash(0);
        hosts.lock_by_name(2, 0);
    });
}
