//! The handles that Rust programs hold. Each method is one command or query to the driver.

mod calls;
mod channel;
mod election;
mod guard;
mod inbox;
mod interrupter;
mod lock;
mod lock_admin;
mod map;
mod node;
mod reader;
mod ring;
mod router;
mod service;
mod storage;

pub use channel::{Channel, Subscription};
pub use election::Election;
pub use guard::LockGuard;
pub use inbox::Inbox;
pub use interrupter::Interrupter;
pub(crate) use lock::NamedLock;
pub use lock::{Grant, PendingLock};
pub use map::{Map, Watch};
pub use node::Node;
pub use ring::{Ring, Started};
pub use router::Router;
pub use service::NamedService;
