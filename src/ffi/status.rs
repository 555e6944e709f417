//! How failures, and panics, become numbers and text.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::driver::binding::is_bind_error;
use crate::{Error, Result};

/// How a call went. The numbers never change.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum swimring_status {
    /// It worked.
    #[default]
    SWIMRING_OK = 0,
    /// An argument is null, or outside what is accepted.
    SWIMRING_INVALID_ARGUMENT = 1,
    /// The text is not an address.
    SWIMRING_INVALID_URI = 2,
    /// The key does not fit the cipher.
    SWIMRING_KEY_SIZE = 3,
    /// A new node lacks its UUID or its URI.
    SWIMRING_INCOMPLETE = 4,
    /// The UUID is already in the member table.
    SWIMRING_MEMBER_EXISTS = 5,
    /// A node is always a member of its own table.
    SWIMRING_REMOVE_SELF = 6,
    /// A queue or table is at its limit.
    SWIMRING_FULL = 7,
    /// No member answered in time.
    SWIMRING_NOT_JOINED = 8,
    /// The node has quit or belongs to the process that this one was forked from, or the election,
    /// ring, subscription or watch is closed.
    SWIMRING_CLOSED = 9,
    /// The operating system refused; see `swimring_last_errno`.
    SWIMRING_SYSTEM = 10,
    /// A bug in this library.
    SWIMRING_INTERNAL = 11,
    /// The data is longer than its limit.
    SWIMRING_TOO_LARGE = 12,
    /// The time allowed ran out. The text says whether a call may have run.
    SWIMRING_TIMEOUT = 13,
    /// The UUID is not in the member table.
    SWIMRING_UNKNOWN_MEMBER = 14,
    /// The member is dead or has left. The call did not run.
    SWIMRING_MEMBER_DOWN = 15,
    /// The member runs Tarantool's own module, which takes no calls.
    SWIMRING_STOCK_MEMBER = 16,
    /// The member's host accepts no such calls. The call did not run.
    SWIMRING_NO_HANDLER = 17,
    /// The member holds too many unanswered calls. The call did not run.
    SWIMRING_BUSY = 18,
    /// The call ran, and its handler answered with an error.
    SWIMRING_HANDLER_FAILED = 19,
    /// The member died, left or restarted before it replied. The call may have run.
    SWIMRING_INTERRUPTED = 20,
    /// `swimring_interrupter_interrupt` ended the wait. A lock or tickets were not taken; any other
    /// request may still take effect.
    SWIMRING_WAIT_INTERRUPTED = 21,
    /// Only the leader may make this call.
    SWIMRING_NOT_LEADER = 30,
    /// A voter's record is locked, damaged, another member's or too new.
    SWIMRING_BAD_RECORD = 31,
    /// The grant was unlocked, has lapsed, or was never this member's.
    SWIMRING_NOT_HELD = 40,
    /// The leader keeps this member out of the ring.
    SWIMRING_REFUSED = 41,
    /// The request was cancelled before it was served, and took no number.
    SWIMRING_CANCELLED = 42,
    /// No member could be found to own the key. A call did not run.
    SWIMRING_NO_OWNER = 50,
    /// A write to a channel or a map got no answer. It may have been applied, or may still be.
    SWIMRING_UNCONFIRMED = 60,
    /// The key does not have the version that the write asked for.
    SWIMRING_CONFLICT = 61,
    /// The channel of a subscription was deleted.
    SWIMRING_CHANNEL_DELETED = 62,
}
use swimring_status::*;

impl From<&Error> for swimring_status {
    fn from(error: &Error) -> swimring_status {
        match error {
            Error::InvalidArgument(_) => SWIMRING_INVALID_ARGUMENT,
            Error::InvalidUri(_) => SWIMRING_INVALID_URI,
            Error::KeySize { .. } => SWIMRING_KEY_SIZE,
            Error::Incomplete => SWIMRING_INCOMPLETE,
            Error::MemberExists => SWIMRING_MEMBER_EXISTS,
            Error::RemoveSelf => SWIMRING_REMOVE_SELF,
            Error::Full { .. } => SWIMRING_FULL,
            Error::NotJoined(_) => SWIMRING_NOT_JOINED,
            Error::Closed(_) => SWIMRING_CLOSED,
            Error::System { .. } => SWIMRING_SYSTEM,
            Error::TooLarge { .. } => SWIMRING_TOO_LARGE,
            Error::Timeout(_) => SWIMRING_TIMEOUT,
            Error::UnknownMember(_) => SWIMRING_UNKNOWN_MEMBER,
            Error::MemberDown(_) => SWIMRING_MEMBER_DOWN,
            Error::StockMember(_) => SWIMRING_STOCK_MEMBER,
            Error::NoHandler(_) | Error::NoService { .. } => SWIMRING_NO_HANDLER,
            Error::Busy(_) => SWIMRING_BUSY,
            Error::Handler(_) => SWIMRING_HANDLER_FAILED,
            Error::Interrupted(_) => SWIMRING_INTERRUPTED,
            Error::WaitInterrupted => SWIMRING_WAIT_INTERRUPTED,
            Error::NotLeader => SWIMRING_NOT_LEADER,
            Error::NoLeader(_) | Error::ChangeUnconfirmed(_) => SWIMRING_TIMEOUT,
            Error::ElectionClosed => SWIMRING_CLOSED,
            Error::Record(_) => SWIMRING_BAD_RECORD,
            Error::RingClosed | Error::Unsubscribed => SWIMRING_CLOSED,
            Error::ChannelDeleted(_) => SWIMRING_CHANNEL_DELETED,
            Error::Unconfirmed(_) => SWIMRING_UNCONFIRMED,
            Error::Conflict { .. } => SWIMRING_CONFLICT,
            Error::NotHeld(_) => SWIMRING_NOT_HELD,
            Error::RingRefused(_) => SWIMRING_REFUSED,
            Error::Cancelled => SWIMRING_CANCELLED,
            Error::NoOwner(_) => SWIMRING_NO_OWNER,
        }
    }
}

#[derive(Default)]
struct LastError {
    text: CString,
    errno: c_int,
    is_bind: bool,
    handler_text: Option<CString>,
}

impl From<&Error> for LastError {
    fn from(error: &Error) -> LastError {
        let mut last = LastError {
            text: c_string(error.to_string()),
            is_bind: is_bind_error(error),
            ..Default::default()
        };
        match error {
            Error::System { cause, .. } => last.errno = cause.raw_os_error().unwrap_or(0),
            Error::Handler(text) => last.handler_text = Some(c_string(text)),
            _ => {}
        }
        last
    }
}

thread_local! {
    static LAST_ERROR: RefCell<LastError> = RefCell::default();
}

/// Runs the body of a fallible function.
pub(super) fn guard(body: impl FnOnce() -> Result<()>) -> swimring_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SWIMRING_OK,
        Ok(Err(error)) => fail(&error),
        Err(_) => {
            remember(LastError {
                text: c"an internal error in swimring".into(),
                ..Default::default()
            });
            SWIMRING_INTERNAL
        }
    }
}

/// Makes `error` this thread's last failure.
pub(super) fn fail(error: &Error) -> swimring_status {
    remember(error.into());
    error.into()
}

fn remember(error: LastError) {
    // The slot is gone if the host calls from a thread's or the process's exit handler.
    _ = LAST_ERROR.try_with(|last| last.replace(error));
}

/// Runs the body of a function that has no status. `None` is for a null argument, or nothing found.
pub(super) fn or<T>(fallback: T, body: impl FnOnce() -> Option<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).ok().flatten().unwrap_or(fallback)
}

/// Frees a handle.
pub(super) fn free<T>(handle: Option<Box<T>>) {
    or((), || handle.map(drop));
}

pub(super) fn c_string(text: impl Into<String>) -> CString {
    CString::new(text.into().replace('\0', "\\0")).unwrap_or_default()
}

/// The cause of the last failure on this thread. The text lives until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().text.as_ptr()).unwrap_or(c"".as_ptr())
}

/// The `errno` behind that failure, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_last_errno() -> c_int {
    LAST_ERROR.try_with(|last| last.borrow().errno).unwrap_or(0)
}

/// Whether that failure was a `SWIMRING_SYSTEM` from binding the node's port.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_last_error_is_bind() -> bool {
    LAST_ERROR.try_with(|last| last.borrow().is_bind).unwrap_or(false)
}

/// The handler's own text if that failure was a `SWIMRING_HANDLER_FAILED`, or else null. It lives
/// until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_last_handler_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|last| Some(last.borrow().handler_text.as_ref()?.as_ptr()));
    text.ok().flatten().unwrap_or(std::ptr::null())
}
