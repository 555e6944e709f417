//! Anti-entropy: repairs what dissemination missed, and gives a joiner the table.
//!
//! Pings and acks between natives carry a digest of the table. A prober whose digest differs sends
//! hashes of buckets of members, and gets the buckets that differ. The ack that it acts on holds a
//! cookie, so pages go only to an address that has shown that it receives.

use std::net::SocketAddr;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_64;

use super::message::{MESSAGE_RESERVE, PullRequest};
use super::probe::Prober;
use super::table::Scope;
use super::view::Batch;
use super::{Entry, Message, Periods, Piggyback, Table, Timing, View, view};
use crate::Notice;
use crate::base::address;
use crate::base::backoff::Retry;
use crate::base::time::{Budget, Time};
use crate::transport::{Destination, Io};

/// The packets that answer one pull. They fit a default socket buffer.
const PAGES_PER_PULL: u32 = 32;
const MAX_BUCKETS: usize = 256;
const BUCKET_HASH_SIZE: usize = 4;
/// An unanswered pull keeps the next from starting for so long.
const PULL_TIMEOUT: Periods = Periods(1, 2);
const LONGEST_PULL_TIMEOUT: Periods = Periods(4, 1);
/// Pulls that teach us nothing back off to this pause: it is the other side that is behind.
const LONGEST_PULL_PAUSE: Periods = Periods(16, 1);
/// So many changes in a row may have crossed each other, so digests are compared once they settle.
const CHANGES_TO_COMPARE: u32 = 4;
/// Changes have settled once none has come for so long.
const SETTLE_TIME: Periods = Periods(1, 8);
/// A joiner enters the others' tables only gradually, and for so long it may miss updates.
const WARM_UP: Periods = Periods(8, 1);
/// How often it compares digests meanwhile.
const WARM_UP_INTERVAL: Periods = Periods(1, 2);

struct Pull {
    from: Destination,
    cookie: u32,
    digest_before: u64,
    /// The slot that the last request began at, and when it left.
    slot: u32,
    asked_at: Time,
    until: Time,
}

#[derive(Default)]
pub(super) struct AntiEntropy {
    cookie_key: [u8; 32],
    pages: Budget<131_072>,
    pull: Option<Pull>,
    retry: Retry,
    joined_at: Option<Time>,
    recent_changes: u32,
    settled_at: Time,
    /// Whom we last learned something from.
    last_source: Option<Destination>,
    pub pulls: u64,
}

impl AntiEntropy {
    pub fn new(rng: &mut StdRng) -> AntiEntropy {
        AntiEntropy { cookie_key: rng.random(), ..AntiEntropy::default() }
    }

    pub fn cookie(&self, addr: SocketAddr) -> u32 {
        let bytes = address::to_bytes(addr);
        let [a, b, c, d, ..] = *blake3::keyed_hash(&self.cookie_key, &bytes).as_bytes();
        u32::from_be_bytes([a, b, c, d])
    }

    pub fn has_joined(&self) -> bool {
        self.joined_at.is_some()
    }

    /// Whether we have been a member for so long that a page should hold little that is new.
    pub fn is_established(&self, now: Time, timing: Timing) -> bool {
        self.joined_at.is_some_and(|at| now - at > timing.of(WARM_UP))
    }

    /// Our table is as complete as a peer can make it. Unless we are alone in it, we have joined.
    pub fn mark_in_sync(&mut self, io: &mut Io, view: &View) {
        if view.table.len() > 1 {
            self.mark_joined(io, view.timing);
        }
    }

    pub fn mark_joined(&mut self, io: &mut Io, timing: Timing) {
        if self.joined_at.is_none() {
            self.joined_at = Some(io.now);
            self.recent_changes = CHANGES_TO_COMPARE;
            self.settled_at = io.now + timing.of(SETTLE_TIME);
            io.events.notice(Notice::Joined);
        }
    }

    pub fn count_change(&mut self, now: Time, timing: Timing) {
        let goes_on = now < self.settled_at || self.recent_changes >= CHANGES_TO_COMPARE;
        self.recent_changes = if goes_on { self.recent_changes.saturating_add(1) } else { 1 };
        self.settled_at = now + timing.of(SETTLE_TIME);
    }

    pub fn deadline(&self) -> Time {
        if self.recent_changes >= CHANGES_TO_COMPARE { self.settled_at } else { Time::NEVER }
    }

    /// Pings a native member, whose ack brings its digest.
    pub fn handle_timeout(&mut self, io: &mut Io, view: &View, prober: &Prober) {
        if self.deadline() > io.now {
            return;
        }
        let is_new = self.has_joined() && !self.is_established(io.now, view.timing);
        (self.recent_changes, self.settled_at) = match is_new {
            true => (CHANGES_TO_COMPARE, io.now + view.timing.of(WARM_UP_INTERVAL)),
            false => (0, io.now),
        };
        let anyone = prober.random_peers(io, view, view.me, 1, true).pop().map(Entry::destination);
        if let Some(to) = self.last_source.take().or(anyone) {
            view.ping(io, to, &[], Piggyback::Nothing);
        }
    }

    pub fn handle_digest(
        &mut self,
        io: &mut Io,
        view: &View,
        from: Destination,
        digest: u64,
        cookie: Option<u32>,
    ) {
        if digest == view.digest_for(io, from) {
            self.retry = Retry::NOW;
            return self.mark_in_sync(io, view);
        }
        let is_pulling = self.pull.as_ref().is_some_and(|pull| io.now < pull.until);
        if let Some(cookie) = cookie.filter(|_| self.retry.at <= io.now && !is_pulling) {
            self.pulls += 1;
            let digest_before = view.table.digest(Scope::All);
            self.request_pages(
                io,
                view,
                Pull { from, cookie, digest_before, slot: 0, asked_at: io.now, until: io.now },
                0,
            );
        }
    }

    fn request_pages(&mut self, io: &mut Io, view: &View, pull: Pull, from: u32) {
        let fitting = 1 << ((io.message_room() - MESSAGE_RESERVE) / BUCKET_HASH_SIZE).ilog2();
        // About two members to a bucket, so that one difference costs few records.
        let count = (view.table.len() / 2).next_power_of_two().min(fitting).min(MAX_BUCKETS);
        let hashes = bucket_hashes(&view.table, view.scope(io, pull.from), count);
        let buckets = ByteBuf::from(hashes.as_flattened());
        let request = PullRequest { cookie: pull.cookie, from, buckets };
        view.send_message(io, pull.from, &Message::Pull(request));
        // A source that many joiners keep busy gets more time, or each would start over and add to that.
        let timeout = view.timing.of(PULL_TIMEOUT).max((io.now - pull.asked_at) * 4);
        let until = io.now + timeout.min(view.timing.of(LONGEST_PULL_TIMEOUT));
        self.pull = Some(Pull { slot: from, asked_at: io.now, until, ..pull });
    }

    pub fn handle_pull(&mut self, io: &mut Io, view: &View, to: Destination, pull: &PullRequest) {
        let (theirs, _) = pull.buckets.as_chunks::<BUCKET_HASH_SIZE>();
        let is_valid = pull.cookie == self.cookie(to.addr) && !theirs.is_empty();
        if !is_valid || self.pages.ready_at() > io.now {
            return;
        }
        let (scope, is_over_ipv6) = (view.scope(io, to), io.transport.is_over_ipv6(to.addr));
        let ours = bucket_hashes(&view.table, scope, theirs.len());
        let differs = |entry: &&Entry| {
            let bucket = bucket(entry, ours.len());
            entry.is_shareable() && scope.contains(entry) && ours[bucket] != theirs[bucket]
        };
        let entries = view.table.entries_from(pull.from as usize).map(|(_, entry)| entry);
        let mut entries = entries.filter(differs).peekable();
        for pages in 1..=PAGES_PER_PULL {
            let batch = view.batch(io, is_over_ipv6, &mut entries, Entry::record_with_payload);
            let next = match entries.peek() {
                None => Some(0),
                Some(_) if pages < PAGES_PER_PULL => None,
                Some(entry) => view.table.slot_of(entry.member.uuid).map(|slot| slot as u32),
            };
            match batch {
                Some(Batch { body, natives }) => {
                    view::send(io, to, &body, &Message::Page { natives, next })
                }
                None => view.send_message(io, to, &Message::Page { natives: 0, next }),
            }
            if next.is_some() {
                return self.pages.spend(io.now, view.timing.gossip_period(), pages);
            }
        }
    }

    pub fn handle_last_page(&mut self, io: &mut Io, view: &View, from: Destination, next: u32) {
        // If a request was repeated, only one of its answers is followed up.
        let is_awaited = |pull: &mut Pull| pull.from == from && (next == 0 || next > pull.slot);
        let Some(pull) = self.pull.take_if(is_awaited) else { return };
        if next > 0 {
            return self.request_pages(io, view, pull, next);
        }
        if pull.digest_before == view.table.digest(Scope::All) {
            // The first may have crossed an update, so the back-off starts with the second.
            let (is_first, timing) = (self.retry.backoff.attempts == 0, view.timing);
            let pause =
                self.retry.backoff.next(timing.of(PULL_TIMEOUT), timing.of(LONGEST_PULL_PAUSE));
            self.retry.at = io.now + if is_first { Duration::ZERO } else { pause };
        } else {
            // The source may have learned more since, before anyone knew to tell us.
            (self.recent_changes, self.last_source) = (CHANGES_TO_COMPARE, Some(from));
            self.retry.backoff.attempts = 0;
        }
        self.mark_in_sync(io, view);
    }
}

fn bucket_hashes(table: &Table, scope: Scope, count: usize) -> Vec<[u8; BUCKET_HASH_SIZE]> {
    let mut sums = vec![0u32; count];
    for entry in table.entries().filter(|entry| scope.contains(entry)) {
        let sum = &mut sums[bucket(entry, count)];
        *sum = sum.wrapping_add(entry.hash() as u32);
    }
    sums.into_iter().map(u32::to_be_bytes).collect()
}

fn bucket(entry: &Entry, count: usize) -> usize {
    (xxh3_64(entry.member.uuid.as_bytes()) % count as u64) as usize
}
