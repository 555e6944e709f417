//! Decides which records to apply.
//!
//! Tarantool's order holds: a higher incarnation wins, and at an equal one the worse status. But a
//! record that would kill a live member or revive a dead one is verified first, unless it is fresh.

use uuid::Uuid;

use super::{Entry, Members, Spread, Swim, View, dual_stack};
use crate::transport::{Destination, Io};
use crate::wire::Record;
use crate::{Incarnation, Kind, Status, Time};

/// How far the records of a packet can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    /// A native member has just learned them.
    Update,
    /// They are a native member's table, which may be out of date.
    Page,
    /// Anything else.
    Gossip,
}

pub(super) struct Source {
    pub uuid: Uuid,
    pub back: Destination,
    pub trust: Trust,
    /// Bit `i` says that record `i` is about a native member.
    pub natives: u64,
}

impl Swim {
    pub(super) fn merge_records(&mut self, io: &mut Io, from: &Source, records: &[Record]) {
        let mut outdated = Vec::new();
        for (place, record) in records.iter().enumerate() {
            let entry = self.table().get(record.uuid);
            if entry.is_some_and(|entry| entry.is_live() && entry.is_ahead_of(record)) {
                outdated.push(record.uuid);
            }
            if record.uuid == self.members.view.me {
                self.identity.handle_record(io, &mut self.members, record, from.back);
            } else if record.incarnation == Incarnation::MAX && record.uuid == from.uuid {
                self.apply_at_max_incarnation(io, record);
            } else if !entry.is_some_and(|entry| says_nothing_new(record, entry, from.trust)) {
                let is_native = from.natives.unbounded_shr(place as u32) & 1 == 1;
                let kind = if is_native { Kind::Native } else { Kind::Stock };
                self.merge(io, from, record, (from.trust != Trust::Gossip).then_some(kind));
            }
        }
        if from.back.name.is_none() && !outdated.is_empty() {
            self.stock_sync.correct(io, &self.members.view, from.back, &outdated);
        }
    }

    fn merge(&mut self, io: &mut Io, from: &Source, record: &Record, kind: Option<Kind>) {
        let Members { view, tombstones, anti_entropy, .. } = &mut self.members;
        let entry = view.table.get(record.uuid);
        if !dual_stack::takes_gossip(io, record, entry) {
            if entry.is_some_and(|entry| record.incarnation > entry.member.incarnation) {
                self.ping_addr(record.addr);
            }
            return;
        }
        let known = entry.map(Entry::bare_record).or_else(|| tombstones.get(record.uuid));
        // What a joiner pulls is new to nobody else.
        let is_joining =
            from.trust == Trust::Page && !anti_entropy.is_established(io.now, view.timing);
        // Nor does it pass on other joins before it has the table, since it does not know its neighbours.
        let is_early = known.is_none() && from.trust == Trust::Update && !anti_entropy.has_joined();
        let spread = if is_joining || is_early { Spread::No } else { Spread::Yes };
        let is_fresh = from.trust == Trust::Update;
        let is_accepted = match (known, record.status) {
            (Some(known), Status::Alive | Status::Suspected) if !known.status.is_live() => {
                if record.incarnation <= known.incarnation {
                    return self.verifier.verify_gone(io, view, &known, from.back);
                }
                is_fresh
            }
            (None, Status::Alive | Status::Suspected | Status::Dead) if self.trusts_gossip => true,
            (None, Status::Alive | Status::Suspected) => is_fresh || is_joining,
            (Some(known), _) if record.incarnation < known.incarnation => return,
            (None, Status::Dead) if !tombstones.collects_dead => true,
            (_, Status::Dead | Status::Left) if entry.is_none() => {
                if is_fresh || known.is_some() {
                    tombstones.add(record);
                }
                return;
            }
            _ => {
                let is_relayed = is_fresh && from.uuid != record.uuid;
                if needs_verifying(io.now, view, record, is_relayed) {
                    return self.verifier.verify_claim(io.now, view, record);
                }
                true
            }
        };
        match is_accepted {
            true => self.members.apply(io, record, kind, spread),
            false => self.ping_addr(record.addr),
        }
    }

    /// A member at the largest incarnation cannot mark a payload as newer, so its own record wins.
    fn apply_at_max_incarnation(&mut self, io: &mut Io, record: &Record) {
        let known = self.table().get(record.uuid).filter(|entry| entry.is_live());
        if let Some((entry, payload)) = known.zip(record.payload)
            && *entry.member.payload != *payload
        {
            let mut stale = entry.clone();
            stale.is_current = false;
            self.members.view.table.put(stale);
        }
        if self.table().get(record.uuid).is_some() {
            self.members.apply(io, record, None, Spread::Yes);
        }
    }
}

/// `is_relayed` says that the record is a fresh update, and comes from a third party.
fn needs_verifying(now: Time, view: &View, record: &Record, is_relayed: bool) -> bool {
    let Some(entry) = view.table.get(record.uuid) else { return false };
    match record.status {
        Status::Dead => {
            // A suspicion that its subject has had time to refute, and has not.
            let is_expected = entry.member.status == Status::Suspected
                && entry.member.incarnation == record.incarnation
                && now - entry.since >= view.timing.refutation_time(entry.kind);
            entry.is_live() && !(is_relayed && is_expected)
        }
        // The member could not refute this, so only its silence counts.
        Status::Suspected if record.incarnation == Incarnation::MAX => true,
        Status::Alive | Status::Suspected => entry.is_contested_by(record) && !is_relayed,
        Status::Left => false,
    }
}

/// The common case, kept cheap: nearly every record of a stock packet is already known.
#[inline]
fn says_nothing_new(record: &Record, entry: &Entry, trust: Trust) -> bool {
    record.incarnation == entry.member.incarnation
        && record.status <= entry.member.status
        && record.status.is_live() == entry.is_live()
        && (entry.is_current || record.payload.is_none())
        && (entry.kind != Kind::Unknown || trust == Trust::Gossip)
}
