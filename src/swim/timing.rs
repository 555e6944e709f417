//! The two timers that users set, and every span derived from them.

use std::time::Duration;

use crate::Kind;

/// A native member answers from a thread of its own, however busy its host is.
const NATIVE_ACK_TIMEOUT: Duration = Duration::from_secs(1);
/// Tarantool's default. A stock member answers only when its Lua thread yields.
const STOCK_ACK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub heartbeat: Duration,
    /// `None` unless the user gave one.
    pub ack_timeout: Option<Duration>,
}

impl Default for Timing {
    fn default() -> Timing {
        Timing { heartbeat: Duration::from_secs(1), ack_timeout: None }
    }
}

impl Timing {
    /// The period of the rate budgets. A long heartbeat slows probing, not news or joining.
    pub fn pace(&self) -> Duration {
        self.heartbeat.min(Duration::from_secs(1))
    }

    /// The `ack_timeout` for a member of this kind. One that is not known yet may be a stock one.
    pub fn ack_timeout(&self, kind: Kind) -> Duration {
        self.ack_timeout.unwrap_or(match kind {
            Kind::Native => NATIVE_ACK_TIMEOUT,
            Kind::Stock | Kind::Unknown => STOCK_ACK_TIMEOUT,
        })
    }

    /// The wait before a probe is repeated.
    pub fn retry(&self, kind: Kind) -> Duration {
        self.ack_timeout(kind) / 4
    }

    /// How long a member has to contradict a rumour about it.
    pub fn check(&self) -> Duration {
        self.pace().min(self.ack_timeout(Kind::Native) * 2)
    }

    /// The silence after which a member is dead.
    pub fn pause(&self, kind: Kind) -> Duration {
        self.ack_timeout(kind) * 5
    }

    /// The time in which a member that is being pinged should draw an ICMP error, if it is gone.
    /// Linux sends an address one a second.
    pub fn icmp_interval(&self) -> Duration {
        self.heartbeat.max(Duration::from_secs(1))
    }

    /// How long Tarantool gossips an event in a cluster of this size, and so keeps a left member.
    pub fn gossip_span(&self, members: usize) -> Duration {
        self.heartbeat * (members.next_power_of_two().ilog2() + 1)
    }
}
