//! What every layer shares: time, ids, limits, errors, events, deadlines and back-off.

pub(crate) mod address;
pub(crate) mod backoff;
pub(crate) mod bytes;
pub(crate) mod call;
pub(crate) mod data;
pub(crate) mod deadline_map;
pub(crate) mod disk;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod event_queue;
pub mod limits;
pub(crate) mod member;
pub(crate) mod name;
pub(crate) mod request;
pub(crate) mod ring;
pub(crate) mod safety;
pub(crate) mod serial_queue;
pub(crate) mod stats;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod uuid_map;
