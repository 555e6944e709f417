//! `status`: whether the cluster can serve, for scripts and monitors.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::Args;
use serde_json::{Value, json};
use swimring::{Election, ElectionStatus, Vacancy};

use crate::client::{self, Client, Scope};
use crate::{leader, payload, text, voters};

/// How long one try to reach the leader takes. If too few voters have answered by then, there is no
/// election to wait for.
const ATTEMPT: Duration = Duration::from_secs(1);
/// Any name will do, since the question changes nothing.
const RING: &str = "status";

#[derive(Args)]
pub struct Options {
    /// Print a JSON object, also for a failure
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut report = json!({ "leader": null, "voters": [] });
    let outcome = check(options, &mut report);
    if !options.json {
        return Ok(text::say(outcome?).and(Ok(ExitCode::SUCCESS))?);
    }
    report["healthy"] = outcome.is_ok().into();
    report["reason"] = outcome.as_ref().err().map(|error| format!("{error:#}")).into();
    // The status is the answer, even to a reader that has gone.
    _ = text::say(text::json(&report));
    Ok(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns a line for people, and fills in what it has learnt.
fn check(options: &Options, report: &mut Value) -> Result<String> {
    let client = Client::connect(&options.client, &[], ("status", Scope::Election))?;
    let (status, has_answered) = reach_leader(&client, &client.follow()?)?;
    let rows = voters::describe(&client, &status, Some(Instant::now() + ATTEMPT));
    report["voters"] = rows.clone().into();
    let leader = status.leader.as_ref().ok_or_else(|| client.vacancy(&status))?;
    let name = client.names.locate(&leader.member);
    if !has_answered {
        return Err(anyhow!("the leader, {name}, does not answer"));
    }
    report["leader"] = leader::describe(leader);
    let mut line = format!("healthy: {name} leads in term {}", leader.term);
    let down: Vec<_> = rows.iter().filter(|row| row["status"] != "alive").collect();
    if !rows.is_empty() {
        line += &format!(", and {} of {} voters answer", rows.len() - down.len(), rows.len());
    }
    for row in down {
        let name = if row["name"].is_null() { &row["uuid"] } else { &row["name"] };
        line += &format!("; {} is {}", payload::plain(name), payload::plain(&row["status"]));
    }
    Ok(line)
}

/// What a member has heard of the leader may be stale. Only a leader that holds a majority's lease
/// answers a question about a ring, so that is the proof of a quorum.
fn reach_leader(client: &Client, election: &Election) -> Result<(ElectionStatus, bool)> {
    loop {
        let attempt = || ATTEMPT.min(client.time_left());
        let has_answered =
            election.wait_leader(attempt()).is_ok() && election.holder(RING, attempt()).is_ok();
        let status = election.status()?;
        let is_hopeless = matches!(status.vacancy, Vacancy::NoQuorum | Vacancy::SilentFounder);
        if has_answered && status.leader.is_some() || is_hopeless || client.time_left().is_zero() {
            return Ok((status, has_answered));
        }
    }
}
