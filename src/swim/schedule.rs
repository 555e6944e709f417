//! Decides who probes whom, so that every member is checked once each heartbeat.
//!
//! The natives pair off, differently each time. One of a pair pings, and its partner takes that ping
//! as the sign of life that it would have asked for. If none comes, the partner pings a moment later.

use std::time::Duration;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::{Swim, Timing};
use crate::Kind;
use crate::Time;
use crate::transport::Io;

/// Stock members do not follow the schedule, so each native covers up to this many of them.
const MAX_STOCK_PROBES: usize = 4;
/// A prime above any cluster size: its multiples give every pairing before one repeats.
const STRIDE: u128 = 2_654_435_761;

pub(super) struct Schedule {
    /// The wall clock minus our own, in nanoseconds.
    clock_offset: u64,
    next_beat: Time,
    /// Our place among the natives at the last heartbeat.
    rank: usize,
    /// The partner whose ping is expected, and when to stop waiting for it.
    awaited: Option<(Uuid, Time)>,
    /// The last ping from a native that agrees with us, which may be a partner whose clock is ahead.
    last_ping: Option<(Uuid, Time)>,
}

impl Schedule {
    pub fn new(now: Time, unix_time: Duration) -> Schedule {
        let clock_offset = (unix_time.as_nanos() as u64).wrapping_sub(now.as_nanos());
        Schedule { clock_offset, next_beat: now, rank: 0, awaited: None, last_ping: None }
    }

    /// Moves to the next heartbeat, and returns the number of this one, counted from the epoch.
    pub fn advance(&mut self, now: Time, timing: Timing) -> u64 {
        let wall = now.as_nanos().wrapping_add(self.clock_offset);
        let beat = timing.heartbeat.as_nanos() as u64;
        self.next_beat = now + Duration::from_nanos(beat - wall % beat);
        wall / beat
    }

    /// The number of the heartbeat, if one is due.
    pub fn take_beat(&mut self, now: Time, timing: Timing) -> Option<u64> {
        (self.next_beat <= now).then(|| self.advance(now, timing))
    }

    /// Takes a direct ping with our own digest. After any other, a probe of ours repairs the tables.
    pub fn note_ping(&mut self, now: Time, from: Uuid) {
        self.awaited.take_if(|(partner, _)| *partner == from);
        self.last_ping = Some((from, now));
    }

    pub fn deadline(&self) -> Time {
        self.awaited.map_or(Time::NEVER, |(_, until)| until).min(self.next_beat)
    }
}

/// The place that is paired with `rank`. Among an odd count, one place is left with itself.
fn partner(rank: usize, count: usize, turn: usize) -> usize {
    match (turn + count - rank) % count {
        place if place == rank && count.is_multiple_of(2) => (rank + count / 2) % count,
        place => place,
    }
}

impl Swim {
    /// Our place among the natives.
    pub(super) fn rank(&self) -> usize {
        let (natives, last) = (self.table.natives(), self.schedule.rank);
        // It seldom changes, and a search of a cold roster is a good part of an idle heartbeat.
        if natives.get(last) == Some(&self.me) {
            return last;
        }
        natives.partition_point(|&uuid| uuid < self.me)
    }

    pub(super) fn probe_round(&mut self, io: &mut Io, round: u64) {
        let (rank, count) = (self.rank(), self.table.natives().len());
        self.schedule.rank = rank;
        let turn = (u128::from(round) * STRIDE % count as u128) as usize;
        let (place, next) = (partner(rank, count, turn), (rank + 1) % count);
        if place != rank {
            // A common coin decides, since only an ack shows that a member can also receive.
            let goes_first = (rank < place) == xxh3_64(&round.to_be_bytes()).is_multiple_of(2);
            self.meet_partner(io, self.table.natives()[place], goes_first);
        }
        if partner(next, count, turn) == next {
            self.probe(io, self.table.natives()[next]);
        }
        // The natives deal out a window of the others, which moves on if it cannot hold them all.
        let others = self.table.others().len();
        let window = (round % others.max(1) as u64) as usize * count * MAX_STOCK_PROBES;
        for place in ((rank + turn) % count..others).step_by(count).take(MAX_STOCK_PROBES) {
            self.probe(io, self.table.others()[(window + place) % others]);
        }
    }

    fn meet_partner(&mut self, io: &mut Io, partner: Uuid, goes_first: bool) {
        let patience = (self.timing.heartbeat / 32).min(self.timing.retry(Kind::Native));
        let was_early = |(from, at): (Uuid, Time)| from == partner && io.now - at <= patience;
        if goes_first {
            self.probe(io, partner);
        } else if !self.schedule.last_ping.is_some_and(was_early) {
            self.schedule.awaited = Some((partner, io.now + patience));
        }
    }

    pub(super) fn probe_silent_partner(&mut self, io: &mut Io) {
        if let Some((partner, _)) = self.schedule.awaited.take_if(|(_, until)| *until <= io.now) {
            self.probe(io, partner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partners_choose_each_other_and_only_an_odd_one_is_left_out() {
        for (count, turn) in (1..20).flat_map(|count| (0..count).map(move |turn| (count, turn))) {
            let of = |rank| partner(rank, count, turn);
            assert!((0..count).all(|rank| of(of(rank)) == rank));
            assert_eq!((0..count).filter(|&rank| of(rank) == rank).count(), count % 2);
        }
    }
}
