//! A key's name in the log: its map's name, a NUL and the key.

use std::sync::Arc;

use crate::Result;
use crate::base::text::check_text;
use crate::limits::{MAX_MAP_KEY, MAX_MAP_NAME};

pub(super) const MAX_FULL_KEY: usize = MAX_MAP_NAME + 1 + MAX_MAP_KEY;

pub(crate) fn check_name(map: &str) -> Result<()> {
    check_text("a map's name", map, 1..=MAX_MAP_NAME)
}

pub(crate) fn full_key((map, key): (&str, &str)) -> Result<Arc<str>> {
    check_text("a key", key, 1..=MAX_MAP_KEY).and_then(|()| join(map, key))
}

pub(crate) fn full_prefix((map, prefix): (&str, &str)) -> Result<Arc<str>> {
    check_text("a prefix", prefix, 0..=MAX_MAP_KEY).and_then(|()| join(map, prefix))
}

fn join(map: &str, key: &str) -> Result<Arc<str>> {
    check_name(map).map(|()| [map, "\0", key].concat().into())
}

/// The map's name and the key.
pub(super) fn split(full_key: &str) -> (&str, &str) {
    full_key.split_once('\0').unwrap_or(("", full_key))
}

pub(super) fn key_of(full_key: &str) -> &str {
    split(full_key).1
}
