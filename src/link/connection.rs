//! One peer: the handshake with its current run, and the packets to send to it.
//!
//! Each end draws a random id, and pairs it with one id of the other end for life. The record of
//! what was delivered lives exactly as long as the id, and a message leaves under one pair only.
//! So whatever is restarted, evicted or replayed, no message is delivered twice.

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use super::in_flight::InFlight;
use super::message::{Message, SizeClass};
use super::packet::{HEADER_SIZE, Kind, Packet};
use super::receiver::Receiver;
use super::resources::Resources;
use super::sender::Sender;
use crate::Time;
use crate::base::member::Peer;
use crate::transport::Io;

/// After this silence a hello must be answered before more data. If it has died or restarted
/// meanwhile, the messages then have a certain outcome.
const RECONFIRM_AFTER: Duration = Duration::from_secs(5);
/// After this silence the connection follows a message that names another address.
const MOVE_AFTER: Duration = Duration::from_secs(1);
/// After this silence a connection with nothing to send is forgotten.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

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
    /// Its entry among the link's timers.
    pub timer: Time,
}

impl Connection {
    pub fn new(now: Time, uuid: Uuid, addr: SocketAddr, id: u64) -> Connection {
        Connection {
            uuid,
            addr,
            other_addr: addr,
            id,
            remote: None,
            revision: None,
            confirmed: false,
            heard: now,
            hello_at: Time::ZERO,
            receiver: Receiver::default(),
            sender: Sender::default(),
            in_flight: InFlight::new(),
            timer: Time::NEVER,
        }
    }

    /// Starts over under a new id. Only messages that have not begun to leave are carried over.
    pub fn reset(&mut self, now: Time, addr: SocketAddr, id: u64, resources: &mut Resources) {
        self.receiver.clear(resources);
        self.sender.abandon(|_| true, resources);
        *self = Connection {
            other_addr: if addr == self.addr { self.other_addr } else { self.addr },
            sender: std::mem::take(&mut self.sender),
            timer: self.timer,
            ..Connection::new(now, self.uuid, addr, id)
        };
    }

    pub fn boot(&self) -> Option<u64> {
        self.remote.map(|remote| remote.peer.boot)
    }

    pub fn reconfirm(&mut self) {
        self.confirmed = false;
    }

    pub fn push(&mut self, message: Message) {
        let to = message.to;
        if to.boot.is_some() && to.boot != self.boot() {
            self.reconfirm();
        }
        if to.addr != self.addr && self.remote.is_none_or(|remote| remote.peer.addr != to.addr) {
            self.other_addr = to.addr;
        }
        self.sender.push(message);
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
            Kind::Data => {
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
        self.in_flight.handle_timeout(io.now, |delivery, span| {
            self.sender.handle_delivery(delivery, span, resources)
        });
    }

    /// Sends whatever is due and allowed.
    pub fn transmit(&mut self, io: &mut Io, resources: &mut Resources, buffer: &mut Vec<u8>) {
        self.confirmed &= io.now < self.heard + RECONFIRM_AFTER;
        if let Some(boot) = self.boot().filter(|_| self.confirmed) {
            for class in [SizeClass::Small, SizeClass::Large] {
                while self.in_flight.has_room(class)
                    && self.send_data(io, class, boot, resources, buffer)
                {}
            }
        } else if self.hello_deadline() <= io.now {
            if self.hello_at != Time::ZERO {
                self.in_flight.back_off();
            }
            self.hello_at = io.now + self.in_flight.timeout();
            self.header(Kind::Hello).send(io, self.uuid, self.addr, buffer);
        }
        if self.receiver.deadline() <= io.now {
            let packet = Packet { ack: self.receiver.take_ack(), ..self.header(Kind::Data) };
            packet.send(io, self.uuid, self.addr, buffer);
        }
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.idle_deadline() <= now
    }

    pub fn deadline(&self) -> Time {
        let halves = self.receiver.deadline().min(self.sender.deadline());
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

    fn send_data(
        &mut self,
        io: &mut Io,
        class: SizeClass,
        boot: u64,
        resources: &mut Resources,
        buffer: &mut Vec<u8>,
    ) -> bool {
        let spans = self.sender.fill(class, io.message_room() - HEADER_SIZE, boot, resources);
        if spans.is_empty() {
            return false;
        }
        let packet = Packet {
            number: self.in_flight.next_number(),
            ack: self.receiver.take_ack(),
            pieces: spans.iter().map(|span| self.sender.piece(span)).collect(),
            ..self.header(Kind::Data)
        };
        packet.send(io, self.uuid, self.addr, buffer);
        self.in_flight.sent(io.now, class, spans);
        true
    }
}
