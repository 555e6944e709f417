//! Leader election: at most one leader at a time, and terms that never repeat.
//!
//! This is Raft's election with real-time leases. It has pre-vote, the up-to-date check, match and
//! commit indexes, single-server changes and leadership transfer. In place of a log, the voters
//! replicate one small record, which holds a map for the layers above.
//!
//! - [`nomination`] decides who campaigns and when, by the bully or the ring algorithm.
//! - [`consensus`] gets that voter a term and a lease. All safety rests on it, [`voter`] and
//!   [`leader_state`].
//! - [`identity`] keeps two groups of one name apart.

mod conf_change;
mod consensus;
mod group_id;
mod identity;
mod leader_hint;
mod leader_state;
mod machine;
mod majority;
mod map;
mod message;
mod nomination;
mod options;
mod record;
mod recovery;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod timers;
mod transfer;
mod voteless;
mod voter;
mod voter_set;

pub(crate) use group_id::GroupId;
pub(crate) use machine::Election;
pub(crate) use message::{Leadership, Message, To};
pub use options::{Algorithm, ElectionOptions, Voters};
pub(crate) use options::{check_name, check_voters, record_path};
pub(crate) use record::{Record, RecordOwner};
pub(crate) use step::{Context, Failure, Output};
pub(crate) use timers::with_drift;
pub(crate) use voter_set::ConfChange;
