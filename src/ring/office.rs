//! All that a node does for the rings during one term as leader.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::context::Context;
use super::message::{LockQuery, Message, Name, Refusal, ToLeader, ToMember};
use super::record::{self, BYLAWS_KEY, Charter};
use super::roster::Roster;
use super::steward::{Desk, Steward};
use super::types::Seat;
use crate::Result;
use crate::Time;
use crate::base::member::Peer;
use crate::election::Election;
use crate::limits::{MAX_RING_NAME, MAX_RINGS};

pub(super) struct Office {
    pub term: u64,
    pub roster: Roster,
    /// One for each ring that a member has spoken of in this term.
    stewards: BTreeMap<Name, Steward>,
    /// The rings that have news to act on.
    stirred: BTreeSet<Name>,
    /// The rings that wait for the voters, by write.
    saving: BTreeSet<(u64, Name)>,
    gather_until: Time,
    hold_until: Time,
    /// No steward's timer is due before this.
    wake_at: Time,
}

impl Office {
    pub fn new(cx: &Context, election: &Election, term: u64) -> Option<Office> {
        let durable = !election.is_voteless();
        let roster = Roster::new(cx, record::load(election, BYLAWS_KEY).ok()?, durable);
        // With no saved views, only time tells that the last leader's tokens are dead.
        let hold_until = if durable { Time::ZERO } else { roster.lessees.inherited_until() };
        // Members need a moment to find a new leader, and would be left out of its first views.
        let gather_until = cx.now + cx.slow();
        Some(Office {
            term,
            roster,
            stewards: BTreeMap::new(),
            stirred: BTreeSet::new(),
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
                self.roster.renew(cx, election, Seat { peer: from, run, session }, asked);
            }
            Message::Up(name, ToLeader::Locate) => {
                let holder = self.stewards.get(&name).and_then(Steward::holder);
                cx.tell(from, &name, ToMember::Located(holder));
            }
            Message::Up(name, ToLeader::LockQuery(id)) => {
                forward_lock_query(cx, election, &name, LockQuery { asker: from, id });
            }
            Message::Up(name, ToLeader::LockStatus { query, is_locked }) => {
                let holder = is_locked.then_some(from.uuid);
                cx.tell(query.asker, &name, ToMember::LockHolder(query.id, holder));
            }
            Message::Up(name, message) if (1..=MAX_RING_NAME).contains(&name.len()) => {
                if let Err(refusal) = self.appoint(election, &name) {
                    return cx.tell(from, &name, ToMember::Refused(refusal));
                }
                let (mut desk, stewards) = self.desk(cx, election);
                let steward = stewards.get_mut(&name).expect("it was just appointed");
                if steward.handle(&mut desk, from, run, message) {
                    self.stirred.insert(name);
                }
            }
            _ => {}
        }
    }

    fn appoint(&mut self, election: &Election, name: &Name) -> Result<(), Refusal> {
        if !self.stewards.contains_key(name) {
            if self.stewards.len() >= MAX_RINGS {
                return Err(Refusal::RecordFull);
            }
            let steward = Steward::new(name.clone(), record::load(election, name)?);
            self.stewards.insert(name.clone(), steward);
            self.stirred.insert(name.clone());
        }
        Ok(())
    }

    fn desk<'a>(
        &'a mut self,
        cx: &'a mut Context,
        election: &'a mut Election,
    ) -> (Desk<'a>, &'a mut BTreeMap<Name, Steward>) {
        let Office { term, gather_until, hold_until, .. } = *self;
        let desk = Desk { cx, election, roster: &mut self.roster, term, gather_until, hold_until };
        (desk, &mut self.stewards)
    }

    /// Acts on the messages, saves and expiries since the last call.
    pub fn advance(&mut self, cx: &mut Context, election: &mut Election) {
        let now = cx.now;
        if self.roster.sweep(now) {
            self.stir_all();
        }
        if self.wake_at <= now {
            let due = self.stewards.iter().filter(|(_, steward)| steward.deadline() <= now);
            self.stirred.extend(due.map(|(name, _)| name.clone()));
            let later = self.stewards.values().map(Steward::deadline).filter(|&at| now < at);
            self.wake_at = later.min().unwrap_or(Time::NEVER);
        }
        // Writes are saved in order, so the rest wait while the oldest does.
        while let Some((write, _)) = self.saving.first()
            && *write <= election.saved_version()
        {
            self.stirred.extend(self.saving.pop_first().map(|(_, name)| name));
        }
        while let Some(name) = self.stirred.pop_first() {
            let (mut desk, stewards) = self.desk(cx, election);
            let steward = stewards.get_mut(&name).expect("stewards are never removed");
            steward.advance(&mut desk);
            let (deadline, writes) = (steward.deadline(), steward.awaited_writes());
            self.wake_at = self.wake_at.min(deadline);
            self.saving.extend(writes.into_iter().flatten().map(|write| (write, name.clone())));
        }
    }

    pub fn stir_all(&mut self) {
        self.stirred.extend(self.stewards.keys().cloned());
    }

    pub fn evict(&mut self, cx: &mut Context, election: &mut Election, uuid: Uuid) -> Result<()> {
        let seated = self.stewards.values().flat_map(Steward::members);
        self.roster.evict(cx, election, uuid, seated)?;
        self.stir_all();
        Ok(())
    }

    pub fn deadline(&self) -> Time {
        self.wake_at.min(self.roster.lessees.sweep_at)
    }
}

/// Grants are made without the leader, so it asks the members. It takes them from the record, since
/// a member that has held the lock from before this term has not reported yet.
fn forward_lock_query(cx: &mut Context, election: &Election, name: &Name, query: LockQuery) {
    let Ok(Charter { view, .. }) = record::load(election, name) else { return };
    if view.seats.is_empty() {
        cx.tell(query.asker, name, ToMember::LockHolder(query.id, None));
    }
    view.seats.iter().for_each(|seat| cx.tell(seat.peer, name, ToMember::LockQuery(query)));
}
