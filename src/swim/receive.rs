//! Handles what arrives: ICMP errors, and each packet's sender, records, message and ack in turn.

use std::net::SocketAddr;

use uuid::Uuid;

use super::evidence::Cause;
use super::merge::{Source, Trust};
use super::{Entry, Members, Message, Piggyback, Spread, Swim, dual_stack, port_unreachable, view};
use crate::transport::{Destination, DropReason, Io, Packet};
use crate::wire::{Probe, Record, codec};
use crate::{Incarnation, Kind, Status};

/// What a ping or ack did for its sender.
enum Contact {
    Accepted,
    /// Our record of it differs, at its incarnation or a later one.
    Outdated(Record<'static>),
    /// It may be a second holder of the UUID.
    Disputed,
}

impl Swim {
    /// A datagram to `addr` drew "port unreachable".
    pub fn handle_unreachable(&mut self, io: &mut Io, addr: SocketAddr) {
        if let Some(replica) = &mut self.replica {
            return replica.handle_closed_port(addr);
        }
        self.identity.handle_closed_port(io.now, addr);
        self.verifier.handle_closed_port(io.now, addr);
        self.port_unreachable.handle_closed_port(io, &mut self.members, addr);
    }

    /// A datagram to `addr` drew "host unreachable".
    pub fn handle_host_unreachable(&mut self, io: &mut Io, addr: SocketAddr) {
        if self.replica.is_none() {
            self.port_unreachable.handle_error(io, &mut self.members, addr, Cause::Host, None);
        }
    }

    /// `uuid` has answered at `addr`, so no other member is there.
    fn handle_occupant(&mut self, io: &mut Io, addr: SocketAddr, uuid: Uuid) {
        self.port_unreachable.handle_error(io, &mut self.members, addr, Cause::Port, Some(uuid));
    }

    /// Answers a ping that could be a replay with a ping that its sender must answer now. That
    /// stands in for the ack, so it carries the cookie with which a joiner pulls the table.
    pub fn handle_possible_replay(&mut self, io: &mut Io, from: Destination) {
        let Members { view, ping_queue, anti_entropy, .. } = &mut self.members;
        let period = view.timing.gossip_period();
        if !self.identity.has_yielded() && ping_queue.budget.allows(io.now, period) {
            let body = view.probe_body(io, from, false, &[], Piggyback::OwnRecord);
            let message =
                Message::Digest(view.digest_for(io, from), Some(anti_entropy.cookie(from.addr)));
            view::send(io, from, &body, &message);
        }
    }

    pub fn handle_packet(&mut self, io: &mut Io, packet: &Packet) {
        // A message of a later release reads as none.
        let message = packet.trailer.and_then(|trailer| codec::decode(trailer.message));
        if packet.body.source == self.members.view.me {
            if packet.is_misdirected && packet.origin == io.me().addr {
                self.handle_occupant(io, packet.origin, self.members.view.me);
            }
            return self.identity.handle_packet(io, &self.members.view, packet, message);
        }
        if self.has_yielded() {
            return io.transport.traffic.count_drop(DropReason::Silenced);
        }
        // Like a stock node, one that restarted under a new UUID and has no other way in is found
        // by the probes for its predecessor.
        let is_isolated = self.table().len() == 1 && self.seeds.is_empty();
        if packet.is_misdirected && !(is_isolated && matches!(message, Some(Message::Digest(..)))) {
            let is_ping = packet.body.probe.is_some_and(|probe| !probe.is_ack);
            if is_ping && message != Some(Message::Reconnect) {
                self.members.view.send_message(io, packet.reply_to(), &Message::Misdirected);
            }
            return io.transport.traffic.count_drop(DropReason::Misdirected);
        }
        let contact = packet.body.probe.map(|probe| (probe, self.make_contact(io, packet, probe)));
        if matches!(contact, Some((_, Contact::Disputed))) {
            return;
        }
        let (trust, natives) = match message {
            Some(Message::Updates(natives)) => (Trust::Update, natives),
            Some(Message::Page { natives, .. }) => (Trust::Page, natives),
            _ => (Trust::Gossip, 0),
        };
        // A sender with another cluster name, or none, may know members that we must not mix with.
        let is_same_cluster =
            packet.trailer.is_some_and(|trailer| trailer.cluster == io.transport.cluster());
        let trust = if is_same_cluster { trust } else { Trust::Gossip };
        let back = packet.reply_to();
        let source = Source { uuid: packet.body.source, back, trust, natives };
        self.merge_records(io, &source, &packet.body.records);
        if let Some(incarnation) = packet.body.quit {
            let quit = Record { status: Status::Left, ..claim(packet, incarnation) };
            self.merge_records(io, &Source { trust: Trust::Gossip, ..source }, &[quit]);
        }
        if let Some((probe, contact)) = contact {
            self.answer(io, packet, probe, contact, message.as_ref());
        }
        let members = &mut self.members;
        match message {
            Some(Message::Pull(pull)) => {
                members.anti_entropy.handle_pull(io, &members.view, back, &pull)
            }
            Some(Message::Page { next: Some(next), .. }) => {
                members.anti_entropy.handle_last_page(io, &members.view, back, next)
            }
            Some(Message::ConfirmRequest(uuid, at)) => {
                self.port_unreachable.handle_confirm_request(io, members, back, uuid, at)
            }
            Some(Message::PortUnreachable(uuid, at)) => {
                port_unreachable::confirm(io, members, uuid, at, Cause::Port)
            }
            Some(Message::HostUnreachable(uuid, at)) => {
                port_unreachable::confirm(io, members, uuid, at, Cause::Host)
            }
            Some(Message::Ipv6Member(uuid, addr)) => {
                let is_live = members.view.table.get(uuid).is_some_and(Entry::is_live);
                if is_same_cluster && !is_live && io.transport.serves(addr) {
                    members.ping_queue.push(addr);
                }
            }
            Some(Message::Misdirected) => self.handle_occupant(io, packet.origin, source.uuid),
            _ => {}
        }
    }

    fn make_contact(&mut self, io: &mut Io, packet: &Packet, probe: Probe) -> Contact {
        let kind = if packet.trailer.is_some() { Kind::Native } else { Kind::Stock };
        let claim = claim(packet, probe.incarnation);
        let entry = self.table().get(claim.uuid);
        let known =
            entry.map(Entry::bare_record).or_else(|| self.members.tombstones.get(claim.uuid));
        let is_unchanged = known == Some(claim) && entry.is_some_and(|entry| entry.kind == kind);
        // An ack that no probe waits for may answer a ping to the last member at that address.
        if probe.is_ack && !self.members.prober.is_probing(claim.uuid) {
            self.handle_occupant(io, claim.addr, claim.uuid);
        }
        // An ack proves life even if it crossed an accusation or a later change on its way.
        if probe.is_ack && known.is_none_or(|known| known.addr == claim.addr) {
            let Members { view, prober, .. } = &mut self.members;
            prober.handle_ack(io.now, view, claim.uuid, packet.via.is_none());
            self.port_unreachable.handle_ack(claim.uuid);
            self.verifier.pending.remove(claim.uuid);
        }
        if !is_unchanged {
            let entry = self.table().get(claim.uuid);
            if let Some(known) = known.filter(|known| outranks(known, &claim, entry)) {
                return Contact::Outdated(known);
            }
            if entry.is_some_and(|entry| entry.is_contested_by(&claim)) {
                self.verifier.verify_claim(io.now, &self.members.view, &claim);
                return Contact::Disputed;
            }
            let own = packet.body.records.iter().filter(|record| record.uuid == claim.uuid);
            let stated = own.filter(|record| record.incarnation == claim.incarnation);
            let payload = stated.filter_map(|record| record.payload).next();
            self.members.apply(io, &Record { payload, ..claim }, Some(kind), Spread::Yes);
        }
        if let Some(entry) = self.members.view.table.local_fields(claim.uuid) {
            entry.last_contact = io.now;
        }
        Contact::Accepted
    }

    fn answer(
        &mut self,
        io: &mut Io,
        packet: &Packet,
        probe: Probe,
        contact: Contact,
        message: Option<&Message>,
    ) {
        let (back, is_native) = (packet.reply_to(), packet.trailer.is_some());
        let theirs = match message {
            Some(&Message::Digest(digest, cookie)) => Some((digest, cookie)),
            _ => None,
        };
        match contact {
            Contact::Outdated(known) => self.correct(io, back, known),
            _ if !is_native => {
                self.members.anti_entropy.mark_in_sync(io, &self.members.view);
                self.stock_sync.handle_probe(io, &mut self.members.view, &packet.body);
            }
            _ => {}
        }
        let Members { view, anti_entropy, .. } = &mut self.members;
        if let Some((digest, cookie)) = theirs.filter(|_| packet.via.is_none()) {
            anti_entropy.handle_digest(io, view, back, digest, cookie);
        }
        if probe.is_ack {
            return;
        }
        let piggyback = if !is_native {
            self.stock_sync.piggyback(io.now, view.timing)
        } else if packet.body.records.iter().any(|record| record.uuid == packet.body.source) {
            Piggyback::OwnRecord
        } else {
            Piggyback::Nothing
        };
        let digest = view.digest_for(io, back);
        let differs = is_native && theirs.is_none_or(|(theirs, _)| theirs != digest);
        if is_native && !differs && packet.via.is_none() {
            self.schedule.handle_ping(io.now, packet.body.source);
        }
        let message = Message::Digest(digest, differs.then(|| anti_entropy.cookie(back.addr)));
        let body = view.probe_body(io, back, true, &[], piggyback);
        view::send(io, back, &body, &message);
        dual_stack::introduce(io, view, back);
    }

    /// Shows a sender our record of it, so that it refutes that record.
    fn correct(&mut self, io: &mut Io, to: Destination, known: Record) {
        if !self.verifier.corrections.allows(io.now, self.timing().gossip_period()) {
            return;
        }
        // Port 0 stays out of packets, and IPv6 out of IPv4. The sender refutes any address.
        let is_unfit = known.addr.port() == 0 || known.addr.is_ipv6() && to.addr.is_ipv4();
        let known = if is_unfit { Record { addr: to.addr, ..known } } else { known };
        if to.name.is_some() {
            return self.members.view.send_record(io, to, &known);
        }
        // Tarantool adopts a higher incarnation as it is, and only raises it to refute. The first
        // copy makes it adopt, the second refute, and its ack brings the result.
        let accusation = Record { status: known.status.max(Status::Suspected), ..known };
        self.members.view.ping(io, to, &[accusation; 2], Piggyback::Nothing);
    }
}

/// What a ping or ack says about its sender.
fn claim(packet: &Packet, incarnation: Incarnation) -> Record<'static> {
    let (uuid, addr, status) = (packet.body.source, packet.origin, Status::Alive);
    Record { uuid, addr, status, incarnation, payload: None, is_anti_entropy: false }
}

/// Whether a member must raise its incarnation before its claim can replace what is known.
/// Reviving it at an equal one would convince only us, and would let a late packet undo a quit.
fn outranks(known: &Record, claim: &Record, entry: Option<&Entry>) -> bool {
    let is_assumed = entry.is_some_and(|entry| entry.kind == Kind::Unknown && entry.is_live());
    let differs = (known.status, known.addr) != (claim.status, claim.addr);
    known.incarnation > claim.incarnation
        || known.incarnation == claim.incarnation
            && differs
            && !is_assumed
            && claim.incarnation != Incarnation::MAX
}
