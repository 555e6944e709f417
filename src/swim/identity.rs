//! The node's own entry: changing it, defending it against what others say, and giving it up.
//!
//! A record of us that is wrong, and not older than our own, is outbid. If it names another address,
//! a second process may hold our UUID, and outbidding would start a duel. So we ask there first: the
//! one that has held the UUID longer keeps it, and the other falls silent for as long as that lives.

use std::net::SocketAddrV4;

use uuid::Uuid;

use super::compose;
use super::note::Note;
use super::{Entry, Spread, Swim, Timing};
use crate::base::event_queue::Topic;
use crate::base::time::{Budget, Time};
use crate::transport::Io;
use crate::transport::{Destination, Packet};
use crate::wire::Record;
use crate::{Incarnation, Kind, Notice, Payload, Status};

struct Rival {
    addr: SocketAddrV4,
    /// When its silence means that it is gone.
    gone_at: Time,
    ask_at: Time,
    has_won: bool,
}

pub(super) struct Identity {
    held_since: Time,
    changed_at: Option<Time>,
    /// The incarnation to get above, and who showed it to us.
    to_outbid: Option<(Incarnation, Destination)>,
    outbids: Budget<8>,
    rival: Option<Rival>,
    last_death: Option<Incarnation>,
    /// The last duplicate that the host was told of, and whether we yielded to it.
    reported: Option<(SocketAddrV4, bool)>,
}

impl Identity {
    pub fn new(now: Time) -> Identity {
        let outbids = Budget::default();
        Identity {
            held_since: now,
            changed_at: None,
            to_outbid: None,
            outbids,
            rival: None,
            last_death: None,
            reported: None,
        }
    }

    pub fn has_just_changed(&self, now: Time, timing: Timing) -> bool {
        self.changed_at.is_some_and(|at| now - at < timing.pace() / 2)
    }

    pub fn deadline(&self) -> Time {
        match (&self.rival, self.to_outbid) {
            (Some(rival), _) => rival.ask_at.min(rival.gone_at),
            (None, Some(_)) => self.outbids.ready_at(),
            (None, None) => Time::NEVER,
        }
    }
}

impl Swim {
    /// Whether another process has our UUID, so that we must not speak.
    pub fn has_yielded(&self) -> bool {
        self.identity.rival.as_ref().is_some_and(|rival| rival.has_won)
    }

    fn change_own(&mut self, io: &mut Io, change: impl FnOnce(&mut Entry)) {
        let mut own = self.own().clone();
        change(&mut own);
        own.member.incarnation = own.member.incarnation.next();
        self.identity.changed_at = Some(io.now);
        self.commit(io, own, Spread::AsNews);
    }

    pub fn set_payload(&mut self, io: &mut Io, payload: Payload) {
        self.change_own(io, |own| own.member.payload = payload);
    }

    pub fn set_addr(&mut self, io: &mut Io, addr: SocketAddrV4) {
        io.transport.set_identity(self.me, addr);
        self.change_own(io, |own| own.member.addr = addr);
    }

    /// The old UUID leaves, and the new one takes over its address, payload and incarnation.
    pub fn set_uuid(&mut self, io: &mut Io, uuid: Uuid) {
        let mut own = self.own().clone();
        let old = std::mem::replace(&mut self.me, uuid);
        own.member.uuid = uuid;
        io.transport.set_identity(uuid, own.member.addr);
        self.identity = Identity { changed_at: Some(io.now), ..Identity::new(io.now) };
        self.commit(io, own, Spread::AsNews);
        self.set_status(io, old, Status::Left, Spread::AsNews);
    }

    /// Tells every member that we leave. Nothing may be sent after this, or it would revive us.
    pub fn quit(&mut self, io: &mut Io) {
        let body = self.body(io).finish_with_quit(self.own().member.incarnation);
        let is_told =
            |entry: &&Entry| entry.member.uuid != self.me && entry.member.status != Status::Left;
        for entry in self.table.entries().filter(is_told).filter(|_| !self.has_yielded()) {
            compose::transmit(io, entry.destination(), &body, &[]);
        }
        self.set_status(io, self.me, Status::Left, Spread::No);
    }

    pub(super) fn hear_of_self(&mut self, io: &mut Io, record: &Record, from: Destination) {
        self.note_obituary(io, record);
        let own = &self.own().member;
        let is_right = (record.status, record.addr) == (Status::Alive, own.addr)
            && record.payload.is_none_or(|payload| payload == &*own.payload);
        if record.incarnation < own.incarnation || record.incarnation == own.incarnation && is_right
        {
            return;
        }
        if record.addr != own.addr && record.status.is_live() && self.identity.rival.is_none() {
            let gone_at = io.now + self.timing.check();
            self.identity.rival =
                Some(Rival { addr: record.addr, gone_at, ask_at: io.now, has_won: false });
        }
        if self.identity.to_outbid.is_none_or(|(highest, _)| highest < record.incarnation) {
            self.identity.to_outbid = Some((record.incarnation, from));
        }
        self.settle_identity(io);
    }

    /// Tells the host once of each death of this run, even of one that a refutation has overtaken.
    fn note_obituary(&mut self, io: &mut Io, record: &Record) {
        let own = self.own().member.incarnation;
        let is_this_run =
            record.incarnation.generation == own.generation && record.incarnation <= own;
        if record.status == Status::Dead
            && is_this_run
            && self.identity.last_death < Some(record.incarnation)
        {
            self.identity.last_death = Some(record.incarnation);
            io.events.notice(Notice::DeclaredDead);
            io.log(Topic::Trouble, format_args!("the cluster had declared this node dead"));
        }
    }

    pub(super) fn settle_identity(&mut self, io: &mut Io) {
        let (identity, timing) = (&mut self.identity, self.timing);
        if identity
            .rival
            .take_if(|rival| rival.gone_at <= io.now)
            .is_some_and(|rival| rival.has_won)
        {
            io.log(Topic::Change, format_args!("the other holder of this node's UUID is gone"));
            identity.held_since = io.now;
        }
        if let Some(rival) = &mut identity.rival {
            if rival.ask_at <= io.now {
                let age =
                    if rival.has_won { 0 } else { (io.now - identity.held_since).as_millis() };
                rival.ask_at = io.now + timing.check() / 4;
                let to = Destination::native(self.me, rival.addr);
                self.send_note(io, to, &Note::Rival(age as u64));
            }
        } else if identity.to_outbid.is_some()
            && identity.outbids.allows(io.now, timing.pace())
            && let Some((highest, accuser)) = identity.to_outbid.take()
        {
            self.outbid(io, highest, accuser);
        }
    }

    fn outbid(&mut self, io: &mut Io, highest: Incarnation, accuser: Destination) {
        if highest >= self.own().member.incarnation {
            self.counters.refutations += 1;
            self.change_own(io, |own| own.member.incarnation = highest);
            self.news.push(self.me, true);
        }
        // The accuser may be across a split, where our news does not go.
        self.ping(io, accuser, &[], compose::Filling::Introduction);
    }

    /// A packet under our own UUID is an echo of a broadcast, or comes from a second holder.
    pub(super) fn handle_own_uuid(&mut self, io: &mut Io, packet: &Packet, note: Option<Note>) {
        let addr = packet.origin;
        if addr == io.me().addr || packet.peer().is_some_and(|peer| peer.boot == io.me().boot) {
            return;
        }
        let yields = match note {
            Some(Note::Verdict(keeps)) => keeps,
            Some(Note::Rival(age)) => {
                let is_older = (io.now - self.identity.held_since).as_millis() >= age.into();
                let keeps = is_older && !self.has_yielded();
                self.send_note(io, packet.reply_to(), &Note::Verdict(keeps));
                !keeps
            }
            _ if packet.body.probe.is_none() => return,
            _ if packet.trailer.is_none() => return self.report_rival(io, addr, false),
            _ => {
                let (gone_at, ask_at) = (io.now + self.timing.check(), io.now);
                self.identity.rival.get_or_insert(Rival { addr, gone_at, ask_at, has_won: false });
                return;
            }
        };
        self.report_rival(io, addr, yields);
        // It is asked as often as a probe is repeated, so that loss does not pass for its end.
        let gone_at = io.now + self.timing.pause(Kind::Native);
        let ask_at = io.now + self.timing.check().min(self.timing.retry(Kind::Native));
        self.identity.rival = yields.then_some(Rival { addr, gone_at, ask_at, has_won: true });
    }

    fn report_rival(&mut self, io: &mut Io, addr: SocketAddrV4, yielded: bool) {
        if self.identity.reported.replace((addr, yielded)) == Some((addr, yielded)) {
            return;
        }
        io.events.notice(Notice::DuplicateUuid { addr, yielded });
        let outcome =
            if yielded { "this node is silent while it lives" } else { "this node keeps it" };
        io.log(
            Topic::Trouble,
            format_args!("the process at {addr} has this node's UUID; {outcome}"),
        );
    }

    pub(super) fn rival_is_gone(&mut self, io: &mut Io, closed: SocketAddrV4) {
        if let Some(rival) = self.identity.rival.as_mut().filter(|rival| rival.addr == closed) {
            rival.gone_at = io.now;
            self.identity.reported = None;
        }
    }
}
