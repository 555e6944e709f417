//! Keeps a client's table a copy of one member's, the *upstream*.
//!
//! A client runs none of SWIM: it polls the upstream for changes, and when that falls silent it takes
//! the first seed or member that answers. If none does, it lists the native members as dead.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use rand::seq::IteratorRandom;
use uuid::Uuid;

use super::client_message::ClientMessage;
use super::seeds::Seeds;
use super::{Entry, Members, Periods, Spread};
use crate::base::address;
use crate::base::backoff::Retry;
use crate::base::member::Peer;
use crate::transport::{DropReason, Io};
use crate::wire::trailer::Layer;
use crate::wire::{Record, codec};
use crate::{Kind, Status, Time};

const POLL_INTERVAL: Periods = Periods(1, 4);
/// The pause between rounds of a search doubles from the first to the longest.
const FIRST_SEARCH_PAUSE: Periods = Periods(1, 32);
const LONGEST_SEARCH_PAUSE: Periods = Periods(1, 1);
/// Each round asks the seeds, and so many members.
const SEARCH_SAMPLE: usize = 3;
/// A member that knows no other may have just restarted, so others get this many rounds to answer.
const ROUNDS_BEFORE_LONE_MEMBER: u32 = 2;

struct Upstream {
    peer: Peer,
    answered_at: Time,
    /// The copy holds every change up to this revision of the upstream's table.
    revision: u64,
    /// That revision when the last poll was sent.
    polled: u64,
    /// While the table is read from its start: the members that it has not shown yet.
    unseen: BTreeSet<Uuid>,
}

#[derive(Default)]
pub(super) struct Replica {
    /// If set, only the members that this election needs are copied.
    election: Option<String>,
    upstream: Option<Upstream>,
    /// The next poll, or the next round of the search.
    timer: Retry,
    /// When the search began, while it goes on.
    searching_since: Option<Time>,
    /// Whether the last round asked more than one address.
    has_choice: bool,
    /// The last answer to [`ClientMessage::Locate`].
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub located: Option<(Uuid, Option<SocketAddr>)>,
}

impl Replica {
    pub fn deadline(&self) -> Time {
        self.timer.at
    }

    /// Polls or searches at once, since the seeds have changed.
    pub fn wake(&mut self) {
        self.timer = Retry::NOW;
    }

    pub fn set_election(&mut self, members: &Members, election: Option<String>) {
        if self.election != election {
            self.election = election;
            self.start_over(members);
            self.wake();
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, members: &mut Members, seeds: &mut Seeds) {
        if io.now < self.timer.at {
            return;
        }
        let (timing, me) = (members.view.timing, members.view.me);
        let timeout = timing.suspect_timeout(Kind::Native).max(timing.gossip_period());
        self.upstream.take_if(|upstream| io.now - upstream.answered_at > timeout);
        seeds.refresh_names(io.now, timing, self.upstream.is_some());
        if self.upstream.is_some() {
            return self.poll(io, members);
        }
        self.timer.fire(io.now, timing.of(FIRST_SEARCH_PAUSE), timing.of(LONGEST_SEARCH_PAUSE));
        if io.now - *self.searching_since.get_or_insert(io.now) >= timing.dead_timeout(Kind::Native)
        {
            for uuid in members.view.table.natives().to_vec().into_iter().filter(|&id| id != me) {
                members.set_status(io, uuid, Status::Dead, Spread::No);
            }
        }
        let may_serve = |it: &&Entry| {
            it.kind == Kind::Native && it.member.uuid != me && (it.is_live() || it.is_local_verdict)
        };
        let natives = members.view.table.entries().filter(may_serve).map(|it| it.member.addr);
        let mut addrs = BTreeSet::from_iter(natives.sample(&mut io.rng, SEARCH_SAMPLE));
        addrs.extend(seeds.iter().flat_map(|(_, addrs)| addrs));
        self.has_choice = addrs.len() > 1;
        addrs.into_iter().for_each(|addr| io.transport.greet(io.now, addr));
    }

    pub fn handle_closed_port(&mut self, addr: SocketAddr) {
        if self.upstream.take_if(|upstream| upstream.peer.addr == addr).is_some() {
            self.wake();
        }
    }

    pub fn handle_message(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        (from, message): (Peer, &[u8]),
        records: &[Record],
    ) {
        // A new run numbers its revisions afresh.
        if self.upstream.take_if(|old| old.peer.uuid == from.uuid && old.peer != from).is_some() {
            self.wake();
        }
        let upstream = self.upstream.as_mut().filter(|upstream| upstream.peer == from);
        match (codec::decode(message), upstream) {
            (Some(ClientMessage::Pong { echo, is_alone }), _) => {
                note_round_trip(io, members, from, Time::from_nanos(echo));
                self.consider(io, members, from, is_alone);
            }
            (Some(ClientMessage::Page { after, up_to, natives }), Some(upstream)) => {
                if after != upstream.revision {
                    return;
                }
                upstream.revision = up_to;
                for (place, record) in (0..).zip(records) {
                    upstream.unseen.remove(&record.uuid);
                    let is_native = natives.unbounded_shr(place) & 1 == 1;
                    copy(io, members, record, if is_native { Kind::Native } else { Kind::Stock });
                }
            }
            (Some(ClientMessage::End { after, table }), Some(upstream)) => {
                upstream.answered_at = io.now;
                match table.filter(|_| after == upstream.revision) {
                    Some((revision, uuid_sum)) => self.finish(io, members, revision, uuid_sum),
                    None if upstream.revision != upstream.polled => self.poll(io, members),
                    None => {}
                }
            }
            (Some(ClientMessage::Source(uuid, source)), _) => {
                self.located = Some((uuid, source.and_then(|bytes| address::from_bytes(&bytes))));
            }
            (Some(ClientMessage::Quit), Some(_)) => {
                members.set_status(io, from.uuid, Status::Left, Spread::No);
                self.handle_closed_port(from.addr);
            }
            (Some(_), _) => {}
            (None, _) => io.transport.traffic.count_drop(DropReason::Malformed),
        }
    }

    /// Makes a member that has answered the upstream, if there is none.
    fn consider(&mut self, io: &mut Io, members: &Members, peer: Peer, is_alone: bool) {
        let can_wait = self.has_choice && self.timer.backoff.attempts <= ROUNDS_BEFORE_LONE_MEMBER;
        if self.upstream.is_none() && !(is_alone && can_wait) {
            self.searching_since = None;
            let (answered_at, unseen) = (io.now, BTreeSet::new());
            self.upstream = Some(Upstream { peer, answered_at, revision: 0, polled: 0, unseen });
            self.start_over(members);
            self.poll(io, members);
        }
    }

    fn start_over(&mut self, members: &Members) {
        if let Some(upstream) = &mut self.upstream {
            let listed = members.view.table.entries().map(|entry| entry.member.uuid);
            upstream.unseen = listed.filter(|&uuid| uuid != members.view.me).collect();
            upstream.revision = 0;
        }
    }

    fn poll(&mut self, io: &mut Io, members: &Members) {
        let Some(upstream) = &mut self.upstream else { return };
        upstream.polled = upstream.revision;
        let poll =
            ClientMessage::Poll { after: upstream.revision, election: self.election.clone() };
        send(io, (upstream.peer.uuid, upstream.peer.addr), &poll);
        self.timer = Retry { at: io.now + members.view.timing.of(POLL_INTERVAL), ..Retry::NOW };
    }

    /// The copy has every entry of the upstream's table.
    fn finish(&mut self, io: &mut Io, members: &mut Members, revision: u64, uuid_sum: u64) {
        let Some(upstream) = &mut self.upstream else { return };
        upstream.revision = revision;
        std::mem::take(&mut upstream.unseen).into_iter().for_each(|id| members.remove(io, id));
        members.anti_entropy.mark_joined(io, members.view.timing);
        let view = &members.view;
        if view.table.uuid_sum().wrapping_sub(view.own().uuid_hash()) != uuid_sum {
            self.start_over(members);
        }
    }
}

pub(super) fn ping(io: &mut Io, member: (Uuid, SocketAddr)) {
    send(io, member, &ClientMessage::Ping(io.now.as_nanos()));
}

pub(super) fn send(io: &mut Io, (uuid, addr): (Uuid, SocketAddr), message: &ClientMessage) {
    io.send_datagram(uuid, addr, Layer::TABLE, &codec::encode(message));
}

fn note_round_trip(io: &mut Io, members: &mut Members, from: Peer, sent_at: Time) {
    let Some(entry) = members.view.table.local_fields(from.uuid) else { return };
    // The first ping waited for the handshakes, so a second one is timed.
    if std::mem::replace(&mut entry.last_contact, io.now) == Time::ZERO {
        return ping(io, (from.uuid, from.addr));
    }
    let round_trip = (io.now - sent_at).max(Duration::from_micros(1));
    entry.round_trip_micros = round_trip.as_micros().try_into().unwrap_or(u32::MAX);
}

fn copy(io: &mut Io, members: &mut Members, record: &Record, kind: Kind) {
    if record.uuid == members.view.me {
        return;
    }
    let new = || Entry::new(record.uuid, record.addr, record.incarnation);
    let mut entry = members.view.table.get(record.uuid).cloned().unwrap_or_else(new);
    let member = &mut entry.member;
    (member.addr, member.status) = (record.addr, record.status);
    member.incarnation = record.incarnation;
    if let Some(payload) = record.payload {
        member.payload = payload.into();
    }
    (entry.kind, entry.is_current) = (kind, record.payload.is_some());
    entry.is_local_verdict = false;
    members.store(io, entry, Spread::No);
}
