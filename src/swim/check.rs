//! Gives a member the chance to contradict what is said about it.
//!
//! After a split heals, each side holds the other's members for dead, and a peer that lagged holds
//! the dead for alive. Whoever hears either kind of claim asks the member itself first.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;

use uuid::Uuid;

use super::compose::Filling;
use super::{Spread, Swim, Timing};
use crate::Status;
use crate::base::time::{Budget, Time};
use crate::transport::Destination;
use crate::transport::Io;
use crate::wire::Record;

const MAX_CHECKS: usize = 256;
const TRIES: u32 = 4;

struct Check {
    /// What holds if the member stays silent.
    claim: Record<'static>,
    /// Where the member should be.
    addr: SocketAddrV4,
    /// Who is then told. Without one, it is we who come to believe the claim.
    doubter: Option<Destination>,
    tries: u32,
    retry_at: Time,
}

#[derive(Default)]
pub(super) struct Checks {
    by_member: BTreeMap<Uuid, Check>,
    corrections: Budget<256>,
}

impl Checks {
    pub fn len(&self) -> usize {
        self.by_member.len()
    }

    pub fn forget(&mut self, uuid: Uuid) {
        self.by_member.remove(&uuid);
    }

    pub fn may_correct(&mut self, now: Time, timing: Timing) -> bool {
        self.corrections.allows(now, timing.pace())
    }

    pub fn deadline(&self) -> Time {
        self.by_member.values().map(|check| check.retry_at).fold(Time::NEVER, Time::min)
    }

    /// A claim that finds no room is dropped; whoever holds it will repeat it.
    fn start(
        &mut self,
        now: Time,
        claim: Record<'static>,
        addr: SocketAddrV4,
        doubter: Option<Destination>,
    ) {
        if self.by_member.len() < MAX_CHECKS {
            let check = Check { claim, addr, doubter, tries: 0, retry_at: now };
            self.by_member.entry(claim.uuid).or_insert(check);
        }
    }
}

impl Swim {
    /// Someone says that a live member is dead, or runs at another address.
    pub(super) fn check_rumour(&mut self, io: &mut Io, rumour: Record<'static>) {
        if let Some(entry) = self.table.get(rumour.uuid) {
            self.checks.start(io.now, rumour, entry.member.addr, None);
        }
    }

    /// `doubter` says that a member whose end we know of is alive.
    pub(super) fn check_zombie(&mut self, io: &mut Io, end: Record<'static>, doubter: Destination) {
        if end.status == Status::Dead {
            self.checks.start(io.now, end, end.addr, Some(doubter));
        } else if self.checks.may_correct(io.now, self.timing) {
            self.tell(io, doubter, &[end]);
        }
    }

    /// A closed port settles at once that the member is not there any more.
    pub(super) fn hasten_checks(&mut self, io: &mut Io, closed: SocketAddrV4) {
        for check in self.checks.by_member.values_mut() {
            if check.addr == closed && check.tries > 0 {
                (check.tries, check.retry_at) = (TRIES, io.now);
            }
        }
    }

    pub(super) fn retry_checks(&mut self, io: &mut Io) {
        let due = self.checks.by_member.extract_if(.., |_, check| check.retry_at <= io.now);
        for (uuid, mut check) in due.collect::<Vec<_>>() {
            let (claim, entry) = (check.claim, self.table.get(uuid));
            let is_live = entry.is_some_and(|entry| entry.is_live());
            let is_overtaken =
                entry.is_some_and(|entry| entry.member.incarnation > claim.incarnation);
            if is_overtaken || is_live == check.doubter.is_some() {
                continue;
            }
            match (check.doubter, check.tries < TRIES) {
                (None, true) => self.ping_all_ways(io, uuid, &[claim]),
                (Some(_), true) => {
                    let name = self.graveyard.was_native(uuid).then_some(uuid);
                    let to = Destination { addr: claim.addr, via: None, name };
                    self.ping(io, to, &[claim], Filling::Introduction);
                }
                (None, false) => self.accept_rumour(io, claim),
                (Some(doubter), false) => self.tell(io, doubter, &[claim]),
            }
            if check.tries < TRIES {
                (check.tries, check.retry_at) =
                    (check.tries + 1, io.now + self.timing.check() / TRIES);
                self.checks.by_member.insert(uuid, check);
            }
        }
    }

    fn accept_rumour(&mut self, io: &mut Io, rumour: Record) {
        self.believe(io, &rumour, None, Spread::AsNews);
        if rumour.status.is_live() {
            self.greet(rumour.addr);
        }
    }
}
