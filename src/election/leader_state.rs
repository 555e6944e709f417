//! One term of a leader: its lease, its commit index and its changes of voters.
//!
//! The winner of a vote leads once a majority has granted it a lease, and the term ends for good when
//! that lapses. As in Raft, it serves from its log only once it has committed an entry of its own.
//! Its own disk is one voter's among the others, so it may be the slow one.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::message::{AdminRequest, AppendResponse, LeaseGrant, Message, Obstacle, Priority, To};
use super::progress::Progress;
use super::step::Step;
use super::timers;
use super::voter::Voter;
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::{MAX_VOTERS, MIN_LEASE};
use crate::log::{Command, DiskId, Entry, Log, VoterSet};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LeaderState {
    pub term: u64,
    /// The index of its first entry.
    first_index: u64,
    /// Whether it has held a lease, as a member of a group whose id is committed.
    leads: bool,
    lease_until: Time,
    /// When the leases of all earlier leaders have ended, released or not.
    pub inherited_until: Time,
    /// When it gives up if it does not lead by then.
    give_up_at: Time,
    /// The shortest lease that a voter gives, which sets the pace of renewals.
    shortest_lease: Duration,
    renewed_at: Option<Time>,
    /// The commit index at that renewal. Under steady writes a voter can be asked for no more.
    renewal_commit: u64,
    /// The voters, with any that is joining or leaving.
    progress: BTreeMap<Uuid, Progress>,
    /// A member that is catching up to be added, and when it is given up.
    joiner: Option<(Uuid, Time)>,
    /// The request whose change of voters is in the log and not yet complete.
    requester: Option<(Peer, u64)>,
}

impl LeaderState {
    /// `first` is the command of its first entry.
    pub fn new(
        step: &Step,
        log: &mut Log,
        term: u64,
        first: Command,
        inherited_until: Time,
    ) -> LeaderState {
        let first_index = log.push(Entry { term, command: first });
        let ids = log.voters().ids.iter().chain(&log.applied_voters().ids);
        LeaderState {
            term,
            first_index,
            leads: false,
            lease_until: Time::ZERO,
            inherited_until,
            give_up_at: step.after(timers::FIRST_LEASE),
            shortest_lease: step.options.lease,
            renewed_at: None,
            renewal_commit: 0,
            progress: ids.map(|&id| (id, Progress::new(first_index - 1))).collect(),
            joiner: None,
            requester: None,
        }
    }

    pub fn leads(&self) -> bool {
        self.leads
    }

    pub fn has_committed(&self, log: &Log) -> bool {
        log.commit_index() >= self.first_index || !Rule::CommitInOwnTerm.is_on()
    }

    /// The voters, without a change of its own that is not committed.
    pub fn voters<'a>(&self, log: &'a Log) -> &'a VoterSet {
        if self.has_committed(log) { log.applied_voters() } else { log.voters() }
    }

    /// [`Time::ZERO`] until it leads.
    pub fn lease_until(&self) -> Time {
        if self.leads { self.lease_until } else { Time::ZERO }
    }

    pub fn ends_at(&self) -> Time {
        if self.lease_until == Time::ZERO { self.give_up_at } else { self.lease_until }
    }

    pub fn recipients(&self) -> Vec<Uuid> {
        self.progress.keys().copied().collect()
    }

    /// The entries after this index are still to be sent to some voter.
    pub fn needed_after(&self, now: Time) -> u64 {
        self.progress.values().map(|it| it.needed_after(now)).fold(u64::MAX, Ord::min)
    }

    pub fn deadline(&self, me: Uuid, log: &Log) -> Time {
        let others = self.progress.iter().filter(|&(&id, _)| id != me);
        others.map(|(_, it)| it.deadline(log)).fold(self.renew_at().min(self.ends_at()), Ord::min)
    }

    fn renew_at(&self) -> Time {
        let Some(last) = self.renewed_at else { return Time::ZERO };
        let is_answered = self.lease_until >= last + self.shortest_lease && self.joiner.is_none();
        last + if is_answered { timers::RENEWAL } else { timers::RENEWAL_RETRY }
            .of(self.shortest_lease)
    }

    pub fn handle_grant(&mut self, step: &Step, from: Peer, grant: LeaseGrant) {
        if let Some(progress) =
            self.progress.get_mut(&from.uuid).filter(|_| grant.term == self.term)
        {
            let lease = grant.lease.min(step.options.lease);
            self.shortest_lease = self.shortest_lease.min(lease).max(MIN_LEASE);
            progress.handle_grant(step.now, from.boot, grant, lease);
        }
    }

    pub fn handle_response(&mut self, now: Time, log: &Log, from: Uuid, response: AppendResponse) {
        if let Some(progress) = self.progress.get_mut(&from).filter(|_| response.term == self.term)
        {
            progress.handle_response(now, log, response);
        }
    }

    /// The greatest value that a majority of `voters` has reached.
    fn agreed<T: Ord + Copy + Default>(
        &self,
        voters: &VoterSet,
        value: impl Fn(&Progress) -> T,
    ) -> T {
        voters.agreed(|id, disk| {
            self.progress.get(&id).filter(|it| it.is_on(disk)).map_or(T::default(), &value)
        })
    }

    /// Advances the lease, the commit index and any change of voters, and sends what is due.
    pub fn settle(&mut self, step: &mut Step, voter: &mut Voter) {
        let (me, has_saved_term) = (step.me.uuid, voter.has_saved(self.term));
        let log = &mut voter.log;
        if let Some(own) = self.progress.get_mut(&me).filter(|_| has_saved_term) {
            own.note_disk(voter.hard_state.disk);
            own.note_saved(step.now, log.saved_index());
            own.sent_after = log.last().index;
        }
        self.lease_until = self.lease_until.max(self.agreed(log.voters(), |it| it.until));
        let replicated = self.agreed(log.voters(), |it| it.match_index);
        if replicated >= self.first_index || !Rule::CommitInOwnTerm.is_on() {
            log.commit(replicated);
        }
        let has_id = voter.hard_state.binding.group().is_some() || self.has_committed(log);
        self.leads |= has_id && self.lease_until > step.now && step.is_willing;
        self.advance_voters(step, log);
        if step.now >= self.renew_at() {
            (self.renewed_at, self.renewal_commit) = (Some(step.now), log.commit_index());
            let (echo, term, commit) = (step.echo(), self.term, log.commit_index());
            let LeaderState { leads, shortest_lease, .. } = *self;
            let renewal = Message::LeaseRequest { echo, term, commit, leads, shortest_lease };
            step.send_each(self.progress.keys().copied(), &renewal);
        }
        for (&id, progress) in self.progress.iter_mut().filter(|&(&id, _)| id != me) {
            if let Some(message) = progress.poll(step, log, self.term, self.shortest_lease) {
                step.send(To::Member(id), message);
            }
            if let Some(message) = progress.poll_commit(log, self.term) {
                step.send(To::Member(id), message);
            }
        }
    }

    /// Sends a successor the entries that it lacks, so that the others can vote for it.
    pub fn send_rest(&mut self, step: &mut Step, log: &Log, to: Uuid) {
        if let Some(progress) = self.progress.get_mut(&to).filter(|it| !it.has_received(log)) {
            step.send(To::Member(to), progress.next_message(log, self.term, false));
        }
    }

    /// Whether the voters may change. The last change must be committed, and every lease must have
    /// come to rest on the new set, or two more changes could leave it with none of their majorities.
    pub fn are_voters_settled(&self, now: Time, log: &Log) -> bool {
        let granted = self.agreed(log.voters(), |it| it.until);
        let is_complete = !log.has_uncommitted_voters()
            && granted >= self.lease_until
            && granted.max(now) >= self.inherited_until;
        self.leads && self.has_committed(log) && (is_complete || !Rule::OneConfChange.is_on())
    }

    /// The progress of a voter that is up. One that missed two renewals has probably crashed.
    fn answering(&self, now: Time, log: &Log, id: Uuid) -> Option<&Progress> {
        let confirmed_at = self.agreed(log.voters(), Progress::asked_at);
        let missed_two = timers::RENEWAL.of(self.shortest_lease) * 2;
        self.progress
            .get(&id)
            .filter(|it| it.until > now && it.asked_at() + missed_two > confirmed_at)
    }

    /// The disk that answers under a UUID now, if it lacks none but the latest entries.
    fn caught_up(&self, now: Time, log: &Log, id: Uuid) -> Option<DiskId> {
        self.answering(now, log, id)
            .filter(|it| it.match_index >= self.first_index)
            .filter(|it| it.keeps_up(now, self.renewal_commit, self.shortest_lease))?
            .disk
    }

    /// Appends the next set of voters, unless too few of them answer: a set that could not renew the
    /// lease would stop the group. The error lists the silent ones.
    fn change_voters(&mut self, now: Time, log: &mut Log, next: VoterSet) -> Result<(), Vec<Uuid>> {
        let silent =
            next.counted().filter(|&(id, disk)| self.caught_up(now, log, id) != Some(disk));
        let silent: Vec<Uuid> = silent.map(|(id, _)| id).collect();
        if next.counted().count() - silent.len() < next.majority() {
            return Err(silent);
        }
        log.push(Entry { term: self.term, command: Command::Voters(next.into()) });
        self.renewed_at = None;
        Ok(())
    }

    /// Completes a change, and replaces a voter that has come back with a blank disk: the old disk is
    /// removed and the new one added, as two changes. A disk that was replaced never returns so.
    fn advance_voters(&mut self, step: &mut Step, log: &mut Log) {
        self.joiner.take_if(|&mut (_, expires)| step.now >= expires);
        if !self.are_voters_settled(step.now, log) {
            return;
        }
        if let Some((requester, id)) = self.requester.take() {
            step.reply(requester, Message::AdminResponse { id, obstacle: None });
        }
        let joiner = self.joiner.map(|(id, _)| id);
        self.progress.retain(|&id, _| log.voters().has(id) || Some(id) == joiner);
        let replacement =
            log.voters().ids.iter().zip(&log.voters().disks).find_map(|(&id, &old)| {
                let progress = self.progress.get(&id).filter(|it| it.disk != old)?;
                let is_new = progress.grant.as_ref().is_some_and(|grant| !grant.has_counted);
                let disk = self.caught_up(step.now, log, id).filter(|_| old.is_none() || is_new)?;
                Some((id, Some(disk).filter(|_| old.is_none())))
            });
        if let Some((id, disk)) = replacement
            && self.change_voters(step.now, log, log.voters().with(id, disk)).is_ok()
            && disk.is_none()
        {
            step.warn(format!(
                "voter {id} is back without its log, so its old disk counts no more"
            ));
        }
    }

    /// Makes a change of voters, or says what is in its way. The asker repeats it until it is answered.
    pub fn handle_conf_change(
        &mut self,
        step: &mut Step,
        log: &mut Log,
        (from, id): (Peer, u64),
        config_version: u64,
        request: AdminRequest,
    ) {
        if !self.are_voters_settled(step.now, log) {
            return;
        }
        let voters = log.voters();
        let next = match request {
            AdminRequest::Add(voter) if voters.has(voter) => Err(None),
            AdminRequest::Remove(voter) if !voters.has(voter) => Err(None),
            _ if config_version != voters.config_version => return,
            AdminRequest::Add(_) if voters.ids.len() == MAX_VOTERS => {
                Err(Some(Obstacle::TooManyVoters))
            }
            AdminRequest::Add(voter) => {
                self.joiner = Some((voter, step.now + timers::JOINER_WAIT));
                self.progress.entry(voter).or_insert_with(|| {
                    self.renewed_at = None;
                    Progress::new(log.last().index)
                });
                let disk = self.caught_up(step.now, log, voter);
                disk.map(|disk| voters.with(voter, Some(disk)))
                    .ok_or(Some(Obstacle::Silent(vec![voter])))
            }
            AdminRequest::Remove(voter) => Some(voters.without(voter))
                .filter(|next| next.counted().next().is_some())
                .ok_or(Some(Obstacle::LastVoter)),
            AdminRequest::Transfer(_) | AdminRequest::TransferFrom(_) => return,
        };
        let silent = |ids| Some(Obstacle::Silent(ids));
        match next.and_then(|next| self.change_voters(step.now, log, next).map_err(silent)) {
            Ok(()) => (self.requester, self.joiner) = (Some((from, id)), None),
            Err(obstacle) => step.reply(from, Message::AdminResponse { id, obstacle }),
        }
    }

    /// The progress of another voter that counts, answers and is willing to lead.
    pub fn candidate(&self, step: &Step, log: &Log, id: Uuid) -> Option<(Priority, &Progress)> {
        let (progress, disk) = (self.answering(step.now, log, id)?, log.voters().disk_of(id)?);
        let is_fit = progress.is_on(disk) && progress.sent_after >= self.renewal_commit;
        let rank = progress.grant.as_ref()?.rank.filter(|_| is_fit && id != step.me.uuid)?;
        Some(((rank, id), progress))
    }

    /// Whether a voter has said that it will not lead.
    pub fn declines(&self, id: Uuid) -> bool {
        self.progress.get(&id).and_then(|it| it.grant.as_ref()).is_some_and(|it| it.rank.is_none())
    }

    /// The best voter to hand over to: one whose disk is not slow, if there is any.
    pub fn transferee(&self, step: &Step, log: &Log) -> Option<(Priority, &Progress)> {
        let candidates = log.voters().ids.iter().filter_map(|&id| self.candidate(step, log, id));
        candidates.min_by_key(|(priority, progress)| (progress.is_slow(), *priority))
    }
}
