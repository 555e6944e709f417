//! The leader's part in one ring: it recalls a view, saves the next, hands it out with a new
//! token, and then raises ceilings and helps messages find their way.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::context::{Context, Retry};
use super::handover::{Handover, Reports};
use super::message::{Name, Refusal, Report, ToLeader, ToMember, Token, Want};
use super::record::{self, Charter};
use super::roster::Roster;
use super::types::{Bytes, Cargo, Hop, Numbers, Party, Place, Stamp};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::limits::{MAX_RING_LEASES, MAX_RING_MEMBERS};

enum Phase {
    /// The saved view's token may be alive.
    Recalling,
    /// The next view is on its way to the voters' disks, in this write.
    Saving(u64, Token),
    Running {
        /// Members that have not acknowledged the view.
        unseated: BTreeSet<Place>,
        /// The new token, until its first holder has it.
        minted: Option<Token>,
    },
}

/// What a steward is lent for one input.
pub(super) struct Desk<'a> {
    pub cx: &'a mut Context,
    pub election: &'a mut Election,
    pub roster: &'a mut Roster,
    pub term: u64,
    /// No view is made before this unless all members are accounted for.
    pub gather_until: Time,
    /// No view is made before this at all.
    pub hold_until: Time,
}

pub(super) struct Steward {
    name: Name,
    /// The last charter written.
    charter: Charter,
    phase: Phase,
    reports: Reports,
    /// The newest cargo that the leader has been sent.
    cargo: Cargo,
    /// The latest hop heard of. It only guides wants, and no decision rests on it.
    hint: Hop,
    retry: Retry,
    /// The stamp of the cargo that was last asked for.
    fetching: Stamp,
    /// The write of the charter's ceilings, and the members that wait for it.
    raising: Option<(u64, BTreeSet<Place>)>,
    /// Members that are leaving and wait for the next view to be saved, with their answers.
    leavers: Vec<(Peer, ToMember)>,
}

impl Steward {
    pub fn new(name: Name, charter: Charter) -> Steward {
        Steward {
            name,
            hint: first_hop(&charter),
            charter,
            phase: Phase::Recalling,
            reports: Reports::new(),
            cargo: Cargo::default(),
            retry: Retry::NOW,
            fetching: Stamp::default(),
            raising: None,
            leavers: Vec::new(),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = Peer> {
        self.charter.view.seats.iter().map(|seat| seat.peer)
    }

    /// Who had the token when the leader last heard.
    pub fn holder(&self) -> Option<Uuid> {
        self.charter.view.seat(self.hint.to).map(|seat| seat.peer.uuid)
    }

    pub fn awaited_writes(&self) -> [Option<u64>; 2] {
        let view = if let Phase::Saving(write, _) = self.phase { Some(write) } else { None };
        [view, self.raising.as_ref().map(|(write, _)| *write)]
    }

    pub fn deadline(&self) -> Time {
        self.retry.at
    }

    /// Takes a message, and returns whether [`Steward::advance`] may have work to do.
    pub fn handle(&mut self, desk: &mut Desk, from: Peer, run: u64, message: ToLeader) -> bool {
        let party = Party { uuid: from.uuid, run };
        let place = self.charter.view.seat_of(party).map(|(place, _)| place);
        let epoch = self.charter.view.epoch;
        let cx = &mut *desk.cx;
        match (message, place) {
            (ToLeader::Report(report), _) if report.is_sound() => {
                self.take_report(desk, from, party, report);
                return true;
            }
            (ToLeader::Raise(of, ceilings), Some(place)) if of == epoch => {
                self.raise(desk, place, ceilings);
                return true;
            }
            (ToLeader::Seated(of), Some(place)) if of == epoch => {
                if let Phase::Running { unseated, minted } = &mut self.phase {
                    // The token may have overtaken the view, and been refused.
                    let is_first = unseated.remove(&place) && place == self.charter.view.first;
                    if let Some(token) = minted.clone().filter(|_| is_first) {
                        cx.tell(from, &self.name, ToMember::Token(token));
                    }
                }
            }
            (ToLeader::Seen(hop), Some(_)) if hop.epoch == epoch => self.note_hop(hop),
            (ToLeader::Find { want, everywhere }, Some(_)) if want.epoch == epoch => {
                self.find(cx, want, everywhere);
            }
            (ToLeader::Noted(want), Some(_)) if want.epoch == epoch => {
                self.tell(cx, want.member, ToMember::Noted(want));
            }
            (ToLeader::Relay(token), Some(_)) if token.hop.epoch == epoch => {
                if token.hop.number <= self.hint.number {
                    cx.tell(from, &self.name, ToMember::Seen(self.hint));
                } else {
                    self.tell(cx, token.hop.to, ToMember::Token(token));
                }
            }
            _ => {}
        }
        false
    }

    fn tell(&self, cx: &mut Context, place: Place, message: ToMember) {
        if let Some(seat) = self.charter.view.seat(place) {
            cx.tell(seat.peer, &self.name, message);
        }
    }

    fn note_hop(&mut self, hop: Hop) {
        if hop.number > self.hint.number {
            self.hint = hop;
        }
        if let Phase::Running { minted, .. } = &mut self.phase {
            *minted = None;
        }
    }

    fn find(&self, cx: &mut Context, want: Want, everywhere: bool) {
        if everywhere {
            let want = ToMember::Want(Want { forwards_left: 0, ..want });
            self.members().for_each(|member| cx.tell(member, &self.name, want.clone()));
        }
        self.tell(cx, self.hint.to, ToMember::Want(Want { via: self.hint.number, ..want }));
    }

    fn take_report(&mut self, desk: &mut Desk, from: Peer, party: Party, mut report: Report) {
        let view = &self.charter.view;
        let place = view.seat_of(party).map(|(place, _)| place);
        let is_newer = |(_, known): &(Peer, Report)| known.serial > report.serial;
        if self.reports.get(&party).is_some_and(is_newer) {
            return;
        }
        if let Some(bytes) = report.cargo.take()
            && report.stamp > self.cargo.stamp
        {
            self.cargo = Cargo { stamp: report.stamp, bytes };
        }
        let answer = match (place, report.applying) {
            (Some(_), _) if report.surrendered < view.epoch => return,
            // The next view must be saved before the token's last holder may vanish.
            (Some(place), None) if report.trail.is_some_and(|hop| hop.to == place) => None,
            (None, None) if self.leavers.iter().any(|(peer, _)| *peer == from) => None,
            (_, None) => Some(release(party, &report)),
            (Some(_), Some(_)) => None,
            (None, Some(_)) if view.seats.len() >= MAX_RING_MEMBERS => {
                Some(ToMember::Refused(Refusal::TooManyMembers))
            }
            (None, Some(_)) => desk.roster.screen(desk.cx, party).err().map(ToMember::Refused),
        };
        if let Some(answer) = answer {
            desk.cx.tell(from, &self.name, answer);
        }
        if place.is_some() || self.reports.len() < MAX_RING_LEASES {
            self.reports.insert(party, (from, report));
        }
    }

    /// One write at a time: each holder of a busy token asks for a little more, and would put off
    /// the answer for ever. One that still has too little asks again.
    fn raise(&mut self, desk: &mut Desk, asker: Place, wanted: Numbers) {
        let ceilings = self.charter.ceilings.max(wanted.plus(Numbers::default()));
        let charter = Charter { ceilings, ..self.charter.clone() };
        if let Some((_, askers)) = &mut self.raising {
            askers.insert(asker);
        } else if ceilings == self.charter.ceilings {
            self.tell(desk.cx, asker, ToMember::Ceilings(charter.view.epoch, ceilings));
        } else if let Some(write) = record::store(desk.election, &self.name, &charter) {
            (self.charter, self.raising) = (charter, Some((write, BTreeSet::from([asker]))));
        }
    }

    /// Moves through the phases as far as the facts allow, and repeats what is unanswered.
    pub fn advance(&mut self, desk: &mut Desk) {
        let is_done =
            |write| write <= desk.election.saved_version() || !Rule::SaveCeilingsFirst.is_on();
        if let Some((_, askers)) = self.raising.take_if(|(write, _)| is_done(*write)) {
            let answer = ToMember::Ceilings(self.charter.view.epoch, self.charter.ceilings);
            askers.into_iter().for_each(|asker| self.tell(desk.cx, asker, answer.clone()));
        }
        let (view, lessees) = (&self.charter.view, &desk.roster.lessees);
        let may_matter = |party| view.seat_of(party).is_some() || lessees.get(party).is_some();
        self.reports.retain(|party, _| may_matter(*party));

        if matches!(self.phase, Phase::Running { .. }) && self.handover(desk).is_due() {
            (self.phase, self.retry) = (Phase::Recalling, Retry::NOW);
        }
        if matches!(self.phase, Phase::Recalling) {
            self.try_next_view(desk);
        }
        if let Phase::Saving(write, token) = &self.phase
            && (*write <= desk.election.saved_version() || !Rule::SaveViewFirst.is_on())
        {
            let unseated = (0..).take(self.charter.view.seats.len()).collect();
            self.phase = Phase::Running { unseated, minted: Some(token.clone()) };
            self.retry = Retry::NOW;
            for (leaver, answer) in std::mem::take(&mut self.leavers) {
                desk.cx.tell(leaver, &self.name, answer);
            }
            self.repeat(desk);
            return self.advance(desk);
        }
        self.repeat(desk);
    }

    fn handover<'a>(&'a self, desk: &'a Desk) -> Handover<'a> {
        let (charter, reports) = (&self.charter, &self.reports);
        Handover { now: desk.cx.now, charter, reports, roster: desk.roster }
    }

    fn try_next_view(&mut self, desk: &mut Desk) {
        let (now, facts) = (desk.cx.now, self.handover(desk));
        let newest = facts.newest_cargo().filter(|(_, stamp)| *stamp > self.cargo.stamp);
        // If the last token never reached a member, its cargo may be with one that is yet to report.
        let has_cargo = newest.map_or(self.cargo.stamp, |(_, stamp)| stamp)
            >= Stamp::minted(self.charter.start);
        let is_dead = facts.all_are_accounted_for()
            || (facts.is_exact() && has_cargo && desk.gather_until <= now);
        if !is_dead || now < desk.hold_until || !facts.is_due() {
            return;
        }
        if let Some((owner, stamp)) = newest {
            if self.fetching != stamp || self.retry.at <= now {
                self.fetching = stamp;
                let recall = ToMember::Recall { epoch: self.charter.view.epoch, with_cargo: true };
                desk.cx.tell(owner, &self.name, recall);
            }
        } else if let Some(charter) = facts.next_charter(desk.term, desk.cx.headroom) {
            self.adopt(desk, charter);
        }
    }

    fn adopt(&mut self, desk: &mut Desk, charter: Charter) {
        let Some(write) = record::store(desk.election, &self.name, &charter) else {
            if self.retry.at <= desk.cx.now {
                for (peer, _) in self.reports.values() {
                    desk.cx.tell(*peer, &self.name, ToMember::Refused(Refusal::RecordFull));
                }
            }
            return;
        };
        let mut wants = BTreeMap::new();
        for (party, (peer, report)) in std::mem::take(&mut self.reports) {
            match charter.view.seat_of(party) {
                Some((place, _)) if report.has_waiters => _ = wants.insert(place, 0),
                Some(_) => {}
                None if report.applying.is_none() => {
                    self.leavers.push((peer, release(party, &report)))
                }
                None => _ = self.reports.insert(party, (peer, report)),
            }
        }
        self.cargo.stamp = Stamp::minted(charter.start);
        self.hint = first_hop(&charter);
        self.phase = Phase::Saving(write, mint(&charter, wants, self.cargo.bytes.clone()));
        (self.charter, self.raising) = (charter, Some((write, BTreeSet::new())));
    }

    /// Sends the messages of the present phase to those that have not answered them.
    fn repeat(&mut self, desk: &mut Desk) {
        if self.retry.fire(desk.cx.now, desk.cx.slow()).is_none() {
            return;
        }
        let view = &self.charter.view;
        let mut messages = Vec::new();
        let has_work = match &self.phase {
            Phase::Recalling => {
                let facts = self.handover(desk);
                let silent =
                    (0..).zip(&view.seats).filter(|(_, seat)| facts.surrender(seat).is_none());
                let recall = ToMember::Recall { epoch: view.epoch, with_cargo: false };
                messages.extend(silent.map(|(place, _)| (place, recall.clone())));
                !view.seats.is_empty() || !self.reports.is_empty()
            }
            Phase::Saving(..) => false,
            Phase::Running { unseated, minted } => {
                messages
                    .extend(unseated.iter().map(|&place| (place, ToMember::View(view.clone()))));
                let minted = minted.clone().filter(|_| !view.seats.is_empty());
                messages.extend(minted.map(|token| (view.first, ToMember::Token(token))));
                !messages.is_empty()
            }
        };
        messages.into_iter().for_each(|(place, message)| self.tell(desk.cx, place, message));
        if !has_work {
            self.retry = Retry::STOPPED;
        }
    }
}

fn release(party: Party, report: &Report) -> ToMember {
    ToMember::Released { run: party.run, serial: report.serial }
}

fn first_hop(charter: &Charter) -> Hop {
    Hop { epoch: charter.view.epoch, number: 1, to: charter.view.first }
}

fn mint(charter: &Charter, wants: BTreeMap<Place, u64>, cargo: Bytes) -> Token {
    let Charter { start, ceilings, .. } = *charter;
    let (hop, stamp) = (first_hop(charter), Stamp::minted(start));
    Token { hop, next: start, ceilings, start, wants, written: 1, stamp, cargo: Some(cargo) }
}
