//! `owner`: the members that a key belongs to.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use clap::Args;
use swimring::{Error, Kind, Member};

use crate::client::{self, Client, Scope};
use crate::{members, ping_sweep, text};

#[derive(Args)]
pub struct Options {
    /// The key, byte for byte
    key: OsString,
    /// How many members to name: the owner, and then those next in line
    #[arg(short = 'n', long, default_value = "1")]
    count: NonZeroUsize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.client, &[], ("owner", Scope::Cluster))?;
    let node = &client.node;
    // A stock member shows only part of its table, and part of a table gives wrong owners.
    let kinds = client.members().into_iter().filter_map(|one| node.member_stats(one.uuid));
    if client.is_member && kinds.map(|stats| stats.kind).any(|kind| kind != Kind::Native) {
        ping_sweep::complete(&client, client.time_left() / 2);
    }
    let key = options.key.as_bytes();
    let owners = match node.router(0)?.owners(key, options.count.get(), client.time_left()) {
        Err(error @ Error::NoOwner(_)) => bail!("{error}. Start agents with --points"),
        owners => owners?,
    };
    if !client.is_member {
        warn_of_silent_members(&client);
    }
    let owners = owners.iter().filter_map(|owner| node.member(owner.uuid));
    Ok(text::say(match options.json {
        true => text::json(&owners.map(|owner| members::describe(&owner)).collect()),
        false => owners.map(|owner| client.names.locate(&owner)).collect::<Vec<_>>().join("\n"),
    })?)
}

/// A client learns no points from a member that serves no clients, though the other members do.
fn warn_of_silent_members(client: &Client) {
    ping_sweep::complete(client, client.time_left());
    let is_silent = |member: &Member| {
        let stats = client.node.member_stats(member.uuid).filter(|_| member.status.is_live());
        stats.is_some_and(|stats| stats.kind == Kind::Native && stats.since_contact.is_none())
    };
    if let Some(member) = client.members().into_iter().find(is_silent) {
        let name = client.names.locate(&member);
        text::complain(format_args!(
            "{name} does not answer, so any keys that it owns are shown with other owners. It may \
             be down, or run swimring 0.1.0"
        ));
    }
}
