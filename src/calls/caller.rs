//! The calls that this node has made and that wait for their replies.

use std::time::Duration;

use foldhash::HashMap;
use uuid::Uuid;

use super::frame::{Frame, Kind, MAX_ERROR_TEXT, SERVICES_REVISION, check_size};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::limits::{MAX_PENDING_CALLS, MAX_PENDING_SERVICE_CALLS};
use crate::link::{Link, MessageId, Outcome, Target};
use crate::transport::Io;
use crate::wire::trailer::Layer;
use crate::{Answer, Error, Reply, RequestId, Result, Stats};

struct Pending {
    /// `None` while the router holds the call. It has a boot id once the request has been delivered.
    target: Option<Target>,
    /// Whether the target may forward the call, so that any member may reply.
    is_routed: bool,
    /// The request, or a later check of the target, while the link is sending it.
    message: Option<MessageId>,
    service: Option<Box<str>>,
}

impl Pending {
    fn no_handler(&self, member: Uuid) -> Error {
        match &self.service {
            Some(name) => Error::NoService { member, name: name.to_string() },
            None => Error::NoHandler(member),
        }
    }
}

#[derive(Default)]
pub(crate) struct Caller {
    pending: DeadlineMap<RequestId, Pending>,
    by_message: HashMap<MessageId, RequestId>,
    /// How many of the pending calls are to each service. Each name has a limit of its own, so calls
    /// to a slow service take no room from others.
    by_service: HashMap<Box<str>, usize>,
    /// How many are to none.
    unnamed: usize,
    made: u64,
    failed: u64,
}

impl Caller {
    /// Calls whichever run of a member answers at its address.
    pub fn call(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        to: Target,
        service: Option<&str>,
        data: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        check_size("the call's data", data)?;
        let id = self.insert(io, service, timeout)?;
        let number = u64::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        let kind = if service.is_some() { Kind::ServiceCall } else { Kind::Call };
        let frame = Frame { kind, id: id.0, number, data, service: service.unwrap_or_default() };
        self.send(io, link, to, &frame).inspect_err(|_| self.discard(io, id))?;
        Ok(id)
    }

    /// Starts a call that ends with a reply from anyone, with [`Caller::fail`] or with its timeout.
    pub fn begin(&mut self, io: &mut Io, timeout: Duration) -> Result<RequestId> {
        self.insert(io, None, timeout)
    }

    fn insert(
        &mut self,
        io: &mut Io,
        service: Option<&str>,
        timeout: Duration,
    ) -> Result<RequestId> {
        let (count, what, limit) = match service {
            None => (self.unnamed, "the table of pending calls", MAX_PENDING_CALLS),
            Some(name) => (
                self.by_service.get(name).copied().unwrap_or(0),
                "the table of pending calls to this service",
                MAX_PENDING_SERVICE_CALLS,
            ),
        };
        if count >= limit {
            return Err(Error::Full { what, limit });
        }
        let (id, deadline) = (io.events.requests.begin()?, io.now + timeout);
        match service {
            None => self.unnamed += 1,
            Some(name) => _ = self.by_service.insert(name.into(), count + 1),
        }
        let service = service.map(Box::from);
        self.pending.insert(
            id,
            deadline,
            Pending { target: None, is_routed: true, message: None, service },
        );
        self.made += 1;
        Ok(id)
    }

    /// Undoes [`Caller::begin`], for a command that returns an error in place of the id.
    pub fn discard(&mut self, io: &mut Io, id: RequestId) {
        io.events.requests.forget(id);
        self.fail(io, id, Error::Closed("the call was never made"));
    }

    /// Notes who took a routed call, so that the call ends if that member dies or restarts.
    pub fn handed_over(&mut self, link: &Link, id: RequestId, to: impl Into<Target>) {
        if let Some(pending) = self.pending.get_mut(id) {
            let to = to.into();
            pending.target = Some(Target { boot: link.boot_of(to.uuid), ..to });
        }
    }

    /// Notes that a routed call has come back, and is with the router again.
    pub fn taken_back(&mut self, id: RequestId) {
        if let Some(pending) = self.pending.get_mut(id).filter(|pending| pending.is_routed) {
            pending.target = None;
        }
    }

    /// Like [`Caller::fail`], when a forwarder reports that it dropped the call.
    pub fn fail_routed(&mut self, io: &mut Io, id: RequestId, error: Error) {
        if self.pending.get(id).is_some_and(|pending| pending.is_routed) {
            self.fail(io, id, error);
        }
    }

    /// Ends a call, unless it has ended.
    pub fn fail(&mut self, io: &mut Io, id: RequestId, error: Error) {
        self.finish(io, id, Err(error));
    }

    pub(super) fn fail_all(&mut self, io: &mut Io, reason: &'static str) {
        for id in Vec::from_iter(self.pending.iter().map(|(id, _)| id)) {
            self.fail(io, id, Error::Closed(reason));
        }
    }

    pub(super) fn handle_reply(
        &mut self,
        io: &mut Io,
        link: &mut Link,
        from: Peer,
        (kind, id): (Kind, RequestId),
        reply: Reply,
    ) {
        let Some(pending) = self.pending.get(id) else { return };
        if !pending.is_routed && pending.target.is_some_and(|target| target.uuid != from.uuid) {
            return;
        }
        let result = match kind {
            Kind::Reply => Ok(Answer::Reply(reply)),
            Kind::Failed => Err(Error::Handler(printable(&reply.data))),
            Kind::NoHandler => Err(pending.no_handler(from.uuid)),
            Kind::Busy => Err(Error::Busy(from.uuid)),
            Kind::Call | Kind::ServiceCall | Kind::Check => return,
        };
        self.stop_sending(link, id);
        self.finish(io, id, result);
    }

    pub fn handle_settled(
        &mut self,
        io: &mut Io,
        link: &Link,
        message: MessageId,
        outcome: Outcome,
    ) {
        let Some(id) = self.by_message.remove(&message) else { return };
        let Some(pending) = self.pending.get_mut(id) else { return };
        let Some(target) = &mut pending.target else { return };
        pending.message = None;
        let uuid = target.uuid;
        if outcome != Outcome::Delivered {
            return self.fail(io, id, Error::Interrupted(uuid));
        }
        target.boot = link.boot_of(uuid);
        // A run that knows no services acknowledges the message, drops it and never replies.
        let is_too_old = |revision| revision < SERVICES_REVISION;
        if pending.service.is_some() && link.revision_of(uuid).is_some_and(is_too_old) {
            let error = pending.no_handler(uuid);
            self.fail(io, id, error);
        }
    }

    /// Ends the calls to a member that cannot answer. `why` is for those that did not run.
    pub fn give_up(&mut self, io: &mut Io, link: &mut Link, uuid: Uuid, why: fn(Uuid) -> Error) {
        for (id, _) in self.calls_to(uuid) {
            let may_have_run = self.stop_sending(link, id);
            let error = if may_have_run { Error::Interrupted } else { why };
            self.fail(io, id, error(uuid));
        }
    }

    /// The restart may have come before a call, so this checks the run that received each one.
    pub fn handle_restart(&mut self, io: &mut Io, link: &mut Link, uuid: Uuid) {
        for (id, target) in self.calls_to(uuid) {
            if target.boot.is_some()
                && self.pending.get(id).is_some_and(|call| call.message.is_none())
            {
                let check =
                    Frame { kind: Kind::Check, id: id.0, number: 0, data: &[], service: "" };
                // With no room for the check, the call is left to its timeout.
                let _ = self.send(io, link, target, &check);
            }
        }
    }

    pub(super) fn handle_timeout(&mut self, io: &mut Io, link: &mut Link) {
        for id in Vec::from_iter(self.pending.expired(io.now)) {
            let detail = match self.stop_sending(link, id) {
                true => "no reply came; the call may have run",
                false => "the member did not answer; the call did not run",
            };
            self.fail(io, id, Error::Timeout(detail));
        }
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub(super) fn deadline(&self) -> Time {
        self.pending.deadline()
    }

    pub(super) fn report(&self, stats: &mut Stats) {
        stats.counter("calls_made", self.made);
        stats.counter("calls_failed", self.failed);
        stats.gauge("calls_pending", self.pending.len());
    }

    fn send(&mut self, io: &mut Io, link: &mut Link, to: Target, frame: &Frame) -> Result<()> {
        let id = RequestId(frame.id);
        // The call's own deadline cancels the message.
        let message = link.send(io, to, Layer::CALLS, frame.encode(), Duration::MAX)?;
        self.by_message.insert(message, id);
        let pending = self.pending.get_mut(id).expect("the call has begun");
        pending.is_routed &= frame.kind == Kind::Check;
        (pending.target, pending.message) = (Some(to), Some(message));
        Ok(())
    }

    fn calls_to(&self, uuid: Uuid) -> Vec<(RequestId, Target)> {
        let direct = self.pending.iter().filter_map(|(id, pending)| Some((id, pending.target?)));
        direct.filter(|(_, target)| target.uuid == uuid).collect()
    }

    /// Returns whether the call may have run.
    fn stop_sending(&mut self, link: &mut Link, id: RequestId) -> bool {
        let Some(&Pending { target: Some(target), message: Some(message), .. }) =
            self.pending.get(id)
        else {
            return true;
        };
        link.cancel(target.uuid, message) != Some(Outcome::NotDelivered) || target.boot.is_some()
    }

    fn finish(&mut self, io: &mut Io, id: RequestId, result: Result<Answer>) {
        let Some(pending) = self.pending.remove(id) else { return };
        if let Some(message) = pending.message {
            self.by_message.remove(&message);
        }
        match pending.service {
            None => self.unnamed -= 1,
            Some(name) => match self.by_service.get_mut(&name) {
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.by_service.remove(&name),
            },
        }
        self.failed += u64::from(result.is_err());
        io.events.requests.complete(id, result);
    }
}

/// A peer's text, made fit for a log or a terminal.
fn printable(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_ERROR_TEXT)]);
    text.replace(char::is_control, " ")
}
