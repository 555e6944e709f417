//! Runs a [`Machine`](crate::node::Machine) in the real world: sockets, threads, clock and disk.
//!
//! From the top down: a `Handle` is what the API holds; `fork`, `takeover` and `process` manage the
//! nodes of a process; a `NodeDriver` runs one machine; and each other file is one mechanism that
//! knows nothing of those.
//!
//! Locks are taken in this order only: the process's, one node's state, then the reactor's
//! schedule or an inbox's queue. No lock is held while the host's code runs.

pub(crate) mod binding;
pub(crate) mod clock;
mod direct_read;
mod dormant;
pub(crate) mod fork;
pub(crate) mod handle;
pub(crate) mod interrupt;
mod lookup;
pub(crate) mod loopback;
pub(crate) mod node;
pub(crate) mod node_id;
pub(crate) mod poller;
pub(crate) mod process;
mod reactor;
pub(crate) mod ready_queue;
pub(crate) mod record_file;
mod record_writer;
mod records;
mod shared_flag;
mod socket;
mod spin;
mod state;
pub(crate) mod store;
mod takeover;
mod threads;
mod waiters;
