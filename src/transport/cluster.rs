//! Keeps clusters of different names apart, even through members that have no name.
//!
//! An unnamed member adopts the first name that it meets, before it merges anything from that
//! packet. From then on it sends and checks the name as if it were its own, so the name spreads
//! along a chain of unnamed members, and the chain breaks where two names meet.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use xxhash_rust::xxh3::xxh3_64;

use crate::limits::MAX_SEEDS;

/// Names are held as the hashes that travel in the trailer.
#[derive(Default)]
pub(crate) struct ClusterName {
    configured: Option<u64>,
    adopted: Option<u64>,
    /// Whether packets without a name are refused too, those of stock members included.
    pub is_required: bool,
    /// The first [`MAX_SEEDS`] senders that were refused for having no name.
    pub unnamed_senders: BTreeSet<SocketAddr>,
}

impl ClusterName {
    pub fn get(&self) -> Option<u64> {
        self.configured.or(self.adopted)
    }

    /// An empty name is no name. Setting that again, as a reload does, keeps an adopted one.
    pub fn set(&mut self, name: &str) {
        self.configured = (!name.is_empty()).then(|| xxh3_64(name.as_bytes()));
        self.adopted = self.adopted.filter(|_| name.is_empty());
    }

    pub fn adopt(&mut self, name: u64) {
        self.adopted = Some(name);
    }

    /// Whether to take a packet that bears the name `theirs`.
    pub fn admit(&mut self, sender: SocketAddr, theirs: Option<u64>) -> bool {
        let Some(ours) = self.get() else { return true };
        if theirs.is_none() && self.is_required && self.unnamed_senders.len() < MAX_SEEDS {
            self.unnamed_senders.insert(sender);
        }
        theirs.map_or(!self.is_required, |theirs| theirs == ours)
    }
}
