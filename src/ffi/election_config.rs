//! The options of an election, behind a handle so that a new one changes no layout.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::LazyLock;

use uuid::Uuid;

use super::args::{self, required};
use super::status::{c_string, free, guard, swimring_status};
use crate::{ElectionOptions, Result, Voters};

/// The options of an election. They are checked together, by `swimring_election_new`. One thread
/// at a time.
pub struct swimring_election_config(pub(super) ElectionOptions);

fn set(
    config: Option<&mut swimring_election_config>,
    change: impl FnOnce(&mut ElectionOptions) -> Result<()>,
) -> swimring_status {
    guard(|| change(&mut required(config, "config")?.0))
}

/// # Safety
/// `voters` is null or points at `count` UUIDs, one after the other.
pub(super) unsafe fn uuids(voters: *const u8, count: usize) -> Result<Vec<Uuid>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { args::bytes(voters, count.saturating_mul(16), "voters") }?;
    Ok(bytes.as_chunks().0.iter().copied().map(Uuid::from_bytes).collect())
}

/// Makes a config with the defaults. It lacks only the voters and, on a voter, the state directory.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_new(
    config: Option<&mut MaybeUninit<Box<swimring_election_config>>>,
) -> swimring_status {
    let defaults = swimring_election_config(ElectionOptions::new(Voters::List(Vec::new())));
    guard(|| required(config, "config").map(|out| _ = out.write(Box::new(defaults))))
}

/// The name of an election that is given none. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_default_name() -> *const c_char {
    static NAME: LazyLock<CString> =
        LazyLock::new(|| c_string(ElectionOptions::new(Voters::None).name));
    NAME.as_ptr()
}

/// Frees a config. Elections made from it keep their own.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_free(config: Option<Box<swimring_election_config>>) {
    free(config);
}

/// Sets the name: up to 64 letters, digits, '_', '-' and '.'. The default is "default".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_config_set_name(
    config: Option<&mut swimring_election_config>,
    name: *const c_char,
) -> swimring_status {
    set(config, |options| {
        // SAFETY: the header's convention for text.
        unsafe { args::text(name, "name") }.map(|name| options.name = name.into())
    })
}

/// Sets the first voters: `count` UUIDs, one after the other. A saved list overrides them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_config_set_voters(
    config: Option<&mut swimring_election_config>,
    voters: *const u8,
    count: usize,
) -> swimring_status {
    set(config, |options| {
        // SAFETY: the caller passes `count` UUIDs.
        unsafe { uuids(voters, count) }.map(|ids| options.voters = Voters::List(ids))
    })
}

/// Does without voters and disk. Each side of a partition then gets its own leader.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_no_voters(
    config: Option<&mut swimring_election_config>,
) -> swimring_status {
    guard(|| required(config, "config").map(|config| config.0.voters = Voters::None))
}

/// Learns the voters from the other members. This member then only follows, and keeps no record.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_learn_voters(
    config: Option<&mut swimring_election_config>,
) -> swimring_status {
    guard(|| required(config, "config").map(|config| config.0.voters = Voters::Learn))
}

/// Sets the directory of this member's record, which is made if it is missing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_config_set_state_dir(
    config: Option<&mut swimring_election_config>,
    state_dir: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let path = || unsafe { args::text(state_dir, "state_dir") };
    set(config, |options| path().map(|path| options.state_dir = Some(path.into())))
}

/// Sets this member's rank. The live voter with the lowest should lead. The default is 1.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_rank(
    config: Option<&mut swimring_election_config>,
    rank: u32,
) -> swimring_status {
    guard(|| required(config, "config").map(|config| config.0.rank = rank))
}

/// Sets how long a leader lasts without hearing from its voters. The default is 1.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_lease(
    config: Option<&mut swimring_election_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |options| args::duration(seconds, "lease").map(|lease| options.lease = lease))
}

/// Sets how long this member's locks last without a renewal, from 0.05 to 3600. The default is five
/// of the leader's leases.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_session_ttl(
    config: Option<&mut swimring_election_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |options| {
        args::duration(seconds, "session_ttl").map(|ttl| options.session_ttl = Some(ttl))
    })
}

/// Sets whether the only voter of a list founds a group without waiting for seeds that are silent.
/// The default is false.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_found(
    config: Option<&mut swimring_election_config>,
    found: bool,
) -> swimring_status {
    guard(|| required(config, "config").map(|config| config.0.found = found))
}

/// Sets how a candidate is nominated: "bully", the default, or "ring".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_config_set_algorithm(
    config: Option<&mut swimring_election_config>,
    algorithm: *const c_char,
) -> swimring_status {
    // SAFETY: the header's convention for text.
    let parse = || unsafe { args::text(algorithm, "algorithm") }?.parse();
    set(config, |options| parse().map(|algorithm| options.algorithm = algorithm))
}

/// Sets how long a better voter must have been up before this member hands over to it. With
/// `INFINITY` it keeps the lead. The default is 10.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_config_set_preempt_after(
    config: Option<&mut swimring_election_config>,
    seconds: f64,
) -> swimring_status {
    set(config, |options| {
        let span = args::duration(seconds, "preempt_after")?;
        options.preempt_after = seconds.is_finite().then_some(span);
        Ok(())
    })
}
