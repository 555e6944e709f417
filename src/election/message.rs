//! What the members of an election say to each other. Any message may be lost, late or repeated.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::group_id::GroupId;
use super::record::{Entry, MAX_TERM, Roster, Stamp};
use super::{Leader, VoterChange};
use crate::Time;
use crate::base::member::Peer;
use crate::limits::{MAX_LEASE, MAX_VOTERS};
use crate::wire::codec;

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum To {
    /// A member at whatever address it has now.
    Member(Uuid),
    /// The sender of an earlier message.
    Peer(Peer),
    /// Every other native member.
    Everyone,
    /// One other native member, chosen at random.
    Anyone,
}

/// Comes back in the answer, and tells the asker when it asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub boot: u64,
    pub nanos: u64,
}

impl Receipt {
    pub fn asked_at(self) -> Time {
        Time::from_nanos(self.nanos)
    }
}

/// A candidate's place: the lowest should lead.
pub(crate) type Priority = (u32, Uuid);

/// A voter's state. It promises nothing, so it needs no save.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Report {
    pub receipt: Receipt,
    pub term: u64,
    pub stamp: Stamp,
    pub roster: Roster,
    pub lease: Duration,
    /// It has no record.
    pub is_blank: bool,
    /// No lease binds it, so it could vote.
    pub is_free: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub receipt: Receipt,
    pub term: u64,
    pub lease: Duration,
    pub saved: Stamp,
    /// The voter's rank, if it is willing to lead.
    pub rank: Option<u32>,
}

/// Entries in the order of their versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Part {
    pub stamp: Stamp,
    pub parent: Stamp,
    pub roster: Roster,
    pub group: Option<GroupId>,
    /// What the entries follow; `None` if they are the first.
    pub after: Option<Stamp>,
    pub entries: Vec<(String, Entry)>,
    pub is_last: bool,
}

/// The message of the ring algorithm.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Circle {
    pub best: Option<Priority>,
    /// The voters that have had it or were skipped.
    pub visited: Vec<Uuid>,
}

/// Why a leader has not made a voter change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    /// These members of the new list do not answer it. It goes on trying.
    Silent(Vec<Uuid>),
    LastVoter,
    TooManyVoters,
}

/// Two groups have this name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Conflict {
    pub older: GroupId,
    pub younger: GroupId,
    /// Whether the older was seen to have a leader. Only then does the younger stop.
    pub older_serves: bool,
}

/// Variants travel under their names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Asks a voter for its [`Report`].
    Poll(Receipt),
    Report(Report),
    /// Bully's ELECTION: a poll that a better voter answers with `Stop` instead.
    Election {
        receipt: Receipt,
        rank: u32,
    },
    Stop,
    Circle(Circle),
    /// Acknowledges a `Circle`.
    Passed,
    /// Tells the best voter of a finished `Circle` to stand.
    Nominate,

    /// Asks for a term. `freed` passes on the newest term whose leader has released its voters.
    Vote {
        receipt: Receipt,
        term: u64,
        stamp: Stamp,
        freed: u64,
    },
    /// The vote counts for `lease` from the request.
    Voted {
        receipt: Receipt,
        term: u64,
        lease: Duration,
    },
    /// Asks for a lease. `leads` says that the sender holds one already.
    Renew {
        receipt: Receipt,
        term: u64,
        stamp: Stamp,
        leads: bool,
    },
    Grant(Grant),
    /// The leader of `term` has stopped leading.
    Release {
        term: u64,
        successor: Option<Uuid>,
    },
    /// Asks for the writes after a stamp.
    Fetch(Stamp),
    Part(Part),

    /// Asks who leads. A voter that knows no leader sends its [`Report`].
    Seek(Receipt),
    /// Bully's COORDINATOR, from the leader or from a member that knows it.
    Coordinator {
        leader: Leader,
        roster: Roster,
        valid_for: Duration,
        /// How long ago the leader itself was last heard.
        age: Duration,
    },
    /// Asks a better voter to show that it reaches a majority.
    Invite,
    /// Asks the leader of `term` to hand over.
    Claim {
        term: u64,
    },
    /// Applies only to this edition of the list, so that a late copy undoes nothing.
    Change {
        id: u64,
        edition: u64,
        change: VoterChange,
    },
    Changed {
        id: u64,
        obstacle: Option<Obstacle>,
    },

    /// Asks any native member whether a group of this name exists, before one is founded.
    GroupQuery,
    GroupAnswer {
        exists: bool,
        /// How many live native members the sender lists.
        natives: usize,
    },
    Conflict(Conflict),

    /// ELECTION, where there are no voters.
    Bid {
        rank: u32,
        term: u64,
    },
    /// COORDINATOR, where there are no voters.
    Reign {
        rank: u32,
        term: u64,
        valid_for: Duration,
    },
    /// The leader of `term` has stopped leading, where there are no voters.
    Abdicate {
        term: u64,
    },
}

impl Message {
    /// The message with the name of its election, and the group that its sender is bound to.
    pub fn encode(&self, election: &str, group: Option<GroupId>) -> Vec<u8> {
        codec::encode(&(election, group, self))
    }

    pub fn decode(bytes: &[u8]) -> Option<(&str, Option<GroupId>, Message)> {
        codec::decode(bytes).filter(|(_, _, message)| Message::is_within_limits(message))
    }

    /// Whether it may come from another group: it is a question, or the report of an empty record.
    pub fn is_harmless(&self) -> bool {
        match self {
            Message::Seek(_) | Message::Poll(_) | Message::Fetch(_) => true,
            Message::Report(report) => report.stamp == Stamp::default(),
            _ => false,
        }
    }

    /// The voters that it names, if a leader wrote that list.
    pub fn committed_voters(&self) -> Option<&Roster> {
        match self {
            Message::Coordinator { roster, .. } => Some(roster),
            Message::Report(Report { stamp, roster, .. })
            | Message::Part(Part { stamp, roster, .. }) => {
                (*stamp != Stamp::default()).then_some(roster)
            }
            _ => None,
        }
    }

    fn is_within_limits(&self) -> bool {
        match self {
            Message::Report(report) => {
                report.roster.is_sound() && report.term < MAX_TERM && report.lease <= MAX_LEASE
            }
            Message::Part(part) => part.roster.is_sound() && part.stamp.term < MAX_TERM,
            Message::Coordinator { leader, roster, valid_for, .. } => {
                roster.is_sound() && leader.term < MAX_TERM && *valid_for <= MAX_LEASE
            }
            Message::Reign { term, valid_for, .. } => *term < MAX_TERM && *valid_for <= MAX_LEASE,
            Message::Vote { term, .. }
            | Message::Renew { term, .. }
            | Message::Bid { term, .. } => *term < MAX_TERM,
            Message::Circle(circle) => circle.visited.len() <= 2 * MAX_VOTERS,
            _ => true,
        }
    }

    pub fn receipt(&self) -> Option<Receipt> {
        match self {
            Message::Report(Report { receipt, .. })
            | Message::Grant(Grant { receipt, .. })
            | Message::Voted { receipt, .. } => Some(*receipt),
            _ => None,
        }
    }
}
