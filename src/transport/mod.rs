//! Turns bodies and messages into datagrams and back: routing, the trailer, the codec.
//!
//! Whatever leaves over IPv4 is a valid stock packet within the stock size limits, and whatever leaves
//! over IPv6 fits its minimum MTU. Only the link's packets may be larger, where it has tried the
//! path. Whatever comes up has been read whole, and with a key its trailer is authentic and has not
//! been seen before.

mod clients;
mod cluster;
mod contacts;
mod destination;
mod direct;
mod dual_stack;
mod fragments;
mod io;
mod outbox;
mod paths;
mod receive;
mod replay;
#[cfg(test)]
mod tests;
mod traffic;

use std::net::SocketAddr;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use twox_hash::XxHash3_64;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use cluster::ClusterName;
use contacts::Contacts;
pub(crate) use destination::Destination;
use dual_stack::{DUMMY_SOURCE, Ipv6Sources, Solicitation};
#[cfg(any(test, fuzzing))]
pub(crate) use fragments::FRAGMENT_MAGIC;
use fragments::Reassembly;
pub(crate) use fragments::{FRAGMENT_HEADER_SIZE, MAX_FRAGMENTS};
pub(crate) use io::Io;
pub use outbox::Outbox;
pub(crate) use outbox::Run;
use paths::Paths;
pub(crate) use paths::is_client_address;
pub(crate) use receive::{Arrival, Packet};
use replay::ReplayGuard;
pub(crate) use traffic::{DropReason, Traffic};

use crate::Time;
use crate::base::address;
use crate::base::member::Peer;
use crate::crypto::Nonces;
use crate::limits::{MAX_IPV6_PACKET_SIZE, MAX_PACKET_SIZE};
use crate::wire::trailer::{self, Layer, Options, REVISION, Trailer};
use crate::wire::{BodyWriter, IPV6_EXTRA, MAX_META_SIZE, MAX_ROUTED_BODY, Meta, Route};
use crate::{Codec, Keyring, Mode, Stats};

/// The longest packet but the link's: a full one whose route and record have IPv6 addresses.
const MAX_FRAGMENTED_SIZE: usize = MAX_PACKET_SIZE + 4 * IPV6_EXTRA;

pub(crate) struct Transport {
    me: Peer,
    /// The family of our address or, on a client, of its socket.
    is_ipv6: bool,
    /// Whether the socket serves the other family too.
    pub is_dual_stack: bool,
    ipv6_sources: Ipv6Sources,
    reassembly: Reassembly,
    /// How many packets have been split.
    splits: u32,
    pub cluster_name: ClusterName,
    max_packet_size: usize,
    keyring: Keyring,
    nonces: Nonces,
    replay: ReplayGuard,
    paths: Paths,
    clients_refused: u64,
    /// `Some` on a client.
    contacts: Option<Box<Contacts>>,
    plaintext: Vec<u8>,
    /// A packet that is about to be split.
    ciphertext: Vec<u8>,
    is_closed: bool,
    pub outbox: Outbox,
    pub traffic: Traffic,
}

impl Transport {
    pub fn new(uuid: Uuid, addr: SocketAddr, rng: &mut StdRng) -> Transport {
        let (boot, nonces, mut secrets) = (rng.random(), Nonces::new(rng), StdRng::from_rng(rng));
        Transport {
            me: Peer { uuid, addr, boot },
            is_ipv6: addr.is_ipv6(),
            is_dual_stack: false,
            ipv6_sources: Ipv6Sources::default(),
            reassembly: Reassembly::default(),
            splits: 0,
            cluster_name: ClusterName::default(),
            max_packet_size: MAX_PACKET_SIZE,
            keyring: Keyring::default(),
            nonces,
            paths: Paths::new(&mut secrets),
            replay: ReplayGuard::new(secrets),
            clients_refused: 0,
            contacts: None,
            plaintext: Vec::new(),
            ciphertext: Vec::new(),
            is_closed: false,
            outbox: Outbox::default(),
            traffic: Traffic::default(),
        }
    }

    pub fn reseed(&mut self, rng: &mut StdRng) {
        self.me.boot = rng.random();
        self.nonces = Nonces::new(rng);
        self.replay = ReplayGuard::new(StdRng::from_rng(rng));
        if let Some(contacts) = &mut self.contacts {
            **contacts = Contacts::new(StdRng::from_rng(rng));
        }
        self.outbox.clear();
    }

    /// Stops sending. Datagrams that are already queued still leave.
    pub fn close(&mut self) {
        self.close_paths(self.contacts.iter().flat_map(|contacts| contacts.iter()).collect());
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
        if !is_client_address(addr) {
            self.is_ipv6 = addr.is_ipv6();
        }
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
        self.is_dual_stack || addr.is_ipv6() == self.is_ipv6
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

    pub fn send(&mut self, now: Time, to: Destination, body: &[u8], layer: Layer, message: &[u8]) {
        // `add_member` takes port 0, as Tarantool's does. Nothing can be sent there, and a stock
        // proxy would log an error for each try.
        if to.addr.port() == 0 {
            return;
        }
        if self.me.addr.is_ipv6()
            && to.addr.is_ipv4()
            && to.via.is_none()
            && !is_client_address(to.addr)
        {
            let is_known = self.ipv6_sources.get(to.addr).is_some();
            // A seed may have come back with another IPv6 address, so it is always solicited.
            if !is_known || to.name.is_none() {
                self.solicit(to.addr);
            }
            if !is_known {
                return;
            }
        }
        let mut trailer = self.trailer(to, layer, message);
        if self.has_key() {
            trailer.counter = self.replay.next_counter(to.addr);
            if trailer.counter.is_none() && to.name.is_some() {
                // It goes out all the same, as the start of the handshake: the member may have
                // restarted as a stock one, which answers nothing else.
                trailer.challenge = Some(self.replay.challenge(to.addr));
                self.replay.hold(now, to, body, layer, message);
            }
        }
        self.emit(now, to, body, trailer);
    }

    /// The trailer for a message, as yet without its replay protection.
    fn trailer<'a>(&self, to: Destination, layer: Layer, message: &'a [u8]) -> Trailer<'a> {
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
            layer,
            message,
            revision: REVISION,
            options: Options::default(),
        }
    }

    /// Asks whoever is at an IPv4 address to ping us over IPv6. A stock member reads nothing in it.
    fn solicit(&mut self, to: SocketAddr) {
        let message = Solicitation(self.me.addr).encode();
        let trailer = self.trailer(Destination::anyone(to), Layer::HANDSHAKE, &message);
        let body = BodyWriter::source_only(self.me.uuid);
        let body_at = self.write(DUMMY_SOURCE, None, &body, trailer);
        self.seal(to, body_at);
    }

    fn emit(&mut self, now: Time, mut to: Destination, body: &[u8], mut trailer: Trailer) {
        if is_client_address(to.addr) {
            to.via = self.paths.proxy(to.addr);
            trailer.has_mac |= self.has_key() && to.via.is_some();
        } else if self.is_client() {
            to.via = None;
        }
        let route = to.via.map(|_| Route { origin: self.me.addr, target: to.addr });
        if let Some(hop) = self.next_hop(to.via.unwrap_or(to.addr), route) {
            let body_at = self.write(self.me.addr, route, body, trailer);
            match self.is_client() && !is_client_address(hop) {
                true => self.send_to_member(now, hop, body_at),
                false => self.seal(hop, body_at),
            }
        }
    }

    /// Where a datagram for the member at `addr` goes. No member gets an IPv6 address over IPv4.
    fn next_hop(&mut self, addr: SocketAddr, route: Option<Route>) -> Option<SocketAddr> {
        match addr.is_ipv4()
            && !is_client_address(addr)
            && Meta::new(self.me.addr, route).has_ipv6()
        {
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
        self.plaintext.clear();
        write_packet(
            &mut self.plaintext,
            self.keyring.sending(),
            (source, route),
            body,
            trailer,
            |_| (),
        )
    }

    /// Queues the plaintext, unless it would be cut or would crash a stock proxy.
    fn seal(&mut self, to: SocketAddr, body_at: usize) {
        let size = self.plaintext.len() + self.keyring.sending().overhead();
        let may_be_stock = to.is_ipv4() && !is_client_address(to);
        if size > max_size(may_be_stock)
            || may_be_stock && self.plaintext.len() - body_at > MAX_ROUTED_BODY
        {
            return self.traffic.count_drop(DropReason::Oversized);
        }
        match if is_client_address(to) { self.paths.source(to) } else { Some(to) } {
            Some(to) => self.queue_datagram(to, usize::MAX),
            None => self.traffic.count_drop(DropReason::SendFailed),
        }
    }

    /// Encrypts the plaintext, and queues it unless it is then longer than `limit`.
    fn queue_datagram(&mut self, to: SocketAddr, limit: usize) {
        if self.is_closed || !self.serves(to) {
            return;
        }
        let longest = if to.is_ipv6() { self.max_ipv6_size() } else { MAX_PACKET_SIZE };
        let codec = self.keyring.sending();
        if self.plaintext.len() + codec.overhead() > longest {
            return self.queue_fragments(to, longest.min(self.max_packet_size));
        }
        let size = self.outbox.push(to, |out| codec.seal(&self.plaintext, &mut self.nonces, out));
        if size <= limit { self.traffic.count_sent(size) } else { self.outbox.pop() }
    }

    /// Encrypts the plaintext, and queues it as datagrams of `size` bytes.
    fn queue_fragments(&mut self, to: SocketAddr, size: usize) {
        let (codec, mut packet) = (self.keyring.sending(), &self.plaintext);
        if codec.mode().is_some() {
            self.ciphertext.clear();
            codec.seal(packet, &mut self.nonces, &mut self.ciphertext);
            packet = &self.ciphertext;
        }
        self.splits = self.splits.wrapping_add(1);
        // The boot id keeps a new run's packets apart from the last one's.
        fragments::split(&mut self.outbox, to, (self.splits ^ self.me.boot as u32, packet), size);
        self.traffic.count_sent(packet.len());
    }

    pub fn report(&self, stats: &mut Stats) {
        self.traffic.report(&self.keyring, stats);
        stats.gauge("clients", self.paths.len());
        stats.counter("clients_refused", self.clients_refused);
    }
}

/// Appends a plaintext whose message `rest` completes, and returns where its body starts.
fn write_packet(
    out: &mut Vec<u8>,
    codec: &Codec,
    (source, route): (SocketAddr, Option<Route>),
    body: &[u8],
    trailer: Trailer,
    rest: impl FnOnce(&mut Vec<u8>),
) -> usize {
    Meta::write(source, route, out);
    let body_at = out.len();
    out.extend_from_slice(body);
    trailer.write(out, rest);
    let origin = address_bytes(source);
    match trailer.has_mac.then(|| codec.mac([&origin, &out[body_at..]])).flatten() {
        Some(mac) => out.extend(mac.to_be_bytes()),
        None => out.extend(checksum(origin, &out[body_at..])),
    }
    body_at
}

/// What [`Transport::room`] would be with these settings.
pub(crate) fn room(max_packet_size: usize, keyring: &Keyring) -> usize {
    let after_meta = max_packet_size - keyring.sending().overhead() - MAX_META_SIZE;
    after_meta.min(MAX_ROUTED_BODY) - trailer::MAX_OVERHEAD
}

/// The longest packet that is exchanged with a peer. A member on IPv4 may be stock.
fn max_size(may_be_stock: bool) -> usize {
    if may_be_stock { MAX_PACKET_SIZE } else { MAX_FRAGMENTED_SIZE }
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
    (XxHash3_64::oneshot_with_seed(u64::from_be_bytes(origin), covered) as u32).to_be_bytes()
}
