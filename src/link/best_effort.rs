//! Sends the messages of layers that repeat what is lost themselves.

use std::time::Duration;

use super::{Link, Target};
use crate::transport::Io;
use crate::wire::trailer::Channel;

impl Link {
    /// Sends a message as one datagram if it fits, and otherwise in pieces, for up to `timeout`.
    /// Either way it may be lost.
    pub fn send_best_effort(
        &mut self,
        io: &mut Io,
        to: Target,
        channel: Channel,
        message: &[u8],
        timeout: Duration,
    ) {
        if message.len() <= io.message_room() {
            io.send_datagram(to.uuid, to.addr, channel, message);
        } else {
            _ = self.send(io, to, channel, message.to_vec(), timeout);
        }
    }
}
