//! The leader's side of all rings, for one term. It grants leases, and runs a view manager for each
//! ring that has a message, a timer or a finished write to act on.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::admission::Admission;
use super::context::Context;
use super::message::{JoinError, LockQuery, Message, Name, ToLeader, ToMember};
use super::record::{self, RingRecord, SESSION_RECORD_KEY};
use super::types::ViewMember;
use super::view_manager::{LeaderEnv, ViewManager};
use crate::base::member::Peer;
use crate::election::Election;
use crate::limits::{MAX_RING_NAME, MAX_RINGS};
use crate::{Result, Time};

pub(super) struct Coordinator {
    pub term: u64,
    pub admission: Admission,
    /// One for each ring that a member has named in this term.
    managers: BTreeMap<Name, ViewManager>,
    /// The rings whose managers must advance.
    dirty: BTreeSet<Name>,
    /// The rings that wait for a write to commit, in the order of the writes.
    saving: BTreeSet<(u64, Name)>,
    gather_until: Time,
    hold_until: Time,
    /// No manager's timer is due before this.
    wake_at: Time,
}

impl Coordinator {
    pub fn new(cx: &Context, election: &Election, term: u64) -> Option<Coordinator> {
        let durable = !election.is_voteless();
        let admission =
            Admission::new(cx, record::load(election, SESSION_RECORD_KEY).ok()?, durable);
        // Without voters no view is saved, so wait until the previous leader's leases have expired.
        let hold_until = if durable { Time::ZERO } else { admission.sessions.inherited_until };
        // Members need a moment to find a new leader, and would be left out of its first views.
        let gather_until = cx.now + cx.control_retransmit;
        Some(Coordinator {
            term,
            admission,
            managers: BTreeMap::new(),
            dirty: BTreeSet::new(),
            saving: BTreeSet::new(),
            gather_until,
            hold_until,
            wake_at: Time::NEVER,
        })
    }

    pub fn handle(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        (from, run): (Peer, u64),
        message: Message,
    ) {
        match message {
            Message::Renew { session, asked } => {
                self.admission.renew(cx, election, ViewMember { peer: from, run, session }, asked);
            }
            Message::ToLeader(name, ToLeader::HolderQuery) => {
                let holder = self.managers.get(&name).and_then(ViewManager::holder);
                cx.send_to_member(from, &name, ToMember::Holder(holder));
            }
            Message::ToLeader(name, ToLeader::LockQuery(id)) => {
                forward_lock_query(cx, election, &name, LockQuery { asker: from, id });
            }
            Message::ToLeader(name, ToLeader::LockStatus { query, is_locked }) => {
                let holder = is_locked.then_some(from.uuid);
                cx.send_to_member(query.asker, &name, ToMember::LockHolder(query.id, holder));
            }
            Message::ToLeader(name, message) if (1..=MAX_RING_NAME).contains(&name.len()) => {
                if let Err(error) = self.ensure_manager(election, &name) {
                    return cx.send_to_member(from, &name, ToMember::Refused(error));
                }
                let (mut env, managers) = self.env(cx, election);
                let manager = managers.get_mut(&name).expect("it was just inserted");
                if manager.handle(&mut env, from, run, message) {
                    self.dirty.insert(name);
                }
            }
            _ => {}
        }
    }

    fn ensure_manager(&mut self, election: &Election, name: &Name) -> Result<(), JoinError> {
        if !self.managers.contains_key(name) {
            if self.managers.len() >= MAX_RINGS {
                return Err(JoinError::RecordFull);
            }
            let manager = ViewManager::new(name.clone(), record::load(election, name)?);
            self.managers.insert(name.clone(), manager);
            self.dirty.insert(name.clone());
        }
        Ok(())
    }

    fn env<'a>(
        &'a mut self,
        cx: &'a mut Context,
        election: &'a mut Election,
    ) -> (LeaderEnv<'a>, &'a mut BTreeMap<Name, ViewManager>) {
        let Coordinator { term, gather_until, hold_until, .. } = *self;
        let admission = &mut self.admission;
        let env = LeaderEnv { cx, election, admission, term, gather_until, hold_until };
        (env, &mut self.managers)
    }

    /// Acts on the messages, saves and expiries since the last call.
    pub fn advance(&mut self, cx: &mut Context, election: &mut Election) {
        let now = cx.now;
        if self.admission.sweep(now) {
            self.mark_all_dirty();
        }
        if self.wake_at <= now {
            let due = self.managers.iter().filter(|(_, manager)| manager.deadline() <= now);
            self.dirty.extend(due.map(|(name, _)| name.clone()));
            let later = self.managers.values().map(ViewManager::deadline).filter(|&at| now < at);
            self.wake_at = later.min().unwrap_or(Time::NEVER);
        }
        // Writes are saved in order, so the rest wait while the oldest does.
        while let Some((write, _)) = self.saving.first()
            && *write <= election.commit_index()
        {
            self.dirty.extend(self.saving.pop_first().map(|(_, name)| name));
        }
        while let Some(name) = self.dirty.pop_first() {
            let (mut env, managers) = self.env(cx, election);
            let manager = managers.get_mut(&name).expect("managers are never removed");
            manager.advance(&mut env);
            let (deadline, writes) = (manager.deadline(), manager.awaited_writes());
            self.wake_at = self.wake_at.min(deadline);
            self.saving.extend(writes.into_iter().flatten().map(|write| (write, name.clone())));
        }
    }

    pub fn mark_all_dirty(&mut self) {
        self.dirty.extend(self.managers.keys().cloned());
    }

    pub fn evict(&mut self, cx: &mut Context, election: &mut Election, uuid: Uuid) -> Result<()> {
        let in_views = self.managers.values().flat_map(ViewManager::members);
        self.admission.evict(cx, election, uuid, in_views)?;
        self.mark_all_dirty();
        Ok(())
    }

    pub fn deadline(&self) -> Time {
        self.wake_at.min(self.admission.sessions.sweep_at)
    }
}

/// Grants are made without the leader, so it asks the members. It takes them from the record, since
/// a member that has held the lock from before this term has not reported yet.
fn forward_lock_query(cx: &mut Context, election: &Election, name: &Name, query: LockQuery) {
    let Ok(RingRecord { view, .. }) = record::load(election, name) else { return };
    if view.members.is_empty() {
        cx.send_to_member(query.asker, name, ToMember::LockHolder(query.id, None));
    }
    for member in &view.members {
        cx.send_to_member(member.peer, name, ToMember::LockQuery(query));
    }
}
