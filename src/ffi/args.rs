//! Reads C's arguments, naming the one that is wrong.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::time::Duration;

use uuid::Uuid;

use crate::{Error, Result};

pub(super) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::invalid(format!("{name} is null")))
}

/// # Safety
/// `pointer` is null or a C string that outlives `'a`.
pub(super) unsafe fn c_text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the caller's promise, and the pointer is not null.
    required((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)
}

/// # Safety
/// As for [`c_text`].
pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = unsafe { c_text(pointer, name) }?;
    text.to_str().map_err(|_| Error::invalid(format!("{name} is not UTF-8")))
}

/// # Safety
/// `pointer` is null or points at `size` bytes that outlive `'a`.
pub(super) unsafe fn bytes<'a>(pointer: *const u8, size: usize, name: &str) -> Result<&'a [u8]> {
    if size == 0 {
        return Ok(&[]);
    }
    if size > isize::MAX as usize {
        return Err(Error::invalid(format!("the size of {name} is negative")));
    }
    // SAFETY: the caller's promise; the pointer is not null, and the size is possible.
    required(
        (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, size) }),
        name,
    )
}

/// # Safety
/// `pointer` is null or points at 16 bytes.
pub(super) unsafe fn uuid(pointer: *const u8) -> Result<Uuid> {
    // SAFETY: the caller's promise; an array of bytes needs no alignment.
    required(unsafe { pointer.cast::<[u8; 16]>().as_ref() }, "uuid")
        .map(|bytes| Uuid::from_bytes(*bytes))
}

/// A number for which -1 stands for none.
pub(super) fn optional(number: i64, name: &str) -> Result<Option<u64>> {
    let checked = (number != -1).then(|| number.try_into()).transpose();
    checked.map_err(|_| Error::invalid(format!("{name} must be 0 or more, or -1, not {number}")))
}

/// Writes an output that may be null.
pub(super) fn write<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}

/// Infinity, like any span too long to hold, means for ever.
pub(super) fn duration(seconds: f64, name: &str) -> Result<Duration> {
    if seconds >= 0.0 {
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    } else {
        Err(Error::invalid(format!("{name} must be a positive number of seconds, not {seconds}")))
    }
}

pub(super) fn timeout(seconds: f64) -> Result<Duration> {
    duration(seconds, "timeout")
}

/// Copies `text`, cut to fit, into a fixed C string.
pub(super) fn fixed_text<const N: usize>(text: std::fmt::Arguments) -> [c_char; N] {
    let mut bytes = [0u8; N];
    _ = std::io::Write::write_fmt(&mut &mut bytes[..N - 1], text);
    bytes.map(|byte| byte as c_char)
}
