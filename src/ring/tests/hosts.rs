//! Simulated hosts: the verbs that tests use, with every promise checked after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::checker::Checker;
use super::probe::{self, NAMES, PROBE, Probe, Sighting, Watched, name_of};
use crate::node::Machine;
use crate::ring::{LeaveMode, Message, Request, RingView};
use crate::sim::{Cluster, ELECTION, LEASE};
use crate::{Answer, Error, RequestId, Result, RingId, Time};

pub const PATIENCE: Duration = LEASE.saturating_mul(20);

/// Long enough for a few round trips and syncs.
pub const MOMENT: Duration = Duration::from_millis(30);
/// The default ttl.
pub const TTL: Duration = LEASE.saturating_mul(5);

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

/// What a request asked of which ring.
#[derive(Clone, Copy)]
enum Call {
    Request(usize, Request),
    NamedLock(usize),
    /// With the fence.
    Revoke(usize, u64),
    Query,
}

pub struct Hosts {
    pub cluster: Cluster,
    pub checkers: [Checker; 2],
    /// Without voters there are no promises to check.
    pub checks: bool,
    pub results: BTreeMap<u64, Result<Answer>>,
    /// Grants that the test has not picked up: member, ring and fence.
    pub fresh_grants: Vec<(usize, usize, u64)>,
    /// The members that do not open the rings when they start.
    pub absent: BTreeSet<usize>,
    /// How many rings a member opens then.
    pub ring_count: usize,
    /// By member and by the node's id for it: the test's id for a request, and what it asked.
    pending: BTreeMap<(usize, RequestId), (u64, Call)>,
    /// The member, ring and fence of each grant of a named lock.
    named_grants: BTreeSet<(usize, usize, u64)>,
    request_ids: BTreeMap<u64, (usize, RequestId)>,
    last_id: u64,
}

impl Hosts {
    pub fn new(mut cluster: Cluster, headroom: u64) -> Hosts {
        let members = (0..cluster.size()).map(|_| Watched::default()).collect();
        PROBE.set(Probe { headroom, members, ..Probe::default() });
        // The probe sees each member start.
        (0..cluster.size()).for_each(|member| cluster.with(member, |_| {}));
        let checker = |ring| {
            let mut checker = Checker::default();
            checker.ring = ring;
            checker
        };
        Hosts {
            cluster,
            checkers: [checker(0), checker(1)],
            checks: true,
            results: BTreeMap::new(),
            fresh_grants: Vec::new(),
            absent: BTreeSet::new(),
            ring_count: 1,
            pending: BTreeMap::new(),
            named_grants: BTreeSet::new(),
            request_ids: BTreeMap::new(),
            last_id: 0,
        }
    }

    /// A calm ring of `members`, of which the first three vote and member 0 leads.
    pub fn formed(seed: u64, members: usize) -> Hosts {
        let mut hosts = Hosts::unstarted(seed, members);
        hosts.form();
        hosts
    }

    /// A calm group with a leader, in which nobody has opened a ring.
    pub fn idle(seed: u64, members: usize) -> Hosts {
        let mut hosts = Hosts::unstarted(seed, members);
        hosts.absent.extend(0..members);
        hosts.run_until(|hosts| hosts.cluster.agreed_leader().is_some());
        hosts.run_for(LEASE / 2);
        hosts
    }

    pub fn unstarted(seed: u64, members: usize) -> Hosts {
        let cluster =
            Cluster::group_with(seed, members, 3, |_, options| options.preempt_after = None);
        Hosts::new(cluster, 1000)
    }

    /// Runs until all running members that are not absent share one view of ring 0.
    #[track_caller]
    pub fn form(&mut self) {
        self.run_for(Duration::from_micros(1));
        let start = self.cluster.now();
        while !self.is_formed() {
            assert!(
                self.cluster.now() - start < PATIENCE,
                "no common view: {}",
                self.cluster.dump()
            );
            self.run_for(LEASE / 100);
        }
    }

    fn is_formed(&self) -> bool {
        let is_present =
            |i: &usize| self.cluster.try_node(*i).is_some() && !self.absent.contains(i);
        let present: Vec<usize> = (0..self.cluster.size()).filter(is_present).collect();
        let epoch = self.view(present[0]).map(|view| view.epoch);
        present.iter().all(|&member| {
            self.view(member)
                .is_some_and(|v| Some(v.epoch) == epoch && v.members.len() == present.len())
        })
    }

    pub fn ring_id(&self, member: usize, ring: usize) -> RingId {
        probe::ring_id(&self.cluster, member, ring)
    }

    pub fn view(&self, member: usize) -> Option<RingView> {
        self.cluster.try_node(member)?.ring_view(self.ring_id(member, 0))
    }

    /// Keeps back the messages of a member that `picks` chooses, until [`Hosts::release`].
    pub fn withhold(&mut self, member: usize, picks: fn(&Message) -> bool) {
        PROBE.with_borrow_mut(|probe| probe.members[member].withhold = Some(picks));
    }

    /// Sends what was kept back, and returns how many messages that was.
    pub fn release(&mut self, member: usize) -> usize {
        let withheld = PROBE.with_borrow_mut(|probe| {
            probe.members[member].withhold = None;
            std::mem::take(&mut probe.members[member].withheld)
        });
        let count = withheld.len();
        self.act(member, |node| node.rings_mut(ELECTION).0.outbox().extend(withheld));
        count
    }

    /// Gives a command to a member, unless it is down or paused.
    pub fn act<T>(&mut self, member: usize, command: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let result = self.cluster.try_with(member, command);
        self.observe();
        result
    }

    pub fn open(&mut self, member: usize, ring: usize) {
        self.act(member, |node| node.open_ring(ELECTION, &name_of(ring)).unwrap());
    }

    /// Like [`Hosts::act`], for a command about a ring.
    pub fn act_on<T>(
        &mut self,
        member: usize,
        ring: usize,
        command: impl FnOnce(&mut Machine, RingId) -> T,
    ) -> Option<T> {
        let ring = self.ring_id(member, ring);
        self.act(member, |node| command(node, ring))
    }

    pub fn close(&mut self, member: usize, ring: usize, mode: LeaveMode) {
        self.excuse(member, ring);
        self.act_on(member, ring, |node, ring| node.leave_ring_with(ring, mode));
    }

    fn excuse(&mut self, member: usize, ring: usize) {
        self.checkers.get_mut(ring).into_iter().for_each(|checker| checker.excuse(member));
    }

    pub fn observe(&mut self) {
        while let Some((member, sighting)) = PROBE.with_borrow_mut(|it| it.sightings.pop_front()) {
            match sighting {
                Sighting::Started => {
                    self.checkers
                        .iter_mut()
                        .for_each(|checker| _ = checker.waiting.remove(&member));
                    self.pending.retain(|&(asker, _), _| asker != member);
                    let names = NAMES.iter().take(self.ring_count);
                    for name in names.filter(|_| !self.absent.contains(&member)) {
                        self.cluster
                            .try_with(member, |node| node.open_ring(ELECTION, name).unwrap());
                    }
                }
                Sighting::Done(request_id, answer, states) => {
                    let (id, call) =
                        self.pending.remove(&(member, request_id)).expect("a request ends once");
                    if let (Call::Revoke(ring, fence), Some(_)) = (call, &answer) {
                        self.checkers[ring].revoked(&self.cluster, fence);
                    }
                    if let Call::Request(ring, _) | Call::NamedLock(ring) = call {
                        if let Some(checker) = self.checkers.get_mut(ring).filter(|_| self.checks) {
                            checker.waiting.entry(member).or_default().remove(&id);
                            let (by, jump) = states[ring];
                            match (call, &answer) {
                                (_, &Some(Answer::Fence(fence))) => {
                                    checker.granted(member, by, fence)
                                }
                                (
                                    Call::Request(_, Request::Tickets(count)),
                                    &Some(Answer::Tickets(first)),
                                ) => {
                                    checker.issued(&self.cluster, by, first, count, jump);
                                }
                                _ => {}
                            }
                        }
                        if let Some(Answer::Fence(fence)) = answer {
                            self.fresh_grants.push((member, ring, fence));
                            if let Call::NamedLock(_) = call {
                                self.named_grants.insert((member, ring, fence));
                            }
                        }
                    }
                    let result =
                        self.cluster.node_mut(member).and_then(|it| it.take_result(request_id));
                    self.results.extend(result.map(|result| (id, result)));
                }

                _ if !self.checks => {}
                Sighting::Arrived { ring } => self.checkers[ring].arrived(member),
                Sighting::Passed { ring, hop, requests, size, to } => {
                    self.checkers[ring].passed(member, hop, &requests, size);
                    self.checkers[ring].may_have_token(to);
                }
                Sighting::Minted { ring, to } => self.checkers[ring].may_have_token(to),
            }
        }
        self.checkers.iter_mut().for_each(|checker| checker.check_grants(&self.cluster));
    }

    /// Handles one input that is due by `limit`, and returns whether there was one.
    pub fn step(&mut self, limit: Time) -> bool {
        let stepped = self.cluster.step(limit).is_some();
        self.observe();
        stepped
    }

    pub fn run_for(&mut self, span: Duration) {
        let limit = self.cluster.now() + span;
        while self.step(limit) {}
    }

    /// Returns how long it took for `goal` to hold.
    #[track_caller]
    pub fn run_until(&mut self, goal: impl Fn(&Hosts) -> bool) -> Duration {
        let start = self.cluster.now();
        while !goal(self) {
            assert!(self.step(start + PATIENCE * 2) || goal(self), "the goal was not reached");
        }
        self.cluster.now() - start
    }

    pub fn ask(&mut self, member: usize, ring: usize, request: Request, timeout: Duration) -> u64 {
        let id = self.ring_id(member, ring);
        self.start(member, Call::Request(ring, request), |node| node.ask_ring(id, request, timeout))
    }

    pub fn ask_by_name(&mut self, member: usize, ring: usize, timeout: Duration) -> u64 {
        self.start(member, Call::NamedLock(ring), |node| {
            Ok(node.start_named_lock(ELECTION, &name_of(ring), timeout)?.1)
        })
    }

    pub fn revoke(&mut self, member: usize, ring: usize, fence: u64, timeout: Duration) -> u64 {
        self.start(member, Call::Revoke(ring, fence), |node| {
            node.start_revoke_lock(ELECTION, &name_of(ring), fence, timeout)
        })
    }

    /// Starts a request that joins no ring.
    pub fn query(
        &mut self,
        member: usize,
        start: impl FnOnce(&mut Machine) -> Result<RequestId>,
    ) -> u64 {
        self.start(member, Call::Query, start)
    }

    /// Starts a request and returns its id. One that is refused ends at once.
    fn start(
        &mut self,
        member: usize,
        call: Call,
        start: impl FnOnce(&mut Machine) -> Result<RequestId>,
    ) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        match self.cluster.try_with(member, start) {
            Some(Ok(request_id)) => {
                self.pending.insert((member, request_id), (id, call));
                self.request_ids.insert(id, (member, request_id));
                if let Call::Request(ring, Request::Lock | Request::Tickets(_))
                | Call::NamedLock(ring) = call
                    && let Some(checker) = self.checkers.get_mut(ring)
                {
                    checker.waiting.entry(member).or_default().insert(id);
                }
            }
            refused => {
                let error = refused.and_then(Result::err).unwrap_or(Error::RingClosed);
                self.results.insert(id, Err(error));
            }
        }
        self.observe();
        id
    }

    pub fn resign(&mut self) {
        let old = self.cluster.leader().unwrap();
        self.cluster.with(old, |node| node.resign(ELECTION)).unwrap();
        self.run_until(|hosts| hosts.cluster.leader().is_some_and(|new| new != old));
    }

    pub fn cancel(&mut self, member: usize, ring: usize, id: u64) {
        if let Some(&(_, request)) = self.request_ids.get(&id).filter(|(asker, _)| *asker == member)
        {
            self.excuse(member, ring);
            self.act_on(member, ring, |node, ring| {
                node.cancel_ring_request(ring, request).unwrap()
            });
        }
    }

    /// Takes a ticket by the quick path, if that is open.
    pub fn local_ticket(&mut self, member: usize, ring: usize) -> Option<u64> {
        let id = self.ring_id(member, ring);
        let first = self.cluster.node_mut(member)?.local_ticket(id, 1)?;
        let (by, jump) = probe::state_in(&self.cluster, member, ring);
        if self.checks {
            self.checkers[ring].issued(&self.cluster, by, first, 1, jump);
        }
        Some(first)
    }

    #[track_caller]
    pub fn wait(&mut self, id: u64) -> Result<Answer> {
        self.run_until(|hosts| hosts.results.contains_key(&id));
        self.results.remove(&id).expect("it has ended")
    }

    #[track_caller]
    pub fn number(&mut self, id: u64) -> u64 {
        match self.wait(id) {
            Ok(Answer::Fence(number) | Answer::Tickets(number)) => number,
            other => panic!("request {id} ended in {other:?}"),
        }
    }

    #[track_caller]
    pub fn lock(&mut self, member: usize) -> u64 {
        let id = self.ask(member, 0, Request::Lock, PATIENCE);
        self.number(id)
    }

    #[track_caller]
    pub fn lock_by_name(&mut self, member: usize, ring: usize) -> u64 {
        let id = self.ask_by_name(member, ring, PATIENCE);
        self.number(id)
    }

    #[track_caller]
    pub fn ticket(&mut self, member: usize) -> u64 {
        let id = self.ask(member, 0, Request::Tickets(1), PATIENCE);
        self.number(id)
    }

    pub fn holds(&self, member: usize, fence: u64) -> bool {
        probe::holds(&self.cluster, member, 0, fence)
    }

    /// Returns whether the member still had the lock, or `None` if it is down or paused.
    pub fn unlock(&mut self, member: usize, ring: usize, fence: u64) -> Option<bool> {
        let id = self.ring_id(member, ring);
        self.excuse(member, ring);
        let unlocked = self.cluster.try_with(member, |node| {
            match self.named_grants.remove(&(member, ring, fence)) {
                true => node.release_named_lock(id, fence).is_ok(),
                false => node.unlock(id, fence).is_ok(),
            }
        });
        if unlocked == Some(true) && self.checks && ring < NAMES.len() {
            self.checkers[ring].check_unlock(member, fence);
        }
        self.observe();
        unlocked
    }
}

/// The next test may run on this thread.
impl Drop for Hosts {
    fn drop(&mut self) {
        PROBE.take();
    }
}
