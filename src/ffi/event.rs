//! Events as C sees them. The library allocates them, so fields can be added at the end.

use std::ffi::{c_char, c_void};

use super::answer::{self, Array, swimring_answer};
use super::args::required;
use super::exported::{Exported, terminate};
use super::member::swimring_member;
use super::status::{fail, guard, swimring_status};
use crate::node::Machine;
use crate::{Error, Event, LogLevel, NodeId, Notice, RequestId, RingEvent, Service};

/// What an event is about. Ignore the kinds that you do not know: later releases add some.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub enum swimring_event_kind {
    /// `member` changed, as `changes` says. All changes since its last event are merged.
    #[default]
    SWIMRING_EVENT_MEMBER = 0,
    /// `data` is a line for the log that an operator should see.
    SWIMRING_EVENT_WARNING = 1,
    /// `data` is a line for the log about an expected change.
    SWIMRING_EVENT_INFO = 2,
    /// The node has met another member and has that member's table.
    SWIMRING_EVENT_JOINED = 3,
    /// The cluster had declared the node dead. It has refuted that, but others may have acted on it.
    SWIMRING_EVENT_DECLARED_DEAD = 4,
    /// The host did not poll within the stall limit, so the node stopped answering.
    SWIMRING_EVENT_STALLED = 5,
    /// The host polled again, and the node answers again.
    SWIMRING_EVENT_RESUMED = 6,
    /// The live process at the address in `data` has the node's UUID. If `number` is 1, this node is
    /// the newer one, and stays silent for as long as the other lives.
    SWIMRING_EVENT_DUPLICATE_UUID = 7,
    /// The request `number` has finished. `request_kind` and `user` say which it was, and `status` how
    /// it went. `answer` is what it yields, or else `data` says why it failed.
    SWIMRING_EVENT_COMPLETED = 8,
    /// The member `member.uuid` calls with `data`. Pass `number` to `swimring_node_reply`.
    SWIMRING_EVENT_CALL = 9,
    /// The same for a call that was routed by `key`.
    SWIMRING_EVENT_ROUTED_CALL = 10,
    /// The same for a call to the service that `service` names.
    SWIMRING_EVENT_SERVICE_CALL = 11,
    /// `swimring_interrupter_interrupt` was called, once or more.
    SWIMRING_EVENT_INTERRUPTED = 12,
    /// In the election that `data` names, `member` leads in term `number`. If that is 0, nobody does.
    SWIMRING_EVENT_LEADER = 20,
    /// The view of the ring `ring_id` changed, or this member is no longer in it.
    SWIMRING_EVENT_RING_VIEW = 30,
    /// The grant of the ring `ring_id` with the fence `number` ended without an unlock.
    SWIMRING_EVENT_RING_LAPSE = 31,
    /// After a loss, the tickets of the ring `ring_id` jump from `previous` to `number`.
    SWIMRING_EVENT_RING_JUMP = 32,
    /// `member` asks to join a ring of the election that `data` names. See `swimring_election_admit`.
    SWIMRING_EVENT_APPLICANT = 33,
    /// The owners of keys changed; see `swimring_ownership_new` and `swimring_router_take_moves`.
    SWIMRING_EVENT_OWNERS_CHANGED = 40,
    /// The subscription or the watch whose id is `number` has something to take, or has ended.
    SWIMRING_EVENT_READABLE = 50,
}
use swimring_event_kind::*;

/// The bits of `swimring_event.changes`. They are Tarantool's.
#[repr(C)]
#[allow(dead_code, reason = "they are for C and Lua")]
pub enum swimring_change {
    /// The member entered the table.
    SWIMRING_CHANGE_NEW = 1,
    /// Its status changed.
    SWIMRING_CHANGE_STATUS = 2,
    /// Its address changed.
    SWIMRING_CHANGE_URI = 4,
    /// Its generation rose.
    SWIMRING_CHANGE_GENERATION = 8,
    /// Its incarnation rose.
    SWIMRING_CHANGE_VERSION = 16,
    /// Its payload was set.
    SWIMRING_CHANGE_PAYLOAD = 32,
    /// It is no longer in the table.
    SWIMRING_CHANGE_DROP = 64,
}

/// Something that happened to a node. Fields that its kind does not name are zero. What they point at
/// lives as long as the event.
#[repr(C)]
#[derive(Default)]
pub struct swimring_event {
    /// What it is about.
    pub kind: swimring_event_kind,
    /// Bits of `swimring_change`.
    pub changes: u32,
    /// The `swimring_node_id` of its node.
    pub node_id: u64,
    /// A member.
    pub member: swimring_member,
    /// A number.
    pub number: u64,
    /// Bytes, followed by a zero that `data_size` does not count, so that text is a C string.
    pub data: *const u8,
    /// Their size.
    pub data_size: usize,
    /// The bytes of a key, with no terminator.
    pub key: *const u8,
    /// Their size.
    pub key_size: usize,
    /// The `swimring_ring_id` of a ring.
    pub ring_id: u64,
    /// The number that `number` takes the place of.
    pub previous: u64,
    /// The name of a service.
    pub service: *const c_char,
    /// A `swimring_request_kind`.
    pub request_kind: u32,
    /// How a request went.
    pub status: swimring_status,
    /// The pointer that was given to the `start_` function.
    pub user: *mut c_void,
    /// What a request yields. Do not free it.
    pub answer: swimring_answer,
}

/// What an event was made from.
enum Source {
    Event(Event),
    Answer { _array: Array },
    Failure(Error),
}

type Owned = Exported<swimring_event, (Source, Vec<u8>)>;

/// Exports an event that was just taken from `machine`, together with the result that it announces.
pub(super) fn export_taken(
    node: NodeId,
    machine: &mut Machine,
    event: Event,
) -> *mut swimring_event {
    match event {
        Event::Completed(request) => export_result(node, machine, request),
        event => export(node, event),
    }
}

fn export_result(node: NodeId, machine: &mut Machine, request: RequestId) -> *mut swimring_event {
    let (tag, result) = machine.io.events.requests.take_announced(request);
    let mut public = swimring_event {
        kind: SWIMRING_EVENT_COMPLETED,
        node_id: node.0,
        number: request.0,
        data: c"".as_ptr().cast(),
        request_kind: tag.kind,
        user: std::ptr::with_exposed_provenance_mut(tag.user),
        ..Default::default()
    };
    let storage = match result {
        Ok(answer) => {
            let (data, _array);
            (public.answer, data, _array) = answer::describe(answer);
            (Source::Answer { _array }, data)
        }
        Err(error) => {
            let mut text = error.to_string().into_bytes();
            (public.status, (public.data, public.data_size)) =
                ((&error).into(), terminate(&mut text));
            (Source::Failure(error), text)
        }
    };
    Owned { public, storage }.into_raw()
}

pub(super) fn export(node: NodeId, mut source: Event) -> *mut swimring_event {
    let (mut public, mut data) =
        (swimring_event { node_id: node.0, ..Default::default() }, Vec::new());
    public.kind = match &mut source {
        Event::Member { member, changes } => {
            (public.member, public.changes) = ((&*member).into(), changes.bits().into());
            SWIMRING_EVENT_MEMBER
        }
        Event::Log { level, text } => {
            data.extend(text.as_bytes());
            if *level == LogLevel::Warn { SWIMRING_EVENT_WARNING } else { SWIMRING_EVENT_INFO }
        }
        Event::Completed(_) => unreachable!("a result is taken with its event"),
        Event::Call(call) => {
            (public.member.uuid, public.number) = (call.from.into_bytes(), call.id.0);
            (public.key, public.key_size) = (call.key.as_ptr(), call.key.len());
            data = std::mem::take(&mut call.data);
            match call.service {
                Service::Member => SWIMRING_EVENT_CALL,
                Service::Router => SWIMRING_EVENT_ROUTED_CALL,
                Service::Named => {
                    call.service_name.push('\0');
                    public.service = call.service_name.as_ptr().cast();
                    SWIMRING_EVENT_SERVICE_CALL
                }
            }
        }
        Event::Leader { election, leader } => {
            data.extend(election.as_bytes());
            if let Some(leader) = leader {
                (public.member, public.number) = ((&leader.member).into(), leader.term);
            }
            SWIMRING_EVENT_LEADER
        }
        Event::Ring { ring, news } => {
            public.ring_id = ring.0;
            match *news {
                RingEvent::ViewChanged => SWIMRING_EVENT_RING_VIEW,
                RingEvent::Lapsed { fence } => {
                    public.number = fence;
                    SWIMRING_EVENT_RING_LAPSE
                }
                RingEvent::Jumped(jump) => {
                    (public.previous, public.number) = (jump.from, jump.to);
                    SWIMRING_EVENT_RING_JUMP
                }
            }
        }
        Event::Applicant { election, member } => {
            data.extend(election.as_bytes());
            public.member = (&*member).into();
            SWIMRING_EVENT_APPLICANT
        }
        Event::Readable(id) => {
            public.number = id.0;
            SWIMRING_EVENT_READABLE
        }
        Event::OwnersChanged => SWIMRING_EVENT_OWNERS_CHANGED,
        Event::Notice(Notice::Joined) => SWIMRING_EVENT_JOINED,
        Event::Notice(Notice::DeclaredDead) => SWIMRING_EVENT_DECLARED_DEAD,
        Event::Notice(Notice::Stalled) => SWIMRING_EVENT_STALLED,
        Event::Notice(Notice::Resumed) => SWIMRING_EVENT_RESUMED,
        Event::Notice(Notice::Interrupted) => SWIMRING_EVENT_INTERRUPTED,
        Event::Notice(Notice::DuplicateUuid { addr, yielded }) => {
            (data, public.number) = (addr.to_string().into(), u64::from(*yielded));
            SWIMRING_EVENT_DUPLICATE_UUID
        }
    };
    (public.data, public.data_size) = terminate(&mut data);
    Owned { public, storage: (Source::Event(source), data) }.into_raw()
}

/// # Safety
/// `event` is null, or came from [`export`] and has not been freed.
unsafe fn storage<'a>(event: *const swimring_event) -> Option<&'a Source> {
    // SAFETY: the caller's promise; `export` made the pointer from a whole `Owned`.
    unsafe { event.cast::<Owned>().as_ref() }.map(|owned| &owned.storage.0)
}

/// # Safety
/// As for [`storage`].
pub(super) unsafe fn source<'a>(event: *const swimring_event) -> Option<&'a Event> {
    // SAFETY: the caller's promise.
    if let Source::Event(event) = unsafe { storage(event) }? { Some(event) } else { None }
}

/// Returns an event's `status`. A failure becomes this thread's last one, so that it can be handled
/// like that of the function that waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_event_check(event: *const swimring_event) -> swimring_status {
    // SAFETY: the caller passes an event of ours.
    match unsafe { storage(event) } {
        Some(Source::Failure(error)) => fail(error),
        other => guard(|| required(other, "event").map(drop)),
    }
}

/// Frees an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_event_free(event: *mut swimring_event) {
    // SAFETY: the caller passes an event of ours once.
    unsafe { Owned::free(event) };
}
