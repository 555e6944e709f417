//! Acknowledged messages between native members, for any channel.
//!
//! A message is delivered whole and at most once, in no particular order, and its sender learns
//! one [`Outcome`]. The link needs no member table: a target is a UUID and an address. Data flows
//! only after a greeting has shown that the address receives.

mod best_effort;
mod connection;
mod flight;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inbox;
mod ledger;
mod outbox;
mod packet;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::time::Duration;

use foldhash::HashMap;
use hashlink::LruCache;
use rand::RngExt;
use uuid::Uuid;

use self::connection::{Connection, Remote};
use self::ledger::Ledger;
use self::outbox::Message;
use self::packet::{Kind, Packet};
use crate::Time;
use crate::base::member::Peer;
use crate::limits::{MAX_DATA, MAX_MEMBERS};
use crate::transport::Io;
use crate::wire::trailer::Channel;
use crate::{Error, Result, Stats};

/// The longest message: a user's data and an upper layer's headers.
pub(crate) const MAX_MESSAGE: usize = MAX_DATA + (16 << 10);
/// How far sequence numbers may run ahead of the oldest unsettled message.
const SEQUENCE_WINDOW: u64 = 4096;
/// The most greetings remembered while their senders have not come back.
const MAX_OFFERS: usize = 4096;

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub uuid: Uuid,
    pub addr: SocketAddrV4,
    /// The only run of the member that may receive it; `None` for whichever answers.
    pub boot: Option<u64>,
}

impl From<Peer> for Target {
    fn from(peer: Peer) -> Target {
        Target { uuid: peer.uuid, addr: peer.addr, boot: Some(peer.boot) }
    }
}

impl From<(Uuid, SocketAddrV4)> for Target {
    fn from((uuid, addr): (Uuid, SocketAddrV4)) -> Target {
        Target { uuid, addr, boot: None }
    }
}

/// Names a message among those that this link has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MessageId(u64);

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The target's link handed it to its channel.
    Delivered,
    /// It has not arrived and never will.
    NotDelivered,
    /// It may have arrived, or may still arrive.
    Unknown,
}

/// News for the layer that owns `channel`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LinkEvent {
    Received { from: Peer, channel: Channel, data: Vec<u8> },
    Settled { to: Uuid, channel: Channel, id: MessageId, outcome: Outcome },
}

pub(crate) struct Link {
    connections: HashMap<Uuid, Box<Connection>>,
    /// Ids promised to greeters. A greeting can be old or forged, so it disturbs no connection
    /// until its sender comes back with the id.
    offers: LruCache<(Uuid, SocketAddrV4), u64>,
    /// One entry for each connection, at or before its deadline.
    timers: BTreeSet<(Time, Uuid)>,
    /// Connections that may have something to transmit.
    touched: Vec<Uuid>,
    ledger: Ledger,
    last_id: u64,
    buffer: Vec<u8>,
}

impl Default for Link {
    fn default() -> Link {
        Link {
            connections: HashMap::default(),
            offers: LruCache::new(MAX_OFFERS),
            timers: BTreeSet::new(),
            touched: Vec::new(),
            ledger: Ledger::default(),
            last_id: 0,
            buffer: Vec::new(),
        }
    }
}

impl Link {
    /// Queues a message, which leaves at the next [`Link::flush`] and is retried for `timeout`.
    /// Unless this fails or the message is cancelled, one [`LinkEvent::Settled`] follows.
    pub fn send(
        &mut self,
        io: &mut Io,
        to: impl Into<Target>,
        channel: Channel,
        data: Vec<u8>,
        timeout: Duration,
    ) -> Result<MessageId> {
        if data.len() > MAX_MESSAGE {
            return Err(Error::TooLarge {
                what: "a message",
                size: data.len(),
                limit: MAX_MESSAGE,
            });
        }
        let to = to.into();
        self.last_id += 1;
        let id = MessageId(self.last_id);
        let message = Message { id, to, channel, data, expires: io.now + timeout };
        if to.uuid == io.me().uuid {
            self.deliver_locally(io.me(), message);
            return Ok(id);
        }
        if !self.connections.contains_key(&to.uuid) {
            self.open(io, to.uuid, to.addr)?;
        }
        self.touch(to.uuid);
        self.ledger.admit(&message)?;
        let connection = self.connections.get_mut(&to.uuid).expect("it was just opened");
        connection.push(message);
        Ok(id)
    }

    /// Gives a message up, with no event. `None` if it has been settled already.
    pub fn cancel(&mut self, to: Uuid, id: MessageId) -> Option<Outcome> {
        let outcome = self.connections.get_mut(&to)?.outbox.cancel(id, &mut self.ledger)?;
        self.touch(to);
        Some(outcome)
    }

    /// Notes that a member may have died or restarted, so that it is greeted before it is sent more.
    pub fn doubt(&mut self, uuid: Uuid) {
        if let Some(connection) = self.connections.get_mut(&uuid) {
            connection.doubt();
            self.touch(uuid);
        }
    }

    /// Notes the sender of a packet on any channel, which may reveal a restart.
    pub fn observe(&mut self, peer: Peer) {
        if self.boot_of(peer.uuid).is_some_and(|boot| boot != peer.boot) {
            self.doubt(peer.uuid);
        }
    }

    pub fn is_sending_to(&self, uuid: Uuid) -> bool {
        self.connections.get(&uuid).is_some_and(|connection| !connection.outbox.is_empty())
    }

    /// The run of a member that the link last talked to.
    pub fn boot_of(&self, uuid: Uuid) -> Option<u64> {
        self.connections.get(&uuid)?.boot()
    }

    /// Takes a datagram of [`Channel::LINK`].
    pub fn handle_datagram(&mut self, io: &mut Io, from: Peer, bytes: &[u8]) {
        let Some(packet) = Packet::decode(bytes) else {
            self.ledger.packets_refused += 1;
            return;
        };
        let remote = Remote { id: packet.from, peer: from };
        if !self.admits(io, remote, &packet) {
            return;
        }
        let connection = self.connections.get_mut(&from.uuid).expect("it admitted the packet");
        connection.receive(io, remote, &packet, &mut self.ledger);
        if connection.inbox.must_ack() {
            connection.transmit(io, &mut self.ledger, &mut self.buffer);
        }
        self.touch(from.uuid);
    }

    pub fn handle_timeout(&mut self, io: &mut Io) {
        while let Some(&(_, uuid)) = self.timers.first().filter(|(at, _)| *at <= io.now) {
            self.timers.pop_first();
            let connection = self.connections.get_mut(&uuid).expect("a timer has a connection");
            connection.timer = Time::NEVER;
            connection.handle_timeout(io, &mut self.ledger);
            if connection.is_idle(io.now) {
                connection.inbox.clear(&mut self.ledger);
                self.connections.remove(&uuid);
            } else {
                self.touch(uuid);
            }
        }
    }

    /// Transmits and sets timers. It must follow every batch of other calls; what the batch queued
    /// for one peer shares datagrams. It can add events.
    pub fn flush(&mut self, io: &mut Io) {
        while let Some(uuid) = self.touched.pop() {
            let moved = self.connections.get(&uuid).and_then(|known| known.better_addr(io.now));
            if let Some(addr) = moved {
                self.reset(io, uuid, addr);
            }
            let Some(connection) = self.connections.get_mut(&uuid) else { continue };
            connection.transmit(io, &mut self.ledger, &mut self.buffer);
            // A timer that is too early stays: most deadlines are put off before they come.
            let deadline = connection.deadline();
            if deadline < connection.timer {
                self.timers.remove(&(connection.timer, uuid));
                self.timers.insert((deadline, uuid));
                connection.timer = deadline;
            }
        }
    }

    pub fn poll(&mut self) -> Option<LinkEvent> {
        self.ledger.events.pop_front()
    }

    pub fn has_events(&self) -> bool {
        !self.ledger.events.is_empty()
    }

    /// Forgets every connection and message, with no event, as a new run must.
    pub fn restart(&mut self) {
        *self = Link { last_id: self.last_id, ..Link::default() };
    }

    pub fn deadline(&self) -> Time {
        self.timers.first().map_or(Time::NEVER, |&(at, _)| at)
    }

    pub fn report(&self, stats: &mut Stats) {
        stats.gauge("link_connections", self.connections.len());
        stats.gauge("link_queued_bytes", self.ledger.queued_bytes());
        stats.gauge("link_partial_bytes", self.ledger.partial_bytes);
        stats.counter("link_pieces_lost", self.ledger.pieces_lost);
        stats.counter("link_packets_refused", self.ledger.packets_refused);
    }

    fn deliver_locally(&mut self, me: Peer, message: Message) {
        let Message { id, to, channel, data, .. } = message;
        let mut outcome = Outcome::NotDelivered;
        if to.boot.is_none_or(|boot| boot == me.boot) {
            self.ledger.push(LinkEvent::Received { from: me, channel, data });
            outcome = Outcome::Delivered;
        }
        self.ledger.push(LinkEvent::Settled { to: me.uuid, channel, id, outcome });
    }

    /// The handshake: true if the packet belongs to the sender's connection, perhaps a new one.
    fn admits(&mut self, io: &mut Io, remote: Remote, packet: &Packet) -> bool {
        let Peer { uuid, addr, .. } = remote.peer;
        let known = self.connections.get(&uuid).map(|known| (known.id, known.addr, known.remote));
        match known {
            Some((id, _, paired)) if id == packet.to && paired.is_none_or(|p| p == remote) => {
                return true;
            }
            // The peer no longer knows the id that it had paired with ours.
            Some((id, addr, _)) if id == packet.to && packet.kind == Kind::Welcome => {
                self.reset(io, uuid, addr);
                self.touch(uuid);
                return false;
            }
            _ if packet.kind == Kind::Welcome => return false,
            _ if self.offers.peek(&(uuid, addr)) == Some(&packet.to) => {
                self.reset(io, uuid, addr);
                return known.is_some() || self.open(io, uuid, addr).is_ok();
            }
            _ => {}
        }
        let id = match known {
            // Both ends greet at once, or a greeting is repeated.
            Some((id, ours, None)) if ours == addr => id,
            Some((id, _, Some(paired))) if paired == remote && packet.to == 0 => id,
            _ => {
                let id = self.take_id(io, uuid, addr);
                self.offers.insert((uuid, addr), id);
                id
            }
        };
        let welcome = Packet { kind: Kind::Welcome, to: remote.id, from: id, ..Packet::default() };
        post(io, uuid, addr, &welcome, &mut self.buffer);
        false
    }

    fn open(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddrV4) -> Result<()> {
        if self.connections.len() >= MAX_MEMBERS {
            return Err(Error::Full { what: "the table of connections", limit: MAX_MEMBERS });
        }
        let id = self.take_id(io, uuid, addr);
        self.connections.insert(uuid, Box::new(Connection::new(io.now, uuid, addr, id)));
        Ok(())
    }

    /// Starts the connection over, if there is one.
    fn reset(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddrV4) {
        if self.connections.contains_key(&uuid) {
            let id = self.take_id(io, uuid, addr);
            let connection = self.connections.get_mut(&uuid).expect("it was just found");
            connection.reset(io.now, addr, id, &mut self.ledger);
        }
    }

    /// An id that no connection has had: the one offered to this peer, or a new one.
    fn take_id(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddrV4) -> u64 {
        self.offers.remove(&(uuid, addr)).unwrap_or_else(|| io.rng.random_range(1..=u64::MAX))
    }

    fn touch(&mut self, uuid: Uuid) {
        if self.touched.last() != Some(&uuid) {
            self.touched.push(uuid);
        }
    }
}

fn post(io: &mut Io, uuid: Uuid, addr: SocketAddrV4, packet: &Packet, buffer: &mut Vec<u8>) {
    packet.encode(buffer);
    io.post(uuid, addr, Channel::LINK, buffer);
}
