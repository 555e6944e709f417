//! The ring's promises, checked for one ring against all that the simulated hosts are told.

use std::collections::{BTreeMap, BTreeSet};

use super::probe::{Membership, held_until, holds, is_lost};
use crate::ring::types::{Hop, MemberIndex};
use crate::sim::Cluster;
use crate::{Epoch, Jump, Time};

#[derive(Default)]
pub struct Checker {
    pub ring: usize,
    pub next_ticket: u64,
    pub last_fence: u64,
    pub gaps: usize,
    /// Every grant that may still be valid: the member and the fence.
    grants: Vec<(usize, u64)>,
    /// The latest grant and how long `held_for` has said that it lasts, until its host gives it up.
    promise: Option<(usize, u64, Membership, Time)>,
    /// The members that may have had the token since the last ticket.
    holders: Vec<Membership>,
    /// For each request that the token carries, the hop at which it was first seen.
    owed: BTreeMap<(Epoch, MemberIndex), u64>,
    /// Each member's requests for the token that have not ended.
    pub waiting: BTreeMap<usize, BTreeSet<u64>>,
    /// Those of them that were waiting when the token last came.
    due: BTreeMap<usize, BTreeSet<u64>>,
}

impl Checker {
    /// A grant that is seen to be over is dropped, so if it revived it would not be missed: the
    /// host's later `unlock` would succeed, which `check_unlock` refuses.
    pub fn check_grants(&mut self, cluster: &Cluster) {
        self.grants.retain(|&(member, fence)| holds(cluster, member, self.ring, fence));
        assert!(self.grants.len() <= 1, "unsafe: two holders, {:?}", self.grants);
        if let Some((member, fence, by, promised)) = self.promise.take() {
            let until = held_until(cluster, member, self.ring, fence);
            let is_kept = until.unwrap_or(cluster.time_at(member)) >= promised;
            assert!(is_kept || is_lost(cluster, &by), "unsafe: grant {fence} was cut short");
            self.promise = until.map(|until| (member, fence, by, until));
        }
    }

    /// A host has given a command that may end its own grant.
    pub fn excuse(&mut self, member: usize) {
        if let Some((.., promised)) = self.promise.as_mut().filter(|it| it.0 == member) {
            *promised = Time::ZERO;
        }
    }

    pub fn revoked(&self, cluster: &Cluster, fence: u64) {
        let is_held = |&(member, _): &(usize, u64)| holds(cluster, member, self.ring, fence);
        assert!(!self.grants.iter().any(is_held), "unsafe: grant {fence} outlived its revocation");
    }

    pub fn check_unlock(&self, member: usize, fence: u64) {
        assert!(self.grants.contains(&(member, fence)), "unsafe: grant {fence} revived");
    }

    pub fn granted(&mut self, member: usize, by: Membership, fence: u64) {
        assert!(fence > self.last_fence, "unsafe: fence {fence} follows {}", self.last_fence);
        self.last_fence = fence;
        self.grants.push((member, fence));
        self.promise = Some((member, fence, by, Time::ZERO));
    }

    pub fn issued(
        &mut self,
        cluster: &Cluster,
        by: Membership,
        first: u64,
        count: u64,
        jump: Option<Jump>,
    ) {
        let expected = self.next_ticket;
        assert!(first >= expected, "unsafe: ticket {first} follows {}", expected - 1);
        if first > expected {
            let any_lost = self.holders.iter().any(|member| is_lost(cluster, member));
            assert!(any_lost, "unsafe: tickets skip from {expected} to {first} with no loss");
            assert_eq!(jump.map(|jump| jump.to), Some(first), "unsafe: a jump was not reported");
            self.gaps += 1;
        }
        self.next_ticket = first + count;
        self.holders.clear();
        self.holders.push(by);
    }

    pub fn may_have_token(&mut self, member: Membership) {
        if !self.holders.contains(&member) {
            self.holders.push(member);
        }
    }

    pub fn arrived(&mut self, member: usize) {
        self.due.insert(member, self.waiting.get(&member).cloned().unwrap_or_default());
    }

    /// One turn of the ring serves every member that wants the token, and all its waiters.
    pub fn passed(&mut self, member: usize, hop: Hop, requests: &[MemberIndex], size: usize) {
        if let (Some(due), Some(waiting)) = (self.due.get(&member), self.waiting.get(&member)) {
            assert!(due.is_disjoint(waiting), "unsafe: the token left {member}'s waiters unserved");
        }
        self.owed.remove(&(hop.epoch, hop.to));
        for &index in requests {
            self.owed.entry((hop.epoch, index)).or_insert(hop.number);
        }
        for (&(_, index), &since) in self.owed.range((hop.epoch, 0)..=(hop.epoch, MemberIndex::MAX))
        {
            let hops = hop.number.saturating_sub(since) + 1;
            assert!(hops < size as u64, "unsafe: {index} was passed over for {hops} hops");
        }
    }
}
