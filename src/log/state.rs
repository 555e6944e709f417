//! The tables that the committed entries have built.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::entry::{OVERHEAD, Table, Write};

/// A position in the state, which is in the order of tables and then of names.
pub(crate) type Key = (Table, Arc<str>);
type Values = BTreeMap<Arc<str>, Box<[u8]>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    tables: BTreeMap<Table, Values>,
    bytes: usize,
}

impl State {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, table: Table, name: &str) -> Option<&[u8]> {
        Some(self.tables.get(&table)?.get(name)?)
    }

    /// The values of a table in order, from the first or after a name.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a [u8])> + use<'a> {
        let range = (after.map_or(Unbounded, Excluded), Unbounded);
        let values = self.tables.get(&table).map(|values| values.range::<str, _>(range));
        values.into_iter().flatten().map(|(name, value)| (name, &value[..]))
    }

    pub fn apply(&mut self, write: &Write) {
        let values = self.tables.entry(write.table).or_default();
        let old = match &write.value {
            Some(value) => {
                self.bytes += write.size();
                values.insert(write.name.clone(), value[..].into())
            }
            None => values.remove(&write.name),
        };
        self.bytes -= old.map_or(0, |old| write.name.len() + old.len() + OVERHEAD);
    }

    /// The next piece of a snapshot: values that follow `after`, of about `size` bytes. It is empty
    /// at the end.
    pub fn chunk(&self, after: Option<&Key>, size: usize) -> Vec<Write> {
        let tables = self.tables.keys().filter(|&&table| after.is_none_or(|key| key.0 <= table));
        let writes = tables.flat_map(|&table| {
            let after = after.filter(|key| key.0 == table).map(|key| &*key.1);
            let write = move |(name, value): (&Arc<str>, &[u8])| Write {
                table,
                name: name.clone(),
                value: Some(value.to_vec().into()),
            };
            self.scan(table, after).map(write)
        });
        take_about(writes, size, Write::size)
    }
}

/// As many items as fit in `limit` bytes, but at least one.
pub(super) fn take_about<T>(
    items: impl Iterator<Item = T>,
    limit: usize,
    size: impl Fn(&T) -> usize,
) -> Vec<T> {
    let mut total = 0;
    let fits = |item: &T| {
        total += size(item);
        total <= limit || total == size(item)
    };
    items.take_while(fits).collect()
}
