//! Elections through the Rust API, on real sockets and files.

use swimring::{Config, ElectionOptions, Error, Event, Node, Uuid, Voters};
use tempfile::{TempDir, tempdir};

use crate::support::{PATIENCE, eventually};

fn node(id: u128, seed: Option<&Node>) -> Node {
    let config = Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
    Node::new(&config.seeds(seed.map(|seed| seed.me().addr.into()))).unwrap()
}

fn options(voter: u128, dir: &TempDir) -> ElectionOptions {
    let mut options = ElectionOptions::new(Voters::List(vec![Uuid::from_u128(voter)]));
    options.state_dir = Some(dir.path().into());
    options
}

#[test]
fn a_second_voter_is_added_and_takes_over_from_the_removed_first() {
    let (first, dirs) = (node(1, None), [tempdir().unwrap(), tempdir().unwrap()]);
    let second = node(2, Some(&first));
    let old = first.election(&options(1, &dirs[0])).unwrap();
    let new = second.election(&options(1, &dirs[1])).unwrap();
    assert_eq!(new.wait_leader(PATIENCE).unwrap().member.uuid, first.me().uuid);
    new.add_voter(second.me().uuid, PATIENCE).unwrap();
    new.remove_voter(first.me().uuid, PATIENCE).unwrap();
    loop {
        match second.inbox().poll(PATIENCE).expect("it takes over").1 {
            Event::Leader { leader: Some(leader), .. } if leader.member == second.me() => break,
            _ => {}
        }
    }
    assert!(!old.is_leader());
    assert_eq!(new.status().unwrap().voters, [second.me().uuid]);
}

#[test]
fn the_lead_is_transferred_and_a_voter_without_a_rank_gives_it_back() {
    let (first, dirs) = (node(1, None), [tempdir().unwrap(), tempdir().unwrap()]);
    let second = node(2, Some(&first));
    let [a, b] = [(&first, &dirs[0]), (&second, &dirs[1])].map(|(node, dir)| {
        let mut options = options(1, dir);
        options.preempt_after = None;
        node.election(&options).unwrap()
    });
    a.add_voter(second.me().uuid, PATIENCE).unwrap();
    a.transfer(second.me().uuid, PATIENCE).unwrap();
    assert!(!a.is_leader());
    eventually(|| b.is_leader());
    b.set_rank(None).unwrap();
    eventually(|| a.is_leader());
}

#[test]
fn an_election_that_outlives_its_node_does_not_lead_or_hold_the_lock() {
    let (first, dir) = (node(1, None), tempdir().unwrap());
    let election = first.election(&options(1, &dir)).unwrap();
    election.wait_leader(PATIENCE).unwrap();
    drop(first);
    assert!(!election.is_leader());
    assert!(matches!(election.wait_leader(PATIENCE), Err(Error::Closed(_))));
    node(1, None).election(&options(1, &dir)).unwrap();
}

#[test]
fn a_record_of_the_first_release_opens() {
    let (node, dir) = (node(1, None), tempdir().unwrap());
    std::fs::copy("tests/data/format-1.election", dir.path().join("default.election")).unwrap();
    let election = node.election(&options(1, &dir)).unwrap();
    assert_eq!(election.status().unwrap().voters, [1, 2, 3].map(Uuid::from_u128));
}
