//! Reading, writing and watching a map.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::answer::{self, answered, swimring_answer};
use super::args::{self, required};
use super::election::swimring_election;
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::{free, guard, or, swimring_status};
use crate::{Answer, Map, PutOptions, Result, Watch, limits};

/// Fixed numbers of maps.
#[repr(C)]
#[allow(dead_code, reason = "they are for C and Lua")]
pub enum swimring_map_constant {
    /// For `if_version`: no condition.
    SWIMRING_ANY_VERSION = -1,
    /// The longest name of a map, in bytes.
    SWIMRING_MAX_MAP_NAME = 128,
    /// The longest key of a map, in bytes.
    SWIMRING_MAX_MAP_KEY = 1024,
}

const _: () = {
    use swimring_map_constant::*;
    assert!(SWIMRING_MAX_MAP_NAME as usize == limits::MAX_MAP_NAME);
    assert!(SWIMRING_MAX_MAP_KEY as usize == limits::MAX_MAP_KEY);
};

/// Small durable settings that all members of an election share. Any thread may use it, and it may
/// outlive its election.
pub struct swimring_map(Map);

/// Follows the keys of a map that have one prefix. Any thread may use it, and it may outlive its
/// election.
pub struct swimring_watch(Watch);

fn inner(map: Option<&swimring_map>) -> Result<&Map> {
    Ok(&required(map, "map")?.0)
}

/// # Safety
/// As for [`args::text`] and [`args::bytes`].
unsafe fn read_put<'a>(
    key: *const c_char,
    value: *const u8,
    value_size: usize,
    if_version: i64,
    is_ephemeral: bool,
) -> Result<(&'a str, &'a [u8], PutOptions)> {
    let options =
        PutOptions { if_version: args::optional(if_version, "if_version")?, is_ephemeral };
    // SAFETY: the caller's promise.
    unsafe { Ok((args::text(key, "key")?, args::bytes(value, value_size, "value")?, options)) }
}

/// Names a map, and sends nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_new(
    election: Option<&swimring_election>,
    name: *const c_char,
    map: Option<&mut MaybeUninit<Box<swimring_map>>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let (name, out) = (unsafe { args::text(name, "name") }?, required(map, "map")?);
        out.write(Box::new(swimring_map(required(election, "election")?.0.map(name)?)));
        Ok(())
    })
}

/// Frees a handle. Its requests and watches go on.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_map_free(map: Option<Box<swimring_map>>) {
    free(map);
}

/// Sets a key to up to `SWIMRING_MAX_DATA` bytes, and waits until a majority of the voters has synced
/// that. It fails with `SWIMRING_CONFLICT` unless `if_version` is `SWIMRING_ANY_VERSION` or the key's
/// version, which is 0 if there is no such key. An ephemeral key ends with this member's session.
/// `version` gets the new version, and may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_put(
    map: Option<&swimring_map>,
    key: *const c_char,
    value: *const u8,
    value_size: usize,
    if_version: i64,
    is_ephemeral: bool,
    timeout_seconds: f64,
    version: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's conventions for text and bytes.
        let (key, value, options) =
            unsafe { read_put(key, value, value_size, if_version, is_ephemeral) }?;
        args::write(
            version,
            inner(map)?.put(key, value, options, args::timeout(timeout_seconds)?)?,
        );
        Ok(())
    })
}

/// `swimring_map_put` without the wait. The answer's `number` is the new version.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_start_put(
    map: Option<&swimring_map>,
    key: *const c_char,
    value: *const u8,
    value_size: usize,
    if_version: i64,
    is_ephemeral: bool,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_PUT, user, request, || {
        // SAFETY: the header's conventions for text and bytes.
        let (key, value, options) =
            unsafe { read_put(key, value, value_size, if_version, is_ephemeral) }?;
        inner(map)?.start_put(key, value, options, args::timeout(timeout_seconds)?)
    })
}

/// Reads a key from the leader, and sees every write that had finished. The `data` of the answer to
/// free is the value, and its `number` is the version, or 0 if there is no such key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_get(
    map: Option<&swimring_map>,
    key: *const c_char,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's convention for text.
        let key = unsafe { args::text(key, "key") }?;
        inner(map)?.get(key, args::timeout(timeout_seconds)?).map(Answer::Entry)
    })
}

/// `swimring_map_get` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_start_get(
    map: Option<&swimring_map>,
    key: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_GET, user, request, || {
        // SAFETY: the header's convention for text.
        let key = unsafe { args::text(key, "key") }?;
        inner(map)?.start_get(key, args::timeout(timeout_seconds)?)
    })
}

/// Deletes a key, with `if_version` as for `swimring_map_put`. `existed` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_delete(
    map: Option<&swimring_map>,
    key: *const c_char,
    if_version: i64,
    timeout_seconds: f64,
    existed: Option<&mut MaybeUninit<bool>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let key = unsafe { args::text(key, "key") }?;
        let if_version = args::optional(if_version, "if_version")?;
        args::write(existed, inner(map)?.delete(key, if_version, args::timeout(timeout_seconds)?)?);
        Ok(())
    })
}

/// `swimring_map_delete` without the wait. The answer's `number` is 1 if the key existed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_start_delete(
    map: Option<&swimring_map>,
    key: *const c_char,
    if_version: i64,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_DELETE_KEY, user, request, || {
        // SAFETY: the header's convention for text.
        let key = unsafe { args::text(key, "key") }?;
        let if_version = args::optional(if_version, "if_version")?;
        inner(map)?.start_delete(key, if_version, args::timeout(timeout_seconds)?)
    })
}

/// Reads the keys that start with `prefix`, in order, as the `entries` of an answer to free. A list
/// of up to 128 KiB shows one moment. A longer one is read in pages, each of which does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_list(
    map: Option<&swimring_map>,
    prefix: *const c_char,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's convention for text.
        let prefix = unsafe { args::text(prefix, "prefix") }?;
        inner(map)?.list(prefix, args::timeout(timeout_seconds)?).map(Answer::Entries)
    })
}

/// `swimring_map_list` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_start_list(
    map: Option<&swimring_map>,
    prefix: *const c_char,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_LIST, user, request, || {
        // SAFETY: the header's convention for text.
        let prefix = unsafe { args::text(prefix, "prefix") }?;
        inner(map)?.start_list(prefix, args::timeout(timeout_seconds)?)
    })
}

/// Watches the keys that start with `prefix`: first their present values, and then each change. It
/// does not wait, and goes on trying for as long as there is no leader.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_map_watch(
    map: Option<&swimring_map>,
    prefix: *const c_char,
    watch: Option<&mut MaybeUninit<Box<swimring_watch>>>,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let prefix = unsafe { args::text(prefix, "prefix") }?;
        required(watch, "watch")?.write(Box::new(swimring_watch(inner(map)?.watch(prefix)?)));
        Ok(())
    })
}

/// Like `swimring_subscription_recv`, for a watch. Its updates are the `entries` of an answer to free.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_watch_recv(
    watch: Option<&swimring_watch>,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    guard(|| {
        let out = required(answer, "answer")?;
        let taken = required(watch, "watch")?.0.recv(args::timeout(timeout_seconds)?)?;
        out.write(
            taken.map_or(ptr::null_mut(), |updates| answer::export(answer::with_entries(updates))),
        );
        Ok(())
    })
}

/// The `number` of its `SWIMRING_EVENT_READABLE`, or 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_watch_id(watch: Option<&swimring_watch>) -> u64 {
    watch.map_or(0, |watch| watch.0.id().0)
}

/// Ends a watch, and any wait for it on another thread. It must still be freed.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_watch_close(watch: Option<&swimring_watch>) {
    or((), || watch.map(|watch| watch.0.close()));
}

/// Closes and frees a watch.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_watch_free(watch: Option<Box<swimring_watch>>) {
    free(watch);
}
