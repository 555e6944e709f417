//! Tells the host the news of a group's rings.

use crate::base::event_queue::Topic;
use crate::limits::MAX_RING_LEASES;
use crate::transport::Io;
use crate::{Event, Jump, Member, RingEvent, RingId};

pub(super) fn tell_host(io: &mut Io, ring: RingId, name: &str, news: RingEvent) {
    match news {
        RingEvent::ViewChanged => {}
        RingEvent::Lapsed { fence } => {
            io.log(
                Topic::Trouble,
                format_args!("ring {name:?}: the lock with fence {fence} lapsed"),
            );
        }
        RingEvent::Jumped(Jump { from, to, .. }) => {
            let line = format_args!(
                "ring {name:?}: the token was lost, so tickets jump from {from} to {to}"
            );
            io.log(Topic::Trouble, line);
        }
    }
    let kind = std::mem::discriminant(&news);
    io.events.replace(Event::Ring { ring, news }, |old| {
        matches!(old, Event::Ring { ring: of, news } if *of == ring && std::mem::discriminant(news) == kind)
    });
}

/// Takes back the news of a ring that is forgotten, so that the queue does not grow with the names.
pub(super) fn withdraw(io: &mut Io, ring: RingId) {
    io.events.withdraw(|event| matches!(event, Event::Ring { ring: of, .. } if *of == ring));
}

/// Asks whether a member may join. A host that is far behind is not asked, since the question comes
/// again after a lease.
pub(super) fn ask_host(io: &mut Io, name: &str, member: Member) {
    if io.events.len() < 4 * MAX_RING_LEASES {
        let uuid = member.uuid;
        io.events.replace(Event::Applicant { election: name.into(), member }, |old| {
            matches!(old, Event::Applicant { election, member } if election == name && member.uuid == uuid)
        });
    }
}
