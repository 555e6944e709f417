use std::net::{Ipv4Addr, SocketAddr};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::pastry::Moves;

fn member(uuid: u128, points: u16) -> (Owner, u16) {
    (
        Owner { uuid: Uuid::from_u128(uuid), addr: SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 1) },
        points,
    )
}

fn table(uuids: impl IntoIterator<Item = u128>) -> Ownership {
    Ownership::default().updated(uuids.into_iter().map(|uuid| member(uuid, 128)))
}

fn share(table: &Ownership, uuid: Uuid) -> f64 {
    let width = |range: &IdRange| (range.end().0 - range.start().0) as f64 / u128::MAX as f64;
    table.ranges(uuid).iter().map(width).sum()
}

/// The rule as `docs/routing.md` states it.
fn owners_by_the_book(members: &[(Owner, u16)], key: Id) -> Vec<Uuid> {
    let point = |uuid: Uuid, n: u16| {
        Id(Id::of(&[&uuid.as_bytes()[..], &n.to_be_bytes()].concat()).0 >> 80 << 80)
    };
    let closest = |&(owner, points): &(Owner, u16)| {
        Some(((0..points).map(|n| point(owner.uuid, n).rank_for(key)).min()?, owner.uuid))
    };
    let mut ranked: Vec<_> = members.iter().filter_map(closest).collect();
    ranked.sort();
    ranked.into_iter().map(|(_, uuid)| uuid).collect()
}

#[test]
fn owners_and_ranges_follow_the_closest_point_through_any_changes() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut table = Ownership::default();
    for _ in 0..200 {
        let size = rng.random_range(0..12);
        let points = |rng: &mut StdRng| [0, 1, 1, 5, 20][rng.random_range(0..5)];
        let members: Vec<_> = (0..size).map(|n| member(n, points(&mut rng))).collect();
        table = table.updated(members.clone());
        let ranges: Vec<_> = members.iter().map(|(m, _)| (m.uuid, table.ranges(m.uuid))).collect();
        let edges = ranges.iter().flat_map(|(_, own)| own).flat_map(|r| [*r.start(), *r.end()]);
        let points = table.points.iter().map(|&point| id_of(point));
        for key in edges.chain(points).chain([Id(0), Id(u128::MAX), Id(rng.random())]) {
            let expected = owners_by_the_book(&members, key);
            assert_eq!(table.owner(key).map(|owner| owner.uuid), expected.first().copied());
            assert_eq!(table.owners(key).map(|owner| owner.uuid).collect::<Vec<_>>(), expected);
            let holders = ranges.iter().filter(|(_, own)| own.iter().any(|r| r.contains(&key)));
            assert!(holders.map(|(uuid, _)| uuid).eq(expected.first()));
        }
    }
}

#[test]
fn two_points_with_one_id_divide_its_ids() {
    let points = vec![1 << 60, 1 << 60 | 1, 1 << 63 | 2];
    let (index, index_shift) = index_of(&points);
    let twins =
        Ownership { owners: (0..3).map(|n| member(n, 1)).collect(), points, index, index_shift };
    let (id, far) = (Id(1 << 124), Id(1 << 127));
    assert_eq!(twins.place_of_owner(id), Some(0));
    assert_eq!(twins.place_of_owner(Id(id.0 + 1)), Some(1));
    assert_eq!(id.cell(far, id).next().map(|range| *range.end()), Some(id));
    assert_eq!(id.cell(id, far).next().map(|range| *range.start()), Some(Id(id.0 + 1)));
}

#[test]
fn the_busiest_of_100_members_owns_at_most_a_quarter_more_than_the_mean() {
    let busiest = |table: Ownership| {
        table.members().iter().map(|(m, _)| share(&table, m.uuid) * 100.0).fold(0.0, f64::max)
    };
    let sequential = [0, 1, 0x4000_8000_0000_0000_0001].map(|first| table(first..first + 100));
    for load in sequential.map(busiest) {
        assert!((1.0..=1.25).contains(&load), "{load}");
    }
    // Points fall at random, so at 128 the bound is a likelihood. Twice as many leave a wide margin.
    for (points, tolerated_percent) in [(128, 3), (256, 0)] {
        let load = |seed| {
            let mut rng = StdRng::seed_from_u64(seed);
            busiest(Ownership::default().updated((0..100).map(|_| member(rng.random(), points))))
        };
        let mut loads: Vec<_> = crate::sim::seeds(200).map(load).collect();
        loads.sort_by(f64::total_cmp);
        let (count, over) = (loads.len(), loads.iter().filter(|&&load| load > 1.25).count());
        let (median, worst) = (loads[count / 2], loads[count - 1]);
        println!("{points} points: median {median:.3}, worst {worst:.3}, {over} of {count} over");
        assert!(over * 100 <= count * tolerated_percent);
    }
}

#[test]
fn a_join_or_a_loss_moves_only_that_members_keys() {
    let (without, newcomer) = (table(0..100), Uuid::from_u128(100));
    let with = without.updated((0..=100).map(|uuid| member(uuid, 128)));
    let mut given = Vec::new();
    for (member, _) in without.members() {
        let moves = Moves::between(&without.ranges(member.uuid), &with.ranges(member.uuid));
        assert_eq!(moves.gained, []);
        given.extend(moves.lost);
    }
    given.sort_by_key(|range| *range.start());
    assert_eq!(Moves::between(&given, &with.ranges(newcomer)), Moves::default());
    assert_eq!(with.updated(without.members().to_vec()).points, without.points);
}

#[test]
fn a_share_grows_with_the_members_points() {
    let table = Ownership::default().updated([member(1, 1000), member(2, 3000), member(3, 0)]);
    assert!((0.72..0.78).contains(&share(&table, Uuid::from_u128(2))));
    assert_eq!(table.ranges(Uuid::from_u128(3)), []);
}
