//! Stories in a calm world, each with one thing that goes wrong. The checker watches them all.

use std::time::Duration;

use super::sim::{PATIENCE, Sim};
use crate::Answer;
use crate::election::sim::{LEASE, for_each_seed, uuid_of};
use crate::limits::{MAX_CARGO, MAX_RING_NUMBER};
use crate::ring::message::{ToLeader, ToMember};
use crate::ring::record::{self, RingRecord, SESSION_RECORD_KEY};
use crate::ring::types::Numbers;
use crate::ring::{LeaveMode, Message, Outcome, Request};
use crate::{Error, Result};

const MOMENT: Duration = Duration::from_millis(30);

fn is_token(message: &Message) -> bool {
    matches!(
        message,
        Message::ToMember(_, ToMember::Token(_)) | Message::ToLeader(_, ToLeader::Relay(_))
    )
}

impl Sim {
    fn write_cargo(&mut self, member: usize, data: &[u8]) {
        let fence = self.lock(member);
        self.act(member, |rings, now| rings.set_cargo(now, 0, fence, data).unwrap());
        self.unlock(member, 0, fence);
    }

    fn read_cargo(&mut self, member: usize) -> Vec<u8> {
        let fence = self.lock(member);
        let cargo = self.member(member).rings.cargo(0).to_vec();
        self.unlock(member, 0, fence);
        cargo
    }

    fn try_lock(&mut self, member: usize, timeout: Duration) -> Result<Answer> {
        let id = self.ask(member, 0, Request::Lock, timeout);
        self.wait(id)
    }

    fn join(&mut self, member: usize) {
        self.absent.remove(&member);
        self.act(member, |rings, now| rings.open(now, "a").unwrap());
    }

    fn evict(&mut self, member: usize) -> Result<()> {
        let evicted = self.world.act(self.world.leader().unwrap(), |process, cx| {
            process.layer.rings.evict(cx.now, &mut process.election, uuid_of(member))
        });
        evicted.unwrap()
    }

    fn has_lapsed(&self, member: usize, fence: u64) -> bool {
        let is_it = |news: &Outcome| matches!(news, Outcome::Lapsed(_, lapsed) if *lapsed == fence);
        self.news.iter().any(|(to, news)| *to == member && is_it(news))
    }
}

fn with_absent(members: usize, absent: &[usize]) -> Sim {
    let mut sim = Sim::unstarted(1, members);
    sim.absent.extend(absent);
    sim.form();
    sim
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn a_member_that_returns_with_an_old_token_after_two_leaders_issues_nothing() {
    let mut sim = Sim::formed(1, 5);
    assert_eq!(sim.ticket(3), 0);
    sim.member(3).withhold = is_token;
    let waiter = sim.ask(4, 0, Request::Tickets(1), PATIENCE);
    sim.run_for(MOMENT);
    sim.world.pause(3, LEASE * 6);
    sim.world.isolate(&[3]);
    for _ in 0..2 {
        sim.resign();
        sim.run_for(LEASE * 2);
    }
    let first = sim.number(waiter);
    sim.run_for(LEASE * 3);
    sim.world.cuts.clear();
    sim.form();
    assert!(sim.member(3).release() > 0);
    let next = sim.ticket(0);
    assert_eq!([next, sim.ticket(4), sim.ticket(3)], [first + 1, first + 2, first + 3]);
}

#[test]
fn a_holder_that_restarts_at_once_is_a_loss_and_a_join() {
    let mut sim = Sim::formed(1, 4);
    sim.ticket(3);
    let fence = sim.lock(3);
    sim.world.restart_after(3, Duration::ZERO);
    sim.run_for(MOMENT);
    assert_fails(sim.try_lock(3, LEASE / 2), "changing its view");
    assert!(sim.lock(3) > fence + 1);
    assert_eq!(sim.ticket(3), sim.view(3).unwrap().last_jump.unwrap().to);
    sim.run_for(MOMENT);
    assert!(sim.news.iter().any(|(to, news)| *to == 1 && matches!(news, Outcome::Jumped(..))));
}

#[test]
fn a_leader_that_resigns_while_a_holder_is_cut_off_does_not_free_its_lock() {
    let mut sim = Sim::formed(1, 4);
    let fence = sim.lock(3);
    sim.world.isolate(&[3]);
    sim.resign();
    assert!(sim.holds(3, fence));
    sim.lock(1);
    assert!(sim.has_lapsed(3, fence));
    sim.world.cuts.clear();
    sim.run_for(LEASE * 2);
    assert_eq!(sim.unlock(3, 0, fence), Some(false));
}

#[test]
fn a_release_that_was_meant_for_an_earlier_run_changes_nothing() {
    let mut sim = Sim::formed(1, 4);
    let (leader, (_, run)) = (sim.member(0).rings.me(), sim.member(3).rings.me());
    let release = |sim: &mut Sim| {
        for serial in 0..10 {
            let late = Message::ToMember("a".into(), ToMember::Released { run: !run, serial });
            sim.world.act(3, |p, cx| p.layer.rings.handle(cx.now, &mut p.election, leader, late));
        }
    };
    sim.ticket(3);
    release(&mut sim);
    sim.world.isolate(&[3]);
    sim.ticket(1);
    assert_fails(sim.try_lock(3, MOMENT), "timed out");

    sim.act(3, |rings, now| rings.close(now, 0, LeaveMode::Graceful));
    let left = sim.ask(3, 0, Request::Leave, MOMENT);
    release(&mut sim);
    assert_fails(sim.wait(left), "timed out");
}

#[test]
fn a_lock_outlives_a_resignation_and_a_join_and_leaves_no_gap() {
    let mut sim = with_absent(5, &[4]);
    let (ticket, fence) = (sim.ticket(3), sim.lock(3));
    sim.join(4);
    let waiter = sim.ask(4, 0, Request::Lock, PATIENCE);
    sim.run_for(LEASE * 3);
    sim.resign();
    sim.run_for(LEASE * 3);
    assert!(sim.holds(3, fence));
    // More than the ceiling allows, so the new leader must raise that of the old view.
    let many = sim.ask(3, 0, Request::Tickets(5000), PATIENCE);
    assert_eq!(sim.number(many), ticket + 1);
    sim.unlock(3, 0, fence);
    assert_eq!((sim.number(waiter), sim.ticket(4)), (fence + 1, ticket + 5001));
    sim.unlock(4, 0, fence + 1);
    sim.form();
    let view = sim.view(4).unwrap();
    assert_eq!((view.predecessor, view.successor), (uuid_of(3), uuid_of(0)));
}

#[test]
fn the_token_crosses_a_cut_link_through_the_leader() {
    let mut sim = Sim::formed(1, 5);
    let epoch = sim.view(3).unwrap().epoch;
    sim.world.cut(3, 4);
    for turn in 0..20 {
        assert_eq!(sim.ticket(3 + turn % 2), turn as u64);
    }
    assert_eq!(sim.view(3).unwrap().epoch, epoch);
}

#[test]
fn a_call_that_times_out_as_it_is_granted_takes_no_number() {
    let (mut sim, mut served, mut timed_out) = (Sim::formed(1, 3), 0, 0);
    for micros in (100..1500).step_by(5) {
        sim.ticket(1);
        let id = sim.ask(2, 0, Request::Tickets(1), Duration::from_micros(micros));
        *(if sim.wait(id).is_ok() { &mut served } else { &mut timed_out }) += 1;
        sim.run_for(MOMENT);
    }
    assert!(served > 20 && timed_out > 20, "{served} and {timed_out}");
    assert_eq!(sim.ticket(0), 2 * served + timed_out);
}

#[test]
fn waiters_are_served_in_ring_order_and_in_their_own_order() {
    let mut sim = Sim::formed(1, 4);
    let fence = sim.lock(1);
    sim.fresh_grants.clear();
    let mut ids = Vec::new();
    for member in [0, 3, 3, 1, 2] {
        ids.push(sim.ask(member, 0, Request::Lock, PATIENCE));
        sim.run_for(MOMENT);
    }
    sim.unlock(1, 0, fence);
    for _ in &ids {
        sim.run_until(|sim| !sim.fresh_grants.is_empty());
        let (member, ring, fence) = sim.fresh_grants.remove(0);
        sim.unlock(member, ring, fence);
    }
    let turns: Vec<u64> = ids.into_iter().map(|id| sim.number(id) - fence).collect();
    assert_eq!(turns, [4, 2, 3, 5, 1]);
}

#[test]
fn a_member_that_streams_tickets_keeps_the_token_for_one_slice() {
    let mut sim = Sim::formed(1, 3);
    let mut next = [1, 2].map(|member| sim.ask(member, 0, Request::Tickets(1), PATIENCE));
    let mut taken = [0; 2];
    for _ in 0..2000 {
        sim.run_for(Duration::from_micros(10));
        for i in 0..2 {
            if sim.results.contains_key(&next[i]) {
                taken[i] += 1;
                if sim.quick_ticket(i + 1, 0).is_none() {
                    next[i] = sim.ask(i + 1, 0, Request::Tickets(1), PATIENCE);
                }
            }
        }
    }
    assert!(taken.iter().all(|count| (500..1100).contains(count)), "{taken:?}");
}

#[test]
fn a_crashed_holder_frees_the_lock_within_1_2_leases_or_2_2_if_it_led() {
    for_each_seed(100, |seed| {
        for (holder, limit) in [(3, 1.2), (0, 2.2)] {
            let mut sim = Sim::formed(seed, 4);
            sim.lock(holder);
            let span = sim.world.span((LEASE, LEASE * 2));
            sim.run_for(span);
            let crashed_at = sim.world.now;
            sim.world.crash(holder);
            sim.lock(2);
            let waited = sim.world.now - crashed_at;
            assert!(waited < LEASE.mul_f64(limit), "{waited:?} after {holder} crashed");
        }
    });
}

#[test]
fn the_crash_of_a_member_without_the_token_costs_no_wait_and_no_gap() {
    let mut sim = Sim::formed(1, 4);
    sim.ticket(1);
    sim.world.crash(3);
    for turn in 1..100 {
        let id = sim.ask(turn % 3, 0, Request::Tickets(1), MOMENT);
        assert_eq!(sim.number(id), turn as u64);
        sim.run_for(MOMENT);
    }
    assert_eq!(sim.view(0).unwrap().members.len(), 3);
}

#[test]
fn a_holder_that_leaves_passes_on_its_numbers_and_its_cargo() {
    let mut sim = Sim::formed(1, 4);
    sim.write_cargo(3, &[7; MAX_CARGO]);
    sim.ticket(3);
    sim.act(3, |rings, now| rings.close(now, 0, LeaveMode::Graceful));
    let left = sim.ask(3, 0, Request::Leave, MOMENT);
    assert_eq!(sim.wait(left).unwrap(), Answer::Done);
    sim.world.crash(3);
    assert_eq!((sim.ticket(0), sim.read_cargo(0)), (1, vec![7; MAX_CARGO]));

    sim.write_cargo(0, b"from the leader");
    sim.run_for(MOMENT);
    let quit_at = sim.world.now;
    sim.act(0, |rings, now| rings.quit(now));
    sim.run_for(Duration::from_millis(1));
    sim.world.act(0, |process, cx| process.election.close(cx));
    sim.world.crash(0);
    assert_eq!((sim.ticket(2), sim.read_cargo(2)), (2, b"from the leader".to_vec()));
    assert!(sim.world.now - quit_at < LEASE / 5);
}

#[test]
fn a_lost_token_is_rebuilt_with_the_newest_cargo_that_survives() {
    let mut sim = Sim::formed(1, 5);
    for member in [1, 3, 4] {
        sim.write_cargo(member, &[member as u8; 5000]);
    }
    sim.world.isolate(&[4]);
    assert_eq!(sim.read_cargo(2), [3; 5000]);
    sim.world.cuts.clear();
    sim.form();
    assert_eq!(sim.read_cargo(4), [3; 5000], "what was rolled back came back");
}

#[test]
fn a_new_leader_fetches_the_cargo_of_a_member_whose_renewals_it_has_not_seen() {
    let mut sim = Sim::formed(1, 5);
    sim.write_cargo(3, &[3; 5000]);
    sim.member(3).withhold = is_token;
    let waiter = sim.ask(4, 0, Request::Lock, PATIENCE);
    sim.run_for(MOMENT);
    sim.member(3).withhold =
        |message| is_token(message) || matches!(message, Message::Renew { .. });
    sim.resign();
    sim.run_for(LEASE / 5);
    sim.member(3).release();
    sim.number(waiter);
    assert_eq!(*sim.member(4).rings.cargo(0), [3; 5000]);
}

#[test]
fn cargo_travels_only_to_members_whose_copy_is_old() {
    let mut sim = Sim::formed(1, 3);
    sim.write_cargo(1, b"once");
    sim.read_cargo(2);
    sim.run_for(MOMENT);
    for member in [1, 2] {
        sim.member(member).withhold = |message| matches!(message, Message::ToMember(_, ToMember::Token(t)) if t.cargo.is_some());
    }
    assert_eq!([1, 2, 1].map(|member| sim.read_cargo(member)), [b"once"; 3]);
}

#[test]
fn an_evicted_member_takes_no_part_even_if_nobody_could_tell_it() {
    let mut sim = Sim::formed(1, 4);
    let fence = sim.lock(3);
    sim.world.isolate(&[3]);
    sim.evict(3).unwrap();
    sim.run_for(MOMENT);
    sim.resign();
    sim.world.cuts.clear();
    (0..3).for_each(|voter| {
        sim.member(voter).withhold = |message| matches!(message, Message::Evicted { .. });
    });
    let next = sim.lock(1);
    assert!(sim.has_lapsed(3, fence));
    sim.unlock(1, 0, next);
    assert_fails(sim.try_lock(3, LEASE * 3), "no lease");
    (0..3).for_each(|voter| _ = sim.member(voter).release());
    assert_fails(sim.try_lock(3, LEASE), "evicted");
    assert_fails(sim.evict(9), "is in no ring");
    sim.world.restart_after(3, Duration::ZERO);
    sim.form();
}

#[test]
fn the_leaders_host_decides_who_joins() {
    let mut sim = with_absent(5, &[3, 4]);
    sim.act(0, |rings, _| rings.screen_applicants(true));
    for (member, admit) in [(3, true), (4, false)] {
        sim.join(member);
        let id = sim.ask(member, 0, Request::Tickets(1), LEASE);
        sim.run_for(MOMENT);
        let asked = |news: &Outcome| matches!(news, Outcome::Applicant(peer) if peer.uuid == uuid_of(member));
        assert_eq!(sim.news.iter().filter(|(_, news)| asked(news)).count(), 1);
        assert_eq!(sim.view(member), None);
        sim.act(0, |rings, now| rings.admit(now, uuid_of(member), admit));
        match sim.wait(id) {
            result if admit => assert_eq!(result.unwrap(), Answer::Tickets(0)),
            result => assert_fails(result, "did not admit"),
        }
    }
    sim.act(0, |rings, _| rings.screen_applicants(false));
    sim.form();
}

#[test]
fn cancelling_a_lock_withdraws_it_or_unlocks_it() {
    let mut sim = Sim::formed(1, 3);
    let [first, second, third] = [0; 3].map(|_| sim.ask(1, 0, Request::Lock, PATIENCE));
    let fence = sim.number(first);
    sim.cancel(1, 0, second);
    assert_fails(sim.wait(second), "cancelled");
    assert!(sim.holds(1, fence));
    sim.cancel(1, 0, first);
    assert_eq!(sim.number(third), fence + 1);
}

#[test]
fn a_stalled_host_loses_its_lock() {
    let mut sim = Sim::formed(1, 4);
    let fence = sim.lock(3);
    sim.world.act(3, |process, cx| process.election.set_stalled(cx, true));
    sim.lock(1);
    assert!(sim.has_lapsed(3, fence));
}

#[test]
fn the_leader_says_who_has_the_token() {
    let mut sim = Sim::formed(1, 4);
    for holder in [2, 3, 0] {
        sim.ticket(holder);
        sim.run_for(MOMENT);
        let id = sim.ask(1, 0, Request::Holder, LEASE);
        assert_eq!(sim.wait(id).unwrap(), Answer::Holder(Some(uuid_of(holder))));
    }
}

#[test]
fn only_a_member_with_a_grant_is_named_as_the_holder_of_the_lock() {
    let mut sim = Sim::formed(1, 4);
    let lock_holder = |sim: &mut Sim| {
        let id = sim.ask(1, 0, Request::LockHolder, LEASE / 2);
        sim.wait(id).ok()
    };
    let held_by = |member| Some(Answer::Holder(Some(uuid_of(member))));
    for holder in [2, 1, 0, 3] {
        let fence = sim.lock(holder);
        assert_eq!(lock_holder(&mut sim), held_by(holder));
        sim.unlock(holder, 0, fence);
        assert_eq!(lock_holder(&mut sim), Some(Answer::Holder(None)));
    }
    sim.lock(3);
    sim.resign();
    assert_eq!(lock_holder(&mut sim), held_by(3));
    sim.world.crash(3);
    assert_eq!(lock_holder(&mut sim), None);
    sim.run_for(LEASE);
    assert_eq!(lock_holder(&mut sim), Some(Answer::Holder(None)));
}

/// Puts an entry in the record of a ring that nobody has opened, and lets member 2 join it.
fn join_with_record(key: &str, write: impl FnOnce(&mut crate::election::Election, &str)) -> Sim {
    let mut sim = Sim::unstarted(1, 3);
    (sim.checks, sim.absent) = (false, (0..3).collect());
    sim.run_for(LEASE * 3);
    sim.world.act(0, |process, _| write(&mut process.election, key));
    sim.run_for(MOMENT);
    sim.resign();
    sim.join(2);
    sim
}

#[test]
fn an_entry_from_a_newer_release_is_refused_and_not_restarted_from_zero() {
    for key in ["a", SESSION_RECORD_KEY] {
        let mut sim = join_with_record(key, |election, key| _ = election.write(key, vec![2, 0x90]));
        assert_fails(sim.try_lock(2, LEASE), "newer release");
    }
}

#[test]
fn numbers_end_below_2_to_the_53() {
    let start = Numbers { ticket: MAX_RING_NUMBER - 1, fence: MAX_RING_NUMBER - 1 };
    let charter = RingRecord { start, ceilings: start, ..RingRecord::default() };
    let mut sim = join_with_record("a", |election, key| _ = record::save(election, key, &charter));
    assert_eq!((sim.ticket(2), sim.lock(2)), (start.ticket, start.fence));
    sim.unlock(2, 0, start.fence);
    for request in [Request::Lock, Request::Tickets(1)] {
        let id = sim.ask(2, 0, request, LEASE);
        assert!(matches!(sim.wait(id), Err(Error::Full { .. })));
    }
}
