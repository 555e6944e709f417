//! Forwards calls to their keys' owners, and answers the host's questions about owners.
//!
//! One member at a time holds a call. It sends the call again only when the link is
//! certain that it was not delivered, so it runs at most once however often it is forwarded.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::directory::Directory;
use super::{Found, Id, LAYER, Owner};
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::calls::{Calls, Incoming};
use crate::limits::{MAX_DATA, MAX_HOPS, MAX_KEY, MAX_PENDING_CALLS, MAX_QUEUED_BYTES};
use crate::link::{Link, MessageId, Outcome};
use crate::transport::Io;
use crate::wire::codec;
use crate::{Answer, Error, RequestId, Result, Service, Stats};

/// Enough for a call's fields besides its key and data, so that encoding allocates once.
const CALL_HEADER_SIZE: usize = 96;
/// How long a caller is tried with the notice that its call was dropped.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(5);

/// The layers that the forwarder works through.
pub(crate) struct Layers<'a> {
    pub io: &'a mut Io,
    pub link: &'a mut Link,
    pub calls: &'a mut Calls,
}

#[derive(Serialize, Deserialize)]
enum Message<'a> {
    Call {
        /// Left out on the first hop, where it is the sender.
        caller: Option<Peer>,
        id: u64,
        hops: u8,
        timeout_millis: u64,
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        #[serde(with = "serde_bytes")]
        data: &'a [u8],
    },
    /// Tells the caller that a forwarder gave its call up, and that it did not run.
    Dropped(u64),
}

struct RoutedCall {
    caller: Peer,
    id: RequestId,
    key: Vec<u8>,
    data: Vec<u8>,
    hops: u8,
    /// The member that it is being sent to; none while its owner is looked up.
    sending: Option<(Owner, MessageId)>,
}

impl RoutedCall {
    fn size(&self) -> usize {
        self.key.len() + self.data.len()
    }
}

enum Job {
    Query(RequestId),
    RoutedCall(RoutedCall),
}

#[derive(Default)]
pub(crate) struct Forwarder {
    last_serial: u32,
    jobs: DeadlineMap<u32, Job>,
    by_message: HashMap<MessageId, u32>,
    bytes: usize,
    forwarded: u64,
    retried: u64,
}

impl Forwarder {
    /// Serials start at random, so that the answer to an earlier run's lookup matches none.
    pub fn new(last_serial: u32) -> Forwarder {
        Forwarder { last_serial, ..Forwarder::default() }
    }

    /// Asks for the `count` owners of a key.
    pub fn query(
        &mut self,
        io: &mut Io,
        directory: &mut Directory,
        key: Id,
        count: usize,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_room(0)?;
        let id = io.events.requests.begin()?;
        let serial = self.insert(io.now + timeout, Job::Query(id));
        directory.look_up(io, serial, key, count);
        Ok(id)
    }

    pub fn call(
        &mut self,
        layers: &mut Layers,
        directory: &mut Directory,
        (key, data): (&[u8], &[u8]),
        timeout: Duration,
    ) -> Result<RequestId> {
        self.check_room(key.len() + data.len())?;
        let (caller, id) = (layers.io.me(), layers.calls.caller.begin(layers.io, timeout)?);
        let call =
            RoutedCall { caller, id, key: key.into(), data: data.into(), hops: 0, sending: None };
        self.route(layers, directory, layers.io.now + timeout, call);
        Ok(id)
    }

    /// Takes a link message, and returns whether it could be read.
    pub fn handle_message(
        &mut self,
        layers: &mut Layers,
        directory: &mut Directory,
        is_open: bool,
        (from, bytes): (Peer, &[u8]),
    ) -> bool {
        match codec::decode(bytes) {
            Some(Message::Call { caller, id, hops, timeout_millis, key, data })
                if key.len() <= MAX_KEY && data.len() <= MAX_DATA =>
            {
                let (caller, id) = (caller.unwrap_or(from), RequestId(id));
                // A client may have a path only to the member that it called.
                layers.io.transport.note_proxy(layers.io.now, caller.addr, from.addr);
                let call = RoutedCall {
                    caller,
                    id,
                    key: key.into(),
                    data: data.into(),
                    hops,
                    sending: None,
                };
                let deadline = layers.io.now + Duration::from_millis(timeout_millis);
                let me = layers.io.me();
                if caller == me {
                    layers.calls.caller.taken_back(id);
                }
                if directory.known_owner(me, Id::of(key)).is_some_and(|owner| owner.uuid == me.uuid)
                {
                    accept(layers, deadline, call);
                    return true;
                }
                self.forwarded += 1;
                directory.correct(layers.io, from);
                match self.check_room(key.len() + data.len()) {
                    Err(error) => give_up(layers, &call, error),
                    Ok(()) if is_open => self.route(layers, directory, deadline, call),
                    // The sender has just been corrected, and knows the other owners.
                    Ok(()) => self.send(layers, deadline, call, from.into(), 1),
                }
            }
            Some(Message::Dropped(id)) => {
                let error = Error::NoOwner("the call was forwarded and given up; it did not run");
                layers.calls.caller.fail_routed(layers.io, RequestId(id), error);
            }
            _ => return false,
        }
        true
    }

    fn route(
        &mut self,
        layers: &mut Layers,
        directory: &mut Directory,
        deadline: Time,
        call: RoutedCall,
    ) {
        let (me, key) = (layers.io.me(), Id::of(&call.key));
        match directory.known_owner(me, key) {
            Some(owner) => self.send(layers, deadline, call, owner, (owner.uuid != me.uuid).into()),
            None => {
                let serial = self.insert(deadline, Job::RoutedCall(call));
                directory.look_up(layers.io, serial, key, 1);
            }
        }
    }

    pub(super) fn handle_found(
        &mut self,
        layers: &mut Layers,
        Found { serial, hops, owners }: Found,
    ) {
        let nobody = || Error::NoOwner("no live member has opened a router with points");
        match (self.remove(serial), owners.first()) {
            (Some((_, Job::Query(id))), first) => {
                let answer = Answer::Owners { owners: owners.clone(), hops: hops.into() };
                layers.io.events.requests.complete(id, first.map(|_| answer).ok_or_else(nobody));
            }
            (Some((deadline, Job::RoutedCall(call))), Some(&owner)) => {
                self.send(layers, deadline, call, owner, hops);
            }
            (Some((_, Job::RoutedCall(call))), None) => give_up(layers, &call, nobody()),
            (None, _) => {}
        }
    }

    /// Hands a call to a member `distance` hops away, which may be this one.
    fn send(
        &mut self,
        layers: &mut Layers,
        deadline: Time,
        mut call: RoutedCall,
        to: Owner,
        distance: u8,
    ) {
        let (me, hops) = (layers.io.me(), call.hops.saturating_add(distance));
        if to.uuid == me.uuid {
            return accept(layers, deadline, RoutedCall { hops, ..call });
        }
        if hops > MAX_HOPS {
            let error = Error::NoOwner("members disagree on the owner; the call did not run");
            return give_up(layers, &call, error);
        }
        let millis = (deadline - layers.io.now).as_nanos().div_ceil(1_000_000);
        let message = Message::Call {
            caller: (call.caller != me).then_some(call.caller),
            id: call.id.0,
            hops,
            timeout_millis: millis as u64,
            key: &call.key,
            data: &call.data,
        };
        let mut bytes = Vec::with_capacity(call.size() + CALL_HEADER_SIZE);
        codec::append(&mut bytes, &message);
        // The call's own deadline cancels the message.
        match layers.link.send(layers.io, (to.uuid, to.addr), LAYER, bytes, Duration::MAX) {
            Ok(message) => {
                call.sending = Some((to, message));
                let serial = self.insert(deadline, Job::RoutedCall(call));
                self.by_message.insert(message, serial);
            }
            Err(error) => give_up(layers, &call, error),
        }
    }

    pub fn handle_settled(
        &mut self,
        layers: &mut Layers,
        directory: &mut Directory,
        message: MessageId,
        outcome: Outcome,
    ) {
        let job = self.by_message.get(&message).copied().and_then(|serial| self.remove(serial));
        let Some((deadline, Job::RoutedCall(mut call))) = job else { return };
        let Some((to, _)) = call.sending.take() else { return };
        let Layers { io, link, calls } = layers;
        match outcome {
            Outcome::NotDelivered => {
                self.retried += 1;
                self.route(layers, directory, deadline, call);
            }
            // A forwarder's part ends here: the caller waits for the reply or its timeout.
            _ if call.caller != io.me() => {}
            Outcome::Delivered => calls.caller.handed_over(link, call.id, (to.uuid, to.addr)),
            Outcome::Unknown => calls.caller.fail(io, call.id, Error::Interrupted(to.uuid)),
        }
    }

    /// Stops sending to a member that is dead or has left.
    pub fn handle_death(&mut self, layers: &mut Layers, directory: &mut Directory, uuid: Uuid) {
        let message_to_it = |(_, job): (u32, &Job)| match job {
            Job::RoutedCall(RoutedCall { sending: Some((to, message)), .. }) if to.uuid == uuid => {
                Some(*message)
            }
            _ => None,
        };
        for message in Vec::from_iter(self.jobs.iter().filter_map(message_to_it)) {
            if let Some(outcome) = layers.link.cancel(uuid, message) {
                self.handle_settled(layers, directory, message, outcome);
            }
        }
    }

    /// Ends the jobs that are due by `until`. `error` is given what is known of each.
    pub fn expire(
        &mut self,
        layers: &mut Layers,
        directory: &mut Directory,
        until: Time,
        error: fn(&'static str) -> Error,
    ) {
        for serial in Vec::from_iter(self.jobs.expired(until)) {
            directory.cancel_lookup(serial);
            let call = match self.remove(serial) {
                Some((_, Job::RoutedCall(call))) => call,
                Some((_, Job::Query(id))) => {
                    let error = error("the owner is not known yet");
                    layers.io.events.requests.complete(id, Err(error));
                    continue;
                }
                None => continue,
            };
            let detail =
                match call.sending.map(|(to, message)| layers.link.cancel(to.uuid, message)) {
                    None => "the owner is not known yet; the call did not run",
                    Some(Some(Outcome::NotDelivered)) => {
                        "the owner did not answer; the call did not run"
                    }
                    Some(_) => "no reply came; the call may have run",
                };
            if call.caller == layers.io.me() {
                layers.calls.caller.fail(layers.io, call.id, error(detail));
            }
        }
    }

    pub fn deadline(&self) -> Time {
        self.jobs.deadline()
    }

    pub fn report(&self, stats: &mut Stats) {
        stats.counter("router_calls_forwarded", self.forwarded);
        stats.counter("router_calls_retried", self.retried);
        stats.gauge("queue_depth", self.jobs.len()).labeled("queue", "router");
    }

    fn check_room(&self, size: usize) -> Result<()> {
        if self.jobs.len() >= MAX_PENDING_CALLS {
            Err(Error::Full { what: "the router's queue of calls", limit: MAX_PENDING_CALLS })
        } else if self.bytes + size > MAX_QUEUED_BYTES {
            Err(Error::Full { what: "the router's queue of bytes", limit: MAX_QUEUED_BYTES })
        } else {
            Ok(())
        }
    }

    fn insert(&mut self, deadline: Time, job: Job) -> u32 {
        self.last_serial = self.last_serial.wrapping_add(1);
        while self.jobs.get(self.last_serial).is_some() {
            self.last_serial = self.last_serial.wrapping_add(1);
        }
        if let Job::RoutedCall(call) = &job {
            self.bytes += call.size();
        }
        self.jobs.insert(self.last_serial, deadline, job);
        self.last_serial
    }

    fn remove(&mut self, serial: u32) -> Option<(Time, Job)> {
        let (deadline, job) = (self.jobs.deadline_of(serial)?, self.jobs.remove(serial)?);
        if let Job::RoutedCall(call) = &job {
            self.bytes -= call.size();
            call.sending.map(|(_, message)| self.by_message.remove(&message));
        }
        Some((deadline, job))
    }
}

fn accept(
    layers: &mut Layers,
    deadline: Time,
    RoutedCall { caller, id, key, data, hops, .. }: RoutedCall,
) {
    let (service, timeout) = (Service::Router, deadline - layers.io.now);
    let call =
        Incoming { caller, id, service, service_name: "", key, data, hops: hops.into(), timeout };
    layers.calls.server.accept(layers.io, layers.link, call);
}

/// Ends a call that certainly did not run.
fn give_up(Layers { io, link, calls }: &mut Layers, call: &RoutedCall, error: Error) {
    if call.caller == io.me() {
        calls.caller.fail(io, call.id, error);
    } else {
        // With no room even for this, the caller is left to its timeout.
        let notice = codec::encode(&Message::Dropped(call.id.0));
        let _ = link.send(io, call.caller, LAYER, notice, NOTICE_TIMEOUT);
    }
}
