//! What a host asks of the rings.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::context::Context;
use super::member::{LeaveMode, RingMember};
use super::message::{JoinError, Query};
use super::rings::Rings;
use super::types::{Bytes, Cargo, CargoVersion, Epoch, Jump, check_name};
use super::waiters::Request;
use crate::election::{Election, with_drift};
use crate::limits::{MAX_CARGO, MAX_RING_WAITERS, MAX_TICKET_COUNT};
use crate::session::{LeaseKind, default_ttl};
use crate::{Answer, Error, RequestId, Result, RingId, Time};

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
    fn with_member<T>(
        &mut self,
        now: Time,
        ring: RingId,
        command: impl FnOnce(&mut RingMember, &mut Context) -> Result<T>,
    ) -> Result<T> {
        self.set_time(now);
        self.members.with(&mut self.cx, ring, command).unwrap_or(Err(Error::RingClosed))
    }

    /// The ring of this name, which is forgotten again unless the caller makes it wanted.
    fn find_or_add(&mut self, now: Time, name: &str, fresh: RingId) -> Result<RingId> {
        check_name(name)?;
        self.set_time(now);
        self.members.find_or_add(&self.cx, name, fresh)
    }

    /// Joins a ring, or counts one more handle to it. A ring that is new here gets the id `fresh`.
    pub fn open(&mut self, now: Time, name: &str, fresh: RingId) -> Result<RingId> {
        let ring = self.find_or_add(now, name, fresh)?;
        self.members.with(&mut self.cx, ring, |member, cx| {
            let was_wanted = member.is_wanted();
            member.handles += 1;
            if !was_wanted {
                member.join(cx);
            }
        });
        Ok(ring)
    }

    /// Drops one handle. With the last, the member unlocks, fails its waiters and leaves.
    pub fn close(&mut self, now: Time, ring: RingId, mode: LeaveMode) {
        self.set_time(now);
        self.members.with(&mut self.cx, ring, |member, cx| {
            if member.handles > 0 {
                member.close(cx, mode);
            }
        });
    }

    /// Queues a request, which ends in one `Outcome::Done` by its deadline. Ids must rise.
    pub fn request(
        &mut self,
        now: Time,
        ring: RingId,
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
        let queued = self.with_member(now, ring, |member, cx| {
            if member.handles == 0 && request != Request::Leave {
                return Err(Error::RingClosed);
            }
            check_room(member, cx, request).map(|()| member.enqueue(cx, id, request, deadline))
        });
        match queued {
            // The member has left, and has forgotten the ring.
            Err(Error::RingClosed) if request == Request::Leave => {
                self.cx.complete(id, Ok(Answer::Done));
                Ok(())
            }
            queued => queued,
        }
    }

    /// Joins a ring for the sake of one request for its lock. With no time to wait, that fails once
    /// another is known to hold the lock, or its holder or the leader is found silent.
    pub fn request_named_lock(
        &mut self,
        now: Time,
        (name, fresh): (&str, RingId),
        id: RequestId,
        timeout: Duration,
    ) -> Result<RingId> {
        let ring = self.find_or_add(now, name, fresh)?;
        let (is_try, pace) = (timeout.is_zero(), self.cx.pace);
        let ttl = self.ttl.unwrap_or(default_ttl(pace));
        let deadline = now + if is_try { with_drift(ttl) + pace } else { timeout };
        self.with_member(now, ring, |member, cx| {
            check_room(member, cx, Request::Lock)?;
            member.named.add(now, id, is_try);
            member.enqueue(cx, id, Request::Lock, deadline);
            Ok(ring)
        })
    }

    /// The fence of a [`Rings::request_named_lock`], from its grant until its release.
    pub fn named_lock_fence(&self, ring: RingId, id: RequestId) -> Option<u64> {
        self.members.get(ring).ok()?.named.fence(id)
    }

    /// Ends a grant of [`Rings::request_named_lock`]. It fails if that had lapsed, but ends it too.
    pub fn release_named_lock(&mut self, now: Time, ring: RingId, fence: u64) -> Result<()> {
        let is_held = self.check_held(now, ring, fence).is_ok();
        let was_held = self.with_member(now, ring, |member, _| {
            let Some(id) = member.named.granted(fence) else { return Ok(false) };
            member.named.remove(now, id);
            if is_held {
                member.local.unlock(now);
            }
            Ok(is_held)
        });
        was_held.unwrap_or(false).then_some(()).ok_or(Error::NotHeld(fence))
    }

    /// Asks the leader. It ends in one `Outcome::Done` by its deadline.
    pub fn query(&mut self, now: Time, id: RequestId, query: Query, deadline: Time) -> Result<()> {
        query.name().map_or(Ok(()), check_name)?;
        self.set_time(now);
        if let Query::Delete(name, _) = &query
            && let Some(ring) = self.members.find(name)
        {
            // A member that only lingers must not stand in its own way.
            self.members
                .with(&mut self.cx, ring, |member, cx| member.stop_lingering(cx, Time::NEVER));
        }
        self.queries.start(id, query, deadline);
        Ok(())
    }

    /// Ends a request that waits, or unlocks if it was granted the lock.
    pub fn cancel(&mut self, now: Time, ring: RingId, id: RequestId) {
        self.set_time(now);
        self.members.with(&mut self.cx, ring, |member, cx| member.cancel(cx, id));
    }

    /// The fast path: issues tickets if that takes no waiting and leaves nothing to send.
    #[inline]
    pub fn try_tickets(&mut self, now: Time, ring: RingId, count: u64) -> Option<u64> {
        let member = self.members.get_mut(ring)?;
        let passing = member.passing.as_ref()?;
        let is_allowed = self.cx.leases.is_valid(passing.view().lease(), now)
            && (1..=MAX_TICKET_COUNT).contains(&count);
        passing.holding.as_ref().filter(|_| is_allowed)?.try_tickets(now, &mut member.local, count)
    }

    /// When a grant lapses unless the lease is renewed first; `None` if it is not held now.
    pub fn held_until(&self, now: Time, ring: RingId, fence: u64) -> Option<Time> {
        let local = &self.members.get(ring).ok()?.local;
        let until = self.cx.leases.until(LeaseKind::Long)?;
        let until = until.min(local.revoked_until().unwrap_or(until));
        (local.grant == Some(fence) && now < until).then_some(until)
    }

    /// Whether this is the latest grant here that was revoked.
    pub fn is_revoked(&self, ring: RingId, fence: u64) -> bool {
        let revoked = self.members.get(ring).ok().and_then(|member| member.local.revoked);
        revoked.is_some_and(|(revoked, _)| revoked == fence)
    }

    fn check_held(&mut self, now: Time, ring: RingId, fence: u64) -> Result<()> {
        self.set_time(now);
        self.held_until(now, ring, fence).map(drop).ok_or(Error::NotHeld(fence))
    }

    pub fn unlock(&mut self, now: Time, ring: RingId, fence: u64) -> Result<()> {
        self.check_held(now, ring, fence)?;
        self.members.with(&mut self.cx, ring, |member, _| member.local.unlock(now));
        Ok(())
    }

    /// The cargo as of when the token was last here, so it is current under the lock.
    pub fn cargo(&self, ring: RingId) -> Result<Arc<[u8]>> {
        Ok(self.members.get(ring)?.local.cargo.bytes.0.clone())
    }

    pub fn set_cargo(&mut self, now: Time, ring: RingId, fence: u64, data: &[u8]) -> Result<()> {
        if data.len() > MAX_CARGO {
            return Err(Error::TooLarge { what: "the cargo", size: data.len(), limit: MAX_CARGO });
        }
        self.check_held(now, ring, fence)?;
        let cargo = &mut self.members.get_mut(ring).ok_or(Error::RingClosed)?.local.cargo;
        let cargo_version = CargoVersion { fence, writes: cargo.version.writes.saturating_add(1) };
        *cargo = Cargo { version: cargo_version, bytes: Bytes(data.into()) };
        Ok(())
    }

    /// `None` while this member is in no view.
    pub fn view(&self, now: Time, ring: RingId) -> Option<RingView> {
        let view = self.members.get(ring).ok()?.view.as_ref();
        let view = view.filter(|view| self.cx.leases.is_valid(view.lease(), now))?;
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
            coordinator.admit(now, uuid, admit);
        }
    }

    pub fn evict(&mut self, now: Time, election: &mut Election, uuid: Uuid) -> Result<()> {
        self.set_time(now);
        self.sync_coordinator(election);
        self.coordinator.as_mut().ok_or(Error::NotLeader)?.evict(&mut self.cx, election, uuid)
    }
}

fn check_room(member: &RingMember, cx: &Context, request: Request) -> Result<()> {
    if cx.evicted && request != Request::Leave {
        Err(JoinError::Evicted.into())
    } else if member.local.waiters.len() >= MAX_RING_WAITERS {
        Err(Error::Full { what: "the ring's queue of waiters", limit: MAX_RING_WAITERS })
    } else {
        Ok(())
    }
}
