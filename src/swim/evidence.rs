//! What ICMP errors have shown about one member, and when that amounts to a verdict.

use std::time::Duration;

use uuid::Uuid;

use super::{Message, Timing, View};
use crate::{Incarnation, Status, Time};

// These count in `Timing::icmp_interval`s.
/// With no further error for so long, the host is rate-limiting them. A firewall would send one.
const QUIET_TO_SUSPECT: u32 = 2;
/// A suspect whose closed port nobody has confirmed gets two more intervals to refute.
const QUIET_TO_DEAD: u32 = 4;
/// Evidence that has led to no verdict by then is dropped.
pub(super) const QUIET_TO_FORGET: u32 = 16;
/// Linux reports a host after three ARP requests, a second apart.
const ARP_WAIT: u32 = 4;
/// How long a host must stay unreachable after the first report.
const HOST_OUTAGE: u32 = 5;
/// A confirmed closed port is a death after so many heartbeats, even if no second error comes.
const HEARTBEATS_TO_DEAD: u32 = 2;

/// Why a member cannot be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// Its port is closed, or another member has it.
    Port,
    /// Its host is unreachable.
    Host,
}

impl Cause {
    pub fn confirmation(self, uuid: Uuid, incarnation: Incarnation) -> Message {
        match self {
            Cause::Port => Message::PortUnreachable(uuid, incarnation),
            Cause::Host => Message::HostUnreachable(uuid, incarnation),
        }
    }

    /// Two pings in each interval, so that one lost packet does not delay the verdict.
    pub fn retry(self, timing: Timing) -> Duration {
        self.span(timing, 1) / 2
    }

    /// How long after a ping its error may come.
    pub fn max_delay(self, timing: Timing) -> Duration {
        self.span(timing, ARP_WAIT)
    }

    /// How long confirmed errors must keep coming to prove a death.
    pub fn time_to_dead(self, timing: Timing) -> Duration {
        self.span(timing, HOST_OUTAGE)
    }

    /// A heartbeat for a port, and so many ICMP intervals for a host.
    fn span(self, timing: Timing, host_intervals: u32) -> Duration {
        match self {
            Cause::Port => timing.heartbeat,
            Cause::Host => timing.icmp_interval() * host_intervals,
        }
    }
}

pub(super) struct Evidence {
    pub incarnation: Incarnation,
    pub cause: Cause,
    /// When the first and the last error came.
    pub first: Time,
    pub last: Time,
    pub retries: u32,
    /// Whether a second member agrees, or something else has made that needless.
    pub is_confirmed: bool,
}

impl Evidence {
    pub fn new(now: Time, incarnation: Incarnation, cause: Cause) -> Evidence {
        Evidence { incarnation, cause, first: now, last: now, retries: 0, is_confirmed: false }
    }

    /// The verdict on a member whose port was closed, and that has since drawn neither ack nor error.
    pub fn judge_silence(&self, now: Time, view: &View) -> Option<Status> {
        if self.cause != Cause::Port {
            return None;
        }
        if self.is_confirmed {
            let is_dead = now - self.first >= view.timing.heartbeat * HEARTBEATS_TO_DEAD;
            return is_dead.then_some(Status::Dead);
        }
        let (quiet, interval) = (now - self.last, view.timing.icmp_interval());
        let status =
            if quiet >= interval * QUIET_TO_DEAD { Status::Dead } else { Status::Suspected };
        (quiet >= interval * QUIET_TO_SUSPECT && view.can_hear(now, interval)).then_some(status)
    }
}
