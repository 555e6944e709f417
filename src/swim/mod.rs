//! Membership: who is in the cluster, in what state, with what payload.
//!
//! The records, statuses and incarnations are Tarantool's. How they travel is not: each mechanism
//! has a file here, and `docs/membership.md` shows how they fit together.

mod check;
mod compose;
mod graveyard;
mod host_scan;
mod hunt;
mod identity;
mod join;
mod merge;
mod news;
mod note;
mod probe;
mod receive;
mod refusal;
mod schedule;
mod sponsor;
mod sync;
mod table;
mod timing;

use std::net::SocketAddrV4;
use std::time::Duration;

use uuid::Uuid;

pub(crate) use note::NOTE_ROOM;
pub(crate) use table::{Entry, Table};
pub(crate) use timing::Timing;

use crate::Time;
use crate::base::event_queue::Topic;
use crate::limits::MAX_MEMBERS;
use crate::transport::Io;
use crate::{Changes, Error, Incarnation, Kind, Member, MemberStats, Result, Stats, Status};

/// Whether a change to the table is passed on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spread {
    AsNews,
    No,
}

#[derive(Default)]
struct Counters {
    probes: u64,
    indirect_probes: u64,
    suspicions: u64,
    deaths: u64,
    refutations: u64,
    pulls: u64,
    stock_table_records: u64,
    members_refused: u64,
}

pub(crate) struct Swim {
    me: Uuid,
    timing: Timing,
    table: Table,
    graveyard: graveyard::Graveyard,
    schedule: schedule::Schedule,
    prober: probe::Prober,
    refusals: refusal::Refusals,
    host_scans: host_scan::HostScans,
    checks: check::Checks,
    news: news::News,
    sync: sync::Sync,
    sponsor: sponsor::Sponsor,
    joiner: join::Joiner,
    identity: identity::Identity,
    counters: Counters,
    /// Whether hearsay is enough to add a member.
    pub trusts_gossip: bool,
    /// Every change to the table, unmerged, until the layers above take it.
    pub changes: Vec<(Member, Changes)>,
}

impl Swim {
    /// `unix_time` is the wall clock at `io.now`. It only lines up the members' heartbeats.
    pub fn new(io: &mut Io, generation: u64, unix_time: Duration) -> Swim {
        let me = io.me();
        let mut swim = Swim {
            me: me.uuid,
            timing: Timing::default(),
            table: Table::default(),
            graveyard: Default::default(),
            schedule: schedule::Schedule::new(io.now, unix_time),
            prober: Default::default(),
            refusals: Default::default(),
            host_scans: Default::default(),
            checks: Default::default(),
            news: Default::default(),
            sync: sync::Sync::new(&mut io.rng),
            sponsor: Default::default(),
            joiner: Default::default(),
            identity: identity::Identity::new(io.now),
            counters: Counters::default(),
            trusts_gossip: false,
            changes: Vec::new(),
        };
        let mut own = Entry::new(me.uuid, me.addr, Incarnation { generation, version: 0 });
        (own.kind, own.is_current) = (Kind::Native, true);
        swim.commit(io, own, Spread::No);
        swim.set_timing(io.now, swim.timing);
        swim
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn own(&self) -> &Entry {
        self.table.get(self.me).expect("a node is always in its own table")
    }

    pub fn timing(&self) -> Timing {
        self.timing
    }

    pub fn set_timing(&mut self, now: Time, timing: Timing) {
        self.timing = timing;
        self.schedule.advance(now, timing);
        self.prober.reschedule(now, timing);
    }

    pub fn add_member(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddrV4) -> Result<()> {
        if self.table.get(uuid).is_some() {
            return Err(Error::MemberExists);
        }
        if self.table.len() >= MAX_MEMBERS {
            return Err(Error::Full { what: "the member table", limit: MAX_MEMBERS });
        }
        self.commit(io, Entry::new(uuid, addr, Incarnation::default()), Spread::No);
        self.greet(addr);
        Ok(())
    }

    pub fn remove_member(&mut self, io: &mut Io, uuid: Uuid) -> Result<()> {
        if uuid == self.me {
            return Err(Error::RemoveSelf);
        }
        self.graveyard.forget(uuid);
        self.drop_entry(io, uuid);
        Ok(())
    }

    pub fn member_stats(&self, now: Time, uuid: Uuid) -> Option<MemberStats> {
        let entry = self.table.get(uuid)?;
        let micros = u64::from(entry.round_trip_micros);
        Some(MemberStats {
            kind: entry.kind,
            round_trip: (micros > 0).then(|| Duration::from_micros(micros)),
            since_contact: (entry.last_contact > Time::ZERO).then(|| now - entry.last_contact),
            payload_is_current: entry.is_current,
        })
    }

    pub fn handle_timeout(&mut self, io: &mut Io) {
        self.settle_identity(io);
        if self.has_yielded() {
            return;
        }
        // It goes first, so that its ping is the one to draw a host's next error.
        self.continue_host_scans(io);
        self.probe_silent_partner(io);
        if let Some(round) = self.schedule.take_beat(io.now, self.timing) {
            self.probe_round(io, round);
            self.fetch_stock_payloads();
            self.drop_expired(io);
            self.schedule_seek(io);
        }
        self.seek_lost(io);
        self.retry_probes(io);
        self.retry_refusals(io);
        self.retry_checks(io);
        self.retry_seeds(io);
        self.send_news(io);
        self.confirm_settled(io);
        self.serve_sponsored(io);
        self.send_greetings(io);
    }

    pub fn deadline(&self) -> Time {
        if self.has_yielded() {
            return self.identity.deadline();
        }
        let deadlines = [
            self.schedule.deadline(),
            self.graveyard.deadline(),
            self.prober.deadline(),
            self.refusals.deadline(),
            self.host_scans.deadline(),
            self.checks.deadline(),
            self.news.deadline(),
            self.sync.deadline(),
            self.sponsor.deadline(),
            self.joiner.deadline(),
        ];
        deadlines.into_iter().fold(self.identity.deadline(), Time::min)
    }

    /// The one way into the table, so that every mechanism and the host hear of every change.
    fn commit(&mut self, io: &mut Io, mut entry: Entry, spread: Spread) {
        let (uuid, addr, status) = (entry.member.uuid, entry.member.addr, entry.member.status);
        let was = self.table.get(uuid).map(|old| (old.member.status, io.now - old.since));
        if was.is_none() && self.table.len() >= MAX_MEMBERS && uuid != self.me {
            self.counters.members_refused += 1;
            let line = format_args!("ignored member {uuid}: the table has {MAX_MEMBERS} members");
            return io.log(Topic::Packet, line);
        }
        if was.is_none_or(|(old, _)| old != status) {
            entry.since = io.now;
            entry.is_doubtful &= status == Status::Dead;
            self.track_status(io, &entry, was);
            let topic = match status {
                Status::Suspected | Status::Dead => Topic::Trouble,
                Status::Alive | Status::Left => Topic::Change,
            };
            if uuid != self.me && (was.is_some() || entry.kind != Kind::Unknown) {
                let verb = if status == Status::Left { "has" } else { "is" };
                io.log(topic, format_args!("member {uuid} at {addr} {verb} {}", status.name()));
            }
        }
        if spread == Spread::AsNews && entry.is_tellable() {
            self.news.push(uuid, was.is_some_and(|(old, _)| old != status));
        }
        let (member, kind) = (entry.member.clone(), entry.kind);
        let old = self.table.put(entry);
        if kind == Kind::Stock && old.as_ref().is_none_or(|old| old.kind != kind) {
            self.meet_stock(uuid, addr);
        }
        // Our predecessor on this port. The ping comes back to us, which shows that it is gone.
        if addr == io.me().addr && kind != Kind::Unknown {
            self.probe(io, uuid);
        }
        let is_new_kind = old.as_ref().is_some_and(|old| old.kind != kind);
        let changes = match old {
            Some(old) => Changes::between(&old.member, &member),
            None if member.payload.is_empty() => Changes::NEW,
            None => Changes::NEW | Changes::PAYLOAD,
        };
        self.sync.note_change(io.now, self.timing);
        if !changes.is_empty() || is_new_kind {
            self.changes.push((member.clone(), changes));
        }
        if !changes.is_empty() {
            io.events.member(member, changes);
        }
    }

    fn set_status(&mut self, io: &mut Io, uuid: Uuid, status: Status, spread: Spread) {
        if let Some(entry) = self.table.get(uuid).filter(|entry| entry.member.status < status) {
            let mut entry = entry.clone();
            (entry.member.status, entry.is_doubtful) = (status, spread == Spread::No);
            self.counters.suspicions += u64::from(status == Status::Suspected);
            self.counters.deaths += u64::from(status == Status::Dead);
            self.commit(io, entry, spread);
        }
    }

    fn drop_entry(&mut self, io: &mut Io, uuid: Uuid) {
        self.news.forget(uuid);
        if let Some(entry) = self.table.remove(uuid) {
            self.changes.push((entry.member.clone(), Changes::DROP));
            io.events.member(entry.member, Changes::DROP);
        }
    }

    /// The live entry of `uuid`, if it is still at `incarnation`.
    fn live_at(&self, uuid: Uuid, incarnation: Incarnation) -> Option<&Entry> {
        let entry = self.table.get(uuid)?;
        (entry.is_live() && entry.member.incarnation == incarnation).then_some(entry)
    }

    pub fn report(&self, stats: &mut Stats) {
        for status in [Status::Alive, Status::Suspected, Status::Dead, Status::Left] {
            let count = self.table.entries().filter(|entry| entry.member.status == status).count();
            stats.gauge("members", count).labeled("status", status.name());
        }
        let counters = &self.counters;
        stats.counter("members_refused", counters.members_refused);
        stats.counter("stock_table_records", counters.stock_table_records);
        stats.counter("probes", counters.probes);
        stats.counter("indirect_probes", counters.indirect_probes);
        stats.counter("suspicions", counters.suspicions);
        stats.counter("deaths", counters.deaths);
        stats.counter("refutations", counters.refutations);
        stats.counter("pulls", counters.pulls);
        stats.gauge("local_health", self.prober.local_health());
        stats.gauge("tombstones", self.graveyard.tombstone_count());
        stats.gauge("queue_depth", self.news.len()).labeled("queue", "news");
        stats.gauge("queue_depth", self.joiner.greeting_count()).labeled("queue", "greetings");
        stats.gauge("queue_depth", self.prober.watch_count()).labeled("queue", "probes");
        stats.gauge("queue_depth", self.checks.len()).labeled("queue", "checks");
    }
}
