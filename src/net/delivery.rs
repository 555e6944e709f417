//! Hands a node's events to its inbox.

use super::driver::{Shared, State};
use super::poller::Readiness;
use crate::Event;
use crate::base::event_queue::Topic;

impl Shared {
    pub fn signal(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_queued, true) {
            self.inbox.0.enqueue(self.this.clone());
        }
    }

    /// For the inbox, which has taken this node off its queue.
    pub fn take_event(&self) -> Option<Event> {
        let mut state = self.enter();
        self.note_poll(&mut state);
        if state.machine.is_stalled() {
            self.fire_timers(&mut state);
        }
        self.release(&mut state);
        state.is_queued = false;
        self.next_event(&mut state)
    }

    /// For the inbox, which has found this node's socket ready.
    pub fn read_event(&self, readiness: Readiness) -> Option<Event> {
        let mut state = self.enter();
        // The host is here already, so the bell need not ring for the first event.
        let was_queued = std::mem::replace(&mut state.is_queued, true);
        self.read(&mut state, readiness);
        state.is_queued = was_queued;
        self.next_event(&mut state)
    }

    fn next_event(&self, state: &mut State) -> Option<Event> {
        if state.machine.io.events.len() == 0 {
            self.uncork(state);
        }
        let event = state.machine.poll_event();
        if let Some(Event::Call(_) | Event::Completed(_)) = event {
            self.want_socket(state);
        }
        if state.machine.io.events.len() > 0 || state.is_corked {
            self.signal(state);
        }
        event
    }

    /// Logs a line for a node that may not be running.
    pub fn report(&self, topic: Topic, line: std::fmt::Arguments) {
        let mut state = self.enter();
        state.machine.io.log(topic, line);
        self.signal(&mut state);
    }

    pub fn leave_inbox(&self) {
        self.inbox.0.remove(&self.this);
    }
}
