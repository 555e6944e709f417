//! The safety rules of the election, rings, channels and maps. A test can switch one off, to show that the
//! simulator's checks notice its absence.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// A voter grants each term to one candidate.
    OneVotePerTerm,
    /// A voter answers no request from a term below its own.
    RefuseOlderTerm,
    /// A voter refuses a candidate whose log is behind its own.
    UpToDateCheck,
    /// A vote or a lease is granted only once its term is on the disk.
    SaveTermFirst,
    /// A voter acknowledges a write only once it is on the disk.
    SaveWriteFirst,
    /// A leader commits earlier entries only by committing one of its own term.
    CommitInOwnTerm,
    /// A change of voters is complete before the next begins.
    OneConfChange,
    /// A voter does not vote while a lease that it granted runs.
    WaitOutLease,
    /// A voter that restarts assumes that it had just granted a lease.
    LeaseOutlivesRestart,
    /// A leader counts its lease from when it asked.
    LeaseFromRequest,
    /// Whoever grants a lease allows for a slower clock at its holder.
    AllowForDrift,
    /// A vote, a lease or an acknowledgement counts only from the disk that the voter set names.
    CountByDisk,
    /// The first term needs the vote of every listed voter.
    UnanimousFounding,
    /// A voter takes entries only after one that it shares with the leader.
    LogMatching,
    /// Entries that replace others count as saved only once they have been written themselves.
    ResaveAfterTruncation,
    /// A snapshot stands where it began, so that later entries repair what changed meanwhile.
    ReplayOverSnapshot,
    /// A bad frame that was once durable is never taken for a torn write.
    RefuseDamage,
    /// A member takes no message from another group of the same name.
    OneGroup,
    /// A ring member counts its lease from when it asked.
    SessionFromRequest,
    /// A place in a view is void once its member's session has ended.
    MembershipLastsOneSession,
    /// A member installs no view that was made before its lease was granted.
    RefuseViewsBeforeLease,
    /// A member whose lease runs out stops using its views.
    LeaveViewsOnExpiry,
    /// A new leader assumes that every member has just been given a lease.
    WaitOutInheritedSessions,
    /// A member's short lease ends no later than the leader's own.
    LeaseWithinLeaders,
    /// A new leader also waits out the grace of each member that may lock.
    WaitOutGrace,
    /// A long lease keeps the grace that it began with.
    GraceIsFixed,
    /// Only a view that rests on long leases grants the lock.
    LockUnderLongLease,
    /// A member may forget a ring only once a view without it has been made.
    ReleaseAfterNextView,
    /// A release, or the answer to a query, waits until the writes before it are committed.
    AnswerAfterCommit,
    /// A member that opens a ring refuses the epochs that it surrendered in forgotten ones.
    EpochFloor,
    /// A ring that is forgotten and opened again repeats no epoch.
    EpochsRiseAcrossRings,
    /// A new ring's fences start above those of every forgotten ring.
    FenceFloor,
    /// A deletion applies only to the version of the counter that it first found.
    DeleteNamedVersion,
    /// A token is replaced only when each member that may have it has lost its lease.
    WaitOutSilentMembers,
    /// After a token is lost, numbers resume at the ceilings.
    JumpAfterLoss,
    /// A view is sent only once it is committed.
    SaveViewFirst,
    /// Ceilings are sent only once they are committed.
    SaveCeilingsFirst,
    /// No number at or above a ceiling is issued.
    StayBelowCeilings,
    /// A member never returns to a view that it has surrendered.
    SurrenderIsFinal,
    /// A member surrenders a view only after it has unlocked.
    NoSurrenderUnderLock,
    /// A member passes the token on only after it has unlocked.
    KeepTokenUnderLock,
    /// A revoked grant lasts for as long as its holder may have been told that it would.
    RevokeAtEndOfLease,
    /// A member takes each hop of the token once.
    AcceptHopOnce,
    /// A member takes only the token of its view.
    RefuseOtherEpoch,
    /// The token goes to the next member in the ring that wants it.
    RingOrder,
    /// A new leader learns from the log which batches have been applied.
    ApplyOnce,
    /// A batch of a proposer that was forgotten is refused.
    ProposerFloor,
    /// A batch is answered only once it is committed.
    AcknowledgeAfterCommit,
    /// A leader answers a read only while its lease runs.
    ReadUnderLease,
    /// A watch reads the changes since the first page of its list.
    ChangesSinceFirstPage,
    /// A watch skips the changes that a later page already had.
    SkipListedChanges,
}

#[cfg(test)]
thread_local!(static REMOVED: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) });

impl Rule {
    /// Outside tests, every rule is on.
    #[inline(always)]
    pub fn is_on(self) -> bool {
        cfg_select! {
            test => REMOVED.get() != Some(self),
            _ => true,
        }
    }
}

/// Runs `test` on this thread with a rule switched off.
#[cfg(test)]
pub(crate) fn without<T>(rule: impl Into<Option<Rule>>, test: impl FnOnce() -> T) -> T {
    let before = REMOVED.replace(rule.into());
    let outcome = test();
    REMOVED.set(before);
    outcome
}
