//! How the token of one view moves, seen from one member.
//!
//! A hop is only ever sent to one member, which accepts it once, so the token is never in two
//! places. A member that wants it sends a want along its trail: each member knows whom it last
//! passed the token to, and the leader knows a recent holder. Idle members are never involved.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::{Context, Retry};
use super::holder::{Store, Visit};
use super::message::{Name, ToLeader, ToMember, Token, Want};
use super::types::{Cargo, Epoch, Hop, Numbers, Place, View};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::MAX_PACKET_SIZE;

const MAX_FORWARDS: u8 = 16;

pub(super) struct Tour {
    name: Name,
    view: Arc<View>,
    place: Place,
    pub visit: Option<Visit>,
    /// The last hop that this member received, or 0.
    pub held: u64,
    /// The last hop that it made, and when.
    passed: Option<(Hop, Time)>,
    /// That hop's token, until it is known to have arrived.
    unconfirmed: Option<(Token, Retry)>,
    /// Wants that came by lately. One that chases a fast token meets it here at its next visit.
    overheard: BTreeMap<Place, (u64, Time)>,
    ask: Retry,
    /// Whether the token is known to carry this member's want.
    noted: bool,
    raise: Retry,
    /// Ceilings that came while the token was away.
    ceilings: Numbers,
    confirmed_at: Option<Time>,
    leave_at: Time,
}

impl Tour {
    pub fn new(name: Name, view: Arc<View>, place: Place) -> Tour {
        Tour {
            name,
            view,
            place,
            visit: None,
            held: 0,
            passed: None,
            unconfirmed: None,
            overheard: BTreeMap::new(),
            ask: Retry::STOPPED,
            noted: false,
            raise: Retry::STOPPED,
            ceilings: Numbers::default(),
            confirmed_at: None,
            leave_at: Time::NEVER,
        }
    }

    pub fn epoch(&self) -> Epoch {
        self.view.epoch
    }

    pub fn is_holding(&self) -> bool {
        self.visit.is_some()
    }

    pub fn handle(&mut self, cx: &mut Context, store: &mut Store, from: Peer, message: ToMember) {
        let sender = self.view.place_of(from.uuid);
        let is_seated = |place| self.view.seat(place).is_some_and(|s| s.peer.boot == from.boot);
        if !sender.is_some_and(is_seated) && !cx.is_leader(from) {
            return;
        }
        let epoch = self.epoch();
        match message {
            ToMember::Token(token)
                if token.hop.epoch == epoch || !Rule::RefuseOtherEpoch.is_on() =>
            {
                self.receive(cx, store, from, token);
            }
            ToMember::Want(want) if want.epoch == epoch => self.route(cx, want),
            ToMember::Noted(want) if want.epoch == epoch => self.noted |= want.held == self.held,
            ToMember::Seen(hop) if hop.epoch == epoch => {
                self.unconfirmed.take_if(|(token, _)| token.hop.number <= hop.number);
            }
            ToMember::Ceilings(of, ceilings) if of == epoch => {
                self.ceilings = self.ceilings.max(ceilings);
                self.raise = Retry::STOPPED;
            }
            _ => {}
        }
    }

    fn receive(&mut self, cx: &mut Context, store: &mut Store, from: Peer, mut token: Token) {
        let hop = token.hop;
        let are_seated = token.wants.keys().all(|&place| self.view.seat(place).is_some());
        if hop.to != self.place || !are_seated || !token.is_sound() {
            return;
        }
        let is_duplicate = hop.number <= self.held && Rule::AcceptHopOnce.is_on();
        // A busy token needs no receipts: it is back before its sender would try again.
        let is_busy = self.confirmed_at.is_some_and(|at| cx.now - at < cx.quick());
        if is_duplicate || !is_busy || token.cargo.is_some() {
            self.confirmed_at = Some(cx.now);
            cx.tell(from, &self.name, ToMember::Seen(hop));
            cx.tell_leader(&self.name, ToLeader::Seen(hop));
        }
        if is_duplicate {
            return;
        }
        (self.held, self.noted, self.unconfirmed) = (hop.number, false, None);
        (store.trail, store.held_last, store.next) = (Some(hop), true, token.next);
        if let Some(bytes) = token.cargo.take() {
            store.cargo = Cargo { stamp: token.stamp, bytes };
        }
        let sender = self.view.place_of(from.uuid).filter(|_| hop.number > 1);
        for (member, (held, at)) in std::mem::take(&mut self.overheard) {
            let is_served = Some(member) == sender && held < hop.number - 1;
            if !is_served && cx.now - at < cx.quick() {
                token.wants.entry(member).or_insert(held);
            }
        }
        token.wants.remove(&self.place);
        self.visit = Some(Visit::begin(cx.now, store, token));
    }

    fn route(&mut self, cx: &mut Context, want: Want) {
        if self.view.seat(want.member).is_none() {
            return;
        }
        let is_mine = want.member == self.place;
        if let Some(visit) = &mut self.visit {
            if !is_mine {
                visit.token.wants.insert(want.member, want.held);
                if want.confirm {
                    cx.tell_leader(&self.name, ToLeader::Noted(want));
                }
            }
            return;
        }
        let onward = self.passed.map(|(hop, _)| hop).filter(|hop| hop.number > want.via);
        if onward.is_some_and(|hop| hop.to == want.member && hop.number > want.held) {
            return;
        }
        if !is_mine {
            self.overheard.insert(want.member, (want.held, cx.now));
        }
        if let (Some(hop), Some(forwards_left)) = (onward, want.forwards_left.checked_sub(1)) {
            self.tell(cx, hop.to, ToMember::Want(Want { via: hop.number, forwards_left, ..want }));
        }
    }

    fn tell(&self, cx: &mut Context, place: Place, message: ToMember) {
        if let Some(seat) = self.view.seat(place) {
            cx.tell(seat.peer, &self.name, message);
        }
    }

    pub fn advance(&mut self, cx: &mut Context, store: &mut Store, recalled: bool) {
        self.serve(cx, store, recalled);
        if self.leave_at <= cx.now {
            self.pass(cx.now, store);
        }
        self.send_token(cx);
        if self.is_holding() || self.noted || store.waiters.first_for_token().is_none() {
            self.ask = Retry::STOPPED;
        } else {
            self.ask.start_if_stopped();
            self.send_want(cx);
        }
    }

    fn serve(&mut self, cx: &mut Context, store: &mut Store, recalled: bool) {
        let Some(visit) = &mut self.visit else { return };
        visit.token.ceilings = visit.token.ceilings.max(self.ceilings);
        if let Some(ceilings) = visit.serve(cx, store, !recalled) {
            self.raise.start_if_stopped();
            if self.raise.fire(cx.now, cx.slow()).is_some() {
                cx.tell_leader(&self.name, ToLeader::Raise(self.view.epoch, ceilings));
            }
        } else {
            self.raise = Retry::STOPPED;
        }
        self.leave_at = visit.leave_at(store);
    }

    /// Hands the token to the next member in ring order that wants it.
    fn pass(&mut self, now: Time, store: &mut Store) {
        let Some(Visit { mut token, .. }) = self.visit.take() else { return };
        let from = if Rule::RingOrder.is_on() { self.place } else { 0 };
        let mut in_ring_order = token.wants.range(from..).chain(&token.wants);
        let (&to, &held) = in_ring_order.next().expect("a token leaves only when it is wanted");
        token.wants.remove(&to);
        self.noted = store.wants_token_back(now);
        if self.noted {
            token.wants.insert(self.place, self.held);
        }
        if token.stamp != store.cargo.stamp {
            (token.stamp, token.written) = (store.cargo.stamp, self.held);
        }
        // The writer's own last hop is `written`, and it has the cargo too.
        token.cargo = (held < token.written).then(|| store.cargo.bytes.clone());
        token.hop = Hop { number: token.hop.number + 1, to, epoch: self.epoch() };
        token.next = store.next;
        (store.trail, store.held_last) = (Some(token.hop), false);
        self.passed = Some((token.hop, now));
        self.unconfirmed = Some((token, Retry::NOW));
        (self.leave_at, self.raise) = (Time::NEVER, Retry::STOPPED);
    }

    /// Passes the token to the successor if nobody wants it, so that it outlives this member.
    pub fn bequeath(&mut self, cx: &mut Context, store: &mut Store) {
        let successor = (self.place + 1) % self.view.seats.len() as Place;
        if let Some(visit) = self.visit.as_mut().filter(|_| successor != self.place) {
            if visit.token.wants.is_empty() {
                visit.token.wants.insert(successor, 0);
            }
            self.pass(cx.now, store);
            self.send_token(cx);
        }
    }

    fn send_token(&mut self, cx: &mut Context) {
        let Some((token, retry)) = &mut self.unconfirmed else { return };
        let is_heavy = token.cargo.as_ref().is_some_and(|cargo| cargo.0.len() > MAX_PACKET_SIZE);
        let interval = if is_heavy { cx.slow() } else { cx.quick() };
        let Some(attempt) = retry.fire(cx.now, interval) else { return };
        let token = token.clone();
        if attempt >= 2 {
            cx.tell_leader(&self.name, ToLeader::Relay(token.clone()));
        }
        self.tell(cx, token.hop.to, ToMember::Token(token));
    }

    /// Tries the trail while it is warm, then the leader's best guess, then every member.
    fn send_want(&mut self, cx: &mut Context) {
        let Some(attempt) = self.ask.fire(cx.now, cx.quick()) else { return };
        let want = Want {
            epoch: self.epoch(),
            member: self.place,
            held: self.held,
            via: 0,
            forwards_left: MAX_FORWARDS,
            confirm: attempt > 0,
        };
        match self.passed.filter(|&(_, at)| attempt == 0 && cx.now - at < cx.quick()) {
            Some((hop, _)) => {
                self.tell(cx, hop.to, ToMember::Want(Want { via: hop.number, ..want }))
            }
            None => cx.tell_leader(&self.name, ToLeader::Find { want, everywhere: attempt >= 2 }),
        }
    }

    pub fn deadline(&self) -> Time {
        let resend = self.unconfirmed.as_ref().map_or(Time::NEVER, |(_, retry)| retry.at);
        resend.min(self.ask.at).min(self.raise.at).min(self.leave_at)
    }
}
