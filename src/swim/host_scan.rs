//! Finds the other crashed members of a host that has reported one closed port.
//!
//! Linux sends an address six ICMP errors at once and then one a second, for whichever datagram
//! comes first. Left alone, they would all go to the members that are already under suspicion. So
//! the host's other members are probed, and the silent ones are pinged often enough to draw them.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::compose::Filling;
use super::{Entry, Swim};
use crate::Time;
use crate::transport::Io;
use crate::{Incarnation, Kind, Member, Status};

const MAX_HOSTS: usize = 16;
const MAX_MEMBERS_PER_HOST: usize = 256;
const PING_INTERVAL: Duration = Duration::from_millis(20);
/// After so long without a new closed port, the silent members are taken to have open ones.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct HostScans {
    ends_at: BTreeMap<Ipv4Addr, Time>,
    ping_at: Time,
}

impl HostScans {
    pub fn deadline(&self) -> Time {
        if self.ends_at.is_empty() { Time::NEVER } else { self.ping_at }
    }
}

impl Swim {
    /// Starts or prolongs the scan of a host on which a member's port has been found closed.
    pub(super) fn scan_host(&mut self, io: &mut Io, host: Ipv4Addr) {
        let scans = &mut self.host_scans;
        let is_full = scans.ends_at.len() == MAX_HOSTS && !scans.ends_at.contains_key(&host);
        if is_local(io, host) || is_full || scans.ends_at.insert(host, io.now + PATIENCE).is_some()
        {
            return;
        }
        scans.ping_at = io.now + PING_INTERVAL;
        let members = self.table.entries().filter(|entry| self.is_scanned(entry, host));
        let uuids = members.map(|entry| entry.member.uuid).take(MAX_MEMBERS_PER_HOST);
        for uuid in uuids.collect::<Vec<_>>() {
            self.probe(io, uuid);
        }
    }

    /// The member at `addr`, if it shares a remote host with others and is not being probed.
    pub(super) fn unprobed_member_at(
        &self,
        io: &Io,
        addr: SocketAddrV4,
    ) -> Option<(Uuid, Incarnation)> {
        if is_local(io, *addr.ip()) {
            return None;
        }
        let on_host = || self.table.entries().filter(|entry| entry.member.addr.ip() == addr.ip());
        on_host().find(|entry| entry.member.addr != addr)?;
        let is_there =
            |entry: &&Entry| entry.member.addr == addr && self.is_scanned(entry, *addr.ip());
        let Member { uuid, incarnation, .. } = on_host().find(is_there)?.member;
        (!self.prober.watches.contains_key(&uuid)).then_some((uuid, incarnation))
    }

    pub(super) fn continue_host_scans(&mut self, io: &mut Io) {
        if self.host_scans.deadline() > io.now {
            return;
        }
        self.host_scans.ping_at = io.now + PING_INTERVAL;
        let mut ends_at = std::mem::take(&mut self.host_scans.ends_at);
        ends_at.retain(|&host, &mut end| io.now < end && self.ping_silent_member(io, host));
        self.host_scans.ends_at = ends_at;
    }

    /// Returns whether the host has one.
    fn ping_silent_member(&self, io: &mut Io, host: Ipv4Addr) -> bool {
        let probed = self.prober.watches.keys().filter_map(|&uuid| self.table.get(uuid));
        let silent: Vec<_> = probed.filter(|entry| self.is_scanned(entry, host)).collect();
        let Some(entry) = silent.choose(&mut io.rng) else { return false };
        self.ping_member(io, entry, Filling::Nothing);
        true
    }

    /// Whether this is a member of `host` against which nothing is known yet.
    fn is_scanned(&self, entry: &Entry, host: Ipv4Addr) -> bool {
        *entry.member.addr.ip() == host
            && entry.member.status == Status::Alive
            && entry.kind != Kind::Unknown
            && !self.refusals.has(entry.member.uuid)
    }
}

/// The kernel does not limit the errors that it sends to itself.
fn is_local(io: &Io, host: Ipv4Addr) -> bool {
    host.is_loopback() || host == *io.me().addr.ip()
}
