//! The sending half of a connection: messages from their queueing to their outcome.
//!
//! Each layer has a queue for small messages and one for large ones, and the queues take turns
//! packet by packet. So a token never waits for the calls or the log entries queued before it.

use std::collections::VecDeque;

use super::coverage::Coverage;
use super::in_flight::{Delivery, Span};
use super::message::{Class, Message, MessageId, Outcome, SEQUENCE_WINDOW, SMALL};
use super::packet::{PADDING_SEQUENCE, PIECE_HEADER_SIZE, Piece, UNIT};
use super::resources::Resources;
use crate::limits::MAX_QUEUED_BYTES_PER_MEMBER;
use crate::{Error, Result, Time};

/// The last sequence numbers of the window are kept for queues that have no message under way.
const RESERVED_SEQUENCES: u64 = 256;

/// A message that has a sequence number.
struct Open {
    message: Message,
    queue: usize,
    acked: Coverage,
    /// The receiver cannot have the message until its last byte has left once.
    fully_sent: bool,
}

impl Open {
    fn outcome_if_abandoned(&self) -> Outcome {
        if self.fully_sent { Outcome::Unknown } else { Outcome::NotDelivered }
    }
}

/// The messages from the oldest open one on, by sequence number.
struct OpenMessages {
    floor: u64,
    slots: VecDeque<Option<Open>>,
}

impl Default for OpenMessages {
    fn default() -> OpenMessages {
        OpenMessages { floor: PADDING_SEQUENCE + 1, slots: VecDeque::new() }
    }
}

impl OpenMessages {
    fn get(&self, sequence: u64) -> Option<&Open> {
        self.slots.get(sequence.checked_sub(self.floor)? as usize)?.as_ref()
    }

    fn get_mut(&mut self, sequence: u64) -> Option<&mut Open> {
        self.slots.get_mut(sequence.checked_sub(self.floor)? as usize)?.as_mut()
    }

    fn iter(&self) -> impl Iterator<Item = (u64, &Open)> {
        (self.floor..)
            .zip(&self.slots)
            .filter_map(|(sequence, slot)| Some((sequence, slot.as_ref()?)))
    }

    fn push(&mut self, open: Open) -> u64 {
        self.slots.push_back(Some(open));
        self.floor + self.slots.len() as u64 - 1
    }

    fn remove(&mut self, sequence: u64) -> Open {
        let open = self.slots[(sequence - self.floor) as usize].take();
        while self.slots.pop_front_if(|slot| slot.is_none()).is_some() {
            self.floor += 1;
        }
        open.expect("the caller has seen the message")
    }

    /// The message of a span that has not been acknowledged.
    fn wanting(&self, span: &Span) -> Option<&Open> {
        self.get(span.sequence).filter(|open| !open.acked.contains(&span.bytes))
    }
}

struct Queue {
    class: Class,
    waiting: VecDeque<Message>,
    /// The rest of the newest open message.
    unsent: Option<Span>,
    lost: VecDeque<Span>,
    open_count: usize,
    /// The cost of its messages, waiting or open.
    bytes: usize,
}

impl Queue {
    fn has_unsent(&self) -> bool {
        !self.waiting.is_empty() || self.unsent.is_some() || !self.lost.is_empty()
    }
}

#[derive(Default)]
pub(super) struct Sender {
    /// A queue keeps its index for life.
    queues: Vec<Queue>,
    open: OpenMessages,
    /// The queue whose turn is next.
    turn: usize,
    /// No message expires before this.
    first_expiry: Option<Time>,
}

impl Sender {
    pub fn push(&mut self, message: Message, resources: &mut Resources) -> Result<()> {
        let class = message.class();
        let index =
            self.queues.iter().position(|queue| queue.class == class).unwrap_or_else(|| {
                let (waiting, unsent, lost) = Default::default();
                self.queues.push(Queue { class, waiting, unsent, lost, open_count: 0, bytes: 0 });
                self.queues.len() - 1
            });
        let limit = MAX_QUEUED_BYTES_PER_MEMBER;
        if self.queues[index].bytes + message.cost() > limit {
            return Err(Error::Full { what: "the send queue to this member", limit });
        }
        resources.admit(&message)?;
        self.first_expiry = Some(self.deadline().min(message.expires));
        self.queues[index].bytes += message.cost();
        self.queues[index].waiting.push_back(message);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.bytes == 0)
    }

    pub fn has_unsent(&self) -> bool {
        self.queues.iter().any(Queue::has_unsent)
    }

    /// Whether there is enough to send for larger packets to help.
    pub fn has_bulk(&self) -> bool {
        self.queues.iter().any(|queue| queue.bytes > SMALL)
    }

    pub fn deadline(&self) -> Time {
        self.first_expiry.unwrap_or(Time::NEVER)
    }

    pub fn floor(&self) -> u64 {
        self.open.floor
    }

    /// Fills `spans` from the next queue in turn that `may_send` allows, and returns that queue.
    pub fn fill_next(
        &mut self,
        may_send: impl Fn(usize) -> bool,
        (room, boot): (usize, u64),
        spans: &mut Vec<Span>,
        resources: &mut Resources,
    ) -> Option<usize> {
        let queue = (self.turn..self.queues.len()).chain(0..self.turn).find(|&queue| {
            self.queues[queue].has_unsent()
                && may_send(queue)
                && self.fill(queue, (room, boot), spans, resources)
        })?;
        self.turn = queue + 1;
        Some(queue)
    }

    /// Chooses what one packet with `room` bytes for pieces carries to the run `boot` of the peer.
    /// Returns false if that is nothing.
    pub fn fill(
        &mut self,
        queue: usize,
        (mut room, boot): (usize, u64),
        spans: &mut Vec<Span>,
        resources: &mut Resources,
    ) -> bool {
        spans.clear();
        while let Some((mut span, is_new)) = self.next_span(queue, boot, resources) {
            let space = room.saturating_sub(PIECE_HEADER_SIZE);
            if span.bytes.len() + PIECE_HEADER_SIZE > room {
                // A span that could travel whole is not cut to fill a small gap.
                let is_cut = spans.is_empty() || space > SMALL;
                let cut = span.bytes.start + if is_cut { space / UNIT * UNIT } else { 0 };
                let rest = Span { sequence: span.sequence, bytes: cut..span.bytes.end };
                match is_new {
                    true => self.queues[queue].unsent = Some(rest),
                    false => self.queues[queue].lost.push_front(rest),
                }
                span.bytes.end = cut;
                spans.extend((!span.bytes.is_empty()).then_some(span));
                break;
            }
            if is_new && let Some(open) = self.open.get_mut(span.sequence) {
                open.fully_sent = true;
            }
            room = space - span.bytes.len();
            spans.push(span);
        }
        !spans.is_empty()
    }

    /// The wire form of a span that [`Sender::fill`] has just chosen.
    pub fn piece(&self, span: &Span) -> Piece<'_> {
        let message = &self.open.get(span.sequence).expect("its message is open").message;
        Piece {
            sequence: span.sequence,
            layer: message.layer.0,
            total: message.data.len() as u32,
            offset: span.bytes.start as u32,
            bytes: &message.data[span.bytes.clone()],
        }
    }

    /// Puts a span that is in flight at the head of its queue, and returns that queue. `None` if
    /// the span is no longer needed.
    pub fn repeat(&mut self, span: &Span) -> Option<usize> {
        let queue = self.open.wanting(span)?.queue;
        self.queues[queue].lost.push_front(span.clone());
        Some(queue)
    }

    pub fn handle_delivery(&mut self, delivery: Delivery, span: &Span, resources: &mut Resources) {
        let Some(open) = self.open.get_mut(span.sequence) else { return };
        if delivery == Delivery::Lost {
            resources.pieces_lost += 1;
            return self.queues[open.queue].lost.push_back(span.clone());
        }
        open.acked.add(&span.bytes);
        if open.acked.is_complete(open.message.data.len()) {
            resources.settle(&self.close(span.sequence).message, Outcome::Delivered);
        }
    }

    pub fn cancel(&mut self, id: MessageId, resources: &mut Resources) -> Option<Outcome> {
        let open = self.open.iter().find(|(_, open)| open.message.id == id);
        let (outcome, message) = match open.map(|(sequence, _)| sequence) {
            Some(sequence) => {
                let open = self.close(sequence);
                (open.outcome_if_abandoned(), open.message)
            }
            None => self.queues.iter_mut().find_map(|queue| {
                let index = queue.waiting.binary_search_by_key(&id, |message| message.id).ok()?;
                let message = queue.waiting.remove(index)?;
                queue.bytes -= message.cost();
                Some((Outcome::NotDelivered, message))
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
                    queue.bytes -= message.cost();
                    resources.settle(message, Outcome::NotDelivered);
                }
                message.expires > now
            });
        }
        let waiting = self.queues.iter().flat_map(|queue| &queue.waiting);
        let all = waiting.chain(self.open.iter().map(|(_, open)| &open.message));
        self.first_expiry = all.map(|message| message.expires).min();
    }

    /// Gives up the chosen messages among those that have begun to leave.
    pub fn abandon(&mut self, chosen: impl Fn(&Message) -> bool, resources: &mut Resources) {
        let open = self.open.iter().filter(|(_, open)| chosen(&open.message));
        for sequence in open.map(|(sequence, _)| sequence).collect::<Vec<_>>() {
            let open = self.close(sequence);
            resources.settle(&open.message, open.outcome_if_abandoned());
        }
        for queue in &mut self.queues {
            queue.lost.retain(|span| self.open.get(span.sequence).is_some());
        }
    }

    fn close(&mut self, sequence: u64) -> Open {
        let open = self.open.remove(sequence);
        self.queues[open.queue].open_count -= 1;
        self.queues[open.queue].bytes -= open.message.cost();
        open
    }

    /// A queue's most urgent span, and whether it leaves for the first time.
    fn next_span(
        &mut self,
        index: usize,
        boot: u64,
        resources: &mut Resources,
    ) -> Option<(Span, bool)> {
        let queue = &mut self.queues[index];
        let is_wanted = |span: &Span| self.open.wanting(span).is_some();
        if let Some(span) = std::iter::from_fn(|| queue.lost.pop_front()).find(is_wanted) {
            return Some((span, false));
        }
        if let Some(span) = queue.unsent.take().filter(is_wanted) {
            return Some((span, true));
        }
        let reserved = if queue.open_count == 0 { 0 } else { RESERVED_SEQUENCES };
        if self.open.slots.len() as u64 + reserved >= SEQUENCE_WINDOW {
            return None;
        }
        loop {
            let message = queue.waiting.pop_front()?;
            if message.to.boot.is_some_and(|wanted| wanted != boot) {
                queue.bytes -= message.cost();
                resources.settle(&message, Outcome::NotDelivered);
                continue;
            }
            queue.open_count += 1;
            let bytes = 0..message.data.len();
            let open =
                Open { message, queue: index, acked: Coverage::default(), fully_sent: false };
            return Some((Span { sequence: self.open.push(open), bytes }, true));
        }
    }
}
