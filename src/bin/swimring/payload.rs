//! Payloads as MessagePack, which is how Tarantool programs write them.
//!
//! An agent's is a map of its name and tags. That of a command that had to join is
//! `{visitor: COMMAND}`.

use rmpv::{Value as Packed, decode};
use serde_json::{Value, json};
use swimring::{Member, Uuid};

use crate::text::printable;

pub const NAME: &str = "name";
pub const VISITOR: &str = "visitor";
/// The field of an agent that answers its successor's calls about its handler.
pub const HANDLER: (&str, &str) = ("handler", "swimring agent");
/// Lua takes 128 levels of nesting. The decoder counts two for each, and up to three for a leaf.
const MAX_DEPTH: usize = 2 * 128 + 3;
/// Tarantool's extension type.
const UUID_EXTENSION: i8 = 2;

/// A map of strings; nothing if there are no fields.
pub fn encode<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<u8> {
    let fields: Vec<_> = fields.into_iter().map(|(key, text)| (key.into(), text.into())).collect();
    let mut bytes = Vec::new();
    if !fields.is_empty() {
        rmpv::encode::write_value(&mut bytes, &Packed::Map(fields)).expect("a Vec takes any write");
    }
    bytes
}

/// Null if it is empty. What is not one MessagePack value is shown as text or as hex.
pub fn decode(bytes: &[u8]) -> Value {
    if bytes.is_empty() { Value::Null } else { unpack(bytes).unwrap_or_else(|| raw(bytes)) }
}

/// `None` unless the bytes are one MessagePack value.
pub fn unpack(mut bytes: &[u8]) -> Option<Value> {
    let value = decode::read_value_with_max_depth(&mut bytes, MAX_DEPTH).ok()?;
    bytes.is_empty().then(|| to_json(&value))
}

/// Text, or else hex.
pub fn raw(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| json!({ "hex": hex::encode(bytes) }), Value::from)
}

fn to_json(value: &Packed) -> Value {
    match value {
        Packed::Nil => Value::Null,
        Packed::Boolean(flag) => json!(flag),
        Packed::Integer(n) => n.as_u64().map_or_else(|| json!(n.as_i64()), Value::from),
        Packed::F32(number) => json!(number),
        Packed::F64(number) => json!(number),
        Packed::String(text) => raw(text.as_bytes()),
        Packed::Binary(bytes) => raw(bytes),
        Packed::Array(items) => items.iter().map(to_json).collect(),
        Packed::Map(pairs) => {
            pairs.iter().map(|(key, item)| (to_key(key), to_json(item))).collect()
        }
        Packed::Ext(kind, bytes) => match Uuid::from_slice(bytes) {
            Ok(uuid) if *kind == UUID_EXTENSION => json!(uuid),
            _ => json!({ "extension": kind, "hex": hex::encode(bytes) }),
        },
    }
}

/// A container is not quoted as JSON, since keys within keys would double their escapes each time.
fn to_key(key: &Packed) -> String {
    match key {
        Packed::Array(_) | Packed::Map(_) => key.to_string(),
        _ => plain(&to_json(key)),
    }
}

/// JSON, but a string has no quotes.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Like [`plain`], but null is nothing.
pub fn plain_or_empty(value: &Value) -> String {
    if value.is_null() { String::new() } else { plain(value) }
}

fn field(member: &Member, key: &str) -> Option<String> {
    decode(&member.payload).get(key)?.as_str().map(printable)
}

pub fn name(member: &Member) -> Option<String> {
    field(member, NAME)
}

/// The command that this member is, if it is one that had to join.
pub fn visitor(member: &Member) -> Option<String> {
    field(member, VISITOR)
}

pub fn has_handler(member: &Member) -> bool {
    field(member, HANDLER.0).is_some_and(|value| value == HANDLER.1)
}

/// The fields of a payload that is a map, without an agent's own.
pub fn tags(payload: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let is_own = |key: &str, text: &str| key == NAME || (key, text) == HANDLER;
    let fields = payload.as_object().into_iter().flatten();
    fields.filter(move |(key, value)| !value.as_str().is_some_and(|text| is_own(key, text)))
}

/// One line: `key=value` for each of the [`tags`] of a map, and JSON for the rest.
pub fn summary(bytes: &[u8]) -> String {
    let pair = |(key, value)| format!("{key}={}", plain(value));
    printable(&match decode(bytes) {
        Value::Null => String::new(),
        map @ Value::Object(_) => tags(&map).map(pair).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    })
}
