//! Follows the keys that have one prefix: it lists them, and then reads the channel of changes.
//!
//! Pages of a list are from different moments. So the watch reads the changes since the first page,
//! and skips each that its key's page already had. After a gap it lists again, and reports how the
//! result differs from what it had reported.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::key::key_of;
use super::query::{ListPage, Query, entry};
use super::write::Change;
use crate::MapEntry;
use crate::base::safety::Rule;
use crate::channel::{ChannelId, Messages, Opened, Start};
use crate::wire::codec;

/// News from a watch. The versions of one key only rise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    /// A key has this value.
    Put(MapEntry),
    /// A key that the watch had reported is gone.
    Deleted {
        /// The key.
        key: String,
        /// The version of the delete. For a watch that had fallen behind, it may be a later one.
        version: u64,
    },
    /// All present values have been reported: at the start, and after the watch had fallen behind.
    CaughtUp,
}

pub(crate) struct Watch {
    prefix: Arc<str>,
    /// The version of each key that the host has been told of, and not of its end.
    reported: BTreeMap<Arc<str>, u64>,
    /// The last key and the version of each page of the latest list. The last page has no such key.
    pages: Vec<(Option<Arc<str>>, u64)>,
    /// The channel that those pages named. It is another after a recovery.
    changes: Option<ChannelId>,
    pub updates: Vec<Update>,
}

impl Watch {
    pub fn new(prefix: Arc<str>) -> Watch {
        Watch {
            prefix,
            reported: BTreeMap::new(),
            pages: Vec::new(),
            changes: None,
            updates: Vec::new(),
        }
    }

    /// The page that it needs next; `None` once it follows the changes.
    pub fn query(&self) -> Option<Query> {
        let after = match self.pages.last() {
            Some((last, _)) => Some(last.clone()?),
            None => None,
        };
        Some(Query::List { prefix: self.prefix.clone(), after })
    }

    /// After the last page, returns where to subscribe.
    pub fn handle_page(
        &mut self,
        ListPage { changes, version, items, is_last }: ListPage,
    ) -> Option<(Start, Opened)> {
        if self.changes.replace(changes) != Some(changes) && !self.pages.is_empty() {
            self.handle_gap();
            return None;
        }
        let after = self.pages.last().and_then(|(last, _)| last.clone());
        let last = items.last().filter(|_| !is_last).map(|(key, _)| key.clone());
        if last.is_some() && last <= after {
            return None;
        }
        let range = (after.map_or(Unbounded, Excluded), last.clone().map_or(Unbounded, Included));
        let is_gone =
            |key: &Arc<str>, _: &mut u64| items.binary_search_by(|(it, _)| it.cmp(key)).is_err();
        let gone = self.reported.extract_if(range, is_gone);
        self.updates
            .extend(gone.map(|(key, _)| Update::Deleted { key: key_of(&key).into(), version }));
        for (key, stored) in items {
            let entry = entry(&key, &stored);
            if self.reported.insert(key, entry.version) != Some(entry.version) {
                self.updates.push(Update::Put(entry));
            }
        }
        let is_last = last.is_none();
        self.pages.push((last, version));
        is_last.then(|| {
            self.updates.push(Update::CaughtUp);
            let first = if Rule::ChangesSinceFirstPage.is_on() { self.pages[0].1 } else { version };
            let start = Start { from: Some(first.saturating_add(1)), takes_checkpoints: false };
            (start, Opened { channel: changes, end: version.saturating_add(1), checkpoint: 0 })
        })
    }

    pub fn handle_changes(&mut self, messages: &Messages) {
        for message in messages.iter() {
            let (change, version): (Option<Change>, _) =
                (codec::decode(message.data), message.position);
            let Some((full_key, value)) = change.filter(|(key, _)| key.starts_with(&*self.prefix))
            else {
                continue;
            };
            let page = self
                .pages
                .partition_point(|(last, _)| last.as_deref().is_some_and(|it| it < full_key));
            if version <= self.pages[page].1 && Rule::SkipListedChanges.is_on() {
                continue;
            }
            let key = key_of(full_key).into();
            self.updates.push(match value {
                Some(value) => {
                    self.reported.insert(full_key.into(), version);
                    Update::Put(MapEntry { key, value: value.to_vec(), version })
                }
                None => {
                    self.reported.remove(full_key);
                    Update::Deleted { key, version }
                }
            });
        }
    }

    /// Changes were lost, so it must list again.
    pub fn handle_gap(&mut self) {
        self.pages.clear();
    }
}
