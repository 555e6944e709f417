//! What a forked child knows of a node that it inherited, and of the processes that had it before.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use super::{clock, threads};
use crate::Time;

/// How long a command waits for the parent to exit after the fork, and then for the takeover.
pub(super) const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(1);

/// The processes that this one descends from, as far as its dormant nodes came through them.
#[derive(Default)]
pub(super) struct Ancestors {
    /// The reading ends of their exit pipes, the parent's last.
    exit_pipes: Vec<Arc<OwnedFd>>,
    is_watched: AtomicBool,
}

impl Ancestors {
    /// Those of a child of this process, which has this exit pipe.
    pub fn of_child(&self, exit_pipe: OwnedFd) -> Ancestors {
        let exit_pipes = self.exit_pipes.iter().cloned().chain([Arc::new(exit_pipe)]).collect();
        Ancestors { exit_pipes, is_watched: false.into() }
    }

    /// Starts a thread, unless there is one, that calls `on_exit` as each ancestor exits.
    pub fn watch(self: &Arc<Ancestors>, on_exit: fn()) {
        if self.is_watched.swap(true, Ordering::Relaxed) {
            return;
        }
        let ancestors = self.clone();
        let started = threads::spawn("swimring-parent", move || {
            for _ in ancestors.exit_pipes.iter().rev().take_while(|it| has_exited(it, None)) {
                on_exit();
            }
        });
        self.is_watched.store(started.is_ok(), Ordering::Relaxed);
    }
}

/// A pipe hangs up when its last writer has gone.
fn has_exited(exit_pipe: &OwnedFd, timeout: Option<&Timespec>) -> bool {
    let mut fds = [PollFd::new(exit_pipe, PollFlags::empty())];
    retry_on_intr(|| poll(&mut fds, timeout)).is_ok() && fds[0].revents().contains(PollFlags::HUP)
}

/// A node that was inherited through `fork`.
pub(super) struct Dormant {
    pub addr: SocketAddr,
    pub ancestors: Arc<Ancestors>,
    /// Which ancestor ran the node, as an index of their exit pipes.
    owner: usize,
    /// Whether a poll of the inbox is a use of this node. It is not if the child gave the inbox a
    /// node of its own before its first poll, and `None` until either happens.
    pub counts_polls: Option<bool>,
    pub is_used: bool,
    pub is_taking_over: bool,
    pub commands_wait_until: Time,
}

impl Dormant {
    /// A node that the parent was running, in a child that has these ancestors.
    pub fn new(addr: SocketAddr, ancestors: &Arc<Ancestors>) -> Dormant {
        Dormant {
            addr,
            ancestors: ancestors.clone(),
            owner: ancestors.exit_pipes.len() - 1,
            counts_polls: None,
            is_used: false,
            is_taking_over: false,
            commands_wait_until: clock::now() + TAKEOVER_TIMEOUT,
        }
    }

    /// This node in a child of this process.
    pub fn inherit(&self, ancestors: &Arc<Ancestors>) -> Dormant {
        let counts_polls = self.counts_polls.filter(|counts| !counts);
        Dormant { owner: self.owner, counts_polls, ..Dormant::new(self.addr, ancestors) }
    }

    /// Whether the process that ran the node has exited, and each one in between.
    pub fn is_orphaned(&self) -> bool {
        let mut exit_pipes = self.ancestors.exit_pipes[self.owner..].iter();
        exit_pipes.all(|exit_pipe| has_exited(exit_pipe, Some(&Timespec::default())))
    }
}
