//! What every request shares: how it starts, and the answer that it yields.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::args::required;
use super::exported::{Exported, terminate};
use super::status::{guard, swimring_status};
use super::{lock_admin, ring_info};
use crate::base::request::Tag;
use crate::driver::handle::TAG;
use crate::{Answer, Owner, Reply, RequestId, Result, Started};

/// Which `start_` function began a request.
#[repr(C)]
pub enum swimring_request_kind {
    /// `swimring_node_start_call`
    SWIMRING_REQUEST_CALL = 1,
    /// `swimring_service_start_call`
    SWIMRING_REQUEST_SERVICE_CALL = 2,
    /// `swimring_election_start_transfer`
    SWIMRING_REQUEST_TRANSFER = 20,
    /// `swimring_election_start_add_voter`
    SWIMRING_REQUEST_ADD_VOTER = 21,
    /// `swimring_election_start_remove_voter`
    SWIMRING_REQUEST_REMOVE_VOTER = 22,
    /// `swimring_election_start_lock_info`
    SWIMRING_REQUEST_LOCK_INFO = 28,
    /// `swimring_election_start_revoke_lock`
    SWIMRING_REQUEST_REVOKE_LOCK = 29,
    /// `swimring_election_start_lock`
    SWIMRING_REQUEST_LOCK = 30,
    /// `swimring_ring_start_lock`
    SWIMRING_REQUEST_RING_LOCK = 31,
    /// `swimring_ring_start_turn`
    SWIMRING_REQUEST_TURN = 32,
    /// `swimring_ring_start_ticket`
    SWIMRING_REQUEST_TICKET = 33,
    /// `swimring_ring_start_leave`
    SWIMRING_REQUEST_LEAVE = 34,
    /// `swimring_election_start_holder`
    SWIMRING_REQUEST_HOLDER = 35,
    /// `swimring_election_start_lock_holder`
    SWIMRING_REQUEST_LOCK_HOLDER = 36,
    /// `swimring_election_start_rings`
    SWIMRING_REQUEST_RINGS = 37,
    /// `swimring_election_start_delete_ring`
    SWIMRING_REQUEST_DELETE_RING = 38,
    /// `swimring_router_start_owners`
    SWIMRING_REQUEST_OWNERS = 40,
    /// `swimring_router_start_call`
    SWIMRING_REQUEST_ROUTED_CALL = 41,
}

/// What a request yields. Its function says what the fields mean.
#[repr(C)]
#[derive(Default)]
pub struct swimring_answer {
    /// A number.
    pub number: u64,
    /// Bytes, followed by a zero that `data_size` does not count. They live as long as the answer.
    pub data: *const u8,
    /// Their size.
    pub data_size: usize,
}

/// What an `_or_start` function gives. Those are for bindings to fibers or coroutines, which need
/// not yield for an answer that is at hand.
#[repr(C)]
pub struct swimring_started {
    /// If not 0, this request has started, as it would from the `start_` function.
    pub request: u64,
    /// Otherwise this is the answer's number, and no event follows.
    pub number: u64,
}

type OwnedAnswer = Exported<swimring_answer, Vec<u8>>;

/// An answer, and the memory that it points at.
pub(super) fn describe(answer: Answer) -> (swimring_answer, Vec<u8>) {
    match answer {
        Answer::Reply(Reply { data, hops }) => with_data(hops, data),
        Answer::Owners { owners, hops } => {
            with_data(hops, owners.into_iter().flat_map(Owner::to_bytes).collect())
        }
        Answer::Fence(number)
        | Answer::Tickets(number)
        | Answer::Position(number)
        | Answer::Version(number) => with_data(number, Vec::new()),
        Answer::Holder(holder) => with_data(0, holder.map(Vec::from).unwrap_or_default()),
        Answer::Rings(rings) => with_data(rings.len() as u64, ring_info::encode(&rings)),
        Answer::Lock(info) => with_data(info.fence.unwrap_or(0), lock_admin::encode(&info)),
        Answer::Existed(existed) => with_data(existed.into(), Vec::new()),
        Answer::Entry(entry) => {
            entry.map_or_else(|| with_data(0, Vec::new()), |it| with_data(it.version, it.value))
        }
        Answer::Entries(entries) => with_data(entries.len() as u64, Vec::new()),
        Answer::Done => with_data(0, Vec::new()),
    }
}

fn with_data(number: u64, mut storage: Vec<u8>) -> (swimring_answer, Vec<u8>) {
    let (data, data_size) = terminate(&mut storage);
    (swimring_answer { number, data, data_size }, storage)
}

/// An answer of bytes and a number.
pub(super) fn bytes(number: u64, data: Vec<u8>) -> Answer {
    Answer::Reply(Reply { data, hops: number })
}

/// Runs the body of a function that gives an answer to free.
pub(super) fn answered(
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
    body: impl FnOnce() -> Result<Answer>,
) -> swimring_status {
    guard(|| {
        let (out, (public, storage)) = (required(answer, "answer")?, describe(body()?));
        out.write(OwnedAnswer { public, storage }.into_raw());
        Ok(())
    })
}

/// A request that `body` starts has this kind and this pointer in its event.
#[inline]
fn tagged<T>(kind: swimring_request_kind, user: *mut c_void, body: impl FnOnce() -> T) -> T {
    TAG.set(Tag { kind: kind as u32, user: user.expose_provenance() });
    let result = body();
    TAG.set(Tag::default());
    result
}

/// Runs the body of a `start_` function.
pub(super) fn start(
    kind: swimring_request_kind,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
    body: impl FnOnce() -> Result<RequestId>,
) -> swimring_status {
    guard(|| {
        let id = tagged(kind, user, body)?;
        request.map(|out| out.write(id.0));
        Ok(())
    })
}

/// Runs the body of an `_or_start` function.
#[inline]
pub(super) fn finish_or_start(
    kind: swimring_request_kind,
    user: *mut c_void,
    started: Option<&mut MaybeUninit<swimring_started>>,
    body: impl FnOnce() -> Result<Started>,
) -> swimring_status {
    guard(|| {
        required(started, "started")?.write(match tagged(kind, user, body)? {
            Started::Done(number) => swimring_started { request: 0, number },
            Started::Pending(request) => swimring_started { request: request.0, number: 0 },
        });
        Ok(())
    })
}

/// Frees an answer that a function gave. The one inside an event goes with its event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_answer_free(answer: *mut swimring_answer) {
    // SAFETY: the caller passes an answer of ours once.
    unsafe { OwnedAnswer::free(answer) };
}
