//! What members and the leader say to each other. Any message may be lost, repeated or late.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::types::{
    Bytes, CargoVersion, CounterVersion, Epoch, Hop, MemberIndex, Numbers, View, ViewDelta, Wants,
};
use crate::base::member::Peer;
use crate::limits::{MAX_CARGO, MAX_RING_NUMBER};
use crate::session::{Grant, Renewal, Session};
use crate::{LockInfo, RingInfo};

/// A ring's name.
pub(crate) type Name = Arc<str>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Renew(Renewal),
    Lease {
        run: u64,
        grant: Grant,
        /// The latest view of any ring when the leader granted this.
        last_epoch: Epoch,
    },
    /// The sender will use no lease again.
    Quit(Session),
    /// The receiver takes no part in any ring until it restarts.
    Evicted {
        boot: u64,
    },
    /// The leader gives the receiver no lease.
    Refused(JoinError),
    /// `id` is the sender's request.
    Query {
        id: u64,
        query: Query,
    },
    Reply {
        run: u64,
        id: u64,
        reply: Reply,
    },
    ToLeader(Name, ToLeader),
    ToMember(Name, ToMember),
}

/// A question that needs no session, and for which the leader keeps nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Query {
    /// Who has this ring's token?
    Holder(Name),
    /// Who holds its lock?
    LockHolder(Name),
    /// Who holds its lock, and who waits?
    LockInfo(Name),
    /// The same, and revokes the grant with this fence if that is the one.
    Revoke(Name, u64),
    /// Which rings follow this name?
    List(String),
    /// Deletes this version of a ring's counter, or asks for the version.
    Delete(Name, Option<CounterVersion>),
}

impl Query {
    pub fn name(&self) -> Option<&str> {
        match self {
            Query::Holder(name)
            | Query::LockHolder(name)
            | Query::LockInfo(name)
            | Query::Revoke(name, _)
            | Query::Delete(name, _) => Some(name),
            Query::List(_) => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    Holder(Option<Uuid>),
    Lock(LockInfo),
    Page { after: String, rings: Vec<RingInfo>, is_last: bool },
    Counter(CounterVersion),
    Deleted,
    Refused(JoinError),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToLeader {
    StateReport(StateReport),
    /// Acknowledges a view.
    ViewAck(Epoch),
    /// Asks for the whole of a view, since the sender lacks the one before.
    ViewRequest(Epoch),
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
    /// Asks to be told if the lock is held, for the sender's try-locks up to this request.
    TryLock(u64),
    /// The answer of the member that has the token, to be passed on.
    LockStatus {
        query: LockQuery,
        is_locked: bool,
    },
    /// Its answer to [`ToMember::Inspect`]. The leader adds the waiters that only it knows of.
    Inspected {
        query: LockQuery,
        info: LockInfo,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ToMember {
    View(Arc<View>),
    ViewDelta(Arc<ViewDelta>),
    /// Starts a view change: asks for a report that surrenders this epoch.
    Recall {
        epoch: Epoch,
        with_cargo: bool,
    },
    /// The member that sent this report may exit. If `is_final`, it may also forget the ring. Each
    /// run counts its reports afresh.
    Released {
        run: u64,
        serial: u64,
        is_final: bool,
    },
    Refused(JoinError),
    /// Ceilings that a majority has saved.
    Ceilings(Epoch, Numbers),
    Token(Token),
    TokenRequest(TokenRequest),
    RequestQueued(TokenRequest),
    /// The token has made this hop, so there is no need to send it again.
    TokenAck(Hop),
    /// Only the member that has the token answers.
    LockQuery(LockQuery),
    /// The same, for all that it knows of the lock. It first revokes the grant with this fence.
    Inspect {
        query: LockQuery,
        revoke: Option<u64>,
    },
    /// The member that had the token when the leader last heard was silent after this request was made.
    HolderSilent {
        run: u64,
        id: u64,
    },
    /// The lock was held at some moment after this request was made.
    Locked {
        run: u64,
        id: u64,
    },
}

impl ToMember {
    /// The view that this message installs or recalls.
    pub fn view_epoch(&self) -> Option<Epoch> {
        match self {
            ToMember::View(view) => Some(view.epoch),
            ToMember::ViewDelta(delta) => Some(delta.epoch),
            ToMember::Recall { epoch, .. } => Some(*epoch),
            _ => None,
        }
    }
}

/// A question about the lock. It names its asker, so that the leader keeps no state for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LockQuery {
    pub asker: Peer,
    pub run: u64,
    pub id: u64,
    /// A try-lock needs no answer while the lock is free.
    pub is_try: bool,
}

/// Why the leader refuses a member or a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum JoinError {
    NotAdmitted,
    Evicted,
    TooManyMembers,
    TooManySessions,
    TooManyRings,
    TooManyCounters,
    StateFull,
    InUse,
    Unreadable,
}

/// A member's state of one ring, sent for a view change. Like Totem's Join message, it both gives
/// up the old view and asks to be in the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StateReport {
    /// Orders the reports of one participant.
    pub serial: u64,
    /// The member will never use or pass a token of this epoch or an earlier one.
    pub surrendered: Epoch,
    /// The session in which it asks to join the next view; `None` if it is leaving.
    pub joining: Option<Session>,
    /// Whether a caller waits: for the token, or for the member to have left.
    pub has_waiters: bool,
    pub wants: Wants,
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
