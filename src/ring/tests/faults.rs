//! Random callers and random faults against every promise, and against the code with one rule
//! removed.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::hosts::Hosts;
use super::probe::{self, Membership, is_lost};
use crate::Time;
use crate::base::safety::Rule;
use crate::log::Sizes;
use crate::ring::{LeaveMode, Request};
use crate::sim::{Chaos, Cluster, ELECTION, LEASE, assert_rule_is_needed, seeds, uuid_of};

const MILLISECOND: Duration = Duration::from_millis(1);

/// What a run's members use a ring for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// Locks and tickets, through handles.
    Both,
    Tickets,
    /// Locks by name, with a handle for a ticket now and then. The ring is often forgotten.
    Names,
}

/// What goes wrong in a run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Faults {
    Any,
    AnyWithoutVoters,
    /// Only what a lock must outlive, on the default ttl.
    Survivable,
}

/// The last cargo written to a ring, and the members and the number of leaders then.
#[derive(Default)]
struct Written {
    cargo: Vec<u8>,
    members: Vec<Membership>,
    leaders: usize,
    /// Whether the writer stays in the ring.
    has_handle: bool,
}

/// Hosts that call at random, and hold each lock for a random time.
struct Workload {
    hosts: Hosts,
    faults: Faults,
    uses: [Use; 2],
    /// The most time between two calls, and the longest that a lock is held.
    pace: Duration,
    longest_hold: Duration,
    /// The chance that a call is one that changes the view.
    churn: f64,
    next_call: Time,
    brief_handle: Option<(usize, usize)>,
    /// The member and ring of each grant, by its time to unlock and its fence.
    unlocks: BTreeMap<(Time, u64, usize), usize>,
    written: [Written; 2],
}

impl Workload {
    fn new(seed: u64, faults: Faults) -> Workload {
        let mut rng = StdRng::seed_from_u64(!seed);
        let (has_voters, is_mild) =
            (faults != Faults::AnyWithoutVoters, faults == Faults::Survivable);
        let voters = *[1, 3, 3, 3, 5][usize::from(is_mild)..].choose(&mut rng).unwrap();
        let members = (voters + rng.random_range(0..=2)).max(2);
        let preempt_after = *[None, Some(LEASE * 3)].choose(&mut rng).unwrap();
        let mixes_leases = rng.random_bool(0.2) && !is_mild;
        // Most are short, so that a run sees many of them end.
        let ttls = [None, Some(LEASE * 2), Some(LEASE / 2), Some(LEASE), Some(LEASE * 3 / 2)];
        let cluster =
            Cluster::group_with(seed, members, voters * usize::from(has_voters), |_, o| {
                (o.rank, o.preempt_after) = (rng.random_range(0..3), preempt_after);
                o.lease = if mixes_leases && rng.random() { LEASE * 4 / 5 } else { LEASE };
                o.session_ttl = ttls.choose(&mut rng).unwrap().filter(|_| !is_mild);
                if seed % 3 == 2 {
                    o.log_sizes = Sizes::TINY;
                }
            });
        let mut hosts = Hosts::new(cluster, *[2, 8, 1 << 20].choose(&mut rng).unwrap());
        (hosts.ring_count, hosts.checks) = (rng.random_range(1..=2), has_voters);
        let uses = [(); 2].map(|()| {
            *[Use::Both, Use::Both, Use::Tickets, Use::Names, Use::Names].choose(&mut rng).unwrap()
        });
        if uses.contains(&Use::Names) {
            hosts.absent.extend(0..members);
        }
        Workload {
            hosts,
            faults,
            uses,
            pace: *[LEASE / 10, LEASE / 2].choose(&mut rng).unwrap(),
            longest_hold: *[LEASE / 200, LEASE / 5, LEASE * 5].choose(&mut rng).unwrap(),
            churn: if is_mild { 0.0 } else { *[0.0, 0.02, 0.1].choose(&mut rng).unwrap() },
            next_call: Time::ZERO,
            brief_handle: None,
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
            match self.hosts.unlock(member, ring, fence) {
                None if is_running => {
                    _ = self.unlocks.insert((now + LEASE / 10, fence, ring), member)
                }
                Some(false) if self.faults == Faults::Survivable => {
                    panic!("unsafe: {member} was healthy, and lost grant {fence}")
                }
                _ => {}
            }
        } else if self.next_call <= now {
            self.next_call = now + self.hosts.cluster.random_span(MILLISECOND / 5..=self.pace);
            self.call();
        }
    }

    fn call(&mut self) {
        let hosts = &mut self.hosts;
        // A handle that served one ticket is closed by the next call, whichever member makes that.
        if let Some((member, ring)) = self.brief_handle.take() {
            hosts.close(member, ring, LeaveMode::Immediate);
        }
        let timeout = hosts.cluster.random_span(MILLISECOND / 5..=LEASE * 4);
        let (size, rng) = (hosts.cluster.size(), hosts.cluster.rng());
        let (member, ring) = (rng.random_range(0..size), rng.random_range(0..hosts.ring_count));
        let (count, choice, churns) =
            (rng.random_range(1..=3), rng.random_range(0..20), rng.random_bool(self.churn));

        let (usage, is_open) = (self.uses[ring], probe::is_open(&hosts.cluster, member, ring));

        match choice {
            _ if !hosts.cluster.is_running(member) => {}
            19 if count < 3 && usage != Use::Tickets && self.faults != Faults::Survivable => {
                // Now and then it names a grant that is over.
                let fence = hosts.checkers[ring].last_fence.saturating_sub(u64::from(churns));
                hosts.revoke(member, ring, fence, timeout);
            }
            _ if usage == Use::Names && is_open => hosts.close(member, ring, LeaveMode::Immediate),
            3..7 if usage == Use::Names => {
                hosts.open(member, ring);
                hosts.ask(member, ring, Request::Tickets(count), timeout);
                self.brief_handle = Some((member, ring));
            }
            7..12 if usage == Use::Names => drop(hosts.ask_by_name(member, ring, Duration::ZERO)),
            _ if usage == Use::Names && !churns => drop(hosts.ask_by_name(member, ring, timeout)),
            _ if usage != Use::Names && !is_open => hosts.open(member, ring),
            0 if churns => {
                self.written.iter_mut().for_each(|written| written.members.clear());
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
                self.written[ring].members.clear();
                let mode = if choice % 2 == 0 { LeaveMode::Graceful } else { LeaveMode::Immediate };
                hosts.close(member, ring, mode);
            }
            _ if usage == Use::Tickets => {
                hosts.ask(member, ring, Request::Tickets(count), timeout);
            }
            0 if self.faults != Faults::Survivable => {
                let id = hosts.ask(member, ring, Request::Lock, timeout);
                hosts.cancel(member, ring, id.saturating_sub(count - 1));
            }
            1 | 2 => drop(hosts.ask_by_name(member, ring, timeout * (choice - 1))),
            3..9 => drop(hosts.ask(member, ring, Request::Lock, timeout)),
            _ if choice % 2 == 0 && hosts.local_ticket(member, ring).is_some() => {}
            _ => drop(hosts.ask(member, ring, Request::Tickets(count), timeout)),
        }
        hosts.observe();
    }

    /// Under the lock, the cargo is what was last written, unless a member was lost since. That of
    /// a ring without members also goes with its leader.
    fn use_cargo(&mut self, member: usize, ring: usize, fence: u64) {
        let (hosts, written) = (&mut self.hosts, &mut self.written[ring]);
        let mut cargo = fence.to_be_bytes().to_vec();
        cargo.resize(*[0, 8, 300].choose(hosts.cluster.rng()).unwrap(), 0);
        let leaders = hosts.cluster.leaders();
        let is_intact = !written.members.is_empty()
            && !written.members.iter().any(|member| is_lost(&hosts.cluster, member))
            && (written.leaders == leaders || written.has_handle);
        let read = hosts.act_on(member, ring, |node, ring| {
            node.held_for(ring, fence).and(node.cargo(ring).ok())
        });
        let Some(found) = read.flatten() else { return };
        assert!(
            !hosts.checks || !is_intact || *found == *written.cargo,
            "unsafe: cargo rolled back at {fence}"
        );
        if !cargo.is_empty() {
            hosts.act_on(member, ring, |node, ring| node.set_cargo(ring, fence, &cargo).unwrap());
            let running = (0..hosts.cluster.size()).map(|id| probe::locker(&hosts.cluster, id));
            let members = running.collect::<Option<_>>().unwrap_or_default();
            let has_handle =
                self.uses[ring] != Use::Names && probe::is_open(&hosts.cluster, member, ring);
            *written = Written { cargo, members, leaders, has_handle };
        }
    }

    fn suffer(seed: u64, faults: Faults) -> Workload {
        let mut load = Workload::new(seed, faults);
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

    /// Three times over: a leader's crash, a handover or a blip of two leases.
    fn survive(seed: u64) -> Workload {
        let mut load = Workload::new(seed, Faults::Survivable);
        load.longest_hold = LEASE * 5;
        load.hosts.observe();
        for _ in 0..3 {
            let calm = load.hosts.cluster.random_span(LEASE * 2..=LEASE * 3);
            load.run_for(calm);
            let cluster = &mut load.hosts.cluster;
            let (size, leader) = (cluster.size(), cluster.leader().unwrap_or(0));
            let anyone = cluster.random_below(size);
            match cluster.random_below(4) {
                0 => {
                    cluster.restart_after(leader, LEASE * 2);
                    load.unlocks.retain(|_, member| *member != leader);
                }
                1 => _ = cluster.with(leader, |node| node.resign(ELECTION)),
                2 => cluster.partition(&[anyone]),
                _ => (0..size).for_each(|id| cluster.partition(&[id])),
            }
            load.run_for(LEASE * 2);
            load.hosts.cluster.network.mend();
        }
        load
    }

    /// Ends every fault, and demands one view and that every member is served.
    fn demand_service(mut self) {
        (self.churn, self.longest_hold, self.next_call) = (0.0, MILLISECOND, Time::NEVER);
        self.hosts.absent.clear();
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
    seeds(400).for_each(|seed| Workload::suffer(seed, Faults::Any).demand_service());
}

#[test]
fn without_voters_a_healed_ring_serves_everybody() {
    seeds(100).for_each(|seed| Workload::suffer(seed, Faults::AnyWithoutVoters).demand_service());
}

#[test]
fn a_healthy_holder_keeps_its_lock_through_a_leaders_crash_a_handover_and_a_blip() {
    seeds(100).for_each(|seed| Workload::survive(seed).demand_service());
}

/// Each search starts at a seed that is known to fail, and goes on if the code has changed since.
const RULES: [(Rule, u64); 20] = [
    (Rule::SessionFromRequest, 87),
    (Rule::MembershipLastsOneSession, 59),
    (Rule::LeaveViewsOnExpiry, 10),
    (Rule::WaitOutInheritedSessions, 3),
    (Rule::WaitOutSilentMembers, 2),
    (Rule::JumpAfterLoss, 3),
    (Rule::SaveViewFirst, 12),
    (Rule::SaveCeilingsFirst, 136),
    (Rule::StayBelowCeilings, 3),
    (Rule::SurrenderIsFinal, 4),
    (Rule::NoSurrenderUnderLock, 4),
    (Rule::KeepTokenUnderLock, 4),
    (Rule::RevokeAtEndOfLease, 4),
    (Rule::AcceptHopOnce, 3),
    (Rule::RefuseOtherEpoch, 3),
    (Rule::LeaseWithinLeaders, 101),
    (Rule::WaitOutGrace, 10),
    (Rule::LockUnderLongLease, 95),
    (Rule::FenceFloor, 4),
    (Rule::RingOrder, 7),
];

#[test]
fn removing_any_safety_rule_breaks_a_promise() {
    for (rule, seed) in RULES {
        assert_rule_is_needed(rule, seed..seed + 5000, |seed| {
            drop(Workload::suffer(seed, Faults::Any))
        });
    }
}
