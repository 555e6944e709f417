//! Carries a packet that is too long for one IPv6 datagram as two.
//!
//! IPv6 promises an MTU of only 1,280 bytes, and firewalls often drop its own fragments. A record
//! with a full payload needs more, so such a packet is split after it is sealed, and joined before
//! it is opened. Every check thus applies to the whole packet.

use std::net::SocketAddr;

use hashlink::LruCache;
use xxhash_rust::xxh3::xxh3_64;

/// No plain packet starts with these bytes, and ciphertext does once in 2^64.
const MAGIC: &[u8; 8] = b"\xc1swimfrg";
/// The most halves that wait for the other. The oldest is dropped first.
const MAX_WAITING: usize = 256;

/// The two datagrams for `packet`. Each is the magic, the packet's hash, 0 or 1, and that half.
pub(super) fn split(packet: &[u8]) -> [Vec<u8>; 2] {
    let (hash, (first, second)) = (xxh3_64(packet), packet.split_at(packet.len() / 2));
    [(0, first), (1, second)]
        .map(|(index, half)| [MAGIC, &hash.to_be_bytes(), &[index][..], half].concat())
}

/// One of the datagrams that [`split`] makes.
pub(super) struct Fragment<'a> {
    hash: u64,
    is_first: bool,
    bytes: &'a [u8],
}

impl Fragment<'_> {
    pub fn read(datagram: &[u8]) -> Option<Fragment<'_>> {
        let (hash, rest) = datagram.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (&index, bytes) = rest.split_first()?;
        Some(Fragment { hash: u64::from_be_bytes(*hash), is_first: index == 0, bytes })
    }
}

/// The halves that have arrived alone, by sender, hash and whether they are the first.
pub(super) struct Reassembly(LruCache<(SocketAddr, u64, bool), Vec<u8>>);

impl Default for Reassembly {
    fn default() -> Reassembly {
        Reassembly(LruCache::new(MAX_WAITING))
    }
}

impl Reassembly {
    /// The whole packet, if this half completes it.
    pub fn add(&mut self, sender: SocketAddr, fragment: Fragment) -> Option<Vec<u8>> {
        let Fragment { hash, is_first, bytes } = fragment;
        let Some(other) = self.0.remove(&(sender, hash, !is_first)) else {
            self.0.insert((sender, hash, is_first), bytes.to_vec());
            return None;
        };
        let packet = if is_first { [bytes, &other] } else { [&other[..], bytes] }.concat();
        (xxh3_64(&packet) == hash).then_some(packet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(reassembly: &mut Reassembly, datagram: &[u8]) -> Option<Vec<u8>> {
        reassembly.add("[fd00::1]:1".parse().unwrap(), Fragment::read(datagram).unwrap())
    }

    #[test]
    fn halves_join_in_either_order_unless_one_is_damaged() {
        let (reassembly, packet) = (&mut Reassembly::default(), b"an odd length".to_vec());
        let [first, second] = split(&packet);
        for [early, late] in [[&first, &second], [&second, &first]] {
            assert_eq!([add(reassembly, early), add(reassembly, early)], [None, None]);
            assert_eq!(add(reassembly, late).as_ref(), Some(&packet));
        }
        assert_eq!([add(reassembly, &first), add(reassembly, &second[..20])], [None, None]);
    }

    #[test]
    fn lone_halves_take_bounded_memory() {
        let reassembly = &mut Reassembly::default();
        (0..10_000u32).for_each(|n| _ = add(reassembly, &split(&n.to_be_bytes())[0]));
        assert_eq!(reassembly.0.len(), MAX_WAITING);
    }
}
