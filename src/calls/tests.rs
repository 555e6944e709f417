//! A call to a service, when its target acknowledges the message and says nothing more.

use std::time::Duration;

use super::Calls;
use crate::link::{Link, LinkEvent};
use crate::transport::Arrival;
use crate::{Answer, Error, Result};

/// What has become of the call after 100 ms, if the target's packets state `revision`.
fn result_of_call(service: Option<&str>, revision: u8) -> Option<Result<Answer>> {
    let mut ends = [1, 2].map(|n| (crate::fuzz::io(n), Link::default()));
    let (mut calls, to) = (Calls::default(), ends[1].0.me().into());
    let (io, link) = &mut ends[0];
    let id = calls.caller.call(io, link, to, service, b"x", Duration::MAX).unwrap();
    for _ in 0..100 {
        for [from, to] in [[0, 1], [1, 0]] {
            let [(sender, sender_link), (io, link)] = ends.get_disjoint_mut([from, to]).unwrap();
            sender.now = sender.now + Duration::from_millis(1);
            sender_link.handle_timeout(sender);
            sender_link.flush(sender);
            for (_, bytes) in sender.transport.outbox.iter() {
                let (addr, scratch) = (sender.me().addr, &mut Vec::new());
                let arrival = io.transport.receive(io.now, addr, bytes, scratch, &mut io.events);
                let Some(Arrival::Packet(packet)) = arrival else { panic!("a packet was dropped") };
                link.handle_datagram(io, sender.me(), revision, packet.trailer.unwrap().message);
            }
            sender.transport.outbox.clear();
        }
        let (io, link) = &mut ends[0];
        while let Some(LinkEvent::Settled { id, outcome, .. }) = link.poll() {
            calls.caller.handle_settled(io, link, id, outcome);
        }
    }
    ends[0].0.events.requests.take(id)
}

#[test]
fn a_call_to_a_service_fails_once_a_member_without_services_has_acknowledged_it() {
    assert!(matches!(result_of_call(Some("cache"), 1), Some(Err(Error::NoService { .. }))));
    assert!(result_of_call(Some("cache"), 2).is_none());
    assert!(result_of_call(None, 1).is_none());
}
