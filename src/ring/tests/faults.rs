//! Random callers and random faults against every promise, and against the code with one rule
//! removed.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::hosts::{Hosts, ring_id};
use super::probe::{self, is_lost};
use crate::Time;
use crate::base::safety::Rule;
use crate::ring::types::ViewMember;
use crate::ring::{LeaveMode, Message, Request};
use crate::sim::{Chaos, Cluster, ELECTION, LEASE, assert_rule_is_needed, seeds, uuid_of};

const MILLISECOND: Duration = Duration::from_millis(1);

/// Hosts that call at random, and hold each lock for a random time.
struct Workload {
    hosts: Hosts,
    /// The most time between two calls, and the longest that a lock is held.
    pace: Duration,
    longest_hold: Duration,
    /// The chance that a call is one that changes the view.
    churn: f64,
    next_call: Time,
    /// The member and ring of each grant, by its time to unlock and its fence.
    unlocks: BTreeMap<(Time, u64, usize), usize>,
    /// Per ring, the last cargo written, and the members that there were then.
    written: [(Vec<u8>, Vec<ViewMember>); 2],
}

impl Workload {
    fn new(seed: u64, has_voters: bool) -> Workload {
        let mut rng = StdRng::seed_from_u64(!seed);
        let voters = *[1, 3, 3, 3, 5].choose(&mut rng).unwrap();
        let members = (voters + rng.random_range(0..=2)).max(2);
        let preempt_after = *[None, Some(LEASE * 3)].choose(&mut rng).unwrap();
        let mixes_leases = rng.random_bool(0.2);
        let cluster =
            Cluster::group_with(seed, members, voters * usize::from(has_voters), |_, o| {
                (o.rank, o.preempt_after) = (rng.random_range(0..3), preempt_after);
                o.lease = if mixes_leases && rng.random() { LEASE * 4 / 5 } else { LEASE };
            });
        let mut hosts = Hosts::new(cluster, *[2, 8, 1 << 20].choose(&mut rng).unwrap());
        (hosts.ring_count, hosts.checks) = (rng.random_range(1..=2), has_voters);
        Workload {
            hosts,
            pace: *[LEASE / 10, LEASE / 2].choose(&mut rng).unwrap(),
            longest_hold: *[LEASE / 200, LEASE / 5, LEASE * 5].choose(&mut rng).unwrap(),
            churn: *[0.0, 0.02, 0.1].choose(&mut rng).unwrap(),
            next_call: Time::ZERO,
            unlocks: BTreeMap::new(),
            written: Default::default(),
        }
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.hosts.cluster.now() + span;
        while self.hosts.cluster.now() < end {
            let next_unlock = self.unlocks.first_key_value().map_or(Time::NEVER, |(key, _)| key.0);
            if !self.hosts.step(end.min(self.next_call).min(next_unlock)) {
                self.act();
            }
            while let Some((member, ring, fence)) = self.hosts.fresh_grants.pop() {
                self.use_cargo(member, ring, fence);
                let hold = self.hosts.cluster.random_span(MILLISECOND / 10..=self.longest_hold);
                self.unlocks.insert((self.hosts.cluster.now() + hold, fence, ring), member);
            }
        }
    }

    fn act(&mut self) {
        let now = self.hosts.cluster.now();
        if let Some(entry) = self.unlocks.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, fence, ring), member) = entry.remove_entry();
            let is_running = self.hosts.cluster.try_node(member).is_some();
            if is_running && self.hosts.unlock(member, ring, fence).is_none() {
                self.unlocks.insert((now + LEASE / 10, fence, ring), member);
            }
        } else if self.next_call <= now {
            self.next_call = now + self.hosts.cluster.random_span(MILLISECOND / 5..=self.pace);
            self.call();
        }
    }

    fn call(&mut self) {
        let hosts = &mut self.hosts;
        let timeout = hosts.cluster.random_span(MILLISECOND / 5..=LEASE * 4);
        let (size, rng) = (hosts.cluster.size(), hosts.cluster.rng());
        let (member, ring) = (rng.random_range(0..size), rng.random_range(0..hosts.ring_count));
        let (count, choice, churns) =
            (rng.random_range(1..=3), rng.random_range(0..20), rng.random_bool(self.churn));

        match choice {
            _ if !hosts.cluster.is_running(member) => {}
            _ if !probe::is_open(&hosts.cluster, member, ring) => hosts.open(member, ring),
            0 if churns => {
                self.written.iter_mut().for_each(|(_, members)| members.clear());
                if let Some(leader) = hosts.cluster.leader() {
                    hosts.act(leader, |node| node.evict(ELECTION, uuid_of(member)));
                }
            }
            1 | 2 if churns => {
                hosts.cluster.quit(member);
                hosts.cluster.recover_later(member);
            }
            _ if churns => {
                // The last member to leave may take the cargo with it.
                self.written[ring].1.clear();
                let mode = if choice % 2 == 0 { LeaveMode::Graceful } else { LeaveMode::Immediate };
                hosts.act(member, |node| node.part_from_ring(ring_id(ring), mode));
            }
            0 => {
                let id = hosts.ask(member, ring, Request::Lock, timeout);
                hosts.cancel(member, ring, id.saturating_sub(count - 1));
            }
            1..9 => drop(hosts.ask(member, ring, Request::Lock, timeout)),
            _ if choice % 2 == 0 && hosts.quick_ticket(member, ring).is_some() => {}
            _ => drop(hosts.ask(member, ring, Request::Tickets(count), timeout)),
        }
        hosts.observe();
    }

    /// Under the lock, the cargo is what was last written, unless a member was lost since.
    fn use_cargo(&mut self, member: usize, ring: usize, fence: u64) {
        let (hosts, (expected, members)) = (&mut self.hosts, &mut self.written[ring]);
        let mut data = fence.to_be_bytes().to_vec();
        data.resize(*[0, 8, 300].choose(hosts.cluster.rng()).unwrap(), 0);
        let is_intact =
            !members.is_empty() && !members.iter().any(|member| is_lost(&hosts.cluster, member));
        let read = hosts.act(member, |node| {
            node.held_for(ring_id(ring), fence).and(node.cargo(ring_id(ring)).ok())
        });
        let Some(cargo) = read.flatten() else { return };
        assert!(
            !hosts.checks || !is_intact || *cargo == **expected,
            "unsafe: cargo rolled back at {fence}"
        );
        if !data.is_empty() {
            hosts.act(member, |node| node.set_cargo(ring_id(ring), fence, &data).unwrap());
            let running = (0..hosts.cluster.size()).map(|id| probe::identity(&hosts.cluster, id));
            (*expected, *members) = (data, running.collect::<Option<_>>().unwrap_or_default());
        }
    }

    fn suffer(seed: u64, has_voters: bool) -> Workload {
        let mut load = Workload::new(seed, has_voters);
        let mut chaos = Chaos::new(&mut load.hosts.cluster);
        let end = load.hosts.cluster.now() + LEASE * 16;
        load.hosts.observe();
        load.run_for(LEASE);
        while load.hosts.cluster.now() < end {
            let span = chaos.strike(&mut load.hosts.cluster);
            load.hosts.observe();
            load.run_for(span);
        }
        load
    }

    /// Ends every fault, and demands one view and that every member is served.
    fn demand_service(mut self) {
        (self.churn, self.longest_hold, self.next_call) = (0.0, MILLISECOND, Time::NEVER);
        self.hosts.cluster.end_faults();
        self.hosts.observe();
        for member in 0..self.hosts.cluster.size() {
            self.hosts.open(member, 0);
        }
        self.run_for(LEASE * 8);
        let hosts = &mut self.hosts;
        for member in 0..hosts.cluster.size() {
            if probe::is_evicted(&hosts.cluster, member) {
                hosts.cluster.restart_after(member, Duration::ZERO);
            }
        }
        hosts.form();
        for member in 0..hosts.cluster.size() {
            hosts.ticket(member);
            let fence = hosts.lock(member);
            hosts.unlock(member, 0, fence);
        }
    }
}

#[test]
fn no_fault_breaks_a_promise_and_a_healed_ring_serves_everybody() {
    seeds(400).for_each(|seed| Workload::suffer(seed, true).demand_service());
}

#[test]
fn without_voters_a_healed_ring_serves_everybody() {
    seeds(100).for_each(|seed| Workload::suffer(seed, false).demand_service());
}

/// Each search starts at a seed that is known to fail, and goes on if the code has changed since.
const RULES: [(Rule, u64); 16] = [
    (Rule::SessionFromRequest, 167),
    (Rule::AllowForDrift, 1692),
    (Rule::MembershipLastsOneSession, 308),
    (Rule::LeaveViewsOnExpiry, 16),
    (Rule::WaitOutInheritedSessions, 14),
    (Rule::WaitOutSilentMembers, 3),
    (Rule::JumpAfterLoss, 4),
    (Rule::SaveViewFirst, 2),
    (Rule::SaveCeilingsFirst, 394),
    (Rule::StayBelowCeilings, 33),
    (Rule::SurrenderIsFinal, 18),
    (Rule::NoSurrenderUnderLock, 24),
    (Rule::KeepTokenUnderLock, 3),
    (Rule::AcceptHopOnce, 0),
    (Rule::RefuseOtherEpoch, 51),
    (Rule::RingOrder, 6),
];

#[test]
fn removing_any_safety_rule_breaks_a_promise() {
    for (rule, seed) in RULES {
        assert_rule_is_needed(rule, seed..seed + 5000, |seed| drop(Workload::suffer(seed, true)));
    }
}

/// Random faults take thousands of seeds to arrange this.
#[test]
fn a_leader_gives_no_longer_lease_than_its_successor_will_wait_out() {
    let scenario = |seed| {
        let cluster = Cluster::group_with(seed, 5, 3, |member, options| {
            options.preempt_after = None;
            options.lease = if member == 1 { LEASE * 5 } else { LEASE };
        });
        let mut hosts = Hosts::new(cluster, 1000);
        hosts.absent.extend(0..3);
        hosts.form();
        hosts.lock(3);
        for member in [3, 4] {
            hosts.withhold(member, |message| matches!(message, Message::Renew { .. }));
        }
        hosts.resign();
        hosts.run_for(LEASE / 50);
        assert_eq!(hosts.cluster.leader(), Some(1));
        hosts.cluster.partition(&[1, 3]);
        [3, 4].into_iter().for_each(|member| _ = hosts.release(member));
        hosts.lock(4);
    };
    assert_rule_is_needed(Rule::SaveLeaseLengthFirst, 0..100, scenario);
}
