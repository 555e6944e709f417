//! Finds members that are gone from evidence, which is quicker than waiting out their silence.
//!
//! A crashed member's host answers a probe with "port unreachable", or another member answers in
//! its place. A firewall says the same, and a process that restarts does for a moment. So a second
//! observer must agree, no proxy may get through, and the port must still be closed a heartbeat
//! later. Hosts ration their ICMP errors, so where no more come, continued silence stands in for them.
//!
//! "Host unreachable" is weaker, since a brief fault of ARP or of a route causes it too. It needs the
//! second observer, and must keep coming for several seconds.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddrV4;
use std::time::Duration;

use uuid::Uuid;

use super::compose::Filling;
use super::note::Note;
use super::{Spread, Swim, Timing};
use crate::Time;
use crate::transport::Destination;
use crate::transport::Io;
use crate::{Incarnation, Kind, Status};

const OBSERVERS: usize = 2;
const MAX_QUESTIONS: usize = 64;

// These count in `Timing::icmp_interval`s.
/// Without a further error for so long, the host is rationing them. A firewall would have sent one.
const QUIET_TO_SUSPECT: u32 = 2;
/// A suspect that no second observer has found closed gets two more intervals to refute.
const QUIET_TO_BURY: u32 = 4;
/// Evidence that has led to no verdict by then is dropped.
const QUIET_TO_FORGET: u32 = 16;
/// Linux reports a host after three ARP requests, a second apart.
const ARP_WAIT: u32 = 4;
/// How long a host must stay unreachable after the first report.
const HOST_OUTAGE: u32 = 5;

/// What stands between us and a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// Its port is closed, or another member has it.
    Port,
    /// Its host is unreachable.
    Host,
}

impl Cause {
    fn note(self, uuid: Uuid, incarnation: Incarnation) -> Note {
        match self {
            Cause::Port => Note::Refused(uuid, incarnation),
            Cause::Host => Note::HostUnreachable(uuid, incarnation),
        }
    }

    fn retry(self, timing: Timing) -> Duration {
        match self {
            Cause::Port => timing.heartbeat / 2,
            Cause::Host => timing.icmp_interval() / 2,
        }
    }

    /// How long after a ping the evidence may come.
    fn delay(self, timing: Timing) -> Duration {
        match self {
            Cause::Port => timing.heartbeat,
            Cause::Host => timing.icmp_interval() * ARP_WAIT,
        }
    }

    /// How long confirmed evidence must last to prove a death.
    fn proof(self, timing: Timing) -> Duration {
        match self {
            Cause::Port => timing.heartbeat,
            Cause::Host => timing.icmp_interval() * HOST_OUTAGE,
        }
    }
}

struct Refusal {
    incarnation: Incarnation,
    cause: Cause,
    first: Time,
    last: Time,
    retry_at: Time,
    retries: u32,
    is_confirmed: bool,
}

/// Another member's request that we look at a port.
struct Question {
    asker: Destination,
    uuid: Uuid,
    incarnation: Incarnation,
    addr: SocketAddrV4,
    asked_at: Time,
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

    pub fn is_confirmed(&self, uuid: Uuid) -> bool {
        self.by_member.get(&uuid).is_some_and(|refusal| refusal.is_confirmed)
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
        self.take_evidence(io, addr, Cause::Port, None);
        // A rationed error counts even if no probe drew it. Observers and proxies wait for the first
        // retry: their errors count too, and would draw in the whole cluster at once.
        if let Some((uuid, incarnation)) = self.unprobed_member_at(io, addr) {
            self.probe(io, uuid);
            self.note_refusal(io, uuid, incarnation, Cause::Port);
            self.scan_host(io, *addr.ip());
        }
    }

    /// A datagram to `addr` drew "host unreachable".
    pub fn handle_host_unreachable(&mut self, io: &mut Io, addr: SocketAddrV4) {
        self.take_evidence(io, addr, Cause::Host, None);
    }

    /// `occupant` has answered at `addr`, so no other member is there.
    pub(super) fn handle_occupant(&mut self, io: &mut Io, addr: SocketAddrV4, occupant: Uuid) {
        self.take_evidence(io, addr, Cause::Port, Some(occupant));
    }

    fn take_evidence(
        &mut self,
        io: &mut Io,
        addr: SocketAddrV4,
        cause: Cause,
        occupant: Option<Uuid>,
    ) {
        let is_absent = |uuid: Uuid, at: SocketAddrV4| at == addr && Some(uuid) != occupant;
        let (answered, open): (VecDeque<_>, _) =
            self.refusals.questions.drain(..).partition(|asked| is_absent(asked.uuid, asked.addr));
        self.refusals.questions = open;
        for Question { asker, uuid, incarnation, asked_at, .. } in answered {
            if io.now - asked_at <= cause.delay(self.timing) {
                self.send_note(io, asker, &cause.note(uuid, incarnation));
            }
        }
        let probed = self.prober.watches.iter().filter(|&(&id, watch)| is_absent(id, watch.addr));
        for (uuid, incarnation) in
            probed.map(|(&id, watch)| (id, watch.incarnation)).collect::<Vec<_>>()
        {
            let is_new = self.note_refusal(io, uuid, incarnation, cause);
            if is_new && cause == Cause::Port && occupant.is_none() {
                self.scan_host(io, *addr.ip());
            }
            if is_new {
                self.ask_observers(io, uuid, incarnation);
                self.ping_all_ways(io, uuid, &[]);
            }
        }
    }

    /// Returns whether this is the first evidence of its kind against the member.
    fn note_refusal(
        &mut self,
        io: &mut Io,
        uuid: Uuid,
        incarnation: Incarnation,
        cause: Cause,
    ) -> bool {
        let (now, timing) = (io.now, self.timing);
        // A member that nobody has heard from may simply not have started yet.
        let entry = self.live_at(uuid, incarnation).filter(|entry| entry.kind != Kind::Unknown);
        let Some(entry) = entry else { return false };
        let is_unrefuted =
            entry.member.status == Status::Suspected && now - entry.since >= timing.heartbeat;
        let is_same =
            |refusal: &&mut Refusal| (refusal.incarnation, refusal.cause) == (incarnation, cause);
        let Some(refusal) = self.refusals.by_member.get_mut(&uuid).filter(is_same) else {
            let retry_at = now + cause.retry(timing);
            let refusal = Refusal {
                incarnation,
                cause,
                first: now,
                last: now,
                retry_at,
                retries: 0,
                is_confirmed: false,
            };
            self.refusals.by_member.insert(uuid, refusal);
            return true;
        };
        refusal.last = now;
        refusal.is_confirmed |= cause == Cause::Port && is_unrefuted;
        if refusal.is_confirmed {
            let is_proven = now - refusal.first >= cause.proof(timing);
            let status = if is_proven { Status::Dead } else { Status::Suspected };
            self.set_status(io, uuid, status, Spread::AsNews);
        }
        false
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
        let due = self.refusals.by_member.extract_if(.., |_, refusal| refusal.retry_at <= io.now);
        for (uuid, mut refusal) in due.collect::<Vec<_>>() {
            if self.live_at(uuid, refusal.incarnation).is_none() {
                continue;
            }
            if let Some(status) = self.judge_silence(io.now, &refusal) {
                self.set_status(io, uuid, status, Spread::AsNews);
            }
            let Some(entry) = self.live_at(uuid, refusal.incarnation) else { continue };
            if io.now - refusal.last > self.timing.icmp_interval() * QUIET_TO_FORGET {
                continue;
            }
            let accusation = entry.accusation();
            // With nobody to ask, a closed port speaks for itself. A route may be at fault on our side.
            if !refusal.is_confirmed && !self.ask_observers(io, uuid, refusal.incarnation) {
                refusal.is_confirmed = refusal.cause == Cause::Port;
            }
            refusal.retry_at = io.now + refusal.cause.retry(self.timing);
            refusal.retries += 1;
            // An observer on our host shares our ration of errors, and our ping would always be first.
            let gives_way = !refusal.is_confirmed && refusal.retries.is_multiple_of(3);
            self.refusals.by_member.insert(uuid, refusal);
            match gives_way {
                true => self.ping_by_proxy(io, uuid, accusation.as_slice()),
                false => self.ping_all_ways(io, uuid, accusation.as_slice()),
            }
        }
    }

    /// The verdict on a member whose port was closed, and that has since drawn neither ack nor error.
    fn judge_silence(&self, now: Time, refusal: &Refusal) -> Option<Status> {
        if refusal.cause != Cause::Port {
            return None;
        }
        if refusal.is_confirmed {
            return (now - refusal.first >= self.timing.heartbeat * 2).then_some(Status::Dead);
        }
        let (quiet, interval) = (now - refusal.last, self.timing.icmp_interval());
        let status =
            if quiet >= interval * QUIET_TO_BURY { Status::Dead } else { Status::Suspected };
        (quiet >= interval * QUIET_TO_SUSPECT && self.can_hear(now, interval)).then_some(status)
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
        let own = self.refusals.by_member.get(&uuid);
        if let Some(refusal) = own.filter(|refusal| refusal.incarnation == incarnation) {
            return self.send_note(io, asker, &refusal.cause.note(uuid, incarnation));
        }
        self.ping_member(io, entry, Filling::Nothing);
        let (addr, asked_at) = (entry.member.addr, io.now);
        let questions = &mut self.refusals.questions;
        if questions.len() == MAX_QUESTIONS {
            questions.pop_front();
        }
        questions.push_back(Question { asker, uuid, incarnation, addr, asked_at });
    }

    pub(super) fn confirm_refusal(
        &mut self,
        io: &mut Io,
        uuid: Uuid,
        incarnation: Incarnation,
        cause: Cause,
    ) {
        let is_current = self.live_at(uuid, incarnation).is_some();
        let agrees = |refusal: &&mut Refusal| is_current && refusal.cause == cause;
        if let Some(refusal) = self.refusals.by_member.get_mut(&uuid).filter(agrees) {
            refusal.is_confirmed = true;
            self.set_status(io, uuid, Status::Suspected, Spread::AsNews);
        }
    }
}
