use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use super::{io, steps};
use crate::node::{Machine, Start};
use crate::transport::Destination;
use crate::wire::trailer::Layer;
use crate::wire::{Body, BodyWriter, MAX_ROUTED_BODY, Meta, Probe, Record};
use crate::{Config, Incarnation, Status, Time, Uuid};

/// Few identities, so that records collide. The node under test starts as the first.
const IDENTITIES: u8 = 8;
const BEAT: Duration = Duration::from_millis(100);

fn uuid(byte: u8) -> Uuid {
    Uuid::from_u128((byte % IDENTITIES + 1).into())
}

fn addr(byte: u8) -> SocketAddr {
    SocketAddr::new(Ipv4Addr::LOCALHOST.into(), (byte % IDENTITIES + 1).into())
}

fn incarnation(byte: u8) -> Incarnation {
    let number = |bits: u8| [0, 1, 2, 3, 4, 5, u64::MAX - 1, u64::MAX][usize::from(bits % 8)];
    Incarnation { generation: number(byte / 8), version: number(byte) }
}

fn record(&[who, when, what]: &[u8; 3]) -> Record<'static> {
    let status =
        [Status::Alive, Status::Suspected, Status::Dead, Status::Left][usize::from(what % 4)];
    let payload = [None, Some(&[][..]), Some(&[1]), Some(&[2; 1200])][usize::from(what / 4 % 4)];
    let (uuid, addr, incarnation) = (uuid(who), addr(who / 8), incarnation(when));
    Record { uuid, addr, status, incarnation, payload, is_anti_entropy: false }
}

/// A valid packet. `bytes` are its sender, incarnation and shape, then records, then its message.
fn packet(bytes: &[u8], is_native: bool) -> Option<Vec<u8>> {
    let (&[who, when, shape], rest) = bytes.split_first_chunk()?;
    let (records, rest) = rest.split_at_checked(usize::from(shape / 4 % 8) * 3)?;
    let mut body = BodyWriter::new(uuid(who), MAX_ROUTED_BODY);
    records.as_chunks().0.iter().for_each(|bytes| _ = body.record(&record(bytes)));
    let incarnation = incarnation(when);
    let body = match shape % 4 {
        0 => body.finish(),
        1 => body.finish_with_quit(incarnation),
        kind => body.finish_with_probe(Probe { is_ack: kind == 2, incarnation }),
    };
    let (mut datagram, mut sender) = (Vec::new(), io(who / 8 % IDENTITIES + 1));
    if is_native {
        sender.transport.send(Time::ZERO, Destination::anyone(addr(0)), &body, Layer::SWIM, rest);
        datagram.extend(sender.transport.outbox.iter().next()?.1);
    } else {
        Meta::write(sender.me().addr, None, &mut datagram);
        datagram.extend(body);
    }
    Some(datagram)
}

/// A whole node under arbitrary bytes, valid packets that say anything, commands and time.
pub fn membership(input: &[u8]) {
    let mut now = Time::ZERO + BEAT * 1000;
    let config =
        Config::new().uuid(uuid(0)).generation(1).heartbeat_rate(BEAT).ack_timeout(BEAT / 2);
    let start = Start { now, unix_time: Duration::ZERO, seed: [0; 32], addr: addr(0) };
    let mut node = Machine::new(start, &config).expect("the config is valid");
    for (count, (operation, bytes)) in steps(input).enumerate() {
        let (before, first) = (node.me().incarnation, bytes.first().copied().unwrap_or(0));
        match operation % 16 {
            0 => node.handle_datagram(addr(1), bytes),
            1 => node.handle_unreachable(addr(first)),
            2 => _ = node.add_member(uuid(first), addr(first / 8)),
            3 => _ = node.remove_member(uuid(first)),
            4 => _ = node.set_payload(bytes),
            5 => _ = node.configure(&Config::new().uuid(uuid(first)), addr(first / 8)),
            6 | 7 => now = now + BEAT * u32::from(first) / 32,
            kind => {
                packet(bytes, kind % 2 == 0).iter().for_each(|p| node.handle_datagram(addr(1), p))
            }
        }
        let settles = (0..100).any(|_| {
            node.at(now).handle_timeout();
            node.deadline() > now
        });
        assert!(settles, "the node would spin");
        assert!(node.me().incarnation >= before && node.me().status == Status::Alive);
        for (_, datagram) in node.outbox().iter() {
            let (meta, content) = Meta::read(datagram).expect("a stock node can read the meta");
            let is_forwarded = meta.route.is_some_and(|route| route.origin != meta.source);
            assert!(
                content.len() <= MAX_ROUTED_BODY && (is_forwarded || Body::read(content).is_ok())
            );
        }
        node.outbox().clear();
        // The host never polls, and still nothing grows but the table, by what it is told.
        let queued = node.stats().get("queue_depth").unwrap_or(0) as usize;
        assert!(
            node.size() <= usize::from(IDENTITIES) + 10 * count && queued <= 300 + 10 * node.size()
        );
    }
}
