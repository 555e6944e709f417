//! Turns bodies and messages into datagrams and back: routing, the trailer, the codec.
//!
//! Whatever leaves over IPv4 is a valid stock packet within the stock size limits, and whatever leaves
//! over IPv6 fits its minimum MTU. Whatever comes up has been read whole, and with a key its trailer
//! is authentic and has not been seen before.

mod cluster;
mod destination;
mod dual_stack;
mod fragments;
mod io;
mod outbox;
mod receive;
mod replay;
#[cfg(test)]
mod tests;
mod traffic;

use std::net::SocketAddr;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use cluster::ClusterName;
pub(crate) use destination::Destination;
use dual_stack::{DUMMY_SOURCE, Ipv6Sources, Solicitation};
use fragments::Reassembly;
pub(crate) use io::Io;
pub use outbox::Outbox;
pub(crate) use outbox::Run;
pub(crate) use receive::{Arrival, Packet};
use replay::ReplayGuard;
pub(crate) use traffic::{DropReason, Traffic};

use crate::Time;
use crate::base::address;
use crate::base::member::Peer;
use crate::crypto::Nonces;
use crate::limits::{MAX_IPV6_PACKET_SIZE, MAX_PACKET_SIZE};
use crate::wire::trailer::{self, Channel, Options, REVISION, Trailer};
use crate::wire::{BodyWriter, IPV6_EXTRA, MAX_META_SIZE, MAX_ROUTED_BODY, Meta, Route};
use crate::{Keyring, Mode, Stats};

/// The longest packet in two fragments: a full one whose route and record have IPv6 addresses.
const MAX_FRAGMENTED_SIZE: usize = MAX_PACKET_SIZE + 4 * IPV6_EXTRA;

pub(crate) struct Transport {
    me: Peer,
    /// Whether the socket serves both families, and not only that of our address.
    pub is_dual_stack: bool,
    ipv6_sources: Ipv6Sources,
    reassembly: Reassembly,
    pub cluster_name: ClusterName,
    max_packet_size: usize,
    keyring: Keyring,
    nonces: Nonces,
    replay: ReplayGuard,
    plaintext: Vec<u8>,
    is_closed: bool,
    pub outbox: Outbox,
    pub traffic: Traffic,
}

impl Transport {
    pub fn new(uuid: Uuid, addr: SocketAddr, rng: &mut StdRng) -> Transport {
        Transport {
            me: Peer { uuid, addr, boot: rng.random() },
            is_dual_stack: false,
            ipv6_sources: Ipv6Sources::default(),
            reassembly: Reassembly::default(),
            cluster_name: ClusterName::default(),
            max_packet_size: MAX_PACKET_SIZE,
            keyring: Keyring::default(),
            nonces: Nonces::new(rng),
            replay: ReplayGuard::new(StdRng::from_rng(rng)),
            plaintext: Vec::new(),
            is_closed: false,
            outbox: Outbox::default(),
            traffic: Traffic::default(),
        }
    }

    pub fn reseed(&mut self, rng: &mut StdRng) {
        self.me.boot = rng.random();
        self.nonces = Nonces::new(rng);
        self.replay = ReplayGuard::new(StdRng::from_rng(rng));
        self.outbox.clear();
    }

    /// Stops sending. Datagrams that are already queued still leave.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn me(&self) -> Peer {
        self.me
    }

    pub fn set_identity(&mut self, uuid: Uuid, addr: SocketAddr) {
        if addr != self.me.addr {
            // Peers keep their replay windows by address, so they have none for the new one.
            self.replay.clear();
        }
        self.me = Peer { uuid, addr, ..self.me };
    }

    /// An empty name is no name.
    pub fn set_cluster(&mut self, name: &str) {
        self.cluster_name.set(name);
    }

    /// The hash of the name that was set, or else adopted.
    pub fn cluster(&self) -> Option<u64> {
        self.cluster_name.get()
    }

    pub fn max_packet_size(&self) -> usize {
        self.max_packet_size
    }

    pub fn set_max_packet_size(&mut self, size: usize) {
        self.max_packet_size = size;
    }

    pub fn keyring(&self) -> &Keyring {
        &self.keyring
    }

    pub fn set_keyring(&mut self, keyring: Keyring) {
        self.keyring = keyring;
        self.traffic.forget_codecs();
    }

    pub fn has_key(&self) -> bool {
        self.keyring.sending().mode().is_some()
    }

    /// The bytes that a body and its trailer's message may take together.
    pub fn room(&self) -> usize {
        room(self.max_packet_size, &self.keyring)
    }

    /// As much of that as travels over IPv6 without fragments.
    pub fn ipv6_room(&self) -> usize {
        room(self.max_ipv6_size(), &self.keyring)
    }

    fn max_ipv6_size(&self) -> usize {
        self.max_packet_size.min(MAX_IPV6_PACKET_SIZE)
    }

    /// Whether the socket serves the family of `addr`.
    pub fn serves(&self, addr: SocketAddr) -> bool {
        self.is_dual_stack || addr.is_ipv6() == self.me.addr.is_ipv6()
    }

    /// Whether packets for the member at `addr` travel over IPv6.
    pub fn is_over_ipv6(&self, addr: SocketAddr) -> bool {
        addr.is_ipv6() || self.me.addr.is_ipv6()
    }

    /// The advertised address of the member whose datagrams go to `addr`.
    pub fn member_addr(&self, addr: SocketAddr) -> SocketAddr {
        let dual_stack = self.me.addr.is_ipv6().then(|| self.ipv6_sources.member_at(addr));
        dual_stack.flatten().unwrap_or(addr)
    }

    pub fn send(
        &mut self,
        now: Time,
        to: Destination,
        body: &[u8],
        channel: Channel,
        message: &[u8],
    ) {
        // `add_member` takes port 0, as Tarantool's does. Nothing can be sent there, and a stock
        // proxy would log an error for each try.
        if to.addr.port() == 0 {
            return;
        }
        if self.me.addr.is_ipv6() && to.addr.is_ipv4() && to.via.is_none() {
            let is_known = self.ipv6_sources.get(to.addr).is_some();
            // A seed may have come back with another IPv6 address, so it is always solicited.
            if !is_known || to.name.is_none() {
                self.solicit(to.addr);
            }
            if !is_known {
                return;
            }
        }
        let mut trailer = self.trailer(to, channel, message);
        if self.has_key() {
            trailer.counter = self.replay.next_counter(to.addr);
            if trailer.counter.is_none() && to.name.is_some() {
                // It goes out all the same, as the start of the handshake: the member may have
                // restarted as a stock one, which answers nothing else.
                trailer.challenge = Some(self.replay.challenge(to.addr));
                self.replay.hold(now, to, body, channel, message);
            }
        }
        self.emit(to, body, trailer);
    }

    /// The trailer for a message, as yet without its replay protection.
    fn trailer<'a>(&self, to: Destination, channel: Channel, message: &'a [u8]) -> Trailer<'a> {
        let mode = self.keyring.sending().mode();
        Trailer {
            boot: self.me.boot,
            cluster: self.cluster_name.get(),
            // The nil UUID addresses whichever native member is there.
            target: to.name.filter(|name| !name.is_nil()).map(name_hash),
            counter: None,
            challenge: None,
            // GCM authenticates one hop, which is enough unless a proxy seals the packet anew.
            has_mac: mode.is_some_and(|mode| mode != Mode::Gcm || to.via.is_some()),
            channel,
            message,
            revision: REVISION,
            options: Options::default(),
        }
    }

    /// Asks whoever is at an IPv4 address to ping us over IPv6. A stock member reads nothing in it.
    fn solicit(&mut self, to: SocketAddr) {
        let message = Solicitation(self.me.addr).encode();
        let trailer = self.trailer(Destination::anyone(to), Channel::HANDSHAKE, &message);
        let body = BodyWriter::source_only(self.me.uuid);
        let body_at = self.write(DUMMY_SOURCE, None, &body, trailer);
        self.seal(to, body_at);
    }

    fn emit(&mut self, to: Destination, body: &[u8], trailer: Trailer) {
        let route = to.via.map(|_| Route { origin: self.me.addr, target: to.addr });
        if let Some(hop) = self.next_hop(to.via.unwrap_or(to.addr), route) {
            let body_at = self.write(self.me.addr, route, body, trailer);
            self.seal(hop, body_at);
        }
    }

    /// Where a datagram for the member at `addr` goes. No meta map with an IPv6 address goes over IPv4.
    fn next_hop(&mut self, addr: SocketAddr, route: Option<Route>) -> Option<SocketAddr> {
        match addr.is_ipv4() && Meta::new(self.me.addr, route).has_ipv6() {
            true => self.ipv6_sources.get(addr),
            false => Some(addr),
        }
    }

    /// Makes the plaintext, and returns where its body starts.
    fn write(
        &mut self,
        source: SocketAddr,
        route: Option<Route>,
        body: &[u8],
        trailer: Trailer,
    ) -> usize {
        let (codec, out) = (self.keyring.sending(), &mut self.plaintext);
        out.clear();
        Meta::write(source, route, out);
        let body_at = out.len();
        out.extend_from_slice(body);
        trailer.write(out);
        let origin = address_bytes(source);
        match trailer.has_mac.then(|| codec.mac([&origin, &out[body_at..]])).flatten() {
            Some(mac) => out.extend(mac.to_be_bytes()),
            None => out.extend(checksum(origin, &out[body_at..])),
        }
        body_at
    }

    /// Queues the plaintext, unless it would be cut or would crash a stock proxy.
    fn seal(&mut self, to: SocketAddr, body_at: usize) {
        if self.is_closed || !self.serves(to) {
            return;
        }
        let codec = self.keyring.sending();
        let size = self.plaintext.len() + codec.overhead();
        if size > max_size(to) || to.is_ipv4() && self.plaintext.len() - body_at > MAX_ROUTED_BODY {
            return self.traffic.count_drop(DropReason::Oversized);
        }
        let needs_fragments = to.is_ipv6() && size > self.max_ipv6_size();
        let mut seal = |out: &mut Vec<u8>| codec.seal(&self.plaintext, &mut self.nonces, out);
        let size = if needs_fragments {
            let mut packet = Vec::with_capacity(size);
            seal(&mut packet);
            for fragment in fragments::split(&packet) {
                self.outbox.push(to, |out| out.extend(fragment));
            }
            packet.len()
        } else {
            self.outbox.push(to, seal)
        };
        self.traffic.count_sent(size);
    }

    pub fn report(&self, stats: &mut Stats) {
        self.traffic.report(&self.keyring, stats);
    }
}

/// What [`Transport::room`] would be with these settings.
pub(crate) fn room(max_packet_size: usize, keyring: &Keyring) -> usize {
    let after_meta = max_packet_size - keyring.sending().overhead() - MAX_META_SIZE;
    after_meta.min(MAX_ROUTED_BODY) - trailer::MAX_OVERHEAD
}

/// The longest packet that is exchanged with `addr`.
fn max_size(addr: SocketAddr) -> usize {
    if addr.is_ipv6() { MAX_FRAGMENTED_SIZE } else { MAX_PACKET_SIZE }
}

fn name_hash(uuid: Uuid) -> u32 {
    xxh3_64(uuid.as_bytes()) as u32
}

fn address_bytes(addr: SocketAddr) -> [u8; 8] {
    let number = match addr {
        SocketAddr::V4(addr) => u64::from(addr.ip().to_bits()) << 16 | u64::from(addr.port()),
        SocketAddr::V6(_) => xxh3_64(&address::to_bytes(addr)),
    };
    number.to_be_bytes()
}

fn checksum(origin: [u8; 8], covered: &[u8]) -> [u8; trailer::CHECKSUM_SIZE] {
    (xxh3_64_with_seed(covered, u64::from_be_bytes(origin)) as u32).to_be_bytes()
}
