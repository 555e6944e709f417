//! What only the `swimring` program asks of membership.

use std::net::SocketAddr;

use rand::RngExt;
use uuid::Uuid;

use super::client_message::ClientMessage;
use super::{Swim, replica};
use crate::Member;
use crate::transport::{Destination, Io};
use crate::wire::Record;

/// Each ping shows a random slice of some 25 members.
const PINGS_PER_SEED: usize = 4;

impl Swim {
    /// Has stock members show parts of their tables, without entering those. They ping any member that
    /// they hear of, so they are told of made-up ones at our address. We then fall silent for good,
    /// since an ack would make us a member.
    pub fn solicit_pings(&self, io: &mut Io, seeds: &[SocketAddr]) {
        for &seed in seeds.iter().flat_map(|seed| [seed; PINGS_PER_SEED]) {
            let uuid = uuid::Builder::from_random_bytes(io.rng.random()).into_uuid();
            let made_up = Record { uuid, ..self.own().bare_record() };
            self.members.view.send_record(io, Destination::anyone(seed), &made_up);
        }
        io.transport.close();
    }

    /// Has a client ask a member where another client is.
    pub fn locate_client(&self, io: &mut Io, member: &Member, client: Uuid) {
        if self.replica.is_some() {
            replica::send(io, (member.uuid, member.addr), &ClientMessage::Locate(client));
        }
    }

    /// The answer, once there is one.
    pub fn located(&self, client: Uuid) -> Option<Option<SocketAddr>> {
        let (uuid, source) = self.replica.as_ref()?.located?;
        (uuid == client).then_some(source)
    }
}
