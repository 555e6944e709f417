//! A node's Pastry state: the leaf set, the routing table and the neighbourhood set.
//!
//! The three overlap, so each peer is stored once, in circle order from the node itself. The leaf
//! set is then the two ends of the list, and the candidates for a table cell are adjacent in it.
//! A peer that belongs to none of the three is forgotten.

use std::cmp::Reverse;

use super::message::{Contact, Part};
use crate::Time;
use crate::pastry::id::{Id, IdRange, WHOLE_CIRCLE};

/// Half of the leaf set.
pub(super) const LEAVES_PER_SIDE: usize = 16;
const NEIGHBOURS: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Peer {
    pub contact: Contact,
    pub heard_at: Time,
    pub round_trip_micros: u32,
    /// It has missed a ping, so routes avoid it where they have a choice.
    pub is_late: bool,
    in_table: bool,
    is_neighbour: bool,
}

pub(super) struct State {
    me: Id,
    peers: Vec<Peer>,
}

impl State {
    pub fn new(me: Id) -> State {
        State { me, peers: Vec::new() }
    }

    pub fn peers(&self) -> &[Peer] {
        &self.peers
    }

    pub fn get(&self, id: Id) -> Option<&Peer> {
        self.position(id).ok().map(|at| &self.peers[at])
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut Peer> {
        self.position(id).ok().map(|at| &mut self.peers[at])
    }

    fn position(&self, id: Id) -> Result<usize, usize> {
        let offset = self.me.upward_to(id);
        self.peers.binary_search_by_key(&offset, |peer| self.me.upward_to(peer.contact.id))
    }

    /// The leaves above this node and those below it, in circle order.
    pub fn leaf_sides(&self) -> (&[Peer], &[Peer]) {
        let (above, rest) = self.peers.split_at(self.peers.len().min(LEAVES_PER_SIDE));
        (above, &rest[rest.len().saturating_sub(LEAVES_PER_SIDE)..])
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Peer> {
        let (above, below) = self.leaf_sides();
        above.iter().chain(below)
    }

    /// The next node below and the next above.
    pub fn adjacent(&self) -> Option<[Contact; 2]> {
        Some([self.peers.last()?.contact, self.peers.first()?.contact])
    }

    /// The farthest leaf on each side that still answers, other than `except`.
    pub fn outer_leaves(&self, except: Id) -> [Option<Contact>; 2] {
        let (above, below) = self.leaf_sides();
        let answers = |peer: &&Peer| !peer.is_late && peer.contact.id != except;
        [below.iter().find(answers), above.iter().rfind(answers)].map(|peer| Some(peer?.contact))
    }

    /// The first `count` peers going round the circle towards the peer `id`.
    pub fn closest_on_side_of(&self, id: Id, count: usize) -> Vec<Id> {
        let ids = self.peers.iter().map(|peer| peer.contact.id);
        match self.position(id).is_ok_and(|at| at < self.peers.len() / 2) {
            true => ids.take(count).collect(),
            false => ids.rev().take(count).collect(),
        }
    }

    /// The lowest leaf and the highest, unless the leaf set goes all the way round.
    fn leaf_bounds(&self) -> Option<(Id, Id)> {
        let (above, below) = self.leaf_sides();
        (below.len() == LEAVES_PER_SIDE)
            .then(|| (below[0].contact.id, above[LEAVES_PER_SIDE - 1].contact.id))
    }

    /// Whether `id` lies within the leaf set, so that a node there is or would be a leaf.
    pub fn covers(&self, id: Id) -> bool {
        self.leaf_bounds().is_none_or(|(low, high)| low.upward_to(id) <= low.upward_to(high))
    }

    /// The number of nodes in the overlay, judging by how close together the leaves are.
    pub fn estimated_size(&self) -> u128 {
        self.leaf_bounds().map_or(self.peers.len() as u128 + 1, |(low, high)| {
            u128::MAX / (low.upward_to(high) / (2 * LEAVES_PER_SIDE as u128)).max(1)
        })
    }

    pub fn ranges(&self) -> Vec<IdRange> {
        match self.adjacent() {
            Some([below, above]) => self.me.cell(below.id, above.id).collect(),
            None => vec![WHOLE_CIRCLE],
        }
    }

    /// The row of the routing table in which `id` belongs.
    pub fn row_of(&self, id: Id) -> u8 {
        self.me.shared_digits(id)
    }

    pub fn part(&self, part: Part) -> Vec<Contact> {
        let select = |belongs: &dyn Fn(&Peer) -> bool| {
            self.peers.iter().filter(|peer| belongs(peer)).map(|peer| peer.contact).collect()
        };
        match part {
            Part::Leaves => self.leaves().map(|peer| peer.contact).collect(),
            Part::Row(row) => select(&|peer| peer.in_table && self.row_of(peer.contact.id) == row),
            Part::Near => select(&|peer| peer.is_neighbour),
        }
    }

    /// The `count` peers with the shortest round trips among those in `row` or a later one.
    pub fn nearest_from_row(&self, row: u8, count: usize) -> Vec<Contact> {
        let fits = |peer: &&Peer| !peer.is_late && self.row_of(peer.contact.id) >= row;
        let mut peers: Vec<_> = self.peers.iter().filter(fits).collect();
        peers.sort_by_key(|peer| peer.round_trip_micros);
        peers.iter().take(count).map(|peer| peer.contact).collect()
    }

    /// Whether a node with this id is unknown, and would be kept however far away it is.
    pub fn lacks(&self, id: Id) -> bool {
        let Err(at) = self.position(id) else { return false };
        let around = &self.peers[at.saturating_sub(1)..self.peers.len().min(at + 1)];
        self.covers(id) || !around.iter().any(|peer| same_cell(self.me, peer.contact.id, id))
    }

    /// Records a measured round trip, and returns whether the node thereby became a leaf.
    pub fn measured(&mut self, contact: Contact, round_trip_micros: u32, now: Time) -> bool {
        match self.position(contact.id) {
            Ok(at) => {
                let peer = &mut self.peers[at];
                let smoothed =
                    (7 * u64::from(peer.round_trip_micros) + u64::from(round_trip_micros)) / 8;
                *peer =
                    Peer { contact, round_trip_micros: smoothed as u32, is_late: false, ..*peer };
                false
            }
            Err(at) => {
                let is_leaf = self.covers(contact.id);
                let (is_late, in_table, is_neighbour) = (false, false, false);
                let peer = Peer {
                    contact,
                    heard_at: now,
                    round_trip_micros,
                    is_late,
                    in_table,
                    is_neighbour,
                };
                if self.peers.len() == self.peers.capacity() {
                    self.peers.reserve_exact(LEAVES_PER_SIDE);
                }
                self.peers.insert(at, peer);
                self.assign_roles();
                is_leaf
            }
        }
    }

    pub fn remove(&mut self, id: Id) -> Option<Peer> {
        let peer = self.peers.remove(self.position(id).ok()?);
        self.assign_roles();
        Some(peer)
    }

    /// Gives each table cell to its nearest candidate and forgets the peers left without a role.
    fn assign_roles(&mut self) {
        let me = self.me;
        for cell in self.peers.chunk_by_mut(|a, b| same_cell(me, a.contact.id, b.contact.id)) {
            cell.iter_mut().for_each(|peer| peer.in_table = false);
            if let Some(nearest) = cell.iter_mut().min_by_key(|peer| peer.round_trip_micros) {
                nearest.in_table = true;
            }
        }
        let mut nearest: Vec<_> =
            self.peers.iter().map(|p| p.round_trip_micros).zip(0u32..).collect();
        let beyond =
            (nearest.len() > NEIGHBOURS).then(|| *nearest.select_nth_unstable(NEIGHBOURS).1);
        let inner = LEAVES_PER_SIDE..self.peers.len().saturating_sub(LEAVES_PER_SIDE);
        let mut positions = 0..;
        self.peers.retain_mut(|peer| {
            let at = positions.next().unwrap_or_default();
            peer.is_neighbour = beyond.is_none_or(|first| (peer.round_trip_micros, at) < first);
            peer.in_table || peer.is_neighbour || !inner.contains(&(at as usize))
        });
    }

    /// Where a message for `key` goes next; nowhere if this node is the closest. A joiner may be
    /// known from its previous run, so its own request must leave it out.
    pub fn next_hop(&self, key: Id, except: Option<Id>) -> Option<Contact> {
        let peers = || self.peers.iter().filter(|peer| Some(peer.contact.id) != except);
        // Even a late leaf keeps its keys, until it is given up.
        let closest = peers().min_by_key(|peer| peer.contact.id.rank_for(key));
        let closest =
            closest.filter(|peer| peer.contact.id.rank_for(key) < self.me.rank_for(key))?;
        let Some((low, high)) = self.leaf_bounds().filter(|_| !self.covers(key)) else {
            return Some(closest.contact);
        };

        // Each hop lengthens the shared prefix or, failing that, gets closer, so no route loops.
        let progress = |id: Id| (id.shared_digits(key), Reverse(id.rank_for(key)));
        let onward = || {
            peers().filter(|peer| !peer.is_late && progress(peer.contact.id) > progress(self.me))
        };
        // Any node this close to the key should have the owner as a leaf, so take the nearest.
        let reach = low.upward_to(high) / 3;
        let last_but_one = onward()
            .filter(|peer| peer.contact.id.distance(key) < reach)
            .min_by_key(|peer| peer.round_trip_micros);
        let by_prefix = || {
            onward()
                .filter(|peer| peer.contact.id.shared_digits(key) > self.row_of(key))
                .max_by_key(|p| (p.contact.id.shared_digits(key), Reverse(p.round_trip_micros)))
        };
        let any_closer = || onward().max_by_key(|peer| progress(peer.contact.id));
        Some(last_but_one.or_else(by_prefix).or_else(any_closer).unwrap_or(closest).contact)
    }
}

/// Whether `a` and `b` compete for one cell of `me`'s routing table.
fn same_cell(me: Id, a: Id, b: Id) -> bool {
    a.shared_digits(b) > me.shared_digits(a)
}
