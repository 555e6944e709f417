//! Keeps the records of a node's elections on disk, without making the node wait for one.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::thread::Thread;

use super::store::Store;
use crate::Result;
use crate::log::Save;
use crate::node::{ElectionId, Machine};

struct OpenRecord {
    store: Store,
    /// The thread that writes it, from the first save on. It sleeps while nothing is `queued`.
    writer: Option<Thread>,
    queued: Option<Save>,
    is_saving: bool,
    /// The lock outlasts the election while a save runs, or that save could undo a successor's.
    is_closed: bool,
}

impl Drop for OpenRecord {
    fn drop(&mut self) {
        self.writer.iter().for_each(Thread::unpark);
    }
}

/// What a record's writer should do next.
pub(super) enum Work {
    Run(Save),
    Park,
    Exit,
}

#[derive(Default)]
pub(crate) struct Records(BTreeMap<ElectionId, OpenRecord>);

impl Records {
    pub fn insert(&mut self, id: ElectionId, store: Store) {
        self.0.insert(
            id,
            OpenRecord { store, writer: None, queued: None, is_saving: false, is_closed: false },
        );
    }

    pub fn close(&mut self, is_closing: impl Fn(ElectionId) -> bool) {
        self.0.retain(|&id, record| {
            record.is_closed |= is_closing(id);
            record.is_saving || !record.is_closed
        });
    }

    /// Hands the saves that the machine wants to their writers, which `start_writer` starts.
    pub fn start_saves(
        &mut self,
        machine: &mut Machine,
        start_writer: impl Fn(ElectionId, PathBuf) -> io::Result<Thread>,
    ) {
        while let Some((id, save)) = machine.poll_unencoded_save() {
            let record = self.0.get_mut(&id).expect("an election that saves has a store");
            match record
                .writer
                .take()
                .map_or_else(|| start_writer(id, record.store.path.clone()), Ok)
            {
                Ok(writer) => {
                    record.queued = Some(save);
                    record.writer.insert(writer).unpark();
                }
                Err(error) => machine.handle_saved(id, Err(format!("start a thread: {error}"))),
            }
        }
    }

    /// After [`Work::Run`] the writer keeps these records, and so the lock, until it has called
    /// [`Records::finish_save`].
    pub(super) fn take_work(&mut self, id: ElectionId) -> Work {
        let Some(record) = self.0.get_mut(&id) else { return Work::Exit };
        record.is_saving = record.queued.is_some();
        record.queued.take().map_or(Work::Park, Work::Run)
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
