//! All that the simulated hosts and the checker see of the rings' insides.
//!
//! A node calls [`Rings::probe`] before it drains its rings. That notes down what the checker must
//! see, since the process may be gone before the step is over.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::member::Peer;
use crate::election::Election;
use crate::ring::message::ToMember;
use crate::ring::record::{self, RingRecord};
use crate::ring::types::{Hop, MemberIndex, View, ViewMember};
use crate::ring::{Message, Outcome, Rings};
use crate::sim::{Cluster, ELECTION, index_of};
use crate::{Answer, Epoch, Jump, RequestId};

/// The rings that every member opens first, and the checker watches.
pub const NAMES: [&str; 2] = ["a", "b"];

thread_local!(pub static PROBE: RefCell<Probe> = RefCell::default());

/// It watches no member until a test gives it some.
#[derive(Default)]
pub struct Probe {
    pub headroom: u64,
    pub members: Vec<Watched>,
    pub sightings: VecDeque<(usize, Sighting)>,
}

#[derive(Debug)]
pub enum Sighting {
    Started,
    /// A request has ended. With the member as it was then, and the last jump of each ring.
    Done(RequestId, Option<Answer>, ViewMember, [Option<Jump>; 2]),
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
    /// A view was written whose token goes to this member.
    Minted {
        ring: usize,
        to: ViewMember,
    },
}

/// One run of one member.
#[derive(Default)]
pub struct Watched {
    /// The messages that it picks are kept back.
    pub withhold: Option<fn(&Message) -> bool>,
    pub withheld: Vec<(Peer, Message)>,
    pub sent: usize,
    run: u64,
    arrived: [(Epoch, u64); 2],
    passed: [(Epoch, u64); 2],
    records: [Vec<u8>; 2],
    /// A member that quits passes the token and forgets its view in one step.
    last_views: [Arc<View>; 2],
}

impl Watched {
    fn watch_record(&mut self, ring: usize, election: &Election) -> Option<Sighting> {
        let entry = election
            .read(crate::election::Table::Rings, NAMES[ring])
            .filter(|entry| self.records[ring] != *entry)?;
        self.records[ring] = entry.to_vec();
        let RingRecord { view, .. } = record::load(election, NAMES[ring]).ok()?;
        Some(Sighting::Minted { ring, to: *view.member(view.first)? })
    }

    fn watch_arrival(&mut self, ring: usize, rings: &Rings) -> Option<Sighting> {
        let member = rings.members.get(ring)?;
        if let Some(view) =
            member.view.as_ref().filter(|it| !Arc::ptr_eq(it, &self.last_views[ring]))
        {
            self.last_views[ring].clone_from(view);
        }
        let held = member.passing.as_ref().map(|passing| (passing.epoch(), passing.held))?;
        let is_new = held.1 > 0 && std::mem::replace(&mut self.arrived[ring], held) != held;
        is_new.then_some(Sighting::Arrived { ring })
    }

    fn watch_message(&mut self, message: &Message, rings: &Rings) -> Option<Sighting> {
        let Message::ToMember(name, ToMember::Token(token)) = message else { return None };
        let (ring, hop) = (NAMES.iter().position(|known| **name == **known)?, token.hop);
        let local = &rings.members.get(ring)?.local;
        let is_own = local.last_hop == Some(hop) && !local.held_last;
        if !is_own || self.passed[ring] >= (hop.epoch, hop.number) {
            return None;
        }
        self.passed[ring] = (hop.epoch, hop.number);
        let (view, requests) = (&self.last_views[ring], token.requests.keys().copied().collect());
        let (size, to) = (view.members.len(), *view.member(hop.to)?);
        Some(Sighting::Passed { ring, hop, requests, size, to })
    }
}

impl Rings {
    pub(crate) fn probe(&mut self, election: &Election) {
        PROBE.with_borrow_mut(|probe| {
            if probe.members.is_empty() {
                return;
            }
            let id = index_of(self.cx.me.uuid);
            let watched = &mut probe.members[id];
            let mut note = |sighting| probe.sightings.push_back((id, sighting));
            if watched.run != self.cx.run {
                *watched = Watched { run: self.cx.run, ..Watched::default() };
                self.cx.headroom = probe.headroom;
                note(Sighting::Started);
            }
            let rings = 0..NAMES.len();
            rings.clone().filter_map(|ring| watched.watch_arrival(ring, self)).for_each(&mut note);
            for outcome in &self.cx.outcomes {
                if let Outcome::Done(id, result) = outcome {
                    let jumps = [0, 1].map(|ring| self.members.get(ring)?.view.as_ref()?.jump);
                    note(Sighting::Done(
                        *id,
                        result.as_ref().ok().cloned(),
                        self.identity(),
                        jumps,
                    ));
                }
            }
            if self.coordinator.is_some() {
                rings.filter_map(|ring| watched.watch_record(ring, election)).for_each(&mut note);
            }
            for (_, message) in &self.cx.outbox {
                watched.watch_message(message, self).into_iter().for_each(&mut note);
                watched.sent += 1;
            }
            if let Some(withhold) = watched.withhold {
                watched.withheld.extend(self.cx.outbox.extract_if(.., |(_, it)| withhold(it)));
            }
        });
    }

    fn identity(&self) -> ViewMember {
        let (peer, run) = self.me();
        ViewMember { peer, run, session: self.cx.lease.session().unwrap_or(u64::MAX) }
    }
}

fn rings(cluster: &Cluster, member: usize) -> Option<&Rings> {
    cluster.try_node(member)?.rings(ELECTION)
}

/// How a view would name a member now, unless it is down.
pub fn identity(cluster: &Cluster, member: usize) -> Option<ViewMember> {
    rings(cluster, member).map(Rings::identity)
}

/// Whether the member's process has crashed or its lease has run out.
pub fn is_lost(cluster: &Cluster, member: &ViewMember) -> bool {
    let id = index_of(member.peer.uuid);
    rings(cluster, id)
        .is_none_or(|it| it.identity() != *member || !it.cx.lease.is_valid(cluster.time_at(id)))
}

/// What `is_held` would answer now, even on a paused member.
pub fn holds(cluster: &Cluster, member: usize, ring: usize, fence: u64) -> bool {
    let rings = rings(cluster, member).filter(|rings| rings.has(ring));
    rings.is_some_and(|rings| rings.held_until(cluster.time_at(member), ring, fence).is_some())
}

pub fn is_open(cluster: &Cluster, member: usize, ring: usize) -> bool {
    rings(cluster, member).is_some_and(|rings| rings.members[ring].handles > 0)
}

pub fn is_evicted(cluster: &Cluster, member: usize) -> bool {
    rings(cluster, member).is_some_and(|rings| rings.cx.evicted)
}
