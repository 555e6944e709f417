//! Congestion control: CUBIC (RFC 9438) sets the window, and a token bucket paces it (RFC 9002).
//!
//! Probes and lease renewals share the path's queues with the link's data. So, unlike TCP's, the
//! window also stops growing before it fills a deep queue or the peer's socket buffer.

use std::time::Duration;

use super::rtt::Rtt;
use crate::Time;
use crate::limits::MAX_PACKET_SIZE;

const BETA: f64 = 0.7;
const C: f64 = 0.4;
/// The growth for each round trip, in packets, that matches Reno's throughput.
const ALPHA: f64 = 3.0 * (1.0 - BETA) / (1.0 + BETA);

const FIRST_WINDOW: usize = 16 * MAX_PACKET_SIZE;
/// With fewer packets in flight, a peer before revision 3 would delay its acknowledgements.
const MIN_PACKETS: usize = 8;
/// The limit at a round trip of zero. It fits the socket buffer that Linux allows by default.
const LOCAL_WINDOW: usize = 256 << 10;
/// The limit rises with the round trip at this rate, in bytes a second: 10 Gbit/s.
const TOP_RATE: f64 = 1.25e9;
const MAX_WINDOW: usize = 4 << 20;
/// Twice the first window may be reached whatever the delay, so that TCP cannot starve the link.
const MAX_QUEUE_DELAY: Duration = Duration::from_millis(100);

/// The pacer releases this much time's worth of packets at each wake-up, and holds twice as much.
const PACING_INTERVAL: Duration = Duration::from_millis(1);
const MIN_BURST_PACKETS: usize = 10;

/// The curve that the window follows after a loss. Windows are in bytes.
struct Curve {
    /// The window at the loss.
    plateau: f64,
    /// Seconds of sending since the curve's plateau; negative before it.
    elapsed: f64,
    updated_at: Time,
    reno_window: f64,
}

pub(super) struct Congestion {
    window: f64,
    packet_size: usize,
    /// `None` in slow start.
    curve: Option<Curve>,
    /// Slow start ends here.
    threshold: f64,
    /// When the pacer has paid for all that was sent.
    paid_at: Time,
}

impl Congestion {
    pub fn new() -> Congestion {
        Congestion {
            window: FIRST_WINDOW as f64,
            packet_size: MAX_PACKET_SIZE,
            curve: None,
            threshold: f64::INFINITY,
            paid_at: Time::ZERO,
        }
    }

    /// How many bytes may be in flight.
    pub fn window(&self) -> usize {
        self.window as usize
    }

    /// The most bytes in one packet, as in Linux's TSO autosizing: what the pacer releases at a time,
    /// and no more than lets several be in flight.
    pub fn max_packet_bytes(&self, rtt: &Rtt) -> usize {
        self.window() / (rtt.smoothed.as_micros() / PACING_INTERVAL.as_micros()).max(4) as usize
    }

    pub fn set_packet_size(&mut self, size: usize) {
        self.packet_size = size.max(MAX_PACKET_SIZE);
        self.window = self.window.max(self.min_window());
    }

    fn min_window(&self) -> f64 {
        (MIN_PACKETS * self.packet_size).min(LOCAL_WINDOW / 2) as f64
    }

    /// Grows the window for `bytes` that were acknowledged while it limited the sender.
    pub fn handle_acked(&mut self, now: Time, bytes: usize, rtt: &Rtt) {
        if rtt.queue_delay() > MAX_QUEUE_DELAY && self.window() >= 2 * FIRST_WINDOW {
            return;
        }
        let (window, packet) = (self.window, self.packet_size as f64);
        let share = bytes as f64 / window;
        let grown = match &mut self.curve {
            Some(curve) if window >= self.threshold => {
                // Time in which the sender was idle does not count.
                curve.elapsed += (now - curve.updated_at).min(rtt.smoothed).as_secs_f64();
                curve.updated_at = now;
                let alpha = if curve.reno_window < curve.plateau { ALPHA } else { 1.0 };
                curve.reno_window += alpha * packet * share;
                let ahead = curve.elapsed + rtt.smoothed.as_secs_f64();
                let target =
                    (curve.plateau + C * packet * ahead.powi(3)).clamp(window, 1.5 * window);
                curve.reno_window.max(window + (target - window) * share)
            }
            _ => window + bytes as f64,
        };
        let limit = LOCAL_WINDOW as f64 + TOP_RATE * rtt.min.as_secs_f64();
        self.window = grown.min(limit).min(MAX_WINDOW as f64);
    }

    /// Shrinks the window, once for all the losses of one round trip.
    pub fn handle_loss(&mut self, now: Time) {
        let plateau = match &self.curve {
            // Slow start has doubled the window since the packet that was lost.
            None => self.window / 2.0 / BETA,
            // Fast convergence: leave room for a flow that has joined.
            Some(curve) if self.window < curve.plateau => self.window * (1.0 + BETA) / 2.0,
            Some(_) => self.window,
        };
        let factor = if self.curve.is_some() { BETA } else { 0.5 };
        self.window = (self.window * factor).max(self.min_window());
        self.threshold = self.window;
        let elapsed = ((self.window - plateau) / (C * self.packet_size as f64)).cbrt();
        self.curve = Some(Curve { plateau, elapsed, updated_at: now, reno_window: self.window });
    }

    /// After an outage, slow start begins again and runs up to the window that the loss left.
    pub fn handle_persistent_loss(&mut self) {
        self.window = self.min_window();
    }

    pub fn handle_sent(&mut self, now: Time, bytes: usize, rtt: &Rtt) {
        let gain = if self.window < self.threshold { 2.0 } else { 1.25 };
        let nanos_per_byte = rtt.smoothed.as_nanos() as f64 / (gain * self.window);
        let time_for = |bytes: usize| Duration::from_nanos((bytes as f64 * nanos_per_byte) as u64);
        let burst = time_for(MIN_BURST_PACKETS * self.packet_size).max(PACING_INTERVAL * 2);
        self.paid_at = self.paid_at.max(now - burst) + time_for(bytes);
    }

    /// When to try again, if the pacer holds packets back now.
    pub fn paced_until(&self, now: Time) -> Option<Time> {
        (self.paid_at > now).then(|| self.paid_at + PACING_INTERVAL)
    }
}
