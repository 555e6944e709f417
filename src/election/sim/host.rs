//! A simulated machine: its clock, its disk, and the life of its process.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

use super::{Input, LEASE, Layer, World};
use crate::Time;
use crate::base::member::Peer;
use crate::election::{Context, Election, ElectionOptions, Failure, Record};

const MILLION: u128 = 1_000_000;

pub(crate) fn uuid_of(index: usize) -> Uuid {
    Uuid::from_u128(index as u128 + 1)
}

pub(crate) fn index_of(uuid: Uuid) -> usize {
    uuid.as_u128() as usize - 1
}

pub(crate) struct Process<L> {
    pub me: Peer,
    pub election: Election,
    pub layer: L,
    /// How its voter changes ended.
    pub changed: Vec<(crate::RequestId, Result<(), Failure>)>,
}

impl<L: Layer> Process<L> {
    pub(super) fn handle_timeout(&mut self, cx: &mut Context) {
        if cx.now >= self.election.deadline() {
            self.election.handle_timeout(cx);
        }
        if cx.now >= self.layer.deadline() {
            self.layer.handle_timeout(cx, &mut self.election);
        }
    }
}

pub(crate) struct Host<L> {
    pub options: ElectionOptions,
    pub disk: Option<Record>,
    pub process: Option<Process<L>>,
    /// How fast its clock runs, in parts per million above true time. Set it before any step.
    pub drift: u32,
    pub paused_until: Time,
    origin: Duration,
    pub(super) timer: Time,
}

impl<L: Layer> Host<L> {
    pub(super) fn new(options: ElectionOptions, rng: &mut StdRng) -> Host<L> {
        let origin = Duration::from_millis(rng.random_range(1..1_000_000));
        let (paused_until, timer) = (Time::ZERO, Time::NEVER);
        Host { options, disk: None, process: None, drift: 0, paused_until, origin, timer }
    }

    fn rate(&self) -> u128 {
        MILLION + u128::from(self.drift)
    }

    /// What its clock shows at a true time.
    pub fn clock(&self, now: Time) -> Time {
        Time::from_nanos((u128::from(now.as_nanos()) * self.rate() / MILLION) as u64) + self.origin
    }

    /// The true time at which its clock reaches a reading.
    pub fn true_time(&self, reading: Time) -> Time {
        let elapsed = (reading - (Time::ZERO + self.origin)).as_nanos();
        Time::from_nanos((elapsed * MILLION).div_ceil(self.rate()) as u64)
    }

    pub(super) fn due(&self) -> Time {
        let deadline = |p: &Process<L>| p.election.deadline().min(p.layer.deadline());
        let deadline = self.process.as_ref().map(deadline).filter(|&at| at != Time::NEVER);
        deadline.map_or(Time::NEVER, |at| self.true_time(at))
    }
}

impl<L: Layer> World<L> {
    /// Starts a member that is down, from what its disk holds.
    pub fn start(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        if host.process.is_none() {
            let addr =
                SocketAddr::new(Ipv4Addr::from_bits(0x0a00_0001 + index as u32).into(), 3301);
            let me = Peer { uuid: uuid_of(index), addr, boot: self.rng.random() };
            let cx = &mut Context {
                now: host.clock(self.now),
                unix_time: self.now - Time::ZERO,
                me,
                rng: &mut self.rng,
            };
            let election = Election::new(cx, host.options.clone(), host.disk.clone());
            let layer = L::start(cx, &election);
            host.process = Some(Process { me, election, layer, changed: Vec::new() });
            self.act(index, |_, _| {});
        }
    }

    pub fn crash(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        (host.process, host.timer, host.paused_until) = (None, Time::NEVER, Time::ZERO);
    }

    /// Crashes a member, and starts it again later.
    pub fn restart_after(&mut self, index: usize, span: Duration) {
        self.crash(index);
        self.schedule(self.now + span, index, Input::Restart);
    }

    /// Crashes a member for a random time.
    pub fn bounce(&mut self, index: usize) {
        let span = self.span((LEASE / 1000, LEASE * 3));
        self.restart_after(index, span);
    }

    pub fn pause(&mut self, index: usize, span: Duration) {
        self.hosts[index].paused_until = self.now + span;
    }

    /// Cuts the link between two members, both ways.
    pub fn cut(&mut self, a: usize, b: usize) {
        self.cuts.extend([(a, b), (b, a)]);
    }

    /// Cuts every link between these members and the others.
    pub fn isolate(&mut self, side: &[usize]) {
        for other in (0..self.hosts.len()).filter(|other| !side.contains(other)) {
            side.iter().for_each(|&index| self.cut(index, other));
        }
    }

    pub(super) fn begin_save(&mut self, index: usize, boot: u64, record: Record) {
        let at = self.now + self.span(self.conditions.save_time);
        self.schedule(at, index, Input::Saved { boot, record });
    }

    pub(super) fn finish_save(&mut self, index: usize, boot: u64, record: Record) {
        if self.hosts[index].process.as_ref().is_none_or(|process| process.me.boot != boot) {
            return;
        }
        let crashes = self.chance(self.conditions.crash_at_save);
        let fails = self.chance(self.conditions.save_failure);
        // A save that does not end well may have reached the disk all the same.
        if !(crashes || fails) || self.chance(0.5) {
            self.hosts[index].disk = Some(record);
        }
        if !crashes {
            let outcome = if fails { Err("disk full".into()) } else { Ok(()) };
            self.act(index, |process, cx| process.election.handle_saved(cx, outcome));
        }
        if crashes || self.chance(self.conditions.crash_at_save) {
            self.bounce(index);
        }
    }
}
