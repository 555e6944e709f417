//! `locks`: who holds each lock and who waits, and the release or deletion of one.

use std::collections::BTreeMap;
use std::io::{IsTerminal, stderr};
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use swimring::{Answer, Election, Error, LockInfo, LockState, Map, RingInfo, Uuid};

use crate::client::{self, Client, Scope};
use crate::lock::hold;
use crate::table::{self, Column};
use crate::{options, requests, text};

/// While a release waits, the lock is looked at again this often.
const RELEASE_POLL: Duration = Duration::from_secs(1);
const UNREACHABLE_POLL: Duration = Duration::from_millis(50);
/// A message names so many members of each kind, since each may take a lookup.
const MAX_NAMED: usize = 5;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(Subcommand)]
enum Action {
    /// List the locks, the holds and the ticket counters, which is the default
    List(List),
    /// Take a lock from its holder, and wait until that has let go
    ///
    /// `swimring lock` ends its command at once. Any other holder keeps the lock for the rest of its
    /// ttl, unless it unlocks. Nobody else is granted the lock before that. If nobody holds
    /// the lock, this ends its --hold.
    Release(Named),
    /// Delete all that is kept of a name that nobody uses, so that its tickets start at 0 again
    Delete(Named),
}

#[derive(Args)]
struct List {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Args)]
struct Named {
    /// The lock's name, which is that of a ring
    #[arg(value_name = "NAME", value_parser = options::trimmed)]
    lock: String,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    client: client::Options,
}

#[derive(Default)]
struct Row {
    name: String,
    info: LockInfo,
    has_counter: bool,
    /// When its latest `--hold` ends.
    hold_until: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    match &options.action {
        None => list(&options.list),
        Some(Action::List(options)) => list(options),
        Some(Action::Release(options)) => release(options),
        Some(Action::Delete(options)) => delete(options),
    }
}

fn connect(options: &client::Options) -> Result<(Client, Election)> {
    let client = Client::connect(options, &[], ("locks", Scope::Election))?;
    let election = client.follow_leader()?;
    Ok((client, election))
}

/// An election without voters stores nothing.
fn holds(election: &Election) -> Result<Option<Map>> {
    let has_voters = !election.status()?.voters.is_empty();
    Ok(has_voters.then(|| election.map(hold::MAP)).transpose()?)
}

/// Deletes the record of a `--hold`, and returns whether that was still in force.
fn end_hold(client: &Client, election: &Election, lock: &str) -> Result<bool> {
    let Some(map) = holds(election)? else { return Ok(false) };
    let entry = match map.get(lock, client.time_left()) {
        // Not every name of a ring can be a key, or have a hold.
        Ok(None) | Err(Error::InvalidArgument(_)) => return Ok(false),
        Ok(Some(entry)) => entry,
        Err(error) => return Err(error.into()),
    };
    map.delete(lock, Some(entry.version), client.time_left())?;
    Ok(hold::end_of(&entry).is_some_and(|end| SystemTime::now() < end))
}

fn list(options: &List) -> Result<()> {
    let (client, election) = connect(&options.client)?;
    let rows = read_rows(&client, &election)?;
    let mut places = BTreeMap::new();
    for &uuid in rows.iter().flat_map(|row| row.info.holder.iter().chain(&row.info.waiters)) {
        places.entry(uuid).or_insert_with(|| client.names.find_in_ring(&election, uuid));
    }
    let describe = |uuid: &Uuid| describe(&client, *uuid, places[uuid]);
    let locate = |uuid: &Uuid| client.names.locate_at(*uuid, places[uuid]);
    Ok(match options.json {
        true => text::say(text::json(&rows.iter().map(|row| row.to_json(describe)).collect())),
        false => table::print(&columns(&rows, locate)),
    }?)
}

fn describe(client: &Client, uuid: Uuid, address: Option<SocketAddr>) -> Value {
    json!({ "uuid": uuid, "name": client.names.name(uuid), "address": address })
}

fn read_rows(client: &Client, election: &Election) -> Result<Vec<Row>> {
    let rings = election.rings(client.time_left())?;
    let in_use: Vec<_> = rings.iter().filter(|ring| !ring.members.is_empty()).collect();
    let ask = |ring: &&RingInfo| election.start_lock_info(&ring.name, client.time_left());
    let mut answers = requests::ask_each(&client.node, &in_use, ask).into_iter();
    let mut rows = BTreeMap::new();
    for RingInfo { name, members, has_counter, .. } in rings {
        let answer = (!members.is_empty()).then(|| answers.next()).flatten().transpose();
        let info = match answer.with_context(|| format!("ask about the lock {name:?}"))? {
            Some(Answer::Lock(info)) => info,
            _ => LockInfo::default(),
        };
        rows.insert(name.clone(), Row { name, info, has_counter, hold_until: None });
    }
    let listed = holds(election)?.map(|map| map.list("", client.time_left())).transpose()?;
    for entry in listed.unwrap_or_default() {
        let new = || Row { name: entry.key.clone(), ..Row::default() };
        rows.entry(entry.key.clone()).or_insert_with(new).hold_until =
            hold::end_of(&entry).map(|end| humantime::format_rfc3339_seconds(end).to_string());
    }
    Ok(rows.into_values().collect())
}

impl Row {
    fn to_json(&self, describe: impl Fn(&Uuid) -> Value) -> Value {
        let info = &self.info;
        json!({
            "name": self.name,
            "state": info.state.name(),
            "holder": info.holder.as_ref().map(&describe),
            "fence": info.fence,
            "age_ms": info.fence.map(|_| info.age.as_millis() as u64),
            "waiters": info.waiters.iter().map(describe).collect::<Value>(),
            "has_counter": self.has_counter,
            "hold_until": self.hold_until,
        })
    }
}

fn columns(rows: &[Row], locate: impl Fn(&Uuid) -> String) -> Vec<Column> {
    let if_held = |row: &Row, text: String| row.info.fence.map(|_| text).unwrap_or_default();
    let waiters = |row: &Row| row.info.waiters.iter().map(&locate).collect::<Vec<_>>().join(", ");
    vec![
        Column::of(("NAME", 16, 8), rows, |row| row.name.clone()),
        Column::of(("STATE", 11, 7), rows, |row| row.info.state.name().into()),
        Column::of(("HOLDER", 24, 6), rows, |row| row.info.holder.iter().map(&locate).collect()),
        Column::of(("FENCE", 8, 2), rows, |row| {
            row.info.fence.iter().map(u64::to_string).collect()
        }),
        Column::of(("AGE", 8, 3), rows, |row| if_held(row, text::span(row.info.age))),
        Column::of(("COUNTER", 7, 1), rows, |row| if row.has_counter { "yes" } else { "" }.into()),
        Column::of(("HOLD UNTIL", 20, 4), rows, |row| row.hold_until.clone().unwrap_or_default()),
        Column::of(("WAITING", 12, 5), rows, waiters),
    ]
}

/// The wait has no limit but the holder's ttl, for as long as the leader answers within `--timeout`.
fn release(Named { lock, json, client: options }: &Named) -> Result<()> {
    let (client, election) = connect(options)?;
    let mut info = election.lock_info(lock, client.time_left())?;
    let Some(holder) = info.holder else {
        ensure!(end_hold(&client, &election, lock)?, "nobody holds the lock {lock:?}");
        let object = json!({ "name": lock, "holder": null });
        return Ok(text::report(*json, &object, &format!("the hold on {lock:?} has ended"))?);
    };
    let place = client.names.find_in_ring(&election, holder);
    let (name, mut fence) = (client.names.locate_at(holder, place), info.fence);
    let mut must_explain = stderr().is_terminal();
    // A later grant is spared, even one of the same member's.
    while info.holder == Some(holder)
        && (info.state == LockState::Unreachable || info.fence == fence)
    {
        match info.fence.map(|fence| election.revoke_lock(lock, fence, RELEASE_POLL)) {
            Some(Ok(())) => break,
            Some(Err(Error::Timeout(_))) => {}
            Some(Err(error)) => return Err(error.into()),
            None => std::thread::sleep(UNREACHABLE_POLL),
        }
        if std::mem::take(&mut must_explain) {
            text::complain(format_args!("waiting until {name} unlocks or its ttl is over"));
        }
        info = election.lock_info(lock, options.timeout).context("the release is not confirmed")?;
        fence = fence.or(info.fence);
    }
    let object = json!({ "name": lock, "holder": describe(&client, holder, place) });
    Ok(text::report(*json, &object, &format!("{name} no longer holds the lock {lock:?}"))?)
}

fn delete(Named { lock, json, client }: &Named) -> Result<()> {
    let (client, election) = connect(client)?;
    let deleted = election.delete_ring(lock, client.time_left()).map_err(|error| {
        let is_refused = matches!(error, Error::RingRefused(_));
        let users = is_refused.then(|| name_users(&client, &election, lock)).flatten();
        users.map_or_else(|| error.into(), |users| anyhow!("{users}. Stop them first"))
    });
    deleted.with_context(|| format!("could not delete {lock:?}"))?;
    end_hold(&client, &election, lock)?;
    let object = json!({ "name": lock, "deleted": true });
    Ok(text::report(*json, &object, &format!("nothing is kept of {lock:?} now"))?)
}

/// Who keeps a ring from being deleted, if the leader can tell.
fn name_users(client: &Client, election: &Election, lock: &str) -> Option<String> {
    let LockInfo { holder, waiters, .. } = election.lock_info(lock, client.time_left()).ok()?;
    let ring = election.rings(client.time_left()).ok()?.into_iter().find(|it| it.name == lock)?;
    let mut idle = ring.members;
    idle.retain(|uuid| holder != Some(*uuid) && !waiters.contains(uuid));
    let mut parts = Vec::new();
    for (role, users) in
        [("held by", holder.as_slice()), ("awaited by", &waiters), ("kept open by", &idle)]
    {
        let named = users.iter().take(MAX_NAMED);
        let mut names: Vec<_> =
            named.map(|&it| client.names.locate_in_ring(election, it)).collect();
        names
            .extend((users.len() > MAX_NAMED).then(|| format!("{} more", users.len() - MAX_NAMED)));
        parts.extend((!names.is_empty()).then(|| format!("{role} {}", names.join(", "))));
    }
    (!parts.is_empty()).then(|| format!("it is {}", parts.join(", and ")))
}
