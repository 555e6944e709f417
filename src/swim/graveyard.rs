//! What is kept of members that died or left: their entries for a while, then tombstones, and a
//! list of the lost, who may only be on the other side of a split.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use hashlink::LruCache;
use rand::RngExt;
use uuid::Uuid;

use super::compose::{self, Filling};
use super::note::Note;
use super::{Entry, Swim};
use crate::Time;
use crate::limits::MAX_MEMBERS;
use crate::transport::Destination;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Kind, Status};

const MAX_TOMBSTONES: usize = MAX_MEMBERS;
const MAX_LOST: usize = 256;
const MAX_BEATS_BETWEEN_SEEKS: u32 = 16;

pub(super) struct Graveyard {
    /// Tarantool's `gc_mode`: whether dead entries are dropped.
    collects: bool,
    drop_at: BTreeMap<Uuid, Time>,
    tombstones: LruCache<Uuid, Record<'static>>,
    /// Newest first.
    lost: VecDeque<(Uuid, Kind)>,
    beats_between_seeks: u32,
    beats_to_seek: u32,
    seek_at: Time,
}

impl Default for Graveyard {
    fn default() -> Graveyard {
        Graveyard {
            collects: true,
            drop_at: BTreeMap::new(),
            tombstones: LruCache::new(MAX_TOMBSTONES),
            lost: VecDeque::new(),
            beats_between_seeks: 1,
            beats_to_seek: 0,
            seek_at: Time::NEVER,
        }
    }
}

impl Graveyard {
    pub fn collects(&self) -> bool {
        self.collects
    }

    pub fn deadline(&self) -> Time {
        self.seek_at
    }

    pub fn tombstone(&self, uuid: Uuid) -> Option<Record<'static>> {
        self.tombstones.peek(&uuid).copied()
    }

    pub fn tombstone_count(&self) -> usize {
        self.tombstones.len()
    }

    pub fn add_tombstone(&mut self, record: &Record) {
        let end = |record: &Record| (record.incarnation, record.status);
        if self.tombstone(record.uuid).is_none_or(|old| end(&old) < end(record)) {
            let bare = Record { payload: None, is_anti_entropy: false, ..*record };
            self.tombstones.insert(record.uuid, bare);
        }
    }

    /// Whether a ping to this dead member should name it, so that no newcomer at its address answers.
    pub fn was_native(&self, uuid: Uuid) -> bool {
        !self.lost.iter().any(|&(lost, kind)| lost == uuid && kind != Kind::Native)
    }

    pub fn forget(&mut self, uuid: Uuid) {
        self.drop_at.remove(&uuid);
        self.tombstones.remove(&uuid);
        self.lost.retain(|&(lost, _)| lost != uuid);
    }
}

impl Swim {
    pub fn set_collects_dead(&mut self, collects: bool) {
        self.graveyard.collects = collects;
    }

    /// `was` is the previous status, with how long it had lasted.
    pub(super) fn track_status(&mut self, io: &Io, entry: &Entry, was: Option<(Status, Duration)>) {
        let (uuid, timing, graveyard) = (entry.member.uuid, self.timing, &mut self.graveyard);
        graveyard.forget(uuid);
        let mut kept = timing.gossip_span(self.table.len());
        if entry.member.status == Status::Dead {
            // Programs that poll the table rely on seeing a dead entry for as long as Tarantool
            // would show it, which is longer after a death that it would have found later.
            let ack_timeout = timing.ack_timeout(Kind::Stock);
            let was_slow = was.is_some_and(|(status, lasted)| {
                status == Status::Suspected && lasted >= ack_timeout * 2
            });
            kept = kept.max(ack_timeout * 2);
            kept += if was_slow { Duration::ZERO } else { timing.pause(Kind::Stock) };
            graveyard.lost.truncate(MAX_LOST - 1);
            graveyard.lost.push_front((uuid, entry.kind));
            (graveyard.beats_between_seeks, graveyard.beats_to_seek) = (2, 1);
        }
        if !entry.is_live() {
            graveyard.drop_at.insert(uuid, io.now + kept);
        }
    }

    pub(super) fn drop_expired(&mut self, io: &mut Io) {
        let (table, collects) = (&self.table, self.graveyard.collects);
        let has_left =
            |uuid| table.get(uuid).is_some_and(|entry| entry.member.status == Status::Left);
        let is_due = |&uuid: &Uuid, at: &mut Time| *at <= io.now && (collects || has_left(uuid));
        for (uuid, _) in self.graveyard.drop_at.extract_if(.., is_due).collect::<Vec<_>>() {
            if let Some(entry) = self.table.get(uuid) {
                self.graveyard.add_tombstone(&entry.bare_record());
            }
            self.drop_entry(io, uuid);
        }
    }

    /// Decides whether a lost member is pinged in this heartbeat.
    pub(super) fn schedule_seek(&mut self, io: &mut Io) {
        let graveyard = &mut self.graveyard;
        if graveyard.lost.is_empty() || graveyard.beats_to_seek > 0 {
            graveyard.beats_to_seek = graveyard.beats_to_seek.saturating_sub(1);
            return;
        }
        let beats = graveyard.beats_between_seeks;
        graveyard.beats_to_seek = io.rng.random_range(beats / 2..=beats);
        graveyard.beats_between_seeks = (beats * 2).min(MAX_BEATS_BETWEEN_SEEKS);
        // On the heartbeat itself it would race the probes for the host's one ICMP error a second.
        graveyard.seek_at = io.now + self.timing.pace() / 8;
    }

    /// Now and then pings one lost member. One answer is enough to heal a split.
    pub(super) fn seek_lost(&mut self, io: &mut Io) {
        let graveyard = &mut self.graveyard;
        if graveyard.seek_at > io.now {
            return;
        }
        graveyard.seek_at = Time::NEVER;
        if graveyard.lost.is_empty() {
            return;
        }
        // Cubing favours the recently lost, who are the likeliest to be alive.
        let place = io.rng.random::<f64>().powi(3) * graveyard.lost.len() as f64;
        let (uuid, kind) = graveyard.lost[place as usize];
        let entry = self.table.get(uuid);
        let Some(end) = entry.map(Entry::bare_record).or(graveyard.tombstone(uuid)) else { return };
        // Whoever has a stock member's address now would take any ping for an invitation.
        let is_expected = entry.is_some() && (kind == Kind::Unknown || !graveyard.collects);
        if kind == Kind::Native || io.transport.has_key() || is_expected {
            let name = (kind == Kind::Native).then_some(uuid);
            let body = self.probe_body(io, false, &[end], Filling::Nothing);
            compose::send(io, Destination { addr: end.addr, via: None, name }, &body, &Note::Seek);
        }
    }
}
