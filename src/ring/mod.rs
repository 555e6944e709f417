//! Token rings: a lock with fencing numbers, tickets without gaps, and cargo.
//!
//! As in Totem, a ring has a view and one token, and only the token's holder issues numbers. Unlike
//! Totem's, the token moves only on request, and the election's leader decides the views. A node
//! runs a [`member`] per ring, all under one session. The leader also runs a [`coordinator`], with
//! a [`view_manager`] per ring. Both forget a ring that nobody is in.
//!
//! - A token is never in two places ([`token_passing`]).
//! - A new token is created only when the old one is dead ([`view_change`]).
//! - Numbers stay below ceilings that a majority has saved ([`held_token`], [`store`]).

mod admission;
mod commands;
mod context;
mod coordinator;
mod directory;
mod held_token;
mod inspection;
mod member;
mod members;
mod message;
mod named_locks;
pub(crate) mod packet;
mod queries;
mod record;
mod rings;
mod store;
#[cfg(test)]
mod tests;
mod token_passing;
mod types;
mod view_change;
mod view_manager;
mod waiters;

pub use commands::RingView;
pub(crate) use context::Outcome;
pub(crate) use coordinator::Usage;
pub(crate) use member::LeaveMode;
#[cfg(test)]
pub(crate) use message::Message;
pub(crate) use message::Query;
pub(crate) use rings::Rings;
pub(crate) use waiters::Request;
