//! Builds and sends the swim layer's packets.

use rand::RngExt;

use super::note::{NOTE_ROOM, Note};
use super::{Entry, Swim};
use crate::Kind;
use crate::transport::Destination;
use crate::transport::Io;
use crate::wire::trailer::Channel;
use crate::wire::{BodyWriter, Probe, Record};

/// A larger payload of our own would crowd everyone else out of the gossip for stock members.
const ALWAYS_STATED_PAYLOAD: usize = 256;

/// What a ping or ack carries besides the records that it is sent for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Filling {
    Nothing,
    /// Our own record, for someone who may not have it.
    Introduction,
    /// A slice of the table: a stock member has no other way to ask for it.
    Gossip,
}

/// One packet of records.
pub(super) struct Batch {
    pub body: Vec<u8>,
    /// Bit `i` says that record `i` is about a native member.
    pub natives: u64,
}

impl Swim {
    pub(super) fn body(&self, io: &Io) -> BodyWriter {
        BodyWriter::new(self.me, io.transport.room() - NOTE_ROOM)
    }

    /// Pings a member. One that we think ill of is told so, and can refute it in its ack.
    pub(super) fn ping_member(&self, io: &mut Io, entry: &Entry, filling: Filling) {
        self.ping(io, entry.destination(), entry.accusation().as_slice(), filling);
    }

    pub(super) fn ping(&self, io: &mut Io, to: Destination, records: &[Record], filling: Filling) {
        let with_bait = self.bait(io, to).map(|bait| [records, &[bait]].concat());
        let body = self.probe_body(io, false, with_bait.as_deref().unwrap_or(records), filling);
        send(io, to, &body, &Note::Digest(self.table.digest(), None));
    }

    pub(super) fn probe_body(
        &self,
        io: &mut Io,
        is_ack: bool,
        records: &[Record],
        filling: Filling,
    ) -> Vec<u8> {
        let (mut body, own) = (self.body(io), self.own());
        records.iter().for_each(|record| _ = body.record(record));
        // A probe that outruns the news of our change would make our payload look stale.
        let states_own = match filling {
            _ if self.identity.has_just_changed(io.now, self.timing) => true,
            _ if own.member.incarnation == crate::Incarnation::MAX => true,
            Filling::Nothing => false,
            Filling::Introduction => true,
            Filling::Gossip => own.member.payload.len() <= ALWAYS_STATED_PAYLOAD,
        };
        if states_own {
            body.record(&own.record());
        }
        if filling == Filling::Gossip {
            let start = io.rng.random_range(0..self.table.slot_count());
            let wrapped = self.table.entries_from(0).take_while(|&(slot, _)| slot < start);
            let slice = self.table.entries_from(start).chain(wrapped).map(|(_, entry)| entry);
            let is_worth_telling = |entry: &&Entry| entry.is_live() && entry.is_tellable();
            _ = slice.filter(is_worth_telling).all(|entry| body.record(&entry.record()));
        }
        body.finish_with_probe(Probe { is_ack, incarnation: own.member.incarnation })
    }

    /// Fills one packet from the front of `entries`; `None` if there are none.
    pub(super) fn batch<'a>(
        &self,
        io: &Io,
        entries: &mut std::iter::Peekable<impl Iterator<Item = &'a Entry>>,
        record: fn(&'a Entry) -> Record<'a>,
    ) -> Option<Batch> {
        entries.peek()?;
        let (mut body, mut natives) = (self.body(io), 0);
        while let Some(&entry) = entries.peek() {
            let place = body.record_count();
            // Only a `max_packet_size` below the sender's can keep a payload out of an empty packet.
            if !(body.record(&record(entry)) || place == 0 && body.record(&entry.bare_record())) {
                break;
            }
            natives |= u64::from(entry.kind == Kind::Native) << place;
            entries.next();
        }
        Some(Batch { body: body.finish(), natives })
    }

    /// Sends records with no claim to be fresh, which the receiver checks before it believes them.
    pub(super) fn tell(&self, io: &mut Io, to: Destination, records: &[Record]) {
        let mut body = self.body(io);
        let has_port = |record: &&Record| record.addr.port() != 0;
        records.iter().filter(has_port).for_each(|record| _ = body.record(record));
        transmit(io, to, &body.finish(), &[]);
    }

    pub(super) fn send_note(&self, io: &mut Io, to: Destination, note: &Note) {
        send(io, to, &BodyWriter::source_only(self.me), note);
    }
}

pub(super) fn send(io: &mut Io, to: Destination, body: &[u8], note: &Note) {
    transmit(io, to, body, &note.to_bytes());
}

/// `add_member` takes port 0, as Tarantool's does. Nothing can be sent there, and a stock proxy
/// would log an error for each try.
pub(super) fn transmit(io: &mut Io, to: Destination, body: &[u8], note: &[u8]) {
    if to.addr.port() != 0 {
        io.transport.send(io.now, to, body, Channel::SWIM, note);
    }
}
