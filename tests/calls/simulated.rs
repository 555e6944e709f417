//! What a call promises, and each way in which it fails.

use swimring::limits::{MAX_DATA, MAX_PENDING_CALLS, MAX_UNANSWERED_CALLS};
use swimring::sim::{Cluster, seeds};
use swimring::{Algo, Answer, Call, Config, Error, Event, Mode, RequestId, Result, Uuid};

use crate::codecs::{codec, keyed};
use crate::hosts::{Hosts, MS, SECOND};

#[test]
fn no_call_runs_twice_and_no_reply_is_damaged_under_loss_duplication_and_restarts() {
    for seed in seeds(24) {
        let modes = [None, Some(Mode::Cbc), Some(Mode::Gcm)];
        let codec = modes[seed as usize % 3].map(|mode| codec(Algo::Aes128, mode, 1));
        let mut hosts = Hosts::new(4, seed, keyed(codec.unwrap_or_default()));
        let network = &mut hosts.cluster.network;
        (network.loss, network.duplication, network.delay) = (0.3, 0.3, MS..=MS * 30);
        for _ in 0..300 {
            let timeout = [MS * 50, SECOND * 5, SECOND * 5][hosts.cluster.random_below(3)];
            hosts.call_at_random(&[8, 8, 100, 1300, 5000, MAX_DATA], timeout);
            let victim = hosts.cluster.random_below(4 * 60);
            if victim < 4 {
                hosts.restart(victim);
            }
            hosts.run_for(MS * 50);
        }
        hosts.run_for(SECOND * 6);
        assert!(hosts.pending.is_empty(), "a call outlived its timeout");
        assert!(hosts.succeeded > 60, "only {} calls succeeded", hosts.succeeded);
        for (number, error) in &hosts.failed {
            let may_have_run = error.to_string().contains("may have run");
            assert!(may_have_run || !hosts.ran.contains(number), "call {number} ran: {error}");
        }

        hosts.cluster.heal();
        hosts.run_for(SECOND * 30);
        hosts.succeeded = 0;
        (0..16).for_each(|pair| hosts.call(pair / 4, pair % 4, 5000, SECOND * 2));
        hosts.run_for(SECOND * 2);
        assert_eq!(hosts.succeeded, 16, "{:?}", hosts.failed.last());
    }
}

#[test]
fn a_flood_of_large_calls_raises_no_suspicion_and_delays_no_small_call() {
    let mut hosts = Hosts::new(2, 1, Config::new());
    hosts.cluster.network.delay = MS * 40..=MS * 40;
    (0..200).for_each(|_| hosts.call(0, 1, MAX_DATA, SECOND * 60));
    hosts.run_for(MS * 600);
    hosts.call(0, 1, 8, MS * 100);
    hosts.run_for(MS * 100);
    assert!(hosts.pending.len() > 100 && hosts.pending.values().all(|&(_, len)| len == MAX_DATA));
    hosts.run_for(SECOND * 30);
    assert_eq!((hosts.succeeded, hosts.alarms), (201, 0));
}

/// Node 0 calls node 1, whose host accepts calls and leaves them to the test.
struct Pair(Cluster);

impl Pair {
    fn new() -> Pair {
        let mut cluster = Cluster::converged(2, 1, Config::new());
        cluster.with(1, |node| node.accept_calls(true));
        Pair(cluster)
    }

    fn start(&mut self, data: &[u8], seconds: u32) -> Result<RequestId> {
        let uuid = self.0.uuid(1);
        self.0.with(0, |node| node.start_call(uuid, data, SECOND * seconds))
    }

    fn received(&mut self) -> Vec<Call> {
        self.0.run_for(MS * 50);
        let call = |event| if let Event::Call(call) = event { Some(call) } else { None };
        self.0.take_events(1).into_iter().filter_map(call).collect()
    }

    fn result(&mut self, id: RequestId, after_ms: u32) -> Result<Answer> {
        self.0.run_for(MS * after_ms);
        self.0.with(0, |node| node.take_result(id)).expect("the call has ended")
    }

    fn answered_with(&mut self, reply: Result<&[u8], &str>) -> (Result<()>, Result<Answer>) {
        let id = self.start(b"x", 9).unwrap();
        let call = self.received().remove(0);
        assert_eq!(call.from, self.0.uuid(0));
        (self.0.with(1, |node| node.reply(call.id, reply)), self.result(id, 50))
    }
}

#[test]
fn a_call_that_cannot_be_made_fails_at_once() {
    let mut pair = Pair::new();
    let unknown = pair.0.with(0, |node| node.start_call(Uuid::max(), b"", SECOND));
    assert!(matches!(unknown, Err(Error::UnknownMember(_))));
    assert!(matches!(pair.start(&[0; MAX_DATA + 1], 1), Err(Error::TooLarge { .. })));
    pair.0.pause(1);
    assert_eq!(std::iter::from_fn(|| pair.start(b"", 1).ok()).count(), MAX_PENDING_CALLS);
    assert!(matches!(pair.start(b"", 1), Err(Error::Full { .. })));
    pair.0.crash(1);
    pair.0.run_for(SECOND * 3);
    assert!(matches!(pair.start(b"", 1), Err(Error::MemberDown(_))));
}

#[test]
fn a_handlers_error_arrives_as_one_short_line() {
    let text = format!("bad\n\x1b[2J{}", "é".repeat(5000));
    let (_, Err(Error::Handler(seen))) = Pair::new().answered_with(Err(&text)) else { panic!() };
    assert_eq!(seen, format!("bad  [2J{}", "é".repeat(508)));
}

#[test]
fn an_oversized_reply_fails_at_both_ends() {
    let (replied, result) = Pair::new().answered_with(Ok(&[0; MAX_DATA + 1]));
    assert!(matches!(replied, Err(Error::TooLarge { .. })));
    assert!(result.unwrap_err().to_string().contains("the reply is too large: 65537 bytes"));
}

#[test]
fn without_a_handler_new_calls_and_unseen_ones_are_refused() {
    let mut pair = Pair::new();
    pair.0.set_hung(1, true);
    let unseen = pair.start(b"", 9).unwrap();
    pair.0.run_for(MS * 50);
    pair.0.with(1, |node| node.accept_calls(false));
    for id in [unseen, pair.start(b"", 9).unwrap()] {
        assert!(matches!(pair.result(id, 50), Err(Error::NoHandler(_))));
    }
}

#[test]
fn a_host_that_falls_behind_refuses_calls_and_never_sees_the_expired_ones() {
    let mut pair = Pair::new();
    pair.0.set_hung(1, true);
    let ids: Vec<_> = (0..=MAX_UNANSWERED_CALLS).map(|_| pair.start(b"", 3).unwrap()).collect();
    assert!(matches!(pair.result(ids[MAX_UNANSWERED_CALLS], 2000), Err(Error::Busy(_))));
    assert!(matches!(pair.result(ids[0], 4000), Err(Error::Timeout(_))));
    pair.0.set_hung(1, false);
    assert_eq!(pair.received(), []);
    assert!(pair.answered_with(Ok(b"")).1.is_ok());
}

#[test]
fn a_timeout_says_whether_the_call_may_have_run() {
    let mut pair = Pair::new();
    pair.0.cut(0, 1);
    let unsent = pair.start(b"", 1).unwrap();
    assert!(pair.result(unsent, 1000).unwrap_err().to_string().ends_with("did not run"));
    pair.0.heal();
    let unanswered = pair.start(b"", 1).unwrap();
    assert!(pair.result(unanswered, 1000).unwrap_err().to_string().ends_with("may have run"));
}

#[test]
fn a_crash_a_quit_or_a_restart_ends_a_running_call_long_before_its_timeout() {
    for end in [Cluster::crash, Cluster::quit, Cluster::restart] {
        let mut pair = Pair::new();
        let id = pair.start(b"", 3600).unwrap();
        assert_eq!(pair.received().len(), 1);
        end(&mut pair.0, 1);
        assert!(matches!(pair.result(id, 3000), Err(Error::Interrupted(_))));
    }
}

#[test]
fn the_first_call_after_a_restart_reaches_the_new_run() {
    let mut hosts = Hosts::new(3, 1, Config::new());
    for round in 1..=3 {
        hosts.call(1, 2, 8, SECOND);
        hosts.run_for(MS * 100);
        assert_eq!(hosts.succeeded, round, "{:?}", hosts.failed);
        hosts.restart(2);
        hosts.run_for(MS * 500);
    }
}

#[test]
fn quitting_ends_the_nodes_own_calls() {
    let mut pair = Pair::new();
    let id = pair.start(b"", 3600).unwrap();
    pair.0.with(0, |node| node.quit());
    assert!(matches!(pair.result(id, 0), Err(Error::Closed(_))));
    assert!(matches!(pair.start(b"", 1), Err(Error::Closed(_))));
}
