//! Answers the clients that copy this member's table. It keeps nothing about them.

use uuid::Uuid;

use super::client_message::ClientMessage;
use super::view::Batch;
use super::{Entry, View};
use crate::Kind;
use crate::base::address;
use crate::base::member::Peer;
use crate::base::time::Budget;
use crate::transport::{Destination, DropReason, Io};
use crate::wire::codec;
use crate::wire::trailer::Layer;

/// The packets that answer one poll. They fit a default socket buffer.
const PAGES_PER_POLL: usize = 32;
const RECORDS_PER_PAGE: usize = u32::BITS as usize;
/// A client that copies part of the table gets so many other members, to turn to if this one fails.
const SPARE_MEMBERS: usize = 2;

#[derive(Default)]
pub(super) struct TableServer {
    pages: Budget<16_384>,
}

impl TableServer {
    /// `voters_and_leader` gives the voters and the leader of an election, as far as they are known.
    pub fn handle(
        &mut self,
        io: &mut Io,
        view: &View,
        (from, message): (Peer, &[u8]),
        voters_and_leader: impl FnOnce(&str) -> Vec<Uuid>,
    ) {
        let reply = match codec::decode(message) {
            Some(ClientMessage::Ping(echo)) => {
                let is_alone = view.table.natives().len() + view.table.others().len() == 1;
                ClientMessage::Pong { echo, is_alone }
            }
            Some(ClientMessage::Poll { after, election }) => {
                let chosen = election.map_or(Vec::new(), |name| voters_and_leader(&name));
                let (entries, uuid_sum) = select(view, chosen, after);
                let (after, is_complete) = self.send_pages(io, view, from, after, entries);
                let table = is_complete.then_some((view.table.revision(), uuid_sum));
                ClientMessage::End { after, table }
            }
            Some(ClientMessage::Locate(uuid)) => {
                let source = io.transport.source_of_client(uuid);
                ClientMessage::Source(uuid, source.map(|addr| address::to_bytes(addr).into()))
            }
            _ => return io.transport.traffic.count_drop(DropReason::Malformed),
        };
        io.send_datagram(from.uuid, from.addr, Layer::TABLE, &codec::encode(&reply));
    }

    /// Returns the revision that the pages reached, and whether they held every entry.
    fn send_pages(
        &mut self,
        io: &mut Io,
        view: &View,
        to: Peer,
        mut after: u64,
        mut entries: Vec<&Entry>,
    ) -> (u64, bool) {
        entries.sort_unstable_by_key(|entry| entry.revision);
        let (to, mut rest) = (Destination::native(to.uuid, to.addr), &entries[..]);
        for _ in 0..PAGES_PER_POLL {
            let offered = &rest[..rest.len().min(RECORDS_PER_PAGE)];
            if offered.is_empty() || !self.pages.allows(io.now, view.timing.gossip_period()) {
                break;
            }
            let mut unsent = offered.iter().copied().peekable();
            // Every client reads IPv6 addresses, and may be reached over IPv6.
            let batch = view.batch(io, true, &mut unsent, Entry::record_with_payload);
            let Batch { body, natives } = batch.expect("there is an entry");
            let sent = offered.len() - unsent.count();
            let up_to = offered[sent - 1].revision;
            let page = ClientMessage::Page { after, up_to, natives: natives as u32 };
            io.transport.send(io.now, to, &body, Layer::TABLE, &codec::encode(&page));
            (after, rest) = (up_to, &rest[sent..]);
        }
        (after, rest.is_empty())
    }
}

/// The entries that changed after a revision, and the sum of all UUIDs' hashes: of the `chosen`
/// members and a few more, or else of the whole table.
fn select(view: &View, mut chosen: Vec<Uuid>, after: u64) -> (Vec<&Entry>, u64) {
    let table = &view.table;
    let is_news = |entry: &&Entry| entry.revision > after && entry.kind != Kind::Unknown;
    if chosen.is_empty() {
        let changed = (after < table.revision()).then(|| table.entries().filter(is_news).collect());
        return (changed.unwrap_or_default(), table.uuid_sum());
    }
    let (natives, rank) = (table.natives(), view.rank());
    chosen.extend(natives[rank..].iter().chain(natives).take(1 + SPARE_MEMBERS));
    chosen.sort_unstable();
    chosen.dedup();
    let entries = chosen.iter().filter_map(|&uuid| table.get(uuid));
    let uuid_sum = entries.clone().map(Entry::uuid_hash).fold(0, u64::wrapping_add);
    (entries.filter(is_news).collect(), uuid_sum)
}
