//! The process between `lock` and its command. It adopts whatever the command leaves behind, ends
//! all of that when its deadlines pass, and exits, with the command's status, when none is left.

use std::ffi::{OsString, c_int};
use std::io::{ErrorKind, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, WaitOptions, setpgid, wait};
use serde::{Deserialize, Serialize};
use swimring::Time;

use super::exit::{FAILED, LOST, report_loss};
use super::tree::Tree;
use crate::{signals, text};

/// Under this name it survives an operator who kills every process called swimring.
const PROGRAM: &str = "lock-supervisor";
/// A wait does not count a suspend, so the clock is read at least this often.
const MAX_SLEEP: Duration = Duration::from_millis(50);
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// When to end the command unless later deadlines come, and a signal to pass on now.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Deadlines {
    pub term_at: Duration,
    pub kill_at: Duration,
    pub signal: Option<c_int>,
    /// Whether `lock` has chosen to end the command, and has said why.
    pub is_stopping: bool,
}

/// The clock of leases, which all processes share.
pub fn now() -> Duration {
    Time::now() - Time::ZERO
}

/// Whether there is something to read, or the other end has closed.
fn is_readable(socket: &UnixStream, timeout: Duration) -> bool {
    let timeout = timeout.min(MAX_SLEEP).try_into().ok();
    poll(&mut [PollFd::new(socket, PollFlags::IN)], timeout.as_ref()) == Ok(1)
}

/// The handle that `lock` has. Dropping it kills the supervisor and everything below it.
pub struct Supervisor {
    process: Child,
    socket: UnixStream,
    /// Set until the supervisor has exited by itself.
    tree: Option<Tree>,
}

impl Supervisor {
    /// The command starts with the first deadlines.
    pub fn start(variables: [(&str, String); 2], command: &[OsString]) -> Result<Supervisor> {
        let tree = Some(Tree::adopt()?);
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let process = Command::new("/proc/self/exe")
            .arg0(PROGRAM)
            .args([&theirs.as_raw_fd().to_string(), "--"])
            .args(command)
            .envs(variables)
            .spawn();
        Ok(Supervisor { process: process.context("start /proc/self/exe")?, socket, tree })
    }

    pub fn send(&mut self, deadlines: Deadlines) {
        // A message that is lost only leaves an earlier deadline in force.
        _ = self.socket.write(&rmp_serde::to_vec(&deadlines).expect("a Vec takes any write"));
    }

    /// The status to exit with, if the command has ended within `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<u8>> {
        if !is_readable(&self.socket, timeout) {
            return Ok(None);
        }
        let code = self.process.wait()?.code();
        let code =
            code.context("ended the command, since the process that watched it was killed")?;
        self.tree = None;
        Ok(Some(code as u8))
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(tree) = &self.tree {
            tree.kill();
        }
    }
}

#[derive(Parser)]
pub struct Options {
    #[arg(value_parser = clap::value_parser!(RawFd).range(3..))]
    socket: RawFd,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
    #[arg(long, env = "SWIMRING_LOCK")]
    lock: String,
}

impl Options {
    /// `None` unless `lock` started this process.
    pub fn of_this_process() -> Option<Options> {
        (std::env::args_os().next()? == PROGRAM).then(Options::parse)
    }
}

/// Whether the command was told to end because its deadline passed.
static IS_LOST: AtomicBool = AtomicBool::new(false);

pub fn run(options: &Options) -> u8 {
    start_command(options).unwrap_or_else(|error| {
        text::complain(format_args!("{error:#}"));
        FAILED
    })
}

/// Returns only if the command was not started.
fn start_command(options: &Options) -> Result<u8> {
    #[allow(unsafe_code)]
    // SAFETY: `Supervisor::start` passes an open socket, which nothing else in this process knows of.
    let socket = unsafe { UnixStream::from_raw_fd(options.socket) };
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    // `lock` passes these on. A handler, unlike "ignore", is not inherited by the command.
    signals::on_ending(|_| {})?;
    let tree = Tree::adopt()?;
    let first = rmp_serde::from_read::<_, Deadlines>(&socket).ok();
    let Some(deadlines) = first.filter(|deadlines| now() < deadlines.term_at) else {
        let is_stopping = first.is_some_and(|deadlines| deadlines.is_stopping);
        return Ok(if is_stopping { LOST } else { report_loss(&options.lock) });
    };
    let program = &options.command[0];
    let command = match signals::tied(Command::new(program).args(&options.command[1..])).spawn() {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            text::complain(format_args!("run {program:?}: {error}"));
            let is_missing = error.kind() == ErrorKind::NotFound;
            return Ok(if is_missing { NOT_FOUND } else { NOT_EXECUTABLE });
        }
    };
    // The command stays in the caller's group, for the terminal. What stops or kills that group
    // must miss this process.
    _ = setpgid(None, None);
    let lock = options.lock.clone();
    std::thread::spawn(move || {
        let status = reap_all(command);
        let status = if IS_LOST.load(Ordering::SeqCst) { report_loss(&lock) } else { status };
        process::exit(status.into());
    });
    enforce(&socket, deadlines, &tree)
}

/// Returns the command's status as a shell gives it, once every descendant has ended.
fn reap_all(command: Pid) -> u8 {
    let mut code = None;
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == command => {
                let signal = status.terminating_signal().map(|signal| 128 + signal);
                code = code.or(status.exit_status()).or(signal);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return code.map_or(FAILED, |code| code as u8),
        }
    }
}

fn enforce(socket: &UnixStream, mut deadlines: Deadlines, tree: &Tree) -> ! {
    let mut is_orphaned = false;
    // On a crowded host it takes a while to find the processes, so the kill starts that much sooner.
    let mut head_start = Duration::ZERO;
    // Once SIGTERM is sent, later renewals do not put the kill off.
    let mut grace_ends_at = Duration::MAX;
    loop {
        if let Some(signal) = deadlines.signal.take().and_then(Signal::from_named_raw) {
            tree.signal(signal);
        }
        let now = now();
        if (is_orphaned || now >= deadlines.term_at) && grace_ends_at == Duration::MAX {
            IS_LOST.store(!deadlines.is_stopping, Ordering::SeqCst);
            tree.signal(Signal::TERM);
            head_start = self::now() - now;
            grace_ends_at = now + (deadlines.kill_at - deadlines.term_at);
            continue;
        }
        let kill_at = deadlines.kill_at.saturating_sub(head_start).min(grace_ends_at);
        let next = if grace_ends_at == Duration::MAX { deadlines.term_at } else { kill_at };
        if now >= kill_at {
            tree.kill();
            std::thread::sleep(MAX_SLEEP);
        } else if is_orphaned {
            std::thread::sleep((next - now).min(MAX_SLEEP));
        } else if is_readable(socket, next - now) {
            match rmp_serde::from_read(socket) {
                Ok(later) => deadlines = later,
                Err(_) => is_orphaned = true,
            }
        }
    }
}
