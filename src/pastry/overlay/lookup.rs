//! Routing a message to the node closest to a key, and waiting for that node's answer.
//!
//! Nodes on the way keep nothing. Each checks the peer that it forwarded to, so when the origin
//! repeats a lost lookup, the route goes round the node that lost it.

use std::collections::BTreeMap;

use super::message::{Contact, MAX_CONTACTS, Message, Purpose, Route};
use super::{Overlay, Step};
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
}

impl Overlay {
    /// Looks for the `count` nodes closest to `key`, until they are found or the caller cancels.
    /// `serial` names the lookup, and should be unlike those of this node's previous run.
    pub fn look_up(&mut self, step: &mut Step, serial: u32, key: Id, count: u8) {
        let retry_at = step.now + self.timing.retry;
        self.lookups.pending.insert(serial, Lookup { key, count, retry_at });
        self.lookups.retry_at = Some(retry_at.min(self.lookups.deadline()));
        let purpose = Purpose::Lookup { serial, count };
        self.route(step, Route { key, origin: self.me, hops: 0, purpose });
    }

    pub fn cancel_lookup(&mut self, serial: u32) {
        self.lookups.pending.remove(&serial);
    }

    pub(in crate::pastry) fn poll_found(&mut self) -> Option<Found> {
        self.lookups.found.pop()
    }

    pub(super) fn retry_lookups(&mut self, step: &mut Step) {
        if self.lookups.deadline() <= step.now {
            let due = self.lookups.pending.iter().filter(|(_, lookup)| lookup.retry_at <= step.now);
            for (serial, key, count) in Vec::from_iter(due.map(|(&n, l)| (n, l.key, l.count))) {
                self.look_up(step, serial, key, count);
            }
            self.lookups.retry_at = self.lookups.pending.values().map(|l| l.retry_at).min();
        }
    }

    pub(super) fn handle_route(&mut self, step: &mut Step, from: Contact, mut route: Route) {
        if route.origin.id == from.id {
            route.origin = from;
        }
        if !self.is_member {
            step.send(from, Message::Bye);
        }
        self.route(step, route);
    }

    fn route(&mut self, step: &mut Step, route: Route) {
        let is_join = route.purpose == Purpose::Join;
        let next = match self.is_member {
            true => self.state.next_hop(route.key, is_join.then_some(route.origin.id)),
            false => step.pick(&self.seeds),
        };
        if is_join && self.is_member && route.origin.id != self.me.id {
            self.assist_join(step, route, next.is_none());
        }
        match (next, route.purpose) {
            (Some(next), _) if route.hops < MAX_HOPS => {
                step.send(next, Message::Route(Route { hops: route.hops + 1, ..route }));
                self.check_peer(step, next.id);
            }
            (None, Purpose::Lookup { serial, count }) if self.is_settled() => {
                let mut next = Vec::from_iter(self.leaves());
                next.sort_by_key(|contact| contact.id.rank_for(route.key));
                next.truncate(usize::from(count).saturating_sub(1).min(MAX_CONTACTS));
                match route.origin.id == self.me.id {
                    true => self.lookups.answer(serial, route.hops, self.me, next),
                    false => step.send(route.origin, Message::Found(serial, route.hops, next)),
                }
            }
            _ => {}
        }
    }
}
