//! What a map does in each case that its users meet.

use super::verbs::{MAP, TIMEOUT, group};
use crate::base::safety::Rule;
use crate::limits::{MAX_DATA, MAX_MAP_KEY, MAX_MAP_NAME};
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE, assert_rule_is_needed};
use crate::{Answer, Error, MapEntry, PutOptions, Update};

fn put(key: &str, value: &[u8], version: u64) -> Update {
    Update::Put(MapEntry { key: key.into(), value: value.into(), version })
}

fn deleted(key: &str, version: u64) -> Update {
    Update::Deleted { key: key.into(), version }
}

#[test]
fn a_version_guards_a_write_and_is_not_used_again_after_a_delete() {
    let (mut cluster, if_absent) = (group(4, 3, Sizes::DEFAULT), PutOptions::new().if_version(0));
    assert_eq!(cluster.put_with(3, "key", b"a", if_absent).unwrap(), 1);
    assert!(matches!(
        cluster.put_with(1, "key", b"b", if_absent),
        Err(Error::Conflict { version: 1 })
    ));
    assert!(matches!(cluster.delete(1, "key", Some(7)), Err(Error::Conflict { version: 1 })));
    assert_eq!(cluster.delete(1, "key", Some(1)).unwrap(), Answer::Existed(true));
    assert_eq!(cluster.delete(1, "key", None).unwrap(), Answer::Existed(false));
    assert_eq!(cluster.get(2, "key"), None);
    let stale = cluster.put_with(1, "key", b"c", PutOptions::new().if_version(1));
    assert!(matches!(stale, Err(Error::Conflict { version: 0 })));
    assert_eq!(cluster.put_with(0, "key", b"", if_absent).unwrap(), 3);
}

#[test]
fn the_largest_put_is_replicated_and_a_burst_of_small_ones_too() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let (map, ephemeral) = ("m".repeat(MAX_MAP_NAME), PutOptions::new().ephemeral(true));
    let key = "k".repeat(MAX_MAP_KEY);
    cluster
        .call(3, |node| node.put(ELECTION, (&map, &key), &[1; MAX_DATA], ephemeral, TIMEOUT))
        .unwrap();
    let burst = |node: &mut crate::node::Machine| {
        (0..5000)
            .map(|n: u32| node.put(ELECTION, ("m", &n.to_string()), b"", ephemeral, TIMEOUT))
            .last()
            .unwrap()
    };
    assert_eq!(cluster.call(3, burst).unwrap(), Answer::Version(5001));
}

#[test]
fn a_list_has_only_its_maps_keys_with_the_prefix_however_long_it_is() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    for key in ["a", "ab", "ab/1", "ab/2", "ab/3", "ab/4", "ac"] {
        cluster.put(1, key, &[0; MAX_DATA]);
    }
    cluster
        .call(1, |node| node.put(ELECTION, ("settings2", "ab"), b"", PutOptions::new(), TIMEOUT))
        .unwrap();
    let keys = |entries: Vec<MapEntry>| entries.into_iter().map(|it| it.key).collect::<Vec<_>>();
    assert_eq!(keys(cluster.list(3, "ab")), ["ab", "ab/1", "ab/2", "ab/3", "ab/4"]);
    assert_eq!((cluster.list(3, "").len(), cluster.list(3, "b").len()), (7, 0));
}

#[test]
fn a_watch_reports_the_present_values_and_then_each_change() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    cluster.put(1, "flag/a", b"1");
    for (id, first) in [(1, 2), (3, 6)] {
        let watch = cluster.with(id, |node| node.watch(ELECTION, (MAP, "flag/"))).unwrap();
        assert_eq!(cluster.updates(id, watch), [put("flag/a", b"1", 1), Update::CaughtUp]);
        cluster.put(2, "flag/b", b"2");
        cluster.put(2, "other", b"");
        cluster.put(2, "flag/b", b"3");
        cluster.delete(2, "flag/b", None).unwrap();
        let changes = [
            put("flag/b", b"2", first),
            put("flag/b", b"3", first + 2),
            deleted("flag/b", first + 3),
        ];
        assert_eq!(cluster.updates(id, watch), changes);
    }
}

#[test]
fn a_watch_that_fell_behind_is_brought_to_the_present_state() {
    let mut cluster = group(4, 3, Sizes::TINY);
    ["gone", "same", "changed"].into_iter().for_each(|key| _ = cluster.put(1, key, b"old"));
    let watch = cluster.with(3, |node| node.watch(ELECTION, (MAP, ""))).unwrap();
    assert_eq!(cluster.updates(3, watch).len(), 4);
    cluster.partition(&[3]);
    cluster.delete(1, "gone", None).unwrap();
    (0..100).for_each(|_| _ = cluster.put(1, "changed", b"new"));
    cluster.heal();
    cluster.run_for(LEASE * 5);
    assert_eq!(
        cluster.updates(3, watch),
        [put("changed", b"new", 104), deleted("gone", 104), Update::CaughtUp]
    );
}

#[test]
fn a_watch_neither_misses_nor_repeats_what_changes_between_the_pages_of_its_list() {
    for rule in [Rule::ChangesSinceFirstPage, Rule::SkipListedChanges] {
        assert_rule_is_needed(rule, 0..1, |_| {
            let mut cluster = group(3, 3, Sizes::TINY);
            ["a", "b", "c"].into_iter().for_each(|key| _ = cluster.put(1, key, b"old"));
            let watch = cluster.with(2, |node| node.watch(ELECTION, (MAP, ""))).unwrap();
            cluster.run_for(LEASE);
            ["a", "c", "c"].into_iter().for_each(|key| _ = cluster.put(1, key, b"new"));
            let updates = cluster.updates(2, watch);
            let listed = [put("a", b"old", 1), put("b", b"old", 2), put("c", b"new", 6)];
            let changes = [Update::CaughtUp, put("a", b"new", 4)];
            assert!(updates == [&listed[..], &changes].concat(), "unsafe: {updates:?}");
        });
    }
}

#[test]
fn a_leader_that_was_paused_serves_no_stale_value() {
    assert_rule_is_needed(Rule::ReadUnderLease, 0..1, |_| {
        let mut cluster = group(3, 3, Sizes::DEFAULT);
        cluster.put(0, "key", b"old");
        cluster.partition(&[0]);
        cluster.run_for(LEASE / 100);
        cluster.pause(0);
        cluster.put(1, "key", b"new");
        cluster.heal();
        cluster.resume(0);
        let found = cluster.get(0, "key").unwrap();
        assert!(found.value == b"new", "unsafe: {found:?}");
    });
}

fn with_ephemeral_key(owner: usize) -> Cluster {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    for key in ["here", "lasting"] {
        cluster.put_with(owner, key, b"", PutOptions::new().ephemeral(true)).unwrap();
    }
    cluster.put(owner, "lasting", b"");
    cluster
}

#[test]
fn an_ephemeral_key_outlives_a_leader_and_ends_one_ttl_after_its_member() {
    let mut cluster = with_ephemeral_key(3);
    cluster.restart_after(0, LEASE * 2);
    cluster.run_for(LEASE * 20);
    cluster.vanish(3);
    cluster.run_for(LEASE * 4);
    assert_eq!(cluster.list(1, "").len(), 2);
    cluster.run_for(LEASE * 5 / 4);
    assert_eq!((cluster.get(1, "here"), cluster.list(1, "").len()), (None, 1));
}

#[test]
fn an_ephemeral_key_ends_although_its_member_was_lost_with_the_leader() {
    let mut cluster = with_ephemeral_key(0);
    cluster.vanish(0);
    cluster.run_for(LEASE * 6);
    assert_eq!(cluster.get(1, "here"), None);
}

#[test]
fn a_clean_exit_deletes_ephemeral_keys_at_once_even_the_leaders() {
    for owner in [0, 3] {
        let mut cluster = with_ephemeral_key(owner);
        // A leader's last entries must not be overtaken by its release of the voters.
        cluster.network.delay = LEASE / 5000..=LEASE / 5000;
        cluster.quit(owner);
        cluster.run_for(LEASE / 10);
        assert_eq!(cluster.get(1, "here"), None);
    }
}
