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

use anyhow::Result;
use clap::Args;
use swimring::Ring;
use swimring::limits::MAX_TIMER;

use crate::client::{self, Client};
use crate::{options, signals, text};
use exit::{BUSY, FAILED, report_loss};
use queue::Queue;
use supervisor::{Deadlines, Supervisor};

/// The command gets SIGTERM and SIGKILL when these shares of a lease are left. While renewals
/// arrive, about four fifths always are.
const TERM_MARGIN: f64 = 0.3;
const KILL_MARGIN: f64 = 0.1;
/// The supervisor gets new deadlines each time that this share of a lease has passed.
const UPDATE_INTERVAL: f64 = 0.04;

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
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> ExitCode {
    ExitCode::from(hold(options).unwrap_or_else(|error| {
        text::complain(format_args!("{error:#}"));
        FAILED
    }))
}

fn hold(options: &Options) -> Result<u8> {
    // Whichever comes first sets this: a signal, which then ends the process, or the command.
    let is_decided = Arc::new(AtomicBool::new(false));
    let ((sender, signals), flag) = (mpsc::channel(), is_decided.clone());
    let ends_on = move |signal| !flag.swap(true, Ordering::SeqCst) || sender.send(signal).is_err();
    let purpose = format!("lock {}", options.ring);
    let client = Client::connect_with(&options.client, &[], &purpose, ends_on)?;
    let election = client.follow()?;
    let ring = election.ring(&options.ring)?;
    client.wait_leader(&election)?;
    client.settle_in()?;
    let queue = Queue {
        client: &client,
        election: &election,
        ring: &ring,
        name: &options.ring,
        wait: options.wait.unwrap_or(MAX_TIMER),
        timeout: options.client.timeout,
    };
    let Some(fence) = queue.acquire()? else { return Ok(BUSY) };
    while is_decided.swap(true, Ordering::SeqCst) {
        std::thread::park();
    }
    let status = supervise(options, &ring, fence, signals);
    client.leave(&ring);
    status
}

/// Returns only when no process of the command is left.
fn supervise(options: &Options, ring: &Ring, fence: u64, signals: Receiver<c_int>) -> Result<u8> {
    let mut supervisor = Supervisor::start(&options.ring, fence, &options.command)?;
    let mut lease = Duration::ZERO;
    loop {
        // In this order, so that a pause between the two reads makes the deadlines earlier.
        let now = supervisor::now();
        let left = ring.held_for(fence).unwrap_or_default();
        lease = lease.max(left);
        let before_end = |margin| now + left.saturating_sub(lease.mul_f64(margin));
        let signal = signals.try_iter().find(|&signal| !signals::is_from_keyboard(signal));
        let (term_at, kill_at) = (before_end(TERM_MARGIN), before_end(KILL_MARGIN));
        supervisor.send(Deadlines { term_at, kill_at, signal });
        if let Some(status) = supervisor.wait(lease.mul_f64(UPDATE_INTERVAL))? {
            return Ok(status);
        }
        // The supervisor is late, so it must have been stopped.
        if left <= lease.mul_f64(KILL_MARGIN / 2.0) {
            drop(supervisor);
            return Ok(report_loss(&options.ring));
        }
    }
}
