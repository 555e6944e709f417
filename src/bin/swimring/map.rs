//! `get`, `put`, `delete` and `list`: the settings that a cluster shares.

use std::ffi::OsString;
use std::io::{IsTerminal, Write, stdout};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use swimring::{Error, Map, MapEntry, PutOptions, Update};

use crate::client::{self, Client, Scope};
use crate::{options, text, value};

/// The exit status for a key that is not set, or has another version. Scripts must be able to tell
/// that from a cluster that is down.
const MISMATCH: u8 = 3;

#[derive(Args)]
struct Common {
    /// The map, which a program opens with e:map(NAME)
    #[arg(short, long, env = "SWIMRING_MAP", default_value = "settings", value_name = "NAME")]
    #[arg(value_parser = options::trimmed)]
    map: String,
    /// Print JSON, which has the versions too
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
struct Follow {
    /// Go on, and print a line for each change
    #[arg(short, long)]
    watch: bool,
    /// With --watch, exit after so many lines
    #[arg(short = 'n', long, requires = "watch")]
    count: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct Get {
    /// The key; the exit status is 3 if it is not set
    #[arg(value_parser = options::trimmed)]
    key: String,
    /// Write the value's exact bytes, to a file or a pipe
    #[arg(long, conflicts_with_all = ["json", "watch"])]
    raw: bool,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct List {
    /// List only the keys that start with this
    #[arg(default_value = "", hide_default_value = true, value_parser = options::trimmed)]
    prefix: String,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Put {
    /// The key
    #[arg(value_parser = options::trimmed)]
    key: String,
    /// The value, or - for standard input
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    /// Read the value as JSON, so that Lua gets a number, a boolean or a table
    #[arg(long)]
    from_json: bool,
    /// Exit with status 3 unless the key has this version; 0 means that it is not set
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u64>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub struct Delete {
    /// The key; it is no error if it is not set
    #[arg(value_parser = options::trimmed)]
    key: String,
    /// Exit with status 3 unless the key has this version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u64>,
    #[command(flatten)]
    common: Common,
}

impl Common {
    /// Runs `command` on the map. A conflict is no failure of the cluster's.
    fn with_map(
        &self,
        command: impl FnOnce(&Client, &Map) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let client = Client::connect(&self.client, &[], ("settings", Scope::Election))?;
        let election = client.follow_leader()?;
        command(&client, &election.map(&self.map)?).or_else(|error| match error.downcast_ref() {
            Some(Error::Conflict { .. }) => Ok(mismatch(error)),
            _ => Err(error),
        })
    }

    fn print(&self, json: Value, plain: impl FnOnce() -> String) -> Result<ExitCode> {
        text::say(if self.json { text::json(&json) } else { plain() })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn mismatch(why: impl std::fmt::Display) -> ExitCode {
    text::complain(why);
    MISMATCH.into()
}

fn describe(entry: &MapEntry) -> Value {
    json!({ "key": entry.key, "value": value::decode(&entry.value), "version": entry.version })
}

fn pair(entry: &MapEntry) -> String {
    format!("{}={}", text::printable(&entry.key), value::line(&entry.value))
}

pub fn get(Get { key, raw, follow, common }: &Get) -> Result<ExitCode> {
    ensure!(
        !raw || !stdout().is_terminal(),
        "--raw writes any bytes, so send it to a file or a pipe"
    );
    common.with_map(|client, map| match map.get(key, client.time_left())? {
        _ if follow.watch => watch(client, map, (key, true), follow, common.json),
        None => Ok(mismatch(format_args!("{key:?} is not set in the map {:?}", common.map))),
        Some(entry) if *raw => {
            stdout().write_all(&entry.value).and_then(|()| stdout().flush())?;
            Ok(ExitCode::SUCCESS)
        }
        Some(entry) => common.print(describe(&entry), || value::lines(&entry.value)),
    })
}

pub fn list(List { prefix, follow, common }: &List) -> Result<ExitCode> {
    common.with_map(|client, map| {
        if follow.watch {
            return watch(client, map, (prefix, false), follow, common.json);
        }
        let entries = map.list(prefix, client.time_left())?;
        match common.json {
            true => text::say(text::json(&entries.iter().map(describe).collect()))?,
            false => entries.iter().map(pair).try_for_each(text::say)?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

pub fn put(options: &Put) -> Result<ExitCode> {
    let Put { key, common, .. } = options;
    let (bytes, mut condition) =
        (value::read(&options.value, options.from_json)?, PutOptions::new());
    condition.if_version = options.if_version;
    common.with_map(|client, map| {
        let version = map.put(key, &bytes, condition, client.time_left())?;
        common.print(json!({ "key": key, "version": version }), || version.to_string())
    })
}

pub fn delete(Delete { key, if_version, common }: &Delete) -> Result<ExitCode> {
    common.with_map(|client, map| {
        let existed = map.delete(key, *if_version, client.time_left())?;
        let outcome = if existed { "is deleted" } else { "was not set" };
        common.print(json!({ "key": key, "existed": existed }), || {
            text::printable(&format!("{key} {outcome}"))
        })
    })
}

/// Follows a prefix, or with `is_key` one key, whose lines then have the value alone.
fn watch(
    client: &Client,
    map: &Map,
    (prefix, is_key): (&str, bool),
    follow: &Follow,
    json: bool,
) -> Result<ExitCode> {
    client.distrust_gossip()?;
    let (watch, mut left) =
        (map.watch(prefix)?, follow.count.map_or(usize::MAX, NonZeroUsize::get));
    let is_meant = |key: &str| !is_key || key == prefix;
    let line = |update: Update| match update {
        Update::Put(entry) if is_meant(&entry.key) => Some(match (json, is_key) {
            (true, _) => text::json_line(&describe(&entry)),
            (false, true) => value::line(&entry.value),
            (false, false) => pair(&entry),
        }),
        Update::Deleted { key, version } if is_meant(&key) => Some(match (json, is_key) {
            (true, _) => {
                text::json_line(&json!({ "key": key, "deleted": true, "version": version }))
            }
            (false, true) => String::new(),
            (false, false) => text::printable(&key),
        }),
        _ => None,
    };
    while left > 0 {
        for line in watch.recv(Duration::MAX)?.into_iter().flatten().filter_map(line).take(left) {
            text::say(line)?;
            left -= 1;
        }
    }
    Ok(ExitCode::SUCCESS)
}
