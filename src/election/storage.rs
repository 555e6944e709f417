//! Keeps a voter's file up to date, and watches how its disk does.

use std::time::Duration;

use super::step::{Output, Step};
use super::timers;
use super::voter::{DiskHealth, Voter};
use crate::Time;
use crate::log::Writer;

/// For the statistics.
#[derive(Default)]
pub(crate) struct DiskUse {
    pub file_size: usize,
    pub syncs: u64,
    pub sync_time: Duration,
}

#[derive(Debug)]
pub(super) struct Storage {
    writer: Writer,
    /// When the save under way began, and how many syncs it has.
    running: Option<(Time, u32)>,
    /// The time of a sync. It rises at once, and falls by half with each faster one.
    sync_time: Duration,
    syncs: u64,
    /// Why the last save failed.
    pub failure: Option<String>,
    /// When a disk that is failing or slow is tried again.
    retry_at: Time,
    /// The number of snapshots that the voter had installed at the last step.
    installs: u64,
}

impl Storage {
    pub fn new(writer: Writer) -> Storage {
        let (sync_time, retry_at) = (Duration::ZERO, Time::ZERO);
        Storage { writer, running: None, sync_time, syncs: 0, failure: None, retry_at, installs: 0 }
    }

    pub fn usage(&self) -> DiskUse {
        DiskUse { file_size: self.writer.file_size(), syncs: self.syncs, sync_time: self.sync_time }
    }

    /// How long a sync takes, if that is slow. One that is still running counts too.
    pub fn slowness(&self, now: Time, lease: Duration) -> Option<Duration> {
        let running =
            self.running.map_or(Duration::ZERO, |(since, syncs)| (now - since) / syncs.max(1));
        Some(self.sync_time.max(running)).filter(|&time| time > timers::slow_sync(lease))
    }

    pub fn handle_saved(
        &mut self,
        step: &mut Step,
        voter: &mut Voter,
        outcome: Result<(), String>,
    ) {
        let Some((since, syncs)) = self.running.take() else { return };
        self.sync_time = ((step.now - since) / syncs.max(1)).max(self.sync_time / 2);
        self.syncs += u64::from(syncs);
        self.retry_at =
            step.after(if outcome.is_ok() { timers::DISK_PROBE } else { timers::SAVE_RETRY });
        let saved = self.writer.finish(outcome.is_ok(), &mut voter.log);
        // A failure is over only when all that it held up has been written.
        if outcome.is_err() || !self.writer.has_backlog() {
            self.failure = outcome.err();
        } else {
            self.retry_at = step.now;
        }
        self.report_health(step, voter);
        saved.into_iter().for_each(|saved| voter.handle_saved(step, saved));
    }

    pub fn report_health(&self, step: &Step, voter: &mut Voter) {
        let is_slow = self.slowness(step.now, step.options.lease).is_some();
        let is_quick = self.sync_time < timers::QUICK_SYNC && self.failure.is_none();
        voter.health = DiskHealth { is_quick, is_slow, is_failing: self.failure.is_some() };
    }

    /// Starts the next save if one is due. The entries after `needed_after` are kept in memory for others.
    pub fn settle(&mut self, step: &mut Step, voter: &mut Voter, needed_after: u64) {
        if std::mem::replace(&mut self.installs, voter.follower.installs) != self.installs {
            self.writer.drop_draft();
        }
        if step.now >= self.deadline(voter) {
            if !self.writer.is_due(&voter.hard_state, &voter.log) {
                self.writer.probe();
            }
            let save = self.writer.poll(&voter.hard_state, &mut voter.log);
            self.running = Some((step.now, save.syncs() as u32));
            step.out.push_back(Output::Save(save));
        }
        voter.log.trim(needed_after.min(self.writer.needed_after(&voter.log)));
    }

    pub fn deadline(&self, voter: &Voter) -> Time {
        match self.writer.is_due(&voter.hard_state, &voter.log) {
            _ if self.running.is_some() => Time::NEVER,
            true if self.failure.is_none() => Time::ZERO,
            // An idle group writes nothing, so only a probe shows that a disk is fast again.
            is_due if is_due || voter.health.is_slow => self.retry_at,
            _ => Time::NEVER,
        }
    }
}
