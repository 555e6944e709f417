//! How a node finds its place, fills its routing table with near nodes and makes itself known.
//!
//! The request is routed to the joiner's own id. The paper takes the first contact to be near the
//! joiner, but a seed can be anywhere. So the joiner then searches for nearer nodes, from the last
//! row to the first: the nearest nodes of one row know near nodes for the row before it.

use std::collections::BTreeSet;

use rand::RngExt;

use super::message::{Contact, Message, Part, Purpose, Route};
use super::peers::Peers;
use super::step::Step;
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
/// Keeps a wild estimate of the size from ending the repeats.
const MAX_REPEAT_BEATS: u128 = 1 << 16;

pub(super) struct Join {
    pub seeds: Vec<Contact>,
    /// Whether a seed has a name that has yet to be looked up.
    pub has_unresolved_seeds: bool,
    pub is_member: bool,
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

impl Join {
    pub fn new(seeds: Vec<Contact>, has_unresolved_seeds: bool) -> Join {
        let (is_member, is_settled, request_at) = (false, false, Time::NEVER);
        Join {
            seeds,
            has_unresolved_seeds,
            is_member,
            is_settled,
            unanswered: 0,
            request_at,
            search: None,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.is_member && self.is_settled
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

    /// Becomes a member, through the seeds.
    pub fn start(&mut self, step: &mut Step, peers: &mut Peers) {
        if !std::mem::replace(&mut self.is_member, true) {
            self.is_settled = self.seeds.is_empty() && !self.has_unresolved_seeds;
            peers.start_heartbeat(step);
            self.send_request(step, peers);
        }
    }

    /// Asks a node for a place in its overlay, whether or not it is a seed.
    pub fn join_through(&mut self, step: &mut Step, peers: &mut Peers, contact: Contact) {
        if self.is_member {
            // A search that was welcomed before any peer had answered has ended without settling.
            if peers.state.peers().is_empty() || !self.is_settled {
                self.search();
            }
            let route =
                Route { key: peers.me.id, origin: peers.me, hops: 1, purpose: Purpose::Join };
            step.send(contact, Message::Route(route));
        }
    }

    fn send_request(&mut self, step: &mut Step, peers: &mut Peers) {
        let is_alone = peers.state.peers().is_empty();
        // One seed is enough unless it is down.
        let seeds = match is_alone && self.unanswered > 0 {
            true => self.seeds.clone(),
            false => Vec::from_iter(step.pick(&self.seeds)),
        };
        for seed in seeds {
            self.join_through(step, peers, seed);
        }
        self.is_settled |= self.unanswered >= REQUESTS_BEFORE_ALONE;
        self.unanswered = self.unanswered.saturating_add(1);
        self.schedule_request(step, peers);
    }

    pub fn schedule_request(&mut self, step: &mut Step, peers: &mut Peers) {
        let wait = if !self.is_settled {
            peers.timing.retry
        } else if peers.state.peers().is_empty() {
            peers.timing.heartbeat
        } else {
            let beats = (peers.state.estimated_size() / REPEATS_PER_BEAT)
                .clamp(MIN_REPEAT_BEATS, MAX_REPEAT_BEATS);
            peers
                .timing
                .heartbeat
                .saturating_mul(step.rng.random_range(beats / 2..beats * 3 / 2) as u32)
        };
        self.request_at = step.now + wait;
    }

    /// Gives a joiner this node's share of its first state.
    pub fn assist(step: &mut Step, peers: &mut Peers, route: Route, is_last: bool) {
        if route.hops == 1 {
            peers.tell(step, route.origin, Part::Near);
        }
        peers.tell(step, route.origin, Part::Row(peers.state.row_of(route.key)));
        if is_last {
            peers.tell(step, route.origin, Part::Leaves);
            step.send(route.origin, Message::Welcome);
        }
    }

    pub fn handle_welcome(&mut self, step: &mut Step, peers: &mut Peers, from: Contact) {
        self.unanswered = 0;
        peers.consider(step, from);
        if let Some(search) = self.search.as_mut().filter(|search| !search.is_welcome) {
            search.is_welcome = true;
            search.wait_until = step.now + peers.timing.retry;
        }
    }

    pub fn handle_tell(
        &mut self,
        step: &mut Step,
        peers: &mut Peers,
        from: Contact,
        part: Part,
        told: &[Contact],
    ) {
        if let (Some(search), Part::Row(_)) = (&mut self.search, part) {
            search.awaited.retain(|&id| id != from.id);
        }
        for &contact in told.iter().chain([&from]) {
            // During the search any node may prove nearer than a known one.
            let is_worth_measuring = part != Part::Leaves
                && self.search.as_mut().is_some_and(|search| {
                    search.measured.len() < MAX_MEASURED && search.measured.insert(contact.id)
                });
            if is_worth_measuring && peers.state.get(contact.id).is_none() {
                peers.probe(step, contact);
            } else {
                peers.consider(step, contact);
            }
        }
    }

    pub fn advance(&mut self, step: &mut Step, peers: &mut Peers) {
        if self.request_at <= step.now {
            self.send_request(step, peers);
        }
        let Some(search) = &self.search else { return };
        let is_answered = search.awaited.is_empty() && !peers.awaits_first_answers();
        if search.is_welcome && (is_answered || search.wait_until <= step.now) {
            self.search_further(step, peers);
        }
    }

    fn search_further(&mut self, step: &mut Step, peers: &mut Peers) {
        let Some(adjacent) = peers.state.adjacent() else {
            self.search = None;
            return;
        };
        if self.search().row.is_none() {
            self.is_settled = true;
            self.schedule_request(step, peers);
        }
        let last_row = peers.state.row_of(adjacent[0].id).max(peers.state.row_of(adjacent[1].id));
        let search = self.search();
        search.awaited.clear();
        search.wait_until = step.now + peers.timing.retry;
        for row in (0..=search.row.unwrap_or(last_row)).rev() {
            search.row = Some(row);
            for contact in peers.state.nearest_from_row(row, SEARCH_WIDTH) {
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
        self.search = None;
        Join::announce(step, peers);
    }

    /// Sends each peer the row that it can use. The leaves ask for the leaf set themselves.
    fn announce(step: &mut Step, peers: &mut Peers) {
        for peer in peers.state.peers() {
            peers.tell(step, peer.contact, Part::Row(peers.state.row_of(peer.contact.id)));
        }
    }
}
