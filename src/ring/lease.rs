//! One lease per member covers all of its rings, so an idle ring sends nothing.
//!
//! An unbroken run of renewals is a *session*. A member whose lease expires starts a new session,
//! and drops out of every view that it joined in the old one. So a leader that has seen a session
//! expire knows that the member will never act in those views again, whatever is still in the
//! network.

use std::collections::BTreeMap;
use std::time::Duration;

use super::message::Message;
use super::types::{ParticipantId, ViewMember};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::with_drift;
use crate::limits::MAX_RING_LEASES;

const RENEWALS_PER_LEASE: u32 = 5;

/// The member's side.
#[derive(Default)]
pub(super) struct Lease {
    session: u64,
    /// `None` until the session's first lease.
    pub until: Option<Time>,
    pub renew_at: Time,
}

impl Lease {
    /// The session, once it has begun.
    pub fn session(&self) -> Option<u64> {
        self.until.map(|_| self.session)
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
        *self = Lease { session, ..Lease::default() };
    }

    pub fn renewal(&mut self, now: Time, retry: Duration) -> Option<Message> {
        (self.renew_at <= now).then(|| {
            self.renew_at = now + retry;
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
        self.renew_at = from + duration / RENEWALS_PER_LEASE;
        self.until.replace(until).is_none()
    }
}

/// The leader's side.
pub(super) struct SessionTable {
    /// When every lease from an earlier leader has run out.
    pub inherited_until: Time,
    table: BTreeMap<ParticipantId, Session>,
    /// No lease runs out before this.
    pub sweep_at: Time,
}

pub(super) struct Session {
    pub peer: Peer,
    session: u64,
    until: Time,
}

impl SessionTable {
    pub fn new(inherited_until: Time) -> SessionTable {
        SessionTable { inherited_until, table: BTreeMap::new(), sweep_at: inherited_until }
    }

    /// Records a lease, unless the table is full or the session is over.
    pub fn grant(&mut self, now: Time, member: ViewMember, duration: Duration) -> bool {
        let until = now + with_drift(duration);
        match self.table.get(&member.id()) {
            Some(entry) if entry.session > member.session => return false,
            None if self.table.len() >= MAX_RING_LEASES => return false,
            _ => {}
        }
        self.table
            .insert(member.id(), Session { peer: member.peer, session: member.session, until });
        self.sweep_at = self.sweep_at.min(until);
        true
    }

    /// Whether the member may still consider its lease valid.
    pub fn is_live(&self, now: Time, member: &ViewMember) -> bool {
        match self.table.get(&member.id()) {
            // A renewal in a later session proves that the member has ended this one.
            Some(entry) if entry.session > member.session => false,
            Some(entry) if entry.session == member.session && now < entry.until => true,
            _ => now < self.inherited_until && Rule::WaitOutInheritedSessions.is_on(),
        }
    }

    pub fn get(&self, id: ParticipantId) -> Option<&Session> {
        self.table.get(&id)
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.table.values().map(|entry| entry.peer)
    }

    /// Forgets the leases that have run out, and returns whether any has since the last sweep.
    pub fn sweep(&mut self, now: Time) -> bool {
        if now < self.sweep_at {
            return false;
        }
        let inherited_ended = (self.sweep_at..=now).contains(&self.inherited_until);
        let before = self.table.len();
        self.table.retain(|_, entry| now < entry.until);
        let ends = self.table.values().map(|entry| entry.until).chain([self.inherited_until]);
        self.sweep_at = ends.filter(|&end| now < end).min().unwrap_or(Time::NEVER);
        inherited_ended || self.table.len() < before
    }
}
