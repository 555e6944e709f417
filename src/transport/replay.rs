//! Replay protection that needs neither a clock nor a disk.
//!
//! A challenge-response handshake, then a sliding anti-replay window as in IPsec. For each peer
//! address the receiver draws a random challenge. The peer counts its packets on from it, and the
//! receiver accepts each counter once. A receiver that restarts or forgets draws a new challenge,
//! so nothing recorded earlier is ever valid again.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use hashlink::LruCache;
use rand::RngExt;
use rand::rngs::StdRng;

use super::Destination;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::wire::trailer::Layer;

const MAX_PEERS: usize = 2 * MAX_MEMBERS;
const MAX_HELD: usize = 512;
const HOLD_TIME: Duration = Duration::from_secs(1);
/// How far apart two counters of one peer can be. A random one is this close once in 2^40.
const SPAN: u64 = 1 << 24;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    Fresh,
    /// It was seen before, or is too old to tell.
    Replayed,
    /// It follows no challenge of ours: we have restarted, or forgotten the peer.
    Unknown,
}

/// The counters that have been accepted: the highest, and a bit for each of the 128 up to it.
struct Window {
    top: u64,
    seen: u128,
}

impl Window {
    fn accept(&mut self, counter: u64) -> Freshness {
        let (ahead, behind) = (counter.wrapping_sub(self.top), self.top.wrapping_sub(counter));
        if (1..SPAN).contains(&ahead) {
            self.seen = self.seen.unbounded_shl(ahead as u32) | 1;
            self.top = counter;
            return Freshness::Fresh;
        }
        if behind >= SPAN {
            return Freshness::Unknown;
        }
        let unseen = 1u128.unbounded_shl(behind as u32) & !self.seen;
        self.seen |= unseen;
        if unseen == 0 { Freshness::Replayed } else { Freshness::Fresh }
    }
}

struct PeerState {
    inbound: Window,
    last_counter: Option<u64>,
}

/// A packet that waits for the handshake.
pub(super) struct Held {
    until: Time,
    pub to: Destination,
    pub body: Vec<u8>,
    pub layer: Layer,
    pub message: Vec<u8>,
}

pub(super) struct ReplayGuard {
    by_addr: LruCache<SocketAddr, PeerState>,
    held: VecDeque<Held>,
    handshakes: Budget<4096>,
    rng: StdRng,
}

impl ReplayGuard {
    pub fn new(rng: StdRng) -> ReplayGuard {
        let by_addr = LruCache::new(MAX_PEERS);
        ReplayGuard { by_addr, held: VecDeque::new(), handshakes: Budget::default(), rng }
    }

    pub fn clear(&mut self) {
        self.by_addr.clear();
        self.held.clear();
    }

    pub fn forget(&mut self, addr: SocketAddr) {
        self.by_addr.remove(&addr);
    }

    pub fn next_counter(&mut self, addr: SocketAddr) -> Option<u64> {
        let counter = self.by_addr.get_mut(&addr)?.last_counter.as_mut()?;
        *counter = counter.wrapping_add(1);
        Some(*counter)
    }

    /// The counter with which `addr` can answer.
    pub fn challenge(&mut self, addr: SocketAddr) -> u64 {
        if !self.by_addr.contains_key(&addr) {
            let inbound = Window { top: self.rng.random(), seen: u128::MAX };
            self.by_addr.insert(addr, PeerState { inbound, last_counter: None });
        }
        self.by_addr.get(&addr).map_or(0, |peer| peer.inbound.top.wrapping_add(1))
    }

    pub fn accept(&mut self, addr: SocketAddr, counter: u64) -> Freshness {
        self.by_addr.get_mut(&addr).map_or(Freshness::Unknown, |peer| peer.inbound.accept(counter))
    }

    /// Counts on from a challenge that came in a fresh packet. Its own value is kept for a welcome.
    pub fn adopt(&mut self, addr: SocketAddr, challenge: u64) {
        if let Some(peer) = self.by_addr.get_mut(&addr) {
            let is_further_on = |last: &u64| last.wrapping_sub(challenge) < SPAN / 2;
            peer.last_counter = peer.last_counter.filter(is_further_on).or(Some(challenge));
        }
    }

    /// Rate-limits handshakes, since replayed packets can provoke them.
    pub fn may_send_handshake(&mut self, now: Time) -> bool {
        self.handshakes.allows(now, Duration::from_secs(1))
    }

    pub fn hold(&mut self, now: Time, to: Destination, body: &[u8], layer: Layer, message: &[u8]) {
        while self.held.front().is_some_and(|held| held.until < now) || self.held.len() == MAX_HELD
        {
            self.held.pop_front();
        }
        let (body, message) = (body.to_vec(), message.to_vec());
        self.held.push_back(Held { until: now + HOLD_TIME, to, body, layer, message });
    }

    pub fn release(&mut self, now: Time, addr: SocketAddr) -> VecDeque<Held> {
        let waiting = self.held.drain(..).filter(|held| held.until >= now);
        let (released, kept) = waiting.partition(|held| held.to.addr == addr);
        self.held = kept;
        released
    }
}

#[cfg(test)]
mod tests {
    use super::Freshness::*;
    use super::*;

    #[test]
    fn each_counter_is_accepted_once_in_any_order_and_across_the_wrap() {
        let mut window = Window { top: u64::MAX - 1, seen: u128::MAX };
        let counters = [1, u64::MAX, 0, 1, u64::MAX, u64::MAX - 1, 500, 2, 499, 1 << 40];
        assert_eq!(
            counters.map(|counter| window.accept(counter)),
            [Fresh, Fresh, Fresh, Replayed, Replayed, Replayed, Fresh, Replayed, Fresh, Unknown]
        );
    }
}
