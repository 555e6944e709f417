//! The leader's side of one ring. A view change has three phases: recall the old view, commit the
//! next, and install it with a new token. Between changes it raises ceilings and routes token
//! requests. No view or ceiling is sent out before a majority has saved it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use uuid::Uuid;

use super::admission::Admission;
use super::context::Context;
use super::message::{
    JoinError, Message, Name, StateReport, ToLeader, ToMember, Token, TokenRequest,
};
use super::record::RingRecord;
use super::store::Store;
use super::types::{Cargo, CargoVersion, Hop, MemberIndex, Numbers, ViewDelta, ViewMember};
use super::view_change::{Reports, ViewChange};
use crate::Time;
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::limits::{MAX_RING_LEASES, MAX_RING_MEMBERS};
use crate::session::ParticipantId;

pub(super) type ManagerId = u64;

/// The rings that have each participant in their view or among their applicants, so that the end of
/// a lease touches no others.
#[derive(Default)]
pub(super) struct Participation(BTreeSet<(ParticipantId, ManagerId)>);

impl Participation {
    pub fn rings_of(&self, ids: RangeInclusive<ParticipantId>) -> impl Iterator<Item = ManagerId> {
        self.0.range((*ids.start(), 0)..=(*ids.end(), ManagerId::MAX)).map(|&(_, ring)| ring)
    }
}

/// The leader's state that all view managers share.
pub(super) struct LeaderEnv {
    pub store: Store,
    pub admission: Admission,
    pub participation: Participation,
    /// No view is made before this unless all members are accounted for.
    pub gather_until: Time,
    /// No view is made before this at all.
    pub hold_until: Time,
}

#[derive(Default, PartialEq, Eq)]
enum Phase {
    /// The saved view's token may be alive.
    #[default]
    Recalling,
    /// The next view is on its way to the voters' disks, in this write.
    Saving(u64),
    Running,
}

/// What the members of a new view have yet to acknowledge.
#[derive(Default)]
struct Installation {
    unacked: BTreeSet<MemberIndex>,
    /// The view for those that were in the one before, so that a change costs O(n) bytes in all.
    delta: Option<Arc<ViewDelta>>,
    /// The new token, until its first holder has it.
    token: Option<Token>,
    /// Whether that member has the view now, and may have refused a token that overtook it.
    is_token_due: bool,
}

#[derive(Default)]
pub(super) struct ViewManager {
    id: ManagerId,
    name: Name,
    /// The last record written.
    record: RingRecord,
    phase: Phase,
    installation: Installation,
    reports: Reports,
    /// The newest cargo that the leader has been sent.
    cargo: Cargo,
    /// The latest hop heard of. It only guides token requests, and no decision rests on it.
    holder_hint: Hop,
    retry: Retry,
    /// The version of the cargo that was last asked for.
    fetching: CargoVersion,
    /// The write of the record's ceilings, and the members that wait for it.
    raising: Option<(u64, BTreeSet<MemberIndex>)>,
}

impl ViewManager {
    pub fn new(
        env: &mut LeaderEnv,
        id: ManagerId,
        name: Name,
        record: RingRecord,
        cargo: Cargo,
    ) -> ViewManager {
        env.participation.0.extend(record.view.members.iter().map(|member| (member.id(), id)));
        let holder_hint = record.view.first_hop();
        ViewManager { id, name, holder_hint, record, cargo, ..ViewManager::default() }
    }

    /// Drops the manager of a ring without members, and returns what is left of it.
    pub fn finish(self, env: &mut LeaderEnv) -> (Name, Cargo) {
        self.reports.keys().for_each(|&id| _ = env.participation.0.remove(&(id, self.id)));
        (self.name, self.cargo)
    }

    pub fn members(&self) -> &[ViewMember] {
        &self.record.view.members
    }

    pub fn is_unused(&self) -> bool {
        self.members().is_empty() && self.reports.is_empty()
    }

    /// Whether every member has left, and nobody else has asked to join.
    pub fn is_emptying(&self) -> bool {
        !self.members().is_empty()
            && self.reports.len() == self.members().len()
            && self.reports.values().all(|(_, report)| report.joining.is_none())
    }

    /// Whether all that is left to do is to forget the ring, and nothing is lost if that is late:
    /// nobody waits, no ticket would be skipped, and the members can tell another leader.
    pub fn may_defer(&self, env: &LeaderEnv) -> bool {
        let stays = |(id, (_, report)): (&ParticipantId, &(Peer, StateReport))| {
            !report.has_waiters && env.admission.sessions.get(*id).is_some()
        };
        self.is_emptying() && !self.record.has_ticket_room() && self.reports.iter().all(stays)
    }

    /// Who had the token when the leader last heard.
    pub fn holder(&self) -> Option<Uuid> {
        self.record.view.member(self.holder_hint.to).map(|member| member.peer.uuid)
    }

    pub fn silent_holder(&self, cx: &Context, env: &LeaderEnv) -> Option<Uuid> {
        self.view_change(cx, env).silent_holder(self.holder_hint)
    }

    /// The members that wait for the token, given those whose requests it carries. A report is
    /// later news than a request, and a member that is silent waits no more.
    pub fn waiters(&self, now: Time, env: &LeaderEnv, requested: &[Uuid]) -> Vec<Uuid> {
        let view = &self.record.view;
        let listed = |&uuid: &Uuid| view.member(view.index_of(uuid)?).map(ViewMember::id);
        let in_view =
            requested.iter().filter_map(listed).filter(|id| !self.reports.contains_key(id));
        let reports =
            self.reports.iter().filter(|(_, (_, it))| it.joining.is_some() && it.has_waiters);
        let all = in_view.chain(reports.map(|(&id, _)| id));
        let waiting = all.filter(|&id| !env.admission.sessions.is_silent(now, id));
        let sorted: BTreeSet<Uuid> = waiting.map(|id| id.uuid).collect();
        sorted.into_iter().take(MAX_RING_MEMBERS).collect()
    }

    pub fn awaited_writes(&self) -> [Option<u64>; 2] {
        let view = if let Phase::Saving(write) = self.phase { Some(write) } else { None };
        [view, self.raising.as_ref().map(|(write, _)| *write)]
    }

    /// The next retransmission, or the next end of a lease from an earlier leader.
    pub fn deadline(&self, now: Time, env: &LeaderEnv) -> Time {
        let (sessions, lease) = (&env.admission.sessions, self.record.view.lease());
        let ends =
            self.members().iter().map(|member| sessions.inherited_end(lease, member.session));
        ends.filter(|&end| now < end).fold(self.retry.at, Time::min)
    }

    /// Takes a message, and returns whether [`ViewManager::advance`] may have work to do.
    pub fn handle(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        env: &mut LeaderEnv,
        (from, run): (Peer, u64),
        message: ToLeader,
    ) -> bool {
        let id = ParticipantId { uuid: from.uuid, run };
        let index = self.record.view.find(id).map(|(index, _)| index);
        let epoch = self.record.view.epoch;
        match (message, index) {
            (ToLeader::StateReport(report), _) if report.is_valid() => {
                self.handle_report(cx, env, (from, id), report);
                return true;
            }
            (ToLeader::RaiseCeilings(of, ceilings), Some(index)) if of == epoch => {
                self.raise_ceilings(cx, election, &mut env.store, index, ceilings);
                return true;
            }
            (ToLeader::ViewAck(of), Some(index)) if of == epoch => {
                let is_news = self.installation.unacked.remove(&index);
                self.installation.is_token_due |= is_news && index == self.record.view.first;
                return self.installation.is_token_due;
            }
            (ToLeader::ViewRequest(of), Some(index))
                if of == epoch && self.phase == Phase::Running =>
            {
                self.send(cx, index, ToMember::View(self.record.view.clone()));
            }
            (ToLeader::TokenAck(hop), Some(_)) if hop.epoch == epoch => {
                self.installation.token = None;
                if hop.number > self.holder_hint.number {
                    self.holder_hint = hop;
                }
            }
            (ToLeader::RouteRequest { request, broadcast }, Some(_)) if request.epoch == epoch => {
                self.route_request(cx, request, broadcast);
            }
            (ToLeader::RequestQueued(request), Some(_)) if request.epoch == epoch => {
                self.send(cx, request.member, ToMember::RequestQueued(request));
            }
            (ToLeader::Relay(token), Some(_)) if token.hop.epoch == epoch => {
                if token.hop.number <= self.holder_hint.number {
                    cx.send_to_member(from, &self.name, ToMember::TokenAck(self.holder_hint));
                } else {
                    self.send(cx, token.hop.to, ToMember::Token(token));
                }
            }
            _ => {}
        }
        false
    }

    fn send(&self, cx: &mut Context, to: MemberIndex, message: ToMember) {
        if let Some(member) = self.record.view.member(to) {
            cx.send_to_member(member.peer, &self.name, message);
        }
    }

    fn route_request(&self, cx: &mut Context, request: TokenRequest, broadcast: bool) {
        if broadcast {
            let request = ToMember::TokenRequest(TokenRequest { forwards_left: 0, ..request });
            for member in self.members() {
                cx.send_to_member(member.peer, &self.name, request.clone());
            }
        }
        let request = TokenRequest { via: self.holder_hint.number, ..request };
        self.send(cx, self.holder_hint.to, ToMember::TokenRequest(request));
    }

    fn handle_report(
        &mut self,
        cx: &mut Context,
        env: &mut LeaderEnv,
        (from, id): (Peer, ParticipantId),
        mut report: StateReport,
    ) {
        let view = &self.record.view;
        let index = view.find(id).map(|(index, _)| index);
        let is_newer = |(_, known): &(Peer, StateReport)| known.serial > report.serial;
        if self.reports.get(&id).is_some_and(is_newer) {
            return;
        }
        if let Some(bytes) = report.cargo.take()
            && report.cargo_version > self.cargo.version
        {
            self.cargo = Cargo { version: report.cargo_version, bytes };
        }
        let mut refusal = None;
        match (index, report.joining) {
            (Some(_), _) if report.surrendered < view.epoch => return,
            (Some(_), Some(_)) => {}
            // The next view must be saved before the token's last holder may vanish.
            (Some(index), None) if report.last_hop.is_some_and(|hop| hop.to == index) => {}
            (Some(_), None) => {
                let is_final = !Rule::ReleaseAfterNextView.is_on();
                cx.send(from, release(&self.name, id.run, &report, is_final));
            }
            (None, None) => {
                self.reports.remove(&id);
                env.participation.0.remove(&(id, self.id));
                return env
                    .store
                    .send_after_commit(from, release(&self.name, id.run, &report, true));
            }
            (None, Some(_)) if view.members.len() >= MAX_RING_MEMBERS => {
                refusal = Some(JoinError::TooManyMembers);
            }
            (None, Some(_)) => refusal = env.admission.screen(cx, id).err(),
        }
        if let Some(error) = refusal {
            cx.send_to_member(from, &self.name, ToMember::Refused(error));
        }
        if index.is_some() || self.reports.len() < MAX_RING_LEASES {
            self.reports.insert(id, (from, report));
            env.participation.0.insert((id, self.id));
        }
    }

    /// Keeps one write in flight. Each holder of a busy token asks for a little more, so a write
    /// for each would delay the answer for ever. A holder that still has too little asks again.
    fn raise_ceilings(
        &mut self,
        cx: &mut Context,
        election: &mut Election,
        store: &mut Store,
        asker: MemberIndex,
        wanted: Numbers,
    ) {
        let old = self.record.ceilings;
        let mut ceilings = old.max(wanted.plus(Numbers::default()));
        let is_first_ticket = ceilings.ticket > old.ticket && !self.record.has_ticket_room();
        if is_first_ticket && !store.may_count(cx, election, &self.name) {
            self.send(cx, asker, ToMember::Refused(JoinError::TooManyCounters));
            ceilings.ticket = old.ticket;
        }
        let record = RingRecord { ceilings, ..self.record.clone() };
        if let Some((_, askers)) = &mut self.raising {
            askers.insert(asker);
        } else if ceilings == old {
            self.send(cx, asker, ToMember::Ceilings(record.view.epoch, ceilings));
        } else if let Ok(write) = store.save(election, &self.name, &record) {
            (self.record, self.raising) = (record, Some((write, BTreeSet::from([asker]))));
        }
    }

    /// Moves through the phases as far as the facts allow, and repeats what is unanswered.
    pub fn advance(&mut self, cx: &mut Context, election: &mut Election, env: &mut LeaderEnv) {
        let is_done = |write| write <= election.commit_index() || !Rule::SaveCeilingsFirst.is_on();
        if let Some((_, askers)) = self.raising.take_if(|(write, _)| is_done(*write)) {
            let answer = ToMember::Ceilings(self.record.view.epoch, self.record.ceilings);
            askers.into_iter().for_each(|asker| self.send(cx, asker, answer.clone()));
        }
        let (view, sessions) = (&self.record.view, &env.admission.sessions);
        let is_gone = |id| view.find(id).is_none() && sessions.get(id).is_none();
        for (id, _) in self.reports.extract_if(.., |id, _| is_gone(*id)) {
            env.participation.0.remove(&(id, self.id));
        }

        if self.phase == Phase::Running && self.view_change(cx, env).is_due() {
            (self.phase, self.retry) = (Phase::Recalling, Retry::NOW);
        }
        if self.phase == Phase::Recalling {
            self.try_next_view(cx, election, env);
        }
        if let Phase::Saving(write) = self.phase
            && (write <= election.commit_index() || !Rule::SaveViewFirst.is_on())
        {
            (self.phase, self.retry) = (Phase::Running, Retry::NOW);
            self.retransmit(cx, env);
            return self.advance(cx, election, env);
        }
        self.retransmit(cx, env);
    }

    fn view_change<'a>(&'a self, cx: &Context, env: &'a LeaderEnv) -> ViewChange<'a> {
        ViewChange::new(cx.now, &self.record, &self.reports, &env.admission, &env.store)
    }

    fn try_next_view(&mut self, cx: &mut Context, election: &mut Election, env: &mut LeaderEnv) {
        let (now, facts) = (cx.now, self.view_change(cx, env));
        let newest = facts.newest_cargo().filter(|(_, version)| *version > self.cargo.version);
        // If the last token never reached a member, the cargo may be with one yet to report.
        let has_cargo = newest.map_or(self.cargo.version, |(_, version)| version)
            >= CargoVersion::initial(self.record.start);
        let is_dead = facts.all_are_accounted_for()
            || (facts.is_exact() && has_cargo && env.gather_until <= now);
        if !is_dead || now < env.hold_until || !facts.is_due() {
            return;
        }
        if let Some((owner, cargo_version)) = newest {
            if self.fetching != cargo_version || self.retry.at <= now {
                self.fetching = cargo_version;
                let recall = ToMember::Recall { epoch: self.record.view.epoch, with_cargo: true };
                cx.send_to_member(owner, &self.name, recall);
            }
        } else if let Some(record) = facts.next_record(cx, election, &self.name)
            && let Err(error) = self.save_view(election, env, record)
            && self.retry.at <= now
        {
            for (peer, _) in self.reports.values() {
                cx.send_to_member(*peer, &self.name, ToMember::Refused(error));
            }
        }
    }

    fn save_view(
        &mut self,
        election: &mut Election,
        env: &mut LeaderEnv,
        record: RingRecord,
    ) -> Result<(), JoinError> {
        let LeaderEnv { store, participation, .. } = env;
        let view = record.view.clone();
        let write = match view.members.is_empty() {
            true => store.forget(election, &self.name, &record).map(|()| None)?,
            false => Some(store.save(election, &self.name, &record)?),
        };
        store.last_epoch = store.last_epoch.max(view.epoch);

        let mut requests = BTreeMap::new();
        self.reports.retain(|&id, (peer, report)| {
            match view.find(id) {
                Some((index, _)) if report.has_waiters => _ = requests.insert(index, 0),
                Some(_) => {}
                None if report.joining.is_some() => return true,
                None => store.send_after_commit(*peer, release(&self.name, id.run, report, true)),
            }
            false
        });
        let has_left =
            |id: &ParticipantId| view.find(*id).is_none() && !self.reports.contains_key(id);
        for id in self.members().iter().map(ViewMember::id).filter(has_left) {
            participation.0.remove(&(id, self.id));
        }

        self.cargo.version = CargoVersion::initial(record.start);
        self.holder_hint = view.first_hop();
        let Some(write) = write else {
            let ceilings = record.start;
            (self.record, self.raising) = (RingRecord { ceilings, ..record }, None);
            return Ok(());
        };
        self.installation = Installation {
            unacked: (0..).take(view.members.len()).collect(),
            delta: ViewDelta::between(&self.record.view, &view).map(Arc::new),
            token: Some(self.create_token(&record, requests)),
            is_token_due: false,
        };
        (self.record, self.raising) = (record, Some((write, BTreeSet::new())));
        self.phase = Phase::Saving(write);
        Ok(())
    }

    fn create_token(&self, record: &RingRecord, requests: BTreeMap<MemberIndex, u64>) -> Token {
        let RingRecord { start, ceilings, .. } = *record;
        let (hop, cargo_version) = (record.view.first_hop(), self.cargo.version);
        let cargo = Some(self.cargo.bytes.clone());
        Token { hop, next: start, ceilings, start, requests, written: 1, cargo_version, cargo }
    }

    /// Sends the messages of the present phase to those that have not answered them.
    fn retransmit(&mut self, cx: &mut Context, env: &LeaderEnv) {
        let is_due = cx.attempt(&mut self.retry, cx.control_retransmit).is_some();
        let is_token_due = std::mem::take(&mut self.installation.is_token_due);
        let (view, Installation { unacked, delta, token, .. }) =
            (&self.record.view, &self.installation);
        let has_work = match self.phase {
            Phase::Recalling if is_due => {
                let facts = self.view_change(cx, env);
                for member in view.members.iter().filter(|it| facts.surrender(it).is_none()) {
                    let recall = ToMember::Recall { epoch: view.epoch, with_cargo: false };
                    cx.send_to_member(member.peer, &self.name, recall);
                }
                true
            }
            Phase::Recalling => true,
            Phase::Saving(_) => false,
            Phase::Running => {
                for &index in unacked.iter().take_while(|_| is_due) {
                    let message = match delta.as_ref().filter(|delta| delta.suits(view, index)) {
                        Some(delta) => ToMember::ViewDelta(delta.clone()),
                        None => ToMember::View(view.clone()),
                    };
                    self.send(cx, index, message);
                }
                if let Some(token) = token.as_ref().filter(|_| is_due || is_token_due) {
                    self.send(cx, view.first, ToMember::Token(token.clone()));
                }
                !unacked.is_empty() || token.is_some()
            }
        };
        if !has_work {
            self.retry = Retry::STOPPED;
        }
    }
}

pub(super) fn release(name: &Name, run: u64, report: &StateReport, is_final: bool) -> Message {
    Message::ToMember(name.clone(), ToMember::Released { run, serial: report.serial, is_final })
}
