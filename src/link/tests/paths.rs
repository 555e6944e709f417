//! How the link uses a path: its rate, its queue and its packet size.

use super::*;
use crate::limits::{MAX_LINK_PACKET_SIZE, MAX_PACKET_SIZE};
use crate::sim::Bandwidth;

const MEGABIT: u64 = 125_000;

impl Net {
    /// Ends 0 and 1, where 0 sends through a bottleneck with a queue of `queue`.
    fn bottleneck(megabits: u64, round_trip: Duration, queue: Duration) -> Net {
        let mut net = Net::new(1, 3);
        net.cluster.network.delay = round_trip / 2..=round_trip / 2;
        let bytes_per_second = megabits * MEGABIT;
        let queue_bytes = (bytes_per_second as f64 * queue.as_secs_f64()) as u64;
        net.cluster.set_bandwidth(0, Some(Bandwidth { bytes_per_second, queue_bytes }));
        net
    }

    /// Keeps end 0 sending to each of `targets`, and returns the megabits a second that each got.
    fn saturate<const N: usize>(&mut self, targets: [usize; N], span: Duration) -> [f64; N] {
        let (mut backlog, mut counts) = (std::mem::take(&mut self.backlog), [0; N]);
        for _ in 0..span.as_millis() / 10 {
            for (index, target) in targets.into_iter().enumerate() {
                let tags = backlog.entry(target).or_default();
                counts[index] += tags.extract_if(.., |tag| self.received.contains_key(tag)).count();
                while tags.len() < 48 {
                    tags.push(self.send(0, target, MAX_DATA));
                }
            }
            self.run(MS * 10);
            self.sent.clear();
        }
        self.backlog = backlog;
        counts.map(|count| (count * MAX_DATA) as f64 / MEGABIT as f64 / span.as_secs_f64())
    }

    /// How long a message on another layer takes from end 0 to end 1.
    fn time_of_token(&mut self, len: usize) -> Duration {
        let (to, start) = (self.peer(1).into(), self.cluster.now());
        let tag = self.send_on(Layer(201), 0, to, len, SECOND * 5).unwrap();
        while !self.received.contains_key(&tag) {
            assert!(!self.outcomes.contains_key(&tag), "it was given up");
            self.run(MS);
        }
        self.received[&tag] - start
    }

    fn packet_size(&mut self) -> usize {
        let uuid = self.peer(1).uuid;
        self.link(0).0.connections[&uuid].packet_size()
    }
}

#[test]
fn a_distant_path_is_filled_whether_its_queue_is_deep_or_shallow() {
    for queue in [MS * 50, MS * 20] {
        let [megabits] = Net::bottleneck(100, MS * 50, queue).saturate([1], SECOND * 6);
        assert!(megabits >= 80.0, "{megabits} Mbit/s with a queue of {queue:?}");
    }
}

#[test]
fn two_connections_share_a_bottleneck() {
    let mut net = Net::bottleneck(10, MS * 20, MS * 20);
    net.saturate([1], SECOND * 2);
    let [first, second] = net.saturate([1, 2], SECOND * 20);
    assert!(first + second > 8.0 && first.min(second) > 3.0, "{first} and {second} Mbit/s");
    let pieces_sent = 22 * 10 * MEGABIT / MAX_PACKET_SIZE as u64;
    assert!(net.link(0).0.resources.pieces_lost < pieces_sent / 25);
}

#[test]
fn a_token_with_cargo_does_not_wait_for_the_bulk_of_another_layer() {
    let mut net = Net::bottleneck(10, MS * 20, MS * 20);
    net.saturate([1], SECOND);
    // The bulk needs 2.5 s more. Alone the cargo takes 70 ms, and here it has half the path.
    assert!(net.time_of_token(2000) <= MS * 35);
    assert!(net.time_of_token(MAX_DATA) <= MS * 250);
}

#[test]
fn bulk_does_not_fill_a_deep_queue_ahead_of_probes_and_renewals() {
    let mut net = Net::bottleneck(10, MS * 20, SECOND * 5);
    let [megabits] = net.saturate([1], SECOND * 10);
    let wait = net.time_of_token(100);
    assert!(megabits > 8.0 && wait <= MS * 250, "{megabits} Mbit/s, and a wait of {wait:?}");
}

#[test]
fn the_packet_size_follows_the_path_up_and_down() {
    let mut net = Net::connected(1);
    // A size allows for the longest headers, so these datagrams are some 90 bytes shorter.
    let paths =
        [(70_000, MAX_LINK_PACKET_SIZE), (1340, 1352), (8972, 8452), (600, 512), (1472, 1472)];
    for (max_datagram, expected) in paths {
        net.cluster.network.max_datagram = Some(max_datagram);
        let tags: Vec<_> = (0..20).map(|_| net.send(0, 1, MAX_DATA)).collect();
        net.run(SECOND * 2);
        assert!(tags.iter().all(|tag| net.received.contains_key(tag)), "{max_datagram}");
        assert_eq!(net.packet_size(), expected);
    }
}

#[test]
fn one_message_crosses_a_path_that_drops_large_datagrams() {
    for len in [1200, MAX_DATA] {
        let mut net = Net::new(1, 2);
        net.cluster.network.max_datagram = Some(1000);
        assert!(net.time_of_token(len) < MS * 500);
    }
}

#[test]
fn a_lowered_max_packet_size_is_never_exceeded() {
    let mut net = Net::new(1, 2);
    net.cluster.network.max_datagram = Some(70_000);
    net.link(0).1.transport.set_max_packet_size(1300);
    net.saturate([1], MS * 20);
    assert_eq!(net.packet_size(), 1300);
}

#[test]
fn a_peer_of_an_early_revision_gets_only_what_it_reads() {
    let mut ends = [1, 2].map(|n| (crate::fuzz::io(n), Link::default()));
    let to = ends[1].0.me();
    let (io, link) = &mut ends[0];
    (0..50).for_each(|_| _ = link.send(io, to, LAYER, vec![0; MAX_DATA], SECOND * 9).unwrap());
    for turn in 0..1000 {
        let [(sender, sender_link), (io, link)] =
            ends.get_disjoint_mut([turn % 2, 1 - turn % 2]).unwrap();
        sender.now = sender.now + MS;
        sender_link.handle_timeout(sender);
        sender_link.flush(sender);
        assert!(sender.transport.outbox.iter().len() <= 70);
        for (_, bytes) in sender.transport.outbox.iter() {
            let (addr, scratch) = (sender.me().addr, &mut Vec::new());
            let arrival = io.transport.receive(io.now, addr, bytes, scratch, &mut io.events);
            let Some(crate::transport::Arrival::Packet(packet)) = arrival else { panic!() };
            let message = packet.trailer.unwrap().message;
            assert!(bytes.len() <= MAX_PACKET_SIZE);
            assert_ne!(Packet::decode(message).unwrap().kind, Kind::Urgent);
            link.handle_datagram(io, sender.me(), 2, message);
        }
        sender.transport.outbox.clear();
    }
    assert_eq!(std::iter::from_fn(|| ends[1].1.poll()).count(), 50);
}

#[test]
fn packets_span_datagrams_only_while_the_path_loses_none() {
    let mut net = Net::connected(1);
    net.cluster.network.max_datagram = Some(MAX_PACKET_SIZE);
    let mut packets_for_a_message = |loss| {
        net.cluster.network.loss = loss;
        net.saturate([1], MS * 300);
        let sent = |net: &Net| net.cluster.node(0).stats().get("packets_sent").unwrap();
        let (packets, messages) = (sent(&net), net.received.len());
        net.saturate([1], MS * 300);
        (sent(&net) - packets) / (net.received.len() - messages) as u64
    };
    let datagrams = (MAX_DATA / MAX_PACKET_SIZE) as u64;
    let counts = [0.0, 0.05, 0.0].map(&mut packets_for_a_message);
    assert!(counts[0] <= 2 && counts[1] > datagrams && counts[2] <= 4, "{counts:?}");
}
