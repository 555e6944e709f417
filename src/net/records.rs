//! Keeps the records of a node's elections on disk, without making the node wait for one.

use std::collections::BTreeMap;
use std::sync::Weak;

use super::driver::{Shared, State};
use super::store::{self, Store};
use super::threads;
use crate::Result;
use crate::node::{ElectionId, Machine};

struct Held {
    store: Store,
    is_saving: bool,
    /// The lock outlasts the election while a save runs, or that save could undo a successor's.
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Records(BTreeMap<ElectionId, Held>);

impl Records {
    pub fn insert(&mut self, id: ElectionId, store: Store) {
        self.0.insert(id, Held { store, is_saving: false, is_closed: false });
    }

    pub fn close(&mut self, is_closing: impl Fn(ElectionId) -> bool) {
        self.0.retain(|&id, held| {
            held.is_closed |= is_closing(id);
            held.is_saving || !held.is_closed
        });
    }

    /// Starts the saves that the machine wants, each on a thread of its own.
    pub fn start_saves(&mut self, machine: &mut Machine, node: &Weak<Shared>) {
        while let Some((id, bytes)) = machine.poll_save() {
            let held = self.0.get_mut(&id).expect("an election that saves has a store");
            // The thread keeps the node's state, and so the lock, until it is done.
            let (node, path) = (node.upgrade().expect("it is in use"), held.store.path.clone());
            let save = move || {
                let saved = store::replace(&path, &bytes);
                finish(&node, id, saved.map_err(|error| format!("{path:?}: {error}")));
            };
            match threads::spawn("swimring-save", save) {
                Ok(_) => held.is_saving = true,
                Err(error) => machine.handle_saved(id, Err(format!("start a thread: {error}"))),
            }
        }
    }
}

fn finish(node: &Shared, id: ElectionId, outcome: Result<(), String>) {
    let mut state = node.enter();
    if let Some(held) = state.records.0.get_mut(&id) {
        held.is_saving = false;
    }
    state.records.close(|_| false);
    _ = node.change(&mut state, |state| {
        state.machine.handle_saved(id, outcome);
        Ok(())
    });
}

/// Takes over the records of a parent process that has exited. It may have voted since the fork.
pub(super) fn inherit(state: &mut State) -> Result<()> {
    state.records = Records::default();
    for id in state.machine.election_ids() {
        let path = state.machine.groups.get(id)?.election.options().record_path();
        let (store, saved) = path.as_deref().map(Store::open).transpose()?.unzip();
        state.machine.restart_election(id, saved.flatten().as_deref())?;
        store.into_iter().for_each(|store| state.records.insert(id, store));
    }
    Ok(())
}
