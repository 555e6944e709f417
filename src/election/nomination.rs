//! Chooses who asks for the next term, and when: the live voter with the lowest priority.
//!
//! Both algorithms end in a poll, which changes nothing on the voters. So a candidate that cannot
//! reach a majority raises no term and disturbs no leader.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::Algorithm;
use super::message::{Circle, Message, Report, To};
use super::quorum::Quorum;
use super::step::Step;
use crate::Time;
use crate::base::member::Peer;

/// How often in a row a voter gives way to a better one that then fails to lead.
pub(super) const MAX_STOPS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Aim {
    /// To stand, unless a better voter says stop.
    Challenge,
    /// To stand.
    Stand,
    /// To take over from this sitting leader.
    Preempt { leader: Peer, term: u64 },
}

#[derive(Clone, Debug)]
struct Poll {
    aim: Aim,
    started_at: Time,
    resend_at: Time,
    /// Who has answered, and whether it would support the aim.
    answers: BTreeMap<Uuid, bool>,
}

/// A circle that this voter has passed on, and has no acknowledgement for.
#[derive(Clone, Debug)]
struct Relay {
    circle: Circle,
    next: Uuid,
    skip_at: Time,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Nomination {
    /// Until then another candidate has the floor, unless it is a worse one that asks.
    wait_until: Time,
    /// Until then the candidate that has this member's vote is left alone.
    hush_until: Time,
    /// Keeps the voters from all starting at once.
    jitter: Duration,
    stops: u8,
    poll: Option<Poll>,
    relay: Option<Relay>,
    /// When it next has something to do.
    pub deadline: Time,
}

impl Nomination {
    pub fn new(step: &mut Step) -> Nomination {
        Nomination { jitter: step.jitter(50), ..Nomination::default() }
    }

    /// Leaves the floor to another member for a while.
    pub fn hush(&mut self, step: &mut Step, fraction: u32) {
        self.poll.take_if(|poll| !matches!(poll.aim, Aim::Preempt { .. }));
        (self.hush_until, self.jitter) = (step.after(fraction), step.jitter(50));
    }

    /// A leader has this member's lease.
    pub fn follow(&mut self, step: &mut Step) {
        self.hush(step, 4);
        self.stops = 0;
    }

    pub fn preempt(&mut self, step: &Step, leader: Peer, term: u64) {
        if self.poll.is_none() {
            self.begin(step, Aim::Preempt { leader, term });
        }
    }

    fn begin(&mut self, step: &Step, aim: Aim) {
        let answers = BTreeMap::new();
        self.poll = Some(Poll { aim, started_at: step.now, resend_at: step.now, answers });
    }

    fn give_way(&mut self, step: &mut Step, fraction: u32) {
        if self.stops < MAX_STOPS && step.now >= self.wait_until {
            self.stops += 1;
            (self.wait_until, self.jitter) = (step.after(fraction), step.jitter(50));
        }
    }

    pub fn hear(&mut self, quorum: &Quorum, from: Uuid, report: &Report) {
        let record = &quorum.voter.record;
        if let Some(poll) = &mut self.poll
            && report.receipt.asked_at() >= poll.started_at
            && record.roster.has(from)
        {
            let supports = match poll.aim {
                Aim::Preempt { .. } => !report.is_blank,
                _ => report.is_free && report.stamp <= record.stamp,
            };
            poll.answers.insert(from, supports);
        }
    }

    pub fn handle(&mut self, step: &mut Step, quorum: &Quorum, from: Peer, message: &Message) {
        match *message {
            Message::Election { receipt, rank } => {
                let is_better = quorum.is_eligible(step) && step.priority() < (rank, from.uuid);
                if is_better || !quorum.is_idle() {
                    step.reply(from, Message::Stop);
                    if self.stops == 0 {
                        // Take over, unless a still better voter is doing so.
                        (self.wait_until, self.jitter) = (Time::ZERO, Duration::ZERO);
                    }
                } else {
                    self.poll.take_if(|poll| poll.aim == Aim::Challenge);
                    self.give_way(step, 8);
                    quorum.voter.report(step, from, receipt);
                }
            }
            Message::Stop if self.poll.take_if(|poll| poll.aim == Aim::Challenge).is_some() => {
                self.give_way(step, 8);
            }
            Message::Circle(ref circle) => {
                step.reply(from, Message::Passed);
                self.join(step, quorum, circle.clone());
            }
            Message::Passed => drop(self.relay.take_if(|relay| relay.next == from.uuid)),
            Message::Nominate if self.poll.is_none() && step.now >= self.hush_until => {
                self.begin(step, Aim::Stand);
            }
            _ => {}
        }
    }

    fn join(&mut self, step: &mut Step, quorum: &Quorum, mut circle: Circle) {
        let own = quorum.is_eligible(step).then(|| step.priority());
        circle.best = circle.best.into_iter().chain(own).min();
        circle.visited.push(step.me.uuid);
        self.give_way(step, 4);
        self.pass(step, quorum, circle);
    }

    fn pass(&mut self, step: &mut Step, quorum: &Quorum, circle: Circle) {
        let ids = quorum.voter.record.roster.ids.iter().filter(|id| !circle.visited.contains(id));
        if let Some(&next) = ids.min_by_key(|&&id| (id < step.me.uuid, id)) {
            step.send(To::Member(next), Message::Circle(circle.clone()));
            self.relay = Some(Relay { circle, next, skip_at: step.after(20) });
        } else if let Some((_, best)) = circle.best {
            step.send(To::Member(best), Message::Nominate);
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step, quorum: &mut Quorum) {
        if let Some(mut relay) = self.relay.take_if(|relay| step.now >= relay.skip_at) {
            relay.circle.visited.push(relay.next);
            self.pass(step, quorum, relay.circle);
        }
        let own_deadline = if quorum.is_idle() && quorum.is_eligible(step) {
            self.campaign(step, quorum)
        } else {
            self.poll = None;
            Time::NEVER
        };
        self.deadline = own_deadline.min(self.relay.as_ref().map_or(Time::NEVER, |r| r.skip_at));
    }

    fn start_at(&self, quorum: &Quorum) -> Time {
        quorum.voter.free_at().max(self.wait_until).max(self.hush_until) + self.jitter
    }

    fn campaign(&mut self, step: &mut Step, quorum: &mut Quorum) -> Time {
        if self.poll.is_none() && step.now >= self.start_at(quorum) {
            match step.options.algorithm {
                _ if self.stops == MAX_STOPS => self.begin(step, Aim::Stand),
                Algorithm::Bully => self.begin(step, Aim::Challenge),
                Algorithm::Ring => self.join(step, quorum, Circle { best: None, visited: vec![] }),
            }
        }
        let Some(poll) = &mut self.poll else { return self.start_at(quorum) };
        let (roster, lease) = (&quorum.voter.record.roster, step.options.lease);
        let me = step.me.uuid;
        let is_preempting = matches!(poll.aim, Aim::Preempt { .. });
        poll.answers.insert(me, is_preempting || step.now >= quorum.voter.free_at());
        // A voter that is still blank when the first term begins would not count for a lease.
        let needed =
            if quorum.voter.record.term == 0 { roster.ids.len() } else { roster.majority() };
        let has_majority = poll.answers[&me]
            && poll.answers.values().filter(|&&supports| supports).count() >= needed;
        // A better voter gets this long to say stop.
        let may_be_stopped = poll.aim == Aim::Challenge
            && poll.answers.len() < roster.ids.len()
            && step.now < poll.started_at + lease / 20;
        if has_majority && !may_be_stopped {
            match poll.aim {
                Aim::Preempt { leader, term } => step.reply(leader, Message::Claim { term }),
                _ => quorum.stand(step),
            }
        } else if step.now >= poll.started_at + lease / 2 {
            self.stops = 0;
        } else {
            if step.now >= poll.resend_at {
                poll.resend_at = step.after(20);
                let (receipt, rank) = (step.receipt(), step.options.rank);
                let question = match poll.aim {
                    Aim::Challenge => Message::Election { receipt, rank },
                    _ => Message::Poll(receipt),
                };
                let is_awaited = |&id: &Uuid| id != me && poll.answers.get(&id) != Some(&true);
                step.send_each(roster.ids.iter().copied().filter(is_awaited), &question);
            }
            return poll.resend_at;
        }
        // Rivals that split a vote must not meet again.
        (self.poll, self.wait_until, self.jitter) = (None, step.after(10), step.jitter(8));
        self.start_at(quorum)
    }
}
