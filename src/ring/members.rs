//! The rings that a node takes part in, with their timers.
//!
//! A ring is forgotten once nobody here uses it and the leader has released this member. All that
//! is left of it is a floor under the epochs that this member accepts in any ring that it opens
//! later, so a view or a token that is still in the network finds no taker.

use foldhash::HashMap;

use super::context::{Context, Outcome};
use super::member::RingMember;
use super::message::{Name, ToLeader, ToMember};
use super::types::Epoch;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::{Error, Result, RingId, Time};

#[derive(Default)]
pub(super) struct Members {
    by_id: HashMap<RingId, Box<RingMember>>,
    by_name: HashMap<Name, RingId>,
    /// A timer is moved only to an earlier time, which keeps the token's path off this map.
    timers: DeadlineMap<RingId>,
    /// The highest epoch that this member has surrendered in a ring that it does not know.
    floor: Epoch,
    /// How many of the rings it wants to be in.
    pub wanted: usize,
}

impl Members {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    pub fn get(&self, ring: RingId) -> Result<&RingMember> {
        self.by_id.get(&ring).map(Box::as_ref).ok_or(Error::RingClosed)
    }

    /// For changes that send nothing and move no timer.
    #[inline]
    pub fn get_mut(&mut self, ring: RingId) -> Option<&mut RingMember> {
        self.by_id.get_mut(&ring).map(Box::as_mut)
    }

    pub fn iter(&self) -> impl Iterator<Item = &RingMember> {
        self.by_id.values().map(Box::as_ref)
    }

    pub fn find(&self, name: &str) -> Option<RingId> {
        self.by_name.get(name).copied()
    }

    /// The ring of this name, which gets the id `fresh` if it is new.
    pub fn find_or_add(&mut self, cx: &Context, name: &str, fresh: RingId) -> Result<RingId> {
        if let Some(ring) = self.find(name) {
            return Ok(ring);
        } else if self.len() >= cx.max_rings {
            let what = "this member's table of rings (close a ring or release a lock first)";
            return Err(Error::Full { what, limit: cx.max_rings });
        }
        let floor = if Rule::EpochFloor.is_on() { self.floor } else { Epoch::default() };
        let member = RingMember::new(fresh, name.into(), floor);
        self.by_name.insert(member.name.clone(), fresh);
        self.by_id.insert(fresh, Box::new(member));
        Ok(fresh)
    }

    /// Gives a ring one input, and lets it act on that. `None` if the ring is forgotten.
    pub fn with<T>(
        &mut self,
        cx: &mut Context,
        ring: RingId,
        input: impl FnOnce(&mut RingMember, &mut Context) -> T,
    ) -> Option<T> {
        let member = self.by_id.get_mut(&ring)?;
        let (was_wanted, outcomes) = (member.is_wanted(), cx.outcomes.len());
        let result = input(member, cx);
        member.advance(cx);
        member.named.note_outcomes(cx, outcomes);
        self.wanted = self.wanted + usize::from(member.is_wanted()) - usize::from(was_wanted);
        let deadline = member.deadline();
        if member.is_finished() {
            self.forget(cx, ring);
        } else if deadline < member.wake_at {
            member.wake_at = deadline;
            self.timers.insert(ring, deadline, ());
        }
        Some(result)
    }

    pub fn each(&mut self, cx: &mut Context, input: impl Fn(&mut RingMember, &mut Context)) {
        let mut rings: Vec<RingId> = self.by_id.keys().copied().collect();
        rings.sort_unstable();
        rings.into_iter().for_each(|ring| _ = self.with(cx, ring, &input));
    }

    fn forget(&mut self, cx: &mut Context, ring: RingId) {
        let Some(member) = self.by_id.remove(&ring) else { return };
        self.by_name.remove(&member.name);
        self.timers.remove(ring);
        self.floor = self.floor.max(member.surrendered);
        if member.has_told_host {
            cx.outcomes.push_back(Outcome::Forgotten(ring));
        }
    }

    pub fn handle(&mut self, cx: &mut Context, from: Peer, name: &Name, message: ToMember) {
        if let Some(ring) = self.find(name) {
            self.with(cx, ring, |member, cx| member.handle(cx, from, message));
        } else if let Some(epoch) = message.view_epoch().filter(|_| cx.is_leader(from)) {
            // A late report has put this member in a view, or a new leader asks about an old one.
            self.floor = self.floor.max(epoch);
            let report = RingMember::surrender_unknown(cx, self.floor);
            cx.send_to_leader(name, ToLeader::StateReport(report));
        }
    }

    pub fn fire_timers(&mut self, cx: &mut Context) {
        // A ring whose timer is still due afterwards waits for the next call.
        let due: Vec<RingId> = self.timers.expired(cx.now).collect();
        for ring in due {
            self.timers.remove(ring);
            self.with(cx, ring, |member, _| member.wake_at = Time::NEVER);
        }
    }

    pub fn deadline(&self) -> Time {
        self.timers.deadline()
    }
}
