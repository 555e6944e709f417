//! One member's side of one ring's membership: it asks to join, installs a view, and surrenders it
//! when the leader recalls it. A surrender is final, and waits until the lock is free.
//!
//! A member that leaves keeps this state until a view without it is committed, since until then any
//! leader may need to know where it passed the token.

use std::sync::Arc;

use super::context::{Context, Outcome};
use super::held_token::LocalState;
use super::inspection;
use super::message::{JoinError, Name, StateReport, ToLeader, ToMember};
use super::named_locks::NamedLocks;
use super::token_passing::TokenPassing;
use super::types::{Epoch, View, Wants};
use super::waiters::{Kind, NEED_TOKEN, Request};
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::session::LeaseKind;
use crate::{Answer, Error, RequestId, RingEvent, RingId, Time};

/// Cargo this small travels in every report, which saves the leader asking for it.
const SMALL_CARGO: usize = 128;
const NO_LEADER: &str = "the election has no leader";
const NO_ANSWER: &str = "the leader does not answer";
const HELD_HERE: &str = "another caller on this member has the lock";
const HELD_ELSEWHERE: &str = "another member has the lock";
const HOLDER_SILENT: &str =
    "a member that does not answer may have the lock, until its session ends";

/// What the host does after it closes a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LeaveMode {
    /// It waits until the next view is saved.
    Graceful,
    /// It may exit at once.
    Immediate,
}

/// How much the leader still needs of a member that is in no view.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Departure {
    Unconfirmed,
    /// It has the member's numbers, so the host may exit.
    Confirmed,
    /// No leader will need anything.
    Released,
}

pub(super) struct RingMember {
    ring: RingId,
    pub name: Name,
    /// How many handles the host has open.
    pub handles: usize,
    pub named: NamedLocks,
    wants: Wants,
    pub local: LocalState,
    /// Present while this member is in a view that it has not surrendered.
    pub passing: Option<TokenPassing>,
    /// The latest view, which the host sees until the next one or the end of its lease.
    pub view: Option<Arc<View>>,
    pub surrendered: Epoch,
    /// A surrender that waits for the unlock.
    recalled: Option<Epoch>,
    report: Retry,
    serial: u64,
    cargo_asked: bool,
    departure: Departure,
    is_leave_awaited: bool,
    jumped_in: Option<Epoch>,
    pub has_told_host: bool,
    /// When its owner's timer for it is due.
    pub wake_at: Time,
}

impl RingMember {
    pub fn new(ring: RingId, name: Name, surrendered: Epoch) -> RingMember {
        RingMember {
            ring,
            name,
            handles: 0,
            named: NamedLocks::default(),
            wants: Wants::default(),
            local: LocalState::new(),
            passing: None,
            view: None,
            surrendered,
            recalled: None,
            report: Retry::STOPPED,
            serial: 0,
            cargo_asked: false,
            departure: Departure::Released,
            is_leave_awaited: false,
            jumped_in: None,
            has_told_host: false,
            wake_at: Time::NEVER,
        }
    }

    /// The report of a member that has never used the views up to `epoch`, and never will.
    pub fn surrender_unknown(cx: &mut Context, surrendered: Epoch) -> StateReport {
        StateReport { serial: cx.next_serial(), surrendered, ..StateReport::default() }
    }

    /// Whether this member should be in the ring.
    pub fn is_wanted(&self) -> bool {
        self.handles > 0 || self.named.is_active()
    }

    pub fn is_finished(&self) -> bool {
        self.departure == Departure::Released && !self.is_wanted()
    }

    pub fn handle(&mut self, cx: &mut Context, from: Peer, message: ToMember) {
        let from_leader = cx.is_leader(from);
        match message {
            ToMember::View(view) if from_leader => self.install_view(cx, view),
            ToMember::ViewDelta(delta) if from_leader => {
                match self.view.as_ref().and_then(|view| delta.apply(view)) {
                    Some(view) => self.install_view(cx, view),
                    None if !self.is_wanted() => self.recall(delta.epoch),
                    None => cx.send_to_leader(&self.name, ToLeader::ViewRequest(delta.epoch)),
                }
            }
            ToMember::Recall { epoch, with_cargo } if from_leader => {
                if self.passing.as_ref().is_none_or(|passing| passing.epoch() <= epoch) {
                    self.cargo_asked |= with_cargo;
                    self.recall(epoch);
                }
            }
            ToMember::Released { run, serial, is_final } if from_leader => {
                if (run, serial) == (cx.run, self.serial) && self.passing.is_none() {
                    let reached = if is_final { Departure::Released } else { Departure::Confirmed };
                    self.departure = self.departure.max(reached);
                }
            }
            ToMember::Refused(error @ JoinError::TooManyCounters) if from_leader => {
                self.fail(cx, &[Kind::Tickets], || error.into());
            }
            ToMember::Refused(error) if from_leader && self.passing.is_none() => {
                self.fail(cx, NEED_TOKEN, || error.into());
            }
            ToMember::LockQuery(query) if from_leader => {
                let is_locked = self.local.grant.is_some();
                if self.passing.as_ref().is_some_and(TokenPassing::is_holding)
                    && (is_locked || !query.is_try)
                {
                    cx.send_to_leader(&self.name, ToLeader::LockStatus { query, is_locked });
                }
            }
            ToMember::Inspect { query, revoke } if from_leader => {
                if let Some(passing) = &self.passing
                    && let Some(info) = inspection::inspect(cx, passing, &mut self.local, revoke)
                {
                    cx.send_to_leader(&self.name, ToLeader::Inspected { query, info });
                }
            }
            ToMember::HolderSilent { run, id } if from_leader && run == cx.run => {
                if self.named.attempts() >= inspection::ATTEMPTS_BEFORE_SILENCE {
                    self.fail_tries(cx, RequestId(id), HOLDER_SILENT);
                }
            }
            ToMember::Locked { run, id } if from_leader && run == cx.run => {
                self.fail_tries(cx, RequestId(id), HELD_ELSEWHERE);
            }
            other => {
                if let Some(passing) = &mut self.passing {
                    passing.handle(cx, &mut self.local, from, other);
                }
            }
        }
    }

    fn install_view(&mut self, cx: &mut Context, view: Arc<View>) {
        let Some((index, member)) = view.find(cx.participant()) else { return };
        let (epoch, lease) = (view.epoch, view.lease());
        let is_current = self.passing.as_ref().is_some_and(|passing| epoch <= passing.epoch());
        let is_surrendered = epoch <= self.surrendered && Rule::SurrenderIsFinal.is_on();
        if !is_current {
            if is_surrendered || !self.is_wanted() || !cx.leases.is_current(lease, member.session) {
                return self.recall(epoch);
            } else if cx.leases.until(lease).is_none() {
                // The view has overtaken the lease, and will be sent again.
                return;
            }
            self.lapse_grant(cx);
            self.passing = Some(TokenPassing::new(self.name.clone(), view.clone(), index));
            (self.recalled, self.departure) = (None, Departure::Unconfirmed);
            self.announce(cx, view);
        }
        cx.send_to_leader(&self.name, ToLeader::ViewAck(epoch));
    }

    fn announce(&mut self, cx: &mut Context, view: Arc<View>) {
        // A newcomer is not told of a gap from before its time.
        let known = self.jumped_in.replace(view.epoch);
        let is_news = |epoch| known.map_or(epoch == view.epoch, |known| epoch > known);
        if let Some(jump) = view.jump.filter(|jump| is_news(jump.epoch)) {
            self.tell_host(cx, RingEvent::Jumped(jump));
        }
        self.view = Some(view);
        self.tell_host(cx, RingEvent::ViewChanged);
    }

    /// Only a handle shows the view, so a named lock costs no event unless it lapses.
    fn tell_host(&mut self, cx: &mut Context, news: RingEvent) {
        if self.handles > 0 || matches!(news, RingEvent::Lapsed { .. }) {
            self.has_told_host = true;
            cx.outcomes.push_back(Outcome::News(self.ring, self.name.clone(), news));
        }
    }

    /// Surrenders the present view and every epoch up to `epoch`, once the lock is free.
    fn recall(&mut self, epoch: Epoch) {
        let current = self.passing.as_ref().map(TokenPassing::epoch);
        self.recalled = self.recalled.max(current).max(Some(epoch));
    }

    /// Reports afresh: to a new leader, or because the ring was opened or a lease began.
    pub fn rejoin(&mut self, cx: &mut Context) {
        let may_join = self.is_wanted() && cx.leases.session().is_some();
        if may_join || self.departure != Departure::Released {
            self.recall(self.surrendered);
        }
    }

    /// The same unless it is in a view.
    pub fn join(&mut self, cx: &mut Context) {
        if self.passing.is_none() {
            self.rejoin(cx);
        }
    }

    /// A lease has begun, which the leader granted after it made the views up to `last_epoch`. It
    /// may have given this member up for lost in those, if earlier grants never arrived.
    pub fn begin_lease(&mut self, cx: &mut Context, last_epoch: Epoch) {
        let has_reported = self.passing.is_none() && self.departure != Departure::Released;
        if has_reported && Rule::RefuseViewsBeforeLease.is_on() {
            self.recall(last_epoch);
        }
        self.join(cx);
    }

    pub fn enqueue(&mut self, cx: &mut Context, id: RequestId, request: Request, deadline: Time) {
        let before = self.wants;
        self.wants.lock |= matches!(request, Request::Lock | Request::Turn);
        self.wants.tickets |= matches!(request, Request::Tickets(_));
        if self.wants != before {
            self.join(cx);
        }
        self.local.enqueue(cx.now, id, request, deadline);
    }

    /// Drops one handle. With the last, it ends what was asked through any of them.
    pub fn close(&mut self, cx: &mut Context, mode: LeaveMode) {
        self.handles -= 1;
        if self.handles > 0 {
            return;
        }
        self.named.stop_lingering(Time::NEVER);
        if !self.is_wanted() {
            return self.leave(cx, mode);
        }
        let is_orphan = |id: &RequestId| !self.named.has(*id);
        let orphans: Vec<_> = self.local.waiters.for_token().filter(is_orphan).collect();
        if self.local.granted_to.as_ref().is_some_and(is_orphan) {
            self.lapse_grant(cx);
        }
        orphans.into_iter().for_each(|id| self.end_waiter(cx, id, Error::RingClosed));
    }

    pub fn leave(&mut self, cx: &mut Context, mode: LeaveMode) {
        self.fail(cx, NEED_TOKEN, || Error::RingClosed);
        // An exiting leader cannot save its own report, so it passes the token and its numbers on.
        let must_pass = mode == LeaveMode::Immediate && cx.is_leader(cx.me);
        if let Some(passing) = self.passing.as_mut().filter(|_| must_pass) {
            passing.pass_before_exit(cx, &mut self.local);
        }
        (self.wants, self.is_leave_awaited) = (Wants::default(), mode == LeaveMode::Graceful);
        self.leave_view(cx);
    }

    /// Leaves now if it would stop lingering by `time`, and has no handle.
    pub fn stop_lingering(&mut self, cx: &mut Context, time: Time) {
        if self.named.stop_lingering(time) && !self.is_wanted() {
            self.leave(cx, LeaveMode::Immediate);
        }
    }

    /// Leaves the view if it rests on a lease that has ended.
    pub fn end_lease(&mut self, cx: &mut Context, ended: LeaseKind) {
        if ended == LeaseKind::Long || self.view.as_ref().is_some_and(|view| !view.may_lock) {
            self.leave_view(cx);
        }
    }

    /// Leaves the view at once, which ends any grant.
    fn leave_view(&mut self, cx: &mut Context) {
        self.lapse_grant(cx);
        if self.view.take().is_some() {
            self.tell_host(cx, RingEvent::ViewChanged);
        }
        if self.departure != Departure::Released {
            self.recall(self.surrendered);
        }
    }

    fn lapse_grant(&mut self, cx: &mut Context) {
        if let Some(fence) = self.local.grant.take() {
            self.tell_host(cx, RingEvent::Lapsed { fence });
        }
    }

    /// Ends a request that waits, or gives back the lock that it was granted.
    pub fn cancel(&mut self, cx: &mut Context, id: RequestId) {
        self.end_waiter(cx, id, Error::Cancelled);
        if self.local.granted_to == Some(id) {
            self.local.grant = None;
        }
        self.named.remove(cx.now, id);
    }

    fn end_waiter(&mut self, cx: &mut Context, id: RequestId, error: Error) {
        if self.local.waiters.remove(id).is_some() {
            cx.complete(id, Err(error));
        }
    }

    pub fn fail(&mut self, cx: &mut Context, kinds: &[Kind], error: impl Fn() -> Error) {
        for &kind in kinds {
            while let Some(id) = self.local.waiters.pop(kind) {
                cx.complete(id, Err(error()));
            }
        }
    }

    /// Fails the try-locks up to the request `last`.
    fn fail_tries(&mut self, cx: &mut Context, last: RequestId, reason: &'static str) {
        for id in self.named.tries(last).collect::<Vec<_>>() {
            self.end_waiter(cx, id, Error::Timeout(reason));
        }
    }

    /// Does whatever has become possible or due. Every input ends here.
    pub fn advance(&mut self, cx: &mut Context) {
        self.stop_lingering(cx, cx.now);
        if self.local.revoked_until().is_some_and(|until| until <= cx.now) {
            self.lapse_grant(cx);
        }
        self.local.waiters.start_turns(cx.now);
        let may_lock = self.passing.as_ref().is_none_or(|passing| passing.view().may_lock)
            || !Rule::LockUnderLongLease.is_on();
        if self.wants.lock && !may_lock {
            self.recall(self.surrendered);
        }
        if self.local.grant.is_none() || !Rule::NoSurrenderUnderLock.is_on() {
            self.finish_recall(cx);
        }
        let recalled = self.recalled.is_some();
        match &mut self.passing {
            Some(passing) => passing.advance(cx, &mut self.local, recalled),
            None => self.send_report(cx),
        }
        if self.local.grant.is_some() {
            self.fail_tries(cx, RequestId(u64::MAX), HELD_HERE);
        } else {
            if let Some(last) = self.named.last_try_without_leader(cx) {
                let reason = if cx.leader.is_some() { NO_ANSWER } else { NO_LEADER };
                self.fail_tries(cx, last, reason);
            }
            self.named.ask_for_holder(cx, &self.name);
        }
        while (self.departure >= Departure::Confirmed || self.is_wanted())
            && let Some(id) = self.local.waiters.pop(Kind::Leave)
        {
            cx.complete(id, Ok(Answer::Done));
        }
        while let Some((id, request)) = self.local.waiters.pop_expired(cx.now) {
            cx.complete(id, Err(Error::Timeout(self.timeout_reason(cx, request))));
        }
    }

    fn finish_recall(&mut self, cx: &mut Context) {
        if let Some(epoch) = self.recalled.take() {
            self.surrendered = self.surrendered.max(epoch);
            self.passing = None;
            self.serial = cx.next_serial();
            self.report = Retry::NOW;
        }
    }

    fn send_report(&mut self, cx: &mut Context) {
        let Some(attempt) = cx.attempt(&mut self.report, cx.control_retransmit) else { return };
        let joining = cx.leases.session().filter(|_| self.is_wanted());
        if joining.is_some() {
            self.departure = Departure::Unconfirmed;
        } else if self.departure == Departure::Released && attempt > 0 {
            self.report = Retry::STOPPED;
            return;
        }
        let LocalState { last_hop, next, cargo, held_last, .. } = &self.local;
        // A leaving member cannot be asked later, and the last holder's copy is sure to be needed.
        let with_cargo = std::mem::take(&mut self.cargo_asked)
            || cargo.bytes.0.len() <= SMALL_CARGO
            || (joining.is_none() && (attempt == 0 || self.departure == Departure::Unconfirmed))
            || (attempt == 0 && *held_last);
        let has_waiters = match joining {
            Some(_) => self.local.waiters.first_for_token().is_some(),
            None => self.is_leave_awaited,
        };
        let report = StateReport {
            serial: self.serial,
            surrendered: self.surrendered,
            joining,
            has_waiters,
            wants: self.wants,
            last_hop: *last_hop,
            next: *next,
            cargo_version: cargo.version,
            cargo: with_cargo.then(|| cargo.bytes.clone()),
        };
        cx.send_to_leader(&self.name, ToLeader::StateReport(report));
    }

    /// Why a request was not served in time.
    fn timeout_reason(&self, cx: &Context, request: Request) -> &'static str {
        match &self.passing {
            _ if cx.leader.is_none() => NO_LEADER,
            _ if request == Request::Leave => "the leader did not confirm that this member left",
            _ if cx.leases.session().is_none() => "this member has no lease from a leader",
            None if cx.leases.until(LeaseKind::Short).is_none() => NO_ANSWER,
            None => {
                "another member has the lock or was lost, which keeps the ring from changing its view"
            }
            Some(_) if self.local.grant.is_some() => HELD_HERE,
            Some(passing) if passing.is_holding() => "the voters have not saved a higher ceiling",
            Some(_) => "another member has the token",
        }
    }

    pub fn deadline(&self) -> Time {
        let own = self.passing.as_ref().map_or(self.report.at, TokenPassing::deadline);
        let own = own.min(self.local.revoked_until().unwrap_or(Time::NEVER));
        own.min(self.named.deadline()).min(self.local.waiters.deadline())
    }
}
