//! What a subscription hands to its host.

use std::fmt;

use uuid::Uuid;

use super::segment::{HEADER_SIZE, Segment};

/// What comes next in a channel. Each starts at the position where the one before ended.
#[derive(Clone, Debug)]
pub enum Delivery {
    /// One or more messages.
    Messages(Messages),
    /// The state as of a position, in place of the messages up to it.
    Checkpoint {
        /// The last message that it includes.
        position: u64,
        /// What its member saved.
        state: Vec<u8>,
    },
    /// The voters have dropped messages that this subscriber had not read.
    Gap {
        /// The first position that is lost.
        first_lost: u64,
        /// Where the subscription goes on.
        next: u64,
    },
}

/// A message of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message<'a> {
    /// From 1, with no gaps.
    pub position: u64,
    /// The member or client that published it.
    pub sender: Uuid,
    /// What it published.
    pub data: &'a [u8],
}

/// Messages with consecutive positions. On a voter they share the log's memory.
#[derive(Clone)]
pub struct Messages {
    segments: Vec<Segment>,
    cursor: Cursor,
}

#[derive(Clone, Copy)]
struct Cursor {
    segment: usize,
    offset: usize,
    position: u64,
}

impl Cursor {
    fn next<'a>(&mut self, segments: &'a [Segment]) -> Option<Message<'a>> {
        let (segment, position) = (segments.get(self.segment)?, self.position);
        let (data, offset) = segment.message_at(self.offset)?;
        *self = match position + 1 {
            position if position < segment.end => Cursor { offset, position, ..*self },
            position => Cursor { segment: self.segment + 1, offset: HEADER_SIZE, position },
        };
        Some(Message { position, sender: segment.sender, data })
    }
}

impl Messages {
    /// Takes consecutive segments, of which the first has `from`.
    pub(super) fn new(segments: Vec<Segment>, from: u64) -> Messages {
        let mut cursor = Cursor { segment: 0, offset: HEADER_SIZE, position: segments[0].first };
        while cursor.position < from && cursor.next(&segments).is_some() {}
        Messages { segments, cursor }
    }

    /// The messages, in order.
    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        let mut cursor = self.cursor;
        std::iter::from_fn(move || cursor.next(&self.segments))
    }

    /// Takes the first message off.
    pub fn pop(&mut self) -> Option<Message<'_>> {
        self.cursor.next(&self.segments)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.end - self.cursor.position) as usize
    }

    /// Whether all have been taken off.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl fmt::Debug for Messages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
