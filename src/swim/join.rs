//! Reaches addresses that are not members yet: seeds, and whatever the host or hearsay names.

use std::collections::VecDeque;
use std::net::SocketAddrV4;

use foldhash::HashSet;
use rand::RngExt;

use super::compose::{self, Filling};
use super::note::Note;
use super::{Entry, Swim};
use crate::Endpoint;
use crate::base::event_queue::Topic;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::transport::Io;
use crate::transport::{Destination, DropReason};
use crate::wire::Record;

/// Greetings leave in small groups, so that their answers do not overflow our socket.
const GREETINGS_AT_ONCE: usize = 32;
const MAX_ADDRESSES_PER_NAME: usize = 16;
/// Retries start a quarter of a pace apart, and end this many doublings later: at eight paces.
const MAX_DOUBLINGS: u32 = 5;

#[derive(PartialEq, Eq)]
enum Lookup {
    Idle,
    Wanted,
    Running,
}

struct Seed {
    endpoint: Endpoint,
    addrs: Vec<SocketAddrV4>,
    lookup: Lookup,
    /// Why the last lookup failed.
    failure: Option<String>,
}

impl Seed {
    fn want_lookup(&mut self) {
        if matches!(self.endpoint, Endpoint::Name(..)) && self.lookup == Lookup::Idle {
            self.lookup = Lookup::Wanted;
        }
    }
}

#[derive(Default)]
pub(super) struct Joiner {
    /// A queue and a set take half the memory of a linked set, and a whole table may wait here.
    greetings: VecDeque<SocketAddrV4>,
    queued: HashSet<SocketAddrV4>,
    budget: Budget<1024>,
    seeds: Vec<Seed>,
    tries: u32,
    retry_at: Time,
}

impl Joiner {
    pub fn has_seeds(&self) -> bool {
        !self.seeds.is_empty()
    }

    pub fn greeting_count(&self) -> usize {
        self.greetings.len()
    }

    pub fn deadline(&self) -> Time {
        let greet_at = if self.greetings.is_empty() { Time::NEVER } else { self.budget.ready_at() };
        if self.has_seeds() { greet_at.min(self.retry_at) } else { greet_at }
    }
}

impl Swim {
    /// Pings an address soon. Whoever answers becomes a member.
    pub fn greet(&mut self, addr: SocketAddrV4) {
        if self.joiner.greetings.len() < MAX_MEMBERS && self.joiner.queued.insert(addr) {
            self.joiner.greetings.push_back(addr);
        }
    }

    /// Answers a ping that could be a recording with one that its sender must answer now. It stands
    /// in for the ack, so it carries the cookie with which a joiner pulls the table.
    pub fn handle_knock(&mut self, io: &mut Io, from: Destination) {
        if !self.has_yielded() && self.joiner.budget.allows(io.now, self.timing.pace()) {
            let body = self.probe_body(io, false, &[], Filling::Introduction);
            let note = Note::Digest(self.table.digest(), Some(self.sync.cookie(from.addr)));
            compose::send(io, from, &body, &note);
        }
    }

    pub(super) fn send_greetings(&mut self, io: &mut Io) {
        for _ in 0..GREETINGS_AT_ONCE.min(self.joiner.greetings.len()) {
            if self.joiner.budget.allows(io.now, self.timing.pace())
                && let Some(addr) = self.joiner.greetings.pop_front()
            {
                self.joiner.queued.remove(&addr);
                self.ping(io, Destination::anyone(addr), &[], Filling::Introduction);
            }
        }
    }

    /// A stock member that holds our last run at a higher incarnation, or at an equal one and another
    /// address, never answers us. But it pings any member that it hears of, and adds it only on that
    /// member's ack. So while nobody answers, we tell of one that does not exist, at our address:
    /// the ping that this draws shows us what to outbid.
    pub(super) fn bait(&self, io: &mut Io, to: Destination) -> Option<Record<'static>> {
        let has_retried = self.joiner.tries > 1 || self.counters.probes > 1;
        (to.name.is_none() && has_retried && !self.was_ever_acked()).then(|| {
            let uuid = uuid::Builder::from_random_bytes(io.rng.random()).into_uuid();
            Record { uuid, ..self.own().bare_record() }
        })
    }

    pub fn set_seeds(&mut self, endpoints: Vec<Endpoint>) {
        let mut old = std::mem::take(&mut self.joiner.seeds);
        let seed = |endpoint| {
            if let Some(kept) = old.iter().position(|seed| seed.endpoint == endpoint) {
                return old.swap_remove(kept);
            }
            let addrs = if let Endpoint::Addr(addr) = endpoint { vec![addr] } else { Vec::new() };
            Seed { endpoint, addrs, lookup: Lookup::Idle, failure: None }
        };
        self.joiner.seeds = endpoints.into_iter().map(seed).collect();
        (self.joiner.tries, self.joiner.retry_at) = (0, Time::ZERO);
    }

    /// A seed that is no live member is tried for ever: it may be in the other half of a split.
    pub(super) fn retry_seeds(&mut self, io: &mut Io) {
        if !self.joiner.has_seeds() || self.joiner.retry_at > io.now {
            return;
        }
        let wait = self.timing.pace() / 4 * (1 << self.joiner.tries.min(MAX_DOUBLINGS));
        self.joiner.retry_at = io.now + io.rng.random_range(wait / 2..=wait);
        self.joiner.tries = self.joiner.tries.saturating_add(1);
        let mut seeds = std::mem::take(&mut self.joiner.seeds);
        for seed in &mut seeds {
            let is_missing = self.greet_missing(&seed.addrs) || seed.addrs.is_empty();
            if is_missing {
                seed.want_lookup();
            }
        }
        self.joiner.seeds = seeds;
    }

    fn greet_missing(&mut self, addrs: &[SocketAddrV4]) -> bool {
        // Until we have joined, a seed that answered may still owe us its table.
        let is_there = |addr: &SocketAddrV4| {
            let answers = |entry: &&Entry| {
                entry.is_live() && !self.prober.watches.contains_key(&entry.member.uuid)
            };
            let mut live = self.table.entries().filter(answers);
            *addr == self.own().member.addr
                || self.has_joined() && live.any(|entry| entry.member.addr == *addr)
        };
        let missing: Vec<_> = addrs.iter().copied().filter(|addr| !is_there(addr)).collect();
        missing.iter().for_each(|&addr| self.greet(addr));
        !missing.is_empty()
    }

    /// Each seed, with its addresses as far as they are known.
    pub fn seeds(&self) -> impl Iterator<Item = (&Endpoint, &[SocketAddrV4])> {
        self.joiner.seeds.iter().map(|seed| (&seed.endpoint, &seed.addrs[..]))
    }

    /// The seeds' addresses, as far as they are known, except our own.
    pub fn seed_addrs(&self) -> impl Iterator<Item = SocketAddrV4> {
        let addrs = self.joiner.seeds.iter().flat_map(|seed| &seed.addrs).copied();
        addrs.filter(|&addr| addr != self.own().member.addr)
    }

    pub fn has_unresolved_seeds(&self) -> bool {
        self.joiner.seeds.iter().any(|seed| seed.addrs.is_empty())
    }

    /// Whether a seed may yet bring this node into a cluster.
    pub fn awaits_seed(&self) -> bool {
        !self.has_joined() && (self.has_unresolved_seeds() || self.seed_addrs().next().is_some())
    }

    /// Has the seeds' names looked up now and then. It is for an overlay, which greets nobody.
    pub fn refresh_seed_names(&mut self, now: Time, has_peers: bool) {
        if self.joiner.retry_at <= now {
            self.joiner.retry_at = now + self.timing.pace() * if has_peers { 60 } else { 1 };
            self.joiner.seeds.iter_mut().for_each(Seed::want_lookup);
        }
    }

    /// A seed's name that the driver should look up, and answer with [`Swim::handle_lookup`].
    pub fn poll_lookup(&mut self) -> Option<Endpoint> {
        let seed = self.joiner.seeds.iter_mut().find(|seed| seed.lookup == Lookup::Wanted)?;
        seed.lookup = Lookup::Running;
        Some(seed.endpoint.clone())
    }

    pub fn forget_lookups(&mut self) {
        self.joiner.seeds.iter_mut().for_each(|seed| seed.lookup = Lookup::Idle);
    }

    /// A failed lookup keeps the addresses of the last good one.
    pub fn handle_lookup(
        &mut self,
        io: &mut Io,
        name: &Endpoint,
        found: Result<Vec<SocketAddrV4>, String>,
    ) {
        let is_asking = |seed: &&mut Seed| seed.endpoint == *name && seed.lookup == Lookup::Running;
        let Some(seed) = self.joiner.seeds.iter_mut().find(is_asking) else { return };
        seed.lookup = Lookup::Idle;
        match found {
            Ok(mut addrs) => {
                addrs.truncate(MAX_ADDRESSES_PER_NAME);
                (seed.addrs, seed.failure) = (addrs.clone(), None);
                self.greet_missing(&addrs);
            }
            Err(failure) if seed.failure.as_ref() == Some(&failure) => {}
            Err(failure) => {
                io.log(Topic::Trouble, format_args!("cannot look up seed {name}: {failure}"));
                seed.failure = Some(failure);
            }
        }
    }

    /// Why no member may have answered, for someone who has waited in vain.
    pub fn explain_solitude(&self, io: &Io) -> String {
        let describe = |seed: &Seed| match &seed.failure {
            Some(failure) => format!("{} ({failure})", seed.endpoint),
            None if seed.addrs.is_empty() => format!("{} (still being looked up)", seed.endpoint),
            None => seed.endpoint.to_string(),
        };
        let seeds: Vec<_> = self.joiner.seeds.iter().map(describe).collect();
        let dropped = |reason| io.transport.traffic.drops(reason) > 0;
        let advice = if self.has_yielded() {
            "another live process holds this UUID"
        } else if dropped(DropReason::Undecryptable) || dropped(DropReason::Malformed) {
            "packets arrived that could not be read, so check the key"
        } else {
            "check that a member runs there, with the same key and cluster name"
        };
        match seeds.is_empty() {
            true => format!("no member answered, and there are no seeds; {advice}"),
            false => format!("no answer from {}; {advice}", seeds.join(", ")),
        }
    }
}
