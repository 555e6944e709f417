mod network;

use std::time::Duration;

use rand::RngExt;
use uuid::Uuid;

use self::network::{Network, Trip};
use super::Overlay;
use crate::pastry::Id;
use crate::sim::seeds;

const BEAT: Duration = Duration::from_secs(1);
/// A heartbeat that never comes within a test, so that only joins shape the state.
const NO_BEAT: Duration = Duration::from_secs(100_000_000);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.trim().parse().expect(name))
}

/// Runs a scenario on a fresh overlay for each seed.
fn for_seeds(size: usize, scenario: impl Fn(&mut Network)) {
    for seed in seeds(2) {
        let mut network = Network::new(seed, NO_BEAT);
        network.grow(size);
        network.set_heartbeat(BEAT);
        scenario(&mut network);
    }
}

/// Looks up random keys from random members, and checks each answer against the whole circle.
fn check_lookups(network: &mut Network, circle: &[usize], count: usize) -> Vec<Trip> {
    let look_up = |_| {
        let key = Id(network.rng.random());
        let above = circle.partition_point(|&node| network.id(node) < key) + 3 * circle.len();
        let mut closest: Vec<_> =
            (above - 3..above + 3).map(|at| network.id(circle[at % circle.len()])).collect();
        closest.sort_by_key(|id| id.rank_for(key));
        closest.dedup();
        closest.truncate(3);
        let origin = circle[network.rng.random_range(0..circle.len())];
        let trip = network.look_up(origin, key, 3);
        assert_eq!(trip.owners, closest, "the owners of {key}");
        trip
    };
    (0..count).map(look_up).collect()
}

/// Waits until all leaf sets are right, then checks that every key has exactly one owner.
fn expect_one_owner_per_key(network: &mut Network, circle: &[usize], within_beats: u32) {
    let beats = (0..=within_beats).find(|_| {
        let is_whole = network.is_whole(circle);
        network.run_for(if is_whole { Duration::ZERO } else { BEAT });
        is_whole
    });
    println!("whole after {} beats", beats.expect("the leaf sets never became right"));
    let mut ranges: Vec<_> =
        circle.iter().flat_map(|&n| network.nodes[n].overlay.ranges()).collect();
    ranges.sort_by_key(|range| *range.start());
    let end = ranges.iter().try_fold(0, |next, range| {
        (range.start().0 == next).then(|| range.end().0.wrapping_add(1))
    });
    assert_eq!(end, Some(0), "the ranges leave a gap or overlap");
    check_lookups(network, circle, 30);
}

fn expect_recovery(network: &mut Network, within_beats: u32) {
    expect_one_owner_per_key(network, &network.circle(), within_beats);
}

/// `SWIMRING_OVERLAY_NODES=100000` gives the size that the bounds are meant for.
#[test]
fn an_overlay_built_by_joins_routes_as_the_paper_says() {
    let size = setting("SWIMRING_OVERLAY_NODES", 1500) as usize;
    let mut network = Network::new(setting("SWIMRING_SEED", 0), NO_BEAT);
    network.grow(size);
    let (circle, messages_per_join) = (network.circle(), network.sent / size as u64);
    assert!(network.is_whole(&circle));

    let mut trips = check_lookups(&mut network, &circle, (2 * size).max(10_000));
    trips.sort_by_key(|trip| trip.hops);
    let total = |of: fn(&Trip) -> f64| trips.iter().map(of).sum::<f64>();
    let mean_hops = total(|trip| trip.hops.into()) / trips.len() as f64;
    let p99_hops = trips[trips.len() * 99 / 100].hops;
    let stretch = total(|t| t.travelled.as_secs_f64()) / total(|t| t.direct.as_secs_f64());
    let peers = || network.nodes.iter().map(|node| node.overlay.peer_count());
    let (mean_peers, most_peers) = (peers().sum::<usize>() / size, peers().max().unwrap());
    println!(
        "{size} nodes, {} lookups: {mean_hops:.3} hops, {p99_hops} at p99, stretch {stretch:.3}, \
         {mean_peers} peers, {most_peers} at most, {messages_per_join} messages per join",
        trips.len()
    );
    assert!(mean_hops <= (size as f64).log(16.0).min(4.0) && p99_hops <= 5);
    assert!(stretch <= 1.4);
    assert!(most_peers <= 150);
}

#[test]
fn concurrent_joins_of_adjacent_ids_end_with_one_owner_per_key() {
    for around in [Id(0), Id(0x5a << 120)] {
        for_seeds(100, |network| {
            network.loss = 0.05;
            let first: u64 = network.rng.random();
            let uuids = (first.into()..).map(Uuid::from_u128);
            let is_adjacent = |&uuid: &Uuid| Id::of_member(uuid).distance(around) < 1 << 116;
            for uuid in uuids.filter(is_adjacent).take(60) {
                let seed = network.rng.random_range(0..100);
                network.start(uuid, Some(seed));
            }
            expect_recovery(network, 30);
        });
    }
}

#[test]
fn nodes_that_all_start_at_once_and_seed_each_other_form_one_overlay() {
    for_seeds(0, |network| {
        for node in 0..100 {
            network.add(Uuid::from_u128(node + 1), Some(usize::from(node == 0)));
        }
        (0..100).for_each(|node| network.act(node, Overlay::join));
        expect_recovery(network, 30);
    });
}

#[test]
fn a_sudden_loss_of_a_tenth_ends_with_one_owner_per_key() {
    for_seeds(400, |network| {
        (0..40).for_each(|node| network.sites[node * 10].is_up = false);
        expect_recovery(network, 30);
    });
}

#[test]
fn fifteen_adjacent_failures_end_with_one_owner_per_key() {
    for_seeds(150, |network| {
        let circle = network.circle();
        (143..158).for_each(|at| network.sites[circle[at % 150]].is_up = false);
        expect_recovery(network, 20);
    });
}

#[test]
fn the_circle_closes_even_over_more_failures_than_a_leaf_set_holds() {
    for_seeds(150, |network| {
        network.circle()[20..70].iter().for_each(|&node| network.sites[node].is_up = false);
        expect_recovery(network, 60);
    });
}

#[test]
fn a_healed_partition_ends_with_one_owner_per_key() {
    let splits: [fn(usize) -> bool; 3] = [|at| at % 2 == 0, |at| at < 50, |at| at == 7];
    for is_cut_off in splits {
        for_seeds(120, |network| {
            let circle = network.circle();
            for (at, &node) in circle.iter().enumerate() {
                network.sites[node].side = is_cut_off(at).into();
            }
            for side in [0, 1] {
                let part = Vec::from_iter(
                    circle.iter().copied().filter(|&n| network.sites[n].side == side),
                );
                expect_one_owner_per_key(network, &part, 90);
            }
            // Long enough for each side to forget the other's nodes in its tables too.
            network.run_for(BEAT * 100);
            network.sites.iter_mut().for_each(|site| site.side = 0);
            expect_recovery(network, 30);
        });
    }
}

#[test]
fn a_crash_is_repaired_sooner_than_silence_and_a_departure_at_once() {
    for_seeds(60, |network| {
        network.act(9, Overlay::leave);
        expect_recovery(network, 1);
        network.refuses = true;
        network.sites[5].is_up = false;
        expect_recovery(network, 5);
    });
}

#[test]
fn a_short_silence_moves_no_key() {
    for_seeds(60, |network| {
        let circle = network.circle();
        network.sites[5].side = 1;
        for _ in 0..4 {
            network.run_for(BEAT);
            assert!(network.is_whole(&circle));
        }
    });
}

#[test]
fn a_node_that_has_not_joined_looks_keys_up_through_its_seed() {
    for_seeds(60, |network| {
        let client = network.add(Uuid::max(), Some(3));
        let key = network.id(client);
        assert_eq!(network.look_up(client, key, 16).owners, network.look_up(8, key, 16).owners);
        assert!(!network.look_up(8, key, 16).owners.contains(&key));
    });
}
