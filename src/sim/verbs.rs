//! What a scenario does to a cluster, and asks of it.

use std::net::SocketAddr;
use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::{Cluster, Datagram, Host, Input, PORT, Process};
use crate::node::Machine;
use crate::{Config, Event, Member, Status, Time};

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

    fn add_at(&mut self, addr: SocketAddr, change: impl FnOnce(Config) -> Config) -> usize {
        let (id, uuid) = (self.hosts.len(), Uuid::from_u128(self.rng.random()));
        let config = change(self.config.clone().uuid(uuid).seeds([Cluster::addr(0).into()]));
        let (process, wake_at) = (Process::Crashed, Time::NEVER);
        self.hosts.push(Host {
            process,
            config,
            addr,
            wake_at,
            is_hung: false,
            events: Vec::new(),
            disk: Default::default(),
        });
        self.boot(id);
        id
    }

    /// The UUID that a node was last started with.
    pub fn uuid(&self, id: usize) -> Uuid {
        self.hosts[id].config.uuid.unwrap_or_default()
    }

    /// The nodes that run now.
    pub fn running(&self) -> Vec<usize> {
        let is_running = |&id: &usize| matches!(self.hosts[id].process, Process::Running(_));
        (0..self.hosts.len()).filter(is_running).collect()
    }

    /// Ends a process. Its host answers "port unreachable", as often as Linux does.
    pub fn crash(&mut self, id: usize) {
        self.hosts[id].process = Process::Crashed;
    }

    /// Ends a process and its host. Nothing answers.
    pub fn vanish(&mut self, id: usize) {
        self.hosts[id].process = Process::Vanished;
    }

    /// Ends a process after it has said goodbye.
    pub fn quit(&mut self, id: usize) {
        self.with(id, Machine::quit);
        self.crash(id);
    }

    /// Empties a host's disk.
    pub fn lose_disk(&mut self, id: usize) {
        self.hosts[id].disk.clear();
    }

    /// Starts a node afresh at its address.
    pub fn restart(&mut self, id: usize) {
        self.boot(id);
    }

    /// Like [`Cluster::restart`], with changed options.
    pub fn restart_with(&mut self, id: usize, change: impl FnOnce(Config) -> Config) {
        let config = &mut self.hosts[id].config;
        *config = change(config.clone());
        self.boot(id);
    }

    /// Stops a process, as SIGSTOP does. Its socket fills up.
    pub fn pause(&mut self, id: usize) {
        let process = &mut self.hosts[id].process;
        *process = match std::mem::replace(process, Process::Crashed) {
            Process::Running(machine) => Process::Paused(machine, Vec::new()),
            other => other,
        };
    }

    /// Lets a paused process go on.
    pub fn resume(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        match std::mem::replace(&mut host.process, Process::Crashed) {
            Process::Paused(machine, queue) => {
                host.process = Process::Running(machine);
                queue.into_iter().for_each(|input| self.deliver(self.addr_of(id), input));
                self.flush(id);
            }
            other => host.process = other,
        }
    }

    /// Makes a program stop polling its node, which runs on, or start again.
    pub fn set_hung(&mut self, id: usize, is_hung: bool) {
        self.hosts[id].is_hung = is_hung;
        self.flush(id);
    }

    /// Drops everything from one node to another, but not the other way.
    pub fn cut(&mut self, from: usize, to: usize) {
        self.network.cuts.insert((self.addr_of(from), self.addr_of(to)));
    }

    /// Like [`Cluster::cut`], but a firewall answers "port unreachable".
    pub fn reject(&mut self, from: usize, to: usize) {
        self.network.rejections.insert((self.addr_of(from), self.addr_of(to)));
    }

    /// Like [`Cluster::cut`], but the sender's kernel reports "host unreachable" three seconds later.
    pub fn fail_arp(&mut self, from: usize, to: usize) {
        self.network.arp_failures.insert((self.addr_of(from), self.addr_of(to)));
    }

    /// Cuts every link between `side` and the other nodes, both ways.
    pub fn partition(&mut self, side: &[usize]) {
        for outside in (0..self.hosts.len()).filter(|id| !side.contains(id)) {
            for &inside in side {
                self.cut(inside, outside);
                self.cut(outside, inside);
            }
        }
    }

    /// Mends every link, and ends loss and duplication.
    pub fn heal(&mut self) {
        self.network.cuts.clear();
        self.network.rejections.clear();
        self.network.arp_failures.clear();
        (self.network.loss, self.network.duplication) = (0.0, 0.0);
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
