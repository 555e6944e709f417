//! Starting, commanding and reading a node.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use super::args::{self, required};
use super::config::swimring_config;
use super::event::{export, swimring_event};
use super::inbox::swimring_inbox;
use super::member::{swimring_member, swimring_member_stats};
use super::status::{free, guard, or, swimring_status};
use crate::{Driver, Error, Inbox, Member, Node, Result, parse_uri};

/// One member of a cluster. Any thread may use it.
pub struct swimring_node(pub(super) Node);

/// Who reads a node's socket and runs its timers.
#[repr(C)]
#[allow(dead_code, reason = "they arrive as integers")]
pub enum swimring_driver {
    /// The library's background thread, so that a busy host still answers.
    SWIMRING_DRIVER_BACKGROUND = 0,
    /// The same, but from the first poll of the inbox on, or after a quarter of a second. Until then
    /// no packet leaves, so a key can be set in a second call.
    SWIMRING_DRIVER_DEFERRED = 1,
    /// The host, which waits for the inbox's descriptor or `swimring_node_timeout_seconds` and then
    /// calls `swimring_node_step`.
    SWIMRING_DRIVER_HOST = 2,
}

/// Runs the body of a function whose first argument is a node.
pub(super) fn with(
    node: Option<&swimring_node>,
    body: impl FnOnce(&Node) -> Result<()>,
) -> swimring_status {
    guard(|| body(&required(node, "node")?.0))
}

/// Binds a port and starts a node. Its events go to `inbox`, which may be null if nobody wants them.
/// `driver` is a `swimring_driver`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_new(
    config: Option<&swimring_config>,
    inbox: Option<&swimring_inbox>,
    driver: u32,
    node: Option<&mut MaybeUninit<Box<swimring_node>>>,
) -> swimring_status {
    guard(|| {
        let (config, out) = (required(config, "config")?, required(node, "node")?);
        let drivers = [Driver::Background, Driver::Deferred, Driver::Host];
        let unknown = || Error::invalid(format!("driver {driver} is not a swimring_driver"));
        let driver = *drivers.get(driver as usize).ok_or_else(unknown)?;
        let inbox = match inbox {
            None if driver != Driver::Host => Inbox::new()?,
            _ => required(inbox, "inbox")?.0.clone(),
        };
        out.write(Box::new(swimring_node(Node::with_driver(&config.0, &inbox, driver)?)));
        Ok(())
    })
}

/// Frees a node and its port, and tells nobody: without `swimring_node_quit` it looks like a crash.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_free(node: Option<Box<swimring_node>>) {
    free(node);
}

/// Tells the cluster that this member leaves. On return that has been sent and the port is free.
/// The table can still be read, and commands fail.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_quit(node: Option<&swimring_node>) {
    or((), || node.map(|node| node.0.quit()));
}

/// Changes the options that `config` sets. With a new UUID, the old one leaves the cluster.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_configure(
    node: Option<&swimring_node>,
    config: Option<&swimring_config>,
) -> swimring_status {
    with(node, |node| node.configure(&required(config, "config")?.0))
}

/// The number by which events name this node. It is never 0, and never used twice in a process.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_id(node: Option<&swimring_node>) -> u64 {
    or(0, || Some(node?.0.id().0))
}

/// Waits until the node has met another member and has that member's table. After
/// `SWIMRING_NOT_JOINED` it goes on trying.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_wait_joined(
    node: Option<&swimring_node>,
    timeout_seconds: f64,
) -> swimring_status {
    with(node, |node| node.wait_joined(args::timeout(timeout_seconds)?))
}

/// Adds a member as alive, and pings it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_add_member(
    node: Option<&swimring_node>,
    uuid: *const u8,
    uri: *const c_char,
) -> swimring_status {
    with(node, |node| {
        // SAFETY: the header's conventions for UUIDs and text.
        let (uuid, uri) = unsafe { (args::uuid(uuid)?, args::text(uri, "uri")?) };
        node.add_member(uuid, parse_uri(uri)?)
    })
}

/// Drops a member from this table only. One that is alive comes back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_remove_member(
    node: Option<&swimring_node>,
    uuid: *const u8,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    with(node, |node| node.remove_member(unsafe { args::uuid(uuid) }?))
}

/// Has log lines, and the reason why there is no leader, show this name in place of its
/// `swimring_uuid_of`. The names in agents' payloads are shown without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_add_name(
    node: Option<&swimring_node>,
    name: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    with(node, |node| node.add_name(unsafe { args::text(name, "name") }?).map(drop))
}

/// Pings an address once. Whoever answers becomes a member.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_probe_member(
    node: Option<&swimring_node>,
    uri: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    with(node, |node| node.probe_member(parse_uri(unsafe { args::text(uri, "uri") }?)?))
}

/// Pings `port` on every local network. A negative port means the node's own.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_broadcast(
    node: Option<&swimring_node>,
    port: i32,
) -> swimring_status {
    with(node, |node| {
        let port = (port >= 0).then(|| u16::try_from(port)).transpose();
        node.broadcast(port.map_err(|_| Error::invalid("the port must be at most 65535"))?)
    })
}

/// Sets the bytes that every member sees as this one's payload: at most `SWIMRING_MAX_PAYLOAD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_set_payload(
    node: Option<&swimring_node>,
    payload: *const u8,
    size: usize,
) -> swimring_status {
    // SAFETY: the header's convention for bytes.
    with(node, |node| node.set_payload(unsafe { args::bytes(payload, size, "payload") }?))
}

/// The number of members: the node itself, and dead and left ones too.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_size(node: Option<&swimring_node>) -> usize {
    or(0, || Some(node?.0.size()))
}

/// # Safety
/// `payload` is null or has room for the largest payload.
unsafe fn copy_out(
    member: &Member,
    out: &mut MaybeUninit<swimring_member>,
    payload: *mut u8,
) -> bool {
    let out = out.write(member.into());
    if !payload.is_null() {
        // SAFETY: the caller's promise, and the caller's buffer is not our allocation.
        unsafe { payload.copy_from_nonoverlapping(member.payload.as_ptr(), member.payload.len()) };
    }
    out.payload = if member.payload.is_empty() { ptr::null() } else { payload };
    true
}

/// Reads one member, and returns whether it is in the table. `member->payload` points into `payload`,
/// which has room for `SWIMRING_MAX_PAYLOAD` bytes, or is null to leave the payload out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_member(
    node: Option<&swimring_node>,
    uuid: *const u8,
    member: Option<&mut MaybeUninit<swimring_member>>,
    payload: *mut u8,
) -> bool {
    // SAFETY: the header's convention for UUIDs, and the caller gives the buffer its room.
    or(false, || unsafe {
        Some(copy_out(&node?.0.member(args::uuid(uuid).ok()?)?, member?, payload))
    })
}

/// Reads the node's own entry, as `swimring_node_member` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_self(
    node: Option<&swimring_node>,
    member: Option<&mut MaybeUninit<swimring_member>>,
    payload: *mut u8,
) -> bool {
    // SAFETY: the caller gives the buffer its room.
    or(false, || Some(unsafe { copy_out(&node?.0.me(), member?, payload) }))
}

/// Reads what the node has observed of a member, and returns whether that is in the table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_member_stats(
    node: Option<&swimring_node>,
    uuid: *const u8,
    stats: Option<&mut MaybeUninit<swimring_member_stats>>,
) -> bool {
    or(false, || {
        // SAFETY: the header's convention for UUIDs.
        stats?.write(node?.0.member_stats(unsafe { args::uuid(uuid) }.ok()?)?.into());
        Some(true)
    })
}

/// Takes the next undelivered event about one member out of turn, or returns null. A host that keeps
/// a view can thus show the effect of its own command, and nothing else. Free the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_node_take_event_about(
    node: Option<&swimring_node>,
    uuid: *const u8,
) -> *mut swimring_event {
    or(ptr::null_mut(), || {
        // SAFETY: the header's convention for UUIDs.
        let (node, uuid) = (&node?.0, unsafe { args::uuid(uuid) }.ok()?);
        node.take_event_about(uuid).map(|event| export(node.id(), event))
    })
}

/// With `SWIMRING_DRIVER_HOST`: reads what has arrived and does what is due.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_step(node: Option<&swimring_node>) {
    or((), || node.map(|node| node.0.step()));
}

/// With `SWIMRING_DRIVER_HOST`: the longest that the host may wait before the next step. It is at most
/// an hour, so it fits `poll` as milliseconds.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_node_timeout_seconds(node: Option<&swimring_node>) -> f64 {
    or(f64::INFINITY, || Some(node?.0.timeout().as_secs_f64())).min(3600.0)
}
