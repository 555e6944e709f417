//! Applies options to a machine, all or none.

use std::net::SocketAddr;
use std::time::Duration;

use super::Machine;
use crate::limits::{MAX_PAYLOAD, MAX_TIMER, MIN_TIMER};
use crate::swim::{MESSAGE_RESERVE, Timing};
use crate::wire::MAX_OVERHEAD_OF_PAYLOAD;
use crate::{Config, Error, GcMode, Result, transport};

impl Machine {
    /// Changes the options that `config` sets. `addr` is where peers reach the node from now on: the
    /// driver has dealt with `uri` and `advertise_uri`.
    pub fn configure(&mut self, config: &Config, addr: SocketAddr) -> Result<()> {
        config.check()?;
        if config.overlay.is_some_and(|overlay| overlay != self.is_overlay()) {
            return Err(Error::invalid("overlay is fixed when the node is made"));
        }
        if config.client.is_some_and(|client| client != self.is_client()) {
            return Err(Error::invalid("client is fixed when the node is made"));
        }
        let member_options = [
            ("overlay", self.is_overlay()),
            ("advertise_uri", matches!(config.advertise_uri, Some(Some(_)))),
            ("a change of uuid", config.uuid.is_some_and(|uuid| uuid != self.io.me().uuid)),
        ];
        for (option, _) in member_options.into_iter().filter(|&(_, is_set)| is_set) {
            self.check_is_member(option)?;
        }
        let (io, swim) = (&mut self.io, &mut self.swim);
        let new_uuid = config.uuid.filter(|&uuid| uuid != io.me().uuid);
        if new_uuid.is_some_and(|uuid| swim.table().get(uuid).is_some()) {
            return Err(Error::MemberExists);
        }
        if new_uuid.is_some() && !self.groups.open.is_empty() {
            return Err(Error::invalid("a node must close its elections to change its UUID"));
        }
        let max_packet_size = config.max_packet_size.unwrap_or(io.transport.max_packet_size());
        let keyring = config.keyring.as_ref().unwrap_or(io.transport.keyring());
        check_payload(swim.own().member.payload.len(), transport::room(max_packet_size, keyring))?;

        io.transport.set_max_packet_size(max_packet_size);
        if let Some(keyring) = &config.keyring {
            io.transport.set_keyring(keyring.clone());
        }
        if let Some(name) = &config.cluster {
            io.transport.set_cluster(name);
        }
        let (old, bounded) = (swim.timing(), |timer: Duration| timer.clamp(MIN_TIMER, MAX_TIMER));
        let heartbeat = config.heartbeat_rate.map_or(old.heartbeat, bounded);
        let ack_timeout = config.ack_timeout.map_or(old.ack_timeout, |given| given.map(bounded));
        swim.set_timing(io.now, Timing { heartbeat, ack_timeout });
        if let Some(mode) = config.gc_mode {
            swim.set_collects_dead(mode == GcMode::On);
        }
        swim.trusts_gossip = config.trusts_gossip.unwrap_or(swim.trusts_gossip);
        if let Some(seeds) = &config.seeds {
            swim.set_seeds(seeds.clone());
        }
        if let Some(limit) = config.stall_limit {
            self.watchdog.set_limit(io.now, limit.max(MIN_TIMER));
        }
        if let Some(uuid) = new_uuid {
            self.routing.retire_uuid(io);
            swim.set_uuid(io, uuid);
        }
        if let Some(election) = &config.table_scope {
            swim.set_table_scope(election.clone());
        }
        if addr != io.me().addr && !io.transport.is_client() {
            swim.set_addr(io, addr);
        }
        self.routing.configure(io, swim);
        Ok(())
    }

    /// Says whether the driver's socket serves both families. At first it serves only that of the
    /// node's address.
    pub fn set_dual_stack(&mut self, is_dual_stack: bool) {
        let was_dual_stack = std::mem::replace(&mut self.io.transport.is_dual_stack, is_dual_stack);
        if was_dual_stack && !is_dual_stack {
            self.swim.drop_other_family(&mut self.io);
        }
    }
}

/// Checks that a payload fits a packet with `room` for its body.
pub(super) fn check_payload(len: usize, room: usize) -> Result<()> {
    let fitting = room - MESSAGE_RESERVE - MAX_OVERHEAD_OF_PAYLOAD;
    if len > MAX_PAYLOAD {
        // Tarantool's words, which programs may match.
        Err(Error::invalid(format!("Payload should be <= {MAX_PAYLOAD} and >= 0")))
    } else if len > fitting {
        let reason =
            format!("the payload has {len} bytes, and max_packet_size leaves room for {fitting}");
        Err(Error::invalid(reason))
    } else {
        Ok(())
    }
}
