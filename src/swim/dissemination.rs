//! Disseminates each update at once, where SWIM would piggyback it on later probes.
//!
//! Native `i` of `n`, in UUID order, tells `i + 1`, `2i` and `2i + 1`. That is a de Bruijn graph
//! plus a ring: everyone hears within log2(n) hops, from three sides, for three datagrams each.
//!
//! The IPv4 members form one such graph and the IPv6 members another. A dual-stack member is in both.

use hashlink::LinkedHashSet;
use uuid::Uuid;

use super::stock_sync::StockSync;
use super::table::Scope;
use super::{Entry, Message, Periods, View, stock_sync, view};
use crate::base::time::{Budget, Time};
use crate::transport::{Destination, Io};

const DATAGRAMS_PER_PERIOD: u32 = 256;
/// Updates that follow so closely on one another share packets.
const BATCH_WINDOW: Periods = Periods(1, 100);

#[derive(Default)]
pub(super) struct Dissemination {
    /// Changes of status, which never wait behind payloads.
    urgent: LinkedHashSet<Uuid>,
    ordinary: LinkedHashSet<Uuid>,
    budget: Budget<DATAGRAMS_PER_PERIOD>,
    quiet_until: Time,
}

impl Dissemination {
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

    pub fn handle_timeout(&mut self, io: &mut Io, view: &View, stock_sync: &mut StockSync) {
        if self.deadline() > io.now {
            return;
        }
        let is_ipv6 = io.me().addr.is_ipv6();
        let natives = neighbours(view, if is_ipv6 { Scope::All } else { Scope::Ipv4 });
        let stock = stock_sync::destinations(view);
        let mut batches = Vec::new();
        while self.deadline() <= io.now {
            let queue = self.urgent.iter().chain(&self.ordinary).copied();
            let mut entries = queue.filter_map(|uuid| view.table.get(uuid)).peekable();
            let batch = view.batch(io, is_ipv6, &mut entries, Entry::record);
            let first_unsent = entries.peek().map(|entry| entry.member.uuid);
            let queue = self.urgent.iter().chain(&self.ordinary).copied();
            let sent: Vec<_> = queue.take_while(|&uuid| Some(uuid) != first_unsent).collect();
            if !is_ipv6 && view.table.has_ipv6() {
                let datagrams = send_to_ipv6_members(io, view, &sent);
                self.budget.spend(io.now, view.timing.gossip_period(), datagrams);
            }
            for uuid in sent {
                self.forget(uuid);
                if !stock.is_empty() {
                    stock_sync.resend_later(io.now, view.timing, uuid);
                }
            }
            let Some(batch) = batch else { break };
            batches.push(batch);
            let datagrams = (natives.len() + stock.len()) as u32;
            self.budget.spend(io.now, view.timing.gossip_period(), datagrams);
        }
        // One member's datagrams follow each other, so the kernel takes them as one buffer.
        for &to in natives.iter().chain(&stock) {
            for batch in &batches {
                view::send(io, to, &batch.body, &Message::Updates(batch.natives));
            }
        }
        self.quiet_until = io.now + view.timing.of(BATCH_WINDOW);
    }
}

/// A dual-stack member's part in the IPv6 members' graph. Returns the datagrams sent.
fn send_to_ipv6_members(io: &mut Io, view: &View, updates: &[Uuid]) -> u32 {
    let (scope, mut datagrams) = (Scope::Ipv6And(view.me), 0);
    let entries = updates.iter().filter_map(|&uuid| view.table.get(uuid));
    let mut entries = entries.filter(|entry| scope.contains(entry)).peekable();
    while let Some(batch) = view.batch(io, true, &mut entries, Entry::record) {
        for to in neighbours(view, scope) {
            view::send(io, to, &batch.body, &Message::Updates(batch.natives));
            datagrams += 1;
        }
    }
    datagrams
}

fn neighbours(view: &View, scope: Scope) -> Vec<Destination> {
    let natives = view.natives_in(scope);
    let rank = natives.partition_point(|&uuid| uuid < view.me);
    let places = [rank + 1, 2 * rank, 2 * rank + 1].map(|place| place % natives.len());
    // The two ends of the graph would point at themselves, so they point at each other.
    let redirect = |place| if place == rank { natives.len() - 1 - rank } else { place };
    let mut places = places.map(redirect).to_vec();
    places.sort_unstable();
    places.dedup();
    let others = places.into_iter().filter(|&place| place != rank);
    others.filter_map(|place| view.table.get(natives[place])).map(Entry::destination).collect()
}
