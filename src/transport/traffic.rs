//! Counts what was sent, received and dropped.

use std::net::SocketAddr;

use hashlink::LruCache;

use crate::limits::MAX_ACCEPTED_CODECS;
use crate::{Keyring, Stats};

/// How many senders of unreadable packets are remembered.
const MAX_UNREADABLE_SENDERS: usize = 32;

/// Why a packet had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropReason {
    Undecryptable,
    Malformed,
    Oversized,
    Unauthentic,
    Replayed,
    NotFresh,
    OtherCluster,
    Misdirected,
    Silenced,
    SendFailed,
}

const DROP_REASONS: [&str; DropReason::SendFailed as usize + 1] = [
    "undecryptable",
    "malformed",
    "oversized",
    "unauthentic",
    "replayed",
    "no_session",
    "other_cluster",
    "misdirected",
    "silenced",
    "send_failed",
];

pub(crate) struct Traffic {
    packets_sent: u64,
    bytes_sent: u64,
    pub packets_received: u64,
    bytes_received: u64,
    pub(super) packets_forwarded: u64,
    drops: [u64; DROP_REASONS.len()],
    pub(super) opened_by_codec: [u64; MAX_ACCEPTED_CODECS + 1],
    unreadable: LruCache<SocketAddr, u64>,
}

impl Default for Traffic {
    fn default() -> Traffic {
        Traffic {
            packets_sent: 0,
            bytes_sent: 0,
            packets_received: 0,
            bytes_received: 0,
            packets_forwarded: 0,
            drops: Default::default(),
            opened_by_codec: Default::default(),
            unreadable: LruCache::new(MAX_UNREADABLE_SENDERS),
        }
    }
}

impl Traffic {
    pub(super) fn count_sent(&mut self, size: usize) {
        self.packets_sent += 1;
        self.bytes_sent += size as u64;
    }

    pub(super) fn count_received(&mut self, size: usize) {
        self.packets_received += 1;
        self.bytes_received += size as u64;
    }

    pub fn count_drop(&mut self, reason: DropReason) {
        self.drops[reason as usize] += 1;
    }

    pub fn drops(&self, reason: DropReason) -> u64 {
        self.drops[reason as usize]
    }

    pub(super) fn count_unreadable(&mut self, sender: SocketAddr) {
        let count = self.unreadable.peek(&sender).map_or(1, |count| count + 1);
        self.unreadable.insert(sender, count);
    }

    pub(super) fn forget_codecs(&mut self) {
        self.opened_by_codec.fill(0);
        self.unreadable.clear();
    }

    pub(super) fn report(&self, keyring: &Keyring, stats: &mut Stats) {
        stats.counter("packets_sent", self.packets_sent);
        stats.counter("bytes_sent", self.bytes_sent);
        stats.counter("packets_received", self.packets_received);
        stats.counter("bytes_received", self.bytes_received);
        stats.counter("packets_forwarded", self.packets_forwarded);
        for (reason, &count) in DROP_REASONS.iter().zip(&self.drops) {
            stats.counter("drops", count).labeled("reason", reason);
        }
        for (place, (codec, &count)) in
            keyring.codecs().iter().zip(&self.opened_by_codec).enumerate()
        {
            stats.counter("packets_opened", count).labeled("codec", format!("{place}:{codec}"));
        }
        for (sender, &count) in self.unreadable.iter() {
            stats.counter("packets_unreadable", count).labeled("sender", sender);
        }
    }
}
