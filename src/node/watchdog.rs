//! Keeps a hung host from looking healthy for ever, just because another thread answers its pings.

use std::time::Duration;

use crate::base::event_queue::Topic;
use crate::transport::Io;
use crate::{Notice, Time};

/// How often a stalled node looks whether its host is back.
const RECHECK: Duration = Duration::from_millis(50);

pub(super) struct Watchdog {
    limit: Duration,
    fed_at: Time,
    checked_at: Time,
    is_stalled: bool,
}

impl Watchdog {
    /// [`Watchdog::set_limit`] must come before the first check.
    pub fn new(now: Time) -> Watchdog {
        Watchdog { limit: Duration::default(), fed_at: now, checked_at: now, is_stalled: false }
    }

    pub fn set_limit(&mut self, now: Time, limit: Duration) {
        self.limit = limit;
        self.feed(now);
    }

    pub fn feed(&mut self, when: Time) {
        self.fed_at = self.fed_at.max(when);
    }

    pub fn is_stalled(&self) -> bool {
        self.is_stalled
    }

    /// Early on, so that a host that only polls when it is woken needs no timer of its own.
    fn hungry_at(&self) -> Time {
        self.fed_at + self.limit / 8
    }

    pub fn is_hungry(&self, now: Time) -> bool {
        now >= self.hungry_at()
    }

    pub fn check(&mut self, io: &mut Io) {
        self.checked_at = io.now;
        let is_stalled = io.now >= self.fed_at + self.limit;
        if is_stalled == std::mem::replace(&mut self.is_stalled, is_stalled) {
            return;
        }
        if is_stalled {
            io.events.notice(Notice::Stalled);
            let limit = self.limit.as_secs_f64();
            io.log(
                Topic::Trouble,
                format_args!("the host stalled for {limit} s, so the node fell silent"),
            );
        } else {
            io.events.notice(Notice::Resumed);
            io.log(Topic::Change, format_args!("the host is back, and the node answers again"));
        }
    }

    pub fn deadline(&self) -> Time {
        if self.is_stalled {
            self.checked_at + RECHECK
        } else if self.is_hungry(self.checked_at) {
            (self.checked_at + self.limit / 8).min(self.fed_at + self.limit)
        } else {
            self.hungry_at()
        }
    }
}
