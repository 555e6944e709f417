//! What the swim layer says in a trailer. `docs/wire.md` specifies the encoding.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use crate::Incarnation;

/// The most that a note beside records takes.
pub(crate) const NOTE_ROOM: usize = 24;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Note {
    /// On a ping or ack: the sender's digest and, in answer to a different one, a cookie to pull with.
    #[serde(rename = "d")]
    Digest(u64, Option<u32>),
    /// On a ping to a lost member, which nobody else may answer.
    #[serde(rename = "s")]
    Seek,
    /// The records are fresh. Bit `i` says that record `i` is about a native member.
    #[serde(rename = "n")]
    News(u64),
    /// Asks for the members from slot `from` on whose bucket hashes differ from these.
    #[serde(rename = "p")]
    Pull { cookie: u32, from: u32, buckets: ByteBuf },
    /// The records answer a pull. The last page says where to go on; slot 0 means nowhere.
    #[serde(rename = "g")]
    Page { natives: u64, next: Option<u32> },
    /// Asks whether a member's port is closed.
    #[serde(rename = "a")]
    Ask(Uuid, Incarnation),
    /// It is, or another member answers there.
    #[serde(rename = "r")]
    Refused(Uuid, Incarnation),
    /// The sender cannot tell, because that member's host is unreachable.
    #[serde(rename = "u")]
    HostUnreachable(Uuid, Incarnation),
    /// Answers a ping that named another member: the sender has that address now.
    #[serde(rename = "m")]
    Misdirected,
    /// To another holder of the sender's UUID: the sender has held it for so many milliseconds.
    #[serde(rename = "t")]
    Rival(u64),
    /// The answer: whether the sender keeps the UUID.
    #[serde(rename = "v")]
    Verdict(bool),
}

impl Note {
    /// A note of a later release reads as none.
    pub fn read(bytes: &[u8]) -> Option<Note> {
        crate::wire::codec::decode(bytes)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        crate::wire::codec::encode(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notes_that_go_with_records_fit_their_room() {
        let page = Note::Page { natives: u64::MAX, next: Some(u32::MAX) };
        for note in [Note::Digest(u64::MAX, Some(u32::MAX)), Note::News(u64::MAX), page] {
            assert!(note.to_bytes().len() <= NOTE_ROOM, "{note:?}");
        }
    }

    #[test]
    fn notes_encode_as_specified() {
        assert_eq!(hex::encode(Note::Digest(1, None).to_bytes()), "81a1649201c0");
        assert_eq!(hex::encode(Note::Seek.to_bytes()), "a173");
        assert_eq!(hex::encode(Note::News(5).to_bytes()), "81a16e05");
    }
}
