//! Members and UUIDs as C sees them.

use std::ffi::c_char;
use std::time::Duration;

use uuid::Uuid;

use super::args::{self, required};
use super::status::{guard, swimring_status};
use crate::{Error, Kind, Member, MemberStats, Status, uuid_of};

/// A member's state.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub enum swimring_member_status {
    /// It answers.
    #[default]
    SWIMRING_ALIVE = 0,
    /// It has stopped answering, and may still refute that.
    SWIMRING_SUSPECTED = 1,
    /// It crashed or stayed silent for too long.
    SWIMRING_DEAD = 2,
    /// It quit, or took another UUID.
    SWIMRING_LEFT = 3,
}

/// A member as it was when it was read. Its size never changes: new fields come out of `reserved`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct swimring_member {
    /// Its identity.
    pub uuid: [u8; 16],
    /// Tells one run of a process from the next.
    pub generation: u64,
    /// Counts changes within a run.
    pub version: u64,
    /// Its payload, or null if that is empty. The function that filled this in says how long it lives.
    pub payload: *const u8,
    /// The size of its payload.
    pub payload_size: usize,
    /// Its state.
    pub status: swimring_member_status,
    /// Its address, as "10.0.0.2:3301" or "[fd00::2]:3301". The size is `SWIMRING_URI_SIZE`.
    pub uri: [c_char; 60],
    /// Zero.
    pub reserved: [u64; 4],
}

impl Default for swimring_member {
    fn default() -> swimring_member {
        swimring_member {
            uuid: [0; 16],
            generation: 0,
            version: 0,
            payload: std::ptr::null(),
            payload_size: 0,
            status: swimring_member_status::default(),
            uri: [0; 60],
            reserved: [0; 4],
        }
    }
}

impl From<&Member> for swimring_member {
    fn from(member: &Member) -> swimring_member {
        use swimring_member_status::*;
        swimring_member {
            uuid: member.uuid.into_bytes(),
            generation: member.incarnation.generation,
            version: member.incarnation.version,
            payload: if member.payload.is_empty() {
                std::ptr::null()
            } else {
                member.payload.as_ptr()
            },
            payload_size: member.payload.len(),
            status: match member.status {
                Status::Alive => SWIMRING_ALIVE,
                Status::Suspected => SWIMRING_SUSPECTED,
                Status::Dead => SWIMRING_DEAD,
                Status::Left => SWIMRING_LEFT,
            },
            uri: args::fixed_text(format_args!("{}", member.addr)),
            reserved: [0; 4],
        }
    }
}

/// Which implementation a member runs.
#[repr(C)]
pub enum swimring_member_kind {
    /// Not heard from yet.
    SWIMRING_KIND_UNKNOWN = 0,
    /// Tarantool's own `swim` module.
    SWIMRING_KIND_STOCK = 1,
    /// This library.
    SWIMRING_KIND_NATIVE = 2,
}

/// What a node has observed of a member. These values change without an event.
#[repr(C)]
pub struct swimring_member_stats {
    /// The smoothed round-trip time, or -1 until a probe has measured it.
    pub round_trip_seconds: f64,
    /// The time since its last ping or ack, or -1 if there was none.
    pub since_contact_seconds: f64,
    /// Which implementation it runs.
    pub kind: swimring_member_kind,
    /// Whether the payload belongs to the present incarnation.
    pub payload_is_current: bool,
    /// Zero. New fields come out of it, so the size never changes.
    pub reserved: [u64; 4],
}

impl From<MemberStats> for swimring_member_stats {
    fn from(stats: MemberStats) -> swimring_member_stats {
        let seconds = |span: Option<Duration>| span.map_or(-1.0, |span| span.as_secs_f64());
        swimring_member_stats {
            round_trip_seconds: seconds(stats.round_trip),
            since_contact_seconds: seconds(stats.since_contact),
            kind: match stats.kind {
                Kind::Unknown => swimring_member_kind::SWIMRING_KIND_UNKNOWN,
                Kind::Stock => swimring_member_kind::SWIMRING_KIND_STOCK,
                Kind::Native => swimring_member_kind::SWIMRING_KIND_NATIVE,
            },
            payload_is_current: stats.payload_is_current,
            reserved: [0; 4],
        }
    }
}

/// The word for a `swimring_member_status`, or null if there is none. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_member_status_name(status: u32) -> *const c_char {
    let names = [c"alive", c"suspected", c"dead", c"left"];
    names.get(status as usize).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// # Safety
/// `out` is null or has room for `N` bytes.
pub(super) unsafe fn put<const N: usize>(
    out: *mut u8,
    name: &str,
    bytes: [u8; N],
) -> crate::Result<()> {
    // SAFETY: the caller's promise; an array of bytes needs no alignment.
    required((!out.is_null()).then(|| unsafe { out.cast::<[u8; N]>().write(bytes) }), name)
}

/// Makes a random UUID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_uuid_generate(uuid: *mut u8) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| unsafe { put(uuid, "uuid", Uuid::new_v4().into_bytes()) })
}

/// Reads a UUID from text, in either letter case.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_uuid_parse(
    text: *const c_char,
    uuid: *mut u8,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text.
        let text = unsafe { args::text(text, "text") }?;
        let parsed = Uuid::try_parse(text.trim())
            .map_err(|_| Error::invalid(format!("invalid UUID {text:?}")))?;
        // SAFETY: the header's convention for UUIDs.
        unsafe { put(uuid, "uuid", parsed.into_bytes()) }
    })
}

/// Gives the UUID that a name stands for, as in `swimring agent --name`. A UUID as text stands for
/// itself. A name is 1 to 64 bytes of letters, digits, '-', '_' and '.'. It is trimmed and put in
/// lower case, and its UUID is that of version 5 in the namespace 7377696d-7269-4e67-8000-6e616d657331.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_uuid_of(name: *const c_char, uuid: *mut u8) -> swimring_status {
    // SAFETY: the header's conventions for text and UUIDs.
    guard(|| unsafe { put(uuid, "uuid", uuid_of(args::text(name, "name")?)?.into_bytes()) })
}

/// Writes a UUID into `text`, which has room for `SWIMRING_UUID_TEXT_SIZE` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_uuid_format(
    uuid: *const u8,
    text: *mut c_char,
) -> swimring_status {
    guard(|| {
        let mut bytes = [0; 37];
        // SAFETY: the header's convention for UUIDs.
        unsafe { args::uuid(uuid) }?.hyphenated().encode_lower(&mut bytes);
        // SAFETY: the caller gives room for 37 bytes.
        unsafe { put(text.cast(), "text", bytes) }
    })
}
