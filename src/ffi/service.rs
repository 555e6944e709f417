//! Calls by name.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::answer::{answered, bytes, swimring_answer};
use super::args::{self, required};
use super::calls::read_call;
use super::node::{swimring_node, with};
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::{free, guard, swimring_status};
use crate::NamedService;

/// One module's use of a service: it calls that service on any member, and may serve it on this
/// one. Any thread may use it.
pub struct swimring_service(NamedService);

/// Opens a service. A name is 1 to `SWIMRING_MAX_SERVICE_NAME` bytes of UTF-8 with no control
/// characters. Any number of handles may have one name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_service_new(
    node: Option<&swimring_node>,
    name: *const c_char,
    service: Option<&mut MaybeUninit<Box<swimring_service>>>,
) -> swimring_status {
    with(node, |node| {
        // SAFETY: the header's convention for text.
        let opened = node.service(unsafe { args::text(name, "name") }?)?;
        required(service, "service")?.write(Box::new(swimring_service(opened)));
        Ok(())
    })
}

/// Frees a service, which then accepts no more calls. Calls under way, in or out, go on.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_service_free(service: Option<Box<swimring_service>>) {
    free(service);
}

/// Says whether the host answers `SWIMRING_EVENT_SERVICE_CALL` for this name. Until it does, callers
/// get `SWIMRING_NO_HANDLER`. It fails while another handle accepts the calls of this name, and
/// `false` never stops another handle.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_service_accept_calls(
    service: Option<&swimring_service>,
    accepts: bool,
) -> swimring_status {
    guard(|| required(service, "service")?.0.accept_calls(accepts))
}

/// Like `swimring_node_call`, for the member's handler of this service.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_service_call(
    service: Option<&swimring_service>,
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data, timeout) = unsafe { read_call(uuid, data, data_size, timeout_seconds) }?;
        Ok(bytes(0, required(service, "service")?.0.call(uuid, data, timeout)?))
    })
}

/// `swimring_service_call` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_service_start_call(
    service: Option<&swimring_service>,
    uuid: *const u8,
    data: *const u8,
    data_size: usize,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_SERVICE_CALL, user, request, || {
        // SAFETY: the header's conventions for UUIDs and bytes.
        let (uuid, data, timeout) = unsafe { read_call(uuid, data, data_size, timeout_seconds) }?;
        required(service, "service")?.0.start_call(uuid, data, timeout)
    })
}
