//! Whole nodes beside a member of a later revision, which adds to every layer of every datagram.

use std::mem::discriminant;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rmpv::Value;

use super::{address_bytes, checksum};
use crate::crypto::Nonces;
use crate::node::Machine;
use crate::sim::{Cluster, Datagram};
use crate::wire::trailer::{Layer, Options, REVISION, Trailer};
use crate::wire::{Body, Meta};
use crate::{Algo, Answer, Codec, Config, ElectionOptions, Event, Mode, RequestId, Result, Voters};

const NEWER: usize = 1;
const RING: Layer = Layer(5);
const PATIENCE: Duration = Duration::from_secs(20);

/// Adds a field to each struct and an entry to each enum's map. The bytes do not tell a struct from
/// a list, so a nested array counts as a struct only if its items differ in type.
fn grow(value: &mut Value, is_struct: bool) {
    match value {
        Value::Array(items) => {
            let is_mixed = items.iter().any(|it| discriminant(it) != discriminant(&items[0]));
            items.iter_mut().for_each(|item| grow(item, false));
            items.extend((is_struct || is_mixed).then(|| Value::Array(vec![0xc1.into()])));
        }
        Value::Map(entries) if entries.len() == 1 && entries[0].0.is_str() => {
            grow(&mut entries[0].1, true);
            entries.push(("more".into(), 0.5.into()));
        }
        _ => {}
    }
}

fn grow_message(layer: Layer, mut bytes: &[u8]) -> Vec<u8> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let mut value = rmpv::decode::read_value(&mut bytes).unwrap();
        if let (Layer::LINK, Value::Array(packet)) = (layer, &mut value)
            && let Value::Array(pieces) = &mut packet[6]
        {
            pieces.iter_mut().for_each(grow_piece);
        }
        grow(&mut value, true);
        values.push(value);
    }
    // In a batch, the unknown kind comes before the known ones.
    values.insert(if layer == RING { 2 } else { values.len() }, "Later".into());
    let mut out = Vec::new();
    values.iter().for_each(|value| rmpv::encode::write_value(&mut out, value).unwrap());
    out
}

fn grow_piece(piece: &mut Value) {
    let Value::Array(fields) = piece else { panic!("a piece is an array") };
    let layer = Layer(fields[1].as_u64().unwrap() as u8);
    let message = grow_message(layer, fields[4].as_slice().unwrap());
    (fields[2], fields[4]) = (message.len().into(), message.into());
}

struct Mixed {
    cluster: Cluster,
    codec: Codec,
    nonces: Nonces,
    /// The layers on which a datagram was rewritten.
    layers: std::collections::BTreeSet<u8>,
}

impl Mixed {
    /// All that the newer member sends is cut off, and arrives only as [`Mixed::rewrite`] has it.
    fn new(codec: Codec, config: Config) -> Mixed {
        let mut cluster = Cluster::new(1, config.codec(codec.clone()));
        cluster.network.recording = Some(Vec::new());
        [0, 2].into_iter().for_each(|other| cluster.cut(NEWER, other));
        (0..3).for_each(|_| _ = cluster.add());
        let nonces = Nonces::new(&mut StdRng::seed_from_u64(1));
        Mixed { cluster, codec, nonces, layers: Default::default() }
    }

    fn rewrite(&mut self, Datagram { from, to, bytes }: Datagram) {
        let scratch = &mut Vec::new();
        let plaintext = self.codec.open(&bytes, scratch).unwrap();
        let (meta, content) = Meta::read(plaintext).unwrap();
        let rest = Body::read(content).unwrap().1;
        let (trailer, _) = Trailer::read(rest).unwrap().unwrap();
        if meta.route.is_some_and(|route| route.origin != from) {
            return self.cluster.inject(Datagram { from, to, bytes });
        }
        assert_eq!(trailer.revision, REVISION);
        self.layers.insert(trailer.layer.0);
        let grown = grow_message(trailer.layer, trailer.message);
        let mut messages = vec![(trailer.layer, &grown[..])];
        // Under a key each packet is accepted only once, so there can be no copies.
        if self.codec.mode().is_none() {
            let link_packet = b"\x97\x63\x01\x01\x00\x00\x92\x00\x00\x90";
            messages.extend([(Layer::LINK, &link_packet[..]), (Layer(99), b"")]);
            messages.extend([0, 4, 6].map(|layer| (Layer(layer), &b"\xa5Later"[..])));
        }
        for (layer, message) in messages {
            let mut out = plaintext[..plaintext.len() - rest.len()].to_vec();
            let (flags_at, options) = (out.len() + 2, Options(&[200, 0, 201, 2, 0xc1, 7]));
            Trailer { layer, message, revision: REVISION + 1, options, ..trailer }
                .write(&mut out, |_| ());
            out[flags_at] |= 0xe0;
            let (origin, covered) = (address_bytes(from), &out[plaintext.len() - content.len()..]);
            match self.codec.mac([&origin, covered]) {
                Some(mac) => out.extend(mac.to_be_bytes()),
                None => out.extend(checksum(origin, covered)),
            }
            let mut bytes = Vec::new();
            self.codec.seal(&out, &mut self.nonces, &mut bytes);
            self.cluster.inject(Datagram { from, to, bytes });
        }
    }

    /// Runs until `poll` yields something. Every node echoes the calls that it gets.
    #[track_caller]
    fn wait<T>(&mut self, mut poll: impl FnMut(&mut Cluster) -> Option<T>) -> T {
        for _ in 0..PATIENCE.as_millis() {
            for sent in self.cluster.network.recording.replace(Vec::new()).unwrap() {
                if sent.from == Cluster::addr(NEWER) {
                    self.rewrite(sent);
                }
            }
            for id in 0..3 {
                for event in self.cluster.take_events(id) {
                    let Event::Call(call) = event else { continue };
                    self.cluster.with(id, |node| node.reply(call.id, Ok(&call.data))).unwrap();
                }
            }
            self.cluster.run_for(Duration::from_millis(1));
            if let Some(value) = poll(&mut self.cluster) {
                return value;
            }
        }
        panic!("it did not happen within {PATIENCE:?}")
    }

    #[track_caller]
    fn ask(&mut self, id: usize, start: impl FnOnce(&mut Machine) -> Result<RequestId>) -> Answer {
        let request = self.cluster.with(id, start).unwrap();
        self.wait(|cluster| cluster.with(id, |node| node.take_result(request))).unwrap()
    }

    /// Routes calls from every node, to enough keys that every node owns some.
    fn route_calls(&mut self) {
        for id in 0..3 {
            self.cluster.with(id, |node| node.open_router(16)).unwrap();
        }
        let until = self.cluster.now() + Duration::from_secs(3);
        self.wait(|cluster| (cluster.now() >= until).then_some(()));
        let mut owners = std::collections::BTreeSet::new();
        for (key, id) in (0..60).zip((0..3).cycle()) {
            let answer = self.ask(id, |node| node.start_routed_call(&[key], b"hi", PATIENCE));
            assert_eq!(answer.into_reply().unwrap().data, b"hi");
            if let Answer::Owners { owners: found, .. } =
                self.ask(0, |node| node.start_owners(&[key], 3, PATIENCE))
            {
                assert_eq!(found.len(), 3);
                owners.insert(found[0].uuid);
            }
        }
        assert_eq!(owners.len(), 3);
    }
}

#[test]
fn every_layer_works_with_a_member_that_sends_unknown_fields_flags_and_kinds() {
    for codec in [Codec::PLAIN, Codec::new(Algo::Aes128, Mode::Cbc, &[7; 16]).unwrap()] {
        let mut mixed = Mixed::new(codec, Config::new());
        mixed.cluster.with(NEWER, |node| node.set_payload(&[0xc1; 1200])).unwrap();
        mixed.wait(|cluster| cluster.is_converged().then_some(()));

        for (from, to) in [(0, NEWER), (NEWER, 0)] {
            mixed.cluster.with(to, |node| node.accept_calls(true));
            let uuid = mixed.cluster.uuid(to);
            let answer = mixed.ask(from, |node| node.start_call(uuid, b"\xc1\x09", PATIENCE));
            assert_eq!(answer.into_reply().unwrap().data, b"\xc1\x09");
        }
        mixed.route_calls();

        // With two voters, nothing is decided without the newer one.
        let voters = Voters::List(vec![mixed.cluster.uuid(0), mixed.cluster.uuid(NEWER)]);
        let rings = [0, 1, 2].map(|id| {
            let mut options = ElectionOptions::new(voters.clone());
            options.state_dir = (id < 2).then(|| "simulated".into());
            let election = mixed.cluster.open_election(id, &options);
            mixed.cluster.with(id, |node| node.open_ring(election, "jobs")).unwrap()
        });
        let tickets = [0, 1, 2, 1, 0]
            .map(|id| mixed.ask(id, |node| node.start_ticket(rings[id], 1, PATIENCE)).number());
        assert_eq!(tickets, [0, 1, 2, 3, 4].map(Some));
        assert!(mixed.layers.is_superset(&[1, 2, 4, 5, 6].into()), "{:?}", mixed.layers);
        assert_eq!(mixed.layers.contains(&0), mixed.codec.mode().is_some());
    }
}

#[test]
fn an_overlay_works_with_a_member_that_sends_unknown_fields_flags_and_kinds() {
    Mixed::new(Codec::PLAIN, Config::new().overlay(true)).route_calls();
}

#[test]
fn revision_1_gets_a_welcome_without_a_footer() {
    let (mut old, mut new) = (crate::fuzz::io(1), crate::fuzz::io(2));
    let (codec, scratch) =
        (Codec::new(Algo::Aes128, Mode::Gcm, &[7; 16]).unwrap(), &mut Vec::new());
    old.transport.set_keyring(codec.clone().into());
    new.transport.set_keyring(codec.clone().into());
    let to = super::Destination::anyone(new.me().addr);
    let hello = Trailer {
        challenge: Some(1),
        revision: 1,
        ..old.transport.trailer(to, Layer::HANDSHAKE, &[0])
    };
    old.transport.emit(old.now, to, &crate::wire::BodyWriter::source_only(old.me().uuid), hello);
    let hello = old.transport.outbox.iter().next().unwrap().1;
    new.transport.receive(new.now, old.me().addr, hello, scratch, &mut new.events);
    let welcome = codec.open(new.transport.outbox.iter().next().unwrap().1, scratch).unwrap();
    let welcome = crate::wire::Dissection::read(welcome).unwrap().extension.unwrap();
    assert_eq!((welcome.revision, welcome.message), (1, &[1][..]));
}
