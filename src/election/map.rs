//! The replicated map that an election keeps for the layers above it.

use super::consensus::Consensus;
use super::machine::{Election, Mode};
use super::record::{Entry, Record};
use crate::{Error, Result};

impl Election {
    pub fn is_voteless(&self) -> bool {
        matches!(self.mode, Mode::Voteless(_))
    }

    pub(super) fn record(&self) -> Option<&Record> {
        match &self.mode {
            Mode::Majority(majority) => {
                majority.consensus().map(|consensus| &consensus.voter.record)
            }
            Mode::Voteless(voteless) => Some(&voteless.record),
        }
    }

    /// Reads the replicated map. On the leader it has every write that was ever reported saved.
    pub fn read(&self, key: &str) -> Option<&[u8]> {
        self.record()?.entries.map().get(key).map(|entry| &entry.value[..])
    }

    #[cfg(test)]
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.record().into_iter().flat_map(|record| record.entries.map().keys()).map(|key| &key[..])
    }

    /// Writes the replicated map as the leader, and returns the write's version. It is sent at the
    /// next timeout, which is due at once, so a burst of writes costs one save.
    pub fn write(&mut self, key: &str, value: Vec<u8>) -> Result<u64> {
        let term = self.own_term().ok_or(Error::NotLeader)?;
        let record = match &mut self.mode {
            Mode::Majority(majority) => {
                &mut majority.replica.as_mut().expect("it leads").consensus.voter.record
            }
            Mode::Voteless(voteless) => &mut voteless.record,
        };
        record.entries.check_room(key, value.len())?;
        let version = record.advance(term);
        record.entries.insert(key.into(), Entry { version, value });
        Ok(version)
    }

    /// On the leader, the newest version that a majority has saved.
    pub fn saved_version(&self) -> u64 {
        match &self.mode {
            Mode::Majority(majority) => {
                majority.consensus().and_then(Consensus::leading).map_or(0, |t| t.commit_index)
            }
            Mode::Voteless(voteless) => voteless.record.last_write.index,
        }
    }
}
