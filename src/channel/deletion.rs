//! Drops the messages of deleted channels, some with each commit. A voter that freed millions at once
//! would hold its node's lock for most of a lease.

use std::ops::Range;

use super::record::ChannelId;
use crate::election::Election;
use crate::log::{OpenTransaction, Table};
use crate::wire::codec;

/// The most positions that one transaction drops, which takes about a millisecond.
pub(super) const MAX_DROPPED: u64 = 4096;

/// Starts the names in `Channels` of the positions that are still to be dropped.
const REMAINS: &str = "deleted/";

/// Drops the first of a deleted channel's positions, as `budget` allows, and notes the rest.
pub(super) fn drop_some(
    transaction: &mut OpenTransaction,
    id: ChannelId,
    positions: Range<u64>,
    budget: &mut u64,
) {
    let next = positions.start.saturating_add(*budget).min(positions.end);
    *budget -= next.saturating_sub(positions.start);
    let remains = (next < positions.end).then(|| codec::encode(&(next, positions.end)).into());
    match remains {
        Some(_) => {
            transaction.delete_range(Table::Segments, id.segment_name(next - 1), id.segment_name(0))
        }
        None => transaction.delete_under(Table::Segments, id),
    }
    transaction.write(Table::Channels, format!("{REMAINS}{id}"), remains);
}

/// A leader's work on what remains, its own deletions or an earlier leader's.
#[derive(Default)]
pub(crate) struct Deletions {
    /// The commit index at which it next looks for remains.
    due_index: u64,
}

impl Deletions {
    /// Only for a leader that is ready.
    pub fn advance(&mut self, election: &mut Election) {
        if election.commit_index() < self.due_index {
            return;
        }
        let remains = election.scan(Table::Channels, REMAINS).next().and_then(|(name, value)| {
            Some((ChannelId::parse(name.strip_prefix(REMAINS)?, 0)?, codec::decode(value)?))
        });
        self.due_index = remains.map_or(election.commit_index() + 1, |(id, (start, end))| {
            let mut transaction = election.transaction();
            drop_some(&mut transaction, id, start..end, &mut { MAX_DROPPED });
            transaction.append()
        });
    }
}
