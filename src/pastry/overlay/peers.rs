//! The nodes that this one knows: pings, failure detection and repair.
//!
//! Each heartbeat a node pings the two adjacent nodes and the peer that it has not heard for
//! longest. Other peers are checked when a route uses them or a leaf reports them.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use rand::RngExt;

use super::message::{Contact, MAX_CONTACTS, Message, Part};
use super::state::{LEAVES_PER_SIDE, State};
use super::step::{Step, Timing};
use crate::Time;
use crate::pastry::Id;

const MAX_PROBES: usize = 1024;
/// A node that is not yet a peer is dropped after this many unanswered pings.
const MISSES_TO_DROP_CANDIDATE: u32 = 3;
/// After this many, a leaf is reported to the other leaves.
const MISSES_TO_SUSPECT_LEAF: u32 = 2;
/// Pings back off: each wait is the time waited so far, divided by this.
const WAIT_DIVISOR: u32 = 8;
/// No peer is given up on fewer pings, however short the patience.
const MISSES_TO_GIVE_UP: u32 = 8;
/// About so many pings fit in a peer's patience, so that heavy loss does not pass for silence.
const PINGS_PER_PATIENCE: u32 = 20;
/// How many lost leaves are remembered, in case a partition took them.
const MAX_LOST: usize = 32;
/// Once in this many heartbeats a node compares state with a peer and retries a lost leaf.
const BEATS_PER_EXCHANGE: u32 = 4;

pub(super) struct Peers {
    pub me: Contact,
    pub timing: Timing,
    pub state: State,
    /// Counts the changes to the leaf set.
    pub revision: u64,
    probes: BTreeMap<Id, Probe>,
    /// No probe is due before this.
    probe_at: Time,
    beat_at: Time,
    beats: u32,
    lost: VecDeque<Contact>,
}

struct Probe {
    contact: Contact,
    due: Time,
    misses: u32,
    /// The sum of the waits so far. It leaves out time in which this node did not run.
    waited: Duration,
    refused_at: Option<Time>,
}

impl Peers {
    pub fn new(me: Contact, timing: Timing, revision: u64) -> Peers {
        let (state, (probes, lost)) = (State::new(me.id), Default::default());
        let (probe_at, beat_at) = (Time::NEVER, Time::NEVER);
        Peers { me, timing, state, revision, probes, probe_at, beat_at, beats: 0, lost }
    }

    pub fn leaves(&self) -> impl Iterator<Item = Contact> {
        self.state.leaves().map(|peer| peer.contact)
    }

    pub fn deadline(&self) -> Time {
        self.probe_at.min(self.beat_at)
    }

    pub fn awaits_first_answers(&self) -> bool {
        self.probes.values().any(|probe| probe.misses == 0 && probe.refused_at.is_none())
    }

    pub fn tell(&self, step: &mut Step, to: Contact, part: Part) {
        let contacts = self.state.part(part);
        // An empty answer still ends the asker's wait.
        for chunk in contacts.chunks(MAX_CONTACTS).chain(contacts.is_empty().then_some(&[][..])) {
            step.send(to, Message::Tell(part, chunk.to_vec()));
        }
    }

    /// Pings a node that would fill a gap in the state.
    pub fn consider(&mut self, step: &mut Step, contact: Contact) {
        if self.state.lacks(contact.id) {
            self.probe(step, contact);
        }
    }

    pub fn start_heartbeat(&mut self, step: &mut Step) {
        self.beat_at = step.now + self.timing.heartbeat.mul_f64(step.rng.random_range(0.5..1.0));
    }

    /// Pings a node until it answers or is given up.
    pub fn probe(&mut self, step: &mut Step, contact: Contact) {
        let Peers { probes, probe_at, .. } = self;
        let has_room = probes.len() < MAX_PROBES || self.state.get(contact.id).is_some();
        if has_room && contact.id != self.me.id && !probes.contains_key(&contact.id) {
            let (due, waited) = (step.now + self.timing.retry, self.timing.retry);
            probes.insert(contact.id, Probe { contact, due, misses: 0, waited, refused_at: None });
            *probe_at = due.min(*probe_at);
            step.send(contact, Message::Ping(step.now.as_nanos()));
        }
    }

    /// Probes a peer unless it was heard a moment ago.
    pub fn check_peer(&mut self, step: &mut Step, id: Id) {
        if let Some(peer) = self.state.get(id)
            && step.now - peer.heard_at >= self.timing.retry
        {
            self.probe(step, peer.contact);
        }
    }

    pub fn heard_from(&mut self, now: Time, from: Contact) {
        if let Some(peer) = self.state.get_mut(from.id).filter(|peer| peer.contact == from) {
            peer.heard_at = now;
        }
    }

    pub fn handle_ping(&mut self, step: &mut Step, from: Contact, echo: u64) {
        let is_known = self.state.get(from.id).is_some_and(|p| p.contact == from && !p.is_late);
        step.send(from, Message::Pong { echo, ping: (!is_known).then_some(step.now.as_nanos()) });
    }

    pub fn handle_pong(&mut self, step: &mut Step, from: Contact, echo: u64, ping: Option<u64>) {
        if let Some(echo) = ping {
            step.send(from, Message::Pong { echo, ping: None });
        }
        self.probes.remove(&from.id);
        self.lost.retain(|lost| lost.id != from.id);
        let round_trip = (step.now - Time::from_nanos(echo)).as_micros();
        if self.state.measured(from, round_trip.try_into().unwrap_or(u32::MAX), step.now) {
            self.revision += 1;
            // A new leaf may know others. This repairs what concurrent joins missed, and merges
            // two overlays once any of their nodes meet.
            step.send(from, Message::Ask(Part::Leaves));
        }
    }

    /// Takes note that nothing listens at `addr`. A peer that still refuses a heartbeat later has
    /// crashed, and is given up sooner than a silent one.
    pub fn handle_unreachable(&mut self, step: &mut Step, addr: SocketAddr) {
        let Some(probe) = self.probes.values_mut().find(|p| p.contact.addr == addr) else {
            return;
        };
        let (id, since) = (probe.contact.id, *probe.refused_at.get_or_insert(step.now));
        match self.state.get_mut(id) {
            Some(peer) if step.now - since < self.timing.heartbeat => peer.is_late = true,
            _ => self.give_up(step, id),
        }
    }

    pub fn check_peers(&mut self, step: &mut Step) {
        if self.beat_at <= step.now {
            self.beat_at = step.now + self.timing.heartbeat;
            self.beat(step);
        }
        if self.probe_at <= step.now {
            let overdue = self.probes.iter().filter(|(_, probe)| probe.due <= step.now);
            for id in Vec::from_iter(overdue.map(|(&id, _)| id)) {
                self.handle_miss(step, id);
            }
            let dues = self.probes.values().map(|probe| probe.due);
            self.probe_at = dues.min().unwrap_or(Time::NEVER);
        }
    }

    fn beat(&mut self, step: &mut Step) {
        let stalest = self.state.peers().iter().filter(|p| !p.is_late).min_by_key(|p| p.heard_at);
        let stalest = stalest.map(|peer| peer.contact);
        for contact in self.state.adjacent().into_iter().flatten().chain(stalest) {
            self.check_peer(step, contact.id);
        }
        self.beats = self.beats.wrapping_add(1);
        if !self.beats.is_multiple_of(BEATS_PER_EXCHANGE) {
            return;
        }
        if let Some(leaf) = step.pick(&self.state.part(Part::Leaves)) {
            step.send(leaf, Message::Ask(Part::Leaves));
        }
        if let Some(peer) = step.pick(self.state.peers()) {
            step.send(peer.contact, Message::Ask(Part::Row(self.state.row_of(peer.contact.id))));
        }
        if let Some(&lost) = self.lost.front() {
            self.lost.rotate_left(1);
            step.send(lost, Message::Ping(step.now.as_nanos()));
        }
    }

    fn handle_miss(&mut self, step: &mut Step, id: Id) {
        let Some(probe) = self.probes.get_mut(&id) else { return };
        probe.misses += 1;
        let is_hopeless = match self.state.get_mut(id) {
            Some(peer) => {
                peer.is_late = true;
                probe.misses >= MISSES_TO_GIVE_UP && probe.waited >= self.timing.patience
            }
            None => probe.misses >= MISSES_TO_DROP_CANDIDATE,
        };
        if is_hopeless {
            return self.give_up(step, id);
        }
        let mut wait = self.timing.retry.max(probe.waited / WAIT_DIVISOR);
        if self.state.get(id).is_some() {
            wait = wait.min((self.timing.patience / PINGS_PER_PATIENCE).max(self.timing.retry / 2));
        }
        probe.due = step.now + wait;
        probe.waited = probe.waited.saturating_add(wait);
        step.send(probe.contact, Message::Ping(step.now.as_nanos()));
        if probe.misses == MISSES_TO_SUSPECT_LEAF
            && self.state.get(id).is_some()
            && self.state.covers(id)
        {
            self.suspect_leaf(step, id);
        }
    }

    /// Checks the other leaves and the peers next in line, since failures come together. The
    /// adjacent nodes notice first, so it is they who alert the others.
    fn suspect_leaf(&mut self, step: &mut Step, id: Id) {
        for peer in self.state.closest_on_side_of(id, 2 * LEAVES_PER_SIDE) {
            self.check_peer(step, peer);
        }
        if self.state.adjacent().into_iter().flatten().any(|next| next.id == id) {
            for leaf in self.leaves().filter(|leaf| leaf.id != id) {
                step.send(leaf, Message::Silent(id));
            }
        }
    }

    fn give_up(&mut self, step: &mut Step, id: Id) {
        if let Some(peer) = self.state.get(id).filter(|_| self.state.covers(id)) {
            self.lost.truncate(MAX_LOST - 1);
            self.lost.push_front(peer.contact);
        }
        self.forget(step, id);
    }

    /// Removes a node and asks for replacements: the outer leaves know the next ones, and the
    /// other nodes of a row know another for its cell.
    pub fn forget(&mut self, step: &mut Step, id: Id) {
        self.probes.remove(&id);
        let was_leaf = self.state.get(id).is_some() && self.state.covers(id);
        let outer = was_leaf.then(|| self.state.outer_leaves(id));
        if self.state.remove(id).is_none() {
            return;
        }
        self.revision += u64::from(was_leaf);
        for leaf in outer.into_iter().flatten().flatten() {
            step.send(leaf, Message::Ask(Part::Leaves));
        }
        for promoted in self.state.outer_leaves(id).into_iter().flatten().filter(|_| was_leaf) {
            self.check_peer(step, promoted.id);
        }
        let row = self.state.row_of(id);
        if self.state.lacks(id) {
            for contact in self.state.nearest_from_row(row, 2) {
                step.send(contact, Message::Ask(Part::Row(row)));
            }
        }
    }
}
