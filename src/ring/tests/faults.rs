//! Random callers and random faults against every promise, and against the code with one rule
//! removed.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::checker::is_lost;
use super::member::NAMES;
use super::sim::Sim;
use crate::Time;
use crate::base::safety::{self, Rule};
use crate::election::sim::{Chaos, LEASE, World, first_failure, for_each_seed, uuid_of};
use crate::ring::types::ViewMember;
use crate::ring::{LeaveMode, Message, Request};

const MILLISECOND: Duration = Duration::from_millis(1);

/// Hosts that call at random, and hold each lock for a random time.
struct Workload {
    sim: Sim,
    /// The most time between two calls, and the longest that a lock is held.
    pace: Duration,
    longest_hold: Duration,
    /// The chance that a call is one that changes the view.
    churn: f64,
    next_call: Time,
    /// The member and ring of each grant, by its time to unlock and its fence.
    unlocks: BTreeMap<(Time, u64, usize), usize>,
    /// Per ring, the last cargo written, and the seats that there were then.
    written: [(Vec<u8>, Vec<ViewMember>); 2],
}

impl Workload {
    fn new(seed: u64, has_voters: bool) -> Workload {
        let mut rng = StdRng::seed_from_u64(!seed);
        let voters = *[1, 3, 3, 3, 5].choose(&mut rng).unwrap();
        let members = (voters + rng.random_range(0..=2)).max(2);
        let preempt_after = *[None, Some(LEASE * 3)].choose(&mut rng).unwrap();
        let mixes_leases = rng.random_bool(0.2);
        let world = World::with_options(seed, members, voters * usize::from(has_voters), |_, o| {
            (o.rank, o.preempt_after) = (rng.random_range(0..3), preempt_after);
            o.lease = if mixes_leases && rng.random() { LEASE * 4 / 5 } else { LEASE };
        });
        let mut sim = Sim::new(world, *[2, 8, 1 << 20].choose(&mut rng).unwrap());
        (sim.ring_count, sim.checks) = (rng.random_range(1..=2), has_voters);
        Workload {
            sim,
            pace: *[LEASE / 10, LEASE / 2].choose(&mut rng).unwrap(),
            longest_hold: *[LEASE / 200, LEASE / 5, LEASE * 5].choose(&mut rng).unwrap(),
            churn: *[0.0, 0.02, 0.1].choose(&mut rng).unwrap(),
            next_call: Time::ZERO,
            unlocks: BTreeMap::new(),
            written: Default::default(),
        }
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.sim.world.now + span;
        while self.sim.world.now < end {
            let next_unlock = self.unlocks.first_key_value().map_or(Time::NEVER, |(key, _)| key.0);
            if !self.sim.step(end.min(self.next_call).min(next_unlock)) {
                self.act();
            }
            while let Some((member, ring, fence)) = self.sim.fresh_grants.pop() {
                self.use_cargo(member, ring, fence);
                let hold = self.sim.world.span((MILLISECOND / 10, self.longest_hold));
                self.unlocks.insert((self.sim.world.now + hold, fence, ring), member);
            }
        }
    }

    fn act(&mut self) {
        let now = self.sim.world.now;
        if let Some(entry) = self.unlocks.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, fence, ring), member) = entry.remove_entry();
            let is_running = self.sim.world.hosts[member].process.is_some();
            if is_running && self.sim.unlock(member, ring, fence).is_none() {
                self.unlocks.insert((now + LEASE / 10, fence, ring), member);
            }
        } else if self.next_call <= now {
            self.next_call = now + self.sim.world.span((MILLISECOND / 5, self.pace));
            self.call();
        }
    }

    fn call(&mut self) {
        let sim = &mut self.sim;
        let timeout = sim.world.span((MILLISECOND / 5, LEASE * 4));
        let rng = &mut sim.world.rng;
        let (member, ring) =
            (rng.random_range(0..sim.world.hosts.len()), rng.random_range(0..sim.ring_count));
        let (count, choice, churns) =
            (rng.random_range(1..=3), rng.random_range(0..20), rng.random_bool(self.churn));
        let Some(is_open) = sim.act(member, |rings, _| rings.members[ring].handles > 0) else {
            return;
        };
        match choice {
            _ if !is_open => drop(sim.act(member, |rings, now| rings.open(now, NAMES[ring]))),
            0 if churns => {
                self.written.iter_mut().for_each(|(_, members)| members.clear());
                if let Some(leader) = sim.world.leader() {
                    sim.world.act(leader, |process, cx| {
                        process.layer.rings.evict(cx.now, &mut process.election, uuid_of(member))
                    });
                }
            }
            1 | 2 if churns => {
                sim.act(member, |rings, now| rings.quit(now));
                sim.world.bounce(member);
            }
            _ if churns => {
                // The last member to leave may take the cargo with it.
                self.written[ring].1.clear();
                let parting =
                    if choice % 2 == 0 { LeaveMode::Graceful } else { LeaveMode::Immediate };
                sim.act(member, |rings, now| rings.close(now, ring, parting));
            }
            0 => {
                let id = sim.ask(member, ring, Request::Lock, timeout);
                sim.cancel(member, ring, id.saturating_sub(count - 1));
            }
            1..9 => drop(sim.ask(member, ring, Request::Lock, timeout)),
            _ if choice % 2 == 0 && sim.quick_ticket(member, ring).is_some() => {}
            _ => drop(sim.ask(member, ring, Request::Tickets(count), timeout)),
        }
        sim.observe();
    }

    /// Under the lock, the cargo is what was last written, unless a member was lost since.
    fn use_cargo(&mut self, member: usize, ring: usize, fence: u64) {
        let (sim, (expected, members)) = (&mut self.sim, &mut self.written[ring]);
        let mut data = fence.to_be_bytes().to_vec();
        data.resize(*[0, 8, 300].choose(&mut sim.world.rng).unwrap(), 0);
        let is_intact =
            !members.is_empty() && !members.iter().any(|seat| is_lost(&sim.world, seat));
        let read = sim.act(member, |rings, now| {
            rings.held_until(now, ring, fence).map(|_| rings.cargo(ring))
        });
        let Some(cargo) = read.flatten() else { return };
        assert!(
            !sim.checks || !is_intact || *cargo == **expected,
            "unsafe: cargo rolled back at {fence}"
        );
        if !data.is_empty() {
            sim.act(member, |rings, now| rings.set_cargo(now, ring, fence, &data).unwrap());
            let running =
                sim.world.hosts.iter().map(|host| Some(host.process.as_ref()?.layer.seat()));
            (*expected, *members) = (data, running.collect::<Option<_>>().unwrap_or_default());
        }
    }

    fn suffer(seed: u64, has_voters: bool) -> Workload {
        let mut load = Workload::new(seed, has_voters);
        let chaos = Chaos::new(&mut load.sim.world);
        load.run_for(LEASE);
        while load.sim.world.now < Time::ZERO + LEASE * 16 {
            let span = chaos.strike(&mut load.sim.world);
            load.sim.observe();
            load.run_for(span);
        }
        load
    }

    /// Ends every fault, and demands one view and that every member is served.
    fn demand_service(mut self) {
        (self.churn, self.longest_hold, self.next_call) = (0.0, MILLISECOND, Time::NEVER);
        self.sim.world.heal();
        self.sim.observe();
        for member in 0..self.sim.world.hosts.len() {
            self.sim.act(member, |rings, now| rings.open(now, NAMES[0]));
        }
        self.run_for(LEASE * 8);
        let sim = &mut self.sim;
        for member in 0..sim.world.hosts.len() {
            if sim.member(member).rings.cx.evicted {
                sim.world.restart_after(member, Duration::ZERO);
            }
        }
        sim.form();
        for member in 0..sim.world.hosts.len() {
            sim.ticket(member);
            let fence = sim.lock(member);
            sim.unlock(member, 0, fence);
        }
    }
}

#[test]
fn no_fault_breaks_a_promise_and_a_healed_ring_serves_everybody() {
    for_each_seed(400, |seed| Workload::suffer(seed, true).demand_service());
}

#[test]
fn without_voters_a_healed_ring_serves_everybody() {
    for_each_seed(100, |seed| Workload::suffer(seed, false).demand_service());
}

const RULES: [Rule; 16] = [
    Rule::SessionFromRequest,
    Rule::AllowForDrift,
    Rule::MembershipLastsOneSession,
    Rule::LeaveViewsOnExpiry,
    Rule::WaitOutInheritedSessions,
    Rule::WaitOutSilentMembers,
    Rule::JumpAfterLoss,
    Rule::SaveViewFirst,
    Rule::SaveCeilingsFirst,
    Rule::StayBelowCeilings,
    Rule::SurrenderIsFinal,
    Rule::NoSurrenderUnderLock,
    Rule::KeepTokenUnderLock,
    Rule::AcceptHopOnce,
    Rule::RefuseOtherEpoch,
    Rule::RingOrder,
];

#[track_caller]
fn assert_needed(rule: Rule, scenario: impl Fn(u64)) {
    let found = safety::without(rule, || first_failure(0..20_000, scenario));
    let (_, failure) = found.unwrap_or_else(|| panic!("needless: {rule:?}"));
    assert!(failure.contains("unsafe: "), "without {rule:?}: {failure}");
}

#[test]
fn removing_any_safety_rule_breaks_a_promise() {
    for rule in RULES {
        assert_needed(rule, |seed| drop(Workload::suffer(seed, true)));
    }
}

/// Random faults take thousands of seeds to arrange this.
#[test]
fn a_leader_gives_no_longer_lease_than_its_successor_will_wait_out() {
    let scenario = |seed| {
        let world = World::with_options(seed, 5, 3, |member, options| {
            options.preempt_after = None;
            options.lease = if member == 1 { LEASE * 5 } else { LEASE };
        });
        let mut sim = Sim::new(world, 1000);
        sim.absent.extend(0..3);
        sim.form();
        sim.lock(3);
        for member in [3, 4] {
            sim.member(member).withhold = |message| matches!(message, Message::Renew { .. });
        }
        sim.resign();
        sim.run_for(LEASE / 50);
        assert_eq!(sim.world.leader(), Some(1));
        sim.world.isolate(&[1, 3]);
        [3, 4].into_iter().for_each(|member| _ = sim.member(member).release());
        sim.lock(4);
    };
    scenario(1);
    assert_needed(Rule::SaveLeaseLengthFirst, scenario);
}
