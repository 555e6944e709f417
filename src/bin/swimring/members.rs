//! `members`: the member table, for people or as JSON.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use swimring::{Endpoint, Kind, Member, MemberStats, Status};

use crate::client::{self, Client, Scope};
use crate::table::{self, Column, Style};
use crate::{payload, ping_sweep, terminal, text};

#[derive(Args)]
pub struct Options {
    /// Any member, stock or native, as HOST:PORT [default: --join, or else 127.0.0.1:3301]
    addr: Vec<Endpoint>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    /// Also list running `swimring` commands that had to join as members
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    client: client::Options,
}

pub struct Row {
    pub member: Member,
    name: Option<String>,
    stats: MemberStats,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.client, &options.addr, ("members", Scope::Cluster))?;
    if !ping_sweep::complete(&client, client.time_left()) {
        text::complain("the list may be incomplete; try again, or with a longer --timeout");
    }
    let rows = rows(&client, options.all);
    drop(client);
    Ok(text::say(match options.json {
        true => text::json(&rows.iter().map(Row::to_json).collect()),
        false => {
            table::render(&columns(&rows), terminal::size().0, terminal::has_color()).join("\n")
        }
    })?)
}

/// In the order of names, and then of addresses.
pub fn rows(client: &Client, with_visitors: bool) -> Vec<Row> {
    let is_listed = |member: &Member| {
        payload::visitor(member).is_none() || with_visitors && member.status.is_live()
    };
    let row = |member: Member| {
        let stats = client.node.member_stats(member.uuid)?;
        Some(Row { name: payload::name(&member), stats, member })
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
        object["kind"] = json!(self.kind());
        object["round_trip_ms"] = json!(self.stats.round_trip.map(|t| t.as_micros() as f64 / 1e3));
        object
    }

    fn status(&self) -> (String, Style) {
        let style = match self.member.status {
            Status::Alive => Style::Green,
            Status::Suspected => Style::Yellow,
            Status::Dead => Style::Red,
            Status::Left => Style::Dim,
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
        let cells = rows.iter().map(|row| (text(row), Style::Plain)).collect();
        Column { title, min_width, priority, cells }
    };
    let statuses = rows.iter().map(Row::status).collect();
    vec![
        column("NAME", 12, 6, |row| row.name.clone().unwrap_or_default()),
        column("ADDRESS", 21, 7, |row| row.member.addr.to_string()),
        Column { title: "STATUS", min_width: 9, priority: 8, cells: statuses },
        column("KIND", 7, 3, |row| row.kind().into()),
        column("RTT", 8, 4, Row::round_trip),
        column("UUID", 9, 1, |row| row.member.uuid.to_string()),
        column("PAYLOAD", 12, 2, |row| payload::summary(&row.member.payload)),
    ]
}
