//! The values of channels and maps that events and answers carry.

use serde::{Deserialize, Serialize};

/// Names a subscription or a watch. A node never uses a number twice, nor 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriptionId(pub u64);

/// A key of a map, with its value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapEntry {
    /// The key.
    pub key: String,
    /// Its value.
    pub value: Vec<u8>,
    /// The version of the write that set it.
    pub version: u64,
}

/// What takes up a group's storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StorageKind {
    /// A channel.
    Channel,
    /// A map that has keys.
    Map,
}

impl StorageKind {
    /// The kind in lower case.
    pub fn name(self) -> &'static str {
        match self {
            StorageKind::Channel => "channel",
            StorageKind::Map => "map",
        }
    }
}

/// How much a channel or a map stores.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StorageInfo {
    /// Which of the two it is.
    pub kind: StorageKind,
    /// Its name.
    pub name: String,
    /// The messages that a channel keeps, or the keys of a map.
    pub count: u64,
    /// What those messages count for against `keep`, with the checkpoint; or the keys and their values.
    pub bytes: u64,
}
