//! The host's side of a node: commands, blocking waits and events.
//!
//! Only what comes through here counts as the host's use of a node, which is what lets a forked
//! child [take it over](super::takeover).

use std::cell::Cell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::{Arc, MutexGuard};
use std::thread;
use std::time::Duration;

use super::binding::Binding;
use super::loopback::{self, Advertised, check_advertisable, own_addr};
use super::node::{Driver, NodeDriver};
use super::node_id::NodeId;
use super::poller::{Readiness, wait_readable};
use super::process::{process, random_seed};
use super::reactor::Step;
use super::ready_queue::ReadyQueue;
use super::state::{Lifecycle, NodeState};
use super::threads::lock;
use super::{clock, direct_read, takeover};
use crate::base::address::{is_dual_stack, unicast};
use crate::base::request::Tag;
use crate::node::{Machine, Start};
use crate::{Answer, Config, Error, Event, RequestId, Result, Time};

/// This many calls in progress make a burst.
const BURST: usize = 8;
/// A batch leaves at this size, so that the peer works on it while the host makes the next.
const BATCH_BYTES: usize = 6000;

thread_local! {
    /// The tag for the request that this thread is starting. It is attached under the node's lock,
    /// since another thread may take the result before the command returns.
    pub(crate) static TAG: Cell<Tag> = const { Cell::new(Tag { kind: 0, user: 0 }) };
}

#[derive(Clone)]
pub(crate) struct Handle(Arc<NodeDriver>);

impl Deref for Handle {
    type Target = NodeDriver;

    fn deref(&self) -> &NodeDriver {
        &self.0
    }
}

/// What a client binds by default: both families, unless the kernel has no IPv6.
fn any_address() -> SocketAddr {
    let both = (Ipv6Addr::UNSPECIFIED, 0).into();
    if UdpSocket::bind(both).is_ok() { both } else { (Ipv4Addr::UNSPECIFIED, 0).into() }
}

fn look_up_advertised(config: &Config, bound: SocketAddr) -> Result<Option<Advertised>> {
    let endpoint = config.advertise_uri.iter().flatten().next();
    endpoint.map(|endpoint| Advertised::look_up(endpoint, bound)).transpose()
}

impl Handle {
    /// Binds the port and starts a node.
    pub fn start(
        config: &Config,
        inbox: &Arc<ReadyQueue<NodeDriver>>,
        driver: Driver,
    ) -> Result<Handle> {
        let uri = match config.is_client() {
            true => unicast(config.uri.unwrap_or_else(any_address))?,
            false => config.uuid.and(config.uri).ok_or(Error::Incomplete)?,
        };
        config.check()?;
        let advertised = look_up_advertised(config, uri)?;
        if !config.is_client() {
            check_advertisable(advertised, uri)?;
        }
        loopback::check_seeds(uri, config)?;
        // Held from the bind on, so that no fork copies a socket that it would not know to close.
        let mut process = process();
        let binding = Binding::bind(uri)?;
        let (now, unix_time, addr) = (clock::now(), clock::unix_time(), own_addr(advertised, uri));
        let mut machine =
            Machine::new(Start { now, unix_time, seed: random_seed()?, addr }, config)?;
        // As in Tarantool, learning the port behind port 0 is a change of address.
        machine.configure(&Config::new(), own_addr(advertised, binding.bound))?;
        machine.set_dual_stack(is_dual_stack(uri));
        let node = Handle(NodeDriver::new(machine, driver, inbox.clone()));
        node.peek().advertised = advertised;
        process.add_node(&node.0, binding).and(Ok(node))
    }

    pub fn configure(&self, config: &Config) -> Result<()> {
        if config.generation.is_some() {
            return Err(Error::invalid("generation can be set only for a new node"));
        }
        let bound = self.lock_for_command().binding()?.bound;
        let advertised = look_up_advertised(config, config.uri.unwrap_or(bound))?;
        self.update(&mut self.lock_for_command(), |state| {
            let (bound, old) = (state.binding()?.bound, state.advertised);
            let advertised = advertised.map(|new| new.replacing(old));
            let advertised = if config.advertise_uri.is_some() { advertised } else { old };
            let is_bound = |uri: &SocketAddr| {
                uri.ip() == bound.ip() && [0, bound.port()].contains(&uri.port())
            };
            let uri = config.uri.filter(|uri| !is_bound(uri));
            if !state.machine.is_client() {
                check_advertisable(advertised, uri.unwrap_or(bound))?;
            }
            loopback::check_seeds(uri.unwrap_or(bound), config)?;
            let binding = uri.map(|uri| state.binding()?.rebind(uri)).transpose()?;
            binding.as_ref().map(|binding| self.watch(state, binding)).transpose()?;
            let bound = binding.as_ref().map_or(bound, |binding| binding.bound);
            state.machine.configure(config, own_addr(advertised, bound))?;
            state.machine.set_dual_stack(is_dual_stack(bound));
            state.advertised = advertised;
            if let Some(binding) = binding {
                self.set_binding(state, binding);
            }
            Ok(())
        })
    }

    /// Frees the port. Commands then fail with `reason`.
    pub fn stop(&self, reason: &'static str) {
        process().close(&self.0, reason);
    }

    /// Locks the state without reading the clock, for queries that do not depend on the time.
    pub fn peek(&self) -> MutexGuard<'_, NodeState> {
        lock(&self.state)
    }

    /// For a node that the host drives: reads what has arrived and does what is due.
    pub fn step(&self) {
        self.note_use().0.step(Readiness::Errors);
    }

    /// For such a node: the time until the next step is due.
    pub fn timeout(&self) -> Duration {
        self.peek().deadline - clock::now()
    }

    /// Notes that the host uses the node, without waiting for any takeover that this starts.
    #[inline]
    pub fn note_use(&self) -> &Handle {
        if self.is_dormant() {
            takeover::claim(self, &mut self.lock());
        }
        self
    }

    /// Like [`NodeDriver::lock`], for a command. A server that has just gone into the background must
    /// not find its node dormant only because the parent is slow to exit.
    #[inline]
    pub fn lock_for_command(&self) -> MutexGuard<'_, NodeState> {
        let mut state = self.lock();
        while self.is_dormant()
            && let Some(until) = takeover::claim(self, &mut state)
            && until > state.machine.io.now
        {
            state = self.sleep(state, None, until);
        }
        state.machine.io.events.requests.next_tag = TAG.get();
        state
    }

    /// Like [`Handle::command`], for closing something. A child that only cleans up its copy of a
    /// node neither takes that over nor waits.
    pub fn closing_command(&self, command: impl FnOnce(&mut Machine)) {
        let is_unused = matches!(&self.peek().lifecycle, Lifecycle::Dormant(it) if !it.is_used);
        if !is_unused {
            self.input(&mut self.lock_for_command(), command);
        }
    }

    /// Runs a command, and sends what it queued, on the calling thread.
    pub fn command<T>(&self, command: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        self.update(&mut self.lock_for_command(), |state| command(&mut state.machine))
    }

    /// Like [`Handle::command`], for a call or a reply. In a burst of them, the message waits for the
    /// host's next poll, or for the direct read's period, and shares a datagram with the others.
    pub fn batched_command<T>(&self, command: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        let mut state = self.lock_for_command();
        let is_burst = match state.expected_commands {
            0 => state.machine.calls_in_progress() >= BURST,
            expected => expected > 1 || state.machine.io.events.len() > 0,
        };
        state.expected_commands = state.expected_commands.saturating_sub(1);
        if state.direct_read.is_none() || !is_burst {
            return self.update(&mut state, |state| command(&mut state.machine));
        }
        let result = self.catch_panic(&mut state, |state| command(&mut state.machine));
        if state.machine.unflushed_bytes() >= BATCH_BYTES {
            self.input(&mut state, |_| ());
        } else {
            state.is_batching = true;
            self.notify_host(&mut state);
        }
        result
    }

    /// Blocks until `poll` has an answer, or gives `None` after `timeout`. A host that waits here has
    /// not stalled, and one that drives the node itself has it driven meanwhile.
    pub fn wait<T>(
        &self,
        timeout: Duration,
        poll: impl FnMut(&mut Machine) -> Option<T>,
    ) -> Result<Option<T>> {
        self.wait_for(self.lock_for_command(), None, timeout, poll)
    }

    /// The blocking form of a command that starts a request.
    pub fn request(&self, start: impl FnOnce(&mut Machine) -> Result<RequestId>) -> Result<Answer> {
        self.cancellable_request(start, |_, _| ())
    }

    /// The same for a request that `cancel` withdraws if the wait is interrupted.
    pub fn cancellable_request(
        &self,
        start: impl FnOnce(&mut Machine) -> Result<RequestId>,
        cancel: impl FnOnce(&mut Machine, RequestId),
    ) -> Result<Answer> {
        let mut state = self.lock_for_command();
        let id = self.update(&mut state, |state| {
            let id = start(&mut state.machine)?;
            state.machine.io.events.requests.silence(id);
            Ok(id)
        })?;
        match self.wait_for(state, Some(id), Duration::MAX, |node| node.take_result(id)) {
            Err(Error::WaitInterrupted) => self.command(|machine| {
                machine.take_result(id).unwrap_or_else(|| {
                    cancel(machine, id);
                    machine.io.events.requests.forget(id);
                    Err(Error::WaitInterrupted)
                })
            }),
            result => result?.expect("the wait has no timeout"),
        }
    }

    /// Takes the result of a request, waiting for it if need be.
    pub fn result_of(&self, request: RequestId) -> Result<Answer> {
        let finished = self.lock().machine.take_result(request);
        finished.unwrap_or_else(|| self.request(|_| Ok(request)))
    }

    fn wait_for<'a, T>(
        &'a self,
        mut state: MutexGuard<'a, NodeState>,
        request: Option<RequestId>,
        timeout: Duration,
        mut poll: impl FnMut(&mut Machine) -> Option<T>,
    ) -> Result<Option<T>> {
        let (until, mut is_new) = (state.machine.io.now + timeout, true);
        if !timeout.is_zero() {
            self.end_deferral(&mut state);
        }
        loop {
            // A request that ended with the node has its own error, which says whether it took effect.
            if request.is_none_or(|id| state.machine.io.events.requests.is_running(id)) {
                state.binding()?;
            }
            let now = state.machine.io.now;
            self.inbox.note_poll(now);
            let answer = poll(&mut state.machine);
            if answer.is_some() || now >= until {
                if state.direct_read.is_some() {
                    state.waiters.wake_next_reader();
                }
                return Ok(answer);
            }
            if state.interrupt.as_ref().is_some_and(|interrupt| interrupt.is_set()) {
                return Err(Error::WaitInterrupted);
            }
            if std::mem::take(&mut is_new) && request.is_some() {
                self.note_host_waiting(&mut state, direct_read::BLOCKING_GAP);
            }
            state = match self.driver {
                Driver::Host => self.step_until(state, until)?,
                _ => self.sleep(state, request, until),
            };
        }
    }

    fn step_until(
        &self,
        state: MutexGuard<'_, NodeState>,
        until: Time,
    ) -> Result<MutexGuard<'_, NodeState>> {
        let (socket, deadline) =
            (state.binding()?.main.as_fd().try_clone_to_owned(), state.deadline);
        let interrupt = state.interrupt.clone();
        drop(state);
        let socket = socket.map_err(Error::system("wait for the socket"))?;
        let waker = interrupt.iter().map(|interrupt| interrupt.waker.as_fd());
        wait_readable(waker.chain([socket.as_fd()]), deadline.min(until));
        self.0.step(Readiness::Errors);
        Ok(self.lock())
    }

    /// Waits until the request has finished, or for any change, or until the given time.
    fn sleep(
        &self,
        mut guard: MutexGuard<'_, NodeState>,
        request: Option<RequestId>,
        until: Time,
    ) -> MutexGuard<'_, NodeState> {
        let (now, state) = (guard.machine.io.now, &mut *guard);
        let socket_poller = match (&mut state.direct_read, &state.lifecycle) {
            (Some(direct_read), Lifecycle::Running(binding)) if !state.waiters.has_reader() => {
                direct_read.socket_poller(self.id, &binding.main)
            }
            _ => None,
        };
        state.waiters.add(request, socket_poller.clone());
        drop(guard);
        let readiness = socket_poller.map(|poller| poller.wait(until)).unwrap_or_else(|| {
            thread::park_timeout(until - now);
            Readiness::Nothing
        });
        let mut state = self.lock();
        state.waiters.remove();
        if readiness != Readiness::Nothing {
            self.read(&mut state, readiness);
        }
        state
    }
}

/// The next event of a node that the inbox took off its queue, or whose socket it found ready.
pub(crate) fn poll_event(node: &NodeDriver, socket: Option<Readiness>) -> Option<(NodeId, Event)> {
    Some((node.id, node.next_event(&mut lock_for_poll(node, socket))?))
}

/// The same for up to `most` events under one lock. Returns how many `take` was given, if any.
pub(crate) fn poll_events(
    node: &NodeDriver,
    socket: Option<Readiness>,
    most: usize,
    mut take: impl FnMut(NodeId, &mut Machine, Event),
) -> Option<usize> {
    let mut state = lock_for_poll(node, socket);
    // Only what is left at the end is a reason to queue the node again.
    let (was_queued, mut count) = (std::mem::replace(&mut state.is_queued, true), 0);
    while let Some(event) = node.next_event(&mut state) {
        take(node.id, &mut state.machine, event);
        count += 1;
        if count == most || state.machine.io.events.len() == 0 {
            break;
        }
    }
    state.is_queued = was_queued;
    if state.machine.io.events.len() > 0 || state.is_batching {
        node.notify_host(&mut state);
    }
    (count > 0).then_some(count)
}

fn lock_for_poll(node: &NodeDriver, socket: Option<Readiness>) -> MutexGuard<'_, NodeState> {
    let mut state = node.lock();
    if let Some(readiness) = socket {
        // The host is polling already, so it need not be woken for the first event.
        let was_queued = std::mem::replace(&mut state.is_queued, true);
        node.read(&mut state, readiness);
        state.is_queued = was_queued;
    } else {
        if let Lifecycle::Dormant(dormant) = &mut state.lifecycle
            && *dormant.counts_polls.get_or_insert(true)
        {
            takeover::claim(node, &mut state);
        }
        if state.machine.is_stalled() {
            node.input(&mut state, Machine::handle_timeout);
        }
        node.end_deferral(&mut state);
        state.is_queued = false;
    }
    state
}
