//! The simulated hardware does what it says, since every other test relies on that.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::network::Network;
use super::{Bandwidth, Clock, Cluster, Disk};
use crate::DiskOp;
use crate::DiskOp::*;
use crate::Time;

const MS: Duration = Duration::from_millis(1);

fn append(name: &str, bytes: &str) -> DiskOp {
    Append(name.into(), bytes.into())
}

/// A disk whose file "a" durably holds "old".
fn disk(seed: u64) -> Disk {
    let mut disk = Disk::new(seed);
    for op in [Create("a".into()), append("a", "old"), Sync("a".into()), SyncDir] {
        disk.apply(op).unwrap();
    }
    disk
}

/// All that file "a" may hold after these operations and a power cut.
fn survivors(ops: &[DiskOp]) -> Vec<String> {
    let survivor = |seed| {
        let mut disk = disk(seed);
        ops.iter().for_each(|op| disk.apply(op.clone()).unwrap());
        disk.cut_power();
        disk.read("a").map_or("none".into(), |bytes| String::from_utf8_lossy(bytes).into())
    };
    (0..1000).map(survivor).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn a_power_cut_tears_unsynced_bytes_anywhere_and_spares_synced_ones() {
    let torn = ["old", "old\0", "old\0\0", "old\0y", "oldx", "oldx\0", "oldxy"];
    assert_eq!(survivors(&[append("a", "xy")]), torn);
    assert_eq!(survivors(&[append("a", "xy"), Sync("a".into())]), ["oldxy"]);
    assert_eq!(survivors(&[Truncate("a".into(), 1)]), ["o", "old"]);
    assert_eq!(survivors(&[Remove("a".into())]), ["none", "old"]);
}

#[test]
fn a_rename_is_safe_only_after_a_sync_and_lasts_only_after_another() {
    let (write, rename) = ([Create("b".into()), append("b", "n")], Rename("b".into(), "a".into()));
    let after = |ops: &[DiskOp]| survivors(&[&write, ops].concat());
    assert_eq!(after(&[rename.clone(), SyncDir]), ["", "\0", "n"]);
    assert_eq!(after(&[Sync("b".into()), rename.clone()]), ["n", "old"]);
    assert_eq!(after(&[Sync("b".into()), rename, SyncDir]), ["n"]);
}

#[test]
fn a_batch_waits_for_its_syncs_and_a_crash_keeps_what_was_written() {
    let mut disk = disk(1);
    disk.sync_time = MS..=MS;
    disk.submit(
        7,
        [append("a", "1"), Sync("a".into()), append("a", "2"), SyncDir, append("a", "3")],
    );
    assert!(disk.poll(Time::ZERO).is_none() && disk.poll(Time::ZERO + MS).is_none());
    assert_eq!(disk.deadline(), Time::ZERO + MS * 2);
    disk.cancel();
    assert!(disk.poll(Time::NEVER).is_none());
    assert_eq!(disk.read("a").unwrap(), b"old12");
}

#[test]
fn a_full_disk_takes_what_fits_and_ends_the_batch() {
    let mut disk = disk(1);
    disk.capacity = 4;
    disk.submit(7, [append("a", "xy"), Remove("a".into())]);
    let (tag, outcome) = disk.poll(Time::ZERO).unwrap();
    assert_eq!((tag, outcome.unwrap_err().kind()), (7, ErrorKind::StorageFull));
    assert_eq!(disk.read("a").unwrap(), b"oldx");
}

#[test]
fn a_sync_after_a_failed_one_does_not_save_its_bytes() {
    let mut disk = disk(1);
    disk.apply(append("a", "x")).unwrap();
    disk.failure = 1.0;
    disk.submit(1, [Sync("a".into())]);
    assert!(disk.poll(Time::ZERO).unwrap().1.is_err());
    [append("a", "y"), Sync("a".into())].into_iter().for_each(|op| disk.apply(op).unwrap());
    disk.cut_power();
    assert_eq!(disk.read("a").unwrap(), b"old\0y");
}

#[test]
fn drift_moves_the_clock_and_steering_only_its_timers() {
    let at = |millis| Time::ZERO + MS * millis;
    let mut clock = Clock::new(at(0), at(5000));
    clock.set_drift(at(1000), 0.25);
    assert_eq!((clock.read(at(2000)), clock.fires_at(at(1000), at(7250))), (at(7250), at(2000)));
    for (steering, fires_at) in [(0.125, 2125), (-0.125, 1875)] {
        clock.set_steering(steering);
        assert_eq!(clock.read(at(2000)), at(7250));
        assert_eq!(clock.fires_at(at(1000), at(7250)), at(fires_at));
    }
}

#[test]
fn a_narrow_uplink_spaces_datagrams_out_and_drops_what_its_queue_cannot_hold() {
    let (mut network, [a, b]) = (Network::new(StdRng::seed_from_u64(1)), [0, 1].map(Cluster::addr));
    let bandwidth = Bandwidth { bytes_per_second: 1_000_000, queue_bytes: 3500 };
    network.uplinks.insert(a, (bandwidth, Time::ZERO));
    network.delays.insert((a, b), MS * 40..=MS * 40);
    (0..5).for_each(|_| network.send(Time::ZERO, a, b, &[0; 972]));
    network.send(Time::ZERO, b, a, &[0; 972]);
    let arrivals = std::iter::from_fn(|| network.next_arrival(Time::NEVER));
    let delays: Vec<_> = arrivals.map(|arrival| arrival.at - Time::ZERO).collect();
    assert_eq!(delays, [1, 41, 42, 43].map(|millis| MS * millis));
}
