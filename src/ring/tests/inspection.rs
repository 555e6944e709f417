//! Who holds a lock and who waits, and revocations.

use super::hosts::{Hosts, MOMENT, PATIENCE, TTL, assert_fails};
use super::probe;
use crate::ring::{LeaveMode, Request};
use crate::sim::{ELECTION, LEASE, seeds, uuid_of};
use crate::{Answer, LockInfo, LockState};

impl Hosts {
    fn lock_info(&mut self, member: usize) -> LockInfo {
        let id = self.query(member, |node| node.start_lock_info(ELECTION, "a", PATIENCE));
        let Ok(Answer::Lock(info)) = self.wait(id) else { panic!("there is no answer") };
        info
    }

    fn is_revoked(&mut self, member: usize, fence: u64) -> bool {
        self.act_on(member, 0, |node, ring| node.is_revoked(ring, fence)).unwrap()
    }
}

#[test]
fn the_waiters_are_those_in_the_view_and_those_that_wait_to_join() {
    let mut hosts = Hosts::idle(1, 5);
    assert_eq!(hosts.lock_info(0), LockInfo::default());
    (1..4).for_each(|member| hosts.open(member, 0));
    hosts.run_for(LEASE);
    let fence = hosts.lock(3);
    hosts.ask(1, 0, Request::Lock, PATIENCE);
    hosts.run_for(LEASE);
    let info = hosts.lock_info(0);
    assert_eq!((info.state, info.holder), (LockState::Held, Some(uuid_of(3))));
    assert_eq!((info.fence, info.waiters), (Some(fence), vec![uuid_of(1)]));
    assert!((LEASE..LEASE + MOMENT).contains(&info.age));
    hosts.ask_by_name(4, 0, PATIENCE);
    hosts.run_for(MOMENT);
    assert_eq!(hosts.lock_info(2).waiters, [1, 4].map(uuid_of));
}

#[test]
fn a_waiter_that_has_left_or_crashed_is_not_listed() {
    let mut hosts = Hosts::formed(1, 5);
    hosts.lock(3);
    [1, 2, 4].into_iter().for_each(|member| _ = hosts.ask(member, 0, Request::Lock, PATIENCE));
    hosts.run_for(MOMENT);
    hosts.close(1, 0, LeaveMode::Immediate);
    hosts.cluster.crash(4);
    hosts.run_for(LEASE * 2);
    assert_eq!(hosts.lock_info(0).waiters, [uuid_of(2)]);
}

#[test]
fn a_crashed_holder_is_named_within_about_a_lease_whether_or_not_it_led() {
    for holder in [3, 0] {
        let mut hosts = Hosts::formed(1, 4);
        hosts.lock(holder);
        hosts.cluster.crash(holder);
        let start = hosts.cluster.now();
        let info = hosts.lock_info(2);
        assert_eq!((info.state, info.holder), (LockState::Unreachable, Some(uuid_of(holder))));
        assert!(hosts.cluster.now() - start < LEASE * 2);
    }
}

#[test]
fn a_revoked_grant_keeps_the_time_that_it_was_promised_and_gets_no_more() {
    for seed in seeds(10) {
        let mut hosts = Hosts::idle(seed, 5);
        let (fence, other) = (hosts.lock_by_name(3, 0), hosts.lock_by_name(3, 1));
        let waiter = hosts.ask_by_name(2, 0, PATIENCE);
        let hasty = hosts.revoke(4, 0, fence, MOMENT);
        assert_fails(hosts.wait(hasty), "may have been revoked");
        assert!(hosts.is_revoked(3, fence) && hosts.lock_info(4).state == LockState::Revoked);
        let promised = probe::held_until(&hosts.cluster, 3, 0, fence).unwrap();
        let patient = hosts.revoke(4, 0, fence, PATIENCE);
        hosts.resign();
        hosts.wait(patient).unwrap();
        assert!((promised..promised + LEASE / 5).contains(&hosts.cluster.time_at(3)));
        assert_eq!(hosts.number(waiter), fence + 1);
        assert_eq!(
            [(0, fence), (1, other)].map(|it| hosts.unlock(3, it.0, it.1)),
            [false, true].map(Some)
        );
    }
}

#[test]
fn a_revocation_ends_with_the_unlock_and_spares_the_next_grant() {
    let mut hosts = Hosts::formed(1, 4);
    let first = hosts.lock(3);
    let id = hosts.revoke(2, 0, first, LEASE);
    hosts.run_for(MOMENT);
    assert_eq!(hosts.unlock(3, 0, first), Some(true));
    let second = hosts.lock(3);
    hosts.wait(id).unwrap();
    hosts.run_for(TTL * 2);
    assert!(hosts.holds(3, second) && !hosts.is_revoked(3, second));
}

#[test]
fn the_revocation_of_a_holder_that_is_cut_off_waits_out_its_session() {
    let mut hosts = Hosts::formed(1, 4);
    let fence = hosts.lock(3);
    hosts.cluster.partition(&[3]);
    let id = hosts.revoke(2, 0, fence, PATIENCE);
    hosts.wait(id).unwrap();
    assert!(!hosts.holds(3, fence));
}
