//! Names that stand for UUIDs.

use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use swimring::Uuid;

/// Voters save the UUIDs of names, so this never changes.
const NAMESPACE: Uuid = Uuid::from_u128(0x7377696d_7269_4e67_8000_6e616d657331);
const MAX_NAME: usize = 64;

/// A member as a person writes it: a UUID, or a name, whose letter case does not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub uuid: Uuid,
    pub name: Option<String>,
}

impl FromStr for Identity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Identity> {
        let name = text.trim().to_lowercase();
        if let Ok(uuid) = name.parse::<Uuid>() {
            ensure!(!uuid.is_nil(), "the nil UUID names no member");
            return Ok(Identity { uuid, name: None });
        }
        let is_hex = name.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
        ensure!(!is_hex || name.len() < 30, "it looks like a UUID, but a UUID has 32 hex digits");
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_plain && (1..=MAX_NAME).contains(&name.len()),
            "expected a UUID, or a name of 1 to {MAX_NAME} letters, digits, '-', '_' or '.'"
        );
        Ok(Identity { uuid: Uuid::new_v5(&NAMESPACE, name.as_bytes()), name: Some(name) })
    }
}
