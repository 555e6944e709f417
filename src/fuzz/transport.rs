use rand::SeedableRng;
use rand::rngs::StdRng;

use super::{io, steps};
use crate::crypto::Nonces;
use crate::limits::MAX_PACKET_SIZE;
use crate::transport::{Arrival, FRAGMENT_MAGIC};
use crate::wire::trailer::Layer;
use crate::{Algo, Codec, Keyring, Mode};

/// Arbitrary datagrams under every codec: raw, sealed with the right key, as changes to a
/// genuine packet, and as fragments. The first byte picks the codec.
pub fn transport(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    let algo = Algo::ALL[usize::from(choice) % 4];
    let keyed = |&mode| Codec::new(algo, mode, &[7; 32][..algo.key_size()]).ok();
    let codec = Mode::ALL.get(usize::from(choice / 4 % 8)).and_then(keyed).unwrap_or(Codec::PLAIN);
    let is_strict = codec.mode() == Some(Mode::Gcm) && choice < 128;
    let mut keyring = Keyring::from(codec.clone());
    if choice >= 128 {
        keyring = keyring.accept(Codec::PLAIN).expect("the list is empty");
    }
    let (mut io, mut peer) = (io(1), io(2));
    io.transport.set_keyring(keyring.clone());
    peer.transport.set_keyring(keyring);
    peer.send_datagram(io.me().uuid, io.me().addr, Layer::LINK, b"message");
    let genuine = peer.transport.outbox.iter().next().expect("it was just sent").1;
    let (mut nonces, scratch) = (Nonces::new(&mut StdRng::seed_from_u64(1)), &mut Vec::new());
    for (operation, bytes) in steps(input) {
        let mut datagram = bytes.to_vec();
        if operation & 1 != 0 {
            let base = codec.open(genuine, scratch).expect("the key is right");
            datagram.resize(base.len().max(bytes.len()), 0);
            datagram.iter_mut().zip(base).for_each(|(byte, base)| *byte ^= base);
        }
        if operation & 2 != 0 {
            codec.seal(&std::mem::take(&mut datagram), &mut nonces, &mut datagram);
        }
        if operation & 4 != 0 {
            datagram = [FRAGMENT_MAGIC, &[0, 0, 0, operation >> 6][..], &datagram].concat();
        }
        let from = peer.me().addr;
        let Some(datagram) = io.transport.reassemble(io.now, from, &datagram) else { continue };
        let arrival = io.transport.receive(io.now, from, &datagram, scratch, &mut io.events);
        // Nothing here answers the handshake, so nothing can be fresh.
        assert!(!(is_strict && matches!(arrival, Some(Arrival::Packet(_)))));
        assert!(io.transport.outbox.iter().all(|(_, sent)| sent.len() <= MAX_PACKET_SIZE));
        io.transport.outbox.clear();
    }
}
