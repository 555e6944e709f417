//! Random faults. Each seed enables its own few kinds, so that rare sequences get their turn.

use std::time::Duration;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Conditions, LEASE, Layer, Process, World, uuid_of};
use crate::election::{ConfChange, Record, Voters};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Crash,
    CrashAll,
    Wipe,
    Pause,
    Stall,
    Isolate,
    Partition,
    CutLink,
    CutOneWay,
    Deafen,
    Mend,
    Resign,
    Quit,
    ChangeVoters,
    /// A voter asks for a term without being nominated.
    Impatience,
}

impl Fault {
    pub const ALL: [Fault; 15] = {
        use Fault::*;
        [
            Crash,
            CrashAll,
            Wipe,
            Pause,
            Stall,
            Isolate,
            Partition,
            CutLink,
            CutOneWay,
            Deafen,
            Mend,
            Resign,
            Quit,
            ChangeVoters,
            Impatience,
        ]
    };
}

/// The faults of one run.
pub(crate) struct Chaos {
    pub faults: Vec<Fault>,
    /// The least and the most time between two.
    pub pace: (Duration, Duration),
}

impl Chaos {
    /// Picks faults, and sets the world's conditions and clock rates. Call it before any step.
    pub fn new<L: Layer>(world: &mut World<L>) -> Chaos {
        let rng = &mut world.rng;
        for host in &mut world.hosts {
            host.drift = *[0, 0, rng.random_range(0..10_000), 9_999].choose(rng).unwrap();
        }
        let mut faults: Vec<_> = Fault::ALL.into_iter().filter(|_| rng.random_bool(0.4)).collect();
        faults.push(Fault::Mend);
        let mut pick = |values: &[f64]| *values.choose(rng).unwrap();
        let mut up_to = |shares: &[f64]| (LEASE / 20_000, LEASE.mul_f64(pick(shares)));
        let (latency, save_time) = (up_to(&[0.0002, 0.005, 0.1]), up_to(&[0.0002, 0.01, 0.6]));
        world.conditions = Conditions {
            latency,
            save_time,
            loss: pick(&[0.0, 0.0, 0.05, 0.3]),
            duplication: pick(&[0.0, 0.1]),
            straggling: pick(&[0.0, 0.02, 0.3]),
            save_failure: pick(&[0.0, 0.0, 0.1]),
            crash_at_save: pick(&[0.0, 0.0, 0.03, 0.2]),
        };
        Chaos { faults, pace: (LEASE / 200, LEASE.mul_f64(pick(&[0.5, 3.0]))) }
    }

    /// Injects one fault, and returns how long to run before the next.
    pub fn strike<L: Layer>(&self, world: &mut World<L>) -> Duration {
        let fault = *self.faults.choose(&mut world.rng).unwrap();
        world.inject(fault);
        world.span(self.pace)
    }
}

impl<L: Layer> World<L> {
    /// Half of all faults hit the leader.
    pub fn inject(&mut self, fault: Fault) {
        let count = self.hosts.len();
        let (anyone, other) = (self.rng.random_range(0..count), self.rng.random_range(0..count));
        let victim = self.leader().filter(|_| self.rng.random()).unwrap_or(anyone);
        match fault {
            Fault::Crash => self.bounce(victim),
            Fault::CrashAll => (0..count).for_each(|index| self.bounce(index)),
            Fault::Wipe if self.can_spare_a_disk() => {
                self.bounce(victim);
                let host = &mut self.hosts[victim];
                // A blank member that is told it is the only voter founds a new cluster.
                if let Some(record) = host.disk.take()
                    && host.options.voters == Voters::List(vec![uuid_of(victim)])
                {
                    host.options.voters = Voters::List(record.voters.ids);
                }
            }
            Fault::Wipe => {}
            Fault::Pause => {
                let span = self.span((LEASE / 20, LEASE * 3));
                self.pause(victim, span);
            }
            Fault::Stall => drop(self.act(victim, |process, cx| {
                process.election.set_stalled(cx, !process.election.is_stalled());
            })),
            Fault::Isolate => self.isolate(&[victim]),
            Fault::Partition => {
                let side: Vec<usize> = (0..count).filter(|_| self.rng.random()).collect();
                self.cuts.clear();
                self.isolate(&side);
            }
            Fault::CutLink if victim != other => self.cut(victim, other),
            Fault::CutOneWay if victim != other => drop(self.cuts.insert((victim, other))),
            Fault::CutLink | Fault::CutOneWay => {}
            Fault::Deafen => {
                self.cuts.extend((0..count).filter(|&i| i != victim).map(|i| (i, victim)));
            }
            Fault::Impatience => [anyone, other].into_iter().for_each(|index| self.campaign(index)),
            Fault::Mend => self.cuts.clear(),
            Fault::Resign => drop(self.act(victim, |process, cx| process.election.resign(cx))),
            Fault::Quit => {
                self.act(victim, |process, cx| process.election.close(cx));
                self.bounce(victim);
            }
            Fault::ChangeVoters if !self.can_spare_a_voter() => {}
            Fault::ChangeVoters => {
                self.conf_changes_end_at = self.now + LEASE * 6;
                self.act(victim, |process, cx| {
                    let (election, id) = (&mut process.election, uuid_of(other));
                    let is_voter = election.voters().contains(&id);
                    let change =
                        if is_voter { ConfChange::Remove(id) } else { ConfChange::Add(id) };
                    election.change_voters(cx, crate::RequestId(cx.now.as_nanos()), change, LEASE)
                });
            }
        }
    }

    /// Makes a voter ask for a term now, which must be safe at any time.
    pub fn campaign(&mut self, index: usize) {
        self.act(index, |process, cx| {
            process.election.run(cx, |mode, step| {
                if let Some(consensus) = mode.consensus_mut() {
                    consensus.campaign(step);
                }
            })
        });
    }

    fn disks(&self) -> impl Iterator<Item = Option<&Record>> {
        let hosts = self.hosts.iter().filter(|host| host.options.state_dir.is_some());
        hosts.map(|host| host.disk.as_ref())
    }

    /// Whether every list of voters has at least `count`, with no change on its way.
    fn has_steady_voters(&self, count: usize) -> bool {
        // A request that has timed out may yet arrive.
        let count = count + usize::from(self.now < self.conf_changes_end_at);
        let mut running = self.hosts.iter().filter_map(|host| host.process.as_ref());
        self.disks().flatten().all(|record| record.voters.ids.len() >= count)
            && running.all(|Process { election, .. }| {
                let written = election.record().map_or(count, |record| record.voters.ids.len());
                election.pending_changes().is_empty() && written >= count
            })
    }

    /// The lost disks must stay a minority.
    fn can_spare_a_disk(&self) -> bool {
        self.disks().all(|disk| disk.is_some()) && self.has_steady_voters(3)
    }

    fn can_spare_a_voter(&self) -> bool {
        self.disks().all(|disk| disk.is_some()) || self.has_steady_voters(4)
    }

    /// Ends every fault.
    pub fn heal(&mut self) {
        self.cuts.clear();
        self.conditions = Conditions::CALM;
        for index in 0..self.hosts.len() {
            self.hosts[index].paused_until = self.now;
            self.start(index);
            self.act(index, |process, cx| process.election.set_stalled(cx, false));
        }
    }
}
