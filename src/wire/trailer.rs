//! The bytes after the body map, which Tarantool ignores and native members read.
//!
//! It is a fixed header, a layer's message, a footer and a tag. Revision 1 has no footer, and reads
//! each message without looking past its end. So whatever the trailer gains goes into the footer.

use super::{Malformed, codec};

/// The protocol revision that this release speaks.
pub(crate) const REVISION: u8 = 3;
/// The revision of a trailer without a footer.
pub(crate) const FIRST_REVISION: u8 = 1;

/// Starts no MessagePack value, so it marks the end of the body and that of the message.
const SEPARATOR: u8 = 0xc1;
const MAGIC: [u8; 2] = [SEPARATOR, 1];

const HAS_CLUSTER: u8 = 1;
const HAS_TARGET: u8 = 2;
const HAS_COUNTER: u8 = 4;
const HAS_CHALLENGE: u8 = 8;
const HAS_MAC: u8 = 16;

pub(crate) const CHECKSUM_SIZE: usize = 4;
pub(crate) const MAC_SIZE: usize = 16;
const MAX_HEADER_SIZE: usize = MAGIC.len() + 2 + 8 + 8 + 4 + 8 + 8;
/// The separator and the revision.
const MIN_FOOTER_SIZE: usize = 2;
/// A trailer with every field of the header, an empty message and no options.
pub(crate) const MAX_OVERHEAD: usize = MAX_HEADER_SIZE + MIN_FOOTER_SIZE + MAC_SIZE;

/// Which layer a trailer's message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layer(pub u8);

impl Layer {
    pub const HANDSHAKE: Layer = Layer(0);
    pub const SWIM: Layer = Layer(1);
    pub const LINK: Layer = Layer(2);
    pub const CALLS: Layer = Layer(3);
    /// The handshake between a client and a member.
    pub const PATH: Layer = Layer(16);
    /// A client's copy of the member table.
    pub const TABLE: Layer = Layer(17);
}

/// A trailer without the checksum or MAC that closes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trailer<'a> {
    pub boot: u64,
    /// The hash of the sender's cluster name.
    pub cluster: Option<u64>,
    /// The hash of the UUID that the packet is meant for.
    pub target: Option<u32>,
    /// A number that the receiver accepts once.
    pub counter: Option<u64>,
    /// The counter that the sender accepts next.
    pub challenge: Option<u64>,
    pub has_mac: bool,
    pub layer: Layer,
    /// Whole MessagePack values, on every layer.
    pub message: &'a [u8],
    /// The protocol revision that the sender speaks.
    pub revision: u8,
    pub options: Options<'a>,
}

/// A trailer's optional fields: each a kind, a length and that many bytes. An empty one is a flag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Options<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<(u8, &'a [u8])> {
        let (&[kind, len], mut rest) = self.0.split_first_chunk()?;
        let value = rest.split_off(..usize::from(len))?;
        self.0 = rest;
        Some((kind, value))
    }
}

impl<'a> Trailer<'a> {
    /// Reads what follows a body, and returns the closing tag too. Bytes that are not a trailer
    /// give `None`, so their sender counts as stock. Unknown flags are ignored.
    pub fn read(bytes: &'a [u8]) -> Result<Option<(Trailer<'a>, &'a [u8])>, Malformed> {
        let Some(mut rest) = bytes.strip_prefix(&MAGIC) else { return Ok(None) };
        let [flags, layer] = take(&mut rest)?;
        let boot = u64::from_be_bytes(take(&mut rest)?);
        let cluster = take_if(flags & HAS_CLUSTER, &mut rest)?.map(u64::from_be_bytes);
        let target = take_if(flags & HAS_TARGET, &mut rest)?.map(u32::from_be_bytes);
        let counter = take_if(flags & HAS_COUNTER, &mut rest)?.map(u64::from_be_bytes);
        let challenge = take_if(flags & HAS_CHALLENGE, &mut rest)?.map(u64::from_be_bytes);
        let has_mac = flags & HAS_MAC != 0;
        let tag_size = if has_mac { MAC_SIZE } else { CHECKSUM_SIZE };
        let (rest, tag) =
            rest.split_at(rest.len().checked_sub(tag_size).ok_or(Malformed::Truncated)?);
        let (message, revision, options) = split_footer(rest);
        let layer = Layer(layer);
        let trailer = Trailer {
            boot,
            cluster,
            target,
            counter,
            challenge,
            has_mac,
            layer,
            message,
            revision,
            options,
        };
        Ok(Some((trailer, tag)))
    }

    /// Appends everything up to the closing tag. `rest` may append more of the message.
    pub fn write(&self, out: &mut Vec<u8>, rest: impl FnOnce(&mut Vec<u8>)) {
        let flags_at = out.len() + MAGIC.len();
        out.extend(MAGIC);
        out.extend([if self.has_mac { HAS_MAC } else { 0 }, self.layer.0]);
        out.extend(self.boot.to_be_bytes());
        let mut optional = |flag: u8, field: Option<&[u8]>| {
            if let Some(bytes) = field {
                out[flags_at] |= flag;
                out.extend_from_slice(bytes);
            }
        };
        optional(HAS_CLUSTER, self.cluster.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_TARGET, self.target.map(u32::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_COUNTER, self.counter.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_CHALLENGE, self.challenge.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        out.extend_from_slice(self.message);
        rest(out);
        if self.revision > FIRST_REVISION {
            out.extend([SEPARATOR, self.revision]);
            out.extend_from_slice(self.options.0);
        }
    }
}

/// The message, the revision and the options. A message can hold the separator's byte inside a
/// value, so its values are skipped one by one.
fn split_footer(bytes: &[u8]) -> (&[u8], u8, Options<'_>) {
    let mut rest = bytes;
    loop {
        if let [SEPARATOR, revision, options @ ..] = rest {
            return (&bytes[..bytes.len() - rest.len()], *revision, Options(options));
        }
        match codec::skip(rest) {
            Some(after) => rest = after,
            None => return (bytes, FIRST_REVISION, Options::default()),
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Malformed::Truncated)?;
    *bytes = rest;
    Ok(*field)
}

fn take_if<const N: usize>(flag: u8, bytes: &mut &[u8]) -> Result<Option<[u8; N]>, Malformed> {
    (flag != 0).then(|| take(bytes)).transpose()
}
