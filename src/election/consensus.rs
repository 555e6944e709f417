//! The vote, the lease and the log: all that keeps two members from leading at once.
//!
//! Roles and terms are Raft's. It is safe whenever [`Consensus::campaign`] is called, and on however
//! many members: nomination only chooses a good moment.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::leader_state::LeaderState;
use super::message::{Message, Vote, VoterStatus};
use super::step::Step;
use super::timers::{self, with_drift};
use super::voter::Voter;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::log::{Command, DiskId, GroupId, Log, LogId, MAX_TERM, VoterSet};

/// The state of a candidate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Candidacy {
    term: u64,
    last: LogId,
    /// The disk of each voter that has promised its vote, and whether it has saved that.
    votes: BTreeMap<Uuid, (DiskId, bool)>,
    /// When the last of their leases to earlier leaders ends.
    leased_until: Time,
    resend_at: Time,
    ends_at: Time,
    /// It waits no longer than this for voters' disks.
    latest_end: Time,
}

/// Whether these voters, each with its disk, can elect the owner of `log`. The first term needs every
/// listed voter, so that two sets of disks can never both found the group.
pub(super) fn is_quorum(log: &Log, disk_of: impl Fn(Uuid) -> Option<DiskId>) -> bool {
    let voters = log.voters();
    if log.is_empty() {
        let count = voters.ids.iter().filter(|&&id| disk_of(id).is_some()).count();
        let is_majority = 2 * count > voters.ids.len() && !Rule::UnanimousFounding.is_on();
        return count == voters.ids.len() || is_majority;
    }
    voters.agreed(|id, disk| disk_of(id).is_some_and(|it| it == disk || !Rule::CountByDisk.is_on()))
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
    /// The last term that it won.
    pub won_term: u64,
}

impl Consensus {
    pub fn new(voter: Voter) -> Consensus {
        Consensus { voter, role: Role::Follower, seen_term: 0, won_term: 0 }
    }

    pub fn is_follower(&self) -> bool {
        matches!(self.role, Role::Follower)
    }

    /// The leader's state, once it holds a lease.
    pub fn leading(&self) -> Option<&LeaderState> {
        match &self.role {
            Role::Leader(leader) if leader.leads() => Some(leader),
            _ => None,
        }
    }

    /// Asks the voters for the next term.
    pub fn campaign(&mut self, step: &mut Step) {
        let term = self.seen_term.max(self.voter.hard_state.term) + 1;
        if self.is_follower() && self.voter.is_eligible(step) && term < MAX_TERM {
            self.seen_term = term;
            self.role = Role::Candidate(Candidacy {
                term,
                last: self.voter.log.last(),
                votes: BTreeMap::new(),
                leased_until: Time::ZERO,
                resend_at: step.now,
                ends_at: step.after(timers::CANDIDACY),
                latest_end: step.after(timers::CANDIDACY) + timers::SLOWEST_VOTE,
            });
        }
    }

    /// Stops leading, and returns the term and the voters. Their leases run on until a `Release`.
    pub fn step_down(
        &mut self,
        step: &mut Step,
        successor: Option<Uuid>,
    ) -> Option<(u64, Vec<Uuid>)> {
        let Role::Leader(mut leader) = std::mem::replace(&mut self.role, Role::Follower) else {
            return None;
        };
        if let Some(successor) = successor.filter(|&id| id != step.me.uuid) {
            leader.send_rest(step, &self.voter.log, successor);
        }
        Some((leader.term, leader.recipients()))
    }

    /// Stops leading and releases the voters from their leases.
    pub fn release(&mut self, step: &mut Step, successor: Option<Uuid>) {
        if let Some((term, voters)) = self.step_down(step, successor) {
            step.send_each(voters, &Message::Release { term, successor });
        }
    }

    /// Becomes a follower if the candidacy or the lease has run out, or a higher term was seen.
    pub fn expire(&mut self, now: Time) {
        let (term, last) = (self.voter.hard_state.term, self.voter.log.last());
        let is_over = match &self.role {
            Role::Follower => false,
            Role::Candidate(it) => now >= it.ends_at || term > it.term || last != it.last,
            Role::Leader(leader) => now >= leader.ends_at() || term > leader.term,
        };
        if is_over {
            self.role = Role::Follower;
        }
    }

    /// Returns whether the message won this member's vote or lease.
    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) -> bool {
        self.expire(step.now);
        let voter = &mut self.voter;
        match (message, &mut self.role) {
            (Message::VoteRequest { echo, term, last, released_term }, _) => {
                voter.released_term = voter.released_term.max(released_term);
                return voter.vote(step, from, echo, term, last);
            }
            (Message::LeaseRequest { echo, term, commit, .. }, _) => {
                voter.follower.commit(&mut voter.log, term, commit);
                return voter.renew(step, from, echo, term);
            }
            (Message::Commit { term, index }, _) => {
                voter.follower.commit(&mut voter.log, term, index)
            }
            (Message::Release { term, .. }, _) => {
                voter.released_term = voter.released_term.max(term)
            }
            (Message::StatusRequest(echo), _) => voter.send_status(step, from, echo),
            (Message::VoterStatus(status), _) => self.handle_status(step, &status),
            // No other member leads in this one's term, so such a message would be forged.
            (Message::Append(it), Role::Leader(own)) if it.term == own.term => {}
            (Message::SnapshotChunk(it), Role::Leader(own)) if it.term == own.term => {}
            (Message::Append(append), _) if voter.follow(append.term) => {
                voter.append(step, from, append)
            }
            (Message::SnapshotChunk(chunk), _) if voter.follow(chunk.term) => {
                let serial = chunk.serial;
                voter.follower.receive_chunk(&mut voter.log, from, chunk);
                voter.acknowledge(step, serial);
            }
            (Message::VoteResponse(vote), _) => self.count_vote(step, from.uuid, vote),
            (Message::LeaseGrant(grant), Role::Leader(leader)) => {
                leader.handle_grant(step, from, grant)
            }
            (Message::AppendResponse(response), Role::Leader(leader)) => {
                leader.handle_response(step.now, &voter.log, from.uuid, response);
            }
            (Message::AdminRequest { id, config_version, request, .. }, Role::Leader(leader)) => {
                leader.handle_conf_change(
                    step,
                    &mut voter.log,
                    (from, id),
                    config_version,
                    request,
                );
            }
            _ => {}
        }
        false
    }

    fn count_vote(&mut self, step: &mut Step, from: Uuid, vote: Vote) {
        let (Role::Candidate(candidacy), log) = (&mut self.role, &mut self.voter.log) else {
            return;
        };
        if vote.term != candidacy.term || !log.voters().has(from) {
            return;
        }
        let was_saved = candidacy.votes.get(&from) == Some(&(vote.disk, true));
        candidacy.votes.insert(from, (vote.disk, vote.is_saved || was_saved));
        candidacy.leased_until = candidacy.leased_until.max(step.now + with_drift(vote.lease_left));
        let saved = |id| candidacy.votes.get(&id).filter(|vote| vote.1).map(|vote| vote.0);
        if !is_quorum(log, saved) {
            // Only a voter that is still saving prolongs it: one that has restarted or died never will.
            if !vote.is_saved && is_quorum(log, |id| candidacy.votes.get(&id).map(|vote| vote.0)) {
                // It has won but for the voters' disks, which a new term would only make it wait for again.
                let patience = step.after(timers::CANDIDACY).min(candidacy.latest_end);
                candidacy.ends_at = candidacy.ends_at.max(patience);
            }
            return;
        }
        // A group's first leader writes its id, and the disks that voted for it.
        let voters = log.voters();
        let first = match voters.group {
            Some(_) => Command::Noop,
            None => {
                let disks = voters
                    .ids
                    .iter()
                    .map(|&id| saved(id).filter(|_| log.is_empty()).or(voters.disk_of(id)));
                let founded_at = log.is_empty().then_some(step.unix_time);
                let drawn = GroupId::draw(step.rng, founded_at, voters.ids.len());
                let group = self.voter.hard_state.binding.group().or(Some(drawn));
                Command::Voters(VoterSet { disks: disks.collect(), group, ..voters.clone() }.into())
            }
        };
        let Candidacy { term, leased_until, .. } = *candidacy;
        self.role = Role::Leader(Box::new(LeaderState::new(step, log, term, first, leased_until)));
        self.won_term = term;
        self.voter.follow(term);
    }

    fn handle_status(&mut self, step: &mut Step, status: &VoterStatus) {
        self.seen_term = self.seen_term.max(status.term);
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
        match &mut self.role {
            // Voters that have answered are asked too, so that they go on waiting for the slower ones.
            Role::Candidate(candidacy) if step.now >= candidacy.resend_at => {
                candidacy.resend_at = step.after(timers::RESEND);
                let (Candidacy { term, last, .. }, released_term) =
                    (&*candidacy, self.voter.released_term);
                let request = Message::VoteRequest {
                    echo: step.echo(),
                    term: *term,
                    last: *last,
                    released_term,
                };
                step.send_each(self.voter.log.voters().ids.iter().copied(), &request);
            }
            Role::Leader(leader) => leader.settle(step, &mut self.voter),
            _ => {}
        }
        self.voter.note_counted(step.me.uuid);
    }

    pub fn deadline(&self, me: Uuid) -> Time {
        match &self.role {
            Role::Follower => Time::NEVER,
            Role::Candidate(candidacy) => candidacy.resend_at.min(candidacy.ends_at),
            Role::Leader(leader) => leader.deadline(me, &self.voter.log),
        }
    }
}
