//! Programs that publish, subscribe, write, read and watch at random, and tell the checkers all.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use super::channel_checker::{ChannelChecker, message, state_at};
use super::map_checker::{Input, MapChecker, Watched};
use super::verbs::{MAP, TIMEOUT, spec};
use crate::log::Sizes;
use crate::node::Machine;
use crate::sim::{Cluster, ELECTION, LEASE};
use crate::{
    Answer, ChannelSpec, Delivery, Error, Event, MapEntry, PutOptions, RequestId, Result,
    SubscriptionId, Time, Update,
};

const KEYS: [&str; 3] = ["a", "b", "c"];
const MAX_READERS: usize = 3;

enum Call {
    Publish(u64),
    Checkpoint(u64),
    /// With the last position that was known at the call.
    Subscribe(SubscriptionId, u64),
    Map(&'static str, usize),
    /// With its key's call, and the number of the session at that time.
    Ephemeral(usize, Option<u64>),
    Other,
}

enum Reader {
    /// `None` until its start is known.
    Channel {
        next: Option<u64>,
        takes_checkpoints: bool,
    },
    /// Of the channel that is deleted now and then.
    Scratch,
    Watch(Watched),
}

/// One run of one host.
#[derive(Default)]
struct Program {
    boot: u64,
    calls: BTreeMap<RequestId, Call>,
    readers: BTreeMap<SubscriptionId, Reader>,
    /// While it is slow, the readers whose events it has not acted on.
    neglected: Option<Vec<SubscriptionId>>,
    /// The version of its ephemeral key, and the number of the session that has it.
    ephemeral: Option<(u64, u64)>,
}

pub(super) struct Workload {
    pub cluster: Cluster,
    rng: StdRng,
    programs: Vec<Program>,
    spec: ChannelSpec,
    channel: ChannelChecker,
    map: MapChecker,
    last_number: u64,
    scratch_deletes: u32,
    /// The most time between two calls, and the most padding.
    pace: Duration,
    padding: usize,
    next_call: Time,
    /// Whether every call must succeed.
    is_healed: bool,
}

fn ephemeral_key(host: usize) -> String {
    format!("session/{host}")
}

impl Workload {
    pub fn new(seed: u64) -> Workload {
        let mut rng = StdRng::seed_from_u64(!seed);
        let voters = *[1, 3, 3, 3, 5].choose(&mut rng).unwrap();
        let members = (voters + rng.random_range(0..=3)).clamp(2, 6);
        let mut sizes =
            *[Sizes::TINY, Sizes { batch: 400, retained: 2000, ..Sizes::TINY }, Sizes::DEFAULT]
                .choose(&mut rng)
                .unwrap();
        sizes.proposer_idle =
            *[LEASE / 2, LEASE * 3, sizes.proposer_idle].choose(&mut rng).unwrap();
        let mut cluster = Cluster::group_with(seed, members, voters, |_, options| {
            (options.rank, options.log_sizes) = (rng.random_range(0..3), sizes);
            options.lease = if rng.random_bool(0.1) { LEASE * 4 / 5 } else { LEASE };
            options.session_ttl = *[None, Some(LEASE), Some(LEASE * 2)].choose(&mut rng).unwrap();
        });
        if rng.random_bool(0.2) {
            cluster.add_client_to_group();
        }
        let keep = *[None, Some(0), Some(300)].choose(&mut rng).unwrap();
        let padding = if sizes.batch > 20 && rng.random_bool(0.2) { 5000 } else { 30 };
        let mut channel = ChannelChecker::default();
        (channel.is_trimmed, channel.checkpoint_scale) = (keep.is_some(), padding.min(sizes.batch));
        Workload {
            programs: (0..cluster.size()).map(|_| Program::default()).collect(),
            cluster,
            spec: spec(keep),
            channel,
            map: MapChecker::default(),
            last_number: 0,
            scratch_deletes: 0,
            pace: *[LEASE / 10, LEASE / 3].choose(&mut rng).unwrap(),
            padding,
            next_call: Time::ZERO,
            is_healed: false,
            rng,
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        let end = self.cluster.now() + span;
        while self.cluster.now() < end {
            if let Some(host) = self.cluster.step(end.min(self.next_call)) {
                self.take_events(host);
            } else if self.next_call <= self.cluster.now() {
                self.next_call =
                    self.cluster.now() + self.cluster.random_span(LEASE / 5000..=self.pace);
                let (host, count) = (
                    self.cluster.random_below(self.programs.len()),
                    *[1, 1, 1, 2, 6].choose(&mut self.rng).unwrap(),
                );
                self.take_events(host);
                (0..count).for_each(|_| self.call(host));
                self.take_events(host);
            }
        }
    }

    fn session(&self, host: usize) -> Option<u64> {
        let group = self.cluster.try_node(host)?.groups.get(ELECTION).ok()?;
        Some(group.rings.session(self.cluster.time_at(host))?.long)
    }

    fn start(
        &mut self,
        host: usize,
        call: Call,
        start: impl FnOnce(&mut Machine) -> Result<RequestId>,
    ) {
        let request = self.cluster.with(host, start).unwrap();
        self.programs[host].calls.insert(request, call);
    }

    fn call(&mut self, host: usize) {
        if !self.cluster.is_running(host) {
            return;
        }
        let timeout =
            *[LEASE / 500, LEASE / 5, LEASE * 2, LEASE * 8].choose(&mut self.rng).unwrap();
        let (key, padding) =
            (*KEYS.choose(&mut self.rng).unwrap(), self.rng.random_range(0..self.padding));
        let if_version = *[None, None, Some(0), Some(self.map.known_version(key))]
            .choose(&mut self.rng)
            .unwrap();
        self.last_number += 1;
        let (number, spec, scratch) =
            (self.last_number, self.spec.clone(), ChannelSpec::new("scratch", None).unwrap());
        let has_room = self.programs[host].readers.len() < MAX_READERS;
        match self.rng.random_range(0..32) {
            0..10 => self.publish(host, padding, timeout),
            10..15 => {
                let call = Call::Map(key, self.map.begin(key, Input::Put { number, if_version }));
                let options = PutOptions { if_version, is_ephemeral: false };
                self.start(host, call, |node| {
                    node.put(ELECTION, (MAP, key), &message(number, padding), options, timeout)
                });
            }
            15..17 => {
                let call = Call::Map(key, self.map.begin(key, Input::Delete { if_version }));
                self.start(host, call, |node| {
                    node.delete_key(ELECTION, (MAP, key), if_version, timeout)
                });
            }
            17..22 => self.get(host, key, timeout),
            22 => {
                let key = ephemeral_key(host);
                let call = Call::Ephemeral(
                    self.map.begin(&key, Input::Put { number, if_version: None }),
                    self.session(host),
                );
                let options = PutOptions::new().ephemeral(true);
                self.start(host, call, |node| {
                    node.put(ELECTION, (MAP, &key), &message(number, 0), options, timeout)
                });
            }
            23 if self.channel.last_position() > 0 => {
                let position = self.rng.random_range(1..=self.channel.last_position());
                let state = state_at(position, self.channel.checkpoint_scale).into();
                self.channel.begin_checkpoint(position);
                self.start(host, Call::Checkpoint(position), |node| {
                    node.checkpoint(ELECTION, &spec, position, state, timeout)
                });
            }
            24 | 25 if has_room => {
                let from = self.rng.random_range(1..=self.channel.last_position() + 1);
                let takes_checkpoints = self.rng.random();
                self.subscribe_from(host, from, takes_checkpoints);
            }
            26 if has_room => {
                let started =
                    self.cluster.with(host, |node| node.subscribe(ELECTION, &spec, true, timeout));
                let ((id, request), program) = (started.unwrap(), &mut self.programs[host]);
                program.readers.insert(id, Reader::Channel { next: None, takes_checkpoints: true });
                program.calls.insert(request, Call::Subscribe(id, self.channel.last_position()));
            }
            27 | 28 if has_room => {
                let id = self.cluster.with(host, |node| node.watch(ELECTION, (MAP, ""))).unwrap();
                self.programs[host].readers.insert(id, Reader::Watch(Watched::default()));
            }
            29 if has_room && self.rng.random() => {
                let id = self
                    .cluster
                    .with(host, |node| node.subscribe_from(ELECTION, &scratch, 1, false));
                self.programs[host].readers.insert(id.unwrap(), Reader::Scratch);
            }
            29 => {
                self.scratch_deletes += 1;
                self.start(host, Call::Other, |node| {
                    node.delete_channel(ELECTION, &scratch, timeout)
                });
            }
            30 if !has_room => {
                let id = *self.programs[host].readers.keys().choose(&mut self.rng).unwrap();
                self.programs[host].readers.remove(&id);
                self.cluster.with(host, |node| node.unsubscribe(ELECTION, id));
            }
            31 if self.programs[host].neglected.is_none() => {
                self.programs[host].neglected = Some(Vec::new())
            }
            _ => self.catch_up(host),
        }
    }

    fn publish(&mut self, host: usize, padding: usize, timeout: Duration) {
        let (number, spec) =
            (self.channel.begin_publish((host, self.programs[host].boot)), self.spec.clone());
        self.start(host, Call::Publish(number), |node| {
            node.publish(ELECTION, &spec, &message(number, padding), timeout)
        });
    }

    fn get(&mut self, host: usize, key: &'static str, timeout: Duration) {
        let call = Call::Map(key, self.map.begin(key, Input::Get));
        self.start(host, call, |node| node.get(ELECTION, (MAP, key), timeout));
    }

    fn subscribe_from(&mut self, host: usize, from: u64, takes_checkpoints: bool) {
        let id = self
            .cluster
            .with(host, |node| node.subscribe_from(ELECTION, &self.spec, from, takes_checkpoints));
        self.programs[host]
            .readers
            .insert(id.unwrap(), Reader::Channel { next: Some(from), takes_checkpoints });
    }

    fn catch_up(&mut self, host: usize) {
        self.programs[host]
            .neglected
            .take()
            .into_iter()
            .flatten()
            .for_each(|id| self.read(host, id));
    }

    /// A program acts only on events, so one that is lost shows as a reader that stays behind.
    fn take_events(&mut self, host: usize) {
        while let Some(boot) = self.cluster.node_mut(host).map(|node| node.io.me().boot) {
            let events = self.cluster.take_events(host);
            if self.programs[host].boot != boot {
                return self.programs[host] = Program { boot, ..Program::default() };
            } else if events.is_empty() {
                return;
            }
            for event in events {
                match event {
                    Event::Completed(request) => self.complete(host, request),
                    Event::Readable(id) => match &mut self.programs[host].neglected {
                        Some(neglected) => neglected.push(id),
                        None => self.read(host, id),
                    },
                    _ => {}
                }
            }
        }
    }

    fn complete(&mut self, host: usize, request: RequestId) {
        let Some(call) = self.programs[host].calls.remove(&request) else { return };
        let result = self.cluster.node_mut(host).unwrap().take_result(request).unwrap();
        assert!(result.is_ok() || !self.is_healed, "{host} is not served: {result:?}");
        match (call, result) {
            (Call::Publish(number), result) => {
                self.channel.end_publish(number, result.map(|it| it.number().unwrap()))
            }
            (Call::Checkpoint(position), Ok(_)) => {
                self.channel.last_checkpoint = self.channel.last_checkpoint.max(position)
            }
            (Call::Map(key, index), result) => self.map.end(key, index, result),
            (Call::Ephemeral(index, session), result) => {
                let session = session.filter(|&session| self.session(host) == Some(session));
                if let (Ok(Answer::Version(version)), Some(session)) = (&result, session) {
                    self.programs[host].ephemeral = Some((*version, session));
                }
                self.map.end(&ephemeral_key(host), index, result);
            }
            (Call::Subscribe(id, known), Ok(Answer::Position(first))) => {
                assert!(
                    first > known,
                    "unsafe: a new subscription starts at the old message {first}"
                );
                if let Some(Reader::Channel { next, .. }) = self.programs[host].readers.get_mut(&id)
                {
                    *next = Some(first);
                }
            }
            (Call::Subscribe(id, _), _) => _ = self.programs[host].readers.remove(&id),
            (_, Ok(_) | Err(Error::Timeout(_) | Error::Unconfirmed(_))) => {}
            (_, Err(error)) => panic!("unsafe: {error}"),
        }
    }

    fn read(&mut self, host: usize, id: SubscriptionId) {
        // A subscription's first event may come before that of the request which opened it.
        let opens = |call: &Call| matches!(call, Call::Subscribe(opened, _) if *opened == id);
        if let Some((&request, _)) = self.programs[host].calls.iter().find(|(_, call)| opens(call))
        {
            self.complete(host, request);
        }
        let (cluster, readers) = (&mut self.cluster, &mut self.programs[host].readers);
        match readers.get_mut(&id) {
            Some(Reader::Channel { next, takes_checkpoints }) => {
                match cluster.with(host, |node| node.take_delivery(ELECTION, id)) {
                    Ok(Some(delivery)) => {
                        *next =
                            Some(self.channel.deliver(next.unwrap(), *takes_checkpoints, delivery))
                    }
                    Ok(None) => {}
                    Err(error) => panic!("unsafe: a subscription at {next:?} ended: {error}"),
                }
            }
            Some(Reader::Scratch) => {
                match cluster.with(host, |node| node.take_delivery(ELECTION, id)) {
                    Ok(None) => {}
                    Err(Error::ChannelDeleted(_)) if self.scratch_deletes > 0 => {
                        _ = readers.remove(&id)
                    }
                    other => panic!("unsafe: {other:?} from an empty channel"),
                }
            }
            Some(Reader::Watch(watched)) => {
                let updates = cluster
                    .with(host, |node| node.take_updates(ELECTION, id))
                    .unwrap()
                    .unwrap_or_default();
                updates.iter().for_each(|update| self.map.update(watched, update.clone()));
                updates.iter().for_each(|update| self.check_ephemeral(update));
            }
            None => {}
        }
    }

    /// A key is deleted only once its member no longer has that session. A put of an earlier run or
    /// session may still replace it.
    fn check_ephemeral(&self, update: &Update) {
        let Update::Deleted { key, version } = update else { return };
        let Some(host) = (0..self.programs.len()).find(|&host| *key == ephemeral_key(host)) else {
            return;
        };
        let Program { boot, ephemeral: Some((put, session)), .. } = self.programs[host] else {
            return;
        };
        let is_live = self.cluster.try_node(host).is_some_and(|node| node.io.me().boot == boot)
            && self.session(host) == Some(session);
        assert!(
            !is_live || *version < put || self.map.known_version(key) > put,
            "unsafe: {key} ended before its session"
        );
    }

    /// Ends every fault, and demands that all are served and that every reader reaches the true state.
    pub fn finish(mut self) {
        let hosts = 0..self.programs.len();
        self.next_call = Time::NEVER;
        self.cluster.end_faults();
        self.cluster.elect();
        for host in hosts.clone() {
            self.take_events(host);
            self.catch_up(host);
            self.take_events(host);
        }
        self.run_for(LEASE * 8);
        self.is_healed = true;
        for host in hosts.clone() {
            assert!(self.programs[host].calls.is_empty(), "a call of {host} has not ended");
            self.publish(host, 0, TIMEOUT);
            self.get(host, KEYS[host % KEYS.len()], TIMEOUT);
            self.take_events(host);
        }
        self.scratch_deletes += 1;
        let scratch = ChannelSpec::new("scratch", None).unwrap();
        self.start(0, Call::Other, |node| node.delete_channel(ELECTION, &scratch, TIMEOUT));
        self.run_for(LEASE * 2);
        let entries = self.list_after_ended_sessions();
        let end = self.check_channel();
        self.run_for(LEASE * 2);
        for host in hosts {
            self.take_events(host);
            assert!(
                self.programs[host].calls.is_empty(),
                "{host} is not served: {}",
                self.cluster.dump()
            );
            for reader in self.programs[host].readers.values() {
                match reader {
                    Reader::Channel { next, .. } => {
                        assert_eq!(*next, Some(end), "a subscriber on {host} is behind")
                    }
                    Reader::Watch(watched) => self.map.check_watch(watched, &entries),
                    Reader::Scratch => panic!("unsafe: a subscriber on {host} has missed a delete"),
                }
            }
        }
        KEYS.iter().for_each(|key| self.map.check_history(key));
    }

    /// Each change of leader begins the wait for an ended session anew, and a healed group may have several.
    fn list_after_ended_sessions(&mut self) -> Vec<MapEntry> {
        for _ in 0..10 {
            let entries = self.cluster.list(0, "");
            let has_outlived = |host: usize| {
                let Some(entry) = entries.iter().find(|it| it.key == ephemeral_key(host)) else {
                    return false;
                };
                let put =
                    self.programs[host].ephemeral.filter(|&(version, _)| version == entry.version);
                self.session(host)
                    .is_none_or(|live| put.is_some_and(|(_, session)| session != live))
            };
            if !(0..self.programs.len()).any(has_outlived) {
                return entries;
            }
            (0..self.programs.len()).for_each(|host| self.take_events(host));
            self.run_for(LEASE);
        }
        panic!("unsafe: a key has outlived its session");
    }

    /// Reads all that the voters keep, and returns where the channel ends.
    fn check_channel(&mut self) -> u64 {
        // Any other member's log may still have messages that the leader has dropped.
        let (host, spec) = (self.cluster.elect(), self.spec.clone());
        let number = self.channel.begin_publish((host, self.programs[host].boot));
        let last = self.cluster.publish(host, &spec, &message(number, 0)).unwrap();
        self.channel.end_publish(number, Ok(last));
        let (id, mut first, mut next) = (self.cluster.subscribe_from(host, 1, false), 1, 1);
        while next <= last {
            let delivery = self.cluster.recv(host, id).unwrap();
            first = if let Delivery::Gap { next, .. } = delivery { next } else { first };
            next = self.channel.deliver(next, false, delivery);
        }
        self.channel.finish(first);
        if self.channel.last_checkpoint > 0 {
            let id = self.cluster.subscribe_from(host, 1, true);
            let next = self.channel.deliver(1, true, self.cluster.recv(host, id).unwrap());
            assert!(next > self.channel.last_checkpoint, "unsafe: a checkpoint is lost");
        }
        (0..self.programs.len()).for_each(|host| self.take_events(host));
        next
    }
}
