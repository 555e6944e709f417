//! Reads a whole packet for a person to look at. Nothing is authenticated.

use super::trailer::{Layer, Options, Trailer};
use super::{Body, Malformed, Meta};

/// The parts of a packet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dissection<'a> {
    /// Who sent this hop.
    pub meta: Meta,
    /// What Tarantool reads.
    pub body: Body<'a>,
    /// What only native members read; `None` from a stock one.
    pub extension: Option<Extension<'a>>,
}

/// What a packet's trailer says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extension<'a> {
    /// The protocol revision that the sender speaks.
    pub revision: u8,
    /// Tells one start of the sender from the next.
    pub boot: u64,
    /// The hash of the sender's cluster name, if it has one.
    pub cluster: Option<u64>,
    /// The layer that the message is for.
    pub layer: &'static str,
    /// That layer's bytes.
    pub message: &'a [u8],
    /// The optional fields, as kinds and values.
    pub options: Options<'a>,
}

impl<'a> Dissection<'a> {
    /// Reads what [`Codec::open`](crate::Codec::open) returned.
    pub fn read(plaintext: &'a [u8]) -> Result<Dissection<'a>, Malformed> {
        let (meta, content) = Meta::read(plaintext)?;
        let (body, rest) = Body::read(content)?;
        let extension = Trailer::read(rest)?.map(|(trailer, _)| Extension {
            revision: trailer.revision,
            boot: trailer.boot,
            cluster: trailer.cluster,
            layer: name_of(trailer.layer),
            message: trailer.message,
            options: trailer.options,
        });
        Ok(Dissection { meta, body, extension })
    }
}

fn name_of(layer: Layer) -> &'static str {
    match layer {
        Layer::HANDSHAKE => "handshake",
        Layer::SWIM => "swim",
        Layer::LINK => "link",
        _ => "unknown",
    }
}
