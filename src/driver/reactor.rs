//! The one background thread of a process. It steps each node when its socket is readable or its
//! deadline has passed, and runs while there are nodes for it to drive.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::clock;
use super::node_id::NodeId;
use super::poller::{Poller, Readiness};
use super::threads::{self, lock};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;

/// The token of the timer. Those of sockets are node ids, which start at 1.
const TIMER: u64 = 0;
const EVENTS_PER_WAKE: usize = 256;
/// Timers run on a steered clock, which NTP may speed up by one part in this many. Each is set that
/// much later, or it would fire early every time and cost a second wake-up.
const NTP_SLEW_RATIO: u32 = 2000;

/// What the reactor drives.
pub(super) trait Step: Send + Sync {
    /// Reads what has arrived and does what is due.
    fn step(&self, readiness: Readiness);
}

pub(super) struct Reactor {
    pub poller: Poller,
    timer: OwnedFd,
    schedule: Mutex<Schedule>,
}

#[derive(Default)]
struct Schedule {
    nodes: HashMap<NodeId, Arc<dyn Step>>,
    deadlines: DeadlineMap<NodeId>,
    /// When the timer fires. It may be before any deadline, which costs one idle wake-up.
    timer_at: Time,
    /// While the thread works it will set the timer itself, once, when it has finished.
    is_asleep: bool,
    is_stopping: bool,
}

/// A reactor with its thread. Dropping it ends the thread.
pub(super) struct ReactorThread {
    pub reactor: Arc<Reactor>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl ReactorThread {
    pub fn start() -> io::Result<ReactorThread> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let (poller, timer) =
            (Poller::new()?, time::timerfd_create(TimerfdClockId::Boottime, flags)?);
        poller.add(&timer, TIMER)?;
        let reactor = Arc::new(Reactor { poller, timer, schedule: Mutex::default() });
        let theirs = reactor.clone();
        let thread = Some(threads::spawn("swimring", move || theirs.run())?);
        Ok(ReactorThread { reactor, thread })
    }

    pub fn is_idle(&self) -> bool {
        lock(&self.reactor.schedule).nodes.is_empty()
    }
}

impl Drop for ReactorThread {
    fn drop(&mut self) {
        let mut schedule = lock(&self.reactor.schedule);
        schedule.is_stopping = true;
        self.reactor.set_timer(&mut schedule, Time::ZERO);
        drop(schedule);
        _ = self.thread.take().map(|thread| thread.join());
    }
}

impl Reactor {
    pub fn add(&self, id: NodeId, node: Arc<dyn Step>) {
        lock(&self.schedule).nodes.insert(id, node);
    }

    pub fn remove(&self, id: NodeId) {
        let mut schedule = lock(&self.schedule);
        schedule.deadlines.remove(id);
        schedule.nodes.remove(&id);
    }

    pub fn set_deadline(&self, id: NodeId, to: Time) {
        let mut schedule = lock(&self.schedule);
        schedule.deadlines.insert(id, to, ());
        if schedule.is_asleep && to < schedule.timer_at {
            self.set_timer(&mut schedule, to);
        }
    }

    /// Setting the timer also clears an expiry, so it is never read.
    fn set_timer(&self, schedule: &mut Schedule, at: Time) {
        schedule.timer_at = at;
        // Zero would disarm it.
        let span = (at - clock::now()).max(Duration::from_nanos(1));
        let it_value = clock::timespec(span + span / NTP_SLEW_RATIO);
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
            let due = schedule.deadlines.expired(now).filter_map(|id| schedule.nodes.get(&id));
            work.extend(due.map(|node| (node.clone(), readiness)));
            drop(schedule);
            work.drain(..).for_each(|(node, readiness)| node.step(readiness));
        }
    }

    fn prepare_to_sleep(&self) -> bool {
        let mut schedule = lock(&self.schedule);
        let next = schedule.deadlines.deadline();
        if next < schedule.timer_at || schedule.timer_at <= clock::now() {
            self.set_timer(&mut schedule, next);
        }
        schedule.is_asleep = true;
        !schedule.is_stopping
    }
}
