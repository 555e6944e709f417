//! The two timers that users set, and every span derived from them.

use std::time::Duration;

use crate::Kind;

const SECOND: Duration = Duration::from_secs(1);
/// A native member answers from a thread of its own, however busy its host is.
const NATIVE_ACK_TIMEOUT: Duration = SECOND;
/// Tarantool's default. A stock member answers only when its Lua thread yields.
const STOCK_ACK_TIMEOUT: Duration = Duration::from_secs(30);

// As in Tarantool, a silent member is suspected after two `ack_timeout`s and dead after five.
pub(super) const TIMEOUTS_TO_SUSPECT: u32 = 2;
pub(super) const TIMEOUTS_TO_DEAD: u32 = 5;
/// The pings sent within one timeout, so that a lost packet does not count as silence.
pub(super) const TRIES_PER_TIMEOUT: u32 = 4;

/// A timer as a fraction of [`Timing::gossip_period`]: `Periods(1, 4)` is a quarter of one.
pub(super) struct Periods(pub u32, pub u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub heartbeat: Duration,
    /// `None` unless the user gave one.
    pub ack_timeout: Option<Duration>,
}

impl Default for Timing {
    fn default() -> Timing {
        Timing { heartbeat: SECOND, ack_timeout: None }
    }
}

impl Timing {
    /// The period of the rate limits. A long heartbeat slows probing, but not updates or joining.
    pub fn gossip_period(&self) -> Duration {
        self.heartbeat.min(SECOND)
    }

    /// The length of a timer that scales with the gossip period.
    pub(super) fn of(&self, timer: Periods) -> Duration {
        self.gossip_period() * timer.0 / timer.1
    }

    /// The `ack_timeout` for a member of this kind. One that is not known yet may be a stock one.
    pub fn ack_timeout(&self, kind: Kind) -> Duration {
        self.ack_timeout.unwrap_or(match kind {
            Kind::Native => NATIVE_ACK_TIMEOUT,
            Kind::Stock | Kind::Unknown => STOCK_ACK_TIMEOUT,
        })
    }

    /// The wait before a probe is repeated.
    pub fn probe_retry(&self, kind: Kind) -> Duration {
        self.ack_timeout(kind) / TRIES_PER_TIMEOUT
    }

    /// The silence after which a member is suspected.
    pub fn suspect_timeout(&self, kind: Kind) -> Duration {
        self.ack_timeout(kind) * TIMEOUTS_TO_SUSPECT
    }

    /// The silence after which a member is dead.
    pub fn dead_timeout(&self, kind: Kind) -> Duration {
        self.ack_timeout(kind) * TIMEOUTS_TO_DEAD
    }

    /// How long a member has to contradict a claim about it.
    pub fn verification_timeout(&self) -> Duration {
        self.gossip_period().min(self.suspect_timeout(Kind::Native))
    }

    pub fn verification_retry(&self) -> Duration {
        self.verification_timeout() / TRIES_PER_TIMEOUT
    }

    /// How long a live suspect needs to refute: a round trip, which one try of a probe allows for.
    pub fn refutation_time(&self, kind: Kind) -> Duration {
        self.gossip_period().min(self.ack_timeout(kind)) / TRIES_PER_TIMEOUT
    }

    /// How long to wait for a partner's ping. It covers clock skew, and hardly delays detection.
    pub fn partner_wait(&self) -> Duration {
        (self.heartbeat / 32).min(self.probe_retry(Kind::Native))
    }

    /// The time in which a member that is being pinged should draw an ICMP error, if it is gone.
    /// Linux sends an address one a second.
    pub fn icmp_interval(&self) -> Duration {
        self.heartbeat.max(SECOND)
    }

    /// How old the last ack may get during a probe. Verdicts need one within an `ack_timeout` or an
    /// ICMP interval, so it is renewed well before either.
    pub fn health_check_interval(&self) -> Duration {
        self.probe_retry(Kind::Native).min(self.icmp_interval() / 2)
    }

    /// How long Tarantool gossips an event in a cluster of this size, and so keeps a left member.
    pub fn event_ttl(&self, members: usize) -> Duration {
        self.heartbeat * (members.next_power_of_two().ilog2() + 1)
    }
}
