//! Publishing to a channel.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::args::{self, required};
use super::election::swimring_election;
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::{free, guard, swimring_status};
use crate::{Channel, Result, limits};

/// Fixed numbers of channels.
#[repr(C)]
#[allow(dead_code, reason = "they are for C and Lua")]
pub enum swimring_channel_constant {
    /// For `keep`: what the channel has, which for a new one is 16 MiB.
    SWIMRING_KEEP_UNCHANGED = -1,
    /// The longest name of a channel, in bytes.
    SWIMRING_MAX_CHANNEL_NAME = 128,
    /// The largest checkpoint, in bytes.
    SWIMRING_MAX_CHECKPOINT = 16777216,
}

const _: () = {
    use swimring_channel_constant::*;
    assert!(SWIMRING_MAX_CHANNEL_NAME as usize == limits::MAX_CHANNEL_NAME);
    assert!(SWIMRING_MAX_CHECKPOINT as usize == limits::MAX_CHECKPOINT);
};

/// A named stream of messages that every subscriber reads in the same order. Any thread may use it,
/// and it may outlive its election.
pub struct swimring_channel(Channel);

pub(super) fn inner(channel: Option<&swimring_channel>) -> Result<&Channel> {
    Ok(&required(channel, "channel")?.0)
}

/// Names a channel, and sends nothing. Each publish through this handle sets how many bytes of
/// messages the voters `keep`, unless that is `SWIMRING_KEEP_UNCHANGED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_channel_new(
    election: Option<&swimring_election>,
    name: *const c_char,
    keep: i64,
    channel: Option<&mut MaybeUninit<Box<swimring_channel>>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let (name, out) = (unsafe { args::text(name, "name") }?, required(channel, "channel")?);
        let keep = args::optional(keep, "keep")?.map(|keep| keep.try_into().unwrap_or(usize::MAX));
        out.write(Box::new(swimring_channel(
            required(election, "election")?.0.channel(name, keep)?,
        )));
        Ok(())
    })
}

/// Frees a handle. Its requests and subscriptions go on.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_free(channel: Option<Box<swimring_channel>>) {
    free(channel);
}

/// Appends a message of up to `SWIMRING_MAX_DATA` bytes, and waits until a majority of the voters
/// has synced it. `position` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_channel_publish(
    channel: Option<&swimring_channel>,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    position: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for bytes.
        let data = unsafe { args::bytes(data, data_size, "data") }?;
        args::write(position, inner(channel)?.publish(data, args::timeout(timeout_seconds)?)?);
        Ok(())
    })
}

/// `swimring_channel_publish` without the wait. The answer's `number` is the position. A member's
/// messages are appended in the order of these calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_channel_start_publish(
    channel: Option<&swimring_channel>,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_PUBLISH, user, request, || {
        // SAFETY: the header's convention for bytes.
        let data = unsafe { args::bytes(data, data_size, "data") }?;
        inner(channel)?.start_publish(data, args::timeout(timeout_seconds)?)
    })
}

/// Saves the state that the messages up to `position` have built: up to `SWIMRING_MAX_CHECKPOINT`
/// bytes. It succeeds, and changes nothing, if there is a checkpoint at that position or a later one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_channel_checkpoint(
    channel: Option<&swimring_channel>,
    position: u64,
    state: *const u8,
    state_size: usize,
    timeout_seconds: f64,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for bytes.
        let state = unsafe { args::bytes(state, state_size, "state") }?;
        inner(channel)?.checkpoint(position, state, args::timeout(timeout_seconds)?)
    })
}

/// `swimring_channel_checkpoint` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_channel_start_checkpoint(
    channel: Option<&swimring_channel>,
    position: u64,
    state: *const u8,
    state_size: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_CHECKPOINT, user, request, || {
        // SAFETY: the header's convention for bytes.
        let state = unsafe { args::bytes(state, state_size, "state") }?;
        inner(channel)?.start_checkpoint(position, state, args::timeout(timeout_seconds)?)
    })
}

/// Deletes the messages and the checkpoint, so that positions start at 1 again. Subscriptions end
/// with `SWIMRING_CHANNEL_DELETED`. A channel that does not exist is no error.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_delete(
    channel: Option<&swimring_channel>,
    timeout_seconds: f64,
) -> swimring_status {
    guard(|| inner(channel)?.delete(args::timeout(timeout_seconds)?))
}

/// `swimring_channel_delete` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_channel_start_delete(
    channel: Option<&swimring_channel>,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_DELETE_CHANNEL, user, request, || {
        inner(channel)?.start_delete(args::timeout(timeout_seconds)?)
    })
}
