//! The leader's reasoning between two views: when the old token is surely dead, and what the new
//! one starts with.
//!
//! Each report names the last hop that its sender made or received. If the highest of them went to
//! a member that has surrendered, the token got no further, or that member would name a higher
//! one. Then the numbers are exact and nobody else need be waited for. Otherwise the token is with
//! a silent member: the leader waits out the leases of all silent members, and jumps to the
//! ceilings.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::message::Report;
use super::record::Charter;
use super::roster::Roster;
use super::types::{Epoch, Hop, Jump, Numbers, Party, Place, Seat, Stamp, View};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::MAX_RING_MEMBERS;

/// The latest report of each party since the last view was made.
pub(super) type Reports = BTreeMap<Party, (Peer, Report)>;

/// The facts that a decision rests on.
pub(super) struct Handover<'a> {
    pub now: Time,
    pub charter: &'a Charter,
    pub reports: &'a Reports,
    pub roster: &'a Roster,
}

impl Handover<'_> {
    /// The report in which a seat's holder gave up the saved view.
    pub fn surrender(&self, seat: &Seat) -> Option<&Report> {
        let (_, report) = self.reports.get(&seat.party())?;
        (report.surrendered >= self.charter.view.epoch).then_some(report)
    }

    /// The seats that may go into the next view, with those of the saved view first.
    fn candidates(&self) -> impl Iterator<Item = Seat> {
        let view = &self.charter.view;
        let applicant = |(party, (peer, report)): (&Party, &(Peer, Report))| {
            Some(Seat { peer: *peer, run: party.run, session: report.applying? })
        };
        let renewed = move |seat: &Seat| match self.reports.get_key_value(&seat.party()) {
            Some(entry) if self.surrender(seat).is_some() => applicant(entry),
            _ => Some(*seat),
        };
        let is_newcomer = move |seat: &Seat| {
            view.seat_of(seat.party()).is_none() && self.roster.is_admitted(seat.party())
        };
        let newcomers = self.reports.iter().filter_map(applicant).filter(is_newcomer);
        let all = view.seats.iter().filter_map(renewed).chain(newcomers);
        all.filter(|seat| self.roster.may_sit(self.now, seat))
    }

    /// The next view's members. A restarted member waits until its old seat is gone.
    fn next_seats(&self) -> Vec<Seat> {
        let mut seats = BTreeMap::<Uuid, Seat>::new();
        for seat in self.candidates() {
            if seats.len() < MAX_RING_MEMBERS {
                seats.entry(seat.peer.uuid).or_insert(seat);
            }
        }
        seats.into_values().collect()
    }

    /// Whether the saved view must be replaced.
    pub fn is_due(&self) -> bool {
        let seats = &self.charter.view.seats;
        seats.iter().any(|seat| self.surrender(seat).is_some()) || self.next_seats() != *seats
    }

    /// Whether every member has surrendered or has lost its lease.
    pub fn all_are_accounted_for(&self) -> bool {
        let is_gone = |seat| {
            !Rule::WaitOutSilentMembers.is_on() || !self.roster.lessees.is_live(self.now, seat)
        };
        self.charter.view.seats.iter().all(|seat| self.surrender(seat).is_some() || is_gone(seat))
    }

    /// The seat that the token was last known to be sent to.
    fn end_of_trail(&self) -> Option<&Seat> {
        let view = &self.charter.view;
        let minted = Hop { epoch: view.epoch, number: 1, to: view.first };
        let trails = self.reports.values().filter_map(|(_, report)| report.trail);
        let hops = trails.filter(|hop| hop.epoch == view.epoch).chain([minted]);
        view.seat(hops.max_by_key(|hop| hop.number)?.to)
    }

    /// Whether the token is known to be dead, with every number that it issued in some report.
    pub fn is_exact(&self) -> bool {
        self.end_of_trail().is_none_or(|seat| self.surrender(seat).is_some())
    }

    /// The member with the newest cargo that can still be asked for it.
    pub fn newest_cargo(&self) -> Option<(Peer, Stamp)> {
        let lessees = &self.roster.lessees;
        let reachable = self.reports.iter().filter(|&(party, (peer, report))| {
            // Its lease may still be the last leader's.
            let is_live =
                |session| lessees.is_live(self.now, &Seat { peer: *peer, run: party.run, session });
            report.applying.is_some_and(|session| is_live(session) || lessees.get(*party).is_some())
        });
        reachable.map(|(_, (peer, report))| (*peer, report.stamp)).max_by_key(|(_, stamp)| *stamp)
    }

    /// The next charter, once the old token is dead. `None` while no member could take the new one.
    pub fn next_charter(&self, term: u64, headroom: u64) -> Option<Charter> {
        let old = self.charter;
        let reports = || self.reports.values().map(|(_, report)| report);
        // With no voters, members may come from a leader whose term was higher.
        let surrendered = reports().map(|report| report.surrendered);
        let latest = surrendered.fold(old.view.epoch.max(Epoch { term, serial: 0 }), Epoch::max);
        let epoch = Epoch { serial: latest.serial.saturating_add(1), ..latest };

        let known = reports().fold(old.start, |numbers, report| numbers.max(report.next));
        let jumps = !self.is_exact() && Rule::JumpAfterLoss.is_on();
        let start = if jumps { known.max(old.ceilings) } else { known };
        let gap = Jump { epoch, from: known.ticket, to: start.ticket };
        let jump = if gap.from < gap.to { Some(gap) } else { old.view.jump };
        let ceilings = old.ceilings.max(start.plus(Numbers { ticket: headroom, fence: headroom }));

        let seats = self.next_seats();
        let first = if seats.is_empty() { 0 } else { self.first_holder(&seats)? };
        Some(Charter { view: Arc::new(View { epoch, seats, first, jump }), start, ceilings })
    }

    /// The next waiter in ring order, so that changes of view starve nobody; or else any member
    /// that is known to be there.
    fn first_holder(&self, seats: &[Seat]) -> Option<Place> {
        let last = self.end_of_trail().map(|seat| seat.peer.uuid);
        let ranked = (0..).zip(seats).filter_map(|(place, seat)| {
            let (_, report) = self.reports.get(&seat.party())?;
            Some((!report.has_waiters, Some(seat.peer.uuid) <= last, place))
        });
        ranked.min().map(|(.., place)| place)
    }
}
