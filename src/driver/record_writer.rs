//! The thread that runs the saves of one record.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::{io, thread};

use super::clock;
use super::record_file::{BURST_PAUSE, RecordFile};
use super::records::SaveQueue;
use super::threads;
use crate::node::ElectionId;

/// The node whose election it writes for.
pub(super) trait Owner: Send + Sync + 'static {
    fn handle_saved(&self, id: ElectionId, outcome: Result<(), String>);

    /// See [`Records::release`](super::records::Records::release).
    fn release(&self, id: ElectionId);
}

/// Between bursts of saves, the thread does not keep the node alive.
pub(super) fn start(
    owner: Weak<impl Owner>,
    id: ElectionId,
    path: PathBuf,
    queue: Arc<SaveQueue>,
) -> io::Result<thread::Thread> {
    let mut file = RecordFile::new(path);
    let writer = threads::spawn("swimring-save", move || {
        while let Some(owner) = owner.upgrade() {
            run_burst(&mut file, &queue, |outcome| owner.handle_saved(id, outcome));
            // Read first, since a record that is closed after its release may be in use again.
            let is_closed = queue.is_closed();
            owner.release(id);
            if is_closed {
                return;
            }
            drop(owner);
            thread::park();
        }
    });
    writer.map(|writer| writer.thread().clone())
}

/// Runs saves until there is a pause, or the record is closed.
fn run_burst(file: &mut RecordFile, queue: &SaveQueue, report: impl Fn(Result<(), String>)) {
    let mut until = clock::now();
    loop {
        if let Some(save) = queue.take() {
            report(file.run(&save.into_ops()).map_err(|error| format!("{:?}: {error}", file.path)));
            until = clock::now() + BURST_PAUSE;
            continue;
        }
        let pause = until - clock::now();
        if pause.is_zero() || queue.is_closed() {
            return file.end_burst();
        }
        thread::park_timeout(pause);
    }
}
