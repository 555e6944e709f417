//! Adaptive busy-polling: a thread spins before it sleeps, for as long as that pays.
//!
//! Between nearby processes a wake-up takes longer than the round trip. After each spin that finds
//! nothing, twice as many spins are skipped, so a distant or busy peer costs almost no CPU.

use std::cell::RefCell;
use std::time::Duration;

use crate::Time;

const SPIN_TIME: Duration = Duration::from_micros(100);
const MAX_BACKOFF: u32 = 1024;

#[derive(Default)]
pub(super) struct Spin {
    until: Option<Time>,
    skips: u32,
    backoff: u32,
}

thread_local! {
    pub(super) static SPIN: RefCell<Spin> = RefCell::default();
}

impl Spin {
    /// After an empty poll: whether to poll again without sleeping.
    pub fn should_continue(&mut self, now: Time) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        let is_in_time = now < *self.until.get_or_insert(now + SPIN_TIME);
        if !is_in_time {
            self.end(now);
        }
        is_in_time
    }

    /// After a poll that found something.
    pub fn end(&mut self, now: Time) {
        match self.until.take() {
            Some(until) if now < until => self.backoff /= 2,
            Some(_) => {
                self.skips = self.backoff;
                self.backoff = (self.backoff * 2).clamp(1, MAX_BACKOFF);
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// How many of 10,000 waits of this length the thread spends spinning, at least in part.
    fn spins(spin: &mut Spin, wait: Duration) -> usize {
        let spins_during_wait = |_: &u32| {
            let has_spun = spin.should_continue(Time::ZERO);
            spin.end(Time::ZERO + wait);
            has_spun
        };
        (0..10_000).filter(spins_during_wait).count()
    }

    #[test]
    fn a_thread_spins_for_a_near_peer_and_hardly_ever_for_a_far_one() {
        let mut spin = Spin::default();
        assert_eq!(spins(&mut spin, MICROSECOND * 30), 10_000);
        assert!(spins(&mut spin, MICROSECOND * 300) <= 21);
        assert!(spins(&mut spin, MICROSECOND * 30) >= 10_000 - MAX_BACKOFF as usize);
    }

    #[test]
    fn a_spin_ends() {
        let mut spin = Spin::default();
        assert!(spin.should_continue(Time::ZERO) && !spin.should_continue(Time::ZERO + SPIN_TIME));
    }
}
