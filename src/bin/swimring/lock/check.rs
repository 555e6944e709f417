//! The health check that runs beside the command.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpgid,
};

use crate::{options, signals, text};

/// How often a running check is looked at.
const POLL: Duration = Duration::from_millis(10);
const MIN_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args, Clone)]
#[group(skip)]
pub struct Options {
    /// A shell command that tests the running command. If it keeps failing, the lock is given up
    #[arg(long, value_name = "COMMAND", value_parser = script)]
    check: Option<String>,
    /// The time from one check to the next, and the most that one may take
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = interval)]
    #[arg(requires = "check")]
    check_interval: Duration,
    /// How many checks in a row must fail
    #[arg(long, default_value_t = 3, value_name = "N", requires = "check")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    check_failures: u32,
    /// How long the command may take to start: failures do not count until then, or the first pass
    #[arg(long, default_value = "0s", value_name = "TIME", value_parser = options::duration)]
    #[arg(requires = "check")]
    check_start: Duration,
}

/// An empty one, as from a variable that is not set, would always pass.
fn script(text: &str) -> Result<String> {
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text.into())
}

fn interval(text: &str) -> Result<Duration> {
    let interval = options::duration(text)?;
    ensure!(interval >= MIN_INTERVAL, "it must be at least {MIN_INTERVAL:?}");
    Ok(interval)
}

/// The checks of one run of the command. They have a thread of their own, so that none delays a
/// deadline. Dropping this ends them.
pub struct Checks(Option<(Sender<()>, JoinHandle<()>)>, Receiver<String>);

impl Checks {
    pub fn start(options: &Options, variables: [(&'static str, String); 2]) -> Checks {
        let (verdict, verdicts) = mpsc::channel();
        let start = |script: &String| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script]).envs(variables).process_group(0);
            signals::tied(command.stdin(Stdio::null()).stdout(Stdio::null()));
            let ((stop, stopped), options) = (mpsc::channel(), options.clone());
            let work = move || _ = watch(&options, command, &stopped).map(|why| verdict.send(why));
            (stop, std::thread::spawn(work))
        };
        Checks(options.check.as_ref().map(start), verdicts)
    }

    /// Once too many checks have failed, returns why, and only once.
    pub fn verdict(&self) -> Option<String> {
        self.1.try_recv().ok()
    }
}

impl Drop for Checks {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

/// Waits, and returns whether the checks are to end.
fn is_stopped(stopped: &Receiver<()>, wait: Duration) -> bool {
    stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout)
}

/// Returns why the command is unhealthy, or `None` if it is stopped first.
fn watch(options: &Options, mut command: Command, stopped: &Receiver<()>) -> Option<String> {
    let (mut due, mut failures) = (Instant::now() + options.check_interval, 0);
    let mut counts_from = Instant::now() + options.check_start;
    while !is_stopped(stopped, due.saturating_duration_since(Instant::now())) {
        due = Instant::now() + options.check_interval;
        match run(&mut command, due, stopped) {
            Ok(()) => (failures, counts_from) = (0, Instant::now()),
            Err(_) if Instant::now() < counts_from => {}
            Err(_) if failures + 1 < options.check_failures => failures += 1,
            Err(error) => {
                let times = text::count(options.check_failures as usize, "time");
                return Some(format!("the check failed {times} in a row ({error:#})"));
            }
        }
    }
    None
}

fn run(command: &mut Command, deadline: Instant, stopped: &Receiver<()>) -> Result<()> {
    let mut child = command.spawn().context("start /bin/sh")?;
    let group = Pid::from_child(&child);
    // It is not reaped before the kill, so its number cannot go to another process.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let is_running = || matches!(waitid(WaitId::Pid(group), peek), Ok(None));
    while is_running() && Instant::now() < deadline && !is_stopped(stopped, POLL) {}
    let is_late = is_running();
    _ = kill_process_group(group, Signal::KILL);
    let status = child.wait()?;
    // This process has adopted whatever the check left behind.
    while matches!(waitpgid(group, WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {}
    if is_late {
        bail!("it took longer than --check-interval");
    }
    ensure!(status.success(), "{status}");
    Ok(())
}
