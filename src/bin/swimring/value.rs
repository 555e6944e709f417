//! The values of channels and maps, which travel as Lua's do in calls: a string as it is, and any
//! other value as a mark and MessagePack.

use std::ffi::OsStr;
use std::io::stdin;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{payload, text};

/// As in `lua/swimring/value.lua`. No text and no MessagePack starts with its first byte.
const MARK: &[u8] = b"\xc1lua";

/// The bytes to send for an argument, or for standard input if that is `-`.
pub fn read(argument: &OsStr, is_json: bool) -> Result<Vec<u8>> {
    let bytes = match argument.as_bytes() {
        b"-" => text::read_bytes(stdin()).context("standard input")?,
        bytes => bytes.to_vec(),
    };
    if !is_json {
        return Ok(bytes);
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(match serde_json::from_slice(json).context("the value is not JSON")? {
        Value::String(text) => text.into(),
        other => [MARK, &rmp_serde::to_vec(&other)?].concat(),
    })
}

pub fn decode(bytes: &[u8]) -> Value {
    bytes.strip_prefix(MARK).and_then(payload::unpack).unwrap_or_else(|| payload::raw(bytes))
}

/// A string without quotes, or else JSON, on one line that is safe to print.
pub fn line(bytes: &[u8]) -> String {
    text::printable(&payload::plain(&decode(bytes)))
}

/// The same, but text keeps its lines and tabs.
pub fn lines(bytes: &[u8]) -> String {
    let line = |line: &str| line.split('\t').map(text::printable).collect::<Vec<_>>().join("\t");
    payload::plain(&decode(bytes)).lines().map(line).collect::<Vec<_>>().join("\n")
}
