//! What every part of the machine shares: the time, who leads, the leases, and the outputs.

use std::collections::VecDeque;
use std::time::Duration;

use super::message::{JoinError, Message, Name, ToLeader, ToMember};
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::limits::{
    MAX_COUNTERS, MAX_LEASE, MAX_RING_LEASES, MAX_RING_MEMBERS, MAX_RINGS, MIN_LEASE,
};
use crate::session::{Leases, ParticipantId};
use crate::{Answer, Error, RequestId, Result, RingEvent, RingId, Time};

/// The first ceilings are this far ahead: 50 ms of tickets at the highest rate.
const HEADROOM: u64 = 1 << 20;
/// Callers wait while a token or a token request is lost, so these are resent early.
const TOKEN_RETRANSMITS_PER_LEASE: u32 = 100;
/// Other messages are resent later, since their answers may wait for the voters' disks.
const CONTROL_RETRANSMITS_PER_LEASE: u32 = 20;
/// Back-off stops at this multiple of the first interval, which keeps it under half a lease.
const MAX_BACKOFF: u32 = 8;
/// Until a leader has said what its lease is, a member assumes no more than this.
const FIRST_PACE: Duration = Duration::from_secs(1);

/// What the machine tells its host.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// A request has ended. Each ends exactly once.
    Done(RequestId, Result<Answer>),
    News(RingId, Name, RingEvent),
    /// Nothing here uses the ring any more, so its news is of no use either.
    Forgotten(RingId),
    /// The leader's host must decide whether this member may join.
    Applicant(Peer),
}

pub(super) struct Context {
    pub now: Time,
    pub me: Peer,
    pub run: u64,
    /// The latest leader heard of, and its term. It may be gone.
    pub leader: Option<(Peer, u64)>,
    pub leases: Leases,
    pub evicted: bool,
    /// The leader's lease, from which all intervals derive.
    pub pace: Duration,
    pub token_retransmit: Duration,
    pub control_retransmit: Duration,
    /// The least distance between a number and a fresh ceiling over it.
    pub headroom: u64,
    pub max_rings: usize,
    pub max_counters: usize,
    /// Orders the reports of all rings, so that the order outlives a ring that is forgotten.
    last_serial: u64,
    pub outbox: Vec<(Peer, Message)>,
    /// Messages between this node's member and its own coordinator.
    pub loopback: VecDeque<Message>,
    pub outcomes: VecDeque<Outcome>,
}

impl Context {
    pub fn new(me: Peer, run: u64, own_lease: Duration) -> Context {
        let mut cx = Context {
            now: Time::ZERO,
            me,
            run,
            leader: None,
            leases: Leases::default(),
            evicted: false,
            pace: Duration::ZERO,
            token_retransmit: Duration::ZERO,
            control_retransmit: Duration::ZERO,
            headroom: HEADROOM,
            max_rings: MAX_RINGS,
            max_counters: MAX_COUNTERS,
            last_serial: 0,
            outbox: Vec::new(),
            loopback: VecDeque::new(),
            outcomes: VecDeque::new(),
        };
        cx.set_pace(own_lease.min(FIRST_PACE));
        cx
    }

    pub fn set_pace(&mut self, lease: Duration) {
        self.pace = lease.clamp(MIN_LEASE, MAX_LEASE);
        self.token_retransmit = self.pace / TOKEN_RETRANSMITS_PER_LEASE;
        self.control_retransmit = self.pace / CONTROL_RETRANSMITS_PER_LEASE;
    }

    pub fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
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

    pub fn tell_leader(&mut self, message: Message) {
        if let Some((leader, _)) = self.leader {
            self.send(leader, message);
        }
    }

    pub fn send_to_leader(&mut self, ring: &Name, message: ToLeader) {
        self.tell_leader(Message::ToLeader(ring.clone(), message));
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

// The texts below state these limits.
const _: () = assert!(matches!(
    (MAX_RING_MEMBERS, MAX_RING_LEASES, MAX_RINGS, MAX_COUNTERS),
    (1000, 4096, 65_536, 1_000_000)
));

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Error {
        Error::RingRefused(match error {
            JoinError::NotAdmitted => "the leader did not admit this member",
            JoinError::Evicted => {
                "the leader evicted this member; it can join again after a restart"
            }
            JoinError::TooManyMembers => {
                "the ring has 1000 members, which is the limit: close it on some, or split it"
            }
            JoinError::TooManySessions => {
                "the election has 4096 sessions, which is the limit: close the rings of some members, or use a second election"
            }
            JoinError::TooManyRings => {
                "the election has 65536 rings in use, which is the limit: close a ring or release a lock first"
            }
            JoinError::TooManyCounters => {
                "the election has 1000000 ticket counters, which is the limit: delete the rings that are no longer needed"
            }
            JoinError::StateFull => {
                "the voters have no room for this ring's state: delete what is no longer needed"
            }
            JoinError::InUse => {
                "the ring has members, or had during the call: close it on each first"
            }
            JoinError::Unreadable => {
                "the leader cannot read the ring's saved state, which a newer release may have written"
            }
        })
    }
}
