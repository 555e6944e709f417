//! Decides which records to believe.
//!
//! Tarantool's order holds: a higher incarnation wins, and at an equal one the worse status. But
//! what would bury a live member or revive a dead one is checked first, unless it is fresh news.

use uuid::Uuid;

use super::{Entry, Spread, Swim};
use crate::transport::Destination;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Incarnation, Kind, Status};

/// How far the records of a packet can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    /// A native member has just learned them.
    News,
    /// They are a native member's table, which may be out of date.
    Page,
    /// Anything else.
    Gossip,
}

pub(super) struct Source {
    pub uuid: Uuid,
    pub back: Destination,
    pub trust: Trust,
}

impl Entry {
    /// Whether `record` puts another run of this member at another address while this one lives.
    pub(super) fn is_contested_by(&self, record: &Record) -> bool {
        let member = &self.member;
        (self.kind, member.status) == (Kind::Native, Status::Alive)
            && record.addr != member.addr
            && record.incarnation.generation > member.incarnation.generation
    }

    /// Whether the sender of `record` would gain from ours.
    fn is_ahead_of(&self, record: &Record) -> bool {
        let lacks_payload = record.is_anti_entropy && record.payload.is_none() && self.is_current;
        record.incarnation < self.member.incarnation
            || record.incarnation == self.member.incarnation && lacks_payload
    }
}

impl Swim {
    pub(super) fn merge_records(
        &mut self,
        io: &mut Io,
        from: &Source,
        records: &[Record],
        natives: u64,
    ) {
        let mut wanted = Vec::new();
        for (place, record) in records.iter().enumerate() {
            let entry = self.table.get(record.uuid);
            if entry.is_some_and(|entry| entry.is_live() && entry.is_ahead_of(record)) {
                wanted.push(record.uuid);
            }
            if record.uuid == self.me {
                self.hear_of_self(io, record, from.back);
            } else if record.incarnation == Incarnation::MAX && record.uuid == from.uuid {
                self.take_last_word(io, record);
            } else if !entry.is_some_and(|entry| says_nothing_new(record, entry, from.trust)) {
                let is_native = natives.unbounded_shr(place as u32) & 1 == 1;
                let kind = if is_native { Kind::Native } else { Kind::Stock };
                self.merge(io, from, record, (from.trust != Trust::Gossip).then_some(kind));
            }
        }
        if from.back.name.is_none() && !wanted.is_empty() {
            self.update_stock(io, from.back, &wanted);
        }
    }

    fn merge(&mut self, io: &mut Io, from: &Source, record: &Record, kind: Option<Kind>) {
        let entry = self.table.get(record.uuid);
        let known = entry.map(Entry::bare_record).or_else(|| self.graveyard.tombstone(record.uuid));
        // What a joiner pulls is news to nobody else.
        let is_joining =
            from.trust == Trust::Page && !self.sync.is_established(io.now, self.timing);
        let spread = if is_joining { Spread::No } else { Spread::AsNews };
        let is_fresh = from.trust == Trust::News;
        let is_believed = match (known, record.status) {
            (Some(known), Status::Alive | Status::Suspected) if !known.status.is_live() => {
                if record.incarnation <= known.incarnation {
                    return self.check_zombie(io, known, from.back);
                }
                is_fresh
            }
            (None, Status::Alive | Status::Suspected | Status::Dead) if self.trusts_gossip => true,
            (None, Status::Alive | Status::Suspected) => is_fresh || is_joining,
            (Some(known), _) if record.incarnation < known.incarnation => return,
            (None, Status::Dead) if !self.graveyard.collects() => true,
            (_, Status::Dead | Status::Left) if entry.is_none() => {
                if is_fresh || known.is_some() {
                    self.graveyard.add_tombstone(record);
                }
                return;
            }
            _ => {
                let is_vouched = is_fresh && from.uuid != record.uuid;
                if entry.is_some_and(|entry| self.is_rumour(io, entry, record, is_vouched)) {
                    return self.check_rumour(io, Record { payload: None, ..*record });
                }
                true
            }
        };
        match is_believed {
            true => self.believe(io, record, kind, spread),
            false => self.greet(record.addr),
        }
    }

    /// A member at the largest incarnation cannot mark a payload as newer, so its own word decides.
    fn take_last_word(&mut self, io: &mut Io, record: &Record) {
        let known = self.table.get(record.uuid).filter(|entry| entry.is_live());
        if let Some((entry, payload)) = known.zip(record.payload)
            && *entry.member.payload != *payload
        {
            let mut stale = entry.clone();
            stale.is_current = false;
            self.table.put(stale);
        }
        if self.table.get(record.uuid).is_some() {
            self.believe(io, record, None, Spread::AsNews);
        }
    }

    fn is_rumour(&self, io: &Io, entry: &Entry, record: &Record, is_vouched: bool) -> bool {
        match record.status {
            Status::Dead => {
                // A suspicion that its subject has had time to refute, and has not.
                let time_to_refute =
                    self.timing.pace().min(self.timing.ack_timeout(entry.kind)) / 4;
                let is_expected = entry.member.status == Status::Suspected
                    && entry.member.incarnation == record.incarnation
                    && io.now - entry.since >= time_to_refute;
                entry.is_live() && !(is_vouched && is_expected)
            }
            // The member could not refute this, so only its silence counts.
            Status::Suspected if record.incarnation == Incarnation::MAX => true,
            Status::Alive | Status::Suspected => entry.is_contested_by(record) && !is_vouched,
            Status::Left => false,
        }
    }

    /// Applies a record that is not older than the entry. `kind` is given where it is known.
    pub(super) fn believe(
        &mut self,
        io: &mut Io,
        record: &Record,
        kind: Option<Kind>,
        spread: Spread,
    ) {
        let old = self.table.get(record.uuid);
        let new = || Entry::new(record.uuid, record.addr, record.incarnation);
        let mut entry = old.cloned().unwrap_or_else(new);
        let member = &mut entry.member;
        let is_guess = entry.kind == Kind::Unknown && kind.is_some() && member.status.is_live();
        let is_newer = record.incarnation > member.incarnation;
        if is_newer || is_guess || record.incarnation == Incarnation::MAX {
            if record.incarnation.generation != member.incarnation.generation {
                entry.is_swept = false;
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
            self.commit(io, entry, spread);
        }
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
