//! One election on one member: its inputs, its outputs and what it knows.

use std::collections::VecDeque;
use std::time::Duration;

use uuid::Uuid;

use super::consensus::{Consensus, Role};
use super::majority::Majority;
use super::message::{AdminRequest, Leadership, Message, To};
use super::options::{ElectionOptions, Voters, check_voters};
use super::replica::Replica;
use super::status::{self, Vacancy};
use super::step::{Context, Output, Step};
use super::storage::{DiskUse, Storage};
use super::timers;
use super::voteless::Voteless;
use crate::base::member::Peer;
use crate::log::{Binding, GroupId, Stored};
use crate::{Error, RequestId, Result, Time};

#[derive(Debug)]
pub(super) enum Mode {
    Majority(Box<Majority>),
    Voteless(Box<Voteless>),
}

/// One election on one member.
#[derive(Debug)]
pub(crate) struct Election {
    options: ElectionOptions,
    me: Peer,
    pub(super) mode: Mode,
    is_stalled: bool,
    /// Whether the host has said that this member must not lead.
    declines: bool,
    /// The term that this member resigned. It does not stand until a later one has had a leader.
    resigned: Option<u64>,
    out: VecDeque<Output>,
}

impl Election {
    /// Takes options that have been checked, and what the voter had saved.
    pub fn new(cx: &mut Context, options: ElectionOptions, stored: Option<Stored>) -> Election {
        let mut out = VecDeque::new();
        let step = &mut Step::new(cx, &options, true, &mut out);
        let mode = match &options.voters {
            Voters::List(ids) => Mode::Majority(Box::new(Majority::new(step, ids, stored))),
            Voters::Learn => Mode::Majority(Box::new(Majority::new(step, &[], None))),
            Voters::None => Mode::Voteless(Box::new(Voteless::new(step))),
        };
        Election {
            options,
            me: cx.me,
            mode,
            is_stalled: false,
            declines: false,
            resigned: None,
            out,
        }
    }

    pub fn options(&self) -> &ElectionOptions {
        &self.options
    }

    pub fn lease(&self) -> Duration {
        self.options.lease
    }

    /// The lease that sets the pace of repeats. A member's own may be much longer than the leader's.
    pub fn pace(&self) -> Duration {
        self.options.lease.min(timers::SLOWEST_PACE)
    }

    /// The first and the longest pause before a message that is unanswered is sent again.
    pub fn resend_intervals(&self) -> (Duration, Duration) {
        (timers::RESEND.of(self.pace()), timers::LONGEST_RESEND.of(self.pace()))
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    /// The leader as of the last input.
    pub fn leader(&self) -> Option<Leadership> {
        match &self.mode {
            Mode::Majority(majority) => majority.leader(self.me),
            Mode::Voteless(voteless) => voteless.leader(self.me),
        }
    }

    /// When this member's lease ends; [`Time::ZERO`] if it has none. Within a term it only rises.
    pub fn lease_until(&self) -> Time {
        match &self.mode {
            Mode::Majority(majority) => majority
                .consensus()
                .and_then(Consensus::leading)
                .map_or(Time::ZERO, |t| t.lease_until()),
            Mode::Voteless(voteless) => voteless.lease_until(),
        }
    }

    pub fn voters(&self) -> &[Uuid] {
        match &self.mode {
            Mode::Majority(majority) => &majority.voters().ids,
            Mode::Voteless(_) => &[],
        }
    }

    pub(super) fn binding(&self) -> Binding {
        let Mode::Majority(majority) = &self.mode else { return Binding::Unbound };
        majority.identity.binding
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
        matches!(&self.mode, Mode::Majority(majority) if majority.hint.knows_group)
            || self.group().is_some()
    }

    /// Whether this voter waits for [`Election::found`]: all its fellows are up and blank.
    pub fn is_first_start(&self) -> bool {
        matches!(&self.mode, Mode::Majority(majority) if majority.is_first_start(self.me.uuid))
    }

    /// Takes the news that no reachable member knows a group of this name.
    pub fn found(&mut self, cx: &mut Context) {
        self.run(cx, |mode, _| {
            if let Some(consensus) = mode.consensus_mut() {
                consensus.voter.may_found = true;
            }
        });
    }

    /// What is wrong with this member's disk, for the log.
    pub fn disk_trouble(&self, now: Time) -> Option<String> {
        let Mode::Majority(majority) = &self.mode else { return None };
        status::disk_trouble(majority, now, &self.options, false)
    }

    pub fn disk_use(&self) -> DiskUse {
        let Mode::Majority(majority) = &self.mode else { return Default::default() };
        let storage = majority.replica.as_ref().map(|replica| &replica.storage);
        storage.map(Storage::usage).unwrap_or_default()
    }

    /// Why there is no leader; `None` if there is one.
    pub fn vacancy(&self, now: Time) -> Option<(Vacancy, String)> {
        if self.leader().is_some() {
            return None;
        }
        let obstacle = match &self.mode {
            _ if self.is_stalled => Some((Vacancy::Other, "the host has stopped polling".into())),
            Mode::Majority(majority) => {
                status::obstacle(majority, self.me.uuid, now, &self.options)
            }
            Mode::Voteless(_) => None,
        };
        let text = match self.resigned {
            Some(_) => "this member has resigned, and no other has taken over",
            None if self.declines => "this member declines to lead, and no other has taken over",
            None => "an election is under way",
        };
        Some(obstacle.unwrap_or_else(|| (Vacancy::Other, text.into())))
    }

    pub fn own_term(&self) -> Option<u64> {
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
            if let Mode::Majority(majority) = mode
                && !majority.admit(step, from, &message)
            {
                return;
            }
            if matches!(message, Message::VotelessCoordinator { .. }) && mode.is_undecided() {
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
            if let Mode::Majority(majority) = mode
                && let Some(Replica { storage, consensus, .. }) = &mut majority.replica
            {
                storage.handle_saved(step, &mut consensus.voter, outcome);
            }
        });
    }

    /// A member has become reachable, so waiting for the next retry would waste time.
    pub fn greet(&mut self, cx: &mut Context, id: Uuid) {
        self.run(cx, |mode, step| {
            if let Mode::Majority(majority) = mode {
                majority.greet(step, id);
            }
        });
    }

    /// Tells a member that has just appeared that this one leads, if it does.
    pub fn advertise(&mut self, cx: &mut Context, to: Uuid) {
        self.run(cx, |mode, step| {
            if let Mode::Majority(majority) = mode {
                majority.advertise(step, To::Member(to));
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

    /// Sets this member's rank. Without one it hands over any lead, and campaigns no more.
    pub fn set_rank(&mut self, cx: &mut Context, rank: Option<u32>) {
        (self.options.rank, self.declines) = (rank.unwrap_or(self.options.rank), rank.is_none());
        self.run(cx, |mode, step| {
            if rank.is_none() {
                mode.resign(step)
            }
        });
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
        self.run(cx, |mode, step| match mode.consensus_mut() {
            _ if !is_stalled => {}
            Some(consensus) => consensus.role = Role::Follower,
            None => mode.resign(step),
        });
    }

    /// Asks the leader to change the voters or to hand over. Unless this fails, one [`Output::Completed`] follows.
    pub fn ask_leader(
        &mut self,
        cx: &mut Context,
        id: RequestId,
        request: AdminRequest,
        timeout: Duration,
    ) -> Result<()> {
        let (AdminRequest::Add(voter)
        | AdminRequest::Remove(voter)
        | AdminRequest::Transfer(voter)
        | AdminRequest::TransferFrom(voter)) = request;
        check_voters(&[voter])?;
        let Mode::Majority(majority) = &mut self.mode else {
            return Err(Error::invalid(
                "an election with voters = 'none' has no voters to change or to hand over to",
            ));
        };
        majority.requests.add(cx.now, id, request, timeout)
    }

    /// The calls to [`Election::ask_leader`] that have not ended.
    pub fn pending_changes(&self) -> Vec<RequestId> {
        let Mode::Majority(majority) = &self.mode else { return Vec::new() };
        majority.requests.ids().collect()
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.out.pop_front()
    }

    pub fn deadline(&self) -> Time {
        match &self.mode {
            Mode::Majority(majority) => majority.deadline(self.me.uuid),
            Mode::Voteless(voteless) => voteless.deadline,
        }
    }

    pub(super) fn run(&mut self, cx: &mut Context, input: impl FnOnce(&mut Mode, &mut Step)) {
        self.me = cx.me;
        let (mode, is_stalled, me) = (&mut self.mode, self.is_stalled, cx.me.uuid);
        let declines = self.declines;
        let (now, only_follows) = (cx.now, self.options.voters == Voters::Learn);
        let mut is_willing = |mode: &Mode| {
            self.resigned.take_if(|&mut term| mode.may_campaign_after(term, me, now));
            !is_stalled && !declines && !only_follows && self.resigned.is_none()
        };
        let step = &mut Step::new(cx, &self.options, is_willing(mode), &mut self.out);
        mode.expire(step);
        step.must_campaign =
            !is_stalled && matches!(mode, Mode::Majority(it) if it.blocks_election(step));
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
    pub(super) fn consensus_mut(&mut self) -> Option<&mut Consensus> {
        let Mode::Majority(majority) = self else { return None };
        majority.replica.as_mut().map(|replica| &mut replica.consensus)
    }

    /// Whether this member has yet to learn if there are voters, and has asked them for nothing.
    fn is_undecided(&self) -> bool {
        let Mode::Majority(majority) = self else { return false };
        majority.voters().ids.is_empty() && majority.requests.ids().next().is_none()
    }

    /// Whether another member has led since this one resigned `term`, or no other ever could.
    fn may_campaign_after(&self, term: u64, me: Uuid, now: Time) -> bool {
        match self {
            Mode::Majority(majority) => {
                majority.hint.led_term > term.max(majority.consensus().map_or(0, |it| it.won_term))
                    || majority.voters().ids == [me]
            }
            Mode::Voteless(voteless) => voteless.led_term > term || now >= voteless.abstains_until,
        }
    }

    fn expire(&mut self, step: &mut Step) {
        match self {
            Mode::Majority(majority) => majority.expire(step),
            Mode::Voteless(voteless) => voteless.expire(step),
        }
    }

    fn handle(&mut self, step: &mut Step, from: Peer, message: Message) {
        match self {
            _ if message.echo().is_some_and(|echo| !step.owns(echo)) => {}
            Mode::Majority(majority) => majority.handle(step, from, message),
            Mode::Voteless(voteless) => voteless.handle(step, from, &message),
        }
    }

    fn settle(&mut self, step: &mut Step) {
        match self {
            Mode::Majority(majority) => majority.settle(step),
            Mode::Voteless(voteless) => voteless.settle(step),
        }
    }

    fn resign(&mut self, step: &mut Step) {
        match self {
            Mode::Majority(majority) => {
                majority.replica.iter_mut().for_each(|replica| replica.resign(step))
            }
            Mode::Voteless(voteless) => voteless.resign(step),
        }
    }
}
