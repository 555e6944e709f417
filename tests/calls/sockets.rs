//! Calls on real sockets, where the host's threads and the background thread share the reading.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use swimring::{Config, Error, Event, Node, Uuid};

const SERVER: Uuid = Uuid::from_u128(1);
const PATIENCE: Duration = Duration::from_secs(60);

fn pair() -> (Node, Node) {
    // With no heartbeat to come, no stray packet rescues a thread whose wake was lost.
    let config = Config::new().uri("127.0.0.1:0".parse().unwrap()).heartbeat_rate(PATIENCE * 10);
    let server = Node::new(&config.clone().uuid(SERVER)).unwrap();
    server.accept_calls(true).unwrap();
    let client = Node::new(&config.uuid(Uuid::new_v4()).seeds([server.me().addr.into()])).unwrap();
    client.wait_joined(PATIENCE).unwrap();
    (client, server)
}

/// Echoes calls on two threads while `work` runs.
fn while_serving(server: &Node, work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    let serve = || {
        while !is_done.load(Ordering::Relaxed) {
            if let Some((_, Event::Call(call))) = server.inbox().poll(Duration::from_millis(50)) {
                server.reply(call.id, Ok(&call.data)).unwrap();
            }
        }
    };
    thread::scope(|scope| {
        _ = [scope.spawn(serve), scope.spawn(serve)];
        let outcome = scope.spawn(work).join();
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn threads_that_call_in_bursts_each_get_their_own_replies() {
    let (client, server) = pair();
    let call = |caller: u32| {
        for number in 0..600 {
            let data = [caller, number].map(u32::to_le_bytes).concat();
            assert_eq!(client.call(SERVER, &data, PATIENCE).unwrap(), data);
            // Long enough for the socket to go back to the background thread.
            if number % 50 == 0 {
                thread::sleep(Duration::from_millis(5));
            }
        }
    };
    while_serving(&server, || {
        thread::scope(|scope| (0..12).for_each(|caller| _ = scope.spawn(move || call(caller))));
    });
}

#[test]
fn a_host_that_turns_away_in_a_burst_still_sends_and_receives() {
    let (client, server) = pair();
    while_serving(&server, || {
        (0..100).for_each(|_| _ = client.call(SERVER, b"", PATIENCE).unwrap());
        (0..100).for_each(|_| _ = client.start_call(SERVER, b"", PATIENCE).unwrap());
        while client.stats().get("calls_pending") != Some(0) {
            thread::sleep(Duration::from_millis(10));
        }
    });
    assert_eq!(client.stats().get("calls_failed"), Some(0));
}

#[test]
fn quitting_ends_the_calls_of_every_thread() {
    let (client, server) = pair();
    let call =
        || std::iter::repeat_with(|| client.call(SERVER, b"", PATIENCE)).find_map(Result::err);
    while_serving(&server, || {
        thread::scope(|scope| {
            let callers = [(); 4].map(|()| scope.spawn(call));
            while client.stats().get("calls_made") < Some(500) {
                thread::yield_now();
            }
            client.quit();
            for error in callers.map(|caller| caller.join().unwrap()) {
                assert!(matches!(error, Some(Error::Closed(_))), "{error:?}");
            }
        });
    });
}
