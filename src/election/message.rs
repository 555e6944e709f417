//! What the members of an election say to each other. Any message may be lost, late or repeated.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::group_id::GroupId;
use super::record::{Entry, LogId, MAX_TERM};
use super::voter_set::{ConfChange, VoterSet};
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

/// A leader and its term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Leadership {
    pub peer: Peer,
    pub term: u64,
}

/// When a request was sent, by its sender's clock. The response echoes it, as TCP does a timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Echo {
    pub boot: u64,
    pub nanos: u64,
}

impl Echo {
    pub fn asked_at(self) -> Time {
        Time::from_nanos(self.nanos)
    }
}

/// A voter's rank and UUID: the lowest should lead.
pub(crate) type Priority = (u32, Uuid);

/// A voter's state. It promises nothing, so it needs no save.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct VoterStatus {
    pub echo: Echo,
    pub term: u64,
    pub last_write: LogId,
    pub voters: VoterSet,
    pub lease: Duration,
    /// It has no record.
    pub is_blank: bool,
    /// No lease binds it, so it could vote.
    pub is_free: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseGrant {
    pub echo: Echo,
    pub term: u64,
    pub lease: Duration,
    pub saved: LogId,
    /// The voter's rank, if it is willing to lead.
    pub rank: Option<u32>,
}

/// Entries in the order of their versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub last_write: LogId,
    pub parent: LogId,
    pub voters: VoterSet,
    pub group: Option<GroupId>,
    /// What the entries follow; `None` if they are the first.
    pub after: Option<LogId>,
    pub entries: Vec<(String, Entry)>,
    pub is_last: bool,
}

/// The message of the ring algorithm.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RingElection {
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
    /// Asks a voter for its state. It serves as the pre-vote, and in recovery.
    StatusRequest(Echo),
    VoterStatus(VoterStatus),
    /// Bully's ELECTION: a pre-vote that a better voter answers with `Stop` instead.
    Election {
        echo: Echo,
        rank: u32,
    },
    Stop,
    RingElection(RingElection),
    /// Acknowledges a `RingElection`.
    RingAck,
    /// Tells the best voter of a finished `RingElection` to stand.
    Nominate,

    /// Asks for a term. `released_term` passes on the newest term whose leader has released its voters.
    VoteRequest {
        echo: Echo,
        term: u64,
        last_write: LogId,
        released_term: u64,
    },
    /// The vote counts for `lease` from the request.
    VoteResponse {
        echo: Echo,
        term: u64,
        lease: Duration,
    },
    /// Asks for a lease. `leads` says that the sender holds one already.
    LeaseRequest {
        echo: Echo,
        term: u64,
        last_write: LogId,
        leads: bool,
    },
    LeaseGrant(LeaseGrant),
    /// The leader of `term` has stopped leading.
    Release {
        term: u64,
        successor: Option<Uuid>,
    },
    /// Asks for the writes after a stamp.
    ChunkRequest(LogId),
    Chunk(Chunk),

    /// Asks who leads. A voter that knows no leader sends its [`VoterStatus`].
    LeaderQuery(Echo),
    /// Bully's COORDINATOR, from the leader or from a member that knows it.
    Coordinator {
        leader: Leadership,
        voters: VoterSet,
        valid_for: Duration,
        /// How long ago the leader itself was last heard.
        age: Duration,
    },
    /// Leadership transfer: the leader asks a better voter to show that it reaches a majority.
    TransferOffer,
    /// It does, so the leader of `term` should hand over.
    TransferAccept {
        term: u64,
    },
    /// Applies only to this edition of the list, so that a late copy undoes nothing.
    ConfChangeRequest {
        id: u64,
        config_version: u64,
        change: ConfChange,
    },
    ConfChangeResponse {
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
    VotelessElection {
        rank: u32,
        term: u64,
    },
    /// COORDINATOR, where there are no voters.
    VotelessCoordinator {
        rank: u32,
        term: u64,
        valid_for: Duration,
    },
    /// The leader of `term` has stopped leading, where there are no voters.
    VotelessRelease {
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
            Message::LeaderQuery(_) | Message::StatusRequest(_) | Message::ChunkRequest(_) => true,
            Message::VoterStatus(status) => status.last_write == LogId::default(),
            _ => false,
        }
    }

    /// The voters that it names, if a leader wrote that list.
    pub fn committed_voters(&self) -> Option<&VoterSet> {
        match self {
            Message::Coordinator { voters, .. } => Some(voters),
            Message::VoterStatus(VoterStatus { last_write, voters, .. })
            | Message::Chunk(Chunk { last_write, voters, .. }) => {
                (*last_write != LogId::default()).then_some(voters)
            }
            _ => None,
        }
    }

    fn is_within_limits(&self) -> bool {
        match self {
            Message::VoterStatus(status) => {
                status.voters.is_sound() && status.term < MAX_TERM && status.lease <= MAX_LEASE
            }
            Message::Chunk(chunk) => chunk.voters.is_sound() && chunk.last_write.term < MAX_TERM,
            Message::Coordinator { leader, voters, valid_for, .. } => {
                voters.is_sound() && leader.term < MAX_TERM && *valid_for <= MAX_LEASE
            }
            Message::VotelessCoordinator { term, valid_for, .. } => {
                *term < MAX_TERM && *valid_for <= MAX_LEASE
            }
            Message::VoteRequest { term, .. }
            | Message::LeaseRequest { term, .. }
            | Message::VotelessElection { term, .. } => *term < MAX_TERM,
            Message::RingElection(round) => round.visited.len() <= 2 * MAX_VOTERS,
            _ => true,
        }
    }

    pub fn echo(&self) -> Option<Echo> {
        match self {
            Message::VoterStatus(VoterStatus { echo, .. })
            | Message::LeaseGrant(LeaseGrant { echo, .. })
            | Message::VoteResponse { echo, .. } => Some(*echo),
            _ => None,
        }
    }
}
