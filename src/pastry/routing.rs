//! The routing layer of one node: what it takes from the layers below, and what it tells its host.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use super::directory::Directory;
use super::forwarder::{Forwarder, Layers};
use super::overlay::{self, Contact, Overlay};
use super::{Id, IdRange, Moves, Owner, Ownership};
use crate::Time;
use crate::base::event_queue::Topic;
use crate::base::member::Peer;
use crate::calls::check_size;
use crate::limits::{MAX_KEY, MAX_OVERLAY_OWNERS, MAX_POINTS};
use crate::link::{MessageId, Outcome};
use crate::swim::{Entry, Swim};
use crate::transport::DropReason;
use crate::transport::Io;
use crate::{Changes, Error, Event, Kind, Member, RequestId, Result, Service, Stats};

pub(crate) struct Routing {
    directory: Directory,
    forwarder: Forwarder,
    /// The points of the open router.
    points: Option<u16>,
    /// A node that has never opened a router follows no member, and only answers claims.
    has_opened: bool,
    share: Share,
}

/// The ids that this member owns.
#[derive(Default)]
struct Share {
    /// The directory's revision that `ranges` come from.
    revision: Option<u64>,
    ranges: Vec<IdRange>,
    /// The ranges when the host last took the moves.
    taken: Vec<IdRange>,
}

impl Routing {
    pub fn new(io: &mut Io, is_overlay: bool) -> Routing {
        Routing {
            directory: Directory::new(io.me(), is_overlay),
            forwarder: Forwarder::new(io.rng.random()),
            points: None,
            has_opened: false,
            share: Share::default(),
        }
    }

    pub fn overlay(&self) -> Option<&Overlay> {
        match &self.directory {
            Directory::Overlay(node) => Some(&node.overlay),
            Directory::Table(_) => None,
        }
    }

    pub fn open(&mut self, io: &mut Io, swim: &Swim, points: u16) -> Result<()> {
        if points > MAX_POINTS {
            return Err(Error::invalid(format!("points must be from 0 to {MAX_POINTS}")));
        }
        if self.points.is_some() {
            return Err(Error::invalid("the node already has an open router; close it first"));
        }
        self.points = Some(points);
        match &mut self.directory {
            Directory::Table(table) => table.open(io, points, swim.awaits_seed()),
            Directory::Overlay(node) if points > 0 => node.step(io, Overlay::join),
            Directory::Overlay(_) => {}
        }
        if !std::mem::replace(&mut self.has_opened, true) {
            swim.table().entries().for_each(|entry| self.follow(io, swim, entry.member.uuid));
        }
        Ok(())
    }

    /// Gives up this member's keys. Calls that are under way go on.
    pub fn close(&mut self, Layers { io, link, calls }: &mut Layers) {
        if self.points.take().is_none() {
            return;
        }
        calls.server.set_serving(io, link, Service::Router, false);
        self.share = Share::default();
        match &mut self.directory {
            Directory::Table(table) => table.claims.claim(io.now, io.me().into(), 0),
            Directory::Overlay(node) => node.step(io, Overlay::leave),
        }
    }

    /// Ends every call and question, as a node that quits or is forked must.
    pub fn abandon_calls(&mut self, layers: &mut Layers) {
        self.forwarder.expire(layers, &mut self.directory, Time::NEVER, Error::Closed);
        self.forwarder = Forwarder::new(layers.io.rng.random());
    }

    pub fn check_open(&self) -> Result<()> {
        self.points.map(drop).ok_or(Error::Closed("its router is closed"))
    }

    pub fn ownership(&self) -> Option<Arc<Ownership>> {
        self.points.and(self.directory.table().cloned())
    }

    pub fn ranges(&self) -> &[IdRange] {
        &self.share.ranges
    }

    pub fn take_moves(&mut self) -> Moves {
        let old = std::mem::replace(&mut self.share.taken, self.share.ranges.clone());
        Moves::between(&old, &self.share.ranges)
    }

    /// Where the overlay has seen a node lately.
    pub fn address_of(&self, uuid: Uuid) -> Option<SocketAddr> {
        match &self.directory {
            Directory::Overlay(node) => node.address_of(uuid),
            Directory::Table(_) => None,
        }
    }

    pub fn query(
        &mut self,
        io: &mut Io,
        key: &[u8],
        count: usize,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_open()?;
        if count == 0 {
            return Err(Error::invalid("the number of owners must be at least 1"));
        }
        if count > MAX_OVERLAY_OWNERS && self.overlay().is_some() {
            return Err(Error::invalid(format!(
                "an overlay names at most {MAX_OVERLAY_OWNERS} owners"
            )));
        }
        self.forwarder.query(io, &mut self.directory, Id::of(key), count, timeout)
    }

    pub fn call(
        &mut self,
        layers: &mut Layers,
        key: &[u8],
        data: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_open()?;
        if key.len() > MAX_KEY {
            return Err(Error::TooLarge { what: "the key", size: key.len(), limit: MAX_KEY });
        }
        check_size("the call's data", data)?;
        self.forwarder.call(layers, &mut self.directory, (key, data), timeout)
    }

    /// Withdraws the node's present UUID from the overlay, while packets still carry it.
    pub fn retire_uuid(&mut self, io: &mut Io) {
        if let Directory::Overlay(node) = &mut self.directory {
            node.step(io, Overlay::say_goodbye);
        }
    }

    /// Takes up the node's present name, address, timers and seeds.
    pub fn configure(&mut self, io: &mut Io, swim: &Swim) {
        let me = Owner::from(io.me());
        match &mut self.directory {
            Directory::Table(table) if table.claims.me() == me => {}
            Directory::Table(table) => table.claims.claim(io.now, me, self.points.unwrap_or(0)),
            Directory::Overlay(node) => node.step(io, |overlay, step| {
                let timing = swim.timing();
                let patience = timing.dead_timeout(Kind::Native);
                overlay.set_timing(step, overlay::Timing::new(timing.heartbeat, patience));
                overlay.set_seeds(step.now, swim.seed_addrs(), swim.seeds.has_unresolved());
                overlay.rename(step, Contact::new(me.uuid, me.addr));
            }),
        }
    }

    /// Asks the overlay node at `addr` to let this one join.
    pub fn join_through(&mut self, io: &mut Io, addr: SocketAddr) {
        if let Directory::Overlay(node) = &mut self.directory {
            node.step(io, |overlay, step| {
                overlay.join_through(step, Contact::new(Uuid::nil(), addr))
            });
        }
    }

    pub fn handle_member(
        &mut self,
        layers: &mut Layers,
        swim: &Swim,
        member: &Member,
        changes: Changes,
    ) {
        self.follow(layers.io, swim, member.uuid);
        if !member.status.is_live() || changes.contains(Changes::DROP) {
            self.forwarder.handle_death(layers, &mut self.directory, member.uuid);
        } else if let Directory::Table(table) = &mut self.directory
            && changes.contains(Changes::GENERATION)
        {
            table.claims.ask(layers.io.now, member.uuid);
        }
    }

    /// Tracks a member for as long as it is live and may be native.
    fn follow(&mut self, io: &Io, swim: &Swim, uuid: Uuid) {
        let Directory::Table(table) = &mut self.directory else { return };
        let is_followed = self.has_opened && uuid != io.me().uuid;
        let can_answer = |entry: &&Entry| {
            entry.is_live() && entry.kind != Kind::Stock && entry.member.addr.port() != 0
        };
        match swim.table().get(uuid).filter(|entry| is_followed && can_answer(entry)) {
            Some(entry) => table.claims.track(io.now, Owner { uuid, addr: entry.member.addr }),
            None => table.claims.forget(uuid),
        }
    }

    /// Notes the sender of a packet on any layer, which may reveal a restart.
    pub fn observe(&mut self, now: Time, peer: Peer) {
        if let Directory::Table(table) = &mut self.directory {
            table.claims.saw(now, peer);
        }
    }

    pub fn handle_datagram(&mut self, io: &mut Io, from: Peer, bytes: &[u8]) {
        // Any overlay node may have to reach any other, so they must all be of one family.
        if self.overlay().is_some() && from.addr.is_ipv6() != io.me().addr.is_ipv6() {
            let line = format_args!("ignored {}: an overlay is all IPv4 or all IPv6", from.addr);
            io.log(Topic::Packet, line);
            io.transport.traffic.count_drop(DropReason::OtherCluster);
        } else if !self.directory.handle_datagram(io, from, bytes) {
            io.transport.traffic.count_drop(DropReason::Malformed);
        }
    }

    pub fn handle_unreachable(&mut self, io: &mut Io, addr: SocketAddr) {
        if let Directory::Overlay(node) = &mut self.directory {
            node.step(io, |overlay, step| overlay.handle_unreachable(step, addr));
        }
    }

    pub fn handle_message(&mut self, layers: &mut Layers, from: Peer, bytes: &[u8]) {
        let is_open = self.points.is_some();
        if !self.forwarder.handle_message(layers, &mut self.directory, is_open, (from, bytes)) {
            layers.io.transport.traffic.count_drop(DropReason::Malformed);
        }
    }

    pub fn handle_settled(&mut self, layers: &mut Layers, message: MessageId, outcome: Outcome) {
        self.forwarder.handle_settled(layers, &mut self.directory, message, outcome);
    }

    /// Ends the calls and questions whose time is up. Even a stalled node does this.
    pub fn expire(&mut self, layers: &mut Layers) {
        self.forwarder.expire(layers, &mut self.directory, layers.io.now, Error::Timeout);
    }

    pub fn expiry(&self) -> Time {
        self.forwarder.deadline()
    }

    /// Does what is due, and what the inputs since the last call have made possible.
    pub fn advance(&mut self, layers: &mut Layers, swim: &Swim) {
        if let (Directory::Table(table), true) = (&mut self.directory, swim.has_joined()) {
            table.handle_joined();
        }
        self.directory.advance(layers.io);
        self.report_ranges(layers.io);
        while let Some(found) = self.directory.poll_found(layers.io.me().uuid) {
            self.forwarder.handle_found(layers, found);
        }
    }

    pub fn deadline(&self) -> Time {
        self.directory.deadline()
    }

    fn report_ranges(&mut self, io: &mut Io) {
        let revision = self.directory.revision();
        if self.points.is_none() || revision.is_none() || revision == self.share.revision {
            return;
        }
        (self.share.revision, self.share.ranges) = (revision, self.directory.ranges(io.me().uuid));
        io.events.replace(Event::OwnersChanged, |event| *event == Event::OwnersChanged);
    }

    pub fn report(&self, stats: &mut Stats) {
        self.directory.report(stats);
        self.forwarder.report(stats);
    }
}
