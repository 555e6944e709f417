//! A machine's commands and queries about rings. [`crate::Ring`] documents what they mean.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{ElectionId, Machine, RingId};
use crate::ring::{LeaveMode, Query, Request, Rings};
use crate::{RequestId, Result, RingView, Time};

impl Machine {
    fn rings_of(&mut self, election: ElectionId) -> Result<&mut Rings> {
        Ok(&mut self.groups.get_mut(election)?.rings)
    }

    /// Joins a ring, or counts one more user of it.
    pub fn open_ring(&mut self, election: ElectionId, name: &str) -> Result<RingId> {
        let (now, fresh) = (self.io.now, self.groups.new_ring_id(election));
        self.rings_of(election)?.open(now, name, fresh)
    }

    /// Undoes one [`Machine::open_ring`]. The last one leaves the ring.
    pub fn close_ring(&mut self, ring: RingId) {
        self.leave_ring_with(ring, LeaveMode::Immediate);
    }

    pub(crate) fn leave_ring_with(&mut self, ring: RingId, mode: LeaveMode) {
        if let Ok(rings) = self.groups.rings_mut(ring) {
            rings.close(self.io.now, ring, mode);
        }
    }

    /// Starts a request. One that needs no waiting has ended on return.
    fn start_ring_request<T>(
        &mut self,
        election: ElectionId,
        start: impl FnOnce(&mut Rings, Time, RequestId) -> Result<T>,
    ) -> Result<(T, RequestId)> {
        let (group, io) = (self.groups.get_mut(election)?, &mut self.io);
        let id = io.events.requests.begin()?;
        let started = start(&mut group.rings, io.now, id);
        let started = started.inspect_err(|_| io.events.requests.forget(id))?;
        group.flush_rings(io, &mut self.link, self.swim.table());
        Ok((started, id))
    }

    pub(crate) fn ask_ring(
        &mut self,
        ring: RingId,
        request: Request,
        timeout: Duration,
    ) -> Result<RequestId> {
        let start =
            |rings: &mut Rings, now, id| rings.request(now, ring, id, request, now + timeout);
        Ok(self.start_ring_request(self.groups.election_of(ring)?, start)?.1)
    }

    fn start_query(
        &mut self,
        election: ElectionId,
        query: Query,
        timeout: Duration,
    ) -> Result<RequestId> {
        let start = |rings: &mut Rings, now, id| rings.query(now, id, query, now + timeout);
        Ok(self.start_ring_request(election, start)?.1)
    }

    /// Asks for the lock of the ring of this name, and stays in the ring until the request fails or
    /// is cancelled, or its grant goes to [`Machine::release_named_lock`]. It yields a fence.
    ///
    /// With a timeout of zero it gets a free lock, after the round trips that this takes, and times
    /// out as soon as another is known to hold it.
    pub fn start_named_lock(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<(RingId, RequestId)> {
        let fresh = self.groups.new_ring_id(election);
        self.start_ring_request(election, |rings, now, id| {
            rings.request_named_lock(now, (name, fresh), id, timeout)
        })
    }

    pub(crate) fn named_lock_fence(&self, ring: RingId, request: RequestId) -> Option<u64> {
        self.groups.rings(ring).ok()?.named_lock_fence(ring, request)
    }

    /// Ends a grant of [`Machine::start_named_lock`]. It fails if the grant had lapsed, and needs
    /// no second call even then.
    pub fn release_named_lock(&mut self, ring: RingId, fence: u64) -> Result<()> {
        self.groups.rings_mut(ring)?.release_named_lock(self.io.now, ring, fence)
    }

    /// Asks the leader for the rings that have members or a counter. It yields
    /// [`Answer::Rings`](crate::Answer::Rings).
    pub fn start_list_rings(
        &mut self,
        election: ElectionId,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::List(String::new()), timeout)
    }

    /// Deletes the counter and the cargo of a ring that has no members, so that its tickets start
    /// at 0 again. A ring that does not exist is no error.
    pub fn start_delete_ring(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::Delete(name.into(), None), timeout)
    }

    /// Asks for the lock. It yields a fence.
    pub fn start_lock(&mut self, ring: RingId, timeout: Duration) -> Result<RequestId> {
        self.ask_ring(ring, Request::Lock, timeout)
    }

    /// Asks for `count` tickets. It yields the first.
    pub fn start_ticket(
        &mut self,
        ring: RingId,
        count: u64,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.ask_ring(ring, Request::Tickets(count), timeout)
    }

    /// Asks the leader who has a ring's token.
    pub fn start_holder(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::Holder(name.into()), timeout)
    }

    /// Asks who holds a ring's lock.
    pub fn start_lock_holder(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::LockHolder(name.into()), timeout)
    }

    /// Asks who holds a ring's lock and who waits. It yields [`Answer::Lock`](crate::Answer::Lock).
    pub fn start_lock_info(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::LockInfo(name.into()), timeout)
    }

    /// Revokes a grant of any member's. The request ends when that grant has.
    pub fn start_revoke_lock(
        &mut self,
        election: ElectionId,
        name: &str,
        fence: u64,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_query(election, Query::Revoke(name.into(), fence), timeout)
    }

    /// Whether a grant of this member's was revoked.
    pub fn is_revoked(&self, ring: RingId, fence: u64) -> bool {
        self.groups.rings(ring).is_ok_and(|rings| rings.is_revoked(ring, fence))
    }

    /// Issues tickets if that leaves nothing to send and moves no deadline.
    #[inline]
    pub(crate) fn local_ticket(&mut self, ring: RingId, count: u64) -> Option<u64> {
        self.groups.rings_mut(ring).ok()?.try_tickets(self.io.now, ring, count)
    }

    /// Ends a request that waits, or unlocks if it was granted the lock.
    pub fn cancel_ring_request(&mut self, ring: RingId, request: RequestId) -> Result<()> {
        self.groups.rings_mut(ring).map(|rings| rings.cancel(self.io.now, ring, request))
    }

    /// Ends a grant.
    pub fn unlock(&mut self, ring: RingId, fence: u64) -> Result<()> {
        self.groups.rings_mut(ring)?.unlock(self.io.now, ring, fence)
    }

    /// How long a grant lasts if no renewal comes; `None` if it is not held.
    pub fn held_for(&self, ring: RingId, fence: u64) -> Option<Duration> {
        let until = self.groups.rings(ring).ok()?.held_until(self.io.now, ring, fence)?;
        Some(until - self.io.now)
    }

    /// The cargo as of the last time that the token was here.
    pub fn cargo(&self, ring: RingId) -> Result<Arc<[u8]>> {
        self.groups.rings(ring)?.cargo(ring)
    }

    /// Replaces the cargo, under the lock.
    pub fn set_cargo(&mut self, ring: RingId, fence: u64, data: &[u8]) -> Result<()> {
        self.groups.rings_mut(ring)?.set_cargo(self.io.now, ring, fence, data)
    }

    /// The ring's members, if this one is in its view.
    pub fn ring_view(&self, ring: RingId) -> Option<RingView> {
        self.groups.rings(ring).ok()?.view(self.io.now, ring)
    }

    /// Sets whether the host decides who joins the election's rings.
    pub fn screen_applicants(&mut self, election: ElectionId, screens: bool) -> Result<()> {
        self.rings_of(election).map(|rings| rings.screen_applicants(screens))
    }

    /// Answers an [`Event::Applicant`](crate::Event::Applicant).
    pub fn admit(&mut self, election: ElectionId, member: Uuid, admit: bool) -> Result<()> {
        let now = self.io.now;
        self.rings_of(election).map(|rings| rings.admit(now, member, admit))
    }

    /// Removes a member from every ring of an election that this one leads.
    pub fn evict(&mut self, id: ElectionId, member: Uuid) -> Result<()> {
        let group = self.groups.get_mut(id)?;
        group.rings.evict(self.io.now, &mut group.election, member)
    }
}
