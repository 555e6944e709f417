//! The list of what an election's voters store.

use std::time::Duration;

use super::Election;
use crate::data::unreadable;
use crate::{Answer, RequestId, Result, StorageInfo};

impl Election {
    /// Asks the leader for the channels and then the maps, each in the order of their names. A long
    /// list is read in pages, so it need not show one moment.
    pub fn storage(&self, timeout: Duration) -> Result<Vec<StorageInfo>> {
        match self.node.request(|machine| machine.storage(self.id, timeout))? {
            Answer::Storage(list) => Ok(list),
            _ => Err(unreadable()),
        }
    }

    /// [`Election::storage`] without the wait. It yields an [`Answer::Storage`].
    pub fn start_storage(&self, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.storage(self.id, timeout))
    }
}
