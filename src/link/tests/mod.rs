//! The links of whole nodes on a faulty network, where every outcome is checked against the truth.

mod paths;

use std::collections::BTreeMap;

use super::packet::Piece;
use super::receiver::MAX_PARTIAL_PER_PEER;
use super::*;
use crate::Config;
use crate::limits::{MAX_DATA, MAX_QUEUED_BYTES_PER_MEMBER};
use crate::sim::{Cluster, Datagram, seeds};

const LAYER: Layer = Layer(200);
const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// Nodes that do not know each other, so that only their links send.
struct Net {
    cluster: Cluster,
    /// Every datagram that was sent.
    sent: Vec<Datagram>,
    /// Each message by the tag in its first bytes, with the time of its arrival.
    received: BTreeMap<u64, Time>,
    tags: BTreeMap<(usize, MessageId), u64>,
    outcomes: BTreeMap<u64, Outcome>,
    last_tag: u64,
    /// For each end, the messages of a bulk transfer that it has yet to receive.
    backlog: BTreeMap<usize, Vec<u64>>,
}

fn content(tag: u64, len: usize) -> Vec<u8> {
    let mut data = vec![0; len.next_multiple_of(8)];
    data.as_chunks_mut().0.iter_mut().zip(tag..).for_each(|(word, n)| *word = n.to_le_bytes());
    data.truncate(len);
    data
}

fn addr(end: usize, port: u16) -> SocketAddr {
    SocketAddr::new(Cluster::addr(end).ip(), port)
}

impl Net {
    fn new(seed: u64, ends: usize) -> Net {
        let mut cluster = Cluster::new(seed, Config::new());
        cluster.network.recording = Some(Vec::new());
        for _ in 0..ends {
            let end = cluster.add_with(|config| config.seeds([]));
            cluster.take_link_events(end);
        }
        let (received, tags, outcomes, backlog) = Default::default();
        Net { cluster, sent: Vec::new(), received, tags, outcomes, last_tag: 0, backlog }
    }

    fn restart(&mut self, end: usize, port: u16) {
        self.cluster.restart_at(end, addr(end, port));
        self.tags.retain(|&(sender, _), _| sender != end);
    }

    fn peer(&self, end: usize) -> Peer {
        self.cluster.node(end).io.me()
    }

    fn link(&mut self, end: usize) -> (&mut Link, &mut Io) {
        self.cluster.node_mut(end).unwrap().link_mut()
    }

    fn send(&mut self, from: usize, to: usize, len: usize) -> u64 {
        let to = self.peer(to);
        self.send_to(from, (to.uuid, to.addr).into(), len, SECOND * 20).unwrap()
    }

    fn send_to(&mut self, from: usize, to: Target, len: usize, timeout: Duration) -> Result<u64> {
        self.send_on(LAYER, from, to, len, timeout)
    }

    fn send_on(
        &mut self,
        layer: Layer,
        from: usize,
        to: Target,
        len: usize,
        timeout: Duration,
    ) -> Result<u64> {
        self.last_tag += 1;
        let data = content(self.last_tag, len);
        let id = self.cluster.with(from, |node| {
            let (link, io) = node.link_mut();
            link.send(io, to, layer, data, timeout)
        })?;
        self.tags.insert((from, id), self.last_tag);
        self.observe(from);
        Ok(self.last_tag)
    }

    fn observe(&mut self, end: usize) {
        let now = self.cluster.now();
        for event in self.cluster.take_link_events(end) {
            match event {
                LinkEvent::Received { data, .. } => {
                    let tag = data.first_chunk().copied().map_or(0, u64::from_le_bytes);
                    assert!(data == content(tag, data.len()), "{tag} is damaged");
                    assert_eq!(self.received.insert(tag, now), None, "{tag} came twice");
                }
                LinkEvent::Settled { id, outcome, .. } => {
                    self.outcomes.insert(self.tags.remove(&(end, id)).unwrap(), outcome);
                }
            }
        }
        let sent = self.cluster.network.recording.replace(Vec::new()).unwrap();
        let limit = self.cluster.node(end).io.transport.max_link_packet_size();
        assert!(sent.iter().all(|datagram| datagram.bytes.len() <= limit));
        self.sent.extend(sent);
    }

    fn run(&mut self, span: Duration) {
        let until = self.cluster.now() + span;
        while let Some(end) = self.cluster.step(until) {
            self.observe(end);
        }
    }

    fn connected(seed: u64) -> Net {
        let mut net = Net::new(seed, 2);
        net.send(0, 1, 8);
        net.run(MS * 100);
        net
    }
}

#[test]
fn outcomes_are_true_under_loss_duplication_reordering_and_restarts() {
    let mut seen = [0; 3];
    for seed in seeds(40) {
        let mut net = Net::new(seed, 3);
        let network = &mut net.cluster.network;
        (network.loss, network.duplication, network.delay) = (0.3, 0.2, MS..=MS * 40);
        for _ in 0..150 {
            let (from, to) =
                (net.cluster.rng().random_range(0..3), net.cluster.rng().random_range(0..3));
            let len = [8, 100, 1300, 5000, MAX_MESSAGE][net.cluster.rng().random_range(0..5)];
            let peer = net.peer(to);
            let target = Target {
                boot: net.cluster.rng().random_bool(0.5).then_some(peer.boot),
                ..peer.into()
            };
            let timeout = net.cluster.rng().random_range(MS..SECOND * 5);
            net.send_to(from, target, len, timeout).unwrap();
            match net.cluster.rng().random_range(0..40) {
                0 => net.restart(to, peer.addr.port()),
                1 => net.restart(to, peer.addr.port() + 10),
                2 => {
                    let size = net.cluster.rng().random_range(512..1472);
                    net.link(to).1.transport.set_max_packet_size(size);
                }
                3 => net.run(SECOND * 70),
                4 => {
                    let limit = [600, 1472, 9000, 70_000][net.cluster.rng().random_range(0..4)];
                    net.cluster.network.max_datagram = Some(limit);
                }
                _ => {}
            }
            let pause = net.cluster.rng().random_range(MS..MS * 100);
            net.run(pause);
        }
        net.run(SECOND * 70);
        assert!(net.tags.is_empty(), "seed {seed}: a message was never settled");
        for (tag, &outcome) in &net.outcomes {
            let lie = if net.received.contains_key(tag) {
                Outcome::NotDelivered
            } else {
                Outcome::Delivered
            };
            assert_ne!(outcome, lie, "seed {seed}, message {tag}");
            seen[outcome as usize] += 1;
        }
        for end in 0..3 {
            let link = net.link(end).0;
            let held = (
                link.connections.len(),
                link.resources.partial_bytes,
                link.resources.queued_bytes(),
            );
            assert_eq!((held, link.deadline()), ((0, 0, 0), Time::NEVER), "seed {seed}");
        }
    }
    assert!(seen.iter().all(|&count| count > 50), "{seen:?}");
}

#[test]
fn every_size_arrives_in_both_directions_at_30_percent_loss() {
    for seed in seeds(20) {
        let mut net = Net::new(seed, 2);
        let network = &mut net.cluster.network;
        (network.loss, network.duplication, network.delay) = (0.3, 0.1, MS..=MS * 5);
        net.send(0, 1, 0);
        for len in [8, 63, 64, 65, 1216, 1217, 4096, 4097, MAX_DATA, MAX_MESSAGE] {
            net.send(0, 1, len);
            net.send(1, 0, len);
        }
        net.run(SECOND * 15);
        let delivered = net.outcomes.values().filter(|&&outcome| outcome == Outcome::Delivered);
        assert_eq!((delivered.count(), net.received.len()), (21, 21), "seed {seed}");
    }
}

#[test]
fn a_message_and_its_answer_are_two_datagrams() {
    let mut net = Net::connected(1);
    let before = net.sent.len();
    for turn in 0..200 {
        net.send(turn % 2, 1 - turn % 2, 100);
        net.run(MS);
    }
    assert_eq!((net.sent.len() - before, net.received.len()), (200, 201));
}

#[test]
fn a_small_message_overtakes_megabytes_of_large_ones() {
    let mut net = Net::connected(1);
    net.sent.clear();
    let large: Vec<_> = (0..100).map(|_| net.send(0, 1, MAX_DATA)).collect();
    let (small, sent_at) = (net.send(0, 1, 100), net.cluster.now());
    assert!(net.sent.len() <= 65, "{} datagrams left at once", net.sent.len());
    net.run(SECOND);
    assert_eq!(net.received[&small], sent_at + MS);
    assert!(large.iter().all(|tag| net.received[tag] > sent_at + MS));
}

#[test]
fn retransmission_follows_the_measured_round_trip() {
    for (one_way, repaired_within) in [(MS, MS * 30), (MS * 400, MS * 1500)] {
        let mut net = Net::new(1, 2);
        net.cluster.network.delay = one_way..=one_way;
        let lost_pieces = |net: &mut Net| {
            for _ in 0..20 {
                net.send(0, 1, 100);
                net.run(one_way * 3 + MS * 10);
            }
            net.link(0).0.resources.pieces_lost
        };
        assert_eq!(lost_pieces(&mut net), lost_pieces(&mut net), "needless retransmissions");
        net.cluster.cut(0, 1);
        let tag = net.send(0, 1, 100);
        net.cluster.heal();
        net.run(repaired_within);
        assert!(net.received.contains_key(&tag));
    }
}

#[test]
fn an_address_that_never_answers_gets_only_greetings_and_the_outcome_is_certain() {
    let mut net = Net::new(1, 1);
    let tag = net.send_to(0, (Uuid::max(), addr(9, 9)).into(), MAX_DATA, SECOND * 2).unwrap();
    net.run(SECOND * 2);
    assert_eq!(net.outcomes[&tag], Outcome::NotDelivered);
    assert!(net.sent.iter().map(|datagram| datagram.bytes.len()).sum::<usize>() < 1000);
}

#[test]
fn a_restart_settles_what_was_on_the_wire_at_once_and_spares_what_was_not() {
    let mut net = Net::connected(1);
    net.restart(1, net.peer(1).addr.port());
    let on_the_wire = net.send(0, 1, 100);
    net.run(MS * 3);
    assert_eq!(net.outcomes[&on_the_wire], Outcome::Unknown);

    net.run(SECOND * 6);
    let former = net.peer(1);
    net.restart(1, 77);
    let (any, pinned) = (net.send(0, 1, 100), net.send_to(0, net.peer(1).into(), 100, SECOND));
    net.run(MS * 20);
    let late = net.send_to(0, former.into(), 100, SECOND);
    net.run(MS * 3);
    let outcomes = [any, pinned.unwrap(), late.unwrap()].map(|tag| net.outcomes[&tag]);
    assert_eq!(outcomes, [Outcome::Delivered, Outcome::Delivered, Outcome::NotDelivered]);
}

#[test]
fn a_recording_is_not_delivered_again_after_the_connection_is_forgotten() {
    let mut net = Net::new(1, 2);
    net.send(0, 1, 100);
    net.run(SECOND * 70);
    for datagram in std::mem::take(&mut net.sent) {
        net.cluster.inject(datagram);
        (0..2).for_each(|end| net.observe(end));
    }
    net.run(SECOND);
    assert_eq!((net.received.len(), net.link(1).0.connections.len()), (1, 0));
}

#[test]
fn a_full_queue_refuses_its_own_layer_only_and_a_cancel_frees_it() {
    let mut net = Net::new(1, 1);
    let (link, io) = net.link(0);
    let to = (Uuid::max(), addr(9, 9));
    let mut send = |link: &mut Link, on| link.send(io, to, on, vec![0; MAX_DATA], SECOND);
    let ids: Vec<_> = std::iter::from_fn(|| send(link, LAYER).ok()).collect();
    assert_eq!(ids.len(), MAX_QUEUED_BYTES_PER_MEMBER / message::cost(MAX_DATA));
    assert!(send(link, Layer(201)).is_ok());
    assert_eq!(link.cancel(to.0, ids[7]), Some(Outcome::NotDelivered));
    assert_eq!(link.cancel(to.0, ids[7]), None);
    assert!(send(link, LAYER).is_ok());
    assert!(matches!(send(link, LAYER), Err(Error::Full { .. })));
}

#[test]
fn a_peer_that_never_finishes_its_messages_holds_a_bounded_amount() {
    let mut net = Net::connected(1);
    let (sender, mut bytes) = (net.peer(0), Vec::new());
    let (link, io) = net.link(1);
    let connection = &link.connections[&sender.uuid];
    let (to, from) = (connection.id, connection.remote.unwrap().id);
    for sequence in 1..10_000 {
        let piece = Piece { sequence, layer: 3, total: 65_536, offset: 0, bytes: &[0; 64] };
        Packet { to, from, number: sequence, pieces: vec![piece], ..Packet::default() }
            .encode(&mut bytes);
        link.handle_datagram(io, sender, crate::wire::trailer::REVISION, &bytes);
    }
    assert!((1..=MAX_PARTIAL_PER_PEER).contains(&link.resources.partial_bytes));
    assert!(link.resources.packets_refused > 9_000);
}
