//! The rules that the ring's promises rest on. Tests break each in turn, to show that the
//! simulator notices.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// A member counts its lease from before it asked.
    CountFromAsking,
    /// The leader waits 1% longer than the lease that it gave.
    AllowForDrift,
    /// A seat is void once its holder's lease has run out.
    SeatLastsOneSession,
    /// No lease is longer than the voters' record says.
    SaveLeaseFirst,
    /// A new leader assumes that its predecessor has just given everybody a lease.
    WaitOutEarlierLeaders,
    /// A token that may be alive is replaced only when the silent members' leases are over.
    WaitOutLeases,
    /// Numbers that a lost member may have issued are skipped.
    JumpAfterALoss,
    /// A view is on a majority of disks before anybody hears of it.
    SaveViewFirst,
    /// So is a ceiling.
    SaveCeilingsFirst,
    /// No number reaches its ceiling.
    StayBelowCeilings,
    /// A member never takes a seat in a view that it has surrendered.
    SurrenderIsFinal,
    /// A lock holder does not surrender.
    SurrenderAfterUnlock,
    /// Nor does it pass the token on.
    PassAfterUnlock,
    /// A member accepts each hop once.
    DropDuplicates,
    /// And only in the epoch of its own view.
    RefuseOldTokens,
    /// The token goes to the next member in ring order that wants it.
    PassInRingOrder,
}

#[cfg(test)]
thread_local! {
    pub(super) static BROKEN: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

impl Rule {
    #[inline]
    pub fn holds(self) -> bool {
        #[cfg(test)]
        return BROKEN.get() != Some(self);
        #[cfg(not(test))]
        true
    }
}
