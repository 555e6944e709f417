//! `leader`: who leads an election, and moving the lead.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::Value;
use swimring::Leader;

use crate::client::{self, Client, Scope};
use crate::names::Identity;
use crate::{members, text, voters};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    show: Show,
}

#[derive(Subcommand)]
enum Action {
    /// Move the lead to another voter, and print the new leader
    ///
    /// A better voter takes the lead back only after it has been restarted.
    Transfer {
        /// Its name or UUID [default: the best voter but the present leader]
        voter: Option<Identity>,
        #[command(flatten)]
        show: Show,
    },
}

#[derive(Args)]
struct Show {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let (show, transferee) = match &options.action {
        None => (&options.show, None),
        Some(Action::Transfer { voter, show }) => (show, Some(voter.as_ref())),
    };
    let client = Client::connect(&show.client, &[], ("leader", Scope::Election))?;
    let election = client.follow_leader()?;
    if let Some(voter) = transferee {
        let status = election.status()?;
        let find = |voter| {
            voters::find(&client, &status, voter).with_context(|| {
                format!(
                    "{voter} is not a voter: the voters are {}",
                    voters::names(&client, &status)
                )
            })
        };
        let transferred = election.transfer(voter.map(find).transpose()?, client.time_left());
        transferred.map_err(|error| client.explain(error))?;
    }
    let leader = client.wait_leader(&election)?;
    Ok(text::say(match show.json {
        true => text::json(&describe(&leader)),
        false => format!("{}, term {}", client.names.locate(&leader.member), leader.term),
    })?)
}

pub fn describe(leader: &Leader) -> Value {
    let mut object = members::describe(&leader.member);
    object["term"] = leader.term.into();
    object
}
