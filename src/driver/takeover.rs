//! Lets a forked child carry on its parent's node, as a server that goes into the background must.
//!
//! The child's copy is dormant. It binds its port again, as a new run, only when all of this holds:
//!
//! - The process that ran the node has exited, and so has each process in between.
//! - That process never quit or dropped the node.
//! - The child uses the node afterwards: it gives a command, reads what the node knows of the
//!   cluster, or polls its inbox. Closing a handle does not count.
//!
//! A child that never uses a node gets no thread from here. Among siblings, the bind decides.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;
use std::{iter, mem, thread};

use super::binding::Binding;
use super::dormant::{Dormant, TAKEOVER_TIMEOUT};
use super::node::NodeDriver;
use super::process::{process, random_seed};
use super::shared_flag::SharedFlag;
use super::state::{Lifecycle, NodeState};
use super::threads::{self, lock};
use crate::base::event_queue::Topic;
use crate::{Error, Result, Time};

/// The parent's port may outlast its exit pipe by a moment.
const BIND_TRIES: u32 = 200;
const BIND_RETRY: Duration = Duration::from_millis(10);

const ENDED: &str = "the parent process has stopped it";

/// Notes a use of a dormant node, and starts any takeover. Returns until when a command may wait.
#[cold]
pub(super) fn claim(node: &NodeDriver, state: &mut NodeState) -> Option<Time> {
    if matches!(state.lifecycle, Lifecycle::Dormant(_)) && has_ended(state) {
        node.close(state, ENDED);
    }
    let Lifecycle::Dormant(dormant) = &mut state.lifecycle else { return None };
    dormant.is_used = true;
    if !dormant.is_orphaned() {
        dormant.ancestors.watch(wake_hosts);
    } else if !dormant.is_taking_over {
        // On a thread, since the port and the records' locks may take a while to come free.
        let node = node.this.upgrade()?;
        dormant.is_taking_over = threads::spawn("swimring-resume", || take_over(node)).is_ok();
        dormant.commands_wait_until = state.machine.io.now + TAKEOVER_TIMEOUT;
    }
    Some(dormant.commands_wait_until)
}

/// Has the host of each dormant node poll its inbox, or check again if it waits in a command.
fn wake_hosts() {
    for node in process().nodes.iter().filter(|node| node.is_dormant()) {
        let mut state = lock(&node.state);
        node.notify_host(&mut state);
        state.waiters.wake_all();
    }
}

fn has_ended(state: &NodeState) -> bool {
    state.has_ended.as_ref().is_none_or(SharedFlag::is_set)
}

fn take_over(node: Arc<NodeDriver>) {
    occupy_standard_streams();
    for tries_left in (0..BIND_TRIES).rev() {
        match resume(&node) {
            Ok(()) => return,
            Err(Error::Closed(reason)) => return process().close(&node, reason),
            Err(_) if tries_left > 0 => thread::sleep(BIND_RETRY),
            Err(error) => {
                let line =
                    format_args!("cannot take the node over from the parent process: {error}");
                node.report(Topic::Trouble, line);
                process().close(&node, "another process took it over");
            }
        }
    }
}

/// A process that is going into the background closes its standard streams and then redirects them,
/// which would replace a socket that had been given one of their numbers in between.
fn occupy_standard_streams() {
    let open_null = || File::options().read(true).write(true).open("/dev/null").ok();
    iter::from_fn(open_null).take_while(|file| file.as_raw_fd() <= 2).for_each(mem::forget);
}

fn resume(node: &Arc<NodeDriver>) -> Result<()> {
    let mut process = process();
    let mut state = node.lock();
    let Lifecycle::Dormant(Dormant { addr, .. }) = state.lifecycle else { return Ok(()) };
    let binding = Binding::bind(addr)?;
    // The port may be free because a sibling took the node over and quit.
    if has_ended(&state) {
        return Err(Error::Closed(ENDED));
    }
    state.machine.restart(random_seed()?);
    let NodeState { records, machine, .. } = &mut *state;
    records.inherit(machine)?;
    drop(state);
    process.open(node, binding)
}
