//! What every part of the machine shares: the time, who leads, the lease, and the outputs.

use std::collections::VecDeque;
use std::time::Duration;

use super::lease::Lease;
use super::message::{Message, Name, Refusal, ToLeader, ToMember};
use super::types::{Jump, Party};
use crate::Time;
use crate::base::member::Peer;
use crate::{Answer, Error};

/// What the machine tells its host. Rings are named by their index.
#[derive(Debug)]
pub(crate) enum Outcome {
    /// A request has ended. Each ends exactly once, unless it was cancelled.
    Done(u64, Result<Answer, Error>),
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
    pub period: Duration,
    /// The least distance between a number and a fresh ceiling over it.
    pub headroom: u64,
    pub outbox: Vec<(Peer, Message)>,
    /// Messages between this node's member and its own office.
    pub loopback: VecDeque<Message>,
    pub outcomes: VecDeque<Outcome>,
}

impl Context {
    pub fn party(&self) -> Party {
        Party { uuid: self.me.uuid, run: self.run }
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

    pub fn tell_leader(&mut self, ring: &Name, message: ToLeader) {
        if let Some((leader, _)) = self.leader {
            self.send(leader, Message::Up(ring.clone(), message));
        }
    }

    pub fn tell(&mut self, member: Peer, ring: &Name, message: ToMember) {
        self.send(member, Message::Down(ring.clone(), message));
    }

    /// How long a token or a want goes unanswered before it is sent again.
    pub fn quick(&self) -> Duration {
        self.period / 100
    }

    /// The same for the messages of a change of view, which may wait for a disk.
    pub fn slow(&self) -> Duration {
        self.period / 20
    }
}

/// A timer that doubles its interval at each attempt, up to eight times the first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    pub at: Time,
    attempts: u32,
}

impl Retry {
    pub const NOW: Retry = Retry { at: Time::ZERO, attempts: 0 };
    pub const STOPPED: Retry = Retry { at: Time::NEVER, attempts: 0 };

    /// If an attempt is due, schedules the next and returns how many came before.
    pub fn fire(&mut self, now: Time, interval: Duration) -> Option<u32> {
        let earlier = self.attempts;
        (self.at <= now).then(|| {
            self.at = now + interval * (1 << earlier.min(3));
            self.attempts = earlier.saturating_add(1);
            earlier
        })
    }

    pub fn start_if_stopped(&mut self) {
        if self.at == Time::NEVER {
            *self = Retry::NOW;
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        Error::RingRefused(match refusal {
            Refusal::NotAdmitted => "the leader did not admit this member",
            Refusal::Evicted => "the leader evicted this member; it can join again after a restart",
            Refusal::TooManyMembers => "the ring has as many members as it can hold",
            Refusal::RecordFull => "the voters' record has no room for this ring",
            Refusal::Unreadable => {
                "the leader cannot read the ring's saved state, which a newer release may have written"
            }
        })
    }
}
