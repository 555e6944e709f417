//! Keeps `fork` from making two of a node.
//!
//! The child gets every lock in a usable state, descriptors of its own, and no socket. Its nodes lie
//! dormant, unless it [takes them over](super::takeover).
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{forget, transmute};
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::catch_unwind;
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};

use rustix::pipe::{PipeFlags, pipe_with};

use super::driver::{Shared, State};
use super::inbox::{self, Mailbox, Queue};
use super::lock;
use super::phase::{BELONGS_TO_PARENT, Phase};
use super::process::{Process, process};
use super::records::Records;
use super::shared_flag::SharedFlag;
use super::takeover::Dormant;
use crate::Time;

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
    let mut states: Vec<_> =
        process.nodes.iter().map(|node| hold(node.clone(), |node| lock(&node.state))).collect();
    for (state, _) in &mut states {
        if state.has_ended.is_none() && state.ports().is_ok() {
            state.has_ended = SharedFlag::new();
        }
    }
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
    let has_dormant =
        frozen.states.iter().any(|(state, _)| matches!(state.phase, Phase::Dormant(_)));
    let older = frozen.process.ancestors.take().filter(|_| has_dormant).unwrap_or_default();
    let lifeline = frozen.process.lifeline.take().filter(|_| !frozen.states.is_empty());
    let ancestors = lifeline.map(|(reading, _writing)| Arc::new(older.of_child(reading)));
    for (state, node) in &mut frozen.states {
        (state.reactor, state.deadline, state.loan) = (None, Time::NEVER, None);
        // A thread that does not exist here may have just taken the node off the inbox's queue.
        (state.waiters, state.is_corked, state.is_queued) = Default::default();
        state.machine.suspend();
        state.records = Records::default();
        let dormant = ancestors.as_ref().and_then(|it| Dormant::inherit(&state.phase, it));
        node.is_dormant.store(dormant.is_some(), Ordering::Relaxed);
        // Not by `set_phase`, which would take the sockets out of the parent's poller.
        if !matches!(state.phase, Phase::Closed(_)) {
            state.phase = dormant.map_or(Phase::Closed(BELONGS_TO_PARENT), Phase::Dormant);
        }
    }
    frozen.process.ancestors = ancestors;
    let nodes = frozen.process.nodes.clone();
    drop(frozen);
    // An event loop that runs on in the child then polls at once, which shows that it is there.
    for node in nodes {
        node.leave_inbox();
        node.signal(&mut lock(&node.state));
    }
}

/// Keeps the number, which the host's event loop knows.
fn replace_descriptor(old: &OwnedFd, new: OwnedFd) {
    // SAFETY: both descriptors are open and ours, and `old` stays open under its number.
    unsafe { libc::dup3(new.as_raw_fd(), old.as_raw_fd(), libc::O_CLOEXEC) };
}
