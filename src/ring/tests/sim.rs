//! Simulated hosts: the verbs that tests use, with every promise checked after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::checker::{Checker, holds};
use super::member::{HEADROOM, Member, NAMES, SIGHTINGS, Sighting};
use crate::Time;
use crate::election::sim::{LEASE, World};
use crate::ring::{Outcome, Request, RingView, Rings};
use crate::{Answer, Error, RequestId, Result};

pub const PATIENCE: Duration = LEASE.saturating_mul(20);

pub struct Sim {
    pub world: World<Member>,
    pub checkers: [Checker; 2],
    /// Without voters there are no promises to check.
    pub checks: bool,
    pub results: BTreeMap<u64, Result<Answer>>,
    /// Grants that the test has not picked up: member, ring and fence.
    pub fresh_grants: Vec<(usize, usize, u64)>,
    /// The outcomes that end no request.
    pub news: Vec<(usize, Outcome)>,
    /// The members that do not open the rings when they start.
    pub absent: BTreeSet<usize>,
    /// How many rings a member opens then.
    pub ring_count: usize,
    pending: BTreeMap<u64, (usize, Request)>,
    last_id: u64,
}

impl Sim {
    pub fn new(world: World<Member>, headroom: u64) -> Sim {
        SIGHTINGS.take();
        HEADROOM.set(headroom);
        let checker = |ring| {
            let mut checker = Checker::default();
            checker.ring = ring;
            checker
        };
        Sim {
            world,
            checkers: [checker(0), checker(1)],
            checks: true,
            results: BTreeMap::new(),
            fresh_grants: Vec::new(),
            news: Vec::new(),
            absent: BTreeSet::new(),
            ring_count: 1,
            pending: BTreeMap::new(),
            last_id: 0,
        }
    }

    /// A calm ring of `members`, of which the first three vote and member 0 leads.
    pub fn formed(seed: u64, members: usize) -> Sim {
        let mut sim = Sim::unstarted(seed, members);
        sim.form();
        sim
    }

    pub fn unstarted(seed: u64, members: usize) -> Sim {
        let world =
            World::with_options(seed, members, 3, |_, options| options.preempt_after = None);
        Sim::new(world, 1000)
    }

    /// Runs until all running members that are not absent share one view of ring 0.
    #[track_caller]
    pub fn form(&mut self) {
        self.run_for(Duration::from_micros(1));
        let start = self.world.now;
        while !self.is_formed() {
            assert!(self.world.now - start < PATIENCE, "no common view: {}", self.world.dump());
            self.run_for(LEASE / 100);
        }
    }

    fn is_formed(&self) -> bool {
        let is_present =
            |i: &usize| self.world.hosts[*i].process.is_some() && !self.absent.contains(i);
        let present: Vec<usize> = (0..self.world.hosts.len()).filter(is_present).collect();
        let epoch = self.view(present[0]).map(|view| view.epoch);
        present.iter().all(|&member| {
            self.view(member)
                .is_some_and(|v| Some(v.epoch) == epoch && v.members.len() == present.len())
        })
    }

    pub fn view(&self, member: usize) -> Option<RingView> {
        let host = &self.world.hosts[member];
        let rings = &host.process.as_ref()?.layer.rings;
        rings.members.first().and_then(|_| rings.view(host.clock(self.world.now), 0))
    }

    pub fn member(&mut self, member: usize) -> &mut Member {
        &mut self.world.hosts[member].process.as_mut().expect("it runs").layer
    }

    /// Gives a command to a member's rings, unless it is down or paused.
    pub fn act<T>(
        &mut self,
        member: usize,
        command: impl FnOnce(&mut Rings, Time) -> T,
    ) -> Option<T> {
        let result =
            self.world.act(member, |process, cx| command(&mut process.layer.rings, cx.now));
        self.observe();
        result
    }

    pub fn observe(&mut self) {
        while let Some((member, sighting)) = SIGHTINGS.with_borrow_mut(|all| all.pop_front()) {
            match sighting {
                Sighting::Started => {
                    self.checkers
                        .iter_mut()
                        .for_each(|checker| _ = checker.waiting.remove(&member));
                    let names = NAMES.iter().take(self.ring_count);
                    for name in names.filter(|_| !self.absent.contains(&member)) {
                        self.world.act(member, |p, cx| p.layer.rings.open(cx.now, name).unwrap());
                    }
                }
                Sighting::Outcome(Outcome::Done(RequestId(id), result), seat, jumps) => {
                    let (ring, request) = self.pending.remove(&id).expect("a request ends once");
                    if let Some(checker) = self.checkers.get_mut(ring).filter(|_| self.checks) {
                        checker.waiting.entry(member).or_default().remove(&id);
                        match (request, &result) {
                            (Request::Lock, Ok(Answer::Fence(fence))) => {
                                checker.granted(member, *fence)
                            }
                            (Request::Tickets(count), Ok(Answer::Tickets(first))) => {
                                checker.issued(&self.world, seat, *first, count, jumps[ring]);
                            }
                            _ => {}
                        }
                    }
                    if let (Request::Lock, Ok(Answer::Fence(fence))) = (request, &result) {
                        self.fresh_grants.push((member, ring, *fence));
                    }
                    self.results.insert(id, result);
                }
                Sighting::Outcome(outcome, ..) => self.news.push((member, outcome)),
                _ if !self.checks => {}
                Sighting::Arrived { ring } => self.checkers[ring].arrived(member),
                Sighting::Passed { ring, hop, requests, size, to } => {
                    self.checkers[ring].passed(member, hop, &requests, size);
                    self.checkers[ring].may_have_token(to);
                }
                Sighting::Minted { ring, to } => self.checkers[ring].may_have_token(to),
            }
        }
        self.checkers.iter_mut().for_each(|checker| checker.check_grants(&self.world));
    }

    /// Handles one input that is due by `limit`, and returns whether there was one.
    pub fn step(&mut self, limit: Time) -> bool {
        let stepped = self.world.step(limit).is_some();
        self.observe();
        stepped
    }

    pub fn run_for(&mut self, span: Duration) {
        let limit = self.world.now + span;
        while self.step(limit) {}
    }

    /// Returns how long it took for `goal` to hold.
    #[track_caller]
    pub fn run_until(&mut self, goal: impl Fn(&Sim) -> bool) -> Duration {
        let start = self.world.now;
        while !goal(self) {
            assert!(self.step(start + PATIENCE * 2) || goal(self), "the goal was not reached");
        }
        self.world.now - start
    }

    /// Starts a request and returns its id. One that is refused ends at once.
    pub fn ask(&mut self, member: usize, ring: usize, request: Request, timeout: Duration) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        let queue = |rings: &mut Rings, now| {
            rings.request(now, ring, RequestId(id), request, now + timeout)
        };
        match self.world.act(member, |process, cx| queue(&mut process.layer.rings, cx.now)) {
            Some(Ok(())) => {
                self.pending.insert(id, (ring, request));
                if let Request::Lock | Request::Tickets(_) = request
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
        let old = self.world.leader().unwrap();
        self.world.act(old, |process, cx| process.election.resign(cx).unwrap());
        self.run_until(|sim| sim.world.leader().is_some_and(|new| new != old));
    }

    pub fn cancel(&mut self, member: usize, ring: usize, id: u64) {
        self.act(member, |rings, now| rings.cancel(now, ring, RequestId(id)));
    }

    /// Takes a ticket by the quick path, if that is open.
    pub fn quick_ticket(&mut self, member: usize, ring: usize) -> Option<u64> {
        let (first, seat, jump) = self.world.act(member, |process, cx| {
            let first = process.layer.rings.try_tickets(cx.now, ring, 1)?;
            let jump = process.layer.rings.view(cx.now, ring)?.last_jump;
            Some((first, process.layer.seat(), jump))
        })??;
        if self.checks {
            self.checkers[ring].issued(&self.world, seat, first, 1, jump);
        }
        Some(first)
    }

    #[track_caller]
    pub fn wait(&mut self, id: u64) -> Result<Answer> {
        self.run_until(|sim| sim.results.contains_key(&id));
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
    pub fn ticket(&mut self, member: usize) -> u64 {
        let id = self.ask(member, 0, Request::Tickets(1), PATIENCE);
        self.number(id)
    }

    pub fn holds(&self, member: usize, fence: u64) -> bool {
        holds(&self.world, member, 0, fence)
    }

    /// Returns whether the member still had the lock, or `None` if it is down or paused.
    pub fn unlock(&mut self, member: usize, ring: usize, fence: u64) -> Option<bool> {
        let unlock = |rings: &mut Rings, now| rings.unlock(now, ring, fence).is_ok();
        let unlocked =
            self.world.act(member, |process, cx| unlock(&mut process.layer.rings, cx.now));
        if unlocked == Some(true) && self.checks {
            self.checkers[ring].check_unlock(member, fence);
        }
        self.observe();
        unlocked
    }
}
