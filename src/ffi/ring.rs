//! Locks, tickets and cargo.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use super::args::{self, required};
use super::election::swimring_election;
use super::request::swimring_request_kind::*;
use super::request::{finish_or_start, start, swimring_started};
use super::status::{free, guard, or, swimring_status};
use crate::ring::Request;
use crate::{Error, RequestId, Result, Ring};

/// One member's part in a ring. Any thread may use it, and it may outlive its election.
pub struct swimring_ring(pub(super) Ring);

fn with(ring: Option<&swimring_ring>, body: impl FnOnce(&Ring) -> Result<()>) -> swimring_status {
    guard(|| body(&required(ring, "ring")?.0))
}

/// Runs a call that takes a timeout, and writes what it returns.
#[inline]
fn timed<T>(
    ring: Option<&swimring_ring>,
    seconds: f64,
    (output, name): (Option<&mut MaybeUninit<T>>, &str),
    call: impl FnOnce(&Ring, Duration) -> Result<T>,
) -> swimring_status {
    with(ring, |ring| {
        let output = required(output, name)?;
        output.write(call(ring, args::timeout(seconds)?)?);
        Ok(())
    })
}

/// Joins a ring, without waiting to be admitted. Handles with one name share one membership.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ring_new(
    election: Option<&swimring_election>,
    name: *const c_char,
    ring: Option<&mut MaybeUninit<Box<swimring_ring>>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let (name, out) = (unsafe { args::text(name, "name") }?, required(ring, "ring")?);
        out.write(Box::new(swimring_ring(required(election, "election")?.0.ring(name)?)));
        Ok(())
    })
}

/// Closes and frees a handle. With the ring's last one the member unlocks, and leaves in the
/// background.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_free(ring: Option<Box<swimring_ring>>) {
    free(ring);
}

/// Closes a handle, which must still be freed, and waits until the leader has this member's numbers
/// and cargo. Then the process can exit and leave no gap.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_leave(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
) -> swimring_status {
    with(ring, |ring| ring.leave(args::timeout(timeout_seconds)?))
}

/// `swimring_ring_leave` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_leave(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_LEAVE, user, request, || {
        required(ring, "ring")?.0.start_leave(args::timeout(timeout_seconds)?)
    })
}

/// The `ring_id` of its events, or 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_id(ring: Option<&swimring_ring>) -> u64 {
    ring.map_or(0, |ring| ring.0.id().0)
}

/// Waits for the lock, and gives its fencing number, which is never 0. A call that times out has
/// taken no number.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_lock(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    fence: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    timed(ring, timeout_seconds, (fence, "fence"), |ring, span| Ok(ring.lock(span)?.into_fence()))
}

/// `swimring_ring_lock` without the wait. The answer's `number` is the fence.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_lock(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_RING_LOCK, user, request, || {
        required(ring, "ring")?.0.start_request(Request::Lock, args::timeout(timeout_seconds)?)
    })
}

/// Takes the lock if that needs no wait, and otherwise is `swimring_ring_start_lock`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_lock_or_start(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    user: *mut c_void,
    started: Option<&mut MaybeUninit<swimring_started>>,
) -> swimring_status {
    finish_or_start(SWIMRING_REQUEST_RING_LOCK, user, started, || {
        required(ring, "ring")?.0.start_lock(args::timeout(timeout_seconds)?)
    })
}

/// Asks for the lock after a pause, with no timeout. The answer's `number` is the fence. Starting a
/// turn after each unlock keeps the token circulating.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_turn(
    ring: Option<&swimring_ring>,
    pause_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_TURN, user, request, || {
        required(ring, "ring")?.0.start_turn(args::duration(pause_seconds, "pause")?)
    })
}

/// Ends a grant. `SWIMRING_NOT_HELD` says that it had lapsed.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_unlock(
    ring: Option<&swimring_ring>,
    fence: u64,
) -> swimring_status {
    with(ring, |ring| ring.unlock(fence))
}

/// The seconds that a grant lasts if no renewal comes, or 0 if it is not held. It reads the clock,
/// so it is right even just after the process was paused.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_held_for(ring: Option<&swimring_ring>, fence: u64) -> f64 {
    or(0.0, || Some(ring?.0.held_for(fence)?.as_secs_f64()))
}

/// Whether `swimring_election_revoke_lock` has stopped a grant's renewal.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_is_revoked(ring: Option<&swimring_ring>, fence: u64) -> bool {
    or(false, || Some(ring?.0.is_revoked(fence)))
}

/// Takes `count` tickets in a row, and gives the first. A call that times out has taken none.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_ticket(
    ring: Option<&swimring_ring>,
    count: u64,
    timeout_seconds: f64,
    first: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    timed(ring, timeout_seconds, (first, "first"), |ring, span| ring.ticket(count, span))
}

/// `swimring_ring_ticket` without the wait. The answer's `number` is the first ticket.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_ticket(
    ring: Option<&swimring_ring>,
    count: u64,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_TICKET, user, request, || {
        required(ring, "ring")?
            .0
            .start_request(Request::Tickets(count), args::timeout(timeout_seconds)?)
    })
}

/// Takes the tickets if that needs no wait, and otherwise is `swimring_ring_start_ticket`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_ticket_or_start(
    ring: Option<&swimring_ring>,
    count: u64,
    timeout_seconds: f64,
    user: *mut c_void,
    started: Option<&mut MaybeUninit<swimring_started>>,
) -> swimring_status {
    finish_or_start(SWIMRING_REQUEST_TICKET, user, started, || {
        required(ring, "ring")?.0.start_ticket(count, args::timeout(timeout_seconds)?)
    })
}

/// Ends a request that still waits with `SWIMRING_CANCELLED`, or unlocks if it was granted the
/// lock. Its event still comes, and holds any tickets that were issued first.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_cancel(
    ring: Option<&swimring_ring>,
    request: u64,
) -> swimring_status {
    with(ring, |ring| ring.cancel(RequestId(request)))
}

/// Copies the cargo as of the token's last visit, which is current under the lock, and gives its
/// size. A buffer of `SWIMRING_MAX_CARGO` bytes always has room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ring_cargo(
    ring: Option<&swimring_ring>,
    buffer: *mut u8,
    capacity: usize,
    size: Option<&mut MaybeUninit<usize>>,
) -> swimring_status {
    with(ring, |ring| {
        let (buffer, out) = (required(NonNull::new(buffer), "buffer")?, required(size, "size")?);
        let cargo = ring.cargo()?;
        if cargo.len() > capacity {
            let what = "the cargo for this buffer";
            return Err(Error::TooLarge { what, size: cargo.len(), limit: capacity });
        }
        // SAFETY: the caller's buffer has `capacity` bytes, which is enough, and is not our memory.
        unsafe { buffer.as_ptr().copy_from_nonoverlapping(cargo.as_ptr(), cargo.len()) };
        out.write(cargo.len());
        Ok(())
    })
}

/// Replaces the cargo with up to `SWIMRING_MAX_CARGO` bytes, under the lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ring_set_cargo(
    ring: Option<&swimring_ring>,
    fence: u64,
    data: *const u8,
    data_size: usize,
) -> swimring_status {
    // SAFETY: the header's convention for bytes.
    with(ring, |ring| ring.set_cargo(fence, unsafe { args::bytes(data, data_size, "data") }?))
}
