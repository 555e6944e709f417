//! Calls between members.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use super::answer::{answered, bytes, swimring_answer};
use super::args::{self, required};
use super::node::{swimring_node, with};
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::swimring_status;
use crate::{CallId, Result, Uuid};

/// # Safety
/// As for [`args::uuid`] and [`args::bytes`].
pub(super) unsafe fn read_call<'a>(
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
) -> Result<(Uuid, &'a [u8], Duration)> {
    // SAFETY: the caller's promise.
    unsafe {
        Ok((
            args::uuid(uuid)?,
            args::bytes(data, data_size, "data")?,
            args::timeout(timeout_seconds)?,
        ))
    }
}

/// Runs a member's handler on up to `SWIMRING_MAX_DATA` bytes, at most once, and waits for its
/// reply: the `data` of an answer to free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_call(
    node: Option<&swimring_node>,
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data, timeout) = unsafe { read_call(uuid, data, data_size, timeout_seconds) }?;
        Ok(bytes(0, required(node, "node")?.0.call(uuid, data, timeout)?))
    })
}

/// `swimring_node_call` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_start_call(
    node: Option<&swimring_node>,
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_CALL, user, request, || {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data, timeout) = unsafe { read_call(uuid, data, data_size, timeout_seconds) }?;
        required(node, "node")?.0.start_call(uuid, data, timeout)
    })
}

/// Says whether the host answers `SWIMRING_EVENT_CALL`. Until it does, callers get
/// `SWIMRING_NO_HANDLER`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_accept_calls(
    node: Option<&swimring_node>,
    accepts: bool,
) -> swimring_status {
    with(node, |node| node.accept_calls(accepts))
}

/// Answers a call with up to `SWIMRING_MAX_DATA` bytes. It does nothing if the call is answered or
/// has timed out. If the reply is too large or finds no room, the caller is told that too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_reply(
    node: Option<&swimring_node>,
    call: u64,
    data: *const u8,
    data_size: usize,
) -> swimring_status {
    with(node, |node| {
        // SAFETY: the header's convention for bytes.
        node.reply(CallId(call), Ok(unsafe { args::bytes(data, data_size, "data") }?))
    })
}

/// Answers a call with an error. Its caller gets `SWIMRING_HANDLER_FAILED` and the start of `text`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_reply_error(
    node: Option<&swimring_node>,
    call: u64,
    text: *const c_char,
) -> swimring_status {
    with(node, |node| {
        // SAFETY: the header's convention for text.
        node.reply(CallId(call), Err(&unsafe { args::c_text(text, "text") }?.to_string_lossy()))
    })
}

/// Turns a call down without running it. Its caller gets `SWIMRING_NO_HANDLER`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_decline(
    node: Option<&swimring_node>,
    call: u64,
) -> swimring_status {
    with(node, |node| node.decline(CallId(call)))
}
