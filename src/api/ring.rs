//! The handle through which a host uses one ring.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use uuid::Uuid;

use super::Election;
use crate::driver::handle::Handle;
use crate::node::Machine;
use crate::ring::{LeaveMode, Request};
use crate::{Answer, Error, RequestId, Result, RingId, RingInfo, RingView};

/// One member's part in a ring: a lock, a sequence of tickets and some cargo, shared by the ring's
/// members. Any thread may use it. Dropping it closes it.
///
/// Its news comes as [`Event::Ring`](crate::Event::Ring) of the node.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, ElectionOptions, Node, Uuid, Voters};
///
/// let (id, timeout) = (Uuid::from_u128(1), Duration::from_secs(20));
/// let node = Node::new(&Config::new().uuid(id).uri("127.0.0.1:0".parse().unwrap()))?;
/// let state_dir = tempfile::tempdir().unwrap();
/// let mut options = ElectionOptions::new(Voters::List(vec![id]));
/// options.state_dir = Some(state_dir.path().into());
/// let election = node.election(&options)?;
///
/// let ring = election.ring("jobs")?;
/// assert_eq!((ring.ticket(10, timeout)?, ring.ticket(1, timeout)?), (0, 10));
/// let guard = ring.lock(timeout)?;
/// guard.set_cargo(format!("written under fence {}", guard.fence()).as_bytes())?;
/// drop(guard);
/// assert_eq!(&*ring.cargo()?, b"written under fence 1");
/// # Ok::<(), swimring::Error>(())
/// ```
pub struct Ring {
    pub(super) node: Handle,
    id: RingId,
    is_closed: AtomicBool,
}

/// How a call that does not wait began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Started {
    /// It needed no waiting, and this is its number.
    Done(u64),
    /// [`Event::Completed`](crate::Event::Completed) follows, and [`Node::wait`](crate::Node::wait)
    /// gives the number.
    Pending(RequestId),
}

impl Election {
    /// Joins a ring, without waiting to be admitted. Handles with one name share one membership.
    pub fn ring(&self, name: &str) -> Result<Ring> {
        let id = self.node.command(|machine| machine.open_ring(self.id, name))?;
        Ok(Ring { node: self.node.clone(), id, is_closed: AtomicBool::new(false) })
    }

    /// Asks the leader who had a ring's token when it last heard; `None` if the ring has no
    /// members. It does not join the ring.
    pub fn holder(&self, ring: &str, timeout: Duration) -> Result<Option<Uuid>> {
        let answer = self.node.request(|machine| machine.start_holder(self.id, ring, timeout))?;
        Ok(answer.holder())
    }

    /// [`Election::holder`] without the wait. It yields an [`Answer::Holder`].
    pub fn start_holder(&self, ring: &str, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.start_holder(self.id, ring, timeout))
    }

    /// Who held a ring's lock at some moment during the call; `None` if it was free. The member
    /// that has the token answers, so the call waits while that is lost. It does not join the ring.
    pub fn lock_holder(&self, ring: &str, timeout: Duration) -> Result<Option<Uuid>> {
        let start = |machine: &mut Machine| machine.start_lock_holder(self.id, ring, timeout);
        Ok(self.node.request(start)?.holder())
    }

    /// [`Election::lock_holder`] without the wait. It yields an [`Answer::Holder`].
    pub fn start_lock_holder(&self, ring: &str, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.start_lock_holder(self.id, ring, timeout))
    }

    /// Asks the leader for the rings that have members or a ticket counter, in the order of their
    /// names. The list is read in pages, so it is no snapshot of one moment.
    pub fn rings(&self, timeout: Duration) -> Result<Vec<RingInfo>> {
        match self.node.request(|machine| machine.start_list_rings(self.id, timeout))? {
            Answer::Rings(rings) => Ok(rings),
            _ => unreachable!("a list is answered with rings"),
        }
    }

    /// [`Election::rings`] without the wait. It yields an [`Answer::Rings`].
    pub fn start_rings(&self, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.start_list_rings(self.id, timeout))
    }

    /// Deletes a ring's counter and cargo, so that its tickets start at 0 again. A ring that has
    /// members is refused, and one that does not exist is no error.
    pub fn delete_ring(&self, ring: &str, timeout: Duration) -> Result<()> {
        self.node.request(|machine| machine.start_delete_ring(self.id, ring, timeout)).map(drop)
    }

    /// [`Election::delete_ring`] without the wait.
    pub fn start_delete_ring(&self, ring: &str, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.start_delete_ring(self.id, ring, timeout))
    }

    /// Sets whether, while this member leads, each newcomer to a ring is an
    /// [`Event::Applicant`](crate::Event::Applicant) that waits for [`Election::admit`].
    /// By default all are admitted.
    pub fn screen_applicants(&self, screens: bool) -> Result<()> {
        self.node.command(|machine| machine.screen_applicants(self.id, screens))
    }

    /// Answers an [`Event::Applicant`](crate::Event::Applicant). After a refusal, or no answer, the
    /// event comes again after a lease.
    pub fn admit(&self, member: Uuid, admit: bool) -> Result<()> {
        self.node.command(|machine| machine.admit(self.id, member, admit))
    }

    /// On the leader: removes a member from every ring until it restarts. Its grants lapse within
    /// its `session_ttl`, even if it cannot be told.
    pub fn evict(&self, member: Uuid) -> Result<()> {
        self.node.command(|machine| machine.evict(self.id, member))
    }
}

impl Ring {
    /// The number under which events name this ring.
    pub fn id(&self) -> RingId {
        self.id
    }

    /// Takes `count` tickets in a row, and returns the first. A call that times out has taken none.
    #[inline]
    pub fn ticket(&self, count: u64, timeout: Duration) -> Result<u64> {
        let wait = || self.wait_for_number(Request::Tickets(count), timeout);
        self.local_ticket(count).map_or_else(wait, Ok)
    }

    /// [`Ring::lock`] without the wait. The number is the fence, to pass to [`Ring::unlock`].
    pub fn start_lock(&self, timeout: Duration) -> Result<Started> {
        self.start(Request::Lock, timeout)
    }

    /// Asks for the lock after `pause`, with no timeout. Starting a turn after each unlock keeps
    /// the token circulating. [`Event::Completed`](crate::Event::Completed) always follows.
    pub fn start_turn(&self, pause: Duration) -> Result<RequestId> {
        self.start_request(Request::Turn, pause)
    }

    /// [`Ring::ticket`] without the wait.
    #[inline]
    pub fn start_ticket(&self, count: u64, timeout: Duration) -> Result<Started> {
        let start = || self.start(Request::Tickets(count), timeout);
        self.local_ticket(count).map_or_else(start, |first| Ok(Started::Done(first)))
    }

    /// Ends a request that still waits with [`Error::Cancelled`], or unlocks if it was granted the
    /// lock. Its result must still be taken: it holds any tickets that were issued first.
    pub fn cancel(&self, request: RequestId) -> Result<()> {
        self.node.command(|machine| machine.cancel_ring_request(self.id, request))
    }

    /// Ends a grant. It fails if that had lapsed, so that others may have had the lock meanwhile.
    pub fn unlock(&self, fence: u64) -> Result<()> {
        self.node.command(|machine| machine.unlock(self.id, fence))
    }

    /// How long a grant lasts if no renewal comes; `None` if it is not held. It reads the clock, so
    /// it is right even just after the process was paused.
    pub fn held_for(&self, fence: u64) -> Option<Duration> {
        self.read(|machine| Ok(machine.held_for(self.id, fence))).ok()?
    }

    /// Whether [`Election::revoke_lock`] has stopped a grant's renewal. Its holder should finish
    /// within [`Ring::held_for`], and unlock.
    pub fn is_revoked(&self, fence: u64) -> bool {
        self.read(|machine| Ok(machine.is_revoked(self.id, fence))).unwrap_or(false)
    }

    /// The cargo at the token's last visit, which is current under the lock.
    pub fn cargo(&self) -> Result<Arc<[u8]>> {
        self.read(|machine| machine.cargo(self.id))
    }

    /// Replaces the cargo with up to [`MAX_CARGO`](crate::limits::MAX_CARGO) bytes, under the lock.
    pub fn set_cargo(&self, fence: u64, data: &[u8]) -> Result<()> {
        self.node.command(|machine| machine.set_cargo(self.id, fence, data))
    }

    /// The ring's members; `None` while this one is not among them.
    pub fn view(&self) -> Option<RingView> {
        self.read(|machine| Ok(machine.ring_view(self.id))).ok()?
    }

    /// Closes this handle. With the ring's last handle the member unlocks, fails the calls that
    /// wait, and leaves in the background.
    pub fn close(&self) {
        self.close_with(LeaveMode::Immediate);
    }

    fn close_with(&self, mode: LeaveMode) {
        if !self.is_closed.swap(true, Ordering::Relaxed) {
            // Even in a forked child, whose node may yet take over.
            let mut state = self.node.lock();
            state.machine.leave_ring_with(self.id, mode);
            self.node.input(&mut state, |_| ());
        }
    }

    /// Closes, and waits until the leader has this member's numbers and cargo. Then the process can
    /// exit and leave no gap. The handle is closed even if the wait fails.
    pub fn leave(&self, timeout: Duration) -> Result<()> {
        self.close_with(LeaveMode::Graceful);
        self.wait(Request::Leave, timeout).map(drop)
    }

    /// [`Ring::leave`] without the wait.
    pub fn start_leave(&self, timeout: Duration) -> Result<RequestId> {
        self.close_with(LeaveMode::Graceful);
        self.start_request(Request::Leave, timeout)
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) { Err(Error::RingClosed) } else { Ok(()) }
    }

    /// For what sends nothing. A forked child's inherited node is not running, so it holds nothing.
    #[inline]
    fn read<T>(&self, query: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        self.check_open()?;
        let mut state = self.node.note_use().lock();
        state.binding()?;
        query(&mut state.machine)
    }

    #[inline]
    fn local_ticket(&self, count: u64) -> Option<u64> {
        self.read(|machine| Ok(machine.local_ticket(self.id, count))).ok()?
    }

    fn ask(&self, machine: &mut Machine, request: Request, timeout: Duration) -> Result<RequestId> {
        if request != Request::Leave {
            self.check_open()?;
        }
        machine.ask_ring(self.id, request, timeout)
    }

    fn wait(&self, request: Request, timeout: Duration) -> Result<Answer> {
        let cancel = |machine: &mut Machine, id| _ = machine.cancel_ring_request(self.id, id);
        self.node.cancellable_request(|machine| self.ask(machine, request, timeout), cancel)
    }

    pub(super) fn wait_for_number(&self, request: Request, timeout: Duration) -> Result<u64> {
        self.wait(request, timeout).map(number)
    }

    /// An event follows, even if the answer is at hand.
    pub(crate) fn start_request(&self, request: Request, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| self.ask(machine, request, timeout))
    }

    fn start(&self, request: Request, timeout: Duration) -> Result<Started> {
        self.node.command(|machine| {
            let id = self.ask(machine, request, timeout)?;
            let result = machine.take_result(id).transpose()?;
            Ok(result.map_or(Started::Pending(id), |answer| Started::Done(number(answer))))
        })
    }
}

fn number(answer: Answer) -> u64 {
    answer.number().expect("a lock and tickets are answered with numbers")
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Ring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ring").field(&self.id).field(&self.view()).finish()
    }
}
