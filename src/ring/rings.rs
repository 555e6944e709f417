//! The rings' state machine: it follows the election, keeps the session and dispatches messages.

use std::time::Duration;

use super::context::{Context, Outcome};
use super::coordinator::{Coordinator, Usage};
use super::member::{LeaveMode, RingMember};
use super::members::Members;
use super::message::{JoinError, Message};
use super::named_locks::NamedLocks;
use super::queries::Queries;
use super::waiters::{Kind, NEED_TOKEN};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::session::{LeaseKind, ParticipantId, Session, SessionTable};
use crate::{Error, RequestId, Time};

/// All rings of one election on one node.
///
/// After any input, call [`Rings::settle`] and then drain the messages and outcomes.
pub(crate) struct Rings {
    pub(super) cx: Context,
    pub(super) members: Members,
    pub(super) queries: Queries,
    pub(super) ttl: Option<Duration>,
    /// The session of the latest renewal, for which a leader may keep a row.
    renewed: Option<Session>,
    /// How often a lease has run out under one of this member's views.
    pub leases_lost: u64,
    pub(super) coordinator: Option<Coordinator>,
    /// Whether this node's host decides who is admitted, when it leads.
    pub(super) asks_host: bool,
    /// Whether it keeps its session even while it is in no ring, as ephemeral keys need.
    pub keeps_session: bool,
    /// A stalled host's leases are left to run out, which frees its locks.
    stalled: bool,
}

impl Rings {
    /// `run` is random.
    pub fn new(me: Peer, run: u64, election: &Election) -> Rings {
        Rings {
            cx: Context::new(me, run, election.lease()),
            members: Members::default(),
            queries: Queries::default(),
            ttl: election.options().session_ttl,
            renewed: None,
            leases_lost: 0,
            coordinator: None,
            asks_host: false,
            keeps_session: false,
            stalled: false,
        }
    }

    pub fn me(&self) -> (Peer, u64) {
        (self.cx.me, self.cx.run)
    }

    pub fn open_handles(&self) -> usize {
        self.members.iter().map(|member| member.handles).sum()
    }

    pub fn participant(&self) -> ParticipantId {
        self.cx.participant()
    }

    /// This member's session, while that is valid.
    pub fn session(&self, now: Time) -> Option<Session> {
        self.cx.leases.session().filter(|_| self.cx.leases.is_valid(LeaseKind::Long, now))
    }

    /// Everybody's sessions, if this member leads.
    pub fn session_table(&self) -> Option<&SessionTable> {
        self.coordinator.as_ref().map(|coordinator| &coordinator.env.admission.sessions)
    }

    fn wants_session(&self) -> bool {
        self.members.wanted > 0 || self.keeps_session
    }

    /// All zero unless this member leads.
    pub fn usage(&self) -> Usage {
        self.coordinator.as_ref().map(Coordinator::usage).unwrap_or_default()
    }

    /// Every input starts here, so that none acts on a lease that has run out.
    pub(super) fn set_time(&mut self, now: Time) {
        self.cx.now = now;
        if self.cx.leases.expires_at() <= now {
            // An idle member does not renew, and must not take a lock on the rest of an old lease.
            let keeps_long = self.wants_session() && self.cx.leases.is_valid(LeaseKind::Long, now);
            let is_lost = |member: &RingMember| {
                member.view.as_ref().is_some_and(|view| !(keeps_long && view.may_lock))
            };
            self.leases_lost += u64::from(self.members.iter().any(is_lost));
            self.end_lease(if keeps_long { LeaseKind::Short } else { LeaseKind::Long });
        }
    }

    fn end_lease(&mut self, kind: LeaseKind) {
        self.cx.leases.end(kind);
        if Rule::LeaveViewsOnExpiry.is_on() {
            self.members.each(&mut self.cx, |member, cx| member.end_lease(cx, kind));
        }
    }

    /// Follows the election. While no leader is known, messages still go to the last one.
    fn follow(&mut self, election: &Election) {
        self.stalled = election.is_stalled();
        if election.is_superseded() && self.cx.leader.take().is_some() {
            self.end_lease(LeaseKind::Long);
        }
        let leader = election.leader().map(|leader| (leader.peer, leader.term));
        if leader.is_none() || leader == self.cx.leader {
            return;
        }
        self.cx.leader = leader;
        if election.is_voteless() {
            // The new leader has no record of the views, and will not wait for this member to
            // unlock.
            self.end_lease(LeaseKind::Long);
        }
        self.cx.leases.renew_at = self.cx.now;
        self.renew();
        self.members.each(&mut self.cx, RingMember::rejoin);
        self.queries.restart();
    }

    /// Takes a new address or boot id, and joins the rings again under it.
    pub fn move_to(&mut self, now: Time, me: Peer) {
        (self.cx.now, self.cx.me) = (now, me);
        self.end_lease(LeaseKind::Long);
    }

    /// Becomes a new participant after a fork, with no view, grant, waiter or leader.
    pub fn disown(&mut self, now: Time, run: u64) {
        (self.cx.now, self.cx.run, self.cx.leader, self.cx.evicted) = (now, run, None, false);
        (self.coordinator, self.renewed) = (None, None);
        self.end_lease(LeaseKind::Long);
        let error = || Error::Closed("the process has forked");
        self.fail_waiters(error);
        self.queries.fail(&mut self.cx, error);
        self.cx.outbox.clear();
        self.cx.loopback.clear();
    }

    /// Leaves every ring and ends the session in one step, for a node or an election that will
    /// answer no more.
    pub fn quit(&mut self, now: Time, election: &mut Election) {
        self.set_time(now);
        self.members.each(&mut self.cx, |member, cx| {
            (member.handles, member.named) = (0, NamedLocks::default());
            member.leave(cx, LeaveMode::Immediate);
            member.fail(cx, &[Kind::Leave], || Error::RingClosed);
        });
        self.queries.fail(&mut self.cx, || Error::RingClosed);
        self.cx.leases.end(LeaseKind::Long);
        self.sync_coordinator(election);
        if let Some(coordinator) = &mut self.coordinator {
            coordinator.quit(&mut self.cx, election);
        } else if let Some(session) = self.renewed.take() {
            self.cx.tell_leader(Message::Quit(session));
        }
        self.cx.loopback.clear();
    }

    fn fail_waiters(&mut self, error: impl Fn() -> Error) {
        self.members.each(&mut self.cx, |member, cx| member.fail(cx, NEED_TOKEN, &error));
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
            Message::ToMember(name, message) => {
                self.members.handle(&mut self.cx, from.0, &name, message);
            }
            Message::Renew(_)
            | Message::Quit(_)
            | Message::Query { .. }
            | Message::ToLeader(..) => {
                if let Err(error) = self.try_sync_coordinator(election) {
                    self.cx.send(from.0, Message::Refused(error));
                } else if let Some(coordinator) = &mut self.coordinator {
                    coordinator.handle(&mut self.cx, election, from, message);
                }
            }
            _ if !self.cx.is_leader(from.0) => {}
            Message::Lease { run, grant, last_epoch } if run == self.cx.run && !self.cx.evicted => {
                self.cx.set_pace(grant.pace);
                if self.cx.leases.accept(now, grant) {
                    self.members
                        .each(&mut self.cx, |member, cx| member.begin_lease(cx, last_epoch));
                }
            }
            Message::Evicted { boot } if boot == self.cx.me.boot && !self.cx.evicted => {
                self.cx.evicted = true;
                self.end_lease(LeaseKind::Long);
                self.fail_waiters(|| JoinError::Evicted.into());
            }
            Message::Reply { run, id, reply } if run == self.cx.run => {
                self.queries.handle_reply(&mut self.cx, RequestId(id), reply);
            }
            Message::Refused(error) => {
                self.fail_waiters(|| error.into());
                if error == JoinError::Unreadable {
                    self.queries.fail(&mut self.cx, || error.into());
                }
            }
            Message::Lease { .. } | Message::Evicted { .. } | Message::Reply { .. } => {}
        }
    }

    /// Runs a coordinator exactly while this node has the leader's lease and the whole log. It
    /// fails if the leader cannot read what all rings share.
    fn try_sync_coordinator(&mut self, election: &mut Election) -> Result<(), JoinError> {
        let leads = self.cx.now < election.lease_until() && election.is_ready();
        let term = election.leader().filter(|_| leads).map(|leader| leader.term);
        self.coordinator.take_if(|coordinator| Some(coordinator.term) != term);
        if let Some(term) = term.filter(|_| self.coordinator.is_none()) {
            self.cx.set_pace(election.lease());
            self.coordinator = Some(Coordinator::new(&self.cx, election, term)?);
        }
        if let Some(coordinator) = &mut self.coordinator {
            coordinator.env.admission.asks_host = self.asks_host;
        }
        Ok(())
    }

    pub(super) fn sync_coordinator(&mut self, election: &mut Election) {
        _ = self.try_sync_coordinator(election);
    }

    fn needs_lease(&self) -> bool {
        self.wants_session() && self.cx.leader.is_some() && !self.cx.evicted && !self.stalled
    }

    fn renew(&mut self) {
        let (now, retry) = (self.cx.now, self.cx.control_retransmit);
        if self.needs_lease()
            && let Some(renewal) = self.cx.leases.renewal(now, self.ttl, retry)
        {
            self.renewed = self.cx.leases.session().or(Some(renewal.session));
            self.cx.tell_leader(Message::Renew(renewal));
        }
    }

    /// Fires the timers that are due, and acts on what the election has committed.
    pub fn settle(&mut self, now: Time, election: &mut Election) {
        self.set_time(now);
        self.follow(election);
        self.renew();
        if self.members.deadline() <= now {
            self.members.fire_timers(&mut self.cx);
        }
        loop {
            while let Some(message) = self.cx.loopback.pop_front() {
                self.handle(now, election, self.me(), message);
            }
            self.queries.advance(&mut self.cx);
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
        let renewal = if self.needs_lease() { self.cx.leases.renew_at } else { Time::NEVER };
        let coordinator = self.coordinator.as_ref().map_or(Time::NEVER, Coordinator::deadline);
        let own = self.members.deadline().min(self.queries.deadline());
        own.min(renewal).min(self.cx.leases.expires_at()).min(coordinator)
    }

    pub fn outbox(&mut self) -> &mut Vec<(Peer, Message)> {
        &mut self.cx.outbox
    }

    pub fn poll(&mut self) -> Option<Outcome> {
        self.cx.outcomes.pop_front()
    }
}
