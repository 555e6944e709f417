//! The leader's decision in a view change: when the old token is certainly dead, and what the new
//! one starts with.
//!
//! Each report names the last hop that its sender made or received. If the highest of them went to
//! a member that has surrendered, the token got no further, or that member would name a higher
//! one. Then the numbers are exact and nobody else need be waited for. Otherwise the token is with
//! a silent member: the leader waits out the leases of all silent members, and jumps to the
//! ceilings.

use std::collections::BTreeMap;
use std::sync::Arc;

use uuid::Uuid;

use super::admission::Admission;
use super::context::Context;
use super::message::StateReport;
use super::record::RingRecord;
use super::store::Store;
use super::types::{CargoVersion, Epoch, Hop, Jump, MemberIndex, Numbers, View, ViewMember};
use crate::Time;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::limits::MAX_RING_MEMBERS;
use crate::session::{LeaseKind, ParticipantId};

/// The latest report of each participant since the last view was made.
pub(super) type Reports = BTreeMap<ParticipantId, (Peer, StateReport)>;

/// The facts that a decision rests on.
pub(super) struct ViewChange<'a> {
    now: Time,
    record: &'a RingRecord,
    reports: &'a Reports,
    admission: &'a Admission,
    store: &'a Store,
}

impl<'a> ViewChange<'a> {
    pub fn new(
        now: Time,
        record: &'a RingRecord,
        reports: &'a Reports,
        admission: &'a Admission,
        store: &'a Store,
    ) -> ViewChange<'a> {
        ViewChange { now, record, reports, admission, store }
    }

    fn is_live(&self, lease: LeaseKind, member: &ViewMember) -> bool {
        self.admission.sessions.is_live(self.now, lease, member.id(), member.session)
    }

    /// The reports of those that ask to be in the next view, and are allowed to.
    fn joiners(&self) -> impl Iterator<Item = &StateReport> {
        let is_allowed = |id| self.record.view.find(id).is_some() || self.admission.is_admitted(id);
        let allowed = self.reports.iter().filter(move |(id, _)| is_allowed(**id));
        allowed.map(|(_, (_, report))| report).filter(|report| report.joining.is_some())
    }

    /// Whether the next view may grant the lock.
    fn may_lock(&self) -> bool {
        let view = &self.record.view;
        (view.may_lock && !view.members.is_empty()) || self.joiners().any(|it| it.wants.lock)
    }

    /// The report in which a member surrendered the saved view.
    pub fn surrender(&self, member: &ViewMember) -> Option<&StateReport> {
        let (_, report) = self.reports.get(&member.id())?;
        (report.surrendered >= self.record.view.epoch).then_some(report)
    }

    /// The candidates for the next view, with the members of the saved view first.
    fn candidates(&self) -> impl Iterator<Item = ViewMember> {
        let view = &self.record.view;
        let applicant = |(id, (peer, report)): (&ParticipantId, &(Peer, StateReport))| {
            Some(ViewMember { peer: *peer, run: id.run, session: report.joining? })
        };
        let renewed = move |member: &ViewMember| match self.reports.get_key_value(&member.id()) {
            Some(entry) if self.surrender(member).is_some() => applicant(entry),
            _ => self.is_live(view.lease(), member).then_some(*member),
        };
        let is_newcomer = move |member: &ViewMember| {
            view.find(member.id()).is_none() && self.admission.is_admitted(member.id())
        };
        let newcomers = self.reports.iter().filter_map(applicant).filter(is_newcomer);
        let all = view.members.iter().filter_map(renewed).chain(newcomers);
        let lease = if self.may_lock() { LeaseKind::Long } else { LeaseKind::Short };
        all.filter(move |member| self.is_live(lease, member) && !self.store.is_evicted(member.peer))
    }

    /// The next view's members. A restarted member waits until its previous run is out of the view.
    fn next_members(&self) -> Vec<ViewMember> {
        let mut members = BTreeMap::<Uuid, ViewMember>::new();
        for member in self.candidates() {
            if members.len() < MAX_RING_MEMBERS {
                members.entry(member.peer.uuid).or_insert(member);
            }
        }
        members.into_values().collect()
    }

    /// Whether the saved view must be replaced.
    pub fn is_due(&self) -> bool {
        let members = &self.record.view.members;
        members.iter().any(|member| self.surrender(member).is_some())
            || self.next_members() != *members
    }

    /// Whether every member has surrendered or has lost its lease.
    pub fn all_are_accounted_for(&self) -> bool {
        let is_gone = |member| {
            !Rule::WaitOutSilentMembers.is_on() || !self.is_live(self.record.view.lease(), member)
        };
        let members = &self.record.view.members;
        members.iter().all(|member| self.surrender(member).is_some() || is_gone(member))
    }

    /// The member that the token was last known to be sent to.
    fn last_receiver(&self) -> Option<&ViewMember> {
        self.last_receiver_since(self.record.view.first_hop())
    }

    fn last_receiver_since(&self, known: Hop) -> Option<&ViewMember> {
        let view = &self.record.view;
        let last_hops = self.reports.values().filter_map(|(_, report)| report.last_hop);
        let hops = last_hops.filter(|hop| hop.epoch == view.epoch).chain([known]);
        view.member(hops.max_by_key(|hop| hop.number)?.to)
    }

    /// The member that most likely has the token, if it is silent. No view rests on this.
    pub fn silent_holder(&self, hint: Hop) -> Option<Uuid> {
        let member = self.last_receiver_since(hint).filter(|it| self.surrender(it).is_none())?;
        self.admission.sessions.is_silent(self.now, member.id()).then_some(member.peer.uuid)
    }

    /// Whether the token is known to be dead, with every number that it issued in some report.
    pub fn is_exact(&self) -> bool {
        self.last_receiver().is_none_or(|member| self.surrender(member).is_some())
    }

    /// The member with the newest cargo that can still be asked for it.
    pub fn newest_cargo(&self) -> Option<(Peer, CargoVersion)> {
        let (sessions, lease) = (&self.admission.sessions, self.record.view.lease());
        let reachable = self.reports.iter().filter(|&(id, (_, report))| {
            // Its lease may still be the last leader's.
            let is_live = |session| sessions.is_live(self.now, lease, *id, session);
            report.joining.is_some_and(|session| is_live(session) || sessions.get(*id).is_some())
        });
        let copies = reachable.map(|(_, (peer, report))| (*peer, report.cargo_version));
        copies.max_by_key(|(_, version)| *version)
    }

    /// The next record, once the old token is dead. `None` while no member could take the new one.
    pub fn next_record(&self, cx: &Context, election: &Election, name: &str) -> Option<RingRecord> {
        let old = self.record;
        let reports = || self.reports.values().map(|(_, report)| report);
        let mut last_epoch = self.store.last_epoch;
        if !Rule::EpochsRiseAcrossRings.is_on() {
            last_epoch.serial = 0;
        }
        // With no voters, members may come from a leader whose term was higher.
        let surrendered = reports().map(|report| report.surrendered);
        let latest = surrendered.fold(old.view.epoch.max(last_epoch), Epoch::max);
        let epoch = Epoch { serial: latest.serial.saturating_add(1), ..latest };

        // With voters, the numbers of earlier views are in the record, or have been deleted.
        let counts = |report: &&StateReport| {
            election.is_voteless() || report.last_hop.is_some_and(|hop| hop.epoch == old.view.epoch)
        };
        let known = reports().filter(counts).fold(old.start, |known, it| known.max(it.next));
        let mut start = known;
        if !self.is_exact() && Rule::JumpAfterLoss.is_on() {
            let fence = if old.view.may_lock { old.ceilings.fence } else { known.fence };
            start = known.max(Numbers { fence, ..old.ceilings });
        }
        let gap = Jump { epoch, from: known.ticket, to: start.ticket };
        let jump = if gap.from < gap.to { Some(gap) } else { old.view.jump };

        let issues_tickets = old.has_ticket_room()
            || (self.joiners().any(|report| report.wants.tickets)
                && self.store.may_count(cx, election, name));
        let ticket = if issues_tickets { cx.headroom } else { 0 };
        let ceilings = old.ceilings.max(start.plus(Numbers { ticket, fence: cx.headroom }));

        let (members, may_lock) = (self.next_members(), self.may_lock());
        let first = if members.is_empty() { 0 } else { self.first_holder(&members)? };
        let view = Arc::new(View { epoch, members, first, jump, may_lock });
        Some(RingRecord { view, start, ceilings })
    }

    /// The next member in ring order that has waiters, so that view changes starve nobody; or else
    /// any member that has reported.
    fn first_holder(&self, members: &[ViewMember]) -> Option<MemberIndex> {
        let last = self.last_receiver().map(|member| member.peer.uuid);
        let ranked = (0..).zip(members).filter_map(|(index, member)| {
            let (_, report) = self.reports.get(&member.id())?;
            Some((!report.has_waiters, Some(member.peer.uuid) <= last, index))
        });
        ranked.min().map(|(.., index)| index)
    }
}
