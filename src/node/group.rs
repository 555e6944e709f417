//! One election of a node, with its rings, channels and maps. It carries their messages, and tells the host their news.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hashlink::LruCache;
use rand::RngExt;

use super::forwarding::{DATA, ELECTION, Forwarding, RING};
use super::founding::{Founding, Verdict};
use super::recipients::Recipients;
use super::ring_events;
use crate::base::event_queue::Topic;
use crate::base::member::Peer;
use crate::base::ring::ElectionId;
use crate::data::{Data, Sessions};
use crate::election::{Context, Election, Failure, GroupId, Leadership, Message, Output, To};
use crate::link::Link;
use crate::log::{Save, Stored};
use crate::ring::{Outcome, Rings, packet};
use crate::swim::{Swim, Table};
use crate::transport::Io;
use crate::{Answer, Error, Event, Leader, Member, Status, Time, Vacancy};

/// An election takes about a lease, so the lack of a leader is logged only after this many.
const LEASES_WITHOUT_LEADER: u32 = 2;

/// Beyond this many, a repeated question may draw a second copy of a long answer.
const MAX_LONG_ANSWERS: usize = 1024;

/// When this node's lease ends, readable from any thread without a lock.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseCell(Arc<AtomicU64>);

impl LeaseCell {
    #[inline]
    pub fn until(&self) -> Time {
        Time::from_nanos(self.0.load(Ordering::SeqCst))
    }

    pub(super) fn set(&self, until: Time) {
        self.0.store(until.as_nanos(), Ordering::SeqCst);
    }
}

pub(crate) struct Group {
    id: ElectionId,
    pub election: Election,
    /// A leader serves even the rings that it has not joined, so every group has them.
    pub rings: Rings,
    pub data: Data,
    /// The questions whose long answers the link still repeats, and until when.
    long_answers: LruCache<u64, Time>,
    pub lease: LeaseCell,
    /// Present while this voter is about to found a group, or has been told not to.
    pub(super) founding: Option<Founding>,
    /// What the driver should do to the disk next.
    pub unsaved: Option<Save>,
    recipients: Recipients,
    pub(super) forwarding: Forwarding,
    /// The leader that the host was last told of, and how many it has been told of.
    pub told: Option<Leadership>,
    pub leaders_seen: u64,
    logged_trouble: Option<String>,
    /// When the lack of a leader is worth a line in the log.
    explain_at: Time,
}

pub(crate) fn context(io: &mut Io) -> Context<'_> {
    let unix_time = io.unix_origin + (io.now - Time::ZERO);
    Context { now: io.now, unix_time, me: io.me(), rng: &mut io.rng }
}

impl Group {
    pub fn new(io: &mut Io, id: ElectionId, election: Election) -> Group {
        Group {
            id,
            rings: Rings::new(io.me(), io.rng.random(), &election),
            // A voter that restarts first waits out a lease.
            explain_at: io.now + election.lease() * (LEASES_WITHOUT_LEADER + 1),
            election,
            data: Data::default(),
            long_answers: LruCache::new(MAX_LONG_ANSWERS),
            lease: LeaseCell::default(),
            founding: None,
            unsaved: None,
            recipients: Recipients::default(),
            forwarding: Forwarding::default(),
            told: None,
            leaders_seen: 0,
            logged_trouble: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.election.options().name
    }

    /// Starts the election afresh, as a new run of the node.
    pub fn restart(&mut self, io: &mut Io, stored: Option<Stored>) {
        self.fail_conf_changes(io);
        self.founding = None;
        self.election = Election::new(&mut context(io), self.election.options().clone(), stored);
    }

    /// Leaves the rings and ends the session, before the election closes.
    pub fn leave(&mut self, io: &mut Io, link: &mut Link, table: &Table) {
        self.data.quit(io, &mut self.election, self.rings.participant());
        self.rings.quit(io.now, &mut self.election);
        self.drain_rings(io, link, table);
    }

    /// Ends what the host still expects of a group that is dropped.
    pub fn discard(self, io: &mut Io) {
        self.lease.set(Time::ZERO);
        self.fail_conf_changes(io);
        io.events.withdraw(|event| match event {
            Event::Ring { ring, .. } => ring.is_in(self.id),
            Event::Leader { election, .. } | Event::Applicant { election, .. } => {
                election == self.name()
            }
            _ => false,
        });
    }

    fn fail_conf_changes(&self, io: &mut Io) {
        for id in self.election.pending_changes() {
            io.events.requests.complete(id, Err(Error::ElectionClosed));
        }
    }

    pub fn handle_message(
        &mut self,
        io: &mut Io,
        swim: &Swim,
        (from, group): (Peer, Option<GroupId>),
        message: Message,
    ) {
        match (&mut self.founding, &message) {
            (Some(founding), &Message::GroupAnswer { exists: false, natives }) => {
                founding.note_no_group(swim, from.uuid, natives);
            }
            (Some(founding), Message::GroupAnswer { .. }) => founding.note_group(from.uuid),
            (Some(founding), _) if group.is_some() => founding.note_group(from.uuid),
            _ => {}
        }
        self.election.handle_message(&mut context(io), (from, group), message);
        if self.election.voters().contains(&from.uuid) {
            self.recipients.remember(self.election.voters(), from.uuid, from.addr);
        }
    }

    pub fn deadline(&self) -> Time {
        let founding = self.founding.as_ref().map_or(Time::NEVER, Founding::deadline);
        let data = self.data.deadline();
        self.election.deadline().min(self.rings.deadline()).min(data).min(founding)
    }

    /// Carries out what the election and the rings want. It follows every input and command.
    pub fn flush(&mut self, io: &mut Io, link: &mut Link, swim: &mut Swim, is_silent: bool) {
        self.advance_founding(io, link, swim, is_silent);
        let table = swim.table();
        if self.election.is_stalled() != is_silent {
            self.election.set_stalled(&mut context(io), is_silent);
        }
        for voter in self.recipients.take_reached(table) {
            self.election.greet(&mut context(io), voter);
        }
        // First, so that `is_leader` is false before any voter is released.
        self.tell_host(io, table);
        while let Some(output) = self.election.poll_output() {
            match output {
                Output::Send(..) if is_silent => {}
                Output::Send(to, message) => self.send(io, link, table, to, &message),
                Output::Save(save) => self.unsaved = Some(save),
                Output::Warning(text) => self.log(io, Topic::Trouble, text),
                Output::Completed { id, result } => {
                    let result = result.map_err(|failure| match failure {
                        Failure::Refused(cause) => Error::invalid(cause),
                        Failure::TimedOut(cause) => Error::ChangeUnconfirmed(cause),
                    });
                    io.events.requests.complete(id, result.map(|()| Answer::Done));
                }
            }
        }
        self.rings.keeps_session = self.data.needs_session;
        self.flush_rings(io, link, table);
        self.flush_data(io, link, table, is_silent);
    }

    fn flush_data(&mut self, io: &mut Io, link: &mut Link, table: &Table, is_silent: bool) {
        let Group { rings, data, election, .. } = self;
        let sessions = Sessions {
            me: rings.participant(),
            own: rings.session(io.now),
            table: rings.session_table(),
        };
        data.settle(io, election, sessions);
        for (to, message) in std::mem::take(&mut data.outbox).into_iter().filter(|_| !is_silent) {
            let is_on_its_way =
                |nonce| self.long_answers.peek(&nonce).is_some_and(|&until| io.now < until);
            if message.answered().is_some_and(is_on_its_way) {
                continue;
            }
            let bytes = message.encode(&self.election);
            if let Some(nonce) = message.answered().filter(|_| bytes.len() > io.message_room()) {
                self.long_answers.insert(nonce, io.now + self.election.pace());
            }
            for to in self.recipients.find(io, table, self.election.voters(), to) {
                self.forwarding.send(io, link, &self.election, to.into(), DATA, &bytes);
            }
        }
    }

    /// Fires the rings' timers, and carries out what they want.
    pub fn flush_rings(&mut self, io: &mut Io, link: &mut Link, table: &Table) {
        if self.rings.me().0 != io.me() {
            self.rings.move_to(io.now, io.me());
        }
        self.rings.settle(io.now, &mut self.election);
        self.drain_rings(io, link, table);
    }

    fn drain_rings(&mut self, io: &mut Io, link: &mut Link, table: &Table) {
        let Group { election, rings, forwarding, .. } = self;
        #[cfg(test)]
        rings.probe(election);
        if election.is_stalled() {
            rings.outbox().clear();
        }
        packet::pack(election, rings.me().1, rings.outbox(), |to, bytes| {
            // Every client in a ring has a path to the leader, which renews its lease.
            if let Some(leader) = election.leader() {
                io.transport.note_proxy(io.now, to.addr, leader.peer.addr);
            }
            forwarding.send(io, link, election, to.into(), RING, &bytes);
        });
        while let Some(outcome) = rings.poll() {
            match outcome {
                Outcome::Done(request, result) => io.events.requests.complete(request, result),
                Outcome::Applicant(peer) => {
                    ring_events::ask_host(io, &election.options().name, entry_of(peer, table));
                }
                Outcome::News(ring, name, news) => ring_events::tell_host(io, ring, &name, news),
                Outcome::Forgotten(ring) => ring_events::withdraw(io, ring),
            }
        }
    }

    fn advance_founding(&mut self, io: &mut Io, link: &mut Link, swim: &mut Swim, is_silent: bool) {
        if is_silent || !self.election.is_first_start() {
            self.founding.take_if(|founding| !founding.is_refused() || self.election.knows_group());
            return;
        }
        let founding = self.founding.get_or_insert_default();
        if io.now < founding.deadline() {
            return;
        }
        match founding.run_round(io.now, swim, &self.election) {
            Verdict::Found => {
                self.founding = None;
                self.election.found(&mut context(io));
            }
            Verdict::Ask(members) => {
                for id in members {
                    self.send(io, link, swim.table(), To::Member(id), &Message::GroupQuery);
                }
            }
        }
    }

    /// Why there is no leader; `None` if there is one.
    pub fn vacancy(&self, now: Time) -> Option<(Vacancy, String)> {
        let founding = self.founding.as_ref().and_then(Founding::obstacle);
        self.election
            .vacancy(now)
            .map(|reason| founding.map_or(reason, |text| (Vacancy::Other, text)))
    }

    fn send(&mut self, io: &mut Io, link: &mut Link, table: &Table, to: To, message: &Message) {
        let targets = self.recipients.find(io, table, self.election.voters(), to);
        let (bytes, me) = (message.encode(self.name(), self.election.group()), io.me().uuid);
        for to in targets.into_iter().filter(|&(uuid, _)| uuid != me) {
            let is_query = matches!(message, Message::LeaderQuery(_));
            if message.may_be_forwarded()
                && (!is_query || self.forwarding.note_query(&self.election, to.0))
            {
                self.forwarding.send(io, link, &self.election, to.into(), ELECTION, &bytes);
            } else {
                link.send_best_effort(io, to.into(), ELECTION, &bytes, self.election.lease());
            }
        }
    }

    fn log(&self, io: &mut Io, topic: Topic, text: impl std::fmt::Display) {
        io.log(topic, format_args!("election {}: {text}", self.name()));
    }

    /// Publishes the lease, and any change of leader.
    fn tell_host(&mut self, io: &mut Io, table: &Table) {
        self.lease.set(self.election.lease_until());
        let (new, me) = (self.election.leader(), io.me().uuid);
        let old = std::mem::replace(&mut self.told, new);
        let identity = |leader: Leadership| (leader.peer.uuid, leader.term);
        if old.map(identity) == new.map(identity) {
            return;
        }
        let (election, leader) = (self.name().into(), new.map(|leader| describe(leader, table)));
        io.events.replace(
            Event::Leader { election, leader },
            |old| matches!(old, Event::Leader { election, .. } if election == self.name()),
        );
        if let Some((_, term)) = old.map(identity).filter(|&(uuid, _)| uuid == me) {
            self.log(io, Topic::Change, format_args!("this member's term {term} is over"));
        }
        if let Some((uuid, term)) = new.map(identity) {
            let line = format_args!("election {}: {uuid} leads in term {term}", self.name());
            io.events.log_event(io.now, Topic::Change, line);
            self.leaders_seen += 1;
        }
        self.explain_at = io.now + self.election.lease() * LEASES_WITHOUT_LEADER;
    }

    /// Logs what an operator should act on, once.
    pub fn log_trouble(&mut self, io: &mut Io, table: &Table) {
        // A leader that was lost just now starts the time that an election may take.
        self.tell_host(io, table);
        let trouble = match self.election.disk_trouble(io.now) {
            Some(trouble) => Some(trouble),
            None if io.now < self.explain_at => return,
            None => self.vacancy(io.now).map(|(_, why)| format!("there is no leader: {why}")),
        };
        if let Some(text) = trouble.as_ref().filter(|_| trouble != self.logged_trouble) {
            self.log(io, Topic::Trouble, text);
        }
        self.logged_trouble = trouble;
    }
}

pub(super) fn describe(Leadership { peer, term }: Leadership, table: &Table) -> Leader {
    Leader { member: entry_of(peer, table), term }
}

/// The peer's entry in the member table, or as much of one as is known.
fn entry_of(peer: Peer, table: &Table) -> Member {
    let unlisted = || Member {
        uuid: peer.uuid,
        addr: peer.addr,
        status: Status::Alive,
        incarnation: Default::default(),
        payload: Default::default(),
    };
    table.get(peer.uuid).map_or_else(unlisted, |entry| entry.member.clone())
}
