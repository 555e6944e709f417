//! Keeps stock members up to date. They cannot ask for anything, and their own gossip misses members.
//!
//! Each is sponsored by the native before it in UUID order, which passes it the news, sends it the
//! whole table once, and pings it until its own payload turns up.

use std::collections::VecDeque;
use std::net::SocketAddrV4;

use hashlink::LinkedHashMap;
use uuid::Uuid;

use super::compose::{self, Filling};
use super::hunt::Hunts;
use super::note::Note;
use super::{Entry, Swim, Timing};
use crate::Kind;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::transport::Destination;
use crate::transport::Io;
use crate::wire::Body;

/// A stock member answers each unknown record with a ping, so it is fed in small portions.
const PACKETS_PER_PORTION: usize = 4;
const PORTIONS_PER_PACE: u32 = 16;
const CONCURRENT_SWEEPS: usize = 8;
const MAX_FETCHES_PER_PORTION: usize = 4;

/// A pass through the table for one stock member. It takes two: the first makes it ping the members
/// that it lacks, and only a member that it has can be given a payload.
struct Sweep {
    uuid: Uuid,
    slot: usize,
    passes_left: u8,
}

#[derive(Default)]
pub(super) struct Sponsor {
    budget: Budget<256>,
    /// News to repeat, for the same reason that a sweep has two passes.
    echoes: LinkedHashMap<Uuid, Time>,
    sweeps: VecDeque<Sweep>,
    /// Sponsored members whose payload we lack. Each ack shows a random slice of their table.
    fetches: VecDeque<Uuid>,
    next_portion: Time,
    pub hunts: Hunts,
}

impl Sponsor {
    /// What an ack to a stock member may carry now.
    pub fn filling(&mut self, now: Time, timing: Timing) -> Filling {
        if self.budget.allows(now, timing.pace()) { Filling::Gossip } else { Filling::Nothing }
    }

    pub fn echo_later(&mut self, uuid: Uuid, at: Time) {
        if self.echoes.len() < MAX_MEMBERS {
            self.echoes.insert(uuid, at);
        }
    }

    pub fn deadline(&self) -> Time {
        let echo =
            self.echoes.front().map_or(Time::NEVER, |(_, &at)| at.max(self.budget.ready_at()));
        let is_idle = self.sweeps.is_empty() && self.fetches.is_empty();
        if is_idle { echo } else { echo.min(self.next_portion) }
    }
}

impl Swim {
    fn sponsored_entries(&self) -> impl Iterator<Item = &Entry> {
        let (natives, others) = (self.table.natives(), self.table.others());
        let after = |bound: Uuid| others.partition_point(|&uuid| uuid < bound);
        let (own, wrapped) = match natives.get(self.rank() + 1) {
            Some(&next) => (&others[after(self.me)..after(next)], &[][..]),
            None => (&others[after(self.me)..], &others[..after(natives[0])]),
        };
        let entries = own.iter().chain(wrapped).filter_map(|&uuid| self.table.get(uuid));
        entries.filter(|entry| entry.kind == Kind::Stock)
    }

    pub(super) fn sponsored(&self) -> Vec<Destination> {
        self.sponsored_entries().map(Entry::destination).collect()
    }

    fn sponsors(&self, uuid: Uuid) -> bool {
        let natives = self.table.natives();
        let successor = natives.partition_point(|&native| native < uuid);
        natives[(successor + natives.len() - 1) % natives.len()] == self.me
    }

    /// Its ack will show that it receives, which a sweep waits for.
    pub(super) fn meet_stock(&mut self, uuid: Uuid, addr: SocketAddrV4) {
        if self.sponsors(uuid) {
            self.greet(addr);
        }
    }

    pub(super) fn heard_from_stock(&mut self, io: &mut Io, body: &Body, is_ack: bool) {
        self.note_joined(io);
        let from_table = body.records.iter().filter(|record| record.is_anti_entropy);
        self.counters.stock_table_records += from_table.count() as u64;
        let uuid = body.source;
        if !is_ack || !self.sponsors(uuid) {
            return;
        }
        self.hunt_payload(io, uuid, &body.records);
        if self.sponsor.sweeps.len() < MAX_MEMBERS
            && let Some(entry) = self.table.observations(uuid).filter(|entry| !entry.is_swept)
        {
            entry.is_swept = true;
            self.sponsor.sweeps.push_back(Sweep { uuid, slot: 0, passes_left: 2 });
        }
    }

    /// Answers records that showed a stock member to be behind.
    pub(super) fn update_stock(&mut self, io: &mut Io, to: Destination, wanted: &[Uuid]) {
        if self.sponsor.budget.ready_at() <= io.now {
            let entries = wanted.iter().filter_map(|&uuid| self.table.get(uuid));
            let (packets, _) = self.send_portion(io, &[to], entries);
            self.sponsor.budget.spend(io.now, self.timing.pace(), packets);
        }
    }

    /// Returns the datagrams sent, and the first member that did not fit.
    fn send_portion<'a>(
        &self,
        io: &mut Io,
        to: &[Destination],
        entries: impl Iterator<Item = &'a Entry>,
    ) -> (u32, Option<Uuid>) {
        let (mut entries, mut sent) = (entries.filter(|entry| entry.is_tellable()).peekable(), 0);
        for _ in 0..PACKETS_PER_PORTION {
            let Some(batch) = self.batch(io, &mut entries, Entry::record) else { break };
            let note = Note::Page { natives: batch.natives, next: None };
            to.iter().for_each(|&to| compose::send(io, to, &batch.body, &note));
            sent += to.len() as u32;
        }
        (sent, entries.peek().map(|entry| entry.member.uuid))
    }

    pub(super) fn fetch_stock_payloads(&mut self) {
        self.sponsor.hunts.forget_finished(&self.table);
        let lacking = self.sponsored_entries().filter(|entry| !entry.is_current || !entry.is_swept);
        self.sponsor.fetches = lacking.map(|entry| entry.member.uuid).collect();
    }

    pub(super) fn serve_sponsored(&mut self, io: &mut Io) {
        if self.sponsor.deadline() > io.now {
            return;
        }
        self.send_echoes(io);
        if self.sponsor.next_portion > io.now {
            return;
        }
        self.sponsor.next_portion = io.now + self.timing.pace() / PORTIONS_PER_PACE;
        let started = self.sponsor.sweeps.len().min(CONCURRENT_SWEEPS);
        for sweep in self.sponsor.sweeps.drain(..started).collect::<Vec<_>>() {
            if let Some(rest) = self.advance(io, sweep) {
                self.sponsor.sweeps.push_back(rest);
            }
        }
        for _ in 0..self.sponsor.fetches.len().min(MAX_FETCHES_PER_PORTION) {
            let entry = self.sponsor.fetches.pop_front().and_then(|uuid| self.table.get(uuid));
            let Some(entry) = entry.filter(|entry| entry.is_live()) else { continue };
            self.ping_member(io, entry, Filling::Nothing);
            // One that does not answer waits for the next heartbeat.
            let answers = io.now - entry.last_contact < self.timing.pace();
            if !entry.is_current && answers && self.sponsor.hunts.is_urgent(entry.member.uuid) {
                self.sponsor.fetches.push_back(entry.member.uuid);
            }
        }
    }

    fn send_echoes(&mut self, io: &mut Io) {
        let (now, echoes) = (io.now, &self.sponsor.echoes);
        if self.sponsor.budget.ready_at() > now || echoes.front().is_none_or(|(_, &at)| at > now) {
            return;
        }
        // Those that are nearly due go along, to fill the packets.
        let soon = now + self.timing.pace() / 4;
        let due = echoes.iter().take_while(|&(_, &at)| at <= soon);
        let entries = due.filter_map(|(&uuid, _)| self.table.get(uuid));
        let (packets, unsent) = self.send_portion(io, &self.sponsored(), entries);
        let echoes = &mut self.sponsor.echoes;
        while echoes.front().is_some_and(|(&uuid, &at)| at <= soon && Some(uuid) != unsent) {
            echoes.pop_front();
        }
        self.sponsor.budget.spend(now, self.timing.pace(), packets);
    }

    fn advance(&self, io: &mut Io, sweep: Sweep) -> Option<Sweep> {
        let to = self.table.get(sweep.uuid).filter(|entry| entry.is_live())?.destination();
        let entries = self.table.entries_from(sweep.slot).map(|(_, entry)| entry);
        let (_, unsent) = self.send_portion(io, &[to], entries.filter(|entry| entry.is_live()));
        match unsent.and_then(|uuid| self.table.slot_of(uuid)) {
            Some(slot) => Some(Sweep { slot, ..sweep }),
            None if sweep.passes_left > 1 => Some(Sweep { slot: 0, passes_left: 1, ..sweep }),
            None => None,
        }
    }
}
