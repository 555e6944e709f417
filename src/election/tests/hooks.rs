//! What simulated scenarios do to an election that its host cannot.

use crate::Result;
use crate::election::{Election, Record};
use crate::sim::{Cluster, ELECTION};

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

    /// Writes the replicated map on a running leader, and returns the write's index.
    pub(crate) fn write(&mut self, id: usize, key: &str, value: Vec<u8>) -> Result<u64> {
        self.with(id, |node| node.election_mut(ELECTION).0.write(key, value))
    }
}

impl Election {
    /// Whether it has asked for no voter change, and any record of its lists at least `count`.
    pub(crate) fn has_steady_voters(&self, count: usize) -> bool {
        self.pending_changes().is_empty()
            && self.record().is_none_or(|it| it.voter_count() >= count)
    }
}

impl Record {
    pub(crate) fn voter_count(&self) -> usize {
        self.voters.ids.len()
    }
}
