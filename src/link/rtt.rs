//! The round-trip time of a path, and the timeouts that follow from it, as in RFC 9002.

use std::time::Duration;

/// The shortest time that is allowed for scheduling delays.
const GRANULARITY: Duration = Duration::from_millis(1);
/// The same before a probe on a lossy path, where silence is more likely a loss than a busy peer.
const LOSSY_GRANULARITY: Duration = Duration::from_micros(250);
const FIRST_TIMEOUT: Duration = Duration::from_millis(100);

/// Everything is zero until the first sample.
#[derive(Default)]
pub(super) struct Rtt {
    pub smoothed: Duration,
    pub min: Duration,
    latest: Duration,
    variation: Duration,
    is_measured: bool,
}

impl Rtt {
    /// Takes a sample whose acknowledgement may have been held for up to `max_ack_delay`. Peers do
    /// not report that delay, so it is taken to explain as much of a rise as it can.
    ///
    /// A packet that was alone in flight met no queue of ours. It restarts the minimum, which would
    /// otherwise outlive a change of route.
    pub fn update(&mut self, sample: Duration, max_ack_delay: Duration, was_alone: bool) {
        if !std::mem::replace(&mut self.is_measured, true) {
            (self.smoothed, self.min, self.variation) = (sample, sample, sample / 2);
        }
        self.latest = self.smoothed.clamp(sample.saturating_sub(max_ack_delay), sample);
        self.min = if was_alone { self.latest } else { self.min.min(self.latest) };
        self.variation = (self.variation * 3 + self.smoothed.abs_diff(self.latest)) / 4;
        self.smoothed = (self.smoothed * 7 + self.latest) / 8;
    }

    /// How long the latest packet waited in queues.
    pub fn queue_delay(&self) -> Duration {
        self.latest - self.min
    }

    /// A packet is lost at this age if a later one has arrived.
    pub fn loss_delay(&self) -> Duration {
        (self.smoothed.max(self.latest) * 9 / 8).max(GRANULARITY)
    }

    /// When an acknowledgement that is not delayed is overdue.
    pub fn timeout(&self, is_lossy: bool) -> Duration {
        let least = if is_lossy { LOSSY_GRANULARITY } else { GRANULARITY };
        match self.is_measured {
            true => self.smoothed + (self.variation * 4).max(least),
            false => FIRST_TIMEOUT,
        }
    }
}
