//! Every group ends up with exactly one id, however its first terms go.

use crate::election::{GroupId, Message};
use crate::log::{Binding, encode_format_1};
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
fn records_of_format_1_keep_their_values_and_get_one_id_through_any_faults() {
    for seed in seeds(100) {
        let mut cluster = Cluster::group(seed, 4, 3);
        let mut chaos = Chaos::new(&mut cluster);
        cluster.end_faults();
        cluster.run_for(LEASE * 5);
        // The voters' records differ, as they may when 0.1.0 is stopped.
        let committed = cluster.write(0, "committed", vec![1]).unwrap();
        cluster.run_for(LEASE / 10);
        cluster.partition(&[seed as usize % 2]);
        cluster.write(0, "late", vec![2]).unwrap();
        cluster.run_for(LEASE / 10);
        cluster.network.mend();
        for index in 0..4 {
            cluster.restart_after(index, LEASE / 10);
            if let Some(mut stored) = cluster.stored(index) {
                stored.log.commit(committed + 1);
                let file = encode_format_1(&stored.owner, stored.hard_state, &stored.log);
                cluster.replace_file(index, file);
            }
        }
        for _ in 0..15 {
            let span = chaos.strike(&mut cluster);
            cluster.run_for(span);
        }
        cluster.end_faults();
        cluster.run_for(LEASE * 10);
        assert!(common_group(&mut cluster).predates_ids());
        let leader = cluster.serve();
        assert_eq!(cluster.read(leader, "committed"), Some(&[1][..]));
        assert!(seed % 2 == 0 || cluster.read(leader, "late").is_some());
    }
}

#[test]
fn a_founder_that_crashes_before_its_first_commit_finishes_on_its_return() {
    let mut cluster = Cluster::group(1, 3, 3);
    cluster.filter(|_, _, message| !matches!(message, Message::Append(_)));
    let proposal =
        |cluster: &Cluster| cluster.stored(0).and_then(|stored| stored.log.voters().group);
    cluster.step_until(LEASE, |cluster| proposal(cluster).is_some());
    let proposed = proposal(&cluster);
    cluster.restart_after(0, LEASE * 5);
    cluster.run_for(LEASE / 10);
    cluster.filter(|_, _, _| true);
    cluster.run_for(LEASE * 6);
    assert_eq!(Some(common_group(&mut cluster)), proposed);
}

#[test]
fn a_founder_that_loses_its_first_entry_keeps_nobody_from_founding_again() {
    let mut cluster = Cluster::group(1, 3, 2);
    cluster.filter(|_, _, message| !matches!(message, Message::Append(_)));
    cluster.step_until(LEASE, |cluster| cluster.stored(0).is_some());
    let blank = cluster.disk(0).read("default.election").unwrap().to_vec();
    cluster.step_until(LEASE, |cluster| !cluster.election(0).log().unwrap().is_empty());
    cluster.run_for(LEASE);
    assert!((0..3).all(|id| !cluster.election(id).knows_group()));
    cluster.crash(0);
    cluster.replace_file(0, blank);
    (0..2).for_each(|id| cluster.restart(id));
    cluster.filter(|_, _, _| true);
    common_group(&mut cluster);
}
