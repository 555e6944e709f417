//! The service through which `swimring tags` changes a running agent's tags.
//!
//! Like every message, a call needs the cluster's key and nothing else. It cannot change the name
//! or the other fields that the agent sets itself.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use swimring::limits::MAX_PAYLOAD;
use swimring::{Call, Node};

use super::log::log;
pub use super::options::tag as parse;
use crate::payload;

/// The call's data is [`Changes`] in MessagePack, and the reply is the new payload.
pub const SERVICE: &str = "swimring.tags";
/// Enough to delete every tag and set as many others.
const MAX_REQUEST: usize = 2 * MAX_PAYLOAD;

/// Each tag's new value, or `None` to delete it.
pub type Changes = BTreeMap<String, Option<String>>;

pub fn parse_key(text: &str) -> Result<String> {
    ensure!(!text.contains('='), "expected a key alone");
    Ok(parse(&format!("{text}="))?.0)
}

pub fn answer(node: &Node, call: &Call) {
    let outcome = apply(node, &call.data).map_err(|error| format!("{error:#}"));
    _ = node.reply(call.id, outcome.as_deref().map_err(String::as_str));
}

fn apply(node: &Node, request: &[u8]) -> Result<Vec<u8>> {
    let size = request.len();
    ensure!(size <= MAX_REQUEST, "the changes take {size} bytes, and {MAX_PAYLOAD} fit");
    let changes: Changes = rmp_serde::from_slice(request).context("expected a map of tags")?;
    let old = node.me().payload;
    // An agent with no name and no tags has no payload.
    let mut fields: BTreeMap<String, String> = rmp_serde::from_slice(&old).unwrap_or_default();
    for (key, value) in changes {
        let key = parse_key(&key)?;
        match value {
            Some(value) => fields.insert(key, value),
            None => fields.remove(&key),
        };
    }
    let new = payload::encode(fields.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    if new != *old {
        node.set_payload(&new)?;
        log(
            "info",
            format_args!("`swimring tags` has set the tags to: {}", payload::summary(&new)),
        );
    }
    Ok(new)
}
