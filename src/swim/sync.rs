//! Repairs what the news missed, and gives a joiner the table.
//!
//! Pings and acks between natives carry a digest of the table. A prober whose digest differs sends
//! hashes of buckets of members, and gets the buckets that differ. The ack that it acts on holds a
//! cookie, so pages go only to an address that has shown that it receives.

use std::net::SocketAddrV4;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use serde_bytes::ByteBuf;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::compose::{self, Filling};
use super::note::{NOTE_ROOM, Note};
use super::{Entry, Swim, Timing};
use crate::Notice;
use crate::base::time::{Budget, Time};
use crate::transport::Destination;
use crate::transport::Io;

/// The packets that answer one pull. They fit a default socket buffer.
const PAGES_PER_PULL: usize = 32;
const MAX_BUCKETS: usize = 256;
const MAX_BACK_OFF_PACES: u32 = 16;
/// So many changes in a row may have crossed each other, and are followed by a comparison.
const BURST: u32 = 4;

struct Pull {
    from: Destination,
    cookie: u32,
    digest_before: u64,
    until: Time,
}

pub(super) struct Sync {
    cookie_key: [u8; 32],
    pages: Budget<16_384>,
    pull: Option<Pull>,
    next_pull: Time,
    fruitless_pulls: u32,
    joined_at: Option<Time>,
    burst: u32,
    burst_ends: Time,
    /// Whom we last learned something from.
    last_source: Option<Destination>,
}

impl Sync {
    pub fn new(rng: &mut StdRng) -> Sync {
        Sync {
            cookie_key: rng.random(),
            pages: Budget::default(),
            pull: None,
            next_pull: Time::ZERO,
            fruitless_pulls: 0,
            joined_at: None,
            burst: 0,
            burst_ends: Time::ZERO,
            last_source: None,
        }
    }

    pub fn cookie(&self, addr: SocketAddrV4) -> u32 {
        let bytes = [&addr.ip().octets()[..], &addr.port().to_be_bytes()].concat();
        let [a, b, c, d, ..] = *blake3::keyed_hash(&self.cookie_key, &bytes).as_bytes();
        u32::from_be_bytes([a, b, c, d])
    }

    /// Whether we have been a member for so long that a page should hold little that is new.
    pub fn is_established(&self, now: Time, timing: Timing) -> bool {
        self.joined_at.is_some_and(|at| now - at > timing.pace() * 8)
    }

    pub fn note_change(&mut self, now: Time, timing: Timing) {
        let goes_on = now < self.burst_ends || self.burst >= BURST;
        self.burst = if goes_on { self.burst.saturating_add(1) } else { 1 };
        self.burst_ends = now + timing.pace() / 8;
    }

    pub fn deadline(&self) -> Time {
        if self.burst >= BURST { self.burst_ends } else { Time::NEVER }
    }
}

impl Swim {
    pub fn has_joined(&self) -> bool {
        self.sync.joined_at.is_some()
    }

    pub(super) fn note_joined(&mut self, io: &mut Io) {
        if self.table.len() > 1 {
            self.mark_joined(io);
        }
    }

    pub fn mark_joined(&mut self, io: &mut Io) {
        if self.sync.joined_at.is_none() {
            self.sync.joined_at = Some(io.now);
            (self.sync.burst, self.sync.burst_ends) = (BURST, io.now + self.timing.pace() / 8);
            io.events.notice(Notice::Joined);
        }
    }

    pub(super) fn compare_digests(
        &mut self,
        io: &mut Io,
        from: Destination,
        digest: u64,
        cookie: Option<u32>,
    ) {
        let sync = &mut self.sync;
        if digest == self.table.digest() {
            (sync.fruitless_pulls, sync.next_pull) = (0, Time::ZERO);
            return self.note_joined(io);
        }
        let is_free =
            io.now >= sync.next_pull && sync.pull.as_ref().is_none_or(|pull| io.now >= pull.until);
        if let Some(cookie) = cookie.filter(|_| is_free) {
            let digest_before = self.table.digest();
            self.counters.pulls += 1;
            self.request_pages(io, Pull { from, cookie, digest_before, until: io.now }, 0);
        }
    }

    fn request_pages(&mut self, io: &mut Io, pull: Pull, from: u32) {
        let fitting = 1 << ((io.message_room() - NOTE_ROOM) / 4).ilog2();
        let count = (self.table.len() / 2).next_power_of_two().min(fitting).min(MAX_BUCKETS);
        let buckets = ByteBuf::from(self.bucket_hashes(count).as_flattened());
        self.send_note(io, pull.from, &Note::Pull { cookie: pull.cookie, from, buckets });
        self.sync.pull = Some(Pull { until: io.now + self.timing.pace() / 2, ..pull });
    }

    fn bucket_hashes(&self, count: usize) -> Vec<[u8; 4]> {
        let mut sums = vec![0u32; count];
        for entry in self.table.entries() {
            let sum = &mut sums[bucket(entry.member.uuid, count)];
            *sum = sum.wrapping_add(entry.hash() as u32);
        }
        sums.into_iter().map(u32::to_be_bytes).collect()
    }

    pub(super) fn serve_pull(
        &mut self,
        io: &mut Io,
        to: Destination,
        cookie: u32,
        from: u32,
        buckets: &[u8],
    ) {
        let (theirs, _) = buckets.as_chunks::<4>();
        if cookie != self.sync.cookie(to.addr)
            || theirs.is_empty()
            || self.sync.pages.ready_at() > io.now
        {
            return;
        }
        let ours = self.bucket_hashes(theirs.len());
        let differs = |entry: &Entry| {
            let bucket = bucket(entry.member.uuid, ours.len());
            entry.is_tellable() && ours[bucket] != theirs[bucket]
        };
        let slot = std::cell::Cell::new(0);
        let entries =
            self.table.entries_from(from as usize).inspect(|&(at, _)| slot.set(at as u32));
        let mut entries = entries.map(|(_, entry)| entry).filter(|entry| differs(entry)).peekable();
        let mut pages = 0;
        loop {
            pages += 1;
            let batch = self.batch(io, &mut entries, Entry::record_with_payload);
            let next = match entries.peek() {
                None => Some(0),
                Some(_) => (pages == PAGES_PER_PULL).then(|| slot.get()),
            };
            match batch {
                Some(page) => {
                    compose::send(io, to, &page.body, &Note::Page { natives: page.natives, next })
                }
                None => self.send_note(io, to, &Note::Page { natives: 0, next }),
            }
            if next.is_some() {
                break;
            }
        }
        drop(entries);
        self.sync.pages.spend(io.now, self.timing.pace(), pages as u32);
    }

    /// The last page of an answer has arrived.
    pub(super) fn turn_page(&mut self, io: &mut Io, from: Destination, next: u32) {
        let Some(pull) = self.sync.pull.take_if(|pull| pull.from == from) else { return };
        if next > 0 {
            return self.request_pages(io, pull, next);
        }
        let sync = &mut self.sync;
        if pull.digest_before == self.table.digest() {
            let paces = (1 << sync.fruitless_pulls.min(31) >> 1).min(MAX_BACK_OFF_PACES);
            sync.next_pull = io.now + self.timing.pace() * paces;
            sync.fruitless_pulls += 1;
        } else {
            // The source may have learned more since, before anyone knew to tell us.
            (sync.fruitless_pulls, sync.burst, sync.last_source) = (0, BURST, Some(from));
        }
        self.note_joined(io);
    }

    pub(super) fn confirm_settled(&mut self, io: &mut Io) {
        if self.sync.deadline() > io.now {
            return;
        }
        // A joiner is on everyone's roster only gradually, and misses news until it is.
        let is_new = self.has_joined() && !self.sync.is_established(io.now, self.timing);
        self.sync.burst = if is_new { BURST } else { 0 };
        self.sync.burst_ends =
            io.now + if is_new { self.timing.pace() / 2 } else { Duration::ZERO };
        let anyone = self.bystanders(io, self.me, 1, true).first().map(|entry| entry.destination());
        if let Some(to) = self.sync.last_source.take().or(anyone) {
            self.ping(io, to, &[], Filling::Nothing);
        }
    }
}

fn bucket(uuid: Uuid, count: usize) -> usize {
    (xxh3_64(uuid.as_bytes()) % count as u64) as usize
}
