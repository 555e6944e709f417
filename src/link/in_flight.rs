//! Packets on the wire: the round trip, loss detection and the congestion window.
//!
//! As in QUIC, a retransmission is a new packet, so every acknowledgement times one transmission.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::message::SizeClass;
use super::packet::Ack;
use super::receiver::{ACK_DELAY, ACK_EVERY};
use crate::Time;
use crate::base::backoff::Backoff;

const FIRST_TIMEOUT: Duration = Duration::from_millis(100);
/// Back-off stops here, unless the path is slower, so that a healed link is used within a lease.
const BACKOFF_LIMIT: Duration = Duration::from_millis(250);
/// A smaller window would wait for the receiver's delayed acknowledgement.
const MIN_WINDOW: usize = ACK_EVERY;
const FIRST_WINDOW: usize = 16;
/// Holds a 64 KiB message, and leaves room for probes in Linux's default socket buffer.
const MAX_WINDOW: usize = 64;
/// A packet is lost once one sent this much later has arrived.
const REORDERING: u64 = 3;
const MAX_OVERDUE: usize = 256;

/// A stretch of one message.
#[derive(Clone)]
pub(super) struct Span {
    pub sequence: u64,
    pub bytes: Range<usize>,
}

/// What became of a span.
pub(super) enum Delivery {
    Arrived,
    Lost,
}

struct Sent {
    number: u64,
    at: Time,
    class: SizeClass,
    spans: Vec<Span>,
}

pub(super) struct InFlight {
    last_number: u64,
    unacked: VecDeque<Sent>,
    /// Given up as lost. On a path slower than the timeout, only these are ever acknowledged.
    overdue: VecDeque<Sent>,
    in_class: [usize; 2],
    /// How many packets each size class may have unacknowledged.
    window: usize,
    /// Acknowledgements towards the next step of the window; `None` before the first loss.
    growth: Option<usize>,
    /// Losses up to this packet belong to a congestion event that was already answered.
    recovery: u64,
    /// The smoothed round trip and its variation, as in RFC 6298.
    round_trip: Option<(Duration, Duration)>,
    backoff: Backoff,
}

impl InFlight {
    pub fn new() -> InFlight {
        InFlight {
            last_number: 0,
            unacked: VecDeque::new(),
            overdue: VecDeque::new(),
            in_class: [0; 2],
            window: FIRST_WINDOW,
            growth: None,
            recovery: 0,
            round_trip: None,
            backoff: Backoff::default(),
        }
    }

    pub fn has_room(&self, class: SizeClass) -> bool {
        self.in_class[class as usize] < self.window
    }

    pub fn next_number(&self) -> u64 {
        self.last_number + 1
    }

    pub fn sent(&mut self, now: Time, class: SizeClass, spans: Vec<Span>) {
        self.last_number += 1;
        self.in_class[class as usize] += 1;
        self.unacked.push_back(Sent { number: self.last_number, at: now, class, spans });
    }

    /// The retransmission timeout: RFC 6298's, plus time for a delayed acknowledgement.
    pub fn timeout(&self) -> Duration {
        let measured = |(mean, variation)| mean + variation * 4 + ACK_DELAY * 2;
        let base = self.round_trip.map_or(FIRST_TIMEOUT, measured);
        self.backoff.pause(base, BACKOFF_LIMIT.max(base))
    }

    pub fn back_off(&mut self) {
        self.backoff.attempts = self.backoff.attempts.saturating_add(1);
    }

    pub fn deadline(&self) -> Time {
        self.unacked.front().map_or(Time::NEVER, |oldest| oldest.at + self.timeout())
    }

    pub fn handle_ack(&mut self, now: Time, ack: Ack, mut report: impl FnMut(Delivery, &Span)) {
        if ack.largest > self.last_number {
            return;
        }
        for sent in std::mem::take(&mut self.overdue) {
            match ack.contains(sent.number) {
                true => self.arrived(now, ack, &sent, &mut report),
                false if sent.number + Ack::SPAN > ack.largest => self.overdue.push_back(sent),
                false => {}
            }
        }
        let mut index = 0;
        while let Some(sent) = self.unacked.get(index).filter(|sent| sent.number <= ack.largest) {
            if ack.contains(sent.number) {
                let sent = self.remove_unacked(index);
                self.arrived(now, ack, &sent, &mut report);
                self.grow_window();
            } else if sent.number + REORDERING <= ack.largest {
                self.lose(index, &mut report);
            } else {
                index += 1;
            }
        }
    }

    pub fn handle_timeout(&mut self, now: Time, mut report: impl FnMut(Delivery, &Span)) {
        let (timeout, recovery) = (self.timeout(), self.recovery);
        while self.unacked.front().is_some_and(|oldest| oldest.at + timeout <= now) {
            self.lose(0, &mut report);
        }
        if self.recovery != recovery {
            self.back_off();
        }
    }

    fn remove_unacked(&mut self, index: usize) -> Sent {
        let sent = self.unacked.remove(index).expect("the caller has seen the packet");
        self.in_class[sent.class as usize] -= 1;
        sent
    }

    fn arrived(
        &mut self,
        now: Time,
        ack: Ack,
        sent: &Sent,
        report: &mut impl FnMut(Delivery, &Span),
    ) {
        sent.spans.iter().for_each(|span| report(Delivery::Arrived, span));
        self.backoff = Backoff::default();
        if sent.number == ack.largest {
            let sample = now - sent.at;
            self.round_trip = Some(match self.round_trip {
                None => (sample, sample / 2),
                Some((mean, variation)) => {
                    ((mean * 7 + sample) / 8, (variation * 3 + mean.abs_diff(sample)) / 4)
                }
            });
        }
    }

    fn lose(&mut self, index: usize, report: &mut impl FnMut(Delivery, &Span)) {
        let sent = self.remove_unacked(index);
        sent.spans.iter().for_each(|span| report(Delivery::Lost, span));
        if sent.number > self.recovery {
            self.recovery = self.last_number;
            self.window = MIN_WINDOW.max(self.window / 2);
            self.growth = Some(0);
        }
        if self.overdue.len() == MAX_OVERDUE {
            self.overdue.pop_front();
        }
        self.overdue.push_back(sent);
    }

    /// Doubles each round trip until the first loss, and adds one packet a round trip after it.
    fn grow_window(&mut self) {
        if let Some(growth) = &mut self.growth {
            *growth += 1;
            if *growth < self.window {
                return;
            }
            *growth = 0;
        }
        self.window = MAX_WINDOW.min(self.window + 1);
    }
}
