//! What a machine does differently as a client, and for the clients that it serves.

use super::Machine;
use crate::base::event_queue::Topic;
use crate::base::member::Peer;
use crate::transport::{DropReason, is_client_address};
use crate::wire::Record;
use crate::{ElectionOptions, Error, Result, Voters};

impl Machine {
    /// Whether the node was made with [`Config::client`](crate::Config::client).
    pub fn is_client(&self) -> bool {
        self.io.transport.is_client()
    }

    /// Refuses `what` on a client.
    pub(super) fn check_is_member(&self, what: &str) -> Result<()> {
        match self.is_client() {
            true => {
                Err(Error::invalid(format!("{what} is for members, and this node is a client")))
            }
            false => Ok(()),
        }
    }

    /// Refuses the options with which a client could vote or lead.
    pub(super) fn check_client_election(&self, options: &ElectionOptions) -> Result<()> {
        match &options.voters {
            Voters::None => self.check_is_member("standing in an election without voters"),
            Voters::List(ids) if ids.contains(&self.io.me().uuid) => self.check_is_member("voting"),
            _ if options.state_dir.is_some() => self.check_is_member("a state_dir"),
            _ => Ok(()),
        }
    }

    /// Whether a packet is from a client with a live member's UUID, and would pass for that member.
    #[inline]
    pub(super) fn drops_duplicate_client(&mut self, Peer { uuid, addr, .. }: Peer) -> bool {
        let is_duplicate =
            is_client_address(addr) && self.swim.table().get(uuid).is_some_and(|it| it.is_live());
        if is_duplicate {
            self.io.transport.traffic.count_drop(DropReason::Misdirected);
            self.io.log(Topic::Packet, format_args!("ignored a client with member {uuid}'s UUID"));
        }
        is_duplicate
    }

    pub(super) fn handle_table_message(&mut self, from: Peer, bytes: &[u8], records: &[Record]) {
        if self.is_client() {
            self.swim.handle_upstream(&mut self.io, (from, bytes), records);
        } else if is_client_address(from.addr) && !self.is_overlay() {
            self.swim.serve_client(&mut self.io, (from, bytes), |name| {
                self.groups.voters_and_leader(name)
            });
        } else {
            self.io.transport.traffic.count_drop(DropReason::Misdirected);
        }
    }

    pub(super) fn handle_path_timeout(&mut self) {
        let expects_replies = self.calls_in_progress() > 0;
        self.io.transport.keep_alive(self.io.now, expects_replies);
        for client in self.io.transport.expire_clients(self.io.now) {
            self.link.forget(client);
        }
    }
}
