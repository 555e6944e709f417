use std::time::Duration;

use super::{io, steps};
use crate::base::member::Peer;
use crate::calls::Calls;
use crate::link::Link;
use crate::pastry::{Layers, Routing};
use crate::swim::Swim;
use crate::{Changes, Uuid};

/// Arbitrary datagrams and messages on the routing layer, in both modes, between the node's own
/// commands.
pub fn router(input: &[u8]) {
    let (sender, io) = (io(2).me(), &mut io(1));
    let mut swim = Swim::new(io, 0, Duration::ZERO);
    let mut routing = Routing::new(io, input.len().is_multiple_of(2));
    routing.configure(io, &swim);
    let layers = &mut Layers { io, link: &mut Link::default(), calls: &mut Calls::default() };
    let mut requests = Vec::new();
    for (operation, bytes) in steps(input) {
        let peer = Peer { uuid: Uuid::from_u128(2 + u128::from(operation / 8)), ..sender };
        let span = Duration::from_millis(4 * bytes.len() as u64);
        match operation % 8 {
            0 if bytes.is_empty() => routing.close(layers),
            0 => _ = routing.open(layers.io, &swim, bytes[0].into()),
            1 => requests.extend(routing.call(layers, bytes, bytes, span)),
            2 => requests.extend(routing.query(layers.io, bytes, bytes.len(), span)),
            3 => layers.io.now = layers.io.now + span,
            4 if swim.add_member(layers.io, peer.uuid, peer.addr).is_ok() => {
                let member = &swim.table().get(peer.uuid).expect("it was added").member;
                routing.handle_member(layers, &swim, member, Changes::NEW);
            }
            5 => routing.handle_message(layers, peer, bytes),
            _ => routing.handle_datagram(layers.io, peer, bytes),
        }
        routing.advance(layers, &swim);
        assert!(routing.ranges().is_sorted_by(|low, high| low.end() < high.start()));
    }
    layers.io.now = layers.io.now + Duration::from_secs(2);
    routing.expire(layers);
    layers.calls.handle_timeout(layers.io, layers.link);
    for id in requests {
        assert!(layers.io.events.requests.take(id).is_some(), "a request outlived its timeout");
    }
}
