//! Key routing on real sockets.

use std::time::{Duration, Instant};

use swimring::{Config, Driver, Event, Id, Inbox, Node, Router, Uuid};

const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until the routers' shares cover the circle once, with a share for each.
fn wait_for_one_owner_per_key(members: &[(Node, Router)]) {
    let is_divided = || {
        let shares: Vec<_> = members.iter().map(|(_, router)| router.ranges()).collect();
        let mut ranges = shares.concat();
        ranges.sort_by_key(|range| *range.start());
        let end = ranges.iter().try_fold(0, |next, range| {
            (range.start().0 == next).then(|| range.end().0.wrapping_add(1))
        });
        end == Some(0) && shares.iter().all(|share| !share.is_empty())
    };
    let deadline = Instant::now() + PATIENCE;
    while !is_divided() {
        assert!(Instant::now() < deadline, "some keys have no owner, or two");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Has each member call the owner of one key, and returns the most hops that a call took.
fn call_owners(members: &[(Node, Router)], inbox: &Inbox) -> u64 {
    let call = |(n, (caller, router)): (usize, &(Node, Router))| {
        let key = n.to_be_bytes();
        let distance = |node: &Node| {
            let (id, key) = (Id::of(node.me().uuid.as_bytes()).0, Id::of(&key).0);
            id.wrapping_sub(key).min(key.wrapping_sub(id))
        };
        let closest =
            members.iter().map(|(node, _)| node).min_by_key(|node| distance(node)).unwrap();
        assert_eq!(router.owner(&key, PATIENCE).unwrap().uuid, closest.me().uuid);
        let request = router.start_call(&key, b"", PATIENCE).unwrap();
        loop {
            if let (node, Event::Call(call)) = inbox.poll(PATIENCE).expect("the call arrives") {
                assert_eq!((node, &call.key[..]), (closest.id(), &key[..]));
                closest.reply(call.id, Ok(b"")).unwrap();
                return caller.wait(request).unwrap().into_reply().unwrap().hops;
            }
        }
    };
    members.iter().enumerate().map(call).max().unwrap()
}

#[test]
fn an_overlay_of_200_nodes_routes_and_survives_losing_a_tenth() {
    let inbox = Inbox::new().unwrap();
    let config = Config::new().overlay(true).uri("127.0.0.1:0".parse().unwrap());
    let config = config.heartbeat_rate(Duration::from_millis(400));
    let mut members: Vec<(Node, Router)> = Vec::new();
    for n in 1..=200 {
        let seed = members.first().map(|(node, _)| node.me().addr.into());
        let config = config.clone().uuid(Uuid::from_u128(n)).seeds(seed);
        let node = Node::with_driver(&config, &inbox, Driver::Background).unwrap();
        let router = node.router(1).unwrap();
        members.push((node, router));
    }
    wait_for_one_owner_per_key(&members);
    assert!(call_owners(&members, &inbox) <= 5);
    assert!(members.iter().all(|(node, _)| node.size() == 1));

    // Each node is dropped before its router, so it says no goodbye.
    members.truncate(180);
    wait_for_one_owner_per_key(&members);
    call_owners(&members, &inbox);
}
