//! Pastry (Rowstron and Druschel, 2001) with b = 4, for clusters too large for a member table.
//!
//! A node enters another's state only by answering its ping. So every peer has a measured round
//! trip, and hearsay neither revives a dead node nor removes a live one.

mod join;
mod liveness;
mod lookup;
mod message;
mod state;

use std::net::SocketAddrV4;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

use self::join::Join;
use self::liveness::Liveness;
use self::lookup::Lookups;
pub(crate) use self::message::{Contact, Message};
use self::message::{MAX_CONTACTS, Part};
use self::state::State;
use super::{Id, IdRange};
use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timing {
    pub heartbeat: Duration,
    /// How long to wait for an answer before asking again.
    pub retry: Duration,
    /// How long a peer may stay silent.
    pub patience: Duration,
}

impl Timing {
    pub fn new(heartbeat: Duration, patience: Duration) -> Timing {
        let retry = (heartbeat / 2).clamp(Duration::from_millis(50), Duration::from_millis(500));
        Timing { heartbeat, retry, patience }
    }
}

/// The world during one step of the machine.
pub(crate) struct Step<'a> {
    pub now: Time,
    pub rng: &'a mut StdRng,
    pub sends: &'a mut Vec<(Contact, Message)>,
}

impl Step<'_> {
    fn send(&mut self, to: Contact, message: Message) {
        self.sends.push((to, message));
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.rng.random_range(0..items.len())])
    }
}

/// One node. Until it joins, and after it leaves, it owns nothing and looks keys up through seeds.
pub(crate) struct Overlay {
    me: Contact,
    timing: Timing,
    seeds: Vec<Contact>,
    /// Whether a seed has a name that has yet to be looked up.
    has_unresolved_seeds: bool,
    is_member: bool,
    state: State,
    join: Join,
    liveness: Liveness,
    lookups: Lookups,
    /// Counts the changes to the leaf set.
    revision: u64,
}

impl Overlay {
    pub fn new(me: Contact, timing: Timing) -> Overlay {
        Overlay {
            me,
            timing,
            seeds: Vec::new(),
            has_unresolved_seeds: false,
            is_member: false,
            state: State::new(me.id),
            join: Join::default(),
            liveness: Liveness::default(),
            lookups: Lookups::default(),
            revision: 0,
        }
    }

    pub fn set_timing(&mut self, step: &mut Step, timing: Timing) {
        if std::mem::replace(&mut self.timing, timing) != timing && self.is_member {
            self.start_heartbeat(step);
            self.schedule_request(step);
        }
    }

    pub fn set_seeds(
        &mut self,
        now: Time,
        addrs: impl IntoIterator<Item = SocketAddrV4>,
        has_unresolved: bool,
    ) {
        let seeds: Vec<_> = addrs.into_iter().map(|addr| Contact::new(Uuid::nil(), addr)).collect();
        if self.is_member && seeds.iter().any(|seed| !self.seeds.contains(seed)) {
            self.join.request_at = now;
        }
        (self.seeds, self.has_unresolved_seeds) = (seeds, has_unresolved);
    }

    /// Joins under a new name, through the old peers too. [`Overlay::say_goodbye`] comes first.
    pub fn rename(&mut self, step: &mut Step, me: Contact) {
        if me == self.me {
            return;
        }
        let (was_member, adjacent) = (self.is_member, self.state.adjacent());
        self.me = me;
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
        for peer in self.state.peers() {
            step.send(peer.contact, Message::Bye);
        }
    }

    fn reset(&mut self) {
        self.is_member = false;
        self.revision += 1;
        self.state = State::new(self.me.id);
        self.join = Join::default();
        self.liveness = Liveness::default();
    }

    pub fn is_member(&self) -> bool {
        self.is_member
    }

    /// A number that changes with the leaf set, once the node has found its place.
    pub fn revision(&self) -> Option<u64> {
        self.is_settled().then_some(self.revision)
    }

    pub fn address_of(&self, uuid: Uuid) -> Option<SocketAddrV4> {
        self.state.get(Id::of_member(uuid)).map(|peer| peer.contact.addr)
    }

    /// Whether the node has found its place, and so may answer for keys.
    pub fn is_settled(&self) -> bool {
        self.is_member && self.join.is_settled()
    }

    pub fn owns(&self, key: Id) -> bool {
        self.is_settled() && self.state.next_hop(key, None).is_none()
    }

    /// The ids that this node owns.
    pub fn ranges(&self) -> Vec<IdRange> {
        if self.is_settled() { self.state.ranges() } else { Vec::new() }
    }

    pub fn leaves(&self) -> impl Iterator<Item = Contact> {
        self.state.leaves().map(|peer| peer.contact)
    }

    pub fn peer_count(&self) -> usize {
        self.state.peers().len()
    }

    pub fn deadline(&self) -> Time {
        self.join.deadline().min(self.liveness.deadline()).min(self.lookups.deadline())
    }

    pub fn handle_timeout(&mut self, step: &mut Step) {
        if self.is_member {
            self.check_peers(step);
            self.advance_join(step);
        }
        self.retry_lookups(step);
    }

    pub fn handle_message(&mut self, step: &mut Step, from: Contact, message: Message) {
        if from.id == self.me.id {
            return;
        }
        if message != Message::Bye {
            self.heard_from(step.now, from);
        }
        match message {
            Message::Found(serial, hops, next) => self.lookups.answer(serial, hops, from, next),
            Message::Route(route) => self.handle_route(step, from, route),
            Message::Bye => self.forget(step, from.id),
            _ if !self.is_member => step.send(from, Message::Bye),
            Message::Ping(sent) => self.handle_ping(step, from, sent),
            Message::Pong { echo, ping } => self.handle_pong(step, from, echo, ping),
            Message::Silent(id) => self.check_peer(step, id),
            Message::Ask(part) => {
                self.tell(step, from, part);
                self.consider(step, from);
            }
            Message::Tell(part, contacts) => self.handle_tell(step, from, part, &contacts),
            Message::Welcome => self.handle_welcome(step, from),
        }
        if self.is_member {
            self.advance_join(step);
        }
    }

    fn tell(&self, step: &mut Step, to: Contact, part: Part) {
        let contacts = self.state.part(part);
        // An empty answer still ends the asker's wait.
        for chunk in contacts.chunks(MAX_CONTACTS).chain(contacts.is_empty().then_some(&[][..])) {
            step.send(to, Message::Tell(part, chunk.to_vec()));
        }
    }

    /// Pings a node that would fill a gap in the state.
    fn consider(&mut self, step: &mut Step, contact: Contact) {
        if self.state.lacks(contact.id) {
            self.probe(step, contact);
        }
    }
}

#[cfg(test)]
mod tests;
