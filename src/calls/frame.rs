//! The messages of the calls channel. `docs/wire.md` describes them.

use serde::{Deserialize, Serialize};

use crate::limits::MAX_DATA;
use crate::wire::codec;
use crate::{Error, Result};

/// A handler's error is cut to this many bytes.
pub(super) const MAX_ERROR_TEXT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `number` is the caller's timeout in milliseconds.
    Call,
    /// `number` is the count of hops that the call took.
    Reply,
    /// `data` is the handler's error.
    Failed,
    NoHandler,
    Busy,
    /// Does nothing, but tells by its outcome whether one run of a member is still there.
    Check,
}

const KINDS: [Kind; 6] =
    [Kind::Call, Kind::Reply, Kind::Failed, Kind::NoHandler, Kind::Busy, Kind::Check];

#[derive(Debug, PartialEq)]
pub(super) struct Frame<'a> {
    pub kind: Kind,
    /// The caller's id for the request.
    pub id: u64,
    pub number: u64,
    pub data: &'a [u8],
}

#[derive(Serialize, Deserialize)]
struct Encoded<'a>(u8, u64, u64, #[serde(with = "serde_bytes")] &'a [u8]);

impl<'a> Frame<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Frame<'a>> {
        let Encoded(kind, id, number, data) = codec::decode(bytes)?;
        let kind = *KINDS.get(usize::from(kind))?;
        (data.len() <= MAX_DATA).then_some(Frame { kind, id, number, data })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.data.len() + 32);
        let encoded = Encoded(self.kind as u8, self.id, self.number, self.data);
        codec::append(&mut out, &encoded);
        out
    }
}

/// Refuses data that a call or a reply cannot hold.
pub(crate) fn check_size(what: &'static str, data: &[u8]) -> Result<()> {
    match data.len() {
        ..=MAX_DATA => Ok(()),
        size => Err(Error::TooLarge { what, size, limit: MAX_DATA }),
    }
}
