//! The membership state machine: its commands, its timers and its statistics.

use std::net::SocketAddr;
use std::time::Duration;

use uuid::Uuid;

use super::anti_entropy::AntiEntropy;
use super::client_message::ClientMessage;
use super::identity::Identity;
use super::port_unreachable::PortUnreachable;
use super::replica::{self, Replica};
use super::schedule::Schedule;
use super::seeds::{LookupResult, Seeds};
use super::stock_sync::StockSync;
use super::table_server::TableServer;
use super::verification::Verifier;
use super::{Entry, Members, Spread, Table, Timing, port_unreachable, suspicion, view};
use crate::base::member::Peer;
use crate::limits::MAX_MEMBERS;
use crate::transport::Io;
use crate::wire::Record;
use crate::{Changes, Endpoint, Error, Incarnation, Kind, Member, MemberStats, Payload, Result};
use crate::{Stats, Status, Time};

#[derive(Default)]
pub(crate) struct Swim {
    pub(super) members: Members,
    pub(super) schedule: Schedule,
    pub(super) port_unreachable: PortUnreachable,
    pub(super) verifier: Verifier,
    pub(super) stock_sync: StockSync,
    pub(super) identity: Identity,
    pub seeds: Seeds,
    table_server: TableServer,
    /// On a client, this runs in place of every other mechanism.
    pub(super) replica: Option<Replica>,
    /// Whether gossip is enough to add a member, without an answer from it.
    pub trusts_gossip: bool,
}

impl Swim {
    /// `unix_time` is the wall clock at `io.now`. It only lines up the members' heartbeats.
    pub fn new(io: &mut Io, generation: u64, unix_time: Duration) -> Swim {
        let me = io.me();
        let mut swim = Swim {
            members: Members { anti_entropy: AntiEntropy::new(&mut io.rng), ..Members::default() },
            schedule: Schedule::new(io.now, unix_time),
            identity: Identity::new(io.now),
            replica: io.transport.is_client().then(Replica::default),
            ..Swim::default()
        };
        let mut own = Entry::new(me.uuid, me.addr, Incarnation { generation, version: 0 });
        (own.kind, own.is_current) = (Kind::Native, true);
        swim.members.view.me = me.uuid;
        swim.members.store(io, own, Spread::No);
        swim.set_timing(io.now, Timing::default());
        swim
    }

    pub fn table(&self) -> &Table {
        &self.members.view.table
    }

    pub fn own(&self) -> &Entry {
        self.members.view.own()
    }

    /// The changes to the table since the last call, unmerged.
    pub fn take_changes(&mut self) -> Vec<(Member, Changes)> {
        std::mem::take(&mut self.members.changes)
    }

    pub fn has_joined(&self) -> bool {
        self.members.anti_entropy.has_joined()
    }

    pub fn mark_joined(&mut self, io: &mut Io) {
        self.members.anti_entropy.mark_joined(io, self.timing());
    }

    /// Whether another process has our UUID, so that we must not speak.
    pub fn has_yielded(&self) -> bool {
        self.identity.has_yielded()
    }

    pub fn timing(&self) -> Timing {
        self.members.view.timing
    }

    pub fn set_timing(&mut self, now: Time, timing: Timing) {
        self.members.view.timing = timing;
        self.schedule.advance(now, timing);
        self.members.prober.reschedule(now, timing);
    }

    pub fn set_collects_dead(&mut self, collects: bool) {
        self.members.tombstones.collects_dead = collects;
    }

    pub fn set_seeds(&mut self, endpoints: Vec<Endpoint>) {
        self.seeds.set(endpoints);
        self.replica.iter_mut().for_each(Replica::wake);
        self.members.view.has_retried_seeds = false;
    }

    /// Has a client copy only the members that this election needs, or else all.
    pub fn set_table_scope(&mut self, election: Option<String>) {
        if let Some(replica) = &mut self.replica {
            replica.set_election(&self.members, election);
        }
    }

    /// Has a client take a member's answer about its table.
    pub fn handle_upstream(&mut self, io: &mut Io, message: (Peer, &[u8]), records: &[Record]) {
        if let Some(replica) = &mut self.replica {
            replica.handle_message(io, &mut self.members, message, records);
        }
    }

    /// A member has answered a client's greeting. Its pong may make it the upstream.
    pub fn handle_greeted(&mut self, io: &mut Io, member: Peer) {
        replica::ping(io, (member.uuid, member.addr));
    }

    /// Answers a client. `voters_and_leader` gives the voters and the leader of an election.
    pub fn serve_client(
        &mut self,
        io: &mut Io,
        message: (Peer, &[u8]),
        voters_and_leader: impl FnOnce(&str) -> Vec<Uuid>,
    ) {
        self.table_server.handle(io, &self.members.view, message, voters_and_leader);
    }

    pub fn set_payload(&mut self, io: &mut Io, payload: Payload) {
        self.members.change_own(io, |own| own.payload = payload);
    }

    pub fn set_addr(&mut self, io: &mut Io, addr: SocketAddr) {
        let is_new_family = addr.is_ipv6() != io.me().addr.is_ipv6();
        io.transport.set_identity(self.members.view.me, addr);
        self.members.change_own(io, |own| own.addr = addr);
        if is_new_family {
            self.drop_other_family(io);
        }
    }

    /// Drops the members whose family is not ours, or we would accuse those that we can no longer
    /// reach. The others answer a ping, and come back.
    pub fn drop_other_family(&mut self, io: &mut Io) {
        let is_ipv6 = io.me().addr.is_ipv6();
        let others = self.table().entries().filter(|it| it.member.addr.is_ipv6() != is_ipv6);
        for entry in others.cloned().collect::<Vec<_>>() {
            self.members.remove(io, entry.member.uuid);
            if entry.kind == Kind::Native {
                self.ping_addr(entry.member.addr);
            }
        }
    }

    /// The old UUID leaves, and the new one takes over its address, payload and incarnation.
    pub fn set_uuid(&mut self, io: &mut Io, uuid: Uuid) {
        let (mut own, members) = (self.own().clone(), &mut self.members);
        let old = std::mem::replace(&mut members.view.me, uuid);
        own.member.uuid = uuid;
        // A removed member may have had this UUID, and a verdict on it must not fall on us.
        self.verifier.pending.remove(uuid);
        members.prober.pending.remove(uuid);
        members.prober.evidence.remove(uuid);
        io.transport.set_identity(uuid, own.member.addr);
        (self.identity, members.view.own_changed_at) = (Identity::new(io.now), Some(io.now));
        members.store(io, own, Spread::Yes);
        members.set_status(io, old, Status::Left, Spread::Yes);
    }

    /// Tells every member that we leave. Nothing may be sent after this, or it would revive us.
    pub fn quit(&mut self, io: &mut Io) {
        let Member { uuid: me, incarnation, .. } = self.own().member;
        let body = self.members.view.body(io, false).finish_with_quit(incarnation);
        let is_told = |it: &&Entry| it.member.uuid != me && !it.has_left();
        let is_listed = !self.has_yielded() && self.replica.is_none();
        for entry in self.table().entries().filter(is_told).filter(|_| is_listed) {
            view::transmit(io, entry.destination(), &body, &[]);
        }
        for client in io.transport.clients().into_iter().filter(|_| is_listed) {
            replica::send(io, client, &ClientMessage::Quit);
        }
        self.members.set_status(io, me, Status::Left, Spread::No);
    }

    pub fn add_member(&mut self, io: &mut Io, uuid: Uuid, addr: SocketAddr) -> Result<()> {
        if self.table().get(uuid).is_some() {
            return Err(Error::MemberExists);
        }
        if self.table().len() >= MAX_MEMBERS {
            return Err(Error::Full { what: "the member table", limit: MAX_MEMBERS });
        }
        self.members.store(io, Entry::new(uuid, addr, Incarnation::default()), Spread::No);
        self.ping_addr(addr);
        Ok(())
    }

    pub fn remove_member(&mut self, io: &mut Io, uuid: Uuid) -> Result<()> {
        if uuid == self.members.view.me {
            return Err(Error::RemoveSelf);
        }
        self.members.tombstones.forget(uuid);
        self.members.remove(io, uuid);
        Ok(())
    }

    /// Pings an address soon. Whoever answers becomes a member.
    pub fn ping_addr(&mut self, addr: SocketAddr) {
        self.members.ping_queue.push(addr);
    }

    /// Probes a member, and times the round trip from now even if an earlier probe is unanswered.
    pub fn measure(&mut self, io: &mut Io, uuid: Uuid) {
        if self.replica.is_none() {
            self.members.prober.measure(io, &mut self.members.view, uuid);
        } else if let Some(entry) = self.table().get(uuid)
            && (entry.is_live() && entry.kind == Kind::Native && uuid != io.me().uuid)
        {
            replica::ping(io, (uuid, entry.member.addr));
        }
    }

    /// The seeds' addresses, as far as they are known, except our own.
    pub fn seed_addrs(&self) -> impl Iterator<Item = SocketAddr> {
        let addrs = self.seeds.iter().flat_map(|(_, addrs)| addrs).copied();
        addrs.filter(|&addr| addr != self.own().member.addr)
    }

    /// Whether a seed may yet bring this node into a cluster.
    pub fn awaits_seed(&self) -> bool {
        !self.has_joined() && (self.seeds.has_unresolved() || self.seed_addrs().next().is_some())
    }

    pub fn handle_lookup(&mut self, io: &mut Io, name: &Endpoint, found: LookupResult) {
        let was_unresolved = self.seeds.has_unresolved();
        self.replica.iter_mut().filter(|_| was_unresolved && found.is_ok()).for_each(Replica::wake);
        self.seeds.handle_lookup(io, &mut self.members, name, found);
    }

    pub fn member_stats(&self, now: Time, uuid: Uuid) -> Option<MemberStats> {
        let entry = self.table().get(uuid)?;
        let micros = u64::from(entry.round_trip_micros);
        Some(MemberStats {
            kind: entry.kind,
            round_trip: (micros > 0).then(|| Duration::from_micros(micros)),
            since_contact: (entry.last_contact > Time::ZERO).then(|| now - entry.last_contact),
            payload_is_current: entry.is_current,
        })
    }

    pub fn handle_timeout(&mut self, io: &mut Io) {
        let members = &mut self.members;
        if let Some(replica) = &mut self.replica {
            return replica.handle_timeout(io, members, &mut self.seeds);
        }
        self.identity.handle_timeout(io, members);
        if self.identity.has_yielded() {
            return;
        }
        // It goes first, so that its ping is the one to draw a host's next ICMP error.
        self.port_unreachable.host_scans.handle_timeout(io, members);
        if self.schedule.handle_timeout(io, members) {
            self.stock_sync.handle_heartbeat(&members.view);
            for uuid in members.tombstones.collect(io.now, &members.view) {
                members.remove(io, uuid);
            }
            members.tombstones.schedule_reconnect(io, &members.view);
        }
        members.tombstones.reconnect(io, &members.view);
        suspicion::retry_probes(io, members);
        port_unreachable::retry_probes(io, members);
        self.verifier.handle_timeout(io, members);
        self.seeds.handle_timeout(io, members);
        members.dissemination.handle_timeout(io, &members.view, &mut self.stock_sync);
        members.anti_entropy.handle_timeout(io, &members.view, &members.prober);
        self.stock_sync.handle_timeout(io, &members.view);
        members.ping_queue.handle_timeout(io, &members.view);
    }

    pub fn deadline(&self) -> Time {
        if let Some(replica) = &self.replica {
            return replica.deadline();
        }
        if self.has_yielded() {
            return self.identity.deadline();
        }
        let deadlines = [
            self.schedule.deadline(),
            self.port_unreachable.host_scans.deadline(),
            self.verifier.pending.deadline(),
            self.stock_sync.deadline(),
            self.seeds.deadline(),
            self.members.tombstones.reconnect_at,
            self.members.prober.pending.deadline(),
            self.members.prober.evidence.deadline(),
            self.members.dissemination.deadline(),
            self.members.anti_entropy.deadline(),
            self.members.ping_queue.deadline(),
        ];
        deadlines.into_iter().fold(self.identity.deadline(), Time::min)
    }

    pub fn report(&self, stats: &mut Stats) {
        let Members { view, prober, counters, .. } = &self.members;
        for status in [Status::Alive, Status::Suspected, Status::Dead, Status::Left] {
            let count = view.table.entries().filter(|entry| entry.member.status == status).count();
            stats.gauge("members", count).labeled("status", status.name());
        }
        stats.counter("members_refused", counters.members_refused);
        stats.counter("stock_table_records", self.stock_sync.table_records);
        stats.counter("probes", view.probes_sent);
        stats.counter("indirect_probes", prober.indirect_probes);
        stats.counter("suspicions", counters.suspicions);
        stats.counter("deaths", counters.deaths);
        stats.counter("refutations", counters.refutations);
        stats.counter("pulls", self.members.anti_entropy.pulls);
        stats.gauge("local_health", prober.local_health);
        stats.gauge("tombstones", self.members.tombstones.len());
        stats.gauge("queue_depth", self.members.dissemination.len()).labeled("queue", "news");
        stats.gauge("queue_depth", self.members.ping_queue.len()).labeled("queue", "greetings");
        stats.gauge("queue_depth", prober.pending.len()).labeled("queue", "probes");
        stats.gauge("queue_depth", self.verifier.pending.len()).labeled("queue", "checks");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_takes_a_removed_members_uuid_does_not_inherit_its_death() {
        let (io, other) = (&mut crate::fuzz::io(1), crate::fuzz::io(2).me());
        let mut swim = Swim::new(io, 0, Duration::ZERO);
        swim.add_member(io, other.uuid, other.addr).unwrap();
        let alive = swim.table().get(other.uuid).unwrap().bare_record();
        let death = Record { status: Status::Dead, ..alive };
        swim.verifier.verify_claim(io.now, &swim.members.view, &death);
        swim.measure(io, other.uuid);
        swim.remove_member(io, other.uuid).unwrap();
        swim.set_uuid(io, other.uuid);
        for _ in 0..200 {
            io.now = io.now + Duration::from_secs(1);
            swim.handle_timeout(io);
            assert_eq!(swim.own().member.status, Status::Alive);
        }
    }
}
