//! The sending half of a connection: messages from their queueing to their outcome.

use std::collections::{BTreeMap, VecDeque};

use super::in_flight::{Delivery, Span};
use super::message::{Message, MessageId, Outcome, SEQUENCE_WINDOW, SizeClass};
use super::packet::{Coverage, PIECE_HEADER_SIZE, Piece, UNIT};
use super::receiver::MAX_PARTIAL_PER_PEER;
use super::resources::Resources;
use crate::Time;

/// A message that has a sequence number.
struct Open {
    message: Message,
    acked: Coverage,
    /// The receiver cannot have the message until its last byte has left once.
    fully_sent: bool,
}

impl Open {
    fn outcome_if_abandoned(&self) -> Outcome {
        if self.fully_sent { Outcome::Unknown } else { Outcome::NotDelivered }
    }
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Message>,
    /// The rest of the newest open message.
    unsent: Option<Span>,
    lost: VecDeque<Span>,
    open_bytes: usize,
}

#[derive(Default)]
pub(super) struct Sender {
    queues: [Queue; 2],
    open: BTreeMap<u64, Open>,
    next_sequence: u64,
    /// No message expires before this.
    first_expiry: Option<Time>,
}

impl Sender {
    pub fn push(&mut self, message: Message) {
        self.first_expiry = Some(self.deadline().min(message.expires));
        self.queues[message.class() as usize].waiting.push_back(message);
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.queues.iter().all(|queue| queue.waiting.is_empty())
    }

    pub fn deadline(&self) -> Time {
        self.first_expiry.unwrap_or(Time::NEVER)
    }

    pub fn floor(&self) -> u64 {
        self.open.keys().next().copied().unwrap_or(self.next_sequence)
    }

    /// Chooses what one packet with `room` bytes for pieces carries to the run `boot` of the peer.
    pub fn fill(
        &mut self,
        class: SizeClass,
        mut room: usize,
        boot: u64,
        resources: &mut Resources,
    ) -> Vec<Span> {
        let mut spans = Vec::new();
        while let Some((mut span, is_new)) = self.next_span(class, boot, resources) {
            let space = room.saturating_sub(PIECE_HEADER_SIZE);
            let fits = span.bytes.len() + PIECE_HEADER_SIZE <= room;
            if !fits {
                // Only a span that needs more than a packet is cut.
                let cut = span.bytes.start + if spans.is_empty() { space / UNIT * UNIT } else { 0 };
                let rest = Span { sequence: span.sequence, bytes: cut..span.bytes.end };
                let queue = &mut self.queues[class as usize];
                match is_new {
                    true => queue.unsent = Some(rest),
                    false => queue.lost.push_front(rest),
                }
                span.bytes.end = cut;
                spans.extend((!span.bytes.is_empty()).then_some(span));
                break;
            }
            if is_new && let Some(open) = self.open.get_mut(&span.sequence) {
                open.fully_sent = true;
            }
            room = space - span.bytes.len();
            spans.push(span);
        }
        spans
    }

    /// The wire form of a span that [`Sender::fill`] has just returned.
    pub fn piece(&self, span: &Span) -> Piece<'_> {
        let message = &self.open[&span.sequence].message;
        Piece {
            sequence: span.sequence,
            channel: message.channel.0,
            total: message.data.len() as u32,
            offset: span.bytes.start as u32,
            bytes: &message.data[span.bytes.clone()],
        }
    }

    pub fn handle_delivery(&mut self, delivery: Delivery, span: &Span, resources: &mut Resources) {
        let Some(open) = self.open.get_mut(&span.sequence) else { return };
        if let Delivery::Lost = delivery {
            resources.pieces_lost += 1;
            return self.queues[open.message.class() as usize].lost.push_back(span.clone());
        }
        open.acked.add(&span.bytes);
        if open.acked.is_complete() {
            resources.settle(&self.close(span.sequence).message, Outcome::Delivered);
        }
    }

    pub fn cancel(&mut self, id: MessageId, resources: &mut Resources) -> Option<Outcome> {
        let open = self.open.iter().find(|(_, open)| open.message.id == id);
        let (outcome, message) = match open.map(|(&sequence, _)| sequence) {
            Some(sequence) => {
                let open = self.close(sequence);
                (open.outcome_if_abandoned(), open.message)
            }
            None => self.queues.iter_mut().find_map(|queue| {
                let index = queue.waiting.binary_search_by_key(&id, |message| message.id).ok()?;
                Some((Outcome::NotDelivered, queue.waiting.remove(index)?))
            })?,
        };
        resources.release(&message);
        Some(outcome)
    }

    pub fn expire(&mut self, now: Time, resources: &mut Resources) {
        if now < self.deadline() {
            return;
        }
        self.abandon(|message| message.expires <= now, resources);
        for queue in &mut self.queues {
            queue.waiting.retain(|message| {
                if message.expires <= now {
                    resources.settle(message, Outcome::NotDelivered);
                }
                message.expires > now
            });
        }
        let waiting = self.queues.iter().flat_map(|queue| &queue.waiting);
        let all = waiting.chain(self.open.values().map(|open| &open.message));
        self.first_expiry = all.map(|message| message.expires).min();
    }

    /// Gives up the chosen messages among those that have begun to leave.
    pub fn abandon(&mut self, chosen: impl Fn(&Message) -> bool, resources: &mut Resources) {
        let open = self.open.iter().filter(|(_, open)| chosen(&open.message));
        for sequence in open.map(|(&sequence, _)| sequence).collect::<Vec<_>>() {
            let open = self.close(sequence);
            resources.settle(&open.message, open.outcome_if_abandoned());
        }
        for queue in &mut self.queues {
            queue.lost.retain(|span| self.open.contains_key(&span.sequence));
        }
    }

    fn close(&mut self, sequence: u64) -> Open {
        let open = self.open.remove(&sequence).expect("the caller has seen the message");
        self.queues[open.message.class() as usize].open_bytes -=
            Resources::cost(open.message.data.len());
        open
    }

    /// The most urgent span, and whether it leaves for the first time.
    fn next_span(
        &mut self,
        class: SizeClass,
        boot: u64,
        resources: &mut Resources,
    ) -> Option<(Span, bool)> {
        let has_sequence = self.next_sequence - self.floor() < SEQUENCE_WINDOW;
        let queue = &mut self.queues[class as usize];
        let is_wanted = |span: &Span| {
            self.open.get(&span.sequence).is_some_and(|open| !open.acked.contains(&span.bytes))
        };
        if let Some(span) = std::iter::from_fn(|| queue.lost.pop_front()).find(is_wanted) {
            return Some((span, false));
        }
        if let Some(span) = queue.unsent.take().filter(is_wanted) {
            return Some((span, true));
        }
        if !has_sequence {
            return None;
        }
        loop {
            let len = queue.waiting.front()?.data.len();
            // The two size classes together never ask for more than the receiver keeps for one peer.
            if queue.open_bytes + Resources::cost(len) > MAX_PARTIAL_PER_PEER / 2 {
                return None;
            }
            let message = queue.waiting.pop_front()?;
            if message.to.boot.is_some_and(|wanted| wanted != boot) {
                resources.settle(&message, Outcome::NotDelivered);
                continue;
            }
            let sequence = self.next_sequence;
            self.next_sequence += 1;
            queue.open_bytes += Resources::cost(len);
            let open = Open { message, acked: Coverage::new(len), fully_sent: false };
            self.open.insert(sequence, open);
            return Some((Span { sequence, bytes: 0..len }, true));
        }
    }
}
