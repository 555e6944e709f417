//! Which bytes of a message are accounted for: received, or acknowledged.

use std::ops::Range;

/// It allocates only for bytes that come out of order.
#[derive(Default)]
pub(super) struct Coverage {
    /// Every byte before this is covered.
    prefix: usize,
    /// The rest, in order. No two touch, and none touches the prefix.
    ranges: Vec<Range<usize>>,
}

impl Coverage {
    pub fn add(&mut self, bytes: &Range<usize>) {
        let first = self.ranges.partition_point(|range| range.end < bytes.start);
        let end = self.ranges.partition_point(|range| range.start <= bytes.end);
        let join =
            |all: Range<usize>, it: Range<usize>| all.start.min(it.start)..all.end.max(it.end);
        let joined = self.ranges.drain(first..end).fold(bytes.clone(), join);
        if joined.start <= self.prefix {
            self.prefix = self.prefix.max(joined.end);
        } else if !joined.is_empty() {
            self.ranges.insert(first, joined);
        }
    }

    /// An empty range is never contained, so that an empty message is sent again like any other.
    pub fn contains(&self, bytes: &Range<usize>) -> bool {
        let holds = |range: &Range<usize>| range.start <= bytes.start && bytes.end <= range.end;
        !bytes.is_empty() && (bytes.end <= self.prefix || self.ranges.iter().any(holds))
    }

    pub fn is_complete(&self, total: usize) -> bool {
        self.prefix == total
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_flag_for_each_byte(
            ends in proptest::collection::vec((0..=24usize, 0..6usize), 0..40),
        ) {
            let (mut coverage, mut flags) = (Coverage::default(), [false; 24]);
            for bytes in ends.into_iter().map(|(start, len)| start..(start + len).min(24)) {
                let is_covered = !bytes.is_empty() && !flags[bytes.clone()].contains(&false);
                prop_assert_eq!(coverage.contains(&bytes), is_covered);
                coverage.add(&bytes);
                flags[bytes].fill(true);
                prop_assert_eq!(coverage.is_complete(24), !flags.contains(&false));
            }
        }
    }
}
