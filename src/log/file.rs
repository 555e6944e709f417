//! The format of a voter's file: the magic, the format number, and frames.
//!
//! ```text
//! frame: length (4) | synced (8) | header check (4) | items (length) | XXH3-64 of the file so far (8)
//! ```
//!
//! `synced` is how much of the file was durable when the frame was written, and a seal, which
//! is an empty frame, follows each sync. So a bad frame that a later one calls durable is damage, and any other is a
//! write that a power cut tore and that was never acknowledged.
//!
//! The file ends with the checksum of all before it, as format 1 did, so that 0.1.0 knows it for a
//! later format. Only zeros may follow, as padding.

use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64, xxh3_64_with_seed};

use super::entry::{Base, Entry, HardState, MAX_TERM, Write};
use super::format_1;
use super::memory::{Log, Sizes};
use super::state::State;
use crate::base::safety::Rule;
use crate::limits::MAX_LEASE;
use crate::wire::codec;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"swimring";
/// Format 3 has the frames of format 2, with transactions and more tables.
const FORMAT: u32 = 3;
const HEADER_SIZE: usize = 16;
const CHECKSUM_SIZE: usize = 8;

/// Whose file it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub uuid: Uuid,
    pub election: String,
}

/// A file is an owner, the values of a snapshot, its base, and then hard states and entries.
#[derive(Serialize, Deserialize)]
pub(super) enum Item {
    Owner(Owner),
    Values(Vec<Write>),
    Base(Base),
    HardState(HardState),
    /// They replace any after the index `after`. The log is committed up to `commit`.
    Entries {
        after: u64,
        entries: Vec<Entry>,
        commit: u64,
    },
}

/// The end of a file, where the next frame goes.
#[derive(Clone, Default)]
pub(super) struct End {
    pub len: usize,
    /// How much of the file is durable.
    synced: usize,
    checksum: Xxh3Default,
    /// The last seal.
    pub seal: Vec<u8>,
}

impl End {
    /// Starts a file in `out`.
    pub fn start(out: &mut Vec<u8>) -> End {
        End::start_in(FORMAT, out)
    }

    fn start_in(format: u32, out: &mut Vec<u8>) -> End {
        let mut end = End::default();
        out.extend(MAGIC.iter().chain(&format.to_be_bytes()));
        end.advance(out);
        end
    }

    pub fn into_synced(self) -> End {
        End { synced: self.len, ..self }
    }

    fn advance(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.checksum.update(bytes);
    }

    pub fn write_frame(&mut self, out: &mut Vec<u8>, items: &[Item]) {
        let start = out.len();
        out.extend([0; HEADER_SIZE]);
        items.iter().for_each(|item| codec::append(out, item));
        let frame = &mut out[start..];
        let length = (frame.len() - HEADER_SIZE) as u32;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame[4..12].copy_from_slice(&(self.synced as u64).to_be_bytes());
        let check = xxh3_64_with_seed(&frame[..12], self.len as u64) as u32;
        frame[12..HEADER_SIZE].copy_from_slice(&check.to_be_bytes());
        self.advance(frame);
        let checksum = self.checksum.digest().to_be_bytes();
        out.extend(checksum);
        self.advance(&checksum);
    }

    /// Writes the empty frame that says that all before it is durable.
    pub fn write_seal(&mut self, out: &mut Vec<u8>) {
        self.synced = self.len;
        let mut seal = Vec::new();
        self.write_frame(&mut seal, &[]);
        out.extend(&seal);
        self.seal = seal;
    }

    /// The items of the next frame, if it is whole.
    fn read_frame<'a>(&mut self, file: &'a [u8]) -> Option<&'a [u8]> {
        let (length, _) = read_header(file, self.len)?;
        let frame = file[self.len..].get(..HEADER_SIZE + length + CHECKSUM_SIZE)?;
        let (covered, checksum) = frame.split_last_chunk()?;
        let mut next = self.clone();
        next.advance(covered);
        (next.checksum.digest() == u64::from_be_bytes(*checksum)).then(|| {
            next.advance(checksum);
            *self = next;
            &covered[HEADER_SIZE..]
        })
    }
}

/// The length and `synced` of a frame at this offset.
fn read_header(file: &[u8], at: usize) -> Option<(usize, u64)> {
    let header: &[u8; HEADER_SIZE] = file[at..].first_chunk()?;
    let (fields, check) = header.split_last_chunk()?;
    let (length, synced) = fields.split_first_chunk()?;
    (xxh3_64_with_seed(fields, at as u64) as u32 == u32::from_be_bytes(*check)).then_some((
        u32::from_be_bytes(*length) as usize,
        u64::from_be_bytes(synced.try_into().ok()?),
    ))
}

fn unpadded_len(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

/// What a voter's file holds.
pub(crate) struct Stored {
    pub owner: Owner,
    pub hard_state: HardState,
    pub log: Log,
    /// How many bytes of a torn write follow the last whole frame, without the zeros at its end.
    pub torn: usize,
    /// `None` if the file must be written anew: it has an older format, or its last frame has no seal. That
    /// frame may have been acknowledged, or may be only in the page cache after a failed sync.
    pub(super) end: Option<End>,
}

impl Stored {
    /// `path` is for the error.
    pub fn decode(file: &[u8], path: &Path, sizes: Sizes) -> Result<Stored> {
        let format = file.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk());
        let whole = |len: usize| {
            let (covered, checksum) = file.get(..len)?.split_last_chunk()?;
            covered
                .get(MAGIC.len() + 4..)
                .filter(|_| xxh3_64(covered) == u64::from_be_bytes(*checksum))
        };
        // The checksum may end in zeros too.
        let is_padded_whole =
            || (0..=CHECKSUM_SIZE).any(|zeros| whole(unpadded_len(file) + zeros).is_some());
        let stored = match format.map(|bytes| u32::from_be_bytes(*bytes)) {
            Some(1) => whole(file.len()).and_then(|body| Stored::migrate(body, sizes)),
            Some(format @ (2 | FORMAT)) => Stored::replay(file, format, sizes),
            Some(format) if is_padded_whole() => {
                return Err(Error::Record(format!(
                    "{path:?} has format {format}, and this release reads up to {FORMAT}: upgrade it"
                )));
            }
            _ => None,
        };
        stored.filter(Stored::is_valid).ok_or_else(|| {
            Error::Record(format!(
                "{path:?} is damaged: if a majority of the voters have theirs, move it away and \
                 this member will rejoin blank"
            ))
        })
    }

    fn migrate(body: &[u8], sizes: Sizes) -> Option<Stored> {
        let (owner, record): (Owner, format_1::Record) = rmp_serde::from_slice(body).ok()?;
        let (hard_state, base, state) = record.migrate();
        let log = base.is_valid().then(|| Log::new(base, state, sizes))?;
        Some(Stored { owner, hard_state, log, torn: 0, end: None })
    }

    fn replay(file: &[u8], format: u32, sizes: Sizes) -> Option<Stored> {
        let (mut end, mut state, mut is_sealed) =
            (End::start_in(format, &mut Vec::new()), State::default(), false);
        let (mut owner, mut hard_state, mut log) = (None, None, None::<Log>);
        while let Some(mut items) = end.read_frame(file) {
            is_sealed = items.is_empty();
            while !items.is_empty() {
                match codec::take(&mut items)? {
                    Item::Owner(stored) => owner = Some(stored),
                    Item::Values(values) => values.iter().for_each(|value| state.apply(value)),
                    Item::Base(base) if !base.is_valid() => return None,
                    Item::Base(base) => {
                        log = Some(Log::new(base, std::mem::take(&mut state), sizes))
                    }
                    Item::HardState(stored) => hard_state = Some(stored),
                    Item::Entries { after, entries, commit } => {
                        let log = log.as_mut()?;
                        let is_valid =
                            after <= log.last().index && entries.iter().all(Entry::is_valid);
                        (is_valid && log.extend(after, entries)).then_some(())?;
                        log.commit(commit);
                        log.trim(u64::MAX);
                    }
                }
            }
        }
        let was_synced =
            |at| read_header(file, at).is_some_and(|(_, synced)| synced > end.len as u64);
        if (end.len + 1..file.len()).any(was_synced) && Rule::RefuseDamage.is_on() {
            return None;
        }
        let torn = unpadded_len(&file[end.len..]);
        let end = (is_sealed && format == FORMAT).then(|| End {
            seal: file[end.len - HEADER_SIZE - CHECKSUM_SIZE..end.len].into(),
            ..end
        });
        Some(Stored { owner: owner?, hard_state: hard_state?, log: log?, torn, end })
    }

    fn is_valid(&self) -> bool {
        (self.log.last().term..MAX_TERM).contains(&self.hard_state.term)
            && self.hard_state.lease <= MAX_LEASE
    }
}
