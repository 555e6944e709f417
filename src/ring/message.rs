//! What members and the leader say to each other. Any message may be lost, repeated or late.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::{Bytes, Epoch, Hop, Numbers, Place, Stamp, View};
use crate::base::member::Peer;
use crate::limits::{MAX_CARGO, MAX_RING_NUMBER};

/// A ring's name.
pub(crate) type Name = Arc<str>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Asks the leader for a lease. `asked` is the member's clock, and comes back in the answer.
    Renew {
        session: u64,
        asked: u64,
    },
    Lease {
        run: u64,
        session: u64,
        asked: u64,
        duration: Duration,
    },
    /// The receiver takes no part in any ring until it restarts.
    Evicted {
        boot: u64,
    },
    /// The leader cannot read what the rings share, so it gives no lease.
    Unreadable,
    Up(Name, ToLeader),
    Down(Name, ToMember),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToLeader {
    Report(Report),
    /// Acknowledges a view.
    Seated(Epoch),
    /// Asks for higher ceilings.
    Raise(Epoch, Numbers),
    /// Asks that a want be sent to the token's last known holder, or to every member.
    Find {
        want: Want,
        everywhere: bool,
    },
    /// The token carries this want now.
    Noted(Want),
    /// Asks that a token be delivered, because the direct link does not answer.
    Relay(Token),
    /// The sender has received this hop.
    Seen(Hop),
    /// Asks who has the token.
    Locate,
    /// Asks who holds the lock, for the sender's requests up to this id.
    LockQuery(u64),
    /// The answer of the member that has the token, to be passed on.
    LockStatus {
        query: LockQuery,
        is_locked: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToMember {
    View(Arc<View>),
    /// Asks for a report that surrenders this epoch.
    Recall {
        epoch: Epoch,
        with_cargo: bool,
    },
    /// The leader needs nothing more from the member that sent this report. Each run counts its
    /// reports afresh.
    Released {
        run: u64,
        serial: u64,
    },
    Refused(Refusal),
    /// Ceilings that a majority has saved.
    Ceilings(Epoch, Numbers),
    Token(Token),
    Want(Want),
    Noted(Want),
    /// The token has made this hop, so there is no need to send it again.
    Seen(Hop),
    Located(Option<Uuid>),
    /// Only the member that has the token answers.
    LockQuery(LockQuery),
    /// Who held the lock at some moment after the request with this id was made.
    LockHolder(u64, Option<Uuid>),
}

/// A question about the lock. It names its asker, so that the leader keeps no state for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LockQuery {
    pub asker: Peer,
    pub id: u64,
}

/// Why the leader keeps a member out of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    NotAdmitted,
    Evicted,
    TooManyMembers,
    RecordFull,
    Unreadable,
}

/// All that a member outside any running view knows of a ring. It both surrenders and applies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    /// Orders the reports of one party.
    pub serial: u64,
    /// The member will never use or pass a token of this epoch or an earlier one.
    pub surrendered: Epoch,
    /// The session in which it asks for a seat, if it does.
    pub applying: Option<u64>,
    pub has_waiters: bool,
    /// The last hop that it made or received itself.
    pub trail: Option<Hop>,
    pub next: Numbers,
    pub stamp: Stamp,
    pub cargo: Option<Bytes>,
}

impl Report {
    /// A leader saves what it is told, so a number out of range would stop the ring for good.
    pub fn is_sound(&self) -> bool {
        let Report { surrendered, next, cargo, .. } = self;
        are_sound(&[surrendered.serial, next.ticket, next.fence], cargo)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Token {
    pub hop: Hop,
    pub next: Numbers,
    pub ceilings: Numbers,
    /// The numbers that the epoch began with.
    pub start: Numbers,
    /// The members that wait for the token, each with the last hop that it held.
    pub wants: BTreeMap<Place, u64>,
    /// The hop at which the cargo last changed.
    pub written: u64,
    pub stamp: Stamp,
    /// Left out when the receiver has held the token since `written`.
    pub cargo: Option<Bytes>,
}

impl Token {
    pub fn is_sound(&self) -> bool {
        let Token { hop, next, ceilings, cargo, .. } = self;
        are_sound(&[hop.number, next.ticket, next.fence, ceilings.ticket, ceilings.fence], cargo)
    }
}

fn are_sound(numbers: &[u64], cargo: &Option<Bytes>) -> bool {
    numbers.iter().all(|&number| number <= MAX_RING_NUMBER)
        && cargo.as_ref().is_none_or(|cargo| cargo.0.len() <= MAX_CARGO)
}

/// A member's request for the token. It follows the token's trail until it meets it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Want {
    pub epoch: Epoch,
    pub member: Place,
    /// The last hop that the member held, or 0.
    pub held: u64,
    /// The hop that led the want to its receiver. It only moves on to later ones.
    pub via: u64,
    pub forwards_left: u8,
    /// Whether the holder should answer.
    pub confirm: bool,
}
