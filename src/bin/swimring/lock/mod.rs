//! `lock`: runs a command while this process holds a ring's lock.
//!
//! Nothing that the command started may outlive the grant, whatever happens to this process. So the
//! command runs under a [`supervisor`], which this process tells how long the grant lasts. Each of the
//! two ends the command if the other is killed or stopped.

mod check;
mod exit;
mod gate;
pub mod hold;
mod queue;
mod run;
pub mod supervisor;
mod tree;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use clap::Args;
use swimring::limits::{MAX_LEASE, MAX_TIMER};

use crate::client::{self, Client, Scope};
use crate::{options, text};
use exit::{BUSY, FAILED};
use gate::Gate;
use hold::{Hold, LastHold};
use queue::Queue;

const MIN_TTL: Duration = Duration::from_secs(1);
const DEFAULT_GRACE: Duration = Duration::from_secs(3);
/// The most of the ttl that the grace takes by default, and at all. While renewals arrive, more
/// than half is always left.
const DEFAULT_GRACE_SHARE: f64 = 0.3;
const MAX_GRACE_SHARE: f64 = 0.4;
/// The pause before a restart doubles from the first to the longest, so that a host on which the
/// command keeps failing leaves it to the others. A run as long as the longest pause resets it.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Options {
    /// The lock's name, which is that of a ring
    #[arg(value_name = "NAME", value_parser = options::trimmed)]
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
    /// For cron: skip the command quietly, with status 0, if it runs anywhere or was started less
    /// than this long ago
    #[arg(long, value_name = "TIME", value_parser = options::duration, conflicts_with = "restart")]
    hold: Option<Duration>,
    /// Whenever the command ends, unlock, pause, and wait for the lock again. SIGTERM ends that
    #[arg(long, conflicts_with = "wait")]
    restart: bool,
    #[command(flatten)]
    check: check::Options,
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
    ExitCode::from(serve(options).unwrap_or_else(|error| {
        text::complain(format_args!("{error:#}"));
        FAILED
    }))
}

fn serve<'a>(options: &'a Options) -> Result<u8> {
    let (full_grace, gate, launched) = (options.grace()?, Gate::default(), SystemTime::now());
    let (purpose, signals) = (format!("lock {}", options.ring), gate.clone());
    let ends_on = move |signal| signals.ends_on(signal);
    let client = Client::connect_with(&options.client, &[], (&purpose, Scope::Election), ends_on)?;
    let election = client.follow_with(Some(options.ttl))?;
    let hold = |span| Hold::new(&election, &options.ring, (launched, span), options.client.timeout);
    let hold = options.hold.map(hold).transpose()?;
    // Before the ring is joined, so that a host that skips waits for no lock and writes nothing.
    let with_last =
        |hold: Hold<'a>| client.wait_leader(&election).and_then(|_| Ok((hold.last()?, hold)));
    let hold = hold.map(with_last).transpose()?;
    if let Some((LastHold::Active, _)) = hold {
        return Ok(0);
    }
    let ring = election.ring(&options.ring)?;
    match client.wait_leader(&election) {
        Err(error) if options.restart => text::complain(format_args!("{error}; still trying")),
        found => _ = found?,
    }
    client.distrust_gossip()?;
    let queue = Queue {
        client: &client,
        election: &election,
        ring: &ring,
        name: &options.ring,
        wait: options.wait.unwrap_or(if hold.is_some() { Duration::ZERO } else { MAX_TIMER }),
        // A holder that has crashed keeps the lock for its ttl, which is most likely this one.
        timeout: options.client.timeout + options.ttl,
    };
    let mut pause = FIRST_PAUSE;
    loop {
        let outcome = if options.restart { Ok(queue.stand_by()?) } else { queue.acquire()? };
        let fence = match outcome {
            Ok(fence) => fence,
            Err(_) if hold.is_some() => return Ok(0),
            Err(holder) => {
                let (name, holder) =
                    (&options.ring, client.names.locate_in_ring(&election, holder));
                text::complain(format_args!("the lock {name:?} is busy: {holder} holds it"));
                return Ok(BUSY);
            }
        };
        if !hold.as_ref().map_or(Ok(true), |(last, hold)| hold.begin(*last))? {
            client.leave(&ring);
            return Ok(0);
        }
        gate.open();
        let mut grace = full_grace;
        if election.status()?.voters.is_empty() {
            // Without voters, a lock lasts only as long as the leader's lease.
            let lease = ring.held_for(fence).unwrap_or_default();
            grace = grace.min(lease.mul_f64(DEFAULT_GRACE_SHARE / 2.0));
        }
        let started = Instant::now();
        let job =
            run::Job { lock: &options.ring, command: &options.command, check: &options.check };
        let ending = run::supervise(&job, grace, (&ring, fence), &gate);
        let status = match ending {
            Ok(ending) if options.restart && !ending.was_requested && gate.close() => ending.status,
            _ => {
                client.leave(&ring);
                return Ok(ending?.status);
            }
        };
        // This fails if the grant has lapsed, which leaves nothing to do.
        _ = ring.unlock(fence);
        pause = if started.elapsed() < LONGEST_PAUSE { pause } else { FIRST_PAUSE };
        text::complain(format_args!(
            "the command ended with status {status}; asking for the lock {:?} again in {pause:?}",
            options.ring
        ));
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
