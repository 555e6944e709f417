//! What a member may ask of a map, and the leader's answers from its committed state.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::key_of;
use super::storage::{self, Cursor, StoragePage};
use super::write::split_value;
use crate::MapEntry;
use crate::base::bytes::Bytes;
use crate::channel::{ChannelId, end_of};
use crate::log::{Log, Table, take_about};

/// About what a key or a reply takes in a message, beyond its bytes.
const OVERHEAD: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Query {
    Get(Arc<str>),
    /// A page of the keys that have the prefix, from the first or after a key.
    List {
        prefix: Arc<str>,
        after: Option<Arc<str>>,
    },
    Storage(Cursor),
}

/// Values are as they are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Value(Option<Bytes>),
    Page(ListPage),
    Storage(StoragePage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ListPage {
    /// The channel of changes, and its last position.
    pub changes: ChannelId,
    pub version: u64,
    pub items: Vec<(Arc<str>, Bytes)>,
    pub is_last: bool,
}

fn item_size((key, value): &(Arc<str>, Bytes)) -> usize {
    key.len() + value.len() + OVERHEAD
}

impl Query {
    pub(super) fn size(&self) -> usize {
        OVERHEAD
            + match self {
                Query::Get(key) | Query::Storage((_, key)) => key.len(),
                Query::List { prefix, after } => {
                    prefix.len() + after.as_ref().map_or(0, |it| it.len())
                }
            }
    }
}

impl Reply {
    pub(super) fn size(&self) -> usize {
        OVERHEAD
            + match self {
                Reply::Value(value) => value.as_ref().map_or(0, |value| value.len()),
                Reply::Page(page) => page.items.iter().map(item_size).sum(),
                Reply::Storage(page) => {
                    page.shares.iter().map(|it| it.name.len() + 2 * OVERHEAD).sum()
                }
            }
    }
}

/// Answers as many of the queries as fit in one message, and at least the first.
pub(crate) fn answer(log: &Log, queries: &[(u64, Query)]) -> Vec<(u64, Reply)> {
    let replies = queries.iter().map(|(serial, query)| (*serial, read(log, query)));
    take_about(replies, log.sizes.page(), |(_, reply)| reply.size())
}

fn read(log: &Log, query: &Query) -> Reply {
    let state = log.state();
    let (prefix, after) = match query {
        Query::Get(key) => return Reply::Value(state.get(Table::Map, key).cloned()),
        Query::List { prefix, after } => (prefix, after),
        Query::Storage(cursor) => return Reply::Storage(storage::read_page(state, cursor)),
    };
    let items_after = |after: Option<&Arc<str>>| {
        let exact =
            state.get(Table::Map, prefix).filter(|_| after.is_none()).map(|it| (prefix, it));
        let rest = state.scan(Table::Map, Some(after.unwrap_or(prefix)));
        let items = exact.into_iter().chain(rest).take_while(|(key, _)| key.starts_with(&**prefix));
        items.map(|(key, value)| (key.clone(), value.clone()))
    };
    let items = take_about(items_after(after.as_ref()), log.sizes.page(), item_size);
    let is_last = items.last().is_none_or(|(key, _)| items_after(Some(key)).next().is_none());
    let changes = ChannelId::map_changes(state.recoveries());
    Reply::Page(ListPage { changes, version: end_of(state, changes) - 1, items, is_last })
}

pub(crate) fn entry(full_key: &str, stored: &[u8]) -> MapEntry {
    let (version, value) = split_value(stored);
    MapEntry { key: key_of(full_key).into(), value: value.into(), version }
}
