//! Connects one machine to its sockets, its clock and its inbox.

use std::io::ErrorKind;
use std::net::SocketAddrV4;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use super::loan::Loan;
use super::loopback::{self, Advertised};
use super::phase::Phase;
use super::poller::Readiness;
use super::reactor::Reactor;
use super::records::Records;
use super::shared_flag::SharedFlag;
use super::socket::BATCH;
use super::wait::Waiters;
use super::{Inbox, NodeId, clock, lock, lookup};
use crate::base::event_queue::Topic;
use crate::node::Machine;
use crate::transport::DropReason;
use crate::{Error, Result, Time};

/// The batches that one step reads, so that a flood on one node starves neither timers nor others.
const BATCHES_PER_STEP: usize = 8;
/// This many calls in progress make a burst.
const BURST: usize = 8;
const LONGEST_DEFERRAL: Duration = Duration::from_millis(250);
const MAX_EARLY_DATAGRAMS: usize = 1024;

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

pub(super) struct State {
    pub machine: Machine,
    pub phase: Phase,
    /// Tells forked children that the node was closed. It is made at the first fork.
    pub has_ended: Option<SharedFlag>,
    pub records: Records,
    /// `None` if the host drives the node, or nobody does.
    pub reactor: Option<Arc<Reactor>>,
    pub advertised: Option<Advertised>,
    /// The deadline that whoever drives the node knows of.
    pub deadline: Time,
    deferred_until: Time,
    /// What arrived during the deferral, such as the one ping of a node that was released first.
    early: Vec<(SocketAddrV4, Vec<u8>)>,
    pub is_queued: bool,
    pub waiters: Waiters,
    pub loan: Option<Loan>,
    /// When the host last waited for a call or a reply.
    pub wanted_at: Time,
    /// Whether the link holds messages back until the host's next poll.
    pub is_corked: bool,
}

pub(super) struct Shared {
    pub id: NodeId,
    pub driver: Driver,
    pub inbox: Inbox,
    pub state: Mutex<State>,
    /// Whether the phase is [`Phase::Dormant`], for readers that take no lock.
    pub is_dormant: AtomicBool,
    pub this: Weak<Shared>,
}

impl State {
    fn is_deferred(&self) -> bool {
        self.deferred_until > self.machine.io.now
    }

    pub fn send(&mut self) {
        self.leave_loopback();
        let (Phase::Open(ports), io) = (&self.phase, &mut self.machine.io) else { return };
        let (transport, events) = (&mut io.transport, &mut io.events);
        if transport.outbox.is_empty() {
            return;
        }
        ports.main.send(&transport.outbox, |to, error| {
            transport.traffic.count_drop(DropReason::SendFailed);
            let cause = loopback::explain(ports.bound, &error);
            events.log(io.now, Topic::Packet, format_args!("cannot send to {to}: {cause}"));
        });
        transport.outbox.clear();
    }

    /// Returns whether more may be waiting.
    fn receive(&mut self, readiness: Readiness) -> bool {
        let is_listening = !self.is_deferred();
        let (Phase::Open(ports), machine) = (&self.phase, &mut self.machine) else { return false };
        let mut has_more = false;
        for socket in ports.sockets() {
            let errors = std::iter::from_fn(|| socket.take_error());
            for (addr, error) in errors.take(if readiness == Readiness::Errors { BATCH } else { 0 })
            {
                has_more = true;
                match error {
                    ErrorKind::ConnectionRefused => machine.handle_unreachable(addr),
                    ErrorKind::HostUnreachable => machine.handle_host_unreachable(addr),
                    _ => {}
                }
            }
            let mut is_first = true;
            let handle = |from, datagram: &[u8]| {
                // A lease is granted from a request's arrival, so the time must be read after that.
                if std::mem::take(&mut is_first) {
                    machine.at(clock::now());
                }
                if is_listening {
                    machine.handle_datagram(from, datagram);
                } else if self.early.len() < MAX_EARLY_DATAGRAMS {
                    self.early.push((from, datagram.to_vec()));
                }
            };
            has_more |= match socket.receive(handle) {
                Ok(count) => count == BATCH,
                // The error that an earlier datagram drew stood in front of the queue.
                Err(error) => error.kind() != ErrorKind::WouldBlock,
            };
        }
        has_more
    }
}

impl Shared {
    /// A node with no sockets yet.
    pub fn new(id: NodeId, machine: Machine, driver: Driver, inbox: Inbox) -> Arc<Shared> {
        let deferral = if driver == Driver::Deferred { LONGEST_DEFERRAL } else { Duration::ZERO };
        let state = Mutex::new(State {
            deferred_until: machine.io.now + deferral,
            early: Vec::new(),
            machine,
            phase: Phase::Closed("it has not started"),
            has_ended: None,
            records: Records::default(),
            reactor: None,
            advertised: None,
            deadline: Time::NEVER,
            is_queued: false,
            waiters: Waiters::default(),
            loan: None,
            wanted_at: Time::ZERO,
            is_corked: false,
        });
        let is_dormant = AtomicBool::new(false);
        Arc::new_cyclic(|this| Shared { id, driver, inbox, state, is_dormant, this: this.clone() })
    }

    /// The state, with the machine brought up to the present.
    pub fn enter(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        self.catch_up(&mut state);
        state
    }

    fn catch_up(&self, state: &mut State) {
        let now = clock::now();
        let polled_at = if state.waiters.is_empty() { self.inbox.0.polled_at() } else { now };
        state.machine.at(now).feed_watchdog(polled_at);
    }

    /// Runs a command, and sends what it queued, on the calling thread.
    pub fn command<T>(&self, command: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        self.change(&mut self.enter_awake(), |state| command(&mut state.machine))
    }

    /// Like [`Shared::command`], for a call or a reply. In a burst of them, the message waits for the
    /// host's next poll, or for the loan's term, and shares a datagram with the others.
    pub fn command_in_burst<T>(
        &self,
        command: impl FnOnce(&mut Machine) -> Result<T>,
    ) -> Result<T> {
        let mut state = self.enter_awake();
        if state.loan.is_none() || state.machine.calls_in_progress() < BURST {
            return self.change(&mut state, |state| command(&mut state.machine));
        }
        state.is_corked = true;
        self.signal(&mut state);
        self.guarded(&mut state, |state| command(&mut state.machine))
    }

    pub fn uncork(&self, state: &mut State) {
        if state.is_corked {
            _ = self.change(state, |_| Ok(()));
        }
    }

    pub fn change<T>(
        &self,
        state: &mut State,
        change: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        self.guarded(state, |state| {
            let result = change(state);
            self.settle(state);
            result
        })
    }

    /// A panic in the machine is our bug, and ends this node but not its host.
    fn guarded<T>(
        &self,
        state: &mut State,
        work: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        state.ports()?;
        catch_unwind(AssertUnwindSafe(|| work(state))).unwrap_or_else(|_| {
            state
                .machine
                .io
                .log(Topic::Trouble, format_args!("an internal error stopped the node"));
            self.close(state, "an internal error stopped it");
            self.signal(state);
            Err(Error::Closed("an internal error stopped it"))
        })
    }

    /// Reads what has arrived and does what is due.
    pub fn step(&self, readiness: Readiness) {
        let mut state = self.enter();
        // Nobody reports on a socket that is on loan, and its borrower may be busy.
        let least = if state.loan.is_some() { Readiness::Datagrams } else { Readiness::Nothing };
        self.review_loan(&mut state);
        self.read(&mut state, readiness.max(least));
    }

    pub fn read(&self, state: &mut State, readiness: Readiness) {
        _ = self.change(state, |state| {
            for _ in 0..BATCHES_PER_STEP {
                if readiness == Readiness::Nothing || !state.receive(readiness) {
                    break;
                }
                state.send();
                self.catch_up(state);
            }
            Ok(())
        });
    }

    /// Carries out whatever the machine wants after an input.
    fn settle(&self, state: &mut State) {
        state.is_corked = false;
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
        state.records.start_saves(&mut state.machine, &self.this);
        while let Some(name) = state.machine.poll_lookup() {
            if let Err(error) = lookup::start(self.this.clone(), name.clone()) {
                state.machine.handle_lookup(&name, Err(error.to_string()));
            }
        }
        self.reschedule(state);
        if state.machine.needs_host() {
            self.signal(state);
        }
        state.waiters.wake_finished(&state.machine);
    }

    /// Tells whoever drives the node when to step it next.
    pub fn reschedule(&self, state: &mut State) {
        let own = if state.is_deferred() { state.deferred_until } else { state.machine.deadline() };
        let deadline = state.loan.as_ref().map_or(own, |loan| own.min(loan.until));
        let known = std::mem::replace(&mut state.deadline, deadline);
        match &state.reactor {
            Some(reactor) if known != deadline => reactor.move_deadline(self.id, known, deadline),
            // The host may be asleep until the later one.
            None if deadline < known => self.signal(state),
            _ => {}
        }
    }

    /// Ends the deferral, if there is one.
    pub fn release(&self, state: &mut State) {
        if std::mem::take(&mut state.deferred_until) > Time::ZERO {
            self.fire_timers(state);
        }
    }

    pub fn fire_timers(&self, state: &mut State) {
        _ = self.change(state, |state| {
            state.machine.handle_timeout();
            Ok(())
        });
    }
}
