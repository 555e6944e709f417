//! Which handlers the host has, and how many unanswered calls each holds.
//!
//! Every handler has limits of its own, so a slow one takes no room from the others.

use crate::limits::{
    MAX_SERVICES, MAX_UNANSWERED_BYTES, MAX_UNANSWERED_CALLS, MAX_UNANSWERED_SERVICE_BYTES,
    MAX_UNANSWERED_SERVICE_CALLS,
};
use crate::{Error, Result, Service};

/// The handlers of `Service::Member` and `Service::Router`, which come first and always exist.
const UNNAMED: usize = 2;

/// Stays valid for as long as its handler holds a call.
#[derive(Clone, Copy)]
pub(super) struct HandlerIndex(usize);

#[derive(Clone, Default)]
struct Handler {
    name: String,
    is_serving: bool,
    calls: usize,
    bytes: usize,
}

pub(super) struct Handlers(Vec<Handler>);

impl Default for Handlers {
    fn default() -> Handlers {
        Handlers(vec![Handler::default(); UNNAMED])
    }
}

impl Handlers {
    /// The handler that serves such calls now. `name` counts only for [`Service::Named`].
    pub fn find(&self, service: Service, name: &str) -> Option<HandlerIndex> {
        self.index(service, name).filter(|&index| self.0[index].is_serving).map(HandlerIndex)
    }

    /// Does nothing for a name that was never added.
    pub fn set_serving(&mut self, service: Service, name: &str, on: bool) {
        if let Some(index) = self.index(service, name) {
            self.0[index].is_serving = on;
        }
    }

    /// Starts to serve a name. Calls that its last handler has yet to answer count against it.
    pub fn add(&mut self, name: &str) -> Result<()> {
        if self.find(Service::Named, name).is_some() {
            return Err(Error::invalid(format!("the service {name:?} already has a handler")));
        }
        let is_unused = |&index: &usize| !self.0[index].is_serving && self.0[index].calls == 0;
        let reused =
            self.index(Service::Named, name).or_else(|| (UNNAMED..self.0.len()).find(is_unused));
        let index = reused.unwrap_or(self.0.len());
        if index == UNNAMED + MAX_SERVICES {
            return Err(Error::Full { what: "the table of services", limit: MAX_SERVICES });
        }
        if reused.is_none() {
            self.0.push(Handler::default());
        }
        (self.0[index].name, self.0[index].is_serving) = (name.to_owned(), true);
        Ok(())
    }

    /// Counts a call of `size` bytes against a handler, or returns false if that has no room.
    pub fn admit(&mut self, HandlerIndex(index): HandlerIndex, size: usize) -> bool {
        let (max_calls, max_bytes) = match index {
            ..UNNAMED => (MAX_UNANSWERED_CALLS, MAX_UNANSWERED_BYTES),
            _ => (MAX_UNANSWERED_SERVICE_CALLS, MAX_UNANSWERED_SERVICE_BYTES),
        };
        let handler = &mut self.0[index];
        let has_room = handler.calls < max_calls && handler.bytes + size <= max_bytes;
        if has_room {
            handler.calls += 1;
            handler.bytes += size;
        }
        has_room
    }

    /// Undoes [`Handlers::admit`].
    pub fn release(&mut self, HandlerIndex(index): HandlerIndex, size: usize) {
        self.0[index].calls -= 1;
        self.0[index].bytes -= size;
    }

    fn index(&self, service: Service, name: &str) -> Option<usize> {
        match service {
            Service::Member => Some(0),
            Service::Router => Some(1),
            Service::Named => (UNNAMED..self.0.len()).find(|&index| self.0[index].name == name),
        }
    }
}
