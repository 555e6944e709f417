//! A cluster of [`Machine`]s on a simulated network and clock. One seed decides a whole run.
//!
//! ```
//! use std::time::Duration;
//! use swimring::{Config, sim::Cluster};
//!
//! let mut cluster = Cluster::converged(5, 7, Config::new());
//! cluster.crash(4);
//! let took = cluster.run_until(Duration::from_secs(10), Cluster::is_converged);
//! assert!(took <= Duration::from_millis(2100));
//! ```

mod network;
mod seeds;
mod storm;
mod verbs;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

pub use network::{Datagram, Network, Tally};
pub(crate) use seeds::print_replay_if_failing;
pub use seeds::seeds;

use crate::node::{ElectionId, Machine, Start};
use crate::{Changes, Config, ElectionOptions, Event, Time};

/// What a paused node's socket holds before it overflows.
const SOCKET_QUEUE: usize = 256;
/// The port of a host's first node. Any other node has this plus its id.
const PORT: u16 = 3301;
/// The wall clock when a run starts.
const EPOCH: Duration = Duration::from_secs(1_800_000_000);

enum Input {
    Datagram(SocketAddr, Vec<u8>),
    Unreachable(SocketAddr),
    HostUnreachable(SocketAddr),
}

/// What is at an address.
enum Process {
    Running(Box<Machine>),
    /// Stopped, with what has reached its socket since.
    Paused(Box<Machine>, Vec<Input>),
    /// Gone; its host says so.
    Crashed,
    /// Gone with its host.
    Vanished,
}

struct Host {
    process: Process,
    config: Config,
    addr: SocketAddr,
    wake_at: Time,
    /// Whether the program has stopped polling its node.
    is_hung: bool,
    events: Vec<Event>,
    /// The voters' records by election. They outlast the process.
    disk: HashMap<String, Vec<u8>>,
}

/// Simulated nodes, named by the order in which they were added.
pub struct Cluster {
    /// The faults of the network, and what it has carried.
    pub network: Network,
    /// How far the wall clocks of the nodes that start from now on may be off.
    pub clock_skew: Duration,
    /// The names that nodes can look up.
    pub names: HashMap<String, IpAddr>,
    seed: u64,
    rng: StdRng,
    now: Time,
    config: Config,
    hosts: Vec<Host>,
    /// Entries that no longer match their host's `wake_at` are skipped.
    timers: BinaryHeap<Reverse<(Time, usize)>>,
}

impl Cluster {
    /// An empty cluster whose nodes start from `config`.
    pub fn new(seed: u64, config: Config) -> Cluster {
        let mut rng = StdRng::seed_from_u64(seed);
        Cluster {
            network: Network::new(StdRng::from_rng(&mut rng)),
            clock_skew: Duration::ZERO,
            names: HashMap::new(),
            seed,
            rng,
            now: Time::ZERO + Duration::from_secs(3600),
            config,
            hosts: Vec::new(),
            timers: BinaryHeap::new(),
        }
    }

    /// The simulated clock.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Chance for a scenario's own choices.
    pub fn random_below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// The address of node `id`, whether it has been added or not, if it has a host of its own.
    pub fn addr(id: usize) -> SocketAddr {
        SocketAddr::new(Ipv4Addr::from_bits(0x0a00_0001 + id as u32).into(), PORT)
    }

    /// Like [`Cluster::addr`], also for a node that shares a host.
    pub fn addr_of(&self, id: usize) -> SocketAddr {
        self.hosts.get(id).map_or(Cluster::addr(id), |host| host.addr)
    }

    fn id_at(&self, addr: SocketAddr) -> Option<usize> {
        let id = match addr {
            SocketAddr::V4(addr) if addr.port() == PORT => {
                addr.ip().to_bits().wrapping_sub(0x0a00_0001) as usize
            }
            _ => addr.port().wrapping_sub(PORT).into(),
        };
        (self.hosts.get(id)?.addr == addr).then_some(id)
    }

    fn boot(&mut self, id: usize) {
        let skew = self.rng.random_range(Duration::ZERO..=self.clock_skew);
        let unix_time = EPOCH + (self.now - Time::ZERO) + skew;
        let host = &mut self.hosts[id];
        let start = Start { now: self.now, unix_time, seed: self.rng.random(), addr: host.addr };
        let machine = Machine::new(start, &host.config).expect("the scenario's config is valid");
        host.process = Process::Running(Box::new(machine));
        self.flush(id);
    }

    /// Runs a command on a node, and sends what it queued.
    ///
    /// # Panics
    /// If the node is not running.
    pub fn with<T>(&mut self, id: usize, command: impl FnOnce(&mut Machine) -> T) -> T {
        let Process::Running(machine) = &mut self.hosts[id].process else {
            panic!("node {id} is not running")
        };
        let result = command(machine.at(self.now));
        self.flush(id);
        result
    }

    /// Opens an election on a node, from the record that it saved in any earlier run.
    ///
    /// # Panics
    /// If the node is not running, or refuses the options.
    pub fn open_election(&mut self, id: usize, options: &ElectionOptions) -> ElectionId {
        let saved = self.hosts[id].disk.get(&options.name).cloned();
        let opened = self.with(id, |machine| machine.open_election(options, saved.as_deref()));
        opened.expect("the scenario's options are valid")
    }

    /// A node, to read.
    ///
    /// # Panics
    /// If it has crashed or vanished.
    pub fn node(&self, id: usize) -> &Machine {
        match &self.hosts[id].process {
            Process::Running(machine) | Process::Paused(machine, _) => machine,
            Process::Crashed | Process::Vanished => panic!("node {id} is gone"),
        }
    }

    /// What a node has told its host. Of its member events, only changes of status are kept.
    pub fn events(&self, id: usize) -> &[Event] {
        &self.hosts[id].events
    }

    /// Removes and returns [`Cluster::events`].
    pub fn take_events(&mut self, id: usize) -> Vec<Event> {
        std::mem::take(&mut self.hosts[id].events)
    }

    /// Plays the driver's and the host's part after an input.
    fn flush(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        let Process::Running(machine) = &mut host.process else { return };
        while let Some(name) = machine.poll_lookup() {
            let crate::Endpoint::Name(text, port) = &name else { continue };
            let found = self.names.get(text).map(|&ip| vec![SocketAddr::new(ip, *port)]);
            machine.handle_lookup(&name, found.ok_or_else(|| "no such name".into()));
        }
        machine.relay();
        while let Some((election, record)) = machine.poll_save() {
            let name = &machine.groups.get(election).expect("it is open").election.options().name;
            host.disk.insert(name.clone(), record);
            machine.handle_saved(election, Ok(()));
            machine.relay();
        }
        for (to, bytes) in machine.outbox().iter() {
            self.network.send(self.now, Datagram { from: host.addr, to, bytes: bytes.to_vec() });
        }
        machine.outbox().clear();
        if !host.is_hung {
            machine.feed_watchdog(self.now);
            let is_kept = |event: &Event| !matches!(event, Event::Member { changes, .. } if !changes.contains(Changes::STATUS));
            host.events.extend(std::iter::from_fn(|| machine.poll_event()).filter(is_kept));
        }
        let wake_at = machine.deadline().max(self.now);
        if wake_at < host.wake_at {
            host.wake_at = wake_at;
            self.timers.push(Reverse((wake_at, id)));
        }
    }

    /// Advances to the next arrival or deadline, if it is not after `limit`.
    fn step(&mut self, limit: Time) -> bool {
        let timer_at = self.timers.peek().map_or(Time::NEVER, |&Reverse((at, _))| at);
        if let Some((at, to, input)) = self.network.next_arrival(timer_at.min(limit)) {
            self.now = at;
            self.deliver(to, input);
        } else if timer_at <= limit
            && let Some(Reverse((at, id))) = self.timers.pop()
        {
            self.now = at;
            self.wake(id);
        } else {
            self.now = limit;
            return false;
        }
        true
    }

    fn wake(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        if host.wake_at != self.now {
            return;
        }
        host.wake_at = Time::NEVER;
        if let Process::Running(machine) = &mut host.process {
            if machine.deadline() <= self.now {
                machine.at(self.now).handle_timeout();
            }
            self.flush(id);
        }
    }

    fn deliver(&mut self, to: SocketAddr, input: Input) {
        let Some(id) = self.id_at(to) else { return };
        match (&mut self.hosts[id].process, input) {
            (Process::Running(machine), input) => {
                match input {
                    Input::Datagram(from, bytes) => {
                        machine.at(self.now).handle_datagram(from, &bytes)
                    }
                    Input::Unreachable(addr) => machine.at(self.now).handle_unreachable(addr),
                    Input::HostUnreachable(addr) => {
                        machine.at(self.now).handle_host_unreachable(addr)
                    }
                }
                self.flush(id);
            }
            (Process::Paused(_, queue), input) if queue.len() < SOCKET_QUEUE => queue.push(input),
            (Process::Crashed, Input::Datagram(from, _)) => self.network.refuse(self.now, to, from),
            _ => {}
        }
    }

    /// Lets `span` pass.
    pub fn run_for(&mut self, span: Duration) {
        let until = self.now + span;
        while self.step(until) {}
    }

    /// Runs until `holds`, which is asked every thousandth of `limit`, and returns how long it took.
    ///
    /// # Panics
    /// If it does not hold within `limit`.
    #[track_caller]
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut holds: impl FnMut(&Cluster) -> bool,
    ) -> Duration {
        let since = self.now;
        while !holds(self) {
            assert!(self.now - since < limit, "it did not happen within {limit:?}");
            self.run_for(limit / 1000);
        }
        self.now - since
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        print_replay_if_failing(self.seed);
    }
}
