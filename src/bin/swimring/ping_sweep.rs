//! Pings every member, to learn its kind and round trip and to complete the table.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use swimring::{Kind, Member, Node, Status, Uuid};

use crate::client::Client;

/// The acks to so many pings fit a default socket buffer.
const PINGS_IN_FLIGHT: usize = 48;
/// How long an ack may take. A member that misses two is listed without a round trip.
const ACK_TIMEOUT: Duration = Duration::from_millis(400);
/// A client's first ping waits for a handshake, and only its second is timed.
const CLIENT_ROUNDS: u32 = 2;
const POLL: Duration = Duration::from_micros(200);
/// A stock member cannot be asked for its table, but an ack shows a random slice of it. After so
/// many records per member with nothing new, the chance of a miss is 1 in 3,000.
const QUIET_RECORDS_PER_MEMBER: u64 = 8;
/// Its recent events come first, and after much change they leave no room for some heartbeats.
const CROWDED_PAUSE: Duration = Duration::from_millis(20);
/// A payload that has not turned up in so many rounds is not waited for.
const QUIET_ROUNDS: u32 = 8;

/// Returns whether there was no more to learn before `limit`.
pub fn complete(client: &Client, limit: Duration) -> bool {
    let (node, deadline) = (&*client.node, Instant::now() + limit);
    if client.is_member {
        return complete_table(node, deadline);
    }
    // A client has the whole table already.
    measure(client, &client.members(), deadline)
}

/// Pings those of `members` that can answer, and returns whether all had their time to do so.
pub fn measure(client: &Client, members: &[Member], deadline: Instant) -> bool {
    let is_unmeasured = |uuid: &Uuid| {
        let stats = client.node.member_stats(*uuid);
        stats.is_some_and(|it| is_asked(client, it.kind) && it.round_trip.is_none())
    };
    let live = members.iter().filter(|member| member.status.is_live());
    let mut asked: Vec<_> = live.map(|member| member.uuid).collect();
    for _ in 0..CLIENT_ROUNDS {
        asked.retain(is_unmeasured);
        ping_all(&client.node, asked.clone(), deadline);
    }
    Instant::now() < deadline
}

/// Only native members answer a client.
fn is_asked(client: &Client, kind: Kind) -> bool {
    client.is_member || kind == Kind::Native
}

/// Whether the cluster takes a member for alive, though it answered none of this command's pings.
pub fn is_unreachable(client: &Client, member: &Member) -> bool {
    let stats = client.node.member_stats(member.uuid).filter(|_| member.status == Status::Alive);
    stats.is_some_and(|stats| is_asked(client, stats.kind) && stats.since_contact.is_none())
}

fn complete_table(node: &Node, deadline: Instant) -> bool {
    let me = node.me().uuid;
    let (mut missed_once, mut silent) = (HashSet::new(), HashSet::from([me]));
    let (mut known, mut quiet_since, mut quiet_rounds) = ((0, 0), 0, 0);
    loop {
        let members = node.members();
        let live = members.iter().filter(|member| member.status.is_live());
        let asked: Vec<_> = live.map(|one| one.uuid).filter(|id| !silent.contains(id)).collect();
        let stats: Vec<_> = asked.iter().filter_map(|&uuid| node.member_stats(uuid)).collect();
        let payloads = stats.iter().filter(|stats| stats.payload_is_current).count();
        let now_known = (members.len(), payloads);
        let records = records_seen(node);
        if now_known != known {
            (known, quiet_since, quiet_rounds) = (now_known, records, 0);
        }
        let is_sampled = records - quiet_since >= QUIET_RECORDS_PER_MEMBER * members.len() as u64;
        // A native member hands over its whole table.
        let has_native = stats.iter().any(|stats| stats.kind == Kind::Native);
        let is_measured = stats.iter().all(|stats| stats.round_trip.is_some());
        let is_whole = has_native && is_measured && payloads == stats.len();
        let is_done = is_whole || quiet_rounds >= QUIET_ROUNDS && (has_native || is_sampled);
        if is_done || asked.is_empty() || Instant::now() >= deadline {
            return is_done;
        }
        quiet_rounds += 1;
        let missed = ping_all(node, asked, deadline);
        silent.extend(missed.into_iter().filter(|&uuid| !missed_once.insert(uuid)));
        if !has_native && records_seen(node) == records {
            sleep(CROWDED_PAUSE);
        }
    }
}

fn records_seen(node: &Node) -> u64 {
    node.stats().get("stock_table_records").unwrap_or_default()
}

/// Returns those that did not answer.
fn ping_all(node: &Node, mut waiting: Vec<Uuid>, deadline: Instant) -> Vec<Uuid> {
    let (mut in_flight, mut missed) = (Vec::new(), Vec::new());
    while !(waiting.is_empty() && in_flight.is_empty()) && Instant::now() < deadline {
        while in_flight.len() < PINGS_IN_FLIGHT
            && let Some(uuid) = waiting.pop()
        {
            in_flight.push((uuid, Instant::now()));
            // It may have been dropped since, and then counts as silent.
            _ = node.ping(uuid);
        }
        sleep(POLL);
        in_flight.retain(|&(uuid, sent)| {
            let waited = sent.elapsed();
            let silence = node.member_stats(uuid).and_then(|stats| stats.since_contact);
            let is_unanswered = silence.is_none_or(|silence| silence > waited);
            missed.extend((is_unanswered && waited >= ACK_TIMEOUT).then_some(uuid));
            is_unanswered && waited < ACK_TIMEOUT
        });
    }
    missed
}
