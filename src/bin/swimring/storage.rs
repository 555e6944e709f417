//! `storage`: what the voters store, and the deletion of a channel.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use swimring::{Election, StorageInfo, StorageKind};

use crate::client::{self, Client, Scope};
use crate::table::{self, Column};
use crate::{options, text};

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
    /// List the channels and the maps with their sizes, which is the default
    List(List),
    /// Delete a channel's messages and its checkpoint, and end its subscriptions
    DeleteChannel(DeleteChannel),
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
struct DeleteChannel {
    /// The channel's name
    #[arg(value_parser = options::trimmed)]
    channel: String,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    match &options.action {
        None => list(&options.list),
        Some(Action::List(options)) => list(options),
        Some(Action::DeleteChannel(options)) => delete_channel(options),
    }
}

fn connect(options: &client::Options) -> Result<(Client, Election)> {
    let client = Client::connect(options, &[], ("storage", Scope::Election))?;
    let election = client.follow_leader()?;
    Ok((client, election))
}

fn list(options: &List) -> Result<()> {
    let (client, election) = connect(&options.client)?;
    let rows = election.storage(client.time_left())?;
    let describe = |StorageInfo { kind, name, count, bytes, .. }: &StorageInfo| json!({ "kind": kind.name(), "name": name, "count": count, "bytes": bytes });
    Ok(match options.json {
        true => text::say(text::json(&rows.iter().map(describe).collect())),
        false => table::print(&[
            Column::of(("KIND", 7, 3), &rows, |row| row.kind.name().into()),
            Column::of(("NAME", 16, 4), &rows, |row| row.name.clone()),
            Column::of(("COUNT", 10, 1), &rows, |row| row.count.to_string()),
            Column::of(("BYTES", 10, 2), &rows, |row| row.bytes.to_string()),
        ]),
    }?)
}

fn delete_channel(options: &DeleteChannel) -> Result<()> {
    let (name, (client, election)) = (&options.channel, connect(&options.client)?);
    let channel = election.channel(name, None)?;
    // A slip in the name must not pass for a deletion.
    let is_named = |it: &StorageInfo| it.kind == StorageKind::Channel && it.name == *name;
    let exists = election.storage(client.time_left())?.iter().any(is_named);
    ensure!(exists, "there is no channel {name:?}: `swimring storage` lists them");
    channel.delete(client.time_left())?;
    Ok(text::say(match options.json {
        true => text::json(&json!({ "channel": name, "deleted": true })),
        false => format!("{name} is deleted"),
    })?)
}
