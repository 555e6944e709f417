//! How a node finds its place, fills its routing table with near nodes and makes itself known.
//!
//! The request is routed to the joiner's own id. The paper takes the first contact to be near the
//! joiner, but a seed can be anywhere. So the joiner then searches for nearer nodes, from the last
//! row to the first: the nearest nodes of one row know near nodes for the row before it.

use std::collections::BTreeSet;

use rand::RngExt;

use super::message::{Contact, Message, Part, Purpose, Route};
use super::{Overlay, Step};
use crate::Time;
use crate::pastry::Id;

/// A row is done when this many of its nearest nodes have been asked for theirs.
const SEARCH_WIDTH: usize = 8;
/// The search stops measuring past this many nodes, several times what it needs.
const MAX_MEASURED: usize = 4096;
/// After this many unanswered requests a node takes itself to be the first.
const REQUESTS_BEFORE_ALONE: u8 = 3;
/// Settled nodes repeat the request, which merges overlays that have split. They do so after at
/// least this many heartbeats...
const MIN_REPEAT_BEATS: u128 = 10;
/// ...and so seldom that the seeds get about this many requests in a heartbeat.
const REPEATS_PER_BEAT: u128 = 100;

pub(super) struct Join {
    is_settled: bool,
    unanswered: u8,
    pub request_at: Time,
    search: Option<Box<Search>>,
}

struct Search {
    /// The row being improved; none while the leaf set is still forming.
    row: Option<u8>,
    is_welcome: bool,
    asked: Vec<Id>,
    awaited: Vec<Id>,
    wait_until: Time,
    measured: BTreeSet<Id>,
}

impl Default for Join {
    fn default() -> Join {
        Join { is_settled: false, unanswered: 0, request_at: Time::NEVER, search: None }
    }
}

impl Join {
    pub fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub fn deadline(&self) -> Time {
        self.search.as_ref().map_or(Time::NEVER, |search| search.wait_until).min(self.request_at)
    }

    fn search(&mut self) -> &mut Search {
        self.search.get_or_insert_with(|| {
            Box::new(Search {
                row: None,
                is_welcome: false,
                asked: Vec::new(),
                awaited: Vec::new(),
                wait_until: Time::NEVER,
                measured: BTreeSet::new(),
            })
        })
    }
}

impl Overlay {
    /// Becomes a member, through the seeds.
    pub fn join(&mut self, step: &mut Step) {
        if !std::mem::replace(&mut self.is_member, true) {
            self.join.is_settled = self.seeds.is_empty() && !self.has_unresolved_seeds;
            self.start_heartbeat(step);
            self.request_place(step);
        }
    }

    /// Asks a node for a place in its overlay, whether or not it is a seed.
    pub fn join_through(&mut self, step: &mut Step, contact: Contact) {
        if self.is_member {
            if self.state.peers().is_empty() {
                self.join.search();
            }
            let route = Route { key: self.me.id, origin: self.me, hops: 1, purpose: Purpose::Join };
            step.send(contact, Message::Route(route));
        }
    }

    fn request_place(&mut self, step: &mut Step) {
        let is_alone = self.state.peers().is_empty();
        // One seed is enough unless it is down.
        let seeds = match is_alone && self.join.unanswered > 0 {
            true => self.seeds.clone(),
            false => Vec::from_iter(step.pick(&self.seeds)),
        };
        for seed in seeds {
            self.join_through(step, seed);
        }
        self.join.is_settled |= self.join.unanswered >= REQUESTS_BEFORE_ALONE;
        self.join.unanswered = self.join.unanswered.saturating_add(1);
        self.schedule_request(step);
    }

    pub(super) fn schedule_request(&mut self, step: &mut Step) {
        let wait = if !self.join.is_settled {
            self.timing.retry
        } else if self.state.peers().is_empty() {
            self.timing.heartbeat
        } else {
            let beats =
                (self.state.estimated_size() / REPEATS_PER_BEAT).clamp(MIN_REPEAT_BEATS, 1 << 16);
            self.timing
                .heartbeat
                .saturating_mul(step.rng.random_range(beats / 2..beats * 3 / 2) as u32)
        };
        self.join.request_at = step.now + wait;
    }

    /// Gives a joiner this node's share of its first state.
    pub(super) fn assist_join(&mut self, step: &mut Step, route: Route, is_last: bool) {
        if route.hops == 1 {
            self.tell(step, route.origin, Part::Near);
        }
        self.tell(step, route.origin, Part::Row(self.state.row_of(route.key)));
        if is_last {
            self.tell(step, route.origin, Part::Leaves);
            step.send(route.origin, Message::Welcome);
        }
    }

    pub(super) fn handle_welcome(&mut self, step: &mut Step, from: Contact) {
        self.join.unanswered = 0;
        self.consider(step, from);
        if let Some(search) = self.join.search.as_mut().filter(|search| !search.is_welcome) {
            search.is_welcome = true;
            search.wait_until = step.now + self.timing.retry;
        }
    }

    pub(super) fn handle_tell(
        &mut self,
        step: &mut Step,
        from: Contact,
        part: Part,
        told: &[Contact],
    ) {
        if let (Some(search), Part::Row(_)) = (&mut self.join.search, part) {
            search.awaited.retain(|&id| id != from.id);
        }
        for &contact in told.iter().chain([&from]) {
            // During the search any node may prove nearer than a known one.
            let is_worth_measuring = part != Part::Leaves
                && self.join.search.as_mut().is_some_and(|search| {
                    search.measured.len() < MAX_MEASURED && search.measured.insert(contact.id)
                });
            if is_worth_measuring && self.state.get(contact.id).is_none() {
                self.probe(step, contact);
            } else {
                self.consider(step, contact);
            }
        }
    }

    pub(super) fn advance_join(&mut self, step: &mut Step) {
        if self.join.request_at <= step.now {
            self.request_place(step);
        }
        let Some(search) = &self.join.search else { return };
        let is_answered = search.awaited.is_empty() && !self.liveness.awaits_first_answers();
        if search.is_welcome && (is_answered || search.wait_until <= step.now) {
            self.search_further(step);
        }
    }

    fn search_further(&mut self, step: &mut Step) {
        let Some(adjacent) = self.state.adjacent() else {
            self.join.search = None;
            return;
        };
        if self.join.search().row.is_none() {
            self.join.is_settled = true;
            self.schedule_request(step);
        }
        let last_row = self.state.row_of(adjacent[0].id).max(self.state.row_of(adjacent[1].id));
        let search = self.join.search();
        search.awaited.clear();
        search.wait_until = step.now + self.timing.retry;
        for row in (0..=search.row.unwrap_or(last_row)).rev() {
            search.row = Some(row);
            for contact in self.state.nearest_from_row(row, SEARCH_WIDTH) {
                if !search.asked.contains(&contact.id) {
                    search.asked.push(contact.id);
                    search.awaited.push(contact.id);
                    step.send(contact, Message::Ask(Part::Row(row)));
                }
            }
            if !search.awaited.is_empty() {
                return;
            }
            search.asked.clear();
        }
        self.join.search = None;
        self.announce(step);
    }

    /// Sends each peer the row that it can use. The leaves ask for the leaf set themselves.
    fn announce(&mut self, step: &mut Step) {
        for peer in self.state.peers() {
            self.tell(step, peer.contact, Part::Row(self.state.row_of(peer.contact.id)));
        }
    }
}
