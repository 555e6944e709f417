//! Membership, a leader, locks, tickets and key routing for a group of processes, over one UDP port
//! and with no coordination server. A cluster may include nodes of Tarantool's `swim` module.
//!
//! | Start with | For |
//! | --- | --- |
//! | [`Node`], made from a [`Config`] | The member table, payloads and calls |
//! | [`Inbox`] | Its [`Event`]s, which you poll for: nothing calls you back |
//! | [`NamedService`] | Calls by name, so that modules can share a node |
//! | [`Election`] | One leader at a time, chosen by a majority of voters, and locks by name |
//! | [`Ring`] | A fenced lock and numbers that never repeat |
//! | [`Channel`] | Messages that every subscriber reads in one order |
//! | [`Map`] | Small durable settings, with versions and watches |
//! | [`Router`] | The owner of each key, and calls to it |
//! | [`node::Machine`], [`sim`] | The same protocol with no sockets or clock, and a seeded network for it |
//!
//! ```
//! use std::time::Duration;
//! use swimring::{Config, ElectionOptions, Node, Uuid, Voters};
//!
//! let (patience, state_dir) = (Duration::from_secs(30), tempfile::tempdir()?);
//! let config = Config::new().uri("127.0.0.1:0".parse()?);
//! let first = Node::new(&config.clone().uuid(Uuid::new_v4()))?;
//! let second = Node::new(&config.uuid(Uuid::new_v4()).seeds([first.me().addr.into()]))?;
//! second.wait_joined(patience)?;
//!
//! // One voter is enough to show it. Three survive the loss of one.
//! let mut options = ElectionOptions::new(Voters::List(vec![first.me().uuid]));
//! let follower = second.election(&options)?;
//! options.state_dir = Some(state_dir.path().into());
//! let voter = first.election(&options)?;
//!
//! let (here, there) = (voter.ring("jobs")?, follower.ring("jobs")?);
//! assert_eq!([here.ticket(1, patience)?, there.ticket(1, patience)?], [0, 1]);
//! let guard = there.lock(patience)?;
//! assert!(guard.is_held());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The manual is in the repository's `docs` directory; `guarantees.md` there says what holds when.

mod api;
mod base;
mod calls;
mod channel;
mod crypto;
mod data;
mod driver;
mod election;
mod ffi;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod link;
mod log;
mod map;
pub mod node;
mod pastry;
mod proposal;
mod ring;
mod session;
pub mod sim;
mod swim;
mod transport;
pub mod wire;

pub use api::{
    Channel, Election, Grant, Inbox, Interrupter, LockGuard, Map, NamedService, Node, PendingLock,
    Ring, Router, Started, Subscription, Watch,
};
pub use base::address::{Endpoint, parse_uri};
pub use base::call::{Call, CallId, KEYS_SERVICE, Service};
pub use base::data::{MapEntry, StorageInfo, StorageKind, SubscriptionId};
pub use base::disk::DiskOp;
pub use base::error::{Error, Result};
pub use base::event::{Event, LogLevel, Notice};
pub use base::limits;
pub use base::member::{
    Changes, Incarnation, Kind, Leader, Member, MemberStats, Owner, Payload, Status,
};
pub use base::name::uuid_of;
pub use base::request::{Answer, Reply, RequestId};
pub use base::ring::{Epoch, Jump, LockInfo, LockState, RingEvent, RingId, RingInfo};
pub use base::stats::{Stat, Stats};
pub use base::time::Time;
pub use channel::{ChannelSpec, Delivery, Message, Messages};
pub use crypto::{Algo, Codec, Keyring, Mode};
pub use driver::node::Driver;
pub use driver::node_id::NodeId;
#[doc(hidden)]
pub use election::Vacancy;
pub use election::{Algorithm, ElectionOptions, Voters};
pub use map::{PutOptions, Update};
pub use node::ElectionStatus;
pub use node::config::{Config, GcMode};
pub use pastry::{Id, IdRange, Moves, Ownership};
pub use ring::RingView;
pub use uuid::Uuid;
