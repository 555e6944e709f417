//! `leader`: who leads an election.

use anyhow::Result;
use clap::Args;

use crate::client::{self, Client, Scope};
use crate::{members, text};

#[derive(Args)]
pub struct Options {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.client, &[], ("leader", Scope::Election))?;
    let leader = client.wait_leader(&client.follow()?)?;
    let mut object = members::describe(&leader.member);
    object["term"] = leader.term.into();
    Ok(text::say(match options.json {
        true => text::json(&object),
        false => format!("{}, term {}", client.names.locate(&leader.member), leader.term),
    })?)
}
