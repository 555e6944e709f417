//! Finds crashed members, whose host answers a probe with "port unreachable".
//!
//! A firewall says the same, and a process that restarts does for a moment. So a second observer
//! must agree, no proxy may get through, and the port must still be closed a heartbeat later.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddrV4;

use uuid::Uuid;

use super::compose::Filling;
use super::note::Note;
use super::{Spread, Swim};
use crate::io::Io;
use crate::time::Time;
use crate::transport::Destination;
use crate::{Incarnation, Kind, Status};

const OBSERVERS: usize = 2;
const MAX_QUESTIONS: usize = 64;

struct Refusal {
    incarnation: Incarnation,
    first: Time,
    last: Time,
    retry_at: Time,
    is_confirmed: bool,
}

/// Another member's request that we look at a port.
struct Question {
    asker: Destination,
    uuid: Uuid,
    incarnation: Incarnation,
    addr: SocketAddrV4,
    until: Time,
}

#[derive(Default)]
pub(super) struct Refusals {
    by_member: BTreeMap<Uuid, Refusal>,
    questions: VecDeque<Question>,
}

impl Refusals {
    pub fn has(&self, uuid: Uuid) -> bool {
        self.by_member.contains_key(&uuid)
    }

    pub fn forget(&mut self, uuid: Uuid) {
        self.by_member.remove(&uuid);
        self.questions.retain(|question| question.uuid != uuid);
    }

    pub fn deadline(&self) -> Time {
        self.by_member.values().map(|refusal| refusal.retry_at).fold(Time::NEVER, Time::min)
    }
}

impl Swim {
    /// A datagram to `addr` drew "port unreachable".
    pub fn handle_unreachable(&mut self, io: &mut Io, addr: SocketAddrV4) {
        self.rival_is_gone(io, addr);
        self.hasten_checks(io, addr);
        let (answered, open): (VecDeque<_>, _) =
            self.refusals.questions.drain(..).partition(|question| question.addr == addr);
        self.refusals.questions = open;
        for Question { asker, uuid, incarnation, until, .. } in answered {
            if io.now <= until {
                self.send_note(io, asker, &Note::Refused(uuid, incarnation));
            }
        }
        let probed = self.prober.watches.iter().filter(|(_, watch)| watch.addr == addr);
        for (uuid, incarnation) in
            probed.map(|(&id, watch)| (id, watch.incarnation)).collect::<Vec<_>>()
        {
            // A member that nobody has heard from may simply not have started yet.
            if self.live_at(uuid, incarnation).is_some_and(|entry| entry.kind != Kind::Unknown) {
                self.note_refusal(io, uuid, incarnation);
            }
        }
    }

    fn note_refusal(&mut self, io: &mut Io, uuid: Uuid, incarnation: Incarnation) {
        let (now, heartbeat) = (io.now, self.timing.heartbeat);
        let known = self.refusals.by_member.get_mut(&uuid);
        let Some(refusal) = known.filter(|refusal| refusal.incarnation == incarnation) else {
            let retry_at = now + heartbeat / 2;
            let refusal =
                Refusal { incarnation, first: now, last: now, retry_at, is_confirmed: false };
            self.refusals.by_member.insert(uuid, refusal);
            self.ask_observers(io, uuid, incarnation);
            return self.ping_all_ways(io, uuid, &[]);
        };
        refusal.last = now;
        if refusal.is_confirmed {
            let status =
                if now - refusal.first >= heartbeat { Status::Dead } else { Status::Suspected };
            self.set_status(io, uuid, status, Spread::AsNews);
        }
    }

    /// Returns whether there was anyone to ask.
    fn ask_observers(&self, io: &mut Io, uuid: Uuid, incarnation: Incarnation) -> bool {
        let observers = self.bystanders(io, uuid, OBSERVERS, true);
        for observer in &observers {
            self.send_note(io, observer.destination(), &Note::Ask(uuid, incarnation));
        }
        !observers.is_empty()
    }

    pub(super) fn retry_refusals(&mut self, io: &mut Io) {
        let heartbeat = self.timing.heartbeat;
        let due = self.refusals.by_member.extract_if(.., |_, refusal| refusal.retry_at <= io.now);
        for (uuid, mut refusal) in due.collect::<Vec<_>>() {
            let Some(entry) = self.live_at(uuid, refusal.incarnation) else { continue };
            if io.now - refusal.last > heartbeat * 2 {
                continue;
            }
            let accusation = entry.accusation();
            refusal.is_confirmed =
                refusal.is_confirmed || !self.ask_observers(io, uuid, refusal.incarnation);
            refusal.retry_at = io.now + heartbeat / 2;
            self.refusals.by_member.insert(uuid, refusal);
            self.ping_all_ways(io, uuid, accusation.as_slice());
        }
    }

    pub(super) fn observe(
        &mut self,
        io: &mut Io,
        asker: Destination,
        uuid: Uuid,
        incarnation: Incarnation,
    ) {
        let Some(entry) = self.table.get(uuid) else { return };
        if entry.member.incarnation != incarnation || uuid == self.me {
            return;
        }
        self.ping_member(io, entry, Filling::Nothing);
        let (addr, until) = (entry.member.addr, io.now + self.timing.heartbeat);
        let questions = &mut self.refusals.questions;
        if questions.len() == MAX_QUESTIONS {
            questions.pop_front();
        }
        questions.push_back(Question { asker, uuid, incarnation, addr, until });
    }

    pub(super) fn confirm_refusal(&mut self, io: &mut Io, uuid: Uuid, incarnation: Incarnation) {
        let is_current = self.live_at(uuid, incarnation).is_some();
        if let Some(refusal) = self.refusals.by_member.get_mut(&uuid).filter(|_| is_current) {
            refusal.is_confirmed = true;
            self.set_status(io, uuid, Status::Suspected, Spread::AsNews);
        }
    }
}
