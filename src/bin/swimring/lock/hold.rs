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

    /// The version of the last hold, if that was over when this command started.
    pub fn find_over(&self) -> Result<Option<u64>> {
        let entry = self.map.get(self.lock, self.timeout).context("read the hold")?;
        let Some(end) = entry.as_ref().and_then(end_of).filter(|&end| self.started < end) else {
            return Ok(Some(entry.map_or(0, |entry| entry.version)));
        };
        // Otherwise a clock that was once far ahead would stop the job for good, and quietly.
        ensure!(
            end < SystemTime::now() + self.span * 2,
            "{:?} is on hold until {}, which is far more than --hold from now. A host's clock is \
             wrong, or --hold was longer: `swimring locks release` ends the hold",
            self.lock,
            humantime::format_rfc3339_seconds(end)
        );
        Ok(None)
    }

    /// Begins a hold after the one that [`Hold::find_over`] gave. Returns false if another host has.
    pub fn begin(&self, mut over: Option<u64>) -> Result<bool> {
        let end = humantime::format_rfc3339_millis(self.started + self.span).to_string();
        while let Some(version) = over {
            let unchanged = PutOptions::new().if_version(version);
            match self.map.put(self.lock, end.as_bytes(), unchanged, self.timeout) {
                Err(Error::Conflict { .. }) => over = self.find_over()?,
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
