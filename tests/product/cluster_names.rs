//! Members without a cluster name, among those that have one.

use std::time::Duration;

use swimring::sim::{Cluster, seeds};
use swimring::{Algo, Codec, Config, Mode, Status};

const BEAT: Duration = Duration::from_millis(100);

/// Starts a member with this name, and with these members as its seeds.
fn add(cluster: &mut Cluster, name: &str, seeds: &[usize]) {
    let seeds = seeds.iter().map(|&id| Cluster::addr(id).into());
    cluster.add_with(|config| config.cluster(name).seeds(seeds));
}

/// In plain text and with a key, whose sessions change the first exchange.
fn clusters() -> impl Iterator<Item = Cluster> {
    let plain = Config::new().heartbeat_rate(BEAT).ack_timeout(BEAT / 2);
    let keyed = plain.clone().codec(Codec::new(Algo::Aes256, Mode::Gcm, &[7; 32]).unwrap());
    seeds(5).flat_map(move |seed| [&plain, &keyed].map(|it| Cluster::new(seed, it.clone())))
}

/// Members 0 and 1 are the named ones, and each of the others ends up with exactly one of them.
fn assert_apart(cluster: &mut Cluster) {
    cluster.run_for(BEAT * 200);
    let lists = |id, other| {
        cluster.node(id).member(cluster.uuid(other)).is_some_and(|it| it.status.is_live())
    };
    let sides = [0, 1].map(|named| {
        cluster.running().into_iter().filter(|&id| lists(id, named)).collect::<Vec<_>>()
    });
    assert!(sides.iter().all(|side| cluster.agree(side)), "{sides:?}");
    assert_eq!(sides.concat().len(), cluster.running().len(), "{sides:?}");
    for (id, other) in [(0, 1), (1, 0)] {
        assert!(!cluster.seen_as(id, Status::Alive).contains(&cluster.uuid(other)));
    }
}

#[test]
fn an_unnamed_member_keeps_to_one_name_whoever_calls_first() {
    for (of_named, of_unnamed) in [(&[][..], &[0, 1][..]), (&[2], &[])] {
        for mut cluster in clusters() {
            add(&mut cluster, "prod", of_named);
            add(&mut cluster, "staging", of_named);
            add(&mut cluster, "", of_unnamed);
            assert_apart(&mut cluster);
        }
    }
}

#[test]
fn a_chain_of_unnamed_members_breaks_where_two_names_meet() {
    for mut cluster in clusters() {
        add(&mut cluster, "prod", &[]);
        add(&mut cluster, "staging", &[]);
        for seeds in [[0, 3], [2, 4], [3, 5], [4, 1]] {
            add(&mut cluster, "", &seeds);
        }
        assert_apart(&mut cluster);
    }
}

#[test]
fn a_named_member_joins_unnamed_ones_and_a_reload_keeps_its_name_on_them() {
    for mut cluster in clusters() {
        (0..4).for_each(|_| add(&mut cluster, "", &[0]));
        cluster.run_until(BEAT * 50, Cluster::is_converged);
        add(&mut cluster, "prod", &[0]);
        cluster.run_for(BEAT * 50);
        assert!(cluster.is_converged());
        assert!((0..5).all(|id| cluster.seen_as(id, Status::Suspected).is_empty()));

        cluster.partition(&[0]);
        let reload = Config::new().cluster("");
        cluster.with(0, |node| node.configure(&reload, Cluster::addr(0))).unwrap();
        add(&mut cluster, "staging", &[0]);
        cluster.run_for(BEAT * 20);
        assert_eq!(cluster.node(5).size(), 1);
    }
}

#[cfg(feature = "cli")]
#[test]
fn a_command_that_requires_its_name_neither_joins_nor_names_an_unnamed_cluster() {
    use swimring::Node;

    use crate::support::{PATIENCE, config, eventually};

    let unnamed = Node::new(&config(1, "127.0.0.1:0")).unwrap();
    let seeds = || Config::new().seeds([unnamed.me().addr.into()]);
    let command = |id, name| {
        let node = Node::new(&config(id, "127.0.0.1:0").cluster(name)).unwrap();
        node.require_cluster_name(true);
        node.configure(&seeds()).and(Ok(node)).unwrap()
    };
    let mistaken = command(2, "typo");
    eventually(|| mistaken.unnamed_senders() == [unnamed.me().addr]);
    assert_eq!((mistaken.size(), unnamed.size()), (1, 1));

    let member = Node::new(&config(3, "127.0.0.1:0").cluster("prod")).unwrap();
    member.configure(&seeds()).unwrap();
    eventually(|| unnamed.size() == 2);
    command(4, "prod").wait_joined(PATIENCE).unwrap();
}
