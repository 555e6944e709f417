//! What a leader knows of one voter, and its side of Raft's replication.
//!
//! One batch is on its way to a voter at a time, and is acknowledged when it arrives, before it is
//! synced. So the next batch takes in all that was written during a round trip, and waits for no slow disk.

use std::time::Duration;

use super::message::{Append, AppendResponse, LeaseGrant, Message, Rejection, SnapshotChunk};
use super::step::Step;
use super::timers;
use crate::Time;
use crate::base::backoff::Backoff;
use crate::base::safety::Rule;
use crate::log::{Base, DiskId, Key, Log};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    /// The disk that has answered under this voter's UUID.
    pub disk: Option<DiskId>,
    /// The last entry that is known to be on that disk.
    pub match_index: u64,
    /// When that last rose.
    saved_at: Time,
    /// The entry after which the next batch starts.
    pub sent_after: u64,
    /// The snapshot that it needs first, and the last value of that which it has.
    snapshot: Option<(Base, Option<Key>)>,
    /// Numbers the messages to it, and says whether the last one is unanswered.
    serial: u64,
    is_in_flight: bool,
    /// The commit index that it was last sent, once there are transactions.
    told_commit: u64,
    /// When a lost message or a lost acknowledgement is asked after.
    probe_at: Time,
    backoff: Backoff,
    /// Its newest grant, and when that lease ends.
    pub grant: Option<LeaseGrant>,
    pub until: Time,
    boot: u64,
    /// Since when it has been fit to lead, and has granted leases without a gap.
    pub steady_since: Time,
    /// When it last restarted or changed its rank, if it has in this term.
    pub changed_at: Time,
}

impl Progress {
    pub fn new(sent_after: u64) -> Progress {
        Progress { sent_after, ..Progress::default() }
    }

    /// Whether it speaks for the voter that has this disk.
    pub fn is_on(&self, disk: DiskId) -> bool {
        self.disk == Some(disk) || !Rule::CountByDisk.is_on()
    }

    /// What another disk has granted or saved says nothing of this one.
    pub fn note_disk(&mut self, disk: DiskId) {
        if self.disk.replace(disk).is_some_and(|old| old != disk) {
            *self = Progress {
                disk: Some(disk),
                serial: self.serial,
                ..Progress::new(self.sent_after)
            };
        }
    }

    pub fn is_slow(&self) -> bool {
        self.grant.as_ref().is_some_and(|grant| grant.is_slow)
    }

    /// When the newest renewal that it answered was sent.
    pub fn asked_at(&self) -> Time {
        self.grant.as_ref().map_or(Time::ZERO, |grant| grant.echo.asked_at())
    }

    pub fn handle_grant(&mut self, now: Time, boot: u64, grant: LeaseGrant, lease: Duration) {
        self.note_disk(grant.disk);
        let asked_at = grant.echo.asked_at();
        if asked_at < self.asked_at() {
            return;
        }
        let was_fit = self.grant.as_ref().is_some_and(|old| old.rank.is_some() && !old.is_slow);
        if !(was_fit && self.boot == boot && self.until > now) {
            self.steady_since = now;
        }
        if self.grant.as_ref().is_some_and(|old| old.rank != grant.rank || self.boot != boot) {
            self.changed_at = now;
        }
        if self.until <= now {
            // It is back, and need not wait for a probe that has backed off.
            self.probe_at = now;
        }
        let start = if Rule::LeaseFromRequest.is_on() { asked_at } else { now };
        (self.grant, self.until, self.boot) = (Some(grant), start + lease, boot);
    }

    /// Takes the news that its disk has the entries up to `index`.
    pub fn note_saved(&mut self, now: Time, index: u64) {
        if index > self.match_index {
            (self.match_index, self.saved_at) = (index, now);
        }
    }

    /// Whether it has the entries up to `index`. Under steady writes a slow disk is always a sync
    /// behind, so it is enough that they have arrived and that its disk is saving.
    pub fn keeps_up(&self, now: Time, index: u64, lease: Duration) -> bool {
        let is_saving = now < self.saved_at + timers::RECENT_SAVE.of(lease);
        self.match_index >= index || self.sent_after >= index && is_saving
    }

    pub fn handle_response(&mut self, now: Time, log: &Log, response: AppendResponse) {
        let AppendResponse { serial, disk, matched, saved, rejection, .. } = response;
        self.note_disk(disk);
        let last = log.last().index;
        self.note_saved(now, saved.min(last));
        if saved >= last {
            // Whatever is unanswered, it has everything.
            (self.sent_after, self.snapshot, self.is_in_flight) = (last, None, false);
        }
        if serial != self.serial || !std::mem::take(&mut self.is_in_flight) {
            return;
        }
        match rejection {
            None => (self.sent_after, self.snapshot) = (matched.min(last), None),
            Some(Rejection::After(index)) => {
                (self.sent_after, self.snapshot) = (index.min(last), None)
            }
            Some(Rejection::Snapshot(position)) => {
                let base = self.snapshot.take().map_or_else(|| log.base(), |(base, _)| base);
                let after = position.filter(|(id, _)| *id == base.last).map(|(_, key)| key);
                self.snapshot = Some((base, after));
            }
        }
    }

    /// The entries after this index are still to be sent, as long as it is up.
    pub fn needed_after(&self, now: Time) -> u64 {
        match &self.snapshot {
            _ if now >= self.until => u64::MAX,
            Some((base, _)) => base.last.index,
            None => self.sent_after,
        }
    }

    pub fn has_received(&self, log: &Log) -> bool {
        self.sent_after == log.last().index && self.snapshot.is_none()
    }

    pub fn deadline(&self, log: &Log) -> Time {
        match (self.is_in_flight, self.has_received(log)) {
            (false, false) => Time::ZERO,
            _ if self.match_index == log.last().index => Time::NEVER,
            _ => self.probe_at,
        }
    }

    /// The message that is due. A probe has no entries, so a voter that is down costs little.
    pub fn poll(&mut self, step: &Step, log: &Log, term: u64, lease: Duration) -> Option<Message> {
        if step.now < self.deadline(log) {
            return None;
        }
        let is_probe = self.is_in_flight || self.has_received(log);
        if !is_probe {
            self.backoff = Backoff::default();
        }
        let (first, longest) = (timers::RENEWAL_RETRY.of(lease), timers::RENEWAL.of(lease));
        self.probe_at = step.now + self.backoff.next(first, longest);
        Some(self.next_message(log, term, is_probe))
    }

    /// The news of a transaction that it could apply. If that is lost, the next renewal has it.
    pub fn poll_commit(&mut self, log: &Log, term: u64) -> Option<Message> {
        let index = log.commit_index().min(self.sent_after);
        (self.told_commit < index.min(log.last_transaction())).then(|| {
            self.told_commit = index;
            Message::Commit { term, index }
        })
    }

    pub fn next_message(&mut self, log: &Log, term: u64, is_probe: bool) -> Message {
        (self.serial, self.is_in_flight) = (self.serial + 1, true);
        let (serial, commit, size) = (self.serial, log.commit_index(), log.sizes.page());
        let append =
            |previous, entries| Message::Append(Append { term, serial, previous, entries, commit });
        let previous = log.id_at(self.sent_after);
        match previous.filter(|_| self.snapshot.is_none()) {
            _ if is_probe => append(previous.unwrap_or(log.last()), Vec::new()),
            Some(previous) => {
                self.told_commit = commit.min(log.last_transaction()).min(previous.index);
                append(previous, log.entries_after(previous.index, size))
            }
            None => {
                // The entries that would repair this snapshot have been dropped.
                self.snapshot.take_if(|(base, _)| log.id_at(base.last.index).is_none());
                let (base, after) = self.snapshot.get_or_insert_with(|| (log.base(), None)).clone();
                let values = log.state().chunk(after.as_ref(), size);
                Message::SnapshotChunk(SnapshotChunk { term, serial, base, after, values })
            }
        }
    }
}
