//! Calls by name: who gets them, and that one service cannot starve another.

use swimring::limits::*;
use swimring::sim::Cluster;
use swimring::{Answer, Call, Config, Error, Event, RequestId, Result, Service};

use crate::hosts::{MS, SECOND};

/// Node 0 calls node 1, which has an unnamed handler and serves "slow" and "fast".
struct Pair(Cluster);

impl Pair {
    fn new() -> Pair {
        let mut cluster = Cluster::converged(2, 1, Config::new());
        cluster.with(1, |node| {
            node.accept_calls(true);
            ["slow", "fast"].into_iter().for_each(|name| node.add_service(name).unwrap());
        });
        Pair(cluster)
    }

    /// The empty name stands for the unnamed handler.
    fn start(&mut self, name: &str, data: &[u8]) -> Result<RequestId> {
        let (uuid, timeout) = (self.0.uuid(1), SECOND * 60);
        self.0.with(0, |node| match name {
            "" => node.start_call(uuid, data, timeout),
            _ => node.start_service_call(uuid, name, data, timeout),
        })
    }

    fn received(&mut self) -> Vec<Call> {
        self.0.run_for(SECOND * 2);
        let call = |event| if let Event::Call(call) = event { Some(call) } else { None };
        self.0.take_events(1).into_iter().filter_map(call).collect()
    }

    fn result(&mut self, id: RequestId) -> Result<Answer> {
        self.0.run_for(MS * 50);
        self.0.with(0, |node| node.take_result(id)).expect("the call has ended")
    }

    fn answer(&mut self, call: &Call, id: RequestId) {
        self.0.with(1, |node| node.reply(call.id, Ok(b"done"))).unwrap();
        assert_eq!(self.result(id).unwrap().into_reply().unwrap().data, b"done");
    }

    fn assert_served(&mut self, name: &str, data: &[u8]) {
        let id = self.start(name, data).unwrap();
        let [call] = self.received().try_into().unwrap();
        let service = if name.is_empty() { Service::Member } else { Service::Named };
        assert_eq!((call.service, &*call.service_name, &*call.data), (service, name, data));
        self.answer(&call, id);
    }
}

#[test]
fn a_call_to_a_name_that_is_not_served_fails_at_once_and_reaches_no_handler() {
    let mut pair = Pair::new();
    let id = pair.start("billing", b"x").unwrap();
    let error = pair.result(id).unwrap_err();
    assert!(matches!(&error, Error::NoService { name, .. } if name == "billing"), "{error}");
    assert_eq!(pair.received(), []);
}

#[test]
fn a_service_that_is_full_leaves_the_other_handlers_their_room() {
    let large = MAX_UNANSWERED_SERVICE_BYTES / MAX_DATA;
    for (data, limit) in [(&[][..], MAX_UNANSWERED_SERVICE_CALLS), (&[0; MAX_DATA], large)] {
        let mut pair = Pair::new();
        for _ in 0..2 {
            (0..limit / 2).for_each(|_| _ = pair.start("slow", data).unwrap());
            assert_eq!(pair.received().len(), limit / 2);
        }
        // To serve the name anew makes no room either.
        pair.0.with(1, |node| (node.remove_service("slow"), node.add_service("slow").unwrap()));
        let refused = pair.start("slow", data).unwrap();
        assert_eq!(pair.received(), []);
        assert!(matches!(pair.result(refused), Err(Error::Busy(_))));
        pair.assert_served("fast", data);
        pair.assert_served("", data);
        pair.0.run_for(SECOND * 60);
        pair.assert_served("slow", data);
    }
}

#[test]
fn a_caller_that_waits_for_one_service_can_still_call_the_others() {
    let mut pair = Pair::new();
    for _ in 0..2 {
        let started = std::iter::from_fn(|| pair.start("slow", b"").ok()).count();
        assert_eq!(started, MAX_PENDING_SERVICE_CALLS);
        assert!(matches!(pair.start("slow", b""), Err(Error::Full { .. })));
        assert!(pair.start("fast", b"").is_ok() && pair.start("", b"").is_ok());
        pair.0.run_for(SECOND * 61);
    }
}

#[test]
fn a_name_has_one_handler_and_a_node_has_a_limit_of_names() {
    let mut pair = Pair::new();
    let id = pair.start("slow", b"").unwrap();
    let [call] = pair.received().try_into().unwrap();
    pair.0.with(1, |node| {
        let too_long = "n".repeat(MAX_SERVICE_NAME + 1);
        for name in ["slow", "", "a\nb", &too_long] {
            assert!(matches!(node.add_service(name), Err(Error::InvalidArgument(_))), "{name}");
        }
        (2..MAX_SERVICES).for_each(|n| node.add_service(&too_long[..n + 1]).unwrap());
        node.remove_service("slow");
        assert!(matches!(node.add_service("more"), Err(Error::Full { .. })));
    });
    // A call that has started is still answered, and only then is its service's place free.
    pair.answer(&call, id);
    pair.0.with(1, |node| node.add_service("more")).unwrap();
    pair.assert_served("more", b"x");
}
