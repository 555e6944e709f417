//! What a node's lock guards, and the I/O that needs nothing else: sending and receiving.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Once};
use std::time::Duration;

use super::binding::Binding;
use super::clock;
use super::direct_read::DirectRead;
use super::dormant::Dormant;
use super::interrupt::Interrupt;
use super::loopback::{self, Advertised};
use super::poller::Readiness;
use super::reactor::Reactor;
use super::records::Records;
use super::shared_flag::SharedFlag;
use super::socket::BATCH;
use super::spin::SPIN;
use super::waiters::Waiters;
use crate::base::event_queue::Topic;
use crate::limits::MAX_DATA;
use crate::node::Machine;
use crate::transport::DropReason;
use crate::{Error, Result, Time};

const MAX_EARLY_DATAGRAMS: usize = 1024;
pub(super) const BELONGS_TO_PARENT: &str = "it belongs to the parent process";

pub(super) enum Lifecycle {
    Running(Binding),
    Dormant(Dormant),
    Closed(&'static str),
}

pub(crate) struct NodeState {
    pub machine: Machine,
    pub(super) lifecycle: Lifecycle,
    /// Tells forked children that the node was closed. It is made at the first fork.
    pub(super) has_ended: Option<SharedFlag>,
    pub records: Records,
    /// `None` if the host drives the node, or nobody does.
    pub(super) reactor: Option<Arc<Reactor>>,
    pub(super) advertised: Option<Advertised>,
    /// The deadline that whoever drives the node knows of.
    pub(super) deadline: Time,
    pub(super) deferred_until: Time,
    /// What arrived during the deferral, such as the one ping of a node that ended its own first.
    pub(super) early: Vec<(SocketAddr, Vec<u8>)>,
    /// Whether the node is in its inbox's queue.
    pub(super) is_queued: bool,
    pub(super) waiters: Waiters,
    /// Made when the host first asks for it, since it costs a descriptor.
    pub(super) interrupt: Option<Arc<Interrupt>>,
    pub(super) direct_read: Option<DirectRead>,
    /// When the host last waited for a call or a reply.
    pub(super) host_waited_at: Time,
    /// Whether messages wait for the host's next poll, so that they share datagrams.
    pub(super) is_batching: bool,
    /// The calls and results that the host has taken, less the replies and calls that it has made.
    pub(super) expected_commands: usize,
}

impl NodeState {
    pub(super) fn new(machine: Machine, deferral: Duration) -> NodeState {
        NodeState {
            deferred_until: machine.io.now + deferral,
            early: Vec::new(),
            machine,
            lifecycle: Lifecycle::Closed("it has not started"),
            has_ended: None,
            records: Records::default(),
            reactor: None,
            advertised: None,
            deadline: Time::NEVER,
            is_queued: false,
            waiters: Waiters::default(),
            interrupt: None,
            direct_read: None,
            host_waited_at: Time::ZERO,
            is_batching: false,
            expected_commands: 0,
        }
    }

    /// The sockets of a running node, or why it is not running.
    pub fn binding(&self) -> Result<&Binding> {
        match &self.lifecycle {
            Lifecycle::Running(binding) => Ok(binding),
            Lifecycle::Dormant(_) => Err(Error::Closed(BELONGS_TO_PARENT)),
            Lifecycle::Closed(reason) => Err(Error::Closed(reason)),
        }
    }

    pub(super) fn is_deferred(&self) -> bool {
        self.deferred_until > self.machine.io.now
    }

    pub fn send(&mut self) {
        let Lifecycle::Running(binding) = &self.lifecycle else { return };
        if let Some(advertised) = &mut self.advertised {
            advertised.leave_loopback(binding.bound, &mut self.machine);
        }
        let io = &mut self.machine.io;
        let (transport, events) = (&mut io.transport, &mut io.events);
        if transport.outbox.is_empty() {
            return;
        }
        binding.main.send(&transport.outbox, |to, error| {
            transport.traffic.count_drop(DropReason::SendFailed);
            let cause = loopback::explain(binding.bound, &error);
            events.log(io.now, Topic::Packet, format_args!("cannot send to {to}: {cause}"));
        });
        SPIN.with_borrow_mut(|spin| spin.note_sent(transport.outbox.size()));
        if transport.outbox.size() > MAX_DATA / 2 {
            keep_heap_for_large_messages();
        }
        transport.outbox.clear();
    }

    /// Returns whether more may be waiting.
    pub(super) fn receive(&mut self, readiness: Readiness) -> bool {
        let is_listening = !self.is_deferred();
        let (Lifecycle::Running(binding), machine) = (&self.lifecycle, &mut self.machine) else {
            return false;
        };
        let mut has_more = false;
        for socket in binding.sockets() {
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
                // A pending ICMP error failed this read; datagrams may be queued behind it.
                Err(error) => error.kind() != ErrorKind::WouldBlock,
            };
        }
        has_more
    }
}

/// glibc returns free memory to the kernel from 128 KiB on, so a stream of large messages would
/// spend a fifth of its time in page faults. As mallopt(3) says, freeing one large block raises that
/// threshold to twice its size, unless the host has set its own.
fn keep_heap_for_large_messages() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(std::hint::black_box(Vec::<u8>::with_capacity(4 << 20))));
}
