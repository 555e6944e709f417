//! The leader's puts and deletes. A stored value is its version, in 8 bytes, and then its data.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ephemeral::{Ephemerals, Owner};
use super::key::MAX_FULL_KEY;
use crate::base::bytes::Bytes;
use crate::base::text::shared;
use crate::channel;
use crate::limits::{MAX_DATA, MAX_EPHEMERAL_KEYS};
use crate::log::{Sizes, Table};
use crate::session::SessionTable;
use crate::wire::codec;
use crate::{Error, Time};

/// The voters keep this many batches of changes, 4 MiB, for watches that lag.
const KEPT_BATCHES: usize = 64;

/// How a put differs from a plain one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PutOptions {
    /// It fails with [`Error::Conflict`] unless the key has this version. 0 stands for no key.
    pub if_version: Option<u64>,
    /// Whether the key is deleted when this member's session ends.
    pub is_ephemeral: bool,
}

impl PutOptions {
    /// A plain put.
    pub fn new() -> PutOptions {
        PutOptions::default()
    }

    /// Sets the version that the key must have.
    pub fn if_version(self, version: u64) -> PutOptions {
        PutOptions { if_version: Some(version), ..self }
    }

    /// Sets whether the key ends with this member's session.
    pub fn ephemeral(self, is_ephemeral: bool) -> PutOptions {
        PutOptions { is_ephemeral, ..self }
    }
}

/// A put, or without a value a delete.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write {
    #[serde(deserialize_with = "shared")]
    pub key: Arc<str>,
    pub value: Option<Bytes>,
    pub if_version: Option<u64>,
    pub owner: Option<Box<Owner>>,
}

/// A message of the channel of changes.
pub(super) type Change<'a> = (&'a str, Option<&'a serde_bytes::Bytes>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Refusal {
    Conflict(u64),
    Full,
    TooManyEphemeralKeys,
    SessionEnded,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        match refusal {
            Refusal::Conflict(version) => Error::Conflict { version },
            Refusal::Full => Error::storage_full(),
            Refusal::TooManyEphemeralKeys => {
                Error::Full { what: "the table of ephemeral keys", limit: MAX_EPHEMERAL_KEYS }
            }
            Refusal::SessionEnded => {
                Error::Timeout("this member's session ended first, so the key was not written")
            }
        }
    }
}

pub(super) fn split_value(stored: &[u8]) -> (u64, &[u8]) {
    let split = stored.split_first_chunk();
    split.map_or((0, stored), |(version, data)| (u64::from_be_bytes(*version), data))
}

impl Write {
    pub fn is_valid(&self) -> bool {
        (1..=MAX_FULL_KEY).contains(&self.key.len())
            && self.value.as_ref().map_or(self.owner.is_none(), |value| value.len() <= MAX_DATA)
    }

    /// Returns the new version; `None` for a delete that found no key.
    pub fn apply(
        self,
        writer: &mut channel::Writer,
        ephemerals: &mut Ephemerals,
        (now, sessions): (Time, Option<&SessionTable>),
    ) -> Result<Option<u64>, Refusal> {
        let Write { key, value, if_version, owner } = self;
        let found = writer.transaction.read(Table::Map, &key).map_or(0, |it| split_value(it).0);
        if if_version.is_some_and(|expected| expected != found) {
            return Err(Refusal::Conflict(found));
        } else if value.is_none() && found == 0 {
            return Ok(None);
        } else if value.as_ref().is_some_and(|it| !writer.has_room(2 * (key.len() + it.len()))) {
            return Err(Refusal::Full);
        }
        if let Some(owner) = &owner {
            if !sessions.is_some_and(|sessions| owner.is_live(now, sessions)) {
                return Err(Refusal::SessionEnded);
            } else if !ephemerals.has_room_for(&key) {
                return Err(Refusal::TooManyEphemeralKeys);
            }
        }
        ephemerals.set_owner(writer.transaction, &key, owner.map(|owner| *owner));
        Ok(Some(set(writer, key, value.as_deref())))
    }
}

/// Writes the value and announces the change. Returns its version.
fn set(writer: &mut channel::Writer, key: Arc<str>, value: Option<&[u8]>) -> u64 {
    let change: Change = (&key, value.map(serde_bytes::Bytes::new));
    let Sizes { batch, .. } = writer.transaction.sizes();
    let version = writer.append_map_change(batch * KEPT_BATCHES, &codec::encode(&change));
    let stored = value.map(|data| [&version.to_be_bytes(), data].concat().into());
    writer.transaction.write(Table::Map, key, stored);
    version
}
