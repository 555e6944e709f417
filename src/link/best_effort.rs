//! Sends the messages of layers that repeat what is lost themselves.

use std::time::Duration;

use super::{Link, Target};
use crate::limits::MAX_IPV6_PACKET_SIZE;
use crate::transport::Io;
use crate::wire::trailer::Layer;

impl Link {
    /// Sends a message as one datagram if it fits, and otherwise in pieces, for up to `timeout`.
    /// Either way it may be lost.
    pub fn send_best_effort(
        &mut self,
        io: &mut Io,
        to: Target,
        layer: Layer,
        message: &[u8],
        timeout: Duration,
    ) {
        // Only the link notices a path that drops large datagrams, so it gets all that may be such.
        let known = self.connections.get(&to.uuid).map_or(usize::MAX, |it| it.packet_size());
        let size = known.min(io.transport.common_packet_size()).min(MAX_IPV6_PACKET_SIZE);
        if message.len() <= io.transport.message_room(size) {
            io.send_datagram(to.uuid, to.addr, layer, message);
        } else {
            _ = self.send(io, to, layer, message.to_vec(), timeout);
        }
    }
}
