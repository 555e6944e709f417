//! What a scenario does to a cluster, and asks of it.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::clock::Clock;
use super::cluster::Cluster;
use super::disk::Disk;
use super::host::Process;
use super::network::{Bandwidth, Datagram, Input, Outage};
use super::random::log_uniform;
use crate::node::Machine;
use crate::{Config, Event, Member, Status};

/// The address of node 0. Each further node has the next one.
const FIRST_IP: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
/// The port of a host's first node. Any other node has this plus its id.
const PORT: u16 = 3301;

impl Cluster {
    /// `size` nodes that have joined through node 0, agree, and have fallen quiet.
    pub fn converged(size: usize, seed: u64, config: Config) -> Cluster {
        let mut cluster = Cluster::new(seed, config);
        (0..size).for_each(|_| _ = cluster.add());
        let heartbeat = cluster.node(0).swim.timing().heartbeat;
        cluster.run_until(heartbeat * 50, Cluster::is_converged);
        let phase = cluster.rng.random_range(Duration::ZERO..heartbeat);
        cluster.run_for(heartbeat * 10 + phase);
        cluster
    }

    /// Starts a node with a random UUID, and with node 0 as its seed.
    pub fn add(&mut self) -> usize {
        self.add_with(|config| config)
    }

    /// Like [`Cluster::add`], with options of its own.
    pub fn add_with(&mut self, change: impl FnOnce(Config) -> Config) -> usize {
        self.add_at(Cluster::addr(self.hosts.len()), change)
    }

    /// Like [`Cluster::add`], on the host of node `neighbour`.
    pub fn add_beside(&mut self, neighbour: usize) -> usize {
        let port = PORT + self.hosts.len() as u16;
        self.add_at(SocketAddr::new(self.hosts[neighbour].addr.ip(), port), |config| config)
    }

    pub(super) fn add_at(
        &mut self,
        addr: SocketAddr,
        change: impl FnOnce(Config) -> Config,
    ) -> usize {
        let uuid = Uuid::from_u128(self.rng.random());
        let config = change(self.config.clone().uuid(uuid).seeds([Cluster::addr(0).into()]));
        let id = self.add_host(config, addr);
        self.restart(id);
        id
    }

    /// How many nodes have been added.
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    /// Chance for a scenario's own choices.
    pub fn random_below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }

    /// A span for a scenario's own use. Each order of magnitude in the range is equally likely.
    pub fn random_span(&mut self, range: RangeInclusive<Duration>) -> Duration {
        log_uniform(&mut self.rng, &range)
    }

    /// The address of node `id`, whether it has been added or not, if it has a host of its own.
    pub fn addr(id: usize) -> SocketAddr {
        SocketAddr::new(Ipv4Addr::from_bits(FIRST_IP.to_bits() + id as u32).into(), PORT)
    }

    /// Like [`Cluster::addr`], also for a node that shares a host.
    pub fn addr_of(&self, id: usize) -> SocketAddr {
        self.hosts.get(id).map_or(Cluster::addr(id), |host| host.addr)
    }

    /// A node, to read.
    ///
    /// # Panics
    /// If it has crashed or vanished.
    pub fn node(&self, id: usize) -> &Machine {
        self.try_node(id).unwrap_or_else(|| panic!("node {id} is gone"))
    }

    /// A node, to read, unless it has crashed or vanished.
    pub fn try_node(&self, id: usize) -> Option<&Machine> {
        self.hosts[id].machine()
    }

    /// What a node has told its host. Of its member events, only changes of status are kept.
    pub fn events(&self, id: usize) -> &[Event] {
        &self.hosts[id].events
    }

    /// Removes and returns [`Cluster::events`].
    pub fn take_events(&mut self, id: usize) -> Vec<Event> {
        std::mem::take(&mut self.hosts[id].events)
    }

    /// The UUID that a node was last started with.
    pub fn uuid(&self, id: usize) -> Uuid {
        self.hosts[id].config.uuid.unwrap_or_default()
    }

    /// The nodes that run now.
    pub fn running(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|&id| self.is_running(id)).collect()
    }

    /// Whether a node is neither down nor paused.
    pub fn is_running(&self, id: usize) -> bool {
        matches!(self.hosts[id].process, Process::Running(_))
    }

    /// Ends a process after it has said goodbye.
    pub fn quit(&mut self, id: usize) {
        self.with(id, Machine::quit);
        self.crash(id);
    }

    /// A node's disk, to read or to make slow, full, failing or damaged.
    pub fn disk(&mut self, id: usize) -> &mut Disk {
        &mut self.hosts[id].disk
    }

    /// Empties a host's disk.
    pub fn lose_disk(&mut self, id: usize) {
        self.hosts[id].disk.wipe();
    }

    /// A node's clock.
    pub fn clock(&self, id: usize) -> &Clock {
        &self.hosts[id].clock
    }

    /// Makes a node's clock run fast by this share of true time, or slow if it is negative.
    pub fn set_drift(&mut self, id: usize, drift: f64) {
        let now = self.now();
        self.hosts[id].clock.set_drift(now, drift);
    }

    /// Makes a node's timers late by this share of each sleep, or early if it is negative, as a
    /// time daemon does while it slews.
    pub fn steer_clock(&mut self, id: usize, steering: f64) {
        self.hosts[id].clock.set_steering(steering);
    }

    /// Like [`Cluster::restart`], with changed options.
    pub fn restart_with(&mut self, id: usize, change: impl FnOnce(Config) -> Config) {
        let config = &mut self.hosts[id].config;
        *config = change(config.clone());
        self.restart(id);
    }

    /// Stops a process, as SIGSTOP does. Its socket fills up.
    pub fn pause(&mut self, id: usize) {
        let process = &mut self.hosts[id].process;
        *process = match std::mem::replace(process, Process::Crashed) {
            Process::Running(machine) => Process::Paused(machine, Vec::new()),
            other => other,
        };
    }

    /// Makes a program stop polling its node, which runs on, or start again.
    pub fn set_hung(&mut self, id: usize, is_hung: bool) {
        self.hosts[id].is_hung = is_hung;
        self.flush(id);
    }

    /// Gives the link between two nodes a one-way delay of its own, in both directions.
    pub fn set_delay(&mut self, a: usize, b: usize, delay: RangeInclusive<Duration>) {
        let (a, b) = (self.addr_of(a), self.addr_of(b));
        self.network.delays.extend([((a, b), delay.clone()), ((b, a), delay)]);
    }

    /// Limits how fast a node sends, or lifts the limit.
    pub fn set_bandwidth(&mut self, id: usize, bandwidth: Option<Bandwidth>) {
        let (addr, now) = (self.addr_of(id), self.now());
        self.network.uplinks.remove(&addr);
        self.network.uplinks.extend(bandwidth.map(|bandwidth| (addr, (bandwidth, now))));
    }

    fn break_link(&mut self, from: usize, to: usize, outage: Outage) {
        self.network.outages.insert((self.addr_of(from), self.addr_of(to)), outage);
    }

    /// Drops everything from one node to another, but not the other way.
    pub fn cut(&mut self, from: usize, to: usize) {
        self.break_link(from, to, Outage::Cut);
    }

    /// Drops everything between two nodes.
    pub fn cut_both_ways(&mut self, a: usize, b: usize) {
        self.cut(a, b);
        self.cut(b, a);
    }

    /// Like [`Cluster::cut`], but a firewall answers "port unreachable".
    pub fn reject(&mut self, from: usize, to: usize) {
        self.break_link(from, to, Outage::Rejected);
    }

    /// Like [`Cluster::cut`], but the sender's kernel reports "host unreachable" three seconds later.
    pub fn fail_arp(&mut self, from: usize, to: usize) {
        self.break_link(from, to, Outage::ArpFailure);
    }

    /// Cuts every link between `side` and the other nodes, both ways.
    pub fn partition(&mut self, side: &[usize]) {
        for outside in (0..self.hosts.len()).filter(|id| !side.contains(id)) {
            side.iter().for_each(|&inside| self.cut_both_ways(inside, outside));
        }
    }

    /// Mends every link, and ends loss, duplication and straggling.
    pub fn heal(&mut self) {
        self.network.mend();
        (self.network.loss, self.network.duplication, self.network.straggling) = (0.0, 0.0, 0.0);
    }

    /// Delivers a datagram now, whatever the state of the network.
    pub fn inject(&mut self, datagram: Datagram) {
        self.deliver(datagram.to, Input::Datagram(datagram.from, datagram.bytes));
    }

    /// Whether, in every running node's table, the live members are exactly the running nodes, each
    /// as it sees itself.
    pub fn is_converged(&self) -> bool {
        self.agree(&self.running())
    }

    /// [`Cluster::is_converged`] for these nodes.
    pub fn agree(&self, ids: &[usize]) -> bool {
        let nodes = || ids.iter().map(|&id| self.node(id));
        let is_live = |member: &&Member| member.status.is_live();
        nodes().all(|node| node.size() >= ids.len())
            && nodes().all(|node| {
                node.members().filter(is_live).count() == ids.len()
                    && nodes().all(|other| node.member(other.me().uuid) == Some(other.me()))
            })
    }

    /// The members that `observer` has seen change to `status`, once for each time.
    pub fn seen_as(&self, observer: usize, status: Status) -> Vec<Uuid> {
        let subject = |event: &Event| match event {
            Event::Member { member, .. } if member.status == status => Some(member.uuid),
            _ => None,
        };
        self.events(observer).iter().filter_map(subject).collect()
    }
}
