//! What members and the leader say to each other. Any message may be lost, repeated or late.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::{Bytes, CargoVersion, Epoch, Hop, MemberIndex, Numbers, View};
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
    ToLeader(Name, ToLeader),
    ToMember(Name, ToMember),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToLeader {
    StateReport(StateReport),
    /// Acknowledges a view.
    ViewAck(Epoch),
    /// Asks for higher ceilings.
    RaiseCeilings(Epoch, Numbers),
    /// Asks that a token request be sent to the token's last known holder, or to every member.
    RouteRequest {
        request: TokenRequest,
        broadcast: bool,
    },
    /// The token carries this request now.
    RequestQueued(TokenRequest),
    /// Asks that a token be delivered, because the direct link does not answer.
    Relay(Token),
    /// The sender has received this hop.
    TokenAck(Hop),
    /// Asks who has the token.
    HolderQuery,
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
    /// Starts a view change: asks for a report that surrenders this epoch.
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
    Refused(JoinError),
    /// Ceilings that a majority has saved.
    Ceilings(Epoch, Numbers),
    Token(Token),
    TokenRequest(TokenRequest),
    RequestQueued(TokenRequest),
    /// The token has made this hop, so there is no need to send it again.
    TokenAck(Hop),
    Holder(Option<Uuid>),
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
pub(crate) enum JoinError {
    NotAdmitted,
    Evicted,
    TooManyMembers,
    RecordFull,
    Unreadable,
}

/// A member's state of one ring, sent for a view change. Like Totem's Join message, it both gives
/// up the old view and asks to be in the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StateReport {
    /// Orders the reports of one participant.
    pub serial: u64,
    /// The member will never use or pass a token of this epoch or an earlier one.
    pub surrendered: Epoch,
    /// The session in which it asks to join the next view; `None` if it is leaving.
    pub joining: Option<u64>,
    pub has_waiters: bool,
    /// The last hop that it made or received itself.
    pub last_hop: Option<Hop>,
    pub next: Numbers,
    pub cargo_version: CargoVersion,
    pub cargo: Option<Bytes>,
}

impl StateReport {
    /// A leader saves what it is told, so a number out of range would stop the ring for good.
    pub fn is_valid(&self) -> bool {
        let StateReport { surrendered, next, cargo, .. } = self;
        are_valid(&[surrendered.serial, next.ticket, next.fence], cargo)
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
    pub requests: BTreeMap<MemberIndex, u64>,
    /// The hop at which the cargo last changed.
    pub written: u64,
    pub cargo_version: CargoVersion,
    /// Left out when the receiver has held the token since `written`.
    pub cargo: Option<Bytes>,
}

impl Token {
    pub fn is_valid(&self) -> bool {
        let Token { hop, next, ceilings, cargo, .. } = self;
        are_valid(&[hop.number, next.ticket, next.fence, ceilings.ticket, ceilings.fence], cargo)
    }
}

fn are_valid(numbers: &[u64], cargo: &Option<Bytes>) -> bool {
    numbers.iter().all(|&number| number <= MAX_RING_NUMBER)
        && cargo.as_ref().is_none_or(|cargo| cargo.0.len() <= MAX_CARGO)
}

/// A member's request for the token. It is forwarded along the token's hops to the holder.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TokenRequest {
    pub epoch: Epoch,
    pub member: MemberIndex,
    /// The last hop that the member held, or 0.
    pub held: u64,
    /// The hop along which it was last forwarded. It follows only later ones, so it cannot loop.
    pub via: u64,
    pub forwards_left: u8,
    /// Whether the holder should answer.
    pub confirm: bool,
}
