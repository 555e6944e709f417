//! The leader's side of all rings, for one term. It grants leases, answers queries, and runs a view
//! manager for each ring in use that has a message, a timer or a finished write to act on.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use hashlink::LinkedHashMap;
use uuid::Uuid;

use super::admission::Admission;
use super::context::Context;
use super::message::{JoinError, LockQuery, Message, Name, Query, Reply, ToLeader, ToMember};
use super::record::RingRecord;
use super::store::{SHARED, Store};
use super::types::{Cargo, check_name};
use super::view_manager::{LeaderEnv, ManagerId, Participation, ViewManager, release};
use super::{directory, inspection};
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::election::{Election, Table};
use crate::limits::MAX_KEPT_CARGOES;
use crate::session::ParticipantId;
use crate::{LockInfo, Result, Time};

/// How long a departure that nobody waits for may wait to share another write's sync.
const DEPARTURE_DELAY: Duration = Duration::from_millis(5);

/// What a leader holds, against each limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub sessions: usize,
    pub rings: usize,
    pub counters: usize,
}

pub(super) struct Coordinator {
    pub term: u64,
    pub env: LeaderEnv,
    managers: HashMap<ManagerId, Box<ViewManager>>,
    by_name: HashMap<Name, ManagerId>,
    last_id: ManagerId,
    /// The managers that must advance.
    dirty: BTreeSet<ManagerId>,
    timers: DeadlineMap<ManagerId>,
    /// The managers that wait for a write to commit, in the order of the writes.
    saving: BTreeSet<(u64, ManagerId)>,
    /// The rings that are about to be forgotten, and when at the latest.
    departures: VecDeque<(Time, ManagerId)>,
    /// The latest write when the departures were last written.
    departed_with: u64,
    /// The cargo of forgotten rings, oldest first, for members that use a ring one after another.
    cargoes: LinkedHashMap<Name, Cargo>,
}

impl Coordinator {
    /// Takes up every saved ring, so that those whose members are all gone are forgotten too.
    pub fn new(cx: &Context, election: &mut Election, term: u64) -> Result<Coordinator, JoinError> {
        let (store, admission) = (Store::open(election, term)?, Admission::new(election));
        // Without voters no view is saved, so wait until the previous leader's leases have expired.
        let hold_until =
            if election.is_voteless() { admission.sessions.inherited_until } else { Time::ZERO };
        // Members need a moment to find a new leader, and would be left out of its first views.
        let gather_until = cx.now + cx.control_retransmit;
        let participation = Participation::default();
        let mut coordinator = Coordinator {
            term,
            env: LeaderEnv { store, admission, participation, gather_until, hold_until },
            managers: HashMap::default(),
            by_name: HashMap::default(),
            last_id: 0,
            dirty: BTreeSet::new(),
            timers: DeadlineMap::default(),
            saving: BTreeSet::new(),
            departures: VecDeque::new(),
            departed_with: 0,
            cargoes: LinkedHashMap::new(),
        };
        let decode =
            |(name, bytes)| Some((Name::from(name), coordinator.env.store.decode(bytes).ok()?));
        let saved: Vec<_> = election.scan(Table::Rings, SHARED).filter_map(decode).collect();
        for (name, record) in saved {
            // 0.1.0 kept the entries of empty rings. One that stays is read again when it is used.
            match record.view.members.is_empty() {
                true => _ = coordinator.env.store.forget(election, &name, &record),
                false => _ = coordinator.add_manager(name, record),
            }
        }
        Ok(coordinator)
    }

    pub fn usage(&self) -> Usage {
        let (sessions, counters) = (self.env.admission.sessions.len(), self.env.store.counters);
        Usage { sessions, rings: self.managers.len(), counters }
    }

    fn manager(&self, name: &str) -> Option<&ViewManager> {
        self.managers.get(self.by_name.get(name)?).map(Box::as_ref)
    }

    fn add_manager(&mut self, name: Name, record: RingRecord) -> ManagerId {
        self.last_id += 1;
        let (id, cargo) = (self.last_id, self.cargoes.remove(&name).unwrap_or_default());
        let manager = ViewManager::new(&mut self.env, id, name.clone(), record, cargo);
        self.managers.insert(id, Box::new(manager));
        self.by_name.insert(name, id);
        self.dirty.insert(id);
        id
    }

    fn remove_manager(&mut self, id: ManagerId) {
        let Some(manager) = self.managers.remove(&id) else { return };
        let (name, cargo) = manager.finish(&mut self.env);
        self.by_name.remove(&name);
        self.timers.remove(id);
        if !cargo.bytes.0.is_empty() {
            self.cargoes.insert(name, cargo);
            if self.cargoes.len() > MAX_KEPT_CARGOES {
                self.cargoes.pop_front();
            }
        }
    }

    pub fn handle(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        (from, run): (Peer, u64),
        message: Message,
    ) {
        let LeaderEnv { admission, store, .. } = &mut self.env;
        match message {
            Message::Renew(renewal) => admission.renew(cx, election, store, (from, run), renewal),
            Message::Quit(session) => {
                admission.sessions.quit(cx.now, ParticipantId { uuid: from.uuid, run }, session);
            }
            Message::Query { id, query } => {
                let asker = LockQuery { asker: from, run, id, is_try: false };
                if let Some(reply) = self.answer(cx, election, asker, query).transpose() {
                    let reply = reply.unwrap_or_else(Reply::Refused);
                    self.env.store.send_after_commit(from, Message::Reply { run, id, reply });
                }
            }
            Message::ToLeader(name, ToLeader::TryLock(id)) => {
                let query = LockQuery { asker: from, run, id, is_try: true };
                self.ask_members(cx, &name, ToMember::LockQuery(query));
                if self.silent_holder(cx, &name).is_some() {
                    cx.send_to_member(from, &name, ToMember::HolderSilent { run, id });
                }
            }
            Message::ToLeader(name, ToLeader::Inspected { query, info }) => {
                let LockQuery { asker, run, id, .. } = query;
                let reply = self.lock_reply(cx.now, &name, info);
                cx.send(asker, Message::Reply { run, id, reply });
            }
            Message::ToLeader(name, ToLeader::LockStatus { query, is_locked }) => {
                let LockQuery { asker, run, id, is_try } = query;
                if is_try {
                    cx.send_to_member(asker, &name, ToMember::Locked { run, id });
                } else {
                    let reply = Reply::Holder(is_locked.then_some(from.uuid));
                    cx.send(asker, Message::Reply { run, id, reply });
                }
            }
            Message::ToLeader(name, message) if check_name(&name).is_ok() => {
                if let Err(error) = self.handle_ring(cx, election, (from, run), &name, message) {
                    cx.send_to_member(from, &name, ToMember::Refused(error));
                }
            }
            _ => {}
        }
    }

    fn handle_ring(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        (from, run): (Peer, u64),
        name: &Name,
        message: ToLeader,
    ) -> Result<(), JoinError> {
        let id = match (self.by_name.get(name), &message) {
            (Some(&id), _) => id,
            (None, ToLeader::StateReport(report)) => {
                // An entry that this leader cannot read may list the sender.
                let record = self.env.store.load(election, name)?;
                if report.joining.is_none() {
                    self.env.store.send_after_commit(from, release(name, run, report, true));
                    return Ok(());
                } else if self.managers.len() >= cx.max_rings {
                    return Err(JoinError::TooManyRings);
                }
                self.add_manager(name.clone(), record)
            }
            (None, _) => return Ok(()),
        };
        let manager = self.managers.get_mut(&id).expect("each name has a manager");
        if manager.handle(cx, election, &mut self.env, (from, run), message) {
            self.dirty.insert(id);
        }
        Ok(())
    }

    /// `None` if another member answers, or if the query should be repeated.
    fn answer(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        asker: LockQuery,
        query: Query,
    ) -> Result<Option<Reply>, JoinError> {
        Ok(match query {
            Query::List(after) => Some(directory::list(&self.env.store, election, after)),
            _ if query.name().is_some_and(|name| check_name(name).is_err()) => None,
            Query::Holder(name) => {
                Some(Reply::Holder(self.manager(&name).and_then(ViewManager::holder)))
            }
            Query::LockHolder(name) if self.ask_members(cx, &name, ToMember::LockQuery(asker)) => {
                None
            }
            Query::LockHolder(name) => {
                self.env.store.load(election, &name).map(|_| Some(Reply::Holder(None)))?
            }
            Query::LockInfo(name) => self.inspect(cx, election, &name, asker, None)?,
            Query::Revoke(name, fence) => self.inspect(cx, election, &name, asker, Some(fence))?,
            Query::Delete(name, _) if self.manager(&name).is_some_and(ViewManager::is_emptying) => {
                None
            }
            Query::Delete(name, version) => {
                let (reply, is_applied) =
                    directory::delete(&mut self.env.store, election, &name, version)?;
                if is_applied {
                    // A manager that has only applicants has read the counter. They report again.
                    if let Some(&id) = self.by_name.get(&name) {
                        self.remove_manager(id);
                    }
                    self.cargoes.remove(&name);
                }
                Some(reply)
            }
        })
    }

    fn inspect(
        &self,
        cx: &mut Context,
        election: &Election,
        name: &Name,
        query: LockQuery,
        revoke: Option<u64>,
    ) -> Result<Option<Reply>, JoinError> {
        let info = match self.ask_members(cx, name, ToMember::Inspect { query, revoke }) {
            true => self.silent_holder(cx, name).map(inspection::unreachable),
            false => self.env.store.load(election, name).map(|_| Some(LockInfo::default()))?,
        };
        Ok(info.map(|info| self.lock_reply(cx.now, name, info)))
    }

    fn lock_reply(&self, now: Time, name: &str, info: LockInfo) -> Reply {
        let waiters = self.manager(name).map(|it| it.waiters(now, &self.env, &info.waiters));
        Reply::Lock(LockInfo { waiters: waiters.unwrap_or_default(), ..info })
    }

    fn silent_holder(&self, cx: &Context, name: &str) -> Option<Uuid> {
        self.manager(name)?.silent_holder(cx, &self.env)
    }

    /// Grants are made without the leader, so it asks the members. Returns whether there are any.
    fn ask_members(&self, cx: &mut Context, name: &Name, question: ToMember) -> bool {
        let members = self.manager(name).map_or(&[][..], ViewManager::members);
        for member in members {
            cx.send_to_member(member.peer, name, question.clone());
        }
        !members.is_empty()
    }

    /// Acts on the messages, commits and expiries since the last call.
    pub fn advance(&mut self, cx: &mut Context, election: &mut Election) {
        while let Some(id) = self.env.admission.poll_change(cx.now) {
            self.dirty.extend(self.env.participation.rings_of(id..=id));
        }
        while let Some((id, ())) = self.timers.pop_expired(cx.now) {
            self.dirty.insert(id);
        }
        while self.saving.first().is_some_and(|&(write, _)| write <= election.commit_index()) {
            self.dirty.extend(self.saving.pop_first().map(|(_, id)| id));
        }
        while let Some(id) = self.dirty.pop_first() {
            if self.managers.get(&id).is_some_and(|manager| manager.may_defer(&self.env)) {
                self.departures.push_back((cx.now + DEPARTURE_DELAY, id));
            } else {
                self.advance_manager(cx, election, id);
            }
        }
        if self.departed_with != self.env.store.last_write || self.departures_at() <= cx.now {
            self.write_departures(cx, election);
        }
        self.env.store.send_committed(cx, election);
    }

    fn departures_at(&self) -> Time {
        self.departures.front().map_or(Time::NEVER, |&(at, _)| at)
    }

    fn write_departures(&mut self, cx: &mut Context, election: &mut Election) {
        while let Some((_, id)) = self.departures.pop_front() {
            self.advance_manager(cx, election, id);
        }
        self.departed_with = self.env.store.last_write;
    }

    fn advance_manager(&mut self, cx: &mut Context, election: &mut Election, id: ManagerId) {
        let Some(manager) = self.managers.get_mut(&id) else { return };
        manager.advance(cx, election, &mut self.env);
        if manager.is_unused() {
            return self.remove_manager(id);
        }
        match manager.deadline(cx.now, &self.env) {
            Time::NEVER => _ = self.timers.remove(id),
            deadline => self.timers.insert(id, deadline, ()),
        }
        self.saving.extend(manager.awaited_writes().into_iter().flatten().map(|write| (write, id)));
    }

    /// For a leader that quits: forgets the rings that it was alone in, since the next leader would
    /// take it for lost. It must not recall the others, whose tokens it has just passed on.
    pub fn quit(&mut self, cx: &mut Context, election: &mut Election) {
        for message in std::mem::take(&mut cx.loopback) {
            if let Message::ToLeader(name, ToLeader::StateReport(_)) = &message
                && self.manager(name).is_some_and(|manager| manager.members().len() == 1)
            {
                self.handle(cx, election, (cx.me, cx.run), message);
            }
        }
        self.advance(cx, election);
        self.write_departures(cx, election);
    }

    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.managers.keys());
    }

    pub fn admit(&mut self, now: Time, uuid: Uuid, admit: bool) {
        self.env.admission.decide(now, uuid, admit);
        self.dirty.extend(self.env.participation.rings_of(ParticipantId::runs_of(uuid)));
    }

    pub fn evict(&mut self, cx: &mut Context, election: &mut Election, uuid: Uuid) -> Result<()> {
        let LeaderEnv { admission, store, participation, .. } = &mut self.env;
        let rings: Vec<ManagerId> = participation.rings_of(ParticipantId::runs_of(uuid)).collect();
        let in_views = rings.iter().flat_map(|id| self.managers[id].members());
        admission.evict(cx, election, store, uuid, in_views.map(|member| member.peer))?;
        self.dirty.extend(rings);
        Ok(())
    }

    pub fn deadline(&self) -> Time {
        let sessions = self.env.admission.sessions.deadline();
        self.timers.deadline().min(self.departures_at()).min(sessions)
    }
}
