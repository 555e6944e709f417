//! The list of what a group stores, and the deletion of a long channel.

use super::verbs::{TIMEOUT, group, spec};
use crate::log::Sizes;
use crate::node::Machine;
use crate::sim::{Cluster, ELECTION, LEASE};
use crate::{Answer, ChannelSpec, PutOptions};

fn storage(cluster: &mut Cluster, id: usize) -> Vec<(&'static str, String, u64, u64)> {
    let answer = cluster.call(id, |node| node.storage(ELECTION, TIMEOUT));
    let Ok(Answer::Storage(list)) = answer else { panic!("{answer:?}") };
    list.into_iter().map(|it| (it.kind.name(), it.name, it.count, it.bytes)).collect()
}

#[test]
fn every_channel_and_map_is_listed_once_whatever_the_pages() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    assert_eq!(storage(&mut cluster, 3), []);
    let fill = |node: &mut Machine| {
        for n in 0..1024 {
            let name = format!("{n:04}");
            node.publish(ELECTION, &ChannelSpec::new(&name, None).unwrap(), b"ab", TIMEOUT)
                .unwrap();
            node.put(ELECTION, ("many", &name), b"abc", PutOptions::new(), TIMEOUT).unwrap();
        }
        node.put(ELECTION, ("a", "key"), b"", PutOptions::new(), TIMEOUT).unwrap();
        node.put(ELECTION, ("many more", "key"), b"value", PutOptions::new(), TIMEOUT)
    };
    cluster.call(3, fill).unwrap();
    cluster.publish_many(3, &spec(None), 3, 6);
    cluster.checkpoint(3, 2, &[0; 1000]).unwrap();
    let channels = (0..1024).map(|n| ("channel", format!("{n:04}"), 1, 66));
    let rest = [
        ("channel", "orders", 3, 1210),
        ("map", "a", 1, 3),
        ("map", "many", 1024, 7168),
        ("map", "many more", 1, 8),
    ];
    let rest = rest.map(|(kind, name, count, bytes)| (kind, name.into(), count, bytes));
    assert_eq!(storage(&mut cluster, 3), channels.chain(rest).collect::<Vec<_>>());
}

#[test]
fn a_long_channel_is_freed_bit_by_bit_and_by_the_next_leader_too() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    cluster.publish_many(3, &spec(None), 50_000, 100);
    let whole = cluster.stored_bytes(0);
    cluster.call(3, |node| node.delete_channel(ELECTION, &spec(None), TIMEOUT)).unwrap();
    assert!((whole / 2..whole).contains(&cluster.stored_bytes(0)));
    cluster.crash(0);
    assert_eq!(cluster.publish(3, &spec(None), b"anew").unwrap(), 1);
    cluster.run_for(LEASE);
    assert!(cluster.stored_bytes(1) < 20_000 && cluster.stored_bytes(2) < 20_000);
    assert_eq!(storage(&mut cluster, 3), [("channel", "orders".into(), 1, 68)]);
}

#[test]
fn channels_that_are_deleted_together_are_not_freed_together() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let specs: Vec<_> = (0..20).map(|n| ChannelSpec::new(&n.to_string(), None).unwrap()).collect();
    specs.iter().for_each(|spec| cluster.publish_many(3, spec, 2000, 100));
    let whole = cluster.stored_bytes(0);
    let delete = |node: &mut Machine| {
        specs
            .iter()
            .map(|it| node.delete_channel(ELECTION, it, TIMEOUT))
            .reduce(Result::and)
            .unwrap()
    };
    cluster.call(3, delete).unwrap();
    assert!(cluster.stored_bytes(0) > whole / 2);
    cluster.run_for(LEASE);
    assert!(cluster.stored_bytes(0) < 20_000);
}
