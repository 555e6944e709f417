//! One node as a state machine, with no socket, clock, file or thread.
//!
//! In go the time, datagrams and commands; out come datagrams, events and a deadline. The real
//! driver ([`crate::Node`]) and the simulator ([`crate::sim`]) run this same machine:
//!
//! ```text
//! machine.at(now).handle_datagram(sender, &datagram);   // for all that have arrived
//! machine.at(now).handle_timeout();                     // once `deadline` has passed
//! for (to, datagram) in machine.outbox().iter() { send(to, datagram) }
//! machine.outbox().clear();
//! while let Some(event) = machine.poll_event() { ... }
//! ```

mod calls;
mod clients;
pub(crate) mod config;
mod configure;
mod data_commands;
mod election_commands;
mod forwarding;
mod founding;
pub(crate) mod group;
mod group_stats;
mod groups;
mod inspect;
mod membership;
mod names;
mod recipients;
mod relay;
mod ring_commands;
mod ring_events;
mod router;
mod watchdog;

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

pub use crate::base::member::Leader;
pub use crate::base::ring::{ElectionId, RingEvent, RingId};
pub use crate::transport::Outbox;
pub use election_commands::ElectionStatus;
pub(crate) use group::LeaseCell;
use groups::Groups;
use watchdog::Watchdog;

use crate::calls::Calls;
use crate::link::Link;
use crate::pastry::{self, Routing};
use crate::swim::Swim;
use crate::transport::Io;
use crate::transport::{Arrival, DropReason, Packet};
use crate::wire::trailer::Layer;
use crate::{Config, Error, Event, Result, Stats, Time};

/// What a machine takes from its surroundings when it starts.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    /// The driver's monotonic clock.
    pub now: Time,
    /// The wall clock at that moment. No guarantee depends on its being right.
    pub unix_time: Duration,
    /// All randomness, nonces included, comes from this. It must never be used twice with a key.
    pub seed: [u8; 32],
    /// The address at which peers reach the node.
    pub addr: SocketAddr,
}

/// The layers of one node.
pub struct Machine {
    pub(crate) io: Io,
    pub(crate) swim: Swim,
    link: Link,
    calls: Calls,
    pub(crate) groups: Groups,
    routing: Routing,
    watchdog: Watchdog,
    /// The names that the host has given for UUIDs.
    names: foldhash::HashMap<Uuid, String>,
    has_quit: bool,
    scratch: Vec<u8>,
}

impl Machine {
    /// A node that has sent nothing yet.
    pub fn new(start: Start, config: &Config) -> Result<Machine> {
        let uuid = config.uuid.or(config.is_client().then(Uuid::nil)).ok_or(Error::Incomplete)?;
        let mut io = Io::new(start.now, start.seed, uuid, start.addr);
        if config.is_client() {
            let random = uuid::Builder::from_random_bytes(rand::RngExt::random(&mut io.rng));
            io.transport.become_client(config.uuid.unwrap_or(random.into_uuid()), &mut io.rng);
        }
        io.unix_origin = start.unix_time.saturating_sub(start.now - Time::ZERO);
        let generation = config.generation.unwrap_or(start.unix_time.as_micros() as u64);
        let swim = Swim::new(&mut io, generation, start.unix_time);
        let watchdog = Watchdog::new(start.now);
        let routing = Routing::new(&mut io, config.overlay.unwrap_or(false));
        let mut machine = Machine {
            io,
            swim,
            link: Link::default(),
            calls: Calls::default(),
            groups: Groups::default(),
            routing,
            watchdog,
            names: Default::default(),
            has_quit: false,
            scratch: Vec::new(),
        };
        machine.configure(&config.clone().with_defaults(), start.addr)?;
        Ok(machine)
    }

    /// Sets the time for the calls that follow. It never goes back.
    pub fn at(&mut self, now: Time) -> &mut Machine {
        self.io.now = self.io.now.max(now);
        self
    }

    /// Takes one datagram. `sender` is its UDP source.
    pub fn handle_datagram(&mut self, sender: SocketAddr, datagram: &[u8]) {
        self.watchdog.check(&mut self.io);
        if self.has_quit || self.watchdog.is_stalled() {
            return self.io.transport.traffic.count_drop(DropReason::Silenced);
        }
        let Some(packet) = self.io.transport.reassemble(self.io.now, sender, datagram) else {
            return;
        };
        let (mut scratch, io) = (std::mem::take(&mut self.scratch), &mut self.io);
        match io.transport.receive(io.now, sender, &packet, &mut scratch, &mut io.events) {
            Some(Arrival::Packet(packet)) => {
                for addr in [sender, packet.origin] {
                    self.groups.note_address(&self.swim, addr, Some(packet.body.source));
                }
                self.dispatch(&packet);
            }
            Some(Arrival::Unverified(_)) if self.routing.overlay().is_some() => {}
            Some(Arrival::Unverified(from)) => self.swim.handle_possible_replay(io, from),
            Some(Arrival::Member(member)) => self.swim.handle_greeted(io, member),
            None => {}
        }
        self.scratch = scratch;
    }

    fn dispatch(&mut self, packet: &Packet) {
        let native = packet.peer().zip(packet.trailer);
        if let Some((from, _)) = native {
            if self.drops_duplicate_client(from) {
                return;
            }
            self.link.observe(from);
            self.routing.observe(self.io.now, from);
        }
        let Some((from, trailer)) = native.filter(|(_, trailer)| trailer.layer != Layer::SWIM)
        else {
            if self.is_overlay() {
                return self.io.transport.traffic.count_drop(DropReason::OtherCluster);
            }
            self.swim.handle_packet(&mut self.io, packet);
            if native.is_none() {
                self.heard_from_stock(packet.body.source);
            }
            return;
        };
        let traffic = &mut self.io.transport.traffic;
        match trailer.layer {
            _ if self.swim.has_yielded() => traffic.count_drop(DropReason::Silenced),
            _ if packet.is_misdirected => traffic.count_drop(DropReason::Misdirected),
            Layer::LINK => {
                self.link.handle_datagram(&mut self.io, from, trailer.revision, trailer.message)
            }
            Layer::TABLE => self.handle_table_message(from, trailer.message, &packet.body.records),
            forwarding::ELECTION => self.groups.handle_election_message(
                &mut self.io,
                &mut self.link,
                &self.swim,
                from,
                trailer.message,
            ),
            forwarding::RING => self.groups.handle_ring_packet(&mut self.io, from, trailer.message),
            forwarding::DATA => self.groups.handle_data_packet(&mut self.io, from, trailer.message),
            pastry::LAYER => self.routing.handle_datagram(&mut self.io, from, trailer.message),
            // A layer of a later release.
            _ => traffic.count_drop(DropReason::Malformed),
        }
    }

    /// Takes the news that a datagram to `addr` drew "port unreachable".
    pub fn handle_unreachable(&mut self, addr: SocketAddr) {
        if !self.has_quit && !self.watchdog.is_stalled() {
            let member_addr = self.io.transport.member_addr(addr);
            self.swim.handle_unreachable(&mut self.io, member_addr);
            self.groups.note_address(&self.swim, addr, None);
            self.routing.handle_unreachable(&mut self.io, addr);
        }
    }

    /// Takes the news that a datagram to `addr` drew "host unreachable".
    pub fn handle_host_unreachable(&mut self, addr: SocketAddr) {
        if !self.has_quit && !self.watchdog.is_stalled() {
            let member_addr = self.io.transport.member_addr(addr);
            self.swim.handle_host_unreachable(&mut self.io, member_addr);
        }
    }

    /// Does whatever is due. Datagrams that have arrived should be handled first: they may be the
    /// acks that a timer is about to miss.
    pub fn handle_timeout(&mut self) {
        self.watchdog.check(&mut self.io);
        self.relay();
        // Even a stalled node ends its calls in time: another thread may be waiting for one.
        self.with_routing(|routing, layers, _| routing.expire(layers));
        self.calls.handle_timeout(&mut self.io, &mut self.link);
        self.groups.handle_timeout(&mut self.io, self.swim.table());
        if self.has_quit || self.watchdog.is_stalled() {
            return;
        }
        if !self.is_overlay() {
            self.swim.handle_timeout(&mut self.io);
        }
        self.link.handle_timeout(&mut self.io);
        self.handle_path_timeout();
    }

    /// When [`Machine::handle_timeout`] is due. Any call may change it.
    pub fn deadline(&self) -> Time {
        if self.has_quit {
            return Time::NEVER;
        }
        let always =
            self.watchdog.deadline().min(self.calls.deadline()).min(self.groups.deadline());
        let always = always.min(self.routing.expiry());
        if self.watchdog.is_stalled() {
            return always;
        }
        let swim = if self.is_overlay() { Time::NEVER } else { self.swim.deadline() };
        let routing = if self.swim.has_yielded() { Time::NEVER } else { self.routing.deadline() };
        always.min(swim).min(routing).min(self.link.deadline()).min(self.io.transport.deadline())
    }

    /// The datagrams to send. It completes the work of the inputs and commands before it, so it
    /// comes before [`Machine::deadline`] and [`Machine::poll_event`].
    pub fn outbox(&mut self) -> &mut Outbox {
        self.relay();
        &mut self.io.transport.outbox
    }

    /// The next event for the host.
    pub fn poll_event(&mut self) -> Option<Event> {
        match self.io.events.pop()? {
            Event::Log { level, text } => Some(Event::Log { level, text: self.with_names(&text) }),
            event => Some(event),
        }
    }

    /// The next event about this member, ahead of any others.
    pub fn poll_event_about(&mut self, uuid: Uuid) -> Option<Event> {
        self.io.events.pop_about(uuid)
    }

    /// Whether the host should poll: for events, or to show that it has not stalled.
    pub fn needs_host(&self) -> bool {
        self.io.events.len() > 0 || !self.has_quit && self.watchdog.is_hungry(self.io.now)
    }

    /// Notes that the host was alive at `when`.
    pub fn feed_watchdog(&mut self, when: Time) {
        self.watchdog.feed(when);
    }

    /// Whether the host has not polled within `stall_limit`, so that the node is silent.
    pub fn is_stalled(&self) -> bool {
        self.watchdog.is_stalled()
    }

    /// Gives up whatever only one process may hold, as a forked child must.
    pub fn suspend(&mut self) {
        self.io.transport.outbox.clear();
        self.swim.seeds.forget_lookups();
        self.with_routing(|routing, layers, _| routing.abandon_calls(layers));
        self.link.restart();
        self.groups.suspend();
        // A forked child must never use its parent's places in rings, whose numbers it does not know.
        for group in self.groups.open.values_mut() {
            group.rings.disown(self.io.now, rand::RngExt::random(&mut self.io.rng));
            group.data.disown(&mut self.io, &group.election);
        }
        self.calls.close(&mut self.io, "the process has forked");
    }

    /// Carries on as a new run with a new boot id, as a forked child does when its parent exits.
    pub fn restart(&mut self, seed: [u8; 32]) {
        self.io.reseed(seed);
    }

    /// Queues the last packets, which tell the cluster that this node leaves.
    pub fn quit(&mut self) {
        self.election_ids().into_iter().for_each(|id| self.close_election(id));
        self.relay();
        if !std::mem::replace(&mut self.has_quit, true) {
            self.with_routing(|routing, layers, _| routing.abandon_calls(layers));
            self.close_router();
            self.calls.close(&mut self.io, "it has quit");
            self.swim.quit(&mut self.io);
            // Another thread's command may come before the port is closed, and one ping would
            // revive this member in a stock table.
            self.io.transport.close();
        }
    }

    /// The counters and gauges of every layer.
    pub fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.io.transport.report(&mut stats);
        self.swim.report(&mut stats);
        self.link.report(&mut stats);
        self.calls.report(&mut stats);
        self.groups.report(self.io.now, &mut stats);
        self.routing.report(&mut stats);
        stats.gauge("queue_depth", self.io.events.len()).labeled("queue", "events");
        stats
    }
}
