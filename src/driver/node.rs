//! Runs one machine: gives it its inputs under the node's lock, then carries out its outputs.
//!
//! Every input goes through [`NodeDriver::update`], on whichever thread has it. So after each one
//! the datagrams are sent, the deadline is current, and whoever waits for the node has been woken.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use super::binding::Binding;
use super::direct_read::{self, DirectRead};
use super::interrupt::Interrupt;
use super::node_id::NodeId;
use super::poller::{Poller, Readiness};
use super::reactor::Step;
use super::ready_queue::ReadyQueue;
use super::records::Records;
use super::state::{Lifecycle, NodeState};
use super::threads::lock;
use super::{clock, lookup, record_writer};
use crate::base::event_queue::Topic;
use crate::node::{ElectionId, Machine};
use crate::{Error, Event, Notice, Result, Time};

/// The batches that one step reads, so that a flood on one node starves neither timers nor others.
const BATCHES_PER_STEP: usize = 16;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(250);

/// Who reads a node's socket and runs its timers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// The process's background thread, so that a busy host still answers.
    Background,
    /// The same, but from the first poll of the inbox on, or after a quarter of a second. Until
    /// then no packet leaves, so a host can set a key in a second call.
    Deferred,
    /// The host, which waits for the inbox's descriptor or [`Node::timeout`](crate::Node::timeout)
    /// and then calls [`Node::step`](crate::Node::step).
    Host,
}

pub(crate) struct NodeDriver {
    pub id: NodeId,
    pub driver: Driver,
    pub inbox: Arc<ReadyQueue<NodeDriver>>,
    pub state: Mutex<NodeState>,
    /// Whether the lifecycle is [`Lifecycle::Dormant`], for readers that take no lock.
    pub is_dormant: AtomicBool,
    pub this: Weak<NodeDriver>,
}

impl NodeDriver {
    /// A node with no sockets yet.
    pub fn new(
        machine: Machine,
        driver: Driver,
        inbox: Arc<ReadyQueue<NodeDriver>>,
    ) -> Arc<NodeDriver> {
        let deferral = if driver == Driver::Deferred { LONGEST_DEFERRAL } else { Duration::ZERO };
        let state = Mutex::new(NodeState::new(machine, deferral));
        let (id, is_dormant) = (NodeId::next(), AtomicBool::new(false));
        Arc::new_cyclic(|this| NodeDriver {
            id,
            driver,
            inbox,
            state,
            is_dormant,
            this: this.clone(),
        })
    }

    /// Locks the state, and advances the machine's clock to the present.
    pub fn lock(&self) -> MutexGuard<'_, NodeState> {
        let mut state = lock(&self.state);
        self.advance_clock(&mut state);
        state
    }

    fn advance_clock(&self, state: &mut NodeState) {
        let now = clock::now();
        let polled_at = if state.waiters.is_empty() { self.inbox.polled_at() } else { now };
        state.machine.at(now).feed_watchdog(polled_at);
    }

    /// [`NodeDriver::update`] for an input that cannot fail. A node that is not running ignores it.
    pub fn input(&self, state: &mut NodeState, input: impl FnOnce(&mut Machine)) {
        _ = self.update(state, |state| {
            input(&mut state.machine);
            Ok(())
        });
    }

    /// Sends the messages that were held back for batching.
    pub fn flush(&self, state: &mut NodeState) {
        if state.is_batching {
            state.expected_commands = 0;
            self.input(state, |_| ());
        }
    }

    /// Changes the state of a running node, and carries out what the machine then wants.
    pub fn update<T>(
        &self,
        state: &mut NodeState,
        change: impl FnOnce(&mut NodeState) -> Result<T>,
    ) -> Result<T> {
        self.catch_panic(state, |state| {
            let result = change(state);
            self.handle_outputs(state);
            result
        })
    }

    /// A panic in the machine is our bug, and ends this node but not its host.
    pub fn catch_panic<T>(
        &self,
        state: &mut NodeState,
        work: impl FnOnce(&mut NodeState) -> Result<T>,
    ) -> Result<T> {
        state.binding()?;
        catch_unwind(AssertUnwindSafe(|| work(state))).unwrap_or_else(|_| {
            state
                .machine
                .io
                .log(Topic::Trouble, format_args!("an internal error stopped the node"));
            self.close(state, "an internal error stopped it");
            self.notify_host(state);
            Err(Error::Closed("an internal error stopped it"))
        })
    }

    pub fn read(&self, state: &mut NodeState, readiness: Readiness) {
        _ = self.update(state, |state| {
            for _ in 0..BATCHES_PER_STEP {
                if readiness == Readiness::Nothing || !state.receive(readiness) {
                    break;
                }
                state.send();
                self.advance_clock(state);
            }
            Ok(())
        });
    }

    /// Carries out whatever the machine wants after an input.
    fn handle_outputs(&self, state: &mut NodeState) {
        state.is_batching = false;
        if state.is_deferred() {
            state.machine.relay_changes();
        } else {
            for (from, datagram) in std::mem::take(&mut state.early) {
                state.machine.handle_datagram(from, &datagram);
            }
            state.machine.relay();
            if state.machine.deadline() <= state.machine.io.now {
                state.machine.handle_timeout();
                state.machine.relay();
            }
        }
        state.send();
        self.start_saves(state);
        self.start_lookups(state);
        self.reschedule(state);
        if state.machine.needs_host() {
            self.notify_host(state);
        }
        state.waiters.wake_finished(&state.machine);
    }

    fn start_saves(&self, state: &mut NodeState) {
        state.records.start_saves(&mut state.machine, |id, path, queue| {
            record_writer::start(self.this.clone(), id, path, queue)
        });
    }

    fn start_lookups(&self, state: &mut NodeState) {
        while let Some(name) = state.machine.poll_lookup() {
            let node = self.this.clone();
            let started = lookup::start(name.clone(), move |name, found| {
                let Some(node) = node.upgrade() else { return };
                node.input(&mut node.lock(), |machine| machine.handle_lookup(name, found));
            });
            if let Err(error) = started {
                state.machine.handle_lookup(&name, Err(error.to_string()));
            }
        }
    }

    /// Tells whoever drives the node when to step it next.
    pub fn reschedule(&self, state: &mut NodeState) {
        let own = if state.is_deferred() { state.deferred_until } else { state.machine.deadline() };
        let deadline =
            state.direct_read.as_ref().map_or(own, |direct_read| own.min(direct_read.until));
        let known = std::mem::replace(&mut state.deadline, deadline);
        match &state.reactor {
            Some(reactor) if known != deadline => reactor.set_deadline(self.id, deadline),
            // The host may be asleep until the old deadline.
            None if deadline < known => self.notify_host(state),
            _ => {}
        }
    }

    /// Ends the deferral, if there is one.
    pub fn end_deferral(&self, state: &mut NodeState) {
        if std::mem::take(&mut state.deferred_until) > Time::ZERO {
            self.input(state, Machine::handle_timeout);
        }
    }

    #[inline]
    pub fn is_dormant(&self) -> bool {
        self.is_dormant.load(Ordering::Relaxed)
    }

    /// Puts the node in its inbox's queue.
    pub fn notify_host(&self, state: &mut NodeState) {
        if !std::mem::replace(&mut state.is_queued, true) {
            self.inbox.enqueue(self.this.clone());
        }
    }

    /// Takes one event, and queues the node again if the host must come back.
    pub fn next_event(&self, state: &mut NodeState) -> Option<Event> {
        if state.machine.io.events.len() == 0 {
            self.flush(state);
        }
        let event = state.machine.poll_event();
        if let Some(Event::Call(_) | Event::Completed(_) | Event::Readable(_)) = event {
            self.note_host_waiting(state, direct_read::EVENT_GAP);
            state.expected_commands += 1;
        }
        if state.machine.io.events.len() > 0 || state.is_batching {
            self.notify_host(state);
        }
        event
    }

    /// Logs a line for a node that may not be running.
    pub fn report(&self, topic: Topic, line: std::fmt::Arguments) {
        let mut state = self.lock();
        state.machine.io.log(topic, line);
        self.notify_host(&mut state);
    }

    pub fn leave_inbox(&self) {
        self.inbox.remove(&self.this);
    }

    fn poller<'a>(&'a self, state: &'a NodeState) -> &'a Poller {
        state.reactor.as_ref().map_or(&self.inbox.epoll.poller, |reactor| &reactor.poller)
    }

    /// Registers the sockets with the reactor's poller or, if the host drives the node, the inbox's.
    pub fn watch(&self, state: &NodeState, binding: &Binding) -> Result<()> {
        if state.reactor.is_none() {
            self.inbox.forbid_direct_reads();
        }
        let mut added = binding.sockets().map(|socket| self.poller(state).add(socket, self.id.0));
        added.try_for_each(|result| result.map_err(Error::system("watch the socket")))
    }

    /// The node's one interrupt.
    pub fn interrupt(&self, state: &mut NodeState) -> Result<Arc<Interrupt>> {
        state.binding()?;
        if let Some(interrupt) = &state.interrupt {
            return Ok(interrupt.clone());
        }
        let interrupt = Interrupt::new().map_err(Error::system("create an interrupter"))?;
        self.watch_interrupt(state, &interrupt)?;
        Ok(state.interrupt.insert(Arc::new(interrupt)).clone())
    }

    fn watch_interrupt(&self, state: &NodeState, interrupt: &Interrupt) -> Result<()> {
        let added = self.poller(state).add(&interrupt.waker, self.id.0);
        added.map_err(Error::system("watch the interrupter"))
    }

    pub fn open(&self, state: &mut NodeState, binding: Binding) -> Result<()> {
        self.watch(state, &binding)?;
        state.interrupt.iter().try_for_each(|interrupt| self.watch_interrupt(state, interrupt))?;
        self.set_binding(state, binding);
        self.update(state, |_| Ok(()))
    }

    /// Moves to sockets that are already watched.
    pub fn set_binding(&self, state: &mut NodeState, binding: Binding) {
        self.set_lifecycle(state, Lifecycle::Running(binding));
    }

    fn set_lifecycle(&self, state: &mut NodeState, lifecycle: Lifecycle) {
        self.end_direct_read(state);
        self.is_dormant.store(false, Ordering::Relaxed);
        if let Lifecycle::Running(old) = std::mem::replace(&mut state.lifecycle, lifecycle) {
            old.sockets().for_each(|socket| self.poller(state).remove(socket));
        }
    }

    /// Sends what is queued and frees the port.
    pub fn close(&self, state: &mut NodeState, reason: &'static str) {
        // Tells forked copies not to take over. Closing a dormant copy tells nobody.
        if let (Lifecycle::Running(_), Some(has_ended)) = (&state.lifecycle, &state.has_ended) {
            has_ended.set();
        }
        state.send();
        self.set_lifecycle(state, Lifecycle::Closed(reason));
        if let Some(interrupt) = state.interrupt.take() {
            self.poller(state).remove(&interrupt.waker);
        }
        if let Some(reactor) = state.reactor.take() {
            reactor.remove(self.id);
        }
        (state.deadline, state.is_batching) = (Time::NEVER, false);
        state.machine.io.events.requests.close(reason);
        state.machine.groups.suspend();
        state.records.close(|_| true);
        if state.machine.io.events.requests.news_len() > 0 {
            self.notify_host(state);
        }
        state.waiters.wake_all();
    }

    /// Notes that the host waits for a call or a reply. Twice in a short time starts a direct read.
    pub fn note_host_waiting(&self, state: &mut NodeState, longest_gap: Duration) {
        let now = state.machine.io.now;
        let gap = now - std::mem::replace(&mut state.host_waited_at, now);
        if let Some(direct_read) = &mut state.direct_read {
            direct_read.is_wanted = true;
        } else if gap < longest_gap
            && let (Some(reactor), Ok(binding)) = (&state.reactor, state.binding())
            && self.inbox.start_direct_read(self.id, &self.this, &binding.main)
        {
            reactor.poller.set_muted(&binding.main, self.id.0, true);
            state.direct_read = Some(DirectRead::new(now, gap));
            self.reschedule(state);
        }
    }

    /// Renews or ends a direct read whose period is about over.
    pub fn review_direct_read(&self, state: &mut NodeState) {
        let now = state.machine.io.now;
        let Some(direct_read) =
            state.direct_read.as_mut().filter(|direct_read| direct_read.is_due(now))
        else {
            return;
        };
        if !direct_read.renew(now) || !self.inbox.allows_direct_reads() {
            self.end_direct_read(state);
        }
    }

    pub fn end_direct_read(&self, state: &mut NodeState) {
        if let (Some(_), Some(reactor), Ok(binding)) =
            (state.direct_read.take(), &state.reactor, state.binding())
        {
            reactor.poller.set_muted(&binding.main, self.id.0, false);
            self.inbox.end_direct_read(self.id, &binding.main);
            state.waiters.wake_reader();
        }
    }
}

impl record_writer::RecordKeeper for NodeDriver {
    fn handle_saved(&self, id: ElectionId, outcome: Result<(), String>) {
        let mut state = self.lock();
        state.records.end_write(id);
        self.input(&mut state, |machine| machine.handle_saved(id, outcome));
    }

    fn with_records<T>(&self, work: impl FnOnce(&mut Records) -> T) -> T {
        work(&mut lock(&self.state).records)
    }
}

impl Step for NodeDriver {
    fn step(&self, readiness: Readiness) {
        let mut state = self.lock();
        // The reactor does not watch a socket that the host reads directly, and the host may be busy.
        let least =
            if state.direct_read.is_some() { Readiness::Datagrams } else { Readiness::Nothing };
        self.review_direct_read(&mut state);
        if state.interrupt.as_ref().is_some_and(|interrupt| interrupt.take_news()) {
            state.machine.io.events.notice(Notice::Interrupted);
            state.waiters.wake_all();
        }
        let received = state.machine.io.transport.traffic.packets_received;
        self.read(&mut state, readiness.max(least));
        let (now, has_read) =
            (state.machine.io.now, state.machine.io.transport.traffic.packets_received > received);
        if let Some(direct_read) = state.direct_read.as_mut().filter(|_| has_read) {
            direct_read.shorten(now);
            self.reschedule(&mut state);
        }
    }
}
