//! An election with `voters = 'none'`: plain bully among all members.
//!
//! Each side of a partition gets a leader. When two leaders meet, the one with the higher term
//! stays, or the better one if the terms are equal.

use std::cmp::Reverse;
use std::time::Duration;

use super::message::{Leadership, Message, Priority, To};
use super::nomination::MAX_STOPS;
use super::step::Step;
use super::timers::{self, Timer};
use crate::Time;
use crate::base::member::Peer;
use crate::log::{Log, VoterSet};

#[derive(Clone, Debug)]
enum Role {
    Waiting,
    Bidding,
    Following { leader: Leadership, rank: u32, since: Time },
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
    pub log: Log,
    /// When a leader before this one has stopped, unless it is behind a partition.
    pub inherited_until: Time,
}

impl Voteless {
    pub fn new(step: &mut Step) -> Voteless {
        let deadline = step.after(timers::LISTENING) + step.jitter(timers::RESEND);
        Voteless {
            role: Role::Waiting,
            deadline,
            led_term: 0,
            abstains_until: Time::ZERO,
            stops: 0,
            log: Log::empty(VoterSet::default(), step.options.log_sizes),
            inherited_until: Time::ZERO,
        }
    }

    pub fn leader(&self, me: Peer) -> Option<Leadership> {
        match self.role {
            Role::Following { leader, .. } => Some(leader),
            Role::Leading { term, .. } => Some(Leadership { peer: me, term }),
            _ => None,
        }
    }

    pub fn lease_until(&self) -> Time {
        if let Role::Leading { lease_until, .. } = self.role { lease_until } else { Time::ZERO }
    }

    fn wait(&mut self, step: &mut Step, timer: Timer) {
        (self.role, self.deadline) =
            (Role::Waiting, step.after(timer) + step.jitter(timers::RESEND));
    }

    fn announce(&self, step: &mut Step, to: To) {
        if let Role::Leading { term, .. } = self.role {
            let (rank, valid_for) = (step.options.rank, step.options.lease);
            step.send(to, Message::VotelessCoordinator { rank, term, valid_for });
        }
    }

    pub fn resign(&mut self, step: &mut Step) {
        if let Role::Leading { term, .. } = self.role {
            step.send(To::Everyone, Message::VotelessRelease { term });
            self.abstains_until = step.after(timers::ABSTENTION);
            self.wait(step, timers::NONE);
        }
    }

    pub fn expire(&mut self, step: &mut Step) {
        match self.role {
            Role::Leading { lease_until, .. } if step.now >= lease_until => {
                self.wait(step, timers::LISTENING);
            }
            Role::Following { .. } if step.now >= self.deadline => self.wait(step, timers::NONE),
            _ => {}
        }
    }

    pub fn handle(&mut self, step: &mut Step, from: Peer, message: &Message) {
        let leader = self.leader(step.me);
        match *message {
            Message::VotelessElection { rank, term } => {
                self.led_term = self.led_term.max(term);
                if leader.is_some() {
                    self.announce(step, To::Peer(from));
                } else if step.is_willing && step.priority() < (rank, from.uuid) {
                    step.reply(from, Message::Stop);
                } else {
                    self.defer(step);
                }
            }
            Message::LeaderQuery(_) => self.announce(step, To::Peer(from)),
            Message::Stop if matches!(self.role, Role::Bidding) => self.defer(step),
            Message::VotelessCoordinator { rank, term, valid_for } if from.uuid != step.me.uuid => {
                self.handle_coordinator(step, Leadership { peer: from, term }, rank, valid_for);
            }
            Message::VotelessRelease { term }
                if leader == Some(Leadership { peer: from, term }) =>
            {
                self.wait(step, timers::NONE);
            }
            Message::TransferAccept { term }
                if leader == Some(Leadership { peer: step.me, term })
                    && step.options.preempt_after.is_some() =>
            {
                self.resign(step);
            }
            _ => {}
        }
    }

    fn defer(&mut self, step: &mut Step) {
        // Many bids of one round count as one stop.
        let is_new_round = self.deadline < step.after(timers::BULLY_DEFERRAL);
        if is_new_round && self.stops < MAX_STOPS {
            self.stops += 1;
            self.wait(step, timers::HOLD_OFF);
        }
    }

    fn handle_coordinator(
        &mut self,
        step: &mut Step,
        leader: Leadership,
        rank: u32,
        valid_for: Duration,
    ) {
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
            step.reply(leader.peer, Message::TransferAccept { term: leader.term });
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step) {
        if step.now < self.deadline {
            return;
        }
        let term = match self.role {
            Role::Following { .. } => return self.wait(step, timers::NONE),
            _ if !step.is_willing => return self.wait(step, timers::HOLD_OFF),
            Role::Waiting => {
                (self.role, self.deadline) = (Role::Bidding, step.after(timers::RESEND));
                let bid =
                    Message::VotelessElection { rank: step.options.rank, term: self.led_term };
                return step.send(To::Everyone, bid);
            }
            Role::Bidding => {
                (self.led_term, self.stops) = (self.led_term + 1, 0);
                self.log = Log::empty(VoterSet::default(), step.options.log_sizes);
                self.inherited_until = step.now + step.options.lease;
                self.led_term
            }
            Role::Leading { term, .. } => term,
        };
        (self.role, self.deadline) = (
            Role::Leading { term, lease_until: step.now + step.options.lease },
            step.after(timers::RENEWAL),
        );
        self.announce(step, To::Everyone);
    }
}
