//! Changes the member table, so that the host and every mechanism learn of each change.

use uuid::Uuid;

use super::anti_entropy::AntiEntropy;
use super::dissemination::Dissemination;
use super::ping_queue::PingQueue;
use super::probe::Prober;
use super::tombstones::Tombstones;
use super::{Entry, View, dual_stack, stock_sync};
use crate::base::event_queue::Topic;
use crate::limits::MAX_MEMBERS;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Changes, Incarnation, Kind, Member, Status};

/// Whether a change to the table is disseminated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spread {
    Yes,
    No,
}

#[derive(Default)]
pub(super) struct Counters {
    pub suspicions: u64,
    pub deaths: u64,
    pub refutations: u64,
    pub members_refused: u64,
}

/// The view, and the mechanisms that react to changes in it.
#[derive(Default)]
pub(super) struct Members {
    pub view: View,
    pub tombstones: Tombstones,
    pub prober: Prober,
    pub dissemination: Dissemination,
    pub anti_entropy: AntiEntropy,
    pub ping_queue: PingQueue,
    pub counters: Counters,
    /// Every change to the table, unmerged, until the layers above take it.
    pub changes: Vec<(Member, Changes)>,
}

impl Members {
    /// Adds or replaces an entry. A new member is refused while the table is full.
    pub fn store(&mut self, io: &mut Io, mut entry: Entry, spread: Spread) {
        let Member { uuid, addr, status, .. } = entry.member;
        let view = &mut self.view;
        let was = view.table.get(uuid).map(|old| (old.member.status, io.now - old.since));
        if was.is_none() && view.table.len() >= MAX_MEMBERS && uuid != view.me {
            self.counters.members_refused += 1;
            let line = format_args!("ignored member {uuid}: the table has {MAX_MEMBERS} members");
            return io.log(Topic::Packet, line);
        }
        if was.is_none_or(|(old, _)| old != status) {
            entry.since = io.now;
            entry.is_local_verdict &= status == Status::Dead;
            self.tombstones.handle_status(view, &entry, was);
            let topic = match status {
                Status::Suspected | Status::Dead => Topic::Trouble,
                Status::Alive | Status::Left => Topic::Change,
            };
            if uuid != view.me && (was.is_some() || entry.kind != Kind::Unknown) {
                let verb = if status == Status::Left { "has" } else { "is" };
                let line = format_args!("member {uuid} at {addr} {verb} {}", status.name());
                io.events.log_event(io.now, topic, line);
            }
        }
        if spread == Spread::Yes && entry.is_shareable() {
            self.dissemination.push(uuid, was.is_some_and(|(old, _)| old != status));
        }
        let (member, kind) = (entry.member.clone(), entry.kind);
        let had_ipv6 = view.table.has_ipv6();
        let old = view.table.put(entry);
        if view.table.has_ipv6() {
            dual_stack::handle_change(io, view, &mut self.ping_queue, uuid, old.as_ref(), had_ipv6);
        }
        let is_new_stock = kind == Kind::Stock && old.as_ref().is_none_or(|old| old.kind != kind);
        // It is sent the table only once an ack has shown that it receives.
        if is_new_stock && stock_sync::is_assigned(view, uuid) {
            self.ping_queue.push(addr);
        }
        // Our predecessor on this port. The ping comes back to us, which shows that it is gone.
        if addr == io.me().addr && kind != Kind::Unknown {
            self.prober.probe(io, view, uuid);
        }
        let is_new_kind = old.as_ref().is_some_and(|old| old.kind != kind);
        let changes = match old {
            Some(old) => Changes::between(&old.member, &member),
            None if member.payload.is_empty() => Changes::NEW,
            None => Changes::NEW | Changes::PAYLOAD,
        };
        self.anti_entropy.count_change(io.now, view.timing);
        if !changes.is_empty() || is_new_kind {
            self.changes.push((member.clone(), changes));
        }
        if !changes.is_empty() {
            io.events.member(member, changes);
        }
    }

    /// Applies a record that is not older than the entry. `kind` is given where it is known.
    pub fn apply(&mut self, io: &mut Io, record: &Record, kind: Option<Kind>, spread: Spread) {
        let old = self.view.table.get(record.uuid);
        let new = || Entry::new(record.uuid, record.addr, record.incarnation);
        let mut entry = old.cloned().unwrap_or_else(new);
        let member = &mut entry.member;
        let is_assumed = entry.kind == Kind::Unknown && kind.is_some() && member.status.is_live();
        let is_newer = record.incarnation > member.incarnation;
        if is_newer || is_assumed || record.incarnation == Incarnation::MAX {
            if record.incarnation.generation != member.incarnation.generation {
                entry.was_sent_table = false;
            }
            (member.addr, member.status) = (record.addr, record.status);
            member.incarnation = record.incarnation;
            entry.is_current &= !is_newer;
            entry.kind = kind.unwrap_or(entry.kind);
        } else {
            member.status = member.status.max(record.status);
            entry.kind = kind.filter(|_| record.status.is_live()).unwrap_or(entry.kind);
        }
        if let Some(payload) = record.payload.filter(|_| !entry.is_current) {
            (member.payload, entry.is_current) = (payload.into(), true);
        }
        let state = |entry: &Entry| (entry.bare_record(), entry.is_current, entry.kind);
        if old.is_none_or(|old| state(old) != state(&entry)) {
            self.store(io, entry, spread);
        }
    }

    /// Changes our own entry, at the next incarnation.
    pub fn change_own(&mut self, io: &mut Io, change: impl FnOnce(&mut Member)) {
        let mut own = self.view.own().clone();
        change(&mut own.member);
        own.member.incarnation = own.member.incarnation.next();
        self.view.own_changed_at = Some(io.now);
        self.store(io, own, Spread::Yes);
    }

    /// Worsens a member's status at its present incarnation.
    pub fn set_status(&mut self, io: &mut Io, uuid: Uuid, status: Status, spread: Spread) {
        if let Some(entry) = self.view.table.get(uuid).filter(|it| it.member.status < status) {
            let mut entry = entry.clone();
            (entry.member.status, entry.is_local_verdict) = (status, spread == Spread::No);
            self.counters.suspicions += u64::from(status == Status::Suspected);
            self.counters.deaths += u64::from(status == Status::Dead);
            self.store(io, entry, spread);
        }
    }

    pub fn remove(&mut self, io: &mut Io, uuid: Uuid) {
        self.dissemination.forget(uuid);
        if let Some(entry) = self.view.table.remove(uuid) {
            self.changes.push((entry.member.clone(), Changes::DROP));
            io.events.member(entry.member, Changes::DROP);
        }
    }
}
