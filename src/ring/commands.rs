//! What a host asks of the rings.

use std::sync::Arc;

use uuid::Uuid;

use super::message::{Name, Refusal};
use super::station::Station;
use super::types::{Bytes, Cargo, Epoch, Jump, Stamp};
use super::{Parting, Request, Rings};
use crate::Time;
use crate::election::Election;
use crate::limits::{MAX_CARGO, MAX_RING_NAME, MAX_RING_WAITERS, MAX_RINGS, MAX_TICKET_COUNT};
use crate::{Error, Result};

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
        let ring = self.by_name.get(name).copied().unwrap_or(self.stations.len());
        if ring == MAX_RINGS {
            return Err(Error::Full { what: "the election's table of rings", limit: MAX_RINGS });
        } else if ring == self.stations.len() {
            self.by_name.insert(Name::from(name), ring);
            self.stations.push(Station::new(ring, name.into()));
        }
        Ok(ring)
    }

    /// Joins a ring, or counts one more handle to it. Returns its index.
    pub fn open(&mut self, now: Time, name: &str) -> Result<usize> {
        let ring = self.index_of(name)?;
        self.set_time(now);
        self.open_handles += 1;
        self.with_station(ring, |station, cx| {
            station.handles += 1;
            if station.handles == 1 {
                station.reapply(cx);
            }
        });
        Ok(ring)
    }

    /// Drops one handle. With the last, the member unlocks, fails its waiters and leaves.
    pub fn close(&mut self, now: Time, ring: usize, parting: Parting) {
        if self.stations[ring].handles == 0 {
            return;
        }
        self.set_time(now);
        self.open_handles -= 1;
        self.with_station(ring, |station, cx| {
            station.handles -= 1;
            if station.handles == 0 {
                station.part(cx, parting);
            }
        });
    }

    /// Leaves every ring in one step, for a node or an election that will answer no more.
    pub fn quit(&mut self, now: Time) {
        self.set_time(now);
        self.open_handles = 0;
        self.each_station(|station, cx| {
            station.handles = 0;
            station.part(cx, Parting::Hasty);
            station.abandon_queries(cx);
        });
        // Its own office must not recall the tokens that it has just passed on.
        self.cx.loopback.clear();
    }

    pub fn name(&self, ring: usize) -> &str {
        &self.stations[ring].name
    }

    /// Queues a request, which ends in one [`super::Outcome::Done`] by its deadline. Ids must rise.
    pub fn request(
        &mut self,
        now: Time,
        ring: usize,
        id: u64,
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
            _ if self.stations[ring].handles == 0 => return Err(Error::RingClosed),
            _ if self.cx.evicted => return Err(Refusal::Evicted.into()),
            _ => {}
        }
        if self.stations[ring].store.waiters.len() >= MAX_RING_WAITERS {
            return Err(Error::Full {
                what: "the ring's queue of waiters",
                limit: MAX_RING_WAITERS,
            });
        }
        self.set_time(now);
        self.with_station(ring, |station, _| station.store.enqueue(now, id, request, deadline));
        Ok(())
    }

    /// Ends a request that waits, or unlocks if it was granted the lock.
    pub fn cancel(&mut self, now: Time, ring: usize, id: u64) {
        self.set_time(now);
        self.with_station(ring, |station, cx| station.cancel(cx, id));
    }

    /// Issues tickets if that takes no waiting and leaves nothing to settle or drain.
    #[inline]
    pub fn quick_tickets(&mut self, now: Time, ring: usize, count: u64) -> Option<u64> {
        let station = &mut self.stations[ring];
        let is_allowed = self.cx.lease.is_valid(now) && (1..=MAX_TICKET_COUNT).contains(&count);
        let visit = station.tour.as_ref()?.visit.as_ref().filter(|_| is_allowed)?;
        visit.quick_tickets(now, &mut station.store, count)
    }

    /// When a grant lapses unless the lease is renewed first; `None` if it is not held now.
    pub fn held_until(&self, now: Time, ring: usize, fence: u64) -> Option<Time> {
        let is_granted = self.stations[ring].store.grant == Some(fence);
        self.cx.lease.until().filter(|&until| is_granted && now < until)
    }

    fn check_held(&mut self, now: Time, ring: usize, fence: u64) -> Result<()> {
        self.set_time(now);
        self.held_until(now, ring, fence).map(drop).ok_or(Error::NotHeld(fence))
    }

    pub fn unlock(&mut self, now: Time, ring: usize, fence: u64) -> Result<()> {
        self.check_held(now, ring, fence)?;
        self.with_station(ring, |station, _| station.store.unlock(now));
        Ok(())
    }

    /// The cargo as of the token's last visit, which is current under the lock.
    pub fn cargo(&self, ring: usize) -> Arc<[u8]> {
        self.stations[ring].store.cargo.bytes.0.clone()
    }

    pub fn set_cargo(&mut self, now: Time, ring: usize, fence: u64, data: &[u8]) -> Result<()> {
        if data.len() > MAX_CARGO {
            return Err(Error::TooLarge { what: "the cargo", size: data.len(), limit: MAX_CARGO });
        }
        self.check_held(now, ring, fence)?;
        let cargo = &mut self.stations[ring].store.cargo;
        let stamp = Stamp { fence, writes: cargo.stamp.writes.saturating_add(1) };
        *cargo = Cargo { stamp, bytes: Bytes(data.into()) };
        Ok(())
    }

    /// `None` while this member has no seat.
    pub fn view(&self, now: Time, ring: usize) -> Option<RingView> {
        let view = self.stations[ring].view.as_ref().filter(|_| self.cx.lease.is_valid(now))?;
        let members: Vec<Uuid> = view.seats.iter().map(|seat| seat.peer.uuid).collect();
        let (place, size) = (usize::from(view.place_of(self.cx.me.uuid)?), members.len());
        let (predecessor, successor) =
            (members[(place + size - 1) % size], members[(place + 1) % size]);
        Some(RingView { epoch: view.epoch, members, predecessor, successor, last_jump: view.jump })
    }

    /// Sets whether the host is asked about each newcomer while this node leads.
    pub fn screen_applicants(&mut self, screens: bool) {
        self.screens = screens;
        self.office.iter_mut().for_each(|office| office.stir_all());
    }

    /// Answers an [`super::Outcome::Applicant`]. An answer that is no longer awaited is ignored.
    pub fn admit(&mut self, now: Time, uuid: Uuid, admit: bool) {
        if let Some(office) = &mut self.office {
            office.roster.decide(now, uuid, admit);
            office.stir_all();
        }
    }

    pub fn evict(&mut self, now: Time, election: &mut Election, uuid: Uuid) -> Result<()> {
        self.set_time(now);
        self.keep_office(election);
        self.office.as_mut().ok_or(Error::NotLeader)?.evict(&mut self.cx, election, uuid)
    }
}
