//! `owner`: the members that a key belongs to.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use clap::Args;
use swimring::{Error, Kind};

use crate::client::{self, Client};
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
    let client = Client::connect(&options.client, &[], "owner")?;
    let node = &client.node;
    // A stock member shows only part of its table, and part of a table gives wrong owners.
    let kinds = client.members().into_iter().filter_map(|one| node.member_stats(one.uuid));
    if kinds.map(|stats| stats.kind).any(|kind| kind != Kind::Native) {
        ping_sweep::complete(node, client.time_left() / 2);
    }
    let key = options.key.as_bytes();
    let owners = match node.router(0)?.owners(key, options.count.get(), client.time_left()) {
        Err(error @ Error::NoOwner(_)) => bail!("{error}. Start agents with --points"),
        owners => owners?,
    };
    let owners = owners.iter().filter_map(|owner| node.member(owner.uuid));
    Ok(text::say(match options.json {
        true => text::json(&owners.map(|owner| members::describe(&owner)).collect()),
        false => owners.map(|owner| client.names.locate(&owner)).collect::<Vec<_>>().join("\n"),
    })?)
}
