//! Leader election: at most one leader at a time, and terms that never repeat.
//!
//! [`nomination`] picks the voter that should lead, and [`quorum`] gets it a term and a lease from
//! a majority. The voters also keep a small replicated map for the layers above.

mod group_id;
mod identity;
mod learner;
#[cfg_attr(not(test), allow(dead_code, reason = "only the ring uses it"))]
mod map;
mod message;
mod nomination;
mod options;
mod petitions;
mod quorum;
mod record;
#[cfg(test)]
pub(crate) mod sim;
mod status;
mod step;
mod tenure;
#[cfg(test)]
mod tests;
mod transfer;
mod voted;
mod voteless;
mod voter;
mod watch;

use std::collections::VecDeque;
use std::time::Duration;

use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::group_id::Binding;
pub(crate) use self::group_id::GroupId;
pub(crate) use self::message::{Message, To};
pub use self::options::{Algorithm, ElectionOptions, Voters};
pub(crate) use self::options::{check_name, check_voters, record_path};
pub(crate) use self::petitions::Failure;
use self::quorum::{Quorum, Role};
pub(crate) use self::record::{Owner, Record};
use self::step::Step;
use self::voted::Voted;
use self::voteless::Voteless;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::{Error, Result};

/// How long to wait for `lease` to pass on another clock, which may be 1% slower.
pub(crate) fn with_drift(lease: Duration) -> Duration {
    if Rule::AllowForDrift.is_on() { lease + lease / 100 } else { lease }
}

/// What comes with each input.
pub(crate) struct Context<'a> {
    pub now: Time,
    /// The wall clock, which only tells which of two groups is the older.
    pub unix_time: Duration,
    pub me: Peer,
    pub rng: &'a mut StdRng,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Leader {
    pub peer: Peer,
    pub term: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum VoterChange {
    Add(Uuid),
    Remove(Uuid),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Send(To, Message),
    /// Must be answered with [`Election::handle_saved`]. No other follows until it is.
    Save(Record),
    /// A line for the log, which an operator should act on.
    Warning(String),
    /// The end of a call to [`Election::change_voters`].
    Changed {
        id: u64,
        result: Result<(), Failure>,
    },
}

#[derive(Clone, Debug)]
enum Mode {
    Voted(Box<Voted>),
    Voteless(Box<Voteless>),
}

/// One election on one member.
#[derive(Clone, Debug)]
pub(crate) struct Election {
    options: ElectionOptions,
    me: Peer,
    mode: Mode,
    is_stalled: bool,
    /// The term that this member resigned. It does not stand until a later one has had a leader.
    resigned: Option<u64>,
    out: VecDeque<Output>,
}

impl Election {
    /// Takes options that have been checked, and the record if one was saved.
    pub fn new(cx: &mut Context, options: ElectionOptions, record: Option<Record>) -> Election {
        let mut out = VecDeque::new();
        let step = &mut Step::new(cx, &options, true, &mut out);
        let mode = match &options.voters {
            Voters::List(ids) => Mode::Voted(Box::new(Voted::new(step, ids, record))),
            Voters::Learn => Mode::Voted(Box::new(Voted::new(step, &[], None))),
            Voters::None => Mode::Voteless(Box::new(Voteless::new(step))),
        };
        Election { options, me: cx.me, mode, is_stalled: false, resigned: None, out }
    }

    pub fn options(&self) -> &ElectionOptions {
        &self.options
    }

    pub fn lease(&self) -> Duration {
        self.options.lease
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    /// The leader as of the last input.
    pub fn leader(&self) -> Option<Leader> {
        match &self.mode {
            Mode::Voted(voted) => voted.leader(self.me),
            Mode::Voteless(voteless) => voteless.leader(self.me),
        }
    }

    /// When this member's lease ends; [`Time::ZERO`] if it has none. Within a term it only rises.
    pub fn lease_until(&self) -> Time {
        match &self.mode {
            Mode::Voted(voted) => {
                voted.quorum().and_then(Quorum::leading).map_or(Time::ZERO, |t| t.lease_until())
            }
            Mode::Voteless(voteless) => voteless.lease_until(),
        }
    }

    pub fn voters(&self) -> &[Uuid] {
        match &self.mode {
            Mode::Voted(voted) => &voted.roster().ids,
            Mode::Voteless(_) => &[],
        }
    }

    fn binding(&self) -> Binding {
        let Mode::Voted(voted) = &self.mode else { return Binding::Unbound };
        voted.identity.binding
    }

    /// The id that goes with each message of this member's.
    pub fn group(&self) -> Option<GroupId> {
        self.binding().group()
    }

    /// Whether this member's group has met an older one, and serves no more.
    pub fn is_superseded(&self) -> bool {
        self.binding().is_superseded()
    }

    /// Whether this member knows that a group of this name has been founded.
    pub fn knows_group(&self) -> bool {
        matches!(&self.mode, Mode::Voted(voted) if voted.watch.led_term > 0)
            || self.group().is_some()
    }

    /// Whether this voter waits for [`Election::found`]: all its fellows are up and blank.
    pub fn is_first_start(&self) -> bool {
        let Mode::Voted(voted) = &self.mode else { return false };
        voted.quorum().is_some_and(|quorum| quorum.voter.is_first_start(self.me.uuid))
    }

    /// Takes the news that no reachable member knows a group of this name.
    pub fn found(&mut self, cx: &mut Context) {
        self.run(cx, |mode, step| {
            if let Some(quorum) = mode.quorum_mut() {
                quorum.voter.found(step.me.uuid);
            }
        });
    }

    /// Why this member cannot save its record, if it cannot.
    pub fn save_failure(&self) -> Option<&str> {
        let Mode::Voted(voted) = &self.mode else { return None };
        voted.quorum()?.voter.failure()
    }

    /// Why there is no leader; `None` if there is one.
    pub fn vacancy(&self, now: Time) -> Option<String> {
        if self.leader().is_some() {
            return None;
        }
        let obstacle = match &self.mode {
            _ if self.is_stalled => Some("the host has stopped polling".into()),
            Mode::Voted(voted) => status::obstacle(voted, self.me.uuid, now, self.lease()),
            Mode::Voteless(_) => None,
        };
        Some(obstacle.unwrap_or_else(|| match self.resigned {
            Some(_) => "this member has resigned, and no other has taken over".into(),
            None => "an election is under way".into(),
        }))
    }

    fn own_term(&self) -> Option<u64> {
        self.leader().filter(|leader| leader.peer == self.me).map(|leader| leader.term)
    }

    /// `from` is the sender, and the group that it is bound to.
    pub fn handle_message(
        &mut self,
        cx: &mut Context,
        from: (Peer, Option<GroupId>),
        message: Message,
    ) {
        self.run(cx, |mode, step| {
            if let Mode::Voted(voted) = mode
                && !voted.admit(step, from, &message)
            {
                return;
            }
            if matches!(message, Message::Reign { .. }) && mode.is_undecided() {
                *mode = Mode::Voteless(Box::new(Voteless::new(step)));
            }
            mode.handle(step, from.0, message);
        });
    }

    pub fn handle_timeout(&mut self, cx: &mut Context) {
        self.run(cx, |_, _| {});
    }

    pub fn handle_saved(&mut self, cx: &mut Context, outcome: Result<(), String>) {
        self.run(cx, |mode, step| {
            if let Some(quorum) = mode.quorum_mut() {
                quorum.voter.handle_saved(step, outcome);
            }
        });
    }

    /// A member has become reachable, so waiting for the next retry would waste time.
    pub fn greet(&mut self, cx: &mut Context, id: Uuid) {
        self.run(cx, |mode, step| {
            if let Mode::Voted(voted) = mode {
                voted.greet(step, id);
            }
        });
    }

    /// Tells a member that has just appeared that this one leads, if it does.
    pub fn advertise(&mut self, cx: &mut Context, to: Uuid) {
        self.run(cx, |mode, step| {
            if let Mode::Voted(voted) = mode {
                voted.advertise(step, To::Member(to));
            }
        });
    }

    /// Hands the lead over, and abstains until another member has led.
    pub fn resign(&mut self, cx: &mut Context) -> Result<()> {
        let term = self.own_term().filter(|_| cx.now < self.lease_until());
        let term = term.ok_or(Error::NotLeader)?;
        if self.voters().len() == 1 {
            return Err(Error::invalid("the only voter cannot resign: nobody could take over"));
        }
        self.resigned = Some(term);
        self.run(cx, Mode::resign);
        Ok(())
    }

    /// Hands over any lead, before the election is dropped.
    pub fn close(&mut self, cx: &mut Context) {
        self.resigned = Some(u64::MAX);
        self.run(cx, Mode::resign);
    }

    /// A stalled member does not lead or stand. It leaves its lease to run out, since the host may
    /// have hung in the middle of work that it began as the leader.
    pub fn set_stalled(&mut self, cx: &mut Context, is_stalled: bool) {
        self.is_stalled = is_stalled;
        self.run(cx, |mode, step| match mode.quorum_mut() {
            _ if !is_stalled => {}
            Some(quorum) => quorum.role = Role::Idle,
            None => mode.resign(step),
        });
    }

    /// Asks the leader for a change. Unless this fails, one [`Output::Changed`] follows.
    pub fn change_voters(
        &mut self,
        cx: &mut Context,
        id: u64,
        change: VoterChange,
        timeout: Duration,
    ) -> Result<()> {
        let (VoterChange::Add(voter) | VoterChange::Remove(voter)) = change;
        check_voters(&[voter])?;
        let Mode::Voted(voted) = &mut self.mode else {
            return Err(Error::invalid("an election with voters = 'none' has no voters to change"));
        };
        voted.petitions.add(cx.now, id, change, timeout)
    }

    /// The calls to [`Election::change_voters`] that have not ended.
    pub fn pending_changes(&self) -> Vec<u64> {
        let Mode::Voted(voted) = &self.mode else { return Vec::new() };
        voted.petitions.ids().collect()
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.out.pop_front()
    }

    pub fn deadline(&self) -> Time {
        match &self.mode {
            Mode::Voted(voted) => voted.deadline(),
            Mode::Voteless(voteless) => voteless.deadline,
        }
    }

    fn run(&mut self, cx: &mut Context, input: impl FnOnce(&mut Mode, &mut Step)) {
        self.me = cx.me;
        let (mode, is_stalled, me) = (&mut self.mode, self.is_stalled, cx.me.uuid);
        let (now, only_follows) = (cx.now, self.options.voters == Voters::Learn);
        let mut is_willing = |mode: &Mode| {
            self.resigned.take_if(|&mut term| mode.may_stand_after(term, me, now));
            !is_stalled && !only_follows && self.resigned.is_none()
        };
        let step = &mut Step::new(cx, &self.options, is_willing(mode), &mut self.out);
        mode.expire(step);
        input(mode, step);
        step.is_willing = is_willing(mode);
        mode.settle(step);
        while let Some(message) = step.local.pop_front() {
            mode.handle(step, step.me, message);
            mode.settle(step);
        }
    }
}

impl Mode {
    fn quorum_mut(&mut self) -> Option<&mut Quorum> {
        let Mode::Voted(voted) = self else { return None };
        voted.elector.as_mut().map(|elector| &mut elector.quorum)
    }

    /// Whether this member has yet to learn if there are voters, and has asked them for nothing.
    fn is_undecided(&self) -> bool {
        let Mode::Voted(voted) = self else { return false };
        voted.roster().ids.is_empty() && voted.petitions.ids().next().is_none()
    }

    /// Whether another member has led since this one resigned `term`, or no other ever could.
    fn may_stand_after(&self, term: u64, me: Uuid, now: Time) -> bool {
        match self {
            Mode::Voted(voted) => voted.watch.led_term > term || voted.roster().ids == [me],
            Mode::Voteless(voteless) => voteless.led_term > term || now >= voteless.abstains_until,
        }
    }

    fn expire(&mut self, step: &mut Step) {
        match self {
            Mode::Voted(voted) => voted.expire(step.now),
            Mode::Voteless(voteless) => voteless.expire(step),
        }
    }

    fn handle(&mut self, step: &mut Step, from: Peer, message: Message) {
        match self {
            _ if message.receipt().is_some_and(|receipt| !step.owns(receipt)) => {}
            Mode::Voted(voted) => voted.handle(step, from, message),
            Mode::Voteless(voteless) => voteless.handle(step, from, &message),
        }
    }

    fn settle(&mut self, step: &mut Step) {
        match self {
            Mode::Voted(voted) => voted.settle(step),
            Mode::Voteless(voteless) => voteless.settle(step),
        }
    }

    fn resign(&mut self, step: &mut Step) {
        match self {
            Mode::Voted(voted) => voted.resign(step),
            Mode::Voteless(voteless) => voteless.resign(step),
        }
    }
}
