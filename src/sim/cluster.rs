//! The event loop. True time jumps to the next arrival or timer, and one host handles it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::checker::Checker;
use super::clock::Clock;
use super::disk::Disk;
use super::host::{Host, Process};
use super::network::{Input, Network};
use super::random::{chance, log_uniform};
use super::seeds::print_replay_if_failing;
use crate::log::file_name;
use crate::node::{ElectionId, Machine, Start};
use crate::{Config, ElectionOptions, Endpoint, Result, Time};

/// What a paused node's socket holds before it overflows.
const SOCKET_QUEUE: usize = 256;
/// The wall clock when a run starts.
const EPOCH: Duration = Duration::from_secs(1_800_000_000);
/// What a host's clock may show when the host is added.
const UPTIMES: RangeInclusive<Duration> = Duration::from_secs(60)..=Duration::from_secs(1_000_000);
/// More timers than this at one instant mean a node that is always due, and would spin for real.
const MAX_TIMERS_AT_ONCE: u32 = 1_000_000;

/// Simulated nodes, named by the order in which they were added.
pub struct Cluster {
    /// The faults of the network, and what it has carried.
    pub network: Network,
    /// How far the wall clocks of the nodes that start from now on may be off.
    pub clock_skew: Duration,
    /// The names that nodes can look up.
    pub names: HashMap<String, IpAddr>,
    /// The chance that a node crashes or loses power during a sync, and again right after it.
    pub crash_at_sync: f64,
    /// How long such a node stays down, and one that a fault has stopped for a while.
    pub downtime: RangeInclusive<Duration>,
    pub(super) rng: StdRng,
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    pub(super) checker: Checker,
    pub(super) ids: foldhash::HashMap<SocketAddr, usize>,
    seed: u64,
    /// Seeds the clocks and the disks.
    hardware_rng: StdRng,
    now: Time,
    /// Entries that match neither of their host's times are skipped.
    timers: BinaryHeap<Reverse<(Time, usize)>>,
    timers_at_once: u32,
}

impl Cluster {
    /// An empty cluster whose nodes start from `config`.
    pub fn new(seed: u64, config: Config) -> Cluster {
        let mut rng = StdRng::seed_from_u64(seed);
        Cluster {
            network: Network::new(StdRng::from_rng(&mut rng)),
            clock_skew: Duration::ZERO,
            names: HashMap::new(),
            crash_at_sync: 0.0,
            downtime: Duration::from_millis(1)..=Duration::from_secs(3),
            rng,
            config,
            hosts: Vec::new(),
            checker: Checker::default(),
            ids: Default::default(),
            seed,
            hardware_rng: StdRng::seed_from_u64(!seed),
            now: Time::ZERO + Duration::from_secs(3600),
            timers: BinaryHeap::new(),
            timers_at_once: 0,
        }
    }

    /// The true time. Each node has a [`Clock`] of its own.
    pub fn now(&self) -> Time {
        self.now
    }

    pub(super) fn add_host(&mut self, config: Config, addr: SocketAddr) -> usize {
        let clock = Clock::new(self.now, Time::ZERO + self.hardware_rng.random_range(UPTIMES));
        let (id, disk) = (self.hosts.len(), Disk::new(self.hardware_rng.random()));
        self.hosts.push(Host::new(config, addr, clock, disk));
        self.ids.insert(addr, id);
        id
    }

    /// Starts a node afresh at its address.
    pub fn restart(&mut self, id: usize) {
        let skew = self.rng.random_range(Duration::ZERO..=self.clock_skew);
        let unix_time = EPOCH + (self.now - Time::ZERO) + skew;
        let host = &mut self.hosts[id];
        let now = host.clock.read(self.now);
        let start = Start { now, unix_time, seed: self.rng.random(), addr: host.addr };
        let mut machine =
            Machine::new(start, &host.config).expect("the scenario's config is valid");
        machine.set_dual_stack(host.second_addr.is_some());
        host.replace(Process::Running(Box::new(machine)));
        match host.election.clone() {
            Some(options) => _ = self.open_election(id, &options),
            None => self.flush(id),
        }
    }

    /// Like [`Cluster::restart`], at another address. Nothing answers at the old one.
    pub fn restart_at(&mut self, id: usize, addr: SocketAddr) {
        self.remap(id, addr);
        self.restart(id);
    }

    /// Gives a node's packets another source without telling it, as a NAT does with a new mapping.
    pub fn remap(&mut self, id: usize, addr: SocketAddr) {
        self.ids.remove(&std::mem::replace(&mut self.hosts[id].addr, addr));
        self.ids.insert(addr, id);
    }

    /// Lets a paused process go on.
    pub fn resume(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        match std::mem::replace(&mut host.process, Process::Crashed) {
            Process::Paused(machine, queue) => {
                (host.process, host.recover_at) = (Process::Running(machine), Time::NEVER);
                let addr = host.addr;
                queue.into_iter().for_each(|input| _ = self.deliver(addr, input));
                self.flush(id);
            }
            other => host.process = other,
        }
    }

    /// After `span`, starts a node that is down now, or lets a paused one go on.
    pub fn recover_after(&mut self, id: usize, span: Duration) {
        self.hosts[id].recover_at = self.now + span;
        self.timers.push(Reverse((self.now + span, id)));
    }

    /// [`Cluster::recover_after`] a random [`Cluster::downtime`].
    pub fn recover_later(&mut self, id: usize) {
        let span = log_uniform(&mut self.rng, &self.downtime);
        self.recover_after(id, span);
    }

    /// Ends a process. Its host answers "port unreachable", as often as Linux does, and keeps all
    /// that the process wrote.
    pub fn crash(&mut self, id: usize) {
        self.hosts[id].replace(Process::Crashed);
    }

    /// Ends a process and its host, as a power cut does. Nothing answers, and what the disk had not
    /// synced may be lost or torn.
    pub fn vanish(&mut self, id: usize) {
        self.hosts[id].replace(Process::Vanished);
        self.hosts[id].disk.cut_power();
    }

    /// Runs a command on a node, and sends what it queued.
    ///
    /// # Panics
    /// If the node is not running.
    pub fn with<T>(&mut self, id: usize, command: impl FnOnce(&mut Machine) -> T) -> T {
        self.try_with(id, command).unwrap_or_else(|| panic!("node {id} is not running"))
    }

    /// Like [`Cluster::with`], but does nothing to a node that is down or paused.
    pub fn try_with<T>(&mut self, id: usize, command: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let result = command(self.hosts[id].running(self.now)?);
        self.flush(id);
        Some(result)
    }

    /// Opens an election on a node, from the record that it saved in any earlier run.
    ///
    /// # Panics
    /// If the node is not running, or refuses the options or the record.
    pub fn open_election(&mut self, id: usize, options: &ElectionOptions) -> ElectionId {
        self.try_open_election(id, options).expect("the options and the record are valid")
    }

    /// Like [`Cluster::open_election`], but returns a refusal.
    pub fn try_open_election(
        &mut self,
        id: usize,
        options: &ElectionOptions,
    ) -> Result<ElectionId> {
        let saved = self.hosts[id].disk.read(&file_name(&options.name)).map(<[u8]>::to_vec);
        self.with(id, |machine| machine.open_election(options, saved.as_deref()))
    }

    /// Carries out what a node wants after an input, and checks the promises.
    pub(super) fn flush(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        let Process::Running(machine) = &mut host.process else { return };
        while let Some(name) = machine.poll_lookup() {
            let Endpoint::Name(text, port) = &name else { continue };
            let found = self.names.get(text).map(|&ip| vec![SocketAddr::new(ip, *port)]);
            machine.handle_lookup(&name, found.ok_or_else(|| "no such name".into()));
        }
        machine.at(host.clock.read(self.now));
        let wake_at = host.flush(self.now, &mut self.network).max(self.now);
        if wake_at < host.wake_at {
            host.wake_at = wake_at;
            self.timers.push(Reverse((wake_at, id)));
        }
        self.checker.check(self.now, &self.hosts, id);
    }

    /// Handles the next input that is due by `limit`, and returns the node that had it. If there is
    /// none, moves the time to `limit`.
    pub fn step(&mut self, limit: Time) -> Option<usize> {
        loop {
            let timer_at = self.timers.peek().map_or(Time::NEVER, |&Reverse((at, _))| at);
            let stepped = if let Some(arrival) = self.network.next_arrival(timer_at.min(limit)) {
                self.now = arrival.at;
                self.deliver(arrival.to, arrival.input)
            } else if timer_at <= limit
                && let Some(Reverse((at, id))) = self.timers.pop()
            {
                self.timers_at_once = if at == self.now { self.timers_at_once + 1 } else { 0 };
                assert!(self.timers_at_once < MAX_TIMERS_AT_ONCE, "node {id} is always due");
                self.now = at;
                self.wake(id).then_some(id)
            } else {
                self.now = self.now.max(limit);
                return None;
            };
            if stepped.is_some() {
                return stepped;
            }
        }
    }

    /// Returns whether the timer was still wanted.
    fn wake(&mut self, id: usize) -> bool {
        let host = &mut self.hosts[id];
        if host.recover_at == self.now {
            host.recover_at = Time::NEVER;
            if host.machine().is_some() {
                self.resume(id)
            } else {
                self.restart(id)
            }
            return true;
        }
        if host.wake_at != self.now {
            return false;
        }
        host.wake_at = Time::NEVER;
        let (reading, ends_sync) = (host.clock.read(self.now), host.disk.deadline() <= self.now);
        if host.running(self.now).is_none() || ends_sync && self.may_crash(id) {
            return true;
        }
        self.with(id, |machine| {
            if machine.deadline() <= reading {
                machine.handle_timeout();
            }
        });
        _ = ends_sync && self.may_crash(id);
        true
    }

    /// Returns whether [`Cluster::crash_at_sync`] has struck.
    fn may_crash(&mut self, id: usize) -> bool {
        let crashes = chance(&mut self.rng, self.crash_at_sync);
        if crashes {
            if self.rng.random() {
                self.crash(id)
            } else {
                self.vanish(id)
            }
            self.recover_later(id);
        }
        crashes
    }

    /// Returns the node that handled the input, if one did.
    pub(super) fn deliver(&mut self, to: SocketAddr, input: Input) -> Option<usize> {
        let id = *self.ids.get(&to)?;
        match (&mut self.hosts[id].process, input) {
            (Process::Running(_), input) => {
                self.with(id, |machine| match input {
                    Input::Datagram(from, bytes) => machine.handle_datagram(from, &bytes),
                    Input::Unreachable(addr) => machine.handle_unreachable(addr),
                    Input::HostUnreachable(addr) => machine.handle_host_unreachable(addr),
                });
                return Some(id);
            }
            (Process::Paused(_, queue), input) if queue.len() < SOCKET_QUEUE => queue.push(input),
            (Process::Crashed, Input::Datagram(from, _)) => self.network.refuse(self.now, to, from),
            _ => {}
        }
        None
    }

    /// Lets `span` pass.
    pub fn run_for(&mut self, span: Duration) {
        let until = self.now + span;
        while self.step(until).is_some() {}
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
