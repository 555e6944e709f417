//! Adaptive busy-polling: a thread spins before it sleeps, for as long as that costs no more CPU.
//!
//! Between nearby processes a wake-up takes longer than the round trip. Each spin that finds
//! something earns what the wake-up would have cost, and every spin pays for its time. When the
//! credit runs out, spins are skipped, four times as many each time. So a peer that is distant, busy or
//! merely unhurried costs almost nothing.

use std::cell::RefCell;
use std::time::Duration;

use crate::Time;

const SPIN_TIME: Duration = Duration::from_micros(100);
/// What sleeping and being woken cost the two ends.
const WAKE_COST: Duration = Duration::from_micros(50);
/// The credit for a new try, and the most that is saved up.
const FIRST_CREDIT: Duration = Duration::from_micros(200);
const MAX_CREDIT: Duration = Duration::from_millis(1);
const MAX_BACKOFF: u32 = 1024;

pub(super) struct Spin {
    started_at: Option<Time>,
    /// Whether the spin has polled in vain. Otherwise it has saved no wake-up.
    has_missed: bool,
    credit: Duration,
    skips: u32,
    backoff: u32,
}

thread_local! {
    pub(super) static SPIN: RefCell<Spin> = const { RefCell::new(Spin::NEW) };
}

impl Spin {
    const NEW: Spin =
        Spin { started_at: None, has_missed: false, credit: FIRST_CREDIT, skips: 0, backoff: 0 };

    /// After an empty poll: whether to poll again without sleeping.
    pub fn should_continue(&mut self, now: Time) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        self.has_missed = self.started_at.is_some();
        let is_in_time = now - *self.started_at.get_or_insert(now) < SPIN_TIME;
        if !is_in_time {
            self.end(now);
        }
        is_in_time
    }

    /// Allows a nanosecond for each byte sent, since the answer to more data takes longer.
    pub fn note_sent(&mut self, bytes: usize) {
        if self.skips == 0 {
            self.credit = MAX_CREDIT.min(self.credit + Duration::from_nanos(bytes as u64));
        }
    }

    /// After a poll that found something.
    pub fn end(&mut self, now: Time) {
        let Some(started_at) = self.started_at.take() else { return };
        let spent = (now - started_at).min(SPIN_TIME);
        let earned = if self.has_missed && spent < SPIN_TIME { WAKE_COST } else { Duration::ZERO };
        match (self.credit + earned).checked_sub(spent) {
            Some(left) if left >= MAX_CREDIT => (self.credit, self.backoff) = (MAX_CREDIT, 0),
            Some(left) => self.credit = left,
            None => {
                self.backoff = (self.backoff * 4).clamp(4, MAX_BACKOFF);
                (self.credit, self.skips) = (FIRST_CREDIT, self.backoff);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 waits, of these microseconds in turn, the thread begins by spinning.
    fn spins(spin: &mut Spin, waits: &[u64]) -> usize {
        let spins_during_wait = |&&wait: &&u64| {
            let has_spun = spin.should_continue(Time::ZERO) && spin.should_continue(Time::ZERO);
            spin.end(Time::ZERO + Duration::from_micros(wait));
            has_spun
        };
        waits.iter().cycle().take(10_000).filter(spins_during_wait).count()
    }

    #[test]
    fn a_thread_spins_for_a_near_peer_and_hardly_ever_for_a_far_one() {
        let mut spin = Spin::NEW;
        assert_eq!(spins(&mut spin, &[30]), 10_000);
        assert!(spins(&mut spin, &[300]) <= 60);
        assert!(spins(&mut spin, &[30]) >= 10_000 - MAX_BACKOFF as usize);
    }

    #[test]
    fn a_thread_hardly_ever_spins_for_15_000_calls_a_second_or_for_one_in_each_millisecond() {
        assert!(spins(&mut { Spin::NEW }, &[66]) <= 250);
        assert!(spins(&mut { Spin::NEW }, &[30, 970]) <= 200);
    }

    #[test]
    fn a_spin_ends() {
        let mut spin = Spin::NEW;
        assert!(spin.should_continue(Time::ZERO) && !spin.should_continue(Time::ZERO + SPIN_TIME));
    }
}
