//! The values that a member and the leader exchange about a session.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Long enough for an election that takes several ballots.
const DEFAULT_TTL_LEASES: u32 = 5;

/// The ttl of a member that has chosen none, under a leader with this lease.
pub(crate) fn default_ttl(lease: Duration) -> Duration {
    lease * DEFAULT_TTL_LEASES
}

/// Identifies one opening of an election by one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ParticipantId {
    pub uuid: Uuid,
    pub run: u64,
}

impl ParticipantId {
    pub fn runs_of(uuid: Uuid) -> RangeInclusive<ParticipantId> {
        ParticipantId { uuid, run: 0 }..=ParticipantId { uuid, run: u64::MAX }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeaseKind {
    Short,
    Long,
}

/// Names a participant's present leases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Session {
    /// The number of the short lease. It also rises whenever the long one does.
    pub short: u64,
    pub long: u64,
    /// In milliseconds, since a view saves it for each of a thousand members.
    pub grace_ms: u32,
}

impl Session {
    pub fn number(&self, kind: LeaseKind) -> u64 {
        match kind {
            LeaseKind::Short => self.short,
            LeaseKind::Long => self.long,
        }
    }

    /// By how much a lease of this kind may outlast the leader that granted it.
    pub fn grace(&self, kind: LeaseKind) -> Duration {
        match kind {
            LeaseKind::Short => Duration::ZERO,
            LeaseKind::Long => Duration::from_millis(self.grace_ms.into()),
        }
    }

    pub fn with_grace(self, grace: Duration) -> Session {
        Session { grace_ms: u32::try_from(grace.as_millis()).unwrap_or(u32::MAX), ..self }
    }
}

/// Asks the leader for both leases.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Renewal {
    pub session: Session,
    /// Whether the long lease has yet to begin, so that the leader sets the grace.
    pub is_new: bool,
    pub ttl: Option<Duration>,
    /// The member's clock, which comes back in the grant.
    pub asked: u64,
}

/// Both leases. They count from `asked`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub session: Session,
    pub asked: u64,
    pub short: Duration,
    pub long: Duration,
    /// The leader's own lease, or the ttl if that is shorter. The member's timers derive from it.
    pub pace: Duration,
}
