//! Waiting for events.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr;

use super::args::{self, required};
use super::event::{export, swimring_event};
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
    or(ptr::null_mut(), || {
        let timeout = args::duration(timeout_seconds, "timeout").unwrap_or_default();
        inbox?.0.poll(timeout).map(|(node, event)| export(node, event))
    })
}

/// After a poll that gave nothing: whether a call or a reply is likely to come sooner than a sleeping
/// thread could be woken. An event loop then gains by polling again at its next turn.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_inbox_is_expecting(inbox: Option<&swimring_inbox>) -> bool {
    or(false, || Some(inbox?.0.is_expecting()))
}
