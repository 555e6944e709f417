//! Verifies gossip that would kill, move or revive a member, by pinging that member first.
//!
//! After a partition heals, each side holds the other's members for dead, and a peer that lagged
//! holds the dead for alive. Applying either kind of claim would spread the mistake.

use std::net::SocketAddr;

use uuid::Uuid;

use super::timing::TRIES_PER_TIMEOUT;
use super::{Members, Piggyback, Spread, View};
use crate::Status;
use crate::base::deadline_map::DeadlineMap;
use crate::base::time::{Budget, Time};
use crate::transport::{Destination, Io};
use crate::wire::Record;

/// A claim that finds no room is dropped; whoever holds it will repeat it.
const MAX_PENDING: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Verification {
    /// What holds if the member stays silent.
    claim: Record<'static>,
    /// Where the member should be.
    addr: SocketAddr,
    /// The outdated peer that is then sent the claim. Without one, we apply it to our own table.
    to_correct: Option<Destination>,
    tries: u32,
}

#[derive(Default)]
pub(super) struct Verifier {
    pub pending: DeadlineMap<Uuid, Verification>,
    /// Limits the records sent to outdated peers.
    pub corrections: Budget<256>,
}

impl Verifier {
    /// Someone says that a live member is dead, or runs at another address.
    pub fn verify_claim(&mut self, now: Time, view: &View, claim: &Record) {
        if let Some(addr) = view.table.get(claim.uuid).map(|entry| entry.member.addr) {
            self.start(now, claim, addr, None);
        }
    }

    /// The peer `by` says that a member is alive which, by our record, has died or left.
    pub fn verify_gone(&mut self, io: &mut Io, view: &View, ours: &Record, by: Destination) {
        if ours.status == Status::Dead {
            self.start(io.now, ours, ours.addr, Some(by));
        } else if self.corrections.allows(io.now, view.timing.gossip_period()) {
            view.send_record(io, by, ours);
        }
    }

    fn start(&mut self, now: Time, claim: &Record, addr: SocketAddr, peer: Option<Destination>) {
        if self.pending.len() < MAX_PENDING && self.pending.get(claim.uuid).is_none() {
            let claim = Record { payload: None, ..*claim };
            let verification = Verification { claim, addr, to_correct: peer, tries: 0 };
            self.pending.insert(claim.uuid, now, verification);
        }
    }

    /// A closed port settles at once that the member is not there any more.
    pub fn handle_closed_port(&mut self, now: Time, closed: SocketAddr) {
        let settled = self.pending.iter().filter(|(_, it)| it.addr == closed && it.tries > 0);
        for (uuid, it) in settled.map(|(uuid, &it)| (uuid, it)).collect::<Vec<_>>() {
            self.pending.insert(uuid, now, Verification { tries: TRIES_PER_TIMEOUT, ..it });
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, members: &mut Members) {
        for (uuid, _, mut verification) in self.pending.take_expired(io.now) {
            let Verification { claim, to_correct, tries, .. } = verification;
            let view = &members.view;
            let entry = view.table.get(uuid);
            let is_live = entry.is_some_and(|entry| entry.is_live());
            let is_superseded = entry.is_some_and(|it| it.member.incarnation > claim.incarnation);
            if is_superseded || is_live == to_correct.is_some() {
                continue;
            }
            let retries = tries < TRIES_PER_TIMEOUT;
            if retries {
                verification.tries += 1;
                self.pending.insert(uuid, io.now + view.timing.verification_retry(), verification);
            }
            match (to_correct, retries) {
                (None, true) => members.prober.ping_all_ways(io, view, uuid, &[claim]),
                (Some(_), true) => {
                    let name = members.tombstones.was_native(uuid).then_some(uuid);
                    let to = Destination { addr: claim.addr, via: None, name };
                    view.ping(io, to, &[claim], Piggyback::OwnRecord);
                }
                (None, false) => {
                    members.apply(io, &claim, None, Spread::Yes);
                    if claim.status.is_live() {
                        members.ping_queue.push(claim.addr);
                    }
                }
                (Some(peer), false) => view.send_record(io, peer, &claim),
            }
        }
    }
}
