//! The one background thread of a process. It runs while there are nodes for it to drive.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::driver::Shared;
use super::poller::{Poller, Readiness};
use super::{NodeId, clock, lock, threads};
use crate::Time;

/// The token of the timer. Those of sockets are node ids, which start at 1.
const TIMER: u64 = 0;
const EVENTS_PER_WAKE: usize = 256;

pub(super) struct Reactor {
    pub poller: Poller,
    timer: OwnedFd,
    pub schedule: Mutex<Schedule>,
}

#[derive(Default)]
pub(super) struct Schedule {
    nodes: HashMap<NodeId, Arc<Shared>, foldhash::fast::RandomState>,
    deadlines: BTreeSet<(Time, NodeId)>,
    /// When the timer fires. It may be before any deadline, which costs one idle wake-up.
    timer_at: Time,
    /// While the thread works it will set the timer itself, once, when it has finished.
    is_asleep: bool,
    is_stopping: bool,
}

/// A reactor with its thread. Dropping it ends the thread.
pub(super) struct Running {
    pub reactor: Arc<Reactor>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Running {
    pub fn start() -> io::Result<Running> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let (poller, timer) =
            (Poller::new()?, time::timerfd_create(TimerfdClockId::Boottime, flags)?);
        poller.add(&timer, TIMER)?;
        let reactor = Arc::new(Reactor { poller, timer, schedule: Mutex::default() });
        let theirs = reactor.clone();
        let thread = Some(threads::spawn("swimring", move || theirs.run())?);
        Ok(Running { reactor, thread })
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.reactor.schedule).nodes.is_empty()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut schedule = lock(&self.reactor.schedule);
        schedule.is_stopping = true;
        self.reactor.set_timer(&mut schedule, Time::ZERO);
        drop(schedule);
        _ = self.thread.take().map(|thread| thread.join());
    }
}

impl Reactor {
    pub fn add(&self, node: Arc<Shared>) {
        lock(&self.schedule).nodes.insert(node.id, node);
    }

    pub fn remove(&self, id: NodeId, deadline: Time) {
        let mut schedule = lock(&self.schedule);
        schedule.deadlines.remove(&(deadline, id));
        schedule.nodes.remove(&id);
    }

    pub fn move_deadline(&self, id: NodeId, from: Time, to: Time) {
        let mut schedule = lock(&self.schedule);
        schedule.deadlines.remove(&(from, id));
        schedule.deadlines.insert((to, id));
        if schedule.is_asleep && to < schedule.timer_at {
            self.set_timer(&mut schedule, to);
        }
    }

    /// Setting the timer also clears an expiry, so it is never read.
    fn set_timer(&self, schedule: &mut Schedule, at: Time) {
        schedule.timer_at = at;
        // Zero would disarm it.
        let span = (at - clock::now()).max(Duration::from_nanos(1));
        // Timers run on a steered clock. One that NTP runs up to 500 ppm fast must not fire early
        // every time, and cost a second wake-up.
        let it_value = clock::timespec(span + span / 2000);
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        _ = time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting);
    }

    fn run(&self) {
        let (mut events, mut work) = (Vec::with_capacity(EVENTS_PER_WAKE), Vec::new());
        while self.prepare_to_sleep() {
            self.poller.wait(&mut events);
            let mut schedule = lock(&self.schedule);
            schedule.is_asleep = false;
            if events.iter().any(|event| event.data.u64() == TIMER) {
                // It must be set again, even if a steered clock made it fire early.
                schedule.timer_at = Time::ZERO;
            }
            // Sockets come first: they may hold the acks that a timer is about to miss.
            for event in &events {
                let node = schedule.nodes.get(&NodeId(event.data.u64()));
                work.extend(node.map(|node| (node.clone(), Readiness::from(event))));
            }
            let now = clock::now();
            let is_backlogged = events.len() == EVENTS_PER_WAKE;
            let readiness = if is_backlogged { Readiness::Datagrams } else { Readiness::Nothing };
            let due = schedule.deadlines.iter().take_while(|&&(at, _)| at <= now);
            work.extend(
                due.filter_map(|(_, id)| Some((schedule.nodes.get(id)?.clone(), readiness))),
            );
            drop(schedule);
            work.drain(..).for_each(|(node, readiness)| node.step(readiness));
        }
    }

    fn prepare_to_sleep(&self) -> bool {
        let mut schedule = lock(&self.schedule);
        let next = schedule.deadlines.first().map_or(Time::NEVER, |&(at, _)| at);
        if next < schedule.timer_at || schedule.timer_at <= clock::now() {
            self.set_timer(&mut schedule, next);
        }
        schedule.is_asleep = true;
        !schedule.is_stopping
    }
}
