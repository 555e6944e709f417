//! Names in place of UUIDs, in the text that a node writes for people.

use serde::Deserialize;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::Machine;
use crate::limits::MAX_MEMBERS;
use crate::{Error, Result, uuid_of};

/// How deep a payload is read. The decoder recurses, on the host's stack.
const MAX_PAYLOAD_DEPTH: usize = 16;

/// The part of an agent's payload that names it.
#[derive(Deserialize)]
struct NamedPayload<'a> {
    name: &'a str,
}

impl Machine {
    /// Has log lines and reasons show this name in place of its UUID, which it returns.
    pub fn add_name(&mut self, name: &str) -> Result<Uuid> {
        let uuid = uuid_of(name)?;
        if self.names.len() == MAX_MEMBERS && !self.names.contains_key(&uuid) {
            return Err(Error::Full { what: "the table of names", limit: MAX_MEMBERS });
        }
        self.names.insert(uuid, name.trim().to_lowercase());
        Ok(uuid)
    }

    /// A payload's name counts only if it stands for the member's UUID. So it is plain text, and no
    /// member passes for another.
    fn name_of(&self, uuid: Uuid) -> Option<String> {
        self.names.get(&uuid).cloned().or_else(|| {
            let mut decoder = rmp_serde::Deserializer::from_read_ref(&*self.member(uuid)?.payload);
            decoder.set_max_depth(MAX_PAYLOAD_DEPTH);
            let NamedPayload { name } = NamedPayload::deserialize(&mut decoder).ok()?;
            (uuid_of(name).ok()? == uuid).then(|| name.trim().to_lowercase())
        })
    }

    /// `text`, with names for the UUIDs that have one.
    pub(super) fn with_names(&self, text: &str) -> String {
        let rename = |word: &str| {
            let (uuid, rest) = word.split_at_checked(Hyphenated::LENGTH)?;
            Some(self.name_of(uuid.parse().ok()?)? + rest)
        };
        text.split_inclusive(' ').map(|word| rename(word).unwrap_or_else(|| word.into())).collect()
    }
}
