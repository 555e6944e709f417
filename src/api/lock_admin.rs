//! What an operator asks about a lock that others use.

use std::time::Duration;

use super::Election;
use crate::node::Machine;
use crate::{Answer, LockInfo, RequestId, Result};

impl Election {
    /// Who held a ring's lock at some moment during the call, and who waited. It does not join the
    /// ring. If the holder has crashed, the answer says so about a lease after the crash.
    pub fn lock_info(&self, ring: &str, timeout: Duration) -> Result<LockInfo> {
        match self.node.request(|machine| machine.start_lock_info(self.id, ring, timeout))? {
            Answer::Lock(info) => Ok(info),
            _ => unreachable!("the question is answered with a lock"),
        }
    }

    /// [`Election::lock_info`] without the wait. It yields an [`Answer::Lock`].
    pub fn start_lock_info(&self, ring: &str, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.start_lock_info(self.id, ring, timeout))
    }

    /// Stops the renewal of the grant with this fence, whoever holds it, and waits until that grant
    /// has ended. Any member may call it, and a grant that is over already is no error.
    ///
    /// The holder keeps all the time that `held_for` has promised it, so the wait is at most its
    /// `session_ttl`. It is shorter if the holder checks `is_revoked` and unlocks. After a timeout
    /// the grant may have been revoked all the same.
    pub fn revoke_lock(&self, ring: &str, fence: u64, timeout: Duration) -> Result<()> {
        let start =
            |machine: &mut Machine| machine.start_revoke_lock(self.id, ring, fence, timeout);
        self.node.request(start).map(drop)
    }

    /// [`Election::revoke_lock`] without the wait.
    pub fn start_revoke_lock(
        &self,
        ring: &str,
        fence: u64,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.node.command(|machine| machine.start_revoke_lock(self.id, ring, fence, timeout))
    }
}
