//! The rings as a layer of the simulated world. It notes down what the checker must see, since
//! its process may crash before the step is over.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use rand::RngExt;

use crate::Time;
use crate::base::member::Peer;
use crate::election::sim::{Layer, index_of};
use crate::election::{Context, Election, To};
use crate::ring::message::ToMember;
use crate::ring::record::{self, RingRecord};
use crate::ring::types::{Hop, MemberIndex, View, ViewMember};
use crate::ring::{Message, Outcome, Rings};
use crate::{Epoch, Jump};

/// The rings that every member opens first, and the checker watches.
pub const NAMES: [&str; 2] = ["a", "b"];

thread_local! {
    pub static SIGHTINGS: RefCell<VecDeque<(usize, Sighting)>> = RefCell::default();
    pub static HEADROOM: Cell<u64> = const { Cell::new(0) };
}

#[derive(Debug)]
pub enum Sighting {
    Started,
    /// With the member's seat, and the last jump in its view of each ring.
    Outcome(Outcome, ViewMember, [Option<Jump>; 2]),
    Arrived {
        ring: usize,
    },
    Passed {
        ring: usize,
        hop: Hop,
        requests: Vec<MemberIndex>,
        size: usize,
        to: ViewMember,
    },
    /// A view was written whose token goes to this seat.
    Minted {
        ring: usize,
        to: ViewMember,
    },
}

pub struct Member {
    pub rings: Rings,
    /// The messages that it picks are kept back until `release`.
    pub withhold: fn(&Message) -> bool,
    pub sent: usize,
    withheld: Vec<(Peer, Message)>,
    queue: VecDeque<(Peer, Message)>,
    arrived: [(Epoch, u64); 2],
    passed: [(Epoch, u64); 2],
    charters: [Vec<u8>; 2],
    /// A member that quits passes the token and forgets its view in one step.
    last_views: [Arc<View>; 2],
}

impl Member {
    fn note(&self, sighting: Sighting) {
        SIGHTINGS.with_borrow_mut(|all| all.push_back((index_of(self.rings.cx.me.uuid), sighting)));
    }

    /// Returns how many messages were kept back.
    pub fn release(&mut self) -> usize {
        let count = self.withheld.len();
        self.withhold = |_| false;
        self.queue.extend(self.withheld.drain(..));
        count
    }

    pub fn seat(&self) -> ViewMember {
        let (peer, run) = self.rings.me();
        ViewMember { peer, run, session: self.rings.cx.lease.session().unwrap_or(u64::MAX) }
    }

    fn watch_charter(&mut self, ring: usize, election: &Election) {
        let entry = self.rings.coordinator.as_ref().and_then(|_| election.read(NAMES[ring]));
        if let Some(entry) = entry.filter(|entry| self.charters[ring] != *entry) {
            self.charters[ring] = entry.to_vec();
            let RingRecord { view, .. } = record::load(election, NAMES[ring]).unwrap_or_default();
            if let Some(&to) = view.member(view.first) {
                self.note(Sighting::Minted { ring, to });
            }
        }
    }

    fn watch_arrival(&mut self, ring: usize) {
        let Some(station) = self.rings.members.get(ring) else { return };
        if let Some(view) = &station.view {
            self.last_views[ring].clone_from(view);
        }
        let passing = station.passing.as_ref();
        if let Some(held) =
            passing.map(|passing| (passing.epoch(), passing.held)).filter(|held| held.1 > 0)
            && std::mem::replace(&mut self.arrived[ring], held) != held
        {
            self.note(Sighting::Arrived { ring });
        }
    }

    fn watch_message(&mut self, message: &Message) -> Option<()> {
        let Message::ToMember(name, ToMember::Token(token)) = message else { return None };
        let (ring, hop) = (NAMES.iter().position(|known| **name == **known)?, token.hop);
        let store = &self.rings.members.get(ring)?.local;
        let is_own = store.last_hop == Some(hop) && !store.held_last;
        if is_own && self.passed[ring] < (hop.epoch, hop.number) {
            self.passed[ring] = (hop.epoch, hop.number);
            let view = &self.last_views[ring];
            let (requests, size) = (token.requests.keys().copied().collect(), view.members.len());
            self.note(Sighting::Passed { ring, hop, requests, size, to: *view.member(hop.to)? });
        }
        None
    }
}

impl Layer for Member {
    type Message = (u64, Message);

    fn start(cx: &mut Context, election: &Election) -> Member {
        let mut rings = Rings::new(cx.me, cx.rng.random(), election);
        rings.cx.headroom = HEADROOM.get();
        let member = Member {
            rings,
            withhold: |_| false,
            sent: 0,
            withheld: Vec::new(),
            queue: VecDeque::new(),
            arrived: Default::default(),
            passed: Default::default(),
            charters: Default::default(),
            last_views: Default::default(),
        };
        member.note(Sighting::Started);
        member
    }

    fn handle_message(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        from: Peer,
        (run, message): (u64, Message),
    ) {
        self.rings.handle(cx.now, election, (from, run), message);
    }

    fn after_input(&mut self, cx: &mut Context, election: &mut Election) {
        self.rings.settle(cx.now, election);
        (0..NAMES.len()).for_each(|ring| self.watch_arrival(ring));
        while let Some(outcome) = self.rings.poll() {
            let jump = |ring: usize| self.rings.members.get(ring)?.view.as_ref()?.jump;
            self.note(Sighting::Outcome(outcome, self.seat(), [jump(0), jump(1)]));
        }
        (0..NAMES.len()).for_each(|ring| self.watch_charter(ring, election));
        for (to, message) in std::mem::take(self.rings.outbox()) {
            self.watch_message(&message);
            self.sent += 1;
            if (self.withhold)(&message) {
                self.withheld.push((to, message));
            } else {
                self.queue.push_back((to, message));
            }
        }
    }

    fn poll_message(&mut self) -> Option<(To, Self::Message)> {
        let (to, message) = self.queue.pop_front()?;
        Some((To::Peer(to), (self.rings.cx.run, message)))
    }

    fn deadline(&self) -> Time {
        self.rings.deadline()
    }
}
