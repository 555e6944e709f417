//! Consecutive messages of one sender, as they are stored and sent.
//!
//! ```text
//! first position (8) | count (4) | sender (16) | for each message: length (4) | data
//! ```

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::base::bytes::Bytes;
use crate::limits::MESSAGE_OVERHEAD;
use crate::log::MAX_TERM;

pub(super) const HEADER_SIZE: usize = 28;
const LENGTH_SIZE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Bytes", into = "Bytes")]
pub(crate) struct Segment {
    pub first: u64,
    /// The position after its last message.
    pub end: u64,
    pub sender: Uuid,
    bytes: Bytes,
}

impl Segment {
    /// Reads only the header.
    pub fn new(bytes: Bytes) -> Option<Segment> {
        let (first, rest) = bytes.split_first_chunk()?;
        let (count, rest) = rest.split_first_chunk()?;
        let (first, sender) = (u64::from_be_bytes(*first), Uuid::from_bytes(*rest.first_chunk()?));
        let end = first.checked_add(u32::from_be_bytes(*count).into())?;
        (first < end && end < MAX_TERM).then_some(Segment { first, end, sender, bytes })
    }

    pub fn has(&self, position: u64) -> bool {
        (self.first..self.end).contains(&position)
    }

    /// What it takes in a page or in memory.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of::<Segment>()
    }

    /// What its messages count for against a channel's `keep`.
    pub fn kept_bytes(&self) -> usize {
        let count = (self.end - self.first) as usize;
        self.bytes.len() - HEADER_SIZE + count * (MESSAGE_OVERHEAD - LENGTH_SIZE)
    }

    /// The message at a byte offset, and the offset of the next.
    pub fn message_at(&self, offset: usize) -> Option<(&[u8], usize)> {
        let (length, rest) = self.bytes.get(offset..)?.split_first_chunk()?;
        let data = rest.get(..u32::from_be_bytes(*length) as usize)?;
        Some((data, offset + LENGTH_SIZE + data.len()))
    }
}

/// For a segment from a peer, which must hold as many messages as it says.
impl TryFrom<Bytes> for Segment {
    type Error = &'static str;

    fn try_from(bytes: Bytes) -> Result<Segment, Self::Error> {
        let is_whole = |it: &Segment| {
            let next = |offset, _| Some(it.message_at(offset)?.1);
            (it.first..it.end).try_fold(HEADER_SIZE, next) == Some(it.bytes.len())
        };
        Segment::new(bytes).filter(is_whole).ok_or("a malformed segment")
    }
}

impl From<Segment> for Bytes {
    fn from(segment: Segment) -> Bytes {
        segment.bytes
    }
}

/// The messages of a segment that is being built.
#[derive(Default)]
pub(super) struct SegmentBuilder {
    count: u32,
    bytes: Vec<u8>,
}

impl SegmentBuilder {
    pub fn push(&mut self, data: &[u8]) {
        self.bytes.resize(self.bytes.len().max(HEADER_SIZE), 0);
        self.bytes.extend((data.len() as u32).to_be_bytes());
        self.bytes.extend(data);
        self.count += 1;
    }

    /// `end` is the position after the last message. `None` if there are no messages.
    pub fn finish(mut self, end: u64, sender: Uuid) -> Option<Segment> {
        let header = self.bytes.get_mut(..HEADER_SIZE)?;
        header[..8].copy_from_slice(&(end - u64::from(self.count)).to_be_bytes());
        header[8..12].copy_from_slice(&self.count.to_be_bytes());
        header[12..].copy_from_slice(sender.as_bytes());
        Segment::new(self.bytes.into())
    }
}
