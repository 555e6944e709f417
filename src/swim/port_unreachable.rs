//! Detects crashes from ICMP errors, which is quicker than waiting for a timeout.
//!
//! A crashed member's host answers a probe with "port unreachable", or another member answers in
//! its place. A firewall says the same, and a process that restarts does for a moment. So a second
//! member must confirm it, no indirect probe may get through, and the port must still be closed a
//! heartbeat later. Hosts rate-limit their errors, so continued silence may stand in for more.
//!
//! "Host unreachable" is weaker, since a brief fault of ARP or of a route causes it too. It needs the
//! confirmation, and must keep coming for several seconds.

use std::collections::VecDeque;
use std::net::SocketAddr;

use uuid::Uuid;

use super::evidence::{Cause, Evidence, QUIET_TO_FORGET};
use super::host_scan::HostScans;
use super::{Members, Message, Piggyback, Spread, host_scan};
use crate::transport::{Destination, Io};
use crate::{Incarnation, Kind, Status, Time};

/// The members that are asked to confirm an error.
const CONFIRMERS: usize = 2;
const MAX_REQUESTS: usize = 64;
/// One retry in so many sends no direct ping. A confirmer on our host shares our ICMP rate limit,
/// and our ping would always draw the error first.
const INDIRECT_ONLY_EVERY: u32 = 3;

/// Another member's request that we confirm an error.
struct ConfirmRequest {
    from: Destination,
    uuid: Uuid,
    incarnation: Incarnation,
    addr: SocketAddr,
    asked_at: Time,
}

#[derive(Default)]
pub(super) struct PortUnreachable {
    requests: VecDeque<ConfirmRequest>,
    pub host_scans: HostScans,
}

impl PortUnreachable {
    pub fn handle_ack(&mut self, uuid: Uuid) {
        self.requests.retain(|request| request.uuid != uuid);
    }

    pub fn handle_closed_port(&mut self, io: &mut Io, members: &mut Members, addr: SocketAddr) {
        self.handle_error(io, members, addr, Cause::Port, None);
        // Errors are scarce, so one counts even if no probe drew it. Confirmers and proxies wait for
        // the first retry: their errors count too, and would draw in the whole cluster at once.
        if let Some((uuid, incarnation)) = host_scan::unprobed_member_at(io, members, addr) {
            members.prober.probe(io, &mut members.view, uuid);
            add_evidence(io, members, uuid, Evidence::new(io.now, incarnation, Cause::Port));
            self.host_scans.start(io, members, addr.ip());
        }
    }

    /// No member is at `addr`, except for `occupant`, which has answered there.
    pub fn handle_error(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        addr: SocketAddr,
        cause: Cause,
        occupant: Option<Uuid>,
    ) {
        let is_absent = |uuid: Uuid, at: SocketAddr| at == addr && Some(uuid) != occupant;
        self.requests.retain(|&ConfirmRequest { from, uuid, incarnation, addr, asked_at }| {
            if is_absent(uuid, addr) && io.now - asked_at <= cause.max_delay(members.view.timing) {
                members.view.send_message(io, from, &cause.confirmation(uuid, incarnation));
            }
            !is_absent(uuid, addr)
        });
        let probed = members.prober.pending.iter().filter(|&(id, probe)| is_absent(id, probe.addr));
        let probed: Vec<_> = probed.map(|(uuid, probe)| (uuid, probe.incarnation)).collect();
        for (uuid, incarnation) in probed {
            if add_evidence(io, members, uuid, Evidence::new(io.now, incarnation, cause)) {
                if cause == Cause::Port && occupant.is_none() {
                    self.host_scans.start(io, members, addr.ip());
                }
                request_confirmation(io, members, uuid, incarnation);
                members.prober.ping_all_ways(io, &members.view, uuid, &[]);
            }
        }
    }

    /// Confirms an error from our own evidence, or else pings the member to draw one.
    pub fn handle_confirm_request(
        &mut self,
        io: &mut Io,
        Members { view, prober, .. }: &Members,
        from: Destination,
        uuid: Uuid,
        incarnation: Incarnation,
    ) {
        let Some(entry) = view.table.get(uuid) else { return };
        if entry.member.incarnation != incarnation || uuid == view.me {
            return;
        }
        if let Some(own) = prober.evidence.get(uuid).filter(|own| own.incarnation == incarnation) {
            return view.send_message(io, from, &own.cause.confirmation(uuid, incarnation));
        }
        view.ping_member(io, entry, Piggyback::Nothing);
        if self.requests.len() == MAX_REQUESTS {
            self.requests.pop_front();
        }
        let (addr, asked_at) = (entry.member.addr, io.now);
        self.requests.push_back(ConfirmRequest { from, uuid, incarnation, addr, asked_at });
    }
}

/// Returns whether this is the first error of its kind for the member.
fn add_evidence(io: &mut Io, members: &mut Members, uuid: Uuid, new: Evidence) -> bool {
    let Evidence { incarnation, cause, .. } = new;
    let (now, timing, all) = (io.now, members.view.timing, &mut members.prober.evidence);
    // A member that nobody has heard from may simply not have started yet.
    let entry = members.view.table.live_at(uuid, incarnation);
    let Some(entry) = entry.filter(|entry| entry.kind != Kind::Unknown) else { return false };
    let is_unrefuted =
        entry.member.status == Status::Suspected && now - entry.since >= timing.heartbeat;
    let is_same = |old: &&mut Evidence| (old.incarnation, old.cause) == (incarnation, cause);
    let Some(evidence) = all.get_mut(uuid).filter(is_same) else {
        all.insert(uuid, now + cause.retry(timing), new);
        return true;
    };
    evidence.last = now;
    evidence.is_confirmed |= cause == Cause::Port && is_unrefuted;
    if evidence.is_confirmed {
        let is_proven = now - evidence.first >= cause.time_to_dead(timing);
        let status = if is_proven { Status::Dead } else { Status::Suspected };
        members.set_status(io, uuid, status, Spread::Yes);
    }
    false
}

/// Returns whether there was anyone to ask.
fn request_confirmation(io: &mut Io, members: &Members, uuid: Uuid, at: Incarnation) -> bool {
    let peers = members.prober.random_peers(io, &members.view, uuid, CONFIRMERS, true);
    for peer in &peers {
        members.view.send_message(io, peer.destination(), &Message::ConfirmRequest(uuid, at));
    }
    !peers.is_empty()
}

pub(super) fn confirm(io: &mut Io, members: &mut Members, uuid: Uuid, at: Incarnation, by: Cause) {
    let is_live = members.view.table.live_at(uuid, at).is_some();
    let agrees = |evidence: &&mut Evidence| is_live && evidence.cause == by;
    if let Some(evidence) = members.prober.evidence.get_mut(uuid).filter(agrees) {
        evidence.is_confirmed = true;
        members.set_status(io, uuid, Status::Suspected, Spread::Yes);
    }
}

pub(super) fn retry_probes(io: &mut Io, members: &mut Members) {
    let timing = members.view.timing;
    for (uuid, _, mut evidence) in members.prober.evidence.take_expired(io.now) {
        if members.view.table.live_at(uuid, evidence.incarnation).is_none() {
            continue;
        }
        if let Some(status) = evidence.judge_silence(io.now, &members.view) {
            members.set_status(io, uuid, status, Spread::Yes);
        }
        let Some(entry) = members.view.table.live_at(uuid, evidence.incarnation) else { continue };
        if io.now - evidence.last > timing.icmp_interval() * QUIET_TO_FORGET {
            continue;
        }
        // With nobody to ask, a closed port is enough. An unreachable host may be our route's fault.
        if !evidence.is_confirmed && !request_confirmation(io, members, uuid, evidence.incarnation)
        {
            evidence.is_confirmed = evidence.cause == Cause::Port;
        }
        evidence.retries += 1;
        let is_indirect_only =
            !evidence.is_confirmed && evidence.retries.is_multiple_of(INDIRECT_ONLY_EVERY);
        let prober = &mut members.prober;
        prober.evidence.insert(uuid, io.now + evidence.cause.retry(timing), evidence);
        match is_indirect_only {
            true => prober.ping_indirectly(io, &members.view, uuid, entry.accusation().as_slice()),
            false => prober.ping_all_ways(io, &members.view, uuid, entry.accusation().as_slice()),
        }
    }
}
