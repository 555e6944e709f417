//! Where a host waits for the events of its nodes.

use std::collections::VecDeque;
use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};

use super::driver::Shared;
use super::poller::{Poller, wait_readable};
use super::process::process;
use super::{NodeId, clock, lock};
use crate::{Error, Event, Result, Time};

/// One descriptor, and one stream of events, for any number of nodes. Clones share them.
///
/// The descriptor is readable while [`Inbox::poll`] has something to do. Wait for it in an event
/// loop, then poll with a zero timeout until there is no event.
#[derive(Clone)]
pub struct Inbox(pub(super) Arc<Mailbox>);

pub(super) struct Mailbox {
    /// Holds the bell, and the sockets of the nodes that the host drives.
    pub poller: Poller,
    pub bell: OwnedFd,
    pub queue: Mutex<Queue>,
    polled_at: AtomicU64,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The nodes that need the host. Each is here at most once.
    nodes: VecDeque<Weak<Shared>>,
    pub is_ringing: bool,
}

impl Inbox {
    /// An inbox with no nodes.
    pub fn new() -> Result<Inbox> {
        let (poller, bell) = descriptors(false).map_err(Error::system("create an inbox"))?;
        let mailbox =
            Mailbox { poller, bell, queue: Mutex::default(), polled_at: AtomicU64::new(0) };
        let mailbox = Arc::new(mailbox);
        process().add_inbox(&mailbox);
        Ok(Inbox(mailbox))
    }

    /// The next event of any of its nodes, waiting up to `timeout` for one.
    /// Each call shows the nodes that their host has not stalled.
    pub fn poll(&self, timeout: Duration) -> Option<(NodeId, Event)> {
        let mut now = clock::now();
        let deadline = now + timeout;
        loop {
            self.0.feed(now);
            while let Some(node) = self.0.next_node() {
                if let Some(found) =
                    node.upgrade().and_then(|node| Some((node.id, node.take_event()?)))
                {
                    return Some(found);
                }
            }
            if now >= deadline {
                return None;
            }
            wait_readable([self.0.bell.as_fd()], deadline);
            now = clock::now();
        }
    }
}

pub(super) fn descriptors(is_ringing: bool) -> std::io::Result<(Poller, OwnedFd)> {
    let bell = eventfd(is_ringing.into(), EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let poller = Poller::new()?;
    poller.add(&bell, 0)?;
    Ok((poller, bell))
}

impl Mailbox {
    pub fn feed(&self, now: Time) {
        self.polled_at.store(now.as_nanos(), Ordering::Relaxed);
    }

    pub fn polled_at(&self) -> Time {
        Time::from_nanos(self.polled_at.load(Ordering::Relaxed))
    }

    pub fn enqueue(&self, node: Weak<Shared>) {
        let mut queue = lock(&self.queue);
        queue.nodes.push_back(node);
        if !std::mem::replace(&mut queue.is_ringing, true) {
            _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// So that nodes that come and go unpolled leave nothing behind.
    pub fn remove(&self, node: &Weak<Shared>) {
        lock(&self.queue).nodes.retain(|other| !other.ptr_eq(node));
    }

    fn next_node(&self) -> Option<Weak<Shared>> {
        let mut queue = lock(&self.queue);
        if queue.nodes.is_empty() && std::mem::take(&mut queue.is_ringing) {
            _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        queue.nodes.pop_front()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.poller.0.as_fd()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.as_fd()).finish()
    }
}
