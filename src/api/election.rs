//! The handle through which a host takes part in one election.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use uuid::Uuid;

use super::Node;
use crate::driver::clock;
use crate::driver::handle::Handle;
use crate::driver::process::process;
use crate::driver::record_file::RecordFile;
use crate::driver::store::Store;
use crate::election::{check_name, check_voters, record_path};
use crate::log::{self, Sizes, Stored};
use crate::node::{ElectionId, LeaseCell};
use crate::{ElectionOptions, ElectionStatus, Error, Leader, RequestId, Result};

/// One member's part in a leader election. Any thread may use it. Dropping it closes it.
///
/// Each change of leader is also an [`Event::Leader`](crate::Event::Leader) of the node.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, ElectionOptions, Node, Uuid, Voters};
///
/// let id = Uuid::from_u128(1);
/// let node = Node::new(&Config::new().uuid(id).uri("127.0.0.1:0".parse().unwrap()))?;
/// let state_dir = tempfile::tempdir().unwrap();
/// let mut options = ElectionOptions::new(Voters::List(vec![id]));
/// options.state_dir = Some(state_dir.path().into());
/// let election = node.election(&options)?;
/// let leader = election.wait_leader(Duration::from_secs(10))?;
/// assert_eq!((leader.member.uuid, leader.term), (id, 1));
/// # Ok::<(), swimring::Error>(())
/// ```
pub struct Election {
    pub(super) node: Handle,
    pub(super) id: ElectionId,
    lease: LeaseCell,
}

impl Node {
    /// Joins an election, as a voter if the list of voters names this node. With a `state_dir` it
    /// reads the record, and waits up to half a second if that is locked.
    pub fn election(&self, options: &ElectionOptions) -> Result<Election> {
        self.0.command(|machine| machine.check_election(options))?;
        let mut options = options.clone();
        // Held from the lock on, so that no fork copies a lock that it would not know to close.
        let _process = process();
        let (store, saved) = options.record_path().as_deref().map(Store::open).transpose()?.unzip();
        if let Some(store) = &store {
            options.state_dir = Some(store.state_dir.clone());
        }
        let stored = options.decode(saved.flatten().as_deref())?;
        let (id, lease) = self.0.update(&mut self.0.lock(), |state| {
            let id = state.machine.open_decoded_election(&options, stored)?;
            store.into_iter().for_each(|store| state.records.insert(id, store));
            Ok((id, state.machine.lease_cell(id)))
        })?;
        Ok(Election { node: self.0.clone(), id, lease })
    }
}

impl Election {
    /// Whether this member holds the lease now. It takes no lock and reads the clock, so it is
    /// right even just after the process was paused.
    #[inline]
    pub fn is_leader(&self) -> bool {
        self.node.note_use();
        // In this order, so that a pause between the two reads cannot give a stale "yes".
        let until = self.lease.until();
        clock::now() < until
    }

    /// The leader that this member knows of.
    pub fn leader(&self) -> Option<Leader> {
        self.status().ok()?.leader
    }

    /// The leader and the voters, or why there is no leader.
    pub fn status(&self) -> Result<ElectionStatus> {
        let state = self.node.note_use().lock();
        state.binding()?;
        state.machine.election_status(self.id)
    }

    /// Waits until there is a leader, which may be another member. The error says why there is none.
    pub fn wait_leader(&self, timeout: Duration) -> Result<Leader> {
        let mut reason = None;
        let found = self.node.wait(timeout, |machine| {
            let status = machine.election_status(self.id);
            let leader = status.map(|status| {
                reason = status.reason;
                status.leader
            });
            leader.transpose()
        })?;
        found.unwrap_or_else(|| Err(Error::NoLeader(reason.unwrap_or_default())))
    }

    /// Hands the lead to the best other voter. On return [`Election::is_leader`] is false, and
    /// this member does not stand again until another has led.
    pub fn resign(&self) -> Result<()> {
        self.node.command(|machine| machine.resign(self.id))
    }

    /// Changes this member's rank. With `None` it hands over any lead and does not stand again, but
    /// still votes.
    pub fn set_rank(&self, rank: Option<u32>) -> Result<()> {
        self.node.command(|machine| machine.set_rank(self.id, rank))
    }

    /// Asks the leader to hand over to a voter, and waits until that one leads. Any member may ask.
    /// With `None` the leader picks the best other voter, and there must be a leader at the start.
    ///
    /// A better voter takes the lead back only after it has been away, or a rank has changed.
    pub fn transfer(&self, voter: impl Into<Option<Uuid>>, timeout: Duration) -> Result<()> {
        self.node.request(|machine| machine.transfer(self.id, voter, timeout)).map(drop)
    }

    /// [`Election::transfer`] without the wait.
    pub fn start_transfer(
        &self,
        voter: impl Into<Option<Uuid>>,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.node.command(|machine| machine.transfer(self.id, voter, timeout))
    }

    /// Asks the leader to make a member a voter, and waits until a majority of the new list has
    /// saved that. The member must be running, with this election open and a `state_dir`. Any
    /// member may ask, and asking for what is so already succeeds.
    pub fn add_voter(&self, voter: Uuid, timeout: Duration) -> Result<()> {
        self.node.request(|machine| machine.add_voter(self.id, voter, timeout)).map(drop)
    }

    /// Like [`Election::add_voter`], but removes one, which need not be running. A leader that is
    /// removed hands over.
    pub fn remove_voter(&self, voter: Uuid, timeout: Duration) -> Result<()> {
        self.node.request(|machine| machine.remove_voter(self.id, voter, timeout)).map(drop)
    }

    /// [`Election::add_voter`] without the wait.
    pub fn start_add_voter(&self, voter: Uuid, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.add_voter(self.id, voter, timeout))
    }

    /// [`Election::remove_voter`] without the wait.
    pub fn start_remove_voter(&self, voter: Uuid, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.remove_voter(self.id, voter, timeout))
    }

    /// Leaves the election, handing over any lead. The member stays on the list of voters.
    pub fn close(&self) {
        let mut state = self.node.lock();
        self.node.input(&mut state, |machine| machine.close_election(self.id));
        // A node that is not running has nothing to hand over.
        state.machine.forget_election(self.id);
        state.records.close(|id| id == self.id);
    }

    /// Rewrites the record of a stopped voter so that `voters`, which must include it, are the
    /// voters. It is for when a majority is lost for good.
    ///
    /// It gives up every promise that rested on the lost voters: if they are in fact running there
    /// will be two leaders, and what only they had saved is forgotten, so fencing numbers and
    /// tickets may repeat. Run it on one survivor only.
    pub fn recover(state_dir: &Path, name: &str, voters: &[Uuid]) -> Result<()> {
        check_name(name)?;
        check_voters(voters)?;
        let path = record_path(state_dir, name);
        let missing = || Error::Record(format!("there is no record to recover at {path:?}"));
        path.symlink_metadata().map_err(|_| missing())?;
        let (store, saved) = Store::open(&path)?;
        let saved = saved.ok_or_else(missing)?;
        let ops = log::recover(Stored::decode(&saved, &path, Sizes::DEFAULT)?, voters)?;
        RecordFile::new(store.path.clone())
            .run(&ops)
            .map_err(Error::system(format!("write {path:?}")))
    }
}

impl Drop for Election {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Election {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Election").field(&self.status()).finish()
    }
}
