//! The link's datagram. `docs/wire.md` describes it.

use std::net::SocketAddr;
use std::ops::Range;

use rmp::encode::{ByteBuf, write_array_len, write_bin, write_u32, write_uint};
use serde::Deserialize;
use uuid::Uuid;

use super::message::MAX_MESSAGE;
use crate::transport::Io;
use crate::wire::codec;

/// Messages are cut at multiples of this, which bounds the work of tracking their pieces.
pub(super) const UNIT: usize = 64;
/// No message has this sequence number, which is below every floor.
pub(super) const PADDING_SEQUENCE: u64 = 0;
/// The most that a packet without pieces takes, encoded.
pub(super) const HEADER_SIZE: usize = 1 + 1 + 4 * 9 + (1 + 2 * 9) + 3;
/// The most that a piece takes besides its bytes, encoded.
pub(super) const PIECE_HEADER_SIZE: usize = 1 + 9 + 2 + 5 + 5 + 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "u8")]
pub(super) enum Kind {
    /// Pieces, an acknowledgement or both.
    #[default]
    Data,
    /// Asks for an answer, to open a connection or to check one.
    Hello,
    /// Names the id that the sender will accept. It is never answered.
    Welcome,
    /// Data whose acknowledgement must not be delayed. Revisions before 3 do not know it.
    Urgent,
}

impl TryFrom<u8> for Kind {
    type Error = &'static str;

    fn try_from(code: u8) -> Result<Kind, Self::Error> {
        let all = [Kind::Data, Kind::Hello, Kind::Welcome, Kind::Urgent];
        all.get(usize::from(code)).copied().ok_or("unknown kind")
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(super) struct Packet<'a> {
    pub kind: Kind,
    /// The receiver's id for the connection; 0 while it is unknown.
    pub to: u64,
    /// The sender's id for the connection.
    pub from: u64,
    /// Counts packets with pieces from 1, retransmissions included; otherwise 0.
    pub number: u64,
    /// The sender is done with every message below this sequence number.
    pub floor: u64,
    pub ack: Ack,
    #[serde(borrow)]
    pub pieces: Vec<Piece<'a>>,
}

/// The latest 64 packet numbers received.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) struct Ack {
    pub largest: u64,
    /// Bit `n` stands for packet `largest - n`.
    bits: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) struct Piece<'a> {
    pub sequence: u64,
    pub layer: u8,
    /// The length of the whole message.
    pub total: u32,
    pub offset: u32,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Every piece of the result lies inside a message of a legal size and is cut at units.
    pub fn decode(bytes: &'a [u8]) -> Option<Packet<'a>> {
        let packet: Packet = codec::decode(bytes)?;
        (packet.from != 0 && packet.pieces.iter().all(Piece::is_well_cut)).then_some(packet)
    }

    /// Appends the packet, with `pieces` in place of its own.
    pub fn write<'p>(&self, out: &mut Vec<u8>, pieces: impl ExactSizeIterator<Item = Piece<'p>>) {
        let mut bytes = ByteBuf::from_vec(std::mem::take(out));
        let Ok(_) = write_array_len(&mut bytes, 7);
        for number in [self.kind as u64, self.to, self.from, self.number, self.floor] {
            let Ok(_) = write_uint(&mut bytes, number);
        }
        let Ok(_) = write_array_len(&mut bytes, 2);
        let Ok(_) = write_uint(&mut bytes, self.ack.largest);
        let Ok(_) = write_uint(&mut bytes, self.ack.bits);
        let Ok(_) = write_array_len(&mut bytes, pieces.len() as u32);
        pieces.for_each(|piece| piece.write(&mut bytes));
        *out = bytes.into_vec();
    }

    #[cfg(any(test, fuzzing))]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        self.write(out, self.pieces.iter().copied());
    }

    /// Sends a packet that has no pieces.
    pub fn send(&self, io: &mut Io, to: (Uuid, SocketAddr)) {
        io.transport.send_link_packet(io.now, to, None, |out| self.write(out, std::iter::empty()));
    }
}

impl Piece<'_> {
    /// A piece that every receiver acknowledges and drops.
    pub fn padding(bytes: &[u8]) -> Piece<'_> {
        Piece { sequence: PADDING_SEQUENCE, layer: 0, total: bytes.len() as u32, offset: 0, bytes }
    }

    fn write(&self, out: &mut ByteBuf) {
        let Ok(_) = write_array_len(out, 5);
        for number in [self.sequence, self.layer.into(), self.total.into()] {
            let Ok(_) = write_uint(out, number);
        }
        // A fixed width gives a message's packets one size, so the kernel takes them as one buffer.
        if self.bytes.len() < self.total as usize {
            let Ok(_) = write_u32(out, self.offset);
        } else {
            let Ok(_) = write_uint(out, self.offset.into());
        }
        let Ok(_) = write_bin(out, self.bytes);
    }

    pub fn range(&self) -> Range<usize> {
        self.offset as usize..(self.offset as usize).saturating_add(self.bytes.len())
    }

    fn is_well_cut(&self) -> bool {
        let (Range { start, end }, total) = (self.range(), self.total as usize);
        total <= MAX_MESSAGE
            && start.is_multiple_of(UNIT)
            && (end == total || end < total && end.is_multiple_of(UNIT))
    }
}

impl Ack {
    /// How many packet numbers it covers.
    pub const SPAN: u64 = u64::BITS as u64;

    pub fn insert(&mut self, number: u64) {
        if number > self.largest {
            self.bits = shifted(self.bits, number - self.largest);
            self.largest = number;
        }
        self.bits |= shifted(1, self.largest - number);
    }

    pub fn contains(&self, number: u64) -> bool {
        number <= self.largest && self.bits & shifted(1, self.largest - number) != 0
    }
}

fn shifted(bits: u64, by: u64) -> u64 {
    if by < Ack::SPAN { bits << by } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(packet: &Packet) -> Vec<u8> {
        let mut out = Vec::new();
        packet.encode(&mut out);
        out
    }

    #[test]
    fn the_stated_header_sizes_cover_the_largest_values() {
        let (max, bytes) = (u64::MAX, &[0; 300][..]);
        let piece = || Piece { sequence: max, layer: 255, total: !0, offset: !0, bytes };
        let ack = Ack { largest: max, bits: max };
        let pieces = (0..16).map(|_| piece()).collect();
        let packet =
            Packet { kind: Kind::Data, to: max, from: max, number: max, floor: max, ack, pieces };
        assert_eq!(encoded(&packet).len(), HEADER_SIZE + 16 * (PIECE_HEADER_SIZE + 300));
    }

    #[test]
    fn a_piece_outside_its_message_or_off_the_units_is_refused() {
        let accepts = |total: usize, offset, len| {
            let bytes = &vec![0; len][..];
            let piece = Piece { sequence: 0, layer: 3, total: total as u32, offset, bytes };
            let packet = Packet { from: 1, pieces: vec![piece], ..Packet::default() };
            Packet::decode(&encoded(&packet)).is_some()
        };
        assert!(accepts(0, 0, 0) && accepts(100, 64, 36) && accepts(MAX_MESSAGE, 64, 128));
        assert!(!accepts(100, 64, 64) && !accepts(100, 1, 99) && !accepts(100, 0, 50));
        assert!(!accepts(MAX_MESSAGE + 1, 0, 64) && !accepts(100, !63, 64));
    }

    #[test]
    fn an_ack_remembers_the_latest_64_numbers_in_any_order() {
        let mut ack = Ack::default();
        [5, 70, 7, 6, 69].into_iter().for_each(|number| ack.insert(number));
        assert_eq!((0..200).filter(|&n| ack.contains(n)).collect::<Vec<_>>(), [7, 69, 70]);
    }
}
