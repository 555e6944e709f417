//! Carries news between a machine's layers: from the member table and the link to those above.

use super::{Machine, forwarding};
use crate::link::LinkEvent;
use crate::pastry;
use crate::wire::trailer::Layer;

impl Machine {
    /// Runs the layers until none has anything more for another. The link transmits last, so that
    /// an answer carries the acknowledgement and a batch of messages shares datagrams.
    pub(crate) fn relay(&mut self) {
        self.relay_changes();
        if self.has_quit || self.watchdog.is_stalled() {
            return self.flush_groups();
        }
        loop {
            while let Some(event) = self.link.poll() {
                self.handle_link_event(event);
            }
            self.flush_groups();
            if !self.swim.has_yielded() {
                self.with_routing(|routing, layers, swim| routing.advance(layers, swim));
                self.tend_overlay();
            }
            self.link.flush(&mut self.io);
            if !self.link.has_events() {
                return;
            }
        }
    }

    /// The part of a relay that sends nothing.
    pub(crate) fn relay_changes(&mut self) {
        for (member, changes) in self.swim.take_changes() {
            self.tell_calls(&member, changes);
            self.groups.handle_member(&mut self.io, self.swim.table(), member.uuid, changes);
            self.with_routing(|routing, layers, swim| {
                routing.handle_member(layers, swim, &member, changes)
            });
        }
    }

    fn handle_link_event(&mut self, event: LinkEvent) {
        let (io, link) = (&mut self.io, &mut self.link);
        match event {
            LinkEvent::Received { layer: Layer::CALLS, from, data } => {
                self.calls.handle_message(io, link, from, data);
            }
            LinkEvent::Settled { layer: Layer::CALLS, id, outcome, .. } => {
                self.calls.caller.handle_settled(io, link, id, outcome);
            }
            LinkEvent::Received { layer: forwarding::ELECTION, from, data } => {
                self.groups.handle_election_message(io, &mut self.link, &self.swim, from, &data);
            }
            LinkEvent::Received { layer: forwarding::RING, from, data } => {
                self.groups.handle_ring_packet(io, from, &data);
            }
            LinkEvent::Received { layer: forwarding::DATA, from, data } => {
                self.groups.handle_data_packet(io, from, &data);
            }
            LinkEvent::Received { layer: pastry::LAYER, from, data } => {
                self.with_routing(|routing, layers, _| routing.handle_message(layers, from, &data));
            }
            LinkEvent::Settled { layer: pastry::LAYER, id, outcome, .. } => {
                self.with_routing(|routing, layers, _| routing.handle_settled(layers, id, outcome));
            }
            // A layer of a later release.
            _ => {}
        }
    }
}
