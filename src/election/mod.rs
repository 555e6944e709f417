//! Who leads a group, and how its log is replicated: at most one leader at a time, terms that never
//! repeat, and no committed entry ever lost.
//!
//! This is Raft, with pre-vote, single-server changes, leadership transfer and real-time leases.
//!
//! - [`nomination`] decides who campaigns and when, by the bully or the ring algorithm.
//! - [`consensus`] gets that voter a term and a lease. All safety rests on it and what it imports.
//! - [`progress`] and [`follower`] are the two sides of replication.
//! - [`identity`] keeps two groups of one name apart.

mod admin;
mod consensus;
mod follower;
mod identity;
mod leader_hint;
mod leader_state;
mod machine;
mod majority;
mod message;
mod nomination;
mod options;
mod progress;
mod replica;
mod status;
mod step;
mod storage;
mod tables;
#[cfg(test)]
mod tests;
mod timers;
mod voteless;
mod voter;

pub(crate) use machine::Election;
pub(crate) use message::{AdminRequest, Leadership, Message, To};
pub use options::{Algorithm, ElectionOptions, Voters};
pub(crate) use options::{check_name, check_voters, record_path};
pub use status::Vacancy;
pub(crate) use step::{Context, Failure, Output};
pub(crate) use timers::with_drift;

pub(crate) use crate::log::{GroupId, Table};
