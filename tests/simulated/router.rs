//! Key routing between whole nodes, with a member table and as an overlay.

use std::collections::BTreeSet;
use std::time::Duration;

use swimring::limits::{MAX_DATA, MAX_KEY, MAX_POINTS};
use swimring::sim::{Cluster, seeds};
use swimring::{Algo, Answer, Codec, Config, Error, Event, Id, IdRange, Mode, Moves};
use swimring::{RequestId, Result, Status, Uuid};

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// A cluster whose hosts answer each routed call with their own UUID.
struct Routers {
    cluster: Cluster,
    /// The data of every call that has run.
    ran: BTreeSet<Vec<u8>>,
}

impl Routers {
    fn new(size: usize, seed: u64, config: Config) -> Routers {
        let cluster = Cluster::new(seed, config.ack_timeout(SECOND));
        let mut routers = Routers { cluster, ran: BTreeSet::new() };
        (0..size).for_each(|_| _ = routers.add(128));
        routers.expect_one_owner_per_key(SECOND * 10);
        routers
    }

    fn add(&mut self, points: u16) -> usize {
        let id = self.cluster.add();
        self.open(id, points);
        id
    }

    fn open(&mut self, id: usize, points: u16) {
        self.cluster.with(id, |node| node.open_router(points)).unwrap();
    }

    #[track_caller]
    fn expect_one_owner_per_key(&mut self, limit: Duration) {
        self.cluster.run_until(limit, |cluster| {
            let shares = cluster.running().into_iter().map(|id| cluster.node(id).owned_ranges());
            let mut ranges: Vec<_> = shares.flatten().collect();
            ranges.sort_by_key(|range| range.start());
            let end = ranges.iter().try_fold(0, |next, range| {
                (range.start().0 == next).then(|| range.end().0.wrapping_add(1))
            });
            !ranges.is_empty() && end == Some(0)
        });
    }

    /// Lets shares settle, and then checks them.
    #[track_caller]
    fn settle(&mut self, span: Duration) {
        self.cluster.run_for(span);
        self.expect_one_owner_per_key(Duration::ZERO);
    }

    fn owns(&self, id: usize, key: &[u8]) -> bool {
        self.cluster.node(id).owned_ranges().iter().any(|range| range.contains(&Id::of(key)))
    }

    fn key_of(&self, id: usize) -> [u8; 4] {
        (0..100_000u32).map(u32::to_be_bytes).find(|key| self.owns(id, key)).expect("it owns keys")
    }

    fn serve(&mut self, span: Duration) {
        self.cluster.run_for(span);
        for id in self.cluster.running() {
            let me = self.cluster.node(id).me().uuid;
            for event in self.cluster.take_events(id) {
                if let Event::Call(call) = event {
                    assert!(self.ran.insert(call.data), "a call ran twice");
                    self.cluster.with(id, |node| node.reply(call.id, Ok(me.as_bytes()))).unwrap();
                }
            }
        }
    }

    fn finish(&mut self, id: usize, request: RequestId) -> Result<Answer> {
        loop {
            if let Some(result) = self.cluster.with(id, |node| node.take_result(request)) {
                return result;
            }
            self.serve(MS * 2);
        }
    }

    fn start(&mut self, id: usize, key: &[u8], timeout: Duration) -> (RequestId, Vec<u8>) {
        let data = self.cluster.random_below(usize::MAX).to_be_bytes();
        let request = self.cluster.with(id, |node| node.start_routed_call(key, &data, timeout));
        (request.unwrap(), data.into())
    }

    /// Who answered, and after how many hops.
    fn call(&mut self, id: usize, key: &[u8]) -> Result<(Uuid, u64)> {
        let (request, _) = self.start(id, key, SECOND * 20);
        let reply = self.finish(id, request)?.into_reply().unwrap();
        Ok((Uuid::from_slice(&reply.data).unwrap(), reply.hops))
    }

    fn owners(&mut self, id: usize, key: &[u8], count: usize) -> Result<Vec<Uuid>> {
        let request = self.cluster.with(id, |node| node.start_owners(key, count, SECOND * 5))?;
        let Answer::Owners { owners, .. } = self.finish(id, request)? else { panic!("no owners") };
        Ok(owners.iter().map(|owner| owner.uuid).collect())
    }
}

fn overlay() -> Config {
    Config::new().overlay(true)
}

fn both_modes() -> [Config; 2] {
    [Config::new(), overlay()]
}

#[test]
fn with_a_table_every_member_reaches_every_owner_in_one_hop() {
    let mut routers = Routers::new(8, 1, Config::new());
    routers.settle(SECOND);
    for (caller, owner) in (0..64).map(|pair| (pair / 8, pair % 8)) {
        let (key, uuid) = (routers.key_of(owner), routers.cluster.uuid(owner));
        assert_eq!(routers.call(caller, &key).unwrap(), (uuid, u64::from(caller != owner)));
        assert_eq!(routers.cluster.node(caller).ownership(), routers.cluster.node(0).ownership());
    }
}

#[test]
fn an_overlay_routes_without_a_table_with_a_key_and_the_smallest_packets() {
    let codec = Codec::new(Algo::Aes128, Mode::Cbc, &[7; 16]).unwrap();
    let mut routers = Routers::new(80, 1, overlay().codec(codec).max_packet_size(512));
    routers.settle(SECOND * 5);
    for owner in 0..80 {
        let (key, caller) = (routers.key_of(owner), routers.cluster.random_below(80));
        let (uuid, hops) = routers.call(caller, &key).unwrap();
        assert!(uuid == routers.cluster.uuid(owner) && hops <= 3);
        assert_eq!(routers.cluster.node(owner).size(), 1);
        assert!(routers.cluster.node(owner).has_joined());
    }
}

#[test]
fn the_next_owner_takes_over_and_can_be_called_by_name() {
    for config in both_modes() {
        let mut routers = Routers::new(6, 2, config);
        routers.settle(SECOND * 3);
        let key = routers.key_of(3);
        let owners = routers.owners(1, &key, 16).unwrap();
        assert_eq!(BTreeSet::from_iter(&owners).len(), 6);
        assert_eq!(owners[0], routers.cluster.uuid(3));
        let direct =
            routers.cluster.with(1, |node| node.start_call(owners[0], b"", SECOND)).unwrap();
        assert!(matches!(routers.finish(1, direct), Err(Error::NoHandler(_))));

        routers.cluster.quit(3);
        routers.settle(MS * 100);
        assert_eq!(routers.owners(1, &key, 16).unwrap(), owners[1..]);
    }
}

#[test]
fn a_visitor_with_no_points_names_the_owner_within_a_few_round_trips() {
    for config in both_modes() {
        let mut routers = Routers::new(30, 3, config);
        routers.settle(SECOND * 3);
        let (key, since) = (routers.key_of(7), routers.cluster.now());
        let visitor = routers.add(0);
        assert_eq!(routers.cluster.node(visitor).ownership(), None);
        assert_eq!(routers.owners(visitor, &key, 1).unwrap(), [routers.cluster.uuid(7)]);
        assert!(routers.cluster.now() - since < MS * 30, "{:?}", routers.cluster.now() - since);
        assert_eq!(routers.cluster.node(visitor).owned_ranges(), []);
    }
}

#[test]
fn a_suspect_keeps_its_keys_and_a_call_that_never_left_goes_to_its_heir() {
    let mut routers = Routers::new(4, 4, Config::new());
    routers.settle(SECOND * 10);
    let (key, lost) = (routers.key_of(2), routers.cluster.uuid(2));
    let heir = routers.owners(0, &key, 2).unwrap()[1];
    routers.cluster.vanish(2);
    let is_suspect = |c: &Cluster| c.node(0).member(lost).unwrap().status == Status::Suspected;
    routers.cluster.run_until(SECOND * 10, is_suspect);
    assert_eq!(routers.owners(0, &key, 1).unwrap(), [lost]);
    assert_eq!(routers.call(0, &key).unwrap().0, heir);
}

#[test]
fn a_call_that_reached_a_dying_owner_is_not_run_again() {
    let mut routers = Routers::new(3, 5, Config::new());
    routers.settle(SECOND);
    let (request, _) = routers.start(0, &routers.key_of(1), SECOND * 60);
    routers.cluster.run_for(MS * 100);
    routers.cluster.crash(1);
    assert!(matches!(routers.finish(0, request), Err(Error::Interrupted(_))));
    assert!(routers.ran.is_empty());
}

#[test]
fn a_member_that_no_longer_owns_the_key_forwards_the_call() {
    let mut routers = Routers::new(3, 6, Config::new());
    routers.settle(SECOND);
    let newcomer = routers.cluster.add();
    routers.cluster.run_until(SECOND * 5, Cluster::is_converged);
    routers.cluster.cut(newcomer, 0);
    routers.open(newcomer, 128);
    routers.cluster.run_for(SECOND * 2);
    let is_moved = |key: &[u8; 4]| routers.owns(newcomer, key) && !routers.owns(0, key);
    let key = (0..1000u32).map(u32::to_be_bytes).find(is_moved).unwrap();
    routers.cluster.heal();
    assert_eq!(routers.call(0, &key).unwrap(), (routers.cluster.uuid(newcomer), 2));
}

#[test]
fn shares_follow_a_close_a_restart_and_a_change_of_name() {
    for config in both_modes() {
        let mut routers = Routers::new(5, 7, config.generation(1));
        routers.settle(SECOND * 3);
        let key = routers.key_of(2);
        routers.cluster.with(2, |node| node.close_router());
        assert_ne!(routers.call(0, &key).unwrap().0, routers.cluster.uuid(2));
        routers.settle(MS * 100);
        routers.open(2, 7);
        routers.settle(SECOND);

        // It comes back at the same incarnation, with no router.
        let key = routers.key_of(3);
        routers.cluster.restart(3);
        routers.settle(SECOND * 10);
        assert_ne!(routers.call(0, &key).unwrap().0, routers.cluster.uuid(3));

        let renamed = Config::new().uuid(Uuid::max());
        routers.cluster.with(4, |node| node.configure(&renamed, Cluster::addr(4))).unwrap();
        routers.settle(SECOND);
        assert_eq!(routers.call(0, &routers.key_of(4)).unwrap().0, Uuid::max());
    }
}

#[test]
fn the_moves_that_a_slow_host_sees_add_up_to_its_share() {
    for config in both_modes() {
        let mut routers = Routers::new(2, 8, config);
        let mut share: Vec<IdRange> = Vec::new();
        for round in 0..6 {
            routers.cluster.set_hung(0, true);
            let (stays, goes) = (routers.add(64), routers.add(64));
            routers.cluster.run_for(SECOND);
            routers.cluster.quit(if round % 2 == 0 { goes } else { stays - 1 });
            routers.cluster.run_for(SECOND);
            routers.cluster.set_hung(0, false);
            let events = routers.cluster.take_events(0);
            let count = events.iter().filter(|&event| *event == Event::OwnersChanged).count();
            assert!(count == 1 || round == 0, "{count} events");
            let moves = routers.cluster.with(0, |node| node.take_moves());
            share = Moves::between(&moves.lost, &share).gained;
            share.extend(moves.gained);
            share.sort_by_key(|range| *range.start());
            assert_eq!(
                Moves::between(&share, routers.cluster.node(0).owned_ranges()),
                Moves::default()
            );
            routers.cluster.restart(if round % 2 == 0 { goes } else { stays - 1 });
        }
    }
}

#[test]
fn no_call_runs_twice_while_members_come_and_go_on_a_bad_network() {
    for (seed, config) in seeds(40).flat_map(|seed| both_modes().map(|config| (seed, config))) {
        let mut routers = Routers::new(6, seed, config);
        let mut calls = Vec::new();
        for step in 0..400u32 {
            let network = &mut routers.cluster.network;
            (network.loss, network.duplication, network.delay) = (0.2, 0.2, MS..=MS * 30);
            calls.push(routers.start(0, &step.to_be_bytes(), SECOND * 3));
            let id = 1 + routers.cluster.random_below(5);
            match routers.cluster.random_below(60) {
                0 => routers.cluster.restart(id),
                1 => routers.cluster.with(id, |node| node.close_router()),
                2 => routers.cluster.partition(&[id]),
                3..6 => routers.cluster.heal(),
                6..16 => _ = routers.cluster.with(id, |node| node.open_router(step as u16 % 50)),
                _ => {}
            }
            routers.serve(MS * 50);
        }
        routers.cluster.heal();
        (0..40).for_each(|_| routers.serve(SECOND));
        let mut succeeded = 0;
        for (request, data) in calls {
            match routers.cluster.with(0, |node| node.take_result(request)).expect("it has ended") {
                Ok(_) => succeeded += 1,
                Err(error) if error.to_string().contains("may have run") => {}
                Err(error) => assert!(!routers.ran.contains(&data), "a call ran: {error}"),
            }
        }
        assert!(succeeded > 150, "only {succeeded} calls succeeded");
        routers.expect_one_owner_per_key(Duration::ZERO);
    }
}

#[test]
fn misuse_is_refused_with_its_cause() {
    let mut routers = Routers::new(1, 9, Config::new());
    let refusal = |result: Result<RequestId>| result.unwrap_err().to_string();
    routers.cluster.with(0, |node| {
        assert!(
            node.open_router(1).unwrap_err().to_string().contains("already has an open router")
        );
        assert!(refusal(node.start_owners(b"k", 0, SECOND)).contains("at least 1"));
        assert!(
            refusal(node.start_routed_call(&[0; MAX_KEY + 1], b"", SECOND)).contains("the key")
        );
        assert!(refusal(node.start_routed_call(b"k", &[0; MAX_DATA + 1], SECOND)).contains("data"));
        assert!(node.configure(&overlay(), Cluster::addr(0)).is_err());
        node.close_router();
        assert!(refusal(node.start_routed_call(b"k", b"", SECOND)).contains("router is closed"));
        assert!(node.open_router(MAX_POINTS + 1).unwrap_err().to_string().contains("points must"));
    });
    routers.open(0, 0);
    assert!(matches!(routers.call(0, b"k"), Err(Error::NoOwner(_))));
    assert!(matches!(routers.owners(0, b"k", 1), Err(Error::NoOwner(_))));
}
