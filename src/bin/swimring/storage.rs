//! `storage`: what the voters store, and the deletion of a channel.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::json;
use swimring::{Election, StorageInfo, StorageKind};

use crate::client::{self, Client, Scope};
use crate::table::{self, Column};
use crate::text;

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
    let describe = |row: &StorageInfo| {
        let StorageInfo { kind, name, count, bytes, .. } = row;
        json!({ "kind": kind.name(), "name": name, "count": count, "bytes": bytes })
    };
    Ok(match options.json {
        true => text::say(text::json(&rows.iter().map(describe).collect())),
        false => table::print(&[
            Column::of(("KIND", 7, 3), &rows, |row| row.kind.name().into()),
            Column::of(("NAME", 16, 4), &rows, |row| shown(&row.name)),
            Column::of(("COUNT", 10, 1), &rows, |row| row.count.to_string()),
            Column::of(("BYTES", 10, 2), &rows, |row| row.bytes.to_string()),
        ]),
    }?)
}

/// A program can put spaces around a name, which would not show without quotes.
fn shown(name: &str) -> String {
    if name == name.trim() { name.into() } else { format!("{name:?}") }
}

fn delete_channel(options: &DeleteChannel) -> Result<()> {
    let (typed, (client, election)) = (options.channel.as_str(), connect(&options.client)?);
    let rows = election.storage(client.time_left())?;
    // A slip in the name must not pass for a deletion.
    let exists =
        |name: &&str| rows.iter().any(|it| it.kind == StorageKind::Channel && it.name == *name);
    let name = [typed, typed.trim()].into_iter().find(exists).with_context(|| {
        format!("there is no channel {:?}: `swimring storage` lists them", typed.trim())
    })?;
    election.channel(name, None)?.delete(client.time_left())?;
    Ok(text::say(match options.json {
        true => text::json(&json!({ "channel": name, "deleted": true })),
        false => format!("{} is deleted", shown(name)),
    })?)
}
