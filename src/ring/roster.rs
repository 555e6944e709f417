//! The leader's knowledge of members that is not about one ring: leases, admission and eviction.

use std::collections::BTreeMap;
use std::time::Duration;

use uuid::Uuid;

use super::context::{Context, Outcome};
use super::lease::Lessees;
use super::message::{Message, Refusal};
use super::record::{self, BYLAWS_KEY, Bylaws};
use super::types::{Party, Seat};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::{Election, with_drift};
use crate::limits::MAX_EVICTED;
use crate::{Error, Result};

/// The host's word on an applicant. Unless it is yes, the host is asked again after a lease.
#[derive(Clone, Copy)]
enum Verdict {
    Awaited(Time),
    Refused(Time),
    Admitted,
}

pub(super) struct Roster {
    pub lessees: Lessees,
    bylaws: Bylaws,
    /// The longest lease that a later leader is sure to wait out.
    covered: Duration,
    /// The write that will cover the election's whole lease.
    covering: Option<u64>,
    /// Whether the host decides who is admitted.
    pub screens: bool,
    verdicts: BTreeMap<Party, Verdict>,
}

impl Roster {
    pub fn new(cx: &Context, bylaws: Bylaws, durable: bool) -> Roster {
        // With no voters the record dies with each leader, so assume that there was one.
        let inherited = if durable { bylaws.lease } else { cx.period };
        Roster {
            lessees: Lessees::new(cx.now + with_drift(inherited)),
            covered: bylaws.lease,
            bylaws,
            covering: None,
            screens: false,
            verdicts: BTreeMap::new(),
        }
    }

    pub fn renew(&mut self, cx: &mut Context, election: &mut Election, seat: Seat, asked: u64) {
        if self.is_evicted(seat.peer) {
            return cx.send(seat.peer, Message::Evicted { boot: seat.peer.boot });
        }
        let may_shorten = self.lessees.inherited_until() <= cx.now;
        if self.bylaws.lease < cx.period || (self.bylaws.lease > cx.period && may_shorten) {
            let bylaws = Bylaws { lease: cx.period, ..self.bylaws.clone() };
            if let Some(write) = record::store(election, BYLAWS_KEY, &bylaws) {
                (self.bylaws, self.covering) = (bylaws, Some(write));
            }
        }
        if self.covering.take_if(|write| *write <= election.saved_version()).is_some() {
            self.covered = cx.period;
        }
        let duration = if Rule::SaveLeaseLengthFirst.is_on() {
            self.covered.min(cx.period)
        } else {
            cx.period
        };
        if !duration.is_zero() && self.lessees.grant(cx.now, seat, duration) {
            let Seat { run, session, .. } = seat;
            cx.send(seat.peer, Message::Lease { run, session, asked, duration });
        }
    }

    /// Forgets members whose leases ran out, and returns whether any did.
    pub fn sweep(&mut self, now: Time) -> bool {
        let any = self.lessees.sweep(now);
        if any {
            self.verdicts.retain(|party, _| self.lessees.get(*party).is_some());
        }
        any
    }

    pub fn is_evicted(&self, peer: Peer) -> bool {
        self.bylaws.evicted.contains(&(peer.uuid, peer.boot))
    }

    /// Whether a seat may be in the next view.
    pub fn may_sit(&self, now: Time, seat: &Seat) -> bool {
        self.lessees.is_live(now, seat) && !self.is_evicted(seat.peer)
    }

    pub fn is_admitted(&self, party: Party) -> bool {
        !self.screens || matches!(self.verdicts.get(&party), Some(Verdict::Admitted))
    }

    /// Asks the host about a newcomer if that is due, and says if the answer was no.
    pub fn screen(&mut self, cx: &mut Context, party: Party) -> Result<(), Refusal> {
        let Some(lessee) = self.lessees.get(party).filter(|_| !self.is_admitted(party)) else {
            return Ok(());
        };
        match self.verdicts.get(&party) {
            Some(Verdict::Refused(at)) if cx.now - *at < cx.period => Err(Refusal::NotAdmitted),
            Some(Verdict::Awaited(at)) if cx.now - *at < cx.period => Ok(()),
            _ => {
                self.verdicts.insert(party, Verdict::Awaited(cx.now));
                cx.outcomes.push_back(Outcome::Applicant(lessee.peer));
                Ok(())
            }
        }
    }

    pub fn decide(&mut self, now: Time, uuid: Uuid, admit: bool) {
        let runs = Party { uuid, run: 0 }..=Party { uuid, run: u64::MAX };
        for (_, verdict) in self.verdicts.range_mut(runs) {
            if let Verdict::Awaited(_) = verdict {
                *verdict = if admit { Verdict::Admitted } else { Verdict::Refused(now) };
            }
        }
    }

    /// Bars the runs of `uuid` that hold a lease or one of the given seats.
    pub fn evict(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        uuid: Uuid,
        seated: impl Iterator<Item = Peer>,
    ) -> Result<()> {
        let mut runs: Vec<Peer> =
            self.lessees.peers().chain(seated).filter(|peer| peer.uuid == uuid).collect();
        runs.sort();
        runs.dedup_by_key(|peer| peer.boot);
        if runs.is_empty() {
            return Err(Error::invalid(format!("{uuid} is in no ring of this election")));
        }
        let mut bylaws = self.bylaws.clone();
        let fresh = runs.iter().filter(|peer| !self.is_evicted(**peer));
        bylaws.evicted.extend(fresh.map(|peer| (peer.uuid, peer.boot)));
        bylaws.evicted.drain(..bylaws.evicted.len().saturating_sub(MAX_EVICTED));
        record::store(election, BYLAWS_KEY, &bylaws).ok_or(Refusal::RecordFull)?;
        self.bylaws = bylaws;
        runs.into_iter().for_each(|peer| cx.send(peer, Message::Evicted { boot: peer.boot }));
        Ok(())
    }
}
