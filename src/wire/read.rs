//! Parses the two stock maps, accepting exactly the MessagePack forms that Tarantool accepts, and
//! IPv6 addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rmp::Marker;
use uuid::Uuid;

use super::{Body, Meta, Probe, Record, Route, key};
use crate::limits::MAX_PAYLOAD;
use crate::{Incarnation, Status};

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message is the description")]
pub enum Malformed {
    #[error("it is cut short")]
    Truncated,
    #[error("a value has the wrong type")]
    WrongType,
    #[error("a value is out of range")]
    OutOfRange,
    #[error("a map has an unknown key")]
    UnknownKey,
    #[error("a mandatory field is missing")]
    MissingField,
}

type Result<T> = std::result::Result<T, Malformed>;

/// A record with nothing but a UUID and a short address takes this much.
const MIN_RECORD_SIZE: usize = 24;
/// What a missing IP counts as.
const NO_IP: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

impl Meta {
    /// Reads the meta map and returns the bytes after it.
    pub fn read(plaintext: &[u8]) -> Result<(Meta, &[u8])> {
        let mut reader = Reader(plaintext);
        let (mut version, mut ip, mut port, mut route) = (0, NO_IP, 0, None);
        for _ in 0..reader.map_len()? {
            match reader.uint()? {
                key::meta::VERSION => version = narrow(reader.uint()?)?,
                key::meta::IP => ip = reader.ip()?,
                key::meta::PORT => port = reader.uint()?,
                key::meta::ROUTE => route = Some(reader.route()?),
                _ => return Err(Malformed::UnknownKey),
            }
        }
        if version == 0 {
            return Err(Malformed::MissingField);
        }
        Ok((Meta { version, source: address(ip, port)?, route }, reader.0))
    }
}

impl<'a> Body<'a> {
    /// Reads the body map and returns the bytes after it.
    pub fn read(bytes: &'a [u8]) -> Result<(Body<'a>, &'a [u8])> {
        let mut reader = Reader(bytes);
        let sections = reader.map_len()?.checked_sub(1).ok_or(Malformed::MissingField)?;
        if reader.uint()? != key::body::SOURCE {
            return Err(Malformed::MissingField);
        }
        let source = Some(reader.uuid()?).filter(|id| !id.is_nil()).ok_or(Malformed::OutOfRange)?;
        let mut body = Body { source, probe: None, records: Vec::new(), quit: None };
        for _ in 0..sections {
            match reader.uint()? {
                key::body::PROBE => {
                    let [kind @ (0 | 1), generation, version] = reader.numbered()? else {
                        return Err(Malformed::OutOfRange);
                    };
                    let incarnation = Incarnation { generation, version };
                    body.probe = Some(Probe { is_ack: kind == 1, incarnation });
                }
                key::body::DISSEMINATION => reader.records(false, &mut body.records)?,
                key::body::ANTI_ENTROPY => reader.records(true, &mut body.records)?,
                key::body::QUIT => {
                    let [generation, version] = reader.numbered()?;
                    body.quit = Some(Incarnation { generation, version });
                }
                _ => return Err(Malformed::UnknownKey),
            }
        }
        Ok((body, reader.0))
    }
}

fn narrow<T: TryFrom<u64>>(number: u64) -> Result<T> {
    T::try_from(number).map_err(|_| Malformed::OutOfRange)
}

fn address(ip: IpAddr, port: u64) -> Result<SocketAddr> {
    if ip.is_unspecified() || port == 0 {
        return Err(Malformed::MissingField);
    }
    Ok(SocketAddr::new(ip, narrow(port)?))
}

/// `rmp`'s own readers take signed forms too, which Tarantool refuses, so this matches markers.
/// Everything is inlined: a full packet has about 400 values, and each ping is one.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn marker(&mut self) -> Result<Marker> {
        self.take().map(|[byte]| Marker::from_u8(byte))
    }

    #[inline(always)]
    fn big_endian<const N: usize>(&mut self) -> Result<u64> {
        let mut wide = [0; 8];
        wide[8 - N..].copy_from_slice(&self.take::<N>()?);
        Ok(u64::from_be_bytes(wide))
    }

    #[inline(always)]
    fn uint(&mut self) -> Result<u64> {
        match self.take()? {
            [small @ ..0x80] => Ok(small.into()),
            [byte] if byte == Marker::U8.to_u8() => self.big_endian::<1>(),
            [byte] if byte == Marker::U16.to_u8() => self.big_endian::<2>(),
            [byte] if byte == Marker::U32.to_u8() => self.big_endian::<4>(),
            [byte] if byte == Marker::U64.to_u8() => self.big_endian::<8>(),
            _ => Err(Malformed::WrongType),
        }
    }

    #[inline(always)]
    fn map_len(&mut self) -> Result<u64> {
        match self.marker()? {
            Marker::FixMap(len) => Ok(len.into()),
            Marker::Map16 => self.big_endian::<2>(),
            Marker::Map32 => self.big_endian::<4>(),
            _ => Err(Malformed::WrongType),
        }
    }

    fn array_len(&mut self) -> Result<u64> {
        match self.marker()? {
            Marker::FixArray(len) => Ok(len.into()),
            Marker::Array16 => self.big_endian::<2>(),
            Marker::Array32 => self.big_endian::<4>(),
            _ => Err(Malformed::WrongType),
        }
    }

    #[inline(always)]
    fn bin(&mut self) -> Result<&'a [u8]> {
        let len = match self.take()? {
            [byte] if byte == Marker::Bin8.to_u8() => self.big_endian::<1>()?,
            [byte] if byte == Marker::Bin16.to_u8() => self.big_endian::<2>()?,
            [byte] if byte == Marker::Bin32.to_u8() => self.big_endian::<4>()?,
            _ => return Err(Malformed::WrongType),
        };
        self.0.split_off(..len as usize).ok_or(Malformed::Truncated)
    }

    /// Tarantool copies its UUID struct into the packet, so the first three fields are little-endian.
    #[inline(always)]
    fn uuid(&mut self) -> Result<Uuid> {
        self.bin()?.try_into().map(Uuid::from_bytes_le).map_err(|_| Malformed::OutOfRange)
    }

    /// A number for IPv4, or 16 bytes for IPv6.
    #[inline(always)]
    fn ip(&mut self) -> Result<IpAddr> {
        if self.0.first() != Some(&Marker::Bin8.to_u8()) {
            return Ok(Ipv4Addr::from_bits(narrow(self.uint()?)?).into());
        }
        let octets: [u8; 16] = self.bin()?.try_into().map_err(|_| Malformed::WrongType)?;
        Ok(Ipv6Addr::from(octets).to_canonical())
    }

    fn route(&mut self) -> Result<Route> {
        if self.map_len()? != 4 {
            return Err(Malformed::MissingField);
        }
        let (mut origin, mut target) = ((NO_IP, 0), (NO_IP, 0));
        for _ in 0..4 {
            match self.uint()? {
                0 => origin.0 = self.ip()?,
                1 => origin.1 = self.uint()?,
                2 => target.0 = self.ip()?,
                3 => target.1 = self.uint()?,
                _ => return Err(Malformed::UnknownKey),
            }
        }
        Ok(Route { origin: address(origin.0, origin.1)?, target: address(target.0, target.1)? })
    }

    /// A map of exactly `N` unsigned values under the keys `0..N`.
    fn numbered<const N: usize>(&mut self) -> Result<[u64; N]> {
        if self.map_len()? != N as u64 {
            return Err(Malformed::MissingField);
        }
        let mut values = [0; N];
        for _ in 0..N {
            let value = values.get_mut(narrow::<usize>(self.uint()?)?);
            *value.ok_or(Malformed::UnknownKey)? = self.uint()?;
        }
        Ok(values)
    }

    fn records(&mut self, is_anti_entropy: bool, records: &mut Vec<Record<'a>>) -> Result<()> {
        let count = self.array_len()?;
        records.reserve((count as usize).min(self.0.len() / MIN_RECORD_SIZE));
        // A local copy stays in registers.
        let mut reader = Reader(self.0);
        for _ in 0..count {
            records.extend(reader.record(is_anti_entropy)?);
        }
        *self = reader;
        Ok(())
    }

    /// `None` for the two invalid records that Tarantool itself emits: a nil UUID and port 0.
    #[inline(always)]
    fn record(&mut self, is_anti_entropy: bool) -> Result<Option<Record<'a>>> {
        let (mut status, mut ip, mut port, mut uuid, mut payload) = (0, NO_IP, None, None, None);
        let mut incarnation = Incarnation::default();
        for _ in 0..self.map_len()? {
            match self.uint()? {
                key::record::STATUS => status = self.uint()?,
                key::record::IP => ip = self.ip()?,
                key::record::PORT => port = Some(self.uint()?),
                key::record::UUID => uuid = Some(self.uuid()?),
                key::record::GENERATION => incarnation.generation = self.uint()?,
                key::record::VERSION => incarnation.version = self.uint()?,
                key::record::PAYLOAD => payload = Some(self.bin()?),
                _ => return Err(Malformed::UnknownKey),
            }
        }
        let statuses = [Status::Alive, Status::Suspected, Status::Dead, Status::Left];
        let &status = statuses.get(narrow::<usize>(status)?).ok_or(Malformed::OutOfRange)?;
        if payload.is_some_and(|bytes| bytes.len() > MAX_PAYLOAD) {
            return Err(Malformed::OutOfRange);
        }
        let (uuid, port) = uuid.zip(port).ok_or(Malformed::MissingField)?;
        if uuid.is_nil() || port == 0 {
            return Ok(None);
        }
        let addr = address(ip, port)?;
        Ok(Some(Record { uuid, addr, status, incarnation, payload, is_anti_entropy }))
    }
}
