//! News is fast, tables converge, and both are cheap.

use swimring::sim::seeds;
use swimring::{Algo, Codec, Mode};

use crate::*;

#[test]
fn an_update_takes_network_time_and_at_most_four_datagrams_a_member() {
    for (seed, size) in seeds(6).zip([3, 10, 100].into_iter().cycle()) {
        let hourly = Config::new().heartbeat_rate(secs(3600));
        let mut cluster = Cluster::new(seed, hourly);
        (0..size).for_each(|_| _ = cluster.add());
        cluster.run_for(secs(60));
        assert!(cluster.is_converged());
        cluster.network.sent = Default::default();
        set_payload(&mut cluster, 1, &[1; 1200]);
        cluster.run_until(Duration::from_millis(8), Cluster::is_converged);
        cluster.run_for(secs(60));
        assert!(cluster.network.sent.datagrams <= 3 * size, "{:?}", cluster.network.sent);
    }
}

#[test]
fn a_join_takes_network_time_with_a_key_too() {
    let key = Codec::new(Algo::Aes128, Mode::Gcm, &[7; 16]).unwrap();
    for (seed, codec) in seeds(6).zip([Codec::PLAIN, key].into_iter().cycle()) {
        let mut cluster = Cluster::converged(5, seed, Config::new().codec(codec));
        let joiner = cluster.add();
        let has_joined = |cluster: &Cluster| has_noticed(cluster, joiner, Notice::Joined);
        cluster.run_until(Duration::from_millis(20), has_joined);
    }
}

#[test]
fn an_idle_member_sends_one_datagram_a_heartbeat_whatever_the_payloads() {
    let mut cluster = Cluster::converged(100, 1, quick());
    (0..100).for_each(|id| set_payload(&mut cluster, id, &[id as u8; 1200]));
    cluster.run_for(BEAT * 20);
    assert!(bytes_per_member_beat(&mut cluster, BEAT, 30) <= 125);
    assert_eq!(cluster.network.sent.datagrams, 100 * 30);
}

#[test]
fn a_storm_of_payloads_delays_no_death_keeps_to_its_budget_and_ends() {
    for seed in seeds(2) {
        let mut cluster = Cluster::converged(100, seed, quick());
        let idle = bytes_per_member_beat(&mut cluster, BEAT, 10);
        cluster.crash(50);
        cluster.network.sent = Default::default();
        for tenth in 0..22 {
            cluster
                .running()
                .into_iter()
                .for_each(|id| set_payload(&mut cluster, id, &[tenth; 1200]));
            cluster.run_for(BEAT / 10);
        }
        assert!(is_dead_everywhere(&cluster, 50));
        // The burst and 2.2 heartbeats of news, and as many pulls as there were probes.
        let budget = 256 * 32 / 10 + 3 * 100;
        assert!(cluster.network.sent.datagrams <= 100 * budget, "{:?}", cluster.network.sent);
        cluster.run_until(BEAT * 5, Cluster::is_converged);
        cluster.run_for(BEAT * 100);
        assert!(bytes_per_member_beat(&mut cluster, BEAT, 50) <= idle + 15);
    }
}

#[test]
fn small_packets_carry_the_table_too() {
    let mut cluster = Cluster::new(1, quick().max_packet_size(512));
    cluster.network.recording = Some(Vec::new());
    for id in 0..60 {
        cluster.add();
        set_payload(&mut cluster, id, &[1; 200]);
    }
    cluster.run_until(BEAT * 5, Cluster::is_converged);
    assert!(cluster.network.recording.iter().flatten().all(|datagram| datagram.bytes.len() <= 512));
    let refusal = cluster.with(0, |node| node.set_payload(&[1; 400])).unwrap_err();
    assert!(refusal.to_string().contains("max_packet_size"), "{refusal}");
}

/// `SWIMRING_MEMBERS` changes the size; `docs/benchmarks.md` has the figures for 2,000.
#[test]
fn a_large_cluster_bootstraps_and_buries_ten_crashes_at_once() {
    let size = std::env::var("SWIMRING_MEMBERS").map_or(500, |text| text.parse().unwrap());
    let mut cluster = Cluster::new(seeds(1).start, Config::new());
    (cluster.network.loss, cluster.clock_skew) = (0.01, Duration::from_millis(20));
    (0..size).for_each(|_| _ = cluster.add());
    let bootstrap = cluster.run_until(secs(20), Cluster::is_converged);
    cluster.network.loss = 0.0;
    cluster.run_for(secs(10));
    let idle = bytes_per_member_beat(&mut cluster, secs(1), 10);
    let small = bytes_per_member_beat(&mut Cluster::converged(100, 1, Config::new()), secs(1), 10);
    assert!(idle.abs_diff(small) <= 2, "{idle} against {small}");
    cluster.network.loss = 0.01;
    (1..=10).for_each(|id| cluster.crash(id));
    let burial =
        cluster.run_until(secs(10), |cluster| (1..=10).all(|id| is_dead_everywhere(cluster, id)));
    cluster.run_for(secs(10));
    assert!(cluster.running().into_iter().all(|id| cluster.seen_as(id, Status::Dead).len() == 10));
    println!("{size} members: bootstrap {bootstrap:?}, ten burials {burial:?}, idle {idle} bytes");
}

#[test]
fn a_seed_decides_the_whole_run() {
    let transcript = |seed| {
        let mut cluster = Cluster::new(seed, quick());
        (cluster.network.loss, cluster.network.recording) = (0.2, Some(Vec::new()));
        (0..8).for_each(|_| _ = cluster.add());
        cluster.run_for(BEAT * 10);
        cluster.crash(3);
        cluster.run_for(BEAT * 10);
        cluster.network.recording.take()
    };
    assert!(transcript(1) == transcript(1) && transcript(1) != transcript(2));
}
