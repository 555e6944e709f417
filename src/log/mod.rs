//! The log that a group's voters replicate, the state that it builds, and its file.
//!
//! The state is a few tables of named values, and an entry sets or deletes some. Applying an entry
//! twice changes nothing, so a snapshot can be taken piece by piece while the log goes on: replaying
//! the entries from its start repairs whatever changed meanwhile. Nothing ever copies the whole state
//! at once.

mod entry;
mod file;
mod format_1;
mod group_id;
mod memory;
mod save;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod voter_set;
mod writer;

pub(crate) use entry::{Base, Command, Entry, HardState, LogId, MAX_TERM, Table, Write};
pub(crate) use file::{Owner, Stored};
#[cfg(test)]
pub(crate) use format_1::encode as encode_format_1;
pub(crate) use group_id::{Binding, GroupId};
pub(crate) use memory::{Log, Sizes};
pub(crate) use save::Save;
pub(crate) use state::{Key, State, take_about};
pub(crate) use transaction::OpenTransaction;
pub(crate) use voter_set::{DiskId, VoterSet, list};
pub(crate) use writer::{DRAFT_EXTENSION, Writer, file_name, recover};
