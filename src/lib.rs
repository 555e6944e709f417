//! Cluster membership over one UDP port, compatible with Tarantool's `swim` module.
#![allow(dead_code, unused_imports)]

mod address;
mod config;
mod crypto;
mod election;
mod error;
mod event;
mod io;
mod journal;
pub mod limits;
mod member;
pub mod node;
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
pub use config::{Config, GcMode};
pub use crypto::{Algo, Codec, Keyring, Mode};
pub use election::{Algorithm, ElectionOptions, Voters};
pub use error::{Error, Result};
pub use event::{Event, LogLevel, Notice};
pub use member::{Changes, Incarnation, Kind, Member, MemberStats, Payload, Status};
pub use ring::{Epoch, Jump, RingView};
pub use stats::{Stat, Stats};
pub use time::Time;
pub use uuid::Uuid;
