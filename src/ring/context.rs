//! What every part of the machine shares: the time, who leads, the lease, and the outputs.

use std::collections::VecDeque;
use std::time::Duration;

use super::lease::Lease;
use super::message::{JoinError, Message, Name, ToLeader, ToMember};
use super::types::{Jump, ParticipantId};
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::{Answer, Error, RequestId, Result, Time};

/// The first ceilings are this far ahead: 50 ms of tickets at the highest rate.
const HEADROOM: u64 = 1 << 20;
/// Callers wait while a token or a token request is lost, so these are resent early.
const TOKEN_RETRANSMITS_PER_LEASE: u32 = 100;
/// Other messages are resent later, since their answers may wait for the voters' disks.
const CONTROL_RETRANSMITS_PER_LEASE: u32 = 20;
/// Back-off stops at this multiple of the first interval, which keeps it under half a lease.
const MAX_BACKOFF: u32 = 8;

/// What the machine tells its host. Rings are named by their index.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// A request has ended. Each ends exactly once.
    Done(RequestId, Result<Answer>),
    ViewChanged(usize),
    /// The grant with this fencing number ended without an unlock.
    Lapsed(usize, u64),
    Jumped(usize, Jump),
    /// The leader's host must decide whether this member may join.
    Applicant(Peer),
}

pub(super) struct Context {
    pub now: Time,
    pub me: Peer,
    pub run: u64,
    /// The latest leader heard of, and its term. It may be gone.
    pub leader: Option<(Peer, u64)>,
    pub lease: Lease,
    pub evicted: bool,
    /// The election's lease, from which all intervals derive.
    pub lease_length: Duration,
    pub token_retransmit: Duration,
    pub control_retransmit: Duration,
    /// The least distance between a number and a fresh ceiling over it.
    pub headroom: u64,
    pub outbox: Vec<(Peer, Message)>,
    /// Messages between this node's member and its own coordinator.
    pub loopback: VecDeque<Message>,
    pub outcomes: VecDeque<Outcome>,
}

impl Context {
    pub fn new(me: Peer, run: u64, lease_length: Duration) -> Context {
        Context {
            now: Time::ZERO,
            me,
            run,
            leader: None,
            lease: Lease::default(),
            evicted: false,
            lease_length,
            token_retransmit: lease_length / TOKEN_RETRANSMITS_PER_LEASE,
            control_retransmit: lease_length / CONTROL_RETRANSMITS_PER_LEASE,
            headroom: HEADROOM,
            outbox: Vec::new(),
            loopback: VecDeque::new(),
            outcomes: VecDeque::new(),
        }
    }

    pub fn participant(&self) -> ParticipantId {
        ParticipantId { uuid: self.me.uuid, run: self.run }
    }

    pub fn is_leader(&self, peer: Peer) -> bool {
        self.leader.is_some_and(|(leader, _)| (leader.uuid, leader.boot) == (peer.uuid, peer.boot))
    }

    pub fn send(&mut self, to: Peer, message: Message) {
        if (to.uuid, to.boot) == (self.me.uuid, self.me.boot) {
            self.loopback.push_back(message);
        } else {
            self.outbox.push((to, message));
        }
    }

    pub fn send_to_leader(&mut self, ring: &Name, message: ToLeader) {
        if let Some((leader, _)) = self.leader {
            self.send(leader, Message::ToLeader(ring.clone(), message));
        }
    }

    pub fn send_to_member(&mut self, member: Peer, ring: &Name, message: ToMember) {
        self.send(member, Message::ToMember(ring.clone(), message));
    }

    pub fn complete(&mut self, id: RequestId, result: Result<Answer>) {
        self.outcomes.push_back(Outcome::Done(id, result));
    }

    /// If an attempt is due, schedules the next and returns how many came before.
    pub fn attempt(&self, retry: &mut Retry, first: Duration) -> Option<u32> {
        retry.fire(self.now, first, first * MAX_BACKOFF)
    }

    /// The same for a timer that runs only while `is_needed`.
    #[inline]
    pub fn retry_while(&self, is_needed: bool, retry: &mut Retry, first: Duration) -> Option<u32> {
        retry.set_running(is_needed);
        is_needed.then(|| self.attempt(retry, first))?
    }
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Error {
        Error::RingRefused(match error {
            JoinError::NotAdmitted => "the leader did not admit this member",
            JoinError::Evicted => {
                "the leader evicted this member; it can join again after a restart"
            }
            JoinError::TooManyMembers => "the ring has as many members as it can hold",
            JoinError::RecordFull => "the voters' record has no room for this ring",
            JoinError::Unreadable => {
                "the leader cannot read the ring's saved state, which a newer release may have written"
            }
        })
    }
}
