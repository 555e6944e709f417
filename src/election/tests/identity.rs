//! Every group ends up with exactly one id, however its first terms go.

use crate::election::group_id::Binding;
use crate::election::{GroupId, Message};
use crate::sim::{Chaos, Cluster, LEASE, seeds};

fn common_group(cluster: &mut Cluster) -> GroupId {
    cluster.elect();
    cluster.run_for(LEASE * 3);
    let group = cluster.election(0).group().unwrap();
    (0..cluster.size())
        .for_each(|id| assert_eq!(cluster.election(id).binding(), Binding::Bound(group)));
    group
}

#[test]
fn records_from_before_ids_get_one_id_through_any_faults() {
    for seed in seeds(100) {
        let mut cluster = Cluster::group(seed, 4, 3);
        let mut chaos = Chaos::new(&mut cluster);
        cluster.end_faults();
        cluster.run_for(LEASE * 5);
        for index in 0..4 {
            cluster.restart_after(index, LEASE / 10);
            cluster.edit_record(index, |record| {
                (record.group, record.binding) = (None, Binding::Unbound)
            });
        }
        for _ in 0..15 {
            let span = chaos.strike(&mut cluster);
            cluster.run_for(span);
        }
        cluster.end_faults();
        cluster.run_for(LEASE * 10);
        assert!(common_group(&mut cluster).predates_ids());
    }
}

#[test]
fn an_id_that_was_never_committed_gives_way_to_the_next() {
    let mut cluster = Cluster::group(1, 3, 3);
    cluster.filter(|_, _, message| !matches!(message, Message::Chunk(_)));
    let proposal = |cluster: &Cluster| cluster.record(0).and_then(|record| record.group);
    cluster.step_until(LEASE, |cluster| proposal(cluster).is_some());
    let lost = proposal(&cluster);
    cluster.restart_after(0, LEASE * 5);
    cluster.run_for(LEASE / 10);
    cluster.filter(|_, _, _| true);
    cluster.run_for(LEASE * 6);
    assert_ne!(Some(common_group(&mut cluster)), lost);
}
