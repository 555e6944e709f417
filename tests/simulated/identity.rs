//! A member is believed about itself, and only one process is that member.

use swimring::sim::seeds;
use swimring::{Incarnation, Uuid};

use crate::*;

#[test]
fn a_restart_is_believed_at_a_lower_or_equal_generation_at_any_address() {
    for seed in seeds(24) {
        let mut cluster = Cluster::converged(6, seed, quick().generation(100));
        set_payload(&mut cluster, 3, b"old");
        cluster.run_for(BEAT * 3);
        let (generation, moves) = (99 + seed % 2, seed / 2 % 2 == 1);
        [Cluster::crash, Cluster::vanish, Cluster::quit][seed as usize / 4 % 3](&mut cluster, 3);
        cluster.run_for(BEAT * 30 * (seed as u32 / 12 % 2));
        let uuid = cluster.uuid(3);
        let id = if moves {
            cluster.add_with(|config| config.uuid(uuid).generation(generation))
        } else {
            cluster.restart_with(3, |config| config.generation(generation));
            3
        };
        set_payload(&mut cluster, id, b"new");
        cluster.run_until(BEAT * 5, Cluster::is_converged);
    }
}

#[test]
fn the_established_holder_of_a_uuid_keeps_it_until_it_goes() {
    for seed in seeds(12) {
        let mut cluster = Cluster::converged(5, seed, quick().generation(100));
        let uuid = cluster.uuid(2);
        let twin = cluster.add_with(|config| config.uuid(uuid).generation(99 + seed % 3));
        for _ in 0..500 {
            cluster.run_for(BEAT / 10);
            assert_eq!(cluster.node(0).member(uuid).unwrap().addr, Cluster::addr(2));
        }
        assert!(cluster.agree(&[0, 1, 2, 3, 4]));
        assert!(cluster.node(2).stats().get("refutations") <= Some(2));
        let duplicate =
            |other, yielded| Notice::DuplicateUuid { addr: Cluster::addr(other), yielded };
        assert!(has_noticed(&cluster, 2, duplicate(twin, false)));
        assert!(has_noticed(&cluster, twin, duplicate(2, true)));
        [Cluster::quit, Cluster::vanish][seed as usize / 3 % 2](&mut cluster, 2);
        cluster.run_until(BEAT * 15, Cluster::is_converged);
    }
}

#[test]
fn a_new_uuid_replaces_the_old_one_everywhere() {
    let mut cluster = Cluster::converged(8, 1, quick());
    set_payload(&mut cluster, 3, b"kept");
    let config = Config::new().uuid(Uuid::from_u128(1));
    cluster.with(3, |node| node.configure(&config, Cluster::addr(3))).unwrap();
    cluster.run_until(BEAT / 2, Cluster::is_converged);
    assert_eq!(cluster.seen_as(0, Status::Left), [cluster.uuid(3)]);
    assert_eq!(&*cluster.node(0).member(Uuid::from_u128(1)).unwrap().payload, b"kept");
}

/// A stock packet from a stranger that says that `uuid`, at node 1's address, is suspected.
fn suspicion(uuid: Uuid, incarnation: Incarnation) -> Vec<u8> {
    let wide = |number: u64| [&[0xcf][..], &number.to_be_bytes()].concat();
    [
        &b"\x83\x00\x01\x01\xce\x0a\x00\x00\x63\x02\x01\x82\x00\xc4\x10"[..],
        &[7; 16],
        b"\x03\x91\x86\x00\x01\x01\xce\x0a\x00\x00\x02\x02\xcd\x0c\xe5\x03\xc4\x10",
        &uuid.to_bytes_le(),
        &[4],
        &wide(incarnation.generation),
        &[5],
        &wide(incarnation.version),
    ]
    .concat()
}

#[test]
fn nothing_wraps_at_the_largest_incarnation_and_the_member_can_return() {
    let mut cluster = Cluster::converged(5, 1, quick().generation(100));
    let at = |generation, version| Incarnation { generation, version };
    let last = at(u64::MAX, u64::MAX);
    for (accused, outcome) in [(at(100, u64::MAX), at(101, 0)), (last, last)] {
        let bytes = suspicion(cluster.uuid(1), accused);
        cluster.inject(swimring::sim::Datagram {
            from: Cluster::addr(98),
            to: Cluster::addr(0),
            bytes,
        });
        cluster.run_for(BEAT * 10);
        assert!(cluster.is_converged());
        assert_eq!(cluster.node(1).me().incarnation, outcome);
    }
    cluster.pause(1);
    cluster.run_until(BEAT * 10, |cluster| is_dead_everywhere(cluster, 1));
    cluster.restart(1);
    set_payload(&mut cluster, 1, b"back");
    cluster.run_until(BEAT * 20, Cluster::is_converged);
    cluster.run_for(BEAT * 20);
    assert!(cluster.is_converged() && cluster.node(1).me().incarnation == last);
}
