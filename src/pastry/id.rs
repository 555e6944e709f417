//! The circle of 128-bit ids on which keys and members are placed.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

/// Pastry's b: ids are read as hexadecimal digits.
const DIGIT_BITS: u32 = 4;

/// A place on the circle. It prints as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub u128);

/// Consecutive ids. A stretch that crosses zero is given as two ranges.
pub type IdRange = RangeInclusive<Id>;

impl Id {
    /// The id of a key: XXH3-128 of its bytes, with seed 0. This never changes between releases.
    #[inline]
    pub fn of(key: &[u8]) -> Id {
        Id(xxh3_128(key))
    }

    /// The id of an overlay node.
    pub(crate) fn of_member(uuid: Uuid) -> Id {
        Id::of(uuid.as_bytes())
    }

    /// How far up the circle `other` lies.
    pub(crate) fn upward_to(self, other: Id) -> u128 {
        other.0.wrapping_sub(self.0)
    }

    pub(crate) fn distance(self, other: Id) -> u128 {
        self.upward_to(other).min(other.upward_to(self))
    }

    /// Orders the candidates for `key`: the closest first and, on a tie, the one below the key.
    pub(crate) fn rank_for(self, key: Id) -> (u128, u128) {
        (self.distance(key), self.upward_to(key))
    }

    /// How many leading digits the two have in common.
    pub(crate) fn shared_digits(self, other: Id) -> u8 {
        ((self.0 ^ other.0).leading_zeros() / DIGIT_BITS) as u8
    }

    /// The ids that belong to `self` when the next ones are `below` and `above`.
    pub(crate) fn cell(self, below: Id, above: Id) -> impl Iterator<Item = IdRange> {
        let first = Id(below.0.wrapping_add(below.upward_to(self) / 2).wrapping_add(1));
        let last = Id(self.0.wrapping_add(self.upward_to(above) / 2));
        let ranges = if below == self && above == self {
            [None, None]
        } else if first <= last {
            [Some(first..=last), None]
        } else {
            [Some(Id(0)..=last), Some(first..=Id(u128::MAX))]
        };
        ranges.into_iter().flatten()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

pub(crate) const WHOLE_CIRCLE: IdRange = Id(0)..=Id(u128::MAX);

/// How one member's share of the circle changed. Each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Moves {
    /// The ids that it owns now and did not before.
    pub gained: Vec<IdRange>,
    /// The ids that it owned before and does not now.
    pub lost: Vec<IdRange>,
}

impl Moves {
    /// Compares two shares, each a sorted list of disjoint ranges.
    pub fn between(old: &[IdRange], new: &[IdRange]) -> Moves {
        Moves { gained: subtract(new, old), lost: subtract(old, new) }
    }
}

fn subtract(ranges: &[IdRange], holes: &[IdRange]) -> Vec<IdRange> {
    let mut left = Vec::new();
    for range in ranges {
        let skipped = holes.partition_point(|hole| hole.end() < range.start());
        let mut next = Some(*range.start());
        for hole in holes[skipped..].iter().take_while(|hole| hole.start() <= range.end()) {
            if let Some(first) = next.filter(|first| first < hole.start()) {
                left.push(first..=Id(hole.start().0 - 1));
            }
            next = hole.end().0.checked_add(1).map(Id);
        }
        left.extend(next.filter(|first| first <= range.end()).map(|first| first..=*range.end()));
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_xxh3_128() {
        // The reference implementation's value for empty input.
        assert_eq!(Id::of(b"").to_string(), "99aa06d3014798d86001c324468d497f");
    }

    #[test]
    fn a_tie_goes_to_the_id_below_the_key_also_across_zero() {
        assert!(Id(10).rank_for(Id(15)) < Id(20).rank_for(Id(15)));
        assert!(Id(u128::MAX).rank_for(Id(0)) < Id(1).rank_for(Id(0)));
        assert_eq!(Id(20).cell(Id(10), Id(30)).collect::<Vec<_>>(), [Id(16)..=Id(25)]);
        let across: Vec<_> = Id(1).cell(Id(u128::MAX - 8), Id(4)).collect();
        assert_eq!(across, [Id(0)..=Id(2), Id(u128::MAX - 2)..=Id(u128::MAX)]);
    }

    #[test]
    fn moves_are_the_differences_up_to_both_ends_of_the_circle() {
        let share = [Id(0)..=Id(4), Id(9)..=Id(9), Id(20)..=Id(u128::MAX)];
        let moves = Moves::between(&[WHOLE_CIRCLE], &share);
        assert_eq!(moves.gained, []);
        assert_eq!(moves.lost, [Id(5)..=Id(8), Id(10)..=Id(19)]);
        assert_eq!(Moves::between(&[], &share).gained, share);
    }
}
