//! What a voter must remember across restarts, and its format on disk.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::group_id::{Binding, GroupId};
use super::voter_set::VoterSet;
use crate::limits::{MAX_LEASE, MAX_RECORD_BYTES, MAX_RECORD_KEYS, MAX_RECORD_VALUE};
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"swimring";
/// Format 1 lacks `group` and `binding`.
const FORMAT: u32 = 2;
/// Terms stay exact as Lua numbers.
pub(super) const MAX_TERM: u64 = 1 << 53;
/// How far a recovery raises the term, to clear the terms that only the lost voters knew.
const RECOVERY_JUMP: u64 = 1_000_000;

/// Names the record's last write, as Raft's term and index name a log's last entry. A record with a
/// greater one has every write that was committed under a lesser one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct LogId {
    /// The term of the leader that wrote it.
    pub term: u64,
    /// Counts writes, across terms.
    #[serde(rename = "version")]
    pub index: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The write that set it.
    pub version: u64,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at version {}", self.value.len(), self.version)
    }
}

/// The map that the layers above keep in the record. Clones share it until one is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, Entry>", into = "BTreeMap<String, Entry>")]
pub(crate) struct Entries {
    map: Arc<BTreeMap<String, Entry>>,
    bytes: usize,
}

impl From<BTreeMap<String, Entry>> for Entries {
    fn from(map: BTreeMap<String, Entry>) -> Entries {
        let bytes = map.iter().map(|(key, entry)| key.len() + entry.value.len()).sum();
        Entries { map: Arc::new(map), bytes }
    }
}

impl From<Entries> for BTreeMap<String, Entry> {
    fn from(entries: Entries) -> Self {
        Arc::unwrap_or_clone(entries.map)
    }
}

impl Entries {
    pub fn map(&self) -> &BTreeMap<String, Entry> {
        &self.map
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Fails if the map has no room for `size` bytes under `key`.
    pub fn check_room(&self, key: &str, size: usize) -> Result<()> {
        let old = self.map.get(key).map(|entry| key.len() + entry.value.len());
        let size = key.len() + size;
        let (what, limit) = if size > MAX_RECORD_VALUE {
            ("an entry of the voters' record", MAX_RECORD_VALUE)
        } else if old.is_none() && self.map.len() >= MAX_RECORD_KEYS {
            ("the table of names in the voters' record", MAX_RECORD_KEYS)
        } else if self.bytes - old.unwrap_or(0) + size > MAX_RECORD_BYTES {
            ("the voters' record", MAX_RECORD_BYTES)
        } else {
            return Ok(());
        };
        Err(Error::Full { what, limit })
    }

    pub fn insert(&mut self, key: String, entry: Entry) {
        let key_size = key.len();
        self.bytes += key_size + entry.value.len();
        if let Some(old) = Arc::make_mut(&mut self.map).insert(key, entry) {
            self.bytes -= key_size + old.value.len();
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The highest term that this voter has voted in or followed.
    pub term: u64,
    /// The longest lease of this voter's that may still run.
    pub lease: Duration,
    #[serde(rename = "stamp")]
    pub last_write: LogId,
    /// The state that the leader of `last_write.term` took over.
    pub parent: LogId,
    #[serde(rename = "roster")]
    pub voters: VoterSet,
    pub entries: Entries,
    /// The id that a leader wrote. Like the entries it is replicated, and may not be committed.
    #[serde(default)]
    pub group: Option<GroupId>,
    /// This voter's own, like the term.
    #[serde(default)]
    pub binding: Binding,
}

/// Whose record a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RecordOwner {
    pub uuid: Uuid,
    pub election: String,
}

/// Why bytes are not a record.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged,
    Newer { format: u32 },
}

impl Unreadable {
    pub fn explain(&self, path: &Path) -> Error {
        Error::Record(match self {
            Unreadable::Damaged => format!(
                "{path:?} is damaged: if the other voters have their records, move it away and \
                 this member will learn the record from them"
            ),
            Unreadable::Newer { format } => format!(
                "{path:?} has format {format}, and this release reads up to {FORMAT}: upgrade it"
            ),
        })
    }
}

impl Record {
    /// Whether this state came from `last_write` by writes alone.
    pub fn descends_from(&self, last_write: LogId) -> bool {
        [self.last_write, self.parent]
            .iter()
            .any(|own| own.term == last_write.term && *own >= last_write)
    }

    /// Stamps the next write, as the leader of `term`, and returns its version.
    pub fn advance(&mut self, term: u64) -> u64 {
        if term != self.last_write.term {
            self.parent = self.last_write;
        }
        self.last_write = LogId { term, index: self.last_write.index.saturating_add(1) };
        self.last_write.index
    }

    /// Makes this the newest record of a cluster with these voters.
    pub fn recover(&mut self, voters: &[Uuid]) {
        self.term = self.term.saturating_add(RECOVERY_JUMP);
        self.advance(self.term);
        if let Binding::Superseded { own, by } = self.binding {
            // The operator has chosen this group, so it becomes the older of the two.
            let group = GroupId { founded_at: by.founded_at.saturating_sub(1), ..own };
            (self.group, self.binding) = (Some(group), Binding::Bound(group));
        }
        self.voters = VoterSet::new(voters, self.voters.config_version.saturating_add(1));
    }

    /// The magic, the format, MessagePack with named fields, and a checksum of all that.
    pub fn encode(&self, owner: &RecordOwner) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &FORMAT.to_be_bytes()].concat();
        rmp_serde::encode::write_named(&mut bytes, &(owner, self)).expect("a Vec takes any write");
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<(RecordOwner, Record), Unreadable> {
        let (covered, checksum) = bytes.split_last_chunk().ok_or(Unreadable::Damaged)?;
        let (format, body) = (covered.strip_prefix(MAGIC))
            .filter(|_| xxh3_64(covered) == u64::from_be_bytes(*checksum))
            .and_then(<[u8]>::split_first_chunk)
            .ok_or(Unreadable::Damaged)?;
        match u32::from_be_bytes(*format) {
            1..=FORMAT => (rmp_serde::from_slice(body).ok())
                .filter(|(_, record)| Record::is_sound(record))
                .ok_or(Unreadable::Damaged),
            format => Err(Unreadable::Newer { format }),
        }
    }

    fn is_sound(&self) -> bool {
        (self.last_write.term..MAX_TERM).contains(&self.term)
            && self.lease <= MAX_LEASE
            && self.voters.is_sound()
    }
}
