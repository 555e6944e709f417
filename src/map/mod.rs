//! Maps: small durable values by key, with versions, watches and keys that end with a session.
//!
//! All maps of a group share one table of the log, and one channel that carries each change. A
//! write's version is its position in that channel, so no version is ever used twice. The leader
//! answers reads under its lease. A watch lists the keys and then follows that channel.

mod ephemeral;
mod key;
mod query;
mod reads;
mod storage;
mod watch;
mod write;

pub(crate) use ephemeral::{Ephemerals, Owner};
pub(crate) use key::{check_name, full_key, full_prefix};
pub(crate) use query::{Query, Reply, answer, entry};
pub(crate) use reads::{ReadBatch, Reads, Replies};
pub(crate) use storage::{add_share, start_of};
pub use watch::Update;
pub(crate) use watch::Watch;
pub use write::PutOptions;
pub(crate) use write::{Refusal, Write};
