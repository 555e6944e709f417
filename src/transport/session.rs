//! Replay protection that needs neither a clock nor a disk.
//!
//! For each peer address the receiver draws a random number and *offers* it. The peer *stamps* its
//! packets with the numbers that follow, and the receiver accepts each once. A receiver that
//! restarts or forgets draws anew, so nothing recorded earlier is ever valid again.

use std::collections::VecDeque;
use std::net::SocketAddrV4;
use std::time::Duration;

use hashlink::LruCache;
use rand::RngExt;
use rand::rngs::StdRng;

use super::Destination;
use crate::base::time::{Budget, Time};
use crate::limits::MAX_MEMBERS;
use crate::wire::trailer::Channel;

const MAX_SESSIONS: usize = 2 * MAX_MEMBERS;
const MAX_HELD: usize = 512;
const HOLD_TIME: Duration = Duration::from_secs(1);
/// How far apart two stamps of one session can be. A stranger's lands within it once in 2^40.
const SPAN: u64 = 1 << 24;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Fresh,
    /// It was seen before, or is too old to tell.
    Replayed,
    /// It belongs to a session that we do not have.
    Foreign,
}

/// The stamps that have been accepted: the highest, and a bit for each of the 128 up to it.
struct Window {
    top: u64,
    seen: u128,
}

impl Window {
    fn accept(&mut self, stamp: u64) -> Verdict {
        let (ahead, behind) = (stamp.wrapping_sub(self.top), self.top.wrapping_sub(stamp));
        if (1..SPAN).contains(&ahead) {
            self.seen = self.seen.unbounded_shl(ahead as u32) | 1;
            self.top = stamp;
            return Verdict::Fresh;
        }
        if behind >= SPAN {
            return Verdict::Foreign;
        }
        let unseen = 1u128.unbounded_shl(behind as u32) & !self.seen;
        self.seen |= unseen;
        if unseen == 0 { Verdict::Replayed } else { Verdict::Fresh }
    }
}

struct Session {
    inbound: Window,
    last_stamp: Option<u64>,
}

/// A packet that waits for its session.
pub(super) struct Held {
    until: Time,
    pub to: Destination,
    pub body: Vec<u8>,
    pub channel: Channel,
    pub message: Vec<u8>,
}

pub(super) struct Sessions {
    by_addr: LruCache<SocketAddrV4, Session>,
    held: VecDeque<Held>,
    handshakes: Budget<4096>,
    rng: StdRng,
}

impl Sessions {
    pub fn new(rng: StdRng) -> Sessions {
        let by_addr = LruCache::new(MAX_SESSIONS);
        Sessions { by_addr, held: VecDeque::new(), handshakes: Budget::default(), rng }
    }

    pub fn clear(&mut self) {
        self.by_addr.clear();
        self.held.clear();
    }

    pub fn next_stamp(&mut self, addr: SocketAddrV4) -> Option<u64> {
        let stamp = self.by_addr.get_mut(&addr)?.last_stamp.as_mut()?;
        *stamp = stamp.wrapping_add(1);
        Some(*stamp)
    }

    /// The stamp with which `addr` can answer.
    pub fn offer(&mut self, addr: SocketAddrV4) -> u64 {
        if !self.by_addr.contains_key(&addr) {
            let inbound = Window { top: self.rng.random(), seen: u128::MAX };
            self.by_addr.insert(addr, Session { inbound, last_stamp: None });
        }
        self.by_addr.get(&addr).map_or(0, |session| session.inbound.top.wrapping_add(1))
    }

    pub fn accept(&mut self, addr: SocketAddrV4, stamp: u64) -> Verdict {
        self.by_addr
            .get_mut(&addr)
            .map_or(Verdict::Foreign, |session| session.inbound.accept(stamp))
    }

    /// Takes up an offer that came in a fresh packet. The offer itself is left for a welcome.
    pub fn adopt(&mut self, addr: SocketAddrV4, offer: u64) {
        if let Some(session) = self.by_addr.get_mut(&addr) {
            let is_further_on = |last: &u64| last.wrapping_sub(offer) < SPAN / 2;
            session.last_stamp = session.last_stamp.filter(is_further_on).or(Some(offer));
        }
    }

    /// Limits the answers that recorded packets can draw.
    pub fn may_send_handshake(&mut self, now: Time) -> bool {
        self.handshakes.allows(now, Duration::from_secs(1))
    }

    pub fn hold(&mut self, now: Time, to: Destination, body: &[u8], channel: Channel, text: &[u8]) {
        while self.held.front().is_some_and(|held| held.until < now) || self.held.len() == MAX_HELD
        {
            self.held.pop_front();
        }
        let (body, message) = (body.to_vec(), text.to_vec());
        self.held.push_back(Held { until: now + HOLD_TIME, to, body, channel, message });
    }

    pub fn release(&mut self, now: Time, addr: SocketAddrV4) -> VecDeque<Held> {
        let waiting = self.held.drain(..).filter(|held| held.until >= now);
        let (released, kept) = waiting.partition(|held| held.to.addr == addr);
        self.held = kept;
        released
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    #[test]
    fn each_stamp_is_accepted_once_in_any_order_and_across_the_wrap() {
        let mut window = Window { top: u64::MAX - 1, seen: u128::MAX };
        let stamps = [1, u64::MAX, 0, 1, u64::MAX, u64::MAX - 1, 500, 2, 499, 1 << 40];
        assert_eq!(
            stamps.map(|stamp| window.accept(stamp)),
            [Fresh, Fresh, Fresh, Replayed, Replayed, Replayed, Fresh, Replayed, Fresh, Foreign]
        );
    }
}
