//! Rotation of codecs, and what changed or recorded packets can do.

use swimring::limits::MAX_PAYLOAD;
use swimring::sim::{Cluster, Datagram, seeds};
use swimring::{Algo, Codec, Config, Event, Keyring, Member, Mode, Status};

use crate::hosts::{Hosts, MS, SECOND};

pub fn codec(algo: Algo, mode: Mode, key: u8) -> Codec {
    Codec::new(algo, mode, &[key; 32][..algo.key_size()]).unwrap()
}

pub fn keyed(keyring: impl Into<Keyring>) -> Config {
    Config::new().codec(keyring)
}

fn gcm() -> Codec {
    codec(Algo::Aes256, Mode::Gcm, 1)
}

fn rotate(old: Codec, new: Codec) {
    let both =
        |send: &Codec, also: &Codec| Keyring::from(send.clone()).accept(also.clone()).unwrap();
    for seed in seeds(2) {
        let mut hosts = Hosts::new(5, seed, keyed(old.clone()));
        hosts.cluster.network.delay = MS..=MS * 5;
        let mut made = 0;
        for keyring in [both(&old, &new), both(&new, &old), new.clone().into()] {
            for id in 0..5 {
                let config = keyed(keyring.clone());
                hosts.cluster.with(id, |node| node.configure(&config, Cluster::addr(id))).unwrap();
                // Calls are in flight at each change. The pause outlasts every timer of the link.
                for step in 0..40 {
                    hosts.run_for(if step == 20 { SECOND * 90 } else { MS * 3 });
                    hosts.call_at_random(&[8, 1300, 20_000], SECOND);
                    made += 1;
                }
            }
        }
        hosts.run_for(SECOND);
        assert_eq!((hosts.succeeded, hosts.alarms), (made, 0), "{:?}", hosts.failed);
        for id in 0..5 {
            assert_eq!(
                (hosts.stat(id, "suspicions"), hosts.stat(id, "packets_unreadable")),
                (0, 0)
            );
        }
    }
}

#[test]
fn rotating_from_plain_text_to_a_key_raises_no_suspicion_and_fails_no_call() {
    rotate(Codec::PLAIN, codec(Algo::Aes128, Mode::Cbc, 1));
    rotate(Codec::PLAIN, gcm());
}

#[test]
fn rotating_from_key_to_key_raises_no_suspicion_and_fails_no_call() {
    for mode in [Mode::Cbc, Mode::Ofb, Mode::Gcm] {
        rotate(codec(Algo::Aes128, mode, 1), codec(Algo::Aes128, mode, 2));
    }
}

#[test]
fn rotating_from_cbc_to_gcm_raises_no_suspicion_and_fails_no_call() {
    rotate(codec(Algo::Aes256, Mode::Cbc, 1), gcm());
}

#[test]
fn stats_show_who_still_uses_the_old_codec_and_who_cannot_be_read() {
    let old = codec(Algo::Aes128, Mode::Cbc, 1);
    let mut cluster = Cluster::converged(2, 1, keyed(old.clone()));
    let mut after = |keyring: Keyring| {
        cluster.with(0, |node| node.configure(&keyed(keyring), Cluster::addr(0))).unwrap();
        cluster.run_for(SECOND * 3);
        let stats = cluster.node(0).stats();
        let sender = Cluster::addr(1).to_string();
        [
            ("packets_opened", "0:aes256-gcm"),
            ("packets_opened", "1:aes128-cbc"),
            ("packets_unreadable", &sender),
        ]
        .map(|(name, label)| stats.get_labeled(name, label).unwrap_or(0) > 0)
    };
    assert_eq!(after(Keyring::from(gcm()).accept(old).unwrap()), [false, true, false]);
    assert_eq!(after(gcm().into()), [false, false, true]);
}

#[test]
fn the_largest_payload_travels_under_gcm() {
    let mut cluster = Cluster::converged(3, 1, keyed(gcm()).cluster("named"));
    cluster.with(1, |node| node.set_payload(&[7; MAX_PAYLOAD])).unwrap();
    let joiner = cluster.add();
    cluster.run_until(SECOND * 5, Cluster::is_converged);
    assert_eq!(cluster.node(joiner).member(cluster.uuid(1)).unwrap().payload.len(), MAX_PAYLOAD);
}

/// Every datagram of a cluster's life: node 2 joins, probes, calls, is called and quits.
fn record(codec: Codec) -> (Hosts, Vec<Datagram>) {
    let mut hosts = Hosts::new(2, 1, keyed(codec));
    hosts.cluster.network.recording = Some(Vec::new());
    hosts.cluster.add();
    hosts.cluster.with(2, |node| node.accept_calls(true));
    hosts.run_for(SECOND * 3);
    for (from, to) in [(2, 0), (0, 2), (1, 0), (0, 1)] {
        hosts.call(from, to, 8, SECOND);
    }
    hosts.run_for(SECOND);
    hosts.cluster.quit(2);
    hosts.run_for(MS * 100);
    assert_eq!(hosts.succeeded, 4);
    assert_eq!(hosts.cluster.node(0).member(hosts.cluster.uuid(2)).unwrap().status, Status::Left);
    let recording = hosts.cluster.network.recording.take().unwrap();
    (hosts, recording)
}

fn table(cluster: &Cluster) -> Vec<Member> {
    cluster.node(0).members().cloned().collect()
}

/// Hands node 0 each datagram, and checks that each is counted as dropped and does nothing.
fn assert_ignored(hosts: &mut Hosts, datagrams: impl Iterator<Item = Datagram>) {
    hosts.cluster.take_events(0);
    let (members, mut drops) = (table(&hosts.cluster), hosts.stat(0, "drops"));
    for datagram in datagrams {
        hosts.cluster.inject(Datagram { to: Cluster::addr(0), ..datagram });
        drops += 1;
    }
    assert_eq!((table(&hosts.cluster), hosts.stat(0, "drops")), (members, drops));
    let events = hosts.cluster.take_events(0);
    assert!(events.iter().all(|event| matches!(event, Event::Log { .. })), "{events:?}");
}

fn flips(datagram: &Datagram) -> impl Iterator<Item = Datagram> {
    (0..datagram.bytes.len() * 8).map(|bit| {
        let mut flipped = datagram.clone();
        flipped.bytes[bit / 8] ^= 1 << (bit % 8);
        flipped
    })
}

#[test]
fn under_gcm_every_bit_flip_is_counted_and_changes_nothing() {
    let (mut hosts, recording) = record(gcm());
    assert_ignored(&mut hosts, recording.iter().flat_map(flips));
    let bits = recording.iter().map(|datagram| datagram.bytes.len() as u64 * 8).sum();
    assert_eq!(hosts.cluster.node(0).stats().get_labeled("drops", "undecryptable"), Some(bits));
}

/// The recording includes what was meant for other nodes, and node 0's own packets.
fn assert_replays_are_ignored(codec: Codec) {
    let (mut hosts, recording) = record(codec);
    let gone = hosts.cluster.uuid(2);
    for _ in 0..2 {
        for _ in 0..3 {
            assert_ignored(&mut hosts, recording.iter().cloned());
            hosts.run_for(MS * 500);
            assert!(hosts.cluster.node(0).member(gone).is_none_or(|m| m.status == Status::Left));
        }
        hosts.restart(0);
    }
    hosts.run_for(SECOND * 5);
    hosts.call(1, 0, 8, SECOND);
    hosts.run_for(SECOND);
    assert_eq!((hosts.succeeded, hosts.ran.len()), (5, 5));
}

#[test]
fn under_gcm_every_replay_is_counted_and_changes_nothing_even_after_a_restart() {
    assert_replays_are_ignored(gcm());
}

#[test]
fn under_the_stock_modes_every_replay_is_counted_and_changes_nothing() {
    for mode in [Mode::Ecb, Mode::Cbc, Mode::Cfb, Mode::Ofb] {
        assert_replays_are_ignored(codec(Algo::Aes128, mode, 1));
    }
}

#[test]
fn under_the_stock_modes_no_bit_flip_changes_a_call() {
    for mode in [Mode::Ecb, Mode::Cbc, Mode::Cfb, Mode::Ofb] {
        let mut hosts = Hosts::new(2, 1, keyed(codec(Algo::Aes128, mode, 1)));
        hosts.call(1, 0, 8, SECOND);
        hosts.run_for(MS * 100);
        hosts.cluster.network.recording = Some(Vec::new());
        hosts.call(1, 0, 64, SECOND);
        // The changed copies come first, while the packet's counter is still unused.
        let call = hosts.cluster.network.recording.take().unwrap().remove(0);
        flips(&call).for_each(|flipped| hosts.cluster.inject(flipped));
        hosts.run_for(MS * 100);
        assert_eq!((hosts.succeeded, hosts.ran.len()), (2, 2));
    }
}

#[test]
fn no_two_gcm_packets_share_a_nonce_across_restarts() {
    let mut hosts = Hosts::new(3, 1, keyed(gcm()));
    hosts.cluster.network.recording = Some(Vec::new());
    for round in 0..30 {
        match round % 2 {
            0 => hosts.restart(1),
            _ => hosts.cluster.with(1, |node| {
                node.suspend();
                node.restart([round; 32]);
            }),
        }
        hosts.run_for(SECOND);
    }
    let recording = hosts.cluster.network.recording.take().unwrap();
    let salts_and_counters: std::collections::HashSet<_> =
        recording.iter().map(|datagram| &datagram.bytes[..24]).collect();
    assert!(recording.len() > 300 && salts_and_counters.len() == recording.len());
}
