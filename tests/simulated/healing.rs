//! Clusters come together when they should, and stay apart when they should.

use swimring::sim::seeds;
use swimring::{Algo, Codec, Endpoint, Mode, Uuid};

use crate::*;

fn without_seeds(cluster: &mut Cluster) {
    for id in cluster.running() {
        cluster
            .with(id, |node| node.configure(&Config::new().seeds([]), Cluster::addr(id)))
            .unwrap();
    }
}

#[test]
fn a_split_heals_whenever_it_ends_and_neither_side_loses_one_of_its_own() {
    let key = Codec::new(Algo::Aes256, Mode::Gcm, &[1; 32]).unwrap();
    for seed in seeds(60) {
        let config = if seed % 3 == 0 { quick().codec(key.clone()) } else { quick() };
        let mut cluster = Cluster::converged(7, seed, config);
        without_seeds(&mut cluster);
        cluster.partition(&[0, 1, 2, 3]);
        if seed % 2 == 0 {
            cluster.run_until(BEAT * 60, |cluster| {
                cluster.node(0).size() + cluster.node(6).size() == 7
            });
            cluster.run_for(BEAT * 100);
        } else {
            let length = cluster.random_below(1000) as u32;
            cluster.run_for(BEAT * length / 100);
        }
        cluster.heal();
        cluster.run_until(BEAT * 15, Cluster::is_converged);
        cluster.run_for(BEAT * 20);
        assert!(cluster.is_converged());
        assert_none_seen_as(&cluster, Status::Dead, &[0, 1, 2, 3]);
        assert_none_seen_as(&cluster, Status::Dead, &[4, 5, 6]);
    }
}

#[test]
fn members_find_a_seed_that_starts_late_and_again_when_it_restarts_empty() {
    for seed in seeds(6) {
        let mut cluster = Cluster::new(seed, Config::new());
        cluster.add();
        cluster.crash(0);
        (0..4).for_each(|_| _ = cluster.add());
        cluster.run_for(secs(10));
        assert!(!cluster.node(1).has_joined());
        cluster.restart(0);
        cluster.run_until(secs(9), Cluster::is_converged);
        cluster.crash(0);
        cluster.run_for(secs(seed % 3 * 200));
        cluster.restart_with(0, |config| {
            if seed % 2 == 0 { config } else { config.uuid(Uuid::from_u128(1)) }
        });
        cluster.run_until(secs(9), |cluster| cluster.node(0).size() >= 5);
        cluster.run_until(secs(7), Cluster::is_converged);
    }
}

#[test]
fn a_seed_name_is_looked_up_again_until_it_leads_to_a_member() {
    let mut cluster = Cluster::converged(2, 1, quick());
    let name: Endpoint = "Seed.Example:3301".parse().unwrap();
    let late = cluster.add_with(|config| config.seeds([name]));
    cluster.run_for(BEAT * 30);
    assert!(
        cluster.node(late).join_failure().to_string().contains("seed.example:3301 (no such name)")
    );
    cluster.names.insert("seed.example".into(), Cluster::addr(50).ip());
    cluster.run_for(BEAT * 30);
    cluster.names.insert("seed.example".into(), Cluster::addr(1).ip());
    cluster.run_until(BEAT * 9, Cluster::is_converged);
    assert!(has_noticed(&cluster, late, Notice::Joined));
}

#[test]
fn another_cluster_at_a_dead_members_address_stays_apart() {
    for seed in seeds(6) {
        let mut cluster = Cluster::converged(4, seed, quick());
        let foreign = |config: Config| config.seeds([Cluster::addr(4).into()]);
        (0..2).for_each(|_| _ = cluster.add_with(foreign));
        cluster.crash(3);
        cluster.run_for(BEAT * (seed as u32 % 3) * 10);
        cluster.restart_with(3, |config| foreign(config).uuid(Uuid::from_u128(1)));
        cluster.run_for(BEAT * 300);
        assert!(cluster.agree(&[0, 1, 2]) && cluster.agree(&[3, 4, 5]));
    }
}

#[test]
fn an_unnamed_member_keeps_to_the_first_name_that_it_meets() {
    let mut cluster = Cluster::new(1, quick());
    for name in ["", "orders", " Orders\n", "billing"] {
        cluster.add_with(|config| config.cluster(name));
    }
    cluster.run_for(BEAT * 200);
    assert_eq!([0, 1, 2, 3].map(|id| cluster.node(id).size()), [3, 3, 3, 1]);
    assert!(cluster.node(0).stats().get_labeled("drops", "other_cluster") > Some(0));
    assert_none_seen_as(&cluster, Status::Dead, &[0, 1, 2]);
}

#[test]
fn a_removed_member_that_lives_comes_back() {
    let mut cluster = Cluster::converged(5, 1, quick());
    let uuid = cluster.uuid(3);
    cluster.with(1, |node| node.remove_member(uuid)).unwrap();
    assert_eq!(cluster.node(1).size(), 4);
    cluster.run_until(BEAT * 3, Cluster::is_converged);
}

#[test]
fn a_thousand_identities_pass_a_lagging_peer_and_none_returns() {
    for seed in seeds(2) {
        let mut cluster = Cluster::converged(11, seed, quick());
        let (lagger, visitor, mut gone) = (9, 10, Vec::new());
        for round in 1..=1000 {
            match round % 50 {
                10 => cluster.pause(lagger),
                40 => cluster.resume(lagger),
                _ => {}
            }
            if round % 10 == 5 {
                cluster.crash(visitor);
                cluster.run_for(BEAT * 4);
            } else {
                cluster.quit(visitor);
            }
            gone.push(cluster.uuid(visitor));
            cluster.restart_with(visitor, |config| config.uuid(Uuid::from_u128(round)));
            cluster.run_for(BEAT / 2);
            for node in (0..lagger).map(|id| cluster.node(id)) {
                let mut live = node.members().filter(|member| member.status.is_live());
                assert_eq!(live.find(|member| gone.contains(&member.uuid)), None, "round {round}");
                assert!(node.size() < 40);
            }
        }
        cluster.run_until(BEAT * 30, Cluster::is_converged);
        cluster.run_for(BEAT * 20);
        assert!(cluster.running().into_iter().all(|id| cluster.node(id).size() == 11));
    }
}
