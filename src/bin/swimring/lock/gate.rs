//! Where a signal goes: to the command while that runs, and otherwise it ends this process.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Default)]
enum State {
    #[default]
    Waiting,
    /// With the signals that the command has yet to get.
    Running(Vec<c_int>),
    /// A signal is ending the process, so no command may start.
    Ending,
}

#[derive(Clone, Default)]
pub struct Gate(Arc<Mutex<State>>);

impl Gate {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under it")
    }

    /// Takes a signal, and returns whether that must end the process.
    pub fn ends_on(&self, signal: c_int) -> bool {
        match &mut *self.state() {
            State::Running(signals) => {
                signals.retain(|&queued| queued != signal);
                signals.push(signal);
                false
            }
            state => {
                *state = State::Ending;
                true
            }
        }
    }

    /// Comes before the command starts. It never returns if the process is ending.
    pub fn open(&self) {
        let mut state = self.state();
        if let State::Ending = *state {
            drop(state);
            loop {
                std::thread::park();
            }
        }
        *state = State::Running(Vec::new());
    }

    pub fn next_signal(&self) -> Option<c_int> {
        match &mut *self.state() {
            State::Running(signals) if !signals.is_empty() => Some(signals.remove(0)),
            _ => None,
        }
    }

    /// Comes after the command has ended. It fails if a signal came too late for the command.
    pub fn close(&self) -> bool {
        let mut state = self.state();
        let is_clear = matches!(&*state, State::Running(signals) if signals.is_empty());
        if is_clear {
            *state = State::Waiting;
        }
        is_clear
    }
}
