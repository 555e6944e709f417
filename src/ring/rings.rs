//! The rings' state machine: it follows the election, keeps the lease and dispatches messages.

use std::collections::BTreeMap;

use super::context::{Context, Outcome};
use super::coordinator::Coordinator;
use super::member::RingMember;
use super::message::{JoinError, Message, Name};
use super::waiters::NEED_TOKEN;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::{Error, Time};

/// All rings of one election on one node.
///
/// After any input, call [`Rings::settle`] and then drain the messages and outcomes.
pub(crate) struct Rings {
    pub(super) cx: Context,
    pub(super) members: Vec<RingMember>,
    pub(super) by_name: BTreeMap<Name, usize>,
    pub open_handles: usize,
    /// How often the lease has run out while a ring was open.
    pub leases_lost: u64,
    /// No member's timer is due before this.
    wake_at: Time,
    pub(super) coordinator: Option<Coordinator>,
    /// Whether this node's host decides who is admitted, when it leads.
    pub(super) asks_host: bool,
    /// A stalled host's lease is left to run out, which frees its locks.
    stalled: bool,
}

impl Rings {
    /// `run` is random.
    pub fn new(me: Peer, run: u64, election: &Election) -> Rings {
        Rings {
            cx: Context::new(me, run, election.lease()),
            members: Vec::new(),
            by_name: BTreeMap::new(),
            open_handles: 0,
            leases_lost: 0,
            wake_at: Time::NEVER,
            coordinator: None,
            asks_host: false,
            stalled: false,
        }
    }

    pub fn me(&self) -> (Peer, u64) {
        (self.cx.me, self.cx.run)
    }

    /// Every input starts here, so that none acts on a lease that has run out.
    pub(super) fn set_time(&mut self, now: Time) {
        self.cx.now = now;
        if self.cx.lease.has_run_out(now) {
            self.leases_lost += u64::from(self.open_handles > 0);
            self.end_session();
        }
    }

    fn end_session(&mut self) {
        self.cx.lease.end_session();
        if Rule::LeaveViewsOnExpiry.is_on() {
            self.each_member(RingMember::leave_view);
        }
    }

    pub(super) fn with_member<T>(
        &mut self,
        ring: usize,
        act: impl FnOnce(&mut RingMember, &mut Context) -> T,
    ) -> T {
        let member = &mut self.members[ring];
        let result = act(member, &mut self.cx);
        member.advance(&mut self.cx);
        self.wake_at = self.wake_at.min(member.deadline());
        result
    }

    pub(super) fn each_member(&mut self, act: impl Fn(&mut RingMember, &mut Context)) {
        (0..self.members.len()).for_each(|ring| self.with_member(ring, &act));
    }

    /// Follows the election. While no leader is known, messages still go to the last one.
    fn follow(&mut self, election: &Election) {
        self.stalled = election.is_stalled();
        if election.is_superseded() && self.cx.leader.take().is_some() {
            self.end_session();
        }
        let leader = election.leader().map(|leader| (leader.peer, leader.term));
        if leader.is_none() || leader == self.cx.leader {
            return;
        }
        self.cx.leader = leader;
        if election.is_voteless() {
            // The new leader has no record of the views, and will not wait for this member to
            // unlock.
            self.end_session();
        }
        self.cx.lease.renew_at = self.cx.now;
        self.renew();
        self.each_member(RingMember::rejoin);
    }

    /// Takes a new address or boot id, and joins the rings again under it.
    pub fn move_to(&mut self, now: Time, me: Peer) {
        (self.cx.now, self.cx.me) = (now, me);
        self.end_session();
    }

    /// Becomes a new participant after a fork, with no view, grant, waiter or leader.
    pub fn disown(&mut self, now: Time, run: u64) {
        (self.cx.now, self.cx.run, self.cx.leader, self.cx.evicted) = (now, run, None, false);
        self.coordinator = None;
        self.end_session();
        self.fail_waiters(|| Error::Closed("the process has forked"));
        self.cx.outbox.clear();
        self.cx.loopback.clear();
    }

    fn fail_waiters(&mut self, error: impl Fn() -> Error) {
        self.each_member(|member, cx| member.fail(cx, NEED_TOKEN, &error));
    }

    pub fn has(&self, ring: usize) -> bool {
        ring < self.members.len()
    }

    pub fn handle(
        &mut self,
        now: Time,
        election: &mut Election,
        from: (Peer, u64),
        message: Message,
    ) {
        self.set_time(now);
        match message {
            Message::Lease { run, session, asked, duration } => {
                let is_mine = run == self.cx.run && self.cx.is_leader(from.0) && !self.cx.evicted;
                if is_mine && self.cx.lease.accept(now, session, Time::from_nanos(asked), duration)
                {
                    self.each_member(RingMember::rejoin);
                }
            }
            Message::Evicted { boot } => {
                if boot == self.cx.me.boot && self.cx.is_leader(from.0) && !self.cx.evicted {
                    self.cx.evicted = true;
                    self.end_session();
                    self.fail_waiters(|| JoinError::Evicted.into());
                }
            }
            Message::ToMember(name, message) => {
                if let Some(&ring) = self.by_name.get(&name) {
                    self.with_member(ring, |member, cx| member.handle(cx, from.0, message));
                }
            }
            Message::Renew { .. } | Message::ToLeader(..) => {
                self.sync_coordinator(election);
                if let Some(coordinator) = &mut self.coordinator {
                    coordinator.handle(&mut self.cx, election, from, message);
                } else if now < election.lease_until() && election.is_ready() {
                    // A leader lacks a coordinator only if it cannot read the session record.
                    self.cx.send(from.0, Message::Unreadable);
                }
            }
            Message::Unreadable if self.cx.is_leader(from.0) => {
                self.fail_waiters(|| JoinError::Unreadable.into());
            }
            Message::Unreadable => {}
        }
    }

    /// Runs a coordinator exactly while this node has the leader's lease.
    pub(super) fn sync_coordinator(&mut self, election: &Election) {
        let leads = self.cx.now < election.lease_until() && election.is_ready();
        let term = election.leader().filter(|_| leads).map(|leader| leader.term);
        self.coordinator.take_if(|coordinator| Some(coordinator.term) != term);
        if let Some(term) = term.filter(|_| self.coordinator.is_none()) {
            self.coordinator = Coordinator::new(&self.cx, election, term);
        }
        if let Some(coordinator) = &mut self.coordinator {
            coordinator.admission.asks_host = self.asks_host;
        }
    }

    fn needs_lease(&self) -> bool {
        self.open_handles > 0 && self.cx.leader.is_some() && !self.cx.evicted && !self.stalled
    }

    fn renew(&mut self) {
        let (now, retry) = (self.cx.now, self.cx.control_retransmit);
        if self.needs_lease()
            && let Some((leader, _)) = self.cx.leader
            && let Some(renewal) = self.cx.lease.renewal(now, retry)
        {
            self.cx.send(leader, renewal);
        }
    }

    /// Fires the timers that are due, and acts on what the election has saved.
    pub fn settle(&mut self, now: Time, election: &mut Election) {
        self.set_time(now);
        self.follow(election);
        self.renew();
        if self.wake_at <= now {
            self.wake_at = Time::NEVER;
            for ring in 0..self.members.len() {
                match self.members[ring].deadline() {
                    due if due <= now => self.with_member(ring, |_, _| ()),
                    later => self.wake_at = self.wake_at.min(later),
                }
            }
        }
        loop {
            while let Some(message) = self.cx.loopback.pop_front() {
                self.handle(now, election, self.me(), message);
            }
            self.sync_coordinator(election);
            if let Some(coordinator) = &mut self.coordinator {
                coordinator.advance(&mut self.cx, election);
            }
            if self.cx.loopback.is_empty() {
                break;
            }
        }
    }

    pub fn deadline(&self) -> Time {
        let renewal = if self.needs_lease() { self.cx.lease.renew_at } else { Time::NEVER };
        let expiry = self.cx.lease.until.unwrap_or(Time::NEVER);
        let coordinator = self.coordinator.as_ref().map_or(Time::NEVER, Coordinator::deadline);
        self.wake_at.min(renewal).min(expiry).min(coordinator)
    }

    pub fn outbox(&mut self) -> &mut Vec<(Peer, Message)> {
        &mut self.cx.outbox
    }

    pub fn poll(&mut self) -> Option<Outcome> {
        self.cx.outcomes.pop_front()
    }
}
