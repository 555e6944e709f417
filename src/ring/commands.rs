//! What a host asks of the rings.

use std::sync::Arc;

use uuid::Uuid;

use super::member::{LeaveMode, RingMember};
use super::message::{JoinError, Name};
use super::rings::Rings;
use super::types::{Bytes, Cargo, CargoVersion, Epoch, Jump};
use super::waiters::{NEED_REPLY, Request};
use crate::election::Election;
use crate::limits::{MAX_CARGO, MAX_RING_NAME, MAX_RING_WAITERS, MAX_RINGS, MAX_TICKET_COUNT};
use crate::{Error, RequestId, Result, Time};

/// A ring's members, as one of them sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RingView {
    /// Changes with each join, leave, loss and new leader.
    pub epoch: Epoch,
    /// In UUID order, which is the order in which the token travels.
    pub members: Vec<Uuid>,
    /// The member before this one.
    pub predecessor: Uuid,
    /// The member after this one.
    pub successor: Uuid,
    /// The ring's latest gap in its tickets.
    pub last_jump: Option<Jump>,
}

impl Rings {
    /// A ring's index, which never changes.
    pub fn index_of(&mut self, name: &str) -> Result<usize> {
        if !(1..=MAX_RING_NAME).contains(&name.len()) {
            let size = name.len();
            let rule = format!("a ring's name must have 1 to {MAX_RING_NAME} bytes, not {size}");
            return Err(Error::invalid(rule));
        }
        let ring = self.by_name.get(name).copied().unwrap_or(self.members.len());
        if ring == MAX_RINGS {
            return Err(Error::Full { what: "the election's table of rings", limit: MAX_RINGS });
        } else if ring == self.members.len() {
            self.by_name.insert(Name::from(name), ring);
            self.members.push(RingMember::new(ring, name.into()));
        }
        Ok(ring)
    }

    /// Joins a ring, or counts one more handle to it. Returns its index.
    pub fn open(&mut self, now: Time, name: &str) -> Result<usize> {
        let ring = self.index_of(name)?;
        self.set_time(now);
        self.open_handles += 1;
        self.with_member(ring, |member, cx| {
            member.handles += 1;
            if member.handles == 1 {
                member.rejoin(cx);
            }
        });
        Ok(ring)
    }

    /// Drops one handle. With the last, the member unlocks, fails its waiters and leaves.
    pub fn close(&mut self, now: Time, ring: usize, mode: LeaveMode) {
        if self.members[ring].handles == 0 {
            return;
        }
        self.set_time(now);
        self.open_handles -= 1;
        self.with_member(ring, |member, cx| {
            member.handles -= 1;
            if member.handles == 0 {
                member.leave(cx, mode);
            }
        });
    }

    /// Leaves every ring in one step, for a node or an election that will answer no more.
    pub fn quit(&mut self, now: Time) {
        self.set_time(now);
        self.open_handles = 0;
        self.each_member(|member, cx| {
            member.handles = 0;
            member.leave(cx, LeaveMode::Immediate);
            member.fail(cx, NEED_REPLY, || Error::RingClosed);
        });
        // Its own coordinator must not recall the tokens that it has just passed on.
        self.cx.loopback.clear();
    }

    pub fn name(&self, ring: usize) -> &str {
        &self.members[ring].name
    }

    /// Queues a request, which ends in one `Outcome::Done` by its deadline. Ids must rise.
    pub fn request(
        &mut self,
        now: Time,
        ring: usize,
        id: RequestId,
        request: Request,
        deadline: Time,
    ) -> Result<()> {
        if let Request::Tickets(count) = request
            && !(1..=MAX_TICKET_COUNT).contains(&count)
        {
            let rule = format!("count must be from 1 to {MAX_TICKET_COUNT}, not {count}");
            return Err(Error::invalid(rule));
        }
        match request {
            Request::Leave | Request::Holder | Request::LockHolder => {}
            _ if self.members[ring].handles == 0 => return Err(Error::RingClosed),
            _ if self.cx.evicted => return Err(JoinError::Evicted.into()),
            _ => {}
        }
        if self.members[ring].local.waiters.len() >= MAX_RING_WAITERS {
            return Err(Error::Full {
                what: "the ring's queue of waiters",
                limit: MAX_RING_WAITERS,
            });
        }
        self.set_time(now);
        self.with_member(ring, |member, _| member.local.enqueue(now, id, request, deadline));
        Ok(())
    }

    /// Ends a request that waits, or unlocks if it was granted the lock.
    pub fn cancel(&mut self, now: Time, ring: usize, id: RequestId) {
        self.set_time(now);
        self.with_member(ring, |member, cx| member.cancel(cx, id));
    }

    /// The fast path: issues tickets if that takes no waiting and leaves nothing to send.
    #[inline]
    pub fn try_tickets(&mut self, now: Time, ring: usize, count: u64) -> Option<u64> {
        let member = &mut self.members[ring];
        let is_allowed = self.cx.lease.is_valid(now) && (1..=MAX_TICKET_COUNT).contains(&count);
        let holding = member.passing.as_ref()?.holding.as_ref().filter(|_| is_allowed)?;
        holding.try_tickets(now, &mut member.local, count)
    }

    /// When a grant lapses unless the lease is renewed first; `None` if it is not held now.
    pub fn held_until(&self, now: Time, ring: usize, fence: u64) -> Option<Time> {
        let is_granted = self.members[ring].local.grant == Some(fence);
        self.cx.lease.until.filter(|&until| is_granted && now < until)
    }

    fn check_held(&mut self, now: Time, ring: usize, fence: u64) -> Result<()> {
        self.set_time(now);
        self.held_until(now, ring, fence).map(drop).ok_or(Error::NotHeld(fence))
    }

    pub fn unlock(&mut self, now: Time, ring: usize, fence: u64) -> Result<()> {
        self.check_held(now, ring, fence)?;
        self.with_member(ring, |member, _| member.local.unlock(now));
        Ok(())
    }

    /// The cargo as of when the token was last here, so it is current under the lock.
    pub fn cargo(&self, ring: usize) -> Arc<[u8]> {
        self.members[ring].local.cargo.bytes.0.clone()
    }

    pub fn set_cargo(&mut self, now: Time, ring: usize, fence: u64, data: &[u8]) -> Result<()> {
        if data.len() > MAX_CARGO {
            return Err(Error::TooLarge { what: "the cargo", size: data.len(), limit: MAX_CARGO });
        }
        self.check_held(now, ring, fence)?;
        let cargo = &mut self.members[ring].local.cargo;
        let cargo_version = CargoVersion { fence, writes: cargo.version.writes.saturating_add(1) };
        *cargo = Cargo { version: cargo_version, bytes: Bytes(data.into()) };
        Ok(())
    }

    /// `None` while this member is in no view.
    pub fn view(&self, now: Time, ring: usize) -> Option<RingView> {
        let view = self.members[ring].view.as_ref().filter(|_| self.cx.lease.is_valid(now))?;
        let members: Vec<Uuid> = view.members.iter().map(|member| member.peer.uuid).collect();
        let (index, size) = (usize::from(view.index_of(self.cx.me.uuid)?), members.len());
        let (predecessor, successor) =
            (members[(index + size - 1) % size], members[(index + 1) % size]);
        Some(RingView { epoch: view.epoch, members, predecessor, successor, last_jump: view.jump })
    }

    /// Sets whether the host is asked about each newcomer while this node leads.
    pub fn screen_applicants(&mut self, asks_host: bool) {
        self.asks_host = asks_host;
        self.coordinator.iter_mut().for_each(|coordinator| coordinator.mark_all_dirty());
    }

    /// Answers an `Outcome::Applicant`. An answer that is no longer awaited is ignored.
    pub fn admit(&mut self, now: Time, uuid: Uuid, admit: bool) {
        if let Some(coordinator) = &mut self.coordinator {
            coordinator.admission.decide(now, uuid, admit);
            coordinator.mark_all_dirty();
        }
    }

    pub fn evict(&mut self, now: Time, election: &mut Election, uuid: Uuid) -> Result<()> {
        self.set_time(now);
        self.sync_coordinator(election);
        self.coordinator.as_mut().ok_or(Error::NotLeader)?.evict(&mut self.cx, election, uuid)
    }
}
