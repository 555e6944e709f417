//! Sends the link's packets, which may be as large as their path allows.
//!
//! They are most of a busy node's bytes. So where a packet needs no proxy and no handshake, it is
//! written once, straight into the outbox or into the cipher's input.

use std::net::SocketAddr;

use uuid::Uuid;

use super::paths::is_client_address;
use super::{Destination, Transport, room, write_packet};
use crate::Time;
use crate::limits::{MAX_LINK_PACKET_SIZE, MAX_PACKET_SIZE};
use crate::wire::trailer::{self, Layer, Trailer};
use crate::wire::{BodyWriter, MAX_META_SIZE, SOURCE_SIZE};

impl Transport {
    /// The datagram size that any member takes, by any route.
    pub fn common_packet_size(&self) -> usize {
        let has_ipv6 = self.is_dual_stack || self.me.addr.is_ipv6();
        if has_ipv6 { self.max_ipv6_size() } else { self.max_packet_size }
    }

    /// The largest datagram that the link may try. A lowered `max_packet_size` binds it too.
    pub fn max_link_packet_size(&self) -> usize {
        match self.max_packet_size {
            MAX_PACKET_SIZE => MAX_LINK_PACKET_SIZE,
            lowered => lowered,
        }
    }

    /// The longest message in a datagram of `size` bytes.
    pub fn message_room(&self, size: usize) -> usize {
        let overhead = self.keyring.sending().overhead() + MAX_META_SIZE + trailer::MAX_OVERHEAD;
        let room = if size > MAX_PACKET_SIZE { size - overhead } else { room(size, &self.keyring) };
        room - SOURCE_SIZE
    }

    /// Whether packets for `addr` pass no proxy.
    pub fn is_direct(&self, addr: SocketAddr) -> bool {
        !is_client_address(addr) || self.paths.proxy(addr).is_none()
    }

    /// Sends the link packet that `message` appends, in fragments if they are given a size. One above
    /// the common size is lost unless it can go directly.
    pub fn send_link_packet(
        &mut self,
        now: Time,
        (uuid, addr): (Uuid, SocketAddr),
        fragment_size: Option<usize>,
        message: impl FnOnce(&mut Vec<u8>),
    ) {
        let (to, body) = (Destination::native(uuid, addr), BodyWriter::source_only(self.me.uuid));
        let Some((hop, counter)) = self.direct_hop(now, addr) else {
            let mut bytes = Vec::new();
            message(&mut bytes);
            if bytes.len() <= self.message_room(self.common_packet_size()) {
                self.send(now, to, &body, Layer::LINK, &bytes);
            }
            return;
        };
        let trailer = Trailer { counter, ..self.trailer(to, Layer::LINK, &[]) };
        let (codec, source) = (self.keyring.sending(), self.me.addr);
        let write = |out: &mut Vec<u8>| {
            _ = write_packet(out, codec, (source, None), &body, trailer, message)
        };
        let size = if codec.mode().is_none() && fragment_size.is_none() {
            self.outbox.push(hop, write)
        } else {
            self.plaintext.clear();
            write(&mut self.plaintext);
            if let Some(size) = fragment_size {
                return self.queue_fragments(hop, size);
            }
            self.outbox.push(hop, |out| codec.seal(&self.plaintext, &mut self.nonces, out))
        };
        self.traffic.count_sent(size);
    }

    /// The UDP destination of a packet for `addr` and, with a key, its replay counter.
    fn direct_hop(&mut self, now: Time, addr: SocketAddr) -> Option<(SocketAddr, Option<u64>)> {
        let hop = if is_client_address(addr) {
            self.paths.source(addr).filter(|_| self.is_direct(addr))?
        } else if let Some(contacts) = &mut self.contacts {
            contacts.touch(now, addr).filter(|contact| contact.is_open())?.socket
        } else {
            self.next_hop(addr, None)?
        };
        if self.is_closed || hop.port() == 0 || !self.serves(hop) {
            return None;
        }
        Some((hop, if self.has_key() { Some(self.replay.next_counter(addr)?) } else { None }))
    }
}
