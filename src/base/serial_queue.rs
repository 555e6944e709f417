//! Operations that are numbered as they start, each with a timeout.

use std::collections::VecDeque;
use std::time::Duration;

use super::time::Time;

/// A search for expired operations reads them all. So the next waits this long for each, and an
/// operation among 65,536 may end 3 ms late.
const SEARCH_PAUSE: Duration = Duration::from_nanos(50);

/// Unlike a [`DeadlineMap`](super::deadline_map::DeadlineMap), it takes constant time for operations
/// that end in order and in time, as nearly all do.
pub(crate) struct SerialQueue<V> {
    /// In the order of their serial numbers, which start at 1. One that has ended is `None` until the
    /// next sweep.
    slots: VecDeque<(u64, Option<(Time, V)>)>,
    len: usize,
    last_serial: u64,
    /// When the next search is due.
    search_at: Time,
}

impl<V> Default for SerialQueue<V> {
    fn default() -> Self {
        SerialQueue { slots: VecDeque::new(), len: 0, last_serial: 0, search_at: Time::NEVER }
    }
}

impl<V> SerialQueue<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns its serial number.
    pub fn push(&mut self, deadline: Time, value: V) -> u64 {
        (self.len, self.last_serial) = (self.len + 1, self.last_serial + 1);
        self.search_at = self.search_at.min(deadline);
        self.slots.push_back((self.last_serial, Some((deadline, value))));
        self.last_serial
    }

    /// The index of the first slot whose number is at least `serial`.
    fn position(&self, serial: u64) -> usize {
        // It is there unless a sweep has closed gaps.
        let guess =
            self.slots.front().map_or(0, |&(first, _)| serial.saturating_sub(first)) as usize;
        match self.slots.get(guess) {
            Some(&(found, _)) if found == serial || guess == 0 => guess,
            _ => self.slots.partition_point(|&(other, _)| other < serial),
        }
    }

    pub fn get(&self, serial: u64) -> Option<&V> {
        let (_, slot) = self.slots.get(self.position(serial)).filter(|slot| slot.0 == serial)?;
        slot.as_ref().map(|(_, value)| value)
    }

    pub fn remove(&mut self, serial: u64) -> Option<V> {
        let at = self.position(serial);
        let (_, value) = self.slots.get_mut(at).filter(|slot| slot.0 == serial)?.1.take()?;
        self.len -= 1;
        while self.slots.pop_front_if(|(_, slot)| slot.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len {
            self.slots.retain(|(_, slot)| slot.is_some());
        }
        if self.len == 0 {
            self.search_at = Time::NEVER;
        }
        Some(value)
    }

    /// The operations that started after the one with this number.
    pub fn after(&mut self, serial: u64) -> impl Iterator<Item = (u64, &mut V)> {
        let slots = self.slots.range_mut(self.position(serial + 1)..);
        slots.filter_map(|(serial, slot)| Some((*serial, &mut slot.as_mut()?.1)))
    }

    /// When to call [`SerialQueue::expired`]. It may be early.
    pub fn deadline(&self) -> Time {
        self.search_at
    }

    /// The operations whose deadlines have passed, which the caller must remove.
    pub fn expired(&mut self, now: Time) -> Vec<u64> {
        if now < self.search_at {
            return Vec::new();
        }
        let deadlines =
            self.slots.iter().filter_map(|(serial, slot)| Some((*serial, slot.as_ref()?.0)));
        let next = deadlines.clone().map(|(_, at)| at).filter(|&at| at > now).min();
        self.search_at =
            next.map_or(Time::NEVER, |at| at.max(now + SEARCH_PAUSE * self.len as u32));
        deadlines.filter(|&(_, at)| at <= now).map(|(serial, _)| serial).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn staggered_timeouts_take_few_searches() {
        let mut queue = SerialQueue::default();
        (0..20_000).for_each(|n| _ = queue.push(Time::from_nanos(n * 1000), ()));
        for _ in 0..200 {
            queue
                .expired(queue.deadline().min(Time::from_nanos(1 << 40)))
                .into_iter()
                .for_each(|it| _ = queue.remove(it));
        }
        assert_eq!(queue.len(), 0);
    }

    proptest! {
        #[test]
        fn it_agrees_with_a_sorted_map(steps in proptest::collection::vec((0..6, 0..40u64), 0..200)) {
            let (mut queue, mut map) = (SerialQueue::default(), BTreeMap::new());
            for (kind, number) in steps {
                let time = Time::from_nanos(number * 1_000_000);
                match kind {
                    0..3 => _ = map.insert(queue.push(time, time), time),
                    3 | 4 => prop_assert_eq!(queue.remove(number), map.remove(&number)),
                    _ => {
                        let due: Vec<_> = map.extract_if(.., |_, at| *at <= time).map(|it| it.0).collect();
                        prop_assert_eq!(queue.expired(time), &due[..]);
                        due.into_iter().for_each(|serial| _ = queue.remove(serial));
                        prop_assert!(queue.deadline() > time);
                    }
                }
                prop_assert_eq!((queue.len(), queue.get(number)), (map.len(), map.get(&number)));
                prop_assert!(queue.after(number).map(|it| it.0).eq(map.range(number + 1..).map(|it| *it.0)));
                prop_assert!(map.values().all(|&at| queue.deadline() <= at));
                prop_assert!(queue.slots.len() <= 2 * map.len());
            }
        }
    }
}
