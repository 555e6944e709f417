//! The state machine of a group's channels and maps: it follows the election, and dispatches messages
//! and results.

use std::collections::VecDeque;

use super::leader::Leader;
use super::message::Message;
use super::operation::{Operation, Outcome};
use super::subscribers::{LeaderCalls, Subscribers, WriteCaller};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::channel::Uploads;
use crate::election::{Election, To};
use crate::map::{self, Owner, Replies};
use crate::proposal::{Failure, IdleTimes};
use crate::session::{ParticipantId, Session, SessionTable};
use crate::transport::Io;
use crate::{Error, Time};

/// What this member knows of sessions.
#[derive(Clone, Copy)]
pub(crate) struct Sessions<'a> {
    pub me: ParticipantId,
    /// Its own, while that is valid.
    pub own: Option<Session>,
    /// Everybody's, if it leads.
    pub table: Option<&'a SessionTable>,
}

/// After any input, call [`Data::settle`] and then drain the outbox.
#[derive(Default)]
pub(crate) struct Data {
    pub(super) calls: LeaderCalls,
    pub(super) uploads: Uploads,
    pub(super) subscribers: Subscribers,
    leader: Option<Box<Leader>>,
    /// For its next term as the leader.
    idle_times: IdleTimes,
    /// Set for good by the first ephemeral put.
    pub needs_session: bool,
    pub outbox: Vec<(To, Message)>,
    /// Messages between this member and its own leader's side.
    loopback: VecDeque<Message>,
}

impl Data {
    /// The operations and queries that have not ended.
    pub fn pending(&self) -> usize {
        self.calls.proposer.len() + self.calls.reads.len()
    }

    /// The host's subscriptions and watches, and the other members' feeds that this one serves.
    pub fn readers(&self) -> (usize, usize) {
        (self.subscribers.len(), self.subscribers.readers.children())
    }

    /// Runs a leader's side exactly while this member has the lease.
    fn follow(&mut self, now: Time, election: &Election) -> Option<&mut Leader> {
        let has_lease = now < election.lease_until() || !Rule::ReadUnderLease.is_on();
        let term = election.own_term().filter(|_| has_lease && !election.is_voteless());
        if let Some(ended) = self.leader.take_if(|leader| Some(leader.term) != term) {
            self.idle_times = ended.sequencer.into_idle_times();
        }
        let term = term?;
        let new = || Box::new(Leader::new(term, std::mem::take(&mut self.idle_times)));
        Some(self.leader.get_or_insert_with(new))
    }

    pub fn handle(&mut self, io: &mut Io, election: &Election, from: Peer, message: Message) {
        let (now, readers) = (io.now, &mut self.subscribers.readers);
        match message {
            Message::Request(request) => {
                let leader = self.follow(now, election);
                if let Some(response) =
                    leader.and_then(|it| it.sequencer.handle(now, from, request))
                {
                    self.send(io, from, Message::Response(response));
                }
            }
            Message::Read(batch) => {
                let may_read = self.follow(now, election).is_some() && election.is_ready();
                if let Some(log) = election.log().filter(|_| may_read) {
                    let replies = map::answer(log, &batch.queries);
                    self.send(io, from, Message::Replies(Replies { nonce: batch.nonce, replies }));
                }
            }
            Message::Response(response) => self.calls.proposer.handle(now, response),
            Message::Replies(replies) => self.calls.reads.handle(replies),
            Message::Fetch(fetch) => readers.handle_fetch(io, election, from, fetch),
            Message::Fetched(id, fetched) => {
                readers.handle_fetched(io, election, from, id, fetched)
            }
        }
    }

    fn send(&mut self, io: &Io, to: Peer, message: Message) {
        match to.uuid == io.me().uuid {
            true => self.loopback.push_back(message),
            false => self.outbox.push((To::Peer(to), message)),
        }
    }

    /// Fires the timers that are due, and acts on what the election has committed.
    pub fn settle(&mut self, io: &mut Io, election: &mut Election, sessions: Sessions) {
        if election.is_voteless() {
            return self.fail_all(io, election, Error::no_storage);
        } else if election.is_superseded() {
            let error = || {
                Error::NoLeader(
                    "this member's group has met an older one, and serves no more".into(),
                )
            };
            return self.fail_all(io, election, error);
        }
        loop {
            while let Some(message) = self.loopback.pop_front() {
                self.handle(io, election, io.me(), message);
            }
            if let Some(leader) = self.follow(io.now, election) {
                leader.advance(io.now, election, sessions.table);
            }
            while let Some((to, response)) =
                self.leader.as_mut().and_then(|it| it.sequencer.poll(election))
            {
                self.send(io, to, Message::Response(response));
            }
            self.dispatch_results(io, election, None);
            self.subscribers.readers.advance(io, election);
            let has_work = self.subscribers.advance(&mut self.calls, &mut io.events);
            self.advance_calls(io, election, sessions);
            let LeaderCalls { proposer, reads } = &self.calls;
            if !has_work && self.loopback.len() + proposer.ended.len() + reads.ended.len() == 0 {
                break;
            }
        }
        let fetches = self.subscribers.readers.outbox.drain(..);
        self.outbox.extend(fetches.map(|(to, message)| (to, message.into())));
    }

    fn advance_calls(&mut self, io: &mut Io, election: &Election, sessions: Sessions) {
        let LeaderCalls { proposer, reads } = &mut self.calls;
        self.uploads.advance(io, election, |chunk, request, deadline| {
            proposer
                .propose(Operation::Chunk(chunk), WriteCaller::Upload(request), deadline)
                .map(drop)
        });
        proposer.advance(io, election, |operation| {
            let Operation::Ephemeral(write) = operation else { return true };
            let Some(session) = sessions.own else { return false };
            let owner = Some(Box::new(Owner::new(sessions.me, session)));
            *operation = Operation::Write(map::Write { owner, ..write.clone() });
            true
        });
        reads.advance(io, election);
        if proposer.outbox.len() + reads.outbox.len() > 0 {
            let leader = election.leader().expect("they send only to a leader").peer;
            let requests = std::mem::take(&mut proposer.outbox).into_iter().map(Message::Request);
            let queries = std::mem::take(&mut reads.outbox).into_iter().map(Message::Read);
            requests.chain(queries).for_each(|message| self.send(io, leader, message));
        }
    }

    /// Hands each result to whoever waits for it. `closed` makes the error of what was cut short.
    fn dispatch_results(
        &mut self,
        io: &mut Io,
        election: &Election,
        closed: Option<fn() -> Error>,
    ) {
        let timeout = |if_led, if_not| {
            let text = if election.leader().is_some() { if_led } else { if_not };
            closed.map_or(Error::Timeout(text), |closed| closed())
        };
        let error = |failure| match failure {
            Failure::NotApplied => timeout(
                "the leader did not take the write in time, so it was not applied",
                "the election has no leader, so the write was not applied",
            ),
            Failure::Unconfirmed if closed.is_some() => {
                Error::Unconfirmed("this member stopped waiting for the voters")
            }
            Failure::Unconfirmed => Error::Unconfirmed("no leader has confirmed it"),
        };
        while let Some((writer, outcome)) = self.calls.proposer.ended.pop_front() {
            match writer {
                WriteCaller::Host(request) => {
                    io.events
                        .requests
                        .complete(request, outcome.map_err(error).and_then(Outcome::into_answer));
                }
                WriteCaller::Subscription(id) => {
                    self.subscribers.handle_opened(
                        &mut self.calls,
                        &mut io.events,
                        id,
                        outcome.ok(),
                    );
                }
                WriteCaller::Upload(request) => {
                    let outcome = outcome.and_then(|outcome| match outcome {
                        Outcome::Chunk(outcome) => Ok(outcome),
                        _ => Err(Failure::Unconfirmed),
                    });
                    if let Some(result) =
                        self.uploads.handle_outcome((io.now, election), request, outcome)
                    {
                        io.events.requests.complete(request, result.map_err(error).flatten());
                    }
                }
            }
        }
        let unanswered = || timeout("the leader did not answer", "the election has no leader");
        self.dispatch_replies(&mut io.events, unanswered);
    }

    /// Ends all that the host waits for.
    pub fn fail_all(&mut self, io: &mut Io, election: &Election, error: fn() -> Error) {
        self.subscribers.fail_all(&mut self.calls, &mut io.events, error);
        self.fail_calls(io, election, error);
        self.leader = None;
    }

    fn fail_calls(&mut self, io: &mut Io, election: &Election, error: fn() -> Error) {
        self.dispatch_results(io, election, Some(error));
        self.calls.proposer.expire(Time::NEVER);
        self.calls.proposer.restart();
        self.calls.reads.expire(Time::NEVER);
        self.dispatch_results(io, election, Some(error));
        self.uploads.clear().for_each(|request| io.events.requests.complete(request, Err(error())));
    }

    /// A forked child must not go on under its parent's id. Its subscriptions and watches stay.
    pub fn disown(&mut self, io: &mut Io, election: &Election) {
        self.fail_calls(io, election, || Error::Closed("the process has forked"));
        (self.leader, self.outbox, self.loopback) = Default::default();
    }

    /// For an election that is about to close.
    pub fn quit(&mut self, io: &mut Io, election: &mut Election, me: ParticipantId) {
        if let Some(leader) = self.follow(io.now, election) {
            leader.quit(io.now, election, me);
        }
        self.fail_all(io, election, || Error::ElectionClosed);
    }

    pub fn deadline(&self) -> Time {
        let leader = self.leader.as_ref().map_or(Time::NEVER, |leader| leader.deadline());
        let calls = self.calls.proposer.deadline().min(self.calls.reads.deadline());
        calls.min(self.uploads.deadline()).min(self.subscribers.readers.deadline()).min(leader)
    }
}
