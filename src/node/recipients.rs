//! Finds the addresses for a group's messages, even those of voters that the member table has dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use rand::seq::IndexedRandom;
use uuid::Uuid;

use crate::election::To;
use crate::swim::Table;
use crate::transport::Io;

#[derive(Default)]
pub(super) struct Recipients {
    /// Where the voters were last seen. The member table drops those that are cut off.
    addresses: BTreeMap<Uuid, SocketAddr>,
    /// Voters that were written to before their address was known.
    unreached: BTreeSet<Uuid>,
}

impl Recipients {
    pub fn remember(&mut self, voters: &[Uuid], voter: Uuid, addr: SocketAddr) {
        if self.addresses.insert(voter, addr).is_none() {
            self.addresses.retain(|id, _| voters.contains(id));
        }
    }

    /// The voters that could not be written to, and now can.
    pub fn take_reached(&mut self, table: &Table) -> impl Iterator<Item = Uuid> {
        self.unreached.extract_if(.., |&voter| table.get(voter).is_some())
    }

    pub fn find(
        &mut self,
        io: &mut Io,
        table: &Table,
        voters: &[Uuid],
        to: To,
    ) -> Vec<(Uuid, SocketAddr)> {
        let listed = |&id: &Uuid| Some((id, table.get(id)?.member.addr));
        match to {
            To::Peer(peer) => vec![(peer.uuid, peer.addr)],
            To::Member(id) => {
                self.locate(table, voters, id).map(|addr| (id, addr)).into_iter().collect()
            }
            To::Anyone => {
                table.natives().choose(&mut io.rng).and_then(listed).into_iter().collect()
            }
            To::Everyone => table.natives().iter().filter_map(listed).collect(),
        }
    }

    fn locate(&mut self, table: &Table, voters: &[Uuid], id: Uuid) -> Option<SocketAddr> {
        let entry = table.get(id);
        if let Some(entry) = entry.filter(|entry| entry.is_live()) {
            self.remember(voters, id, entry.member.addr);
        }
        let addr = self.addresses.get(&id).copied().or(entry.map(|entry| entry.member.addr));
        if addr.is_none() {
            self.unreached.insert(id);
            self.unreached.retain(|id| voters.contains(id));
        }
        addr
    }
}
