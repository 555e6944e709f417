//! The dead are found within a bound, and the living are left alone.

use swimring::sim::seeds;
use swimring::{Changes, GcMode, Uuid};

use crate::*;

#[test]
fn a_crash_is_known_in_about_two_heartbeats_on_default_timers() {
    for (seed, size) in seeds(12).zip([2, 3, 5, 40].into_iter().cycle()) {
        let mut cluster = Cluster::converged(size, seed, Config::new());
        cluster.crash(1);
        let took = cluster.run_until(secs(3), |cluster| is_dead_everywhere(cluster, 1));
        assert!((secs(1)..=secs(2) + BEAT / 2).contains(&took), "{took:?}");
    }
}

#[test]
fn a_silent_member_gets_five_timeouts_and_little_more_for_any_timers() {
    let timers = [(BEAT, BEAT / 2), (BEAT, BEAT * 3), (secs(1), secs(30)), (secs(10), BEAT)];
    for seed in seeds(3) {
        for (size, (beat, ack)) in [2, 3, 20].into_iter().flat_map(|size| timers.map(|t| (size, t)))
        {
            let config = Config::new().heartbeat_rate(beat).ack_timeout(ack);
            let mut cluster = Cluster::converged(size, seed, config);
            cluster.vanish(1);
            cluster.run_for(ack * 5 - ack / 10);
            assert_eq!(cluster.seen_as(0, Status::Dead).len(), 0);
            cluster.run_until(beat + ack, |cluster| is_dead_everywhere(cluster, 1));
        }
    }
}

#[test]
fn the_last_member_standing_buries_all_the_others() {
    for (seed, kill) in seeds(4).zip([Cluster::crash, Cluster::vanish].into_iter().cycle()) {
        let mut cluster = Cluster::converged(6, seed, quick());
        (1..6).for_each(|id| kill(&mut cluster, id));
        cluster.run_until(BEAT * 30, Cluster::is_converged);
    }
}

#[test]
fn a_dead_entry_stays_as_long_as_tarantool_keeps_it_and_for_ever_without_gc() {
    let mut cluster = Cluster::converged(4, 1, Config::new());
    let keep = Config::new().gc_mode(GcMode::Off);
    cluster.with(2, |node| node.configure(&keep, Cluster::addr(2))).unwrap();
    cluster.crash(1);
    cluster.run_for(secs(7 * 30));
    assert_eq!((cluster.node(0).size(), cluster.node(2).size()), (4, 4));
    cluster.run_for(secs(600));
    assert_eq!((cluster.node(0).size(), cluster.node(2).size()), (3, 4));
}

#[test]
fn a_quit_is_seen_as_left_and_never_as_dead() {
    for seed in seeds(5) {
        let mut cluster = Cluster::converged(10, seed, quick());
        cluster.cut(3, 5);
        cluster.quit(3);
        cluster.run_for(BEAT * 20);
        for id in cluster.running() {
            assert_eq!(cluster.seen_as(id, Status::Left), [cluster.uuid(3)]);
            assert_eq!((cluster.seen_as(id, Status::Dead).len(), cluster.node(id).size()), (0, 9));
        }
    }
}

#[test]
fn no_command_sends_anything_after_a_quit() {
    let mut cluster = Cluster::converged(3, 1, quick());
    let peer = cluster.uuid(1);
    let sent = cluster.with(0, |node| {
        node.quit();
        _ = (node.ping(peer), node.set_payload(b"late"));
        node.handle_timeout();
        node.outbox().iter().count()
    });
    assert_eq!(sent, 2, "one quit for each peer");
}

#[test]
fn heavy_loss_kills_nobody() {
    for seed in seeds(3) {
        let mut cluster = Cluster::converged(50, seed, quick());
        (cluster.network.loss, cluster.network.duplication) = (0.3, 0.05);
        cluster.run_for(BEAT * 200);
        assert_none_seen_as(&cluster, Status::Dead, &cluster.running());
    }
}

#[test]
fn a_member_that_cannot_receive_takes_nobody_with_it() {
    for seed in seeds(5) {
        let mut cluster = Cluster::converged(20, seed, quick());
        (0..20).for_each(|id| cluster.cut(id, 7));
        cluster.run_for(BEAT * 15);
        assert_eq!(cluster.seen_as(7, Status::Dead).len(), 0);
        assert_eq!(cluster.node(7).stats().get("local_health"), Some(8));
        cluster.run_for(BEAT * 100);
        let others: Vec<_> = (0..20).filter(|&id| id != 7).collect();
        assert!(cluster.agree(&others));
        cluster.heal();
        cluster.run_until(BEAT * 20, Cluster::is_converged);
        assert_none_seen_as(&cluster, Status::Suspected, &others);
        assert_none_seen_as(&cluster, Status::Dead, &others);
        assert!(has_noticed(&cluster, 7, Notice::DeclaredDead));
    }
}

#[test]
fn one_cut_or_firewalled_link_raises_no_suspicion() {
    for (seed, cut) in seeds(10).zip([Cluster::cut, Cluster::reject].into_iter().cycle()) {
        let mut cluster = Cluster::converged(7, seed, quick());
        cut(&mut cluster, 1, 2);
        cut(&mut cluster, 2, 1);
        set_payload(&mut cluster, 1, b"through the others");
        cluster.run_for(BEAT * 200);
        assert_none_seen_as(&cluster, Status::Suspected, &cluster.running());
        assert!(cluster.is_converged());
    }
}

#[test]
fn a_member_resumed_with_acks_queued_accuses_nobody() {
    for (seed, pause) in seeds(12).zip([BEAT, BEAT * 2, BEAT * 50].into_iter().cycle()) {
        let mut cluster = Cluster::converged(10, seed, quick());
        let probes = |cluster: &Cluster| cluster.node(4).stats().get("probes");
        let before = probes(&cluster);
        // It is the one of its pair to ping in about every second heartbeat.
        cluster.run_until(BEAT * 30, |cluster| probes(cluster) > before);
        cluster.pause(4);
        cluster.run_for(pause);
        cluster.resume(4);
        cluster.run_until(BEAT * 10, Cluster::is_converged);
        assert_eq!(
            cluster.seen_as(4, Status::Suspected).len() + cluster.seen_as(4, Status::Dead).len(),
            0
        );
        assert_eq!(cluster.seen_as(0, Status::Dead).is_empty(), pause < BEAT * 3);
        assert_none_seen_as(&cluster, Status::Dead, &[0, 1, 2, 3, 5, 6, 7, 8, 9]);
    }
}

#[test]
fn a_hung_host_dies_after_its_stall_limit_and_returns_with_its_host() {
    let mut cluster = Cluster::converged(4, 1, quick().stall_limit(secs(3)));
    cluster.run_for(secs(10));
    cluster.set_hung(2, true);
    cluster.run_for(secs(2));
    assert!(cluster.is_converged());
    cluster.run_until(secs(2), |cluster| cluster.seen_as(0, Status::Dead) == [cluster.uuid(2)]);
    cluster.run_for(BEAT);
    cluster.set_hung(2, false);
    cluster.run_until(secs(1), Cluster::is_converged);
    for notice in [Notice::Stalled, Notice::Resumed, Notice::DeclaredDead] {
        assert!(has_noticed(&cluster, 2, notice), "{notice:?}");
    }
}

#[test]
fn a_member_added_by_hand_that_never_starts_is_dead_everywhere_and_told_to_nobody() {
    let mut cluster = Cluster::converged(3, 1, quick());
    let ghost = Uuid::from_u128(9);
    cluster.with(0, |node| node.add_member(ghost, Cluster::addr(9))).unwrap();
    cluster.run_for(BEAT * 30);
    assert_eq!(cluster.seen_as(0, Status::Dead), [ghost]);
    let is_about_ghost = |event: &Event| matches!(event, Event::Member { member, changes } if member.uuid == ghost && *changes != Changes::empty());
    assert!(
        !cluster.events(1).iter().any(is_about_ghost) && cluster.node(1).member(ghost).is_none()
    );
}

#[test]
fn a_member_added_with_port_0_stays_out_of_packets_and_is_found_when_it_starts() {
    let mut cluster = Cluster::converged(4, 1, quick());
    let (uuid, addr) = (Uuid::from_u128(9), "10.77.78.79:0".parse().unwrap());
    cluster.network.recording = Some(Vec::new());
    cluster.with(0, |node| node.add_member(uuid, addr)).unwrap();
    assert_eq!(cluster.node(0).member(uuid).unwrap().addr, addr);
    cluster.run_until(BEAT * 30, |cluster| cluster.seen_as(0, Status::Dead) == [uuid]);
    // At generation 0 it must be shown the dead entry, to outbid it.
    cluster.add_with(|config| config.uuid(uuid).generation(0));
    cluster.run_until(BEAT * 10, Cluster::is_converged);
    for datagram in cluster.network.recording.take().unwrap() {
        assert_ne!(datagram.to, addr);
        let std::net::IpAddr::V4(ip) = addr.ip() else { unreachable!() };
        let octets = ip.octets();
        let is_its_ip = |bytes: &[u8]| bytes == octets || bytes.iter().rev().eq(&octets);
        assert!(!datagram.bytes.windows(4).any(is_its_ip), "{datagram:?}");
    }
}
