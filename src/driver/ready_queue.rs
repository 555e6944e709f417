//! The inside of an inbox: the nodes that need their host, and one descriptor that says so.
//!
//! The waker is set whenever the queue holds a node. Events stay in their nodes until the host
//! takes them, so the queue is no longer than the number of nodes.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, Weak};
use std::time::Duration;

use foldhash::HashMap;

use super::clock;
use super::node_id::NodeId;
use super::poller::{Readiness, WakeablePoller, wait_readable};
use super::spin::SPIN;
use super::threads::lock;
use crate::Time;

pub(crate) struct ReadyQueue<N> {
    /// Also watches the sockets that the host reads: those of its own nodes, and direct reads.
    pub(super) epoll: WakeablePoller,
    pub(super) queue: Mutex<Queue<N>>,
    polled_at: AtomicU64,
    allows_direct_reads: AtomicBool,
}

pub(super) struct Queue<N> {
    /// Each node is here at most once.
    nodes: VecDeque<Weak<N>>,
    pub is_woken: bool,
    /// The nodes whose sockets a poll reads directly.
    pub direct: HashMap<NodeId, Weak<N>>,
    /// Whether the last poll had no timeout and took its event straight from a socket.
    has_read: bool,
}

impl<N> ReadyQueue<N> {
    pub fn new() -> io::Result<Self> {
        let (nodes, direct) = Default::default();
        Ok(ReadyQueue {
            epoll: WakeablePoller::new(false)?,
            queue: Mutex::new(Queue { nodes, is_woken: false, direct, has_read: false }),
            polled_at: AtomicU64::new(0),
            allows_direct_reads: true.into(),
        })
    }

    /// Waits until `take` gets something from a node. It is given a node that has left the queue,
    /// or one whose socket is to be read directly, with that socket's readiness.
    pub fn poll<T>(
        &self,
        timeout: Duration,
        mut take: impl FnMut(&N, Option<Readiness>) -> Option<T>,
    ) -> Option<T> {
        let mut now = clock::now();
        let deadline = now + timeout;
        loop {
            self.note_poll(now);
            while let Some(node) = self.next_node() {
                if let Some(found) = node.upgrade().and_then(|node| take(&node, None)) {
                    return Some(found);
                }
            }
            if !lock(&self.queue).direct.is_empty() {
                if let Some(found) = self.read_directly(deadline, timeout.is_zero(), &mut take) {
                    return Some(found);
                }
            } else if now < deadline {
                wait_readable([self.epoll.waker.as_fd()], deadline);
            }
            if now >= deadline {
                return None;
            }
            now = clock::now();
        }
    }

    /// Whether the caller should busy-poll instead of sleeping.
    pub fn is_expecting(&self) -> bool {
        !lock(&self.queue).direct.is_empty()
            && SPIN.with_borrow_mut(|spin| spin.should_continue(clock::now()))
    }

    pub fn note_poll(&self, now: Time) {
        self.polled_at.store(now.as_nanos(), Ordering::Relaxed);
    }

    pub fn polled_at(&self) -> Time {
        Time::from_nanos(self.polled_at.load(Ordering::Relaxed))
    }

    pub fn enqueue(&self, node: Weak<N>) {
        let mut queue = lock(&self.queue);
        queue.nodes.push_back(node);
        if !std::mem::replace(&mut queue.is_woken, true) {
            self.epoll.wake();
        }
    }

    /// So that nodes that come and go unpolled leave nothing behind.
    pub fn remove(&self, node: &Weak<N>) {
        lock(&self.queue).nodes.retain(|other| !other.ptr_eq(node));
    }

    /// For an inbox with a host-driven node, whose unread socket would keep waking a blocked poll.
    pub fn forbid_direct_reads(&self) {
        self.allows_direct_reads.store(false, Ordering::Relaxed);
    }

    pub fn allows_direct_reads(&self) -> bool {
        self.allows_direct_reads.load(Ordering::Relaxed)
    }

    /// Returns whether polls now read the socket.
    pub fn start_direct_read(&self, id: NodeId, node: &Weak<N>, socket: impl AsFd) -> bool {
        let is_started = self.allows_direct_reads() && self.epoll.poller.add(socket, id.0).is_ok();
        if is_started {
            lock(&self.queue).direct.insert(id, node.clone());
        }
        is_started
    }

    pub fn end_direct_read(&self, node: NodeId, socket: impl AsFd) {
        self.epoll.poller.remove(socket);
        lock(&self.queue).direct.remove(&node);
    }

    /// An event loop polls until there is no event, and those polls together make one system call:
    /// if more has arrived meanwhile, the descriptor is still readable.
    fn read_directly<T>(
        &self,
        deadline: Time,
        is_nonblocking: bool,
        take: impl FnOnce(&N, Option<Readiness>) -> Option<T>,
    ) -> Option<T> {
        let mut queue = lock(&self.queue);
        if is_nonblocking && std::mem::take(&mut queue.has_read) {
            return None;
        }
        let mut ready = queue.direct.keys().next().map(|id| (id.0, Readiness::Datagrams));
        if !is_nonblocking || queue.direct.len() > 1 {
            drop(queue);
            ready = self.epoll.poller.next(deadline);
            queue = lock(&self.queue);
        }
        let (token, readiness) = ready?;
        let node = queue.direct.get(&NodeId(token))?.upgrade()?;
        drop(queue);
        let found = take(&node, Some(readiness))?;
        lock(&self.queue).has_read = is_nonblocking;
        SPIN.with_borrow_mut(|spin| spin.end(clock::now()));
        Some(found)
    }

    fn next_node(&self) -> Option<Weak<N>> {
        let mut queue = lock(&self.queue);
        if queue.nodes.is_empty() && std::mem::take(&mut queue.is_woken) {
            self.epoll.reset();
        }
        queue.nodes.pop_front()
    }
}

impl<N> AsFd for ReadyQueue<N> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.poller.0.as_fd()
    }
}
