//! Clients: nodes that use a cluster without being members, from behind NAT.

use std::collections::HashSet;
use std::time::Duration;

use swimring::limits::MAX_CARGO;
use swimring::node::{ElectionId, Machine};
use swimring::sim::{Cluster, Datagram, seeds};
use swimring::{Algo, Answer, Codec, Config, ElectionOptions, Event, Member, Mode, RequestId};
use swimring::{Result, RingId, Status, Voters};

use super::{quick, secs, set_payload};

const TIMEOUT: Duration = Duration::from_secs(20);
/// Every node opens one election first.
const ELECTION: ElectionId = ElectionId(1);

fn configs() -> [Config; 3] {
    let keyed = |mode| Config::new().codec(Codec::new(Algo::Aes128, mode, &[7; 16]).unwrap());
    [Config::new(), keyed(Mode::Cbc), keyed(Mode::Gcm).cluster("shop")]
}

/// Members, of which the first three vote. Each node added later is behind a NAT of its own: it can
/// be reached only by the members that it has written to.
fn cluster_with_leader(size: usize, seed: u64, config: Config) -> Cluster {
    let mut cluster = Cluster::converged(size, seed, config);
    let voters: Vec<_> = (0..3).map(|id| cluster.uuid(id)).collect();
    for id in 0..size {
        let mut options = ElectionOptions::new(Voters::List(voters.clone()));
        (options.rank, options.state_dir) = (id as u32, (id < 3).then(|| "simulated".into()));
        cluster.open_election(id, &options);
    }
    let knows = |it: &Cluster, id| it.node(id).election_status(ELECTION).unwrap().leader.is_some();
    cluster.run_until(TIMEOUT, |cluster| (0..size).all(|id| knows(cluster, id)));
    let members: HashSet<_> = (0..size).map(Cluster::addr).collect();
    let mut mappings = HashSet::new();
    cluster.network.filter = Some(Box::new(move |&Datagram { from, to, .. }| {
        if !members.contains(&from) {
            mappings.insert((from, to));
        }
        members.contains(&to) || members.contains(&from) && mappings.contains(&(to, from))
    }));
    cluster
}

fn add_client(cluster: &mut Cluster, change: impl FnOnce(Config) -> Config) -> usize {
    let id = cluster.add_with(|config| change(config.client(true)));
    cluster.run_until(TIMEOUT, |cluster| cluster.node(id).has_joined());
    id
}

fn open_ring(cluster: &mut Cluster, id: usize) -> RingId {
    cluster.open_election(id, &ElectionOptions::new(Voters::Learn));
    cluster.with(id, |node| node.open_ring(ELECTION, "jobs")).unwrap()
}

#[track_caller]
fn finish(cluster: &mut Cluster, id: usize, request: RequestId) -> Answer {
    loop {
        match cluster.with(id, |node| node.take_result(request)) {
            Some(result) => return result.unwrap(),
            None => cluster.run_for(Duration::from_millis(1)),
        }
    }
}

#[track_caller]
fn ask(
    cluster: &mut Cluster,
    id: usize,
    start: impl Fn(&mut Machine) -> Result<RequestId>,
) -> Answer {
    let request = cluster.with(id, start).unwrap();
    finish(cluster, id, request)
}

fn has_copy(cluster: &Cluster, client: usize, member: usize) -> bool {
    let table = |id| {
        let listed = cluster.node(id).members().filter(|it| it.uuid != cluster.uuid(client));
        let mut members: Vec<Member> = listed.cloned().collect();
        members.sort_by_key(|member| member.uuid);
        members
    };
    table(client) == table(member)
}

fn gauge(cluster: &Cluster, id: usize, name: &str) -> u64 {
    cluster.node(id).stats().get(name).unwrap()
}

#[test]
fn a_client_follows_the_table_through_loss_and_its_seeds_crash_and_nobody_lists_it() {
    for (seed, config) in seeds(3).zip(configs().into_iter().cycle()) {
        let timers = config.heartbeat_rate(super::BEAT).ack_timeout(super::BEAT * 3);
        let mut cluster = Cluster::converged(40, seed, timers);
        (0..40).for_each(|id| set_payload(&mut cluster, id, &[id as u8; 1000]));
        (cluster.network.loss, cluster.network.duplication) = (0.1, 0.1);
        cluster.network.delay = Duration::from_micros(100)..=Duration::from_millis(3);
        let client = add_client(&mut cluster, |config| config);
        cluster.run_until(TIMEOUT, |cluster| has_copy(cluster, client, 1));
        cluster.vanish(0);
        cluster.quit(2);
        set_payload(&mut cluster, 3, b"new");
        cluster.run_until(secs(120), |it| it.node(client).size() == 39 && has_copy(it, client, 1));
        assert!(cluster.seen_as(client, Status::Dead).contains(&cluster.uuid(0)));
        let uuid = cluster.uuid(client);
        cluster.quit(client);
        cluster.run_for(secs(1));
        for id in cluster.running() {
            let is_news =
                |it: &Event| matches!(it, Event::Member { member, .. } if member.uuid == uuid);
            assert!(
                cluster.node(id).member(uuid).is_none() && !cluster.events(id).iter().any(is_news)
            );
        }
    }
}

#[test]
fn clients_behind_two_nats_pass_a_lock_and_its_cargo_to_each_other() {
    for config in configs() {
        let mut cluster = cluster_with_leader(4, 1, config);
        let clients = [(); 2].map(|()| add_client(&mut cluster, |config| config));
        let member = cluster.with(3, |node| node.open_ring(ELECTION, "jobs")).unwrap();
        let [a, b] = clients.map(|id| (id, open_ring(&mut cluster, id)));
        cluster.run_for(secs(1));
        let mut cargo = Vec::new();
        for (turn, (id, ring)) in (1..).zip([a, b, a, (3, member), b, a]) {
            let asked_at = cluster.now();
            let fence =
                ask(&mut cluster, id, |node| node.start_lock(ring, TIMEOUT)).number().unwrap();
            assert!(fence == turn && *cluster.node(id).cargo(ring).unwrap() == cargo);
            assert!(cluster.now() - asked_at < Duration::from_millis(100), "it needed a retry");
            cargo = vec![turn as u8; if turn % 2 == 0 { MAX_CARGO } else { 1 }];
            cluster.with(id, |node| node.set_cargo(ring, fence, &cargo)).unwrap();
            cluster.with(id, |node| node.unlock(ring, fence)).unwrap();
            // Long enough for every path that is not in use to close.
            cluster.run_for(secs(15));
        }
    }
}

#[test]
fn a_lock_and_its_waiter_outlast_changes_of_their_nats_mappings() {
    for config in configs() {
        let mut cluster = cluster_with_leader(3, 1, config);
        let [holder, waiter] = [(); 2].map(|()| add_client(&mut cluster, |config| config));
        let [ring, _] = [holder, waiter].map(|id| open_ring(&mut cluster, id));
        let fence =
            ask(&mut cluster, holder, |node| node.start_lock(ring, TIMEOUT)).number().unwrap();
        let waiting = cluster.with(waiter, |node| node.start_lock(ring, secs(100))).unwrap();
        for (id, mapping) in [holder, waiter, holder, waiter].into_iter().zip(100..) {
            cluster.run_for(secs(15));
            cluster.remap(id, Cluster::addr(mapping));
        }
        assert!(cluster.node(holder).held_for(ring, fence).is_some());
        cluster.with(holder, |node| node.unlock(ring, fence)).unwrap();
        assert_eq!(finish(&mut cluster, waiter, waiting).number(), Some(fence + 1));
    }
}

#[test]
fn a_command_costs_no_more_at_200_members_than_at_5() {
    let [small, large] = [5, 200].map(|size| {
        let mut cluster = cluster_with_leader(size, 1, Config::new());
        let started = cluster.now();
        cluster.network.recording = Some(Vec::new());
        let id = add_client(&mut cluster, |config| config.table_scope(Some("default")));
        let ring = open_ring(&mut cluster, id);
        ask(&mut cluster, id, |node| node.start_ticket(ring, 1, TIMEOUT));
        ask(&mut cluster, id, |node| node.start_lock(ring, TIMEOUT));
        assert!(cluster.node(id).size() <= 6);
        let all = cluster.network.recording.take().unwrap();
        let own = all.iter().filter(|it| [it.from, it.to].contains(&Cluster::addr(id)));
        (own.map(|datagram| datagram.bytes.len()).sum::<usize>(), cluster.now() - started)
    });
    // The members that it happens to ask for the leader cost a handshake each.
    assert!(large.0 <= small.0 * 3 / 2 && large.1 <= small.1 * 3 / 2, "{small:?}, {large:?}");
}

#[test]
fn a_client_calls_and_routes_and_is_forgotten_when_it_goes() {
    for config in configs() {
        let mut cluster = cluster_with_leader(3, 1, config);
        cluster.with(1, |node| node.open_router(16)).unwrap();
        cluster.with(2, |node| node.accept_calls(true));
        let [quitter, crasher] = [(); 2].map(|()| add_client(&mut cluster, |config| config));
        let (owner, server) = (cluster.uuid(1), cluster.uuid(2));
        cluster.with(crasher, |node| node.open_router(0)).unwrap();
        let routed = cluster.with(crasher, |node| node.start_routed_call(b"k", b"", secs(90)));
        let direct = cluster.with(quitter, |node| node.start_call(server, b"", secs(90)));
        // A slow handler's reply needs the path to be there still.
        cluster.run_for(secs(40));
        for (member, client, request) in [(1, crasher, routed), (2, quitter, direct)] {
            let call = cluster.events(member).iter().find_map(|event| match event {
                Event::Call(call) => Some(call.id),
                _ => None,
            });
            cluster.with(member, |node| node.reply(call.unwrap(), Ok(b"done"))).unwrap();
            finish(&mut cluster, client, request.unwrap());
        }
        cluster.with(2, |node| node.open_router(16)).unwrap();
        let owners = |it: &Cluster| it.node(crasher).ownership().unwrap().members().to_vec();
        assert_eq!(owners(&cluster)[0].0.uuid, owner);
        cluster.run_until(secs(2), |cluster| owners(cluster).len() == 2);

        cluster.quit(quitter);
        cluster.run_for(Duration::from_millis(10));
        assert_eq!([gauge(&cluster, 2, "clients"), gauge(&cluster, 2, "link_connections")], [1, 0]);
        cluster.vanish(crasher);
        cluster.run_for(secs(11));
        for name in ["clients", "link_connections"] {
            assert_eq!([0, 1, 2].map(|id| gauge(&cluster, id, name)), [0; 3]);
        }
    }
}

#[test]
fn a_forged_source_gets_no_more_bytes_than_were_sent_in_its_name() {
    for config in configs() {
        let mut cluster = cluster_with_leader(5, 1, config);
        cluster.network.recording = Some(Vec::new());
        let id = add_client(&mut cluster, |config| config);
        let ring = open_ring(&mut cluster, id);
        ask(&mut cluster, id, |node| node.start_lock(ring, TIMEOUT));
        let (recorded, victim) = (cluster.network.recording.take().unwrap(), Cluster::addr(99));
        for datagram in recorded.into_iter().filter(|it| it.from == Cluster::addr(id)) {
            let size = datagram.bytes.len();
            cluster.network.recording = Some(Vec::new());
            cluster.inject(Datagram { from: victim, ..datagram });
            cluster.run_for(secs(1));
            let sent = cluster.network.recording.take().unwrap();
            let drawn = sent.iter().filter(|it| it.to == victim).map(|it| it.bytes.len());
            assert!(drawn.sum::<usize>() <= size);
        }
    }
}

#[test]
fn a_client_keeps_to_its_cluster_and_names_none() {
    for (members, client, joins) in
        [("a", "a", true), ("a", "", true), ("a", "b", false), ("", "b", false)]
    {
        let mut cluster = Cluster::converged(2, 1, quick().cluster(members));
        let id = cluster.add_with(|config| config.client(true).cluster(client));
        cluster.run_for(secs(2));
        assert_eq!(cluster.node(id).has_joined(), joins, "{client:?} in {members:?}");
        if members.is_empty() {
            add_client(&mut cluster, |config| config.cluster(""));
            let other = cluster.add_with(|config| config.cluster("c"));
            cluster.run_until(TIMEOUT, |cluster| cluster.node(other).has_joined());
        }
    }
}

#[test]
fn a_client_that_is_cut_off_lists_the_members_as_dead_until_one_answers() {
    let mut cluster = Cluster::converged(2, 1, quick());
    let client = add_client(&mut cluster, |config| config);
    let status = |it: &Cluster| it.node(client).member(it.uuid(1)).map(|member| member.status);
    cluster.partition(&[client]);
    cluster.vanish(0);
    cluster.run_for(secs(30));
    assert_eq!(status(&cluster), Some(Status::Dead));
    cluster.heal();
    cluster.run_until(TIMEOUT, |cluster| status(cluster) == Some(Status::Alive));
    cluster.run_for(secs(1));
    cluster.quit(1);
    cluster.run_for(secs(1));
    assert_eq!(status(&cluster), Some(Status::Left));
}
