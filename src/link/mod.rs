//! Acknowledged messages between native members, for any layer.
//!
//! A message is delivered whole and at most once, in no particular order, and its sender learns
//! one [`Outcome`]. The link needs no member table: a target is a UUID and an address. Data flows
//! only after a handshake (hello, welcome) has shown that the peer is at that address.

mod best_effort;
mod congestion;
mod connection;
mod coverage;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod in_flight;
mod message;
mod packet;
mod path_mtu;
mod receiver;
mod resources;
mod rtt;
mod sender;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use foldhash::HashMap;
use hashlink::LruCache;
use rand::RngExt;
use uuid::Uuid;

use self::connection::{Connection, Remote};
use self::in_flight::Span;
use self::message::Message;
pub(crate) use self::message::{LinkEvent, MAX_MESSAGE, MessageId, Outcome, Target};
use self::packet::{Kind, Packet};
use self::resources::Resources;
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::limits::MAX_MEMBERS;
use crate::transport::Io;
use crate::wire::trailer::Layer;
use crate::{Error, Result, Stats};

/// The most handshakes that may wait for their third packet.
const MAX_HALF_OPEN: usize = 4096;

pub(crate) struct Link {
    connections: HashMap<Uuid, Box<Connection>>,
    /// The ids sent in welcomes. A hello can be old or forged, so, as with TCP's half-open
    /// connections, it changes nothing until its sender comes back with the id.
    half_open: LruCache<(Uuid, SocketAddr), u64>,
    /// One entry for each connection, at or before its deadline.
    timers: DeadlineMap<Uuid>,
    /// Connections that may have something to transmit.
    dirty: Vec<Uuid>,
    resources: Resources,
    last_id: u64,
    unflushed_bytes: usize,
    /// What the packet being built carries.
    spans: Vec<Span>,
}

impl Default for Link {
    fn default() -> Link {
        Link {
            connections: HashMap::default(),
            half_open: LruCache::new(MAX_HALF_OPEN),
            timers: DeadlineMap::default(),
            dirty: Vec::new(),
            resources: Resources::default(),
            last_id: 0,
            unflushed_bytes: 0,
            spans: Vec::new(),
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
        layer: Layer,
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
        let message = Message { id, to, layer, data, expires: io.now + timeout };
        if to.uuid == io.me().uuid {
            self.deliver_locally(io.me(), message);
            return Ok(id);
        }
        if !self.connections.contains_key(&to.uuid) {
            self.open(io, to.uuid, to.addr)?;
        }
        self.mark_dirty(to.uuid);
        let connection = self.connections.get_mut(&to.uuid).expect("it was just opened");
        self.unflushed_bytes += message.cost();
        connection.push(message, &mut self.resources)?;
        Ok(id)
    }

    /// Gives a message up, with no event. `None` if it has been settled already.
    pub fn cancel(&mut self, to: Uuid, id: MessageId) -> Option<Outcome> {
        let outcome = self.connections.get_mut(&to)?.sender.cancel(id, &mut self.resources)?;
        self.mark_dirty(to);
        Some(outcome)
    }

    /// Notes that a member may have died or restarted, so that a hello precedes more data.
    pub fn reconfirm(&mut self, uuid: Uuid) {
        if let Some(connection) = self.connections.get_mut(&uuid) {
            connection.reconfirm();
            self.mark_dirty(uuid);
        }
    }

    /// Drops the connection with a peer that has gone, unless it has messages to settle.
    pub fn forget(&mut self, uuid: Uuid) {
        if !self.is_sending_to(uuid)
            && let Some(mut connection) = self.connections.remove(&uuid)
        {
            connection.receiver.clear(&mut self.resources);
            self.timers.remove(uuid);
        }
    }

    /// Notes the sender of a packet on any layer, which may reveal a restart.
    pub fn observe(&mut self, peer: Peer) {
        if self.boot_of(peer.uuid).is_some_and(|boot| boot != peer.boot) {
            self.reconfirm(peer.uuid);
        }
    }

    pub fn is_sending_to(&self, uuid: Uuid) -> bool {
        self.connections.get(&uuid).is_some_and(|connection| !connection.sender.is_empty())
    }

    /// The run of a member that the link last talked to.
    pub fn boot_of(&self, uuid: Uuid) -> Option<u64> {
        self.connections.get(&uuid)?.boot()
    }

    /// The protocol revision of that run.
    pub fn revision_of(&self, uuid: Uuid) -> Option<u8> {
        self.connections.get(&uuid)?.revision
    }

    /// Takes a datagram of [`Layer::LINK`], whose sender speaks `revision`.
    pub fn handle_datagram(&mut self, io: &mut Io, from: Peer, revision: u8, bytes: &[u8]) {
        let Some(packet) = Packet::decode(bytes) else {
            self.resources.packets_refused += 1;
            return;
        };
        let remote = Remote { id: packet.from, peer: from };
        if !self.admits(io, remote, &packet) {
            return;
        }
        let connection = self.connections.get_mut(&from.uuid).expect("it admitted the packet");
        connection.revision = Some(revision);
        connection.receive(io, remote, &packet, &mut self.resources);
        if connection.receiver.must_ack() {
            connection.transmit(io, &mut self.resources, &mut self.spans);
        }
        self.mark_dirty(from.uuid);
    }

    pub fn handle_timeout(&mut self, io: &mut Io) {
        while let Some((uuid, ())) = self.timers.pop_expired(io.now) {
            let connection = self.connections.get_mut(&uuid).expect("a timer has a connection");
            connection.timer = Time::NEVER;
            connection.handle_timeout(io, &mut self.resources);
            if connection.is_idle(io.now) {
                connection.receiver.clear(&mut self.resources);
                self.connections.remove(&uuid);
            } else {
                self.mark_dirty(uuid);
            }
        }
    }

    /// Transmits and sets timers. It must follow every batch of other calls; what the batch queued
    /// for one peer shares datagrams. It can add events.
    pub fn flush(&mut self, io: &mut Io) {
        self.unflushed_bytes = 0;
        while let Some(uuid) = self.dirty.pop() {
            let moved = self.connections.get(&uuid).and_then(|known| known.better_addr(io.now));
            if let Some(addr) = moved {
                self.reset(io, uuid, addr);
            }
            let Some(connection) = self.connections.get_mut(&uuid) else { continue };
            connection.transmit(io, &mut self.resources, &mut self.spans);
            // Timers only move earlier. Most deadlines are postponed, and an early wake-up is harmless.
            let deadline = connection.deadline();
            if deadline < connection.timer {
                self.timers.insert(uuid, deadline, ());
                connection.timer = deadline;
            }
        }
    }

    /// What has been queued since the last flush, with its bookkeeping.
    pub fn unflushed_bytes(&self) -> usize {
        self.unflushed_bytes
    }

    pub fn poll(&mut self) -> Option<LinkEvent> {
        self.resources.events.pop_front()
    }

    pub fn has_events(&self) -> bool {
        !self.resources.events.is_empty()
    }

    /// Forgets every connection and message, with no event, as a new run must.
    pub fn restart(&mut self) {
        *self = Link { last_id: self.last_id, ..Link::default() };
    }

    pub fn deadline(&self) -> Time {
        self.timers.deadline()
    }

    pub fn report(&self, stats: &mut Stats) {
        stats.gauge("link_connections", self.connections.len());
        stats.gauge("link_queued_bytes", self.resources.queued_bytes());
        stats.gauge("link_partial_bytes", self.resources.partial_bytes);
        stats.counter("link_pieces_lost", self.resources.pieces_lost);
        stats.counter("link_packets_refused", self.resources.packets_refused);
    }

    fn deliver_locally(&mut self, me: Peer, message: Message) {
        let Message { id, to, layer, data, .. } = message;
        let mut outcome = Outcome::NotDelivered;
        if to.boot.is_none_or(|boot| boot == me.boot) {
            self.resources.push(LinkEvent::Received { from: me, layer, data });
            outcome = Outcome::Delivered;
        }
        self.resources.push(LinkEvent::Settled { to: me.uuid, layer, id, outcome });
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
                self.mark_dirty(uuid);
                return false;
            }
            _ if packet.kind == Kind::Welcome => return false,
            _ if self.half_open.peek(&(uuid, addr)) == Some(&packet.to) => {
                self.reset(io, uuid, addr);
                return known.is_some() || self.open(io, uuid, addr).is_ok();
            }
            _ => {}
        }
        let id = match known {
            // A simultaneous open, or a repeated hello.
            Some((id, ours, None)) if ours == addr => id,
            Some((id, _, Some(paired))) if paired == remote && packet.to == 0 => id,
            _ => {
                let id = self.take_id(io, uuid, addr);
                self.half_open.insert((uuid, addr), id);
                id
            }
        };
        let welcome = Packet { kind: Kind::Welcome, to: remote.id, from: id, ..Packet::default() };
        welcome.send(io, (uuid, addr));
        false
    }

    fn open(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddr) -> Result<()> {
        if self.connections.len() >= MAX_MEMBERS {
            return Err(Error::Full { what: "the table of connections", limit: MAX_MEMBERS });
        }
        let id = self.take_id(io, uuid, addr);
        self.connections.insert(uuid, Box::new(Connection::new(io, uuid, addr, id)));
        Ok(())
    }

    /// Starts the connection over, if there is one.
    fn reset(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddr) {
        if self.connections.contains_key(&uuid) {
            let id = self.take_id(io, uuid, addr);
            let connection = self.connections.get_mut(&uuid).expect("it was just found");
            connection.reset(io, addr, id, &mut self.resources);
        }
    }

    /// An id that no connection has had: the one offered to this peer, or a new one.
    fn take_id(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddr) -> u64 {
        self.half_open.remove(&(uuid, addr)).unwrap_or_else(|| io.rng.random_range(1..=u64::MAX))
    }

    fn mark_dirty(&mut self, uuid: Uuid) {
        if self.dirty.last() != Some(&uuid) {
            self.dirty.push(uuid);
        }
    }
}
