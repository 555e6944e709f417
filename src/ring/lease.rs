//! One lease per member covers all of its rings, so an idle ring sends nothing.
//!
//! An unbroken run of renewals is a *session*. A member that lets its lease run out starts a new
//! session, and its seats in the old one are void. So a leader that has seen a session run out
//! knows that its seats will never be used again, whatever is still in the network.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::Message;
use super::types::{Party, Seat};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::with_drift;
use crate::limits::MAX_RING_LEASES;

const RENEWALS_PER_LEASE: u32 = 5;

/// The member's side.
pub(super) struct Lease {
    session: u64,
    /// `None` until the session's first lease.
    until: Option<Time>,
    pub ask_at: Time,
}

impl Lease {
    pub fn new() -> Lease {
        Lease { session: 0, until: None, ask_at: Time::ZERO }
    }

    /// The session, once it has begun.
    pub fn session(&self) -> Option<u64> {
        self.until.map(|_| self.session)
    }

    pub fn until(&self) -> Option<Time> {
        self.until
    }

    #[inline]
    pub fn is_valid(&self, now: Time) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    pub fn has_run_out(&self, now: Time) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    pub fn end_session(&mut self) {
        let session = self.session + u64::from(Rule::MembershipLastsOneSession.is_on());
        *self = Lease { session, ..Lease::new() };
    }

    pub fn renewal(&mut self, now: Time, retry: Duration) -> Option<Message> {
        (self.ask_at <= now).then(|| {
            self.ask_at = now + retry;
            Message::Renew { session: self.session, asked: now.as_nanos() }
        })
    }

    /// Takes a lease, and returns whether it began the session.
    pub fn accept(&mut self, now: Time, session: u64, asked: Time, duration: Duration) -> bool {
        let from = if Rule::SessionFromRequest.is_on() { asked.min(now) } else { now };
        let until = from + duration;
        if session != self.session || until <= now || Some(until) <= self.until {
            return false;
        }
        self.ask_at = from + duration / RENEWALS_PER_LEASE;
        self.until.replace(until).is_none()
    }
}

/// The leader's side.
pub(super) struct Lessees {
    /// When every lease from an earlier leader has run out.
    inherited_until: Time,
    table: BTreeMap<Party, Lessee>,
    /// No lease runs out before this.
    pub sweep_at: Time,
}

pub(super) struct Lessee {
    pub peer: Peer,
    session: u64,
    until: Time,
}

impl Lessees {
    pub fn new(inherited_until: Time) -> Lessees {
        Lessees { inherited_until, table: BTreeMap::new(), sweep_at: inherited_until }
    }

    pub fn inherited_until(&self) -> Time {
        self.inherited_until
    }

    /// Records a lease, unless the table is full or the session is over.
    pub fn grant(&mut self, now: Time, seat: Seat, duration: Duration) -> bool {
        let until = now + with_drift(duration);
        match self.table.get(&seat.party()) {
            Some(lessee) if lessee.session > seat.session => return false,
            None if self.table.len() >= MAX_RING_LEASES => return false,
            _ => {}
        }
        self.table.insert(seat.party(), Lessee { peer: seat.peer, session: seat.session, until });
        self.sweep_at = self.sweep_at.min(until);
        true
    }

    /// Whether the seat's holder may still believe in its lease.
    pub fn is_live(&self, now: Time, seat: &Seat) -> bool {
        match self.table.get(&seat.party()) {
            // Asking in a later session is the holder's own word that this one is over.
            Some(lessee) if lessee.session > seat.session => false,
            Some(lessee) if lessee.session == seat.session && now < lessee.until => true,
            _ => now < self.inherited_until && Rule::WaitOutInheritedSessions.is_on(),
        }
    }

    pub fn get(&self, party: Party) -> Option<&Lessee> {
        self.table.get(&party)
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.table.values().map(|lessee| lessee.peer)
    }

    /// Forgets the leases that have run out, and returns whether any has since the last sweep.
    pub fn sweep(&mut self, now: Time) -> bool {
        if now < self.sweep_at {
            return false;
        }
        let inherited_ended = (self.sweep_at..=now).contains(&self.inherited_until);
        let before = self.table.len();
        self.table.retain(|_, lessee| now < lessee.until);
        let ends = self.table.values().map(|lessee| lessee.until).chain([self.inherited_until]);
        self.sweep_at = ends.filter(|&end| now < end).min().unwrap_or(Time::NEVER);
        inherited_ended || self.table.len() < before
    }
}
