//! Runs the operator's command for each event, in order and one at a time.
//!
//! The command line is the operator's alone. What peers wrote reaches it only on standard input and
//! in the environment.

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde_json::Value;
use swimring::Uuid;
use swimring::limits::MAX_MEMBERS;

use super::handover;
use super::log::log;
use crate::event::{Leadership, NamedEvent};
use crate::names::Names;
use crate::{payload, text};

/// Enough to join the largest cluster.
const MAX_QUEUED_EVENTS: usize = MAX_MEMBERS;
/// These fields of the JSON are also variables, such as SWIMRING_EVENT.
const VARIABLES: [&str; 10] = [
    "event",
    "uuid",
    "name",
    "address",
    "status",
    "term",
    "is_leader",
    "channel",
    "position",
    "message",
];
/// Linux starts no program that has a variable of 128 KiB.
const MAX_VARIABLE: usize = 100 << 10;
const UNPOISONED: &str = "nothing panics under it";

pub struct Handler {
    command: String,
    timeout: Duration,
    names: Names,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// An event stays here until its run starts.
    queue: VecDeque<Arc<NamedEvent>>,
    /// This agent's term, from the start of the run that announces it to the end of the run that
    /// announces its end.
    own_term: Option<u64>,
    is_stopping: bool,
}

impl Handler {
    pub fn start(command: String, timeout: Duration, names: Names) -> Arc<Handler> {
        let (state, changed) = Default::default();
        let handler = Arc::new(Handler { command, timeout, names, state, changed });
        let worker = handler.clone();
        thread::spawn(move || worker.work());
        handler
    }

    pub fn submit(&self, event: NamedEvent) {
        let mut state = self.state();
        if state.is_stopping {
            return;
        }
        if state.queue.len() == MAX_QUEUED_EVENTS {
            log("warning", format_args!("not handled: {MAX_QUEUED_EVENTS} events are waiting"));
            // The last word on who leads is never the one that is dropped.
            if event.leadership.is_none() {
                return;
            }
            state.queue.pop_back();
        }
        state.queue.push_back(event.into());
        self.changed.notify_all();
    }

    /// Waits until no message is in the queue, and there is room for one. Once the agent is stopping,
    /// it never returns.
    pub fn wait_for_turn(&self) {
        let is_busy = |state: &mut State| {
            state.is_stopping
                || state.queue.len() > MAX_QUEUED_EVENTS / 2
                || state.queue.iter().any(|event| event.is_of_channel())
        };
        drop(self.changed.wait_while(self.state(), is_busy));
    }

    /// The oldest term of this agent's whose end the handler has yet to handle.
    pub fn unfinished_term(&self) -> Option<u64> {
        let state = self.state();
        state.own_term.or_else(|| state.queue.iter().find_map(|event| event.own_term()))
    }

    /// Drops the events that wait. If the handler was told that this agent leads, it is told of a
    /// vacancy, and this returns when that run has ended.
    pub fn stop(&self) {
        let mut state = self.state();
        state.is_stopping = true;
        state.queue.clear();
        let Some(term) = state.own_term else { return };
        log("stop", format_args!("waiting for the handler to hear that term {term} is over"));
        state.queue.push_back(NamedEvent::vacancy().into());
        self.changed.notify_all();
        // The run under way and the vacancy's are each killed in time, but a process of another
        // user's survives that.
        let is_leading = |state: &mut State| state.own_term.is_some();
        let waited = self.changed.wait_timeout_while(state, self.stop_time(), is_leading);
        if waited.expect(UNPOISONED).1.timed_out() {
            log("warning", "the handler has not finished; handing over all the same");
        }
    }

    /// The longest that [`Handler::stop`] takes.
    pub fn stop_time(&self) -> Duration {
        self.timeout * 2
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect(UNPOISONED)
    }

    fn work(&self) {
        // Not only the last leader: that one may have stopped while it waited for the one before.
        let mut predecessors = BTreeSet::new();
        loop {
            let state = self.changed.wait_while(self.state(), |state| state.queue.is_empty());
            let event = state.expect(UNPOISONED).queue[0].clone();
            match event.leadership {
                Some(Leadership::Other(uuid)) => {
                    predecessors.retain(|&earlier| self.names.node.member(earlier).is_some());
                    predecessors.insert(uuid);
                }
                Some(Leadership::Own(term)) => {
                    self.wait_for(std::mem::take(&mut predecessors), term)
                }
                _ => {}
            }
            if !self.begin(&event) {
                continue;
            }
            if let Err(error) = run(&self.command, &event.to_json(), self.timeout) {
                log("warning", format_args!("the handler of {}: {error:#}", event.name));
            }
            if event.leadership.is_some() && event.own_term().is_none() {
                let mut state = self.state();
                // A stop that came during this run needs no other.
                if state.own_term.take().is_some() && state.is_stopping {
                    state.queue.clear();
                }
                self.changed.notify_all();
            }
        }
    }

    /// Takes the event off the queue. Returns false if a stop has dropped it meanwhile.
    fn begin(&self, event: &Arc<NamedEvent>) -> bool {
        let mut state = self.state();
        let is_next = state.queue.pop_front_if(|next| Arc::ptr_eq(next, event)).is_some();
        if is_next {
            state.own_term = event.own_term().or(state.own_term);
            self.changed.notify_all();
        }
        is_next
    }

    fn wait_for(&self, predecessors: BTreeSet<Uuid>, term: u64) {
        // As in `stop`, the other handler may have a run to finish first.
        let deadline = Instant::now() + self.stop_time();
        let is_stopping = || self.state().is_stopping;
        for uuid in predecessors {
            if !handover::wait_for(&self.names.node, uuid, term, deadline, is_stopping) {
                let name = self.names.locate_uuid(uuid);
                log("warning", format_args!("gave up waiting for the handler of {name}"));
            }
        }
    }
}

fn run(line: &str, event: &Value, timeout: Duration) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).stdin(Stdio::piped()).process_group(0);
    // Only the agent speaks for its service.
    command.env_remove("NOTIFY_SOCKET");
    for field in VARIABLES {
        let value = payload::plain_or_empty(&event[field]);
        let fits = value.len() <= MAX_VARIABLE && !value.contains('\0');
        command.env(format!("SWIMRING_{}", field.to_uppercase()), if fits { &value } else { "" });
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
        _ = input.map(|mut input| writeln!(input, "{}", text::json_line(event)));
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
