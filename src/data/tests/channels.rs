//! What a channel does in each case that its users meet.

use super::verbs::{MAP, Read, TIMEOUT, group, spec};
use crate::base::safety::Rule;
use crate::limits::{MAX_CHECKPOINT, MAX_DATA, MAX_PROPOSED_BYTES, MESSAGE_OVERHEAD};
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE, assert_rule_is_needed, uuid_of};
use crate::{Answer, ChannelSpec, Delivery, Error, PutOptions};

#[test]
fn voters_members_and_clients_read_one_order_that_outlives_a_power_cut() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let client = cluster.add_client_to_group();
    let messages = [vec![], vec![1; MAX_DATA], vec![2], vec![3; 2000], vec![4]];
    let subscriptions = [0, 1, 3, client].map(|id| (id, cluster.subscribe_from(id, 1, false)));
    for (id, data) in messages.iter().enumerate() {
        assert_eq!(cluster.publish(id, &spec(None), data).unwrap(), id as u64 + 1);
    }
    let expected: Vec<_> = (1..).zip(messages).map(|(at, data)| Read::Message(at, data)).collect();
    for (id, subscription) in subscriptions {
        assert_eq!(cluster.read_to(id, subscription, 5), expected);
    }
    (0..4).for_each(|id| cluster.vanish(id));
    (0..4).for_each(|id| cluster.restart(id));
    let subscription = cluster.subscribe_from(3, 2, false);
    assert_eq!(cluster.read_to(3, subscription, 5), expected[1..]);
}

#[test]
fn a_channel_keeps_as_much_as_it_is_told_and_reports_the_rest_as_a_gap() {
    let (mut cluster, spec) =
        (group(4, 3, Sizes::DEFAULT), spec(Some(3 * (100 + MESSAGE_OVERHEAD))));
    (0..10).for_each(|_| _ = cluster.publish(1, &spec, &[0; 100]).unwrap());
    for id in [1, 3] {
        let subscription = cluster.subscribe_from(id, 2, true);
        let read = cluster.read_to(id, subscription, 10);
        assert_eq!((&read[0], read.len()), (&Read::Gap(2, 8), 4));
    }
}

#[test]
fn a_subscriber_that_is_new_or_too_far_behind_gets_the_checkpoint_and_what_follows() {
    let (mut cluster, spec) = (group(4, 3, Sizes::DEFAULT), spec(Some(2 << 20)));
    let state: Vec<u8> = (0..MAX_CHECKPOINT).map(|at| (at / 251) as u8).collect();
    let behind = cluster.subscribe_from(3, 1, true);
    cluster.publish(1, &spec, b"first").unwrap();
    cluster.run_for(LEASE);
    cluster.publish_many(1, &spec, 99, MAX_DATA);
    cluster.checkpoint(3, 99, &state).unwrap();
    let end = [Read::Checkpoint(99, state), Read::Message(100, vec![7; MAX_DATA])];
    let new = cluster.subscribe_from(1, 98, true);
    assert!(cluster.read_to(1, new, 100) == end);
    assert!(cluster.read_to(3, behind, 100)[1..] == end);
}

#[test]
fn members_that_save_checkpoints_at_once_all_succeed_and_one_is_kept() {
    let mut cluster = group(5, 3, Sizes::DEFAULT);
    cluster.publish_many(0, &spec(None), 5, 1);
    let start = |id: usize| {
        let state = vec![id as u8; 1 << 20].into();
        cluster
            .with(id, |node| node.checkpoint(ELECTION, &spec(None), id as u64 + 1, state, TIMEOUT))
            .unwrap()
    };
    for (id, request) in [0, 1, 2, 3, 4].map(start).into_iter().enumerate() {
        cluster.wait(id, request).unwrap();
    }
    let subscription = cluster.subscribe_from(0, 1, true);
    assert!(cluster.read_to(0, subscription, 5) == [Read::Checkpoint(5, vec![4; 1 << 20])]);
    assert!(cluster.stored_bytes(0) < (1 << 20) + 20_000);
    let past_end = cluster.checkpoint(1, 6, b"").unwrap_err().to_string();
    assert!(past_end.contains("last message, which is 5"), "{past_end}");
}

#[test]
fn a_deleted_channel_ends_its_subscriptions_and_starts_again_at_1() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    cluster.publish_many(1, &spec(None), 3, MAX_DATA);
    cluster.checkpoint(1, 2, &[0; 100_000]).unwrap();
    let subscriptions = [1, 3].map(|id| (id, cluster.subscribe_from(id, 4, false)));
    cluster.run_for(LEASE);
    cluster.call(2, |node| node.delete_channel(ELECTION, &spec(None), TIMEOUT)).unwrap();
    assert!(cluster.stored_bytes(0) < 2000);
    assert_eq!(cluster.publish(1, &spec(None), b"anew").unwrap(), 1);
    for (id, subscription) in subscriptions {
        assert!(matches!(cluster.recv(id, subscription), Err(Error::ChannelDeleted(_))));
    }
    let resumed = cluster.subscribe_from(3, 4, false);
    let refusal = cluster.recv(3, resumed).unwrap_err().to_string();
    assert!(refusal.contains("past the channel's next message, which is 2"), "{refusal}");
}

#[test]
fn a_timeout_says_whether_the_message_may_have_been_applied() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    cluster.publish(3, &spec(None), b"first").unwrap();
    (0..3).for_each(|voter| cluster.cut(voter, 3));
    assert!(matches!(cluster.publish(3, &spec(None), b"sent"), Err(Error::Unconfirmed(_))));
    assert!(matches!(cluster.publish(3, &spec(None), b"unsent"), Err(Error::Timeout(_))));
    cluster.heal();
    cluster.run_for(Sizes::DEFAULT.proposer_idle * 2);
    assert_eq!(cluster.publish(3, &spec(None), b"third").unwrap(), 3);
}

#[test]
fn a_publisher_that_outruns_the_disks_is_held_back_and_then_refused() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    (0..3).for_each(|id| cluster.disk(id).sync_time = LEASE / 2..=LEASE / 2);
    let publish = |node: &mut crate::node::Machine| {
        node.publish(ELECTION, &spec(None), &[0; MAX_DATA], TIMEOUT)
    };
    for id in 0..4 {
        let queued = cluster.with(id, |node| std::iter::from_fn(|| publish(node).ok()).count());
        assert_eq!((queued * MAX_DATA).div_ceil(1 << 20), MAX_PROPOSED_BYTES >> 20);
        assert!(matches!(cluster.with(id, publish), Err(Error::Full { .. })));
    }
    for _ in 0..20 {
        cluster.run_for(LEASE / 10);
        assert!(cluster.election(0).log().unwrap().uncommitted_bytes() < (2 << 20) + 2 * MAX_DATA);
    }
    assert_eq!(cluster.leaders(), 1);
}

#[test]
fn a_full_group_refuses_writes_but_still_deletes_locks_and_elects() {
    let mut cluster = group(3, 3, Sizes { capacity: 200_000, ..Sizes::DEFAULT });
    cluster.put(1, "key", &[0; 1000]);
    for size in [MAX_DATA, 100, 0] {
        let refusal = (0..).find_map(|_| cluster.publish(1, &spec(None), &vec![0; size]).err());
        assert!(matches!(refusal, Some(Error::Full { .. })));
    }
    let put = |cluster: &mut Cluster| {
        cluster.call(1, |node| {
            node.put(ELECTION, (MAP, "new"), &[0; 5000], PutOptions::new(), TIMEOUT)
        })
    };
    assert!(matches!(put(&mut cluster), Err(Error::Full { .. })));
    assert!(matches!(cluster.checkpoint(1, 1, b"state"), Err(Error::Full { .. })));
    cluster.crash(0);
    cluster.call(1, |node| Ok(node.start_named_lock(ELECTION, "job", TIMEOUT)?.1)).unwrap();
    assert_eq!(cluster.delete(2, "key", None).unwrap(), Answer::Existed(true));
    cluster.call(2, |node| node.delete_channel(ELECTION, &spec(None), TIMEOUT)).unwrap();
    put(&mut cluster).unwrap();
}

#[test]
fn a_voter_that_is_cut_from_the_leader_publishes_and_reads_through_another() {
    let mut cluster = group(3, 3, Sizes::DEFAULT);
    let subscription = cluster.subscribe_from(2, 1, false);
    cluster.cut_both_ways(0, 2);
    cluster.publish(2, &spec(None), &[1; MAX_DATA]).unwrap();
    assert!(cluster.read_to(2, subscription, 1) == [Read::Message(1, vec![1; MAX_DATA])]);
}

#[test]
fn the_log_forgets_publishers_although_no_term_is_long_enough() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    for _ in 0..20 {
        cluster.restart(3);
        cluster.publish(3, &spec(Some(0)), b"deploy").unwrap();
    }
    let before = cluster.stored_bytes(0);
    for terms in 1..=12 {
        let leader = cluster.serve();
        cluster.with(leader, |node| node.resign(ELECTION)).unwrap();
        cluster.run_for(Sizes::DEFAULT.proposer_idle.mul_f64(0.3));
        assert!(terms > 3 || cluster.stored_bytes(0) == before, "they were forgotten too soon");
    }
    assert!(cluster.stored_bytes(0) < before - 20 * 64);
}

#[test]
fn the_log_forgets_publishers_that_are_gone() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let mut stored = Vec::new();
    for _ in 0..2 {
        for _ in 0..20 {
            cluster.restart(3);
            cluster.publish(3, &spec(Some(0)), b"deploy").unwrap();
        }
        let before = cluster.stored_bytes(0);
        cluster.run_for(Sizes::DEFAULT.proposer_idle + LEASE);
        assert!(cluster.stored_bytes(0) < before - 20 * 64);
        stored.push(cluster.stored_bytes(0));
    }
    assert_eq!(stored[0], stored[1]);
}

#[test]
fn an_election_without_voters_refuses_channels() {
    let mut cluster = Cluster::group(1, 2, 0);
    let refusal = cluster.publish(1, &spec(None), b"").unwrap_err().to_string();
    assert!(refusal.contains("stores nothing"), "{refusal}");
}

#[test]
fn a_batch_that_is_repeated_after_its_proposer_was_forgotten_is_not_applied_again() {
    assert_rule_is_needed(Rule::ProposerFloor, 0..1, |_| {
        let mut cluster = group(4, 3, Sizes { proposer_idle: LEASE * 3, ..Sizes::DEFAULT });
        let request =
            cluster.with(3, |node| node.publish(ELECTION, &spec(None), b"once", TIMEOUT * 5));
        let before = cluster.election(0).last_index();
        cluster.step_until(LEASE, |it| it.election(0).last_index() > before);
        cluster.partition(&[3]);
        cluster.run_for(LEASE * 4);
        cluster.heal();
        let result = cluster.wait(3, request.unwrap());
        assert!(matches!(result, Err(Error::Unconfirmed(_))), "unsafe: {result:?}");
        assert_eq!(cluster.publish(3, &spec(None), b"next").unwrap(), 2);
    });
}

#[test]
fn a_voter_with_a_long_lease_that_is_removed_does_not_stall_subscribers() {
    let mut cluster = Cluster::group_with(1, 12, 3, |id, options| {
        options.lease = if id == 2 { LEASE * 30 } else { LEASE };
    });
    cluster.run_for(LEASE * 40);
    let leader = cluster.elect();
    let subscriptions: Vec<_> =
        (2..12).map(|id| (id, cluster.subscribe_from(id, 1, false))).collect();
    cluster.run_for(LEASE * 2);
    cluster.call(leader, |node| node.remove_voter(ELECTION, uuid_of(2), TIMEOUT)).unwrap();
    cluster.run_for(LEASE);
    cluster.publish(leader, &spec(None), b"news").unwrap();
    cluster.run_for(LEASE * 10);
    let is_stalled = |&&(id, it): &&(usize, _)| !cluster.node(id).is_readable(ELECTION, it);
    let stalled: Vec<_> = subscriptions.iter().filter(is_stalled).map(|it| it.0).collect();
    assert!(stalled.is_empty(), "after 10 s, members {stalled:?} lack the message");
}

#[test]
fn a_restarted_voter_gets_the_checkpoint_and_not_a_gap_from_its_old_log() {
    let (mut cluster, spec) = (group(3, 3, Sizes::DEFAULT), spec(Some(0)));
    (0..5).for_each(|_| _ = cluster.publish(0, &spec, b"order").unwrap());
    cluster.run_for(LEASE);
    cluster.crash(2);
    cluster.checkpoint(0, 5, &vec![1; 4 << 20]).unwrap();
    cluster.restart(2);
    let subscription = cluster.subscribe_from(2, 1, true);
    let delivery = cluster.recv(2, subscription).unwrap();
    assert!(matches!(delivery, Delivery::Checkpoint { .. }), "{delivery:?}");
}

#[test]
fn a_channel_whose_keep_is_half_the_capacity_never_fills_the_group() {
    let mut cluster = group(1, 1, Sizes { capacity: 100_000, ..Sizes::DEFAULT });
    for count in 0..3000 {
        let result = cluster.publish(0, &spec(Some(50_000)), &[]);
        assert!(result.is_ok(), "message {count}: {result:?}");
    }
}

#[test]
fn a_burst_that_creates_channels_is_replicated() {
    let mut cluster = group(4, 3, Sizes::DEFAULT);
    let burst = |node: &mut crate::node::Machine| {
        let spec = |number: u32| ChannelSpec::new(&format!("{number:x}"), Some(0)).unwrap();
        (0..8000).map(|at| node.publish(ELECTION, &spec(at % 4000), b"", TIMEOUT)).last().unwrap()
    };
    cluster.call(3, burst).unwrap();
}

#[test]
fn a_batch_that_is_repeated_to_the_next_leader_is_applied_once() {
    assert_rule_is_needed(Rule::ApplyOnce, 0..1, |_| {
        let mut cluster = group(4, 3, Sizes::DEFAULT);
        let request = cluster.with(3, |node| node.publish(ELECTION, &spec(None), b"once", TIMEOUT));
        let before = cluster.election(0).last_index();
        cluster.step_until(LEASE, |it| it.election(0).last_index() > before);
        cluster.cut(0, 3);
        cluster.run_for(LEASE / 100);
        cluster.crash(0);
        let result = cluster.wait(3, request.unwrap());
        assert!(matches!(result, Ok(Answer::Position(1))), "unsafe: {result:?}");
    });
}
