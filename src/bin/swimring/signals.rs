//! Signals, delivered as calls on a thread of their own.

use std::ffi::c_int;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// The signals that ask a program to end.
pub const ENDING: [c_int; 4] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT];

/// Calls `handle` for each of [`ENDING`], in place of the default action.
pub fn on_ending(handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(ENDING).context("handle signals")?;
    std::thread::spawn(move || signals.forever().for_each(handle));
    Ok(())
}

/// Ends the process as the signal would have, so that a calling shell sees why.
pub fn die_of(signal: c_int) {
    _ = signal_hook::low_level::emulate_default_handler(signal);
}
