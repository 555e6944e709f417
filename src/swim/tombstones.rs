//! What is kept of members that died or left: their entries for a while, and then tombstones, so
//! that old gossip cannot revive them.
//!
//! A dead member may only be on the other side of a partition. So the latest are kept as *lost*,
//! and one is pinged now and then to reconnect. One answer heals the partition.

use std::collections::VecDeque;
use std::time::Duration;

use hashlink::LruCache;
use rand::RngExt;
use uuid::Uuid;

use super::{Entry, Message, Periods, Piggyback, View, view};
use crate::base::deadline_map::DeadlineMap;
use crate::limits::MAX_MEMBERS;
use crate::transport::{Destination, Io};
use crate::wire::Record;
use crate::{Kind, Status, Time};

const MAX_TOMBSTONES: usize = MAX_MEMBERS;
const MAX_LOST: usize = 256;
// The heartbeats between attempts to reconnect double from the first number to the second.
const MIN_RECONNECT_BEATS: u32 = 2;
const MAX_RECONNECT_BEATS: u32 = 16;
/// On the heartbeat itself, the ping would race the probes for the host's one ICMP error a second.
const RECONNECT_DELAY: Periods = Periods(1, 8);

pub(super) struct Tombstones {
    /// Tarantool's `gc_mode`: whether dead entries are dropped.
    pub collects_dead: bool,
    drop_at: DeadlineMap<Uuid>,
    records: LruCache<Uuid, Record<'static>>,
    /// Newest first.
    lost: VecDeque<(Uuid, Kind)>,
    reconnect_beats: u32,
    beats_left: u32,
    pub reconnect_at: Time,
}

impl Default for Tombstones {
    fn default() -> Tombstones {
        Tombstones {
            collects_dead: Default::default(),
            drop_at: DeadlineMap::default(),
            records: LruCache::new(MAX_TOMBSTONES),
            lost: VecDeque::new(),
            reconnect_beats: MIN_RECONNECT_BEATS,
            beats_left: 0,
            reconnect_at: Time::NEVER,
        }
    }
}

impl Tombstones {
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn get(&self, uuid: Uuid) -> Option<Record<'static>> {
        self.records.peek(&uuid).copied()
    }

    pub fn add(&mut self, record: &Record) {
        let precedence = |record: &Record| (record.incarnation, record.status);
        if self.get(record.uuid).is_none_or(|old| precedence(&old) < precedence(record)) {
            let bare = Record { payload: None, is_anti_entropy: false, ..*record };
            self.records.insert(record.uuid, bare);
        }
    }

    /// Whether a ping to this dead member should name it, so that no newcomer at its address answers.
    pub fn was_native(&self, uuid: Uuid) -> bool {
        !self.lost.iter().any(|&(lost, kind)| lost == uuid && kind != Kind::Native)
    }

    pub fn forget(&mut self, uuid: Uuid) {
        self.drop_at.remove(uuid);
        self.records.remove(&uuid);
        self.lost.retain(|&(lost, _)| lost != uuid);
    }

    /// `entry` has a new status. `was` is the previous one, with how long it had lasted.
    pub fn handle_status(&mut self, view: &View, entry: &Entry, was: Option<(Status, Duration)>) {
        let (uuid, timing) = (entry.member.uuid, view.timing);
        self.forget(uuid);
        let mut kept = timing.event_ttl(view.table.len());
        if entry.member.status == Status::Dead {
            // Programs that poll the table rely on seeing a dead entry for as long as Tarantool
            // would show it, which is longer after a death that it would have found later.
            let shortest = timing.suspect_timeout(Kind::Stock);
            let was_slow =
                was.is_some_and(|(status, span)| status == Status::Suspected && span >= shortest);
            kept = kept.max(shortest);
            kept += if was_slow { Duration::ZERO } else { timing.dead_timeout(Kind::Stock) };
            self.lost.truncate(MAX_LOST - 1);
            self.lost.push_front((uuid, entry.kind));
            (self.reconnect_beats, self.beats_left) = (MIN_RECONNECT_BEATS, 1);
        }
        if !entry.is_live() {
            self.drop_at.insert(uuid, entry.since + kept, ());
        }
    }

    /// Makes tombstones of the entries whose time is up, and returns them for the caller to remove.
    pub fn collect(&mut self, now: Time, view: &View) -> Vec<Uuid> {
        let has_left = |&uuid: &Uuid| view.table.get(uuid).is_some_and(Entry::has_left);
        let expired = self.drop_at.expired(now).filter(|uuid| self.collects_dead || has_left(uuid));
        let mut expired: Vec<_> = expired.collect();
        expired.sort_unstable();
        for &uuid in &expired {
            self.drop_at.remove(uuid);
            view.table.get(uuid).inspect(|entry| self.add(&entry.bare_record()));
        }
        expired
    }

    /// Decides whether a lost member is pinged in this heartbeat, with jittered back-off.
    pub fn schedule_reconnect(&mut self, io: &mut Io, view: &View) {
        if self.lost.is_empty() || self.beats_left > 0 {
            self.beats_left = self.beats_left.saturating_sub(1);
            return;
        }
        self.beats_left = io.rng.random_range(self.reconnect_beats / 2..=self.reconnect_beats);
        self.reconnect_beats = (self.reconnect_beats * 2).min(MAX_RECONNECT_BEATS);
        self.reconnect_at = io.now + view.timing.of(RECONNECT_DELAY);
    }

    pub fn reconnect(&mut self, io: &mut Io, view: &View) {
        if self.reconnect_at > io.now {
            return;
        }
        self.reconnect_at = Time::NEVER;
        if self.lost.is_empty() {
            return;
        }
        // Cubing favours the recently lost, who are the likeliest to be alive.
        let place = io.rng.random::<f64>().powi(3) * self.lost.len() as f64;
        let (uuid, kind) = self.lost[place as usize];
        let entry = view.table.get(uuid);
        let Some(last) = entry.map(Entry::bare_record).or(self.get(uuid)) else { return };
        // A ping to a stock member cannot name it, so a stranger at its address would join us.
        let is_expected = entry.is_some() && (kind == Kind::Unknown || !self.collects_dead);
        if kind == Kind::Native || io.transport.has_key() || is_expected {
            let name = (kind == Kind::Native).then_some(uuid);
            let to = Destination { addr: last.addr, via: None, name };
            let body = view.probe_body(io, to, false, &[last], Piggyback::Nothing);
            view::send(io, to, &body, &Message::Reconnect);
        }
    }
}
