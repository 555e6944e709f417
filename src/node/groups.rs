//! The open elections of one node. It hands each message to the group of its name.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use uuid::Uuid;

use super::forwarding::{self, DATA, ELECTION, RING};
use super::group::{Group, context};
use crate::base::member::Peer;
use crate::base::ring::ElectionId;
use crate::election::{Election, GroupId, Message};
use crate::limits::{MAX_ELECTION_NAME, MAX_ELECTIONS};
use crate::link::Link;
use crate::ring::{Rings, packet};
use crate::swim::{Swim, Table};
use crate::transport::{DropReason, Io};
use crate::wire::trailer::Layer;
use crate::{Changes, ElectionOptions, Error, Kind, Result, RingId, SubscriptionId, Time, data};

// Each open election needs a slot of its own.
const _: () = assert!(MAX_ELECTIONS <= 1 << u8::BITS);

/// A message, with the name of its election and the group of its sender.
type Decoded<'a> = (&'a str, Option<GroupId>, Message);

fn decode<'a>(io: &mut Io, bytes: &'a [u8]) -> Option<Decoded<'a>> {
    let decoded = Message::decode(bytes);
    if decoded.is_none() {
        io.transport.traffic.count_drop(DropReason::Malformed);
    }
    decoded
}

#[derive(Default)]
pub(crate) struct Groups {
    pub(super) open: BTreeMap<ElectionId, Group>,
    last_id: u64,
    last_ring: u64,
    last_subscription: u64,
}

impl Groups {
    pub fn get(&self, id: ElectionId) -> Result<&Group> {
        self.open.get(&id).ok_or(Error::ElectionClosed)
    }

    pub fn get_mut(&mut self, id: ElectionId) -> Result<&mut Group> {
        self.open.get_mut(&id).ok_or(Error::ElectionClosed)
    }

    pub fn new_ring_id(&mut self, election: ElectionId) -> RingId {
        self.last_ring += 1;
        RingId::new(election, self.last_ring)
    }

    pub fn new_subscription_id(&mut self) -> SubscriptionId {
        self.last_subscription += 1;
        SubscriptionId(self.last_subscription)
    }

    pub fn pending_data_calls(&self) -> usize {
        self.open.values().map(|group| group.data.pending()).sum()
    }

    pub fn election_of(&self, ring: RingId) -> Result<ElectionId> {
        self.open.keys().copied().find(|&id| ring.is_in(id)).ok_or(Error::RingClosed)
    }

    pub fn rings(&self, ring: RingId) -> Result<&Rings> {
        Ok(&self.get(self.election_of(ring)?)?.rings)
    }

    #[inline]
    pub fn rings_mut(&mut self, ring: RingId) -> Result<&mut Rings> {
        let group = self.open.iter_mut().find(|(id, _)| ring.is_in(**id));
        group.map(|(_, group)| &mut group.rings).ok_or(Error::RingClosed)
    }

    fn named(&mut self, name: &str) -> Option<&mut Group> {
        self.open.values_mut().find(|group| group.name() == name)
    }

    /// The voters and the leader of an election, as far as this node knows them.
    pub(super) fn voters_and_leader(&self, name: &str) -> Vec<Uuid> {
        let Some(Group { election, .. }) = self.open.values().find(|it| it.name() == name) else {
            return Vec::new();
        };
        election.voters().iter().copied().chain(election.leader().map(|it| it.peer.uuid)).collect()
    }

    /// Fails if [`Groups::add`] must not be called with these options.
    pub(super) fn check(&self, options: &ElectionOptions, me: Uuid) -> Result<()> {
        options.check(me)?;
        let name = &options.name;
        if self.open.values().any(|group| group.name() == name) {
            return Err(Error::invalid(format!(
                "this node has an election named {name:?} already"
            )));
        }
        let full = Error::Full { what: "the table of elections", limit: MAX_ELECTIONS };
        (self.open.len() < MAX_ELECTIONS).then_some(()).ok_or(full)
    }

    pub(super) fn add(&mut self, io: &mut Io, election: Election) -> ElectionId {
        let is_free = |id: &ElectionId| self.open.keys().all(|open| open.slot() != id.slot());
        let id = (self.last_id + 1..).map(ElectionId).find(is_free).expect("the range is endless");
        self.last_id = id.0;
        self.open.insert(id, Group::new(io, id, election));
        id
    }

    /// From now on `is_leader` is false, for a node that will not run again as it is.
    pub fn suspend(&mut self) {
        for group in self.open.values_mut() {
            group.lease.set(Time::ZERO);
            group.unsaved = None;
        }
    }

    /// Takes a packet of the election layer that came straight from `sender`.
    pub(super) fn handle_election_message(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        swim: &Swim,
        sender: Peer,
        bytes: &[u8],
    ) {
        let Some(decoded) = decode(io, bytes) else { return };
        let group = self.named(decoded.0).filter(|group| group.election.group() == decoded.1);
        match (&decoded.2, group) {
            (Message::Forward { to, .. }, Some(group)) if *to != io.me().uuid => {
                if !group.election.is_stalled() {
                    forwarding::pass_on(io, link, &group.election, sender, decoded.2);
                }
            }
            (&Message::Forward { from, layer, ref packet, .. }, Some(group)) => {
                group.forwarding.note_route(io, &group.election, from.uuid, sender);
                if Layer(layer) == RING {
                    self.handle_ring_packet(io, from, packet);
                } else if Layer(layer) == DATA {
                    self.handle_data_packet(io, from, packet);
                } else if let Some(decoded) = decode(io, packet) {
                    self.dispatch(io, swim, from, decoded);
                }
            }
            _ => {
                let (name, is_answer) =
                    (decoded.0, matches!(decoded.2, Message::Coordinator { .. }));
                self.dispatch(io, swim, sender, decoded);
                if let Some(group) = self.named(name).filter(|_| is_answer) {
                    group.forwarding.note_answer(&group.election, sender);
                }
            }
        }
    }

    fn dispatch(&mut self, io: &mut Io, swim: &Swim, from: Peer, (name, id, message): Decoded) {
        match (message, self.named(name)) {
            // Another process with this node's UUID must not pass for its own voter.
            _ if from.uuid == io.me().uuid => {}
            (Message::GroupQuery, group) if name.len() <= MAX_ELECTION_NAME => {
                let exists = group.is_some_and(|group| group.election.knows_group());
                let answer = Message::GroupAnswer { exists, natives: swim.table().natives().len() };
                io.send_datagram(from.uuid, from.addr, ELECTION, &answer.encode(name, None));
            }
            (message, Some(group)) => group.handle_message(io, swim, (from, id), message),
            (_, None) => {}
        }
    }

    pub(super) fn handle_ring_packet(&mut self, io: &mut Io, from: Peer, bytes: &[u8]) {
        let Some(packet) = packet::unpack(bytes) else {
            return io.transport.traffic.count_drop(DropReason::Malformed);
        };
        if let Some(Group { election, rings, .. }) = self.named(&packet.election)
            && election.group() == packet.group
            && from.uuid != io.me().uuid
        {
            for message in packet.messages {
                rings.handle(io.now, election, (from, packet.run), message);
            }
        }
    }

    pub(super) fn handle_data_packet(&mut self, io: &mut Io, from: Peer, bytes: &[u8]) {
        let Some((name, group, message)) = data::Message::decode(bytes) else {
            return io.transport.traffic.count_drop(DropReason::Malformed);
        };
        if let Some(Group { election, data, .. }) = self.named(name)
            && election.group() == group
            && from.uuid != io.me().uuid
        {
            data.handle(io, election, from, message);
        }
    }

    /// Notes a packet from `addr`, or a "port unreachable", for a voter that waits for its seeds.
    pub(super) fn note_address(&mut self, swim: &Swim, addr: SocketAddr, sender: Option<Uuid>) {
        for founding in self.open.values_mut().filter_map(|group| group.founding.as_mut()) {
            founding.note_address(swim, addr, sender);
        }
    }

    /// A leader tells each member that appears, so that two groups meet as soon as their members do.
    pub(super) fn handle_member(&mut self, io: &mut Io, table: &Table, id: Uuid, changes: Changes) {
        for group in self.open.values_mut() {
            if io.now < group.election.lease_until()
                && changes.intersects(Changes::NEW | Changes::STATUS)
                && table.get(id).is_some_and(|entry| entry.is_live() && entry.kind == Kind::Native)
            {
                group.election.advertise(&mut context(io), id);
            }
        }
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io, table: &Table) {
        for group in self.open.values_mut() {
            if group.election.deadline() <= io.now {
                group.election.handle_timeout(&mut context(io));
                group.log_trouble(io, table);
            }
        }
    }

    pub(super) fn deadline(&self) -> Time {
        self.open.values().map(Group::deadline).fold(Time::NEVER, Time::min)
    }
}
