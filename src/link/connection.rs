//! One peer: the handshake with its current run, and the packets to send to it.
//!
//! Each end draws a random id, and pairs it with one id of the other end for life. The record of
//! what was delivered lives exactly as long as the id, and a message leaves under one pair only.
//! So whatever is restarted, evicted or replayed, no message is delivered twice.

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use super::in_flight::{Content, InFlight, Span};
use super::message::{Message, SMALL};
use super::packet::{HEADER_SIZE, Kind, PIECE_HEADER_SIZE, Packet, Piece};
use super::receiver::Receiver;
use super::resources::Resources;
use super::sender::Sender;
use crate::base::member::Peer;
use crate::limits::MAX_PACKET_SIZE;
use crate::transport::{FRAGMENT_HEADER_SIZE, Io};
use crate::{Result, Time};

/// After this silence a hello must be answered before more data. If it has died or restarted
/// meanwhile, the messages then have a certain outcome.
const RECONFIRM_AFTER: Duration = Duration::from_secs(5);
/// After this silence the connection follows a message that names another address.
const MOVE_AFTER: Duration = Duration::from_secs(1);
/// After this silence a connection with nothing to send is forgotten.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// A queue with less than this in flight sends at once, whatever the window and the pacer say.
const QUEUE_RESERVE: usize = SMALL;
/// The first protocol revision that takes large packets, [`Kind::Urgent`] and any window.
const BULK_REVISION: u8 = 3;
/// An earlier one expects no more than this in flight.
const EARLY_WINDOW: usize = 64 * MAX_PACKET_SIZE;

/// The other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Remote {
    pub id: u64,
    /// Its address is where its packets come from, which need not be where ours go.
    pub peer: Peer,
}

pub(super) struct Connection {
    uuid: Uuid,
    pub addr: SocketAddr,
    /// Where else the peer may be: an address that a message named, or that we have left.
    other_addr: SocketAddr,
    pub id: u64,
    pub remote: Option<Remote>,
    /// The protocol revision of the peer's last packet.
    pub revision: Option<u8>,
    /// False until the peer has answered, and whenever it may have changed since.
    confirmed: bool,
    heard: Time,
    hello_at: Time,
    pub receiver: Receiver,
    pub sender: Sender,
    in_flight: InFlight,
    /// Whether a timeout has passed without an acknowledgement.
    must_probe: bool,
    /// When the pacer lets more data go, if it holds any back.
    paced_until: Time,
    /// Its entry among the link's timers.
    pub timer: Time,
}

impl Connection {
    pub fn new(io: &Io, uuid: Uuid, addr: SocketAddr, id: u64) -> Connection {
        Connection {
            uuid,
            addr,
            other_addr: addr,
            id,
            remote: None,
            revision: None,
            confirmed: false,
            heard: io.now,
            hello_at: Time::ZERO,
            receiver: Receiver::default(),
            sender: Sender::default(),
            in_flight: InFlight::new(io.transport.common_packet_size()),
            must_probe: false,
            paced_until: Time::NEVER,
            timer: Time::NEVER,
        }
    }

    /// Starts over under a new id. Only messages that have not begun to leave are carried over.
    pub fn reset(&mut self, io: &Io, addr: SocketAddr, id: u64, resources: &mut Resources) {
        self.receiver.clear(resources);
        self.sender.abandon(|_| true, resources);
        *self = Connection {
            other_addr: if addr == self.addr { self.other_addr } else { self.addr },
            sender: std::mem::take(&mut self.sender),
            timer: self.timer,
            ..Connection::new(io, self.uuid, addr, id)
        };
    }

    pub fn boot(&self) -> Option<u64> {
        self.remote.map(|remote| remote.peer.boot)
    }

    /// The largest datagram that the path is known to carry.
    pub fn packet_size(&self) -> usize {
        self.in_flight.mtu.size()
    }

    pub fn reconfirm(&mut self) {
        self.confirmed = false;
    }

    pub fn push(&mut self, message: Message, resources: &mut Resources) -> Result<()> {
        let to = message.to;
        self.sender.push(message, resources)?;
        if to.boot.is_some() && to.boot != self.boot() {
            self.reconfirm();
        }
        if to.addr != self.addr && self.remote.is_none_or(|remote| remote.peer.addr != to.addr) {
            self.other_addr = to.addr;
        }
        Ok(())
    }

    /// The address to start over at, if the present one does not answer and another was named.
    pub fn better_addr(&self, now: Time) -> Option<SocketAddr> {
        let awaits_hello_ack = self.remote.is_some() && self.hello_at != Time::ZERO;
        let is_silent = now >= self.heard + MOVE_AFTER || awaits_hello_ack && now >= self.hello_at;
        (self.other_addr != self.addr && is_silent && !self.sender.is_empty())
            .then_some(self.other_addr)
    }

    /// Takes a packet that bears this connection's ids.
    pub fn receive(
        &mut self,
        io: &mut Io,
        remote: Remote,
        packet: &Packet,
        resources: &mut Resources,
    ) {
        (self.remote, self.confirmed, self.other_addr) = (Some(remote), true, self.addr);
        (self.heard, self.hello_at) = (io.now, Time::ZERO);
        match packet.kind {
            Kind::Welcome => {}
            Kind::Hello => self.receiver.ack_by(io.now),
            Kind::Data | Kind::Urgent => {
                self.in_flight.handle_ack(io.now, packet.ack, |delivery, span| {
                    self.sender.handle_delivery(delivery, span, resources)
                });
                if !self.receiver.receive(io.now, remote.peer, packet, resources) {
                    resources.packets_refused += 1;
                }
            }
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, resources: &mut Resources) {
        self.sender.expire(io.now, resources);
        self.must_probe |= self.in_flight.handle_timeout(io.now, |delivery, span| {
            self.sender.handle_delivery(delivery, span, resources)
        });
        if self.must_probe && self.sender.is_empty() {
            self.must_probe = false;
            self.in_flight.clear();
        }
    }

    /// Sends whatever is due and allowed.
    pub fn transmit(&mut self, io: &mut Io, resources: &mut Resources, spans: &mut Vec<Span>) {
        self.paced_until = Time::NEVER;
        self.confirmed &= io.now < self.heard + RECONFIRM_AFTER;
        if let Some(boot) = self.boot().filter(|_| self.confirmed) {
            if self.must_probe || self.sender.has_unsent() {
                self.send_data(io, boot, resources, spans);
            }
        } else if self.hello_deadline() <= io.now {
            if self.hello_at != Time::ZERO {
                self.in_flight.back_off();
            }
            self.hello_at = io.now + self.in_flight.timeout();
            self.header(Kind::Hello).send(io, (self.uuid, self.addr));
        }
        if self.receiver.deadline() <= io.now {
            let packet = Packet { ack: self.receiver.take_ack(), ..self.header(Kind::Data) };
            packet.send(io, (self.uuid, self.addr));
        }
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.idle_deadline() <= now
    }

    pub fn deadline(&self) -> Time {
        let halves = self.receiver.deadline().min(self.sender.deadline()).min(self.paced_until);
        halves.min(self.in_flight.deadline()).min(self.hello_deadline()).min(self.idle_deadline())
    }

    fn hello_deadline(&self) -> Time {
        if self.confirmed || self.sender.is_empty() { Time::NEVER } else { self.hello_at }
    }

    fn idle_deadline(&self) -> Time {
        if self.sender.is_empty() { self.heard + IDLE_TIMEOUT } else { Time::NEVER }
    }

    fn header(&self, kind: Kind) -> Packet<'static> {
        let to = self.remote.map_or(0, |remote| remote.id);
        Packet { kind, to, from: self.id, floor: self.sender.floor(), ..Packet::default() }
    }

    fn has_bulk_revision(&self) -> bool {
        self.revision >= Some(BULK_REVISION)
    }

    fn send_data(
        &mut self,
        io: &mut Io,
        boot: u64,
        resources: &mut Resources,
        spans: &mut Vec<Span>,
    ) {
        let (size_limit, window_limit) = match self.has_bulk_revision() {
            true => (io.transport.max_link_packet_size(), usize::MAX),
            false => (io.transport.common_packet_size(), EARLY_WINDOW),
        };
        let size = self.packet_size().min(size_limit);
        self.in_flight.congestion.set_packet_size(size);
        if self.sender.has_bulk() {
            let timeout = self.in_flight.timeout();
            if let Some(size) = self.in_flight.mtu.next_probe(io.now, size_limit, timeout) {
                self.send_padding(io, Content::MtuProbe, size);
            }
        }
        let room_in = |io: &Io, size| io.transport.message_room(size) - HEADER_SIZE;
        let room = room_in(io, size);
        let overhead = size - room;
        if std::mem::take(&mut self.must_probe) {
            // The oldest data again, and a ping, which arrives even where large packets do not.
            let queue = self.in_flight.spans().find_map(|span| self.sender.repeat(span));
            if let Some(queue) =
                queue.filter(|&it| self.sender.fill(it, (room, boot), spans, resources))
            {
                resources.pieces_lost += 1;
                self.send_spans(io, queue, spans, (overhead, size));
            }
            self.send_padding(io, Content::Ping, 0);
        }
        let may_split =
            self.has_bulk_revision() && self.sender.has_bulk() && io.transport.is_direct(self.addr);
        let room = match self.in_flight.max_fragments(size) {
            count @ 2.. if may_split => room_in(io, count * (size - FRAGMENT_HEADER_SIZE)),
            _ => room,
        };
        loop {
            let in_flight = &self.in_flight;
            let has_room = in_flight.bytes() < in_flight.congestion.window().min(window_limit);
            let paced_until = in_flight.congestion.paced_until(io.now);
            let may_send = |queue| {
                has_room && paced_until.is_none() || in_flight.bytes_of(queue) < QUEUE_RESERVE
            };
            match self.sender.fill_next(may_send, (room, boot), spans, resources) {
                Some(queue) => self.send_spans(io, queue, spans, (overhead, size)),
                None => {
                    let is_held_back = has_room && self.sender.has_unsent();
                    self.paced_until = paced_until.filter(|_| is_held_back).unwrap_or(Time::NEVER);
                    return;
                }
            }
        }
    }

    fn send_spans(
        &mut self,
        io: &mut Io,
        queue: usize,
        spans: &[Span],
        (overhead, datagram_size): (usize, usize),
    ) {
        let size =
            overhead + spans.iter().map(|it| PIECE_HEADER_SIZE + it.bytes.len()).sum::<usize>();
        let packet = self.numbered_header(self.in_flight.needs_ack(size));
        let fragment_size = (size > datagram_size).then_some(datagram_size);
        io.transport.send_link_packet(io.now, (self.uuid, self.addr), fragment_size, |out| {
            packet.write(out, spans.iter().map(|span| self.sender.piece(span)));
        });
        self.in_flight.sent(io.now, Content::Data(queue), size, spans, packet.kind == Kind::Urgent);
    }

    /// Sends a packet that has no data, and is as long as any in a datagram of `size` bytes.
    fn send_padding(&mut self, io: &mut Io, content: Content, size: usize) {
        let len = if size == 0 { 0 } else { io.transport.message_room(size) };
        let padding = vec![0; len.saturating_sub(HEADER_SIZE + PIECE_HEADER_SIZE)];
        // A probe of the size is likely to be lost, so it must not take the acknowledgement along.
        let packet =
            Packet { number: self.in_flight.next_number(), ..self.header(self.data_kind(true)) };
        io.transport.send_link_packet(io.now, (self.uuid, self.addr), None, |out| {
            let end = out.len() + len;
            packet.write(out, [Piece::padding(&padding)].into_iter());
            out.resize(out.len().max(end), 0);
        });
        self.in_flight.sent(io.now, content, size, &[], packet.kind == Kind::Urgent);
    }

    fn data_kind(&self, needs_ack: bool) -> Kind {
        if needs_ack && self.has_bulk_revision() { Kind::Urgent } else { Kind::Data }
    }

    fn numbered_header(&mut self, needs_ack: bool) -> Packet<'static> {
        let (number, ack) = (self.in_flight.next_number(), self.receiver.take_ack());
        Packet { number, ack, ..self.header(self.data_kind(needs_ack)) }
    }
}
