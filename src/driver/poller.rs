//! An epoll descriptor, level-triggered.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::clock;
use super::spin::SPIN;
use crate::Time;

/// What may be waiting in the sockets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Nothing,
    Datagrams,
    Errors,
}

impl From<&Event> for Readiness {
    fn from(event: &Event) -> Readiness {
        let has_errors = { event.flags }.contains(EventFlags::ERR);
        if has_errors { Readiness::Errors } else { Readiness::Datagrams }
    }
}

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

    /// A muted descriptor still reports its errors.
    pub fn set_muted(&self, fd: impl AsFd, token: u64, is_muted: bool) {
        let flags = if is_muted { EventFlags::empty() } else { EventFlags::IN };
        // It allocates nothing, so it cannot fail for a descriptor that was added.
        _ = epoll::modify(&self.0, fd, EventData::new_u64(token), flags);
    }

    /// One ready descriptor, round-robin. It busy-polls first, and may return before `deadline`.
    pub fn next(&self, deadline: Time) -> Option<(u64, Readiness)> {
        loop {
            let now = clock::now();
            if now >= deadline || !SPIN.with_borrow_mut(|spin| spin.should_continue(now)) {
                return self.next_within(deadline - now);
            }
            if let Some(ready) = self.next_within(Duration::ZERO) {
                SPIN.with_borrow_mut(|spin| spin.end(clock::now()));
                return Some(ready);
            }
        }
    }

    fn next_within(&self, timeout: Duration) -> Option<(u64, Readiness)> {
        // The call takes a 32-bit count of milliseconds.
        let timeout = clock::timespec(timeout.min(Duration::from_secs(3600)));
        let mut slot = [MaybeUninit::uninit()];
        let (events, _) = epoll::wait(&self.0, &mut slot, Some(&timeout)).ok()?;
        events.first().map(|event| (event.data.u64(), event.into()))
    }

    /// Fills `events` up to its capacity.
    pub fn wait(&self, events: &mut Vec<Event>) {
        events.clear();
        // It fails only when a debugger or SIGCONT interrupts it, and the caller loops.
        _ = epoll::wait(&self.0, rustix::buffer::spare_capacity(events), None);
    }
}

/// A poller that another thread can wake, through an eventfd.
pub(super) struct WakeablePoller {
    pub poller: Poller,
    pub waker: OwnedFd,
}

impl WakeablePoller {
    const WAKER: u64 = 0;

    pub fn new(is_woken: bool) -> io::Result<WakeablePoller> {
        let waker = eventfd(is_woken.into(), EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let poller = Poller::new()?;
        poller.add(&waker, Self::WAKER)?;
        Ok(WakeablePoller { poller, waker })
    }

    pub fn wake(&self) {
        _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }

    pub fn reset(&self) {
        _ = rustix::io::read(&self.waker, &mut [0; 8]);
    }

    /// Waits for any descriptor, or for a wake-up, which it consumes.
    pub fn wait(&self, deadline: Time) -> Readiness {
        let Some((token, readiness)) = self.poller.next(deadline) else {
            return Readiness::Nothing;
        };
        if token == Self::WAKER {
            self.reset();
            return Readiness::Nothing;
        }
        readiness
    }
}

/// Returns when a descriptor is readable, at `deadline`, or on a signal.
pub(super) fn wait_readable<'a>(fds: impl IntoIterator<Item = BorrowedFd<'a>>, deadline: Time) {
    let watch = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
    let mut fds: Vec<_> = fds.into_iter().map(watch).collect();
    _ = poll(&mut fds, Some(&clock::timespec(deadline - clock::now())));
}
