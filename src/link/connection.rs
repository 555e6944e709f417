//! One peer: which run of it we talk to, and the packets that we owe it.
//!
//! Each end draws a random id, and pairs it with one id of the other end for life. The record of
//! what was delivered lives exactly as long as the id, and a message leaves under one pair only.
//! So whatever is restarted, evicted or replayed, no message is delivered twice.

use std::net::SocketAddrV4;
use std::time::Duration;

use uuid::Uuid;

use super::flight::Flight;
use super::inbox::Inbox;
use super::ledger::Ledger;
use super::outbox::{Lane, Message, Outbox};
use super::packet::{HEADER_SIZE, Kind, Packet};
use super::post;
use crate::Time;
use crate::base::member::Peer;
use crate::transport::Io;

/// After this silence the peer is greeted before it is sent more. If it has died or restarted
/// meanwhile, the messages then have a certain outcome.
const TRUST: Duration = Duration::from_secs(5);
/// After this silence the connection follows a message that names another address.
const MOVE_AFTER: Duration = Duration::from_secs(1);
/// After this silence a connection with nothing to send is forgotten.
const IDLE: Duration = Duration::from_secs(60);

/// The other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Remote {
    pub id: u64,
    /// Its address is where its packets come from, which need not be where ours go.
    pub peer: Peer,
}

pub(super) struct Connection {
    uuid: Uuid,
    pub addr: SocketAddrV4,
    /// Where else the peer may be: an address that a message named, or that we have left.
    other_addr: SocketAddrV4,
    pub id: u64,
    pub remote: Option<Remote>,
    /// False until the peer has answered, and whenever it may have changed since.
    confirmed: bool,
    heard: Time,
    hello_at: Time,
    pub inbox: Inbox,
    pub outbox: Outbox,
    flight: Flight,
    /// Its entry among the link's timers.
    pub timer: Time,
}

impl Connection {
    pub fn new(now: Time, uuid: Uuid, addr: SocketAddrV4, id: u64) -> Connection {
        Connection {
            uuid,
            addr,
            other_addr: addr,
            id,
            remote: None,
            confirmed: false,
            heard: now,
            hello_at: Time::ZERO,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            flight: Flight::new(),
            timer: Time::NEVER,
        }
    }

    /// Starts over under a new id. Only messages that have not begun to leave are carried over.
    pub fn reset(&mut self, now: Time, addr: SocketAddrV4, id: u64, ledger: &mut Ledger) {
        self.inbox.clear(ledger);
        self.outbox.abandon(|_| true, ledger);
        *self = Connection {
            other_addr: if addr == self.addr { self.other_addr } else { self.addr },
            outbox: std::mem::take(&mut self.outbox),
            timer: self.timer,
            ..Connection::new(now, self.uuid, addr, id)
        };
    }

    pub fn boot(&self) -> Option<u64> {
        self.remote.map(|remote| remote.peer.boot)
    }

    pub fn doubt(&mut self) {
        self.confirmed = false;
    }

    pub fn push(&mut self, message: Message) {
        let to = message.to;
        if to.boot.is_some() && to.boot != self.boot() {
            self.doubt();
        }
        if to.addr != self.addr && self.remote.is_none_or(|remote| remote.peer.addr != to.addr) {
            self.other_addr = to.addr;
        }
        self.outbox.push(message);
    }

    /// The address to start over at, if the present one does not answer and another was named.
    pub fn better_addr(&self, now: Time) -> Option<SocketAddrV4> {
        let was_greeted = self.remote.is_some() && self.hello_at != Time::ZERO;
        let is_silent = now >= self.heard + MOVE_AFTER || was_greeted && now >= self.hello_at;
        (self.other_addr != self.addr && is_silent && !self.outbox.is_empty())
            .then_some(self.other_addr)
    }

    /// Takes a packet that bears this connection's ids.
    pub fn receive(&mut self, io: &mut Io, remote: Remote, packet: &Packet, ledger: &mut Ledger) {
        (self.remote, self.confirmed, self.other_addr) = (Some(remote), true, self.addr);
        (self.heard, self.hello_at) = (io.now, Time::ZERO);
        match packet.kind {
            Kind::Welcome => {}
            Kind::Hello => self.inbox.ack_by(io.now),
            Kind::Data => {
                self.flight.handle_ack(io.now, packet.ack, |fate, span| {
                    self.outbox.handle_fate(fate, span, ledger)
                });
                if !self.inbox.receive(io.now, remote.peer, packet, ledger) {
                    ledger.packets_refused += 1;
                }
            }
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, ledger: &mut Ledger) {
        self.outbox.expire(io.now, ledger);
        self.flight
            .handle_timeout(io.now, |fate, span| self.outbox.handle_fate(fate, span, ledger));
    }

    /// Sends whatever is due and allowed.
    pub fn transmit(&mut self, io: &mut Io, ledger: &mut Ledger, buffer: &mut Vec<u8>) {
        self.confirmed &= io.now < self.heard + TRUST;
        if let Some(boot) = self.boot().filter(|_| self.confirmed) {
            for lane in [Lane::Small, Lane::Large] {
                while self.flight.has_room(lane) && self.send_data(io, lane, boot, ledger, buffer) {
                }
            }
        } else if self.hello_deadline() <= io.now {
            if self.hello_at != Time::ZERO {
                self.flight.back_off();
            }
            self.hello_at = io.now + self.flight.timeout();
            post(io, self.uuid, self.addr, &self.header(Kind::Hello), buffer);
        }
        if self.inbox.deadline() <= io.now {
            let packet = Packet { ack: self.inbox.take_ack(), ..self.header(Kind::Data) };
            post(io, self.uuid, self.addr, &packet, buffer);
        }
    }

    pub fn is_idle(&self, now: Time) -> bool {
        self.idle_deadline() <= now
    }

    pub fn deadline(&self) -> Time {
        let halves = self.inbox.deadline().min(self.outbox.deadline());
        halves.min(self.flight.deadline()).min(self.hello_deadline()).min(self.idle_deadline())
    }

    fn hello_deadline(&self) -> Time {
        if self.confirmed || self.outbox.is_empty() { Time::NEVER } else { self.hello_at }
    }

    fn idle_deadline(&self) -> Time {
        if self.outbox.is_empty() { self.heard + IDLE } else { Time::NEVER }
    }

    fn header(&self, kind: Kind) -> Packet<'static> {
        let to = self.remote.map_or(0, |remote| remote.id);
        Packet { kind, to, from: self.id, floor: self.outbox.floor(), ..Packet::default() }
    }

    fn send_data(
        &mut self,
        io: &mut Io,
        lane: Lane,
        boot: u64,
        ledger: &mut Ledger,
        buffer: &mut Vec<u8>,
    ) -> bool {
        let spans = self.outbox.fill(lane, io.message_room() - HEADER_SIZE, boot, ledger);
        if spans.is_empty() {
            return false;
        }
        let packet = Packet {
            number: self.flight.next_number(),
            ack: self.inbox.take_ack(),
            pieces: spans.iter().map(|span| self.outbox.piece(span)).collect(),
            ..self.header(Kind::Data)
        };
        post(io, self.uuid, self.addr, &packet, buffer);
        self.flight.sent(io.now, lane, spans);
        true
    }
}
