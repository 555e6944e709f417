//! The vote and the lease: all that keeps two members from leading at once.
//!
//! It is safe whenever [`Quorum::stand`] is called, and on however many members. Nomination only
//! chooses a good moment.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::message::{Message, Report};
use super::record::{MAX_TERM, Stamp};
use super::step::Step;
use super::tenure::{Petition, Tenure};
use super::transfer::part_after;
use super::voter::{Claim, Voter};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;

/// A candidate's request for a term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ballot {
    term: u64,
    stamp: Stamp,
    /// Until when each vote counts: for the voter's own lease, since one that loses its disk waits
    /// no longer before it learns the record and may vote again.
    votes: BTreeMap<Uuid, Time>,
    resend_at: Time,
    ends_at: Time,
}

impl Ballot {
    fn has_vote(&self, id: Uuid, now: Time) -> bool {
        self.votes.get(&id).is_some_and(|&until| now < until || !Rule::VoteExpires.is_on())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Idle,
    Standing(Ballot),
    Elected(Box<Tenure>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Quorum {
    pub voter: Voter,
    pub role: Role,
    /// The highest term that another voter has reported, or that this member has asked for.
    seen_term: u64,
}

impl Quorum {
    pub fn new(voter: Voter) -> Quorum {
        Quorum { voter, role: Role::Idle, seen_term: 0 }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.role, Role::Idle)
    }

    /// The tenure, once it holds a lease.
    pub fn leading(&self) -> Option<&Tenure> {
        match &self.role {
            Role::Elected(tenure) if tenure.leads() => Some(tenure),
            _ => None,
        }
    }

    pub fn is_eligible(&self, step: &Step) -> bool {
        self.voter.can_lead(step) && self.voter.record.roster.has(step.me.uuid)
    }

    /// Asks the voters for the next term.
    pub fn stand(&mut self, step: &mut Step) {
        let term = self.seen_term.max(self.voter.record.term) + 1;
        if self.is_idle() && self.is_eligible(step) && term < MAX_TERM {
            self.seen_term = term;
            self.role = Role::Standing(Ballot {
                term,
                stamp: self.voter.record.stamp,
                votes: BTreeMap::new(),
                resend_at: step.now,
                ends_at: step.after(1),
            });
        }
    }

    /// Stops leading. The voters stay bound until they get the `Release` that goes with the result.
    pub fn step_down(&mut self) -> Option<(u64, Vec<Uuid>)> {
        match std::mem::replace(&mut self.role, Role::Idle) {
            Role::Elected(tenure) => Some((tenure.term, tenure.audience(&self.voter.record))),
            _ => None,
        }
    }

    /// Stops leading and frees the voters.
    pub fn release(&mut self, step: &mut Step, successor: Option<Uuid>) {
        if let Some((term, voters)) = self.step_down() {
            step.send_each(voters, &Message::Release { term, successor });
        }
    }

    /// Ends a role that has run out or been overtaken. It comes before each message.
    pub fn expire(&mut self, now: Time) {
        let record = &self.voter.record;
        let is_over = match &self.role {
            Role::Idle => false,
            Role::Standing(ballot) => {
                now >= ballot.ends_at || record.term > ballot.term || record.stamp != ballot.stamp
            }
            Role::Elected(tenure) => now >= tenure.ends_at() || record.term > tenure.term,
        };
        if is_over {
            self.role = Role::Idle;
        }
    }

    /// Returns whether the message won this member's vote or lease.
    pub fn handle(&mut self, step: &mut Step, from: Peer, message: Message) -> bool {
        self.expire(step.now);
        match (message, &mut self.role) {
            (Message::Vote { receipt, term, stamp, freed }, _) => {
                self.voter.freed = self.voter.freed.max(freed);
                return self.voter.vote(step, from, receipt, Claim { term, stamp });
            }
            (Message::Renew { receipt, term, stamp, .. }, _) => {
                return self.voter.renew(step, from, receipt, Claim { term, stamp });
            }
            (Message::Release { term, .. }, _) => self.voter.freed = self.voter.freed.max(term),
            (Message::Poll(receipt), _) => self.voter.answer_poll(step, from, receipt),
            (Message::Report(report), _) => self.handle_report(step, from, &report),
            (Message::Fetch(cursor), _) => {
                step.reply(from, Message::Part(part_after(&self.voter.record, cursor)));
            }
            (Message::Part(part), _) => self.voter.receive(step, from, part),
            (Message::Voted { receipt, term, lease }, Role::Standing(ballot))
                if term == ballot.term && self.voter.record.roster.has(from.uuid) =>
            {
                let record = &mut self.voter.record;
                ballot.votes.insert(from.uuid, receipt.asked_at() + lease);
                let has_vote = |id| ballot.has_vote(id, step.now);
                if has_vote(step.me.uuid) && record.roster.agreed(has_vote) {
                    self.role = Role::Elected(Box::new(Tenure::new(step, record)));
                }
            }
            (Message::Grant(grant), Role::Elected(tenure)) => {
                tenure.handle_grant(step, &self.voter.record, from, &grant);
            }
            (Message::Change { id, edition, change }, Role::Elected(tenure)) => {
                tenure.handle_petition(step, Petition { from, id, change }, edition);
            }
            _ => {}
        }
        false
    }

    fn handle_report(&mut self, step: &mut Step, from: Peer, report: &Report) {
        self.seen_term = self.seen_term.max(report.term);
        self.voter.hear(step, from, report);
        match &mut self.role {
            Role::Standing(ballot) if report.term >= ballot.term => {
                // The vote may be split. The other answers get a moment, and no more.
                ballot.ends_at = ballot.ends_at.min(step.after(10));
            }
            Role::Elected(tenure) if report.term > tenure.term => {
                // That voter can never follow this term, so take a new one.
                self.release(step, Some(step.me.uuid));
            }
            _ => {}
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        self.expire(step.now);
        let (record, freed) = (&mut self.voter.record, self.voter.freed);
        match &mut self.role {
            Role::Standing(ballot) if step.now >= ballot.resend_at => {
                ballot.resend_at = step.after(20);
                let (receipt, term) = (step.receipt(), ballot.term);
                let vote = Message::Vote { receipt, term, stamp: ballot.stamp, freed };
                let now = step.now;
                let waiting = record.roster.ids.iter().filter(|&&id| !ballot.has_vote(id, now));
                step.send_each(waiting.copied(), &vote);
            }
            Role::Elected(tenure) => {
                tenure.count(step, record);
                tenure.renew_if_due(step, record);
            }
            _ => {}
        }
        self.voter.settle(step);
    }

    pub fn deadline(&self) -> Time {
        self.voter.deadline().min(match &self.role {
            Role::Idle => Time::NEVER,
            Role::Standing(ballot) => ballot.resend_at.min(ballot.ends_at),
            Role::Elected(tenure) => tenure.deadline(&self.voter.record),
        })
    }
}
