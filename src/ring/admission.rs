//! The leader's knowledge of members that is not about one ring: leases, admission and eviction.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::context::{Context, Outcome};
use super::lease::SessionTable;
use super::message::{JoinError, Message};
use super::record::{self, SESSION_RECORD_KEY, SessionRecord};
use super::types::{ParticipantId, ViewMember};
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::{Election, with_drift};
use crate::limits::MAX_EVICTED;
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
    record: SessionRecord,
    /// The longest lease that a later leader is sure to wait out.
    saved_length: Duration,
    /// The write that will cover the election's whole lease.
    length_write: Option<u64>,
    /// Whether the host decides who is admitted.
    pub asks_host: bool,
    decisions: BTreeMap<ParticipantId, Decision>,
}

impl Admission {
    pub fn new(cx: &Context, record: SessionRecord, durable: bool) -> Admission {
        // With no voters the record dies with each leader, so assume that there was one.
        let inherited = if durable { record.lease } else { cx.lease_length };
        Admission {
            sessions: SessionTable::new(cx.now + with_drift(inherited)),
            saved_length: record.lease,
            record,
            length_write: None,
            asks_host: false,
            decisions: BTreeMap::new(),
        }
    }

    pub fn renew(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        member: ViewMember,
        asked: u64,
    ) {
        if self.is_evicted(member.peer) {
            return cx.send(member.peer, Message::Evicted { boot: member.peer.boot });
        }
        let length = cx.lease_length;
        let may_shorten = self.sessions.inherited_until <= cx.now;
        if self.record.lease < length || (self.record.lease > length && may_shorten) {
            let record = SessionRecord { lease: length, ..self.record.clone() };
            if let Some(write) = record::save(election, SESSION_RECORD_KEY, &record) {
                (self.record, self.length_write) = (record, Some(write));
            }
        }
        if self.length_write.take_if(|write| *write <= election.commit_index()).is_some() {
            self.saved_length = length;
        }
        let duration =
            if Rule::SaveLeaseLengthFirst.is_on() { self.saved_length.min(length) } else { length };
        if !duration.is_zero() && self.sessions.grant(cx.now, member, duration) {
            let ViewMember { run, session, .. } = member;
            cx.send(member.peer, Message::Lease { run, session, asked, duration });
        }
    }

    /// Forgets members whose leases ran out, and returns whether any did.
    pub fn sweep(&mut self, now: Time) -> bool {
        let any = self.sessions.sweep(now);
        if any {
            self.decisions.retain(|id, _| self.sessions.get(*id).is_some());
        }
        any
    }

    pub fn is_evicted(&self, peer: Peer) -> bool {
        self.record.evicted.contains(&(peer.uuid, peer.boot))
    }

    /// Whether a member may be in the next view.
    pub fn is_eligible(&self, now: Time, member: &ViewMember) -> bool {
        self.sessions.is_live(now, member) && !self.is_evicted(member.peer)
    }

    pub fn is_admitted(&self, id: ParticipantId) -> bool {
        !self.asks_host || matches!(self.decisions.get(&id), Some(Decision::Admitted))
    }

    /// Asks the host about a newcomer if that is due, and says if the answer was no.
    pub fn screen(&mut self, cx: &mut Context, id: ParticipantId) -> Result<(), JoinError> {
        let Some(entry) = self.sessions.get(id).filter(|_| !self.is_admitted(id)) else {
            return Ok(());
        };
        let is_recent = |at: &Time| cx.now - *at < cx.lease_length;
        match self.decisions.get(&id) {
            Some(Decision::Refused(at)) if is_recent(at) => Err(JoinError::NotAdmitted),
            Some(Decision::Awaited(at)) if is_recent(at) => Ok(()),
            _ => {
                self.decisions.insert(id, Decision::Awaited(cx.now));
                cx.outcomes.push_back(Outcome::Applicant(entry.peer));
                Ok(())
            }
        }
    }

    pub fn decide(&mut self, now: Time, uuid: Uuid, admit: bool) {
        let runs = ParticipantId { uuid, run: 0 }..=ParticipantId { uuid, run: u64::MAX };
        for (_, decision) in self.decisions.range_mut(runs) {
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
        let mut record = self.record.clone();
        let fresh = runs.iter().filter(|peer| !self.is_evicted(**peer));
        record.evicted.extend(fresh.map(|peer| (peer.uuid, peer.boot)));
        record.evicted.drain(..record.evicted.len().saturating_sub(MAX_EVICTED));
        record::save(election, SESSION_RECORD_KEY, &record).ok_or(JoinError::RecordFull)?;
        self.record = record;
        runs.into_iter().for_each(|peer| cx.send(peer, Message::Evicted { boot: peer.boot }));
        Ok(())
    }
}
