//! Names that stand for members' UUIDs, so that people need not type or read those.

use uuid::Uuid;

use crate::limits::MAX_MEMBER_NAME;
use crate::{Error, Result};

/// Voters save the UUIDs of names, so this never changes.
const NAMESPACE: Uuid = Uuid::from_u128(0x7377696d_7269_4e67_8000_6e616d657331);

/// The UUID that a name stands for, as in `swimring agent --name`. A UUID stands for itself.
///
/// A name is 1 to [`MAX_MEMBER_NAME`] bytes of letters, digits, `-`, `_` and `.`. It is trimmed and
/// put in lower case, and its UUID is that of version 5 in the namespace
/// `7377696d-7269-4e67-8000-6e616d657331`.
///
/// ```
/// assert_eq!(swimring::uuid_of(" DB1\n")?.to_string(), "936afac7-8c38-513d-ba99-a8a939af668d");
/// # Ok::<(), swimring::Error>(())
/// ```
pub fn uuid_of(name: &str) -> Result<Uuid> {
    let name = name.trim().to_lowercase();
    let is_hex = name.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    match name.parse::<Uuid>() {
        Ok(uuid) if uuid.is_nil() => Err(Error::invalid("the nil UUID names no member")),
        Ok(uuid) => Ok(uuid),
        Err(_) if is_hex && name.len() >= 30 => {
            Err(Error::invalid("it looks like a UUID, but a UUID has 32 hex digits"))
        }
        Err(_) if is_plain && (1..=MAX_MEMBER_NAME).contains(&name.len()) => {
            Ok(Uuid::new_v5(&NAMESPACE, name.as_bytes()))
        }
        Err(_) => Err(Error::invalid(format!(
            "expected a UUID, or a name of 1 to {MAX_MEMBER_NAME} letters, digits, '-', '_' or '.'"
        ))),
    }
}
