//! Finds a key's owners, in the ownership table or in the overlay, and handles the datagrams of both.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hashlink::LruCache;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::claims::{Claim, Claims};
use super::overlay::{self, Contact, Overlay, Step};
use super::{Found, Id, IdRange, LAYER, Owner, Ownership};
use crate::Stats;
use crate::Time;
use crate::base::member::Peer;
use crate::transport::Io;
use crate::wire::codec;

/// How many owners named by the overlay stay callable by their UUIDs.
const MAX_RECENT_OWNERS: usize = 4096;
/// How long a new router waits for a seed before it takes itself to be alone.
const SEED_WAIT: Duration = Duration::from_millis(1500);

#[derive(Serialize, Deserialize)]
enum Datagram {
    Claim(Claim),
    #[serde(rename = "O")]
    Overlay(overlay::Message),
}

pub(crate) enum Directory {
    Table(Box<TableDirectory>),
    Overlay(Box<OverlayDirectory>),
}

pub(crate) struct TableDirectory {
    pub claims: Claims,
    /// Whether the table has been complete once since the router was opened. Until then it would
    /// give this member every key.
    is_ready: bool,
    /// Until when the member table is expected to fill.
    awaits_seed_until: Option<Time>,
    lookups: BTreeMap<u32, (Id, usize)>,
}

pub(crate) struct OverlayDirectory {
    pub overlay: Overlay,
    recent: LruCache<Uuid, SocketAddr>,
    sends: Vec<(Contact, overlay::Message)>,
}

impl TableDirectory {
    pub fn open(&mut self, io: &Io, points: u16, awaits_seed: bool) {
        self.is_ready = false;
        self.awaits_seed_until = awaits_seed.then_some(io.now + SEED_WAIT);
        self.claims.claim(io.now, Owner::from(io.me()), points);
    }

    pub fn handle_joined(&mut self) {
        self.awaits_seed_until = None;
    }

    /// The table, if it holds all that this member knows.
    fn current(&self) -> Option<&Ownership> {
        (self.is_ready && !self.claims.is_stale()).then(|| &**self.claims.table())
    }

    fn advance(&mut self, io: &mut Io) {
        self.claims.refresh(io.now);
        while let Some((to, claim)) = self.claims.poll_send(io.now) {
            send(io, to, &Datagram::Claim(claim));
        }
        self.claims.rebuild(io.now);
        self.awaits_seed_until.take_if(|until| *until <= io.now);
        self.is_ready |= self.awaits_seed_until.is_none() && self.claims.is_settled();
    }
}

impl OverlayDirectory {
    /// Runs one step of the overlay and sends what it said.
    pub fn step(&mut self, io: &mut Io, action: impl FnOnce(&mut Overlay, &mut Step)) {
        action(
            &mut self.overlay,
            &mut Step { now: io.now, rng: &mut io.rng, sends: &mut self.sends },
        );
        for (to, message) in self.sends.drain(..) {
            send(io, to.into(), &Datagram::Overlay(message));
        }
    }

    /// The address of a peer, or of an owner that a recent lookup named.
    pub fn address_of(&self, uuid: Uuid) -> Option<SocketAddr> {
        self.overlay.address_of(uuid).or_else(|| self.recent.peek(&uuid).copied())
    }
}

impl Directory {
    pub fn new(me: Peer, is_overlay: bool) -> Directory {
        if is_overlay {
            let overlay = Overlay::new(
                Contact::new(me.uuid, me.addr),
                overlay::Timing::new(Duration::ZERO, Duration::ZERO),
            );
            let (recent, sends) = (LruCache::new(MAX_RECENT_OWNERS), Vec::new());
            Directory::Overlay(Box::new(OverlayDirectory { overlay, recent, sends }))
        } else {
            let (claims, lookups) = (Claims::new(me.into()), BTreeMap::new());
            let table =
                TableDirectory { claims, is_ready: false, awaits_seed_until: None, lookups };
            Directory::Table(Box::new(table))
        }
    }

    /// The ownership table, once it is of use. An overlay has none.
    pub fn table(&self) -> Option<&Arc<Ownership>> {
        match self {
            Directory::Table(table) if table.is_ready => Some(table.claims.table()),
            _ => None,
        }
    }

    /// The owner of `key`, if it is known without a lookup.
    pub fn known_owner(&self, me: Peer, key: Id) -> Option<Owner> {
        match self {
            Directory::Table(table) => table.current()?.owner(key).copied(),
            Directory::Overlay(node) => node.overlay.owns(key).then(|| me.into()),
        }
    }

    /// The ids that this member owns.
    pub fn ranges(&self, me: Uuid) -> Vec<IdRange> {
        match self {
            Directory::Table(_) => self.table().map_or(Vec::new(), |table| table.ranges(me)),
            Directory::Overlay(node) => node.overlay.ranges(),
        }
    }

    /// A number that changes whenever the owners that this member knows do. `None` before it knows.
    pub fn revision(&self) -> Option<u64> {
        match self {
            Directory::Table(table) => table.is_ready.then(|| table.claims.revision()),
            Directory::Overlay(node) => node.overlay.revision(),
        }
    }

    pub fn look_up(&mut self, io: &mut Io, serial: u32, key: Id, count: usize) {
        match self {
            Directory::Table(table) => _ = table.lookups.insert(serial, (key, count)),
            Directory::Overlay(node) => {
                let count = count.try_into().unwrap_or(u8::MAX);
                node.step(io, |overlay, step| overlay.look_up(step, serial, key, count));
            }
        }
    }

    pub fn cancel_lookup(&mut self, serial: u32) {
        match self {
            Directory::Table(table) => _ = table.lookups.remove(&serial),
            Directory::Overlay(node) => node.overlay.cancel_lookup(serial),
        }
    }

    pub(super) fn poll_found(&mut self, me: Uuid) -> Option<Found> {
        match self {
            Directory::Table(table) => {
                table.current()?;
                let (serial, (key, count)) = table.lookups.pop_first()?;
                let owners: Vec<_> =
                    table.claims.table().owners(key).take(count).copied().collect();
                let hops = owners.first().is_some_and(|owner| owner.uuid != me).into();
                Some(Found { serial, hops, owners })
            }
            Directory::Overlay(node) => {
                let found = node.overlay.poll_found()?;
                found
                    .owners
                    .iter()
                    .for_each(|owner| _ = node.recent.insert(owner.uuid, owner.addr));
                Some(found)
            }
        }
    }

    /// Tells a member that sent a call here by mistake what this one owns.
    pub fn correct(&mut self, io: &mut Io, sender: Peer) {
        if let Directory::Table(table) = self {
            send(io, sender.into(), &Datagram::Claim(table.claims.reminder()));
        }
    }

    /// Returns whether the datagram could be read, and was meant for this mode.
    pub fn handle_datagram(&mut self, io: &mut Io, from: Peer, bytes: &[u8]) -> bool {
        match (self, codec::decode(bytes)) {
            (Directory::Table(table), Some(Datagram::Claim(claim))) => {
                if let Some(answer) = table.claims.handle(io.now, from, claim) {
                    send(io, from.into(), &Datagram::Claim(answer));
                }
            }
            (Directory::Overlay(node), Some(Datagram::Overlay(message))) => {
                let from = Contact::new(from.uuid, from.addr);
                node.step(io, |overlay, step| overlay.handle_message(step, from, message));
            }
            _ => return false,
        }
        true
    }

    /// Does whatever is due.
    pub fn advance(&mut self, io: &mut Io) {
        match self {
            Directory::Table(table) => table.advance(io),
            Directory::Overlay(node) if node.overlay.deadline() <= io.now => {
                node.step(io, Overlay::handle_timeout);
            }
            Directory::Overlay(_) => {}
        }
    }

    pub fn deadline(&self) -> Time {
        match self {
            Directory::Table(table) => {
                table.claims.deadline().min(table.awaits_seed_until.unwrap_or(Time::NEVER))
            }
            Directory::Overlay(node) => node.overlay.deadline(),
        }
    }

    pub fn report(&self, stats: &mut Stats) {
        match self {
            Directory::Table(table) => {
                stats.gauge("router_owners", table.claims.table().members().len())
            }
            Directory::Overlay(node) => stats.gauge("overlay_peers", node.overlay.peer_count()),
        };
    }
}

fn send(io: &mut Io, to: Owner, datagram: &Datagram) {
    io.send_datagram(to.uuid, to.addr, LAYER, &codec::encode(datagram));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::MIN_PACKET_SIZE;
    use crate::{Algo, Codec, Mode};

    #[test]
    fn the_longest_messages_fit_the_smallest_packet() {
        let addr = "10.1.2.3:65000".parse().unwrap();
        let mut io = Io::new(Time::ZERO, [0; 32], Uuid::max(), addr);
        io.transport.set_max_packet_size(MIN_PACKET_SIZE);
        for mode in [Mode::Cbc, Mode::Gcm] {
            io.transport.set_keyring(Codec::new(Algo::Aes128, mode, &[1; 16]).unwrap().into());
            for message in overlay::Message::longest(Contact::new(Uuid::max(), addr)) {
                let size = codec::encode(&Datagram::Overlay(message)).len();
                assert!(size <= io.message_room(), "{size} bytes");
            }
        }
    }
}
