//! How members learn each other's points, and so keep an [`Ownership`] table.
//!
//! A member that has opened a router states its points to each live member until that one answers
//! with its own. The exchange is direct, so it does not matter who relayed the membership, and it
//! is repeated only after a change or a restart. Nobody tells a client of a change, so it goes on
//! asking a few members at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Owner, Ownership};
use crate::base::backoff::Backoff;
use crate::base::member::Peer;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_POINTS;
use crate::transport::is_client_address;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// A member that has ignored this many claims (1.5 s) no longer keeps the table from settling.
const TRIES_TO_SETTLE: u32 = 5;
/// Claims are paced, so that the answers do not overflow the socket's buffer.
const CLAIMS_PER_PERIOD: u32 = 64;
const PACING_PERIOD: Duration = Duration::from_millis(2);
/// The pause after a rebuild, per point. It holds rebuilding to about a tenth of the time.
const REBUILD_PAUSE_PER_POINT: Duration = Duration::from_nanos(30);
/// How many members a client asks again in each interval.
const REFRESH_COUNT: usize = 16;
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// Counts the sender's changes since its start.
    version: u64,
    points: u16,
    /// The version of the claim that this one answers. Without it, an answer is wanted.
    answers: Option<u64>,
}

struct Claimant {
    addr: SocketAddr,
    /// The boot id and the version of its latest claim.
    heard: Option<(u64, u64)>,
    points: u16,
    /// When to send it our claim, unless it has answered.
    due: Option<Time>,
    backoff: Backoff,
}

impl Claimant {
    fn is_awaited(&self) -> bool {
        self.heard.is_none() && self.backoff.attempts <= TRIES_TO_SETTLE
    }
}

pub(crate) struct Claims {
    me: Owner,
    mine: Claim,
    members: BTreeMap<Uuid, Claimant>,
    queue: BTreeSet<(Time, Uuid)>,
    pace: Budget<CLAIMS_PER_PERIOD>,
    awaited: usize,
    table: Arc<Ownership>,
    is_stale: bool,
    next_rebuild: Time,
    revision: u64,
    /// When a client next asks again, and the place of the first member that it asks.
    refresh: (Time, usize),
}

impl Claims {
    pub fn new(me: Owner) -> Claims {
        Claims {
            me,
            mine: Claim::default(),
            members: BTreeMap::new(),
            queue: BTreeSet::new(),
            pace: Budget::default(),
            awaited: 0,
            table: Arc::default(),
            is_stale: false,
            next_rebuild: Time::ZERO,
            revision: 0,
            refresh: (Time::NEVER, 0),
        }
    }

    pub fn table(&self) -> &Arc<Ownership> {
        &self.table
    }

    pub fn me(&self) -> Owner {
        self.me
    }

    /// How often the table has been rebuilt.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether a change waits for the next rebuild.
    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    /// Whether the table holds the points of every live member that answers.
    pub fn is_settled(&self) -> bool {
        self.awaited == 0 && !self.is_stale
    }

    /// Sets this member's own name and points, and tells everyone.
    pub fn claim(&mut self, now: Time, me: Owner, points: u16) {
        self.me = me;
        if is_client_address(me.addr) {
            self.refresh.0 = now + REFRESH_INTERVAL;
        }
        self.mine = Claim { version: self.mine.version + 1, points, answers: None };
        (self.is_stale, self.next_rebuild) = (true, now);
        for uuid in Vec::from_iter(self.members.keys().copied()) {
            self.ask(now, uuid);
        }
    }

    /// Takes note of a live member that may own keys.
    pub fn track(&mut self, now: Time, Owner { uuid, addr }: Owner) {
        if let Some(member) = self.members.get_mut(&uuid) {
            self.is_stale |= std::mem::replace(&mut member.addr, addr) != addr && member.points > 0;
        } else {
            self.members.insert(
                uuid,
                Claimant { addr, heard: None, points: 0, due: None, backoff: Backoff::default() },
            );
            self.awaited += 1;
            self.ask(now, uuid);
        }
    }

    /// Takes a member's keys away.
    pub fn forget(&mut self, uuid: Uuid) {
        self.edit(uuid, |member| {
            (member.points, member.due, member.backoff.attempts) = (0, None, u32::MAX)
        });
        self.members.remove(&uuid);
    }

    /// Exchanges claims with a member again. It keeps its keys meanwhile.
    pub fn ask(&mut self, now: Time, uuid: Uuid) {
        self.edit(uuid, |member| (member.due, member.backoff.attempts) = (Some(now), 0));
    }

    /// Has a client ask the next few members again, when that is due.
    pub fn refresh(&mut self, now: Time) {
        let (due, first) = self.refresh;
        if due <= now {
            let turn = self.members.iter().skip(first).take(REFRESH_COUNT);
            let answered = turn.filter(|(_, member)| member.due.is_none()).map(|(&uuid, _)| uuid);
            Vec::from_iter(answered).into_iter().for_each(|uuid| self.ask(now, uuid));
            let next = Some(first + REFRESH_COUNT).filter(|&next| next < self.members.len());
            self.refresh = (now + REFRESH_INTERVAL, next.unwrap_or(0));
        }
    }

    /// Asks again if the member's claim came from another run.
    pub fn saw(&mut self, now: Time, peer: Peer) {
        let Some(member) = self.members.get(&peer.uuid) else { return };
        if member.due.is_none() && member.heard.is_some_and(|(boot, _)| boot != peer.boot) {
            self.ask(now, peer.uuid);
        }
    }

    /// This member's claim, to correct a member that sent it another's call.
    pub fn reminder(&self) -> Claim {
        self.mine
    }

    /// Returns the answer, if one is wanted.
    pub fn handle(&mut self, now: Time, from: Peer, claim: Claim) -> Option<Claim> {
        let is_answer = claim.answers == Some(self.mine.version);
        self.edit(from.uuid, |member| {
            // Boot ids have no order, so the claim may be a late one from an earlier run.
            let needs_check = member.heard.is_some_and(|(boot, _)| boot != from.boot);
            if needs_check || member.heard < Some((from.boot, claim.version)) {
                member.heard = Some((from.boot, claim.version));
                member.points = claim.points.min(MAX_POINTS);
            }
            if needs_check {
                (member.due, member.backoff.attempts) = (Some(now), 0);
            } else if is_answer {
                member.due = None;
            }
        });
        claim.answers.is_none().then_some(Claim { answers: Some(claim.version), ..self.mine })
    }

    /// Changes a member, keeping the queue, the count and the table in step with it.
    fn edit(&mut self, uuid: Uuid, change: impl FnOnce(&mut Claimant)) {
        let Some(member) = self.members.get_mut(&uuid) else { return };
        if let Some(due) = member.due {
            self.queue.remove(&(due, uuid));
        }
        self.awaited -= usize::from(member.is_awaited());
        let points = member.points;
        change(member);
        self.is_stale |= member.points != points;
        self.awaited += usize::from(member.is_awaited());
        self.queue.extend(member.due.map(|due| (due, uuid)));
    }

    pub fn deadline(&self) -> Time {
        let send_at =
            self.queue.first().map_or(Time::NEVER, |&(due, _)| due.max(self.pace.ready_at()));
        send_at.min(self.refresh.0).min(if self.is_stale { self.next_rebuild } else { Time::NEVER })
    }

    /// The next claim to send.
    pub fn poll_send(&mut self, now: Time) -> Option<(Owner, Claim)> {
        let &(_, uuid) = self.queue.first().filter(|&&(due, _)| due <= now)?;
        if !self.pace.allows(now, PACING_PERIOD) {
            return None;
        }
        self.edit(uuid, |member| {
            member.due = Some(now + member.backoff.next(FIRST_RETRY, LAST_RETRY));
        });
        Some((Owner { uuid, addr: self.members[&uuid].addr }, self.mine))
    }

    /// Brings the table up to date, unless it was rebuilt a moment ago.
    pub fn rebuild(&mut self, now: Time) {
        if !self.is_stale || now < self.next_rebuild {
            return;
        }
        let others = self.members.iter().map(|(&uuid, m)| (Owner { uuid, addr: m.addr }, m.points));
        self.table = Arc::new(self.table.updated(others.chain([(self.me, self.mine.points)])));
        let points: u32 = self.table.members().iter().map(|&(_, points)| u32::from(points)).sum();
        (self.is_stale, self.next_rebuild) = (false, now + REBUILD_PAUSE_PER_POINT * points);
        self.revision += 1;
    }
}
