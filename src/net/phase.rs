//! Opens, moves and closes a node's sockets.

use std::sync::atomic::Ordering;

use super::driver::{Shared, State};
use super::poller::Poller;
use super::ports::Ports;
use super::takeover::Dormant;
use crate::{Error, Result, Time};

pub(super) const BELONGS_TO_PARENT: &str = "it belongs to the parent process";

pub(super) enum Phase {
    Open(Ports),
    Dormant(Dormant),
    Closed(&'static str),
}

impl State {
    pub fn ports(&self) -> Result<&Ports> {
        match &self.phase {
            Phase::Open(ports) => Ok(ports),
            Phase::Dormant(_) => Err(Error::Closed(BELONGS_TO_PARENT)),
            Phase::Closed(reason) => Err(Error::Closed(reason)),
        }
    }
}

impl Shared {
    fn poller<'a>(&'a self, state: &'a State) -> &'a Poller {
        state.reactor.as_ref().map_or(&self.inbox.0.poller, |reactor| &reactor.poller)
    }

    /// Has the sockets watched by whoever drives the node.
    pub fn watch(&self, state: &State, ports: &Ports) -> Result<()> {
        if state.reactor.is_none() {
            self.inbox.0.stop_borrowing();
        }
        let mut added = ports.sockets().map(|socket| self.poller(state).add(socket, self.id.0));
        added.try_for_each(|result| result.map_err(Error::system("watch the socket")))
    }

    pub fn open(&self, state: &mut State, ports: Ports) -> Result<()> {
        self.watch(state, &ports)?;
        self.set_ports(state, ports);
        self.change(state, |_| Ok(()))
    }

    /// Moves to sockets that are already watched.
    pub fn set_ports(&self, state: &mut State, ports: Ports) {
        self.set_phase(state, Phase::Open(ports));
    }

    fn set_phase(&self, state: &mut State, phase: Phase) {
        self.end_loan(state);
        self.is_dormant.store(false, Ordering::Relaxed);
        if let Phase::Open(old) = std::mem::replace(&mut state.phase, phase) {
            old.sockets().for_each(|socket| self.poller(state).remove(socket));
        }
    }

    /// Sends what is queued and frees the port.
    pub fn close(&self, state: &mut State, reason: &'static str) {
        // Only the process that runs the node ends it for the others that have a copy.
        if let (Phase::Open(_), Some(has_ended)) = (&state.phase, &state.has_ended) {
            has_ended.set();
        }
        state.send();
        self.set_phase(state, Phase::Closed(reason));
        if let Some(reactor) = state.reactor.take() {
            reactor.remove(self.id, state.deadline);
        }
        (state.deadline, state.is_corked) = (Time::NEVER, false);
        state.machine.io.events.requests.close(reason);
        state.machine.groups.suspend();
        state.records.close(|_| true);
        state.waiters.wake_all();
    }
}
