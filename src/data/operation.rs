//! What a member may propose, and what comes of it. The log stores outcomes, so a change must leave
//! old ones readable. The frequent variants have short names, since each message carries one.

use serde::{Deserialize, Serialize};

use crate::base::bytes::Bytes;
use crate::channel::{ChannelSpec, Chunk, ChunkOutcome, Opened};
use crate::limits::MAX_DATA;
use crate::{Answer, Error, Result, map, proposal};

/// What an operation counts for beyond its names and data, for the records that it also writes.
const OVERHEAD: usize = 112;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    #[serde(rename = "p")]
    Publish(ChannelSpec, Bytes),
    /// Starts a subscription. It creates the channel, so that a later delete cannot go unnoticed.
    Open(ChannelSpec),
    Chunk(Chunk),
    DeleteChannel(ChannelSpec),
    #[serde(rename = "w")]
    Write(map::Write),
    /// A put that waits for its member's session, and is never sent as such.
    #[serde(skip)]
    Ephemeral(map::Write),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    #[serde(rename = "p")]
    Position(u64),
    #[serde(rename = "v")]
    Version(u64),
    Existed(bool),
    Opened(Opened),
    Chunk(ChunkOutcome),
    Done,
    Refused(map::Refusal),
}

impl proposal::Operation for Operation {
    type Outcome = Outcome;

    fn size(&self) -> usize {
        let (name, data) = match self {
            Operation::Publish(spec, data) => (spec.name(), data.len()),
            Operation::Open(spec) | Operation::DeleteChannel(spec) => (spec.name(), 0),
            Operation::Chunk(chunk) => (&*chunk.channel, chunk.bytes.len()),
            Operation::Write(write) | Operation::Ephemeral(write) => {
                (&*write.key, write.value.as_ref().map_or(0, |value| value.len()))
            }
        };
        OVERHEAD + 2 * name.len() + data
    }

    fn is_valid(&self) -> bool {
        match self {
            Operation::Publish(spec, data) => spec.check().is_ok() && data.len() <= MAX_DATA,
            Operation::Open(spec) | Operation::DeleteChannel(spec) => spec.check().is_ok(),
            Operation::Chunk(chunk) => chunk.is_valid(),
            Operation::Write(write) => write.is_valid(),
            Operation::Ephemeral(_) => false,
        }
    }
}

impl Outcome {
    /// What the host that asked gets.
    pub fn into_answer(self) -> Result<Answer> {
        match self {
            Outcome::Position(position) => Ok(Answer::Position(position)),
            Outcome::Version(version) => Ok(Answer::Version(version)),
            Outcome::Existed(existed) => Ok(Answer::Existed(existed)),
            Outcome::Done => Ok(Answer::Done),
            Outcome::Refused(refusal) => Err(refusal.into()),
            Outcome::Opened(_) | Outcome::Chunk(_) => Err(unreadable()),
        }
    }
}

pub(crate) fn unreadable() -> Error {
    Error::Unconfirmed("the leader's answer could not be read")
}
