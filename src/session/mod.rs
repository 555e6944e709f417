//! Sessions: how long a member may act on what a leader gave it, and how long leaders wait for it.
//!
//! A member has two leases, which one message renews. The *short* lease never outlasts the leader's
//! own. The *long* one lasts a *grace* longer, so what rests on it outlives an election.
//!
//! - Each lease has a number, and a member that lets it expire goes on under a higher one. So a
//!   leader that has seen it expire knows that the member will never use the old number again,
//!   whatever is still in the network.
//! - Nothing is saved for a renewal. The grace is fixed for as long as the long lease lasts, and is
//!   saved with whatever rests on it. A new leader waits out the earlier leaders, and then that.

mod lease;
mod table;
mod types;

pub(crate) use lease::Leases;
pub(crate) use table::SessionTable;
pub(crate) use types::{Grant, LeaseKind, ParticipantId, Renewal, Session, default_ttl};
