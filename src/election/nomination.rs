//! Chooses who asks for the next term, and when: of the live voters with the most up-to-date log,
//! the one with the lowest rank.
//!
//! Both algorithms end in Raft's pre-vote: a candidate raises the term only after a majority says
//! that it would vote for it. So one that cannot win disturbs no leader.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::consensus::{Consensus, is_quorum};
use super::message::{Message, RingElection, Standing, To, VoterStatus};
use super::options::Algorithm;
use super::step::Step;
use super::timers::{self, Timer};
use crate::Time;
use crate::base::backoff::Backoff;
use crate::base::member::Peer;
use crate::log::DiskId;

/// How often in a row a voter gives way to a better one that then fails to lead.
pub(super) const MAX_STOPS: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// Bully's ELECTION: to campaign, unless a better voter says stop.
    Bully,
    /// To campaign in any case.
    Campaign,
    /// To take over from this sitting leader.
    Preempt { leader: Peer, term: u64 },
}

#[derive(Clone, Debug)]
struct PreVote {
    purpose: Purpose,
    started_at: Time,
    resend_at: Time,
    /// Who has answered and, if it would vote for this member, with which disk.
    answers: BTreeMap<Uuid, Option<DiskId>>,
}

/// The ring algorithm's message, which this voter has passed on and has no acknowledgement for.
#[derive(Clone, Debug)]
struct Forwarded {
    round: RingElection,
    next: Uuid,
    skip_at: Time,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Nomination {
    /// Until then it defers to a better voter, unless a worse one calls an election.
    defer_until: Time,
    /// Until then the candidate that has this member's vote is left alone.
    hold_off_until: Time,
    /// Keeps the voters from all starting at once.
    jitter: Duration,
    stops: u8,
    /// Counts the ballots since this member last had a leader.
    ballots: Backoff,
    pre_vote: Option<PreVote>,
    forwarded: Option<Forwarded>,
    /// When it next has something to do.
    pub deadline: Time,
}

impl Nomination {
    pub fn new(step: &mut Step) -> Nomination {
        Nomination { jitter: step.jitter(timers::START_JITTER), ..Nomination::default() }
    }

    /// Starts no election for a while, since another member is about to lead.
    pub fn hold_off(&mut self, step: &mut Step, timer: Timer) {
        self.pre_vote.take_if(|pre_vote| !matches!(pre_vote.purpose, Purpose::Preempt { .. }));
        (self.hold_off_until, self.jitter) = (step.after(timer), step.jitter(timers::START_JITTER));
    }

    /// A leader has this member's lease.
    pub fn follow(&mut self, step: &mut Step) {
        self.hold_off(step, timers::HOLD_OFF);
        (self.stops, self.ballots) = (0, Backoff::default());
    }

    pub fn preempt(&mut self, step: &Step, leader: Peer, term: u64) {
        if self.pre_vote.is_none() {
            self.begin(step, Purpose::Preempt { leader, term });
        }
    }

    fn begin(&mut self, step: &Step, purpose: Purpose) {
        let answers = BTreeMap::new();
        self.pre_vote =
            Some(PreVote { purpose, started_at: step.now, resend_at: step.now, answers });
    }

    fn defer(&mut self, step: &mut Step, timer: Timer) {
        if self.stops < MAX_STOPS && step.now >= self.defer_until {
            self.stops += 1;
            (self.defer_until, self.jitter) =
                (step.after(timer), step.jitter(timers::START_JITTER));
        }
    }

    pub fn hear(&mut self, consensus: &Consensus, from: Uuid, status: &VoterStatus) {
        let log = &consensus.voter.log;
        if let Some(pre_vote) = &mut self.pre_vote
            && status.echo.asked_at() >= pre_vote.started_at
            && log.voters().has(from)
        {
            let supports = match pre_vote.purpose {
                Purpose::Preempt { .. } => true,
                _ => {
                    status.is_free
                        && status.last <= log.last()
                        && (status.may_found || !log.is_empty())
                }
            };
            pre_vote.answers.insert(from, supports.then_some(status.disk));
        }
    }

    pub fn handle(
        &mut self,
        step: &mut Step,
        consensus: &Consensus,
        from: Peer,
        message: &Message,
    ) {
        match *message {
            Message::Election { echo, standing } => {
                let is_better = own_standing(step, consensus).is_some_and(|own| own < standing);
                if is_better || !consensus.is_follower() {
                    step.reply(from, Message::Stop);
                    if self.stops == 0 {
                        // Take over, unless a still better voter is doing so.
                        (self.defer_until, self.jitter) = (Time::ZERO, Duration::ZERO);
                    }
                } else {
                    self.pre_vote.take_if(|pre_vote| pre_vote.purpose == Purpose::Bully);
                    self.defer(step, timers::BULLY_DEFERRAL);
                    consensus.voter.send_status(step, from, echo);
                }
            }
            Message::Stop
                if self
                    .pre_vote
                    .take_if(|pre_vote| pre_vote.purpose == Purpose::Bully)
                    .is_some() =>
            {
                self.defer(step, timers::BULLY_DEFERRAL);
            }
            Message::RingElection(ref round) => {
                step.reply(from, Message::RingAck);
                self.join(step, consensus, round.clone());
            }
            Message::RingAck => {
                drop(self.forwarded.take_if(|forwarded| forwarded.next == from.uuid))
            }
            Message::Nominate if self.pre_vote.is_none() && step.now >= self.hold_off_until => {
                self.begin(step, Purpose::Campaign);
            }
            _ => {}
        }
    }

    fn join(&mut self, step: &mut Step, consensus: &Consensus, mut round: RingElection) {
        let own = own_standing(step, consensus);
        round.best = round.best.into_iter().chain(own).min();
        round.visited.push(step.me.uuid);
        self.defer(step, timers::RING_DEFERRAL);
        self.pass(step, consensus, round);
    }

    fn pass(&mut self, step: &mut Step, consensus: &Consensus, round: RingElection) {
        let ids = consensus.voter.log.voters().ids.iter().filter(|id| !round.visited.contains(id));
        if let Some(&next) = ids.min_by_key(|&&id| (id < step.me.uuid, id)) {
            step.send(To::Member(next), Message::RingElection(round.clone()));
            self.forwarded = Some(Forwarded { round, next, skip_at: step.after(timers::RESEND) });
        } else if let Some((_, (_, best))) = round.best {
            step.send(To::Member(best), Message::Nominate);
        }
    }

    /// Does what is due, at the end of each step.
    pub fn settle(&mut self, step: &mut Step, consensus: &mut Consensus) {
        if let Some(mut forwarded) =
            self.forwarded.take_if(|forwarded| step.now >= forwarded.skip_at)
        {
            forwarded.round.visited.push(forwarded.next);
            self.pass(step, consensus, forwarded.round);
        }
        let own_deadline = if consensus.is_follower() && consensus.voter.is_eligible(step) {
            self.advance(step, consensus)
        } else {
            self.pre_vote = None;
            Time::NEVER
        };
        self.deadline =
            own_deadline.min(self.forwarded.as_ref().map_or(Time::NEVER, |r| r.skip_at));
    }

    fn start_at(&self, consensus: &Consensus) -> Time {
        consensus.voter.free_at().max(self.defer_until).max(self.hold_off_until) + self.jitter
    }

    fn advance(&mut self, step: &mut Step, consensus: &mut Consensus) -> Time {
        if self.pre_vote.is_none() && step.now >= self.start_at(consensus) {
            match step.options.algorithm {
                _ if self.stops == MAX_STOPS => self.begin(step, Purpose::Campaign),
                Algorithm::Bully => self.begin(step, Purpose::Bully),
                Algorithm::Ring => {
                    self.join(step, consensus, RingElection { best: None, visited: vec![] })
                }
            }
        }
        let Some(pre_vote) = &mut self.pre_vote else { return self.start_at(consensus) };
        let (voter, lease, me) = (&consensus.voter, step.options.lease, step.me.uuid);
        let voters = voter.log.voters();
        let is_free =
            matches!(pre_vote.purpose, Purpose::Preempt { .. }) || step.now >= voter.free_at();
        pre_vote.answers.insert(me, is_free.then_some(voter.hard_state.disk));
        let support = |id| *pre_vote.answers.get(&id)?;
        let has_majority = is_free && is_quorum(&voter.log, support);
        // A better voter gets this long to say stop.
        let may_be_stopped = pre_vote.purpose == Purpose::Bully
            && pre_vote.answers.len() < voters.ids.len()
            && step.now < pre_vote.started_at + timers::RESEND.of(lease);
        if has_majority && !may_be_stopped {
            match pre_vote.purpose {
                Purpose::Preempt { leader, term } => {
                    step.reply(leader, Message::TransferAccept { term })
                }
                _ => {
                    consensus.campaign(step);
                    self.ballots.attempts += 1;
                }
            }
        } else if step.now >= pre_vote.started_at + timers::PRE_VOTE.of(lease) {
            self.stops = 0;
        } else {
            if step.now >= pre_vote.resend_at {
                pre_vote.resend_at = step.after(timers::RESEND);
                let (echo, standing) = (step.echo(), (Reverse(voter.log.last()), step.priority()));
                let question = match pre_vote.purpose {
                    Purpose::Bully => Message::Election { echo, standing },
                    _ => Message::StatusRequest(echo),
                };
                let is_awaited = |&id: &Uuid| id != me && support(id).is_none();
                step.send_each(voters.ids.iter().copied().filter(is_awaited), &question);
            }
            return pre_vote.resend_at;
        }
        // Rivals that split a vote must not meet again, and ballots that keep failing back off.
        let pause =
            self.ballots.pause(timers::SPLIT_VOTE.of(lease), timers::LONGEST_BACKOFF.of(lease));
        (self.pre_vote, self.defer_until, self.jitter) =
            (None, step.now + pause, step.jitter(timers::SPLIT_VOTE_JITTER));
        self.start_at(consensus)
    }
}

fn own_standing(step: &Step, consensus: &Consensus) -> Option<Standing> {
    let voter = &consensus.voter;
    voter.is_eligible(step).then(|| (Reverse(voter.log.last()), step.priority()))
}
