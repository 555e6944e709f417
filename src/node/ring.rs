//! The rings of one node: carries their messages, and tells the host their news.

use std::collections::BTreeMap;

use rand::RngExt;

use super::ElectionId;
use super::election::{Elections, entry_of};
use crate::base::event_queue::Topic;
use crate::base::member::Peer;
use crate::election::Election;
use crate::limits::MAX_RING_LEASES;
use crate::link::Link;
use crate::ring::{Outcome, Rings, packet};
use crate::swim::Table;
use crate::transport::DropReason;
use crate::transport::Io;
use crate::wire::trailer::Channel;
use crate::{Error, Event, Jump, RequestId, Result, RingEvent, RingId, Stats, Time};

pub(super) const CHANNEL: Channel = Channel(5);

/// Every open election has its rings, since its leader serves even those that it has not joined.
#[derive(Default)]
pub(super) struct AllRings(BTreeMap<ElectionId, Rings>);

impl AllRings {
    pub fn get(&self, ring: RingId) -> Result<&Rings> {
        let rings = self.0.get(&ring.election());
        rings.filter(|rings| rings.has(ring.index())).ok_or(Error::RingClosed)
    }

    #[inline]
    pub fn get_mut(&mut self, ring: RingId) -> Result<&mut Rings> {
        let rings = self.0.get_mut(&ring.election());
        rings.filter(|rings| rings.has(ring.index())).ok_or(Error::RingClosed)
    }

    pub fn of(&mut self, io: &mut Io, id: ElectionId, election: &Election) -> &mut Rings {
        let rings =
            self.0.entry(id).or_insert_with(|| Rings::new(io.me(), io.rng.random(), election));
        if rings.me().0 != io.me() {
            rings.move_to(io.now, io.me());
        }
        rings
    }

    pub fn handle_message(
        &mut self,
        io: &mut Io,
        elections: &mut Elections,
        from: Peer,
        bytes: &[u8],
    ) {
        let Some(packet) = packet::unpack(bytes) else {
            return io.transport.traffic.count_drop(DropReason::Malformed);
        };
        // Another process with this node's UUID must not pass for its own member.
        let id = elections.id_of(&packet.election).filter(|_| from.uuid != io.me().uuid);
        if let Some((id, Ok(election))) = id.map(|id| (id, elections.get_mut(id)))
            && election.group() == packet.group
        {
            let rings = self.of(io, id, election);
            for message in packet.messages {
                rings.handle(io.now, election, (from, packet.run), message);
            }
        }
    }

    /// Fires timers and carries out what the rings want. It follows every input and command.
    pub fn flush(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        table: &Table,
        elections: &mut Elections,
    ) {
        for (&id, open) in &mut elections.open {
            let rings = self.of(io, id, &open.election);
            rings.settle(io.now, &mut open.election);
            drain(io, link, table, (id, &open.election), rings);
        }
    }

    /// Leaves every ring of an election that is about to close.
    pub fn close(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        table: &Table,
        id: ElectionId,
        election: &Election,
    ) {
        let Some(mut rings) = self.0.remove(&id) else { return };
        rings.quit(io.now);
        drain(io, link, table, (id, election), &mut rings);
        io.events.withdraw(|event| match event {
            Event::Ring { ring, .. } => ring.election() == id,
            Event::Applicant { election: name, .. } => *name == election.options().name,
            _ => false,
        });
    }

    /// A forked child must never speak for its parent's seats, whose numbers it does not know.
    pub fn suspend(&mut self, io: &mut Io) {
        self.0.values_mut().for_each(|rings| rings.disown(io.now, io.rng.random()));
    }

    pub fn deadline(&self) -> Time {
        self.0.values().map(Rings::deadline).fold(Time::NEVER, Time::min)
    }

    pub fn report(&self, stats: &mut Stats) {
        stats.gauge("rings_open", self.0.values().map(|rings| rings.open_handles).sum());
        stats.counter("ring_leases_lost", self.0.values().map(|rings| rings.leases_lost).sum());
    }
}

fn drain(
    io: &mut Io,
    link: &mut Link,
    table: &Table,
    (id, election): (ElectionId, &Election),
    rings: &mut Rings,
) {
    let name = &election.options().name;
    if election.is_stalled() {
        rings.outbox().clear();
    }
    packet::pack(election, rings.me().1, rings.outbox(), |to, bytes| {
        if bytes.len() <= io.message_room() {
            io.post(to.uuid, to.addr, CHANNEL, &bytes);
        } else {
            // A packet that the link refuses is lost, which the rings expect of any.
            _ = link.send(io, to, CHANNEL, bytes, election.lease() / 2);
        }
    });
    while let Some(outcome) = rings.poll() {
        let (index, news) = match outcome {
            Outcome::Done(request, result) => {
                io.events.requests.complete(RequestId(request), result);
                continue;
            }
            Outcome::Applicant(peer) => {
                ask_host(io, table, name, peer);
                continue;
            }
            Outcome::ViewChanged(index) => (index, RingEvent::ViewChanged),
            Outcome::Lapsed(index, fence) => (index, RingEvent::Lapsed { fence }),
            Outcome::Jumped(index, jump) => (index, RingEvent::Jumped(jump)),
        };
        tell_host(io, RingId::new(id, index), rings.name(index), news);
    }
}

fn tell_host(io: &mut Io, ring: RingId, name: &str, news: RingEvent) {
    match news {
        RingEvent::ViewChanged => {}
        RingEvent::Lapsed { fence } => {
            io.log(
                Topic::Trouble,
                format_args!("ring {name:?}: the lock with fence {fence} lapsed"),
            );
        }
        RingEvent::Jumped(Jump { from, to, .. }) => {
            let line = format_args!(
                "ring {name:?}: the token was lost, so tickets jump from {from} to {to}"
            );
            io.log(Topic::Trouble, line);
        }
    }
    let kind = std::mem::discriminant(&news);
    io.events.replace(Event::Ring { ring, news }, |old| {
        matches!(old, Event::Ring { ring: of, news } if *of == ring && std::mem::discriminant(news) == kind)
    });
}

/// A host that is far behind is not asked. The question comes again after a lease.
fn ask_host(io: &mut Io, table: &Table, name: &str, peer: Peer) {
    if io.events.len() < 4 * MAX_RING_LEASES {
        let event = Event::Applicant { election: name.into(), member: entry_of(peer, table) };
        io.events.replace(event, |old| {
            matches!(old, Event::Applicant { election, member } if election == name && member.uuid == peer.uuid)
        });
    }
}
