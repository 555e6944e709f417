//! What every layer of a node is handed with each input: the time, chance, and its two outputs.

use std::fmt;
use std::net::SocketAddrV4;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::journal::{Journal, Topic};
use crate::time::Time;
use crate::transport::{Destination, Transport};
use crate::wire::BodyWriter;
use crate::wire::trailer::Channel;

/// One run of a native member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub uuid: Uuid,
    pub addr: SocketAddrV4,
    /// Drawn at random at each start.
    pub boot: u64,
}

pub(crate) struct Io {
    pub now: Time,
    /// The wall clock at [`Time::ZERO`].
    pub unix_origin: Duration,
    pub rng: StdRng,
    pub journal: Journal,
    pub transport: Transport,
}

impl Io {
    pub fn new(now: Time, seed: [u8; 32], uuid: Uuid, addr: SocketAddrV4) -> Io {
        let mut rng = StdRng::from_seed(seed);
        let transport = Transport::new(uuid, addr, &mut rng);
        Io { now, unix_origin: Duration::ZERO, rng, journal: Journal::default(), transport }
    }

    /// Becomes a new run that shares no random value with the old one, as a forked child must.
    pub fn reseed(&mut self, seed: [u8; 32]) {
        self.rng = StdRng::from_seed(seed);
        self.transport.reseed(&mut self.rng);
    }

    pub fn me(&self) -> Peer {
        self.transport.me()
    }

    /// The longest message that [`Io::post`] takes.
    pub fn message_room(&self) -> usize {
        self.transport.room() - crate::wire::SOURCE_SIZE
    }

    /// Sends one unacknowledged datagram to a native member. It may be lost, repeated or reordered.
    pub fn post(&mut self, uuid: Uuid, addr: SocketAddrV4, channel: Channel, message: &[u8]) {
        let body = BodyWriter::source_only(self.me().uuid);
        self.transport.send(self.now, Destination::native(uuid, addr), &body, channel, message);
    }

    pub fn log(&mut self, topic: Topic, line: fmt::Arguments) {
        self.journal.log(self.now, topic, line);
    }
}
