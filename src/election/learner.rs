//! How a member without a record gets one.
//!
//! It cannot tell a first start from a lost disk, so it assumes that it has made promises and
//! forgotten them. Once a lease has passed, each of those has lapsed or is known to enough other
//! voters. Only when no voter has ever seen a term is there nothing to wait for.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::message::{Message, Report};
use super::record::{Record, Stamp};
use super::step::Step;
use super::with_drift;
use crate::Time;
use crate::base::safety::Rule;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Learner {
    started_at: Time,
    pub poll_at: Time,
    reports: BTreeMap<Uuid, Report>,
    /// The voters for whose sake a poll has been brought forward.
    hastened_for: BTreeSet<Uuid>,
}

impl Learner {
    pub fn new(now: Time) -> Learner {
        let (reports, hastened_for) = Default::default();
        Learner { started_at: now, poll_at: now, reports, hastened_for }
    }

    pub fn handle_timeout(&mut self, step: &mut Step, record: &Record) {
        if step.now >= self.poll_at {
            self.poll_at = step.after(10);
            self.reports.retain(|&id, report| {
                record.roster.has(id) && step.now < report.receipt.asked_at() + step.options.lease
            });
            let me = step.me.uuid;
            let others = record.roster.ids.iter().copied().filter(|&id| id != me);
            step.send_each(others, &Message::Poll(step.receipt()));
        }
    }

    /// A voter that we have not heard from is up. At a first start it must be asked before the others
    /// have a term, or we would count for nothing for a lease.
    pub fn notice(&mut self, now: Time, voter: Uuid) {
        if !self.reports.contains_key(&voter) && self.hastened_for.insert(voter) {
            self.poll_at = now;
        }
    }

    pub fn hear(&mut self, from: Uuid, report: &Report) {
        self.reports.insert(from, report.clone());
    }

    /// Whether every other voter was given the same list, and none has seen a term.
    pub fn is_first_start(&self, me: Uuid, record: &Record) -> bool {
        let is_unused = |report: &Report| report.term == 0 && report.roster == record.roster;
        let mut others = record.roster.ids.iter().filter(|&&id| id != me);
        record.term == 0 && others.all(|id| self.reports.get(id).is_some_and(is_unused))
    }

    /// The term to start from, once `record` has all that this member may have promised.
    pub fn conclusion(&self, step: &Step, record: &Record) -> Option<u64> {
        let (roster, me) = (&record.roster, step.me.uuid);
        let others = || roster.ids.iter().filter(|&&id| id != me);
        let reports = || others().filter_map(|id| self.reports.get(id));
        if self.is_first_start(me, record) {
            return None;
        }
        if !Rule::RecoverRecord.is_on() {
            return Some(record.term);
        }
        let lease = reports().map(|report| report.lease).fold(step.options.lease, Ord::max);
        let waited = |report: &&Report| {
            report.receipt.asked_at() >= self.started_at + with_drift(lease)
                || !Rule::RecoveryWaitsOutLease.is_on()
        };
        // One of two voters need not know that the other has since added a third.
        let all_suffice = roster.ids.len() > 2 || record.stamp == Stamp::default();
        let heard_enough = (all_suffice && reports().filter(waited).count() == others().count())
            || reports().filter(waited).filter(|r| !r.is_blank).count() >= roster.majority();
        let term = reports().map(|report| report.term).fold(record.term, Ord::max);
        let has_newest = reports().all(|report| report.stamp <= record.stamp);
        (heard_enough && has_newest && term > 0).then_some(term)
    }
}
