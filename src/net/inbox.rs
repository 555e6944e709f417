//! Where a host waits for the events of its nodes.

use std::collections::VecDeque;
use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use foldhash::HashMap;
use rustix::event::{EventfdFlags, eventfd};

use super::driver::Shared;
use super::poller::{Poller, Readiness, wait_readable};
use super::process::process;
use super::spin::SPIN;
use super::{NodeId, clock, lock};
use crate::{Error, Event, Result, Time};

/// One descriptor, and one stream of events, for any number of nodes. Clones share them.
///
/// The descriptor is readable while [`Inbox::poll`] has something to do. Wait for it in an event
/// loop, then poll with a zero timeout until there is no event.
#[derive(Clone)]
pub struct Inbox(pub(super) Arc<Mailbox>);

pub(super) struct Mailbox {
    /// Holds the bell, and the sockets of the nodes that the host drives or has on loan.
    pub poller: Poller,
    pub bell: OwnedFd,
    pub queue: Mutex<Queue>,
    polled_at: AtomicU64,
    can_borrow: AtomicBool,
}

#[derive(Default)]
pub(super) struct Queue {
    /// The nodes that need the host. Each is here at most once.
    nodes: VecDeque<Weak<Shared>>,
    pub is_ringing: bool,
    /// The nodes whose sockets are on loan to this inbox.
    pub borrowed: HashMap<NodeId, Weak<Shared>>,
    /// Whether the last poll had no timeout and took its event straight from a socket.
    has_read: bool,
}

impl Inbox {
    /// An inbox with no nodes.
    pub fn new() -> Result<Inbox> {
        let (poller, bell) = descriptors(false).map_err(Error::system("create an inbox"))?;
        let mailbox = Mailbox {
            poller,
            bell,
            queue: Mutex::default(),
            polled_at: AtomicU64::new(0),
            can_borrow: true.into(),
        };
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
            if !lock(&self.0.queue).borrowed.is_empty() {
                if let Some(found) = self.0.read_borrowed(deadline, timeout.is_zero()) {
                    return Some(found);
                }
            } else if now < deadline {
                wait_readable([self.0.bell.as_fd()], deadline);
            }
            if now >= deadline {
                return None;
            }
            now = clock::now();
        }
    }

    /// After a poll that gave nothing: whether a call or a reply is likely to come sooner than a
    /// sleeping thread could be woken. An event loop then gains by polling again at its next turn.
    pub fn is_expecting(&self) -> bool {
        !lock(&self.0.queue).borrowed.is_empty()
            && SPIN.with_borrow_mut(|spin| spin.goes_on(clock::now()))
    }
}

pub(super) fn descriptors(is_ringing: bool) -> std::io::Result<(Poller, OwnedFd)> {
    let bell = eventfd(is_ringing.into(), EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    let poller = Poller::new()?;
    poller.add(&bell, 0)?;
    Ok((poller, bell))
}

pub(super) fn ring(bell: &OwnedFd) {
    _ = rustix::io::write(bell, &1u64.to_ne_bytes());
}

pub(super) fn silence(bell: &OwnedFd) {
    _ = rustix::io::read(bell, &mut [0; 8]);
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
            ring(&self.bell);
        }
    }

    /// So that nodes that come and go unpolled leave nothing behind.
    pub fn remove(&self, node: &Weak<Shared>) {
        lock(&self.queue).nodes.retain(|other| !other.ptr_eq(node));
    }

    /// For an inbox with a socket that the host reads itself, which would keep waking a poll.
    pub fn stop_borrowing(&self) {
        self.can_borrow.store(false, Ordering::Relaxed);
    }

    pub fn can_borrow(&self) -> bool {
        self.can_borrow.load(Ordering::Relaxed)
    }

    /// Returns whether polls now read the socket.
    pub fn borrow(&self, node: &Shared, socket: impl AsFd) -> bool {
        let is_borrowed = self.can_borrow() && self.poller.add(socket, node.id.0).is_ok();
        if is_borrowed {
            lock(&self.queue).borrowed.insert(node.id, node.this.clone());
        }
        is_borrowed
    }

    pub fn give_back(&self, node: NodeId, socket: impl AsFd) {
        self.poller.remove(socket);
        lock(&self.queue).borrowed.remove(&node);
    }

    /// An event loop polls until there is no event, and those polls together make one system call:
    /// if more has arrived meanwhile, the descriptor is still readable.
    fn read_borrowed(&self, deadline: Time, is_hurried: bool) -> Option<(NodeId, Event)> {
        let mut queue = lock(&self.queue);
        if is_hurried && std::mem::take(&mut queue.has_read) {
            return None;
        }
        let mut ready = queue.borrowed.keys().next().map(|id| (id.0, Readiness::Datagrams));
        if !is_hurried || queue.borrowed.len() > 1 {
            drop(queue);
            ready = self.poller.next(deadline);
            queue = lock(&self.queue);
        }
        let (token, readiness) = ready?;
        let node = queue.borrowed.get(&NodeId(token))?.upgrade()?;
        drop(queue);
        let event = node.read_event(readiness)?;
        lock(&self.queue).has_read = is_hurried;
        SPIN.with_borrow_mut(|spin| spin.end(clock::now()));
        Some((node.id, event))
    }

    fn next_node(&self) -> Option<Weak<Shared>> {
        let mut queue = lock(&self.queue);
        if queue.nodes.is_empty() && std::mem::take(&mut queue.is_ringing) {
            silence(&self.bell);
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
