//! A cluster whose nodes all take part in one election, for the tests of the election and the ring.

use std::net::SocketAddr;
use std::time::Duration;

use rand::rngs::StdRng;
use uuid::Uuid;

use super::cluster::Cluster;
use super::network::Datagram;
use crate::election::{Election, Message};
use crate::link::LinkEvent;
use crate::log::{Stored, file_name};
use crate::node::{ElectionId, Machine};
use crate::wire::trailer::Trailer;
use crate::wire::{Body, Meta};
use crate::{Config, ElectionOptions, Time, Voters};

pub(crate) const LEASE: Duration = Duration::from_secs(1);
/// Each node opens one election in each run, so all have this id for it.
pub(crate) const ELECTION: ElectionId = ElectionId(1);
/// The first nodes are everybody's seeds.
const MAX_SEEDS: usize = 7;

/// UUIDs rise with the index, so the lower index wins between equal ranks.
pub(crate) fn uuid_of(index: usize) -> Uuid {
    Uuid::from_u128(index as u128 + 1)
}

pub(crate) fn index_of(uuid: Uuid) -> usize {
    uuid.as_u128() as usize - 1
}

/// The election message in a datagram, as it was encoded. One that needs the link is not found.
pub(crate) fn election_message(datagram: &Datagram) -> Option<&[u8]> {
    let (_, content) = Meta::read(&datagram.bytes).ok()?;
    let (trailer, _) = Trailer::read(Body::read(content).ok()?.1).ok()??;
    (trailer.layer == Machine::ELECTION_LAYER).then_some(trailer.message)
}

impl Cluster {
    /// `members` nodes with a `state_dir`, of which the first `voters` vote. Zero stands for
    /// `voters = 'none'`. They know each other, and have just opened the election.
    pub(crate) fn group(seed: u64, members: usize, voters: usize) -> Cluster {
        Cluster::group_with(seed, members, voters, |_, _| {})
    }

    pub(crate) fn group_with(
        seed: u64,
        members: usize,
        voters: usize,
        mut adjust: impl FnMut(usize, &mut ElectionOptions),
    ) -> Cluster {
        let mut cluster = Cluster::new(seed, Config::new());
        cluster.checker.expects_one_group = true;
        let seeds = || (0..members.min(MAX_SEEDS)).map(|id| Cluster::addr(id).into());
        for id in 0..members {
            cluster.add_with(|config| config.uuid(uuid_of(id)).seeds(seeds()));
        }
        cluster.end_faults();
        cluster.run_until(LEASE * 50, Cluster::is_converged);
        let list = Voters::List((0..voters).map(uuid_of).collect());
        let mut common = ElectionOptions::new(if voters == 0 { Voters::None } else { list });
        (common.lease, common.state_dir) = (LEASE, Some("simulated".into()));
        for id in 0..members {
            let mut options = common.clone();
            adjust(id, &mut options);
            cluster.open_election(id, &options);
            cluster.hosts[id].election = Some(options);
        }
        cluster
    }

    /// Adds a client that follows the election, with node 0's options.
    pub(crate) fn add_client_to_group(&mut self) -> usize {
        let (id, mut options) = (self.size(), self.options(0).clone());
        let seeds = (0..id.min(MAX_SEEDS)).map(|id| Cluster::addr(id).into());
        self.add_with(|config| config.client(true).uuid(uuid_of(id)).seeds(seeds));
        (options.voters, options.state_dir) = (Voters::Learn, None);
        self.open_election(id, &options);
        self.hosts[id].election = Some(options);
        id
    }

    /// Makes the network, the disks and the timers quick and sound, and every node run.
    pub(crate) fn end_faults(&mut self) {
        self.heal();
        self.network.delay = Duration::from_micros(100)..=Duration::from_micros(400);
        self.network.delays.clear();
        self.network.uplinks.clear();
        self.crash_at_sync = 0.0;
        for id in 0..self.size() {
            let disk = self.disk(id);
            disk.sync_time = Duration::from_micros(500)..=Duration::from_millis(1);
            (disk.capacity, disk.failure) = (usize::MAX, 0.0);
            self.steer_clock(id, 0.0);
            if self.try_node(id).is_some() {
                self.resume(id)
            } else {
                self.restart(id)
            }
            self.set_stalled(id, false);
        }
    }

    /// For a scenario that founds a second group on purpose.
    pub(crate) fn allow_two_groups(&mut self) {
        self.checker.expects_one_group = false;
    }

    pub(crate) fn rng(&mut self) -> &mut StdRng {
        &mut self.rng
    }

    /// What a node's clock shows now.
    pub(crate) fn time_at(&self, id: usize) -> Time {
        self.clock(id).read(self.now())
    }

    /// The options with which a node opens the election at its next start.
    pub(crate) fn options(&mut self, id: usize) -> &mut ElectionOptions {
        self.hosts[id].election.as_mut().expect("it is in the group")
    }

    /// A running node, for a command that sends nothing and moves no deadline.
    pub(crate) fn node_mut(&mut self, id: usize) -> Option<&mut Machine> {
        let now = self.now();
        self.hosts[id].running(now)
    }

    /// Takes the events of a node's link. From the first call on, no layer of the node sees them.
    pub(crate) fn take_link_events(&mut self, id: usize) -> Vec<LinkEvent> {
        self.hosts[id].link_events.replace(Vec::new()).unwrap_or_default()
    }

    /// Crashes a node, and starts it again later.
    pub(crate) fn restart_after(&mut self, id: usize, span: Duration) {
        self.crash(id);
        self.recover_after(id, span);
    }

    pub(crate) fn pause_for(&mut self, id: usize, span: Duration) {
        self.pause(id);
        self.recover_after(id, span);
    }

    /// Hangs a node's program under a `stall_limit` that runs out at once, or brings it back.
    pub(crate) fn set_stalled(&mut self, id: usize, is_stalled: bool) {
        if self.is_running(id) && self.hosts[id].is_hung != is_stalled {
            let limit = if is_stalled { Duration::from_millis(1) } else { Duration::MAX };
            let (config, addr) = (Config::new().stall_limit(limit), self.addr_of(id));
            self.with(id, |node| node.configure(&config, addr)).unwrap();
            self.set_hung(id, is_stalled);
        }
    }

    /// Loses the election messages for which `passes(from, to, message)` is false.
    pub(crate) fn filter(
        &mut self,
        passes: impl Fn(usize, usize, &Message) -> bool + Send + Sync + 'static,
    ) {
        let id = |addr: SocketAddr| (0..).find(|&id| Cluster::addr(id) == addr).unwrap();
        self.network.filter = Some(Box::new(move |datagram| {
            match election_message(datagram).and_then(Message::decode) {
                None => true,
                // It would carry the lost messages around the filter.
                Some((.., Message::Forward { .. })) => false,
                Some((.., message)) => passes(id(datagram.from), id(datagram.to), &message),
            }
        }));
    }

    /// What the file on a node's disk holds.
    pub(crate) fn stored(&self, id: usize) -> Option<Stored> {
        let options = self.hosts[id].election.as_ref()?;
        options
            .decode(self.hosts[id].disk.read(&file_name(&options.name)))
            .expect("no crash damages it")
    }

    /// Replaces the file of a node that is down.
    pub(crate) fn replace_file(&mut self, id: usize, bytes: Vec<u8>) {
        use crate::DiskOp::{Append, Create, Remove, Sync, SyncDir};
        let name = file_name(&self.options(id).name);
        let name = || name.clone();
        let ops = [Remove(name()), Create(name()), Append(name(), bytes), Sync(name()), SyncDir];
        ops.into_iter().for_each(|op| self.disk(id).apply(op).unwrap());
    }

    /// The election of a node that is not down.
    pub(crate) fn election(&self, id: usize) -> &Election {
        self.node(id).election(ELECTION).unwrap()
    }

    /// What `is_leader()` would answer on that node now.
    pub(crate) fn leads(&self, id: usize) -> bool {
        self.hosts[id].leases(self.now()).next().is_some()
    }

    /// How many leaders there have been.
    pub(crate) fn leaders(&self) -> usize {
        self.checker.histories.iter().map(|history| history.leaders.len()).sum()
    }

    pub(crate) fn leader(&self) -> Option<usize> {
        let latest = self.checker.histories.first()?.leaders.last()?;
        Some(latest.host).filter(|&id| self.leads(id))
    }

    /// The leader, if every node that is not down knows it.
    pub(crate) fn agreed_leader(&self) -> Option<usize> {
        let leader = self.election(self.leader()?).leader();
        let agrees = |id| self.try_node(id).is_none() || self.election(id).leader() == leader;
        self.leader().filter(|_| (0..self.size()).all(agrees))
    }

    /// Runs until there is an agreed leader, and returns it.
    #[track_caller]
    pub(crate) fn elect(&mut self) -> usize {
        self.step_until(LEASE * 20, |cluster| cluster.agreed_leader().is_some());
        self.leader().expect("they agree")
    }

    /// Like [`Cluster::run_until`], but asks after every input.
    #[track_caller]
    pub(crate) fn step_until(
        &mut self,
        limit: Duration,
        goal: impl Fn(&Cluster) -> bool,
    ) -> Duration {
        let start = self.now();
        while !goal(self) {
            let is_late = self.step(start + limit).is_none() && !goal(self);
            assert!(!is_late, "not reached in {limit:?}: {}", self.dump());
        }
        self.now() - start
    }

    /// The state of each election, for the message of a failed test.
    pub(crate) fn dump(&self) -> String {
        let line = |id| {
            let reason = self.try_node(id)?.election_status(ELECTION).ok()?.reason;
            Some(format!("\n\n{id} at {:?}, {reason:?}: {:?}", self.time_at(id), self.election(id)))
        };
        (0..self.size()).filter_map(line).collect()
    }
}
