//! How every request starts.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::args::{self, required};
use super::status::{guard, swimring_status};
use crate::base::request::Tag;
use crate::driver::handle::TAG;
use crate::{RequestId, Result, Started};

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
    /// `swimring_channel_start_publish`
    SWIMRING_REQUEST_PUBLISH = 50,
    /// `swimring_channel_start_subscribe`
    SWIMRING_REQUEST_SUBSCRIBE = 51,
    /// `swimring_channel_start_checkpoint`
    SWIMRING_REQUEST_CHECKPOINT = 52,
    /// `swimring_channel_start_delete`
    SWIMRING_REQUEST_DELETE_CHANNEL = 53,
    /// `swimring_map_start_put`
    SWIMRING_REQUEST_PUT = 60,
    /// `swimring_map_start_get`
    SWIMRING_REQUEST_GET = 61,
    /// `swimring_map_start_delete`
    SWIMRING_REQUEST_DELETE_KEY = 62,
    /// `swimring_map_start_list`
    SWIMRING_REQUEST_LIST = 63,
    /// `swimring_election_start_storage`
    SWIMRING_REQUEST_STORAGE = 70,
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
        args::write(request, id.0);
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
