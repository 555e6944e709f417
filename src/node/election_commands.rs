//! A machine's commands and queries about elections. [`crate::Election`] documents what they mean.

use std::time::Duration;

use uuid::Uuid;

use super::group::{LeaseCell, context, describe};
use super::{ElectionId, Leader, Machine};
use crate::election::{ConfChange, Election, Record};
use crate::{ElectionOptions, Error, RequestId, Result};

/// What one member knows of an election.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElectionStatus {
    /// Who leads.
    pub leader: Option<Leader>,
    /// Whether this member held the lease, in the term of `leader`, when the status was taken.
    pub is_leader: bool,
    /// The voters, in ascending order. There are none with [`Voters::None`](crate::Voters::None),
    /// or while [`Voters::Learn`](crate::Voters::Learn) has heard no list.
    pub voters: Vec<Uuid>,
    /// Why there is no leader, in words for an operator; `None` if there is one.
    pub reason: Option<String>,
}

impl Machine {
    pub(super) fn flush_groups(&mut self) {
        let is_silent = self.watchdog.is_stalled() || self.swim.has_yielded();
        for group in self.groups.open.values_mut() {
            group.flush(&mut self.io, &mut self.link, &mut self.swim, is_silent);
        }
    }

    pub(crate) fn check_election(&self, options: &ElectionOptions) -> Result<()> {
        self.check_has_table("an election")?;
        self.groups.check(options, self.io.me().uuid)
    }

    /// Joins an election. `saved` is what [`Machine::poll_save`] last gave for it, in any run.
    pub fn open_election(
        &mut self,
        options: &ElectionOptions,
        saved: Option<&[u8]>,
    ) -> Result<ElectionId> {
        self.check_election(options)?;
        let record = self.decode_record(options, saved)?;
        let election = Election::new(&mut context(&mut self.io), options.clone(), record);
        Ok(self.groups.add(&mut self.io, election))
    }

    /// Must follow [`Machine::restart`] for each election, with what is saved by now.
    pub fn restart_election(&mut self, id: ElectionId, saved: Option<&[u8]>) -> Result<()> {
        let record = self.decode_record(self.groups.get(id)?.election.options(), saved)?;
        self.groups.get_mut(id)?.restart(&mut self.io, record);
        Ok(())
    }

    fn decode_record(&self, of: &ElectionOptions, saved: Option<&[u8]>) -> Result<Option<Record>> {
        let (Some(bytes), Some(path)) = (saved, of.record_path()) else { return Ok(None) };
        let (owner, record) = Record::decode(bytes).map_err(|cause| cause.explain(&path))?;
        if (owner.uuid, &owner.election) == (self.io.me().uuid, &of.name) {
            return Ok(Some(record));
        }
        Err(Error::Record(format!(
            "{path:?} belongs to member {} in election {:?}, and this is member {}: give each \
             member its own state_dir, and a uuid that stays the same across restarts",
            owner.uuid,
            owner.election,
            self.io.me().uuid
        )))
    }

    /// Leaves an election, handing over any lead.
    pub fn close_election(&mut self, id: ElectionId) {
        if let Ok(group) = self.groups.get_mut(id) {
            group.leave_rings(&mut self.io, &mut self.link, self.swim.table());
            group.election.close(&mut context(&mut self.io));
            self.relay();
        }
        self.forget_election(id);
    }

    pub(crate) fn forget_election(&mut self, id: ElectionId) {
        if let Some(mut group) = self.groups.open.remove(&id) {
            group.leave_rings(&mut self.io, &mut self.link, self.swim.table());
            group.discard(&mut self.io);
        }
    }

    pub(crate) fn election_ids(&self) -> Vec<ElectionId> {
        self.groups.open.keys().copied().collect()
    }

    /// A record that the driver should put on disk, off the machine's thread. No other follows for
    /// that election until [`Machine::handle_saved`] is called.
    pub fn poll_save(&mut self) -> Option<(ElectionId, Vec<u8>)> {
        self.groups.open.iter_mut().find_map(|(&id, group)| Some((id, group.unsaved.take()?)))
    }

    /// Takes the news that a record would now survive a power cut, or why it may not.
    pub fn handle_saved(&mut self, id: ElectionId, outcome: Result<(), String>) {
        if let Some(group) = self.groups.open.get_mut(&id) {
            group.election.handle_saved(&mut context(&mut self.io), outcome);
            group.log_trouble(&mut self.io, self.swim.table());
        }
    }

    pub(crate) fn lease_cell(&self, id: ElectionId) -> LeaseCell {
        self.groups.open.get(&id).map(|group| group.lease.clone()).unwrap_or_default()
    }

    /// What this node knows of an election.
    pub fn election_status(&self, id: ElectionId) -> Result<ElectionStatus> {
        let group = self.groups.get(id)?;
        let (election, now) = (&group.election, self.io.now);
        let is_leader = now < election.lease_until();
        // The lease may have run out since the last input.
        let leader = election.leader().filter(|l| is_leader || l.peer.uuid != self.io.me().uuid);
        let lapsed = || "this member's lease has run out".into();
        Ok(ElectionStatus {
            leader: leader.map(|leader| describe(leader, self.swim.table())),
            is_leader,
            voters: election.voters().to_vec(),
            reason: leader.is_none().then(|| group.vacancy(now).unwrap_or_else(lapsed)),
        })
    }

    /// Hands the lead over.
    pub fn resign(&mut self, id: ElectionId) -> Result<()> {
        self.groups.get_mut(id)?.election.resign(&mut context(&mut self.io))
    }

    /// Asks the leader to add a voter.
    pub fn add_voter(&mut self, id: ElectionId, voter: Uuid, wait: Duration) -> Result<RequestId> {
        self.change_voters(id, ConfChange::Add(voter), wait)
    }

    /// Asks the leader to remove a voter.
    pub fn remove_voter(
        &mut self,
        id: ElectionId,
        voter: Uuid,
        wait: Duration,
    ) -> Result<RequestId> {
        self.change_voters(id, ConfChange::Remove(voter), wait)
    }

    fn change_voters(
        &mut self,
        id: ElectionId,
        change: ConfChange,
        timeout: Duration,
    ) -> Result<RequestId> {
        let election = &mut self.groups.get_mut(id)?.election;
        let request = self.io.events.requests.begin()?;
        let asked = election.change_voters(&mut context(&mut self.io), request, change, timeout);
        asked.inspect_err(|_| self.io.events.requests.forget(request)).and(Ok(request))
    }
}
