//! Decides who probes whom, so that every member is probed once each heartbeat.
//!
//! The natives pair off, differently each time. One of a pair pings, and its partner takes that ping
//! as the sign of life that it would have asked for. If none comes, the partner pings a moment later.

use std::time::Duration;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::{Members, Timing};
use crate::Time;
use crate::transport::Io;

/// Stock members do not follow the schedule, so each native covers up to this many of them.
const MAX_STOCK_PROBES: usize = 4;
/// A prime above any cluster size: its multiples give every pairing before one repeats.
const STRIDE: u128 = 2_654_435_761;

#[derive(Default)]
pub(super) struct Schedule {
    /// The wall clock minus our own, in nanoseconds.
    clock_offset: u64,
    next_beat: Time,
    /// The partner whose ping is expected, and when to stop waiting for it.
    awaited: Option<(Uuid, Time)>,
    /// The last ping from a native that agrees with us, which may be a partner whose clock is ahead.
    last_ping: Option<(Uuid, Time)>,
}

impl Schedule {
    pub fn new(now: Time, unix_time: Duration) -> Schedule {
        let clock_offset = (unix_time.as_nanos() as u64).wrapping_sub(now.as_nanos());
        Schedule { clock_offset, next_beat: now, awaited: None, last_ping: None }
    }

    /// Moves to the next heartbeat, and returns the number of this one, counted from the epoch.
    pub fn advance(&mut self, now: Time, timing: Timing) -> u64 {
        let wall = now.as_nanos().wrapping_add(self.clock_offset);
        let beat = timing.heartbeat.as_nanos() as u64;
        self.next_beat = now + Duration::from_nanos(beat - wall % beat);
        wall / beat
    }

    /// Takes a direct ping with our own digest. After any other, a probe of ours repairs the tables.
    pub fn handle_ping(&mut self, now: Time, from: Uuid) {
        self.awaited.take_if(|(partner, _)| *partner == from);
        self.last_ping = Some((from, now));
    }

    pub fn deadline(&self) -> Time {
        self.awaited.map_or(Time::NEVER, |(_, until)| until).min(self.next_beat)
    }

    /// Sends the probes that are due, and returns whether a heartbeat has begun.
    pub fn handle_timeout(&mut self, io: &mut Io, members: &mut Members) -> bool {
        if let Some((partner, _)) = self.awaited.take_if(|(_, until)| *until <= io.now) {
            members.prober.probe(io, &mut members.view, partner);
        }
        let is_due = self.next_beat <= io.now;
        if is_due {
            let round = self.advance(io.now, members.view.timing);
            self.probe_round(io, members, round);
        }
        is_due
    }

    fn probe_round(&mut self, io: &mut Io, members: &mut Members, round: u64) {
        let Members { view, prober, .. } = members;
        let (rank, count) = (view.rank(), view.table.natives().len());
        view.cached_rank = rank;
        let turn = (u128::from(round) * STRIDE % count as u128) as usize;
        let (place, next) = (partner(rank, count, turn), (rank + 1) % count);
        if place != rank {
            // A hash of the round picks who pings, since only an ack shows that a member receives.
            let goes_first = (rank < place) == xxh3_64(&round.to_be_bytes()).is_multiple_of(2);
            let (partner, wait) = (view.table.natives()[place], view.timing.partner_wait());
            let was_early = |(from, at): (Uuid, Time)| from == partner && io.now - at <= wait;
            if goes_first {
                prober.probe(io, view, partner);
            } else if !self.last_ping.is_some_and(was_early) {
                self.awaited = Some((partner, io.now + wait));
            }
        }
        if partner(next, count, turn) == next {
            let uuid = view.table.natives()[next];
            prober.probe(io, view, uuid);
        }
        // The natives share out a window of the others, which moves on if it cannot hold them all.
        let others = view.table.others().len();
        let window = (round % others.max(1) as u64) as usize * count * MAX_STOCK_PROBES;
        for place in ((rank + turn) % count..others).step_by(count).take(MAX_STOCK_PROBES) {
            let uuid = view.table.others()[(window + place) % others];
            prober.probe(io, view, uuid);
        }
    }
}

/// The place that is paired with `rank`. Among an odd count, one place is left with itself.
fn partner(rank: usize, count: usize, turn: usize) -> usize {
    match (turn + count - rank) % count {
        place if place == rank && count.is_multiple_of(2) => (rank + count / 2) % count,
        place => place,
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
