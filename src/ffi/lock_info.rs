//! Who holds a lock and who waits, as the bytes of an answer. Only this file knows their layout.

use std::mem::MaybeUninit;

use super::args;
use super::status::or;
use crate::{LockInfo, LockState};
use swimring_lock_state::*;

/// What is known of a lock.
#[repr(C)]
pub enum swimring_lock_state {
    /// Nobody holds it.
    SWIMRING_LOCK_FREE = 0,
    /// The holder has said that it holds it.
    SWIMRING_LOCK_HELD = 1,
    /// The same, but the grant was revoked and is no longer renewed.
    SWIMRING_LOCK_REVOKED = 2,
    /// The member that has the token does not answer. The lock is free when its session ends.
    SWIMRING_LOCK_UNREACHABLE = 3,
}

/// Who holds a lock and who waits. It points into the data that it was read from.
#[repr(C)]
pub struct swimring_lock_info {
    /// Whether the lock is held.
    pub state: swimring_lock_state,
    /// Who holds it, or may hold it. All zeros if it is free.
    pub holder: [u8; 16],
    /// The grant's fencing number; 0 if the lock is free or its holder is unreachable.
    pub fence: u64,
    /// How long ago that grant was made, or else 0.
    pub age_seconds: f64,
    /// The UUIDs of the members that wait for the lock or for tickets, one after the other.
    pub waiters: *const u8,
    /// How many there are.
    pub waiter_count: usize,
}

pub(super) fn encode(info: &LockInfo) -> Vec<u8> {
    let mut data = vec![match info.state {
        LockState::Free => SWIMRING_LOCK_FREE,
        LockState::Held => SWIMRING_LOCK_HELD,
        LockState::Revoked => SWIMRING_LOCK_REVOKED,
        LockState::Unreachable => SWIMRING_LOCK_UNREACHABLE,
    } as u8];
    data.extend(info.holder.unwrap_or_default().into_bytes());
    data.extend(info.fence.unwrap_or(0).to_le_bytes());
    data.extend(info.age.as_secs_f64().to_le_bytes());
    data.extend(info.waiters.iter().flat_map(|waiter| waiter.into_bytes()));
    data
}

/// Reads the data of the answer to `swimring_election_lock_info`. False if it is no such data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_lock_info_read(
    data: *const u8,
    data_size: usize,
    info: Option<&mut MaybeUninit<swimring_lock_info>>,
) -> bool {
    or(false, || {
        // SAFETY: the header's convention for bytes.
        let (&state, rest) = unsafe { args::bytes(data, data_size, "data") }.ok()?.split_first()?;
        let (&holder, rest) = rest.split_first_chunk()?;
        let (&fence, rest) = rest.split_first_chunk()?;
        let (&age, waiters) = rest.split_first_chunk()?;
        let states = [
            SWIMRING_LOCK_FREE,
            SWIMRING_LOCK_HELD,
            SWIMRING_LOCK_REVOKED,
            SWIMRING_LOCK_UNREACHABLE,
        ];
        info?.write(swimring_lock_info {
            state: states.into_iter().nth(state.into())?,
            holder,
            fence: u64::from_le_bytes(fence),
            age_seconds: f64::from_le_bytes(age),
            waiters: waiters.as_ptr(),
            waiter_count: waiters.len() / size_of::<uuid::Bytes>(),
        });
        Some(true)
    })
}
