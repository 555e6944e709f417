//! Which session each ephemeral key belongs to, on the leader, for one term.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::election::Election;
use crate::limits::MAX_EPHEMERAL_KEYS;
use crate::log::{OpenTransaction, Table};
use crate::session::{LeaseKind, ParticipantId, Session, SessionTable};
use crate::wire::codec;

/// One long lease of one participant. The log stores it with each of its keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub participant: ParticipantId,
    lease: u64,
    grace_ms: u32,
}

impl Owner {
    pub fn new(participant: ParticipantId, session: Session) -> Owner {
        Owner { participant, lease: session.long, grace_ms: session.grace_ms }
    }

    fn session(self) -> Session {
        Session { short: 0, long: self.lease, grace_ms: self.grace_ms }
    }

    pub(super) fn is_live(self, now: Time, sessions: &SessionTable) -> bool {
        sessions.is_live(now, LeaseKind::Long, self.participant, self.session())
    }
}

pub(crate) struct Ephemerals {
    owners: BTreeMap<Arc<str>, Owner>,
    keys: BTreeMap<Owner, BTreeSet<Arc<str>>>,
    /// Owners that are gone, and may still have keys.
    ended: BTreeSet<Owner>,
    /// The owners are looked at when the sessions have changed, and when an inherited one runs out.
    seen_changes: u64,
    check_at: Time,
}

impl Ephemerals {
    /// For a leader that has written nothing yet in its term.
    pub fn load(election: &Election) -> Ephemerals {
        let (owners, keys, ended) = Default::default();
        let mut loaded = Ephemerals { owners, keys, ended, seen_changes: 0, check_at: Time::NEVER };
        for (key, owner) in election.scan(Table::Owners, "") {
            codec::decode(owner).into_iter().for_each(|owner| loaded.insert(key.into(), owner));
        }
        loaded
    }

    fn insert(&mut self, key: Arc<str>, owner: Owner) {
        if !self.keys.contains_key(&owner) {
            self.check_at = Time::ZERO;
        }
        self.keys.entry(owner).or_default().insert(key.clone());
        self.owners.insert(key, owner);
    }

    pub(super) fn has_room_for(&self, key: &str) -> bool {
        self.owners.len() < MAX_EPHEMERAL_KEYS || self.owners.contains_key(key)
    }

    /// A key belongs to the session of its last write, if that was ephemeral.
    pub(super) fn set_owner(
        &mut self,
        transaction: &mut OpenTransaction,
        key: &Arc<str>,
        owner: Option<Owner>,
    ) {
        if self.owners.get(key) == owner.as_ref() {
            return;
        }
        if let Some(old) = self.owners.remove(key) {
            let keys = self.keys.get_mut(&old).expect("it has this key");
            keys.remove(key);
            if keys.is_empty() {
                self.keys.remove(&old);
                self.ended.remove(&old);
            }
        }
        transaction.write(Table::Owners, key.clone(), owner.map(|it| codec::encode(&it).into()));
        owner.into_iter().for_each(|owner| self.insert(key.clone(), owner));
    }

    /// Notes which owners are gone.
    pub fn follow(&mut self, now: Time, sessions: Option<&SessionTable>) {
        let Some(sessions) = sessions else { return self.check_at = Time::NEVER };
        if std::mem::replace(&mut self.seen_changes, sessions.changes) == sessions.changes
            && now < self.check_at
        {
            return;
        }
        self.ended.extend(self.keys.keys().filter(|owner| !owner.is_live(now, sessions)));
        let ends = self.keys.keys().map(|it| sessions.inherited_end(LeaseKind::Long, it.session()));
        self.check_at = ends.filter(|&end| now < end).fold(Time::NEVER, Time::min);
    }

    /// Takes the word of a participant that it is gone.
    pub fn end(&mut self, participant: ParticipantId) {
        self.ended.extend(self.keys.keys().filter(|owner| owner.participant == participant));
    }

    /// A key that should be deleted, and its owner.
    pub fn next_ended(&self) -> Option<(Arc<str>, Owner)> {
        let owner = self.ended.first()?;
        Some((self.keys[owner].first()?.clone(), *owner))
    }

    pub fn deadline(&self) -> Time {
        self.check_at
    }
}
