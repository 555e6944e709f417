//! `members`: the member table, for people or as JSON.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::builder::{EnumValueParser, PossibleValue, TypedValueParser};
use clap::{Arg, Args, Command, ValueEnum};
use serde_json::{Value, json};
use swimring::{Endpoint, Kind, Member, MemberStats, Status};

use crate::client::{self, Client, Scope};
use crate::table::{self, Column, Style};
use crate::{payload, ping_sweep, tags, text};

pub const UNREACHABLE: &str = "unreachable";
/// A ping costs a client a handshake, so a longer list would take many times as long with them.
const MAX_PINGED: usize = 16;

#[derive(Args)]
pub struct Options {
    /// Any member, stock or native, as HOST:PORT [default: --join, or else 127.0.0.1:3301]
    addr: Vec<Endpoint>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// List only the members that have this tag, with any value if none is given; may be repeated
    #[arg(long = "tag", value_name = "KEY[=VALUE]", value_parser = tag_filter)]
    tag_filters: Vec<(String, Option<String>)>,
    /// List only the members that have one of these statuses
    #[arg(long = "status", value_name = "STATUS,...", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ShownParser)]
    statuses: Vec<Shown>,
    /// Ping every listed member, even if there are more than 16
    #[arg(long)]
    ping: bool,
    /// Also list running `swimring` commands that had to join as members
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    client: client::Options,
}

/// A member's status as it is listed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Shown {
    Alive,
    /// The cluster takes it for alive, but it does not answer this command
    Unreachable,
    Suspected,
    Dead,
    Left,
}

/// Takes spaces around a status, and still gives the statuses to help and completions.
#[derive(Clone)]
struct ShownParser;

impl TypedValueParser for ShownParser {
    type Value = Shown;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        word: &OsStr,
    ) -> Result<Shown, clap::Error> {
        EnumValueParser::new().parse_ref(command, arg, word.to_string_lossy().trim().as_ref())
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(Shown::value_variants().iter().filter_map(Shown::to_possible_value)))
    }
}

fn tag_filter(text: &str) -> Result<(String, Option<String>)> {
    let (key, value) = text.split_once('=').map_or((text, None), |(key, it)| (key, Some(it)));
    let key = Some(key.trim()).filter(|key| !key.is_empty()).context("the key is empty")?;
    Ok((key.into(), value.map(tags::parse_value).transpose()?))
}

impl Options {
    fn has_tags(&self, member: &Member) -> bool {
        self.tag_filters.iter().all(|(key, wanted)| {
            let found = payload::decode(&member.payload).get(key).map(payload::plain);
            found.is_some() && (wanted.is_none() || found == *wanted)
        })
    }
}

pub struct Row {
    pub member: Member,
    name: Option<String>,
    stats: MemberStats,
    status: Shown,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.client, &options.addr, ("members", Scope::Cluster))?;
    let mut pinged = client.members();
    pinged.retain(|member| options.has_tags(member));
    let must_ping = options.ping || options.statuses.contains(&Shown::Unreachable);
    if pinged.len() > MAX_PINGED && !must_ping {
        // The command has tried to reach these in any case.
        pinged.retain(|member| client.targets.contains(&member.addr));
    }
    let is_complete = match client.is_member {
        true => ping_sweep::complete(&client, client.time_left()),
        false => ping_sweep::measure(&client, &pinged, Instant::now() + client.time_left()),
    };
    if !is_complete {
        text::complain("the list may be incomplete; try again, or with a longer --timeout");
    }
    let mut rows = rows(&client, options.all);
    let pinged: HashSet<_> = pinged.iter().map(|member| member.uuid).collect();
    for row in rows.iter_mut().filter(|row| client.is_member || pinged.contains(&row.member.uuid)) {
        if ping_sweep::is_unreachable(&client, &row.member) {
            row.status = Shown::Unreachable;
        }
    }
    drop(client);
    let has_status =
        |row: &Row| options.statuses.is_empty() || options.statuses.contains(&row.status);
    rows.retain(|row| has_status(row) && options.has_tags(&row.member));
    Ok(match options.json {
        true => text::say(text::json(&rows.iter().map(Row::to_json).collect())),
        false => table::print(&columns(&rows)),
    }?)
}

/// In the order of names, and then of addresses.
pub fn rows(client: &Client, with_visitors: bool) -> Vec<Row> {
    let is_listed = |member: &Member| {
        payload::visitor(member).is_none() || with_visitors && member.status.is_live()
    };
    let row = |member: Member| {
        let stats = client.node.member_stats(member.uuid)?;
        let status = match member.status {
            Status::Alive => Shown::Alive,
            Status::Suspected => Shown::Suspected,
            Status::Dead => Shown::Dead,
            Status::Left => Shown::Left,
        };
        Some(Row { name: payload::name(&member), stats, member, status })
    };
    let mut rows: Vec<_> = client.members().into_iter().filter(is_listed).filter_map(row).collect();
    rows.sort_by_cached_key(|row| (row.name.is_none(), row.name.clone(), row.member.addr));
    rows
}

/// What every command's JSON says of a member.
pub fn describe(member: &Member) -> Value {
    json!({
        "uuid": member.uuid,
        "name": payload::name(member),
        "address": member.addr,
        "status": member.status.name(),
        "incarnation": member.incarnation,
        "payload": payload::decode(&member.payload),
    })
}

impl Row {
    fn kind(&self) -> &'static str {
        match self.stats.kind {
            Kind::Unknown => "unknown",
            Kind::Stock => "stock",
            Kind::Native => "native",
        }
    }

    fn to_json(&self) -> Value {
        let mut object = describe(&self.member);
        object["status"] = json!(self.status().0);
        object["kind"] = json!(self.kind());
        object["round_trip_ms"] = json!(self.stats.round_trip.map(|t| t.as_micros() as f64 / 1e3));
        object
    }

    fn status(&self) -> (String, Style) {
        let style = match self.status {
            Shown::Unreachable => return (UNREACHABLE.into(), Style::Yellow),
            Shown::Alive => Style::Green,
            Shown::Suspected => Style::Yellow,
            Shown::Dead => Style::Red,
            Shown::Left => Style::Dim,
        };
        (self.member.status.name().into(), style)
    }

    fn round_trip(&self) -> String {
        let measured = self.stats.round_trip.filter(|_| self.member.status.is_live());
        measured.map_or_else(|| "-".into(), text::span)
    }
}

pub fn columns(rows: &[Row]) -> Vec<Column> {
    let column = |title, min_width, priority, text: fn(&Row) -> String| {
        Column::of((title, min_width, priority), rows, text)
    };
    let statuses = rows.iter().map(Row::status).collect();
    vec![
        column("NAME", 12, 6, |row| row.name.clone().unwrap_or_default()),
        column("ADDRESS", 21, 7, |row| row.member.addr.to_string()),
        Column { title: "STATUS", min_width: 11, priority: 8, cells: statuses },
        column("KIND", 7, 3, |row| row.kind().into()),
        column("RTT", 8, 4, Row::round_trip),
        column("UUID", 9, 1, |row| row.member.uuid.to_string()),
        column("PAYLOAD", 12, 2, |row| payload::summary(&row.member.payload)),
    ]
}
