//! IPv6 members, alone and beside IPv4 ones. The network refuses a datagram above the minimum MTU.

use swimring::limits::{MAX_DATA, MAX_PAYLOAD};
use swimring::sim::{Cluster, Datagram, seeds};
use swimring::wire::Dissection;
use swimring::{Algo, Codec, Config, ElectionOptions, Event, Kind, Mode, Status, Uuid, Voters};

use super::{BEAT, assert_none_seen_as, is_dead_everywhere, quick, secs, set_payload};

fn ipv6_cluster(size: usize, seed: u64, config: Config) -> Cluster {
    let mut cluster = Cluster::new(seed, config);
    (0..size).for_each(|_| _ = cluster.add_ipv6(Cluster::ipv6_addr(0)));
    cluster.run_until(BEAT * 50, Cluster::is_converged);
    cluster
}

fn gcm() -> Codec {
    Codec::new(Algo::Aes128, Mode::Gcm, &[7; 16]).unwrap()
}

#[test]
fn a_full_payload_reaches_every_member_under_every_codec() {
    let modes = [Mode::Ecb, Mode::Cbc, Mode::Cfb, Mode::Ofb, Mode::Gcm];
    let aes = modes.map(|mode| Codec::new(Algo::Aes256, mode, &[7; 32]).unwrap());
    let des = Codec::new(Algo::Des, Mode::Cbc, &[7; 8]).unwrap();
    for codec in aes.into_iter().chain([des, Codec::PLAIN]) {
        // Every optional field is present, and the generation has its longest form.
        let config = quick().codec(codec).cluster("longest").generation(u64::MAX - 1);
        let mut cluster = ipv6_cluster(5, 1, config);
        // The own record then rides on probes through a proxy, which are the longest packets.
        cluster.cut_both_ways(1, 2);
        for round in 0..40 {
            (0..5).for_each(|id| set_payload(&mut cluster, id, &[round; MAX_PAYLOAD]));
            cluster.run_for(BEAT / 3);
        }
        cluster.add_ipv6(Cluster::ipv6_addr(0));
        cluster.heal();
        cluster.run_until(BEAT * 50, Cluster::is_converged);
        for id in cluster.running() {
            assert_eq!(cluster.node(id).stats().get_labeled("drops", "oversized"), Some(0));
        }
    }
}

#[test]
fn a_crash_is_found_and_a_cut_link_is_not_taken_for_one() {
    for seed in seeds(5) {
        let mut cluster = ipv6_cluster(8, seed, quick().codec(gcm()));
        cluster.cut_both_ways(1, 2);
        cluster.run_for(BEAT * 50);
        cluster.crash(3);
        cluster.run_until(BEAT * 5, |cluster| is_dead_everywhere(cluster, 3));
        assert_none_seen_as(&cluster, Status::Suspected, &cluster.running());
    }
}

#[test]
fn voters_elect_a_leader_and_the_longest_call_is_answered() {
    let mut cluster = ipv6_cluster(4, 1, quick().codec(gcm()));
    let voters: Vec<_> = (0..3).map(|id| cluster.uuid(id)).collect();
    let elections = [0, 1, 2, 3].map(|id| {
        let mut options = ElectionOptions::new(Voters::List(voters.clone()));
        options.state_dir = (id < 3).then(|| "simulated".into());
        cluster.open_election(id, &options)
    });
    cluster.run_for(secs(10));
    let ring = cluster.with(3, |node| node.open_ring(elections[3], "jobs")).unwrap();
    let lock = cluster.with(3, |node| node.start_lock(ring, secs(5))).unwrap();
    cluster.with(0, |node| node.accept_calls(true));
    cluster.with(1, |node| node.start_call(voters[0], &[1; MAX_DATA], secs(5))).unwrap();
    cluster.run_for(secs(5));
    cluster.with(3, |node| node.take_result(lock)).unwrap().unwrap();
    let is_call = |it: &Event| matches!(it, Event::Call(call) if call.data.len() == MAX_DATA);
    assert!(cluster.events(0).iter().any(is_call));
}

#[test]
fn an_overlay_gives_each_key_one_owner_even_in_the_smallest_packets() {
    let mut cluster = Cluster::new(1, quick().codec(gcm()).overlay(true).max_packet_size(512));
    for _ in 0..40 {
        let id = cluster.add_ipv6(Cluster::ipv6_addr(0));
        cluster.with(id, |node| node.open_router(1)).unwrap();
        cluster.run_for(BEAT);
    }
    cluster.run_for(secs(5));
    let ranges = cluster.running().into_iter().flat_map(|id| cluster.node(id).owned_ranges());
    let mut ranges: Vec<_> = ranges.map(|range| (range.start().0, range.end().0)).collect();
    ranges.sort();
    assert!(ranges.len() >= 40);
    assert!(ranges.windows(2).all(|pair| pair[0].1 + 1 == pair[1].0));
}

const DUAL_STACK: [usize; 3] = [0, 3, 8];
const IPV4: [usize; 3] = [1, 2, 7];
const IPV6: [usize; 3] = [4, 5, 6];

/// Its members join by every way that there is, and the last two after the IPv6 members.
fn mixed_cluster(seed: u64, config: Config) -> Cluster {
    let mut cluster = Cluster::new(seed, config);
    cluster.network.recording = Some(Vec::new());
    cluster.add_dual_stack(Cluster::addr(0));
    (0..2).for_each(|_| _ = cluster.add());
    cluster.add_dual_stack(Cluster::addr(1));
    cluster.run_for(BEAT * 20);
    cluster.add_ipv6(Cluster::ipv6_addr(0));
    cluster.add_ipv6(Cluster::ipv6_addr(4));
    let id = cluster.add_ipv6(Cluster::addr(3));
    cluster.bind_dual_stack(id);
    cluster.run_for(BEAT * 20);
    cluster.add();
    cluster.add_dual_stack(Cluster::addr(1));
    cluster.run_until(BEAT * 50, lists_are_right);
    cluster
}

/// Each running node lists exactly the running ones that it can talk to, as they see themselves.
fn lists_are_right(cluster: &Cluster) -> bool {
    let is_apart = |a, b| IPV4.contains(&a) && IPV6.contains(&b);
    cluster.running().into_iter().all(|a| {
        (0..9).all(|b| {
            let listed = cluster.node(a).member(cluster.uuid(b)).filter(|it| it.status.is_live());
            let is_wanted = cluster.running().contains(&b) && !is_apart(a, b) && !is_apart(b, a);
            listed == is_wanted.then(|| cluster.node(b).me())
        })
    })
}

fn pulls(cluster: &Cluster) -> u64 {
    let of = |id| cluster.node(id).stats().get("pulls").unwrap();
    cluster.running().into_iter().map(of).sum()
}

#[test]
fn a_mixed_cluster_agrees_falls_quiet_and_finds_crashes() {
    for (seed, codec) in seeds(10).zip([Codec::PLAIN, gcm()].into_iter().cycle()) {
        let mut cluster = mixed_cluster(seed, quick().codec(codec));
        (0..9).for_each(|id| set_payload(&mut cluster, id, &[id as u8; MAX_PAYLOAD]));
        cluster.run_until(BEAT * 20, lists_are_right);
        cluster.run_for(BEAT * 20);
        let before = pulls(&cluster);
        cluster.run_for(BEAT * 100);
        assert_eq!(pulls(&cluster), before);
        assert_none_seen_as(&cluster, Status::Suspected, &cluster.running());
        for victim in [IPV6[1], DUAL_STACK[1], IPV4[1]] {
            cluster.crash(victim);
            cluster.run_until(BEAT * 15, lists_are_right);
            cluster.restart(victim);
            cluster.run_until(BEAT * 50, lists_are_right);
        }
    }
}

#[test]
fn a_member_that_stops_serving_ipv6_is_lost_to_ipv6_members_once() {
    for seed in seeds(5) {
        let mut cluster = mixed_cluster(seed, quick());
        let (id, uuid) = (DUAL_STACK[2], cluster.uuid(DUAL_STACK[2]));
        cluster.with(id, |node| node.set_dual_stack(false));
        cluster.run_for(BEAT * 100);
        let deaths = |cluster: &Cluster| IPV6.map(|id| cluster.seen_as(id, Status::Dead));
        assert_eq!(deaths(&cluster), [[uuid]; 3]);
        let settled = cluster.node(id).me().incarnation;
        cluster.run_for(BEAT * 200);
        assert_eq!(cluster.node(id).me().incarnation, settled);
        assert_eq!(cluster.node(IPV4[0]).member(uuid), Some(cluster.node(id).me()));
    }
}

#[test]
fn nothing_that_tarantool_cannot_parse_travels_over_ipv4() {
    let mut cluster = mixed_cluster(1, quick());
    let (stock, uuid, to) = (Cluster::addr(99), Uuid::from_u128(99), Cluster::addr(0));
    let meta = b"\x83\x00\x01\x01\xce\x0a\x00\x00\x64\x02\xcd\x0c\xe5\x82\x00\xc4\x10";
    let ack = [&meta[..], &uuid.to_bytes_le(), b"\x02\x83\x00\x01\x01\x01\x02"].concat();
    cluster.with(IPV6[2], |node| node.probe_member(stock)).unwrap();
    for beat in 0..60 {
        // Its version rises, which refutes the members that it does not answer.
        cluster.inject(Datagram { from: stock, to, bytes: [&ack[..], &[beat]].concat() });
        set_payload(&mut cluster, IPV6[0], &[beat]);
        if beat == 20 {
            cluster.vanish(IPV6[1]);
        }
        cluster.run_for(BEAT);
    }
    assert_eq!(cluster.node(0).member_stats(uuid).unwrap().kind, Kind::Stock);
    assert_eq!(cluster.node(IPV6[0]).member(uuid), None);
    let sent = cluster.network.recording.take().unwrap();
    assert!(sent.iter().any(|datagram| datagram.to == stock));
    for datagram in sent.iter().filter(|datagram| datagram.to.is_ipv4()) {
        let Dissection { meta, body, .. } = Dissection::read(&datagram.bytes).unwrap();
        let route = meta.route.into_iter().flat_map(|route| [route.origin, route.target]);
        let records = body.records.iter().map(|record| record.addr);
        assert!(route.chain(records).chain([meta.source]).all(|addr| addr.is_ipv4()));
        // Only a probe would make a stock member list the sender.
        let is_ipv6_member = IPV6.iter().any(|&id| cluster.uuid(id) == body.source);
        assert!(!is_ipv6_member || body.probe.is_none() && body.quit.is_none());
    }
}
