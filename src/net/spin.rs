//! Has a thread look again and again before it sleeps, for as long as that pays.
//!
//! Between near processes, being woken takes longer than the reply's trip. A spell of looking that
//! fails makes the thread skip twice as many as the last, so a far or busy peer costs almost no CPU.

use std::cell::RefCell;
use std::time::Duration;

use crate::Time;

const SPELL: Duration = Duration::from_micros(100);
const MAX_PENALTY: u32 = 1024;

#[derive(Default)]
pub(super) struct Spin {
    until: Option<Time>,
    skips: u32,
    penalty: u32,
}

thread_local! {
    pub(super) static SPIN: RefCell<Spin> = RefCell::default();
}

impl Spin {
    /// After a look that found nothing: whether to look again.
    pub fn goes_on(&mut self, now: Time) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        let is_in_time = now < *self.until.get_or_insert(now + SPELL);
        if !is_in_time {
            self.end(now);
        }
        is_in_time
    }

    /// After a look that found something.
    pub fn end(&mut self, now: Time) {
        match self.until.take() {
            Some(until) if now < until => self.penalty /= 2,
            Some(_) => {
                self.skips = self.penalty;
                self.penalty = (self.penalty * 2).clamp(1, MAX_PENALTY);
            }
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// How many of 10,000 waits of this length the thread spends looking, at least in part.
    fn spells(spin: &mut Spin, wait: Duration) -> usize {
        let looks_during_wait = |_: &u32| {
            let has_looked = spin.goes_on(Time::ZERO);
            spin.end(Time::ZERO + wait);
            has_looked
        };
        (0..10_000).filter(looks_during_wait).count()
    }

    #[test]
    fn a_thread_looks_for_a_near_peer_and_hardly_ever_for_a_far_one() {
        let mut spin = Spin::default();
        assert_eq!(spells(&mut spin, MICROSECOND * 30), 10_000);
        assert!(spells(&mut spin, MICROSECOND * 300) <= 21);
        assert!(spells(&mut spin, MICROSECOND * 30) >= 10_000 - MAX_PENALTY as usize);
    }

    #[test]
    fn a_spell_ends() {
        let mut spin = Spin::default();
        assert!(spin.goes_on(Time::ZERO) && !spin.goes_on(Time::ZERO + SPELL));
    }
}
