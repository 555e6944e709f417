//! The datagrams that wait for the driver, in one buffer so that a batch costs no allocation.

use std::net::SocketAddr;
use std::ops::Range;

/// What stays allocated after a burst.
const KEPT_BYTES: usize = 128 * 1024;

/// Datagrams to send, in order. The driver empties it after each batch of inputs.
#[derive(Debug, Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    datagrams: Vec<(SocketAddr, Range<usize>)>,
}

/// One or more datagrams of `size` bytes, end to end.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub to: SocketAddr,
    pub bytes: &'a [u8],
    pub size: usize,
}

impl Outbox {
    /// Adds the datagram that `write` appends, and returns its size.
    pub(super) fn push(&mut self, to: SocketAddr, write: impl FnOnce(&mut Vec<u8>)) -> usize {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.datagrams.push((to, start..self.bytes.len()));
        self.bytes.len() - start
    }

    /// Takes back the last datagram.
    pub(super) fn pop(&mut self) {
        if let Some((_, range)) = self.datagrams.pop() {
            self.bytes.truncate(range.start);
        }
    }

    /// Each destination with its datagram.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SocketAddr, &[u8])> + Clone {
        self.datagrams.iter().map(|(to, range)| (*to, &self.bytes[range.clone()]))
    }

    /// The same datagrams, with neighbours of one size and destination joined, up to `most` of them.
    pub(crate) fn runs(&self, most: usize) -> impl Iterator<Item = Run<'_>> + Clone {
        let alike = self.datagrams.chunk_by(|a, b| a.0 == b.0 && a.1.len() == b.1.len());
        alike.flat_map(move |all| all.chunks(most)).map(|run| {
            let (to, first) = &run[0];
            let bytes = &self.bytes[first.start..][..first.len() * run.len()];
            Run { to: *to, bytes, size: first.len() }
        })
    }

    /// Whether there is nothing to send.
    pub fn is_empty(&self) -> bool {
        self.datagrams.is_empty()
    }

    /// Forgets the datagrams.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
        self.datagrams.clear();
    }
}
