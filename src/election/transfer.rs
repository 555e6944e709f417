//! Copies a newer record from another member, a part at a time.
//!
//! Entries go in the order of their versions, and a rewritten entry gets a higher one. So the last
//! part completes an exact copy even if the source was written to meanwhile.

use super::message::{Chunk, Message};
use super::record::{Entries, LogId, Record};
use super::step::Step;
use super::timers;
use crate::Time;
use crate::base::member::Peer;
use crate::limits::{MAX_RECORD_BYTES, MAX_RECORD_KEYS, MAX_RECORD_VALUE};

/// What an entry takes in a part besides its key and value.
const ENTRY_OVERHEAD: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Transfer {
    /// The stamp that the source was last known to have.
    wanted: LogId,
    /// Until then, a request is taken to be on its way.
    retry_at: Time,
    partial: Option<Partial>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Partial {
    entries: Entries,
    /// The newest write received.
    cursor: LogId,
    /// The source's stamp at the last part. An older source would leave gaps.
    source: LogId,
}

impl Transfer {
    /// Asks `source`, which has `last_write`, for what `record` lacks.
    pub fn pull(&mut self, step: &mut Step, record: &Record, source: Peer, last_write: LogId) {
        if last_write <= record.last_write {
            return;
        }
        self.wanted = last_write;
        if step.now >= self.retry_at {
            self.retry_at = step.after(timers::REQUEST_RETRY);
            let cursor = self.partial.as_ref().map_or(record.last_write, |partial| partial.cursor);
            step.reply(source, Message::ChunkRequest(cursor));
        }
    }

    /// Takes a part, and replaces the record's replicated state if that was the last.
    pub fn receive(&mut self, step: &mut Step, record: &mut Record, from: Peer, chunk: Chunk) {
        let partial = self.partial.take_if(|partial| Some(partial.cursor) == chunk.after);
        let continues = |partial: &Partial| {
            partial.source.term == chunk.last_write.term && partial.source <= chunk.last_write
        };
        let mut entries = match (partial.filter(continues), chunk.after) {
            _ if chunk.last_write <= record.last_write => return,
            (Some(partial), _) => partial.entries,
            (None, Some(after)) if after == record.last_write => record.entries.clone(),
            (None, Some(_)) => return,
            (None, None) => Entries::default(),
        };
        let version = chunk.entries.last().map_or(0, |(_, entry)| entry.version);
        chunk.entries.into_iter().for_each(|(key, entry)| entries.insert(key, entry));
        // Halfway, a copy may hold old values that the source has since made smaller.
        if entries.bytes() > 2 * MAX_RECORD_BYTES || entries.map().len() > MAX_RECORD_KEYS {
            return;
        }
        let Chunk { last_write, parent, voters, group, .. } = chunk;
        if chunk.is_last {
            let term = record.term.max(last_write.term);
            let (lease, binding) = (record.lease, record.binding);
            *record = Record { term, lease, last_write, parent, voters, entries, group, binding };
            self.partial = None;
        } else {
            let cursor = LogId { term: last_write.term, index: version };
            self.partial = Some(Partial { entries, cursor, source: last_write });
        }
        self.retry_at = Time::ZERO;
        self.pull(step, record, from, self.wanted.max(last_write));
    }
}

/// The next part for a member that has everything up to `cursor`.
pub(super) fn chunk_after(record: &Record, cursor: LogId) -> Chunk {
    let after = record.descends_from(cursor).then_some(cursor);
    let known = after.map_or(0, |last_write| last_write.index);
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
    let (voters, group) = (record.voters.clone(), record.group);
    Chunk {
        last_write: record.last_write,
        parent: record.parent,
        voters,
        group,
        after,
        entries,
        is_last,
    }
}
