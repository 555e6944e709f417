//! SWIM's probes: direct pings, indirect ones through proxies, and the acks that end them.

use std::net::SocketAddr;

use rand::RngExt;
use uuid::Uuid;

use super::evidence::Evidence;
use super::{Entry, Piggyback, Timing, View};
use crate::base::deadline_map::DeadlineMap;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Incarnation, Kind, Member, Status, Time};

/// SWIM's `k`: the members that relay an indirect probe.
const PROXIES: usize = 3;
/// The round trip is a moving average, to which a new sample contributes one part in so many.
const ROUND_TRIP_SMOOTHING: u32 = 4;

/// A probe that has not been answered.
pub(super) struct PendingProbe {
    pub incarnation: Incarnation,
    pub addr: SocketAddr,
    pub kind: Kind,
    sent_at: Time,
    pub is_repeated: bool,
    pub tries: u32,
    /// The tries that count against the member, because we could hear others.
    pub misses: u32,
}

#[derive(Default)]
pub(super) struct Prober {
    /// Each deadline, here and in `evidence`, is that of the next retry.
    pub pending: DeadlineMap<Uuid, PendingProbe>,
    pub evidence: DeadlineMap<Uuid, Evidence>,
    /// After Lifeguard: 0 while acks arrive, and one more for each retry while none does.
    pub local_health: usize,
    pub indirect_probes: u64,
}

impl Prober {
    pub fn is_probing(&self, uuid: Uuid) -> bool {
        self.pending.get(uuid).is_some()
    }

    /// Brings retries forward after a change of `ack_timeout`.
    pub fn reschedule(&mut self, now: Time, timing: Timing) {
        for (uuid, at, probe) in self.pending.take_expired(Time::NEVER) {
            self.pending.insert(uuid, at.min(now + timing.probe_retry(probe.kind)), probe);
        }
    }

    /// Pings a live member and waits for its ack.
    pub fn probe(&mut self, io: &mut Io, view: &mut View, uuid: Uuid) {
        let is_target = |entry: &&Entry| entry.is_live() && uuid != view.me;
        let Some(entry) = view.table.get(uuid).filter(is_target) else { return };
        let Entry { member: Member { incarnation, addr, .. }, kind, .. } = *entry;
        let piggyback = match kind {
            Kind::Native => Piggyback::Nothing,
            Kind::Stock => Piggyback::AntiEntropy,
            Kind::Unknown => Piggyback::OwnRecord,
        };
        view.ping_member(io, entry, piggyback);
        view.probes_sent += 1;
        if self.pending.get(uuid).is_none_or(|it| (it.incarnation, it.kind) != (incarnation, kind))
        {
            let (sent_at, is_repeated) = (io.now, false);
            let probe =
                PendingProbe { incarnation, addr, kind, sent_at, is_repeated, tries: 0, misses: 0 };
            self.pending.insert(uuid, io.now + view.timing.probe_retry(kind), probe);
        }
    }

    pub fn measure(&mut self, io: &mut Io, view: &mut View, uuid: Uuid) {
        self.probe(io, view, uuid);
        if let Some(probe) = self.pending.get_mut(uuid) {
            probe.sent_at = io.now;
        }
    }

    pub fn handle_ack(&mut self, now: Time, view: &mut View, uuid: Uuid, is_direct: bool) {
        (view.last_ack, self.local_health) = (Some((now, uuid)), 0);
        self.evidence.remove(uuid);
        let Some(probe) = self.pending.remove(uuid) else { return };
        // Karn's rule: acks carry no sequence number, so a repeated ping measures nothing.
        let elapsed = now - probe.sent_at;
        let is_sample = is_direct && !probe.is_repeated && elapsed < view.timing.gossip_period();
        if let Some(entry) = view.table.local_fields(uuid).filter(|_| is_sample) {
            let sample = (elapsed.as_micros() as u32).max(1);
            let old = Some(entry.round_trip_micros).filter(|&old| old > 0).unwrap_or(sample);
            entry.round_trip_micros =
                (old * (ROUND_TRIP_SMOOTHING - 1) + sample) / ROUND_TRIP_SMOOTHING;
        }
    }

    /// Pings a member directly and through proxies.
    pub fn ping_all_ways(&mut self, io: &mut Io, view: &View, uuid: Uuid, records: &[Record]) {
        let Some(to) = view.table.get(uuid).map(Entry::destination) else { return };
        view.ping(io, to, records, Piggyback::Nothing);
        self.ping_indirectly(io, view, uuid, records);
    }

    /// Pings a member through proxies. Without a recent ack it also pings the proxies themselves,
    /// to tell the member's failure from our own.
    pub fn ping_indirectly(&mut self, io: &mut Io, view: &View, uuid: Uuid, records: &[Record]) {
        let Some(to) = view.table.get(uuid).map(Entry::destination) else { return };
        let mut peers = self.random_peers(io, view, uuid, PROXIES, false);
        for proxy in &peers {
            view.ping(io, to.via(Some(proxy.member.addr)), records, Piggyback::Nothing);
        }
        self.indirect_probes += peers.len() as u64;
        if view.last_ack.is_none_or(|(at, _)| io.now - at > view.timing.health_check_interval()) {
            let last_heard = view.last_ack.and_then(|(_, peer)| view.table.get(peer));
            peers.extend(last_heard.filter(|entry| entry.is_live() && entry.member.uuid != uuid));
            peers.iter().for_each(|peer| view.ping_member(io, peer, Piggyback::Nothing));
        }
    }

    /// Up to `count` members other than `except`, from a random place on, that show no sign of failure
    /// and can relay between us and `except`.
    pub fn random_peers<'a>(
        &self,
        io: &mut Io,
        view: &'a View,
        except: Uuid,
        count: usize,
        only_natives: bool,
    ) -> Vec<&'a Entry> {
        let natives = view.table.natives();
        let others = if only_natives { &[] } else { view.table.others() };
        let total = natives.len() + others.len();
        let start = io.rng.random_range(0..total.max(1));
        let at =
            |place: usize| natives.get(place).unwrap_or_else(|| &others[place - natives.len()]);
        let is_overdue = |uuid| self.pending.get(uuid).is_some_and(|probe| probe.tries > 1);
        let (own, subject) = (io.me().addr, view.table.get(except).filter(|_| except != view.me));
        let can_relay = |peer: &&Entry| {
            subject.is_none_or(|subject| can_relay(own, peer.member.addr, subject.member.addr))
        };
        (0..total)
            .map(|step| *at((start + step) % total))
            .filter(|&uuid| ![view.me, except].contains(&uuid) && !is_overdue(uuid))
            .filter_map(|uuid| view.table.get(uuid).filter(|entry| self.seems_healthy(entry)))
            .filter(can_relay)
            .take(count)
            .collect()
    }

    /// Whether a member has been heard from, is not suspected, and has drawn no ICMP error.
    pub fn seems_healthy(&self, entry: &Entry) -> bool {
        entry.member.status == Status::Alive
            && entry.kind != Kind::Unknown
            && self.evidence.get(entry.member.uuid).is_none()
    }
}

/// Whether `peer` lists both ends, and reaches them without putting an IPv6 address on IPv4.
fn can_relay(from: SocketAddr, peer: SocketAddr, to: SocketAddr) -> bool {
    match peer.is_ipv6() {
        true => from.is_ipv6() || to.is_ipv6(),
        false => from.is_ipv6() == to.is_ipv6(),
    }
}
