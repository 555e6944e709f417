//! Times `owner` beside the `hashring` crate, and one member's change, at 1,000 members.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::time::Instant;

use hashring::HashRing;
use swimring::{Id, Owner, Ownership, Router, Uuid};
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

const MEMBERS: u128 = 1000;
const POINTS: u16 = Router::DEFAULT_POINTS;
const ROUNDS: usize = 21;

fn member(n: u128) -> (Owner, u16) {
    (Owner::new(Uuid::from_u128(n), "127.0.0.1:3301".parse().unwrap()), POINTS)
}

fn hash_ring<S: BuildHasher>(mut ring: HashRing<(u32, u16), S>) -> HashRing<(u32, u16), S> {
    ring.batch_add((0..MEMBERS as u32).flat_map(|n| (0..POINTS).map(move |i| (n, i))).collect());
    ring
}

/// The median nanoseconds of each rival. They take turns.
fn compare<const N: usize>(rivals: [&dyn Fn(); N]) -> [f64; N] {
    let mut times = [[0.0; ROUNDS]; N];
    for round in 0..ROUNDS {
        for (rival, times) in rivals.iter().zip(&mut times) {
            let start = Instant::now();
            rival();
            times[round] = start.elapsed().as_nanos() as f64;
        }
    }
    times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
}

fn main() {
    let table = Ownership::default().updated((0..MEMBERS).map(member));
    let (sip, xxh3) =
        (hash_ring(HashRing::new()), hash_ring(HashRing::with_hasher(Xxh3DefaultBuilder)));
    let keys: Vec<_> = (0..100_000u128).map(u128::to_le_bytes).collect();
    let [ours, sip, xxh3] = compare([
        &|| keys.iter().for_each(|key| _ = black_box(table.owner(Id::of(black_box(key))).copied())),
        &|| keys.iter().for_each(|key| _ = black_box(sip.get(black_box(key)).copied())),
        &|| keys.iter().for_each(|key| _ = black_box(xxh3.get(black_box(key)).copied())),
    ])
    .map(|nanos| nanos / keys.len() as f64);
    println!("Rust: owner beside hashring, ns\t{ours:.1}\t{sip:.1}\ta ratio of 2");
    println!("Rust: owner beside hashring with XXH3, ns\t{ours:.1}\t{xxh3:.1}\t-");

    let change = |size| _ = black_box(table.updated((0..size).map(member)).ranges(Uuid::nil()));
    let [join, loss] = compare([&|| change(MEMBERS + 1), &|| change(MEMBERS - 1)]);
    println!("Rust: the table after a join, us\t{:.0}\t-\t1000", join / 1e3);
    println!("Rust: the table after a loss, us\t{:.0}\t-\t1000", loss / 1e3);
}
