//! Who owns which ids when every member is known.
//!
//! A table never changes, so a host reads it without a lock while the node builds the next one.

use uuid::Uuid;

use super::id::{Id, IdRange, WHOLE_CIRCLE};
use crate::Owner;
use crate::limits::MAX_POINTS;

/// A point is one word: the first 48 bits of its id, then its owner's place in `owners`.
const OWNER_MASK: u64 = 0xffff;
/// How many points a search compares at once, without a branch: a cache line.
const WINDOW: usize = 8;

/// The owner of every key, as one member saw it at one moment.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Ownership {
    /// Each owner and its number of points, in UUID order. So two points with the same id are in
    /// the same order on every member.
    owners: Vec<(Owner, u16)>,
    /// Sorted.
    points: Vec<u64>,
    /// For each value of an id's leading bits, how many points lie below it.
    index: Vec<u32>,
    index_shift: u32,
}

impl Ownership {
    /// The member that owns `id`, unless no member owns anything.
    #[inline]
    pub fn owner(&self, id: Id) -> Option<&Owner> {
        self.place_of_owner(id).map(|place| &self.owners[place].0)
    }

    /// Every owner once, from the closest to `id` to the farthest. Each would own `id` if those
    /// before it were gone, which makes the first few the place for replicas.
    pub fn owners(&self, id: Id) -> impl Iterator<Item = &Owner> {
        self.places_of_owners(id).map(|place| &self.owners[place].0)
    }

    pub(crate) fn places_of_owners(&self, id: Id) -> impl Iterator<Item = usize> {
        let count = self.points.len();
        let mut above = if count == 0 { 0 } else { self.points_below(id) };
        let mut below = above + count;
        let mut seen = vec![0u64; self.owners.len().div_ceil(64)];
        let outward = std::iter::repeat_with(move || {
            let (low, high) = (self.points[(below - 1) % count], self.points[above % count]);
            if is_closer_below(id, low, high) {
                below -= 1;
                place(low)
            } else {
                above += 1;
                place(high)
            }
        });
        let is_new = move |&place: &usize| {
            let (word, bit) = (&mut seen[place / 64], 1 << (place % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        outward.filter(is_new).take(self.owners.len())
    }

    /// Every owner and its number of points, in UUID order.
    pub fn members(&self) -> &[(Owner, u16)] {
        &self.owners
    }

    /// The ids that a member owns, in order.
    pub fn ranges(&self, uuid: Uuid) -> Vec<IdRange> {
        let Some(place) = self.place_of(uuid) else { return Vec::new() };
        if self.owners.len() == 1 {
            return vec![WHOLE_CIRCLE];
        }
        let count = self.points.len();
        let id_at = |at: usize| id_of(self.points[at % count]);
        let mut ranges: Vec<_> = points_of(uuid, self.owners[place].1, place)
            .map(|point| self.points.partition_point(|&other| other < point) + count)
            .flat_map(|at| id_at(at).cell(id_at(at - 1), id_at(at + 1)))
            .collect();
        ranges.sort_unstable_by_key(|range| *range.start());
        ranges.dedup();
        ranges
    }

    /// The position of `id`'s owner in [`members`](Self::members).
    #[inline]
    pub(crate) fn place_of_owner(&self, id: Id) -> Option<usize> {
        let (&first, &last) = (self.points.first()?, self.points.last()?);
        let above = self.points_below(id);
        let low = self.points.get(above.wrapping_sub(1)).copied().unwrap_or(last);
        let high = self.points.get(above).copied().unwrap_or(first);
        Some(place(std::hint::select_unpredictable(is_closer_below(id, low, high), low, high)))
    }

    fn place_of(&self, uuid: Uuid) -> Option<usize> {
        self.owners.binary_search_by_key(&uuid, |(owner, _)| owner.uuid).ok()
    }

    /// How many points lie below `id`. All do for id 0, which comes after the largest.
    #[inline]
    fn points_below(&self, id: Id) -> usize {
        let bound = (id.0.wrapping_sub(1) >> 64) as u64 | OWNER_MASK;
        let mut count = self.index[(bound >> self.index_shift) as usize] as usize;
        while let Some(window) = self.points[count..].first_chunk::<WINDOW>() {
            let within = window.partition_point(|&point| point <= bound);
            count += within;
            if within < WINDOW {
                return count;
            }
        }
        count + self.points[count..].partition_point(|&point| point <= bound)
    }

    /// The table for these members and their points, such as to see what a change would move.
    /// Only the points that this table lacks are hashed and sorted. A UUID counts once.
    ///
    /// # Panics
    /// If there are more than 65,536 owners, or one has more points than [`MAX_POINTS`].
    #[must_use]
    pub fn updated(&self, owners: impl IntoIterator<Item = (Owner, u16)>) -> Ownership {
        let mut owners: Vec<_> = owners.into_iter().filter(|&(_, points)| points > 0).collect();
        owners.sort_unstable_by_key(|(owner, _)| owner.uuid);
        owners.dedup_by_key(|(owner, _)| owner.uuid);
        assert!(owners.len() <= 1 << 16, "too many owners");
        assert!(owners.iter().all(|&(_, points)| points <= MAX_POINTS), "too many points");
        let mut new_places = vec![None; self.owners.len()];
        let mut added = Vec::new();
        for (place, &(owner, points)) in owners.iter().enumerate() {
            match self.place_of(owner.uuid).filter(|&old| self.owners[old].1 == points) {
                Some(old) => new_places[old] = Some(place as u16),
                None => added.extend(points_of(owner.uuid, points, place)),
            }
        }
        added.sort_unstable();

        let mut points = Vec::with_capacity(owners.iter().map(|&(_, n)| usize::from(n)).sum());
        let mut added = added.as_slice();
        for &old in &self.points {
            let Some(place) = new_places[place(old)] else { continue };
            let kept = old & !OWNER_MASK | u64::from(place);
            while let Some((&new, rest)) = added.split_first().filter(|&(&new, _)| new < kept) {
                points.push(new);
                added = rest;
            }
            points.push(kept);
        }
        points.extend(added);
        let (index, index_shift) = index_of(&points);
        Ownership { owners, points, index, index_shift }
    }
}

/// Point `n` of a member is the id of its UUID followed by `n`, cut to 48 bits.
fn points_of(uuid: Uuid, count: u16, place: usize) -> impl Iterator<Item = u64> {
    let mut name = [0; 18];
    name[..16].copy_from_slice(uuid.as_bytes());
    (0..count).map(move |n| {
        name[16..].copy_from_slice(&n.to_be_bytes());
        (Id::of(&name).0 >> 64) as u64 & !OWNER_MASK | place as u64
    })
}

/// An index with two to four points in each bucket, and the shift that finds a point's bucket.
fn index_of(points: &[u64]) -> (Vec<u32>, u32) {
    let bits = (points.len() / 2).max(2).ilog2();
    let shift = u64::BITS - bits;
    let mut index = vec![0; (1 << bits) + 1];
    for (count, &point) in (1..).zip(points) {
        index[(point >> shift) as usize + 1] = count;
    }
    let mut below = 0;
    for count in &mut index {
        below = below.max(*count);
        *count = below;
    }
    (index, shift)
}

#[inline]
fn place(point: u64) -> usize {
    (point & OWNER_MASK) as usize
}

#[inline]
fn id_of(point: u64) -> Id {
    Id(u128::from(point & !OWNER_MASK) << 64)
}

#[inline]
fn is_closer_below(id: Id, low: u64, high: u64) -> bool {
    id_of(low).upward_to(id) <= id.upward_to(id_of(high))
}

#[cfg(test)]
mod tests;
