//! Passes each change on at once.
//!
//! Native `i` of `n`, in UUID order, tells `i + 1`, `2i` and `2i + 1`. That is a de Bruijn graph
//! plus a ring: everyone hears within log2(n) hops, from three sides, for three datagrams each.

use hashlink::LinkedHashSet;
use uuid::Uuid;

use super::compose;
use super::note::Note;
use super::{Entry, Swim};
use crate::base::time::{Budget, Time};
use crate::transport::Destination;
use crate::transport::Io;

/// The most datagrams of news that a member sends per [`super::Timing::pace`].
const DATAGRAMS_PER_PACE: u32 = 256;

#[derive(Default)]
pub(super) struct News {
    /// Changes of status, which never wait behind payloads.
    urgent: LinkedHashSet<Uuid>,
    ordinary: LinkedHashSet<Uuid>,
    budget: Budget<DATAGRAMS_PER_PACE>,
    /// Changes that follow closely on one another share packets.
    quiet_until: Time,
}

impl News {
    pub fn push(&mut self, uuid: Uuid, is_urgent: bool) {
        if is_urgent {
            self.ordinary.remove(&uuid);
            self.urgent.replace(uuid);
        } else if !self.urgent.contains(&uuid) {
            self.ordinary.replace(uuid);
        }
    }

    pub fn forget(&mut self, uuid: Uuid) {
        self.urgent.remove(&uuid);
        self.ordinary.remove(&uuid);
    }

    pub fn len(&self) -> usize {
        self.urgent.len() + self.ordinary.len()
    }

    pub fn deadline(&self) -> Time {
        if self.len() == 0 { Time::NEVER } else { self.quiet_until.max(self.budget.ready_at()) }
    }
}

impl Swim {
    pub(super) fn send_news(&mut self, io: &mut Io) {
        if self.news.deadline() > io.now {
            return;
        }
        let (pace, natives, stock) = (self.timing.pace(), self.neighbours(), self.sponsored());
        while self.news.deadline() <= io.now {
            let queue = self.news.urgent.iter().chain(&self.news.ordinary);
            let mut entries = queue.filter_map(|&uuid| self.table.get(uuid)).peekable();
            let batch = self.batch(io, &mut entries, Entry::record);
            let first_unsent = entries.peek().map(|entry| entry.member.uuid);
            let queue = self.news.urgent.iter().chain(&self.news.ordinary).copied();
            for uuid in queue.take_while(|&uuid| Some(uuid) != first_unsent).collect::<Vec<_>>() {
                self.news.forget(uuid);
                if !stock.is_empty() {
                    self.sponsor.echo_later(uuid, io.now + pace / 2);
                }
            }
            let Some(batch) = batch else { break };
            for &to in natives.iter().chain(&stock) {
                compose::send(io, to, &batch.body, &Note::News(batch.natives));
            }
            self.news.budget.spend(io.now, pace, (natives.len() + stock.len()) as u32);
        }
        self.news.quiet_until = io.now + pace / 100;
    }

    fn neighbours(&self) -> Vec<Destination> {
        let (natives, rank) = (self.table.natives(), self.rank());
        let mut places =
            [rank + 1, 2 * rank, 2 * rank + 1].map(|place| place % natives.len()).to_vec();
        // The two ends of the graph point at themselves, and are pointed at too little.
        places
            .iter_mut()
            .filter(|place| **place == rank)
            .for_each(|place| *place = natives.len() - 1 - rank);
        places.sort_unstable();
        places.dedup();
        let others = places.into_iter().filter(|&place| place != rank);
        others.filter_map(|place| self.table.get(natives[place])).map(Entry::destination).collect()
    }
}
