//! `keys`: which keys each member has, and so whether a pass of a rotation is done.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use swimring::{Answer, Codec, Error, KEYS_SERVICE, Member, Status};

use crate::client::{self, Client, Scope};
use crate::table::{self, Column};
use crate::{members, payload, requests, text};

/// The most that each member may take, so that silent ones leave time for the others.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Options {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

struct Row {
    member: Member,
    /// The fingerprints, with that of the sending key first; or why they are not known.
    keys: Result<Vec<String>, &'static str>,
    /// Whether they are those of this command.
    is_same: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let client = Client::connect(&options.client, &[], ("keys", Scope::Cluster))?;
    let own = in_order(client.codecs.iter().map(Codec::fingerprint).collect());
    // One that is dead may be so for the very reason that it lacks a key.
    let listed = members::rows(&client, false).into_iter().map(|row| row.member);
    let listed: Vec<_> = listed.filter(|member| member.status != Status::Left).collect();
    let service = client.node.service(KEYS_SERVICE)?;
    let ask = |member: &Member| {
        service.start_call(member.uuid, &[], ANSWER_TIMEOUT.min(client.time_left()))
    };
    let answers = requests::ask_each(&client.node, &listed, ask);
    let row = |(member, answer)| {
        let keys = fingerprints(answer);
        Row { member, is_same: keys.as_ref() == Ok(&own), keys }
    };
    let rows: Vec<_> = listed.into_iter().zip(answers).map(row).collect();
    let printed = match options.json {
        true => text::say(text::json(&rows.iter().map(Row::to_json).collect())),
        false => table::print(&columns(&rows)),
    };
    let same = rows.iter().filter(|row| row.is_same).count();
    let accepted = if own.len() > 1 { own[1..].join(", ") } else { "no other".into() };
    ensure!(
        same == rows.len(),
        "{same} of {} have the keys of this command, which sends {} and accepts {accepted}",
        text::count(rows.len(), "member"),
        own[0],
    );
    Ok(printed?)
}

fn fingerprints(answer: swimring::Result<Answer>) -> Result<Vec<String>, &'static str> {
    let reply = answer.map_err(|error| match error {
        Error::MemberDown(_) => "it is dead",
        Error::StockMember(_) | Error::NoService { .. } => "it cannot be asked",
        _ => "it does not answer",
    })?;
    let data = reply.into_reply().map(|reply| reply.data).unwrap_or_default();
    Ok(in_order(String::from_utf8_lossy(&data).lines().map(str::to_owned).collect()))
}

/// The order of the accepted keys makes no difference.
fn in_order(mut keys: Vec<String>) -> Vec<String> {
    keys.split_first_mut().into_iter().for_each(|(_, accepted)| accepted.sort());
    keys
}

impl Row {
    fn split(&self) -> Option<(&String, &[String])> {
        self.keys.as_ref().ok()?.split_first()
    }

    fn to_json(&self) -> Value {
        let (sends, accepts) = self.split().unzip();
        json!({
            "uuid": self.member.uuid,
            "name": payload::name(&self.member),
            "address": self.member.addr,
            "sends": sends,
            "accepts": accepts,
            "matches": self.is_same,
            "error": self.keys.as_ref().err(),
        })
    }
}

fn columns(rows: &[Row]) -> [Column; 5] {
    let note = |row: &Row| {
        match &row.keys {
            Ok(_) if row.is_same => "",
            Ok(_) => "differs",
            Err(why) => why,
        }
        .to_owned()
    };
    [
        Column::of(("NAME", 12, 5), rows, |row| payload::name(&row.member).unwrap_or_default()),
        Column::of(("ADDRESS", 21, 1), rows, |row| row.member.addr.to_string()),
        Column::of(("SENDS", 19, 4), rows, |row| {
            row.split().map(|it| it.0.clone()).unwrap_or_default()
        }),
        Column::of(("ACCEPTS", 19, 2), rows, |row| {
            row.split().map(|it| it.1.join(" ")).unwrap_or_default()
        }),
        Column::of(("NOTE", 7, 3), rows, note),
    ]
}
