//! Calls between members: a request, the host's handler, a reply.
//!
//! A request is one link message and is never sent anew, so it runs at most once. The router
//! forwards its own requests, and uses this layer for their replies.

mod caller;
mod frame;
mod handlers;
mod server;
#[cfg(test)]
mod tests;

use self::caller::Caller;
use self::frame::{Frame, Kind};
pub(crate) use self::frame::{check_service_name, check_size};
pub(crate) use self::server::Incoming;
use self::server::Server;
use crate::Time;
use crate::base::member::Peer;
use crate::link::Link;
use crate::transport::Io;
use crate::{Reply, RequestId, Service, Stats};

#[derive(Default)]
pub(crate) struct Calls {
    pub caller: Caller,
    pub server: Server,
    malformed: u64,
}

impl Calls {
    /// Takes a link message of the calls layer.
    pub fn handle_message(&mut self, io: &mut Io, link: &mut Link, from: Peer, mut bytes: Vec<u8>) {
        let Some(frame) = Frame::decode(&bytes) else { return self.malformed += 1 };
        let (Frame { kind, id, number, .. }, service) = (frame, frame.service.to_owned());
        // The data stays in the message's buffer, which then also has room for C's terminator.
        let start = frame.data.as_ptr().addr() - bytes.as_ptr().addr();
        bytes.truncate(start + frame.data.len());
        bytes.drain(..start);
        if !matches!(kind, Kind::Call | Kind::ServiceCall) {
            let reply = Reply { data: bytes, hops: number };
            return self.caller.handle_reply(io, link, from, (kind, RequestId(id)), reply);
        }
        let call = Incoming {
            caller: from,
            id: RequestId(id),
            service: if kind == Kind::Call { Service::Member } else { Service::Named },
            service_name: &service,
            key: Vec::new(),
            data: bytes,
            hops: 0,
            timeout: std::time::Duration::from_millis(number),
        };
        self.server.accept(io, link, call);
    }

    pub fn handle_timeout(&mut self, io: &mut Io, link: &mut Link) {
        self.caller.handle_timeout(io, link);
        self.server.handle_timeout(io);
    }

    /// Ends every call in either direction.
    pub fn close(&mut self, io: &mut Io, reason: &'static str) {
        self.caller.fail_all(io, reason);
        self.server.clear(io);
    }

    pub fn deadline(&self) -> Time {
        self.caller.deadline().min(self.server.deadline())
    }

    pub fn report(&self, stats: &mut Stats) {
        self.caller.report(stats);
        self.server.report(stats);
        stats.counter("call_messages_malformed", self.malformed);
    }
}
