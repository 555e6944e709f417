//! The messages of the calls layer. `docs/wire.md` describes them.

use serde::{Deserialize, Serialize};

use crate::base::text::check_text;
use crate::limits::{MAX_DATA, MAX_SERVICE_NAME};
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
    /// A `Call` for the handler that `service` names. It is a kind of its own, so that a reader that
    /// knows no services drops it, and never takes it for an unnamed call.
    ServiceCall,
}

const KINDS: [Kind; 7] = {
    use Kind::*;
    [Call, Reply, Failed, NoHandler, Busy, Check, ServiceCall]
};

/// The first protocol revision that has [`Kind::ServiceCall`].
pub(super) const SERVICES_REVISION: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Frame<'a> {
    pub kind: Kind,
    /// The caller's id for the request.
    pub id: u64,
    pub number: u64,
    pub data: &'a [u8],
    /// Empty, and not sent, except in a `ServiceCall`.
    pub service: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Encoded<'a>(u8, u64, u64, #[serde(with = "serde_bytes")] &'a [u8]);

#[derive(Serialize, Deserialize)]
struct EncodedServiceCall<'a>(u8, u64, u64, #[serde(with = "serde_bytes")] &'a [u8], &'a str);

impl<'a> Frame<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Frame<'a>> {
        let Encoded(kind, id, number, data) = codec::decode(bytes)?;
        let kind = *KINDS.get(usize::from(kind))?;
        let service = match kind {
            Kind::ServiceCall => codec::decode::<EncodedServiceCall>(bytes)?.4,
            _ => "",
        };
        (data.len() <= MAX_DATA).then_some(Frame { kind, id, number, data, service })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.data.len() + self.service.len() + 32);
        let &Frame { kind, id, number, data, service } = self;
        match kind {
            Kind::ServiceCall => {
                codec::append(&mut out, &EncodedServiceCall(kind as u8, id, number, data, service));
            }
            _ => codec::append(&mut out, &Encoded(kind as u8, id, number, data)),
        }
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

pub(crate) fn check_service_name(name: &str) -> Result<()> {
    check_text("a service's name", name, 1..=MAX_SERVICE_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_to_a_service_has_a_fifth_field() {
        let call = Frame { kind: Kind::Call, id: 1, number: 2, data: b"x", service: "" };
        let named = Frame { kind: Kind::ServiceCall, service: "s", ..call };
        let expected: [&[u8]; 2] =
            [b"\x94\x00\x01\x02\xc4\x01x", b"\x95\x06\x01\x02\xc4\x01x\xa1s"];
        for (frame, bytes) in [call, named].into_iter().zip(expected) {
            assert_eq!(frame.encode(), bytes);
            assert_eq!(Frame::decode(bytes), Some(frame));
        }
    }
}
