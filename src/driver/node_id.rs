//! The number by which pollers and events name a node.

use std::sync::atomic::{AtomicU64, Ordering};

/// Tells the nodes of a process apart. No number is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

impl NodeId {
    /// Ids start at 1, which leaves the token 0 for a poller's own timer or waker.
    pub(super) fn next() -> NodeId {
        static LAST: AtomicU64 = AtomicU64::new(0);
        NodeId(LAST.fetch_add(1, Ordering::Relaxed) + 1)
    }
}
