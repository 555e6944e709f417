//! A machine's commands and queries about rings. [`crate::Ring`] documents what they mean.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{ElectionId, Machine, RingId};
use crate::ring::{LeaveMode, Request, Rings};
use crate::{RequestId, Result, RingView};

impl Machine {
    fn rings_of(&mut self, election: ElectionId) -> Result<&mut Rings> {
        Ok(&mut self.groups.get_mut(election)?.rings)
    }

    /// Joins a ring, or counts one more user of it.
    pub fn open_ring(&mut self, election: ElectionId, name: &str) -> Result<RingId> {
        let now = self.io.now;
        Ok(RingId::new(election, self.rings_of(election)?.open(now, name)?))
    }

    /// Undoes one [`Machine::open_ring`]. The last one leaves the ring.
    pub fn close_ring(&mut self, ring: RingId) {
        self.part_from_ring(ring, LeaveMode::Immediate);
    }

    pub(crate) fn part_from_ring(&mut self, ring: RingId, mode: LeaveMode) {
        if let Ok(rings) = self.groups.rings_mut(ring) {
            rings.close(self.io.now, ring.index(), mode);
        }
    }

    /// Starts a request. One that needs no waiting has ended on return.
    pub(crate) fn ask_ring(
        &mut self,
        ring: RingId,
        request: Request,
        timeout: Duration,
    ) -> Result<RequestId> {
        let (rings, io) = (self.groups.rings_mut(ring)?, &mut self.io);
        let id = io.events.requests.begin()?;
        let queued = rings.request(io.now, ring.index(), id, request, io.now + timeout);
        queued.inspect_err(|_| io.events.requests.forget(id))?;
        self.groups.get_mut(ring.election())?.flush_rings(
            &mut self.io,
            &mut self.link,
            self.swim.table(),
        );
        Ok(id)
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
        let ring = RingId::new(election, self.rings_of(election)?.index_of(name)?);
        self.ask_ring(ring, Request::Holder, timeout)
    }

    /// Asks who holds a ring's lock.
    pub fn start_lock_holder(
        &mut self,
        election: ElectionId,
        name: &str,
        timeout: Duration,
    ) -> Result<RequestId> {
        let ring = RingId::new(election, self.rings_of(election)?.index_of(name)?);
        self.ask_ring(ring, Request::LockHolder, timeout)
    }

    /// Issues tickets if that leaves nothing to send and moves no deadline.
    #[inline]
    pub(crate) fn quick_ticket(&mut self, ring: RingId, count: u64) -> Option<u64> {
        self.groups.rings_mut(ring).ok()?.try_tickets(self.io.now, ring.index(), count)
    }

    /// Ends a request that waits, or unlocks if it was granted the lock.
    pub fn cancel_ring_request(&mut self, ring: RingId, request: RequestId) -> Result<()> {
        self.groups.rings_mut(ring).map(|rings| rings.cancel(self.io.now, ring.index(), request))
    }

    /// Ends a grant.
    pub fn unlock(&mut self, ring: RingId, fence: u64) -> Result<()> {
        self.groups.rings_mut(ring)?.unlock(self.io.now, ring.index(), fence)
    }

    /// How long a grant lasts if no renewal comes; `None` if it is not held.
    pub fn held_for(&self, ring: RingId, fence: u64) -> Option<Duration> {
        let until = self.groups.rings(ring).ok()?.held_until(self.io.now, ring.index(), fence)?;
        Some(until - self.io.now)
    }

    /// The cargo as of the last time that the token was here.
    pub fn cargo(&self, ring: RingId) -> Result<Arc<[u8]>> {
        Ok(self.groups.rings(ring)?.cargo(ring.index()))
    }

    /// Replaces the cargo, under the lock.
    pub fn set_cargo(&mut self, ring: RingId, fence: u64, data: &[u8]) -> Result<()> {
        self.groups.rings_mut(ring)?.set_cargo(self.io.now, ring.index(), fence, data)
    }

    /// The ring's members, if this one is in its view.
    pub fn ring_view(&self, ring: RingId) -> Option<RingView> {
        self.groups.rings(ring).ok()?.view(self.io.now, ring.index())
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
