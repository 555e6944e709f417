//! Channels: named streams of messages that every subscriber reads in the same order.
//!
//! The leader's [`Writer`] gives each message its position, and stores the messages of one batch as
//! one *segment* in the log's tables. So a channel is replicated, saved and snapshotted like all else.
//!
//! Readers pull, and each page says which positions it holds. So nothing that the network does can
//! repeat or reorder a message, and a reader that stops costs nobody any memory. A voter reads its
//! own copy. Any other member follows the end of the channel through a tree of subscribers, and
//! fetches what is older from a voter.

mod children;
mod deletion;
mod delivery;
mod feed;
mod fetch;
mod page;
mod readers;
mod record;
mod segment;
mod spec;
mod subscription;
mod upload;
mod writer;

pub(crate) use deletion::Deletions;
pub use delivery::{Delivery, Message, Messages};
pub(crate) use fetch::{Fetch, FetchId, FetchMessage, Fetched};
pub(crate) use readers::Readers;
pub(crate) use record::{ChannelId, count_and_bytes, end_of};
pub use spec::ChannelSpec;
pub(crate) use subscription::Start;
pub(crate) use upload::{Chunk, ChunkOutcome, Uploads};
pub(crate) use writer::{Opened, Uploading, Writer};
