//! Many subscribers, long backlogs and large states, in simulated time.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::verbs::{TIMEOUT, group, spec};
use crate::SubscriptionId;
use crate::limits::{MAX_CHECKPOINT, MAX_DATA};
use crate::log::Sizes;
use crate::sim::{Cluster, ELECTION, LEASE};

const DELAY: Duration = Duration::from_millis(1);

/// A group whose other members all subscribe.
fn with_subscribers(voters: usize, count: usize) -> (Cluster, Vec<(usize, SubscriptionId)>) {
    let mut cluster = group(voters + count, voters, Sizes::DEFAULT);
    cluster.network.delay = DELAY..=DELAY;
    let subscribers =
        (voters..voters + count).map(|id| (id, cluster.subscribe_from(id, 1, false))).collect();
    cluster.run_for(LEASE * 3);
    (cluster, subscribers)
}

/// Publishes on the leader. Returns the time from the commit until every subscriber has the message, and
/// how many datagrams of the leader's had it.
fn broadcast(cluster: &mut Cluster, subscribers: &[(usize, SubscriptionId)]) -> (Duration, usize) {
    const TEXT: &[u8] = b"a message to count";
    let (sent, leader) = (Arc::new(AtomicUsize::new(0)), cluster.leader().unwrap());
    let (counter, addr) = (sent.clone(), cluster.addr_of(leader));
    cluster.network.filter = Some(Box::new(move |datagram| {
        let has_text =
            datagram.from == addr && datagram.bytes.windows(TEXT.len()).any(|it| it == TEXT);
        counter.fetch_add(has_text.into(), Ordering::Relaxed);
        true
    }));
    cluster.publish(leader, &spec(None), TEXT).unwrap();
    let took = cluster.step_until(TIMEOUT, |it| {
        subscribers.iter().all(|&(id, sub)| it.node(id).is_readable(ELECTION, sub))
    });
    subscribers.iter().for_each(|&(id, subscription)| _ = cluster.recv(id, subscription).unwrap());
    (took, sent.load(Ordering::Relaxed))
}

#[test]
fn a_message_reaches_200_subscribers_in_ten_delays_and_costs_the_leader_no_more_than_for_20() {
    for voters in [1, 3] {
        let [few, many] = [20, 200].map(|count| {
            let (mut cluster, subscribers) = with_subscribers(voters, count);
            [(); 3].map(|()| broadcast(&mut cluster, &subscribers)).into_iter().max().unwrap()
        });
        println!("{voters} voters: {few:?} for 20, {many:?} for 200");
        assert!(many.0 <= DELAY * 10 && many.1 <= few.1 && few.1 > 0, "{few:?} {many:?}");
    }
}

#[test]
fn the_tree_mends_when_relays_and_the_leader_are_lost() {
    let (mut cluster, mut subscribers) = with_subscribers(3, 80);
    let lost = subscribers.extract_if(.., |&mut (id, _)| id % 2 == 0);
    lost.for_each(|(id, _)| cluster.vanish(id));
    assert!(broadcast(&mut cluster, &subscribers).0 < LEASE * 3 / 2);
    cluster.vanish(0);
    cluster.run_for(LEASE * 5);
    let (took, sent) = broadcast(&mut cluster, &subscribers);
    assert!(took <= DELAY * 10 && sent <= 2 + Sizes::DEFAULT.fan_out, "{took:?} {sent}");
}

#[test]
fn a_subscriber_100_000_messages_behind_catches_up_in_under_a_second() {
    let (mut cluster, _) = with_subscribers(3, 1);
    (0..4).for_each(|_| cluster.publish_many(0, &spec(None), 25_000, 100));
    let (start, subscription) = (cluster.now(), cluster.subscribe_from(3, 1, false));
    assert_eq!(cluster.read_to(3, subscription, 100_000).len(), 100_000);
    assert!(cluster.now() - start < Duration::from_secs(1), "{:?}", cluster.now() - start);
}

#[test]
fn a_subscriber_that_stops_reading_for_an_hour_holds_nothing_up() {
    let (mut cluster, subscribers) = with_subscribers(1, 1);
    let (spec, (id, stopped)) = (spec(Some(1 << 20)), subscribers[0]);
    for _ in 0..60 {
        cluster.publish_many(0, &spec, 8, MAX_DATA);
        cluster.run_for(Duration::from_secs(60));
        assert!(cluster.stored_bytes(0) < (1 << 20) + 2 * MAX_DATA);
        assert!(cluster.election(0).disk_use().file_size < 10 << 20);
    }
    let read = cluster.read_to(id, stopped, 480);
    assert!(read.len() < 24, "it held {} messages", read.len());
}

#[test]
fn checkpoints_and_catch_up_do_not_delay_a_lock() {
    let (mut cluster, _) = with_subscribers(3, 2);
    cluster.publish_many(0, &spec(None), 1, 1);
    let serial = Cell::new(0);
    let lock = |cluster: &mut Cluster| {
        let (start, name) = (cluster.now(), serial.replace(serial.get() + 1).to_string());
        cluster.call(3, |node| Ok(node.start_named_lock(ELECTION, &name, TIMEOUT)?.1)).unwrap();
        cluster.now() - start
    };
    let quiet = [(); 5].map(|()| lock(&mut cluster)).into_iter().max().unwrap();
    let state = vec![0; MAX_CHECKPOINT].into();
    let saving =
        cluster.with(3, |node| node.checkpoint(ELECTION, &spec(None), 1, state, TIMEOUT)).unwrap();
    let mut slowest = Duration::ZERO;
    while cluster.node(3).io.events.requests.is_running(saving) {
        slowest = slowest.max(lock(&mut cluster));
    }
    let subscription = cluster.subscribe_from(3, 1, true);
    while !cluster.node(3).is_readable(ELECTION, subscription) {
        slowest = slowest.max(lock(&mut cluster));
    }
    println!("{quiet:?} alone, {slowest:?} beside a checkpoint");
    assert!(
        slowest <= quiet * 3 && cluster.leaders() == 1,
        "{quiet:?} alone, {slowest:?} beside a checkpoint"
    );
}
