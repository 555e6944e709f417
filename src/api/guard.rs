//! A grant of a ring's lock that ends with its scope.

use std::time::Duration;

use super::Ring;
use crate::Result;
use crate::ring::Request;

/// The lock of a [`Ring`], which is unlocked when this is dropped.
///
/// A grant can lapse while the guard lives, so send [`LockGuard::fence`] with each write.
#[derive(Debug)]
#[must_use = "the lock is unlocked at once if the guard is dropped"]
pub struct LockGuard<'a> {
    ring: &'a Ring,
    fence: u64,
}

impl Ring {
    /// Waits for the lock. A call that times out has taken no fencing number.
    pub fn lock(&self, timeout: Duration) -> Result<LockGuard<'_>> {
        Ok(LockGuard { ring: self, fence: self.wait_for_number(Request::Lock, timeout)? })
    }
}

impl LockGuard<'_> {
    /// The fencing number, which is higher than that of every earlier grant.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether the grant is valid now. Once it is not, it never is again.
    pub fn is_held(&self) -> bool {
        self.held_for().is_some()
    }

    /// How long the grant lasts if no renewal comes; `None` if it has lapsed.
    pub fn held_for(&self) -> Option<Duration> {
        self.ring.held_for(self.fence)
    }

    /// Replaces the ring's cargo.
    pub fn set_cargo(&self, data: &[u8]) -> Result<()> {
        self.ring.set_cargo(self.fence, data)
    }

    /// Unlocks, and fails if the grant had lapsed.
    pub fn unlock(self) -> Result<()> {
        self.ring.unlock(self.into_fence())
    }

    /// Keeps the lock, until the fence is passed to [`Ring::unlock`].
    pub fn into_fence(self) -> u64 {
        std::mem::ManuallyDrop::new(self).fence
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        self.ring.node.closing_command(|machine| _ = machine.unlock(self.ring.id(), self.fence));
    }
}
