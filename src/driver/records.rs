//! Keeps the records of a node's elections on disk, without making the node wait for one.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use super::store::Store;
use super::threads::lock;
use crate::Result;
use crate::log::Save;
use crate::node::{ElectionId, Machine};

/// What a record's writer can read without the node's lock, which whoever wakes it still holds.
#[derive(Default)]
pub(super) struct SaveQueue {
    /// A forked child never locks it.
    next: Mutex<Option<Save>>,
    is_closed: AtomicBool,
}

impl SaveQueue {
    /// After a save, the writer keeps the [`Records`], and so the record's lock, until it has called
    /// [`Records::end_write`].
    pub fn take(&self) -> Option<Save> {
        lock(&self.next).take().filter(|_| !self.is_closed())
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }
}

struct OpenRecord {
    store: Store,
    /// The thread that writes it, from the first save on.
    writer: Option<Thread>,
    queue: Arc<SaveQueue>,
    /// The lock outlasts the election while a write is queued or runs, or that could undo a successor's save.
    is_in_use: bool,
}

impl OpenRecord {
    fn close(&self) {
        self.queue.is_closed.store(true, Ordering::SeqCst);
        self.writer.iter().for_each(Thread::unpark);
    }
}

impl Drop for OpenRecord {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Default)]
pub(crate) struct Records(BTreeMap<ElectionId, OpenRecord>);

impl Records {
    pub fn insert(&mut self, id: ElectionId, store: Store) {
        self.0.insert(
            id,
            OpenRecord { store, writer: None, queue: Arc::default(), is_in_use: false },
        );
    }

    pub fn close(&mut self, is_closing: impl Fn(ElectionId) -> bool) {
        self.0.iter().filter(|&(&id, _)| is_closing(id)).for_each(|(_, record)| record.close());
        self.0.retain(|_, record| record.is_in_use || !record.queue.is_closed());
    }

    /// Hands the saves that the machine wants to their writers, which `start_writer` starts.
    pub(super) fn start_saves(
        &mut self,
        machine: &mut Machine,
        start_writer: impl Fn(ElectionId, PathBuf, Arc<SaveQueue>) -> io::Result<Thread>,
    ) {
        while let Some((id, save)) = machine.poll_unencoded_save() {
            let record = self.0.get_mut(&id).expect("an election that saves has a store");
            let start = || start_writer(id, record.store.path.clone(), record.queue.clone());
            match record.writer.take().map_or_else(start, Ok) {
                Ok(writer) => {
                    (*lock(&record.queue.next), record.is_in_use) = (Some(save), true);
                    record.writer.insert(writer).unpark();
                }
                Err(error) => machine.handle_saved(id, Err(format!("start a thread: {error}"))),
            }
        }
    }

    /// For a write that is no save. Returns false if the record is closed.
    pub fn begin_write(&mut self, id: ElectionId) -> bool {
        let open = self.0.get_mut(&id).filter(|record| !record.queue.is_closed());
        open.map(|record| record.is_in_use = true).is_some()
    }

    /// Gives up the lock of a record that was closed meanwhile.
    pub fn end_write(&mut self, id: ElectionId) {
        if let Some(OpenRecord { queue, is_in_use, .. }) = self.0.get_mut(&id) {
            *is_in_use = lock(&queue.next).is_some() && !queue.is_closed();
        }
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
