//! Messages on the wire. Those for one peer travel together, so a thousand rings that change their
//! views at once send a few long packets.
//!
//! A packet is a version byte, then MessagePack values: the election's name, the sender's group and
//! run, and the messages.

use super::message::Message;
use crate::base::member::Peer;
use crate::election::{Election, GroupId};
use crate::limits::MAX_CARGO;
use crate::wire::codec;

const VERSION: u8 = 3;
/// Holds the largest message: a token with full cargo and a token request from every member.
pub(crate) const MAX_PACKET: usize = MAX_CARGO + 15 * 1024;

pub(crate) struct Packet {
    pub election: String,
    pub group: Option<GroupId>,
    pub run: u64,
    pub messages: Vec<Message>,
}

/// Empties the outbox into packets, keeping the order of each peer's messages.
pub(crate) fn pack(
    election: &Election,
    run: u64,
    outbox: &mut Vec<(Peer, Message)>,
    mut send: impl FnMut(Peer, Vec<u8>),
) {
    outbox.sort_by_key(|(to, _)| *to);
    for batch in outbox.chunk_by(|a, b| a.0 == b.0) {
        let mut bytes = Vec::with_capacity(256);
        bytes.push(VERSION);
        codec::append(&mut bytes, &(&election.options().name, election.group(), run));
        let header = bytes.len();
        for (to, message) in batch {
            let full = bytes.len();
            codec::append(&mut bytes, message);
            if bytes.len() > MAX_PACKET && full > header {
                send(*to, bytes[..full].to_vec());
                bytes.drain(header..full);
            }
        }
        send(batch[0].0, bytes);
    }
    outbox.clear();
}

pub(crate) fn unpack(bytes: &[u8]) -> Option<Packet> {
    let mut rest = bytes.strip_prefix(&[VERSION])?;
    let (election, group, run) = codec::take(&mut rest)?;
    Some(Packet { election, group, run, messages: codec::decode_batch(rest)? })
}
