use std::time::Duration;

use super::packet::{Kind, Packet};
use super::receiver::MAX_PARTIAL_PER_PEER;
use super::{Link, LinkEvent, MAX_MESSAGE};
use crate::Time;
use crate::base::member::Peer;
use crate::transport::Io;
use crate::wire::trailer::{Layer, REVISION};

/// Arbitrary link packets, also with the ids of a live connection, between sends and timers.
pub(crate) fn run<'a>(io: &mut Io, peer: Peer, steps: impl Iterator<Item = (u8, &'a [u8])>) {
    let (mut link, mut unsettled, mut buffer) = (Link::default(), 0, Vec::new());
    let mut settle = |link: &mut Link, io: &mut Io, sent: usize| {
        // An acknowledgement can shorten a timeout into the past, which the second round meets.
        for _ in 0..2 {
            link.handle_timeout(io);
            link.flush(io);
        }
        unsettled += sent;
        while let Some(event) = link.poll() {
            match event {
                LinkEvent::Received { data, .. } => assert!(data.len() <= MAX_MESSAGE),
                LinkEvent::Settled { .. } => unsettled -= 1,
            }
        }
        assert!(link.deadline() > io.now && link.resources.partial_bytes <= MAX_PARTIAL_PER_PEER);
        io.transport.outbox.clear();
        unsettled
    };
    for (operation, bytes) in steps {
        let mut sent = 0;
        match operation % 8 {
            0 => {
                let data = vec![0; bytes.len() * usize::from(operation)];
                let result = link.send(io, peer, Layer::CALLS, data, Duration::from_secs(1));
                sent = usize::from(result.is_ok());
            }
            1 => io.now = io.now + Duration::from_millis(u64::from(operation).pow(2)),
            2 => link.handle_datagram(io, peer, REVISION, bytes),
            _ => {
                let hello = Packet { kind: Kind::Hello, from: 1, ..Packet::default() };
                let offer = link.half_open.peek(&(peer.uuid, peer.addr)).copied();
                let to = link.connections.get(&peer.uuid).map(|known| known.id).or(offer);
                let packet = Packet::decode(bytes).unwrap_or(hello);
                Packet { to: to.unwrap_or(0), ..packet }.encode(&mut buffer);
                link.handle_datagram(io, peer, REVISION, &buffer);
            }
        }
        settle(&mut link, io, sent);
    }
    io.now = io.now + Duration::from_secs(100);
    assert_eq!(settle(&mut link, io, 0), 0);
    let held = (link.resources.partial_bytes, link.resources.queued_bytes(), link.deadline());
    assert_eq!(held, (0, 0, Time::NEVER));
}
