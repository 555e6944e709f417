//! Gets a payload out of a stock member whose anti-entropy never reaches its own record.
//!
//! Such a member sends its payload only along with an event about itself, and larger events may
//! crowd that out until it expires. A suspicion makes it refute, which is a new event. That also
//! outdates every copy of the payload, so it is a last resort, tried once for each change.

use super::{Entry, Piggyback, View};
use crate::transport::Io;
use crate::wire::Record;
use crate::{Incarnation, Status};

const ACKS_BEFORE_SUSPICION: u32 = 32;
/// After so many acks without the payload, one ping a heartbeat is enough.
const MAX_FAST_ACKS: u32 = 256;

#[derive(Default)]
pub(super) struct PayloadFetch {
    /// The latest incarnation that is no new change: our own suspicion raises it too.
    covers: Incarnation,
    acks: u32,
    has_suspected: bool,
}

impl PayloadFetch {
    pub fn is_urgent(&self) -> bool {
        self.acks < MAX_FAST_ACKS
    }

    /// Takes an ack whose records have been merged, and still left the payload missing.
    pub fn handle_ack(&mut self, io: &mut Io, view: &View, entry: &Entry, records: &[Record]) {
        if entry.member.incarnation > self.covers {
            *self = PayloadFetch { covers: entry.member.incarnation, ..PayloadFetch::default() };
        }
        self.acks = self.acks.saturating_add(1);
        let has_no_events = records.iter().all(|record| record.is_anti_entropy);
        if self.acks >= ACKS_BEFORE_SUSPICION && has_no_events && !self.has_suspected {
            (self.covers, self.has_suspected) = (self.covers.next(), true);
            let suspicion = Record { status: Status::Suspected, ..entry.bare_record() };
            view.ping(io, entry.destination(), &[suspicion], Piggyback::Nothing);
        }
    }
}
