//! One run of the command under one grant.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::SIGHUP;
use swimring::Ring;

use super::check::{self, Checks};
use super::exit::{LOST, UNHEALTHY, report_loss};
use super::gate::Gate;
use super::supervisor::{self, Deadlines, Supervisor};
use crate::{signals, text};

/// The command gets SIGKILL when this share of the ttl is left, or [`MIN_KILL_MARGIN`].
const KILL_MARGIN: f64 = 0.02;
const MIN_KILL_MARGIN: Duration = Duration::from_millis(100);
/// How often the supervisor gets new deadlines.
const UPDATE_INTERVAL: Duration = Duration::from_millis(40);
/// What a shell reports for a command that SIGHUP has ended.
const HUNG_UP: u8 = 128 + SIGHUP as u8;

pub struct Job<'a> {
    pub lock: &'a str,
    pub command: &'a [OsString],
    pub check: &'a check::Options,
}

pub struct Ending {
    pub status: u8,
    /// Whether a signal to this process asked for it. SIGHUP may only ask for a reload.
    pub was_requested: bool,
}

/// Returns only when no process of the command is left.
pub fn supervise(
    job: &Job,
    grace: Duration,
    (ring, fence): (&Ring, u64),
    gate: &Gate,
) -> Result<Ending> {
    let variables = [("SWIMRING_LOCK", job.lock.to_owned()), ("SWIMRING_FENCE", fence.to_string())];
    let mut supervisor = Supervisor::start(variables.clone(), job.command)?;
    let checks = Checks::start(job.check, variables);
    let (mut longest, mut stopped_with) = (Duration::ZERO, None);
    let (mut was_requested, mut was_hung_up) = (false, false);
    let status = loop {
        // In this order, so that a pause between the two reads makes the deadlines earlier.
        let now = supervisor::now();
        let left = ring.held_for(fence).unwrap_or_default();
        longest = longest.max(left);
        let margin = longest.mul_f64(KILL_MARGIN).max(MIN_KILL_MARGIN.min(longest / 10));
        if stopped_with.is_none()
            && let Some((status, why)) = reason_to_stop(job, (ring, fence), &checks)
        {
            text::complain(format_args!("ending the command, since {why}"));
            stopped_with = Some(status);
        }
        let is_stopping = stopped_with.is_some();
        let kill_at = now + left.saturating_sub(margin).min(if is_stopping { grace } else { left });
        let signal = gate.next_signal();
        was_hung_up |= signal == Some(SIGHUP);
        was_requested |= signal.is_some_and(|signal| signal != SIGHUP);
        let signal = signal.filter(|&signal| !signals::is_from_keyboard(signal));
        supervisor.send(Deadlines {
            term_at: kill_at.saturating_sub(grace),
            kill_at,
            signal,
            is_stopping,
        });
        if let Some(status) = supervisor.wait(UPDATE_INTERVAL.min(margin / 2))? {
            break stopped_with.unwrap_or(status);
        }
        // The supervisor is late, so it must have been stopped.
        if left <= margin / 2 {
            drop(supervisor);
            break stopped_with.unwrap_or_else(|| report_loss(job.lock));
        }
    };
    Ok(Ending { status, was_requested: was_requested || was_hung_up && status == HUNG_UP })
}

fn reason_to_stop(job: &Job, (ring, fence): (&Ring, u64), checks: &Checks) -> Option<(u8, String)> {
    let released = || (LOST, format!("an operator has released the lock {:?}", job.lock));
    ring.is_revoked(fence).then(released).or_else(|| Some((UNHEALTHY, checks.verdict()?)))
}
