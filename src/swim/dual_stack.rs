//! Decides who lists whom in a cluster of both families.
//!
//! A node lists only members that it can exchange packets with, so it never accuses one that it merely
//! cannot reach. A dual-stack member, which advertises IPv4 and is bound to `[::]`, lists everyone. It
//! pings each new IPv6 member, and only such contact makes that member list it. Other IPv4 members and
//! the IPv6 members never list each other.

use rand::RngExt;
use uuid::Uuid;

use super::ping_queue::PingQueue;
use super::{Entry, Message, View};
use crate::transport::{Destination, Io};
use crate::wire::Record;
use crate::{Member, Status};

/// Whether a third party's record may be merged. Only the member itself can show an IPv6 node that
/// it is within reach: at first, after a restart, and after a suspicion.
pub(super) fn takes_gossip(io: &Io, record: &Record, entry: Option<&Entry>) -> bool {
    if record.addr.is_ipv6() || io.me().addr.is_ipv4() {
        return io.transport.serves(record.addr);
    }
    entry.is_some_and(|Entry { member, .. }| {
        !record.status.is_live()
            || is_same_run(member, record) && member.status <= record.status.min(Status::Suspected)
    })
}

fn is_same_run(member: &Member, record: &Record) -> bool {
    (member.addr, member.incarnation.generation) == (record.addr, record.incarnation.generation)
}

/// A dual-stack member's reaction to a change of `uuid`, while it lists IPv6 members.
pub(super) fn handle_change(
    io: &mut Io,
    view: &View,
    ping_queue: &mut PingQueue,
    uuid: Uuid,
    old: Option<&Entry>,
    had_ipv6: bool,
) {
    let is_new = |entry: &&Entry| {
        let was_there = |old: &Entry| {
            old.is_live()
                && old.kind == entry.kind
                && is_same_run(&old.member, &entry.bare_record())
        };
        io.me().addr.is_ipv4() && entry.is_live() && !old.is_some_and(was_there)
    };
    let Some(entry) = view.table.get(uuid).filter(is_new) else { return };
    if entry.member.addr.is_ipv4() {
        return introduce(io, view, entry.destination());
    }
    ping_queue.push(entry.member.addr);
    if !had_ipv6 {
        let natives = view.table.natives().iter().filter_map(|&uuid| view.table.get(uuid));
        let message = Message::Ipv6Member(uuid, entry.member.addr);
        for to in natives.map(Entry::destination) {
            if is_ipv4_native(io, to) {
                view.send_message(io, to, &message);
            }
        }
    }
}

/// Tells an IPv4 native of a random IPv6 member, since no record of one travels over IPv4.
#[inline]
pub(super) fn introduce(io: &mut Io, view: &View, to: Destination) {
    if !view.table.has_ipv6() || !is_ipv4_native(io, to) {
        return;
    }
    let natives = view.table.natives();
    let (before, after) = natives.split_at(io.rng.random_range(0..=natives.len()));
    let mut entries = after.iter().chain(before).filter_map(|&uuid| view.table.get(uuid));
    if let Some(Entry { member, .. }) = entries.find(|entry| entry.member.addr.is_ipv6()) {
        view.send_message(io, to, &Message::Ipv6Member(member.uuid, member.addr));
    }
}

fn is_ipv4_native(io: &Io, to: Destination) -> bool {
    to.name.is_some_and(|uuid| uuid != io.me().uuid) && !io.transport.is_over_ipv6(to.addr)
}
