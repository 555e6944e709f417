//! Lets a forked child carry on its parent's node, as a server that goes into the background must.
//!
//! The child's copy is dormant. It binds its port again, as a new run, only when all of this holds:
//!
//! - The process that ran the node has exited, and so has each process in between.
//! - That process never quit or dropped the node.
//! - The child uses the node afterwards: it gives a command, reads what the node knows of the
//!   cluster, or polls its inbox. Closing things is no use.
//!
//! A child that never uses a node gets no thread from here. Among siblings, the bind decides.

use std::fs::File;
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;
use std::{iter, mem, thread};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::driver::{Shared, State};
use super::phase::Phase;
use super::ports::Ports;
use super::process::{Process, process};
use super::shared_flag::SharedFlag;
use super::{Inbox, clock, lock, node, records, threads};
use crate::base::event_queue::Topic;
use crate::node::Machine;
use crate::{Error, Result, Time};

/// How long a command waits for the parent to exit after the fork, and then for the takeover.
const COMMAND_PATIENCE: Duration = Duration::from_secs(1);
/// The parent's port may outlast its lifeline by a moment.
const BIND_TRIES: u32 = 200;
const BIND_RETRY: Duration = Duration::from_millis(10);

/// The processes that this one descends from, as far as its dormant nodes came through them.
#[derive(Default)]
pub(super) struct Ancestors {
    /// The reading ends of their [`Process::lifeline`]s, the parent's last.
    lifelines: Vec<Arc<OwnedFd>>,
    is_watched: AtomicBool,
}

impl Ancestors {
    /// Those of a child of this process, which has this lifeline.
    pub fn of_child(&self, lifeline: OwnedFd) -> Ancestors {
        let lifelines = self.lifelines.iter().cloned().chain([Arc::new(lifeline)]).collect();
        Ancestors { lifelines, is_watched: false.into() }
    }

    /// Wakes the hosts of dormant nodes at each exit, so that one that sleeps on an inbox polls it.
    fn watch(self: &Arc<Ancestors>) {
        if self.is_watched.swap(true, Ordering::Relaxed) {
            return;
        }
        let ancestors = self.clone();
        let started = threads::spawn("swimring-parent", move || {
            for _ in ancestors.lifelines.iter().rev().take_while(|it| has_exited(it, None)) {
                process().nodes.iter().for_each(|node| node.wake_host());
            }
        });
        self.is_watched.store(started.is_ok(), Ordering::Relaxed);
    }
}

/// A pipe hangs up when its last writer has gone.
fn has_exited(lifeline: &OwnedFd, timeout: Option<&Timespec>) -> bool {
    let mut fds = [PollFd::new(lifeline, PollFlags::empty())];
    retry_on_intr(|| poll(&mut fds, timeout)).is_ok() && fds[0].revents().contains(PollFlags::HUP)
}

/// A node that was inherited through `fork`.
pub(super) struct Dormant {
    addr: SocketAddrV4,
    ancestors: Arc<Ancestors>,
    /// Which ancestor ran the node, as an index of their lifelines.
    owner: usize,
    /// Whether a poll of the inbox is a use of this node. It is not if the child gave the inbox a
    /// node of its own before its first poll, and `None` until either happens.
    counts_polls: Option<bool>,
    is_used: bool,
    is_taking_over: bool,
    commands_wait_until: Time,
}

impl Dormant {
    /// What a node in this phase is in a new child, which has these ancestors.
    pub fn inherit(phase: &Phase, ancestors: &Arc<Ancestors>) -> Option<Dormant> {
        let (addr, owner, counts_polls) = match phase {
            Phase::Open(ports) => (ports.bound, ancestors.lifelines.len() - 1, None),
            Phase::Dormant(old) => (old.addr, old.owner, old.counts_polls.filter(|counts| !counts)),
            Phase::Closed(_) => return None,
        };
        Some(Dormant {
            addr,
            ancestors: ancestors.clone(),
            owner,
            counts_polls,
            is_used: false,
            is_taking_over: false,
            commands_wait_until: clock::now() + COMMAND_PATIENCE,
        })
    }

    fn is_orphaned(&self) -> bool {
        let mut lifelines = self.ancestors.lifelines[self.owner..].iter();
        lifelines.all(|lifeline| has_exited(lifeline, Some(&Timespec::default())))
    }
}

impl Process {
    /// Notes that this process gives `inbox` a node of its own, which its polls may then be for.
    pub fn note_own_node(&self, inbox: &Inbox) {
        let shares_inbox = |node: &&Arc<Shared>| Arc::ptr_eq(&node.inbox.0, &inbox.0);
        for node in self.nodes.iter().filter(|node| node.is_dormant()).filter(shares_inbox) {
            if let Phase::Dormant(dormant) = &mut lock(&node.state).phase {
                dormant.counts_polls.get_or_insert(false);
            }
        }
    }
}

impl Shared {
    #[inline]
    fn is_dormant(&self) -> bool {
        self.is_dormant.load(Ordering::Relaxed)
    }

    /// Notes that the host uses the node, without waiting for any takeover that this starts.
    #[inline]
    pub fn note_use(&self) -> &Shared {
        if self.is_dormant() {
            self.claim(&mut self.enter());
        }
        self
    }

    /// Notes that the host has polled the inbox for this node.
    pub fn note_poll(&self, state: &mut State) {
        if let Phase::Dormant(dormant) = &mut state.phase
            && *dormant.counts_polls.get_or_insert(true)
        {
            self.claim(state);
        }
    }

    /// Like [`Shared::enter`], for a command. A server that has just gone into the background must
    /// not find its node dormant only because the parent is slow to exit.
    #[inline]
    pub fn enter_awake(&self) -> MutexGuard<'_, State> {
        let mut state = self.enter();
        while self.is_dormant()
            && let Some(until) = self.claim(&mut state)
            && until > state.machine.io.now
        {
            state = self.sleep(state, None, until);
        }
        state
    }

    /// Like [`Shared::command`], for closing something. A child that only cleans up its copy of a
    /// node neither takes that over nor waits.
    pub fn closing_command(&self, command: impl FnOnce(&mut Machine)) {
        let is_unused = matches!(&lock(&self.state).phase, Phase::Dormant(it) if !it.is_used);
        if !is_unused {
            _ = self.command(|machine| {
                command(machine);
                Ok(())
            });
        }
    }

    /// Has the host of a dormant node poll its inbox, or look again if it waits in a command.
    pub fn wake_host(&self) {
        if self.is_dormant() {
            let mut state = lock(&self.state);
            self.signal(&mut state);
            state.waiters.wake_all();
        }
    }

    /// Starts the takeover of a dormant node if it is due. Returns how long a command may wait.
    #[cold]
    fn claim(&self, state: &mut State) -> Option<Time> {
        if matches!(state.phase, Phase::Dormant(_)) && has_ended(state) {
            self.close(state, ENDED);
        }
        let Phase::Dormant(dormant) = &mut state.phase else { return None };
        dormant.is_used = true;
        if !dormant.is_orphaned() {
            dormant.ancestors.watch();
        } else if !dormant.is_taking_over {
            // On a thread, since the port and the records' locks may take a while to come free.
            let node = self.this.upgrade()?;
            dormant.is_taking_over = threads::spawn("swimring-resume", || take_over(node)).is_ok();
            dormant.commands_wait_until = state.machine.io.now + COMMAND_PATIENCE;
        }
        Some(dormant.commands_wait_until)
    }
}

const ENDED: &str = "the parent process has stopped it";

fn has_ended(state: &State) -> bool {
    state.has_ended.as_ref().is_none_or(SharedFlag::is_set)
}

fn take_over(node: Arc<Shared>) {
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

fn resume(node: &Arc<Shared>) -> Result<()> {
    let mut process = process();
    let mut state = node.enter();
    let Phase::Dormant(Dormant { addr, .. }) = state.phase else { return Ok(()) };
    let ports = Ports::bind(addr)?;
    // The port may be free because a sibling took the node over and quit.
    if has_ended(&state) {
        return Err(Error::Closed(ENDED));
    }
    state.machine.restart(node::random_seed()?);
    records::inherit(&mut state)?;
    drop(state);
    process.open(node, ports)
}
