//! `leader`: who leads an election.

use anyhow::Result;
use clap::Args;

use crate::visit::{self, Visit};
use crate::{members, text};

#[derive(Args)]
pub struct Options {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    visit: visit::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let visit = Visit::begin(&options.visit, &[], "leader")?;
    let leader = visit.wait_leader(&visit.follow()?)?;
    let mut object = members::describe(&leader.member);
    object["term"] = leader.term.into();
    Ok(text::say(match options.json {
        true => text::json(&object),
        false => format!("{}, term {}", visit.names.locate(&leader.member), leader.term),
    })?)
}
