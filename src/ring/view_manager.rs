//! The leader's side of one ring. A view change has three phases: recall the old view, commit the
//! next, and install it with a new token. Between changes it raises ceilings and routes token
//! requests. No view or ceiling is sent out before a majority has saved it.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::admission::Admission;
use super::context::Context;
use super::message::{JoinError, Name, StateReport, ToLeader, ToMember, Token, TokenRequest};
use super::record::{self, RingRecord};
use super::types::{Bytes, Cargo, CargoVersion, Hop, MemberIndex, Numbers, ParticipantId};
use super::view_change::{Reports, ViewChange};
use crate::Time;
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::Election;
use crate::limits::{MAX_RING_LEASES, MAX_RING_MEMBERS};

#[derive(Default)]
enum Phase {
    /// The saved view's token may be alive.
    #[default]
    Recalling,
    /// The next view is on its way to the voters' disks, in this write.
    Saving(u64, Token),
    Running {
        /// Members that have not acknowledged the view.
        unacked: BTreeSet<MemberIndex>,
        /// The new token, until its first holder has it.
        new_token: Option<Token>,
    },
}

/// The leader's state that a view manager borrows for one input.
pub(super) struct LeaderEnv<'a> {
    pub cx: &'a mut Context,
    pub election: &'a mut Election,
    pub admission: &'a mut Admission,
    pub term: u64,
    /// No view is made before this unless all members are accounted for.
    pub gather_until: Time,
    /// No view is made before this at all.
    pub hold_until: Time,
}

#[derive(Default)]
pub(super) struct ViewManager {
    name: Name,
    /// The last record written.
    record: RingRecord,
    phase: Phase,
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
    /// Members that are leaving and wait for the next view to be saved, with their answers.
    leavers: Vec<(Peer, ToMember)>,
}

impl ViewManager {
    pub fn new(name: Name, record: RingRecord) -> ViewManager {
        ViewManager { name, holder_hint: record.view.first_hop(), record, ..ViewManager::default() }
    }

    pub fn members(&self) -> impl Iterator<Item = Peer> {
        self.record.view.members.iter().map(|member| member.peer)
    }

    /// Who had the token when the leader last heard.
    pub fn holder(&self) -> Option<Uuid> {
        self.record.view.member(self.holder_hint.to).map(|member| member.peer.uuid)
    }

    pub fn awaited_writes(&self) -> [Option<u64>; 2] {
        let view = if let Phase::Saving(write, _) = self.phase { Some(write) } else { None };
        [view, self.raising.as_ref().map(|(write, _)| *write)]
    }

    pub fn deadline(&self) -> Time {
        self.retry.at
    }

    /// Takes a message, and returns whether [`ViewManager::advance`] may have work to do.
    pub fn handle(&mut self, env: &mut LeaderEnv, from: Peer, run: u64, message: ToLeader) -> bool {
        let id = ParticipantId { uuid: from.uuid, run };
        let index = self.record.view.find(id).map(|(index, _)| index);
        let epoch = self.record.view.epoch;
        let cx = &mut *env.cx;
        match (message, index) {
            (ToLeader::StateReport(report), _) if report.is_valid() => {
                self.handle_report(env, from, id, report);
                return true;
            }
            (ToLeader::RaiseCeilings(of, ceilings), Some(index)) if of == epoch => {
                self.raise_ceilings(env, index, ceilings);
                return true;
            }
            (ToLeader::ViewAck(of), Some(index)) if of == epoch => {
                if let Phase::Running { unacked, new_token } = &mut self.phase {
                    // The token may have overtaken the view, and been refused.
                    let is_first = unacked.remove(&index) && index == self.record.view.first;
                    if let Some(token) = new_token.clone().filter(|_| is_first) {
                        cx.send_to_member(from, &self.name, ToMember::Token(token));
                    }
                }
            }
            (ToLeader::TokenAck(hop), Some(_)) if hop.epoch == epoch => self.handle_token_ack(hop),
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

    fn handle_token_ack(&mut self, hop: Hop) {
        if hop.number > self.holder_hint.number {
            self.holder_hint = hop;
        }
        if let Phase::Running { new_token, .. } = &mut self.phase {
            *new_token = None;
        }
    }

    fn route_request(&self, cx: &mut Context, request: TokenRequest, broadcast: bool) {
        if broadcast {
            let request = ToMember::TokenRequest(TokenRequest { forwards_left: 0, ..request });
            self.members().for_each(|peer| cx.send_to_member(peer, &self.name, request.clone()));
        }
        let request = TokenRequest { via: self.holder_hint.number, ..request };
        self.send(cx, self.holder_hint.to, ToMember::TokenRequest(request));
    }

    fn handle_report(
        &mut self,
        env: &mut LeaderEnv,
        from: Peer,
        id: ParticipantId,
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
        let answer = match (index, report.joining) {
            (Some(_), _) if report.surrendered < view.epoch => return,
            // The next view must be saved before the token's last holder may vanish.
            (Some(index), None) if report.last_hop.is_some_and(|hop| hop.to == index) => None,
            (None, None) if self.leavers.iter().any(|(peer, _)| *peer == from) => None,
            (_, None) => Some(release(id, &report)),
            (Some(_), Some(_)) => None,
            (None, Some(_)) if view.members.len() >= MAX_RING_MEMBERS => {
                Some(ToMember::Refused(JoinError::TooManyMembers))
            }
            (None, Some(_)) => env.admission.screen(env.cx, id).err().map(ToMember::Refused),
        };
        if let Some(answer) = answer {
            env.cx.send_to_member(from, &self.name, answer);
        }
        if index.is_some() || self.reports.len() < MAX_RING_LEASES {
            self.reports.insert(id, (from, report));
        }
    }

    /// Keeps one write in flight. Each holder of a busy token asks for a little more, so a write
    /// for each would delay the answer for ever. A holder that still has too little asks again.
    fn raise_ceilings(&mut self, env: &mut LeaderEnv, asker: MemberIndex, wanted: Numbers) {
        let ceilings = self.record.ceilings.max(wanted.plus(Numbers::default()));
        let record = RingRecord { ceilings, ..self.record.clone() };
        if let Some((_, askers)) = &mut self.raising {
            askers.insert(asker);
        } else if ceilings == self.record.ceilings {
            self.send(env.cx, asker, ToMember::Ceilings(record.view.epoch, ceilings));
        } else if let Some(write) = record::save(env.election, &self.name, &record) {
            (self.record, self.raising) = (record, Some((write, BTreeSet::from([asker]))));
        }
    }

    /// Moves through the phases as far as the facts allow, and repeats what is unanswered.
    pub fn advance(&mut self, env: &mut LeaderEnv) {
        let is_done =
            |write| write <= env.election.commit_index() || !Rule::SaveCeilingsFirst.is_on();
        if let Some((_, askers)) = self.raising.take_if(|(write, _)| is_done(*write)) {
            let answer = ToMember::Ceilings(self.record.view.epoch, self.record.ceilings);
            askers.into_iter().for_each(|asker| self.send(env.cx, asker, answer.clone()));
        }
        let (view, sessions) = (&self.record.view, &env.admission.sessions);
        let may_matter = |id| view.find(id).is_some() || sessions.get(id).is_some();
        self.reports.retain(|id, _| may_matter(*id));

        if matches!(self.phase, Phase::Running { .. }) && self.view_change(env).is_due() {
            (self.phase, self.retry) = (Phase::Recalling, Retry::NOW);
        }
        if matches!(self.phase, Phase::Recalling) {
            self.try_next_view(env);
        }
        if let Phase::Saving(write, token) = &self.phase
            && (*write <= env.election.commit_index() || !Rule::SaveViewFirst.is_on())
        {
            let unacked = (0..).take(self.record.view.members.len()).collect();
            self.phase = Phase::Running { unacked, new_token: Some(token.clone()) };
            self.retry = Retry::NOW;
            for (leaver, answer) in std::mem::take(&mut self.leavers) {
                env.cx.send_to_member(leaver, &self.name, answer);
            }
            self.retransmit(env);
            return self.advance(env);
        }
        self.retransmit(env);
    }

    fn view_change<'a>(&'a self, env: &'a LeaderEnv) -> ViewChange<'a> {
        let (record, reports) = (&self.record, &self.reports);
        ViewChange { now: env.cx.now, record, reports, admission: env.admission }
    }

    fn try_next_view(&mut self, env: &mut LeaderEnv) {
        let (now, facts) = (env.cx.now, self.view_change(env));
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
                env.cx.send_to_member(owner, &self.name, recall);
            }
        } else if let Some(record) = facts.next_record(env.term, env.cx.headroom) {
            self.save_view(env, record);
        }
    }

    fn save_view(&mut self, env: &mut LeaderEnv, record: RingRecord) {
        let Some(write) = record::save(env.election, &self.name, &record) else {
            if self.retry.at <= env.cx.now {
                let refused = ToMember::Refused(JoinError::RecordFull);
                for (peer, _) in self.reports.values() {
                    env.cx.send_to_member(*peer, &self.name, refused.clone());
                }
            }
            return;
        };
        let mut requests = BTreeMap::new();
        for (id, (peer, report)) in std::mem::take(&mut self.reports) {
            match record.view.find(id) {
                Some((index, _)) if report.has_waiters => _ = requests.insert(index, 0),
                Some(_) => {}
                None if report.joining.is_none() => self.leavers.push((peer, release(id, &report))),
                None => _ = self.reports.insert(id, (peer, report)),
            }
        }
        self.cargo.version = CargoVersion::initial(record.start);
        self.holder_hint = record.view.first_hop();
        self.phase =
            Phase::Saving(write, create_token(&record, requests, self.cargo.bytes.clone()));
        (self.record, self.raising) = (record, Some((write, BTreeSet::new())));
    }

    /// Sends the messages of the present phase to those that have not answered them.
    fn retransmit(&mut self, env: &mut LeaderEnv) {
        if env.cx.attempt(&mut self.retry, env.cx.control_retransmit).is_none() {
            return;
        }
        let view = &self.record.view;
        let mut messages = Vec::new();
        let has_work = match &self.phase {
            Phase::Recalling => {
                let facts = self.view_change(env);
                let silent = (0..).zip(&view.members).filter(|(_, m)| facts.surrender(m).is_none());
                let recall = ToMember::Recall { epoch: view.epoch, with_cargo: false };
                messages.extend(silent.map(|(index, _)| (index, recall.clone())));
                !view.members.is_empty() || !self.reports.is_empty()
            }
            Phase::Saving(..) => false,
            Phase::Running { unacked, new_token } => {
                messages.extend(unacked.iter().map(|&index| (index, ToMember::View(view.clone()))));
                let new_token = new_token.clone().filter(|_| !view.members.is_empty());
                messages.extend(new_token.map(|token| (view.first, ToMember::Token(token))));
                !messages.is_empty()
            }
        };
        messages.into_iter().for_each(|(index, message)| self.send(env.cx, index, message));
        if !has_work {
            self.retry = Retry::STOPPED;
        }
    }
}

fn release(id: ParticipantId, report: &StateReport) -> ToMember {
    ToMember::Released { run: id.run, serial: report.serial }
}

fn create_token(record: &RingRecord, requests: BTreeMap<MemberIndex, u64>, cargo: Bytes) -> Token {
    let RingRecord { start, ceilings, .. } = *record;
    let (hop, cargo_version) = (record.view.first_hop(), CargoVersion::initial(start));
    let cargo = Some(cargo);
    Token { hop, next: start, ceilings, start, requests, written: 1, cargo_version, cargo }
}
