//! Taking part in an election.

use std::ffi::{CString, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::time::Duration;

use uuid::Uuid;

use super::args::{self, required};
use super::election_config::{swimring_election_config, uuids};
use super::exported::Exported;
use super::member::swimring_member;
use super::node::{self, swimring_node};
use super::request::start;
use super::request::swimring_request_kind::*;
use super::status::{c_string, free, guard, swimring_status};
use crate::{Election, ElectionStatus, Result};

/// One member's part in a leader election. Any thread may use it, and it may outlive its node.
pub struct swimring_election(pub(super) Election);

/// What one member knew of an election at one moment. The library allocates it, so fields can be
/// added at the end. What they point at lives as long as the state.
#[repr(C)]
pub struct swimring_election_state {
    /// The leader's term, or 0 if there is no leader.
    pub term: u64,
    /// The leader, if there is one.
    pub leader: swimring_member,
    /// Whether this member held the lease, in that term.
    pub is_leader: bool,
    /// The voters' UUIDs, one after the other.
    pub voters: *const u8,
    /// How many there are.
    pub voter_count: usize,
    /// Why there is no leader, in words for an operator; null if there is one.
    pub reason: *const c_char,
}

type OwnedState = Exported<swimring_election_state, (ElectionStatus, Option<CString>)>;

fn with(
    election: Option<&swimring_election>,
    body: impl FnOnce(&Election) -> Result<()>,
) -> swimring_status {
    guard(|| body(&required(election, "election")?.0))
}

/// Joins an election, as a voter if the list of voters names this node. With a state directory it
/// reads the record, and waits up to half a second if that is locked.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_new(
    node: Option<&swimring_node>,
    config: Option<&swimring_election_config>,
    election: Option<&mut MaybeUninit<Box<swimring_election>>>,
) -> swimring_status {
    node::with(node, |node| {
        let (config, out) = (required(config, "config")?, required(election, "election")?);
        out.write(Box::new(swimring_election(node.election(&config.0)?)));
        Ok(())
    })
}

/// Leaves the election, handing over any lead, and ends the waits of other threads.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_close(election: Option<&swimring_election>) -> swimring_status {
    guard(|| required(election, "election").map(|election| election.0.close()))
}

/// Closes an election and frees its handle.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_free(election: Option<Box<swimring_election>>) {
    free(election);
}

/// Whether this member holds the lease now. It takes no lock and reads the clock, so it is right
/// even just after the process was paused.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_is_leader(election: Option<&swimring_election>) -> bool {
    election.is_some_and(|election| election.0.is_leader())
}

/// Reads the leader and the voters, or why there is no leader.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_state_new(
    election: Option<&swimring_election>,
    state: Option<&mut MaybeUninit<*mut swimring_election_state>>,
) -> swimring_status {
    with(election, |election| {
        let (out, source) = (required(state, "state")?, election.status()?);
        let (leader, reason) = (source.leader.as_ref(), source.reason.as_ref().map(c_string));
        let public = swimring_election_state {
            term: leader.map_or(0, |leader| leader.term),
            leader: leader.map(|leader| (&leader.member).into()).unwrap_or_default(),
            is_leader: source.is_leader,
            voters: source.voters.as_ptr().cast(),
            voter_count: source.voters.len(),
            reason: reason.as_ref().map_or(std::ptr::null(), |text| text.as_ptr()),
        };
        out.write(OwnedState { public, storage: (source, reason) }.into_raw());
        Ok(())
    })
}

/// Frees a state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_state_free(state: *mut swimring_election_state) {
    // SAFETY: the caller passes a state of ours once.
    unsafe { OwnedState::free(state) };
}

/// Blocks until there is a leader, which may be another member. After the timeout the status is
/// `SWIMRING_TIMEOUT`, and the error's text says why there is none.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_wait_leader(
    election: Option<&swimring_election>,
    timeout_seconds: f64,
) -> swimring_status {
    with(election, |e| e.wait_leader(args::timeout(timeout_seconds)?).map(drop))
}

/// Hands the lead to the best other voter. This member does not stand again until another has led.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_resign(
    election: Option<&swimring_election>,
) -> swimring_status {
    with(election, Election::resign)
}

/// Changes this member's rank, and lets it lead again after `swimring_election_clear_rank`.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_set_rank(
    election: Option<&swimring_election>,
    rank: u32,
) -> swimring_status {
    with(election, |election| election.set_rank(Some(rank)))
}

/// Makes this member hand over any lead, and not stand until it is given a rank. It still votes.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_clear_rank(
    election: Option<&swimring_election>,
) -> swimring_status {
    with(election, |election| election.set_rank(None))
}

/// # Safety
/// `voter` is null or points at 16 bytes.
unsafe fn change<T>(
    election: Option<&swimring_election>,
    call: fn(&Election, Uuid, Duration) -> Result<T>,
    voter: *const u8,
    timeout_seconds: f64,
) -> Result<T> {
    let election = &required(election, "election")?.0;
    // SAFETY: the caller's promise.
    call(election, unsafe { args::uuid(voter) }?, args::timeout(timeout_seconds)?)
}

/// # Safety
/// `voter` is null or points at a UUID.
unsafe fn transfer<T>(
    election: Option<&swimring_election>,
    call: fn(&Election, Option<Uuid>, Duration) -> Result<T>,
    voter: *const u8,
    timeout_seconds: f64,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let voter = unsafe { args::uuid(voter) }.ok();
    call(&required(election, "election")?.0, voter, args::timeout(timeout_seconds)?)
}

/// Asks the leader to hand over to a voter, and waits until that one leads. Any member may ask. With
/// a null `voter` the leader picks the best other one. A better voter takes the lead back only after
/// it has been away, or a rank has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_transfer(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| unsafe { transfer(election, Election::transfer, voter, timeout_seconds) })
}

/// `swimring_election_transfer` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_transfer(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    let body = || unsafe { transfer(election, Election::start_transfer, voter, timeout_seconds) };
    start(SWIMRING_REQUEST_TRANSFER, user, request, body)
}

/// Asks the leader to make a member a voter, and waits until a majority of the new list has saved
/// that. The member must be running, with this election open and a state directory. Any member may
/// ask, and asking for what is so already succeeds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_add_voter(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| unsafe { change(election, Election::add_voter, voter, timeout_seconds) })
}

/// `swimring_election_add_voter` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_add_voter(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    let body = || unsafe { change(election, Election::start_add_voter, voter, timeout_seconds) };
    start(SWIMRING_REQUEST_ADD_VOTER, user, request, body)
}

/// Like `swimring_election_add_voter`, but removes one, which need not be running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_remove_voter(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    guard(|| unsafe { change(election, Election::remove_voter, voter, timeout_seconds) })
}

/// `swimring_election_remove_voter` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_start_remove_voter(
    election: Option<&swimring_election>,
    voter: *const u8,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    // SAFETY: the header's convention for UUIDs.
    let body = || unsafe { change(election, Election::start_remove_voter, voter, timeout_seconds) };
    start(SWIMRING_REQUEST_REMOVE_VOTER, user, request, body)
}

/// Rewrites the record of a stopped voter so that these `count` UUIDs, which must include its own,
/// are the voters. It is for when a majority is lost for good. If the lost voters are in fact
/// running there will be two leaders, and fencing numbers and tickets may repeat.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn swimring_election_recover(
    state_dir: *const c_char,
    name: *const c_char,
    voters: *const u8,
    count: usize,
) -> swimring_status {
    guard(|| {
        // SAFETY: the header's convention for text, and the caller passes `count` UUIDs.
        let (state_dir, name, voters) = unsafe {
            (args::text(state_dir, "state_dir")?, args::text(name, "name")?, uuids(voters, count)?)
        };
        Election::recover(Path::new(state_dir), name, &voters)
    })
}
