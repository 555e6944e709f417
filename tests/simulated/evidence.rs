//! ICMP errors and answers from another UUID find the dead long before `ack_timeout` would.

use swimring::sim::{Datagram, seeds};
use swimring::{Algo, Codec, Kind, Mode, Uuid};

use crate::*;

fn patient() -> Config {
    Config::new().ack_timeout(secs(30))
}

/// Hosts with these numbers of members. Ids run host by host.
fn hosts(sizes: &[usize], seed: u64) -> Cluster {
    let mut cluster = Cluster::new(seed, patient());
    cluster.network.delay = BEAT / 200..=BEAT / 100;
    for &size in sizes {
        let first = cluster.add();
        (1..size).for_each(|_| _ = cluster.add_beside(first));
    }
    cluster.run_until(secs(20), Cluster::is_converged);
    // New members also send pings that are no probes, and those draw errors too.
    let age = cluster.random_below(1000) as u32;
    cluster.run_for(secs(2) + BEAT * age / 10);
    cluster
}

#[test]
fn eight_crashes_on_one_host_are_found_under_its_icmp_rate_limit() {
    // Eight observers on one host share one error a second.
    let layouts = [(&[8, 8, 8][..], 10), (&[1, 1, 1, 8], 8), (&[1, 8], 16), (&[8, 8], 17)];
    for seed in seeds(5) {
        for (layout, limit) in layouts {
            let mut cluster = hosts(layout, seed);
            let victims = cluster.running().split_off(layout.iter().sum::<usize>() - 8);
            victims.iter().for_each(|&id| cluster.crash(id));
            cluster.run_until(secs(limit), Cluster::is_converged);
            assert_none_seen_as(&cluster, Status::Suspected, &cluster.running());
        }
    }
}

#[test]
fn a_paused_member_outlives_the_crashes_on_its_host() {
    for seed in seeds(4) {
        let mut cluster = hosts(&[4, 4, 4], seed);
        (9..12).for_each(|id| cluster.crash(id));
        cluster.pause(8);
        cluster.run_for(secs(50));
        cluster.resume(8);
        assert_eq!(cluster.seen_as(0, Status::Dead).len(), 3);
        cluster.run_until(secs(10), Cluster::is_converged);
        assert_none_seen_as(&cluster, Status::Suspected, &cluster.running());
    }
}

#[test]
fn one_faulty_link_does_not_bury_even_a_paused_member() {
    for (seed, fault) in seeds(6).zip([Cluster::reject, Cluster::fail_arp].into_iter().cycle()) {
        let mut cluster = Cluster::converged(5, seed, patient());
        fault(&mut cluster, 1, 2);
        cluster.run_for(secs(60));
        cluster.pause(2);
        cluster.run_for(secs(50));
        cluster.resume(2);
        assert_none_seen_as(&cluster, Status::Dead, &cluster.running());
    }
}

#[test]
fn another_uuid_at_a_members_address_buries_it() {
    let key = Codec::new(Algo::Aes128, Mode::Gcm, &[1; 16]).unwrap();
    for seed in seeds(12) {
        let config = if seed % 2 == 0 { patient() } else { patient().codec(key.clone()) };
        let mut cluster = Cluster::converged([2, 3, 10][seed as usize % 3], seed, config);
        let old = cluster.uuid(1);
        cluster.restart_with(1, |config| config.uuid(Uuid::from_u128(1)));
        cluster.run_until(secs(3), |cluster| cluster.seen_as(0, Status::Dead) == [old]);
        cluster.run_until(secs(2), Cluster::is_converged);
    }
}

#[test]
fn a_stranger_at_a_members_address_buries_it_and_stays_apart() {
    for seed in seeds(4) {
        let mut cluster = Cluster::converged(5, seed, patient());
        let stranger = |config: Config| config.seeds([Cluster::addr(9).into()]);
        let old = cluster.uuid(1);
        cluster.restart_with(1, |config| stranger(config).uuid(Uuid::from_u128(1)));
        cluster.run_until(secs(3), |cluster| cluster.seen_as(0, Status::Dead) == [old]);
        assert_eq!((cluster.node(0).size(), cluster.node(1).size()), (5, 1));
    }
}

/// Makes node `id` a stock member that answers every ping of node 0 under `uuid`, for `span`.
fn answer_as_stock(cluster: &mut Cluster, id: usize, uuid: Uuid, span: Duration) {
    let (from, to) = (Cluster::addr(id), Cluster::addr(0));
    let std::net::IpAddr::V4(ip) = from.ip() else { unreachable!() };
    let bytes = [
        &b"\x83\x00\x01\x01\xce"[..],
        &ip.octets(),
        b"\x02\xcd\x0c\xe5\x82\x00\xc4\x10",
        &uuid.to_bytes_le(),
        b"\x02\x83\x00\x01\x01\x01\x02\x01",
    ]
    .concat();
    cluster.network.recording = Some(Vec::new());
    let until = cluster.now() + span;
    while cluster.now() < until {
        cluster.run_for(BEAT);
        let sent = cluster.network.recording.replace(Vec::new()).unwrap();
        for _ in sent.iter().filter(|datagram| datagram.to == from) {
            cluster.inject(Datagram { from, to, bytes: bytes.clone() });
        }
    }
}

#[test]
fn a_stock_member_may_be_silent_for_minutes_but_not_replaced() {
    let mut cluster = Cluster::converged(1, 1, Config::new());
    let (old, new) = (Uuid::from_u128(1), Uuid::from_u128(2));
    cluster.with(0, |node| node.add_member(old, Cluster::addr(1))).unwrap();
    answer_as_stock(&mut cluster, 1, old, secs(2));
    assert_eq!(cluster.node(0).member_stats(old).unwrap().kind, Kind::Stock);
    cluster.run_for(secs(140));
    assert_eq!(cluster.seen_as(0, Status::Dead).len(), 0);
    answer_as_stock(&mut cluster, 1, new, secs(6));
    assert_eq!(cluster.seen_as(0, Status::Dead), [old]);
}

fn unplug(cluster: &mut Cluster, id: usize) {
    for other in cluster.running().into_iter().filter(|&other| other != id) {
        cluster.fail_arp(other, id);
        cluster.fail_arp(id, other);
    }
}

#[test]
fn a_host_that_stays_unreachable_is_dead_and_buries_nobody_itself() {
    for (seed, size) in seeds(6).zip([3, 5, 20].into_iter().cycle()) {
        let mut cluster = Cluster::converged(size, seed, patient());
        unplug(&mut cluster, 1);
        let others: Vec<_> = (0..size).filter(|&id| id != 1).collect();
        cluster.run_until(secs(11), |cluster| cluster.agree(&others));
        cluster.run_for(secs(30));
        assert_eq!(cluster.seen_as(1, Status::Dead).len(), 0);
    }
}

#[test]
fn a_short_arp_failure_kills_nobody() {
    for seed in seeds(6) {
        let mut cluster = Cluster::converged(5, seed, patient());
        unplug(&mut cluster, 1);
        cluster.run_for(secs(6));
        cluster.heal();
        cluster.run_for(secs(30));
        assert_none_seen_as(&cluster, Status::Dead, &cluster.running());
        assert!(cluster.is_converged());
    }
}
