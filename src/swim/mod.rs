//! SWIM membership: who is in the cluster, in what state, with what payload.
//!
//! Records, statuses and incarnations are Tarantool's; `docs/membership.md` shows how they travel.
//! A `View` is the table and the packets built from it. `Members` adds what follows each change to
//! the table. Each mechanism owns its state and is handed one of the two, and [`Swim`] runs them.

mod anti_entropy;
mod client_message;
mod dissemination;
mod dual_stack;
mod evidence;
mod host_scan;
mod identity;
mod machine;
mod members;
mod merge;
mod message;
mod payload_fetch;
mod ping_queue;
mod port_unreachable;
mod probe;
#[cfg(feature = "cli")]
mod program;
mod receive;
mod replica;
mod schedule;
mod seeds;
mod stock_sync;
mod suspicion;
mod table;
mod table_server;
mod timing;
mod tombstones;
mod verification;
mod view;

pub(crate) use machine::Swim;
use members::{Members, Spread};
pub(crate) use message::MESSAGE_RESERVE;
use message::Message;
pub(crate) use table::{Entry, Table};
use timing::Periods;
pub(crate) use timing::Timing;
use view::{Piggyback, View};
