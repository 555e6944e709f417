//! Calls between members, and the answers that all requests share.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::args::{self, required};
use super::exported::Exported;
use super::node::{swimring_node, with};
use super::ring_info;
use super::status::swimring_status;
use crate::{Answer, CallId, Owner, Reply, RequestId};

/// What a request yields. The function that started it says what the fields mean.
#[repr(C)]
pub struct swimring_answer {
    /// A number.
    pub number: u64,
    /// Bytes, followed by a zero that `data_size` does not count. They live as long as the answer.
    pub data: *const u8,
    /// Their size.
    pub data_size: usize,
}

type OwnedAnswer = Exported<swimring_answer, Vec<u8>>;

pub(super) fn export_answer(answer: Answer) -> *mut swimring_answer {
    match answer {
        Answer::Reply(Reply { data, hops }) => export(hops, data),
        Answer::Owners { owners, hops } => {
            export(hops, owners.into_iter().flat_map(Owner::to_bytes).collect())
        }
        Answer::Fence(number) | Answer::Tickets(number) => export(number, Vec::new()),
        Answer::Holder(holder) => export(0, holder.map(Vec::from).unwrap_or_default()),
        Answer::Rings(rings) => export(rings.len() as u64, ring_info::encode(&rings)),
        Answer::Done => export(0, Vec::new()),
    }
}

pub(super) fn export(number: u64, mut data: Vec<u8>) -> *mut swimring_answer {
    let data_size = data.len();
    data.push(0);
    let public = swimring_answer { number, data: data.as_ptr(), data_size };
    OwnedAnswer { public, storage: data }.into_raw()
}

/// Frees an answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_answer_free(answer: *mut swimring_answer) {
    // SAFETY: the caller passes an answer of ours once.
    unsafe { OwnedAnswer::free(answer) };
}

/// Takes the result of a request: its failure, or an answer to free. It returns at once after
/// `SWIMRING_EVENT_COMPLETED`; before, it waits in place of that event. Take every request once.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_wait(
    node: Option<&swimring_node>,
    request: u64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    with(node, |node| {
        let out = required(answer, "answer")?;
        out.write(export_answer(node.wait(RequestId(request))?));
        Ok(())
    })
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
    with(node, |node| {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data) = unsafe { (args::uuid(uuid)?, args::bytes(data, data_size, "data")?) };
        let out = required(answer, "answer")?;
        let data = node.call(uuid, data, args::duration(timeout_seconds, "timeout")?)?;
        out.write(export(0, data));
        Ok(())
    })
}

/// Starts a `swimring_node_call` and returns at once. `SWIMRING_EVENT_COMPLETED` follows within the
/// timeout, and `swimring_node_wait` gives the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_start_call(
    node: Option<&swimring_node>,
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    with(node, |node| {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data) = unsafe { (args::uuid(uuid)?, args::bytes(data, data_size, "data")?) };
        let out = required(request, "request")?;
        out.write(node.start_call(uuid, data, args::duration(timeout_seconds, "timeout")?)?.0);
        Ok(())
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
