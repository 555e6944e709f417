//! One member's side of one ring's membership: it asks to join, installs a view, and surrenders it
//! when the leader recalls it. A surrender is final, and waits until the lock is free.
//!
//! This state is kept after the ring is closed, since a later leader may ask for it.

use std::sync::Arc;

use super::context::{Context, Outcome};
use super::held_token::LocalState;
use super::message::{Name, StateReport, ToLeader, ToMember};
use super::token_passing::TokenPassing;
use super::types::{Epoch, View};
use super::waiters::{Kind, NEED_TOKEN, Request};
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::{Answer, Error, RequestId, Time, Uuid};

/// Cargo this small travels in every report, which saves the leader asking for it.
const SMALL_CARGO: usize = 128;

/// What the host does after it closes a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LeaveMode {
    /// It waits until the next view is saved.
    Graceful,
    /// It may exit at once.
    Immediate,
}

#[derive(Default)]
pub(super) struct RingMember {
    ring: usize,
    pub name: Name,
    /// How many handles the host has open.
    pub handles: usize,
    pub local: LocalState,
    /// Present while this member is in a view that it has not surrendered.
    pub passing: Option<TokenPassing>,
    /// The latest view, which the host sees until the next one or the end of the session.
    pub view: Option<Arc<View>>,
    surrendered: Epoch,
    /// A surrender that waits for the unlock.
    recalled: Option<Epoch>,
    report: Retry,
    serial: u64,
    cargo_asked: bool,
    /// Whether the leader needs no report from this member.
    released: bool,
    holder_query: Retry,
    lock_query: Retry,
    jumped_in: Option<Epoch>,
}

impl RingMember {
    pub fn new(ring: usize, name: Name) -> RingMember {
        RingMember {
            ring,
            name,
            local: LocalState::new(),
            released: true,
            report: Retry::STOPPED,
            holder_query: Retry::STOPPED,
            lock_query: Retry::STOPPED,
            ..RingMember::default()
        }
    }

    pub fn handle(&mut self, cx: &mut Context, from: Peer, message: ToMember) {
        let from_leader = cx.is_leader(from);
        match message {
            ToMember::View(view) if from_leader => self.install_view(cx, view),
            ToMember::Recall { epoch, with_cargo } if from_leader => {
                if self.passing.as_ref().is_none_or(|passing| passing.epoch() <= epoch) {
                    self.cargo_asked |= with_cargo;
                    self.recall(epoch);
                }
            }
            ToMember::Released { run, serial } if from_leader && self.passing.is_none() => {
                self.released |= (run, serial) == (cx.run, self.serial);
            }
            ToMember::Refused(error) if from_leader && self.passing.is_none() => {
                self.fail(cx, NEED_TOKEN, || error.into());
            }
            ToMember::Holder(holder) if from_leader => {
                self.answer(cx, Kind::Holder, self.local.waiters.last_id(), holder);
            }
            ToMember::LockQuery(query) if from_leader => {
                if self.passing.as_ref().is_some_and(TokenPassing::is_holding) {
                    let is_locked = self.local.grant.is_some();
                    cx.send_to_leader(&self.name, ToLeader::LockStatus { query, is_locked });
                }
            }
            ToMember::LockHolder(last_id, holder) if from_leader => {
                self.answer(cx, Kind::LockHolder, RequestId(last_id), holder);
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
        let epoch = view.epoch;
        let is_current = self.passing.as_ref().is_some_and(|passing| epoch <= passing.epoch());
        let is_surrendered = epoch <= self.surrendered && Rule::SurrenderIsFinal.is_on();
        if !is_current {
            if is_surrendered || self.handles == 0 || Some(member.session) != cx.lease.session() {
                return self.recall(epoch);
            }
            self.revoke_grant(cx);
            self.passing = Some(TokenPassing::new(self.name.clone(), view.clone(), index));
            self.recalled = None;
            self.announce(cx, view);
        }
        cx.send_to_leader(&self.name, ToLeader::ViewAck(epoch));
    }

    fn announce(&mut self, cx: &mut Context, view: Arc<View>) {
        // A newcomer is not told of a gap from before its time.
        let known = self.jumped_in.replace(view.epoch);
        let is_news = |epoch| known.map_or(epoch == view.epoch, |known| epoch > known);
        if let Some(jump) = view.jump.filter(|jump| is_news(jump.epoch)) {
            cx.outcomes.push_back(Outcome::Jumped(self.ring, jump));
        }
        self.view = Some(view);
        cx.outcomes.push_back(Outcome::ViewChanged(self.ring));
    }

    /// Surrenders the present view and every epoch up to `epoch`, once the lock is free.
    pub fn recall(&mut self, epoch: Epoch) {
        let current = self.passing.as_ref().map(TokenPassing::epoch);
        self.recalled = self.recalled.max(current).max(Some(epoch));
    }

    /// Reports afresh: to a new leader, or because the ring was opened or a session began.
    pub fn rejoin(&mut self, cx: &mut Context) {
        if (self.handles > 0 && cx.lease.session().is_some()) || !self.released {
            self.recall(self.surrendered);
        }
    }

    pub fn leave(&mut self, cx: &mut Context, mode: LeaveMode) {
        self.fail(cx, NEED_TOKEN, || Error::RingClosed);
        // An exiting leader cannot save its own report, so it passes the token and its numbers on.
        let must_pass = mode == LeaveMode::Immediate && cx.is_leader(cx.me);
        if let Some(passing) = self.passing.as_mut().filter(|_| must_pass) {
            passing.pass_before_exit(cx, &mut self.local);
        }
        self.leave_view(cx);
    }

    /// Leaves the view at once, revoking any grant.
    pub fn leave_view(&mut self, cx: &mut Context) {
        self.revoke_grant(cx);
        if self.view.take().is_some() {
            cx.outcomes.push_back(Outcome::ViewChanged(self.ring));
        }
        if self.passing.is_some() || !self.released {
            self.recall(self.surrendered);
        }
    }

    fn revoke_grant(&mut self, cx: &mut Context) {
        if let Some(fence) = self.local.grant.take() {
            cx.outcomes.push_back(Outcome::Lapsed(self.ring, fence));
        }
    }

    /// Ends a request that waits, or gives back the lock that it was granted.
    pub fn cancel(&mut self, cx: &mut Context, id: RequestId) {
        if self.local.waiters.remove(id).is_some() {
            cx.complete(id, Err(Error::Cancelled));
        } else if self.local.granted_to == Some(id) {
            self.local.grant = None;
        }
    }

    pub fn fail(&mut self, cx: &mut Context, kinds: [Kind; 3], error: impl Fn() -> Error) {
        for kind in kinds {
            while let Some(id) = self.local.waiters.pop(kind) {
                cx.complete(id, Err(error()));
            }
        }
    }

    /// Completes the queries of one kind, up to the request `last`.
    fn answer(&mut self, cx: &mut Context, kind: Kind, last: RequestId, holder: Option<Uuid>) {
        while let Some((id, _)) = self.local.waiters.first(kind).filter(|&(id, _)| id <= last) {
            self.local.waiters.remove(id);
            cx.complete(id, Ok(Answer::Holder(holder)));
            if let Kind::LockHolder = kind {
                // Later requests need a query of their own.
                self.lock_query = Retry::STOPPED;
            }
        }
    }

    /// Does whatever has become possible or due. Every input ends here.
    pub fn advance(&mut self, cx: &mut Context) {
        if self.local.grant.is_none() || !Rule::NoSurrenderUnderLock.is_on() {
            self.finish_recall();
        }
        self.local.waiters.start_turns(cx.now);
        let recalled = self.recalled.is_some();
        match &mut self.passing {
            Some(passing) => passing.advance(cx, &mut self.local, recalled),
            None => self.send_report(cx),
        }
        self.serve_queries(cx);
        while let Some((id, request)) = self.local.waiters.pop_expired(cx.now) {
            cx.complete(id, Err(Error::Timeout(self.timeout_reason(cx, request))));
        }
    }

    fn finish_recall(&mut self) {
        if let Some(epoch) = self.recalled.take() {
            self.surrendered = self.surrendered.max(epoch);
            self.passing = None;
            self.serial += 1;
            self.report = Retry::NOW;
        }
    }

    fn send_report(&mut self, cx: &mut Context) {
        let Some(attempt) = cx.attempt(&mut self.report, cx.control_retransmit) else { return };
        let joining = cx.lease.session().filter(|_| self.handles > 0);
        if joining.is_none() && self.released && attempt > 0 {
            self.report = Retry::STOPPED;
            return;
        }
        self.released &= joining.is_none();
        let LocalState { last_hop, next, cargo, held_last, .. } = &self.local;
        // A leaving member cannot be asked later, and the last holder's copy is sure to be needed.
        let with_cargo = std::mem::take(&mut self.cargo_asked)
            || cargo.bytes.0.len() <= SMALL_CARGO
            || joining.is_none()
            || (attempt == 0 && *held_last);
        let report = StateReport {
            serial: self.serial,
            surrendered: self.surrendered,
            joining,
            has_waiters: self.local.waiters.first_for_token().is_some(),
            last_hop: *last_hop,
            next: *next,
            cargo_version: cargo.version,
            cargo: with_cargo.then(|| cargo.bytes.clone()),
        };
        cx.send_to_leader(&self.name, ToLeader::StateReport(report));
    }

    fn serve_queries(&mut self, cx: &mut Context) {
        let Context { token_retransmit, control_retransmit, .. } = *cx;
        let waiters = &self.local.waiters;
        let mut query = |kind, retry, interval, message: fn(u64) -> ToLeader| {
            if cx.retry_while(waiters.has(kind), retry, interval).is_some() {
                cx.send_to_leader(&self.name, message(waiters.last_id().0));
            }
        };
        query(Kind::Holder, &mut self.holder_query, token_retransmit, |_| ToLeader::HolderQuery);
        query(Kind::LockHolder, &mut self.lock_query, control_retransmit, ToLeader::LockQuery);
        while (self.released || self.handles > 0)
            && let Some(id) = self.local.waiters.pop(Kind::Leave)
        {
            cx.complete(id, Ok(Answer::Done));
        }
    }

    /// Why a request was not served in time.
    fn timeout_reason(&self, cx: &Context, request: Request) -> &'static str {
        match &self.passing {
            _ if cx.leader.is_none() => "the election has no leader",
            _ if request == Request::Leave => "the leader did not confirm that this member left",
            _ if request == Request::Holder => "the leader did not say who has the token",
            _ if request == Request::LockHolder => "no member has answered for the token",
            _ if cx.lease.session().is_none() => "this member has no lease from a leader",
            None => "the ring is changing its view, which waits for a lock holder or a lost member",
            Some(_) if self.local.grant.is_some() => "another caller on this member has the lock",
            Some(passing) if passing.is_holding() => "the voters have not saved a higher ceiling",
            Some(_) => "another member has the token",
        }
    }

    pub fn deadline(&self) -> Time {
        let own = self.passing.as_ref().map_or(self.report.at, TokenPassing::deadline);
        own.min(self.holder_query.at).min(self.lock_query.at).min(self.local.waiters.deadline())
    }
}
