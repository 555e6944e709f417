//! The vote and the lease: all that keeps two members from leading at once.
//!
//! Roles and terms are Raft's. It is safe whenever [`Consensus::campaign`] is called, and on however many
//! members: nomination only chooses a good moment.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::leader_state::{ConfChangeRequest, LeaderState};
use super::message::{Message, VoterStatus};
use super::record::{LogId, MAX_TERM};
use super::step::Step;
use super::timers;
use super::transfer::chunk_after;
use super::voter::{Position, Voter};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;

/// The state of a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Candidacy {
    term: u64,
    last_write: LogId,
    /// Until when each vote counts. A voter that loses its disk may vote again after its own lease,
    /// so its first vote must have expired by then.
    votes: BTreeMap<Uuid, Time>,
    resend_at: Time,
    ends_at: Time,
}

impl Candidacy {
    fn has_vote(&self, id: Uuid, now: Time) -> bool {
        self.votes.get(&id).is_some_and(|&until| now < until || !Rule::VoteExpires.is_on())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Follower,
    Candidate(Candidacy),
    Leader(Box<LeaderState>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Consensus {
    pub voter: Voter,
    pub role: Role,
    /// The highest term that another voter has reported, or that this member has asked for.
    seen_term: u64,
}

impl Consensus {
    pub fn new(voter: Voter) -> Consensus {
        Consensus { voter, role: Role::Follower, seen_term: 0 }
    }

    pub fn is_follower(&self) -> bool {
        matches!(self.role, Role::Follower)
    }

    /// The leader's state, once its first write is committed.
    pub fn leading(&self) -> Option<&LeaderState> {
        match &self.role {
            Role::Leader(leader) if leader.leads() => Some(leader),
            _ => None,
        }
    }

    pub fn is_eligible(&self, step: &Step) -> bool {
        self.voter.can_lead(step) && self.voter.record.voters.has(step.me.uuid)
    }

    /// Asks the voters for the next term.
    pub fn campaign(&mut self, step: &mut Step) {
        let term = self.seen_term.max(self.voter.record.term) + 1;
        if self.is_follower() && self.is_eligible(step) && term < MAX_TERM {
            self.seen_term = term;
            self.role = Role::Candidate(Candidacy {
                term,
                last_write: self.voter.record.last_write,
                votes: BTreeMap::new(),
                resend_at: step.now,
                ends_at: step.after(timers::CANDIDACY),
            });
        }
    }

    /// Stops leading, and returns the term and the voters. Their leases run on until a `Release`.
    pub fn step_down(&mut self) -> Option<(u64, Vec<Uuid>)> {
        match std::mem::replace(&mut self.role, Role::Follower) {
            Role::Leader(leader) => Some((leader.term, leader.recipients(&self.voter.record))),
            _ => None,
        }
    }

    /// Stops leading and frees the voters.
    pub fn release(&mut self, step: &mut Step, successor: Option<Uuid>) {
        if let Some((term, voters)) = self.step_down() {
            step.send_each(voters, &Message::Release { term, successor });
        }
    }

    /// Becomes a follower if the candidacy or the lease has run out, or a higher term was seen.
    pub fn expire(&mut self, now: Time) {
        let record = &self.voter.record;
        let is_over = match &self.role {
            Role::Follower => false,
            Role::Candidate(candidacy) => {
                now >= candidacy.ends_at
                    || record.term > candidacy.term
                    || record.last_write != candidacy.last_write
            }
            Role::Leader(leader) => now >= leader.ends_at() || record.term > leader.term,
        };
        if is_over {
            self.role = Role::Follower;
        }
    }

    /// Returns whether the message won this member's vote or lease.
    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) -> bool {
        self.expire(step.now);
        match (message, &mut self.role) {
            (Message::VoteRequest { echo, term, last_write, released_term }, _) => {
                self.voter.released_term = self.voter.released_term.max(released_term);
                return self.voter.vote(step, from, echo, Position { term, last_write });
            }
            (Message::LeaseRequest { echo, term, last_write, .. }, _) => {
                return self.voter.renew(step, from, echo, Position { term, last_write });
            }
            (Message::Release { term, .. }, _) => {
                self.voter.released_term = self.voter.released_term.max(term)
            }
            (Message::StatusRequest(echo), _) => self.voter.answer_status_request(step, from, echo),
            (Message::VoterStatus(status), _) => self.handle_status(step, from, &status),
            (Message::ChunkRequest(cursor), _) => {
                step.reply(from, Message::Chunk(chunk_after(&self.voter.record, cursor)));
            }
            (Message::Chunk(chunk), _) => self.voter.receive(step, from, chunk),
            (Message::VoteResponse { echo, term, lease }, Role::Candidate(candidacy))
                if term == candidacy.term && self.voter.record.voters.has(from.uuid) =>
            {
                let record = &mut self.voter.record;
                candidacy.votes.insert(from.uuid, echo.asked_at() + lease);
                let has_vote = |id| candidacy.has_vote(id, step.now);
                if has_vote(step.me.uuid) && record.voters.agreed(has_vote) {
                    self.role = Role::Leader(Box::new(LeaderState::new(step, record)));
                }
            }
            (Message::LeaseGrant(grant), Role::Leader(leader)) => {
                leader.handle_grant(step, &self.voter.record, from, &grant);
            }
            (Message::ConfChangeRequest { id, config_version, change }, Role::Leader(leader)) => {
                leader.handle_conf_change(
                    step,
                    ConfChangeRequest { from, id, change },
                    config_version,
                );
            }
            _ => {}
        }
        false
    }

    fn handle_status(&mut self, step: &mut Step, from: Peer, status: &VoterStatus) {
        self.seen_term = self.seen_term.max(status.term);
        self.voter.hear(step, from, status);
        match &mut self.role {
            Role::Candidate(candidacy) if status.term >= candidacy.term => {
                // The vote may be split. The other answers get a moment, and no more.
                candidacy.ends_at = candidacy.ends_at.min(step.after(timers::SPLIT_VOTE));
            }
            Role::Leader(leader) if status.term > leader.term => {
                // That voter can never follow this term, so take a new one.
                self.release(step, Some(step.me.uuid));
            }
            _ => {}
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        self.expire(step.now);
        let (record, released_term) = (&mut self.voter.record, self.voter.released_term);
        match &mut self.role {
            Role::Candidate(candidacy) if step.now >= candidacy.resend_at => {
                candidacy.resend_at = step.after(timers::RESEND);
                let (echo, term) = (step.echo(), candidacy.term);
                let vote = Message::VoteRequest {
                    echo,
                    term,
                    last_write: candidacy.last_write,
                    released_term,
                };
                let now = step.now;
                let waiting = record.voters.ids.iter().filter(|&&id| !candidacy.has_vote(id, now));
                step.send_each(waiting.copied(), &vote);
            }
            Role::Leader(leader) => {
                leader.advance(step, record);
                leader.renew_if_due(step, record);
            }
            _ => {}
        }
        self.voter.settle(step);
    }

    pub fn deadline(&self) -> Time {
        self.voter.deadline().min(match &self.role {
            Role::Follower => Time::NEVER,
            Role::Candidate(candidacy) => candidacy.resend_at.min(candidacy.ends_at),
            Role::Leader(leader) => leader.deadline(&self.voter.record),
        })
    }
}
