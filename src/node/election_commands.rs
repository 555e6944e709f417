//! A machine's commands and queries about elections. [`crate::Election`] documents what they mean.

use std::time::Duration;

use uuid::Uuid;

use super::group::{LeaseCell, context, describe};
use super::{ElectionId, Leader, Machine};
use crate::election::{AdminRequest, Election, Vacancy};
use crate::log::{Save, Stored};
use crate::{DiskOp, ElectionOptions, Error, RequestId, Result};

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
    /// The kind of `reason`. Only the `swimring` program uses it, to choose its advice.
    #[doc(hidden)]
    pub vacancy: Vacancy,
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
        self.check_client_election(options)?;
        self.groups.check(options, self.io.me().uuid)
    }

    /// Joins an election. `saved` is the file `NAME.election`, if [`Machine::poll_save`] has made
    /// one in any run.
    pub fn open_election(
        &mut self,
        options: &ElectionOptions,
        saved: Option<&[u8]>,
    ) -> Result<ElectionId> {
        self.check_election(options)?;
        self.open_decoded_election(options, options.decode(saved)?)
    }

    /// A large file takes a while to decode, which a driver does before it locks the node.
    pub(crate) fn open_decoded_election(
        &mut self,
        options: &ElectionOptions,
        stored: Option<Stored>,
    ) -> Result<ElectionId> {
        self.check_election(options)?;
        options.check_owner(stored.as_ref(), self.io.me().uuid)?;
        let election = Election::new(&mut context(&mut self.io), options.clone(), stored);
        Ok(self.groups.add(&mut self.io, election))
    }

    /// Must follow [`Machine::restart`] for each election, with what is saved by now.
    pub fn restart_election(&mut self, id: ElectionId, saved: Option<&[u8]>) -> Result<()> {
        let group = self.groups.get_mut(id)?;
        let stored = group.election.options().decode(saved)?;
        group.election.options().check_owner(stored.as_ref(), self.io.me().uuid)?;
        group.restart(&mut self.io, stored);
        Ok(())
    }

    /// Leaves an election, handing over any lead.
    pub fn close_election(&mut self, id: ElectionId) {
        if let Ok(group) = self.groups.get_mut(id) {
            group.leave(&mut self.io, &mut self.link, self.swim.table());
            group.election.close(&mut context(&mut self.io));
            self.relay();
        }
        self.forget_election(id);
    }

    pub(crate) fn forget_election(&mut self, id: ElectionId) {
        if let Some(mut group) = self.groups.open.remove(&id) {
            group.leave(&mut self.io, &mut self.link, self.swim.table());
            group.discard(&mut self.io);
        }
    }

    pub(crate) fn election_ids(&self) -> Vec<ElectionId> {
        self.groups.open.keys().copied().collect()
    }

    /// What the driver should do in the `state_dir`, in order and off the machine's thread, up to the
    /// first failure. No more follows for that election until [`Machine::handle_saved`] is called.
    pub fn poll_save(&mut self) -> Option<(ElectionId, Vec<DiskOp>)> {
        self.poll_unencoded_save().map(|(id, save)| (id, save.into_ops()))
    }

    /// For a driver that encodes on the disk's thread.
    pub(crate) fn poll_unencoded_save(&mut self) -> Option<(ElectionId, Save)> {
        self.groups.open.iter_mut().find_map(|(&id, group)| Some((id, group.unsaved.take()?)))
    }

    /// Takes the news that the operations have been done, or why one failed.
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
        let lapsed = || (Vacancy::Other, "this member's lease has run out".into());
        let (vacancy, reason) =
            leader.is_none().then(|| group.vacancy(now).unwrap_or_else(lapsed)).unzip();
        Ok(ElectionStatus {
            leader: leader.map(|leader| describe(leader, self.swim.table())),
            is_leader,
            voters: election.voters().to_vec(),
            reason: reason.map(|text| self.with_names(&text)),
            vacancy: vacancy.unwrap_or(Vacancy::Other),
        })
    }

    /// Hands the lead over.
    pub fn resign(&mut self, id: ElectionId) -> Result<()> {
        self.groups.get_mut(id)?.election.resign(&mut context(&mut self.io))
    }

    /// Sets this member's rank. With `None` it votes, but does not lead.
    pub fn set_rank(&mut self, id: ElectionId, rank: Option<u32>) -> Result<()> {
        self.groups.get_mut(id)?.election.set_rank(&mut context(&mut self.io), rank);
        Ok(())
    }

    /// Asks the leader to hand over to a voter, or with `None` to the best other one.
    pub fn transfer(
        &mut self,
        id: ElectionId,
        voter: impl Into<Option<Uuid>>,
        wait: Duration,
    ) -> Result<RequestId> {
        let request = match (voter.into(), self.election_status(id)?) {
            (Some(voter), _) => AdminRequest::Transfer(voter),
            (None, ElectionStatus { leader: Some(leader), .. }) => {
                AdminRequest::TransferFrom(leader.member.uuid)
            }
            (None, status) => return Err(Error::NoLeader(status.reason.unwrap_or_default())),
        };
        self.ask_leader(id, request, wait)
    }

    /// Asks the leader to add a voter.
    pub fn add_voter(&mut self, id: ElectionId, voter: Uuid, wait: Duration) -> Result<RequestId> {
        self.ask_leader(id, AdminRequest::Add(voter), wait)
    }

    /// Asks the leader to remove a voter.
    pub fn remove_voter(
        &mut self,
        id: ElectionId,
        voter: Uuid,
        wait: Duration,
    ) -> Result<RequestId> {
        self.ask_leader(id, AdminRequest::Remove(voter), wait)
    }

    fn ask_leader(
        &mut self,
        id: ElectionId,
        change: AdminRequest,
        timeout: Duration,
    ) -> Result<RequestId> {
        let election = &mut self.groups.get_mut(id)?.election;
        let request = self.io.events.requests.begin()?;
        let asked = election.ask_leader(&mut context(&mut self.io), request, change, timeout);
        asked.inspect_err(|_| self.io.events.requests.forget(request)).and(Ok(request))
    }
}
