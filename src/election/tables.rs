//! The replicated tables that an election keeps for the layers above it.

use super::machine::{Election, Mode};
use crate::log::{Log, OpenTransaction, Table, Write};
use crate::{Error, Result, Time};

/// That is 2 MiB. It slows proposers to the pace of the disks, and bounds what a lock's write has
/// ahead of it.
const MAX_UNCOMMITTED_BATCHES: usize = 32;

impl Election {
    pub fn is_voteless(&self) -> bool {
        matches!(self.mode, Mode::Voteless(_))
    }

    pub fn log(&self) -> Option<&Log> {
        match &self.mode {
            Mode::Majority(majority) => majority.consensus().map(|consensus| &consensus.voter.log),
            Mode::Voteless(voteless) => Some(&voteless.log),
        }
    }

    /// Whether this member leads and has committed an entry of its own, so that it can read and write.
    pub fn is_ready(&self) -> bool {
        let Mode::Majority(majority) = &self.mode else { return self.own_term().is_some() };
        majority.consensus().is_some_and(|it| {
            it.leading().is_some_and(|leader| leader.has_committed(&it.voter.log))
        })
    }

    /// On the leader, when every earlier leader's lease has ended, even one that it released.
    pub fn inherited_lease_until(&self) -> Time {
        match &self.mode {
            Mode::Majority(majority) => majority
                .consensus()
                .and_then(|it| it.leading())
                .map_or(Time::NEVER, |it| it.inherited_until),
            Mode::Voteless(voteless) => voteless.inherited_until,
        }
    }

    /// A value as this leader's own writes have left it, committed or not.
    pub fn read(&self, table: Table, name: &str) -> Option<&[u8]> {
        Some(self.log()?.read(table, name)?)
    }

    /// The committed values of a table, in the order of their names, after `after`.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        after: &str,
    ) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let values = self.log().map(|log| log.state().scan(table, Some(after)));
        values.into_iter().flatten().map(|(name, value)| (&**name, &value[..]))
    }

    /// Sets or deletes a value as the leader, and returns the entry's index. It is sent at the next
    /// timeout, which is due at once, so a burst of writes costs one sync.
    pub fn write(&mut self, table: Table, name: &str, value: Option<Vec<u8>>) -> Result<u64> {
        let term = self.own_term().filter(|_| self.is_ready()).ok_or(Error::NotLeader)?;
        let write = Write { table, name: name.into(), value: value.map(Into::into) };
        match &mut self.mode {
            Mode::Majority(majority) => majority
                .replica
                .as_mut()
                .expect("it leads")
                .consensus
                .voter
                .log
                .propose(term, write),
            Mode::Voteless(voteless) => voteless.log.propose(term, write).inspect(|&index| {
                voteless.log.commit(index);
                voteless.log.trim(index);
            }),
        }
    }

    /// Begins changes that share one entry. Only a leader that [is ready](Election::is_ready) and has
    /// voters may call this.
    pub fn transaction(&mut self) -> OpenTransaction<'_> {
        let term = self.own_term().expect("it leads");
        OpenTransaction::new(&mut self.mode.consensus_mut().expect("it leads").voter.log, term)
    }

    /// Until when this member's log counts as having all but the newest commits.
    pub fn up_to_date_until(&self) -> Time {
        match &self.mode {
            Mode::Majority(_) if self.is_ready() => self.lease_until(),
            Mode::Majority(majority) => {
                majority.replica.as_ref().map_or(Time::ZERO, |it| it.up_to_date_until)
            }
            Mode::Voteless(_) => Time::ZERO,
        }
    }

    pub fn is_up_to_date(&self, now: Time) -> bool {
        now < self.up_to_date_until()
    }

    pub fn last_index(&self) -> u64 {
        self.log().map_or(0, |log| log.last().index)
    }

    /// Whether transactions should wait until more is committed.
    pub fn is_backlogged(&self) -> bool {
        self.log()
            .is_some_and(|log| log.uncommitted_bytes() >= log.sizes.batch * MAX_UNCOMMITTED_BATCHES)
    }

    pub fn commit_index(&self) -> u64 {
        self.log().map_or(0, Log::commit_index)
    }
}
