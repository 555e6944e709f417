//! Random faults for a group. Each seed enables its own few kinds (swarm testing), so that rare
//! sequences get their turn. The faults stay within what the promises allow: clocks differ by less
//! than 1%, and lost disks are a minority.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::cluster::Cluster;
use super::faults::Fault;
use super::group::{ELECTION, LEASE, index_of, uuid_of};
use super::network::Bandwidth;
use crate::log::VoterSet;
use crate::{Time, Voters};

/// The chance that a run has a given kind of fault.
const SHARE_ENABLED: f64 = 0.35;
const MAX_DRIFT: f64 = 0.009_999;
/// The quickest datagram and the quickest sync.
const QUICKEST: Duration = Duration::from_micros(50);
/// A request for a voter change has timed out by then, and its stragglers have arrived.
const CHANGE_LIFETIME: Duration = LEASE.saturating_mul(6);
/// Takes a large entry a good part of a lease, and drops some of it.
const NARROW_UPLINK: Bandwidth = Bandwidth { bytes_per_second: 250_000, queue_bytes: 16_000 };

#[derive(Clone, Copy)]
enum Kind {
    /// A fault that stops the node, for a while.
    Stop(Fault),
    /// The same for every node.
    StopAll(Fault),
    Lasting(Fault),
    LoseDisk,
    Stall,
    Resign,
    Transfer,
    ChangeVoters,
    /// Two voters ask for a term without being nominated.
    Campaign,
}

const KINDS: [Kind; 21] = [
    Kind::Stop(Fault::Crash),
    Kind::Stop(Fault::PowerCut),
    Kind::Stop(Fault::Quit),
    Kind::Stop(Fault::Pause),
    Kind::StopAll(Fault::Crash),
    Kind::StopAll(Fault::PowerCut),
    Kind::Lasting(Fault::Isolate),
    Kind::Lasting(Fault::Partition),
    Kind::Lasting(Fault::CutLink),
    Kind::Lasting(Fault::CutOneWay),
    Kind::Lasting(Fault::CutInbound),
    Kind::Lasting(Fault::Mend),
    Kind::Lasting(Fault::Steer),
    Kind::Lasting(Fault::SlowDisk),
    Kind::Lasting(Fault::FillDisk),
    Kind::LoseDisk,
    Kind::Stall,
    Kind::Resign,
    Kind::Transfer,
    Kind::ChangeVoters,
    Kind::Campaign,
];

/// The faults of one run.
pub(crate) struct Chaos {
    kinds: Vec<Kind>,
    /// The time between two faults.
    pace: RangeInclusive<Duration>,
    /// When no request for a voter change can still be on its way.
    changes_end_at: Time,
}

impl Chaos {
    /// Picks the kinds of fault, and how the network, the disks and the clocks behave.
    pub fn new(cluster: &mut Cluster) -> Chaos {
        let rng = &mut cluster.rng;
        let mut kinds: Vec<_> =
            KINDS.into_iter().filter(|_| rng.random_bool(SHARE_ENABLED)).collect();
        kinds.push(Kind::Lasting(Fault::Mend));
        let mut pick = |values: &[f64]| *values.choose(rng).unwrap();
        let network = &mut cluster.network;
        network.delay = QUICKEST..=LEASE.mul_f64(pick(&[0.0002, 0.002, 0.03]));
        network.loss = pick(&[0.0, 0.0, 0.05, 0.3]);
        network.duplication = pick(&[0.0, 0.1]);
        network.straggling = pick(&[0.0, 0.02, 0.3]);
        cluster.crash_at_sync = pick(&[0.0, 0.0, 0.015, 0.1]);
        let sync_time = QUICKEST..=LEASE.mul_f64(pick(&[0.0001, 0.005, 0.3]));
        let failure = pick(&[0.0, 0.0, 0.02]);
        let pace = LEASE / 200..=LEASE.mul_f64(pick(&[0.5, 3.0]));
        for id in 0..cluster.size() {
            let rng = &mut cluster.rng;
            let drift =
                *[0.0, 0.0, rng.random_range(0.0..MAX_DRIFT), MAX_DRIFT].choose(rng).unwrap();
            let (is_narrow, is_distant) = (rng.random_bool(0.05), rng.random_bool(0.1));
            cluster.set_drift(id, drift);
            cluster.set_bandwidth(id, is_narrow.then_some(NARROW_UPLINK));
            if is_distant {
                let other = cluster.random_below(cluster.size());
                cluster.set_delay(id, other, LEASE / 20..=LEASE / 10);
            }
            let disk = cluster.disk(id);
            (disk.sync_time, disk.failure) = (sync_time.clone(), failure);
        }
        Chaos { kinds, pace, changes_end_at: Time::ZERO }
    }

    /// Causes one fault, and returns how long to run before the next. Half of all hit the leader.
    pub fn strike(&mut self, cluster: &mut Cluster) -> Duration {
        let size = cluster.size();
        let (anyone, other) = (cluster.random_below(size), cluster.random_below(size));
        let victim = cluster.leader().filter(|_| cluster.rng.random()).unwrap_or(anyone);
        let stop = |cluster: &mut Cluster, fault, id| {
            cluster.cause(fault, id, other);
            cluster.recover_later(id);
        };
        match *self.kinds.choose(&mut cluster.rng).unwrap() {
            Kind::Stop(fault) => stop(cluster, fault, victim),
            Kind::StopAll(fault) => (0..size).for_each(|id| stop(cluster, fault, id)),
            Kind::Lasting(fault) => _ = cluster.cause(fault, victim, other),
            Kind::LoseDisk if self.can_spare_a_disk(cluster) => {
                stop(cluster, Fault::Crash, victim);
                cluster.lose_disk(victim);
                // A blank voter that lists only itself founds a second group if all its seeds show
                // a closed port. It waits for those that are silent.
                if cluster.options(victim).voters == Voters::List(vec![uuid_of(victim)]) {
                    cluster.network.carries_icmp = false;
                }
            }
            Kind::Stall => cluster.set_stalled(victim, !cluster.hosts[victim].is_hung),
            Kind::Resign => _ = cluster.try_with(victim, |node| node.resign(ELECTION)),
            Kind::Transfer => {
                let to = (other != victim).then(|| uuid_of(other));
                _ = cluster.try_with(victim, |node| node.transfer(ELECTION, to, LEASE))
            }
            Kind::ChangeVoters if self.can_spare_a_voter(cluster) => {
                self.changes_end_at = cluster.now() + CHANGE_LIFETIME;
                let voter = uuid_of(other);
                cluster.try_with(victim, |node| {
                    match node.election(ELECTION)?.voters().contains(&voter) {
                        true => node.remove_voter(ELECTION, voter, LEASE),
                        false => node.add_voter(ELECTION, voter, LEASE),
                    }
                });
            }
            Kind::Campaign => [anyone, other].into_iter().for_each(|id| cluster.campaign(id)),
            Kind::LoseDisk | Kind::ChangeVoters => {}
        }
        cluster.random_span(self.pace.clone())
    }

    fn can_spare_a_disk(&self, cluster: &Cluster) -> bool {
        has_every_disk(cluster) && self.has_steady_voters(cluster, 3)
    }

    fn can_spare_a_voter(&self, cluster: &Cluster) -> bool {
        has_every_disk(cluster) || self.has_steady_voters(cluster, 4)
    }

    /// Whether every list of voters has at least `count`, with no change on its way.
    fn has_steady_voters(&self, cluster: &Cluster, count: usize) -> bool {
        // A request that has timed out may yet arrive.
        let count = count + usize::from(cluster.now() < self.changes_end_at);
        let is_asking = |id| {
            cluster.try_node(id).is_some() && !cluster.election(id).pending_changes().is_empty()
        };
        !(0..cluster.size()).any(is_asking)
            && voter_sets(cluster).all(|set| set.counted().count() >= count)
    }
}

/// The sets of voters that some log, in memory or on a disk, may act on.
fn voter_sets(cluster: &Cluster) -> impl Iterator<Item = VoterSet> {
    let logs = (0..cluster.size()).flat_map(|id| {
        let live = cluster.try_node(id).and_then(|_| cluster.election(id).log());
        live.cloned().into_iter().chain(cluster.stored(id).map(|stored| stored.log))
    });
    logs.filter(|log| !log.is_empty())
        .flat_map(|log| [log.voters().clone(), log.applied_voters().clone()])
        .filter(|set| set.counted().count() > 0)
}

/// Whether the group is founded, and every voter has the disk that it is counted by.
fn has_every_disk(cluster: &Cluster) -> bool {
    let disk_of = |id| {
        let stored = cluster.stored(id).filter(|it| !it.log.is_empty())?;
        Some(stored.hard_state.disk).filter(|_| !cluster.hosts[id].disk.has_unsynced_names())
    };
    let disks: Vec<_> = (0..cluster.size()).map(disk_of).collect();
    let is_whole = |set: VoterSet| {
        set.ids
            .iter()
            .zip(&set.disks)
            .all(|(&id, &disk)| disk.is_some() && disk == disks[index_of(id)])
    };
    cluster.leaders() > 0 && voter_sets(cluster).all(is_whole)
}
