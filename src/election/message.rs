//! What the members of an election say to each other. Any message may be lost, late or repeated.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use crate::Time;
use crate::base::address;
use crate::base::member::Peer;
use crate::limits::{MAX_LEASE, MAX_VOTERS};
use crate::log::{Base, DiskId, Entry, GroupId, Key, LogId, MAX_TERM, VoterSet, Write};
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

/// Orders the voters in an election: only one with the most up-to-date log is sure to win.
pub(crate) type Standing = (Reverse<LogId>, Priority);

/// A voter's state. It promises nothing, so it needs no save.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct VoterStatus {
    pub echo: Echo,
    pub term: u64,
    pub last: LogId,
    pub voters: VoterSet,
    pub disk: DiskId,
    pub may_found: bool,
    /// No lease binds it and its disk works, so it could vote.
    pub is_free: bool,
    pub is_failing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub echo: Echo,
    pub term: u64,
    pub disk: DiskId,
    /// Until it is saved the vote does not count, and only tells the candidate to wait.
    pub is_saved: bool,
    /// What is left of the lease that the voter last granted, even if that was released.
    pub lease_left: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseGrant {
    pub echo: Echo,
    pub term: u64,
    pub disk: DiskId,
    pub has_counted: bool,
    pub lease: Duration,
    /// The voter's rank, if it is willing to lead.
    pub rank: Option<u32>,
    pub is_slow: bool,
}

/// Raft's AppendEntries.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Append {
    pub term: u64,
    pub serial: u64,
    pub previous: LogId,
    pub entries: Vec<Entry>,
    pub commit: u64,
}

/// The values of a snapshot that follow `after`. The last chunk has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SnapshotChunk {
    pub term: u64,
    pub serial: u64,
    pub base: Base,
    pub after: Option<Key>,
    pub values: Vec<Write>,
}

/// Answers an [`Append`] or a [`SnapshotChunk`] on arrival, and again after each sync.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct AppendResponse {
    pub term: u64,
    pub serial: u64,
    pub disk: DiskId,
    /// Up to where the voter has the leader's entries: in memory, and on its disk.
    pub matched: u64,
    pub saved: u64,
    pub rejection: Option<Rejection>,
}

/// What a voter needs in place of the entries that it was sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Rejection {
    After(u64),
    /// A snapshot, of which it may have the values up to a key.
    Snapshot(Option<(LogId, Key)>),
}

/// What any member may ask of the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum AdminRequest {
    /// Raft's single-server changes: any majority of the old set meets any majority of the new.
    Add(Uuid),
    Remove(Uuid),
    /// Hand the lead to this voter.
    Transfer(Uuid),
    /// Hand the lead to the best other voter, if this one still has it.
    TransferFrom(Uuid),
}

/// The message of the ring algorithm.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RingElection {
    pub best: Option<Standing>,
    /// The voters that have had it or were skipped.
    pub visited: Vec<Uuid>,
}

/// Why a leader has not done what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    /// These members do not answer it. It goes on trying.
    Silent(Vec<Uuid>),
    LastVoter,
    TooManyVoters,
    /// The transferee is no voter, or will not lead.
    NotVoter,
    Declines,
    /// No other voter answers and is willing to lead.
    NoTransferee,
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
    /// Asks a voter for its state. It serves as the pre-vote.
    StatusRequest(Echo),
    VoterStatus(VoterStatus),
    /// Bully's ELECTION: a pre-vote that a better voter answers with `Stop` instead.
    Election {
        echo: Echo,
        standing: Standing,
    },
    Stop,
    RingElection(RingElection),
    /// Acknowledges a `RingElection`.
    RingAck,
    /// Tells the best voter of a finished `RingElection` to campaign.
    Nominate,

    /// Asks for a term, and passes on the newest one whose leader has released its voters.
    VoteRequest {
        echo: Echo,
        term: u64,
        last: LogId,
        released_term: u64,
    },
    VoteResponse(Vote),
    /// Asks for a lease. `leads` says that the sender holds one already.
    LeaseRequest {
        echo: Echo,
        term: u64,
        commit: u64,
        leads: bool,
        /// The lease that sets the pace of its renewals.
        #[serde(default)]
        shortest_lease: Duration,
    },
    LeaseGrant(LeaseGrant),
    /// The leader of `term` has stopped leading.
    Release {
        term: u64,
        successor: Option<Uuid>,
    },
    Append(Append),
    SnapshotChunk(SnapshotChunk),
    AppendResponse(AppendResponse),
    /// Tells a voter at once of a commit that its subscribers wait for.
    Commit {
        term: u64,
        index: u64,
    },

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
    /// Applies only to this term and this set of voters, so that a late copy undoes nothing.
    AdminRequest {
        id: u64,
        term: u64,
        config_version: u64,
        request: AdminRequest,
    },
    AdminResponse {
        id: u64,
        obstacle: Option<Obstacle>,
    },
    /// Carries a packet between a leader and a member that cannot reach it, through a voter.
    Forward {
        from: Peer,
        to: Uuid,
        #[serde(with = "address::encoding")]
        addr: SocketAddr,
        layer: u8,
        packet: ByteBuf,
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

    /// Whether it may come from another group: it is a question, or the status of an empty log.
    pub fn is_harmless(&self) -> bool {
        match self {
            Message::LeaderQuery(_) | Message::StatusRequest(_) => true,
            Message::VoterStatus(status) => status.last.index == 0,
            _ => false,
        }
    }

    /// Whether it may go through a voter. Votes and leases do not, so a leader reaches its majority.
    pub fn may_be_forwarded(&self) -> bool {
        use Message::{AdminRequest, AdminResponse, Coordinator, LeaderQuery};
        matches!(
            self,
            LeaderQuery(_) | Coordinator { .. } | AdminRequest { .. } | AdminResponse { .. }
        )
    }

    /// The voters that it names, if a leader wrote that set.
    pub fn written_voters(&self) -> Option<&VoterSet> {
        match self {
            Message::Coordinator { voters, .. } => Some(voters),
            Message::VoterStatus(status) => Some(&status.voters).filter(|_| status.last.index > 0),
            _ => None,
        }
    }

    fn is_within_limits(&self) -> bool {
        let are_small = |numbers: &[u64]| numbers.iter().all(|&number| number < MAX_TERM);
        match self {
            Message::VoterStatus(it) => it.voters.is_valid() && are_small(&[it.term, it.last.term]),
            Message::VoteResponse(vote) => vote.lease_left <= 2 * MAX_LEASE,
            Message::Append(it) => {
                let is_valid = |entry: &Entry| entry.is_valid() && entry.term <= it.term;
                are_small(&[it.term, it.previous.index]) && it.entries.iter().all(is_valid)
            }
            Message::SnapshotChunk(it) => {
                it.base.is_valid() && it.base.last.term <= it.term && are_small(&[it.term])
            }
            Message::Coordinator { leader, voters, valid_for, .. } => {
                voters.is_valid() && are_small(&[leader.term]) && *valid_for <= MAX_LEASE
            }
            Message::VotelessCoordinator { term, valid_for, .. } => {
                are_small(&[*term]) && *valid_for <= MAX_LEASE
            }
            Message::VoteRequest { term, .. }
            | Message::LeaseRequest { term, .. }
            | Message::VotelessElection { term, .. } => are_small(&[*term]),
            Message::RingElection(round) => round.visited.len() <= 2 * MAX_VOTERS,
            _ => true,
        }
    }

    pub fn echo(&self) -> Option<Echo> {
        match self {
            Message::VoterStatus(VoterStatus { echo, .. })
            | Message::LeaseGrant(LeaseGrant { echo, .. })
            | Message::VoteResponse(Vote { echo, .. }) => Some(*echo),
            _ => None,
        }
    }
}
