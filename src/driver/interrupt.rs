//! Ends a node's waits from a signal handler, which can take no lock.
//!
//! The handler only sets a flag and writes to an eventfd. Whoever drives the node watches that
//! beside the socket, and wakes the waiting threads at its next step.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::event::{EventfdFlags, eventfd};

pub(crate) struct Interrupt {
    is_set: AtomicBool,
    /// Never less than the count in `waker`, so a step reads that only when it may be readable.
    unread: AtomicU64,
    pub(super) waker: OwnedFd,
}

impl Interrupt {
    pub(super) fn new() -> io::Result<Interrupt> {
        let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Interrupt { is_set: false.into(), unread: 0.into(), waker })
    }

    /// Async-signal-safe. The write cannot fail, so `errno` stays as it is.
    pub fn set(&self) {
        self.is_set.store(true, SeqCst);
        self.unread.fetch_add(1, SeqCst);
        _ = rustix::io::write(&self.waker, &1u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        self.is_set.store(false, SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.is_set.load(SeqCst)
    }

    /// Whether it has been set since the last call.
    pub(super) fn take_news(&self) -> bool {
        let mut count = [0; 8];
        let is_new =
            self.unread.load(SeqCst) > 0 && rustix::io::read(&self.waker, &mut count).is_ok();
        if is_new {
            self.unread.fetch_sub(u64::from_ne_bytes(count), SeqCst);
        }
        is_new
    }
}
