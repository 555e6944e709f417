//! A cluster of [`Machine`](crate::node::Machine)s on a simulated network, with a simulated clock
//! and disk for each. One seed decides a whole run.
//!
//! ```
//! use std::time::Duration;
//! use swimring::{Config, sim::Cluster};
//!
//! let mut cluster = Cluster::converged(5, 7, Config::new());
//! cluster.crash(4);
//! let took = cluster.run_until(Duration::from_secs(10), Cluster::is_converged);
//! assert!(took <= Duration::from_millis(2100));
//! ```
//!
//! A run panics as soon as a group of voters has two leaders, or a leader whose term is not new.

#[cfg(test)]
mod chaos;
mod checker;
mod clock;
mod cluster;
mod disk;
mod faults;
#[cfg(test)]
mod group;
mod host;
mod ipv6;
mod network;
mod random;
mod seeds;
#[cfg(test)]
mod tests;
mod verbs;

pub use clock::Clock;
pub use cluster::Cluster;
pub use disk::Disk;
pub use faults::Fault;
pub use network::{Bandwidth, Datagram, Network, Tally};
pub use seeds::seeds;
#[cfg(test)]
pub(crate) use {
    chaos::Chaos,
    group::{ELECTION, LEASE, election_message, index_of, uuid_of},
    seeds::{assert_rule_is_needed, print_replay_if_failing},
};
