//! Finds the other crashed members of a host that has reported one closed port.
//!
//! Linux sends an address six ICMP errors at once and then one a second, for whichever datagram
//! comes first. Left alone, they would all go to the members that are already under suspicion. So
//! the host's other members are probed, and the silent ones are pinged often enough to draw them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rand::seq::IndexedRandom;
use uuid::Uuid;

use super::{Entry, Members, Piggyback};
use crate::transport::Io;
use crate::{Incarnation, Member, Time};

const MAX_HOSTS: usize = 16;
const MAX_MEMBERS_PER_HOST: usize = 256;
const PING_INTERVAL: Duration = Duration::from_millis(20);
/// After so long without a new closed port, the silent members are taken to have open ones.
const SCAN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct HostScans {
    ends_at: BTreeMap<IpAddr, Time>,
    ping_at: Time,
}

impl HostScans {
    pub fn deadline(&self) -> Time {
        if self.ends_at.is_empty() { Time::NEVER } else { self.ping_at }
    }

    /// Starts or prolongs the scan of a host on which a member's port has been found closed.
    pub fn start(&mut self, io: &mut Io, members: &mut Members, host: IpAddr) {
        let is_full = self.ends_at.len() == MAX_HOSTS && !self.ends_at.contains_key(&host);
        let end = io.now + SCAN_TIMEOUT;
        if is_local(io, host) || is_full || self.ends_at.insert(host, end).is_some() {
            return;
        }
        self.ping_at = io.now + PING_INTERVAL;
        let entries = members.view.table.entries().filter(|entry| is_scanned(members, entry, host));
        let uuids = entries.map(|entry| entry.member.uuid).take(MAX_MEMBERS_PER_HOST);
        for uuid in uuids.collect::<Vec<_>>() {
            members.prober.probe(io, &mut members.view, uuid);
        }
    }

    pub fn handle_timeout(&mut self, io: &mut Io, members: &Members) {
        if self.deadline() <= io.now {
            self.ping_at = io.now + PING_INTERVAL;
            self.ends_at.retain(|&host, &mut end| io.now < end && ping_silent(io, members, host));
        }
    }
}

/// The member at `addr`, if it shares a remote host with others and is not being probed.
pub(super) fn unprobed_member_at(
    io: &Io,
    members: &Members,
    addr: SocketAddr,
) -> Option<(Uuid, Incarnation)> {
    let host = Some(addr.ip()).filter(|&host| !is_local(io, host))?;
    let on_host = || members.view.table.entries().filter(|entry| entry.member.addr.ip() == host);
    on_host().find(|entry| entry.member.addr != addr)?;
    let is_there = |entry: &&Entry| entry.member.addr == addr && is_scanned(members, entry, host);
    let Member { uuid, incarnation, .. } = on_host().find(is_there)?.member;
    (!members.prober.is_probing(uuid)).then_some((uuid, incarnation))
}

/// Pings one of the host's silent members, and returns whether it has any.
fn ping_silent(io: &mut Io, members: &Members, host: IpAddr) -> bool {
    let probed = members.prober.pending.iter().filter_map(|(uuid, _)| members.view.table.get(uuid));
    let silent: Vec<_> = probed.filter(|entry| is_scanned(members, entry, host)).collect();
    let Some(entry) = silent.choose(&mut io.rng) else { return false };
    members.view.ping_member(io, entry, Piggyback::Nothing);
    true
}

fn is_scanned(members: &Members, entry: &Entry, host: IpAddr) -> bool {
    entry.member.addr.ip() == host && members.prober.seems_healthy(entry)
}

/// The kernel does not limit the errors that it sends to itself.
fn is_local(io: &Io, host: IpAddr) -> bool {
    host.is_loopback() || host == io.me().addr.ip()
}
