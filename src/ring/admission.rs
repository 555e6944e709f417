//! The leader's knowledge of members that is not about one ring: sessions, admission and eviction.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::context::{Context, Outcome};
use super::message::{JoinError, Message};
use super::store::Store;
use crate::base::member::Peer;
use crate::election::Election;
use crate::limits::MAX_EVICTED;
use crate::session::{ParticipantId, Renewal, SessionTable};
use crate::{Error, Result, Time};

/// The host's decision on an applicant. Unless it is yes, the host is asked again after a lease.
#[derive(Clone, Copy)]
enum Decision {
    Awaited(Time),
    Refused(Time),
    Admitted,
}

pub(super) struct Admission {
    pub sessions: SessionTable,
    /// Whether the host decides who is admitted.
    pub asks_host: bool,
    decisions: BTreeMap<ParticipantId, Decision>,
}

impl Admission {
    pub fn new(election: &Election) -> Admission {
        let sessions = SessionTable::new(election);
        Admission { sessions, asks_host: false, decisions: BTreeMap::new() }
    }

    pub fn renew(
        &mut self,
        cx: &mut Context,
        election: &Election,
        store: &Store,
        (peer, run): (Peer, u64),
        renewal: Renewal,
    ) {
        if store.is_evicted(peer) {
            cx.send(peer, Message::Evicted { boot: peer.boot });
        } else if !self.sessions.has_room_for(ParticipantId { uuid: peer.uuid, run }) {
            cx.send(peer, Message::Refused(JoinError::TooManySessions));
        } else if let Some(grant) = self.sessions.grant(cx.now, election, (peer, run), renewal) {
            cx.send(peer, Message::Lease { run, grant, last_epoch: store.last_epoch });
        }
    }

    /// The next participant of which a lease has begun or ended. An admission lasts one session.
    pub fn poll_change(&mut self, now: Time) -> Option<ParticipantId> {
        let id = self.sessions.poll_change(now)?;
        if self.sessions.get(id).is_none() {
            self.decisions.remove(&id);
        }
        Some(id)
    }

    pub fn is_admitted(&self, id: ParticipantId) -> bool {
        !self.asks_host || matches!(self.decisions.get(&id), Some(Decision::Admitted))
    }

    /// Asks the host about a newcomer if that is due, and says if the answer was no.
    pub fn screen(&mut self, cx: &mut Context, id: ParticipantId) -> Result<(), JoinError> {
        let Some(peer) = self.sessions.get(id).filter(|_| !self.is_admitted(id)) else {
            return Ok(());
        };
        let is_recent = |at: &Time| cx.now - *at < cx.pace;
        match self.decisions.get(&id) {
            Some(Decision::Refused(at)) if is_recent(at) => Err(JoinError::NotAdmitted),
            Some(Decision::Awaited(at)) if is_recent(at) => Ok(()),
            _ => {
                self.decisions.insert(id, Decision::Awaited(cx.now));
                cx.outcomes.push_back(Outcome::Applicant(peer));
                Ok(())
            }
        }
    }

    pub fn decide(&mut self, now: Time, uuid: Uuid, admit: bool) {
        for (_, decision) in self.decisions.range_mut(ParticipantId::runs_of(uuid)) {
            if let Decision::Awaited(_) = decision {
                *decision = if admit { Decision::Admitted } else { Decision::Refused(now) };
            }
        }
    }

    /// Evicts the runs of `uuid` that hold a lease or are among `in_views`.
    pub fn evict(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        store: &mut Store,
        uuid: Uuid,
        in_views: impl Iterator<Item = Peer>,
    ) -> Result<()> {
        let mut runs: Vec<Peer> =
            self.sessions.peers().chain(in_views).filter(|peer| peer.uuid == uuid).collect();
        runs.sort();
        runs.dedup_by_key(|peer| peer.boot);
        if runs.is_empty() {
            return Err(Error::invalid(format!("{uuid} is in no ring of this election")));
        }
        let mut record = store.shared.clone();
        let fresh = runs.iter().filter(|peer| !store.is_evicted(**peer));
        record.evicted.extend(fresh.map(|peer| (peer.uuid, peer.boot)));
        record.evicted.drain(..record.evicted.len().saturating_sub(MAX_EVICTED));
        store.save_shared(election, record)?;
        runs.into_iter().for_each(|peer| cx.send(peer, Message::Evicted { boot: peer.boot }));
        Ok(())
    }
}
