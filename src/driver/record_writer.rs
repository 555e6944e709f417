//! The thread that runs the saves of one record.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::{io, thread};

use super::record_file::{BURST_PAUSE, RecordFile};
use super::records::{Records, SaveQueue};
use super::{clock, threads};
use crate::Time;
use crate::node::ElectionId;

/// The node whose election it writes for.
pub(super) trait RecordKeeper: Send + Sync + 'static {
    /// It calls [`Records::end_write`] too.
    fn handle_saved(&self, id: ElectionId, outcome: Result<(), String>);

    fn with_records<T>(&self, work: impl FnOnce(&mut Records) -> T) -> T;
}

/// While the thread sleeps, it keeps neither the node alive nor the record locked.
pub(super) fn start(
    node: Weak<impl RecordKeeper>,
    id: ElectionId,
    path: PathBuf,
    queue: Arc<SaveQueue>,
) -> io::Result<thread::Thread> {
    let (mut file, mut burst_ends_at) = (RecordFile::new(path), Time::NEVER);
    let writer = threads::spawn("swimring-save", move || {
        while let Some(node) = node.upgrade() {
            let now = clock::now();
            if let Some(save) = queue.take() {
                let outcome = file.run(&save.into_ops());
                node.handle_saved(id, outcome.map_err(|error| format!("{:?}: {error}", file.path)));
                burst_ends_at = clock::now() + BURST_PAUSE;
            } else if queue.is_closed() {
                return node.with_records(|records| records.end_write(id));
            } else if now < burst_ends_at {
                drop(node);
                thread::park_timeout(burst_ends_at - now);
            } else if node.with_records(|records| records.begin_write(id)) {
                file.end_burst();
                burst_ends_at = Time::NEVER;
                node.with_records(|records| records.end_write(id));
            }
        }
    });
    writer.map(|writer| writer.thread().clone())
}
