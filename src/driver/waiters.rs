//! The threads that are blocked on one node. During a direct read one of them, the reader, waits on
//! the socket for all; the others are parked.

use std::sync::Arc;
use std::thread::{self, Thread};

use super::poller::WakeablePoller;
use crate::RequestId;
use crate::node::Machine;

struct Waiter {
    thread: Thread,
    /// Without one, any input may be what it waits for.
    request: Option<RequestId>,
    /// Set for the reader.
    socket_poller: Option<Arc<WakeablePoller>>,
    is_woken: bool,
}

/// Only a waiter takes itself off the list. Otherwise a second reader could start before the first
/// has woken, and consume the wake-up that was meant for it.
#[derive(Default)]
pub(super) struct Waiters(Vec<Waiter>);

impl Waiter {
    fn wake(&mut self) {
        if !std::mem::replace(&mut self.is_woken, true) {
            self.socket_poller
                .as_ref()
                .map_or_else(|| self.thread.unpark(), |socket_poller| socket_poller.wake());
        }
    }
}

impl Waiters {
    /// Adds the calling thread.
    pub fn add(&mut self, request: Option<RequestId>, socket_poller: Option<Arc<WakeablePoller>>) {
        self.0.push(Waiter { thread: thread::current(), request, socket_poller, is_woken: false });
    }

    /// Removes the calling thread.
    pub fn remove(&mut self) {
        let id = thread::current().id();
        self.0.retain(|waiter| waiter.thread.id() != id);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn wake_finished(&mut self, machine: &Machine) {
        let is_running = |id| machine.io.events.requests.is_running(id);
        let finished = self.0.iter_mut().filter(|waiter| !waiter.request.is_some_and(is_running));
        finished.for_each(Waiter::wake);
    }

    pub fn wake_all(&mut self) {
        self.0.iter_mut().for_each(Waiter::wake);
    }

    pub fn wake_reader(&mut self) {
        self.0.iter_mut().filter(|waiter| waiter.socket_poller.is_some()).for_each(Waiter::wake);
    }

    pub fn has_reader(&self) -> bool {
        self.0.iter().any(|waiter| waiter.socket_poller.is_some())
    }

    /// Wakes a thread to become the reader. One that is awake already does so, or calls this too.
    pub fn wake_next_reader(&mut self) {
        if !self.0.iter().any(|waiter| waiter.socket_poller.is_some() || waiter.is_woken) {
            self.0.last_mut().map(Waiter::wake);
        }
    }
}
