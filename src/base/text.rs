//! Checks the names and data that a host hands in.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use crate::{Error, Result};

/// Refuses text of another size, and text that would not be safe to print.
pub(crate) fn check_text(what: &str, text: &str, sizes: RangeInclusive<usize>) -> Result<()> {
    if sizes.contains(&text.len()) && !text.contains(char::is_control) {
        return Ok(());
    }
    let (least, most) = sizes.into_inner();
    Err(Error::invalid(format!(
        "{what} must be {least} to {most} bytes, with no control characters"
    )))
}

pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<()> {
    (size <= limit).then_some(()).ok_or(Error::TooLarge { what, size, limit })
}

/// Reads text into one allocation, where serde would make two.
pub(crate) fn shared<'de, D: Deserializer<'de>>(
    from: D,
) -> std::result::Result<Arc<str>, D::Error> {
    <&str>::deserialize(from).map(Arc::from)
}
