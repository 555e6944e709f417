//! Fork handlers, which keep a parent and its child from both running one node.
//!
//! The child gets every lock in a usable state, descriptors of its own, and no socket. Its nodes lie
//! dormant, unless it [takes them over](super::takeover).
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::mem::{forget, transmute};
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::catch_unwind;
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard, Once};

use rustix::pipe::{PipeFlags, pipe_with};

use super::dormant::Dormant;
use super::interrupt::Interrupt;
use super::node::NodeDriver;
use super::poller::WakeablePoller;
use super::process::{Process, process};
use super::ready_queue::{Queue, ReadyQueue};
use super::records::Records;
use super::shared_flag::SharedFlag;
use super::state::{BELONGS_TO_PARENT, Lifecycle, NodeState};
use super::threads::{self, lock};
use crate::Time;

/// A guard, and the owner of its mutex. The guard is dropped first.
type Held<T, O> = (MutexGuard<'static, T>, Arc<O>);

/// Every lock, held from just before a fork until just after.
struct AllLocks {
    queues: Vec<Held<Queue<NodeDriver>, ReadyQueue<NodeDriver>>>,
    states: Vec<Held<NodeState, NodeDriver>>,
    process: MutexGuard<'static, Process>,
}

thread_local! {
    static LOCKS: RefCell<Option<AllLocks>> = const { RefCell::new(None) };
}

/// Call it before the first inbox or node exists. Later calls do nothing.
pub(crate) fn install_handlers() {
    extern "C" fn before() {
        _ = catch_unwind(|| LOCKS.set(Some(lock_all())));
    }
    extern "C" fn in_parent() {
        _ = catch_unwind(|| drop(LOCKS.take()));
    }
    extern "C" fn in_child() {
        _ = catch_unwind(|| LOCKS.take().map(reset_in_child));
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        threads::pin_code();
        // SAFETY: the handlers do not unwind, and their code is pinned for the life of the process.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

fn lock_all() -> AllLocks {
    fn hold<O, T>(owner: Arc<O>, guard: fn(&O) -> MutexGuard<'_, T>) -> Held<T, O> {
        // SAFETY: the guard borrows from the `Arc`'s allocation, which is stored with it, and a
        // tuple drops its first field first.
        (unsafe { transmute::<MutexGuard<'_, T>, MutexGuard<'static, T>>(guard(&owner)) }, owner)
    }
    let mut process = process();
    if process.exit_pipe.is_none() && !process.nodes.is_empty() {
        process.exit_pipe = pipe_with(PipeFlags::CLOEXEC).ok();
    }
    let mut states: Vec<_> =
        process.nodes.iter().map(|node| hold(node.clone(), |node| lock(&node.state))).collect();
    for (state, _) in &mut states {
        if state.has_ended.is_none() && state.binding().is_ok() {
            state.has_ended = SharedFlag::new();
        }
    }
    let inboxes = process.inboxes.iter().filter_map(|inbox| inbox.upgrade());
    let queues = inboxes.map(|inbox| hold(inbox, |inbox| lock(&inbox.queue))).collect();
    AllLocks { queues, states, process }
}

fn reset_in_child(mut locks: AllLocks) {
    // Its thread does not exist here, and its descriptors are shared with the parent's.
    forget(locks.process.reactor.take());
    for (queue, inbox) in &mut locks.queues {
        queue.direct.clear();
        if let Ok(new) = WakeablePoller::new(queue.is_woken) {
            replace_descriptor(&inbox.epoll.poller.0, new.poller.0);
            replace_descriptor(&inbox.epoll.waker, new.waker);
        }
    }
    let has_dormant =
        locks.states.iter().any(|(state, _)| matches!(state.lifecycle, Lifecycle::Dormant(_)));
    let older = locks.process.ancestors.take().filter(|_| has_dormant).unwrap_or_default();
    let exit_pipe = locks.process.exit_pipe.take().filter(|_| !locks.states.is_empty());
    let ancestors = exit_pipe.map(|(reading, _writing)| Arc::new(older.of_child(reading)));
    for (state, node) in &mut locks.states {
        (state.reactor, state.deadline, state.direct_read) = (None, Time::NEVER, None);
        // A thread that does not exist here may have just taken the node off the inbox's queue.
        (state.waiters, state.is_batching, state.is_queued) = Default::default();
        state.machine.suspend();
        // The child's signals must not wake the parent.
        if let Some(old) = &state.interrupt
            && let Ok(new) = Interrupt::new()
        {
            replace_descriptor(&old.waker, new.waker);
        }
        state.records = Records::default();
        let dormant = ancestors.as_ref().and_then(|ancestors| match &state.lifecycle {
            Lifecycle::Running(binding) => Some(Dormant::new(binding.bound, ancestors)),
            Lifecycle::Dormant(dormant) => Some(dormant.inherit(ancestors)),
            Lifecycle::Closed(_) => None,
        });
        node.is_dormant.store(dormant.is_some(), Ordering::Relaxed);
        // Not by `set_lifecycle`, which would take the sockets out of the parent's poller.
        if !matches!(state.lifecycle, Lifecycle::Closed(_)) {
            state.lifecycle =
                dormant.map_or(Lifecycle::Closed(BELONGS_TO_PARENT), Lifecycle::Dormant);
        }
    }
    locks.process.ancestors = ancestors;
    let nodes = locks.process.nodes.clone();
    drop(locks);
    // An event loop that runs on in the child then polls at once, which shows that it is there.
    for node in nodes {
        node.leave_inbox();
        node.notify_host(&mut lock(&node.state));
    }
}

/// Keeps the number, which the host's event loop knows.
fn replace_descriptor(old: &OwnedFd, new: OwnedFd) {
    // SAFETY: both descriptors are open and ours, and `old` stays open under its number.
    unsafe { libc::dup3(new.as_raw_fd(), old.as_raw_fd(), libc::O_CLOEXEC) };
}
