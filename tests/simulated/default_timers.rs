//! Without an `ack_timeout`, a silent native member is found in seconds, and no live one is buried.

use swimring::Uuid;
use swimring::sim::seeds;

use crate::*;

#[test]
fn a_silent_native_member_is_dead_in_about_six_seconds() {
    for (seed, size) in seeds(12).zip([2, 3, 5, 40].into_iter().cycle()) {
        let mut cluster = Cluster::converged(size, seed, Config::new());
        cluster.vanish(1);
        let took = cluster.run_until(secs(6) + BEAT, |cluster| is_dead_everywhere(cluster, 1));
        assert!(took >= secs(5) - BEAT, "{took:?}");
    }
}

#[test]
fn a_member_that_may_be_a_stock_one_gets_150_seconds() {
    let mut cluster = Cluster::converged(3, 1, Config::new());
    cluster.with(0, |node| node.add_member(Uuid::from_u128(9), Cluster::addr(9))).unwrap();
    let took = cluster.run_until(secs(160), |cluster| !cluster.seen_as(0, Status::Dead).is_empty());
    assert!(took >= secs(150), "{took:?}");
}

#[test]
fn an_ack_timeout_holds_until_it_is_taken_back() {
    let mut cluster = Cluster::converged(2, 1, Config::new().ack_timeout(secs(30)));
    let configure = |cluster: &mut Cluster, config| {
        cluster.with(0, |node| node.configure(&config, Cluster::addr(0))).unwrap();
    };
    configure(&mut cluster, Config::new());
    cluster.vanish(1);
    cluster.run_for(secs(20));
    assert!(!is_dead_everywhere(&cluster, 1));
    configure(&mut cluster, Config::new().with_defaults());
    cluster.run_until(secs(6), |cluster| is_dead_everywhere(cluster, 1));
}

#[test]
fn nobody_dies_of_heavy_loss_or_of_distance() {
    let (near, far) = (BEAT / 100, BEAT * 3 / 2);
    for (seed, size) in seeds(3).zip([2, 3, 20].into_iter().cycle()) {
        for (loss, delay) in [(0.3, near), (0.0, far), (0.3, far)] {
            let mut cluster = Cluster::converged(size, seed, Config::new());
            (cluster.network.loss, cluster.network.delay) = (loss, delay..=delay);
            cluster.run_for(secs(300));
            assert_none_seen_as(&cluster, Status::Dead, &cluster.running());
        }
    }
}

#[test]
fn a_distant_member_is_measured_and_its_probes_are_not_repeated() {
    let mut cluster = Cluster::new(1, Config::new());
    cluster.network.delay = BEAT * 3 / 2..=BEAT * 3 / 2;
    (0..2).for_each(|_| _ = cluster.add());
    cluster.run_for(secs(30));
    let round_trip = cluster.node(0).member_stats(cluster.uuid(1)).unwrap().round_trip;
    assert!(round_trip.is_some_and(|time| time > BEAT * 2), "{round_trip:?}");
    cluster.network.sent = Default::default();
    cluster.run_for(secs(10));
    // A ping and an ack for each member and heartbeat make 40, and repeated pings would make 80.
    assert!(cluster.network.sent.datagrams < 50, "{:?}", cluster.network.sent);
}

#[test]
fn heavy_loss_does_not_wake_the_second_holder_of_a_uuid() {
    let mut cluster = Cluster::converged(3, 1, Config::new());
    let uuid = cluster.uuid(2);
    let twin = cluster.add_with(|config| config.uuid(uuid));
    cluster.run_for(secs(10));
    cluster.take_events(twin);
    cluster.network.loss = 0.3;
    cluster.run_for(secs(600));
    assert_eq!(cluster.events(twin), []);
}

#[test]
fn an_overlay_drops_a_silent_node_in_seconds_and_none_for_heavy_loss() {
    let mut cluster = Cluster::new(1, Config::new().overlay(true));
    for _ in 0..8 {
        let id = cluster.add();
        cluster.with(id, |node| node.open_router(1)).unwrap();
    }
    cluster.run_for(secs(20));
    let shares = |cluster: &Cluster| -> Vec<_> {
        (0..7).map(|id| cluster.node(id).owned_ranges().to_vec()).collect()
    };
    let before = shares(&cluster);
    (cluster.network.loss, cluster.network.delay) = (0.3, BEAT * 3 / 2..=BEAT * 3 / 2);
    for _ in 0..3000 {
        cluster.run_for(BEAT * 2);
        assert_eq!(shares(&cluster), before);
    }
    cluster.heal();
    cluster.vanish(7);
    cluster.run_until(secs(7), |cluster| shares(cluster) != before);
}
