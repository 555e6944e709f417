//! A seeded world of members that exchange the messages of the pure machines.
//!
//! Each member runs a real [`Election`] and a [`Layer`] on top of it, with its own clock and disk.
//! After every input the world checks that no two members hold a lease and that terms only rise.

mod chaos;
mod host;
mod seeds;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

pub(crate) use self::chaos::Chaos;
pub(crate) use self::host::{Host, Process, index_of, uuid_of};
pub(crate) use self::seeds::{first_failure, for_each_seed};
use super::{
    Context, Election, ElectionOptions, GroupId, Leadership, Message, Output, Record, To, Voters,
};
use crate::Time;
use crate::base::member::Peer;

pub(crate) const LEASE: Duration = Duration::from_secs(1);

/// A machine that runs on top of the election.
pub(crate) trait Layer: Sized {
    type Message: Clone;

    fn start(cx: &mut Context, election: &Election) -> Self;
    fn handle_message(&mut self, _: &mut Context, _: &mut Election, _: Peer, _: Self::Message) {}
    fn handle_timeout(&mut self, _: &mut Context, _: &mut Election) {}
    /// Follows every input to the layer or to the election.
    fn after_input(&mut self, _: &mut Context, _: &mut Election) {}
    fn poll_message(&mut self) -> Option<(To, Self::Message)> {
        None
    }
    fn deadline(&self) -> Time {
        Time::NEVER
    }
}

impl Layer for () {
    type Message = ();

    fn start(_: &mut Context, _: &Election) {}
}

/// How the network and the disks behave. Spans are drawn evenly on a logarithmic scale.
#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    pub latency: (Duration, Duration),
    pub loss: f64,
    pub duplication: f64,
    /// The share of messages that are held up, for as much as two leases.
    pub straggling: f64,
    pub save_time: (Duration, Duration),
    pub save_failure: f64,
    /// The chance of a crash during a save, and again right after it.
    pub crash_at_save: f64,
}

impl Conditions {
    pub const CALM: Conditions = Conditions {
        latency: (Duration::from_micros(100), Duration::from_micros(500)),
        loss: 0.0,
        duplication: 0.0,
        straggling: 0.0,
        save_time: (Duration::from_millis(1), Duration::from_millis(2)),
        save_failure: 0.0,
        crash_at_save: 0.0,
    };
}

#[derive(Clone)]
enum Payload<M> {
    Election(Option<GroupId>, Message),
    Layer(M),
}

enum Input<M> {
    Message(Peer, Payload<M>),
    Timer,
    Saved { boot: u64, record: Record },
    Restart,
}

type Filter = Box<dyn FnMut(usize, usize, &Message) -> bool>;
/// Inputs and their members, by time and then in the order of scheduling.
type Queue<M> = BTreeMap<(Time, u64), (usize, Input<M>)>;

pub(crate) struct World<L: Layer = ()> {
    /// True time, which no member sees.
    pub now: Time,
    pub rng: StdRng,
    pub hosts: Vec<Host<L>>,
    pub conditions: Conditions,
    /// The links that drop everything, as (sender, receiver).
    pub cuts: BTreeSet<(usize, usize)>,
    /// Every leader so far, oldest first.
    pub leaders: Vec<Leadership>,
    /// Shown each election message that is sent; returns whether the network takes it.
    pub filter: Filter,
    queue: Queue<L::Message>,
    scheduled: u64,
    /// The member that last held a lease.
    holder: Option<usize>,
    /// When no request for a voter change can still be on its way.
    conf_changes_end_at: Time,
}

impl<L: Layer> World<L> {
    /// Starts `members` members with a `state_dir`, of which the first `voters` vote. Zero stands
    /// for `voters = 'none'`.
    pub fn new(seed: u64, members: usize, voters: usize) -> World<L> {
        World::with_options(seed, members, voters, |_, _| {})
    }

    pub fn with_options(
        seed: u64,
        members: usize,
        voters: usize,
        mut adjust: impl FnMut(usize, &mut ElectionOptions),
    ) -> World<L> {
        let list = Voters::List((0..voters).map(uuid_of).collect());
        let mut options = ElectionOptions::new(if voters == 0 { Voters::None } else { list });
        (options.lease, options.state_dir) = (LEASE, Some("simulated".into()));
        let mut rng = StdRng::seed_from_u64(seed);
        let host = |index| {
            let mut options = options.clone();
            adjust(index, &mut options);
            Host::new(options, &mut rng)
        };
        let mut world = World {
            now: Time::ZERO,
            hosts: (0..members).map(host).collect(),
            rng,
            conditions: Conditions::CALM,
            cuts: BTreeSet::new(),
            leaders: Vec::new(),
            filter: Box::new(|_, _, _| true),
            queue: BTreeMap::new(),
            scheduled: 0,
            holder: None,
            conf_changes_end_at: Time::ZERO,
        };
        (0..members).for_each(|index| world.restart_after(index, Duration::ZERO));
        world
    }

    pub fn span(&mut self, (least, most): (Duration, Duration)) -> Duration {
        least.mul_f64(most.div_duration_f64(least).powf(self.rng.random()))
    }

    fn chance(&mut self, chance: f64) -> bool {
        chance > 0.0 && self.rng.random_bool(chance)
    }

    fn schedule(&mut self, at: Time, index: usize, input: Input<L::Message>) {
        self.scheduled += 1;
        self.queue.insert((at, self.scheduled), (index, input));
    }

    /// Handles the next input that is due by `limit`, and returns the member that had it.
    /// If there is none, moves the time to `limit`.
    pub fn step(&mut self, limit: Time) -> Option<usize> {
        let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= limit) else {
            self.now = self.now.max(limit);
            return None;
        };
        let ((at, _), (index, input)) = next.remove_entry();
        self.now = at;
        let host = &mut self.hosts[index];
        match input {
            Input::Timer if at != host.timer => {}
            _ if at < host.paused_until => {
                let resumes_at = host.paused_until;
                if matches!(input, Input::Timer) {
                    host.timer = resumes_at;
                }
                self.schedule(resumes_at, index, input);
            }
            Input::Restart => self.start(index),
            Input::Timer => {
                host.timer = Time::NEVER;
                self.act(index, |process, cx| process.handle_timeout(cx));
            }
            Input::Saved { boot, record } => self.finish_save(index, boot, record),
            Input::Message(from, payload) => drop(self.act(index, |process, cx| match payload {
                Payload::Election(group, message) => {
                    process.election.handle_message(cx, (from, group), message)
                }
                Payload::Layer(message) => {
                    process.layer.handle_message(cx, &mut process.election, from, message);
                }
            })),
        }
        Some(index)
    }

    pub fn run_for(&mut self, span: Duration) {
        let limit = self.now + span;
        while self.step(limit).is_some() {}
    }

    /// Returns how long it took for `goal` to hold.
    #[track_caller]
    pub fn run_until(&mut self, limit: Duration, goal: impl Fn(&World<L>) -> bool) -> Duration {
        let start = self.now;
        while !goal(self) {
            let is_late = self.step(start + limit).is_none() && !goal(self);
            assert!(!is_late, "not reached in {limit:?}: {}", self.dump());
        }
        self.now - start
    }

    /// The state of each election, for the message of a failed test.
    pub fn dump(&self) -> String {
        let line = |host: &Host<L>| {
            let (now, election) = (host.clock(self.now), &host.process.as_ref()?.election);
            Some(format!("\n\nat {now:?}, {:?}: {election:?}", election.vacancy(now)))
        };
        self.hosts.iter().filter_map(line).collect()
    }

    /// Gives a command to a member, unless it is down or paused.
    pub fn act<T>(
        &mut self,
        index: usize,
        command: impl FnOnce(&mut Process<L>, &mut Context) -> T,
    ) -> Option<T> {
        let host = &mut self.hosts[index];
        let now = host.clock(self.now);
        let process = host.process.as_mut().filter(|_| self.now >= host.paused_until)?;
        let cx = &mut Context {
            now,
            unix_time: self.now - Time::ZERO,
            me: process.me,
            rng: &mut self.rng,
        };
        let outcome = command(process, cx);
        if process.election.is_first_start() {
            process.election.found(cx);
        }
        process.layer.after_input(cx, &mut process.election);
        self.flush(index);
        self.check(index);
        Some(outcome)
    }

    fn flush(&mut self, index: usize) {
        while let Some(process) = &mut self.hosts[index].process {
            let (me, group) = (process.me, process.election.group());
            match process.election.poll_output() {
                Some(Output::Send(to, message)) => {
                    self.send(me, to, Payload::Election(group, message))
                }
                Some(Output::Warning(_)) => {}
                Some(Output::Save(record)) => self.begin_save(index, me.boot, record),
                Some(Output::ConfChanged { id, result }) => process.changed.push((id, result)),
                None => match process.layer.poll_message() {
                    Some((to, message)) => self.send(me, to, Payload::Layer(message)),
                    None => break,
                },
            }
        }
        let host = &mut self.hosts[index];
        // A moment passes, so that a machine which is always due cannot stop the time.
        let due = host.due().max(self.now + Duration::from_micros(1));
        if due < host.timer {
            host.timer = due;
            self.schedule(due, index, Input::Timer);
        }
    }

    fn send(&mut self, from: Peer, to: To, payload: Payload<L::Message>) {
        let (sender, count) = (index_of(from.uuid), self.hosts.len());
        let only = |index: usize| index..count.min(index + 1);
        let receivers = match to {
            To::Member(uuid) | To::Peer(Peer { uuid, .. }) => only(index_of(uuid)),
            To::Anyone => only(self.rng.random_range(0..count)),
            To::Everyone => 0..count,
        };
        let is_named = matches!(to, To::Member(_) | To::Peer(_));
        for receiver in receivers.filter(|&receiver| is_named || receiver != sender) {
            let Conditions { latency, loss, duplication, straggling, .. } = self.conditions;
            let is_filtered = matches!(&payload, Payload::Election(_, message)
                if !(self.filter)(sender, receiver, message));
            if is_filtered || self.cuts.contains(&(sender, receiver)) || self.chance(loss) {
                continue;
            }
            for _ in 0..=u8::from(self.chance(duplication)) {
                let range = if self.chance(straggling) { (LEASE / 50, LEASE * 2) } else { latency };
                let at = self.now + self.span(range);
                self.schedule(at, receiver, Input::Message(from, payload.clone()));
            }
        }
    }

    fn check(&mut self, index: usize) {
        let is_voteless = self.hosts[index].options.voters == Voters::None;
        if !self.leads(index) {
            return;
        }
        let leader = self.election(index).leader().expect("it holds a lease");
        let rival = self.holder.replace(index).filter(|&old| old != index && self.leads(old));
        assert!(is_voteless || rival.is_none(), "unsafe: {index} and {rival:?} both lead");
        let last = self.leaders.last().copied();
        if last != Some(leader) {
            let has_risen = last.is_none_or(|last| last.term < leader.term);
            assert!(is_voteless || has_risen, "unsafe: {leader:?} follows {last:?}");
            self.leaders.push(leader);
        }
    }

    /// The election of a member that is running.
    pub fn election(&self, index: usize) -> &Election {
        &self.hosts[index].process.as_ref().expect("it is running").election
    }

    /// What `is_leader()` would answer on that member now.
    pub fn leads(&self, index: usize) -> bool {
        let host = &self.hosts[index];
        host.process.as_ref().is_some_and(|p| host.clock(self.now) < p.election.lease_until())
    }

    pub fn leader(&self) -> Option<usize> {
        self.holder.filter(|&index| self.leads(index))
    }

    /// The leader, if every running member knows it.
    pub fn agreed_leader(&self) -> Option<usize> {
        let leader = self.election(self.leader()?).leader();
        let mut running = self.hosts.iter().filter_map(|host| host.process.as_ref());
        self.leader().filter(|_| running.all(|process| process.election.leader() == leader))
    }

    /// Runs until every running member knows one leader, and returns it.
    #[track_caller]
    pub fn agree(&mut self) -> usize {
        self.run_until(LEASE * 20, |world| world.agreed_leader().is_some());
        self.leader().expect("they agree")
    }

    pub fn uuids(&self) -> impl Iterator<Item = Uuid> + use<L> {
        (0..self.hosts.len()).map(uuid_of)
    }
}
