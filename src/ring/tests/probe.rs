//! All that the simulated hosts and the checker see of the rings' insides.
//!
//! A node calls [`Rings::probe`] before it drains its rings. That notes down what the checker must
//! see, since the process may be gone before the step is over.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::member::Peer;
use crate::election::{Election, Table};
use crate::ring::member::RingMember;
use crate::ring::message::ToMember;
use crate::ring::record::{Entry, RingRecord};
use crate::ring::types::{Hop, MemberIndex, View, ViewMember};
use crate::ring::{Message, Outcome, Rings};
use crate::session::{LeaseKind, Session};
use crate::sim::{Cluster, ELECTION, index_of};
use crate::{Answer, Epoch, Jump, RequestId, RingId, Time};

/// The rings that every member opens first, and the checker watches.
pub const NAMES: [&str; 2] = ["a", "b"];

/// The name of a test's ring.
pub fn name_of(ring: usize) -> String {
    NAMES.get(ring).map_or_else(|| ring.to_string(), |&name| name.into())
}

/// A member's place in a view, which lasts as long as one of its leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership(ViewMember, LeaseKind);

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
    /// A request has ended. With the membership and the last jump in each ring, as they were then.
    Done(RequestId, Option<Answer>, [(Membership, Option<Jump>); 2]),
    Arrived {
        ring: usize,
    },
    Passed {
        ring: usize,
        hop: Hop,
        requests: Vec<MemberIndex>,
        size: usize,
        to: Membership,
    },
    /// A view was written whose token goes to this member.
    Minted {
        ring: usize,
        to: Membership,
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
            .read(Table::Rings, NAMES[ring])
            .filter(|entry| self.records[ring] != *entry)?;
        self.records[ring] = entry.to_vec();
        let RingRecord { view, .. } = RingRecord::decode(entry).ok()?;
        Some(Sighting::Minted { ring, to: Membership(*view.member(view.first)?, view.lease()) })
    }

    fn watch_arrival(&mut self, ring: usize, rings: &Rings) -> Option<Sighting> {
        let member = rings.member(ring)?;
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
        let local = &rings.member(ring)?.local;
        let is_own = local.last_hop == Some(hop) && !local.held_last;
        if !is_own || self.passed[ring] >= (hop.epoch, hop.number) {
            return None;
        }
        self.passed[ring] = (hop.epoch, hop.number);
        let (view, requests) = (&self.last_views[ring], token.requests.keys().copied().collect());
        let (size, to) = (view.members.len(), Membership(*view.member(hop.to)?, view.lease()));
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
                    let states = [0, 1].map(|ring| self.state_in(ring));
                    note(Sighting::Done(*id, result.as_ref().ok().cloned(), states));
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

    fn member(&self, ring: usize) -> Option<&RingMember> {
        self.members.get(self.members.find(NAMES[ring])?).ok()
    }

    fn membership(&self, lease: LeaseKind) -> Membership {
        let ((peer, run), session) = (self.me(), self.cx.leases.session());
        let none = Session { short: u64::MAX, long: u64::MAX, grace_ms: 0 };
        Membership(ViewMember { peer, run, session: session.unwrap_or(none) }, lease)
    }

    fn state_in(&self, ring: usize) -> (Membership, Option<Jump>) {
        let view = self.member(ring).and_then(|member| member.view.as_ref());
        let lease = view.map_or(LeaseKind::Short, |view| view.lease());
        (self.membership(lease), view.and_then(|view| view.jump))
    }
}

pub fn rings(cluster: &Cluster, member: usize) -> Option<&Rings> {
    cluster.try_node(member)?.rings(ELECTION)
}

/// A member's present id for a ring, or one that names no ring.
pub fn ring_id(cluster: &Cluster, member: usize, ring: usize) -> RingId {
    let found = rings(cluster, member).and_then(|rings| match NAMES.get(ring) {
        Some(name) => rings.members.find(name),
        None => rings.members.find(&name_of(ring)),
    });
    found.unwrap_or(RingId::new(ELECTION, 0))
}

/// A running member's membership and last jump in a ring.
pub fn state_in(cluster: &Cluster, member: usize, ring: usize) -> (Membership, Option<Jump>) {
    rings(cluster, member).expect("it runs").state_in(ring)
}

/// How a view that may lock would name a member now, unless it is down.
pub fn locker(cluster: &Cluster, member: usize) -> Option<Membership> {
    rings(cluster, member).map(|rings| rings.membership(LeaseKind::Long))
}

/// Whether the member's process has crashed or its lease has run out.
pub fn is_lost(cluster: &Cluster, &Membership(member, lease): &Membership) -> bool {
    let id = index_of(member.peer.uuid);
    rings(cluster, id).is_none_or(|it| {
        it.me() != (member.peer, member.run)
            || !it.cx.leases.is_current(lease, member.session)
            || !it.cx.leases.is_valid(lease, cluster.time_at(id))
    })
}

/// What `is_held` would answer now, even on a paused member.
pub fn holds(cluster: &Cluster, member: usize, ring: usize, fence: u64) -> bool {
    held_until(cluster, member, ring, fence).is_some()
}

/// The same for `held_for`, as a time on the member's clock.
pub fn held_until(cluster: &Cluster, member: usize, ring: usize, fence: u64) -> Option<Time> {
    let (now, ring) = (cluster.time_at(member), ring_id(cluster, member, ring));
    rings(cluster, member)?.held_until(now, ring, fence)
}

pub fn is_open(cluster: &Cluster, member: usize, ring: usize) -> bool {
    rings(cluster, member).and_then(|rings| rings.member(ring)).is_some_and(|it| it.handles > 0)
}

pub fn is_evicted(cluster: &Cluster, member: usize) -> bool {
    rings(cluster, member).is_some_and(|rings| rings.cx.evicted)
}
