//! A recovery from a lost majority, which may lose what was committed.

use super::verbs::{MAP, group, spec};
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE, uuid_of};
use crate::{ChannelSpec, Error, MapEntry, Update};

/// Voters 0 and 1 are lost for good, and the operator recovers the group from voter 2, which is down.
fn recover_from_2(cluster: &mut Cluster) {
    (0..2).for_each(|id| cluster.vanish(id));
    cluster.run_for(LEASE * 7);
    let ops = crate::log::recover(cluster.stored(2).unwrap(), &[uuid_of(2)]).unwrap();
    ops.into_iter().for_each(|op| cluster.disk(2).apply(op).unwrap());
    cluster.restart(2);
    assert_eq!(cluster.elect(), 2);
    cluster.run_for(LEASE * 2);
}

#[test]
fn a_publisher_goes_on_after_its_last_batch_or_all_of_them_were_lost() {
    for kept in [0, 1] {
        let mut cluster = group(4, 3, Sizes::DEFAULT);
        (0..kept).for_each(|_| _ = cluster.publish(3, &spec(None), b"kept").unwrap());
        cluster.run_for(LEASE);
        cluster.crash(2);
        cluster.publish(3, &spec(None), b"lost").unwrap();
        recover_from_2(&mut cluster);
        assert!(matches!(cluster.publish(3, &spec(None), b"new"), Err(Error::Unconfirmed(_))));
        assert_eq!(cluster.publish(3, &spec(None), b"new").unwrap(), kept + 1);
    }
}

#[test]
fn a_subscription_ends_although_its_position_and_its_channels_number_are_used_again() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    cluster.crash(2);
    let subscription = cluster.subscribe_from(3, 1, false);
    cluster.publish(0, &spec(None), b"lost").unwrap();
    cluster.read_to(3, subscription, 1);
    recover_from_2(&mut cluster);
    cluster.publish_many(2, &ChannelSpec::new("other", None).unwrap(), 2, 1);
    let error = cluster.recv(3, subscription).unwrap_err().to_string();
    assert!(error.contains("was recovered"), "{error}");
}

#[test]
fn a_watch_ends_at_the_true_state_and_no_version_is_used_again() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let watch = cluster.with(3, |node| node.watch(ELECTION, (MAP, ""))).unwrap();
    let kept = cluster.put(0, "flag", b"kept");
    cluster.run_for(LEASE);
    cluster.crash(2);
    let lost = cluster.put(0, "flag", b"lost");
    cluster.updates(3, watch);
    recover_from_2(&mut cluster);
    let flag = |value: &[u8], version| {
        Update::Put(MapEntry { key: "flag".into(), value: value.into(), version })
    };
    assert_eq!(cluster.updates(3, watch), [flag(b"kept", kept), Update::CaughtUp]);
    let version = cluster.put(2, "flag", b"new");
    assert_eq!(cluster.updates(3, watch), [flag(b"new", version)]);
    assert!(version > lost);
}
