//! A group's channels and maps on one member. It joins proposals, the readers of channels and the
//! maps' queries, and on the leader applies every member's operations.

mod commands;
mod leader;
mod machine;
mod message;
mod operation;
mod replies;
mod subscribers;
#[cfg(test)]
mod tests;

pub(crate) use machine::{Data, Sessions};
pub(crate) use message::Message;
pub(crate) use operation::unreadable;
