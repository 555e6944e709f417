//! Orders the handlers of two leaders: the new one's starts after the old one's has heard of the end.
//!
//! The library hands the lead over at once when a better voter preempts or the leader is removed.
//! So the new leader's agent polls the old one's, with a call, before it tells its own handler.

use std::time::{Duration, Instant};

use swimring::{Call, Node, Uuid};

use crate::payload;

/// The call's data. The reply is a term in 8 big-endian bytes, or empty.
const QUERY: &[u8] = b"swimring agent: unfinished term";
/// An agent that does not answer the first call within this is taken to have crashed.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Answers the query with the oldest term whose end this agent's handler has yet to handle, and
/// declines any other call.
pub fn answer(node: &Node, call: &Call, unfinished_term: Option<u64>) {
    let reply = unfinished_term.map(|term| term.to_be_bytes().to_vec()).unwrap_or_default();
    _ = if call.data == QUERY { node.reply(call.id, Ok(&reply)) } else { node.decline(call.id) };
}

/// Waits while the handler of `predecessor` has not finished with a term before `term`, unless
/// `is_cancelled`. Returns false if `deadline` came first.
pub fn wait_for(
    node: &Node,
    predecessor: Uuid,
    term: u64,
    deadline: Instant,
    is_cancelled: impl Fn() -> bool,
) -> bool {
    // Only agents are called: a program would take the query for one of its own requests.
    let is_agent =
        || node.member(predecessor).is_some_and(|m| m.status.is_live() && payload::has_handler(&m));
    let mut is_busy = false;
    while is_agent() && !is_cancelled() {
        // Once it has said that it is busy, a lost call changes nothing.
        if let Ok(reply) = node.call(predecessor, QUERY, ANSWER_TIMEOUT) {
            is_busy = reply.try_into().is_ok_and(|bytes| u64::from_be_bytes(bytes) < term);
        }
        if !is_busy {
            break;
        } else if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
