//! `publish` and `subscribe`: messages that every subscriber gets once and in order.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};
use swimring::{Delivery, Message};

use crate::client::{self, Client, Scope};
use crate::{options, text, value};

#[derive(Args)]
pub struct Publish {
    /// The channel's name
    #[arg(value_parser = options::trimmed)]
    channel: String,
    /// The message, or - for standard input
    #[arg(allow_negative_numbers = true)]
    message: OsString,
    /// Read the message as JSON, so that Lua gets a number, a boolean or a table
    #[arg(long)]
    from_json: bool,
    /// Print a JSON object, and not the position alone
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
pub struct Subscribe {
    /// The channel's name
    #[arg(value_parser = options::trimmed)]
    channel: String,
    /// Start at this position, which is 1 for the first message [default: the next message]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    from: Option<NonZeroU64>,
    /// Exit after so many messages
    #[arg(short = 'n', long)]
    count: Option<NonZeroUsize>,
    /// Print each message as a line of JSON, with its position and its sender
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

fn position(text: &str) -> Result<NonZeroU64> {
    text.trim().parse().ok().context("expected a whole number, and positions start at 1")
}

pub fn publish(options: &Publish) -> Result<()> {
    let data = value::read(&options.message, options.from_json)?;
    let client = Client::connect(&options.client, &[], ("publish", Scope::Election))?;
    let election = client.follow_leader()?;
    let position = election.channel(&options.channel, None)?.publish(&data, client.time_left())?;
    Ok(text::say(match options.json {
        true => text::json(&json!({ "channel": options.channel, "position": position })),
        false => position.to_string(),
    })?)
}

pub fn subscribe(options: &Subscribe) -> Result<()> {
    let client = Client::connect(&options.client, &[], ("subscribe", Scope::Election))?;
    let election = client.follow_leader()?;
    client.distrust_gossip()?;
    let channel = election.channel(&options.channel, None)?;
    let subscription = match options.from {
        Some(position) => channel.subscribe_from(position.get(), false)?,
        None => channel.subscribe(client.time_left())?,
    };
    let mut left = options.count.map_or(usize::MAX, NonZeroUsize::get);
    while left > 0 {
        match subscription.recv(Duration::MAX)? {
            Some(Delivery::Messages(messages)) => {
                for message in messages.iter().take(left) {
                    text::say(match options.json {
                        true => text::json_line(&describe(&options.channel, &message)),
                        false => value::line(message.data),
                    })?;
                    left -= 1;
                }
            }
            Some(Delivery::Gap { first_lost, next }) => {
                text::complain(explain_gap(&options.channel, first_lost, next));
            }
            // Checkpoints were not asked for.
            Some(Delivery::Checkpoint { .. }) | None => {}
        }
    }
    Ok(())
}

/// What `subscribe --json` and an agent's handler are told of a message.
pub fn describe(channel: &str, message: &Message) -> Value {
    let Message { position, sender, data, .. } = *message;
    json!({ "channel": channel, "position": position, "sender": sender, "message": value::decode(data) })
}

pub fn explain_gap(channel: &str, first_lost: u64, next: u64) -> String {
    let last = next.saturating_sub(1);
    format!(
        "missed messages {first_lost} to {last} of {channel:?}, which the voters no longer keep"
    )
}
