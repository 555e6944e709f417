//! Rings through the Rust API, on real sockets and threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use swimring::{Config, Election, ElectionOptions, Error, Node, Ring, Started, Uuid, Voters};
use tempfile::{TempDir, tempdir};

const PATIENCE: Duration = Duration::from_secs(30);

struct Member {
    ring: Ring,
    election: Election,
    node: Node,
}

/// Member 1 is the only voter. Its lease is long, so that no load makes it run out.
fn member(id: u128, seed: Option<&Member>, dir: &TempDir) -> Member {
    let config = Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
    let node = Node::new(&config.seeds(seed.map(|seed| seed.node.me().addr.into()))).unwrap();
    let mut options = ElectionOptions::new(Voters::List(vec![Uuid::from_u128(1)]));
    (options.state_dir, options.lease) = ((id == 1).then(|| dir.path().into()), PATIENCE / 10);
    let election = node.election(&options).unwrap();
    Member { ring: election.ring("test").unwrap(), election, node }
}

#[test]
fn threads_of_three_members_share_one_lock_and_one_sequence() {
    let dir = tempdir().unwrap();
    let first = member(1, None, &dir);
    let others = [2, 3].map(|id| member(id, Some(&first), &dir));
    let is_locked = AtomicBool::new(false);
    let work = |ring: &Ring| {
        let mut tickets = Vec::new();
        for _ in 0..50 {
            tickets.extend((0..100).map(|_| ring.ticket(1, PATIENCE).unwrap()));
            let guard = ring.lock(PATIENCE).unwrap();
            assert!(!is_locked.swap(true, Ordering::SeqCst));
            guard.set_cargo(&[&ring.cargo().unwrap()[..], &[0; 10]].concat()).unwrap();
            is_locked.store(false, Ordering::SeqCst);
        }
        tickets
    };
    let mut tickets: Vec<u64> = std::thread::scope(|scope| {
        let rings = [&first, &others[0], &others[1]].map(|member| &member.ring).repeat(2);
        let threads: Vec<_> = rings.into_iter().map(|ring| scope.spawn(|| work(ring))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    tickets.sort();
    assert!(tickets.into_iter().eq(0..30_000));
    assert_eq!(first.ring.lock(PATIENCE).unwrap().fence(), 301);
    assert_eq!(first.ring.cargo().unwrap().len(), 3000);
}

#[test]
fn short_lived_members_leave_no_gap_whether_they_leave_or_quit() {
    let dir = tempdir().unwrap();
    let first = member(1, None, &dir);
    for turn in 0..6 {
        let visitor = member(10 + u128::from(turn), Some(&first), &dir);
        assert_eq!(visitor.ring.ticket(1, PATIENCE).unwrap(), turn);
        if turn % 2 == 0 {
            visitor.ring.leave(PATIENCE).unwrap();
        } else {
            visitor.node.quit();
        }
        assert!(matches!(
            visitor.ring.ticket(1, PATIENCE),
            Err(Error::RingClosed | Error::Closed(_))
        ));
    }
    assert_eq!(first.ring.ticket(1, PATIENCE).unwrap(), 6);
    assert_eq!(first.election.holder("test", PATIENCE).unwrap(), Some(first.node.me().uuid));
    assert_eq!(first.election.holder("unused", PATIENCE).unwrap(), None);

    first.ring.leave(PATIENCE).unwrap();
    drop(first);
    assert_eq!(member(1, None, &dir).ring.ticket(1, PATIENCE).unwrap(), 7);
}

#[test]
fn a_request_ends_when_it_is_cancelled_or_its_election_closes() {
    let dir = tempdir().unwrap();
    let Member { ring, election, node } = member(1, None, &dir);
    let guard = ring.lock(PATIENCE).unwrap();
    let [first, second] = [(); 2].map(|()| match ring.start_lock(PATIENCE).unwrap() {
        Started::Pending(request) => request,
        done => panic!("{done:?} while the lock is held"),
    });
    ring.cancel(first).unwrap();
    assert!(matches!(node.wait(first), Err(Error::Cancelled)));
    election.close();
    assert!(matches!(node.wait(second), Err(Error::RingClosed)));
    assert!(!guard.is_held() && guard.unlock().is_err());
}

#[test]
fn a_named_lock_excludes_others_until_its_grant_is_dropped() {
    let dir = tempdir().unwrap();
    let first = member(1, None, &dir);
    let second = member(2, Some(&first), &dir);
    second.election.wait_leader(PATIENCE).unwrap();
    let grant = second.election.lock("order", Duration::ZERO).unwrap();
    assert!(grant.is_held());
    for member in [&first, &second] {
        assert!(matches!(member.election.lock("order", Duration::ZERO), Err(Error::Timeout(_))));
    }
    let [dropped, waiting] =
        [(); 2].map(|()| first.election.start_lock("order", PATIENCE).unwrap());
    let (request, fence) = (dropped.request(), grant.fence());
    drop((dropped, grant));
    assert!(matches!(first.node.wait(request), Err(Error::InvalidArgument(_))));
    let grant = waiting.wait().unwrap();
    assert_eq!(grant.fence(), fence + 1);

    // This one is granted at the unlock, and dropped before anybody has looked.
    let unseen = first.election.start_lock("order", PATIENCE).unwrap();
    grant.unlock().unwrap();
    drop(unseen);
    let last = second.election.lock("order", PATIENCE).unwrap();
    second.election.close();
    assert!(!last.is_held() && last.unlock().is_err());
}

#[test]
fn a_ring_is_listed_until_it_is_empty_and_deleted() {
    let dir = tempdir().unwrap();
    let Member { ring, election, node } = member(1, None, &dir);
    assert_eq!(ring.ticket(5, PATIENCE).unwrap(), 0);
    let [info] = &election.rings(PATIENCE).unwrap()[..] else { panic!("one ring is in use") };
    assert!(info.name == "test" && info.members == [node.me().uuid] && info.has_counter);
    assert!(matches!(election.delete_ring("test", PATIENCE), Err(Error::RingRefused(_))));
    ring.leave(PATIENCE).unwrap();
    election.delete_ring("test", PATIENCE).unwrap();
    assert_eq!(election.rings(PATIENCE).unwrap(), []);
    assert_eq!(election.ring("test").unwrap().ticket(1, PATIENCE).unwrap(), 0);
}
