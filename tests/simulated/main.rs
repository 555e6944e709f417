//! Whole nodes on the simulated network. A failure prints the command that replays it.

mod clients;
mod default_timers;
mod detection;
mod election;
mod evidence;
mod founding;
mod group_identity;
mod healing;
mod identity;
mod ipv6;
mod ring;
mod router;
mod spreading;
mod storm;

use std::time::Duration;

use swimring::sim::Cluster;
use swimring::{Config, Event, Notice, Status};

const BEAT: Duration = Duration::from_millis(100);

/// The timers of the benchmarks: an ack is due within half a heartbeat.
fn quick() -> Config {
    Config::new().heartbeat_rate(BEAT).ack_timeout(BEAT / 2)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn set_payload(cluster: &mut Cluster, id: usize, payload: &[u8]) {
    cluster.with(id, |node| node.set_payload(payload)).unwrap();
}

fn has_noticed(cluster: &Cluster, id: usize, notice: Notice) -> bool {
    cluster.events(id).contains(&Event::Notice(notice))
}

/// Whether every running node has `victim` as dead or not at all.
fn is_dead_everywhere(cluster: &Cluster, victim: usize) -> bool {
    let entry = |id| cluster.node(id).member(cluster.uuid(victim));
    cluster
        .running()
        .into_iter()
        .all(|id| entry(id).is_none_or(|entry| entry.status == Status::Dead))
}

#[track_caller]
fn assert_none_seen_as(cluster: &Cluster, status: Status, among: &[usize]) {
    for &observer in among {
        let seen = cluster.seen_as(observer, status);
        let wronged = among.iter().find(|&&id| seen.contains(&cluster.uuid(id)));
        assert_eq!(wronged, None, "node {observer} saw it {}", status.name());
    }
}

/// What each running node sends per heartbeat, in bytes, over `beats`.
fn bytes_per_member_beat(cluster: &mut Cluster, beat: Duration, beats: u32) -> u64 {
    cluster.network.sent = Default::default();
    cluster.run_for(beat * beats);
    cluster.network.sent.bytes / u64::from(beats) / cluster.running().len() as u64
}
