//! Sends a group's packets. Those between the leader and a member that cannot reach it also go
//! through a voter.
//!
//! The member notices, since its questions to the leader go unanswered. The leader then answers by the
//! way that it was asked. Both still send directly too.

use std::net::SocketAddr;

use uuid::Uuid;

use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::election::{Election, Message};
use crate::limits::MAX_MEMBERS;
use crate::link::{Link, Target};
use crate::transport::Io;
use crate::wire::trailer::Layer;

pub(super) const ELECTION: Layer = Layer(4);
pub(super) const RING: Layer = Layer(5);
pub(super) const DATA: Layer = Layer(7);
/// A member asks the leader at least once a lease, so a route that is in use lasts.
const ROUTE_LEASES: u32 = 2;

#[derive(Default)]
pub(super) struct Forwarding {
    /// The leader, and how often it has been asked since it last answered directly.
    unanswered: (Uuid, u32),
    /// The leader that cannot be reached, until it answers a question that went only directly.
    unreachable: Option<Uuid>,
    /// The last voter that answered, other than the leader.
    voter: Option<Peer>,
    /// On the leader, the voter through which each member has written.
    routes: DeadlineMap<Uuid, Peer>,
}

fn leader(election: &Election) -> Option<Uuid> {
    election.leader().map(|leader| leader.peer.uuid)
}

impl Forwarding {
    /// Notes a question about who leads. Returns whether it may be forwarded: the first is not, so
    /// that it shows when the link is back.
    pub fn note_query(&mut self, election: &Election, to: Uuid) -> bool {
        if leader(election) != Some(to) {
            return false;
        }
        let earlier = if self.unanswered.0 == to { self.unanswered.1 } else { 0 };
        self.unanswered = (to, earlier.saturating_add(1));
        self.unreachable = Some(to).filter(|_| earlier > 0).or(self.unreachable);
        earlier > 0
    }

    /// Notes an answer to such a question that came straight from its sender.
    pub fn note_answer(&mut self, election: &Election, from: Peer) {
        if from.uuid == self.unanswered.0 && std::mem::take(&mut self.unanswered.1) == 1 {
            self.unreachable = None;
        }
        if leader(election) != Some(from.uuid) && election.voters().contains(&from.uuid) {
            self.voter = Some(from);
        }
    }

    /// Notes that a voter has brought a packet from a member.
    pub fn note_route(&mut self, io: &Io, election: &Election, from: Uuid, voter: Peer) {
        if leader(election) == Some(io.me().uuid) && self.routes.len() < MAX_MEMBERS {
            self.routes.insert(from, io.now + election.lease() * ROUTE_LEASES, voter);
        }
    }

    pub fn send(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        election: &Election,
        to: Target,
        layer: Layer,
        packet: &[u8],
    ) {
        link.send_best_effort(io, to, layer, packet, election.lease());
        while self.routes.pop_expired(io.now).is_some() {}
        let is_cut = self.unreachable == Some(to.uuid) && leader(election) == self.unreachable;
        let voter = self.voter.filter(|voter| is_cut && voter.uuid != to.uuid);
        if let Some(voter) = voter.or_else(|| self.routes.get(to.uuid).copied()) {
            let (from, layer, packet) = (io.me(), layer.0, packet.to_vec().into());
            let message = Message::Forward { from, to: to.uuid, addr: to.addr, layer, packet };
            send_message(io, link, election, (voter.uuid, voter.addr), &message);
        }
    }
}

/// Passes on a [`Message::Forward`] that its author has sent, if it is to or from the leader.
pub(super) fn pass_on(
    io: &mut Io,
    link: &mut Link,
    election: &Election,
    sender: Peer,
    mut message: Message,
) {
    if let Message::Forward { from, to, addr, .. } = &mut message
        && from.uuid == sender.uuid
        && leader(election).is_some_and(|leader| leader == from.uuid || leader == *to)
    {
        *from = sender;
        send_message(io, link, election, (*to, *addr), &message);
    }
}

fn send_message(
    io: &mut Io,
    link: &mut Link,
    election: &Election,
    to: (Uuid, SocketAddr),
    message: &Message,
) {
    let bytes = message.encode(&election.options().name, election.group());
    link.send_best_effort(io, to.into(), ELECTION, &bytes, election.lease());
}
