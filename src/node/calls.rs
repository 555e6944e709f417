//! A machine's commands for calls and requests. [`crate::Node`] documents what they mean.

use std::time::Duration;

use uuid::Uuid;

use super::Machine;
use crate::calls::check_service_name;
use crate::link::Target;
use crate::swim::Entry;
use crate::{Answer, CallId, Changes, Error, Kind, Member, RequestId, Result, Service};

impl Machine {
    /// Starts a call to a member of the table.
    pub fn start_call(&mut self, uuid: Uuid, data: &[u8], timeout: Duration) -> Result<RequestId> {
        let to = self.call_target(uuid)?;
        self.calls.caller.call(&mut self.io, &mut self.link, to, None, data, timeout)
    }

    /// Starts a call to a member's service.
    pub fn start_service_call(
        &mut self,
        uuid: Uuid,
        name: &str,
        data: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        check_service_name(name)?;
        let to = self.call_target(uuid)?;
        self.calls.caller.call(&mut self.io, &mut self.link, to, Some(name), data, timeout)
    }

    fn call_target(&self, uuid: Uuid) -> Result<Target> {
        self.check_can_send()?;
        if let Some(addr) = self.routing.address_of(uuid) {
            return Ok((uuid, addr).into());
        }
        let entry = self.swim.table().get(uuid).ok_or(Error::UnknownMember(uuid))?;
        if !entry.is_live() {
            return Err(Error::MemberDown(uuid));
        }
        if entry.kind == Kind::Stock {
            return Err(Error::StockMember(uuid));
        }
        Ok((uuid, entry.member.addr).into())
    }

    /// Says whether the host answers calls addressed to this member.
    pub fn accept_calls(&mut self, accepts: bool) {
        self.calls.server.set_serving(&mut self.io, &mut self.link, Service::Member, accepts);
    }

    /// Says that the host answers the calls of a service. It fails if the host does so already.
    pub fn add_service(&mut self, name: &str) -> Result<()> {
        check_service_name(name)?;
        self.calls.server.add_service(name)
    }

    /// Says that the host no longer answers them.
    pub fn remove_service(&mut self, name: &str) {
        self.calls.server.stop_serving(&mut self.io, &mut self.link, Service::Named, name);
    }

    /// Answers a call with a reply or with the handler's error.
    pub fn reply(&mut self, call: CallId, reply: Result<&[u8], &str>) -> Result<()> {
        self.calls.server.reply(&mut self.io, &mut self.link, call, reply)
    }

    /// Turns a call down without running it.
    pub fn decline(&mut self, call: CallId) {
        self.calls.server.decline(&mut self.io, &mut self.link, call);
    }

    /// Takes the result of a request; `None` while it runs.
    pub fn take_result(&mut self, request: RequestId) -> Option<Result<Answer>> {
        self.io.events.requests.take(request)
    }

    pub(crate) fn unflushed_bytes(&self) -> usize {
        self.link.unflushed_bytes()
    }

    pub(crate) fn calls_in_progress(&self) -> usize {
        self.calls.caller.len() + self.calls.server.len() + self.groups.pending_data_calls()
    }

    /// Refuses a command whose messages could not leave.
    pub(super) fn check_can_send(&self) -> Result<()> {
        if self.has_quit {
            Err(Error::Closed("it has quit"))
        } else if self.swim.has_yielded() {
            Err(Error::Closed("another live process holds its UUID"))
        } else {
            Ok(())
        }
    }

    /// A member can be called before its first packet shows that it is a stock one.
    pub(super) fn heard_from_stock(&mut self, uuid: Uuid) {
        let is_stock = |entry: &Entry| entry.kind == Kind::Stock;
        if self.link.is_sending_to(uuid) && self.swim.table().get(uuid).is_some_and(is_stock) {
            self.calls.caller.give_up(&mut self.io, &mut self.link, uuid, Error::StockMember);
        }
    }

    pub(super) fn tell_calls(&mut self, member: &Member, changes: Changes) {
        let (io, link, uuid) = (&mut self.io, &mut self.link, member.uuid);
        if changes.contains(Changes::STATUS) && !member.status.is_live() {
            link.reconfirm(uuid);
            self.calls.caller.give_up(io, link, uuid, Error::MemberDown);
        } else if changes.intersects(Changes::GENERATION | Changes::NEW) {
            link.reconfirm(uuid);
            self.calls.caller.handle_restart(io, link, uuid);
        }
    }
}
