//! Whether the agent works, and whether it is ready for use. `/health`, `/ready` and systemd's
//! watchdog all ask here.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use swimring::{Election, Error};

use crate::names::Names;
use crate::text;

/// How often the event loop calls [`Health::record_progress`], at least.
pub const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// An agent that has made no progress for this long is hung.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(5);
const UNPOISONED: &str = "nothing panics under it";

pub struct Health {
    names: Names,
    election: Option<Arc<Election>>,
    has_seeds: bool,
    last_progress: Mutex<Instant>,
    is_stopping: AtomicBool,
}

impl Health {
    pub fn new(names: Names, election: Option<Arc<Election>>, has_seeds: bool) -> Arc<Health> {
        let (last_progress, is_stopping) = (Instant::now().into(), false.into());
        Arc::new(Health { names, election, has_seeds, last_progress, is_stopping })
    }

    /// The event loop runs. That is progress if the protocol's thread runs too, so that no timer
    /// of the node's is overdue.
    pub fn record_progress(&self) {
        if !self.names.node.timeout().is_zero() {
            *self.last_progress.lock().expect(UNPOISONED) = Instant::now();
        }
    }

    pub fn begin_stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// Fails only for what a restart would cure, and so never because of other members.
    pub fn check_alive(&self) -> Result<()> {
        let idle = self.last_progress.lock().expect(UNPOISONED).elapsed();
        ensure!(idle < PROGRESS_TIMEOUT, "the agent has been hung for {}", text::span(idle));
        match self.names.node.wait_joined(Duration::ZERO) {
            Err(error @ Error::Closed(_)) => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Says what the agent is part of, or why it is not ready.
    pub fn check_ready(&self) -> Result<String> {
        self.check_alive()?;
        ensure!(!self.is_stopping.load(Ordering::Relaxed), "the agent is stopping");
        let Some(election) = &self.election else {
            if self.has_seeds {
                self.names.node.wait_joined(Duration::ZERO)?;
            }
            return Ok("ready".into());
        };
        let status = election.status()?;
        let Some(leader) = status.leader else {
            bail!("there is no leader: {}", self.names.fill_in(&status.reason.unwrap_or_default()));
        };
        Ok(format!("ready; {} leads, in term {}", self.names.locate(&leader.member), leader.term))
    }
}

/// One line for an operator.
pub fn describe(outcome: Result<String>) -> String {
    text::printable(&outcome.unwrap_or_else(|error| error.to_string()))
}
