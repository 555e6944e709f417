//! A member's checkpoints on their way into the log.
//!
//! Each is cut into chunks, of which only a few are proposed at a time, so that other writes never
//! wait behind much of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::record::Checkpoint;
use super::spec::ChannelSpec;
use crate::base::bytes::Bytes;
use crate::base::text::check_size;
use crate::election::Election;
use crate::limits::{MAX_CHANNEL_NAME, MAX_CHECKPOINT, MAX_DATA, MAX_UPLOADS};
use crate::proposal::Failure;
use crate::transport::Io;
use crate::{Answer, Error, RequestId, Result, Time};

const CHUNKS_AT_A_TIME: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub channel: Arc<str>,
    pub checkpoint: Checkpoint,
    pub offset: usize,
    pub bytes: Bytes,
}

impl Chunk {
    pub fn is_valid(&self) -> bool {
        let (size, len) = (self.checkpoint.size, self.bytes.len());
        (1..=MAX_CHANNEL_NAME).contains(&self.channel.len())
            && (size.min(1)..=MAX_DATA).contains(&len)
            && self.offset.saturating_add(len) <= size
            && size <= MAX_CHECKPOINT
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum ChunkOutcome {
    Saved,
    /// The channel has a whole checkpoint at this position or a later one.
    Complete,
    /// It is another member's turn.
    Busy,
    PastEnd {
        last: u64,
    },
    Full,
}

struct Upload {
    channel: Arc<str>,
    state: Arc<[u8]>,
    checkpoint: Checkpoint,
    deadline: Time,
    /// Where the next chunk starts; `None` once the last has been proposed.
    offset: Option<usize>,
    unanswered: u32,
    /// When it starts over, after it has lost its turn.
    retry_at: Option<Time>,
}

#[derive(Default)]
pub(crate) struct Uploads(BTreeMap<RequestId, Upload>);

impl Uploads {
    pub fn start(
        &mut self,
        request: RequestId,
        spec: &ChannelSpec,
        (position, state): (u64, Arc<[u8]>),
        deadline: Time,
    ) -> Result<()> {
        check_size("a checkpoint", state.len(), MAX_CHECKPOINT)?;
        if position == 0 {
            return Err(Error::invalid("a checkpoint's position must be 1 or more"));
        } else if self.0.len() >= MAX_UPLOADS {
            let what = "the table of checkpoints that are being saved";
            return Err(Error::Full { what, limit: MAX_UPLOADS });
        }
        let checkpoint = Checkpoint { id: 0, position, size: state.len() };
        let (channel, retry_at) = (spec.name.clone(), Some(Time::ZERO));
        let upload =
            Upload { channel, state, checkpoint, deadline, offset: None, unanswered: 0, retry_at };
        self.0.insert(request, upload);
        Ok(())
    }

    /// Hands `propose` the chunks that are due, each with its request and its deadline.
    pub fn advance(
        &mut self,
        io: &mut Io,
        election: &Election,
        mut propose: impl FnMut(Chunk, RequestId, Time) -> Result<()>,
    ) {
        let size = election.options().log_sizes.batch;
        self.0.retain(|&request, upload| {
            let mut result = upload.start_over_if_due(io);
            while result.is_ok()
                && let Some(chunk) = upload.next_chunk(size)
            {
                result = propose(chunk, request, upload.deadline);
            }
            result.map_err(|error| io.events.requests.complete(request, Err(error))).is_ok()
        });
    }

    /// Returns the request's result, if this ends it. A failure stands for the whole checkpoint.
    pub fn handle_outcome(
        &mut self,
        (now, election): (Time, &Election),
        request: RequestId,
        outcome: Result<ChunkOutcome, Failure>,
    ) -> Option<Result<Result<Answer>, Failure>> {
        let upload = self.0.get_mut(&request)?;
        upload.unanswered -= 1;
        let result = match outcome {
            Ok(ChunkOutcome::Saved) => return None,
            Ok(ChunkOutcome::Busy) => {
                upload.retry_at = Some(now + election.resend_intervals().0);
                return None;
            }
            Ok(ChunkOutcome::Complete) => Ok(Ok(Answer::Done)),
            Ok(ChunkOutcome::Full) => Ok(Err(Error::storage_full())),
            Ok(ChunkOutcome::PastEnd { last }) => Ok(Err(Error::invalid(format!(
                "a checkpoint at position {} is past the channel's last message, which is {last}",
                upload.checkpoint.position
            )))),
            Err(_) if upload.offset.is_some() => Err(Failure::NotApplied),
            Err(failure) => Err(failure),
        };
        self.0.remove(&request);
        Some(result)
    }

    /// Ends all, and returns their requests.
    pub fn clear(&mut self) -> impl Iterator<Item = RequestId> + use<> {
        std::mem::take(&mut self.0).into_keys()
    }

    pub fn deadline(&self) -> Time {
        let waiting = self.0.values().filter(|upload| upload.unanswered == 0);
        waiting.filter_map(|it| Some(it.retry_at?.min(it.deadline))).fold(Time::NEVER, Time::min)
    }
}

impl Upload {
    fn start_over_if_due(&mut self, io: &mut Io) -> Result<()> {
        match self.retry_at.filter(|_| self.unanswered == 0) {
            Some(at) if at <= io.now => {
                (self.checkpoint.id, self.offset, self.retry_at) = (io.rng.random(), Some(0), None);
            }
            Some(_) if self.deadline <= io.now => {
                return Err(Error::Timeout(
                    "another member is saving a checkpoint, so this one was not saved",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn next_chunk(&mut self, size: usize) -> Option<Chunk> {
        let offset = self.offset.filter(|_| self.retry_at.is_none())?;
        // The first goes alone, since it may be another member's turn.
        if self.unanswered >= if offset == size { 1 } else { CHUNKS_AT_A_TIME } {
            return None;
        }
        let end = self.state.len().min(offset + size);
        (self.offset, self.unanswered) =
            (Some(end).filter(|&end| end < self.state.len()), self.unanswered + 1);
        let (channel, bytes) = (self.channel.clone(), self.state[offset..end].into());
        Some(Chunk { channel, checkpoint: self.checkpoint, offset, bytes })
    }
}
