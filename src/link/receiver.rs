//! The receiving half of a connection: reassembly, duplicates and acknowledgements.
//!
//! A packet is acknowledged only if all its pieces were kept, and a kept piece is dropped only when
//! the sender gives up or the connection ends. So a fully acknowledged message was delivered.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::coverage::Coverage;
use super::message::{LinkEvent, SEQUENCE_WINDOW, SMALL, cost};
use super::packet::{Ack, Kind, Packet, Piece};
use super::resources::Resources;
use crate::Time;
use crate::base::member::Peer;
use crate::wire::trailer::Layer;

/// How long an acknowledgement waits for a reply to piggyback on.
pub(super) const ACK_DELAY: Duration = Duration::from_millis(5);
/// This many packets are acknowledged without delay.
const ACK_EVERY: usize = 8;
/// Half of what an [`Ack`] covers, so that one lost acknowledgement loses nothing.
const MAX_UNACKED: usize = Ack::SPAN as usize / 2;
/// The most bytes in one peer's partial messages.
pub(super) const MAX_PARTIAL_PER_PEER: usize = 1 << 20;
/// So much of that is kept for small messages.
const RESERVED_FOR_SMALL: usize = 64 << 10;
/// The most bytes in the partial messages of all peers.
pub(super) const MAX_PARTIAL: usize = 64 << 20;

struct Partial {
    layer: u8,
    total: usize,
    /// It grows as pieces come, so those that come in order are written only once.
    data: Vec<u8>,
    received: Coverage,
}

impl Partial {
    fn add(&mut self, piece: &Piece) {
        let range = piece.range();
        if range.start == self.data.len() {
            self.data.extend_from_slice(piece.bytes);
        } else {
            self.data.resize(self.data.len().max(range.end), 0);
            self.data[range.clone()].copy_from_slice(piece.bytes);
        }
        self.received.add(&range);
    }
}

#[derive(Default)]
pub(super) struct Receiver {
    /// Messages below this were delivered or abandoned.
    floor: u64,
    /// Whether each from the floor on was delivered.
    delivered: VecDeque<bool>,
    partial: BTreeMap<u64, Partial>,
    partial_bytes: usize,
    ack: Ack,
    unacked: usize,
    ack_at: Option<Time>,
}

impl Receiver {
    /// Returns false if a piece was refused; its sender will try again.
    pub fn receive(
        &mut self,
        now: Time,
        from: Peer,
        packet: &Packet,
        resources: &mut Resources,
    ) -> bool {
        self.raise_floor(packet.floor, resources);
        if packet.pieces.is_empty() {
            return true;
        }
        // The pieces after a refused one may complete the messages that take up the room.
        if packet.pieces.iter().filter(|piece| !self.keep(from, piece, resources)).count() > 0 {
            return false;
        }
        let in_order = packet.number.wrapping_sub(self.ack.largest) == 1;
        self.ack.insert(packet.number);
        self.unacked += 1;
        let may_wait = in_order && self.unacked < ACK_EVERY && packet.kind != Kind::Urgent;
        self.ack_by(if may_wait { now + ACK_DELAY } else { now });
        true
    }

    pub fn ack_by(&mut self, time: Time) {
        self.ack_at = Some(self.deadline().min(time));
    }

    pub fn deadline(&self) -> Time {
        self.ack_at.unwrap_or(Time::NEVER)
    }

    /// True when more packets would push unacknowledged ones out of what an [`Ack`] can tell.
    pub fn must_ack(&self) -> bool {
        self.unacked >= MAX_UNACKED
    }

    /// The acknowledgement for a packet that is about to leave.
    pub fn take_ack(&mut self) -> Ack {
        (self.unacked, self.ack_at) = (0, None);
        self.ack
    }

    pub fn clear(&mut self, resources: &mut Resources) {
        resources.partial_bytes -= std::mem::take(self).partial_bytes;
    }

    fn raise_floor(&mut self, floor: u64, resources: &mut Resources) {
        let rise = floor.saturating_sub(self.floor);
        self.floor += rise;
        self.delivered.drain(..rise.min(self.delivered.len() as u64) as usize);
        while let Some(&sequence) = self.partial.keys().next().filter(|&&first| first < floor) {
            self.remove_partial(sequence, resources);
        }
    }

    fn keep(&mut self, from: Peer, piece: &Piece, resources: &mut Resources) -> bool {
        let (sequence, total) = (piece.sequence, piece.total as usize);
        let Some(ahead) = sequence.checked_sub(self.floor) else { return true };
        if ahead >= SEQUENCE_WINDOW {
            return false;
        }
        let index = ahead as usize;
        if self.delivered.get(index) == Some(&true) {
            return true;
        }
        let whole = if piece.bytes.len() == total {
            self.remove_partial(sequence, resources);
            Some(piece.bytes.to_vec())
        } else {
            let Some(partial) = self.partial_for(piece, resources) else { return false };
            partial.add(piece);
            partial
                .received
                .is_complete(total)
                .then(|| self.remove_partial(sequence, resources))
                .flatten()
        };
        if let Some(data) = whole {
            self.delivered.resize(self.delivered.len().max(index + 1), false);
            self.delivered[index] = true;
            resources.push(LinkEvent::Received { from, layer: Layer(piece.layer), data });
        }
        true
    }

    /// `None` if there is no room, or if the piece contradicts earlier ones.
    fn partial_for(&mut self, piece: &Piece, resources: &mut Resources) -> Option<&mut Partial> {
        let (total, layer) = (piece.total as usize, piece.layer);
        if !self.partial.contains_key(&piece.sequence) {
            let cost = cost(total);
            let reserved = if total > SMALL { RESERVED_FOR_SMALL } else { 0 };
            if self.partial_bytes + cost + reserved > MAX_PARTIAL_PER_PEER
                || resources.partial_bytes + cost > MAX_PARTIAL
            {
                return None;
            }
            self.partial_bytes += cost;
            resources.partial_bytes += cost;
        }
        let new = || Partial {
            layer,
            total,
            data: Vec::with_capacity(total),
            received: Coverage::default(),
        };
        let partial = self.partial.entry(piece.sequence).or_insert_with(new);
        (partial.total == total && partial.layer == layer).then_some(partial)
    }

    fn remove_partial(&mut self, sequence: u64, resources: &mut Resources) -> Option<Vec<u8>> {
        let Partial { total, data, .. } = self.partial.remove(&sequence)?;
        self.partial_bytes -= cost(total);
        resources.partial_bytes -= cost(total);
        Some(data)
    }
}
