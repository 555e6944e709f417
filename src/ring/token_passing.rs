//! How the token of one view moves, seen from one member.
//!
//! A hop is sent to one member, which accepts it once, so the token is never in two places.
//! Requests follow forwarding pointers, as in Naimi and Trehel's algorithm: each member knows whom
//! it last passed the token to, and the leader knows a recent holder. Idle members are not
//! involved.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::Context;
use super::held_token::{HeldToken, LocalState};
use super::message::{Name, ToLeader, ToMember, Token, TokenRequest};
use super::types::{Cargo, Epoch, Hop, MemberIndex, Numbers, View};
use crate::Time;
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::limits::MAX_PACKET_SIZE;

/// Keeps a token request from chasing a fast token for ever.
const MAX_FORWARDS: u8 = 16;
/// After this many unanswered sends, the leader relays a token or broadcasts a token request.
const DIRECT_ATTEMPTS: u32 = 2;

#[derive(Default)]
pub(super) struct TokenPassing {
    name: Name,
    view: Arc<View>,
    index: MemberIndex,
    pub holding: Option<HeldToken>,
    /// The last hop that this member received, or 0.
    pub held: u64,
    /// The last hop that it made, and when.
    passed: Option<(Hop, Time)>,
    /// That hop's token, until it is known to have arrived.
    unacked: Option<(Token, Retry)>,
    /// Token requests forwarded lately. They are added to the token if it comes here, since a
    /// request may never catch up with a fast token.
    forwarded: BTreeMap<MemberIndex, (u64, Time)>,
    request_retry: Retry,
    /// Whether the token is known to carry this member's token request.
    is_queued: bool,
    raise_retry: Retry,
    /// Ceilings that came while the token was away.
    ceilings: Numbers,
    acked_at: Option<Time>,
    leave_at: Time,
}

impl TokenPassing {
    pub fn new(name: Name, view: Arc<View>, index: MemberIndex) -> TokenPassing {
        TokenPassing {
            name,
            // The first holder need not ask, since the leader sends until it has the token.
            is_queued: index == view.first,
            view,
            index,
            request_retry: Retry::STOPPED,
            raise_retry: Retry::STOPPED,
            leave_at: Time::NEVER,
            ..TokenPassing::default()
        }
    }

    #[inline]
    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn epoch(&self) -> Epoch {
        self.view.epoch
    }

    pub fn is_holding(&self) -> bool {
        self.holding.is_some()
    }

    pub fn handle(
        &mut self,
        cx: &mut Context,
        local: &mut LocalState,
        from: Peer,
        message: ToMember,
    ) {
        let sender = self.view.index_of(from.uuid);
        let is_member = |index| self.view.member(index).is_some_and(|m| m.peer.boot == from.boot);
        if !sender.is_some_and(is_member) && !cx.is_leader(from) {
            return;
        }
        let epoch = self.epoch();
        match message {
            ToMember::Token(token)
                if token.hop.epoch == epoch || !Rule::RefuseOtherEpoch.is_on() =>
            {
                self.receive(cx, local, from, token);
            }
            ToMember::TokenRequest(request) if request.epoch == epoch => self.route(cx, request),
            ToMember::RequestQueued(request) if request.epoch == epoch => {
                self.is_queued |= request.held == self.held
            }
            ToMember::TokenAck(hop) if hop.epoch == epoch => {
                self.unacked.take_if(|(token, _)| token.hop.number <= hop.number);
            }
            ToMember::Ceilings(of, ceilings) if of == epoch => {
                self.ceilings = self.ceilings.max(ceilings);
                self.raise_retry = Retry::STOPPED;
            }
            _ => {}
        }
    }

    fn receive(&mut self, cx: &mut Context, local: &mut LocalState, from: Peer, mut token: Token) {
        let hop = token.hop;
        let are_members = token.requests.keys().all(|&index| self.view.member(index).is_some());
        if hop.to != self.index || !are_members || !token.is_valid() {
            return;
        }
        let is_duplicate = hop.number <= self.held && Rule::AcceptHopOnce.is_on();
        // A busy token needs no acks: it is back before its sender would retransmit.
        let is_busy = self.acked_at.is_some_and(|at| cx.now - at < cx.token_retransmit);
        if is_duplicate || !is_busy || token.cargo.is_some() {
            self.acked_at = Some(cx.now);
            if hop != self.view.first_hop() {
                cx.send_to_member(from, &self.name, ToMember::TokenAck(hop));
            }
            cx.send_to_leader(&self.name, ToLeader::TokenAck(hop));
        }
        if is_duplicate {
            return;
        }
        (self.held, self.is_queued, self.unacked) = (hop.number, false, None);
        (local.last_hop, local.held_last, local.next) = (Some(hop), true, token.next);
        if let Some(bytes) = token.cargo.take() {
            local.cargo = Cargo { version: token.cargo_version, bytes };
        }
        let sender = self.view.index_of(from.uuid).filter(|_| hop.number > 1);
        for (member, (held, at)) in std::mem::take(&mut self.forwarded) {
            let is_served = Some(member) == sender && held < hop.number - 1;
            if !is_served && cx.now - at < cx.token_retransmit {
                token.requests.entry(member).or_insert(held);
            }
        }
        token.requests.remove(&self.index);
        self.holding = Some(HeldToken::begin(cx.now, local, token));
    }

    fn route(&mut self, cx: &mut Context, request: TokenRequest) {
        if self.view.member(request.member).is_none() {
            return;
        }
        let is_mine = request.member == self.index;
        if let Some(holding) = &mut self.holding {
            if !is_mine {
                holding.token.requests.insert(request.member, request.held);
                if request.confirm {
                    cx.send_to_leader(&self.name, ToLeader::RequestQueued(request));
                }
            }
            return;
        }
        let onward = self.passed.map(|(hop, _)| hop).filter(|hop| hop.number > request.via);
        if onward.is_some_and(|hop| hop.to == request.member && hop.number > request.held) {
            return;
        }
        if !is_mine {
            self.forwarded.insert(request.member, (request.held, cx.now));
        }
        if let (Some(hop), Some(forwards_left)) = (onward, request.forwards_left.checked_sub(1)) {
            let request = TokenRequest { via: hop.number, forwards_left, ..request };
            self.send(cx, hop.to, ToMember::TokenRequest(request));
        }
    }

    fn send(&self, cx: &mut Context, to: MemberIndex, message: ToMember) {
        if let Some(member) = self.view.member(to) {
            cx.send_to_member(member.peer, &self.name, message);
        }
    }

    pub fn advance(&mut self, cx: &mut Context, local: &mut LocalState, recalled: bool) {
        self.serve(cx, local, recalled);
        if self.leave_at <= cx.now {
            self.pass(cx.now, local);
        }
        self.send_token(cx);
        let must_ask =
            !self.is_holding() && !self.is_queued && local.waiters.first_for_token().is_some();
        if let Some(attempt) =
            cx.retry_while(must_ask, &mut self.request_retry, cx.token_retransmit)
        {
            self.send_request(cx, attempt);
        }
    }

    fn serve(&mut self, cx: &mut Context, local: &mut LocalState, recalled: bool) {
        let Some(holding) = &mut self.holding else { return };
        holding.token.ceilings = holding.token.ceilings.max(self.ceilings);
        let needed = holding.serve(cx, local, !recalled);
        if cx.retry_while(needed.is_some(), &mut self.raise_retry, cx.control_retransmit).is_some()
            && let Some(ceilings) = needed
        {
            cx.send_to_leader(&self.name, ToLeader::RaiseCeilings(self.view.epoch, ceilings));
        }
        self.leave_at = holding.leave_at(local);
    }

    /// Hands the token to the next member in ring order that wants it.
    fn pass(&mut self, now: Time, local: &mut LocalState) {
        let Some(HeldToken { mut token, .. }) = self.holding.take() else { return };
        let from = if Rule::RingOrder.is_on() { self.index } else { 0 };
        let mut in_ring_order = token.requests.range(from..).chain(&token.requests);
        let (&to, &held) = in_ring_order.next().expect("a token leaves only when it is wanted");
        token.requests.remove(&to);
        self.is_queued = local.wants_token_back(now);
        if self.is_queued {
            token.requests.insert(self.index, self.held);
        }
        if token.cargo_version != local.cargo.version {
            (token.cargo_version, token.written) = (local.cargo.version, self.held);
        }
        // The writer's own last hop is `written`, and it has the cargo too.
        token.cargo = (held < token.written).then(|| local.cargo.bytes.clone());
        token.hop = Hop { number: token.hop.number + 1, to, epoch: self.epoch() };
        token.next = local.next;
        (local.last_hop, local.held_last) = (Some(token.hop), false);
        self.passed = Some((token.hop, now));
        self.unacked = Some((token, Retry::NOW));
        (self.leave_at, self.raise_retry) = (Time::NEVER, Retry::STOPPED);
    }

    /// Passes the token to the successor if nobody wants it, so that it outlives this member.
    pub fn pass_before_exit(&mut self, cx: &mut Context, local: &mut LocalState) {
        let successor = (self.index + 1) % self.view.members.len() as MemberIndex;
        if let Some(holding) = self.holding.as_mut().filter(|_| successor != self.index) {
            if holding.token.requests.is_empty() {
                holding.token.requests.insert(successor, 0);
            }
            self.pass(cx.now, local);
            self.send_token(cx);
        }
    }

    fn send_token(&mut self, cx: &mut Context) {
        let Some((token, retry)) = &mut self.unacked else { return };
        let is_large = token.cargo.as_ref().is_some_and(|cargo| cargo.0.len() > MAX_PACKET_SIZE);
        let interval = if is_large { cx.control_retransmit } else { cx.token_retransmit };
        let Some(attempt) = cx.attempt(retry, interval) else { return };
        let token = token.clone();
        if attempt >= DIRECT_ATTEMPTS {
            cx.send_to_leader(&self.name, ToLeader::Relay(token.clone()));
        }
        self.send(cx, token.hop.to, ToMember::Token(token));
    }

    /// Asks the member that the token was just passed to, then the last holder that the leader
    /// knows, then every member.
    fn send_request(&self, cx: &mut Context, attempt: u32) {
        let request = TokenRequest {
            epoch: self.epoch(),
            member: self.index,
            held: self.held,
            via: 0,
            forwards_left: MAX_FORWARDS,
            confirm: attempt > 0,
        };
        if let Some((hop, _)) =
            self.passed.filter(|&(_, at)| attempt == 0 && cx.now - at < cx.token_retransmit)
        {
            let request = TokenRequest { via: hop.number, ..request };
            return self.send(cx, hop.to, ToMember::TokenRequest(request));
        }
        let broadcast = attempt >= DIRECT_ATTEMPTS;
        cx.send_to_leader(&self.name, ToLeader::RouteRequest { request, broadcast });
    }

    pub fn deadline(&self) -> Time {
        let resend = self.unacked.as_ref().map_or(Time::NEVER, |(_, retry)| retry.at);
        resend.min(self.request_retry.at).min(self.raise_retry.at).min(self.leave_at)
    }
}
