//! Asking who holds a lock, and revoking a grant.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::answer::{answered, swimring_answer};
use super::election::swimring_election;
use super::request::start;
use super::request::swimring_request_kind::*;
use super::ring_members::query;
use super::status::{guard, swimring_status};
use crate::{Answer, Election};

/// Asks who holds a ring's lock and who waits, without joining the ring. `swimring_lock_info_read`
/// reads the `data` of the answer to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_lock_info(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::lock_info, ring, timeout_seconds) };
    answered(answer, || body().map(Answer::Lock))
}

/// `swimring_election_lock_info` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_lock_info(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::start_lock_info, ring, timeout_seconds) };
    start(SWIMRING_REQUEST_LOCK_INFO, user, request, body)
}

/// Stops the renewal of the grant with this fence, whoever holds it, and waits until that grant has
/// ended. That takes at most its holder's session ttl. A grant that is over already is no error.
/// After a timeout the grant may have been revoked all the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_revoke_lock(
    election: Option<&swimring_election>,
    ring: *const c_char,
    fence: u64,
    timeout_seconds: f64,
) -> swimring_status {
    let call =
        |election: &Election, ring: &str, timeout| election.revoke_lock(ring, fence, timeout);
    // SAFETY: the header's convention for text.
    guard(|| unsafe { query(election, call, ring, timeout_seconds) })
}

/// `swimring_election_revoke_lock` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_revoke_lock(
    election: Option<&swimring_election>,
    ring: *const c_char,
    fence: u64,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    let call =
        |election: &Election, ring: &str, timeout| election.start_revoke_lock(ring, fence, timeout);
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, call, ring, timeout_seconds) };
    start(SWIMRING_REQUEST_REVOKE_LOCK, user, request, body)
}
