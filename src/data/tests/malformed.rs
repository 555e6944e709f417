//! Batches that no proposer would send.

use serde::Serialize;

use super::verbs::{TIMEOUT, group, spec};
use crate::data::Message;
use crate::data::operation::Operation;
use crate::limits::MAX_DATA;
use crate::log::Sizes;
use crate::map;
use crate::sim::{Cluster, ELECTION, LEASE};
use crate::wire::codec;

/// Encodes as the real messages do. A proposer's id is its term and its serial number.
#[derive(Serialize)]
enum Raw {
    Request(Box<Raw>),
    Batch((u64, u64), u64, u64, Vec<Option<Operation>>),
}

fn deliver(cluster: &mut Cluster, (from, to): (usize, usize), raw: Raw) {
    let (from, bytes) = (cluster.node(from).io.me(), codec::encode(&raw));
    assert!(bytes.len() < crate::link::MAX_MESSAGE - 1000);
    let message: Message = codec::decode(&bytes).unwrap();
    cluster.with(to, |node| {
        let group = node.groups.get_mut(ELECTION).unwrap();
        group.data.handle(&mut node.io, &group.election, from, message);
    });
}

#[test]
fn a_batch_with_many_operations_left_out_does_not_stop_the_log() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let value = Some(vec![0; MAX_DATA - 1000].into());
    let write = map::Write { key: "m\0k".into(), value, if_version: None, owner: None };
    let mut operations = vec![None; 60_000];
    operations[0] = Some(Operation::Write(write));
    let term = cluster.election(0).own_term().unwrap();
    deliver(
        &mut cluster,
        (3, 0),
        Raw::Request(Raw::Batch((term - 1, 77), 0, 0, operations).into()),
    );
    cluster.run_for(LEASE * 30);
    let lock = cluster.call(1, |node| Ok(node.start_named_lock(ELECTION, "job", TIMEOUT)?.1));
    let publish = cluster.publish(1, &spec(None), b"");
    assert!(lock.is_ok() && publish.is_ok(), "{lock:?}, {publish:?}, {:?}", cluster.leader());
}

#[test]
fn a_batch_with_an_id_that_no_leader_gave_does_not_end_all_writes() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let batch = Raw::Batch((u64::MAX, 1), 0, 0, vec![None]);
    deliver(&mut cluster, (3, 0), Raw::Request(batch.into()));
    cluster.run_for(Sizes::DEFAULT.proposer_idle + LEASE);
    (0..4).for_each(|id| cluster.crash(id));
    (0..4).for_each(|id| cluster.restart(id));
    cluster.elect();
    cluster.publish(3, &spec(None), b"").unwrap();
}
