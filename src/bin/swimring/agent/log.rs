//! The agent's log. A thread of its own writes it, so a reader that has stalled delays nothing.

use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use swimring::limits::MAX_MEMBERS;

use crate::text;

/// Enough to join the largest cluster. Further lines are dropped, and counted.
const MAX_QUEUED_LINES: usize = MAX_MEMBERS;
/// How long an agent that exits waits for the reader of its log.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

enum Entry {
    Line(String),
    /// Answered once the lines before it are written.
    Flush(Sender<()>),
}

static DROPPED: AtomicUsize = AtomicUsize::new(0);
static QUEUE: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (sender, entries) = mpsc::sync_channel(MAX_QUEUED_LINES);
    std::thread::spawn(move || write_all(&entries));
    sender
});

/// Logs a line that starts with the time and `word`. It never blocks.
pub fn log(word: &str, line: impl Display) {
    if QUEUE.try_send(Entry::Line(format_line(word, line))).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

pub fn flush() {
    let (sender, written) = mpsc::channel();
    _ = QUEUE.try_send(Entry::Flush(sender));
    _ = written.recv_timeout(FLUSH_TIMEOUT);
}

fn format_line(word: &str, line: impl Display) -> String {
    format!("{} {word:<7} {}", text::timestamp(), text::printable(&line.to_string()))
}

/// A log that cannot be written is no reason to leave the cluster, so errors are ignored.
fn write_all(entries: &Receiver<Entry>) {
    while let Ok(first) = entries.recv() {
        for entry in [first].into_iter().chain(entries.try_iter()) {
            match entry {
                Entry::Line(line) => _ = text::say(line),
                Entry::Flush(written) => _ = written.send(()),
            }
        }
        if let dropped @ 1.. = DROPPED.swap(0, Ordering::Relaxed) {
            let lines = text::count(dropped, "line");
            _ = text::say(format_line("warning", format_args!("dropped {lines} of this log")));
        }
    }
}
