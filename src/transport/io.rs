//! What every layer of a node is handed with each input: the time, randomness, the event queue
//! and the transport.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use uuid::Uuid;

use crate::Time;
use crate::base::event_queue::{EventQueue, Topic};
use crate::base::member::Peer;
use crate::transport::{Destination, Transport};
use crate::wire::BodyWriter;
use crate::wire::trailer::Layer;

pub(crate) struct Io {
    pub now: Time,
    /// The wall clock at [`Time::ZERO`].
    pub unix_origin: Duration,
    pub rng: StdRng,
    pub events: EventQueue,
    pub transport: Transport,
}

impl Io {
    pub fn new(now: Time, seed: [u8; 32], uuid: Uuid, addr: SocketAddr) -> Io {
        let mut rng = StdRng::from_seed(seed);
        let transport = Transport::new(uuid, addr, &mut rng);
        Io { now, unix_origin: Duration::ZERO, rng, events: EventQueue::default(), transport }
    }

    /// Becomes a new run that shares no random value with the old one, as a forked child must.
    pub fn reseed(&mut self, seed: [u8; 32]) {
        self.rng = StdRng::from_seed(seed);
        self.transport.reseed(&mut self.rng);
    }

    pub fn me(&self) -> Peer {
        self.transport.me()
    }

    /// The longest message that [`Io::send_datagram`] takes, whichever member it is for.
    pub fn message_room(&self) -> usize {
        self.transport.message_room(self.transport.common_packet_size())
    }

    /// Sends one unacknowledged datagram to a native member. It may be lost, repeated or reordered.
    pub fn send_datagram(&mut self, uuid: Uuid, addr: SocketAddr, layer: Layer, message: &[u8]) {
        let body = BodyWriter::source_only(self.me().uuid);
        self.transport.send(self.now, Destination::native(uuid, addr), &body, layer, message);
    }

    pub fn log(&mut self, topic: Topic, line: fmt::Arguments) {
        self.events.log(self.now, topic, line);
    }
}
