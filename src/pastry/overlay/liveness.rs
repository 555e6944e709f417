//! Pings, failure detection and repair.
//!
//! Each heartbeat a node pings the two adjacent nodes and the peer that it has not heard for
//! longest. Other peers are checked when a route uses them or a leaf reports them.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddrV4;
use std::time::Duration;

use rand::RngExt;

use super::message::{Contact, Message, Part};
use super::state::LEAVES_PER_SIDE;
use super::{Overlay, Step};
use crate::Time;
use crate::pastry::Id;

const MAX_PROBES: usize = 1024;
/// A stranger is dropped after this many unanswered pings, and a leaf is reported.
const MISSES_TO_DOUBT: u32 = 3;
/// No peer is given up on fewer pings, however short the patience.
const MISSES_TO_GIVE_UP: u32 = 8;
/// About so many pings fit in a peer's patience, so that heavy loss does not pass for silence.
const PINGS_PER_PATIENCE: u32 = 20;
/// How many lost leaves are remembered, in case a partition took them.
const MAX_LOST: usize = 32;
/// Once in this many heartbeats a node compares state with a peer and retries a lost leaf.
const BEATS_PER_EXCHANGE: u32 = 4;

pub(super) struct Liveness {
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

impl Default for Liveness {
    fn default() -> Liveness {
        let (probes, lost) = Default::default();
        Liveness { probes, probe_at: Time::NEVER, beat_at: Time::NEVER, beats: 0, lost }
    }
}

impl Liveness {
    pub fn deadline(&self) -> Time {
        self.probe_at.min(self.beat_at)
    }

    pub fn awaits_first_answers(&self) -> bool {
        self.probes.values().any(|probe| probe.misses == 0 && probe.refused_at.is_none())
    }
}

impl Overlay {
    pub(super) fn start_heartbeat(&mut self, step: &mut Step) {
        self.liveness.beat_at =
            step.now + self.timing.heartbeat.mul_f64(step.rng.random_range(0.5..1.0));
    }

    /// Pings a node until it answers or is given up.
    pub(super) fn probe(&mut self, step: &mut Step, contact: Contact) {
        let Liveness { probes, probe_at, .. } = &mut self.liveness;
        let has_room = probes.len() < MAX_PROBES || self.state.get(contact.id).is_some();
        if has_room && contact.id != self.me.id && !probes.contains_key(&contact.id) {
            let (due, waited) = (step.now + self.timing.retry, self.timing.retry);
            probes.insert(contact.id, Probe { contact, due, misses: 0, waited, refused_at: None });
            *probe_at = due.min(*probe_at);
            step.send(contact, Message::Ping(step.now.as_nanos()));
        }
    }

    /// Probes a peer unless it was heard a moment ago.
    pub(super) fn check_peer(&mut self, step: &mut Step, id: Id) {
        if let Some(peer) = self.state.get(id)
            && step.now - peer.heard_at >= self.timing.retry
        {
            self.probe(step, peer.contact);
        }
    }

    pub(super) fn heard_from(&mut self, now: Time, from: Contact) {
        if let Some(peer) = self.state.get_mut(from.id).filter(|peer| peer.contact == from) {
            peer.heard_at = now;
        }
    }

    pub(super) fn handle_ping(&mut self, step: &mut Step, from: Contact, echo: u64) {
        let is_known = self.state.get(from.id).is_some_and(|p| p.contact == from && !p.is_late);
        step.send(from, Message::Pong { echo, ping: (!is_known).then_some(step.now.as_nanos()) });
    }

    pub(super) fn handle_pong(
        &mut self,
        step: &mut Step,
        from: Contact,
        echo: u64,
        ping: Option<u64>,
    ) {
        if let Some(echo) = ping {
            step.send(from, Message::Pong { echo, ping: None });
        }
        self.liveness.probes.remove(&from.id);
        self.liveness.lost.retain(|lost| lost.id != from.id);
        let round_trip = (step.now - Time::from_nanos(echo)).as_micros();
        if self.state.measured(from, round_trip.try_into().unwrap_or(u32::MAX), step.now) {
            self.revision += 1;
            // A new leaf may know others. This mends what concurrent joins missed, and zips two
            // overlays together from wherever they touch.
            step.send(from, Message::Ask(Part::Leaves));
        }
    }

    /// Takes note that nothing listens at `addr`. A peer that still refuses a heartbeat later has
    /// crashed, and is given up without the patience that silence gets.
    pub fn handle_unreachable(&mut self, step: &mut Step, addr: SocketAddrV4) {
        let Some(probe) = self.liveness.probes.values_mut().find(|p| p.contact.addr == addr) else {
            return;
        };
        let (id, since) = (probe.contact.id, *probe.refused_at.get_or_insert(step.now));
        match self.state.get_mut(id) {
            Some(peer) if step.now - since < self.timing.heartbeat => peer.is_late = true,
            _ => self.give_up(step, id),
        }
    }

    pub(super) fn check_peers(&mut self, step: &mut Step) {
        if self.liveness.beat_at <= step.now {
            self.liveness.beat_at = step.now + self.timing.heartbeat;
            self.beat(step);
        }
        if self.liveness.probe_at <= step.now {
            let overdue = self.liveness.probes.iter().filter(|(_, probe)| probe.due <= step.now);
            for id in Vec::from_iter(overdue.map(|(&id, _)| id)) {
                self.handle_miss(step, id);
            }
            let dues = self.liveness.probes.values().map(|probe| probe.due);
            self.liveness.probe_at = dues.min().unwrap_or(Time::NEVER);
        }
    }

    fn beat(&mut self, step: &mut Step) {
        let stalest = self.state.peers().iter().filter(|p| !p.is_late).min_by_key(|p| p.heard_at);
        let stalest = stalest.map(|peer| peer.contact);
        for contact in self.state.adjacent().into_iter().flatten().chain(stalest) {
            self.check_peer(step, contact.id);
        }
        self.liveness.beats = self.liveness.beats.wrapping_add(1);
        if !self.liveness.beats.is_multiple_of(BEATS_PER_EXCHANGE) {
            return;
        }
        if let Some(leaf) = step.pick(&self.state.part(Part::Leaves)) {
            step.send(leaf, Message::Ask(Part::Leaves));
        }
        if let Some(peer) = step.pick(self.state.peers()) {
            step.send(peer.contact, Message::Ask(Part::Row(self.state.row_of(peer.contact.id))));
        }
        if let Some(&lost) = self.liveness.lost.front() {
            self.liveness.lost.rotate_left(1);
            step.send(lost, Message::Ping(step.now.as_nanos()));
        }
    }

    fn handle_miss(&mut self, step: &mut Step, id: Id) {
        let Some(probe) = self.liveness.probes.get_mut(&id) else { return };
        probe.misses += 1;
        let is_hopeless = match self.state.get_mut(id) {
            Some(peer) => {
                peer.is_late = true;
                probe.misses >= MISSES_TO_GIVE_UP && probe.waited >= self.timing.patience
            }
            None => probe.misses >= MISSES_TO_DOUBT,
        };
        if is_hopeless {
            return self.give_up(step, id);
        }
        let mut wait = self.timing.retry.max(probe.waited / 8);
        if self.state.get(id).is_some() {
            wait = wait.min((self.timing.patience / PINGS_PER_PATIENCE).max(self.timing.retry / 2));
        }
        probe.due = step.now + wait;
        probe.waited = probe.waited.saturating_add(wait);
        step.send(probe.contact, Message::Ping(step.now.as_nanos()));
        if probe.misses == 2 && self.state.get(id).is_some() && self.state.covers(id) {
            self.doubt_leaf(step, id);
        }
    }

    /// Checks the other leaves and the peers next in line, since failures come together. The
    /// adjacent nodes notice first, so it is they who alert the others.
    fn doubt_leaf(&mut self, step: &mut Step, id: Id) {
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
            self.liveness.lost.truncate(MAX_LOST - 1);
            self.liveness.lost.push_front(peer.contact);
        }
        self.forget(step, id);
    }

    /// Removes a node and asks for replacements: the outer leaves know the next ones, and the
    /// other nodes of a row know another for its cell.
    pub(super) fn forget(&mut self, step: &mut Step, id: Id) {
        self.liveness.probes.remove(&id);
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
