//! Locks that are taken by name, with no [`Ring`](super::Ring) handle.
//!
//! The member stays in the ring for as long as a request or its grant lives. One value owns both, so
//! dropping it at any stage leaves nothing behind, not even a grant that has only just arrived.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{Election, Started};
use crate::driver::handle::Handle;
use crate::node::Machine;
use crate::{Answer, Error, RequestId, Result, RingId};

/// A lock from [`Election::lock`], which is unlocked when this is dropped. Any thread may use it.
///
/// It can lapse while the value lives, so send [`Grant::fence`] with each write. This runs a job on
/// one member at a time, and stops it before the lock can lapse:
///
/// ```
/// # use std::time::Duration;
/// # use swimring::{Config, ElectionOptions, Node, Uuid, Voters};
/// # let node = Node::new(&Config::new().uuid(Uuid::new_v4()).uri("127.0.0.1:0".parse().unwrap()))?;
/// # let election = node.election(&ElectionOptions::new(Voters::None))?;
/// # let mut invoices = vec![1, 2, 3];
/// # let send = |_invoice, _fence| ();
/// const LONGEST_STEP: Duration = Duration::from_secs(1);
/// while !invoices.is_empty() {
///     let grant = election.lock("billing", Duration::MAX)?;
///     while grant.held_for() > Some(LONGEST_STEP)
///         && let Some(invoice) = invoices.pop()
///     {
///         send(invoice, grant.fence());
///     }
/// #   break;
///     drop(grant);
///     std::thread::sleep(LONGEST_STEP);
/// }
/// # Ok::<(), swimring::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the lock is unlocked at once if the grant is dropped"]
pub struct Grant(pub(crate) NamedLock);

/// A request from [`Election::start_lock`]. Dropping it withdraws the request, or unlocks.
#[derive(Debug)]
#[must_use = "the request is withdrawn at once if this is dropped"]
pub struct PendingLock(Option<NamedLock>);

/// A request for a lock, and then its grant.
pub(crate) struct NamedLock {
    node: Handle,
    ring: RingId,
    request: RequestId,
    fence: OnceLock<u64>,
    is_released: AtomicBool,
}

impl Election {
    /// Waits for the lock of the ring of this name. A name costs nothing once nobody uses it.
    ///
    /// A timeout of zero is a try-lock: it gets a free lock, after the round trips that this takes,
    /// and fails with [`Error::Timeout`] as soon as another is known to hold it. It also fails
    /// if the holder has been silent for a lease, or if no leader answers within a second.
    pub fn lock(&self, name: &str, timeout: Duration) -> Result<Grant> {
        let mut ids = None;
        let answer = self
            .node
            .request(|machine| Ok(ids.insert(machine.start_named_lock(self.id, name, timeout)?).1));
        let lock = ids.map(|ids| self.named_lock(ids));
        answer.map(|answer| lock.expect("the request was started").into_grant(&answer))
    }

    /// [`Election::lock`] without the wait.
    pub fn start_lock(&self, name: &str, timeout: Duration) -> Result<PendingLock> {
        Ok(PendingLock(Some(self.start_named_lock(name, timeout)?.0)))
    }

    /// The same for a host that takes the result itself.
    pub(crate) fn start_named_lock(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<(NamedLock, RequestId)> {
        let ids = self.node.command(|machine| machine.start_named_lock(self.id, name, timeout))?;
        Ok((self.named_lock(ids), ids.1))
    }

    /// The same, but a lock that is free here costs no event.
    pub(crate) fn lock_or_start(
        &self,
        name: &str,
        timeout: Duration,
    ) -> Result<(NamedLock, Started)> {
        let (ids, answer) = self.node.command(|machine| {
            let ids = machine.start_named_lock(self.id, name, timeout)?;
            Ok((ids, machine.take_result(ids.1).transpose()?))
        })?;
        let lock = self.named_lock(ids);
        let Some(answer) = answer else { return Ok((lock, Started::Pending(ids.1))) };
        let grant = lock.into_grant(&answer);
        let started = Started::Done(grant.fence());
        Ok((grant.0, started))
    }

    fn named_lock(&self, (ring, request): (RingId, RequestId)) -> NamedLock {
        let (fence, is_released) = Default::default();
        NamedLock { node: self.node.clone(), ring, request, fence, is_released }
    }
}

impl Grant {
    /// The fencing number, which is higher than that of every earlier grant of this name.
    pub fn fence(&self) -> u64 {
        self.0.fence().expect("a grant is made with its fence")
    }

    /// Whether the grant is valid now. Once it is not, it never is again.
    pub fn is_held(&self) -> bool {
        self.held_for().is_some()
    }

    /// How long the grant lasts if no renewal comes; `None` if it has lapsed. It reads the clock, so
    /// it is right even just after the process was paused.
    pub fn held_for(&self) -> Option<Duration> {
        self.0.held_for()
    }

    /// Whether [`Election::revoke_lock`] has stopped its renewal. The holder should finish within
    /// [`Grant::held_for`], and unlock.
    pub fn is_revoked(&self) -> bool {
        self.0.is_revoked()
    }

    /// Unlocks, and fails if the grant had lapsed.
    pub fn unlock(self) -> Result<()> {
        self.0.unlock()
    }
}

impl PendingLock {
    /// The request that [`Event::Completed`](crate::Event::Completed) will name.
    pub fn request(&self) -> RequestId {
        self.0.as_ref().expect("only `wait` takes the lock").request
    }

    /// Takes the result, in place of [`Node::wait`](crate::Node::wait). After the event it returns
    /// at once.
    pub fn wait(mut self) -> Result<Grant> {
        let lock = self.0.take().expect("only `wait` takes the lock");
        let answer = lock.node.result_of(lock.request)?;
        Ok(lock.into_grant(&answer))
    }
}

impl Drop for PendingLock {
    fn drop(&mut self) {
        if let Some(lock) = &self.0 {
            lock.node.peek().machine.io.events.requests.forget(lock.request);
        }
    }
}

impl NamedLock {
    fn into_grant(self, answer: &Answer) -> Grant {
        _ = self.fence.set(answer.number().expect("a lock is answered with its fence"));
        Grant(self)
    }

    fn fence_in(&self, machine: &Machine) -> Option<u64> {
        let look_up = || machine.named_lock_fence(self.ring, self.request);
        let fence = self.fence.get().copied().or_else(look_up)?;
        Some(*self.fence.get_or_init(|| fence))
    }

    /// `None` until the lock is granted.
    pub fn fence(&self) -> Option<u64> {
        self.fence.get().copied().or_else(|| self.fence_in(&self.node.peek().machine))
    }

    pub fn held_for(&self) -> Option<Duration> {
        let state = self.node.note_use().lock();
        state.binding().ok()?;
        state.machine.held_for(self.ring, self.fence_in(&state.machine)?)
    }

    pub fn is_revoked(&self) -> bool {
        let machine = &self.node.peek().machine;
        self.fence_in(machine).is_some_and(|fence| machine.is_revoked(self.ring, fence))
    }

    pub fn unlock(&self) -> Result<()> {
        self.node.command(|machine| self.release(machine))
    }

    /// Unlocks, or withdraws a request that still waits.
    fn release(&self, machine: &mut Machine) -> Result<()> {
        self.is_released.store(true, Ordering::Relaxed);
        match self.fence_in(machine) {
            Some(fence) => machine.release_named_lock(self.ring, fence),
            None => machine.cancel_ring_request(self.ring, self.request).and(Err(Error::Cancelled)),
        }
    }
}

impl Drop for NamedLock {
    fn drop(&mut self) {
        if !*self.is_released.get_mut() {
            self.node.closing_command(|machine| _ = self.release(machine));
        }
    }
}

impl fmt::Debug for NamedLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NamedLock").field(&self.ring).field(&self.fence.get()).finish()
    }
}
