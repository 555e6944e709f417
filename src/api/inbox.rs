//! Where a host waits for the events of its nodes.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use crate::driver::node::NodeDriver;
use crate::driver::process::process;
use crate::driver::ready_queue::ReadyQueue;
use crate::driver::{fork, handle};
use crate::node::Machine;
use crate::{Error, Event, NodeId, Result};

/// One descriptor, and one stream of events, for any number of nodes. Clones share them.
///
/// The descriptor is readable while [`Inbox::poll`] has something to do. Wait for it in an event
/// loop, then poll with a zero timeout until there is no event.
#[derive(Clone)]
pub struct Inbox(pub(super) Arc<ReadyQueue<NodeDriver>>);

impl Inbox {
    /// An inbox with no nodes.
    pub fn new() -> Result<Inbox> {
        fork::install_handlers();
        let queue = Arc::new(ReadyQueue::new().map_err(Error::system("create an inbox"))?);
        process().add_inbox(&queue);
        Ok(Inbox(queue))
    }

    /// The next event of any of its nodes, waiting up to `timeout` for one.
    /// Each call shows the nodes that their host has not stalled.
    pub fn poll(&self, timeout: Duration) -> Option<(NodeId, Event)> {
        self.0.poll(timeout, handle::poll_event)
    }

    /// Gives `take` up to `most` events of one node, under that node's lock, and counts them.
    pub(crate) fn poll_many(
        &self,
        timeout: Duration,
        most: usize,
        mut take: impl FnMut(NodeId, &mut Machine, Event),
    ) -> usize {
        self.0
            .poll(timeout, |node, socket| handle::poll_events(node, socket, most, &mut take))
            .unwrap_or(0)
    }

    /// After a poll that gave nothing: whether a call or a reply is likely to come sooner than a
    /// sleeping thread could be woken. An event loop then gains by polling again at its next turn.
    pub fn is_expecting(&self) -> bool {
        self.0.is_expecting()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inbox").field(&self.as_fd()).finish()
    }
}
