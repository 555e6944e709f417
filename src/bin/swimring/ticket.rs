//! `ticket`: numbers that nobody else in the cluster gets.

use std::io::{BufWriter, Write, stdout};

use anyhow::{Context, Result};
use clap::Args;
use swimring::limits::MAX_TICKET_COUNT;

use crate::client::{self, Client, Scope};
use crate::options;

#[derive(Args)]
pub struct Options {
    /// The ring, which has a sequence of its own
    #[arg(default_value = "tickets", value_parser = options::trimmed)]
    ring: String,
    /// How many numbers to take; they are consecutive, and printed one a line
    #[arg(short = 'n', long, default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_TICKET_COUNT))]
    count: u64,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let first = take(options)?;
    let mut out = BufWriter::with_capacity(1 << 16, stdout().lock());
    (first..first + options.count).try_for_each(|number| writeln!(out, "{number}"))?;
    Ok(out.flush()?)
}

fn take(options: &Options) -> Result<u64> {
    let client = Client::connect(&options.client, &[], ("ticket", Scope::Election))?;
    let election = client.follow()?;
    let ring = election.ring(&options.ring)?;
    client.wait_leader(&election)?;
    let first = ring.ticket(options.count, client.time_left());
    client.leave(&ring);
    first.with_context(|| format!("no ticket from ring {:?}", options.ring))
}
