//! Gets a payload out of a stock member whose anti-entropy never reaches its own record.
//!
//! Such a member states its payload only along with an event about itself, and larger events may
//! crowd that out until it expires. A suspicion makes it refute, which is a new event. That also
//! outdates every copy of the payload, so it is a last resort, tried once for each change.

use foldhash::HashMap;
use uuid::Uuid;

use super::compose::Filling;
use super::{Swim, Table};
use crate::transport::Io;
use crate::wire::Record;
use crate::{Incarnation, Status};

const ACKS_BEFORE_SUSPICION: u32 = 32;
/// After so many fruitless acks, one ping a heartbeat is enough.
const ACKS_IN_A_HURRY: u32 = 256;

#[derive(Default)]
struct Hunt {
    /// The latest incarnation that is no new change: our own suspicion raises it too.
    covers: Incarnation,
    acks: u32,
    has_suspected: bool,
}

/// One hunt for each sponsored member whose payload we lack.
#[derive(Default)]
pub(super) struct Hunts(HashMap<Uuid, Hunt>);

impl Hunts {
    pub fn is_urgent(&self, uuid: Uuid) -> bool {
        self.0.get(&uuid).is_none_or(|hunt| hunt.acks < ACKS_IN_A_HURRY)
    }

    pub fn forget_finished(&mut self, table: &Table) {
        self.0.retain(|&uuid, _| table.get(uuid).is_some_and(|entry| !entry.is_current));
    }
}

impl Swim {
    /// Takes the records of an ack from a sponsored member, after they have been merged.
    pub(super) fn hunt_payload(&mut self, io: &mut Io, uuid: Uuid, records: &[Record]) {
        let entry = self.table.get(uuid);
        let Some(entry) = entry.filter(|entry| entry.is_live() && !entry.is_current) else {
            return;
        };
        let hunt = self.sponsor.hunts.0.entry(uuid).or_default();
        if entry.member.incarnation > hunt.covers {
            *hunt = Hunt { covers: entry.member.incarnation, ..Hunt::default() };
        }
        hunt.acks = hunt.acks.saturating_add(1);
        let has_no_events = records.iter().all(|record| record.is_anti_entropy);
        if hunt.acks >= ACKS_BEFORE_SUSPICION && has_no_events && !hunt.has_suspected {
            (hunt.covers, hunt.has_suspected) = (hunt.covers.next(), true);
            let suspicion = Record { status: Status::Suspected, ..entry.bare_record() };
            self.ping(io, entry.destination(), &[suspicion], Filling::Nothing);
        }
    }
}
