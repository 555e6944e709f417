//! Key routing: the router, and the ownership tables that it hands out.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::answer::{answered, bytes, swimring_answer};
use super::args::{self, required};
use super::member::swimring_member;
use super::node::{swimring_node, with};
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::{free, guard, or, swimring_status};
use crate::{Answer, Id, IdRange, Owner, Ownership, Result, Router};

/// A member's part in key routing. It owns keys until this is freed, before or after its node.
pub struct swimring_router(Router);

/// The owner of every key at one moment. It never changes, and any thread may read it.
pub struct swimring_ownership(Arc<Ownership>);

/// Consecutive ids, both ends included. Ids are big-endian, so `memcmp` orders them.
#[repr(C)]
#[allow(dead_code, reason = "it is how C and Lua read an answer's data")]
pub struct swimring_id_range {
    /// The lowest.
    pub first: [u8; 16],
    /// The highest.
    pub last: [u8; 16],
}

fn inner(router: Option<&swimring_router>) -> Result<&Router> {
    Ok(&required(router, "router")?.0)
}

fn ranges_answer(first: &[IdRange], rest: &[IdRange]) -> Answer {
    let ends = first.iter().chain(rest).flat_map(|range| [range.start(), range.end()]);
    bytes(first.len() as u64, ends.flat_map(|id| id.0.to_be_bytes()).collect())
}

impl From<Owner> for swimring_member {
    fn from(Owner { uuid, addr }: Owner) -> swimring_member {
        let uri = args::fixed_text(format_args!("{addr}"));
        swimring_member { uuid: uuid.into_bytes(), uri, ..Default::default() }
    }
}

/// Writes the 16 bytes of a key's id: its XXH3-128, big-endian.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_key_id(
    key: *const u8,
    key_size: usize,
    id: *mut u8,
) -> swimring_status {
    // SAFETY: the header's convention for bytes, and the caller gives room for 16.
    guard(|| unsafe {
        super::member::put(id, "id", Id::of(args::bytes(key, key_size, "key")?).0.to_be_bytes())
    })
}

/// Opens a node's one router. Its share of the keys is in proportion to `points`, usually
/// `SWIMRING_DEFAULT_POINTS`; with 0 it only asks and calls. From now on the host must answer
/// `SWIMRING_EVENT_ROUTED_CALL`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_router_new(
    node: Option<&swimring_node>,
    points: i64,
    router: Option<&mut MaybeUninit<Box<swimring_router>>>,
) -> swimring_status {
    with(node, |node| {
        let (out, points) = (required(router, "router")?, points.try_into().unwrap_or(u16::MAX));
        out.write(Box::new(swimring_router(node.router(points)?)));
        Ok(())
    })
}

/// Hands the member's keys to the others, and frees the router.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_router_free(router: Option<Box<swimring_router>>) {
    free(router);
}

/// Finds a key's owner and the members next in line: `count` distinct ones, or all if there are
/// fewer. It waits only in an overlay, and while a new router is hearing from the other members.
/// Read the answer with `swimring_owners_at`, and free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_router_owners(
    router: Option<&swimring_router>,
    key: *const u8,
    key_size: usize,
    count: usize,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's convention for bytes.
        let key = unsafe { args::bytes(key, key_size, "key") }?;
        inner(router)?.find_owners(key, count, args::timeout(timeout_seconds)?)
    })
}

/// `swimring_router_owners` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_router_start_owners(
    router: Option<&swimring_router>,
    key: *const u8,
    key_size: usize,
    count: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_OWNERS, user, request, || {
        // SAFETY: the header's convention for bytes.
        let key = unsafe { args::bytes(key, key_size, "key") }?;
        inner(router)?.start_owners(key, count, args::timeout(timeout_seconds)?)
    })
}

/// Reads the `uuid` and the `uri` of one owner from the data of an answer, and returns whether
/// there are that many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_owners_at(
    data: *const u8,
    data_size: usize,
    index: usize,
    member: Option<&mut MaybeUninit<swimring_member>>,
) -> bool {
    or(false, || {
        // SAFETY: the header's convention for bytes.
        let data = unsafe { args::bytes(data, data_size, "data") }.ok()?;
        member?.write(Owner::from_bytes(data.chunks_exact(Owner::SIZE).nth(index)?)?.into());
        Some(true)
    })
}

/// Runs the handler of a key's owner, at most once, and waits for an answer to free: its `data` is
/// the reply, and its `number` the count of hops. The key holds up to `SWIMRING_MAX_KEY` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_router_call(
    router: Option<&swimring_router>,
    key: *const u8,
    key_size: usize,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's convention for bytes.
        let (key, data) =
            unsafe { (args::bytes(key, key_size, "key")?, args::bytes(data, data_size, "data")?) };
        inner(router)?.call(key, data, args::timeout(timeout_seconds)?).map(Answer::Reply)
    })
}

/// `swimring_router_call` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_router_start_call(
    router: Option<&swimring_router>,
    key: *const u8,
    key_size: usize,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_ROUTED_CALL, user, request, || {
        // SAFETY: the header's convention for bytes.
        let (key, data) =
            unsafe { (args::bytes(key, key_size, "key")?, args::bytes(data, data_size, "data")?) };
        inner(router)?.start_call(key, data, args::timeout(timeout_seconds)?)
    })
}

/// The ids that this member owns, as an answer to free: its `data` is `number` of
/// `swimring_id_range`, in order.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_router_ranges(
    router: Option<&swimring_router>,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || Ok(ranges_answer(&inner(router)?.ranges(), &[])))
}

/// What this member has gained and lost since the last call, as an answer to free: its `data` is
/// an array of `swimring_id_range`, of which the first `number` are gained and the rest lost.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_router_take_moves(
    router: Option<&swimring_router>,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        let moves = inner(router)?.take_moves();
        Ok(ranges_answer(&moves.gained, &moves.lost))
    })
}

/// Takes the present table, without copying it. Take a new one after each
/// `SWIMRING_EVENT_OWNERS_CHANGED`. It is empty before the first, and always in an overlay.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ownership_new(
    router: Option<&swimring_router>,
    ownership: Option<&mut MaybeUninit<Box<swimring_ownership>>>,
) -> swimring_status {
    guard(|| {
        let (out, table) = (required(ownership, "ownership")?, inner(router)?.ownership());
        out.write(Box::new(swimring_ownership(table.unwrap_or_default())));
        Ok(())
    })
}

/// Frees a table.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ownership_free(ownership: Option<Box<swimring_ownership>>) {
    free(ownership);
}

/// The number of members that own keys. They are numbered from 0, in UUID order.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ownership_size(ownership: Option<&swimring_ownership>) -> u32 {
    ownership.map_or(0, |table| table.0.members().len() as u32)
}

/// The number of the member that owns a key, or -1 if the table is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ownership_owner(
    ownership: Option<&swimring_ownership>,
    key: *const u8,
    key_size: usize,
) -> i32 {
    or(-1, || {
        // SAFETY: the header's convention for bytes.
        let key = unsafe { args::bytes(key, key_size, "key") }.ok()?;
        Some(ownership?.0.place_of_owner(Id::of(key))? as i32)
    })
}

/// Writes the numbers of a key's owner and of the members next in line, up to `count`, and returns
/// how many it wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ownership_owners(
    ownership: Option<&swimring_ownership>,
    key: *const u8,
    key_size: usize,
    count: u32,
    numbers: *mut i32,
) -> u32 {
    or(0, || {
        // SAFETY: the header's convention for bytes.
        let key =
            unsafe { args::bytes(key, key_size, "key") }.ok().filter(|_| !numbers.is_null())?;
        let places = (0..count as usize).zip(ownership?.0.places_of_owners(Id::of(key)));
        // SAFETY: the caller gives room for `count` numbers, and the pointer is not null.
        let written = places.map(|(at, place)| unsafe { numbers.add(at).write(place as i32) });
        Some(written.count() as u32)
    })
}

/// The UUID of the member with this number, or null. It lives as long as the table.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ownership_uuid(
    ownership: Option<&swimring_ownership>,
    number: i32,
) -> *const u8 {
    let owner = ownership.and_then(|table| table.0.members().get(number as usize));
    owner.map_or(std::ptr::null(), |(owner, _)| owner.uuid.as_bytes().as_ptr())
}

/// Reads the `uuid` and the `uri` of the member with this number, and returns whether there is one.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_ownership_at(
    ownership: Option<&swimring_ownership>,
    number: i32,
    member: Option<&mut MaybeUninit<swimring_member>>,
) -> bool {
    or(false, || {
        member?.write(ownership?.0.members().get(number as usize)?.0.into());
        Some(true)
    })
}
