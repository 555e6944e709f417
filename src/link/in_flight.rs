//! Packets on the wire, and how their loss is found, as in RFC 9002.
//!
//! A retransmission is a new packet, so every acknowledgement times one transmission. A packet is
//! lost only once a later one has arrived. Silence is answered with probes, and shrinks no window.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::congestion::Congestion;
use super::packet::Ack;
use super::path_mtu::PathMtu;
use super::receiver::ACK_DELAY;
use super::rtt::Rtt;
use crate::Time;
use crate::base::backoff::Backoff;
use crate::limits::MAX_LINK_PACKET_SIZE;
use crate::transport::MAX_FRAGMENTS;

/// Back-off stops here, unless the path is slower, so that a healed link is used within a lease.
const BACKOFF_LIMIT: Duration = Duration::from_millis(250);
/// A packet is lost once one sent this much later has arrived.
const REORDERING: u64 = 3;
/// A loss after so many timeouts in a row was an outage.
const PERSISTENT_TIMEOUTS: u32 = 3;
/// A packet is given up at this age, so that probes of a path that is cut do not pile up.
const LONGEST_FLIGHT: Duration = Duration::from_secs(10);

/// A packet is lost with any of its fragments. So it gets at most this share of the bytes that have
/// arrived since the last loss, which bounds what that wastes.
const LOSSLESS_DIVISOR: usize = 64;

/// A stretch of one message.
#[derive(Clone)]
pub(super) struct Span {
    pub sequence: u64,
    pub bytes: Range<usize>,
}

/// What became of a span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Arrived,
    Lost,
}

/// What a packet carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// Spans of the sender's queue with this index. Only these count against the window.
    Data(usize),
    /// Nothing. It draws an acknowledgement.
    Ping,
    /// Padding, to try a larger datagram.
    MtuProbe,
}

struct Sent {
    at: Time,
    /// About what it took on the wire.
    size: usize,
    content: Content,
    /// Its place among all the spans ever sent.
    spans: Range<usize>,
    asks_for_ack: bool,
    was_alone: bool,
    is_settled: bool,
}

pub(super) struct InFlight {
    /// Every packet from the oldest unsettled one on, whose number is `first_number`.
    packets: VecDeque<Sent>,
    first_number: u64,
    /// Their spans, of which the first has the place `first_span`.
    spans: VecDeque<Span>,
    first_span: usize,
    bytes: usize,
    bytes_by_queue: Vec<usize>,
    largest_acked: u64,
    /// Losses up to this packet belong to a congestion event that was already answered.
    recovery: u64,
    /// The last packet that left with half the window in use. Only those up to it grow the window.
    last_filling: u64,
    /// The bytes that have been acknowledged since the last loss.
    lossless_bytes: usize,
    /// The probe timeout runs from here.
    timer_start: Time,
    backoff: Backoff,
    rtt: Rtt,
    pub congestion: Congestion,
    pub mtu: PathMtu,
}

impl InFlight {
    pub fn new(packet_size: usize) -> InFlight {
        InFlight {
            packets: VecDeque::new(),
            first_number: 1,
            spans: VecDeque::new(),
            first_span: 0,
            bytes: 0,
            bytes_by_queue: Vec::new(),
            largest_acked: 0,
            recovery: 0,
            last_filling: 0,
            lossless_bytes: 0,
            timer_start: Time::ZERO,
            backoff: Backoff::default(),
            rtt: Rtt::default(),
            congestion: Congestion::new(),
            mtu: PathMtu::new(packet_size),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn bytes_of(&self, queue: usize) -> usize {
        self.bytes_by_queue.get(queue).copied().unwrap_or(0)
    }

    pub fn next_number(&self) -> u64 {
        self.first_number + self.packets.len() as u64
    }

    /// How many datagrams of `size` bytes one packet may take. They fit one buffer for the kernel.
    pub fn max_fragments(&self, size: usize) -> usize {
        let most = (self.lossless_bytes / LOSSLESS_DIVISOR)
            .min(self.congestion.max_packet_bytes(&self.rtt));
        (most.min(MAX_LINK_PACKET_SIZE) / size).min(MAX_FRAGMENTS)
    }

    /// Whether a delayed acknowledgement of the next packet would hold the sender up: the window is
    /// filling, or the path has just lost packets.
    pub fn needs_ack(&self, size: usize) -> bool {
        self.is_filled_by(size) || self.has_just_lost()
    }

    fn has_just_lost(&self) -> bool {
        self.recovery != 0 && self.next_number() < self.recovery + Ack::SPAN
    }

    fn is_filled_by(&self, size: usize) -> bool {
        self.bytes + size >= self.congestion.window() / 2
    }

    pub fn sent(
        &mut self,
        now: Time,
        content: Content,
        size: usize,
        spans: &[Span],
        asks_for_ack: bool,
    ) {
        let was_alone = self.packets.is_empty();
        if let Content::Data(queue) = content {
            if self.is_filled_by(size) {
                self.last_filling = self.next_number();
            }
            self.bytes_by_queue.resize(self.bytes_by_queue.len().max(queue + 1), 0);
            self.bytes_by_queue[queue] += size;
            self.bytes += size;
            self.congestion.handle_sent(now, size, &self.rtt);
        }
        let start = self.first_span + self.spans.len();
        self.spans.extend(spans.iter().cloned());
        let spans = start..start + spans.len();
        let sent =
            Sent { at: now, size, content, spans, asks_for_ack, was_alone, is_settled: false };
        self.packets.push_back(sent);
        self.timer_start = now;
    }

    /// The spans that are in flight, the oldest first.
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.packets.iter().filter(|sent| !sent.is_settled).flat_map(|sent| self.spans_of(sent))
    }

    fn spans_of(&self, sent: &Sent) -> impl Iterator<Item = &Span> {
        self.spans.range(sent.spans.start - self.first_span..sent.spans.end - self.first_span)
    }

    /// How long to wait for an answer to the last packet.
    pub fn timeout(&self) -> Duration {
        let is_prompt = self.packets.back().is_some_and(|last| last.asks_for_ack);
        let base = self.rtt.timeout(self.has_just_lost())
            + if is_prompt { Duration::ZERO } else { ACK_DELAY * 2 };
        self.backoff.pause(base, BACKOFF_LIMIT.max(base))
    }

    pub fn back_off(&mut self) {
        self.backoff.attempts = self.backoff.attempts.saturating_add(1);
    }

    pub fn deadline(&self) -> Time {
        match self.packets.front() {
            Some(oldest) if self.first_number < self.largest_acked => {
                oldest.at + self.rtt.loss_delay()
            }
            Some(_) => self.timer_start + self.timeout(),
            None => Time::NEVER,
        }
    }

    pub fn handle_ack(&mut self, now: Time, ack: Ack, mut report: impl FnMut(Delivery, &Span)) {
        if !(self.first_number..self.next_number()).contains(&ack.largest) {
            return;
        }
        let (mut is_news, mut grown_by) = (false, 0);
        for number in self.first_number.max(ack.largest.saturating_sub(Ack::SPAN))..=ack.largest {
            let index = (number - self.first_number) as usize;
            let sent = &self.packets[index];
            if sent.is_settled || !ack.contains(number) {
                continue;
            }
            is_news = true;
            if number == ack.largest {
                let max_ack_delay = if sent.asks_for_ack { Duration::ZERO } else { ACK_DELAY };
                self.rtt.update(now - sent.at, max_ack_delay, sent.was_alone);
            }
            if let Content::Data(_) = sent.content {
                self.mtu.handle_acked(sent.size);
                self.lossless_bytes = self.lossless_bytes.saturating_add(sent.size);
                let counts = self.recovery < number && number <= self.last_filling;
                grown_by += if counts { sent.size } else { 0 };
            } else if sent.content == Content::MtuProbe {
                self.mtu.handle_probe_acked(sent.size);
            }
            self.settle(index, Delivery::Arrived, &mut report);
        }
        if is_news {
            self.largest_acked = self.largest_acked.max(ack.largest);
            let recovery = self.recovery;
            self.detect_losses(now, &mut report);
            if grown_by > 0 && self.recovery == recovery {
                self.congestion.handle_acked(now, grown_by, &self.rtt);
            }
            self.backoff = Backoff::default();
        }
    }

    /// Returns whether probes are due.
    pub fn handle_timeout(&mut self, now: Time, mut report: impl FnMut(Delivery, &Span)) -> bool {
        if now < self.deadline() {
            return false;
        }
        if self.first_number < self.largest_acked {
            self.detect_losses(now, &mut report);
            return false;
        }
        self.back_off();
        self.timer_start = now;
        while self.packets.front().is_some_and(|oldest| now - oldest.at >= LONGEST_FLIGHT) {
            self.settle(0, Delivery::Lost, &mut report);
            self.drop_settled();
        }
        true
    }

    /// Stops waiting for packets whose messages have all ended.
    pub fn clear(&mut self) {
        self.packets.iter_mut().for_each(|sent| sent.is_settled = true);
        self.drop_settled();
        self.bytes = 0;
        self.bytes_by_queue.clear();
    }

    fn detect_losses(&mut self, now: Time, report: &mut impl FnMut(Delivery, &Span)) {
        let (mut newest, mut largest_size) = (0, 0);
        for (index, number) in (self.first_number..self.largest_acked).enumerate() {
            let sent = &self.packets[index];
            if sent.is_settled {
                continue;
            }
            if number + REORDERING > self.largest_acked && now < sent.at + self.rtt.loss_delay() {
                break;
            }
            if let Content::Data(_) = sent.content {
                (newest, largest_size) = (number, largest_size.max(sent.size));
                self.lossless_bytes = 0;
            }
            self.settle(index, Delivery::Lost, report);
        }
        self.drop_settled();
        self.mtu.handle_loss(largest_size);
        if newest > self.recovery {
            self.recovery = self.next_number() - 1;
            self.congestion.handle_loss(now);
            if self.backoff.attempts >= PERSISTENT_TIMEOUTS {
                self.congestion.handle_persistent_loss();
            }
        }
    }

    fn settle(
        &mut self,
        index: usize,
        delivery: Delivery,
        report: &mut impl FnMut(Delivery, &Span),
    ) {
        self.packets[index].is_settled = true;
        let sent = &self.packets[index];
        self.spans_of(sent).for_each(|span| report(delivery, span));
        if let Content::Data(queue) = sent.content {
            self.bytes -= sent.size;
            self.bytes_by_queue[queue] -= sent.size;
        }
    }

    fn drop_settled(&mut self) {
        while let Some(sent) = self.packets.pop_front_if(|sent| sent.is_settled) {
            self.spans.drain(..sent.spans.len());
            (self.first_number, self.first_span) = (self.first_number + 1, sent.spans.end);
        }
    }
}
