//! The statistics of a node's elections and rings.

use super::group::Group;
use super::groups::Groups;
use crate::limits::{MAX_COUNTERS, MAX_RING_LEASES, MAX_RINGS, MAX_STORED_BYTES};
use crate::ring::Usage;
use crate::{Stats, Time};

impl Groups {
    pub(super) fn report(&self, now: Time, stats: &mut Stats) {
        type Reading = fn(&Group, Time) -> usize;
        let gauges: [(_, Reading); 10] = [
            ("election_is_leader", |group, now| (now < group.lease.until()).into()),
            ("election_term", |group, _| group.told.map_or(0, |leader| leader.term as usize)),
            ("election_voters", |group, _| group.election.voters().len()),
            ("election_commit_index", |group, _| group.election.commit_index() as usize),
            ("election_log_bytes", |group, _| group.election.disk_use().file_size),
            ("election_sync_microseconds", |group, _| {
                group.election.disk_use().sync_time.as_micros() as usize
            }),
            ("election_pending_calls", |group, _| group.data.pending()),
            ("election_subscriptions", |group, _| group.data.readers().0),
            ("election_feeds_served", |group, _| group.data.readers().1),
            ("election_stored_bytes", |group, _| {
                group.election.log().map_or(0, |log| log.state().bytes())
            }),
        ];
        let groups = || self.open.values();
        for (name, value) in gauges {
            groups()
                .for_each(|it| stats.gauge(name, value(it, now)).labeled("election", it.name()));
        }
        for group in groups() {
            stats.counter("election_leaders", group.leaders_seen).labeled("election", group.name());
        }
        for group in groups() {
            stats
                .counter("election_syncs", group.election.disk_use().syncs)
                .labeled("election", group.name());
        }
        type Used = fn(Usage) -> usize;
        let limited: [(_, Used, _, _); 3] = [
            ("election_sessions", |it| it.sessions, "election_sessions_limit", MAX_RING_LEASES),
            ("election_rings", |it| it.rings, "election_rings_limit", MAX_RINGS),
            ("election_counters", |it| it.counters, "election_counters_limit", MAX_COUNTERS),
        ];
        for (name, used, limit_name, limit) in limited {
            for group in groups() {
                stats.gauge(name, used(group.rings.usage())).labeled("election", group.name());
            }
            stats.gauge(limit_name, limit);
        }
        stats.gauge("election_stored_bytes_limit", MAX_STORED_BYTES);
        stats.gauge("rings_open", groups().map(|group| group.rings.open_handles()).sum());
        stats.counter("ring_leases_lost", groups().map(|group| group.rings.leases_lost).sum());
    }
}
