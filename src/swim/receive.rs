//! Takes a packet apart: the contact with its sender, its records, its note, and the ack.

use super::compose::{self, Filling};
use super::merge::{Source, Trust};
use super::note::Note;
use super::refusal::Cause;
use super::{Entry, Spread, Swim};
use crate::transport::Io;
use crate::transport::{Destination, DropReason, Packet};
use crate::wire::{Probe, Record};
use crate::{Incarnation, Kind, Status};

/// What a ping or ack did for its sender.
enum Contact {
    Accepted,
    /// We hold this against it, at its incarnation or a later one.
    Outdated(Record<'static>),
    /// It may be a second holder of the UUID.
    Disputed,
}

impl Swim {
    pub fn handle_packet(&mut self, io: &mut Io, packet: &Packet) {
        let note = packet.trailer.and_then(|trailer| Note::read(trailer.message));
        if packet.body.source == self.me {
            if packet.is_misdirected && packet.origin == io.me().addr {
                self.handle_occupant(io, packet.origin, self.me);
            }
            return self.handle_own_uuid(io, packet, note);
        }
        if self.has_yielded() {
            return io.transport.traffic.count_drop(DropReason::Silenced);
        }
        // Like a stock node, one that restarted under a new UUID and has no other way in is found
        // by the probes for its predecessor.
        let is_adrift = self.table.len() == 1 && !self.joiner.has_seeds();
        if packet.is_misdirected && !(is_adrift && matches!(note, Some(Note::Digest(..)))) {
            if packet.body.probe.is_some_and(|probe| !probe.is_ack) && note != Some(Note::Seek) {
                self.send_note(io, packet.reply_to(), &Note::Misdirected);
            }
            return io.transport.traffic.count_drop(DropReason::Misdirected);
        }
        let contact = packet.body.probe.map(|probe| (probe, self.make_contact(io, packet, probe)));
        if matches!(contact, Some((_, Contact::Disputed))) {
            return;
        }
        let (trust, natives) = match note {
            Some(Note::News(natives)) => (Trust::News, natives),
            Some(Note::Page { natives, .. }) => (Trust::Page, natives),
            _ => (Trust::Gossip, 0),
        };
        // A sender of another name, or of none, may know members that we must not mix with.
        let is_kin =
            packet.trailer.is_some_and(|trailer| trailer.cluster == io.transport.cluster());
        let trust = if is_kin { trust } else { Trust::Gossip };
        let source = Source { uuid: packet.body.source, back: packet.reply_to(), trust };
        self.merge_records(io, &source, &packet.body.records, natives);
        if let Some(incarnation) = packet.body.quit {
            let quit = Record { status: Status::Left, ..claim(packet, incarnation) };
            self.merge_records(io, &Source { trust: Trust::Gossip, ..source }, &[quit], 0);
        }
        if let Some((probe, contact)) = contact {
            self.answer(io, packet, probe, contact, note.as_ref());
        }
        match note {
            Some(Note::Pull { cookie, from, buckets }) => {
                self.serve_pull(io, source.back, cookie, from, &buckets);
            }
            Some(Note::Page { next: Some(next), .. }) => self.turn_page(io, source.back, next),
            Some(Note::Ask(uuid, incarnation)) => self.observe(io, source.back, uuid, incarnation),
            Some(Note::Refused(uuid, incarnation)) => {
                self.confirm_refusal(io, uuid, incarnation, Cause::Port);
            }
            Some(Note::HostUnreachable(uuid, incarnation)) => {
                self.confirm_refusal(io, uuid, incarnation, Cause::Host);
            }
            Some(Note::Misdirected) => self.handle_occupant(io, packet.origin, source.uuid),
            _ => {}
        }
    }

    fn make_contact(&mut self, io: &mut Io, packet: &Packet, probe: Probe) -> Contact {
        let kind = if packet.trailer.is_some() { Kind::Native } else { Kind::Stock };
        let claim = claim(packet, probe.incarnation);
        let entry = self.table.get(claim.uuid);
        let known = entry.map(Entry::bare_record).or_else(|| self.graveyard.tombstone(claim.uuid));
        let is_unchanged = known == Some(claim) && entry.is_some_and(|entry| entry.kind == kind);
        // An ack that no probe waits for may answer a ping to the last member at that address.
        if probe.is_ack && !self.prober.watches.contains_key(&claim.uuid) {
            self.handle_occupant(io, claim.addr, claim.uuid);
        }
        // An ack proves life even if it crossed an accusation or a later change on its way.
        if probe.is_ack && known.is_none_or(|known| known.addr == claim.addr) {
            self.handle_ack(io, claim.uuid, packet.via.is_none());
        }
        if !is_unchanged {
            let entry = self.table.get(claim.uuid);
            if let Some(known) = known.filter(|known| outranks(known, &claim, entry)) {
                return Contact::Outdated(known);
            }
            if entry.is_some_and(|entry| entry.is_contested_by(&claim)) {
                self.check_rumour(io, claim);
                return Contact::Disputed;
            }
            let own = packet.body.records.iter().filter(|record| record.uuid == claim.uuid);
            let stated = own.filter(|record| record.incarnation == claim.incarnation);
            let payload = stated.filter_map(|record| record.payload).next();
            self.believe(io, &Record { payload, ..claim }, Some(kind), Spread::AsNews);
        }
        if let Some(entry) = self.table.observations(claim.uuid) {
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
        note: Option<&Note>,
    ) {
        let (back, is_native) = (packet.reply_to(), packet.trailer.is_some());
        let theirs = match note {
            Some(&Note::Digest(digest, cookie)) => Some((digest, cookie)),
            _ => None,
        };
        match contact {
            Contact::Outdated(known) => self.correct(io, back, known),
            _ if !is_native => self.heard_from_stock(io, &packet.body, probe.is_ack),
            _ => {}
        }
        if let Some((digest, cookie)) = theirs.filter(|_| packet.via.is_none()) {
            self.compare_digests(io, back, digest, cookie);
        }
        if probe.is_ack {
            return;
        }
        let filling = if !is_native {
            self.sponsor.filling(io.now, self.timing)
        } else if packet.body.records.iter().any(|record| record.uuid == packet.body.source) {
            Filling::Introduction
        } else {
            Filling::Nothing
        };
        let digest = self.table.digest();
        let differs = is_native && theirs.is_none_or(|(theirs, _)| theirs != digest);
        if is_native && !differs && packet.via.is_none() {
            self.schedule.note_ping(io.now, packet.body.source);
        }
        let note = Note::Digest(digest, differs.then(|| self.sync.cookie(back.addr)));
        let body = self.probe_body(io, true, &[], filling);
        compose::send(io, back, &body, &note);
    }

    /// Shows a sender our record of it, so that it outbids that record.
    fn correct(&mut self, io: &mut Io, to: Destination, known: Record) {
        if !self.checks.may_correct(io.now, self.timing) {
            return;
        }
        // Port 0 stays out of packets, and the sender outbids the record at any address.
        let known = if known.addr.port() == 0 { Record { addr: to.addr, ..known } } else { known };
        if to.name.is_some() {
            return self.tell(io, to, &[known]);
        }
        // Tarantool adopts a higher incarnation as it is, and only raises it to refute. The first
        // copy makes it adopt, the second refute, and its ack brings the result.
        let accusation = Record { status: known.status.max(Status::Suspected), ..known };
        self.ping(io, to, &[accusation; 2], Filling::Nothing);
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
    let is_guess = entry.is_some_and(|entry| entry.kind == Kind::Unknown && entry.is_live());
    let differs = (known.status, known.addr) != (claim.status, claim.addr);
    known.incarnation > claim.incarnation
        || known.incarnation == claim.incarnation
            && differs
            && !is_guess
            && claim.incarnation != Incarnation::MAX
}
