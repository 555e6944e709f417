//! A machine's commands for key routing. [`crate::Router`] documents what they mean.

use std::sync::Arc;
use std::time::Duration;

use super::Machine;
use crate::pastry::{Layers, Routing};
use crate::swim::Swim;
use crate::{Error, IdRange, Moves, Ownership, RequestId, Result, Service};

impl Machine {
    /// Starts owning keys, in proportion to `points`.
    pub fn open_router(&mut self, points: u16) -> Result<()> {
        self.check_can_send()?;
        if points > 0 {
            self.check_is_member("a router with points")?;
        }
        self.routing.open(&mut self.io, &self.swim, points)?;
        // At once, so that no call finds the keys owned and their handler not yet set.
        self.calls.server.set_serving(&mut self.io, &mut self.link, Service::Router, true);
        Ok(())
    }

    /// Stops owning keys.
    pub fn close_router(&mut self) {
        self.with_routing(|routing, layers, _| routing.close(layers));
    }

    /// The ownership table, once the open router has heard from the other members.
    pub fn ownership(&self) -> Option<Arc<Ownership>> {
        self.routing.ownership()
    }

    /// The ids that this member owns.
    pub fn owned_ranges(&self) -> &[IdRange] {
        self.routing.ranges()
    }

    /// What this member has gained and lost since the last call.
    pub fn take_moves(&mut self) -> Moves {
        self.routing.take_moves()
    }

    /// Starts looking for a key's owners.
    pub fn start_owners(
        &mut self,
        key: &[u8],
        count: usize,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_can_send()?;
        self.routing.query(&mut self.io, key, count, timeout)
    }

    /// Starts a call to a key's owner.
    pub fn start_routed_call(
        &mut self,
        key: &[u8],
        data: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_can_send()?;
        self.with_routing(|routing, layers, _| routing.call(layers, key, data, timeout))
    }

    /// Whether the node was made with [`Config::overlay`](crate::Config::overlay).
    pub fn is_overlay(&self) -> bool {
        self.routing.overlay().is_some()
    }

    /// Refuses `what` on an overlay node.
    pub(crate) fn check_has_table(&self, what: &str) -> Result<()> {
        match self.is_overlay() {
            true => {
                Err(Error::invalid(format!("{what} needs a member table, and an overlay has none")))
            }
            false => Ok(()),
        }
    }

    /// Keeps the names of an overlay's seeds fresh, and tells the host of the join.
    pub(super) fn tend_overlay(&mut self) {
        let Some(overlay) = self.routing.overlay() else { return };
        let has_peers = overlay.peer_count() > 0;
        if has_peers && overlay.is_settled() {
            self.swim.mark_joined(&mut self.io);
        }
        self.swim.seeds.refresh_names(self.io.now, self.swim.timing(), has_peers);
    }

    pub(super) fn with_routing<T>(
        &mut self,
        action: impl FnOnce(&mut Routing, &mut Layers, &Swim) -> T,
    ) -> T {
        let mut layers = Layers { io: &mut self.io, link: &mut self.link, calls: &mut self.calls };
        action(&mut self.routing, &mut layers, &self.swim)
    }
}
