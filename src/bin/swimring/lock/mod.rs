//! `lock`: runs a command while this process holds a ring's lock.
//!
//! Nothing that the command started may outlive the grant, whatever happens to this process. So the
//! command runs under a [`supervisor`], which this process tells how long the grant lasts. Each of the
//! two ends the command if the other is killed or stopped.

mod exit;
mod queue;
pub mod supervisor;
mod tree;

use std::ffi::{OsString, c_int};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use swimring::Ring;
use swimring::limits::{MAX_LEASE, MAX_TIMER};

use crate::client::{self, Client, Scope};
use crate::{options, signals, text};
use exit::{BUSY, FAILED, report_loss};
use queue::Queue;
use supervisor::{Deadlines, Supervisor};

/// The command gets SIGKILL when this share of the ttl is left, or [`MIN_KILL_MARGIN`].
const KILL_MARGIN: f64 = 0.02;
const MIN_KILL_MARGIN: Duration = Duration::from_millis(100);
const MIN_TTL: Duration = Duration::from_secs(1);
const DEFAULT_GRACE: Duration = Duration::from_secs(3);
/// The most of the ttl that the grace takes by default, and at all. While renewals arrive, more
/// than half is always left.
const DEFAULT_GRACE_SHARE: f64 = 0.3;
const MAX_GRACE_SHARE: f64 = 0.4;
/// How often the supervisor gets new deadlines.
const UPDATE_INTERVAL: Duration = Duration::from_millis(40);

#[derive(Args)]
pub struct Options {
    /// The lock's name, which is that of a ring
    #[arg(value_name = "NAME")]
    ring: String,
    /// The command and its arguments; it gets the fencing number in SWIMRING_FENCE
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
    /// Exit with status 124 if another member holds the lock after this time [default: no limit]
    #[arg(short, long, value_name = "TIME", value_parser = options::duration)]
    wait: Option<Duration>,
    /// How long the lock lasts without a renewal, and so how long a crash of this host blocks it
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = options::duration)]
    ttl: Duration,
    /// The time from SIGTERM to SIGKILL if the lock cannot be kept [default: 3s, or 30% of --ttl]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    grace: Option<Duration>,
    #[command(flatten)]
    client: client::Options,
}

impl Options {
    fn grace(&self) -> Result<Duration> {
        let (ttl, longest) = (self.ttl, self.ttl.mul_f64(MAX_GRACE_SHARE));
        ensure!(
            (MIN_TTL..=MAX_LEASE).contains(&ttl),
            "--ttl must be from {MIN_TTL:?} to {MAX_LEASE:?}"
        );
        let grace = self.grace.unwrap_or(DEFAULT_GRACE.min(ttl.mul_f64(DEFAULT_GRACE_SHARE)));
        ensure!(
            grace <= longest,
            "--grace can be at most {longest:.1?} with a --ttl of {ttl:?}, since it must end before the \
             lock does: raise --ttl"
        );
        Ok(grace)
    }
}

pub fn run(options: &Options) -> ExitCode {
    ExitCode::from(hold(options).unwrap_or_else(|error| {
        text::complain(format_args!("{error:#}"));
        FAILED
    }))
}

fn hold(options: &Options) -> Result<u8> {
    let mut grace = options.grace()?;
    // Whichever comes first sets this: a signal, which then ends the process, or the command.
    let is_decided = Arc::new(AtomicBool::new(false));
    let ((sender, signals), flag) = (mpsc::channel(), is_decided.clone());
    let ends_on = move |signal| !flag.swap(true, Ordering::SeqCst) || sender.send(signal).is_err();
    let purpose = format!("lock {}", options.ring);
    let client = Client::connect_with(&options.client, &[], (&purpose, Scope::Election), ends_on)?;
    let election = client.follow_with(Some(options.ttl))?;
    let ring = election.ring(&options.ring)?;
    client.wait_leader(&election)?;
    client.distrust_gossip()?;
    let queue = Queue {
        client: &client,
        election: &election,
        ring: &ring,
        name: &options.ring,
        wait: options.wait.unwrap_or(MAX_TIMER),
        // A holder that has crashed keeps the lock for its ttl, which is most likely this one.
        timeout: options.client.timeout + options.ttl,
    };
    let Some(fence) = queue.acquire()? else { return Ok(BUSY) };
    while is_decided.swap(true, Ordering::SeqCst) {
        std::thread::park();
    }
    if election.status()?.voters.is_empty() {
        // Without voters, a lock lasts only as long as the leader's lease.
        let lease = ring.held_for(fence).unwrap_or_default();
        grace = grace.min(lease.mul_f64(DEFAULT_GRACE_SHARE / 2.0));
    }
    let status = supervise(options, grace, (&ring, fence), signals);
    client.leave(&ring);
    status
}

/// Returns only when no process of the command is left.
fn supervise(
    options: &Options,
    grace: Duration,
    (ring, fence): (&Ring, u64),
    signals: Receiver<c_int>,
) -> Result<u8> {
    let mut supervisor = Supervisor::start(&options.ring, fence, &options.command)?;
    let mut longest = Duration::ZERO;
    loop {
        // In this order, so that a pause between the two reads makes the deadlines earlier.
        let now = supervisor::now();
        let left = ring.held_for(fence).unwrap_or_default();
        longest = longest.max(left);
        let margin = longest.mul_f64(KILL_MARGIN).max(MIN_KILL_MARGIN.min(longest / 10));
        let kill_at = now + left.saturating_sub(margin);
        let signal = signals.try_iter().find(|&signal| !signals::is_from_keyboard(signal));
        supervisor.send(Deadlines { term_at: kill_at.saturating_sub(grace), kill_at, signal });
        if let Some(status) = supervisor.wait(UPDATE_INTERVAL.min(margin / 2))? {
            return Ok(status);
        }
        // The supervisor is late, so it must have been stopped.
        if left <= margin / 2 {
            drop(supervisor);
            return Ok(report_loss(&options.ring));
        }
    }
}
