//! Ends a node's waits from a signal handler or another thread.

use std::fmt;
use std::sync::Arc;

use super::Node;
use crate::Result;
use crate::driver::interrupt::Interrupt;

/// Ends the waits of one node. All of a node's interrupters are the same one, and they may outlive it.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Error, Node, Uuid};
///
/// let node = Node::new(&Config::new().uuid(Uuid::new_v4()).uri("127.0.0.1:0".parse().unwrap()))?;
/// let interrupter = node.interrupter()?;
/// std::thread::spawn(move || interrupter.interrupt());
/// assert!(matches!(node.wait_joined(Duration::MAX), Err(Error::WaitInterrupted)));
/// # Ok::<(), swimring::Error>(())
/// ```
#[derive(Clone)]
pub struct Interrupter(Arc<Interrupt>);

impl Node {
    /// What ends this node's waits.
    pub fn interrupter(&self) -> Result<Interrupter> {
        self.0.interrupt(&mut self.0.lock_for_command()).map(Interrupter)
    }
}

impl Interrupter {
    /// Ends every wait on the node with [`Error::WaitInterrupted`](crate::Error::WaitInterrupted),
    /// and each later one until [`Interrupter::clear`], so a signal just before a wait is not missed.
    /// The inbox gets a [`Notice::Interrupted`](crate::Notice::Interrupted). It is async-signal-safe.
    pub fn interrupt(&self) {
        self.0.set();
    }

    /// Lets calls wait again.
    pub fn clear(&self) {
        self.0.clear();
    }
}

impl fmt::Debug for Interrupter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Interrupter").field(&self.0.is_set()).finish()
    }
}
