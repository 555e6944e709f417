//! `voters`: lists and changes who decides an election.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use swimring::{Election, ElectionStatus, Uuid};

use crate::client::{self, Client, Scope};
use crate::names::Identity;
use crate::table::{self, Column};
use crate::{members, options, payload, ping_sweep, text};

/// Once the list is known, a leader gets this long to show itself.
const LEADER_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(Subcommand)]
enum Action {
    /// List the voters, which is the default
    List(List),
    /// Make a running agent with a --state-dir a voter
    Add(Change),
    /// Remove a voter, running or not
    Remove(Change),
    /// Rewrite a stopped voter's record, after a majority is lost for good
    ///
    /// Stop every surviving voter, run this for one of them, start that one, and add the others
    /// back. If the lost voters are in fact running there will be two leaders, and what only they
    /// had saved is forgotten, so fencing numbers and tickets may repeat.
    Recover(Recovery),
}

#[derive(Args)]
struct List {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
struct Change {
    /// Its name or UUID
    voter: Identity,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
struct Recovery {
    /// The new list, as names or UUIDs; it must include the owner of the record
    #[arg(required = true, value_name = "VOTER", value_delimiter = ',')]
    survivors: Vec<Identity>,
    /// Where the record is [default: that of --config]
    #[arg(long, env = "SWIMRING_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    base: options::Base,
}

pub fn run(options: &Options) -> Result<()> {
    match &options.action {
        None => list(&options.list),
        Some(Action::List(options)) => list(options),
        Some(Action::Add(options)) => change(options, true),
        Some(Action::Remove(options)) => change(options, false),
        Some(Action::Recover(options)) => recover(options),
    }
}

fn list(options: &List) -> Result<()> {
    let client = Client::connect(&options.client, &[], ("voters", Scope::Election))?;
    let election = client.follow()?;
    let status = loop {
        _ = election.wait_leader(client.time_left().min(LEADER_TIMEOUT));
        let status = election.status()?;
        match &status.reason {
            Some(_) if status.voters.is_empty() && !client.time_left().is_zero() => continue,
            Some(_) if status.voters.is_empty() => return Err(client.vacancy(&status)),
            Some(_) => text::complain(client.vacancy(&status)),
            None => ensure!(!status.voters.is_empty(), "this election runs with --voters none"),
        }
        break status;
    };
    let rows = describe(&client, &status, None);
    Ok(match options.json {
        true => text::say(text::json(&rows.into())),
        false => table::print(&columns(&rows)),
    }?)
}

/// The voters in the order of their names. With a deadline, they are pinged first.
pub fn describe(
    client: &Client,
    status: &ElectionStatus,
    ping_until: Option<Instant>,
) -> Vec<Value> {
    client.names.learn(&status.voters);
    if let Some(deadline) = ping_until {
        let known: Vec<_> = status.voters.iter().filter_map(|&id| client.node.member(id)).collect();
        ping_sweep::measure(client, &known, deadline);
    }
    let row = |&uuid: &Uuid| {
        let member = client.node.member(uuid);
        let state = member.as_ref().map_or("missing", |member| {
            match ping_until.is_some() && ping_sweep::is_unreachable(client, member) {
                true => members::UNREACHABLE,
                false => member.status.name(),
            }
        });
        let leads = status.leader.as_ref().is_some_and(|leader| leader.member.uuid == uuid);
        json!({
            "uuid": uuid,
            "name": client.names.name(uuid),
            "address": member.map(|member| member.addr),
            "status": state,
            "role": if leads { "leader" } else { "voter" },
        })
    };
    let mut rows: Vec<_> = status.voters.iter().map(row).collect();
    rows.sort_by_cached_key(|row| row["name"].as_str().map(str::to_owned));
    rows
}

fn columns(rows: &[Value]) -> [Column; 5] {
    let layout =
        [("NAME", 12, 5), ("ADDRESS", 21, 2), ("STATUS", 9, 3), ("ROLE", 6, 4), ("UUID", 9, 1)];
    layout.map(|it| Column::of(it, rows, |row| payload::plain_or_empty(&row[it.0.to_lowercase()])))
}

/// The UUID of the voter that a person means.
pub fn find(client: &Client, status: &ElectionStatus, voter: &Identity) -> Option<Uuid> {
    let named = || client.find(voter).map(|member| member.uuid);
    Some(voter.uuid).into_iter().chain(named()).find(|uuid| status.voters.contains(uuid))
}

/// "db1, db2, db3".
pub fn names(client: &Client, status: &ElectionStatus) -> String {
    let name = |&uuid: &Uuid| client.names.name(uuid).unwrap_or_else(|| uuid.to_string());
    let mut names: Vec<_> = status.voters.iter().map(name).collect();
    names.sort();
    names.join(", ")
}

fn change(Change { voter, json, client }: &Change, adds: bool) -> Result<()> {
    let mut client = Client::connect(client, &[], ("voters", Scope::Cluster))?;
    client.names.listed.push(voter.clone());
    let election = client.follow_leader()?;
    let status = election.status()?;
    let listed = find(&client, &status, voter);
    let uuid = match listed {
        Some(uuid) => uuid,
        None if adds => client.find_running(voter)?.uuid,
        None => client.find(voter).map(|member| member.uuid).with_context(|| {
            format!("no voter is named {voter}: the voters are {}", names(&client, &status))
        })?,
    };
    let ask = if adds { Election::add_voter } else { Election::remove_voter };
    ask(&election, uuid, client.time_left()).map_err(|error| client.explain(error))?;
    let outcome = match (listed.is_some(), adds) {
        (false, true) => "is now a voter",
        (true, true) => "was a voter already",
        (true, false) => "is no longer a voter",
        (false, false) => "was not a voter",
    };
    let object = json!({ "uuid": uuid, "is_voter": adds, "was_voter": listed.is_some() });
    Ok(text::report(*json, &object, &format!("{voter} {outcome}"))?)
}

fn recover(Recovery { survivors, state_dir, base }: &Recovery) -> Result<()> {
    let dir = state_dir.as_ref().context("give the survivor's --state-dir, or its --config")?;
    let uuids: Vec<_> = survivors.iter().map(|voter| voter.uuid).collect();
    Election::recover(dir, &base.election, &uuids)?;
    let list = survivors.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    Ok(text::say(format_args!("the voters are now {list}; start this agent again"))?)
}
