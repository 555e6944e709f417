//! Locks that are taken by name.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use super::args::{self, required};
use super::election::swimring_election;
use super::request::swimring_request_kind::*;
use super::request::{finish_or_start, start, swimring_started};
use super::status::{free, guard, or, swimring_status};
use crate::api::NamedLock;
use crate::{Election, Result};

/// A lock that was taken by name, or the request for one. Any thread may use it, and it may outlive
/// its election.
pub struct swimring_grant(NamedLock);

/// # Safety
/// `name` is null or a C string.
unsafe fn ask<T>(
    election: Option<&swimring_election>,
    call: fn(&Election, &str, Duration) -> Result<(NamedLock, T)>,
    name: *const c_char,
    timeout_seconds: f64,
    grant: Option<&mut MaybeUninit<Box<swimring_grant>>>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let (name, out) = (unsafe { args::text(name, "name") }?, required(grant, "grant")?);
    let (lock, rest) =
        call(&required(election, "election")?.0, name, args::timeout(timeout_seconds)?)?;
    out.write(Box::new(swimring_grant(lock)));
    Ok(rest)
}

/// Waits for the lock of the ring of this name, and gives a grant to free. A timeout of 0 is a
/// try-lock: it gets a free lock, after the round trips that this takes, and ends with
/// `SWIMRING_TIMEOUT` as soon as another is known to hold it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_lock(
    election: Option<&swimring_election>,
    name: *const c_char,
    timeout_seconds: f64,
    grant: Option<&mut MaybeUninit<Box<swimring_grant>>>,
) -> swimring_status {
    let lock = |election: &Election, name: &str, timeout| Ok((election.lock(name, timeout)?.0, ()));
    // SAFETY: the header's convention for text.
    guard(|| unsafe { ask(election, lock, name, timeout_seconds, grant) })
}

/// `swimring_election_lock` without the wait. The answer's `number` is the fence. The grant holds
/// nothing until the request succeeds, and must be freed even if that fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_lock(
    election: Option<&swimring_election>,
    name: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
    grant: Option<&mut MaybeUninit<Box<swimring_grant>>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body =
        || unsafe { ask(election, Election::start_named_lock, name, timeout_seconds, grant) };
    start(SWIMRING_REQUEST_LOCK, user, request, body)
}

/// Takes the lock if that needs no wait, and otherwise is `swimring_election_start_lock`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_lock_or_start(
    election: Option<&swimring_election>,
    name: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    started: Option<&mut MaybeUninit<swimring_started>>,
    grant: Option<&mut MaybeUninit<Box<swimring_grant>>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { ask(election, Election::lock_or_start, name, timeout_seconds, grant) };
    finish_or_start(SWIMRING_REQUEST_LOCK, user, started, body)
}

/// The fencing number, or 0 if the lock has not been granted.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_fence(grant: Option<&swimring_grant>) -> u64 {
    or(0, || grant?.0.fence())
}

/// The seconds that the grant lasts if no renewal comes, or 0 if it is not held. It reads the clock,
/// so it is right even just after the process was paused.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_held_for(grant: Option<&swimring_grant>) -> f64 {
    or(0.0, || Some(grant?.0.held_for()?.as_secs_f64()))
}

/// Whether `swimring_election_revoke_lock` has stopped the grant's renewal. The holder should finish
/// within `swimring_grant_held_for`, and unlock.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_is_revoked(grant: Option<&swimring_grant>) -> bool {
    or(false, || Some(grant?.0.is_revoked()))
}

/// Ends a grant, which must still be freed. `SWIMRING_NOT_HELD` says that it had lapsed, and
/// `SWIMRING_CANCELLED` that it had not been granted, and now never will be.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_unlock(grant: Option<&swimring_grant>) -> swimring_status {
    guard(|| required(grant, "grant")?.0.unlock())
}

/// Unlocks, and frees a grant. A request that still waits ends with `SWIMRING_CANCELLED`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_free(grant: Option<Box<swimring_grant>>) {
    free(grant);
}
