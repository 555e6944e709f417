//! The checks that a datagram passes before any layer sees it.

use std::borrow::Cow;
use std::net::SocketAddr;

use super::dual_stack::Solicitation;
use super::fragments::Fragment;
use super::paths::is_client_address;
use super::replay::Freshness;
use super::{Destination, DropReason, Transport, address_bytes, checksum, max_size, name_hash};
use crate::Time;
use crate::base::address;
use crate::base::event_queue::{EventQueue, Topic};
use crate::base::member::Peer;
use crate::limits::MAX_PACKET_SIZE;
use crate::wire::trailer::{Layer, Trailer};
use crate::wire::{Body, BodyWriter, Malformed, Meta, Route};
use crate::{Codec, Mode};

/// The messages of the handshake. Its data is in the trailer's counter and challenge.
const HELLO: &[u8] = &[0];
const WELCOME: &[u8] = &[1];
const CONFIRM: &[u8] = &[2];

/// What a datagram turned out to be, if it is of interest to a layer.
pub(crate) enum Arrival<'a> {
    Packet(Packet<'a>),
    /// A ping that cannot be acted on yet: it may be a replay, or come from a named cluster that
    /// refuses unnamed members. Or a solicitation. The ack to a ping of our own settles each.
    Unverified(Destination),
    /// On a client: a member has answered [`Transport::greet`].
    Member(Peer),
}

pub(crate) struct Packet<'a> {
    pub origin: SocketAddr,
    /// The proxy that it came through.
    pub via: Option<SocketAddr>,
    pub body: Body<'a>,
    /// `None` from a stock member.
    pub trailer: Option<Trailer<'a>>,
    /// Whether it names a member other than us.
    pub is_misdirected: bool,
}

impl Packet<'_> {
    /// The sender, if it is native.
    pub fn peer(&self) -> Option<Peer> {
        Some(Peer { uuid: self.body.source, addr: self.origin, boot: self.trailer?.boot })
    }

    /// The way back to the sender.
    pub fn reply_to(&self) -> Destination {
        let name = self.trailer.map(|_| self.body.source);
        Destination { addr: self.origin, via: self.via, name }
    }

    fn cluster(&self) -> Option<u64> {
        self.trailer?.cluster
    }

    fn solicitation(&self) -> Option<Solicitation> {
        let handshake = self.trailer.filter(|trailer| trailer.layer == Layer::HANDSHAKE)?;
        Solicitation::decode(handshake.message)
    }

    fn may_be_large(&self) -> bool {
        self.trailer.is_some_and(|trailer| trailer.layer == Layer::LINK)
    }

    fn is_ping(&self) -> bool {
        self.body.probe.is_some_and(|probe| !probe.is_ack)
    }
}

#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("no codec of ours decrypts it; check that both ends have the same key")]
    Undecryptable,
    #[error("{0}; it may be encrypted, or not a swim packet")]
    Malformed(#[from] Malformed),
    #[error("it is longer than {MAX_PACKET_SIZE} bytes")]
    Oversized,
    #[error("its trailer fails the check")]
    Unauthentic,
    #[error("it belongs to a cluster of another name")]
    OtherCluster,
    #[error("it bears no cluster name")]
    Unnamed,
}

impl Transport {
    /// The packet that a datagram holds or completes. `None` while that lacks fragments.
    #[inline]
    pub fn reassemble<'a>(
        &mut self,
        now: Time,
        sender: SocketAddr,
        datagram: &'a [u8],
    ) -> Option<Cow<'a, [u8]>> {
        match Fragment::read(datagram) {
            Some(fragment) => self.reassembly.add(now, sender, fragment).map(Cow::Owned),
            None => Some(Cow::Borrowed(datagram)),
        }
    }

    fn may_be_stock(&self, sender: SocketAddr) -> bool {
        sender.is_ipv4() && !self.is_client()
    }

    /// `sender` is the UDP source. Only a client is answered there. Answers to members go to the
    /// address in the packet, as in Tarantool.
    pub fn receive<'a>(
        &mut self,
        now: Time,
        sender: SocketAddr,
        datagram: &'a [u8],
        scratch: &'a mut Vec<u8>,
        events: &mut EventQueue,
    ) -> Option<Arrival<'a>> {
        self.traffic.count_received(datagram.len());
        if datagram.is_empty() {
            return None;
        }
        let is_large = datagram.len() > max_size(self.may_be_stock(sender));
        let rejection = match self.read(sender, datagram, is_large, scratch) {
            Ok(None) => return None,
            Ok(Some(packet)) if is_large && !packet.may_be_large() => Rejection::Oversized,
            Err(_) if is_large => Rejection::Oversized,
            Ok(Some(packet)) if self.cluster_name.admit(sender, packet.cluster()) => {
                let hop = packet.via.unwrap_or(packet.origin);
                if self.is_client() || is_client_address(packet.origin) || is_client_address(hop) {
                    return self.receive_client_traffic(now, (sender, datagram.len()), packet);
                }
                if let Some(Solicitation(from)) = packet.solicitation() {
                    return self.handle_solicitation(now, from, events);
                }
                return match self.check_and_note_source(now, sender, packet)? {
                    Arrival::Packet(packet) => Some(self.adopt_name(now, packet, events)),
                    unverified => Some(unverified),
                };
            }
            Ok(Some(packet)) if packet.cluster().is_some() => Rejection::OtherCluster,
            Ok(Some(_)) => Rejection::Unnamed,
            Err(rejection) => rejection,
        };
        let reason = match rejection {
            Rejection::Undecryptable => DropReason::Undecryptable,
            Rejection::Malformed(_) => DropReason::Malformed,
            Rejection::Oversized => DropReason::Oversized,
            Rejection::Unauthentic => DropReason::Unauthentic,
            Rejection::OtherCluster | Rejection::Unnamed => DropReason::OtherCluster,
        };
        if matches!(reason, DropReason::Undecryptable | DropReason::Malformed) {
            self.traffic.count_unreadable(sender);
        }
        self.traffic.count_drop(reason);
        events.log(now, Topic::Packet, format_args!("dropped a packet from {sender}: {rejection}"));
        None
    }

    /// Takes a packet to or from a client. None is for membership, and none names a cluster.
    fn receive_client_traffic<'a>(
        &mut self,
        now: Time,
        source_and_size: (SocketAddr, usize),
        packet: Packet<'a>,
    ) -> Option<Arrival<'a>> {
        let is_valid = packet.body.probe.is_none() && (self.is_client() || packet.via.is_none());
        let native = packet.peer().zip(packet.trailer);
        let Some((from, trailer)) = native.filter(|it| is_valid && it.1.layer != Layer::SWIM)
        else {
            self.traffic.count_drop(DropReason::Misdirected);
            return None;
        };
        if !self.is_client() {
            self.admit_client(now, source_and_size, from, &trailer).then_some(())?;
        } else if trailer.layer == Layer::PATH {
            return self.handle_path_message(now, from, &trailer).then_some(Arrival::Member(from));
        } else if let Some(proxy) = packet.via {
            self.note_proxy(now, from.addr, proxy);
        }
        self.check_freshness(now, packet)
    }

    /// `None` if the packet was for someone else and has been forwarded.
    fn read<'a>(
        &mut self,
        sender: SocketAddr,
        datagram: &'a [u8],
        is_large: bool,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Option<Packet<'a>>, Rejection> {
        let place = self.choose_codec(datagram, scratch)?;
        let codec = &self.keyring.codecs()[place];
        let mode = codec.mode();
        let plaintext = codec.open(datagram, scratch).ok_or(Rejection::Undecryptable)?;
        let (meta, content) = Meta::read(plaintext).map_err(|malformed| match mode {
            Some(_) => Rejection::Undecryptable,
            None => malformed.into(),
        })?;
        if self.may_be_stock(sender) && meta.has_ipv6() {
            return Err(Malformed::WrongType.into());
        }
        if is_large && meta.route.is_some() {
            return Err(Rejection::Oversized);
        }
        self.traffic.opened_by_codec[place] += 1;
        if let Some(route) = meta.route.filter(|route| route.target != self.me.addr) {
            // A route has one proxy. A second would let a packet circle for ever.
            match meta.source == route.origin && self.may_forward(sender, route) {
                true => self.forward(sender, route, content),
                false => self.traffic.count_drop(DropReason::Misdirected),
            }
            return Ok(None);
        }
        let origin = meta.route.map_or(meta.source, |route| route.origin);
        let via = meta.route.map(|_| meta.source);
        let (body, rest) = Body::read(content)?;
        let mut packet = Packet { origin, via, body, trailer: None, is_misdirected: false };
        let Some((trailer, tag)) = Trailer::read(rest)? else {
            // No stock member can send GCM, though one can have sent what a proxy sealed with it.
            // A proxy seals whatever its weakest codec opens, so that lasts only while we have one.
            let is_gcm = |codec: &Codec| codec.mode() == Some(Mode::Gcm);
            let must_be_native = mode == Some(Mode::Gcm)
                && (via.is_none() || self.keyring.codecs().iter().all(is_gcm));
            return if must_be_native { Err(Rejection::Unauthentic) } else { Ok(Some(packet)) };
        };
        let (origin, covered) = (address_bytes(origin), &content[..content.len() - tag.len()]);
        let is_authentic = if let Ok(mac) = tag.try_into().map(u128::from_be_bytes) {
            self.keyring.codecs().iter().any(|codec| codec.mac([&origin, covered]) == Some(mac))
        } else {
            let needs_mac = self.requires_key() && (mode != Some(Mode::Gcm) || via.is_some());
            !needs_mac && tag == checksum(origin, covered)
        };
        if !is_authentic {
            return Err(Rejection::Unauthentic);
        }
        packet.is_misdirected = trailer.target.is_some_and(|name| name != name_hash(self.me.uuid));
        packet.trailer = Some(trailer);
        Ok(Some(packet))
    }

    /// Packets do not say which codec made them, so the one that yields a whole packet wins.
    fn choose_codec(&self, datagram: &[u8], scratch: &mut Vec<u8>) -> Result<usize, Rejection> {
        let opens = |codec: &Codec| {
            let meta = codec.open(datagram, scratch).map(Meta::read);
            matches!(meta, Some(Ok((_, content))) if Body::read(content).is_ok())
        };
        match self.keyring.codecs() {
            [_] => Ok(0),
            codecs => codecs.iter().position(opens).ok_or(Rejection::Undecryptable),
        }
    }

    /// False while plain text is accepted: anyone can then forge, so replays do not matter.
    fn requires_key(&self) -> bool {
        self.keyring.codecs().iter().all(|codec| codec.mode().is_some())
    }

    /// A member forwards a client's packet only from its verified source, and only to a client.
    fn may_forward(&self, sender: SocketAddr, Route { origin, target }: Route) -> bool {
        let is_verified = || self.paths.source(origin) == Some(sender) && is_client_address(target);
        !self.is_client() && (!is_client_address(origin) || is_verified())
    }

    fn forward(&mut self, sender: SocketAddr, route: Route, content: &[u8]) {
        // What came over IPv6 may hold records that a stock member cannot parse.
        let hop = self.next_hop(route.target, Some(route));
        let Some(hop) =
            hop.filter(|&hop| hop.is_ipv6() || is_client_address(hop) || sender.is_ipv4())
        else {
            return self.traffic.count_drop(DropReason::Misdirected);
        };
        self.plaintext.clear();
        Meta::write(self.me.addr, Some(route), &mut self.plaintext);
        let body_at = self.plaintext.len();
        self.plaintext.extend_from_slice(content);
        self.traffic.packets_forwarded += 1;
        self.seal(hop, body_at);
    }

    fn handle_solicitation(
        &mut self,
        now: Time,
        from: SocketAddr,
        log: &mut EventQueue,
    ) -> Option<Arrival<'static>> {
        if self.serves(from) {
            return from.is_ipv6().then_some(Arrival::Unverified(Destination::anyone(from)));
        }
        let advice = address::family_advice(from);
        log.log(now, Topic::Packet, format_args!("cannot answer a member that joins: {advice}"));
        None
    }

    /// Notes the IPv6 source of a dual-stack member. A packet that may be a replay gets its answer
    /// there, but does not replace a known source.
    fn check_and_note_source<'a>(
        &mut self,
        now: Time,
        sender: SocketAddr,
        packet: Packet<'a>,
    ) -> Option<Arrival<'a>> {
        let member = packet.via.unwrap_or(packet.origin);
        let is_dual_stack = self.me.addr.is_ipv6() && sender.is_ipv6() && member.is_ipv4();
        let known = is_dual_stack.then(|| self.ipv6_sources.insert(member, sender)).flatten();
        let arrival = self.check_freshness(now, packet);
        if let Some(known) = known.filter(|_| !matches!(arrival, Some(Arrival::Packet(_)))) {
            self.ipv6_sources.insert(member, known);
        }
        arrival
    }

    fn check_freshness<'a>(&mut self, now: Time, packet: Packet<'a>) -> Option<Arrival<'a>> {
        let Some(trailer) = packet.trailer else { return Some(Arrival::Packet(packet)) };
        let (back, is_handshake) = (packet.reply_to(), trailer.layer == Layer::HANDSHAKE);
        let freshness = trailer.counter.map(|counter| self.replay.accept(back.addr, counter));
        match (&freshness, trailer.challenge) {
            (Some(Freshness::Replayed), _) => {
                self.traffic.count_drop(DropReason::Replayed);
                return None;
            }
            (Some(Freshness::Fresh), Some(challenge)) => {
                self.replay.adopt(back.addr, challenge);
                self.send_held(now, back, &trailer);
            }
            (None, Some(challenge)) => {
                self.send_handshake(now, back, &trailer, Some(challenge), WELCOME)
            }
            (Some(Freshness::Unknown), _) => self.send_handshake(now, back, &trailer, None, HELLO),
            (Some(Freshness::Fresh) | None, None) => {}
        }
        if freshness == Some(Freshness::Fresh) || !self.requires_key() {
            return (!is_handshake).then_some(Arrival::Packet(packet));
        }
        self.traffic.count_drop(DropReason::NotFresh);
        // A sender that sent a challenge repeats its packet after the handshake. Others need a ping.
        let needs_ping = packet.is_ping() && trailer.challenge.is_none() && !packet.is_misdirected;
        needs_ping.then_some(Arrival::Unverified(back))
    }

    /// Has an unnamed node adopt the name on a fresh packet. A first ping is not enough, or a command
    /// sent to the wrong address would name the whole cluster there.
    #[inline]
    fn adopt_name<'a>(
        &mut self,
        now: Time,
        packet: Packet<'a>,
        log: &mut EventQueue,
    ) -> Arrival<'a> {
        if let (None, Some(name), false) = (self.cluster(), packet.cluster(), packet.is_misdirected)
        {
            if packet.is_ping() && packet.trailer.is_some_and(|trailer| trailer.target.is_none()) {
                return Arrival::Unverified(packet.reply_to());
            }
            self.cluster_name.adopt(name);
            let from = packet.origin;
            let line = format_args!("this node has no cluster name, and keeps to that of {from}");
            log.log(now, Topic::Change, line);
        }
        Arrival::Packet(packet)
    }

    /// Answers the packet whose trailer is `theirs`, in the older of the two revisions: revision 1
    /// does not recognise a welcome that has a footer.
    fn send_handshake(
        &mut self,
        now: Time,
        to: Destination,
        theirs: &Trailer,
        counter: Option<u64>,
        message: &[u8],
    ) {
        if self.replay.may_send_handshake(now) {
            let mut trailer = self.trailer(to, Layer::HANDSHAKE, message);
            (trailer.counter, trailer.challenge) = (counter, Some(self.replay.challenge(to.addr)));
            trailer.revision = trailer.revision.min(theirs.revision);
            self.emit(now, to, &BodyWriter::source_only(self.me.uuid), trailer);
        }
    }

    /// A welcome's sender still needs our challenge in a fresh packet: a held one, or a confirm.
    fn send_held(&mut self, now: Time, to: Destination, theirs: &Trailer) {
        let released = self.replay.release(now, to.addr);
        let is_welcome = theirs.layer == Layer::HANDSHAKE && theirs.message.starts_with(WELCOME);
        if is_welcome && released.is_empty() {
            let counter = self.replay.next_counter(to.addr);
            self.send_handshake(now, to, theirs, counter, CONFIRM);
        }
        for held in released {
            let mut trailer = self.trailer(held.to, held.layer, &held.message);
            trailer.counter = self.replay.next_counter(to.addr);
            trailer.challenge = Some(self.replay.challenge(to.addr));
            self.emit(now, held.to, &held.body, trailer);
        }
    }
}
