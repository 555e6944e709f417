//! The leader's changes to channels, within one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::deletion::{MAX_DROPPED, drop_some};
use super::record::{ChannelId, Checkpoint, LAST_ID, Record, decode};
use super::segment::{Segment, SegmentBuilder};
use super::spec::ChannelSpec;
use super::upload::{Chunk, ChunkOutcome};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::log::{OpenTransaction, Table};
use crate::wire::codec;

/// A member that sends no chunk for this long loses its turn to any other that saves a checkpoint.
const UPLOAD_PATIENCE: Duration = Duration::from_secs(5);

/// The channels whose upload has lately made progress, which a leader keeps for its term.
pub(crate) type Uploading = DeadlineMap<ChannelId>;

/// A channel as a new subscriber finds it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Opened {
    pub channel: ChannelId,
    /// The position of the next message.
    pub end: u64,
    /// That of the checkpoint, or 0.
    pub checkpoint: u64,
}

pub(crate) struct Writer<'t, 'l> {
    pub transaction: &'t mut OpenTransaction<'l>,
    sender: Uuid,
    recoveries: u64,
    /// The records and the messages that [`Writer::finish`] writes.
    changed: BTreeMap<ChannelId, (Record, SegmentBuilder)>,
    unwritten_bytes: usize,
    /// How many more positions of deleted channels it may drop.
    droppable: u64,
    /// A batch mostly names one channel.
    last_named: Option<(Arc<str>, ChannelId)>,
}

impl<'t, 'l> Writer<'t, 'l> {
    pub fn new(transaction: &'t mut OpenTransaction<'l>, sender: Uuid) -> Self {
        Writer {
            recoveries: transaction.recoveries(),
            transaction,
            sender,
            changed: BTreeMap::new(),
            unwritten_bytes: 0,
            droppable: MAX_DROPPED,
            last_named: None,
        }
    }

    pub fn has_room(&self, size: usize) -> bool {
        self.transaction.has_room(self.unwritten_bytes + size)
    }

    fn find(&mut self, name: &Arc<str>) -> Option<ChannelId> {
        if self.last_named.as_ref().is_none_or(|(last, _)| last != name) {
            let number = decode(self.transaction.read(Table::ChannelIds, name))?;
            self.last_named =
                Some((name.clone(), ChannelId { number, recoveries: self.recoveries }));
        }
        self.last_named.as_ref().map(|&(_, id)| id)
    }

    /// `None` if the group has no room for a new channel.
    fn find_or_create(&mut self, spec: &ChannelSpec) -> Option<ChannelId> {
        self.find(&spec.name).or_else(|| {
            self.has_room(spec.name.len()).then_some(())?;
            let last: Option<u64> = decode(self.transaction.read(Table::Channels, LAST_ID));
            let id = ChannelId { number: last.unwrap_or(0) + 1, recoveries: self.recoveries };
            let encoded = Some(codec::encode(&id.number).into());
            self.transaction.write(Table::Channels, LAST_ID, Clone::clone(&encoded));
            self.transaction.write(Table::ChannelIds, spec.name.clone(), encoded);
            self.changed.insert(id, (Record::new(spec.keep), SegmentBuilder::default()));
            Some(id)
        })
    }

    fn record(&self, id: ChannelId) -> Record {
        self.changed
            .get(&id)
            .map_or_else(|| stored_record(self.transaction, id), |(record, _)| *record)
    }

    fn change(&mut self, id: ChannelId) -> &mut (Record, SegmentBuilder) {
        let (transaction, lowest) = (&mut *self.transaction, id.lowest_position());
        self.changed.entry(id).or_insert_with(|| {
            let mut record = stored_record(transaction, id);
            if record.end < lowest {
                transaction.delete_range(
                    Table::Segments,
                    id.segment_name(lowest - 1),
                    id.segment_name(0),
                );
                (record.first, record.end, record.kept_bytes) = (lowest, lowest, 0);
            }
            (record, SegmentBuilder::default())
        })
    }

    /// `None` if the group is full.
    pub fn open(&mut self, spec: &ChannelSpec) -> Option<Opened> {
        let channel = self.find_or_create(spec)?;
        let Record { end, checkpoint, .. } = self.record(channel);
        Some(Opened { channel, end, checkpoint: checkpoint.map_or(0, |it| it.position) })
    }

    /// Returns the message's position; `None` if the group is full.
    pub fn publish(&mut self, spec: &ChannelSpec, data: &[u8]) -> Option<u64> {
        let id = self.has_room(data.len()).then(|| self.find_or_create(spec))??;
        Some(self.append(id, spec.keep, data))
    }

    /// Returns the change's position, which is its version.
    pub fn append_map_change(&mut self, keep: usize, change: &[u8]) -> u64 {
        self.append(ChannelId::map_changes(self.recoveries), Some(keep), change)
    }

    fn append(&mut self, id: ChannelId, keep: Option<usize>, data: &[u8]) -> u64 {
        self.unwritten_bytes += data.len();
        let (record, segment) = self.change(id);
        segment.push(data);
        (record.keep, record.end) = (keep.unwrap_or(record.keep), record.end + 1);
        record.end - 1
    }

    pub fn delete(&mut self, spec: &ChannelSpec) {
        let Some(id) = self.find(&spec.name) else { return };
        let Record { first, end, .. } = self.record(id);
        self.last_named = None;
        self.changed.remove(&id);
        self.transaction.write(Table::ChannelIds, spec.name.clone(), None);
        self.transaction.write(Table::Channels, id.to_string(), None);
        drop_some(self.transaction, id, first..end, &mut self.droppable);
        self.transaction.delete_under(Table::Chunks, id);
    }

    /// Members take turns, so that however many save at once, a channel holds two checkpoints at most.
    pub fn save_chunk(
        &mut self,
        now: Time,
        uploading: &mut Uploading,
        chunk: Chunk,
    ) -> ChunkOutcome {
        let Chunk { channel, checkpoint, offset, bytes } = chunk;
        let Some(id) = self.find(&channel) else { return ChunkOutcome::PastEnd { last: 0 } };
        let (record, saved) = (self.record(id), offset + bytes.len());
        while uploading.pop_expired(now).is_some() {}
        let is_free = offset == 0 && (uploading.get(id).is_none() || saved == checkpoint.size);
        if checkpoint.position >= record.end {
            return ChunkOutcome::PastEnd { last: record.end - 1 };
        } else if record.checkpoint.is_some_and(|it| it.position >= checkpoint.position) {
            return ChunkOutcome::Complete;
        } else if record.upload != Some((checkpoint, offset)) && !is_free {
            return ChunkOutcome::Busy;
        }
        let upload = self.change(id).0.upload.take();
        uploading.remove(id);
        let has_room = self.has_room(bytes.len());
        self.drop_chunks(id, upload.map(|(it, _)| it).filter(|_| offset == 0 || !has_room));
        if !has_room {
            return ChunkOutcome::Full;
        }
        self.transaction.write(Table::Chunks, id.chunk_name(checkpoint, offset), Some(bytes));
        if saved < checkpoint.size {
            uploading.insert(id, now + UPLOAD_PATIENCE, ());
            self.change(id).0.upload = Some((checkpoint, saved));
            return ChunkOutcome::Saved;
        }
        self.change(id).0.checkpoint = Some(checkpoint);
        self.drop_chunks(id, record.checkpoint);
        ChunkOutcome::Complete
    }

    fn drop_chunks(&mut self, id: ChannelId, checkpoint: Option<Checkpoint>) {
        if let Some(checkpoint) = checkpoint {
            self.transaction.delete_under(Table::Chunks, id.checkpoint_name(checkpoint));
        }
    }

    /// Writes the new segments and records, and drops the segments that `keep` no longer covers.
    pub fn finish(self) {
        let transaction = self.transaction;
        for (id, (mut record, segment)) in self.changed {
            if let Some(segment) = segment.finish(record.end, self.sender) {
                record.kept_bytes += segment.kept_bytes();
                let name = id.segment_name(segment.first);
                transaction.write(Table::Segments, name, Some(segment.into()));
                trim(transaction, id, &mut record);
            }
            transaction.write(Table::Channels, id.to_string(), Some(codec::encode(&record).into()));
        }
    }
}

fn stored_record(transaction: &OpenTransaction, id: ChannelId) -> Record {
    decode(transaction.read(Table::Channels, &id.to_string())).unwrap_or(Record::new(None))
}

/// The newest segment always stays. After `keep` was lowered, each publish drops only some: four
/// times what the largest message displaces.
fn trim(transaction: &mut OpenTransaction, id: ChannelId, record: &mut Record) {
    let first = record.first;
    let mut budget = 0..MAX_DROPPED;
    while record.kept_bytes > record.keep
        && budget.next().is_some()
        && let Some(stored) = transaction.read(Table::Segments, &id.segment_name(record.first))
        && let Some(oldest) = Segment::new(stored.clone()).filter(|it| it.end < record.end)
        && let Some(rest) = record.kept_bytes.checked_sub(oldest.kept_bytes())
        && rest >= record.keep
    {
        (record.first, record.kept_bytes) = (oldest.end, rest);
    }
    if record.first > first {
        let (from, to) = (id.segment_name(record.first - 1), id.segment_name(first - 1));
        transaction.delete_range(Table::Segments, from, to);
    }
}
