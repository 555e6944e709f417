//! Messages on the wire: the election's name, the sender's group and one message, in MessagePack.

use serde::{Deserialize, Serialize};

use super::operation::{Operation, Outcome};
use crate::channel::{Fetch, FetchId, FetchMessage, Fetched};
use crate::election::{Election, GroupId};
use crate::map::{ReadBatch, Replies};
use crate::proposal::{Request, Response};
use crate::wire::codec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Request(Request<Operation>),
    Response(Response<Outcome>),
    Read(ReadBatch),
    Replies(Replies),
    Fetch(Fetch),
    Fetched(FetchId, Fetched),
}

impl From<FetchMessage> for Message {
    fn from(message: FetchMessage) -> Message {
        match message {
            FetchMessage::Fetch(fetch) => Message::Fetch(fetch),
            FetchMessage::Fetched(id, fetched) => Message::Fetched(id, fetched),
        }
    }
}

impl Message {
    pub fn encode(&self, election: &Election) -> Vec<u8> {
        codec::encode(&(&election.options().name, election.group(), self))
    }

    pub fn decode(bytes: &[u8]) -> Option<(&str, Option<GroupId>, Message)> {
        codec::decode(bytes)
    }

    /// The nonce of the question that it answers, if the answer can be long.
    pub fn answered(&self) -> Option<u64> {
        match self {
            Message::Replies(replies) => Some(replies.nonce),
            Message::Fetched(id, Fetched::Page { .. }) => Some(id.nonce),
            _ => None,
        }
    }
}
