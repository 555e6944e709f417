//! Copies a newer record from another member, a part at a time.
//!
//! Entries go in the order of their versions, and a rewritten entry gets a higher one. So the last
//! part completes an exact copy even if the source was written to meanwhile.

use super::message::{Message, Part};
use super::record::{Entries, Record, Stamp};
use super::step::Step;
use crate::Time;
use crate::base::member::Peer;
use crate::limits::{MAX_RECORD_BYTES, MAX_RECORD_KEYS, MAX_RECORD_VALUE};

/// What an entry takes in a part besides its key and value.
const ENTRY_OVERHEAD: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Transfer {
    /// The stamp that the source was last known to have.
    wanted: Stamp,
    /// Until then, a request is taken to be on its way.
    retry_at: Time,
    partial: Option<Partial>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Partial {
    entries: Entries,
    /// The newest write received.
    cursor: Stamp,
    /// The source's stamp at the last part. An older source would leave gaps.
    source: Stamp,
}

impl Transfer {
    /// Asks `source`, which has `stamp`, for what `record` lacks.
    pub fn pull(&mut self, step: &mut Step, record: &Record, source: Peer, stamp: Stamp) {
        if stamp <= record.stamp {
            return;
        }
        self.wanted = stamp;
        if step.now >= self.retry_at {
            self.retry_at = step.after(8);
            let cursor = self.partial.as_ref().map_or(record.stamp, |partial| partial.cursor);
            step.reply(source, Message::Fetch(cursor));
        }
    }

    /// Takes a part, and replaces the record's replicated state if that was the last.
    pub fn receive(&mut self, step: &mut Step, record: &mut Record, from: Peer, part: Part) {
        let partial = self.partial.take_if(|partial| Some(partial.cursor) == part.after);
        let continues = |partial: &Partial| {
            partial.source.term == part.stamp.term && partial.source <= part.stamp
        };
        let mut entries = match (partial.filter(continues), part.after) {
            _ if part.stamp <= record.stamp => return,
            (Some(partial), _) => partial.entries,
            (None, Some(after)) if after == record.stamp => record.entries.clone(),
            (None, Some(_)) => return,
            (None, None) => Entries::default(),
        };
        let version = part.entries.last().map_or(0, |(_, entry)| entry.version);
        part.entries.into_iter().for_each(|(key, entry)| entries.insert(key, entry));
        // Halfway, a copy may hold old values that the source has since made smaller.
        if entries.bytes() > 2 * MAX_RECORD_BYTES || entries.map().len() > MAX_RECORD_KEYS {
            return;
        }
        let Part { stamp, parent, roster, group, .. } = part;
        if part.is_last {
            let term = record.term.max(stamp.term);
            let (lease, binding) = (record.lease, record.binding);
            *record = Record { term, lease, stamp, parent, roster, entries, group, binding };
            self.partial = None;
        } else {
            let cursor = Stamp { term: stamp.term, version };
            self.partial = Some(Partial { entries, cursor, source: stamp });
        }
        self.retry_at = Time::ZERO;
        self.pull(step, record, from, self.wanted.max(stamp));
    }
}

/// The next part for a member that has everything up to `cursor`.
pub(super) fn part_after(record: &Record, cursor: Stamp) -> Part {
    let after = record.descends_from(cursor).then_some(cursor);
    let known = after.map_or(0, |stamp| stamp.version);
    let mut newer: Vec<_> = record.entries.map().iter().filter(|e| e.1.version > known).collect();
    newer.sort_unstable_by_key(|(_, entry)| entry.version);
    let mut size = 0;
    let entries: Vec<_> = (newer.iter())
        .take_while(|(key, entry)| {
            size += key.len() + entry.value.len() + ENTRY_OVERHEAD;
            size <= MAX_RECORD_VALUE + ENTRY_OVERHEAD
        })
        .map(|&(key, entry)| (key.clone(), entry.clone()))
        .collect();
    let is_last = entries.len() == newer.len();
    let (roster, group) = (record.roster.clone(), record.group);
    Part { stamp: record.stamp, parent: record.parent, roster, group, after, entries, is_last }
}
