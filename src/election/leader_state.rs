//! One term of a leader: its lease, its writes and its changes to the list of voters.
//!
//! As in Raft, the winner of a vote first commits a write of its own term. It leads once it has that
//! and a majority's leases. A term ends for good when its lease lapses.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::group_id::GroupId;
use super::message::{LeaseGrant, Message, Obstacle, Priority};
use super::record::{LogId, Record};
use super::step::Step;
use super::timers;
use super::voter_set::{ConfChange, VoterSet};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::{MAX_VOTERS, MIN_LEASE};

/// What the leader knows of one voter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Progress {
    boot: u64,
    /// When the newest renewal that it answered was sent.
    asked_at: Time,
    until: Time,
    /// The last write of this term on its disk.
    match_index: u64,
    rank: Option<u32>,
    /// Since when it has been willing to lead and has granted leases without a gap.
    steady_since: Time,
}

/// A request to change the voters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ConfChangeRequest {
    pub from: Peer,
    pub id: u64,
    pub change: ConfChange,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeaderState {
    pub term: u64,
    /// The voters, without any change that is under way. The record has the list with it.
    pub voters: VoterSet,
    /// The last write that a majority has saved; zero until that is one of this term.
    pub commit_index: u64,
    lease_until: Time,
    /// When it gives up if it does not lead by then.
    give_up_at: Time,
    /// The shortest lease that a voter gives, which sets the pace of renewals.
    shortest_lease: Duration,
    renewed_at: Option<Time>,
    /// The version that the last renewal told of.
    announced: u64,
    progress: BTreeMap<Uuid, Progress>,
    /// A change that waits for the members of the new list, and when it is dropped.
    proposed: Option<(ConfChangeRequest, Time)>,
    /// The change that is in the record, and its version.
    written: Option<(ConfChangeRequest, u64)>,
}

impl LeaderState {
    pub fn new(step: &mut Step, record: &mut Record) -> LeaderState {
        record.group = record.binding.group().or(record.group).or_else(|| {
            let founded_at = (record.last_write == LogId::default()).then_some(step.unix_time);
            Some(GroupId::draw(step.rng, founded_at, record.voters.ids.len()))
        });
        record.advance(record.term);
        LeaderState {
            term: record.term,
            voters: record.voters.clone(),
            commit_index: 0,
            lease_until: Time::ZERO,
            give_up_at: step.after(timers::FIRST_COMMIT),
            shortest_lease: step.options.lease,
            renewed_at: None,
            announced: 0,
            progress: BTreeMap::new(),
            proposed: None,
            written: None,
        }
    }

    pub fn leads(&self) -> bool {
        self.commit_index > 0
    }

    /// [`Time::ZERO`] until it leads.
    pub fn lease_until(&self) -> Time {
        if self.leads() { self.lease_until } else { Time::ZERO }
    }

    pub fn ends_at(&self) -> Time {
        if self.leads() { self.lease_until } else { self.give_up_at }
    }

    pub fn deadline(&self, record: &Record) -> Time {
        self.renew_at(record).min(self.ends_at())
    }

    fn renew_at(&self, record: &Record) -> Time {
        let Some(last) = self.renewed_at.filter(|_| self.announced == record.last_write.index)
        else {
            return Time::ZERO;
        };
        let is_answered = self.commit_index == self.announced
            && self.lease_until >= last + self.shortest_lease
            && self.proposed.is_none();
        last + if is_answered { timers::RENEWAL } else { timers::RENEWAL_RETRY }
            .of(self.shortest_lease)
    }

    pub fn renew(&mut self, step: &mut Step, record: &Record) {
        (self.renewed_at, self.announced) = (Some(step.now), record.last_write.index);
        let (echo, leads) = (step.echo(), self.leads());
        let renew =
            Message::LeaseRequest { echo, term: self.term, last_write: record.last_write, leads };
        step.send_each(self.recipients(record), &renew);
    }

    /// The voters, with any that is joining or leaving.
    pub fn recipients(&self, record: &Record) -> Vec<Uuid> {
        let mut ids = [&self.voters.ids[..], &record.voters.ids].concat();
        if let Some((ConfChangeRequest { change: ConfChange::Add(id), .. }, _)) = self.proposed {
            ids.push(id);
        }
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn handle_grant(&mut self, step: &Step, record: &Record, from: Peer, grant: &LeaseGrant) {
        if grant.term != self.term || !self.recipients(record).contains(&from.uuid) {
            return;
        }
        let lease = grant.lease.min(step.options.lease);
        self.shortest_lease = self.shortest_lease.min(lease).max(MIN_LEASE);
        let asked_at = grant.echo.asked_at();
        let start = if Rule::LeaseFromRequest.is_on() { asked_at } else { step.now };
        let saved = if grant.saved.term == self.term { grant.saved.index } else { 0 };
        let (boot, until, rank) = (from.boot, start + lease, grant.rank);
        let mut progress =
            Progress { boot, asked_at, until, match_index: saved, rank, steady_since: step.now };
        match self.progress.get(&from.uuid) {
            Some(old) if old.asked_at > asked_at => return,
            Some(old) if old.boot == boot && old.until > step.now => {
                progress.match_index = saved.max(old.match_index);
                if old.rank.is_some() {
                    progress.steady_since = old.steady_since;
                }
            }
            _ => {}
        }
        self.progress.insert(from.uuid, progress);
    }

    /// A voter's progress counts only during its lease, since one that loses its disk waits no longer.
    fn progress(&self, step: &Step, id: Uuid) -> Option<&Progress> {
        self.progress.get(&id).filter(|progress| progress.until > step.now)
    }

    /// When the newest renewal that a majority has answered was sent.
    fn confirmed_at(&self) -> Time {
        self.voters
            .agreed(|id| self.progress.get(&id).map_or(Time::ZERO, |progress| progress.asked_at))
    }

    /// Advances the lease, the commit index and any change of voters, from the grants so far.
    pub fn advance(&mut self, step: &mut Step, record: &mut Record) {
        let until = |id| self.progress.get(&id).map_or(Time::ZERO, |progress| progress.until);
        // The two lists differ by one voter, so a majority of either meets every rival's.
        let (old, new) = (self.voters.agreed(until), record.voters.agreed(until));
        // Once the new list is saved, the lease must come to rest on it, even if its leases are shorter.
        let is_saved = self.written.is_some_and(|(_, version)| self.commit_index >= version);
        self.lease_until = self.lease_until.max(if is_saved { new } else { old.max(new) });
        let saved = record
            .voters
            .agreed(|id| self.progress(step, id).map_or(0, |progress| progress.match_index));
        self.commit_index = self.commit_index.max(saved);
        if !Rule::CommitInOwnTerm.is_on() && self.lease_until > step.now {
            self.commit_index = self.commit_index.max(record.parent.index + 1);
        }
        let is_complete = |&mut (_, version): &mut (ConfChangeRequest, u64)| {
            (self.commit_index >= version && new >= self.lease_until)
                || !Rule::OneConfChange.is_on()
        };
        if let Some((request, _)) = self.written.take_if(is_complete) {
            self.voters = record.voters.clone();
            self.progress.retain(|&id, _| record.voters.has(id));
            step.reply(
                request.from,
                Message::ConfChangeResponse { id: request.id, obstacle: None },
            );
        }
        self.proposed.take_if(|(_, expires)| step.now >= *expires);
        if let Some((request, _)) = self.proposed.filter(|(p, _)| self.is_ready(step, p.change)) {
            record.voters = self.voters.changed(request.change);
            (self.written, self.proposed) = (Some((request, record.advance(self.term))), None);
        }
    }

    pub fn renew_if_due(&mut self, step: &mut Step, record: &Record) {
        if step.now >= self.renew_at(record) {
            self.renew(step, record);
        }
    }

    /// The members of `voters` that hold no record of this term, or have stopped answering.
    fn silent(&self, step: &Step, voters: &VoterSet) -> Vec<Uuid> {
        let confirmed_at = self.confirmed_at();
        let is_silent = |&id: &Uuid| {
            self.progress(step, id).is_none_or(|progress| {
                progress.match_index == 0 || progress.asked_at < confirmed_at
            })
        };
        voters.ids.iter().copied().filter(is_silent).collect()
    }

    /// A list that could not renew the lease would stop the cluster, so it is never written.
    fn is_ready(&self, step: &Step, change: ConfChange) -> bool {
        let voters = self.voters.changed(change);
        let silent = self.silent(step, &voters);
        !matches!(change, ConfChange::Add(id) if silent.contains(&id))
            && voters.ids.len() - silent.len() >= voters.majority()
    }

    pub fn handle_conf_change(
        &mut self,
        step: &mut Step,
        request: ConfChangeRequest,
        config_version: u64,
    ) {
        if !self.leads() || self.written.is_some() {
            return;
        }
        let (count, change) = (self.voters.ids.len(), request.change);
        let obstacle = match change {
            ConfChange::Add(id) if self.voters.has(id) => None,
            ConfChange::Remove(id) if !self.voters.has(id) => None,
            _ if config_version != self.voters.config_version => return,
            ConfChange::Add(_) if count == MAX_VOTERS => Some(Obstacle::TooManyVoters),
            ConfChange::Remove(_) if count == 1 => Some(Obstacle::LastVoter),
            _ => {
                self.proposed = Some((request, step.after(timers::JOINER_WAIT)));
                // Joiners that were given up on must not pile up.
                self.progress.retain(|&id, _| self.voters.has(id) || change == ConfChange::Add(id));
                Some(Obstacle::Silent(self.silent(step, &self.voters.changed(change))))
            }
        };
        step.reply(request.from, Message::ConfChangeResponse { id: request.id, obstacle });
    }

    /// The best other voter that is willing to lead, and since when it has been without a gap.
    pub fn transferee(&self, step: &Step) -> Option<(Priority, Time)> {
        let confirmed_at = self.confirmed_at();
        let priority = |&id: &Uuid| {
            let progress = self.progress(step, id)?;
            // One that missed two renewals has probably crashed.
            let is_recent =
                progress.asked_at + timers::RENEWAL.of(self.shortest_lease) * 2 > confirmed_at;
            let rank = progress.rank.filter(|_| is_recent && id != step.me.uuid)?;
            Some(((rank, id), progress.steady_since))
        };
        self.voters.ids.iter().filter_map(priority).min()
    }
}
