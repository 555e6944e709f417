//! Signals, delivered as calls on a thread of their own.

use std::ffi::c_int;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::termios::tcgetpgrp;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// The signals that ask a program to end.
const ENDING: [c_int; 4] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT];

/// Undoes what a parent may have left: blocked signals, an ignored SIGCHLD, with which the kernel
/// discards the statuses of children, and an ignored SIGTERM. Children then inherit none of them.
/// It must come before the first thread.
#[allow(unsafe_code)]
pub fn reset_inherited() {
    let mut none = MaybeUninit::<libc::sigset_t>::uninit();
    // SAFETY: `sigemptyset` fills the set before it is read, and no handler is installed yet.
    unsafe {
        libc::signal(SIGCHLD, libc::SIG_DFL);
        libc::signal(SIGTERM, libc::SIG_DFL);
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

/// Calls `handle` for each of [`ENDING`], unless the caller chose to ignore it, as `nohup` does.
pub fn on_ending(handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    on(ENDING.into_iter().filter(|&signal| !is_ignored(signal)), handle)
}

/// Calls `handle` for each of [`ENDING`], for a program to which SIGHUP is a command.
pub fn on_ending_or_reload(handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    on(ENDING.into_iter().filter(|&signal| signal == SIGHUP || !is_ignored(signal)), handle)
}

fn on(list: impl Iterator<Item = c_int>, handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(list).context("handle signals")?;
    std::thread::spawn(move || signals.forever().for_each(handle));
    Ok(())
}

/// Ends the process as the signal would have, so that a calling shell sees why.
pub fn die_of(signal: c_int) {
    _ = signal_hook::low_level::emulate_default_handler(signal);
}

#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Whether the terminal is the likely sender, and so has signalled this whole process group.
pub fn is_from_keyboard(signal: c_int) -> bool {
    // The id is compared as a number, since it is 0 for a group outside this PID namespace.
    #[allow(unsafe_code)]
    // SAFETY: the call has no arguments and cannot fail.
    let own = unsafe { libc::getpgrp() };
    let foreground = || tcgetpgrp(File::open("/dev/tty").ok()?).ok();
    [SIGINT, SIGQUIT].contains(&signal) && foreground().is_some_and(|id| id.as_raw_pid() == own)
}

/// Has the kernel kill a command when the thread that spawns it ends.
#[allow(unsafe_code)]
pub fn tied(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) }
}
