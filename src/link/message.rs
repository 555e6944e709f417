//! What the link carries, and what it reports to the layers above.

use std::net::SocketAddr;

use uuid::Uuid;

use crate::Time;
use crate::base::member::Peer;
use crate::limits::MAX_DATA;
use crate::wire::trailer::Layer;

/// The longest message: an entry of the log with a put, which has the value twice, and headers.
pub(crate) const MAX_MESSAGE: usize = 2 * MAX_DATA + (16 << 10);
/// How far sequence numbers may run ahead of the oldest unsettled message.
pub(super) const SEQUENCE_WINDOW: u64 = 4096;
/// The longest message that counts as small.
pub(super) const SMALL: usize = 4096;

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub uuid: Uuid,
    pub addr: SocketAddr,
    /// The only run of the member that may receive it; `None` for whichever answers.
    pub boot: Option<u64>,
}

impl From<Peer> for Target {
    fn from(peer: Peer) -> Target {
        Target { uuid: peer.uuid, addr: peer.addr, boot: Some(peer.boot) }
    }
}

impl From<(Uuid, SocketAddr)> for Target {
    fn from((uuid, addr): (Uuid, SocketAddr)) -> Target {
        Target { uuid, addr, boot: None }
    }
}

/// Names a message among those that this link has sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MessageId(pub(super) u64);

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// The target's link handed it to its layer.
    Delivered,
    /// It has not arrived and never will.
    NotDelivered,
    /// It may have arrived, or may still arrive.
    Unknown,
}

/// News for one layer.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LinkEvent {
    Received { from: Peer, layer: Layer, data: Vec<u8> },
    Settled { to: Uuid, layer: Layer, id: MessageId, outcome: Outcome },
}

/// Each class has its own queue and budget, so that a flood of calls cannot keep out a vote, nor
/// large replies a refusal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class {
    layer: Layer,
    is_small: bool,
}

/// What a message counts for in a budget, with its bookkeeping.
pub(super) const fn cost(len: usize) -> usize {
    len + 256
}

pub(super) struct Message {
    pub id: MessageId,
    pub to: Target,
    pub layer: Layer,
    pub data: Vec<u8>,
    pub expires: Time,
}

impl Message {
    pub fn class(&self) -> Class {
        Class { layer: self.layer, is_small: self.data.len() <= SMALL }
    }

    pub fn cost(&self) -> usize {
        cost(self.data.len())
    }
}
