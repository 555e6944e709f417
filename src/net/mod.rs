//! The real driver: sockets, the clock, the background thread, and the handles that hosts hold.
//!
//! Locks are taken in this order only: the process's, one node's state, then the reactor's
//! schedule or an inbox's queue. No lock is held while the host's code runs.

mod calls;
mod clock;
mod delivery;
mod driver;
mod election;
mod fork;
mod guard;
mod inbox;
mod loan;
mod lookup;
mod loopback;
mod node;
mod phase;
mod poller;
mod ports;
mod process;
mod reactor;
mod records;
mod ring;
mod router;
mod shared_flag;
mod socket;
mod spin;
mod store;
mod takeover;
mod threads;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use driver::Driver;
pub use election::Election;
pub use guard::LockGuard;
pub use inbox::Inbox;
pub use node::{Node, NodeId};
pub use ring::{Ring, Started};
pub use router::Router;

/// A panic closes the node that it hit, so what a poisoned lock guards is still safe to read.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
