//! Finds silent members.
//!
//! An unanswered probe is repeated, also through proxies. A miss counts only while somebody's acks
//! reach us, so a sick observer accuses nobody.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::compose::Filling;
use super::{Entry, Spread, Swim, Timing};
use crate::Time;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Incarnation, Kind, Status};

/// At four tries per `ack_timeout`, these are Tarantool's two and five timeouts.
const MISSES_TO_SUSPECT: u32 = 8;
const MISSES_TO_BURY: u32 = 20;
/// How many times longer an observer that hears nobody waits before it gives a member up.
const MAX_STRETCH: usize = 8;
const PROXIES: usize = 3;

/// A probe that has not been answered.
pub(super) struct Watch {
    pub incarnation: Incarnation,
    pub addr: SocketAddrV4,
    kind: Kind,
    sent_at: Time,
    is_repeated: bool,
    retry_at: Time,
    tries: u32,
    misses: u32,
}

#[derive(Default)]
pub(super) struct Prober {
    pub watches: BTreeMap<Uuid, Watch>,
    last_ack: Option<(Time, Uuid)>,
    deaf_retries: usize,
}

impl Prober {
    pub fn reschedule(&mut self, now: Time, timing: Timing) {
        for watch in self.watches.values_mut() {
            watch.retry_at = watch.retry_at.min(now + timing.retry(watch.kind));
        }
    }

    pub fn deadline(&self) -> Time {
        self.watches.values().map(|watch| watch.retry_at).fold(Time::NEVER, Time::min)
    }

    pub fn watch_count(&self) -> usize {
        self.watches.len()
    }

    /// 0 while acks arrive, rising to 8 while none does.
    pub fn local_health(&self) -> usize {
        self.deaf_retries.min(MAX_STRETCH)
    }
}

impl Swim {
    /// Pings a live member and waits for its ack.
    pub fn probe(&mut self, io: &mut Io, uuid: Uuid) {
        let is_target = |entry: &&Entry| entry.is_live() && uuid != self.me;
        let Some(entry) = self.table.get(uuid).filter(is_target) else { return };
        let filling = match entry.kind {
            Kind::Native => Filling::Nothing,
            Kind::Stock => Filling::Gossip,
            Kind::Unknown => Filling::Introduction,
        };
        self.ping_member(io, entry, filling);
        self.counters.probes += 1;
        let (incarnation, addr, kind) = (entry.member.incarnation, entry.member.addr, entry.kind);
        let is_outdated = |watch: &Watch| (watch.incarnation, watch.kind) != (incarnation, kind);
        if self.prober.watches.get(&uuid).is_none_or(is_outdated) {
            let watch = Watch {
                incarnation,
                addr,
                kind,
                sent_at: io.now,
                is_repeated: false,
                retry_at: io.now + self.timing.retry(kind),
                tries: 0,
                misses: 0,
            };
            self.prober.watches.insert(uuid, watch);
        }
    }

    /// A probe whose round trip counts from now, even if an earlier one is unanswered.
    pub fn measure(&mut self, io: &mut Io, uuid: Uuid) {
        self.probe(io, uuid);
        if let Some(watch) = self.prober.watches.get_mut(&uuid) {
            watch.sent_at = io.now;
        }
    }

    pub(super) fn handle_ack(&mut self, io: &mut Io, uuid: Uuid, is_direct: bool) {
        (self.prober.last_ack, self.prober.deaf_retries) = (Some((io.now, uuid)), 0);
        self.refusals.forget(uuid);
        self.checks.forget(uuid);
        let Some(watch) = self.prober.watches.remove(&uuid) else { return };
        // Acks carry no sequence number, so only one to a lone ping measures anything.
        let is_sample =
            is_direct && !watch.is_repeated && io.now - watch.sent_at < self.timing.pace();
        if let Some(entry) = self.table.observations(uuid).filter(|_| is_sample) {
            let sample = ((io.now - watch.sent_at).as_micros() as u32).max(1);
            let old = Some(entry.round_trip_micros).filter(|&old| old > 0).unwrap_or(sample);
            entry.round_trip_micros = (3 * old + sample) / 4;
        }
    }

    pub(super) fn was_ever_acked(&self) -> bool {
        self.prober.last_ack.is_some()
    }

    /// Whether a member's silence for `span` says something about that member, and not about us.
    pub(super) fn can_hear(&self, now: Time, span: Duration) -> bool {
        self.bystander_count() == 0 || self.prober.last_ack.is_some_and(|(at, _)| now - at <= span)
    }

    /// The live members besides us and the one in question.
    fn bystander_count(&self) -> usize {
        (self.table.natives().len() + self.table.others().len()).saturating_sub(2)
    }

    pub(super) fn retry_probes(&mut self, io: &mut Io) {
        let due = self.prober.watches.iter().filter(|(_, watch)| watch.retry_at <= io.now);
        for uuid in due.map(|(&uuid, _)| uuid).collect::<Vec<_>>() {
            let Some(mut watch) = self.prober.watches.remove(&uuid) else { continue };
            if self.live_at(uuid, watch.incarnation).is_none() {
                continue;
            }
            let can_hear = self.can_hear(io.now, self.timing.ack_timeout(watch.kind));
            watch.tries += 1;
            // The first witnesses are pinged with the second try.
            watch.misses += u32::from(can_hear || watch.tries <= 2);
            self.prober.deaf_retries += usize::from(!can_hear);
            let stretch = (self.bystander_count() + 1).min(MAX_STRETCH) as u32;
            if watch.misses >= MISSES_TO_BURY {
                self.set_status(io, uuid, Status::Dead, Spread::AsNews);
            } else if watch.tries >= MISSES_TO_BURY * stretch && !can_hear {
                self.set_status(io, uuid, Status::Dead, Spread::No);
            } else if watch.misses >= MISSES_TO_SUSPECT && can_hear {
                self.set_status(io, uuid, Status::Suspected, Spread::AsNews);
            }
            let Some(entry) = self.live_at(uuid, watch.incarnation) else { continue };
            let step = self.timing.retry(watch.kind);
            let round_trip = Duration::from_micros(entry.round_trip_micros.into());
            let may_be_distant = round_trip.is_zero() || round_trip > step / 2;
            let waits_longer = watch.tries == 1 && may_be_distant && step < self.timing.pace();
            watch.is_repeated = !waits_longer;
            match watch.tries {
                // A second ping would double a distant member's traffic, and hide its round trip.
                1 if waits_longer => {}
                // Direct pings would use up the few ICMP errors that the verdict needs.
                _ if self.refusals.is_confirmed(uuid) => {
                    self.ping_by_proxy(io, uuid, entry.accusation().as_slice())
                }
                // One lost packet, or a slow path, is not worth troubling three proxies.
                1 => self.ping_member(io, entry, Filling::Nothing),
                _ => self.ping_all_ways(io, uuid, entry.accusation().as_slice()),
            }
            // Lateness is made up for only in part, so that a pause of ours is not a run of misses.
            watch.retry_at = (watch.retry_at + step).max(io.now + step / 2);
            self.prober.watches.insert(uuid, watch);
        }
    }

    /// Pings a member directly and through proxies, and finds out whether we can hear at all.
    pub(super) fn ping_all_ways(&mut self, io: &mut Io, uuid: Uuid, records: &[Record]) {
        let Some(to) = self.table.get(uuid).map(Entry::destination) else { return };
        self.ping(io, to, records, Filling::Nothing);
        self.ping_by_proxy(io, uuid, records);
    }

    pub(super) fn ping_by_proxy(&mut self, io: &mut Io, uuid: Uuid, records: &[Record]) {
        let Some(to) = self.table.get(uuid).map(Entry::destination) else { return };
        let mut proxies = self.bystanders(io, uuid, PROXIES, false);
        for proxy in &proxies {
            self.ping(io, to.via(Some(proxy.member.addr)), records, Filling::Nothing);
        }
        let proxy_count = proxies.len() as u64;
        let last_ack = self.prober.last_ack;
        let recently = self.timing.retry(Kind::Native).min(self.timing.icmp_interval() / 2);
        if last_ack.is_none_or(|(at, _)| io.now - at > recently) {
            let last_heard = last_ack.and_then(|(_, witness)| self.table.get(witness));
            proxies.extend(last_heard.filter(|entry| entry.is_live() && entry.member.uuid != uuid));
            proxies.iter().for_each(|witness| self.ping_member(io, witness, Filling::Nothing));
        }
        self.counters.indirect_probes += proxy_count;
    }

    /// Up to `count` members, from a random place on, that are in good standing with us.
    pub(super) fn bystanders(
        &self,
        io: &mut Io,
        subject: Uuid,
        count: usize,
        only_natives: bool,
    ) -> Vec<&Entry> {
        let natives = self.table.natives();
        let others = if only_natives { &[] } else { self.table.others() };
        let total = natives.len() + others.len();
        let start = io.rng.random_range(0..total.max(1));
        let at =
            |place: usize| natives.get(place).unwrap_or_else(|| &others[place - natives.len()]);
        let is_overdue = |uuid| self.prober.watches.get(uuid).is_some_and(|watch| watch.tries > 1);
        (0..total)
            .map(|step| at((start + step) % total))
            .filter(|&uuid| ![self.me, subject].contains(uuid) && !is_overdue(uuid))
            .filter_map(|&uuid| self.table.get(uuid).filter(|_| !self.refusals.has(uuid)))
            .filter(|entry| entry.member.status == Status::Alive && entry.kind != Kind::Unknown)
            .take(count)
            .collect()
    }
}
