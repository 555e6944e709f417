//! The calls that this node has received and that wait for its host.

use std::time::Duration;

use super::frame::{Frame, Kind, MAX_ERROR_TEXT, check_size};
use super::handlers::{HandlerIndex, Handlers};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::link::Link;
use crate::transport::Io;
use crate::wire::trailer::Layer;
use crate::{Call, CallId, Error, Event, KEYS_SERVICE, RequestId, Result, Service, Stats};

/// The longest that a reply is retried, whatever its caller's timeout.
const MAX_REPLY_TIME: Duration = Duration::from_secs(60);

/// A request that has reached the member that will run it.
pub(crate) struct Incoming<'a> {
    pub caller: Peer,
    pub id: RequestId,
    pub service: Service,
    pub service_name: &'a str,
    pub key: Vec<u8>,
    pub data: Vec<u8>,
    pub hops: u64,
    /// How much longer the caller waits, at most.
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
struct Unanswered {
    caller: Peer,
    request: RequestId,
    hops: u64,
    deadline: Time,
    size: usize,
}

#[derive(Default)]
pub(crate) struct Server {
    handlers: Handlers,
    unanswered: DeadlineMap<CallId, (HandlerIndex, Unanswered)>,
    accepted: u64,
    refused: u64,
    expired: u64,
}

impl Server {
    /// Says whether the host has a handler. Without one, calls that it has not seen are refused.
    pub fn set_serving(&mut self, io: &mut Io, link: &mut Link, service: Service, on: bool) {
        match on {
            true => self.handlers.set_serving(service, "", true),
            false => self.stop_serving(io, link, service, ""),
        }
    }

    /// Starts to serve a name that has no handler yet.
    pub fn add_service(&mut self, name: &str) -> Result<()> {
        if name == KEYS_SERVICE {
            return Err(Error::invalid(format!("the library itself serves {name:?}")));
        }
        self.handlers.add(name)
    }

    /// Removes a handler, and refuses its calls that the host has not seen.
    pub fn stop_serving(&mut self, io: &mut Io, link: &mut Link, service: Service, name: &str) {
        self.handlers.set_serving(service, name, false);
        for id in
            io.events.withdraw_calls(|call| call.service == service && call.service_name == name)
        {
            self.decline(io, link, id);
        }
    }

    /// Tells a caller that no handler ran its call.
    pub fn decline(&mut self, io: &mut Io, link: &mut Link, id: CallId) {
        if let Some(call) = self.remove(id) {
            self.refuse(io, link, call, Kind::NoHandler);
        }
    }

    /// Queues a call for the host, or tells its caller why not.
    pub fn accept(&mut self, io: &mut Io, link: &mut Link, incoming: Incoming) {
        let Incoming { caller, id: request, service, service_name, key, data, hops, timeout } =
            incoming;
        let (deadline, size) = (io.now + timeout, key.len() + data.len());
        let call = Unanswered { caller, request, hops, deadline, size };
        if service_name == KEYS_SERVICE {
            let codecs = io.transport.keyring().codecs().iter();
            let lines: String = codecs.map(|codec| codec.fingerprint() + "\n").collect();
            // With no room for the reply, the caller is left to its timeout.
            return drop(call.answer(io, link, Kind::Reply, lines.as_bytes()));
        }
        let Some(handler) = self.handlers.find(service, service_name) else {
            return self.refuse(io, link, call, Kind::NoHandler);
        };
        if !self.handlers.admit(handler, size) {
            return self.refuse(io, link, call, Kind::Busy);
        }
        self.accepted += 1;
        let id = CallId(self.accepted);
        self.unanswered.insert(id, deadline, (handler, call));
        let (from, service_name) = (caller.uuid, service_name.to_owned());
        io.events.push(Event::Call(Call { id, from, service, service_name, key, data }));
    }

    /// Sends the handler's reply or its error, unless the caller has stopped waiting. A reply that
    /// cannot be sent fails here, and its caller is told why.
    pub fn reply(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        id: CallId,
        reply: Result<&[u8], &str>,
    ) -> Result<()> {
        let Some(call) = self.remove(id) else { return Ok(()) };
        let mut send = |kind, data: &[u8]| call.answer(io, link, kind, data);
        match reply {
            Ok(data) => check_size("the reply", data)
                .and_then(|()| send(Kind::Reply, data))
                .inspect_err(|error| drop(send(Kind::Failed, error.to_string().as_bytes()))),
            Err(text) => {
                send(Kind::Failed, &text.as_bytes()[..text.floor_char_boundary(MAX_ERROR_TEXT)])
            }
        }
    }

    pub(super) fn clear(&mut self, io: &mut Io) {
        self.expire(io, Time::NEVER);
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io) {
        self.expire(io, io.now);
    }

    pub fn len(&self) -> usize {
        self.unanswered.len()
    }

    pub(super) fn deadline(&self) -> Time {
        self.unanswered.deadline()
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        stats.counter("calls_accepted", self.accepted);
        stats.counter("calls_refused", self.refused);
        stats.counter("calls_expired", self.expired);
        stats.gauge("calls_unanswered", self.unanswered.len());
    }

    /// A call that the host has not seen by its deadline is not run: nobody waits for it.
    fn expire(&mut self, io: &mut Io, until: Time) {
        let before = self.expired;
        while let Some((_, (handler, call))) = self.unanswered.pop_expired(until) {
            self.handlers.release(handler, call.size);
            self.expired += 1;
        }
        if self.expired != before {
            io.events.withdraw_calls(|call| self.unanswered.get(call.id).is_none());
        }
    }

    fn remove(&mut self, id: CallId) -> Option<Unanswered> {
        let (handler, call) = self.unanswered.remove(id)?;
        self.handlers.release(handler, call.size);
        Some(call)
    }

    fn refuse(&mut self, io: &mut Io, link: &mut Link, call: Unanswered, why: Kind) {
        self.refused += 1;
        // With no room even for a refusal, the caller is left to its timeout.
        let _ = call.answer(io, link, why, &[]);
    }
}

impl Unanswered {
    fn answer(&self, io: &mut Io, link: &mut Link, kind: Kind, data: &[u8]) -> Result<()> {
        let frame = Frame { kind, id: self.request.0, number: self.hops, data, service: "" };
        let timeout = MAX_REPLY_TIME.min(self.deadline - io.now);
        link.send(io, self.caller, Layer::CALLS, frame.encode(), timeout).map(drop)
    }
}
