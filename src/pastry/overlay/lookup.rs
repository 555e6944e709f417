//! Routing a message to the node closest to a key, and waiting for that node's answer.
//!
//! Nodes on the way keep nothing. Each checks the peer that it forwarded to, so when the origin
//! repeats a lost lookup, the route goes round the node that lost it.

use std::collections::BTreeMap;

use super::join::Join;
use super::message::{Contact, MAX_CONTACTS, Message, Purpose, Route};
use super::peers::Peers;
use super::step::Step;
use crate::Time;
use crate::limits::{MAX_HOPS, MAX_OVERLAY_OWNERS};
use crate::pastry::{Found, Id, Owner};

const _: () = assert!(MAX_OVERLAY_OWNERS <= MAX_CONTACTS + 1);

#[derive(Default)]
pub(super) struct Lookups {
    pending: BTreeMap<u32, Lookup>,
    /// No lookup is due before this.
    retry_at: Option<Time>,
    found: Vec<Found>,
}

struct Lookup {
    key: Id,
    count: u8,
    retry_at: Time,
}

impl Lookups {
    pub fn deadline(&self) -> Time {
        self.retry_at.unwrap_or(Time::NEVER)
    }

    pub fn answer(&mut self, serial: u32, hops: u8, owner: Contact, next: Vec<Contact>) {
        if let Some(lookup) = self.pending.remove(&serial) {
            let owners = [owner]
                .into_iter()
                .chain(next)
                .take(lookup.count.into())
                .map(Owner::from)
                .collect();
            self.found.push(Found { serial, hops, owners });
        }
    }

    /// Looks for the `count` nodes closest to `key`, until they are found or the caller cancels.
    /// `serial` names the lookup, and should be unlike those of this node's previous run.
    pub fn look_up(
        &mut self,
        step: &mut Step,
        peers: &mut Peers,
        join: &Join,
        serial: u32,
        key: Id,
        count: u8,
    ) {
        let retry_at = step.now + peers.timing.retry;
        self.pending.insert(serial, Lookup { key, count, retry_at });
        self.retry_at = Some(retry_at.min(self.deadline()));
        let purpose = Purpose::Lookup { serial, count };
        self.route(step, peers, join, Route { key, origin: peers.me, hops: 0, purpose });
    }

    pub fn cancel(&mut self, serial: u32) {
        self.pending.remove(&serial);
    }

    pub fn poll_found(&mut self) -> Option<Found> {
        self.found.pop()
    }

    pub fn retry(&mut self, step: &mut Step, peers: &mut Peers, join: &Join) {
        if self.deadline() <= step.now {
            let due = self.pending.iter().filter(|(_, lookup)| lookup.retry_at <= step.now);
            for (serial, key, count) in Vec::from_iter(due.map(|(&n, l)| (n, l.key, l.count))) {
                self.look_up(step, peers, join, serial, key, count);
            }
            self.retry_at = self.pending.values().map(|l| l.retry_at).min();
        }
    }

    pub fn handle_route(
        &mut self,
        step: &mut Step,
        peers: &mut Peers,
        join: &Join,
        from: Contact,
        mut route: Route,
    ) {
        if route.origin.id == from.id {
            route.origin = from;
        }
        if !join.is_member {
            step.send(from, Message::Bye);
        }
        self.route(step, peers, join, route);
    }

    fn route(&mut self, step: &mut Step, peers: &mut Peers, join: &Join, route: Route) {
        let is_join = route.purpose == Purpose::Join;
        let next = match join.is_member {
            true => peers.state.next_hop(route.key, is_join.then_some(route.origin.id)),
            false => step.pick(&join.seeds),
        };
        if is_join && join.is_member && route.origin.id != peers.me.id {
            Join::assist(step, peers, route, next.is_none());
        }
        match (next, route.purpose) {
            (Some(next), _) if route.hops < MAX_HOPS => {
                step.send(next, Message::Route(Route { hops: route.hops + 1, ..route }));
                peers.check_peer(step, next.id);
            }
            (None, Purpose::Lookup { serial, count }) if join.is_settled() => {
                let mut next = Vec::from_iter(peers.leaves());
                next.sort_by_key(|contact| contact.id.rank_for(route.key));
                next.truncate(usize::from(count).saturating_sub(1).min(MAX_CONTACTS));
                match route.origin.id == peers.me.id {
                    true => self.answer(serial, route.hops, peers.me, next),
                    false => step.send(route.origin, Message::Found(serial, route.hops, next)),
                }
            }
            _ => {}
        }
    }
}
