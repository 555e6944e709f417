//! Waiting for events.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr;

use super::args::{self, required};
use super::event::{export_taken, swimring_event};
use super::status::{free, guard, or, swimring_status};
use crate::Inbox;

/// One descriptor, and one stream of events, for any number of nodes. Any thread may use it.
pub struct swimring_inbox(pub(super) Inbox);

/// Makes an inbox.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_new(
    inbox: Option<&mut MaybeUninit<Box<swimring_inbox>>>,
) -> swimring_status {
    guard(|| {
        required(inbox, "inbox")?.write(Box::new(swimring_inbox(Inbox::new()?)));
        Ok(())
    })
}

/// Frees an inbox. Its nodes keep running, and their events are never taken.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_free(inbox: Option<Box<swimring_inbox>>) {
    free(inbox);
}

/// A descriptor for an event loop, or -1. When it is readable, step the nodes that you drive, then
/// poll with a timeout of 0 until there is no event. Do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_fd(inbox: Option<&swimring_inbox>) -> c_int {
    or(-1, || Some(inbox?.0.as_fd().as_raw_fd()))
}

/// Waits for the next event of any of its nodes. Returns null if none came in time; free any other
/// result. Each call shows the nodes that their host has not stalled.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_poll(
    inbox: Option<&swimring_inbox>,
    timeout_seconds: f64,
) -> *mut swimring_event {
    let mut event = ptr::null_mut();
    // SAFETY: there is room for one.
    unsafe { swimring_inbox_poll_many(inbox, timeout_seconds, &mut event, 1) };
    event
}

/// Like `swimring_inbox_poll`, but gives up to `capacity` events for the cost of one, and returns how
/// many. Free each. More may be waiting whenever it returns any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_inbox_poll_many(
    inbox: Option<&swimring_inbox>,
    timeout_seconds: f64,
    events: *mut *mut swimring_event,
    capacity: usize,
) -> usize {
    or(0, || {
        let mut next = ptr::NonNull::new(events).filter(|_| capacity > 0)?;
        let timeout = args::timeout(timeout_seconds).unwrap_or_default();
        Some(inbox?.0.poll_many(timeout, capacity, |node, machine, event| {
            let event = export_taken(node, machine, event);
            // SAFETY: the caller gives room for `capacity` events, and no more are taken.
            unsafe {
                next.write(event);
                next = next.add(1);
            }
        }))
    })
}

/// After a poll that gave nothing: whether a call or a reply is likely to come sooner than a sleeping
/// thread could be woken. An event loop then gains by polling again at its next turn.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_is_expecting(inbox: Option<&swimring_inbox>) -> bool {
    or(false, || Some(inbox?.0.is_expecting()))
}
