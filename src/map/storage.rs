//! Lists what a group stores, a page at a time: the channels, and then the maps.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::split;
use super::write::split_value;
use crate::log::{State, Table};
use crate::{StorageInfo, StorageKind, channel};

/// How many channels or keys one page covers.
const PAGE: usize = 512;

/// A page starts after this channel, or after this key of a map.
pub(crate) type Cursor = (StorageKind, Arc<str>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoragePage {
    /// A map with many keys has a share in each of several pages.
    pub shares: Vec<StorageInfo>,
    pub next: Option<Cursor>,
}

/// No channel and no key has an empty name.
pub(crate) fn start_of(kind: StorageKind) -> Cursor {
    (kind, "".into())
}

/// Adds a share to a list that is in the order of the pages.
pub(crate) fn add_share(list: &mut Vec<StorageInfo>, share: StorageInfo) {
    match list.last_mut().filter(|last| (last.kind, &last.name) == (share.kind, &share.name)) {
        Some(last) => {
            last.count = last.count.saturating_add(share.count);
            last.bytes = last.bytes.saturating_add(share.bytes);
        }
        None => list.push(share),
    }
}

pub(super) fn read_page(state: &State, (kind, after): &Cursor) -> StoragePage {
    let (table, mut next) = match kind {
        StorageKind::Channel => (Table::ChannelIds, Some(start_of(StorageKind::Map))),
        StorageKind::Map => (Table::Map, None),
    };
    let mut shares = Vec::new();
    for (seen, (name, value)) in (1..=PAGE).zip(state.scan(table, Some(after))) {
        let (owner, (count, bytes)) = match kind {
            StorageKind::Channel => (&**name, channel::count_and_bytes(state, value)),
            StorageKind::Map => {
                let (map, key) = split(name);
                (map, (1, key.len() + split_value(value).1.len()))
            }
        };
        add_share(
            &mut shares,
            StorageInfo { kind: *kind, name: owner.into(), count, bytes: bytes as u64 },
        );
        if seen == PAGE {
            next = Some((*kind, name.clone()));
        }
    }
    StoragePage { shares, next }
}
