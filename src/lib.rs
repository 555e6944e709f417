//! Cluster membership over one UDP port, compatible with Tarantool's `swim` module.

mod address;
mod calls;
mod config;
mod crypto;
mod election;
mod error;
mod event;
mod ffi;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod io;
mod journal;
pub mod limits;
mod link;
mod member;
mod net;
pub mod node;
mod pastry;
mod request;
mod ring;
mod safety;
pub mod sim;
mod stats;
mod swim;
mod time;
mod transport;
mod uuid_map;
pub mod wire;

pub use address::{Endpoint, parse_uri};
pub use calls::{Call, CallId, Service};
pub use config::{Config, GcMode};
pub use crypto::{Algo, Codec, Keyring, Mode};
pub use election::{Algorithm, ElectionOptions, Voters};
pub use error::{Error, Result};
pub use event::{Event, LogLevel, Notice};
pub use member::{Changes, Incarnation, Kind, Member, MemberStats, Payload, Status};
pub use net::{Driver, Election, Inbox, LockGuard, Node, NodeId, Ring, Router, Started};
pub use node::{ElectionStatus, Leader, RingEvent, RingId};
pub use pastry::{Id, IdRange, Moves, Owner, Ownership};
pub use request::{Answer, RequestId};
pub use ring::{Epoch, Jump, RingView};
pub use stats::{Stat, Stats};
pub use time::Time;
pub use uuid::Uuid;
