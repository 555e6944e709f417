//! Keeps the records of a node's elections on disk, without making the node wait for one.

use std::collections::BTreeMap;

use super::store::{self, Store};
use super::threads;
use crate::Result;
use crate::node::{ElectionId, Machine};

struct OpenRecord {
    store: Store,
    is_saving: bool,
    /// The lock outlasts the election while a save runs, or that save could undo a successor's.
    is_closed: bool,
}

#[derive(Default)]
pub(crate) struct Records(BTreeMap<ElectionId, OpenRecord>);

impl Records {
    pub fn insert(&mut self, id: ElectionId, store: Store) {
        self.0.insert(id, OpenRecord { store, is_saving: false, is_closed: false });
    }

    pub fn close(&mut self, is_closing: impl Fn(ElectionId) -> bool) {
        self.0.retain(|&id, record| {
            record.is_closed |= is_closing(id);
            record.is_saving || !record.is_closed
        });
    }

    /// Starts the saves that the machine wants, each on a thread of its own. `on_saved` makes what
    /// that thread calls at the end, which must keep these records, and so the lock, alive.
    pub fn start_saves<F>(&mut self, machine: &mut Machine, on_saved: impl Fn(ElectionId) -> F)
    where
        F: FnOnce(Result<(), String>) + Send + 'static,
    {
        while let Some((id, bytes)) = machine.poll_save() {
            let record = self.0.get_mut(&id).expect("an election that saves has a store");
            let (finish, path) = (on_saved(id), record.store.path.clone());
            let save = move || {
                let saved = store::replace(&path, &bytes);
                finish(saved.map_err(|error| format!("{path:?}: {error}")));
            };
            match threads::spawn("swimring-save", save) {
                Ok(_) => record.is_saving = true,
                Err(error) => machine.handle_saved(id, Err(format!("start a thread: {error}"))),
            }
        }
    }

    pub fn finish_save(&mut self, id: ElectionId) {
        self.0.entry(id).and_modify(|record| record.is_saving = false);
        self.close(|_| false);
    }

    /// Takes over the records of a parent process that has exited. It may have voted since the fork.
    pub fn inherit(&mut self, machine: &mut Machine) -> Result<()> {
        *self = Records::default();
        for id in machine.election_ids() {
            let path = machine.groups.get(id)?.election.options().record_path();
            let (store, saved) = path.as_deref().map(Store::open).transpose()?.unzip();
            machine.restart_election(id, saved.flatten().as_deref())?;
            store.into_iter().for_each(|store| self.insert(id, store));
        }
        Ok(())
    }
}
