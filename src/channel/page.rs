//! Reads a channel from a voter's committed state.
//!
//! After a snapshot, and until the entries since its start are applied, a voter's values are from
//! different moments. Each was committed, though, and a segment or a chunk never changes. So a read
//! takes nothing from a value's absence but that it must wait.

use serde::{Deserialize, Serialize};

use super::record::{ChannelId, Checkpoint, LAST_ID, Record, decode};
use super::segment::Segment;
use crate::base::bytes::Bytes;
use crate::election::Election;
use crate::log::{State, Table, take_about};
use crate::{Error, Time};

/// When a reader takes the checkpoint, if that covers its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CheckpointUse {
    Never,
    /// If the message at its position is no longer kept.
    IfLost,
    /// Always, and it knows that there is one at this position or a later one.
    AtLeast(u64),
    /// The same, and it has this one up to that offset.
    Resume(Checkpoint, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PageQuery {
    pub channel: ChannelId,
    pub from: u64,
    pub checkpoint: CheckpointUse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Page {
    /// Consecutive segments, of which the first has the position that was asked for.
    Segments {
        segments: Vec<Segment>,
        is_last: bool,
    },
    Chunk {
        checkpoint: Checkpoint,
        offset: usize,
        bytes: Bytes,
    },
    /// The source has no messages before this position.
    Gap {
        next: u64,
    },
    Ended(End),
}

/// Why a channel's id names nothing any more.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum End {
    Deleted,
    Recovered,
}

impl From<End> for Error {
    fn from(end: End) -> Error {
        Error::ChannelDeleted(match end {
            End::Deleted => "the channel was deleted",
            End::Recovered => {
                "the group was recovered from a lost majority, so the channel's newest messages may \
                 be gone and their positions used again"
            }
        })
    }
}

/// The position after these segments, if they are consecutive and the first has `from`.
pub(super) fn end_of_segments(segments: &[Segment], from: u64) -> Option<u64> {
    let are_consecutive = segments.windows(2).all(|pair| pair[0].end == pair[1].first);
    (segments.first()?.has(from) && are_consecutive).then(|| segments[segments.len() - 1].end)
}

/// About `size` bytes; `None` if this member's log has nothing for the reader yet.
pub(super) fn read(election: &Election, now: Time, query: PageQuery, size: usize) -> Option<Page> {
    let PageQuery { channel, from, checkpoint: usage } = query;
    let state = election.log()?.state();
    if channel.recoveries != state.recoveries() {
        return (channel.recoveries < state.recoveries()).then_some(Page::Ended(End::Recovered));
    }
    let Some(record) = Record::read(state, channel) else {
        let last: u64 = decode(state.get(Table::Channels, LAST_ID))?;
        return (1..=last).contains(&channel.number).then_some(Page::Ended(End::Deleted));
    };
    let is_lost = from < record.first;
    let checkpoint = match usage {
        CheckpointUse::Never => None,
        CheckpointUse::IfLost => record.checkpoint.filter(|it| is_lost && it.position >= from),
        CheckpointUse::AtLeast(position)
        | CheckpointUse::Resume(Checkpoint { position, .. }, _) => {
            Some(record.checkpoint.filter(|it| it.position >= position)?)
        }
    };
    if let Some(checkpoint) = checkpoint {
        let offset = match usage {
            CheckpointUse::Resume(begun, offset) if begun == checkpoint => offset,
            _ => 0,
        };
        let bytes = state.get(Table::Chunks, &channel.chunk_name(checkpoint, offset))?.clone();
        return Some(Page::Chunk { checkpoint, offset, bytes });
    } else if is_lost {
        // A log that lags may lack the checkpoint that covers the gap.
        let is_sure = usage == CheckpointUse::Never || election.is_up_to_date(now);
        return is_sure.then_some(Page::Gap { next: record.first });
    } else if from >= record.end {
        return None;
    }
    let segments = take_about(segments_from(state, channel, from), size, Segment::size);
    let is_last = segments.last()?.end >= record.end;
    Some(Page::Segments { segments, is_last })
}

fn segments_from(state: &State, channel: ChannelId, from: u64) -> impl Iterator<Item = Segment> {
    let (prefix, mut next) = (format!("{channel}/"), from);
    state.scan_back(Table::Segments, &channel.segment_name(from)).map_while(move |(name, bytes)| {
        let segment =
            Segment::new(bytes.clone()).filter(|it| name.starts_with(&prefix) && it.has(next))?;
        next = segment.end;
        Some(segment)
    })
}
