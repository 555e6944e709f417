//! `tags`: prints or changes the tags of a running agent.

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use serde_json::{Map, Value};
use swimring::Error;

use crate::agent::tags::{self, Changes};
use crate::client::{self, Client, Scope};
use crate::names::Identity;
use crate::{payload, text};

#[derive(Args)]
pub struct Options {
    /// The agent's name or UUID
    #[arg(value_name = "NAME")]
    member: Identity,
    /// Tags to set, until the agent restarts; each is an argument of its own
    #[arg(value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// A tag to delete; may be repeated
    #[arg(short, long, value_name = "KEY", value_parser = tags::parse_key)]
    delete: Vec<String>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (key, value) = tags::parse(text)?;
    Ok((key, parse_value(&value)?))
}

/// Refuses what looks like a list of tags. `\,` is a comma that is meant as part of the value.
pub fn parse_value(text: &str) -> Result<String> {
    let is_key = |key: &str| {
        !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
    };
    let starts_tag = |(at, _): (usize, &str)| {
        let next = text[at + 1..].split_once('=');
        !text[..at].ends_with('\\') && next.is_some_and(|(key, _)| is_key(key.trim()))
    };
    ensure!(
        !text.match_indices(',').any(starts_tag),
        "give each tag as a separate argument. If the comma is part of the value, write it as \
         '\\,' within quotes"
    );
    Ok(text.trim().replace("\\,", ","))
}

pub fn run(options: &Options) -> Result<()> {
    let mut changes: Changes = options.delete.iter().map(|key| (key.clone(), None)).collect();
    for (key, value) in &options.set {
        let old = changes.insert(key.clone(), Some(value.clone()));
        ensure!(old != Some(None), "the tag {key:?} is both set and deleted");
    }
    let client = Client::connect(&options.client, &[], ("tags", Scope::Cluster))?;
    let (name, member) = (&options.member, client.find_running(&options.member)?);
    let request = rmp_serde::to_vec(&changes)?;
    let reply = client.node.service(tags::SERVICE)?.call(member.uuid, &request, client.time_left());
    let bytes = match reply {
        Err(Error::NoService { .. } | Error::StockMember(_)) if changes.is_empty() => {
            member.payload.to_vec()
        }
        reply => reply.map_err(|error| match error {
            Error::NoService { .. } | Error::StockMember(_) => {
                anyhow!("{name} is not an agent, so only its own program can change its payload")
            }
            Error::Handler(refusal) => anyhow!("{name} kept its tags: {refusal}"),
            error => client.explain(error).context(format!("ask {name}")),
        })?,
    };
    let tags: Map<_, _> = payload::tags(&payload::decode(&bytes))
        .map(|(key, it)| (key.clone(), it.clone()))
        .collect();
    if options.json {
        return Ok(text::say(text::json(&Value::Object(tags)))?);
    }
    let line =
        |(key, value)| text::say(text::printable(&format!("{key}={}", payload::plain(value))));
    Ok(tags.iter().try_for_each(line)?)
}
