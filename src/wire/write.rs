//! Writes the two stock maps in MessagePack's shortest forms.

use std::net::{IpAddr, SocketAddr};

use rmp::Marker;
use rmp::encode::{ByteBuf, write_bin, write_map_len, write_uint};
use uuid::Uuid;

use super::{Meta, Probe, Record, Route, key};
use crate::{Incarnation, Status};

/// What an IPv6 address takes in a map beyond the longest IPv4 one.
pub(crate) const IPV6_EXTRA: usize = 13;
/// A meta map with a route of IPv4 addresses. One of IPv6 without a route is shorter.
pub(crate) const MAX_META_SIZE: usize = 39;
/// A body with nothing but its source.
pub(crate) const SOURCE_SIZE: usize = 20;
/// What a body with a probe and one record needs besides that record's payload.
pub(crate) const MAX_OVERHEAD_OF_PAYLOAD: usize =
    SOURCE_SIZE + MAX_PROBE_SIZE + RECORDS_HEADER_SIZE + 56;

const MAX_PROBE_SIZE: usize = 24;
/// The key and the length of the array of records.
const RECORDS_HEADER_SIZE: usize = 4;
/// We claim the oldest release that we are tested against.
const TARANTOOL_VERSION: u32 = 0x02_06_00;

/// Appends to a buffer, which cannot fail.
struct Writer(ByteBuf);

impl Writer {
    fn map(&mut self, len: u32) {
        let Ok(_) = write_map_len(&mut self.0, len);
    }

    fn uint(&mut self, value: u64) {
        let Ok(_) = write_uint(&mut self.0, value);
    }

    fn field(&mut self, key: u64, value: impl Into<u64>) {
        self.uint(key);
        self.uint(value.into());
    }

    fn bin_field(&mut self, key: u64, bytes: &[u8]) {
        self.uint(key);
        let Ok(_) = write_bin(&mut self.0, bytes);
    }

    /// The port's key follows the IP's in every map.
    fn address(&mut self, ip_key: u64, addr: SocketAddr) {
        match addr.ip() {
            IpAddr::V4(ip) => self.field(ip_key, ip.to_bits()),
            IpAddr::V6(ip) => self.bin_field(ip_key, &ip.octets()),
        }
        self.field(ip_key + 1, addr.port());
    }

    fn numbered(&mut self, key: u64, values: &[u64]) {
        self.uint(key);
        self.map(values.len() as u32);
        (0..).zip(values).for_each(|(key, &value)| self.field(key, value));
    }

    fn bytes(&mut self) -> &mut Vec<u8> {
        self.0.as_mut_vec()
    }
}

impl Meta {
    pub(crate) fn new(source: SocketAddr, route: Option<Route>) -> Meta {
        Meta { version: TARANTOOL_VERSION, source, route }
    }

    pub(crate) fn write(source: SocketAddr, route: Option<Route>, out: &mut Vec<u8>) {
        let mut writer = Writer(std::mem::take(out).into());
        writer.map(3 + u32::from(route.is_some()));
        writer.field(key::meta::VERSION, TARANTOOL_VERSION);
        writer.address(key::meta::IP, source);
        if let Some(route) = route {
            writer.uint(key::meta::ROUTE);
            writer.map(4);
            writer.address(0, route.origin);
            writer.address(2, route.target);
        }
        *out = writer.0.into_vec();
    }
}

/// Builds a body: records first, then a probe or a quit.
///
/// Tarantool builds its ack when it reaches the probe, so with this order a suspicion draws its
/// refutation in one round trip.
pub(crate) struct BodyWriter {
    writer: Writer,
    room: usize,
    /// Only over IPv6: the room for a record that does not fit `room` even alone.
    fragmented_room: Option<usize>,
    records: u16,
}

impl BodyWriter {
    /// Starts a body that will stay within `room` bytes, a closing probe included.
    pub fn new(source: Uuid, room: usize) -> BodyWriter {
        let mut writer = Writer(ByteBuf::with_capacity(256));
        writer.bytes().extend(BodyWriter::source_only(source));
        BodyWriter { writer, room: room - MAX_PROBE_SIZE, fragmented_room: None, records: 0 }
    }

    /// Marks the body as one that travels over IPv6, where only native members listen. It then takes
    /// records of IPv6 members, and grows up to `fragmented_room` for a record that needs it.
    pub fn over_ipv6(self, fragmented_room: usize) -> BodyWriter {
        BodyWriter { fragmented_room: Some(fragmented_room - MAX_PROBE_SIZE), ..self }
    }

    /// Whether every possible receiver can parse a record with this address.
    pub fn takes(&self, addr: SocketAddr) -> bool {
        addr.is_ipv4() || self.fragmented_room.is_some()
    }

    /// The body that carries our own messages. Tarantool reads it and does nothing.
    pub fn source_only(source: Uuid) -> [u8; SOURCE_SIZE] {
        let mut body = [0; SOURCE_SIZE];
        let header = [Marker::FixMap(1).to_u8(), key::body::SOURCE as u8, Marker::Bin8.to_u8(), 16];
        body[..4].copy_from_slice(&header);
        body[4..].copy_from_slice(&source.to_bytes_le());
        body
    }

    pub fn record_count(&self) -> usize {
        self.records.into()
    }

    /// Adds the record if it fits, and the body [takes](Self::takes) its address.
    pub fn record(&mut self, record: &Record) -> bool {
        if !self.takes(record.addr) {
            return false;
        }
        let writer = &mut self.writer;
        let start = writer.bytes().len();
        if self.records == 0 {
            writer.uint(key::body::DISSEMINATION);
            writer.bytes().extend([Marker::Array16.to_u8(), 0, 0]);
        }
        let record_at = writer.bytes().len();
        let has_status = record.status != Status::Alive;
        writer.map(5 + u32::from(has_status) + u32::from(record.payload.is_some()));
        if has_status {
            writer.field(key::record::STATUS, record.status as u8);
        }
        writer.address(key::record::IP, record.addr);
        writer.bin_field(key::record::UUID, &record.uuid.to_bytes_le());
        writer.field(key::record::GENERATION, record.incarnation.generation);
        writer.field(key::record::VERSION, record.incarnation.version);
        if let Some(payload) = record.payload {
            writer.bin_field(key::record::PAYLOAD, payload);
        }
        let bytes = writer.bytes();
        let size_alone = SOURCE_SIZE + RECORDS_HEADER_SIZE + bytes.len() - record_at;
        let room = self.fragmented_room.filter(|_| size_alone > self.room).unwrap_or(self.room);
        if bytes.len() > room {
            bytes.truncate(start);
            return false;
        }
        self.records += 1;
        bytes[SOURCE_SIZE + 2..SOURCE_SIZE + 4].copy_from_slice(&self.records.to_be_bytes());
        true
    }

    pub fn finish(self) -> Vec<u8> {
        self.close(0)
    }

    pub fn finish_with_probe(mut self, probe: Probe) -> Vec<u8> {
        let Incarnation { generation, version } = probe.incarnation;
        self.writer.numbered(key::body::PROBE, &[probe.is_ack.into(), generation, version]);
        self.close(1)
    }

    pub fn finish_with_quit(mut self, incarnation: Incarnation) -> Vec<u8> {
        self.writer.numbered(key::body::QUIT, &[incarnation.generation, incarnation.version]);
        self.close(1)
    }

    fn close(mut self, closing_sections: u8) -> Vec<u8> {
        let entries = 1 + u8::from(self.records > 0) + closing_sections;
        self.writer.bytes()[0] = Marker::FixMap(entries).to_u8();
        self.writer.0.into_vec()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::Body;

    fn record(
        (id, ip, port, status, generation, version): (u128, u32, u16, usize, u64, u64),
    ) -> Record<'static> {
        Record {
            uuid: Uuid::from_u128(id),
            addr: SocketAddr::new(ip.to_be_bytes().into(), port),
            status: [Status::Alive, Status::Suspected, Status::Dead, Status::Left][status],
            // Shifted, so that every width of integer occurs.
            incarnation: Incarnation {
                generation: generation >> (id % 64),
                version: version >> (ip % 64),
            },
            payload: (port % 2 == 0).then(|| &[7; 1200][..usize::from(port) % 1201]),
            is_anti_entropy: false,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_body_stays_within_its_room_and_reads_back(
            fields in prop::collection::vec((1u128.., 1u32.., 1u16.., 0..4usize, 0u64.., 0u64..), 0..30),
            room in 100..1400usize,
        ) {
            let (source, probe) = (Uuid::max(), Probe { is_ack: true, incarnation: Incarnation::MAX });
            let mut writer = BodyWriter::new(source, room);
            let records = fields.into_iter().map(record).filter(|record| writer.record(record)).collect();
            let bytes = writer.finish_with_probe(probe);
            let written = Body { source, probe: Some(probe), records, quit: None };
            prop_assert!(bytes.len() <= room);
            prop_assert_eq!(Body::read(&bytes), Ok((written, &[][..])));
        }
    }
}
