//! Every timer of an election. Nearly all are a share of the lease, so that one option tunes them all.

use std::time::Duration;

use crate::base::safety::Rule;

/// A length in leases.
#[derive(Clone, Copy)]
pub(super) struct Timer(f64);

impl Timer {
    pub fn of(self, lease: Duration) -> Duration {
        lease.mul_f64(self.0)
    }
}

/// How long to wait for `lease` to pass on another clock, which may be 1% slower.
pub(crate) fn with_drift(lease: Duration) -> Duration {
    if Rule::AllowForDrift.is_on() { lease + lease / 100 } else { lease }
}

/// A sync that takes longer is slow. The floor keeps a short lease from calling every disk slow.
pub(super) fn slow_sync(lease: Duration) -> Duration {
    (lease / 8).max(Duration::from_millis(100))
}

/// A sync that takes less costs more in CPU than in waiting, so it pays to make fewer.
pub(super) const QUICK_SYNC: Duration = Duration::from_millis(2);

/// How much longer a candidate waits for votes that are only waiting for a disk.
pub(super) const SLOWEST_VOTE: Duration = Duration::from_secs(10);

/// Until a request to the leader is repeated, and how long the leader then lets a joining voter catch
/// up. These two must fit together on members whose leases differ.
pub(super) const REQUEST_RETRY: Duration = Duration::from_millis(50);
pub(super) const JOINER_WAIT: Duration = Duration::from_secs(1);
/// The same for a transfer, which an operator waits for, and for how long. Most have ended by then.
pub(super) const TRANSFER_RETRY: Duration = Duration::from_millis(3);
pub(super) const EAGER_TRANSFER: Duration = Duration::from_millis(150);

/// The lease that sets the pace of questions, unless the leader's is known to be longer too.
pub(super) const SLOWEST_PACE: Duration = Duration::from_secs(1);

pub(super) const NONE: Timer = Timer(0.0);
/// Between a leader's renewals, so that it can lose several in a row.
pub(super) const RENEWAL: Timer = Timer(0.25);
/// The same while a majority has not answered the last one.
pub(super) const RENEWAL_RETRY: Timer = Timer(0.0625);
/// Until a vote or pre-vote is asked for again. A lease is at least ten round trips.
pub(super) const RESEND: Timer = Timer(0.05);
/// What that pause grows to for a write, a read or a subscriber's question.
pub(super) const LONGEST_RESEND: Timer = Timer(0.5);
/// Until an unanswered question about a voter or the leader is asked again.
pub(super) const QUERY_RETRY: Timer = Timer(0.1);
/// Until a save that failed is tried again.
pub(super) const SAVE_RETRY: Timer = Timer(0.5);
/// Between the syncs that time a slow disk while nothing else is written.
pub(super) const DISK_PROBE: Timer = Timer(2.0);
/// For how long after a sync a voter's disk is taken to be working.
pub(super) const RECENT_SAVE: Timer = Timer(2.0);
/// Keeps the voters whose leases end together from all starting at once.
pub(super) const START_JITTER: Timer = Timer(0.02);
/// How long a voter defers to a better one, which needs a round trip or a round of the voters.
pub(super) const BULLY_DEFERRAL: Timer = Timer(0.125);
pub(super) const RING_DEFERRAL: Timer = Timer(0.25);
/// How long a voter leaves alone the candidate that it voted for.
pub(super) const HOLD_OFF: Timer = Timer(0.25);
/// How long a pre-vote, a vote and a new leader's first lease may take.
pub(super) const PRE_VOTE: Timer = Timer(0.5);
pub(super) const CANDIDACY: Timer = Timer(1.0);
pub(super) const FIRST_LEASE: Timer = Timer(2.0);
/// The pause after a split vote. As in Raft, its random part keeps the rivals from meeting again.
pub(super) const SPLIT_VOTE: Timer = Timer(0.1);
pub(super) const SPLIT_VOTE_JITTER: Timer = Timer(0.125);
/// The longest pause after ballots that fail one after another.
pub(super) const LONGEST_BACKOFF: Timer = Timer(1.0);
/// How long there is no leader before a voter that will not lead campaigns, to pass on its entries.
pub(super) const BLOCKED_ELECTION: Timer = Timer(0.5);
/// Between a leader's offers to hand over to a better voter.
pub(super) const TRANSFER_OFFER: Timer = Timer(0.5);
/// How long a preempted leader's host has to notice, before the voters are released.
pub(super) const STEP_DOWN_NOTICE: Timer = Timer(0.05);
/// How long the other voters leave the election to a transferee.
pub(super) const TRANSFER: Timer = Timer(0.125);
/// How long a transfer waits for a voter that declines. The leader hears only at a renewal that one
/// which had resigned, or had no rank, is willing again.
pub(super) const DECLINED_TRANSFER: Timer = Timer(1.0);
/// Between a member's questions about who leads, so that its news never runs out.
pub(super) const LEADER_QUERY: Timer = Timer(0.5);
/// Until a member that knows no voter asks everyone. A command waits for this.
pub(super) const FIRST_SEARCH: Timer = Timer(0.04);
/// How long news of a leader or a voter may still be passed around.
pub(super) const MEMORY: Timer = Timer(2.0);
/// Between a leader's announcements to a random member, which may be in another group.
pub(super) const ADVERTISEMENT: Timer = Timer(1.0);
/// Between the notices of a superseded group, since any may be lost.
pub(super) const CONFLICT_NOTICE: Timer = Timer(10.0);
/// Without voters: how long it takes to hear a sitting leader, and how long one that resigned waits.
pub(super) const LISTENING: Timer = Timer(0.5);
pub(super) const ABSTENTION: Timer = Timer(2.0);
