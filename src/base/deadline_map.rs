//! A map whose entries each have a deadline, for timeouts and timers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeBounds;

use super::time::Time;

/// It iterates in the order of its keys, and entries expire in the order of their deadlines.
#[derive(Clone, Debug)]
pub(crate) struct DeadlineMap<K, V = ()> {
    entries: BTreeMap<K, (Time, V)>,
    deadlines: BTreeSet<(Time, K)>,
}

impl<K, V> Default for DeadlineMap<K, V> {
    fn default() -> Self {
        DeadlineMap { entries: BTreeMap::new(), deadlines: BTreeSet::new() }
    }
}

impl<K: Ord + Copy, V> DeadlineMap<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Replaces any entry with that key.
    pub fn insert(&mut self, key: K, deadline: Time, value: V) {
        if let Some((old, _)) = self.entries.insert(key, (deadline, value)) {
            self.deadlines.remove(&(old, key));
        }
        self.deadlines.insert((deadline, key));
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let (deadline, value) = self.entries.remove(&key)?;
        self.deadlines.remove(&(deadline, key));
        Some(value)
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.entries.get(&key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.entries.get_mut(&key).map(|(_, value)| value)
    }

    pub fn deadline_of(&self, key: K) -> Option<Time> {
        self.entries.get(&key).map(|&(deadline, _)| deadline)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.entries.iter().map(|(&key, (_, value))| (key, value))
    }

    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, &V)> {
        self.entries.range(keys).map(|(&key, (_, value))| (key, value))
    }

    pub fn range_mut(&mut self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, &mut V)> {
        self.entries.range_mut(keys).map(|(&key, (_, value))| (key, value))
    }

    /// The earliest deadline; [`Time::NEVER`] if the map is empty.
    pub fn deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |&(at, _)| at)
    }

    /// The keys whose deadlines have passed, the earliest first.
    pub fn expired(&self, now: Time) -> impl Iterator<Item = K> {
        self.deadlines.iter().take_while(move |&&(at, _)| at <= now).map(|&(_, key)| key)
    }

    /// The keys whose deadlines have passed, each with its deadline, in the order of the keys.
    pub fn expired_by_key(&self, now: Time) -> Vec<(K, Time)> {
        let expired = self.deadlines.iter().take_while(|&&(at, _)| at <= now);
        let mut expired: Vec<_> = expired.map(|&(at, key)| (key, at)).collect();
        expired.sort_unstable();
        expired
    }

    /// Removes the entries whose deadlines have passed, and returns them in the order of the keys.
    pub fn take_expired(&mut self, now: Time) -> Vec<(K, Time, V)> {
        let expired = self.expired_by_key(now).into_iter();
        expired.filter_map(|(key, at)| Some((key, at, self.remove(key)?))).collect()
    }

    /// Removes the entry with the earliest deadline, if that has passed.
    pub fn pop_expired(&mut self, now: Time) -> Option<(K, V)> {
        let key = self.expired(now).next()?;
        Some((key, self.remove(key)?))
    }
}
