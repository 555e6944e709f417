//! The bytes after the body map, which Tarantool ignores and native members read.

use super::Malformed;

/// A byte that starts no MessagePack value, then the trailer's version.
const MAGIC: [u8; 2] = [0xc1, 1];

const HAS_CLUSTER: u8 = 1;
const HAS_TARGET: u8 = 2;
const HAS_STAMP: u8 = 4;
const HAS_OFFER: u8 = 8;
const HAS_MAC: u8 = 16;

pub(crate) const CHECKSUM_SIZE: usize = 4;
pub(crate) const MAC_SIZE: usize = 16;
/// A trailer with every field and an empty message.
pub(crate) const MAX_OVERHEAD: usize = MAGIC.len() + 2 + 8 + 8 + 4 + 8 + 8 + MAC_SIZE;

/// Which layer a trailer's message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channel(pub u8);

impl Channel {
    pub const SESSION: Channel = Channel(0);
    pub const SWIM: Channel = Channel(1);
    pub const LINK: Channel = Channel(2);
    pub const CALLS: Channel = Channel(3);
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
    pub stamp: Option<u64>,
    /// The stamp that the sender accepts next.
    pub offer: Option<u64>,
    pub has_mac: bool,
    pub channel: Channel,
    pub message: &'a [u8],
}

impl<'a> Trailer<'a> {
    /// Reads what follows a body, and returns the closing tag too. Bytes that are not a trailer of
    /// this version give `None`, so their sender counts as stock.
    pub fn read(bytes: &'a [u8]) -> Result<Option<(Trailer<'a>, &'a [u8])>, Malformed> {
        let Some(mut rest) = bytes.strip_prefix(&MAGIC) else { return Ok(None) };
        let [flags, channel] = take(&mut rest)?;
        if flags >= HAS_MAC << 1 {
            return Err(Malformed::UnknownKey);
        }
        let boot = u64::from_be_bytes(take(&mut rest)?);
        let cluster = take_if(flags & HAS_CLUSTER, &mut rest)?.map(u64::from_be_bytes);
        let target = take_if(flags & HAS_TARGET, &mut rest)?.map(u32::from_be_bytes);
        let stamp = take_if(flags & HAS_STAMP, &mut rest)?.map(u64::from_be_bytes);
        let offer = take_if(flags & HAS_OFFER, &mut rest)?.map(u64::from_be_bytes);
        let has_mac = flags & HAS_MAC != 0;
        let tag_size = if has_mac { MAC_SIZE } else { CHECKSUM_SIZE };
        let (message, tag) =
            rest.split_at(rest.len().checked_sub(tag_size).ok_or(Malformed::Truncated)?);
        let channel = Channel(channel);
        Ok(Some((Trailer { boot, cluster, target, stamp, offer, has_mac, channel, message }, tag)))
    }

    /// Appends everything up to the closing tag.
    pub fn write(&self, out: &mut Vec<u8>) {
        let flags_at = out.len() + MAGIC.len();
        out.extend(MAGIC);
        out.extend([if self.has_mac { HAS_MAC } else { 0 }, self.channel.0]);
        out.extend(self.boot.to_be_bytes());
        let mut optional = |flag: u8, field: Option<&[u8]>| {
            if let Some(bytes) = field {
                out[flags_at] |= flag;
                out.extend_from_slice(bytes);
            }
        };
        optional(HAS_CLUSTER, self.cluster.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_TARGET, self.target.map(u32::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_STAMP, self.stamp.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        optional(HAS_OFFER, self.offer.map(u64::to_be_bytes).as_ref().map(|b| &b[..]));
        out.extend_from_slice(self.message);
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
