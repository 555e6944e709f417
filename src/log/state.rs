//! The tables that the committed entries have built.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::entry::{OVERHEAD, Range, Table, Write};
use crate::base::bytes::Bytes;
use crate::wire::codec;

/// A position in the state, which is in the order of tables and then of names.
pub(crate) type Key = (Table, Arc<str>);
type Values = BTreeMap<Arc<str>, Bytes>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    tables: BTreeMap<Table, Values>,
    bytes: usize,
}

impl State {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, table: Table, name: &str) -> Option<&Bytes> {
        self.tables.get(&table)?.get(name)
    }

    /// A recovery may lose committed entries, so numbers from before it may be used again.
    pub fn recoveries(&self) -> u64 {
        self.get(Table::Recoveries, "").and_then(|count| codec::decode(count)).unwrap_or(0)
    }

    pub(super) fn count_recovery(&mut self) {
        let value = Some(codec::encode(&(self.recoveries() + 1)).into());
        self.apply(&Write { table: Table::Recoveries, name: "".into(), value });
    }

    /// The values of a table in order, from the first or after a name.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        after: Option<&str>,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Bytes)> + use<'a> {
        let range = (after.map_or(Unbounded, Excluded), Unbounded);
        let values = self.tables.get(&table).map(|values| values.range::<str, _>(range));
        values.into_iter().flatten()
    }

    /// The values of a table in reverse order, from the first name that is not below `name`.
    pub fn scan_back<'a>(
        &'a self,
        table: Table,
        name: &str,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Bytes)> + use<'a> {
        let values = self.tables.get(&table).and_then(|values| {
            let (first, _) = values.range::<str, _>((Included(name), Unbounded)).next()?;
            Some(values.range::<str, _>((Unbounded, Included(&**first))).rev())
        });
        values.into_iter().flatten()
    }

    pub fn apply(&mut self, write: &Write) {
        let values = self.tables.entry(write.table).or_default();
        let old = match &write.value {
            Some(value) => {
                self.bytes += write.size();
                values.insert(write.name.clone(), value.clone())
            }
            None => values.remove(&write.name),
        };
        self.bytes -= old.map_or(0, |old| write.name.len() + old.len() + OVERHEAD);
    }

    pub fn delete(&mut self, Range { table, from, to }: &Range) {
        let Some(values) = self.tables.get_mut(table).filter(|_| from < to) else { return };
        let deleted = values.extract_if(Arc::from(&**from)..Arc::from(&**to), |_, _| true);
        self.bytes -= deleted.map(|(name, old)| name.len() + old.len() + OVERHEAD).sum::<usize>();
    }

    /// The next piece of a snapshot: values that follow `after`, of about `size` bytes. It is empty
    /// at the end.
    pub fn chunk(&self, after: Option<&Key>, size: usize) -> Vec<Write> {
        let tables = self.tables.keys().filter(|&&table| after.is_none_or(|key| key.0 <= table));
        let writes = tables.flat_map(|&table| {
            let after = after.filter(|key| key.0 == table).map(|key| &*key.1);
            let write = move |(name, value): (&Arc<str>, &Bytes)| Write {
                table,
                name: name.clone(),
                value: Some(value.clone()),
            };
            self.scan(table, after).map(write)
        });
        take_about(writes, size, Write::size)
    }
}

/// As many items as fit in `limit` bytes, but at least one.
pub(crate) fn take_about<T>(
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
