//! This node's view of the cluster, and the packets that it builds from that view.

use std::borrow::Cow;
use std::iter::Peekable;
use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::message::MESSAGE_RESERVE;
use super::table::Scope;
use super::{Entry, Message, Periods, Table, Timing};
use crate::transport::{Destination, Io};
use crate::wire::trailer::Layer;
use crate::wire::{BodyWriter, IPV6_EXTRA, Probe, Record, codec};
use crate::{Incarnation, Kind, Time};

/// A larger payload of our own would crowd everyone else out of the gossip for stock members.
const MAX_PIGGYBACKED_PAYLOAD: usize = 256;
/// For so long after a change, probes carry our own record. One that overtook the update would
/// show the new incarnation without its payload.
const OWN_UPDATE_WINDOW: Periods = Periods(1, 2);

/// What a ping or ack carries besides the records that it is sent for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Piggyback {
    Nothing,
    /// For a member that may not know us.
    OwnRecord,
    /// A random slice of the table: a stock member has no other way to ask for it.
    AntiEntropy,
}

/// One packet of records.
pub(super) struct Batch {
    pub body: Vec<u8>,
    /// Bit `i` says that record `i` is about a native member.
    pub natives: u64,
}

#[derive(Default)]
pub(super) struct View {
    pub me: Uuid,
    pub timing: Timing,
    pub table: Table,
    /// Our place among the natives at the last heartbeat.
    pub cached_rank: usize,
    pub own_changed_at: Option<Time>,
    /// When the last ack came, and from whom.
    pub last_ack: Option<(Time, Uuid)>,
    pub probes_sent: u64,
    pub has_retried_seeds: bool,
}

impl View {
    pub fn own(&self) -> &Entry {
        self.table.get(self.me).expect("a node is always in its own table")
    }

    /// Our place among the natives.
    pub fn rank(&self) -> usize {
        let natives = self.table.natives();
        // It seldom changes, and the cache misses of a search are a good part of an idle heartbeat.
        if natives.get(self.cached_rank) == Some(&self.me) {
            return self.cached_rank;
        }
        natives.partition_point(|&uuid| uuid < self.me)
    }

    /// Whether a member's silence for `span` says something about that member, and not about us.
    pub fn can_hear(&self, now: Time, span: Duration) -> bool {
        self.third_parties() == 0 || self.last_ack.is_some_and(|(at, _)| now - at <= span)
    }

    /// The number of live members besides us and the one being probed.
    pub fn third_parties(&self) -> usize {
        (self.table.natives().len() + self.table.others().len()).saturating_sub(2)
    }

    /// What we and the member at `to` both list.
    pub fn scope(&self, io: &Io, to: Destination) -> Scope {
        match (io.me().addr.is_ipv6(), to.addr.is_ipv6()) {
            (false, false) => Scope::Ipv4,
            (true, true) => Scope::All,
            (false, true) => Scope::Ipv6And(self.me),
            (true, false) => Scope::Ipv6And(to.name.unwrap_or_default()),
        }
    }

    pub fn digest_for(&self, io: &Io, to: Destination) -> u64 {
        self.table.digest(self.scope(io, to))
    }

    /// The live natives in `scope`, in UUID order.
    pub fn natives_in(&self, scope: Scope) -> Cow<'_, [Uuid]> {
        let natives = self.table.natives();
        let is_in = |uuid: &Uuid| self.table.get(*uuid).is_some_and(|entry| scope.contains(entry));
        match scope {
            Scope::All => natives.into(),
            Scope::Ipv4 if !self.table.has_ipv6() => natives.into(),
            _ => natives.iter().copied().filter(is_in).collect(),
        }
    }

    pub fn body(&self, io: &Io, is_over_ipv6: bool) -> BodyWriter {
        let room = io.transport.room() - MESSAGE_RESERVE;
        match is_over_ipv6 {
            true => BodyWriter::new(self.me, io.transport.ipv6_room() - MESSAGE_RESERVE)
                .over_ipv6(room + IPV6_EXTRA),
            false => BodyWriter::new(self.me, room),
        }
    }

    /// Pings a member. As in Lifeguard's buddy system, a suspect is told so, and can refute it.
    pub fn ping_member(&self, io: &mut Io, entry: &Entry, piggyback: Piggyback) {
        self.ping(io, entry.destination(), entry.accusation().as_slice(), piggyback);
    }

    pub fn ping(&self, io: &mut Io, to: Destination, records: &[Record], piggyback: Piggyback) {
        let extended = self.placeholder(io, to).map(|record| [records, &[record]].concat());
        let body =
            self.probe_body(io, to, false, extended.as_deref().unwrap_or(records), piggyback);
        let digest = self.digest_for(io, to);
        send(io, to, &body, &Message::Digest(digest, None));
    }

    /// A record of a made-up member at our address, to add to pings while nobody has answered any.
    ///
    /// A stock member ignores us if it holds our last run at a higher incarnation, or at an equal
    /// one and another address. But it pings any member that it hears of, and that ping shows us
    /// the record to refute. The made-up member never acks, so it enters no table.
    fn placeholder(&self, io: &mut Io, to: Destination) -> Option<Record<'static>> {
        let has_retried = self.has_retried_seeds || self.probes_sent > 1;
        (to.name.is_none() && has_retried && self.last_ack.is_none()).then(|| {
            let uuid = uuid::Builder::from_random_bytes(io.rng.random()).into_uuid();
            Record { uuid, ..self.own().bare_record() }
        })
    }

    pub fn probe_body(
        &self,
        io: &mut Io,
        to: Destination,
        is_ack: bool,
        records: &[Record],
        piggyback: Piggyback,
    ) -> Vec<u8> {
        let (mut body, own) = (self.body(io, io.transport.is_over_ipv6(to.addr)), self.own());
        records.iter().for_each(|record| _ = body.record(record));
        let is_recent = |at| io.now - at < self.timing.of(OWN_UPDATE_WINDOW);
        let adds_own = match piggyback {
            _ if self.own_changed_at.is_some_and(is_recent) => true,
            _ if own.member.incarnation == Incarnation::MAX => true,
            Piggyback::Nothing => false,
            Piggyback::OwnRecord => true,
            Piggyback::AntiEntropy => own.member.payload.len() <= MAX_PIGGYBACKED_PAYLOAD,
        };
        if adds_own {
            body.record(&own.record());
        }
        if piggyback == Piggyback::AntiEntropy {
            let start = io.rng.random_range(0..self.table.slot_count());
            let wrapped = self.table.entries_from(0).take_while(|&(slot, _)| slot < start);
            let slice = self.table.entries_from(start).chain(wrapped).map(|(_, entry)| entry);
            let is_sent =
                |it: &&Entry| it.is_live() && it.is_shareable() && Scope::Ipv4.contains(it);
            _ = slice.filter(is_sent).all(|entry| body.record(&entry.record()));
        }
        body.finish_with_probe(Probe { is_ack, incarnation: own.member.incarnation })
    }

    /// Fills one packet from the front of `entries`; `None` if there are none. Over IPv4 it passes
    /// over IPv6 members.
    pub fn batch<'a>(
        &self,
        io: &Io,
        is_over_ipv6: bool,
        entries: &mut Peekable<impl Iterator<Item = &'a Entry>>,
        record: fn(&'a Entry) -> Record<'a>,
    ) -> Option<Batch> {
        entries.peek()?;
        let (mut body, mut natives) = (self.body(io, is_over_ipv6), 0);
        while let Some(&entry) = entries.peek() {
            if !body.takes(entry.member.addr) {
                entries.next();
                continue;
            }
            let place = body.record_count();
            // Only a `max_packet_size` below the sender's can keep a payload out of an empty packet.
            if !(body.record(&record(entry)) || place == 0 && body.record(&entry.bare_record())) {
                break;
            }
            natives |= u64::from(entry.kind == Kind::Native) << place;
            entries.next();
        }
        (body.record_count() > 0).then(|| Batch { body: body.finish(), natives })
    }

    /// Sends a record as plain gossip, which the receiver verifies before it applies it.
    pub fn send_record(&self, io: &mut Io, to: Destination, record: &Record) {
        let mut body = self.body(io, io.transport.is_over_ipv6(to.addr));
        if record.addr.port() != 0 {
            body.record(record);
        }
        transmit(io, to, &body.finish(), &[]);
    }

    pub fn send_message(&self, io: &mut Io, to: Destination, message: &Message) {
        send(io, to, &BodyWriter::source_only(self.me), message);
    }
}

pub(super) fn send(io: &mut Io, to: Destination, body: &[u8], message: &Message) {
    transmit(io, to, body, &codec::encode(message));
}

/// `add_member` takes port 0, as Tarantool's does. Nothing can be sent there, and a stock proxy
/// would log an error for each try.
pub(super) fn transmit(io: &mut Io, to: Destination, body: &[u8], message: &[u8]) {
    if to.addr.port() != 0 {
        io.transport.send(io.now, to, body, Layer::SWIM, message);
    }
}
