//! Lends a node's socket to its host during a run of calls.
//!
//! Passing each datagram from the background thread to the host costs more than the datagram's
//! trip. So while the host keeps waiting for calls or replies, it reads the socket itself and the
//! background thread only looks in once a term. A host that turns away delays a packet by one term.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Shared, State};
use super::inbox::{descriptors, ring, silence};
use super::poller::{Poller, Readiness};
use crate::Time;

const TERM: Duration = Duration::from_millis(1);

pub(super) struct Loan {
    pub until: Time,
    is_wanted: bool,
    /// Made for the first thread that waits outside the inbox.
    lookout: Option<Arc<Lookout>>,
}

/// Where one waiting thread watches the socket, and can still be woken.
pub(super) struct Lookout {
    poller: Poller,
    bell: OwnedFd,
}

impl Lookout {
    pub fn wake(&self) {
        ring(&self.bell);
    }

    pub fn wait(&self, deadline: Time) -> Readiness {
        match self.poller.next(deadline) {
            Some((0, _)) => {
                silence(&self.bell);
                Readiness::Nothing
            }
            ready => ready.map_or(Readiness::Nothing, |(_, readiness)| readiness),
        }
    }
}

impl Shared {
    /// Notes that the host waits for this node's calls or replies. Twice in a term starts a loan.
    pub fn want_socket(&self, state: &mut State) {
        let now = state.machine.io.now;
        let is_eager = now < std::mem::replace(&mut state.wanted_at, now) + TERM;
        if let Some(loan) = &mut state.loan {
            loan.is_wanted = true;
        } else if is_eager
            && let (Some(reactor), Ok(ports)) = (&state.reactor, state.ports())
            && self.inbox.0.borrow(self, &ports.main)
        {
            reactor.poller.set_muted(&ports.main, self.id.0, true);
            state.loan = Some(Loan { until: now + TERM, is_wanted: false, lookout: None });
            self.reschedule(state);
        }
    }

    /// Renews or ends a loan whose term is over.
    pub fn review_loan(&self, state: &mut State) {
        let now = state.machine.io.now;
        let Some(loan) = state.loan.as_mut().filter(|loan| loan.until <= now) else { return };
        loan.until = now + TERM;
        if !std::mem::take(&mut loan.is_wanted) || !self.inbox.0.can_borrow() {
            self.end_loan(state);
        }
    }

    pub fn end_loan(&self, state: &mut State) {
        if let (Some(_), Some(reactor), Ok(ports)) =
            (state.loan.take(), &state.reactor, state.ports())
        {
            reactor.poller.set_muted(&ports.main, self.id.0, false);
            self.inbox.0.give_back(self.id, &ports.main);
            state.waiters.recall_watcher();
        }
    }

    /// `None` without a loan, or without descriptors to spare; the socket is then read once a term.
    pub fn lookout(&self, state: &mut State) -> Option<Arc<Lookout>> {
        if state.loan.as_ref()?.lookout.is_none() {
            let socket = &state.ports().ok()?.main;
            let made = descriptors(false).and_then(|(poller, bell)| {
                poller.add(socket, self.id.0)?;
                io::Result::Ok(Arc::new(Lookout { poller, bell }))
            });
            state.loan.as_mut()?.lookout = made.ok();
        }
        state.loan.as_ref()?.lookout.clone()
    }
}
