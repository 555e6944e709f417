//! The elections of one node: carries their messages, and tells the host and the driver their news.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::ElectionId;
use super::founding::{Founding, Verdict};
use crate::base::event_queue::Topic;
use crate::base::member::Peer;
use crate::election::{self, Context, Election, Failure, Message, Output, Owner, Record, To};
use crate::limits::{MAX_ELECTION_NAME, MAX_ELECTIONS};
use crate::link::Link;
use crate::swim::{Swim, Table};
use crate::transport::DropReason;
use crate::transport::Io;
use crate::wire::trailer::Channel;
use crate::{
    Answer, Changes, ElectionOptions, Error, Event, Kind, Leader, Member, RequestId, Result, Stats,
    Status, Time,
};

pub(super) const CHANNEL: Channel = Channel(4);

/// When this node's lease ends, readable from any thread without a lock.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseCell(Arc<AtomicU64>);

impl LeaseCell {
    #[inline]
    pub fn until(&self) -> Time {
        Time::from_nanos(self.0.load(Ordering::SeqCst))
    }

    fn set(&self, until: Time) {
        self.0.store(until.as_nanos(), Ordering::SeqCst);
    }
}

pub(super) struct Open {
    pub election: Election,
    pub lease: LeaseCell,
    /// Present while this voter is about to found a group, or has been told not to.
    founding: Option<Founding>,
    /// Where the voters were last seen. The member table drops those that are cut off.
    addresses: BTreeMap<Uuid, SocketAddrV4>,
    /// Voters that were written to before their address was known.
    unreached: BTreeSet<Uuid>,
    /// What the host was last told.
    told: Option<election::Leader>,
    logged_trouble: Option<String>,
    /// When a lack of a leader is worth a line in the log.
    explain_at: Time,
    changes: u64,
}

#[derive(Default)]
pub(crate) struct Elections {
    pub(super) open: BTreeMap<ElectionId, Open>,
    pub(super) saves: VecDeque<(ElectionId, Vec<u8>)>,
    last_id: u64,
}

pub(crate) fn context(io: &mut Io) -> Context<'_> {
    let unix_time = io.unix_origin + (io.now - Time::ZERO);
    Context { now: io.now, unix_time, me: io.me(), rng: &mut io.rng }
}

impl Elections {
    pub fn get(&self, id: ElectionId) -> Result<&Election> {
        self.open.get(&id).map(|open| &open.election).ok_or(Error::ElectionClosed)
    }

    pub fn get_mut(&mut self, id: ElectionId) -> Result<&mut Election> {
        self.open.get_mut(&id).map(|open| &mut open.election).ok_or(Error::ElectionClosed)
    }

    pub fn id_of(&self, name: &str) -> Option<ElectionId> {
        self.open.iter().find(|(_, open)| open.election.options().name == name).map(|(&id, _)| id)
    }

    /// Fails if [`Elections::add`] must not be called with these options.
    pub(super) fn check(&self, options: &ElectionOptions, me: Uuid) -> Result<()> {
        options.check(me)?;
        if self.id_of(&options.name).is_some() {
            let name = &options.name;
            return Err(Error::invalid(format!(
                "this node has an election named {name:?} already"
            )));
        }
        let full = Error::Full { what: "the table of elections", limit: MAX_ELECTIONS };
        (self.open.len() < MAX_ELECTIONS).then_some(()).ok_or(full)
    }

    pub(super) fn add(&mut self, now: Time, election: Election) -> ElectionId {
        self.last_id += 1;
        let open = Open {
            explain_at: now + election.lease() * 3,
            election,
            lease: LeaseCell::default(),
            founding: None,
            addresses: BTreeMap::new(),
            unreached: BTreeSet::new(),
            told: None,
            logged_trouble: None,
            changes: 0,
        };
        self.open.insert(ElectionId(self.last_id), open);
        ElectionId(self.last_id)
    }

    /// Drops an election without a word to its voters.
    pub(super) fn remove(&mut self, io: &mut Io, id: ElectionId) {
        let Some(open) = self.open.remove(&id) else { return };
        open.lease.set(Time::ZERO);
        fail_changes(io, &open.election);
        self.saves.retain(|(of, _)| *of != id);
        io.events.withdraw(|event| is_about(event, &open.election.options().name));
    }

    /// Starts an election afresh, as a new run of the node.
    pub(super) fn restart(&mut self, io: &mut Io, id: ElectionId, record: Option<Record>) {
        if let Some(Open { election, founding, .. }) = self.open.get_mut(&id) {
            *founding = None;
            fail_changes(io, election);
            *election = Election::new(&mut context(io), election.options().clone(), record);
        }
    }

    /// From now on `is_leader` is false, for a node that will not run again as it is.
    pub fn suspend(&mut self) {
        self.open.values().for_each(|open| open.lease.set(Time::ZERO));
        self.saves.clear();
    }

    pub(super) fn handle_message(&mut self, io: &mut Io, swim: &Swim, from: Peer, bytes: &[u8]) {
        let Some((name, group, message)) = Message::decode(bytes) else {
            return io.transport.traffic.count_drop(DropReason::Malformed);
        };
        match (message, self.id_of(name).and_then(|id| self.open.get_mut(&id))) {
            // Another process with this node's UUID must not pass for its own voter.
            _ if from.uuid == io.me().uuid => {}
            (Message::GroupQuery, open) if name.len() <= MAX_ELECTION_NAME => {
                let exists = open.is_some_and(|open| open.election.knows_group());
                let answer = Message::GroupAnswer { exists, natives: swim.table().natives().len() };
                io.post(from.uuid, from.addr, CHANNEL, &answer.encode(name, None));
            }
            (Message::GroupAnswer { exists, natives }, Some(open)) => match &mut open.founding {
                Some(founding) if exists => founding.note_group(from.uuid),
                Some(founding) => founding.note_no_group(swim, from.uuid, natives),
                None => {}
            },
            (message, Some(open)) => {
                if let Some(founding) = open.founding.as_mut().filter(|_| group.is_some()) {
                    founding.note_group(from.uuid);
                }
                open.election.handle_message(&mut context(io), (from, group), message);
                if open.election.voters().contains(&from.uuid) {
                    open.remember(from.uuid, from.addr);
                }
            }
            (_, None) => {}
        }
    }

    /// Notes a packet from `addr`, or a "port unreachable", for a voter that waits for its seeds.
    pub(super) fn note_address(&mut self, swim: &Swim, addr: SocketAddrV4, sender: Option<Uuid>) {
        for founding in self.open.values_mut().filter_map(|open| open.founding.as_mut()) {
            founding.note_address(swim, addr, sender);
        }
    }

    /// A leader tells each member that appears, so that two groups meet as soon as their members do.
    pub(super) fn handle_member(&mut self, io: &mut Io, table: &Table, id: Uuid, changes: Changes) {
        let has_appeared = changes.intersects(Changes::NEW | Changes::STATUS)
            && table.get(id).is_some_and(|entry| entry.is_live() && entry.kind == Kind::Native);
        for open in self.open.values_mut().filter(|_| has_appeared) {
            if io.now < open.election.lease_until() {
                open.election.advertise(&mut context(io), id);
            }
        }
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io, table: &Table) {
        for open in self.open.values_mut() {
            if open.election.deadline() <= io.now {
                open.election.handle_timeout(&mut context(io));
                open.log_trouble(io, table);
            }
        }
    }

    pub(super) fn deadline(&self) -> Time {
        let deadline = |open: &Open| {
            let founding = open.founding.as_ref().map_or(Time::NEVER, Founding::deadline);
            open.election.deadline().min(founding)
        };
        self.open.values().map(deadline).fold(Time::NEVER, Time::min)
    }

    /// Carries out what the elections want. It follows every input and command.
    pub(super) fn flush(&mut self, io: &mut Io, link: &mut Link, swim: &mut Swim, is_silent: bool) {
        for (&id, open) in &mut self.open {
            open.advance_founding(io, link, swim, is_silent);
            let table = swim.table();
            if open.election.is_stalled() != is_silent {
                open.election.set_stalled(&mut context(io), is_silent);
            }
            for voter in open.unreached.extract_if(.., |&voter| table.get(voter).is_some()) {
                open.election.greet(&mut context(io), voter);
            }
            // First, so that `is_leader` is false before any voter is freed.
            open.lease.set(open.election.lease_until());
            open.tell_host(io, table);
            while let Some(output) = open.election.poll_output() {
                match output {
                    Output::Send(..) if is_silent => {}
                    Output::Send(to, message) => open.send(io, link, table, to, &message),
                    Output::Save(record) => {
                        let election = open.election.options().name.clone();
                        let owner = Owner { uuid: io.me().uuid, election };
                        self.saves.push_back((id, record.encode(&owner)));
                    }
                    Output::Warning(text) => {
                        let name = &open.election.options().name;
                        io.log(Topic::Trouble, format_args!("election {name}: {text}"));
                    }
                    Output::Changed { id, result } => {
                        let result = result.map_err(|failure| match failure {
                            Failure::Refused(cause) => Error::invalid(cause),
                            Failure::TimedOut(cause) => Error::ChangeUnconfirmed(cause),
                        });
                        let answer = result.map(|()| Answer::Done);
                        io.events.requests.complete(RequestId(id), answer);
                    }
                }
            }
        }
    }

    pub(super) fn report(&self, now: Time, stats: &mut Stats) {
        type Reading = fn(&Open, Time) -> u64;
        let rows: [(_, Reading); 3] = [
            ("election_is_leader", |open, now| (now < open.lease.until()).into()),
            ("election_term", |open, _| open.told.map_or(0, |leader| leader.term)),
            ("election_voters", |open, _| open.election.voters().len() as u64),
        ];
        for (name, value) in rows {
            for open in self.open.values() {
                let election = &open.election.options().name;
                stats.gauge(name, value(open, now) as usize).labeled("election", election);
            }
        }
        for Open { changes, election, .. } in self.open.values() {
            stats
                .counter("election_leaders", *changes)
                .labeled("election", &election.options().name);
        }
    }
}

fn fail_changes(io: &mut Io, election: &Election) {
    for id in election.pending_changes() {
        io.events.requests.complete(RequestId(id), Err(Error::ElectionClosed));
    }
}

fn is_about(event: &Event, name: &str) -> bool {
    matches!(event, Event::Leader { election, .. } if election == name)
}

pub(super) fn describe(election::Leader { peer, term }: election::Leader, table: &Table) -> Leader {
    Leader { member: entry_of(peer, table), term }
}

/// The peer's entry in the member table, or as much of one as is known.
pub(super) fn entry_of(peer: Peer, table: &Table) -> Member {
    let unlisted = || Member {
        uuid: peer.uuid,
        addr: peer.addr,
        status: Status::Alive,
        incarnation: Default::default(),
        payload: Default::default(),
    };
    table.get(peer.uuid).map_or_else(unlisted, |entry| entry.member.clone())
}

impl Open {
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
    pub fn vacancy(&self, now: Time) -> Option<String> {
        let founding = self.founding.as_ref().and_then(Founding::obstacle);
        self.election.vacancy(now).map(|reason| founding.unwrap_or(reason))
    }

    fn remember(&mut self, voter: Uuid, addr: SocketAddrV4) {
        if self.addresses.insert(voter, addr).is_none() {
            self.addresses.retain(|id, _| self.election.voters().contains(id));
        }
    }

    fn locate(&mut self, table: &Table, id: Uuid) -> Option<SocketAddrV4> {
        let entry = table.get(id);
        if let Some(entry) = entry.filter(|entry| entry.is_live()) {
            self.remember(id, entry.member.addr);
        }
        let addr = self.addresses.get(&id).copied().or(entry.map(|entry| entry.member.addr));
        if addr.is_none() {
            self.unreached.insert(id);
            self.unreached.retain(|id| self.election.voters().contains(id));
        }
        addr
    }

    fn send(&mut self, io: &mut Io, link: &mut Link, table: &Table, to: To, message: &Message) {
        let listed = |&id: &Uuid| Some((id, table.get(id)?.member.addr));
        let targets: Vec<(Uuid, SocketAddrV4)> = match to {
            To::Peer(peer) => vec![(peer.uuid, peer.addr)],
            To::Member(id) => self.locate(table, id).map(|addr| (id, addr)).into_iter().collect(),
            To::Anyone => {
                table.natives().choose(&mut io.rng).and_then(listed).into_iter().collect()
            }
            To::Everyone => table.natives().iter().filter_map(listed).collect(),
        };
        let bytes = message.encode(&self.election.options().name, self.election.group());
        let me = io.me().uuid;
        for (uuid, addr) in targets.into_iter().filter(|&(uuid, _)| uuid != me) {
            if bytes.len() <= io.message_room() {
                io.post(uuid, addr, CHANNEL, &bytes);
            } else {
                // A message that the link refuses is lost, which the election expects of any.
                _ = link.send(io, (uuid, addr), CHANNEL, bytes.clone(), self.election.lease());
            }
        }
    }

    fn tell_host(&mut self, io: &mut Io, table: &Table) {
        let (new, me) = (self.election.leader(), io.me().uuid);
        let old = std::mem::replace(&mut self.told, new);
        let identity = |leader: election::Leader| (leader.peer.uuid, leader.term);
        if old.map(identity) == new.map(identity) {
            return;
        }
        let name = &self.election.options().name;
        let event =
            Event::Leader { election: name.clone(), leader: new.map(|l| describe(l, table)) };
        io.events.replace(event, |old| is_about(old, name));
        if let Some((_, term)) = old.map(identity).filter(|&(uuid, _)| uuid == me) {
            io.log(
                Topic::Change,
                format_args!("election {name}: this member's term {term} is over"),
            );
        }
        if let Some((uuid, term)) = new.map(identity) {
            io.log(Topic::Change, format_args!("election {name}: {uuid} leads in term {term}"));
            self.changes += 1;
        }
        self.explain_at = io.now + self.election.lease() * 2;
    }

    /// Logs what an operator should act on, once.
    pub fn log_trouble(&mut self, io: &mut Io, table: &Table) {
        // A leader that was lost just now starts the time that an election may take.
        self.lease.set(self.election.lease_until());
        self.tell_host(io, table);
        let trouble = match self.election.save_failure() {
            Some(failure) => Some(format!("this voter cannot save its record: {failure}")),
            None if io.now < self.explain_at => return,
            None => self.vacancy(io.now).map(|why| format!("there is no leader: {why}")),
        };
        if let Some(text) = trouble.as_ref().filter(|_| trouble != self.logged_trouble) {
            let name = &self.election.options().name;
            io.log(Topic::Trouble, format_args!("election {name}: {text}"));
        }
        self.logged_trouble = trouble;
    }
}
