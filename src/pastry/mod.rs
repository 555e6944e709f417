//! Key routing: which member owns a key, and how to reach it.
//!
//! A key belongs to the member with the numerically closest [`Id`]. By default every member knows
//! every other, and [`Ownership`] answers at once. In an [`overlay`] each node knows about a
//! hundred others, and a lookup takes a few hops. The [`directory`] hides the difference from the
//! [`forwarder`], which takes calls to their owners.

mod claims;
mod directory;
mod forwarder;
mod id;
mod overlay;
mod ownership;
mod routing;

use crate::Owner;
pub(crate) use forwarder::Layers;
pub use id::{Id, IdRange, Moves};
pub use ownership::Ownership;
pub(crate) use routing::Routing;

use crate::wire::trailer::Layer;

/// Carries claims and overlay messages as datagrams, and calls as link messages.
pub(crate) const LAYER: Layer = Layer(6);

/// The answer to a lookup.
#[derive(Debug)]
struct Found {
    serial: u32,
    hops: u8,
    /// The owner, then the next closest. Empty if no member has points.
    owners: Vec<Owner>,
}
