//! Pastry (Rowstron and Druschel, 2001) with b = 4, for clusters too large for a member table.
//!
//! A node enters another's state only by answering its ping. So every peer has a measured round
//! trip, and a second-hand report neither revives a dead node nor removes a live one.

mod join;
mod lookup;
mod message;
mod peers;
mod state;
mod step;

use std::net::SocketAddr;

use uuid::Uuid;

use self::join::Join;
use self::lookup::Lookups;
pub(crate) use self::message::{Contact, Message};
use self::peers::Peers;
pub(crate) use self::step::{Step, Timing};
use super::{Found, Id, IdRange};
use crate::Time;

/// One node. Until it joins, and after it leaves, it owns nothing and looks keys up through seeds.
pub(crate) struct Overlay {
    peers: Peers,
    join: Join,
    lookups: Lookups,
}

impl Overlay {
    pub fn new(me: Contact, timing: Timing) -> Overlay {
        let (peers, join) = (Peers::new(me, timing, 0), Join::new(Vec::new(), false));
        Overlay { peers, join, lookups: Lookups::default() }
    }

    pub fn set_timing(&mut self, step: &mut Step, timing: Timing) {
        if std::mem::replace(&mut self.peers.timing, timing) != timing && self.join.is_member {
            self.peers.start_heartbeat(step);
            self.join.schedule_request(step, &mut self.peers);
        }
    }

    pub fn set_seeds(
        &mut self,
        now: Time,
        addrs: impl IntoIterator<Item = SocketAddr>,
        has_unresolved: bool,
    ) {
        let seeds: Vec<_> = addrs.into_iter().map(|addr| Contact::new(Uuid::nil(), addr)).collect();
        if self.join.is_member && seeds.iter().any(|seed| !self.join.seeds.contains(seed)) {
            self.join.request_at = now;
        }
        (self.join.seeds, self.join.has_unresolved_seeds) = (seeds, has_unresolved);
    }

    pub fn join(&mut self, step: &mut Step) {
        self.join.start(step, &mut self.peers);
    }

    pub fn join_through(&mut self, step: &mut Step, contact: Contact) {
        self.join.join_through(step, &mut self.peers, contact);
    }

    /// Joins under a new name, through the old peers too. [`Overlay::say_goodbye`] comes first.
    pub fn rename(&mut self, step: &mut Step, me: Contact) {
        if me == self.peers.me {
            return;
        }
        let (was_member, adjacent) = (self.join.is_member, self.peers.state.adjacent());
        self.peers.me = me;
        self.reset();
        if was_member {
            self.join(step);
            adjacent.into_iter().flatten().for_each(|contact| self.join_through(step, contact));
        }
    }

    /// Hands this node's keys to the adjacent nodes and forgets every peer.
    pub fn leave(&mut self, step: &mut Step) {
        self.say_goodbye(step);
        self.reset();
    }

    pub fn say_goodbye(&mut self, step: &mut Step) {
        for peer in self.peers.state.peers() {
            step.send(peer.contact, Message::Bye);
        }
    }

    fn reset(&mut self) {
        self.peers = Peers::new(self.peers.me, self.peers.timing, self.peers.revision + 1);
        self.join = Join::new(std::mem::take(&mut self.join.seeds), self.join.has_unresolved_seeds);
    }

    pub fn is_member(&self) -> bool {
        self.join.is_member
    }

    /// A number that changes with the leaf set, once the node has found its place.
    pub fn revision(&self) -> Option<u64> {
        self.is_settled().then_some(self.peers.revision)
    }

    pub fn address_of(&self, uuid: Uuid) -> Option<SocketAddr> {
        self.peers.state.get(Id::of_member(uuid)).map(|peer| peer.contact.addr)
    }

    /// Whether the node has found its place, and so may answer for keys.
    pub fn is_settled(&self) -> bool {
        self.join.is_settled()
    }

    pub fn owns(&self, key: Id) -> bool {
        self.is_settled() && self.peers.state.next_hop(key, None).is_none()
    }

    /// The ids that this node owns.
    pub fn ranges(&self) -> Vec<IdRange> {
        if self.is_settled() { self.peers.state.ranges() } else { Vec::new() }
    }

    pub fn peer_count(&self) -> usize {
        self.peers.state.peers().len()
    }

    pub fn look_up(&mut self, step: &mut Step, serial: u32, key: Id, count: u8) {
        self.lookups.look_up(step, &mut self.peers, &self.join, serial, key, count);
    }

    pub fn cancel_lookup(&mut self, serial: u32) {
        self.lookups.cancel(serial);
    }

    pub(super) fn poll_found(&mut self) -> Option<Found> {
        self.lookups.poll_found()
    }

    pub fn handle_unreachable(&mut self, step: &mut Step, addr: SocketAddr) {
        self.peers.handle_unreachable(step, addr);
    }

    pub fn deadline(&self) -> Time {
        self.join.deadline().min(self.peers.deadline()).min(self.lookups.deadline())
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        if self.join.is_member {
            self.peers.check_peers(step);
            self.join.advance(step, &mut self.peers);
        }
        self.lookups.retry(step, &mut self.peers, &self.join);
    }

    pub fn handle_message(&mut self, step: &mut Step, from: Contact, message: Message) {
        if from.id == self.peers.me.id {
            return;
        }
        if message != Message::Bye {
            self.peers.heard_from(step.now, from);
        }
        match message {
            Message::Found(serial, hops, next) => self.lookups.answer(serial, hops, from, next),
            Message::Route(route) => {
                self.lookups.handle_route(step, &mut self.peers, &self.join, from, route)
            }
            Message::Bye => self.peers.forget(step, from.id),
            _ if !self.join.is_member => step.send(from, Message::Bye),
            Message::Ping(sent) => self.peers.handle_ping(step, from, sent),
            Message::Pong { echo, ping } => self.peers.handle_pong(step, from, echo, ping),
            Message::Silent(id) => self.peers.check_peer(step, id),
            Message::Ask(part) => {
                self.peers.tell(step, from, part);
                self.peers.consider(step, from);
            }
            Message::Tell(part, contacts) => {
                self.join.handle_tell(step, &mut self.peers, from, part, &contacts)
            }
            Message::Welcome => self.join.handle_welcome(step, &mut self.peers, from),
        }
        if self.join.is_member {
            self.join.advance(step, &mut self.peers);
        }
    }
}

#[cfg(test)]
mod tests;
