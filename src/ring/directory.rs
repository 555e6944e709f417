//! The leader's answers about rings as a whole: which there are, and the deletion of a counter.

use super::message::{JoinError, Reply};
use super::store::Store;
use super::types::CounterVersion;
use crate::RingInfo;
use crate::base::safety::Rule;
use crate::election::{Election, Table};

/// A page ends with the ring that takes it past this. One ring adds less than 20 KiB.
const PAGE_BYTES: usize = 16 << 10;
/// What a UUID takes in a page. A ring takes no more besides its name and its members.
const ITEM_BYTES: usize = 18;

/// The committed rings whose names follow `after`, as many as fit in a page.
pub(super) fn list(store: &Store, election: &Election, after: String) -> Reply {
    let mut in_use = election.scan(Table::Rings, &after).peekable();
    let mut counters = election.scan(Table::Counters, &after).map(|(name, _)| name).peekable();
    let (mut rings, mut size) = (Vec::new(), 0);
    let is_last = loop {
        let next = [in_use.peek().map(|&(name, _)| name), counters.peek().copied()];
        let Some(name) = next.into_iter().flatten().min() else { break true };
        if size >= PAGE_BYTES {
            break false;
        }
        let entry = in_use.next_if(|&(other, _)| other == name);
        let record = entry.and_then(|(_, bytes)| store.decode(bytes).ok()).unwrap_or_default();
        let members: Vec<_> = record.view.members.iter().map(|member| member.peer.uuid).collect();
        let has_counter = counters.next_if_eq(&name).is_some() || record.ceilings.ticket > 0;
        size += name.len() + ITEM_BYTES * (1 + members.len());
        rings.push(RingInfo { name: name.into(), members, has_counter });
    };
    drop((in_use, counters));
    Reply::Page { after, rings, is_last }
}

/// The first query of a deletion learns the counter's version, and the second deletes only that. So
/// a query that is repeated or late never deletes a counter that has been used since.
/// Returns the reply, and whether the ring is deleted by this query.
pub(super) fn delete(
    store: &mut Store,
    election: &mut Election,
    name: &str,
    named: Option<CounterVersion>,
) -> Result<(Reply, bool), JoinError> {
    let found = store.counter(election, name)?.map(|counter| counter.version);
    let named =
        named.map(|named| found.filter(|_| !Rule::DeleteNamedVersion.is_on()).unwrap_or(named));
    let has_members = election.read(Table::Rings, name).is_some();
    match (named, found) {
        (Some(named), _) if found.is_none_or(|found| found.created != named.created) => {
            Ok((Reply::Deleted, false))
        }
        _ if has_members => Err(JoinError::InUse),
        (None, Some(found)) => Ok((Reply::Counter(found), false)),
        _ if named != found => Err(JoinError::InUse),
        _ => store.delete_counter(election, name).map(|()| (Reply::Deleted, true)),
    }
}
