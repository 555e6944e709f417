//! Threads that block until a node has something for them.

use std::os::fd::AsFd;
use std::sync::{Arc, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

use super::driver::{Driver, Shared, State};
use super::loan::Lookout;
use super::poller::{Readiness, wait_readable};
use crate::node::Machine;
use crate::{Answer, Error, RequestId, Result, Time};

struct Waiter {
    thread: Thread,
    /// Without one, any input may be what it waits for.
    request: Option<RequestId>,
    /// Set for the one waiter that watches the socket for all.
    lookout: Option<Arc<Lookout>>,
    is_woken: bool,
}

/// Only a waiter takes itself off the list. Otherwise a second watcher could start before the first
/// has woken, and silence the bell that was rung for it.
#[derive(Default)]
pub(super) struct Waiters(Vec<Waiter>);

impl Waiter {
    fn wake(&mut self) {
        if !std::mem::replace(&mut self.is_woken, true) {
            self.lookout.as_ref().map_or_else(|| self.thread.unpark(), |lookout| lookout.wake());
        }
    }
}

impl Waiters {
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

    pub fn recall_watcher(&mut self) {
        self.0.iter_mut().filter(|waiter| waiter.lookout.is_some()).for_each(Waiter::wake);
    }

    fn has_watcher(&self) -> bool {
        self.0.iter().any(|waiter| waiter.lookout.is_some())
    }

    /// A waiter that has been woken either takes the watch, or comes here in its turn.
    fn pass_watch(&mut self) {
        if !self.0.iter().any(|waiter| waiter.lookout.is_some() || waiter.is_woken) {
            self.0.last_mut().map(Waiter::wake);
        }
    }
}

impl Shared {
    /// Blocks until `poll` has an answer, or gives `None` after `timeout`. A host that waits here has
    /// not stalled, and one that drives the node itself has it driven meanwhile.
    pub fn wait<T>(
        &self,
        timeout: Duration,
        poll: impl FnMut(&mut Machine) -> Option<T>,
    ) -> Result<Option<T>> {
        self.wait_for(self.enter_awake(), None, timeout, poll)
    }

    /// The blocking form of a command that starts a request.
    pub fn request(&self, start: impl FnOnce(&mut Machine) -> Result<RequestId>) -> Result<Answer> {
        let mut state = self.enter_awake();
        let id = self.change(&mut state, |state| {
            let id = start(&mut state.machine)?;
            state.machine.io.events.requests.silence(id);
            Ok(id)
        })?;
        let result = self.wait_for(state, Some(id), Duration::MAX, |node| node.take_result(id))?;
        result.expect("the wait has no timeout")
    }

    fn wait_for<'a, T>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        request: Option<RequestId>,
        timeout: Duration,
        mut poll: impl FnMut(&mut Machine) -> Option<T>,
    ) -> Result<Option<T>> {
        let (until, mut is_new) = (state.machine.io.now + timeout, true);
        if !timeout.is_zero() {
            self.release(&mut state);
        }
        loop {
            state.ports()?;
            let now = state.machine.io.now;
            self.inbox.0.feed(now);
            let answer = poll(&mut state.machine);
            if answer.is_some() || now >= until {
                if state.loan.is_some() {
                    state.waiters.pass_watch();
                }
                return Ok(answer);
            }
            if std::mem::take(&mut is_new) && request.is_some() {
                self.want_socket(&mut state);
            }
            state = match self.driver {
                Driver::Host => self.drive(state, until)?,
                _ => self.sleep(state, request, until),
            };
        }
    }

    fn drive(&self, state: MutexGuard<'_, State>, until: Time) -> Result<MutexGuard<'_, State>> {
        let (socket, deadline) = (state.ports()?.main.as_fd().try_clone_to_owned(), state.deadline);
        drop(state);
        let socket = socket.map_err(Error::system("wait for the socket"))?;
        wait_readable([socket.as_fd()], deadline.min(until));
        self.step(Readiness::Errors);
        Ok(self.enter())
    }

    /// Waits until the request has finished, or for any change, or until the given time.
    pub(super) fn sleep(
        &self,
        mut state: MutexGuard<'_, State>,
        request: Option<RequestId>,
        until: Time,
    ) -> MutexGuard<'_, State> {
        let (thread, now) = (thread::current(), state.machine.io.now);
        let lookout = if state.waiters.has_watcher() { None } else { self.lookout(&mut state) };
        let (id, own) = (thread.id(), lookout.clone());
        state.waiters.0.push(Waiter { thread, request, lookout: own, is_woken: false });
        drop(state);
        let readiness = lookout.map(|lookout| lookout.wait(until)).unwrap_or_else(|| {
            thread::park_timeout(until - now);
            Readiness::Nothing
        });
        let mut state = self.enter();
        state.waiters.0.retain(|waiter| waiter.thread.id() != id);
        if readiness != Readiness::Nothing {
            self.read(&mut state, readiness);
        }
        state
    }
}
