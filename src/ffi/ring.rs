//! Locks, tickets and cargo.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::time::Duration;

use super::args::{self, required};
use super::election::swimring_election;
use super::status::{free, guard, or, swimring_status};
use crate::{Error, RequestId, Result, Ring, Started};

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
        output.write(call(ring, args::duration(seconds, "timeout")?)?);
        Ok(())
    })
}

/// How a call that does not wait began.
#[repr(C)]
pub struct swimring_started {
    /// If not 0, `SWIMRING_EVENT_COMPLETED` follows, and `swimring_node_wait` gives the number.
    pub request: u64,
    /// Otherwise the call needed no waiting, and this is its number.
    pub number: u64,
}

impl From<Started> for swimring_started {
    fn from(started: Started) -> swimring_started {
        match started {
            Started::Done(number) => swimring_started { request: 0, number },
            Started::Pending(request) => swimring_started { request: request.0, number: 0 },
        }
    }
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
    with(ring, |ring| ring.leave(args::duration(timeout_seconds, "timeout")?))
}

/// `swimring_ring_leave` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_leave(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    timed(ring, timeout_seconds, (request, "request"), |ring, span| Ok(ring.start_leave(span)?.0))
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

/// `swimring_ring_lock` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_lock(
    ring: Option<&swimring_ring>,
    timeout_seconds: f64,
    started: Option<&mut MaybeUninit<swimring_started>>,
) -> swimring_status {
    timed(ring, timeout_seconds, (started, "started"), |ring, span| {
        Ok(ring.start_lock(span)?.into())
    })
}

/// Asks for the lock after a pause, with no timeout. The number of the request's answer is the
/// fence. Starting a turn after each unlock keeps the token circulating.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_turn(
    ring: Option<&swimring_ring>,
    pause_seconds: f64,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    with(ring, |ring| {
        let out = required(request, "request")?;
        out.write(ring.start_turn(args::duration(pause_seconds, "pause")?)?.0);
        Ok(())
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

/// `swimring_ring_ticket` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_start_ticket(
    ring: Option<&swimring_ring>,
    count: u64,
    timeout_seconds: f64,
    started: Option<&mut MaybeUninit<swimring_started>>,
) -> swimring_status {
    timed(ring, timeout_seconds, (started, "started"), |ring, span| {
        Ok(ring.start_ticket(count, span)?.into())
    })
}

/// Ends a request that still waits with `SWIMRING_CANCELLED`, or unlocks if it was granted the
/// lock. Its result must still be taken: it holds any tickets that were issued first.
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
