use std::time::Duration;

use super::{io, steps};
use crate::calls::Calls;
use crate::link::Link;
use crate::{Error, Event, Service};

/// Arbitrary messages on the calls layer, between calls and replies of the node's own.
pub fn calls(input: &[u8]) {
    let (peer, io) = (io(2).me(), &mut io(1));
    let (mut calls, link, mut requests) = (Calls::default(), &mut Link::default(), Vec::new());
    calls.server.add_service("s").expect("it is the first");
    for (operation, bytes) in steps(input) {
        let span = Duration::from_millis(bytes.len() as u64);
        match operation % 8 {
            0 => {
                let service = (bytes.len() % 2 == 1).then_some("s");
                requests.extend(calls.caller.call(io, link, peer.into(), service, bytes, span));
            }
            1 => calls.server.set_serving(io, link, Service::Member, bytes.is_empty()),
            2 => calls.caller.give_up(io, link, peer.uuid, Error::MemberDown),
            3 => io.now = io.now + span,
            4 => {
                if let Some(Event::Call(call)) = io.events.pop() {
                    calls.server.reply(io, link, call.id, Ok(&call.data)).expect("an echo fits");
                }
            }
            _ => calls.handle_message(io, link, peer, bytes.to_vec()),
        }
        calls.handle_timeout(io, link);
    }
    io.now = io.now + Duration::from_secs(1);
    calls.handle_timeout(io, link);
    for id in requests {
        if let Err(Error::Handler(text)) = io.events.requests.take(id).expect("every call ends") {
            assert!(!text.contains(char::is_control));
        }
    }
}
