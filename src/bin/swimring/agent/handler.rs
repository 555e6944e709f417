//! Runs the operator's command for each event, in order and one at a time.
//!
//! The command line is the operator's alone. What peers wrote reaches it only on standard input and
//! in the environment.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde_json::Value;
use swimring::limits::MAX_MEMBERS;

use super::log;
use crate::happening::Happening;
use crate::{payload, text};

/// Enough to join the largest cluster.
const MAX_QUEUED_EVENTS: usize = MAX_MEMBERS;
/// These fields of the JSON are also variables, such as SWIMRING_EVENT.
const VARIABLES: [&str; 7] = ["event", "uuid", "name", "address", "status", "term", "is_leader"];

pub struct Handler(SyncSender<Happening>);

impl Handler {
    pub fn start(command: String, timeout: Duration) -> Handler {
        let (sender, queue) = mpsc::sync_channel::<Happening>(MAX_QUEUED_EVENTS);
        thread::spawn(move || {
            for happening in queue {
                if let Err(error) = run(&command, &happening.to_json(), timeout) {
                    log("warning", format_args!("the handler of {}: {error:#}", happening.event));
                }
            }
        });
        Handler(sender)
    }

    pub fn submit(&self, happening: Happening) {
        if self.0.try_send(happening).is_err() {
            log("warning", format_args!("not handled: {MAX_QUEUED_EVENTS} events are waiting"));
        }
    }
}

fn run(line: &str, event: &Value, timeout: Duration) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).stdin(Stdio::piped()).process_group(0);
    for field in VARIABLES {
        let value = payload::plain_or_empty(&event[field]);
        command.env(format!("SWIMRING_{}", field.to_uppercase()), value);
    }
    let mut child = command.spawn().context("start /bin/sh")?;
    let (group, input) = (Pid::from_child(&child), child.stdin.take());
    let was_killed = thread::scope(|scope| {
        let (running, finished) = mpsc::channel::<()>();
        let timer = scope.spawn(move || {
            finished.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout)
                && kill_process_group(group, Signal::KILL).is_ok()
        });
        // A handler need not read its input.
        _ = input.map(|mut input| writeln!(input, "{}", text::printable(&event.to_string())));
        // It is not reaped while the timer runs, so its number cannot go to another process.
        _ = waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        drop(running);
        timer.join().unwrap_or_default()
    });
    let status = child.wait()?;
    ensure!(!was_killed, "killed after {}", text::span(timeout));
    ensure!(status.success(), "{status}");
    Ok(())
}
