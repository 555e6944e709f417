//! A list of rings as the bytes of an answer. Only this file knows their layout.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use super::args;
use super::status::or;
use crate::RingInfo;
use crate::limits::{MAX_RING_MEMBERS, MAX_RING_NAME};

const _: () = assert!(MAX_RING_NAME <= u8::MAX as usize && MAX_RING_MEMBERS <= u16::MAX as usize);

/// A ring that has members or a ticket counter. It points into the data that it was read from.
#[repr(C)]
pub struct swimring_ring_info {
    /// Its name.
    pub name: *const c_char,
    /// The UUIDs of its saved view, one after the other.
    pub members: *const u8,
    /// How many there are.
    pub member_count: usize,
    /// Whether it has a ticket counter, which it keeps until it is deleted.
    pub has_counter: bool,
}

pub(super) fn encode(rings: &[RingInfo]) -> Vec<u8> {
    let mut data = Vec::new();
    for RingInfo { name, members, has_counter } in rings {
        // The list comes from a peer, whose lengths may be past the limits.
        let (Ok(name_size), Ok(count)) = (u8::try_from(name.len()), u16::try_from(members.len()))
        else {
            continue;
        };
        data.extend([name_size, u8::from(*has_counter)]);
        data.extend(count.to_le_bytes());
        data.extend(name.bytes().chain([0]));
        data.extend(members.iter().flat_map(|member| member.into_bytes()));
    }
    data
}

/// Reads one ring from the data of the answer to `swimring_election_rings`. It returns how
/// many bytes further the next one starts, or 0 if no ring is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_ring_info_read(
    data: *const u8,
    data_size: usize,
    info: Option<&mut MaybeUninit<swimring_ring_info>>,
) -> usize {
    or(0, || {
        // SAFETY: the header's convention for bytes.
        let data = unsafe { args::bytes(data, data_size, "data") }.ok()?;
        let (&[name_size, has_counter, low, high], rest) = data.split_first_chunk()?;
        let member_count = usize::from(u16::from_le_bytes([low, high]));
        let (name, rest) = rest.split_at_checked(usize::from(name_size) + 1)?;
        let (members, rest) = rest.split_at_checked(member_count * size_of::<uuid::Bytes>())?;
        let (name, members) = (name.ends_with(&[0]).then_some(name)?.as_ptr(), members.as_ptr());
        let has_counter = has_counter != 0;
        info?.write(swimring_ring_info { name: name.cast(), members, member_count, has_counter });
        Some(data.len() - rest.len())
    })
}
