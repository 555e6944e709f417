//! Locks that are taken by name.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::args::{self, required};
use super::election::swimring_election;
use super::ring::swimring_started;
use super::status::{free, guard, or, swimring_status};
use crate::api::NamedLock;

/// A lock that was taken by name, or the request for one. Any thread may use it, and it may outlive
/// its election.
pub struct swimring_grant(NamedLock);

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
    guard(|| {
        // SAFETY: the header's convention for text.
        let (name, out) = (unsafe { args::text(name, "name") }?, required(grant, "grant")?);
        let timeout = args::duration(timeout_seconds, "timeout")?;
        let grant = required(election, "election")?.0.lock(name, timeout)?;
        out.write(Box::new(swimring_grant(grant.0)));
        Ok(())
    })
}

/// `swimring_election_lock` without the wait. The grant holds nothing until the request succeeds,
/// and must be freed even if that fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_lock(
    election: Option<&swimring_election>,
    name: *const c_char,
    timeout_seconds: f64,
    started: Option<&mut MaybeUninit<swimring_started>>,
    grant: Option<&mut MaybeUninit<Box<swimring_grant>>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let name = unsafe { args::text(name, "name") }?;
        let (started, grant) = (required(started, "started")?, required(grant, "grant")?);
        let timeout = args::duration(timeout_seconds, "timeout")?;
        let (lock, how) = required(election, "election")?.0.start_named_lock(name, timeout)?;
        started.write(how.into());
        grant.write(Box::new(swimring_grant(lock)));
        Ok(())
    })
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

/// Ends a grant, which must still be freed. `SWIMRING_NOT_HELD` says that it had lapsed, and
/// `SWIMRING_CANCELLED` that it had not been granted, and now never will be.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_unlock(grant: Option<&swimring_grant>) -> swimring_status {
    guard(|| required(grant, "grant")?.0.unlock())
}

/// Unlocks, and frees a grant. A request that still waits ends with `SWIMRING_CANCELLED`, and its
/// result must still be taken.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_grant_free(grant: Option<Box<swimring_grant>>) {
    free(grant);
}
