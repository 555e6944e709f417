//! A machine's commands and queries about members. [`crate::Node`] documents what they mean.

use std::net::SocketAddr;

use uuid::Uuid;

use super::Machine;
use super::configure::check_payload;
use crate::base::address::{self, reachable};
use crate::{Endpoint, Error, Member, MemberStats, Result};

impl Machine {
    /// The node's own entry.
    pub fn me(&self) -> &Member {
        &self.swim.own().member
    }

    /// The entry of this member.
    pub fn member(&self, uuid: Uuid) -> Option<&Member> {
        self.swim.table().get(uuid).map(|entry| &entry.member)
    }

    /// Every entry: our own, and dead and left ones too.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.swim.table().entries().map(|entry| &entry.member)
    }

    /// The number of entries.
    pub fn size(&self) -> usize {
        self.swim.table().len()
    }

    /// What has been observed of this member.
    pub fn member_stats(&self, uuid: Uuid) -> Option<MemberStats> {
        self.swim.member_stats(self.io.now, uuid)
    }

    /// Whether the node has met another member and has that member's table.
    pub fn has_joined(&self) -> bool {
        self.swim.has_joined()
    }

    /// Adds a member on the host's word.
    pub fn add_member(&mut self, uuid: Uuid, addr: SocketAddr) -> Result<()> {
        self.check_has_table("add_member")?;
        self.check_is_member("add_member")?;
        if uuid.is_nil() {
            return Err(Error::invalid("the nil UUID names no member"));
        }
        // As in Tarantool, port 0 is accepted. Such an entry waits for the member to make contact.
        if addr.port() != 0 || addr.ip().is_unspecified() {
            reachable(addr)?;
        }
        let addr = self.check_family(address::unicast(addr)?)?;
        self.swim.add_member(&mut self.io, uuid, addr)
    }

    /// Drops a member from this table only.
    pub fn remove_member(&mut self, uuid: Uuid) -> Result<()> {
        self.check_is_member("remove_member")?;
        self.swim.remove_member(&mut self.io, uuid)
    }

    /// Pings an address.
    pub fn probe_member(&mut self, addr: SocketAddr) -> Result<()> {
        self.check_is_member("probe_member")?;
        let addr = self.check_family(reachable(addr)?)?;
        match self.is_overlay() {
            true => self.routing.join_through(&mut self.io, addr),
            false => self.swim.ping_addr(addr),
        }
        Ok(())
    }

    fn check_family(&self, addr: SocketAddr) -> Result<SocketAddr> {
        let refusal = || Error::invalid(address::family_advice(addr));
        self.io.transport.serves(addr).then_some(addr).ok_or_else(refusal)
    }

    /// Pings a live member, to measure its round trip.
    pub fn ping(&mut self, uuid: Uuid) -> Result<()> {
        self.member(uuid).ok_or(Error::UnknownMember(uuid))?;
        self.swim.measure(&mut self.io, uuid);
        Ok(())
    }

    /// Sets the node's payload.
    pub fn set_payload(&mut self, payload: &[u8]) -> Result<()> {
        self.check_is_member("a payload")?;
        check_payload(payload.len(), self.io.transport.room())?;
        self.swim.set_payload(&mut self.io, payload.into());
        Ok(())
    }

    /// A seed's name that the driver should look up, off the machine's thread.
    pub fn poll_lookup(&mut self) -> Option<Endpoint> {
        self.swim.seeds.poll_lookup()
    }

    /// Takes the addresses of a name from [`Machine::poll_lookup`], or why there are none.
    pub fn handle_lookup(&mut self, name: &Endpoint, found: Result<Vec<SocketAddr>, String>) {
        self.swim.handle_lookup(&mut self.io, name, found);
        self.routing.configure(&mut self.io, &self.swim);
    }

    /// The error for a host that has waited in vain for the join.
    pub fn join_failure(&self) -> Error {
        if self.routing.overlay().is_some_and(|overlay| !overlay.is_member()) {
            return Error::NotJoined(
                "an overlay node joins when it opens a router with points".into(),
            );
        }
        Error::NotJoined(self.swim.seeds.explain_failure(&self.io, self.swim.has_yielded()))
    }
}
