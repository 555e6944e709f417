//! SWIM's suspicion mechanism: a member that leaves a probe unanswered is suspected, and then dead.
//!
//! As in Lifeguard, the prober allows for its own failure. A miss counts only while somebody's acks
//! reach us. A node that hears nobody waits longer, and then keeps its verdict to itself.

use std::time::Duration;

use super::timing::{TIMEOUTS_TO_DEAD, TIMEOUTS_TO_SUSPECT, TRIES_PER_TIMEOUT};
use super::{Members, Piggyback, Spread};
use crate::Status;
use crate::transport::Io;

const MISSES_TO_SUSPECT: u32 = TIMEOUTS_TO_SUSPECT * TRIES_PER_TIMEOUT;
const MISSES_TO_DEAD: u32 = TIMEOUTS_TO_DEAD * TRIES_PER_TIMEOUT;
/// The try with which other members are first pinged. Until then no ack from them can be expected.
const FIRST_INDIRECT_TRY: u32 = 2;
/// How many times longer, at most, a node that hears nobody waits before it declares a death.
const MAX_HEALTH_MULTIPLIER: usize = 8;

pub(super) fn retry_probes(io: &mut Io, members: &mut Members) {
    let timing = members.view.timing;
    // One at a time, so that the other overdue members stay pending and are not chosen as proxies.
    for (uuid, due_at) in members.prober.pending.expired_by_key(io.now) {
        let Some(mut probe) = members.prober.pending.remove(uuid) else { continue };
        if members.view.table.live_at(uuid, probe.incarnation).is_none() {
            continue;
        }
        let can_hear = members.view.can_hear(io.now, timing.ack_timeout(probe.kind));
        probe.tries += 1;
        probe.misses += u32::from(can_hear || probe.tries <= FIRST_INDIRECT_TRY);
        let health = &mut members.prober.local_health;
        *health = (*health + usize::from(!can_hear)).min(MAX_HEALTH_MULTIPLIER);
        let multiplier = (members.view.third_parties() + 1).min(MAX_HEALTH_MULTIPLIER) as u32;
        if probe.misses >= MISSES_TO_DEAD {
            members.set_status(io, uuid, Status::Dead, Spread::Yes);
        } else if probe.tries >= MISSES_TO_DEAD * multiplier && !can_hear {
            members.set_status(io, uuid, Status::Dead, Spread::No);
        } else if probe.misses >= MISSES_TO_SUSPECT && can_hear {
            members.set_status(io, uuid, Status::Suspected, Spread::Yes);
        }
        let Members { view, prober, .. } = members;
        let Some(entry) = view.table.live_at(uuid, probe.incarnation) else { continue };
        let interval = timing.probe_retry(probe.kind);
        let half_interval = interval / 2;
        let round_trip = Duration::from_micros(entry.round_trip_micros.into());
        let may_be_distant = round_trip.is_zero() || round_trip > half_interval;
        let waits_longer = probe.tries == 1 && may_be_distant && interval < timing.gossip_period();
        probe.is_repeated = !waits_longer;
        match probe.tries {
            // A second ping would double a distant member's traffic, and hide its round trip.
            1 if waits_longer => {}
            // Direct pings would use up the few ICMP errors that the verdict needs.
            _ if prober.evidence.get(uuid).is_some_and(|evidence| evidence.is_confirmed) => {
                prober.ping_indirectly(io, view, uuid, entry.accusation().as_slice())
            }
            // One lost packet, or a slow path, is not worth troubling three proxies.
            ..FIRST_INDIRECT_TRY => view.ping_member(io, entry, Piggyback::Nothing),
            _ => prober.ping_all_ways(io, view, uuid, entry.accusation().as_slice()),
        }
        // A late timer catches up only in part, so that a pause of ours is not a run of misses.
        prober.pending.insert(uuid, (due_at + interval).max(io.now + half_interval), probe);
    }
}
