//! Keeps stock members up to date. They cannot ask for anything, and their own gossip misses members.
//!
//! Each is assigned to the IPv4 native before it in UUID order, which forwards updates to it,
//! transfers the whole table to it, and pings it until its own payload turns up. Records are sent
//! twice: the first copy makes it ping a member that it lacks, and only one that it has can be given a
//! payload.

use std::collections::VecDeque;

use foldhash::HashMap;
use hashlink::LinkedHashMap;
use uuid::Uuid;

use super::payload_fetch::PayloadFetch;
use super::table::Scope;
use super::{Entry, Message, Periods, Piggyback, Timing, View, view};
use crate::Kind;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::transport::{Destination, Io};
use crate::wire::Body;

/// A stock member answers each unknown record with a ping, so records go in small bursts.
const PACKETS_PER_BURST: usize = 4;
const BURST_INTERVAL: Periods = Periods(1, 16);
const TRANSFERS_PER_BURST: usize = 8;
const FETCHES_PER_BURST: usize = 4;
/// The time that a stock member gets to ping a new member, before the second copy of an update.
const RESEND_DELAY: Periods = Periods(1, 2);
/// Second copies that are due within this time go early, to fill the packets.
const RESEND_SLACK: Periods = Periods(1, 4);

/// How far the table has been sent to one stock member.
struct TableTransfer {
    uuid: Uuid,
    slot: usize,
    is_second_pass: bool,
}

#[derive(Default)]
pub(super) struct StockSync {
    budget: Budget<256>,
    /// When each update is to be sent again, in the order of the first sending.
    resends: LinkedHashMap<Uuid, Time>,
    transfers: VecDeque<TableTransfer>,
    /// The members to ping for their payloads. Each ack shows a random slice of their table.
    fetch_queue: VecDeque<Uuid>,
    fetches: HashMap<Uuid, PayloadFetch>,
    next_burst: Time,
    /// The anti-entropy records that stock members have sent us.
    pub table_records: u64,
}

impl StockSync {
    /// What an ack to a stock member may carry now.
    pub fn piggyback(&mut self, now: Time, timing: Timing) -> Piggyback {
        let is_allowed = self.budget.allows(now, timing.gossip_period());
        if is_allowed { Piggyback::AntiEntropy } else { Piggyback::Nothing }
    }

    pub fn resend_later(&mut self, now: Time, timing: Timing, uuid: Uuid) {
        if self.resends.len() < MAX_MEMBERS {
            self.resends.insert(uuid, now + timing.of(RESEND_DELAY));
        }
    }

    fn resend_at(&self) -> Time {
        self.resends.front().map_or(Time::NEVER, |(_, &at)| at.max(self.budget.ready_at()))
    }

    pub fn deadline(&self) -> Time {
        let is_idle = self.transfers.is_empty() && self.fetch_queue.is_empty();
        self.resend_at().min(if is_idle { Time::NEVER } else { self.next_burst })
    }

    /// Takes a stock member's ping or ack, after its records have been merged.
    pub fn handle_probe(&mut self, io: &mut Io, view: &mut View, body: &Body) {
        self.table_records += body.records.iter().filter(|it| it.is_anti_entropy).count() as u64;
        let uuid = body.source;
        if body.probe.is_none_or(|probe| !probe.is_ack) || !is_assigned(view, uuid) {
            return;
        }
        if let Some(entry) = view.table.get(uuid).filter(|it| it.is_live() && !it.is_current) {
            self.fetches.entry(uuid).or_default().handle_ack(io, view, entry, &body.records);
        }
        if self.transfers.len() < MAX_MEMBERS
            && let Some(entry) = view.table.local_fields(uuid).filter(|it| !it.was_sent_table)
        {
            entry.was_sent_table = true;
            self.transfers.push_back(TableTransfer { uuid, slot: 0, is_second_pass: false });
        }
    }

    /// Sends our records of the members on which a stock member has shown itself to be behind.
    pub fn correct(&mut self, io: &mut Io, view: &View, to: Destination, outdated: &[Uuid]) {
        if self.budget.ready_at() <= io.now {
            let entries = outdated.iter().filter_map(|&uuid| view.table.get(uuid));
            let (packets, _) = send_burst(io, view, &[to], entries);
            self.budget.spend(io.now, view.timing.gossip_period(), packets);
        }
    }

    pub fn handle_heartbeat(&mut self, view: &View) {
        self.fetches.retain(|&uuid, _| view.table.get(uuid).is_some_and(|entry| !entry.is_current));
        let lacking = assigned(view).filter(|entry| !entry.is_current || !entry.was_sent_table);
        self.fetch_queue = lacking.map(|entry| entry.member.uuid).collect();
    }

    pub fn handle_timeout(&mut self, io: &mut Io, view: &View) {
        if self.deadline() > io.now {
            return;
        }
        if self.resend_at() <= io.now {
            self.resend_updates(io, view);
        }
        if self.next_burst > io.now {
            return;
        }
        self.next_burst = io.now + view.timing.of(BURST_INTERVAL);
        for _ in 0..self.transfers.len().min(TRANSFERS_PER_BURST) {
            let rest = self.transfers.pop_front().and_then(|transfer| transfer.advance(io, view));
            self.transfers.extend(rest);
        }
        for _ in 0..self.fetch_queue.len().min(FETCHES_PER_BURST) {
            let entry = self.fetch_queue.pop_front().and_then(|uuid| view.table.get(uuid));
            let Some(entry) = entry.filter(|entry| entry.is_live()) else { continue };
            view.ping_member(io, entry, Piggyback::Nothing);
            // One that does not answer waits for the next heartbeat.
            let answers = io.now - entry.last_contact < view.timing.gossip_period();
            let is_urgent = self.fetches.get(&entry.member.uuid).is_none_or(|it| it.is_urgent());
            if !entry.is_current && answers && is_urgent {
                self.fetch_queue.push_back(entry.member.uuid);
            }
        }
    }

    fn resend_updates(&mut self, io: &mut Io, view: &View) {
        let soon = io.now + view.timing.of(RESEND_SLACK);
        let due = self.resends.iter().take_while(|&(_, &at)| at <= soon);
        let entries = due.filter_map(|(&uuid, _)| view.table.get(uuid));
        let (packets, unsent) = send_burst(io, view, &destinations(view), entries);
        while self.resends.front().is_some_and(|(&uuid, &at)| at <= soon && Some(uuid) != unsent) {
            self.resends.pop_front();
        }
        self.budget.spend(io.now, view.timing.gossip_period(), packets);
    }
}

impl TableTransfer {
    /// Sends one burst, and returns what is left to do.
    fn advance(self, io: &mut Io, view: &View) -> Option<TableTransfer> {
        let to = view.table.get(self.uuid).filter(|entry| entry.is_live())?.destination();
        let entries = view.table.entries_from(self.slot).map(|(_, entry)| entry);
        let (_, unsent) = send_burst(io, view, &[to], entries.filter(|entry| entry.is_live()));
        match unsent.and_then(|uuid| view.table.slot_of(uuid)) {
            Some(slot) => Some(TableTransfer { slot, ..self }),
            None if self.is_second_pass => None,
            None => Some(TableTransfer { slot: 0, is_second_pass: true, ..self }),
        }
    }
}

/// The stock members that are assigned to us.
fn assigned(view: &View) -> impl Iterator<Item = &Entry> {
    let (natives, others) = (view.natives_in(Scope::Ipv4), view.table.others());
    let after = |bound: Uuid| others.partition_point(|&uuid| uuid < bound);
    let (own, wrapped) = match natives.get(natives.partition_point(|&uuid| uuid <= view.me)) {
        Some(&next) => (&others[after(view.me)..after(next)], &[][..]),
        None => {
            let first = natives.first().unwrap_or(&view.me);
            (&others[after(view.me)..], &others[..after(*first)])
        }
    };
    let entries = own.iter().chain(wrapped).filter_map(|&uuid| view.table.get(uuid));
    entries.filter(|entry| entry.kind == Kind::Stock)
}

pub(super) fn destinations(view: &View) -> Vec<Destination> {
    assigned(view).map(Entry::destination).collect()
}

pub(super) fn is_assigned(view: &View, uuid: Uuid) -> bool {
    let natives = view.natives_in(Scope::Ipv4);
    let successor = natives.partition_point(|&native| native < uuid);
    natives[..successor].last().or(natives.last()) == Some(&view.me)
}

/// Returns the datagrams sent, and the first member that did not fit.
fn send_burst<'a>(
    io: &mut Io,
    view: &View,
    to: &[Destination],
    entries: impl Iterator<Item = &'a Entry>,
) -> (u32, Option<Uuid>) {
    let (mut entries, mut sent) = (entries.filter(|entry| entry.is_shareable()).peekable(), 0);
    for _ in 0..PACKETS_PER_BURST {
        let Some(batch) = view.batch(io, false, &mut entries, Entry::record) else { break };
        let message = Message::Page { natives: batch.natives, next: None };
        to.iter().for_each(|&to| view::send(io, to, &batch.body, &message));
        sent += to.len() as u32;
    }
    (sent, entries.peek().map(|entry| entry.member.uuid))
}
