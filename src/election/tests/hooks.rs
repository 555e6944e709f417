//! What simulated scenarios do to an election that its host cannot.

use crate::Result;
use crate::election::Table;
use crate::sim::{Cluster, ELECTION, LEASE};

impl Cluster {
    /// Makes a voter ask for a term now, which must be safe at any time.
    pub(crate) fn campaign(&mut self, id: usize) {
        self.try_with(id, |node| {
            let (election, mut cx) = node.election_mut(ELECTION);
            election.run(&mut cx, |mode, step| {
                mode.consensus_mut().into_iter().for_each(|consensus| consensus.campaign(step));
            });
        });
    }

    /// Writes a value on a running leader, and returns the entry's index.
    pub(crate) fn write(&mut self, id: usize, name: &str, value: Vec<u8>) -> Result<u64> {
        self.with(id, |node| node.election_mut(ELECTION).0.write(Table::Rings, name, Some(value)))
    }

    /// What a leader reads under a name.
    pub(crate) fn read(&self, id: usize, name: &str) -> Option<&[u8]> {
        self.election(id).read(Table::Rings, name)
    }

    /// Whether a node leads, and serves from its log.
    pub(crate) fn serves(&self, id: usize) -> bool {
        self.leads(id) && self.election(id).is_ready()
    }

    /// Runs until an agreed leader serves, and returns it.
    #[track_caller]
    pub(crate) fn serve(&mut self) -> usize {
        self.step_until(LEASE * 20, |cluster| {
            cluster.agreed_leader().is_some_and(|id| cluster.serves(id))
        });
        self.elect()
    }
}
