//! Text for terminals and logs. Whatever a peer wrote passes [`printable`] or [`json`] first.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// No config file, key file or datagram comes near this.
const MAX_FILE_SIZE: u64 = 1 << 20;

/// Whether a character can move the cursor, end a line or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with unsafe characters written as JSON writes them.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        match is_unsafe(c) {
            true => _ = write!(line, "\\u{:04x}", u32::from(c)),
            false => line.push(c),
        }
    }
    line
}

/// Indented JSON. The encoder alone would let C1 controls and direction marks through.
pub fn json(value: &Value) -> String {
    format!("{value:#}").lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// JSON on one line, for a stream.
pub fn json_line(value: &Value) -> String {
    printable(&value.to_string())
}

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
pub fn say(line: impl Display) -> io::Result<()> {
    io::stdout().write_all(format!("{line}\n").as_bytes())
}

/// Prints what a command has done: `object` with `--json`, and otherwise `line`.
pub fn report(as_json: bool, object: &Value, line: &str) -> io::Result<()> {
    say(if as_json { json(object) } else { printable(line) })
}

/// Prints a line on standard error.
pub fn complain(line: impl Display) {
    let line = format!("swimring: {}\n", printable(&line.to_string()));
    _ = io::stderr().write_all(line.as_bytes());
}

/// A span, to about three digits.
pub fn span(span: Duration) -> String {
    match span.as_secs_f64() * 1000.0 {
        millis @ ..10.0 => format!("{millis:.2} ms"),
        millis @ ..1000.0 => format!("{millis:.0} ms"),
        millis @ ..100_000.0 => format!("{:.2} s", millis / 1000.0),
        _ => humantime::format_duration(Duration::from_secs(span.as_secs())).to_string(),
    }
}

/// "1 member" or "2 members".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn read_bytes(source: impl io::Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut source.take(MAX_FILE_SIZE + 1), &mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_SIZE, "it is larger than {MAX_FILE_SIZE} bytes");
    Ok(bytes)
}

/// A file that a person saved, without its byte order mark.
pub fn read_file(path: &Path) -> Result<String> {
    let text = String::from_utf8(read_bytes(std::fs::File::open(path)?)?).ok();
    let text = text.filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The present time in UTC, such as `2026-01-31T09:30:00.250Z`.
pub fn timestamp() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}
