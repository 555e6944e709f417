//! Joins through the seeds. One that is no live member is retried for ever, with back-off, since it
//! may be on the other side of a partition.

use std::net::SocketAddr;

use rand::RngExt;

use super::{Entry, Members, Periods, Timing};
use crate::base::address;
use crate::base::backoff::Retry;
use crate::base::event_queue::Topic;
use crate::transport::{DropReason, Io};
use crate::{Endpoint, Time};

const MAX_ADDRESSES_PER_NAME: usize = 16;
const FIRST_RETRY: Periods = Periods(1, 4);
const LONGEST_RETRY: Periods = Periods(8, 1);
/// An overlay that has peers needs its seeds only to heal, so it seldom looks them up.
const NAME_REFRESH: Periods = Periods(60, 1);

/// A name's addresses, or why there are none.
pub(super) type LookupResult = Result<Vec<SocketAddr>, String>;

#[derive(PartialEq, Eq)]
enum Lookup {
    Idle,
    Wanted,
    Running,
}

struct Seed {
    endpoint: Endpoint,
    addrs: Vec<SocketAddr>,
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
pub(crate) struct Seeds {
    seeds: Vec<Seed>,
    retry: Retry,
}

impl Seeds {
    pub fn is_empty(&self) -> bool {
        self.seeds.is_empty()
    }

    /// Each seed, with its addresses as far as they are known.
    pub fn iter(&self) -> impl Iterator<Item = (&Endpoint, &[SocketAddr])> {
        self.seeds.iter().map(|seed| (&seed.endpoint, &seed.addrs[..]))
    }

    pub fn has_unresolved(&self) -> bool {
        self.seeds.iter().any(|seed| seed.addrs.is_empty())
    }

    pub(super) fn set(&mut self, endpoints: Vec<Endpoint>) {
        let mut old = std::mem::take(&mut self.seeds);
        let seed = |endpoint| {
            if let Some(kept) = old.iter().position(|seed| seed.endpoint == endpoint) {
                return old.swap_remove(kept);
            }
            let addrs = if let Endpoint::Addr(addr) = endpoint {
                vec![address::canonical(addr)]
            } else {
                Vec::new()
            };
            Seed { endpoint, addrs, lookup: Lookup::Idle, failure: None }
        };
        *self = Seeds { seeds: endpoints.into_iter().map(seed).collect(), retry: Retry::NOW };
    }

    pub(super) fn deadline(&self) -> Time {
        if self.is_empty() { Time::NEVER } else { self.retry.at }
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io, members: &mut Members) {
        if self.deadline() > io.now {
            return;
        }
        let timing = members.view.timing;
        members.view.has_retried_seeds = self.retry.backoff.attempts > 0;
        let pause = self.retry.backoff.next(timing.of(FIRST_RETRY), timing.of(LONGEST_RETRY));
        // Jitter, so that nodes that started together do not retry together.
        self.retry.at = io.now + io.rng.random_range(pause / 2..=pause);
        for seed in &mut self.seeds {
            if ping_missing(members, &seed.addrs) || seed.addrs.is_empty() {
                seed.want_lookup();
            }
        }
    }

    /// Has the names looked up now and then. An overlay and a client ask the seeds themselves.
    pub fn refresh_names(&mut self, now: Time, timing: Timing, has_peers: bool) {
        if self.retry.at <= now {
            let pause = if has_peers { timing.of(NAME_REFRESH) } else { timing.gossip_period() };
            self.retry.at = now + pause;
            self.seeds.iter_mut().for_each(Seed::want_lookup);
        }
    }

    /// A name that the driver should look up.
    pub fn poll_lookup(&mut self) -> Option<Endpoint> {
        let seed = self.seeds.iter_mut().find(|seed| seed.lookup == Lookup::Wanted)?;
        seed.lookup = Lookup::Running;
        Some(seed.endpoint.clone())
    }

    pub fn forget_lookups(&mut self) {
        self.seeds.iter_mut().for_each(|seed| seed.lookup = Lookup::Idle);
    }

    /// A failed lookup keeps the addresses of the last good one.
    pub(super) fn handle_lookup(
        &mut self,
        io: &mut Io,
        members: &mut Members,
        name: &Endpoint,
        found: LookupResult,
    ) {
        let is_asking = |seed: &&mut Seed| seed.endpoint == *name && seed.lookup == Lookup::Running;
        let Some(seed) = self.seeds.iter_mut().find(is_asking) else { return };
        seed.lookup = Lookup::Idle;
        let served = |all: Vec<SocketAddr>| {
            let (served, others): (Vec<_>, _) =
                all.iter().partition(|&&it| io.transport.serves(it));
            match others.first() {
                Some(&other) if served.is_empty() => Err(address::family_advice(other)),
                _ => Ok(served),
            }
        };
        match found.and_then(served) {
            Ok(mut addrs) => {
                addrs.truncate(MAX_ADDRESSES_PER_NAME);
                ping_missing(members, &addrs);
                (seed.addrs, seed.failure) = (addrs, None);
            }
            Err(failure) if seed.failure.as_ref() == Some(&failure) => {}
            Err(failure) => {
                io.log(Topic::Trouble, format_args!("cannot look up seed {name}: {failure}"));
                seed.failure = Some(failure);
            }
        }
    }

    /// The likely reason why no member has answered, for a caller whose wait to join timed out.
    pub fn explain_failure(&self, io: &Io, has_yielded: bool) -> String {
        let describe = |seed: &Seed| match &seed.failure {
            Some(failure) => format!("{} ({failure})", seed.endpoint),
            None if seed.addrs.is_empty() => format!("{} (still being looked up)", seed.endpoint),
            None => seed.endpoint.to_string(),
        };
        let seeds: Vec<_> = self.seeds.iter().map(describe).collect();
        let dropped = |reason| io.transport.traffic.drops(reason) > 0;
        let advice = if has_yielded {
            "another live process holds this UUID"
        } else if io.transport.is_client() {
            "check that a member runs there, with the same key and cluster name. Stock members and \
             swimring 0.1.0 serve no clients"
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

/// Pings the addresses at which no member answers, and returns whether there were any.
fn ping_missing(members: &mut Members, addrs: &[SocketAddr]) -> bool {
    let Members { view, prober, anti_entropy, ping_queue, .. } = members;
    let answers = |entry: &&Entry| entry.is_live() && !prober.is_probing(entry.member.uuid);
    // Until we have joined, a seed that answered may still owe us its table.
    let is_present = |addr: &SocketAddr| {
        let mut live = view.table.entries().filter(answers);
        *addr == view.own().member.addr
            || anti_entropy.has_joined() && live.any(|entry| entry.member.addr == *addr)
    };
    let missing = addrs.iter().filter(|addr| !is_present(addr));
    missing.inspect(|&&addr| ping_queue.push(addr)).count() > 0
}
