//! The list of what an election's voters store.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::answer::{answered, swimring_answer};
use super::args::{self, required};
use super::election::swimring_election;
use super::request::start;
use super::request::swimring_request_kind::SWIMRING_REQUEST_STORAGE;
use super::status::swimring_status;
use crate::Answer;

/// Asks the leader for the channels and then the maps, each in the order of their names. They are
/// the `storage` of the answer to free.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_storage(
    election: Option<&swimring_election>,
    timeout_seconds: f64,
    answer: Option<&mut MaybeUninit<*mut swimring_answer>>,
) -> swimring_status {
    answered(answer, || {
        required(election, "election")?
            .0
            .storage(args::timeout(timeout_seconds)?)
            .map(Answer::Storage)
    })
}

/// `swimring_election_storage` without the wait.
#[unsafe(no_mangle)]
pub extern "C" fn swimring_election_start_storage(
    election: Option<&swimring_election>,
    timeout_seconds: f64,
    user: *mut c_void,
    request: Option<&mut MaybeUninit<u64>>,
) -> swimring_status {
    start(SWIMRING_REQUEST_STORAGE, user, request, || {
        required(election, "election")?.0.start_storage(args::timeout(timeout_seconds)?)
    })
}
