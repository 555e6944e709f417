//! The messages with which a client copies a member's table. `docs/wire.md` specifies the encoding.
//!
//! A table numbers its changes. A client asks for the entries that changed after the last revision
//! that it has, so a table at rest costs one small exchange for each poll, whatever its size.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use uuid::Uuid;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ClientMessage {
    /// The client's clock, which the pong echoes.
    #[serde(rename = "i")]
    Ping(u64),
    #[serde(rename = "o")]
    Pong { echo: u64, is_alone: bool },
    /// With an election's name, it asks only for the members that are needed to use that election.
    #[serde(rename = "p")]
    Poll { after: u64, election: Option<String> },
    /// The records are all that last changed after one revision, up to another. Bit `i` says that
    /// record `i` is about a native member.
    #[serde(rename = "g")]
    Page { after: u64, up_to: u64, natives: u32 },
    /// The answer's pages reached `after`. If no more follow, it gives the table's revision, and the
    /// sum of its UUIDs' hashes, by which the client notices that a member was dropped.
    #[serde(rename = "e")]
    End { after: u64, table: Option<(u64, u64)> },
    /// The member leaves the cluster.
    #[serde(rename = "q")]
    Quit,
    /// Asks where another client's packets come from, to tell an operator who holds a lock.
    #[serde(rename = "l")]
    Locate(Uuid),
    #[serde(rename = "s")]
    Source(Uuid, Option<ByteBuf>),
}
