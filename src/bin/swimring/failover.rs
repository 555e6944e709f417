//! `failover`: shows and changes the masters of Tarantool's replica sets.
//!
//! Any member that runs the Lua module `swimring.failover` does the work. It takes a command as JSON,
//! and answers with `result` or `error`.

use std::time::Duration;
use std::{io, iter};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use swimring::{Error, Status};

use crate::client::{self, Client, Scope};
use crate::payload::{plain, plain_or_empty};
use crate::table::{self, Column};
use crate::text;

const SERVICE: &str = "swimring.failover";
/// A member that has not answered a ping in this time is passed over.
const PING_TIMEOUT: Duration = Duration::from_millis(500);
/// How much longer than the command's own timeout its answer may take.
const ANSWER_MARGIN: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    status: Sets,
}

#[derive(Subcommand)]
enum Action {
    /// Show each set's instances, which is the default; fails if a set has no master
    Status(Sets),
    /// Make an instance the master of its set, and lose nothing
    Switch(Switch),
    /// Let only `switch` change a master
    Pause(Sets),
    /// Undo `pause`
    Resume(Sets),
}

#[derive(Args)]
struct Sets {
    /// A replica set [default: all]
    set: Option<String>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
struct Switch {
    /// Its name
    instance: String,
    /// If the set has no master, promote it even though confirmed writes may be lost
    #[arg(long)]
    force: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    match &options.action {
        None => status(&options.status),
        Some(Action::Status(options)) => status(options),
        Some(Action::Switch(options)) => switch(options),
        Some(Action::Pause(options)) => set_paused(options, "pause", "paused"),
        Some(Action::Resume(options)) => set_paused(options, "resume", "on"),
    }
}

/// Has the first member that answers for the module run the command.
fn ask(options: &client::Options, mut request: Value) -> Result<Value> {
    let client = Client::connect(options, &[], ("failover", Scope::Cluster))?;
    client.follow_leader()?;
    let service = client.node.service(SERVICE)?;
    let mut members = client.members();
    members.retain(|member| member.status == Status::Alive);
    let mut failure = anyhow!(
        "no member answers for the Lua module {SERVICE}: the instances may still be starting, or \
         do not run it"
    );
    for member in members {
        // A command must not be sent twice, so a ping finds out who is there.
        match service.call(member.uuid, br#"{"command": "ping"}"#, PING_TIMEOUT) {
            Ok(_) => {}
            Err(Error::NoService { .. } | Error::StockMember { .. }) => continue,
            Err(error) => {
                failure = client.explain(error);
                continue;
            }
        }
        request["timeout"] = options.timeout.as_secs_f64().into();
        let (request, timeout) = (request.to_string(), options.timeout + ANSWER_MARGIN);
        let reply = service.call(member.uuid, request.as_bytes(), timeout);
        let reply = reply.map_err(|error| client.explain(error))?;
        let mut reply: Value = serde_json::from_slice(&reply).context("read the answer")?;
        if let Some(error) = reply.get("error") {
            bail!("{}", plain(error));
        }
        return reply.get_mut("result").map(Value::take).context("the answer has no result");
    }
    Err(failure)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn status(Sets { set, json, client }: &Sets) -> Result<()> {
    let result = ask(client, json!({"command": "status", "set": set}))?;
    match json {
        true => text::say(text::json(&result))?,
        false => print(items(&result))?,
    }
    ensure!(!items(&result).is_empty(), "no replica set has had a master yet");
    let vacant = items(&result).iter().filter(|set| set["master"].is_null()).count();
    ensure!(vacant == 0, "there is no master in {}", text::count(vacant, "replica set"));
    Ok(())
}

/// A table of the instances, and below it the reasons, which are too long for a cell.
fn print(sets: &[Value]) -> io::Result<()> {
    let rows = sets.iter().flat_map(|set| iter::repeat(set).zip(items(&set["instances"])));
    let rows: Vec<_> = rows.collect();
    table::print(&[
        Column::of(("SET", 12, 3), &rows, |(set, _)| plain(&set["name"])),
        Column::of(("INSTANCE", 12, 5), &rows, |(_, instance)| plain(&instance["name"])),
        Column::of(("STATE", 11, 4), &rows, |(_, instance)| plain(&instance["state"])),
        Column::of(("BEHIND", 9, 2), &rows, |(_, instance)| plain_or_empty(&instance["behind"])),
        Column::of(("TERM", 6, 1), &rows, |(set, _)| plain(&set["term"])),
    ])?;
    for set in sets {
        let name = plain(&set["name"]);
        if set["is_paused"] == true {
            say(format!("{name}: failover is paused"))?;
        }
        if let Some(reason) = set["reason"].as_str() {
            say(format!("{name} has no master: {reason}"))?;
        }
        for instance in items(&set["instances"]) {
            if let Some(reason) = instance["reason"].as_str() {
                say(format!("{} {reason}", plain(&instance["name"])))?;
            }
        }
    }
    Ok(())
}

fn say(line: String) -> io::Result<()> {
    text::say(text::printable(&line))
}

fn switch(Switch { instance, force, json, client }: &Switch) -> Result<()> {
    let result = ask(client, json!({"command": "switch", "instance": instance, "force": force}))?;
    let (master, set) = (plain(&result["master"]), plain(&result["set"]));
    Ok(text::report(*json, &result, &format!("{master} is the master of {set}"))?)
}

fn set_paused(Sets { set, json, client }: &Sets, command: &str, outcome: &str) -> Result<()> {
    let sets = ask(client, json!({"command": command, "set": set}))?;
    if *json {
        return Ok(text::say(text::json(&sets))?);
    }
    for set in items(&sets) {
        say(format!("{}: failover is {outcome}", plain(set)))?;
    }
    Ok(())
}
