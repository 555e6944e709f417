//! An election with `voters = 'none'`: plain bully among all members.
//!
//! Each side of a partition gets a leader. When two leaders meet, the one with the higher term
//! stays, or the better one if the terms are equal.

use std::cmp::Reverse;
use std::time::Duration;

use super::Leader;
use super::message::{Message, Priority, To};
use super::nomination::MAX_STOPS;
use super::record::Record;
use super::step::Step;
use crate::Time;
use crate::base::member::Peer;

#[derive(Clone, Debug)]
enum Role {
    Waiting,
    Bidding,
    Following { leader: Leader, rank: u32, since: Time },
    Leading { term: u64, lease_until: Time },
}

#[derive(Clone, Debug)]
pub(super) struct Voteless {
    role: Role,
    /// When the role ends or, for a leader, when it announces itself again.
    pub deadline: Time,
    pub led_term: u64,
    /// Leaders on two sides of a partition may both resign, so neither abstains for ever.
    pub abstains_until: Time,
    stops: u8,
    /// What the leader has written in this term. It is never saved.
    pub record: Record,
}

impl Voteless {
    pub fn new(step: &mut Step) -> Voteless {
        // A sitting leader is heard within this time.
        let deadline = step.after(2) + step.jitter(20);
        Voteless {
            role: Role::Waiting,
            deadline,
            led_term: 0,
            abstains_until: Time::ZERO,
            stops: 0,
            record: Record::default(),
        }
    }

    pub fn leader(&self, me: Peer) -> Option<Leader> {
        match self.role {
            Role::Following { leader, .. } => Some(leader),
            Role::Leading { term, .. } => Some(Leader { peer: me, term }),
            _ => None,
        }
    }

    pub fn lease_until(&self) -> Time {
        if let Role::Leading { lease_until, .. } = self.role { lease_until } else { Time::ZERO }
    }

    fn wait(&mut self, step: &mut Step, span: Duration) {
        (self.role, self.deadline) = (Role::Waiting, step.now + span + step.jitter(20));
    }

    fn announce(&self, step: &mut Step, to: To) {
        if let Role::Leading { term, .. } = self.role {
            let (rank, valid_for) = (step.options.rank, step.options.lease);
            step.send(to, Message::Reign { rank, term, valid_for });
        }
    }

    pub fn resign(&mut self, step: &mut Step) {
        if let Role::Leading { term, .. } = self.role {
            step.send(To::Everyone, Message::Abdicate { term });
            self.abstains_until = step.now + step.options.lease * 2;
            self.wait(step, Duration::ZERO);
        }
    }

    pub fn expire(&mut self, step: &mut Step) {
        match self.role {
            Role::Leading { lease_until, .. } if step.now >= lease_until => {
                self.wait(step, step.options.lease / 2);
            }
            Role::Following { .. } if step.now >= self.deadline => self.wait(step, Duration::ZERO),
            _ => {}
        }
    }

    pub fn handle(&mut self, step: &mut Step, from: Peer, message: &Message) {
        let leader = self.leader(step.me);
        match *message {
            Message::Bid { rank, term } => {
                self.led_term = self.led_term.max(term);
                if leader.is_some() {
                    self.announce(step, To::Peer(from));
                } else if step.is_willing && step.priority() < (rank, from.uuid) {
                    step.reply(from, Message::Stop);
                } else {
                    self.give_way(step);
                }
            }
            Message::Seek(_) => self.announce(step, To::Peer(from)),
            Message::Stop if matches!(self.role, Role::Bidding) => self.give_way(step),
            Message::Reign { rank, term, valid_for } if from.uuid != step.me.uuid => {
                self.handle_reign(step, Leader { peer: from, term }, rank, valid_for);
            }
            Message::Abdicate { term } if leader == Some(Leader { peer: from, term }) => {
                self.wait(step, Duration::ZERO);
            }
            Message::Claim { term }
                if leader == Some(Leader { peer: step.me, term })
                    && step.options.preempt_after.is_some() =>
            {
                self.resign(step);
            }
            _ => {}
        }
    }

    fn give_way(&mut self, step: &mut Step) {
        // Many bids of one round count as one stop.
        let is_new_round = self.deadline < step.after(8);
        if is_new_round && self.stops < MAX_STOPS {
            self.stops += 1;
            self.wait(step, step.options.lease / 4);
        }
    }

    fn handle_reign(&mut self, step: &mut Step, leader: Leader, rank: u32, valid_for: Duration) {
        let priority: Priority = (rank, leader.peer.uuid);
        let (sitting, since) = match self.role {
            Role::Following { leader: old, since, .. } if old == leader => (None, since),
            Role::Following { leader: old, rank, .. } => {
                (Some((old.term, Reverse((rank, old.peer.uuid)))), step.now)
            }
            Role::Leading { term, .. } => (Some((term, Reverse(step.priority()))), step.now),
            _ => (None, step.now),
        };
        if sitting > Some((leader.term, Reverse(priority))) {
            return self.announce(step, To::Peer(leader.peer));
        }
        if matches!(self.role, Role::Leading { .. }) {
            self.resign(step);
        }
        (self.role, self.deadline) =
            (Role::Following { leader, rank, since }, step.now + valid_for);
        (self.led_term, self.stops) = (self.led_term.max(leader.term), 0);
        let has_waited = step.options.preempt_after.is_some_and(|span| step.now >= since + span);
        if has_waited && step.is_willing && step.priority() < priority {
            step.reply(leader.peer, Message::Claim { term: leader.term });
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if step.now < self.deadline {
            return;
        }
        let term = match self.role {
            Role::Following { .. } => return self.wait(step, Duration::ZERO),
            _ if !step.is_willing => return self.wait(step, step.options.lease / 4),
            Role::Waiting => {
                (self.role, self.deadline) = (Role::Bidding, step.after(20));
                let bid = Message::Bid { rank: step.options.rank, term: self.led_term };
                return step.send(To::Everyone, bid);
            }
            Role::Bidding => {
                (self.led_term, self.stops) = (self.led_term + 1, 0);
                self.record = Record::default();
                self.led_term
            }
            Role::Leading { term, .. } => term,
        };
        (self.role, self.deadline) =
            (Role::Leading { term, lease_until: step.after(1) }, step.after(4));
        self.announce(step, To::Everyone);
    }
}
