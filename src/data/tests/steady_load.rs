//! A group whose publisher never pauses.

use std::time::Duration;

use super::verbs::{TIMEOUT, group, spec};
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE, uuid_of};
use crate::{ChannelSpec, Event};

/// The default proportions, with a batch of 600 bytes.
const SMALL: Sizes = Sizes { batch: 600, retained: 32 * 600, slack: 1024 * 600, ..Sizes::DEFAULT };

/// Keeps node 0's queue of messages from running empty, until the goal is reached or the time is up.
fn publish_steadily(
    cluster: &mut Cluster,
    (spec, size): (&ChannelSpec, usize),
    span: Duration,
    goal: impl Fn(&Cluster) -> bool,
) -> bool {
    let (end, data) = (cluster.now() + span, vec![0; size]);
    while cluster.now() < end && !goal(cluster) {
        cluster.with(0, |node| {
            for _ in node.groups.get(ELECTION).unwrap().data.pending()..32 {
                node.publish(ELECTION, spec, &data, TIMEOUT).unwrap();
            }
        });
        cluster.run_for(Duration::from_millis(2));
        for event in cluster.take_events(0) {
            if let Event::Completed(request) = event {
                cluster.node_mut(0).unwrap().take_result(request);
            }
        }
    }
    goal(cluster)
}

fn catches_up_under_load(sizes: Sizes, (keep, size): (usize, usize), span: Duration) {
    let (mut cluster, spec) = (group(3, 3, sizes), spec(Some(keep)));
    cluster.network.delay = Duration::from_millis(1)..=Duration::from_millis(1);
    cluster.crash(2);
    publish_steadily(&mut cluster, (&spec, size), span, |it| it.stored_bytes(0) > keep);
    cluster.restart(2);
    let (start, index) = (cluster.now(), cluster.election(0).commit_index());
    let has_it = |it: &Cluster| it.election(2).commit_index() >= index;
    let under_load = publish_steadily(&mut cluster, (&spec, size), span, has_it);
    let (loaded, written) = (cluster.now() - start, cluster.election(0).commit_index() - index);
    let idle = cluster.step_until(TIMEOUT * 5, has_it);
    assert!(under_load, "no snapshot in {loaded:?} and {written} entries; then one in {idle:?}");
}

#[test]
fn a_voter_installs_a_snapshot_while_a_member_publishes_steadily() {
    catches_up_under_load(SMALL, (256 * 600, 480), LEASE * 30);
}

#[test]
fn a_voter_installs_the_largest_snapshot_while_a_member_publishes_steadily() {
    catches_up_under_load(SMALL, (4 * 32 * SMALL.retained, 480), LEASE * 30);
}

#[test]
fn the_lead_moves_while_a_member_publishes_steadily() {
    let (mut cluster, spec) = (group(3, 3, SMALL), spec(Some(6000)));
    cluster.network.delay = Duration::from_millis(1)..=Duration::from_millis(1);
    publish_steadily(&mut cluster, (&spec, 480), LEASE, |_| false);
    cluster.with(1, |node| node.transfer(ELECTION, uuid_of(2), TIMEOUT)).unwrap();
    let moved = publish_steadily(&mut cluster, (&spec, 480), LEASE / 2, |it| it.leads(2));
    assert!(moved, "the leader is {:?}", cluster.leader());
}
