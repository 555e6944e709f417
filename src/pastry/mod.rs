//! Key routing: which member owns a key, and how to reach it.
//!
//! A key belongs to the member with the numerically closest [`Id`]. By default every member knows
//! every other, and [`Ownership`] answers at once. In an [`overlay`] each node knows about a
//! hundred others, and a lookup takes a few hops.

mod id;
pub(crate) mod overlay;
mod ownership;

pub use id::{Id, IdRange, Moves};
pub use ownership::{Owner, Ownership};
