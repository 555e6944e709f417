//! How a host names a channel.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::text::{check_size, check_text, shared};
use crate::limits::{MAX_CHANNEL_NAME, MAX_KEEP};

/// A channel's name, and how many bytes of messages its voters should keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelSpec {
    #[serde(deserialize_with = "shared")]
    pub(super) name: Arc<str>,
    pub(super) keep: Option<usize>,
}

impl ChannelSpec {
    /// See [`Election::channel`](crate::Election::channel).
    pub fn new(name: &str, keep: Option<usize>) -> Result<ChannelSpec> {
        let spec = ChannelSpec { name: name.into(), keep };
        spec.check().and(Ok(spec))
    }

    /// The channel's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_text("a channel's name", &self.name, 1..=MAX_CHANNEL_NAME)?;
        check_size("a channel's keep", self.keep.unwrap_or(0), MAX_KEEP)
    }
}
