//! Who is in a ring: its view, and the leader's control of admission.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use uuid::Uuid;

use super::answer::{answered, swimring_answer};
use super::args::{self, required};
use super::election::swimring_election;
use super::exported::Exported;
use super::request::start;
use super::request::swimring_request_kind::*;
use super::ring::swimring_ring;
use super::status::{guard, or, swimring_status};
use crate::{Answer, Election, Result};

/// A ring's members at one moment. The library allocates it, so fields can be added at the end.
#[repr(C)]
pub struct swimring_ring_view {
    /// The first half of the epoch: the term of the leader that made the view.
    pub term: u64,
    /// The second half, which counts the ring's views in that term.
    pub serial: u64,
    /// The members' UUIDs, one after the other, in the order in which the token travels.
    pub members: *const u8,
    /// How many there are.
    pub member_count: usize,
    /// The member before this one.
    pub predecessor: [u8; 16],
    /// The member after this one.
    pub successor: [u8; 16],
    /// The first ticket of the ring's latest gap.
    pub jump_from: u64,
    /// The first ticket after that gap, or 0 if there has been none.
    pub jump_to: u64,
}

type OwnedView = Exported<swimring_ring_view, Vec<Uuid>>;

/// The ring's view, to free; or null while this member is not in the ring.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ring_get_view(ring: Option<&swimring_ring>) -> *mut swimring_ring_view {
    or(std::ptr::null_mut(), || {
        let view = ring?.0.view()?;
        let (jump_from, jump_to) = view.last_jump.map_or((0, 0), |jump| (jump.from, jump.to));
        let public = swimring_ring_view {
            term: view.epoch.term,
            serial: view.epoch.serial,
            members: view.members.as_ptr().cast(),
            member_count: view.members.len(),
            predecessor: view.predecessor.into_bytes(),
            successor: view.successor.into_bytes(),
            jump_from,
            jump_to,
        };
        Some(OwnedView { public, storage: view.members }.into_raw())
    })
}

/// Frees a view.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ring_view_free(view: *mut swimring_ring_view) {
    // SAFETY: the caller passes a view of ours once.
    unsafe { OwnedView::free(view) };
}

/// # Safety
/// `ring` is null or a C string.
pub(super) unsafe fn query<T>(
    election: Option<&swimring_election>,
    call: impl FnOnce(&Election, &str, Duration) -> Result<T>,
    ring: *const c_char,
    timeout_seconds: f64,
) -> Result<T> {
    let election = &required(election, "election")?.0;
    // SAFETY: the caller's promise.
    call(election, unsafe { args::text(ring, "ring") }?, args::timeout(timeout_seconds)?)
}

/// Asks the leader who had a ring's token when it last heard, without joining the ring. The `data`
/// of the answer to free is that UUID, or empty if the ring has no members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_holder(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::holder, ring, timeout_seconds) };
    answered(answer, || body().map(Answer::Holder))
}

/// `swimring_election_holder` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_holder(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::start_holder, ring, timeout_seconds) };
    start(SWIMRING_REQUEST_HOLDER, user, request, body)
}

/// Asks who holds a ring's lock, without joining the ring. The `data` of the answer to free is the
/// UUID of a member that held it during the call, or empty if it was free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_lock_holder(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::lock_holder, ring, timeout_seconds) };
    answered(answer, || body().map(Answer::Holder))
}

/// `swimring_election_lock_holder` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_lock_holder(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::start_lock_holder, ring, timeout_seconds) };
    start(SWIMRING_REQUEST_LOCK_HOLDER, user, request, body)
}

/// Asks the leader for the rings that have members or a ticket counter, in the order of their names.
/// The `number` of the answer to free counts them, and `swimring_ring_info_read` reads its `data`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_rings(
    election: Option<&swimring_election>,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        required(election, "election")?.0.rings(args::timeout(timeout_seconds)?).map(Answer::Rings)
    })
}

/// `swimring_election_rings` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_start_rings(
    election: Option<&swimring_election>,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_RINGS, user, request, || {
        required(election, "election")?.0.start_rings(args::timeout(timeout_seconds)?)
    })
}

/// Asks the leader to delete a ring's counter and cargo, so that its tickets start at 0 again. It
/// fails with `SWIMRING_REFUSED` if the ring has members. One that does not exist is no error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_delete_ring(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::delete_ring, ring, timeout_seconds) };
    guard(body)
}

/// `swimring_election_delete_ring` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_delete_ring(
    election: Option<&swimring_election>,
    ring: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let body = || unsafe { query(election, Election::start_delete_ring, ring, timeout_seconds) };
    start(SWIMRING_REQUEST_DELETE_RING, user, request, body)
}

/// Sets whether, while this member leads, each newcomer to a ring is a `SWIMRING_EVENT_APPLICANT`
/// that waits for `swimring_election_admit`. By default all are admitted.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_screen_applicants(
    election: Option<&swimring_election>,
    screens: bool,
) -> swimring_status {
    guard(|| required(election, "election")?.0.screen_applicants(screens))
}

/// Answers a `SWIMRING_EVENT_APPLICANT`. After a refusal, or no answer, it comes again after a lease.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_admit(
    election: Option<&swimring_election>,
    uuid: *const u8,
    admit: bool,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| required(election, "election")?.0.admit(unsafe { args::uuid(uuid) }?, admit))
}

/// On the leader: removes a member from every ring until it restarts. Its grants lapse within its
/// session's ttl, even if it cannot be told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_evict(
    election: Option<&swimring_election>,
    uuid: *const u8,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| required(election, "election")?.0.evict(unsafe { args::uuid(uuid) }?))
}
