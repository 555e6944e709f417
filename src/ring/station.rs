//! One member's part in one ring: it applies for a seat, takes it, and surrenders it.
//!
//! A station is kept after its ring is closed, since a later leader may ask what it saw.

use std::sync::Arc;

use super::context::{Context, Outcome, Retry};
use super::holder::Store;
use super::message::{Name, Report, ToLeader, ToMember};
use super::tour::Tour;
use super::types::{Epoch, View};
use super::waiters::{Kind, Request};
use crate::Answer;
use crate::Error;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;

/// Cargo this small travels in every report, which saves the leader asking for it.
const SMALL_CARGO: usize = 128;

/// What the host does after it closes a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Parting {
    /// It waits until the next view is saved.
    Patient,
    /// It may exit at once.
    Hasty,
}

pub(super) struct Station {
    pub index: usize,
    pub name: Name,
    /// How many handles the host has open.
    pub handles: usize,
    pub store: Store,
    /// Present while this member sits in a view that it has not surrendered.
    pub tour: Option<Tour>,
    /// The latest view, which the host sees until the next one or the end of the session.
    pub view: Option<Arc<View>>,
    surrendered: Epoch,
    /// A surrender that waits for the unlock.
    recalled: Option<Epoch>,
    report: Retry,
    serial: u64,
    cargo_asked: bool,
    /// Whether the leader needs no report from this station.
    released: bool,
    locate: Retry,
    lock_query: Retry,
    jumped_in: Option<Epoch>,
}

impl Station {
    pub fn new(index: usize, name: Name) -> Station {
        Station {
            index,
            name,
            handles: 0,
            store: Store::new(),
            tour: None,
            view: None,
            surrendered: Epoch::default(),
            recalled: None,
            report: Retry::STOPPED,
            serial: 0,
            cargo_asked: false,
            released: true,
            locate: Retry::STOPPED,
            lock_query: Retry::STOPPED,
            jumped_in: None,
        }
    }

    pub fn handle(&mut self, cx: &mut Context, from: Peer, message: ToMember) {
        let from_leader = cx.is_leader(from);
        match message {
            ToMember::View(view) if from_leader => self.take_seat(cx, view),
            ToMember::Recall { epoch, with_cargo } if from_leader => {
                if self.tour.as_ref().is_none_or(|tour| tour.epoch() <= epoch) {
                    self.cargo_asked |= with_cargo;
                    self.recall(epoch);
                }
            }
            ToMember::Released { run, serial } if from_leader && self.tour.is_none() => {
                self.released |= (run, serial) == (cx.run, self.serial);
            }
            ToMember::Refused(refusal) if from_leader && self.tour.is_none() => {
                self.fail_waiters(cx, || refusal.into());
            }
            ToMember::Located(holder) if from_leader => {
                while let Some(id) = self.store.waiters.pop(Kind::Holder) {
                    cx.outcomes.push_back(Outcome::Done(id, Ok(Answer::Holder(holder))));
                }
            }
            ToMember::LockQuery(query) if from_leader => {
                if self.tour.as_ref().is_some_and(Tour::is_holding) {
                    let is_locked = self.store.grant.is_some();
                    cx.tell_leader(&self.name, ToLeader::LockStatus { query, is_locked });
                }
            }
            ToMember::LockHolder(last_id, holder) if from_leader => {
                while let Some((id, _)) = self.store.waiters.first(Kind::LockHolder)
                    && id <= last_id
                {
                    self.store.waiters.remove(id);
                    cx.outcomes.push_back(Outcome::Done(id, Ok(Answer::Holder(holder))));
                    // Later requests need a question of their own.
                    self.lock_query = Retry::STOPPED;
                }
            }
            other => {
                if let Some(tour) = &mut self.tour {
                    tour.handle(cx, &mut self.store, from, other);
                }
            }
        }
    }

    fn take_seat(&mut self, cx: &mut Context, view: Arc<View>) {
        let Some((place, seat)) = view.seat_of(cx.party()) else { return };
        let epoch = view.epoch;
        let is_current = self.tour.as_ref().is_some_and(|tour| epoch <= tour.epoch());
        let is_surrendered = epoch <= self.surrendered && Rule::SurrenderIsFinal.is_on();
        if !is_current {
            if is_surrendered || self.handles == 0 || Some(seat.session) != cx.lease.session() {
                return self.recall(epoch);
            }
            self.revoke_grant(cx);
            self.tour = Some(Tour::new(self.name.clone(), view.clone(), place));
            self.recalled = None;
            self.announce(cx, view);
        }
        cx.tell_leader(&self.name, ToLeader::Seated(epoch));
    }

    fn announce(&mut self, cx: &mut Context, view: Arc<View>) {
        // A newcomer is not told of a gap from before its time.
        let known = self.jumped_in.replace(view.epoch);
        let is_news = |epoch| known.map_or(epoch == view.epoch, |known| epoch > known);
        if let Some(jump) = view.jump.filter(|jump| is_news(jump.epoch)) {
            cx.outcomes.push_back(Outcome::Jumped(self.index, jump));
        }
        self.view = Some(view);
        cx.outcomes.push_back(Outcome::ViewChanged(self.index));
    }

    /// Surrenders the present view and every epoch up to `epoch`, once the lock is free.
    pub fn recall(&mut self, epoch: Epoch) {
        let current = self.tour.as_ref().map(Tour::epoch);
        self.recalled = self.recalled.max(current).max(Some(epoch));
    }

    /// Reports afresh: to a new leader, or because the ring was opened or a session began.
    pub fn reapply(&mut self, cx: &mut Context) {
        if (self.handles > 0 && cx.lease.session().is_some()) || !self.released {
            self.recall(self.surrendered);
        }
    }

    pub fn part(&mut self, cx: &mut Context, parting: Parting) {
        self.fail_waiters(cx, || Error::RingClosed);
        // A leader's report to itself would go when it does, and the token with it.
        let bequeaths = parting == Parting::Hasty && cx.is_leader(cx.me);
        if let Some(tour) = self.tour.as_mut().filter(|_| bequeaths) {
            tour.bequeath(cx, &mut self.store);
        }
        self.unseat(cx);
    }

    /// Gives up the seat at once, lock or no lock.
    pub fn unseat(&mut self, cx: &mut Context) {
        self.revoke_grant(cx);
        if self.view.take().is_some() {
            cx.outcomes.push_back(Outcome::ViewChanged(self.index));
        }
        if self.tour.is_some() || !self.released {
            self.recall(self.surrendered);
        }
    }

    fn revoke_grant(&mut self, cx: &mut Context) {
        if let Some(fence) = self.store.grant.take() {
            cx.outcomes.push_back(Outcome::Lapsed(self.index, fence));
        }
    }

    /// Ends a request that waits, or gives back the lock that it was granted.
    pub fn cancel(&mut self, cx: &mut Context, id: u64) {
        if self.store.waiters.remove(id).is_some() {
            cx.outcomes.push_back(Outcome::Done(id, Err(Error::Cancelled)));
        } else if self.store.granted_to == id {
            self.store.grant = None;
        }
    }

    pub fn fail_waiters(&mut self, cx: &mut Context, error: impl Fn() -> Error) {
        for kind in [Kind::Lock, Kind::Turn, Kind::Tickets] {
            while let Some(id) = self.store.waiters.pop(kind) {
                cx.outcomes.push_back(Outcome::Done(id, Err(error())));
            }
        }
    }

    /// Ends the waits for the leader's word, which would not be heard.
    pub fn abandon_queries(&mut self, cx: &mut Context) {
        for kind in [Kind::Leave, Kind::Holder, Kind::LockHolder] {
            while let Some(id) = self.store.waiters.pop(kind) {
                cx.outcomes.push_back(Outcome::Done(id, Err(Error::RingClosed)));
            }
        }
    }

    /// Does whatever has become possible or due. Every input ends here.
    pub fn advance(&mut self, cx: &mut Context) {
        if self.store.grant.is_none() || !Rule::NoSurrenderUnderLock.is_on() {
            self.finish_recall();
        }
        self.store.waiters.start_turns(cx.now);
        let recalled = self.recalled.is_some();
        match &mut self.tour {
            Some(tour) => tour.advance(cx, &mut self.store, recalled),
            None => self.send_report(cx),
        }
        self.serve_queries(cx);
        while let Some((id, request)) = self.store.waiters.pop_expired(cx.now) {
            let error = Error::Timeout(self.obstacle(cx, request));
            cx.outcomes.push_back(Outcome::Done(id, Err(error)));
        }
    }

    fn finish_recall(&mut self) {
        if let Some(epoch) = self.recalled.take() {
            self.surrendered = self.surrendered.max(epoch);
            self.tour = None;
            self.serial += 1;
            self.report = Retry::NOW;
        }
    }

    fn send_report(&mut self, cx: &mut Context) {
        let Some(attempt) = self.report.fire(cx.now, cx.slow()) else { return };
        let applying = cx.lease.session().filter(|_| self.handles > 0);
        if applying.is_none() && self.released && attempt > 0 {
            self.report = Retry::STOPPED;
            return;
        }
        self.released &= applying.is_none();
        let Store { trail, next, cargo, held_last, .. } = &self.store;
        // Nobody can ask a member that is gone, and a holder's copy is sure to be needed.
        let with_cargo = std::mem::take(&mut self.cargo_asked)
            || cargo.bytes.0.len() <= SMALL_CARGO
            || applying.is_none()
            || (attempt == 0 && *held_last);
        let report = Report {
            serial: self.serial,
            surrendered: self.surrendered,
            applying,
            has_waiters: self.store.waiters.first_for_token().is_some(),
            trail: *trail,
            next: *next,
            stamp: cargo.stamp,
            cargo: with_cargo.then(|| cargo.bytes.clone()),
        };
        cx.tell_leader(&self.name, ToLeader::Report(report));
    }

    fn serve_queries(&mut self, cx: &mut Context) {
        if self.store.waiters.has(Kind::Holder) {
            self.locate.start_if_stopped();
            if self.locate.fire(cx.now, cx.quick()).is_some() {
                cx.tell_leader(&self.name, ToLeader::Locate);
            }
        } else {
            self.locate = Retry::STOPPED;
        }
        if self.store.waiters.has(Kind::LockHolder) {
            self.lock_query.start_if_stopped();
            if self.lock_query.fire(cx.now, cx.slow()).is_some() {
                cx.tell_leader(&self.name, ToLeader::LockQuery(self.store.waiters.last_id()));
            }
        } else {
            self.lock_query = Retry::STOPPED;
        }
        while (self.released || self.handles > 0)
            && let Some(id) = self.store.waiters.pop(Kind::Leave)
        {
            cx.outcomes.push_back(Outcome::Done(id, Ok(Answer::Done)));
        }
    }

    /// Why a request was not served in time.
    fn obstacle(&self, cx: &Context, request: Request) -> &'static str {
        match &self.tour {
            _ if cx.leader.is_none() => "the election has no leader",
            _ if request == Request::Leave => "the leader did not confirm that this member left",
            _ if request == Request::Holder => "the leader did not say who has the token",
            _ if request == Request::LockHolder => "no member has answered for the token",
            _ if cx.lease.session().is_none() => "this member has no lease from a leader",
            None => "the ring is changing its view, which waits for a lock holder or a lost member",
            Some(_) if self.store.grant.is_some() => "another caller on this member has the lock",
            Some(tour) if tour.is_holding() => "the voters have not saved a higher ceiling",
            Some(_) => "another member has the token",
        }
    }

    pub fn deadline(&self) -> Time {
        let own = self.tour.as_ref().map_or(self.report.at, Tour::deadline);
        own.min(self.locate.at).min(self.lock_query.at).min(self.store.waiters.deadline())
    }
}
