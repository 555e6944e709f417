//! Defends the node's own entry: SWIM's refutation, and conflicts over its UUID.
//!
//! A record of us that is wrong, and not older than our own, is refuted with a higher incarnation.
//! If it names another address, a second process may hold our UUID, and the two would refute each
//! other for ever. So we ask there first: the one that has held the UUID longer keeps it, and the
//! other yields, which is to stay silent for as long as the first lives.

use std::net::SocketAddr;

use super::{Members, Message, Piggyback, View};
use crate::base::event_queue::Topic;
use crate::base::time::{Budget, Time};
use crate::transport::{Destination, Io, Packet};
use crate::wire::Record;
use crate::{Incarnation, Kind, Notice, Status};

/// Another process that may hold our UUID.
struct Duplicate {
    addr: SocketAddr,
    /// When its silence means that it is gone.
    gone_at: Time,
    ask_at: Time,
    has_won: bool,
}

#[derive(Default)]
pub(super) struct Identity {
    held_since: Time,
    /// The incarnation to get above, and who showed it to us.
    to_refute: Option<(Incarnation, Destination)>,
    refutations: Budget<8>,
    duplicate: Option<Duplicate>,
    last_death: Option<Incarnation>,
    /// The last duplicate that the host was told of, and whether we yielded to it.
    reported: Option<(SocketAddr, bool)>,
}

impl Identity {
    pub fn new(now: Time) -> Identity {
        Identity { held_since: now, ..Identity::default() }
    }

    pub fn has_yielded(&self) -> bool {
        self.duplicate.as_ref().is_some_and(|duplicate| duplicate.has_won)
    }

    pub fn deadline(&self) -> Time {
        match (&self.duplicate, self.to_refute) {
            (Some(duplicate), _) => duplicate.ask_at.min(duplicate.gone_at),
            (None, Some(_)) => self.refutations.ready_at(),
            (None, None) => Time::NEVER,
        }
    }

    /// Takes a record about ourselves.
    pub fn handle_record(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        record: &Record,
        from: Destination,
    ) {
        let own = &members.view.own().member;
        self.report_death(io, own.incarnation, record);
        let is_right = (record.status, record.addr) == (Status::Alive, own.addr)
            && record.payload.is_none_or(|payload| payload == &*own.payload);
        if record.incarnation < own.incarnation || record.incarnation == own.incarnation && is_right
        {
            return;
        }
        if record.addr != own.addr && record.status.is_live() {
            self.suspect_duplicate(io.now, &members.view, record.addr);
        }
        if self.to_refute.is_none_or(|(highest, _)| highest < record.incarnation) {
            self.to_refute = Some((record.incarnation, from));
        }
        self.handle_timeout(io, members);
    }

    fn suspect_duplicate(&mut self, now: Time, view: &View, addr: SocketAddr) {
        let gone_at = now + view.timing.verification_timeout();
        self.duplicate.get_or_insert(Duplicate { addr, gone_at, ask_at: now, has_won: false });
    }

    /// Tells the host once of each death of this run, even of one that is already refuted.
    fn report_death(&mut self, io: &mut Io, own: Incarnation, record: &Record) {
        let at = record.incarnation;
        let is_this_run = at.generation == own.generation && at <= own;
        if record.status == Status::Dead && is_this_run && self.last_death < Some(at) {
            self.last_death = Some(at);
            io.events.notice(Notice::DeclaredDead);
            io.log(Topic::Trouble, format_args!("the cluster had declared this node dead"));
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, members: &mut Members) {
        let view = &members.view;
        if self.duplicate.take_if(|it| it.gone_at <= io.now).is_some_and(|it| it.has_won) {
            io.log(Topic::Change, format_args!("the other holder of this node's UUID is gone"));
            self.held_since = io.now;
        }
        if let Some(duplicate) = &mut self.duplicate {
            if duplicate.ask_at <= io.now {
                let age =
                    if duplicate.has_won { 0 } else { (io.now - self.held_since).as_millis() };
                duplicate.ask_at = io.now + view.timing.verification_retry();
                let to = Destination::native(view.me, duplicate.addr);
                view.send_message(io, to, &Message::ConflictRequest(age as u64));
            }
        } else if self.to_refute.is_some()
            && self.refutations.allows(io.now, view.timing.gossip_period())
            && let Some((highest, accuser)) = self.to_refute.take()
        {
            if highest >= view.own().member.incarnation {
                members.counters.refutations += 1;
                members.change_own(io, |own| own.incarnation = highest);
                members.dissemination.push(members.view.me, true);
            }
            // The accuser may be across a partition, where our updates do not go.
            members.view.ping(io, accuser, &[], Piggyback::OwnRecord);
        }
    }

    /// Takes a packet under our own UUID, which is an echo of a broadcast or comes from a duplicate.
    pub fn handle_packet(
        &mut self,
        io: &mut Io,
        view: &View,
        packet: &Packet,
        message: Option<Message>,
    ) {
        let (addr, timing) = (packet.origin, view.timing);
        if addr == io.me().addr || packet.peer().is_some_and(|peer| peer.boot == io.me().boot) {
            return;
        }
        let yields = match message {
            Some(Message::ConflictResponse(keeps)) => keeps,
            Some(Message::ConflictRequest(age)) => {
                let is_older = (io.now - self.held_since).as_millis() >= age.into();
                let keeps = is_older && !self.has_yielded();
                view.send_message(io, packet.reply_to(), &Message::ConflictResponse(keeps));
                !keeps
            }
            _ if packet.body.probe.is_none() => return,
            _ if packet.trailer.is_none() => return self.report_duplicate(io, addr, false),
            _ => return self.suspect_duplicate(io.now, view, addr),
        };
        self.report_duplicate(io, addr, yields);
        // It is asked as often as a probe is repeated, so that loss does not pass for its end.
        let gone_at = io.now + timing.dead_timeout(Kind::Native);
        let ask_at = io.now + timing.verification_timeout().min(timing.probe_retry(Kind::Native));
        self.duplicate = yields.then_some(Duplicate { addr, gone_at, ask_at, has_won: true });
    }

    fn report_duplicate(&mut self, io: &mut Io, addr: SocketAddr, yielded: bool) {
        if self.reported.replace((addr, yielded)) == Some((addr, yielded)) {
            return;
        }
        io.events.notice(Notice::DuplicateUuid { addr, yielded });
        let outcome =
            if yielded { "this node is silent while it lives" } else { "this node keeps it" };
        let line = format_args!("the process at {addr} has this node's UUID; {outcome}");
        io.log(Topic::Trouble, line);
    }

    pub fn handle_closed_port(&mut self, now: Time, closed: SocketAddr) {
        if let Some(duplicate) = self.duplicate.as_mut().filter(|it| it.addr == closed) {
            (duplicate.gone_at, self.reported) = (now, None);
        }
    }
}
