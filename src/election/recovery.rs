//! How a blank voter, one without a record, gets one. It is the recovery protocol of Viewstamped
//! Replication, with a wait for forgotten leases.
//!
//! It cannot tell a first start from a lost disk, so it assumes that it has made promises and
//! forgotten them. Once a lease has passed, each of those has lapsed or is known to enough other
//! voters. Only when no voter has ever seen a term is there nothing to wait for.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::message::{Message, VoterStatus};
use super::record::{LogId, Record};
use super::step::Step;
use super::timers::{self, with_drift};
use crate::Time;
use crate::base::safety::Rule;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Recovery {
    started_at: Time,
    pub query_at: Time,
    statuses: BTreeMap<Uuid, VoterStatus>,
    /// The voters that were asked at once when they first spoke.
    asked_early: BTreeSet<Uuid>,
}

impl Recovery {
    pub fn new(now: Time) -> Recovery {
        let (statuses, asked_early) = Default::default();
        Recovery { started_at: now, query_at: now, statuses, asked_early }
    }

    pub fn handle_timeout(&mut self, step: &mut Step, record: &Record) {
        if step.now >= self.query_at {
            self.query_at = step.after(timers::QUERY_RETRY);
            self.statuses.retain(|&id, status| {
                record.voters.has(id) && step.now < status.echo.asked_at() + step.options.lease
            });
            let me = step.me.uuid;
            let others = record.voters.ids.iter().copied().filter(|&id| id != me);
            step.send_each(others, &Message::StatusRequest(step.echo()));
        }
    }

    /// A voter that we have not heard from is up. At a first start it must be asked before the others
    /// have a term, or we would count for nothing for a lease.
    pub fn notice(&mut self, now: Time, voter: Uuid) {
        if !self.statuses.contains_key(&voter) && self.asked_early.insert(voter) {
            self.query_at = now;
        }
    }

    pub fn hear(&mut self, from: Uuid, status: &VoterStatus) {
        self.statuses.insert(from, status.clone());
    }

    /// Whether every other voter was given the same list, and none has seen a term.
    pub fn is_first_start(&self, me: Uuid, record: &Record) -> bool {
        let is_unused = |status: &VoterStatus| status.term == 0 && status.voters == record.voters;
        let mut others = record.voters.ids.iter().filter(|&&id| id != me);
        record.term == 0 && others.all(|id| self.statuses.get(id).is_some_and(is_unused))
    }

    /// The term to start from, once `record` has all that this member may have promised.
    pub fn conclusion(&self, step: &Step, record: &Record) -> Option<u64> {
        let (voters, me) = (&record.voters, step.me.uuid);
        let others = || voters.ids.iter().filter(|&&id| id != me);
        let statuses = || others().filter_map(|id| self.statuses.get(id));
        if self.is_first_start(me, record) {
            return None;
        }
        if !Rule::RecoverRecord.is_on() {
            return Some(record.term);
        }
        let lease = statuses().map(|status| status.lease).fold(step.options.lease, Ord::max);
        let waited = |status: &&VoterStatus| {
            status.echo.asked_at() >= self.started_at + with_drift(lease)
                || !Rule::RecoveryWaitsOutLease.is_on()
        };
        // One of two voters need not know that the other has since added a third.
        let all_suffice = voters.ids.len() > 2 || record.last_write == LogId::default();
        let heard_enough = (all_suffice && statuses().filter(waited).count() == others().count())
            || statuses().filter(waited).filter(|r| !r.is_blank).count() >= voters.majority();
        let term = statuses().map(|status| status.term).fold(record.term, Ord::max);
        let has_newest = statuses().all(|status| status.last_write <= record.last_write);
        (heard_enough && has_newest && term > 0).then_some(term)
    }
}
