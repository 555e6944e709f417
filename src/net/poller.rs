//! An epoll descriptor, level-triggered.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, poll};

use super::clock;
use crate::Time;

pub(super) struct Poller(pub OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Poller> {
        Ok(Poller(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: impl AsFd, token: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(token), EventFlags::IN)?)
    }

    /// Closing is not enough: a child between `vfork` and `exec` keeps the descriptor registered.
    pub fn remove(&self, fd: impl AsFd) {
        _ = epoll::delete(&self.0, fd);
    }

    /// Fills `events` up to its capacity.
    pub fn wait(&self, events: &mut Vec<Event>) {
        events.clear();
        // It fails only when a debugger or SIGCONT interrupts it, and the caller loops.
        _ = epoll::wait(&self.0, rustix::buffer::spare_capacity(events), None);
    }
}

/// Returns when a descriptor is readable, at `deadline`, or on a signal.
pub(super) fn wait_readable<'a>(fds: impl IntoIterator<Item = BorrowedFd<'a>>, deadline: Time) {
    let watch = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
    let mut fds: Vec<_> = fds.into_iter().map(watch).collect();
    _ = poll(&mut fds, Some(&clock::timespec(deadline - clock::now())));
}
