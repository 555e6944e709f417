//! Keeps `fork` from making two of a node.
//!
//! The child gets every lock in a usable state, descriptors of its own, and no socket. Its nodes lie
//! dormant while the parent lives. If the parent exits, as it does when a server goes into the
//! background, they bind their ports again as a new run.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::mem::{forget, transmute};
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::catch_unwind;
use std::sync::{Arc, MutexGuard, Weak};
use std::thread;
use std::time::Duration;

use rustix::pipe::{PipeFlags, pipe_with};

use super::driver::{Shared, State};
use super::inbox::{self, Mailbox, Queue};
use super::phase::Phase;
use super::ports::Ports;
use super::process::{Process, process};
use super::records::{self, Records};
use super::{clock, lock, node, threads};
use crate::journal::Topic;
use crate::{Result, Time};

/// How long after a fork a command waits for the parent to exit, before it is refused.
const PARENT_EXITS_WITHIN: Duration = Duration::from_secs(1);
/// The parent's port may outlast its lifeline by a moment.
const BIND_TRIES: u32 = 200;
const BIND_RETRY: Duration = Duration::from_millis(10);

/// A process that this one descends from, and the nodes that ran there at the fork.
#[derive(Clone)]
pub(super) struct Ancestor {
    lifeline: Arc<OwnedFd>,
    nodes: Vec<Weak<Shared>>,
}

/// Every lock, held from just before a fork until just after. A guard is dropped before its owner.
struct Frozen {
    queues: Vec<(MutexGuard<'static, Queue>, Arc<Mailbox>)>,
    states: Vec<(MutexGuard<'static, State>, Arc<Shared>)>,
    process: MutexGuard<'static, Process>,
}

thread_local! {
    static FROZEN: RefCell<Option<Frozen>> = const { RefCell::new(None) };
}

pub(super) fn install_handlers() {
    extern "C" fn before() {
        _ = catch_unwind(|| FROZEN.set(Some(freeze())));
    }
    extern "C" fn in_parent() {
        _ = catch_unwind(|| drop(FROZEN.take()));
    }
    extern "C" fn in_child() {
        _ = catch_unwind(|| FROZEN.take().map(disown));
    }
    // SAFETY: the handlers do not unwind, and their code is pinned for the life of the process.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

fn freeze() -> Frozen {
    fn hold<O, T>(
        owner: Arc<O>,
        guard: fn(&O) -> MutexGuard<'_, T>,
    ) -> (MutexGuard<'static, T>, Arc<O>) {
        // SAFETY: the guard borrows from the `Arc`'s allocation, which is stored with it, and a
        // tuple drops its first field first.
        (unsafe { transmute::<MutexGuard<'_, T>, MutexGuard<'static, T>>(guard(&owner)) }, owner)
    }
    let mut process = process();
    if process.lifeline.is_none() && !process.nodes.is_empty() {
        process.lifeline = pipe_with(PipeFlags::CLOEXEC).ok();
    }
    let states =
        process.nodes.iter().map(|node| hold(node.clone(), |node| lock(&node.state))).collect();
    let inboxes = process.inboxes.iter().filter_map(|inbox| inbox.upgrade());
    let queues = inboxes.map(|inbox| hold(inbox, |inbox| lock(&inbox.queue))).collect();
    Frozen { queues, states, process }
}

fn disown(mut frozen: Frozen) {
    // Its thread does not exist here, and its descriptors are shared with the parent's.
    forget(frozen.process.reactor.take());
    for (queue, mailbox) in &mut frozen.queues {
        queue.borrowed.clear();
        if let Ok((poller, bell)) = inbox::descriptors(queue.is_ringing) {
            replace_descriptor(&mailbox.poller.0, poller.0);
            replace_descriptor(&mailbox.bell, bell);
        }
    }
    let in_phase = |is_chosen: fn(&Phase) -> bool| -> Vec<_> {
        let chosen = frozen.states.iter().filter(|(state, _)| is_chosen(&state.phase));
        chosen.map(|(_, node)| Arc::downgrade(node)).collect()
    };
    let nodes = in_phase(|phase| matches!(phase, Phase::Open(_)));
    if in_phase(|phase| matches!(phase, Phase::Dormant(..))).is_empty() {
        frozen.process.ancestors.clear();
    }
    let lifeline = frozen.process.lifeline.take().map(|(reading, _writing)| Arc::new(reading));
    for (state, _) in &mut frozen.states {
        (state.reactor, state.deadline, state.loan) = (None, Time::NEVER, None);
        (state.waiters, state.is_corked) = Default::default();
        state.machine.suspend();
        state.records = Records::default();
        // Not by `set_phase`, which would take the sockets out of the parent's poller.
        if let Phase::Open(ports) = &state.phase {
            state.phase = Phase::Dormant(ports.bound, clock::now() + PARENT_EXITS_WITHIN);
        }
    }
    let Some(lifeline) = lifeline.filter(|_| !frozen.states.is_empty()) else { return };
    frozen.process.ancestors.push(Ancestor { lifeline, nodes });
    let ancestors = frozen.process.ancestors.clone();
    drop(frozen);
    _ = threads::spawn("swimring-heir", move || {
        // The read returns when the last writer has gone. A nearer ancestor is the first heir.
        let has_exited = |it: &&Ancestor| rustix::io::read(&*it.lifeline, &mut [0]) == Ok(0);
        for ancestor in ancestors.iter().rev().take_while(has_exited) {
            occupy_standard_streams();
            ancestor.nodes.iter().filter_map(Weak::upgrade).for_each(|node| inherit(&node));
        }
    });
}

/// A process that is going into the background closes its standard streams and then redirects them,
/// which would replace a socket that had been given one of their numbers in between.
fn occupy_standard_streams() {
    let open_null = || File::options().read(true).write(true).open("/dev/null").ok();
    std::iter::from_fn(open_null).take_while(|file| file.as_raw_fd() <= 2).for_each(forget);
}

/// Keeps the number, which the host's event loop knows.
fn replace_descriptor(old: &OwnedFd, new: OwnedFd) {
    // SAFETY: both descriptors are open and ours, and `old` stays open under its number.
    unsafe { libc::dup3(new.as_raw_fd(), old.as_raw_fd(), libc::O_CLOEXEC) };
}

fn inherit(node: &Arc<Shared>) {
    for tries_left in (0..BIND_TRIES).rev() {
        match resume(node) {
            Ok(()) => return,
            Err(_) if tries_left > 0 => thread::sleep(BIND_RETRY),
            Err(error) => {
                let line =
                    format_args!("cannot take the node over from the parent process: {error}");
                node.report(Topic::Trouble, line);
                process().close(node, "another process took it over");
            }
        }
    }
}

fn resume(node: &Arc<Shared>) -> Result<()> {
    let mut process = process();
    let mut state = node.enter();
    let Phase::Dormant(addr, _) = state.phase else { return Ok(()) };
    let ports = Ports::bind(addr)?;
    state.machine.restart(node::random_seed()?);
    records::inherit(&mut state)?;
    drop(state);
    process.open(node, ports)
}
