//! The C ABI. It only translates; `cbindgen.toml` states its conventions, for the top of the header.
//!
//! Handles arrive as `Option<&T>`, which has the layout of a nullable pointer, so only strings and
//! byte ranges need `unsafe` to read. Names are spelled as C sees them.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod answer;
mod args;
mod calls;
mod channel;
mod config;
mod election;
mod election_config;
mod event;
mod exported;
mod inbox;
mod interrupter;
mod lock;
mod lock_admin;
mod lock_info;
mod map;
mod member;
mod node;
mod request;
mod ring;
mod ring_info;
mod ring_members;
mod router;
mod service;
mod stats;
mod status;
mod storage;
mod subscription;
mod view;

use std::ffi::c_char;

use crate::{Router, limits};

/// Rises when a change breaks programs built against an earlier header.
pub const SWIMRING_ABI_VERSION: u32 = 1;

/// Fixed numbers.
#[repr(C)]
#[allow(dead_code, reason = "they are for C and Lua")]
pub enum swimring_constant {
    /// The bytes of a UUID.
    SWIMRING_UUID_SIZE = 16,
    /// The bytes of a UUID as text, with the terminator.
    SWIMRING_UUID_TEXT_SIZE = 37,
    /// The room for an address of either family as text, with the terminator.
    SWIMRING_URI_SIZE = 60,
    /// The largest payload, in bytes.
    SWIMRING_MAX_PAYLOAD = 1200,
    /// The usual number of points for a router.
    SWIMRING_DEFAULT_POINTS = 128,
    /// The longest key of a routed call, in bytes.
    SWIMRING_MAX_KEY = 1024,
    /// The most bytes in a call's data or its reply, in a channel's message, or in a map's value.
    SWIMRING_MAX_DATA = 65536,
    /// The longest name of a service, in bytes.
    SWIMRING_MAX_SERVICE_NAME = 64,
}

/// Fixed numbers of rings.
#[repr(C)]
#[allow(dead_code, reason = "it is for C and Lua")]
pub enum swimring_ring_constant {
    /// The largest cargo, in bytes.
    SWIMRING_MAX_CARGO = 65536,
    /// The longest name of a ring or a lock, in bytes.
    SWIMRING_MAX_RING_NAME = 128,
}

// The header's generator needs literals, so they are checked against the library's own values.
const _: () = {
    use swimring_constant::*;
    assert!(SWIMRING_MAX_PAYLOAD as usize == limits::MAX_PAYLOAD);
    assert!(SWIMRING_MAX_DATA as usize == limits::MAX_DATA);
    assert!(SWIMRING_MAX_SERVICE_NAME as usize == limits::MAX_SERVICE_NAME);
    assert!(SWIMRING_MAX_KEY as usize == limits::MAX_KEY);
    assert!(SWIMRING_DEFAULT_POINTS as u16 == Router::DEFAULT_POINTS);
    assert!(swimring_ring_constant::SWIMRING_MAX_CARGO as usize == limits::MAX_CARGO);
    assert!(swimring_ring_constant::SWIMRING_MAX_RING_NAME as usize == limits::MAX_RING_NAME);
};

/// The `SWIMRING_ABI_VERSION` of the library that is loaded.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_abi_version() -> u32 {
    SWIMRING_ABI_VERSION
}

/// The library's release, such as "0.1.0". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
