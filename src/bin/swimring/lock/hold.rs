//! `--hold`: a job that starts on several hosts at about the same time runs once.
//!
//! The host that runs it first writes, to a map, the time until which the others skip it. That is a
//! time of day, because cron starts jobs by the time of day: each host compares it with its own
//! clock at its own start, so neither a difference between the clocks, nor a crash, an election or a
//! restart of the whole cluster makes a job run twice or skip its next run.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use swimring::{Election, Error, Map, MapEntry, PutOptions};

/// Its keys are the names of locks.
pub const MAP: &str = "swimring.holds";

pub struct Hold<'a> {
    map: Map,
    lock: &'a str,
    started: SystemTime,
    span: Duration,
    timeout: Duration,
}

/// The last hold, as it stood when this command started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastHold {
    Active,
    /// With the version of its key, which is 0 if there has been none.
    Ended(u64),
}

/// When the hold in an entry of [`MAP`] ends.
pub fn end_of(entry: &MapEntry) -> Option<SystemTime> {
    humantime::parse_rfc3339(str::from_utf8(&entry.value).ok()?).ok()
}

impl Hold<'_> {
    pub fn new<'a>(
        election: &Election,
        lock: &'a str,
        (started, span): (SystemTime, Duration),
        timeout: Duration,
    ) -> Result<Hold<'a>> {
        Ok(Hold { map: election.map(MAP)?, lock, started, span, timeout })
    }

    pub fn last(&self) -> Result<LastHold> {
        let entry = self.map.get(self.lock, self.timeout).context("read the hold")?;
        let Some(end) = entry.as_ref().and_then(end_of).filter(|&end| self.started < end) else {
            return Ok(LastHold::Ended(entry.map_or(0, |entry| entry.version)));
        };
        // Otherwise a clock that was once far ahead would stop the job for good, and quietly.
        ensure!(
            end < SystemTime::now() + self.span * 2,
            "{:?} is on hold until {}, which is far more than --hold from now. A host's clock is \
             wrong, or --hold was longer: `swimring locks release` ends the hold",
            self.lock,
            humantime::format_rfc3339_seconds(end)
        );
        Ok(LastHold::Active)
    }

    /// Begins a hold after `last`. Returns false if another host has.
    pub fn begin(&self, mut last: LastHold) -> Result<bool> {
        let end = humantime::format_rfc3339_millis(self.started + self.span).to_string();
        while let LastHold::Ended(version) = last {
            let unchanged = PutOptions::new().if_version(version);
            match self.map.put(self.lock, end.as_bytes(), unchanged, self.timeout) {
                Err(Error::Conflict { .. }) => last = self.last()?,
                saved => {
                    return saved
                        .and(Ok(true))
                        .context("the command was not run, since its hold was not saved");
                }
            }
        }
        Ok(false)
    }
}
