//! Token rings: a lock with fencing numbers, tickets without gaps, and cargo.
//!
//! Each ring has one token, and only the member that holds it issues numbers. The leader of an
//! election makes the ring's views and mints a token for each. Every member runs a [`station`] per
//! ring, under one [`lease`]; the leader also runs an [`office`] with a [`steward`] per ring.
//!
//! - A token is never in two places ([`tour`]).
//! - A new one is minted only when the old one is dead ([`handover`]).
//! - Numbers stay below ceilings that a majority has saved ([`holder`], [`record`]).

mod commands;
mod context;
mod handover;
mod holder;
mod lease;
mod message;
mod office;
pub(crate) mod packet;
mod record;
mod roster;
mod station;
mod steward;
#[cfg(test)]
mod tests;
mod tour;
mod types;
mod waiters;

use std::collections::{BTreeMap, VecDeque};

pub use commands::RingView;
use context::Context;
pub(crate) use context::Outcome;
use lease::Lease;
pub(crate) use message::Message;
use message::{Name, Refusal};
use office::Office;
pub(crate) use station::Parting;
use station::Station;
pub(crate) use waiters::Request;

use crate::Error;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;

/// The first ceilings are this far ahead: 50 ms of tickets at the highest rate.
const HEADROOM: u64 = 1 << 20;

/// All rings of one election on one node.
///
/// After any input, call [`Rings::settle`] and then drain the messages and outcomes.
pub(crate) struct Rings {
    cx: Context,
    stations: Vec<Station>,
    by_name: BTreeMap<Name, usize>,
    pub open_handles: usize,
    /// How often the lease has run out while a ring was open.
    pub leases_lost: u64,
    /// No station's timer is due before this.
    wake_at: Time,
    office: Option<Office>,
    /// Whether this node's host decides who is admitted, when it leads.
    screens: bool,
    /// A stalled host's lease is left to run out, which frees its locks.
    stalled: bool,
}

impl Rings {
    /// `run` is random.
    pub fn new(me: Peer, run: u64, election: &Election) -> Rings {
        let cx = Context {
            now: Time::ZERO,
            me,
            run,
            leader: None,
            lease: Lease::new(),
            evicted: false,
            period: election.lease(),
            headroom: HEADROOM,
            outbox: Vec::new(),
            loopback: VecDeque::new(),
            outcomes: VecDeque::new(),
        };
        Rings {
            cx,
            stations: Vec::new(),
            by_name: BTreeMap::new(),
            open_handles: 0,
            leases_lost: 0,
            wake_at: Time::NEVER,
            office: None,
            screens: false,
            stalled: false,
        }
    }

    pub fn me(&self) -> (Peer, u64) {
        (self.cx.me, self.cx.run)
    }

    /// Every input starts here, so that none acts on a lease that has run out.
    fn set_time(&mut self, now: Time) {
        self.cx.now = now;
        if self.cx.lease.has_run_out(now) {
            self.leases_lost += u64::from(self.open_handles > 0);
            self.end_session();
        }
    }

    fn end_session(&mut self) {
        self.cx.lease.end_session();
        if Rule::LeaveViewsOnExpiry.is_on() {
            self.each_station(Station::unseat);
        }
    }

    fn with_station<T>(
        &mut self,
        ring: usize,
        act: impl FnOnce(&mut Station, &mut Context) -> T,
    ) -> T {
        let station = &mut self.stations[ring];
        let result = act(station, &mut self.cx);
        station.advance(&mut self.cx);
        self.wake_at = self.wake_at.min(station.deadline());
        result
    }

    fn each_station(&mut self, act: impl Fn(&mut Station, &mut Context)) {
        (0..self.stations.len()).for_each(|ring| self.with_station(ring, &act));
    }

    /// Follows the election. A leader that is merely missed is still the best one to ask.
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
            // The new leader has no record of this member's seats, and will not wait for its lock.
            self.end_session();
        }
        self.cx.lease.ask_at = self.cx.now;
        self.renew();
        self.each_station(Station::reapply);
    }

    /// Takes a new address or boot id, and applies for seats that name it.
    pub fn move_to(&mut self, now: Time, me: Peer) {
        (self.cx.now, self.cx.me) = (now, me);
        self.end_session();
    }

    /// Becomes another party, with no seat, no grant, no waiter and no leader.
    pub fn disown(&mut self, now: Time, run: u64) {
        (self.cx.now, self.cx.run, self.cx.leader, self.cx.evicted) = (now, run, None, false);
        self.office = None;
        self.end_session();
        self.fail_waiters(|| Error::Closed("the process has forked"));
        self.cx.outbox.clear();
        self.cx.loopback.clear();
    }

    fn fail_waiters(&mut self, error: impl Fn() -> Error) {
        self.each_station(|station, cx| station.fail_waiters(cx, &error));
    }

    pub fn has(&self, ring: usize) -> bool {
        ring < self.stations.len()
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
                    self.each_station(Station::reapply);
                }
            }
            Message::Evicted { boot } => {
                if boot == self.cx.me.boot && self.cx.is_leader(from.0) && !self.cx.evicted {
                    self.cx.evicted = true;
                    self.end_session();
                    self.fail_waiters(|| Refusal::Evicted.into());
                }
            }
            Message::Down(name, message) => {
                if let Some(&ring) = self.by_name.get(&name) {
                    self.with_station(ring, |station, cx| station.handle(cx, from.0, message));
                }
            }
            Message::Renew { .. } | Message::Up(..) => {
                self.keep_office(election);
                if let Some(office) = &mut self.office {
                    office.handle(&mut self.cx, election, from, message);
                } else if now < election.lease_until() {
                    // Only an unreadable record keeps such a leader from office.
                    self.cx.send(from.0, Message::Unreadable);
                }
            }
            Message::Unreadable if self.cx.is_leader(from.0) => {
                self.fail_waiters(|| Refusal::Unreadable.into());
            }
            Message::Unreadable => {}
        }
    }

    /// Holds office exactly while this node has the leader's lease.
    fn keep_office(&mut self, election: &Election) {
        let leads = self.cx.now < election.lease_until();
        let term = election.leader().filter(|_| leads).map(|leader| leader.term);
        self.office.take_if(|office| Some(office.term) != term);
        if let Some(term) = term.filter(|_| self.office.is_none()) {
            self.office = Office::new(&self.cx, election, term);
        }
        if let Some(office) = &mut self.office {
            office.roster.screens = self.screens;
        }
    }

    fn needs_lease(&self) -> bool {
        self.open_handles > 0 && self.cx.leader.is_some() && !self.cx.evicted && !self.stalled
    }

    fn renew(&mut self) {
        let (now, retry) = (self.cx.now, self.cx.slow());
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
            for ring in 0..self.stations.len() {
                match self.stations[ring].deadline() {
                    due if due <= now => self.with_station(ring, |_, _| ()),
                    later => self.wake_at = self.wake_at.min(later),
                }
            }
        }
        loop {
            while let Some(message) = self.cx.loopback.pop_front() {
                self.handle(now, election, self.me(), message);
            }
            self.keep_office(election);
            if let Some(office) = &mut self.office {
                office.advance(&mut self.cx, election);
            }
            if self.cx.loopback.is_empty() {
                break;
            }
        }
    }

    pub fn deadline(&self) -> Time {
        let renewal = if self.needs_lease() { self.cx.lease.ask_at } else { Time::NEVER };
        let expiry = self.cx.lease.until().unwrap_or(Time::NEVER);
        let office = self.office.as_ref().map_or(Time::NEVER, Office::deadline);
        self.wake_at.min(renewal).min(expiry).min(office)
    }

    pub fn outbox(&mut self) -> &mut Vec<(Peer, Message)> {
        &mut self.cx.outbox
    }

    pub fn poll(&mut self) -> Option<Outcome> {
        self.cx.outcomes.pop_front()
    }
}
