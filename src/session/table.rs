//! The leader's side of all sessions, for one term.

use std::collections::BTreeSet;
use std::time::Duration;

use super::types::{Grant, LeaseKind, ParticipantId, Renewal, Session, default_ttl};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::base::safety::Rule;
use crate::election::{Election, with_drift};
use crate::limits::MAX_RING_LEASES;

struct Row {
    peer: Peer,
    session: Session,
    short_until: Time,
    long_until: Time,
}

pub(crate) struct SessionTable {
    /// When every short lease from an earlier leader has run out.
    pub inherited_until: Time,
    /// A row is due when its short lease ends, and again when its long one does.
    rows: DeadlineMap<ParticipantId, Row>,
    /// Participants that have quit, for as long as an earlier leader's lease might still run.
    has_quit: DeadlineMap<ParticipantId>,
    /// Participants of which a lease has begun or ended, until the owner takes them.
    changed: BTreeSet<ParticipantId>,
    /// How many it has taken.
    pub changes: u64,
}

impl SessionTable {
    pub fn new(election: &Election) -> SessionTable {
        SessionTable {
            inherited_until: election.inherited_lease_until(),
            rows: DeadlineMap::default(),
            has_quit: DeadlineMap::default(),
            changed: BTreeSet::new(),
            changes: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn has_room_for(&self, id: ParticipantId) -> bool {
        self.len() < MAX_RING_LEASES || self.rows.get(id).is_some()
    }

    /// Renews a participant's leases, unless it has gone on to later ones.
    pub fn grant(
        &mut self,
        now: Time,
        election: &Election,
        (peer, run): (Peer, u64),
        renewal: Renewal,
    ) -> Option<Grant> {
        let (id, lease) = (ParticipantId { uuid: peer.uuid, run }, election.lease());
        let Renewal { mut session, is_new, ttl, asked } = renewal;
        let ttl = ttl.unwrap_or(default_ttl(lease));
        if election.is_voteless() {
            session.grace_ms = 0;
        } else if is_new {
            session = session.with_grace(ttl.saturating_sub(lease));
        }
        let left = match Rule::LeaseWithinLeaders.is_on() {
            true => without_drift(election.lease_until() - now),
            false => ttl,
        };
        let short = left.min(ttl);
        let long = (short + session.grace(LeaseKind::Long)).min(ttl);

        let (short_until, long_until) = (now + with_drift(short), now + with_drift(long));
        let mut row = Row { peer, session, short_until, long_until };
        match self.rows.get(id) {
            Some(old) if old.session.short > session.short => return None,
            Some(old) if old.session.short == session.short && now < old.short_until => {}
            _ => _ = self.changed.insert(id),
        }
        if let Some(old) = self.rows.get(id).filter(|old| old.session.long == session.long) {
            row.short_until = short_until.max(old.short_until);
            row.long_until = long_until.max(old.long_until);
        }
        self.rows.insert(id, row.short_until, row);
        Some(Grant { session, asked, short, long, pace: lease.min(ttl) })
    }

    /// Takes a participant's word that it will use no lease again.
    pub fn quit(&mut self, now: Time, id: ParticipantId, session: Session) {
        self.rows.remove(id);
        self.changed.insert(id);
        let until = self.inherited_end(LeaseKind::Long, session);
        if now < until && self.has_quit.len() < MAX_RING_LEASES {
            self.has_quit.insert(id, until, ());
        }
    }

    /// When a lease that an earlier leader granted in this session has run out.
    pub fn inherited_end(&self, kind: LeaseKind, session: Session) -> Time {
        let grace = if Rule::WaitOutGrace.is_on() { session.grace(kind) } else { Duration::ZERO };
        self.inherited_until + with_drift(grace)
    }

    /// Whether the participant may still consider this lease valid.
    pub fn is_live(&self, now: Time, kind: LeaseKind, id: ParticipantId, session: Session) -> bool {
        if let Some(row) = self.rows.get(id) {
            let until = if kind == LeaseKind::Short { row.short_until } else { row.long_until };
            // A renewal under a later number proves that the member has ended this lease.
            if row.session.number(kind) > session.number(kind) {
                return false;
            } else if row.session.number(kind) == session.number(kind) && now < until {
                return true;
            }
        }
        now < self.inherited_end(kind, session)
            && self.has_quit.get(id).is_none()
            && Rule::WaitOutInheritedSessions.is_on()
    }

    /// Whether a participant has stopped renewing, though its long lease may still run.
    pub fn is_silent(&self, now: Time, id: ParticipantId) -> bool {
        self.rows.get(id).map_or(self.inherited_until, |row| row.short_until) <= now
    }

    /// The participant, if it has a lease from this leader.
    pub fn get(&self, id: ParticipantId) -> Option<Peer> {
        self.rows.get(id).map(|row| row.peer)
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.rows.iter().map(|(_, row)| row.peer)
    }

    /// The next participant of which a lease has begun or ended.
    pub fn poll_change(&mut self, now: Time) -> Option<ParticipantId> {
        while self.has_quit.pop_expired(now).is_some() {}
        let Some((id, row)) = self.rows.pop_expired(now) else {
            return self.changed.pop_first().inspect(|_| self.changes += 1);
        };
        self.changes += 1;
        if now < row.long_until {
            self.rows.insert(id, row.long_until, row);
        }
        Some(id)
    }

    pub fn deadline(&self) -> Time {
        self.rows.deadline()
    }
}

/// The longest time on a member's clock that is sure to be over when `span` is on the leader's.
fn without_drift(span: Duration) -> Duration {
    let second = Duration::from_secs(1);
    span.div_f64(with_drift(second).div_duration_f64(second))
}
