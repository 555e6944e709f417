//! The messages that membership sends in a trailer. `docs/wire.md` specifies the encoding.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

use crate::Incarnation;
use crate::base::address;

/// The room kept for a message in a packet of records.
pub(crate) const MESSAGE_RESERVE: usize = 22;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Message {
    /// On a ping or ack: the sender's digest and, in answer to a different one, a cookie to pull with.
    #[serde(rename = "d")]
    Digest(u64, Option<u32>),
    /// On a ping to a lost member, which nobody else may answer.
    #[serde(rename = "s")]
    Reconnect,
    /// The records are fresh. Bit `i` says that record `i` is about a native member.
    #[serde(rename = "n")]
    Updates(u64),
    #[serde(rename = "p")]
    Pull(PullRequest),
    /// The records answer a pull. The last page says where to go on; slot 0 means nowhere.
    #[serde(rename = "g")]
    Page { natives: u64, next: Option<u32> },
    /// Asks whether a member's port is closed.
    #[serde(rename = "a")]
    ConfirmRequest(Uuid, Incarnation),
    /// It is, or another member answers there.
    #[serde(rename = "r")]
    PortUnreachable(Uuid, Incarnation),
    /// The sender cannot tell, because that member's host is unreachable.
    #[serde(rename = "u")]
    HostUnreachable(Uuid, Incarnation),
    /// Answers a ping that named another member: the sender has that address now.
    #[serde(rename = "m")]
    Misdirected,
    /// To another holder of the sender's UUID: the sender has held it for so many milliseconds.
    #[serde(rename = "t")]
    ConflictRequest(u64),
    /// The answer: whether the sender keeps the UUID.
    #[serde(rename = "v")]
    ConflictResponse(bool),
    /// Over IPv4: an IPv6 member, through which a dual-stack receiver can find the others.
    #[serde(rename = "6")]
    Ipv6Member(Uuid, #[serde(with = "address::encoding")] SocketAddr),
}

/// Asks for the members from slot `from` on whose bucket hashes differ from these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PullRequest {
    pub cookie: u32,
    pub from: u32,
    pub buckets: ByteBuf,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::codec::encode;

    #[test]
    fn the_messages_that_go_with_records_fit_their_room() {
        let page = Message::Page { natives: u64::MAX, next: Some(u32::MAX) };
        for message in [Message::Digest(u64::MAX, Some(u32::MAX)), Message::Updates(u64::MAX), page]
        {
            assert!(encode(&message).len() <= MESSAGE_RESERVE, "{message:?}");
        }
    }

    #[test]
    fn messages_encode_as_specified() {
        assert_eq!(hex::encode(encode(&Message::Digest(1, None))), "81a1649201c0");
        assert_eq!(hex::encode(encode(&Message::Reconnect)), "a173");
        assert_eq!(hex::encode(encode(&Message::Updates(5))), "81a16e05");
    }
}
