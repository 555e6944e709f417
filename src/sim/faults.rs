//! The faults that can strike a host or the network at random.

use std::time::Duration;

use rand::RngExt;

use super::cluster::Cluster;
use super::random::log_uniform;

/// The most that a time daemon changes the rate of a clock by.
const MAX_STEERING: f64 = 0.1;
/// The range of a slow disk's syncs.
const SLOW_SYNCS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_secs(1);

/// Something that goes wrong, or is put right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// [`Cluster::crash`].
    Crash,
    /// [`Cluster::vanish`].
    PowerCut,
    /// [`Cluster::quit`].
    Quit,
    /// [`Cluster::pause`].
    Pause,
    /// [`Cluster::resume`].
    Resume,
    /// [`Cluster::restart`].
    Restart,
    /// A restart with a lower generation, as after the wall clock was set back.
    RestartInThePast,
    /// The node sets a payload.
    SetPayload,
    /// The link from the node to the other one is cut.
    CutOneWay,
    /// The link between the two is cut both ways.
    CutLink,
    /// Every link to the node is cut.
    CutInbound,
    /// The node is cut off from the rest.
    Isolate,
    /// Both nodes are cut off from the rest.
    IsolatePair,
    /// The network is split in two at random, in place of any cuts.
    Partition,
    /// Every link is mended.
    Mend,
    /// Every link is mended, but loses and repeats datagrams.
    MendWithLoss,
    /// The node's timers fire early or late.
    Steer,
    /// The node's disk becomes slow.
    SlowDisk,
    /// The node's disk fills up, or gets its space back.
    FillDisk,
}

/// What [`Cluster::strike`] chooses from.
const STORM: [Fault; 12] = [
    Fault::Crash,
    Fault::PowerCut,
    Fault::Quit,
    Fault::Pause,
    Fault::Resume,
    Fault::Restart,
    Fault::RestartInThePast,
    Fault::CutOneWay,
    Fault::IsolatePair,
    Fault::MendWithLoss,
    Fault::SetPayload,
    Fault::SetPayload,
];

impl Cluster {
    /// Does one random thing to a random node or to the network, and says what it was.
    pub fn strike(&mut self) -> String {
        let size = self.hosts.len();
        let (id, other) = (self.random_below(size), self.random_below(size));
        let fault = STORM[self.random_below(STORM.len())];
        self.cause(fault, id, other)
    }

    /// Makes a fault strike node `id`, and `other` if it takes two, and says what happened.
    pub fn cause(&mut self, fault: Fault, id: usize, other: usize) -> String {
        let (size, amount) = (self.hosts.len(), other % 8);
        match fault {
            Fault::Quit | Fault::Pause | Fault::SetPayload if !self.is_running(id) => {
                "nothing happens".into()
            }
            Fault::Crash => {
                self.crash(id);
                format!("member {id} crashes")
            }
            Fault::PowerCut => {
                self.vanish(id);
                format!("the host of member {id} falls silent")
            }
            Fault::Quit => {
                self.quit(id);
                format!("member {id} quits")
            }
            Fault::Pause => {
                self.pause(id);
                format!("member {id} is paused")
            }
            Fault::Resume => {
                self.resume(id);
                format!("member {id} goes on, if it was paused")
            }
            Fault::Restart => {
                self.restart(id);
                format!("member {id} restarts")
            }
            Fault::RestartInThePast => {
                let generation = self.random_below(3) as u64;
                self.restart_with(id, |config| config.generation(generation));
                format!("member {id} restarts with its clock set back")
            }
            Fault::SetPayload => {
                let payload = vec![other as u8; amount * 170];
                self.with(id, |node| node.set_payload(&payload)).expect("it is below the limit");
                format!("member {id} sets a payload of {} bytes", payload.len())
            }
            Fault::CutOneWay => {
                self.cut(id, other);
                format!("nothing gets from member {id} to member {other}")
            }
            Fault::CutLink => {
                self.cut_both_ways(id, other);
                format!("nothing gets between members {id} and {other}")
            }
            Fault::CutInbound => {
                (0..size).for_each(|from| self.cut(from, id));
                format!("nothing gets to member {id}")
            }
            Fault::Isolate => {
                self.partition(&[id]);
                format!("member {id} is cut off from the rest")
            }
            Fault::IsolatePair => {
                self.partition(&[id, other]);
                format!("members {id} and {other} are cut off from the rest")
            }
            Fault::Partition => {
                let side: Vec<usize> = (0..size).filter(|_| self.rng.random()).collect();
                self.network.mend();
                self.partition(&side);
                format!("every link is mended, but members {side:?} are cut off from the rest")
            }
            Fault::Mend => {
                self.network.mend();
                "every link is mended".into()
            }
            Fault::MendWithLoss => {
                self.network.mend();
                (self.network.loss, self.network.duplication) = (amount as f64 / 20.0, 0.1);
                format!("every link is mended, but loses {}% and repeats 10%", amount * 5)
            }
            Fault::Steer => {
                let steering = self.rng.random_range(-MAX_STEERING..=MAX_STEERING);
                self.steer_clock(id, steering);
                format!("the timers of member {id} are off by {:.1}%", steering * 100.0)
            }
            Fault::SlowDisk => {
                let longest = log_uniform(&mut self.rng, &SLOW_SYNCS);
                self.disk(id).sync_time = *SLOW_SYNCS.start()..=longest;
                format!("a sync takes member {id} up to {longest:?}")
            }
            Fault::FillDisk if self.disk(id).capacity == 0 => {
                self.disk(id).capacity = usize::MAX;
                format!("the disk of member {id} has space again")
            }
            Fault::FillDisk => {
                self.disk(id).capacity = 0;
                format!("the disk of member {id} is full")
            }
        }
    }
}
