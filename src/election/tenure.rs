//! One term of a leader: its lease, its writes and its changes to the list of voters.
//!
//! The winner of a vote leads once a majority has granted it a lease and saved the record under
//! its term. A term ends for good when its lease lapses.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::VoterChange;
use super::group_id::GroupId;
use super::message::{Grant, Message, Obstacle, Priority};
use super::record::{Record, Roster, Stamp};
use super::step::Step;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::{MAX_VOTERS, MIN_LEASE};

/// What one voter has granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Seat {
    boot: u64,
    /// When the newest renewal that it answered was sent.
    asked_at: Time,
    until: Time,
    /// The newest version of this term on its disk.
    saved: u64,
    rank: Option<u32>,
    /// Since when it has been willing to lead and has granted leases without a gap.
    steady_since: Time,
}

/// A request to change the voters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Petition {
    pub from: Peer,
    pub id: u64,
    pub change: VoterChange,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tenure {
    pub term: u64,
    /// The voters, without any change that is under way. The record has the list with it.
    pub roster: Roster,
    /// The newest version that a majority has saved; zero until that is one of this term.
    pub saved: u64,
    lease_until: Time,
    /// When it gives up if it does not lead by then.
    establish_by: Time,
    /// The shortest lease that a voter gives, which sets the pace of renewals.
    shortest_lease: Duration,
    renewed_at: Option<Time>,
    /// The version that the last renewal told of.
    announced: u64,
    seats: BTreeMap<Uuid, Seat>,
    /// A change that waits for the members of the new list, and when it is dropped.
    proposed: Option<(Petition, Time)>,
    /// The change that is in the record, and its version.
    written: Option<(Petition, u64)>,
}

impl Tenure {
    pub fn new(step: &mut Step, record: &mut Record) -> Tenure {
        record.group = record.binding.group().or(record.group).or_else(|| {
            let founded_at = (record.stamp == Stamp::default()).then_some(step.unix_time);
            Some(GroupId::draw(step.rng, founded_at, record.roster.ids.len()))
        });
        record.advance(record.term);
        Tenure {
            term: record.term,
            roster: record.roster.clone(),
            saved: 0,
            lease_until: Time::ZERO,
            establish_by: step.now + step.options.lease * 2,
            shortest_lease: step.options.lease,
            renewed_at: None,
            announced: 0,
            seats: BTreeMap::new(),
            proposed: None,
            written: None,
        }
    }

    pub fn leads(&self) -> bool {
        self.saved > 0
    }

    /// [`Time::ZERO`] until it leads.
    pub fn lease_until(&self) -> Time {
        if self.leads() { self.lease_until } else { Time::ZERO }
    }

    pub fn ends_at(&self) -> Time {
        if self.leads() { self.lease_until } else { self.establish_by }
    }

    pub fn deadline(&self, record: &Record) -> Time {
        self.renew_at(record).min(self.ends_at())
    }

    fn renew_at(&self, record: &Record) -> Time {
        let Some(last) = self.renewed_at.filter(|_| self.announced == record.stamp.version) else {
            return Time::ZERO;
        };
        let is_answered = self.saved == self.announced
            && self.lease_until >= last + self.shortest_lease
            && self.proposed.is_none();
        last + self.shortest_lease / if is_answered { 4 } else { 16 }
    }

    pub fn renew(&mut self, step: &mut Step, record: &Record) {
        (self.renewed_at, self.announced) = (Some(step.now), record.stamp.version);
        let (receipt, leads) = (step.receipt(), self.leads());
        let renew = Message::Renew { receipt, term: self.term, stamp: record.stamp, leads };
        step.send_each(self.audience(record), &renew);
    }

    /// The voters, with any that is joining or leaving.
    pub fn audience(&self, record: &Record) -> Vec<Uuid> {
        let mut ids = [&self.roster.ids[..], &record.roster.ids].concat();
        if let Some((Petition { change: VoterChange::Add(id), .. }, _)) = self.proposed {
            ids.push(id);
        }
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn handle_grant(&mut self, step: &Step, record: &Record, from: Peer, grant: &Grant) {
        if grant.term != self.term || !self.audience(record).contains(&from.uuid) {
            return;
        }
        let lease = grant.lease.min(step.options.lease);
        self.shortest_lease = self.shortest_lease.min(lease).max(MIN_LEASE);
        let asked_at = grant.receipt.asked_at();
        let start = if Rule::LeaseFromRequest.is_on() { asked_at } else { step.now };
        let saved = if grant.saved.term == self.term { grant.saved.version } else { 0 };
        let (boot, until, rank) = (from.boot, start + lease, grant.rank);
        let mut seat = Seat { boot, asked_at, until, saved, rank, steady_since: step.now };
        match self.seats.get(&from.uuid) {
            Some(old) if old.asked_at > asked_at => return,
            Some(old) if old.boot == boot && old.until > step.now => {
                seat.saved = saved.max(old.saved);
                if old.rank.is_some() {
                    seat.steady_since = old.steady_since;
                }
            }
            _ => {}
        }
        self.seats.insert(from.uuid, seat);
    }

    /// A voter that loses its disk waits out only a lease, so its word counts for no longer.
    fn seat(&self, step: &Step, id: Uuid) -> Option<&Seat> {
        self.seats.get(&id).filter(|seat| seat.until > step.now)
    }

    /// When the newest renewal that a majority has answered was sent.
    fn confirmed_at(&self) -> Time {
        self.roster.agreed(|id| self.seats.get(&id).map_or(Time::ZERO, |seat| seat.asked_at))
    }

    /// Draws the conclusions from the grants so far.
    pub fn count(&mut self, step: &mut Step, record: &mut Record) {
        let until = |id| self.seats.get(&id).map_or(Time::ZERO, |seat| seat.until);
        // The two lists differ by one voter, so a majority of either meets every rival's.
        let (old, new) = (self.roster.agreed(until), record.roster.agreed(until));
        // Once the new list is saved, the lease must come to rest on it, even if its leases are shorter.
        let is_saved = self.written.is_some_and(|(_, version)| self.saved >= version);
        self.lease_until = self.lease_until.max(if is_saved { new } else { old.max(new) });
        let saved = record.roster.agreed(|id| self.seat(step, id).map_or(0, |seat| seat.saved));
        self.saved = self.saved.max(saved);
        if !Rule::CommitInOwnTerm.is_on() && self.lease_until > step.now {
            self.saved = self.saved.max(record.parent.version + 1);
        }
        let is_complete = |&mut (_, version): &mut (Petition, u64)| {
            (self.saved >= version && new >= self.lease_until) || !Rule::OneConfChange.is_on()
        };
        if let Some((petition, _)) = self.written.take_if(is_complete) {
            self.roster = record.roster.clone();
            self.seats.retain(|&id, _| record.roster.has(id));
            step.reply(petition.from, Message::Changed { id: petition.id, obstacle: None });
        }
        self.proposed.take_if(|(_, expires)| step.now >= *expires);
        if let Some((petition, _)) = self.proposed.filter(|(p, _)| self.is_ready(step, p.change)) {
            record.roster = self.roster.changed(petition.change);
            (self.written, self.proposed) = (Some((petition, record.advance(self.term))), None);
        }
    }

    pub fn renew_if_due(&mut self, step: &mut Step, record: &Record) {
        if step.now >= self.renew_at(record) {
            self.renew(step, record);
        }
    }

    /// The members of `roster` that hold no record of this term, or have stopped answering.
    fn silent(&self, step: &Step, roster: &Roster) -> Vec<Uuid> {
        let confirmed_at = self.confirmed_at();
        let is_silent = |&id: &Uuid| {
            self.seat(step, id).is_none_or(|seat| seat.saved == 0 || seat.asked_at < confirmed_at)
        };
        roster.ids.iter().copied().filter(is_silent).collect()
    }

    /// A list that could not renew the lease would stop the cluster, so it is never written.
    fn is_ready(&self, step: &Step, change: VoterChange) -> bool {
        let roster = self.roster.changed(change);
        let silent = self.silent(step, &roster);
        !matches!(change, VoterChange::Add(id) if silent.contains(&id))
            && roster.ids.len() - silent.len() >= roster.majority()
    }

    pub fn handle_petition(&mut self, step: &mut Step, petition: Petition, edition: u64) {
        if !self.leads() || self.written.is_some() {
            return;
        }
        let (count, change) = (self.roster.ids.len(), petition.change);
        let obstacle = match change {
            VoterChange::Add(id) if self.roster.has(id) => None,
            VoterChange::Remove(id) if !self.roster.has(id) => None,
            _ if edition != self.roster.edition => return,
            VoterChange::Add(_) if count == MAX_VOTERS => Some(Obstacle::TooManyVoters),
            VoterChange::Remove(_) if count == 1 => Some(Obstacle::LastVoter),
            _ => {
                self.proposed = Some((petition, step.after(2)));
                // Joiners that were given up on must not pile up.
                self.seats.retain(|&id, _| self.roster.has(id) || change == VoterChange::Add(id));
                Some(Obstacle::Silent(self.silent(step, &self.roster.changed(change))))
            }
        };
        step.reply(petition.from, Message::Changed { id: petition.id, obstacle });
    }

    /// The best other voter that is ready to lead, and since when it has been.
    pub fn heir(&self, step: &Step) -> Option<(Priority, Time)> {
        let confirmed_at = self.confirmed_at();
        let priority = |&id: &Uuid| {
            let seat = self.seat(step, id)?;
            // One that missed two renewals has probably crashed.
            let is_recent = seat.asked_at + self.shortest_lease / 2 > confirmed_at;
            let rank = seat.rank.filter(|_| is_recent && id != step.me.uuid)?;
            Some(((rank, id), seat.steady_since))
        };
        self.roster.ids.iter().filter_map(priority).min()
    }
}
