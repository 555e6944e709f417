//! The two timers that users set, and every span derived from them.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub heartbeat: Duration,
    pub ack_timeout: Duration,
}

impl Default for Timing {
    fn default() -> Timing {
        Timing { heartbeat: Duration::from_secs(1), ack_timeout: Duration::from_secs(30) }
    }
}

impl Timing {
    /// The period of the rate budgets. A long heartbeat slows probing, not news or joining.
    pub fn pace(&self) -> Duration {
        self.heartbeat.min(Duration::from_secs(1))
    }

    /// The wait before a probe is repeated.
    pub fn retry(&self) -> Duration {
        self.ack_timeout / 4
    }

    /// How long a member has to contradict a rumour about it.
    pub fn check(&self) -> Duration {
        self.pace().min(self.ack_timeout * 2)
    }

    /// The silence that Tarantool allows a member.
    pub fn pause(&self) -> Duration {
        self.ack_timeout * 5
    }

    /// How long Tarantool gossips an event in a cluster of this size, and so keeps a left member.
    pub fn gossip_span(&self, members: usize) -> Duration {
        self.heartbeat * (members.next_power_of_two().ilog2() + 1)
    }
}
