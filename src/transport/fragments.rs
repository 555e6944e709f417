//! Carries one packet as several datagrams, each of which fits its path.
//!
//! IPv6 promises an MTU of only 1,280 bytes, and a record with a full payload needs more. And the link
//! spends less on a large packet than on many small ones. IP's own fragments serve neither, since
//! firewalls drop them. A packet is split after it is sealed, and joined before it is opened, so every
//! check applies to the whole.
//!
//! ```text
//! magic (8) | the packet's id (4) | offset (2) | index (1) | count (1) | bytes
//! ```

use std::net::SocketAddr;
use std::time::Duration;

use hashlink::LinkedHashMap;

use super::outbox::Outbox;
use crate::Time;
use crate::limits::MAX_LINK_PACKET_SIZE;

/// No plain packet starts with these bytes, and ciphertext does once in 2^64.
pub(crate) const FRAGMENT_MAGIC: &[u8; 8] = b"\xc1swimfrg";
pub(crate) const FRAGMENT_HEADER_SIZE: usize = FRAGMENT_MAGIC.len() + 8;
pub(crate) const MAX_FRAGMENTS: usize = u64::BITS as usize;
/// The most packets that wait for fragments, and for how long. The oldest is dropped first.
const MAX_PARTIAL: usize = 128;
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Queues `packet` as datagrams of `size` bytes. Its id must differ from those of recent packets.
pub(super) fn split(outbox: &mut Outbox, to: SocketAddr, (id, packet): (u32, &[u8]), size: usize) {
    let room = size - FRAGMENT_HEADER_SIZE;
    let count = packet.len().div_ceil(room);
    debug_assert!(count <= MAX_FRAGMENTS && packet.len() <= MAX_LINK_PACKET_SIZE);
    for (index, bytes) in packet.chunks(room).enumerate() {
        let [high, low] = ((index * room) as u16).to_be_bytes();
        outbox.push(to, |out| {
            out.extend_from_slice(FRAGMENT_MAGIC);
            out.extend_from_slice(&id.to_be_bytes());
            out.extend_from_slice(&[high, low, index as u8, count as u8]);
            out.extend_from_slice(bytes);
        });
    }
}

/// One of the datagrams that [`split`] makes.
pub(super) struct Fragment<'a> {
    id: u32,
    offset: usize,
    index: u8,
    count: u8,
    bytes: &'a [u8],
}

impl Fragment<'_> {
    pub fn read(datagram: &[u8]) -> Option<Fragment<'_>> {
        let (&id, rest) = datagram.strip_prefix(FRAGMENT_MAGIC)?.split_first_chunk()?;
        let (&[high, low, index, count], bytes) = rest.split_first_chunk()?;
        let (id, offset) = (u32::from_be_bytes(id), u16::from_be_bytes([high, low]).into());
        let is_valid = !bytes.is_empty()
            && index < count
            && usize::from(count) <= MAX_FRAGMENTS
            && offset + bytes.len() <= MAX_LINK_PACKET_SIZE;
        is_valid.then_some(Fragment { id, offset, index, count, bytes })
    }
}

struct Partial {
    began_at: Time,
    /// A bit for the index of each fragment that it lacks.
    missing: u64,
    /// How many of its bytes have arrived.
    received: usize,
    bytes: Vec<u8>,
}

/// The packets that lack fragments, by sender and id.
#[derive(Default)]
pub(super) struct Reassembly(LinkedHashMap<(SocketAddr, u32), Partial>);

impl Reassembly {
    /// The whole packet, if this fragment completes it.
    pub fn add(&mut self, now: Time, sender: SocketAddr, fragment: Fragment) -> Option<Vec<u8>> {
        let (Fragment { id, offset, index, count, bytes }, partials) = (fragment, &mut self.0);
        // Fragments mostly come in a row, which spares hashing the key.
        let is_newest = partials.back().is_some_and(|(&newest, _)| newest == (sender, id));
        if !is_newest && partials.to_back(&(sender, id)).is_none() {
            let is_stale = |oldest: &Partial| now >= oldest.began_at + LONGEST_WAIT;
            while partials.len() >= MAX_PARTIAL || partials.values().next().is_some_and(is_stale) {
                partials.pop_front();
            }
            let capacity = (usize::from(count) * bytes.len()).min(MAX_LINK_PACKET_SIZE);
            let (missing, bytes) =
                (u64::MAX >> (u64::BITS - u32::from(count)), Vec::with_capacity(capacity));
            partials.insert((sender, id), Partial { began_at: now, missing, received: 0, bytes });
        }
        let partial =
            partials.values_mut().next_back().filter(|it| it.missing & 1 << index != 0)?;
        if offset == partial.bytes.len() {
            partial.bytes.extend_from_slice(bytes);
        } else {
            partial.bytes.resize(partial.bytes.len().max(offset + bytes.len()), 0);
            partial.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        partial.missing &= !(1 << index);
        partial.received += bytes.len();
        let (_, joined) = (partial.missing == 0).then(|| partials.pop_back())??;
        // With holes, a few bytes could have the node decrypt a large packet.
        (joined.received == joined.bytes.len()).then_some(joined.bytes)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ADDR: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V6(std::net::Ipv6Addr::LOCALHOST), 1);

    fn fragments(id: u32, packet: &[u8]) -> Vec<Vec<u8>> {
        let mut outbox = Outbox::default();
        split(&mut outbox, ADDR, (id, packet), FRAGMENT_HEADER_SIZE + 3);
        outbox.iter().map(|(_, datagram)| datagram.to_vec()).collect()
    }

    fn add(reassembly: &mut Reassembly, now: Time, datagram: &[u8]) -> Option<Vec<u8>> {
        reassembly.add(now, ADDR, Fragment::read(datagram).unwrap())
    }

    fn packets() -> [Vec<u8>; 2] {
        [(0..192).collect(), b"an odd length".to_vec()]
    }

    proptest! {
        #[test]
        fn packets_join_in_any_order_of_their_fragments(
            mixed in Just([fragments(0, &packets()[0]), fragments(1, &packets()[1])].concat()).prop_shuffle(),
        ) {
            let reassembly = &mut Reassembly::default();
            prop_assert_eq!(add(reassembly, Time::ZERO, &mixed[0]), None);
            let mut joined: Vec<_> = mixed.iter().filter_map(|it| add(reassembly, Time::ZERO, it)).collect();
            joined.sort();
            prop_assert_eq!(joined, packets());
        }
    }

    #[test]
    fn lone_fragments_take_bounded_memory_and_are_dropped_in_time() {
        let reassembly = &mut Reassembly::default();
        (0..10_000).for_each(|id| _ = add(reassembly, Time::ZERO, &fragments(id, b"long")[0]));
        assert_eq!(reassembly.0.len(), MAX_PARTIAL);
        add(reassembly, Time::ZERO + LONGEST_WAIT, &fragments(0, b"long")[0]);
        assert_eq!(reassembly.0.len(), 1);
    }

    #[test]
    fn fragments_that_leave_a_hole_are_no_packet() {
        let far = [FRAGMENT_MAGIC, &[0, 0, 0, 0, 200, 0, 0, 1][..], b"x"].concat();
        assert_eq!(add(&mut Reassembly::default(), Time::ZERO, &far), None);
    }

    #[test]
    fn a_fragment_outside_any_packet_is_refused() {
        let reads = |fields: [u8; 4]| {
            Fragment::read(&[FRAGMENT_MAGIC, &[0; 4][..], &fields, b"x"].concat()).is_some()
        };
        assert!(reads([0, 0, 63, 64]));
        assert!(!reads([0, 0, 2, 2]) && !reads([0, 0, 0, 65]) && !reads([255, 255, 0, 2]));
    }
}
