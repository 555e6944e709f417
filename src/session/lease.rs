//! The member's side of a session.

use std::time::Duration;

use super::types::{Grant, LeaseKind, Renewal, Session};
use crate::Time;
use crate::base::safety::Rule;

/// A member can lose several renewals in a row.
const RENEWALS_PER_LEASE: u32 = 5;
/// A leader whose own lease is nearly over grants little, and is asked again halfway through that,
/// but no more often than this.
const MAX_RENEWALS_PER_LEASE: u32 = 20;

#[derive(Default)]
pub(crate) struct Leases {
    session: Session,
    /// Each is `None` until the lease of the present number has begun.
    short_until: Option<Time>,
    long_until: Option<Time>,
    pub renew_at: Time,
    renewed_at: Time,
}

impl Leases {
    /// The session, once its long lease has begun.
    pub fn session(&self) -> Option<Session> {
        self.long_until.map(|_| self.session)
    }

    /// Whether `session` names the present lease of this kind, even if that has yet to begin.
    pub fn is_current(&self, kind: LeaseKind, session: Session) -> bool {
        session.number(kind) == self.session.number(kind)
    }

    #[inline]
    pub fn until(&self, kind: LeaseKind) -> Option<Time> {
        match kind {
            LeaseKind::Short => self.short_until,
            LeaseKind::Long => self.long_until,
        }
    }

    #[inline]
    pub fn is_valid(&self, kind: LeaseKind, now: Time) -> bool {
        self.until(kind).is_some_and(|until| now < until)
    }

    /// When the first of the leases runs out.
    pub fn expires_at(&self) -> Time {
        self.short_until.or(self.long_until).unwrap_or(Time::NEVER)
    }

    /// Ends a lease for good. The short one ends with the long one.
    pub fn end(&mut self, kind: LeaseKind) {
        let step = u64::from(Rule::MembershipLastsOneSession.is_on());
        (self.session.short, self.short_until) = (self.session.short + step, None);
        if kind == LeaseKind::Long {
            (self.session.long, self.long_until) = (self.session.long + step, None);
        }
        self.renew_at = Time::ZERO;
    }

    /// The renewal to send, if one is due. Unless it is answered, the next is due after `retry`.
    pub fn renewal(
        &mut self,
        now: Time,
        ttl: Option<Duration>,
        retry: Duration,
    ) -> Option<Renewal> {
        (self.renew_at <= now).then(|| {
            (self.renewed_at, self.renew_at) = (now, now + retry);
            let is_new = self.long_until.is_none() || !Rule::GraceIsFixed.is_on();
            Renewal { session: self.session, is_new, ttl, asked: now.as_nanos() }
        })
    }

    /// Takes a grant, and returns whether a lease began with it.
    pub fn accept(&mut self, now: Time, grant: Grant) -> bool {
        let asked = Time::from_nanos(grant.asked);
        let from = if Rule::SessionFromRequest.is_on() { asked.min(now) } else { now };
        let is_new = self.long_until.is_none();
        let mut long_until = from + grant.long;
        // Two leaders may each have answered a first renewal, with different graces.
        if !is_new && Rule::GraceIsFixed.is_on() {
            long_until = long_until.min(from + grant.short + self.session.grace(LeaseKind::Long));
        }
        if !self.is_current(LeaseKind::Long, grant.session) || long_until <= now {
            return false;
        }
        if is_new {
            self.session.grace_ms = grant.session.grace_ms;
        }
        self.long_until = self.long_until.max(Some(long_until));

        let short_until = long_until.min(from + grant.short);
        if !self.is_current(LeaseKind::Short, grant.session) || short_until <= now {
            return is_new;
        }
        let (soonest, latest) =
            (grant.pace / MAX_RENEWALS_PER_LEASE, grant.pace / RENEWALS_PER_LEASE);
        // A late grant must not draw a renewal at once, or duplicates would multiply without end.
        self.renew_at =
            (from + (grant.short / 2).clamp(soonest, latest)).max(self.renewed_at + soonest);
        let began = self.short_until.is_none();
        self.short_until = self.short_until.max(Some(short_until));
        began
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_of_a_late_grant_draw_one_renewal() {
        let (mut leases, lease) = (Leases::default(), Duration::from_secs(1));
        let Renewal { session, asked, .. } = leases.renewal(Time::ZERO, None, lease).unwrap();
        let grant = Grant { session, asked, short: lease, long: lease, pace: lease };
        let now = Time::ZERO + lease / 2;
        let renewals = (0..5).filter_map(|_| {
            leases.accept(now, grant);
            leases.renewal(now, None, lease)
        });
        assert_eq!(renewals.count(), 1);
    }
}
