//! What the nodes of one process share.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::binding::Binding;
use super::dormant::Ancestors;
use super::node::{Driver, NodeDriver};
use super::reactor::ReactorThread;
use super::ready_queue::ReadyQueue;
use super::state::Lifecycle;
use super::threads::lock;
use crate::{Error, Result};

pub(crate) struct Process {
    pub(super) nodes: Vec<Arc<NodeDriver>>,
    pub(super) inboxes: Vec<Weak<ReadyQueue<NodeDriver>>>,
    pub(super) reactor: Option<ReactorThread>,
    /// Nothing is written to it. Only this process has the writing end, so children see it exit.
    pub(super) exit_pipe: Option<(OwnedFd, OwnedFd)>,
    pub(super) ancestors: Option<Arc<Ancestors>>,
}

static PROCESS: Mutex<Process> = Mutex::new(Process {
    nodes: Vec::new(),
    inboxes: Vec::new(),
    reactor: None,
    exit_pipe: None,
    ancestors: None,
});

pub(crate) fn process() -> MutexGuard<'static, Process> {
    lock(&PROCESS)
}

impl Process {
    pub fn add_inbox(&mut self, inbox: &Arc<ReadyQueue<NodeDriver>>) {
        self.inboxes.retain(|inbox| inbox.strong_count() > 0);
        self.inboxes.push(Arc::downgrade(inbox));
    }

    /// Adds a new node, and starts it.
    pub(super) fn add_node(&mut self, node: &Arc<NodeDriver>, binding: Binding) -> Result<()> {
        self.note_own_node(&node.inbox);
        self.nodes.push(node.clone());
        self.open(node, binding)
    }

    /// Notes that this process gives `inbox` a node of its own, which its polls may then be for.
    fn note_own_node(&self, inbox: &Arc<ReadyQueue<NodeDriver>>) {
        let shares_inbox = |node: &&Arc<NodeDriver>| Arc::ptr_eq(&node.inbox, inbox);
        for node in self.nodes.iter().filter(|node| node.is_dormant()).filter(shares_inbox) {
            if let Lifecycle::Dormant(dormant) = &mut lock(&node.state).lifecycle {
                dormant.counts_polls.get_or_insert(false);
            }
        }
    }

    /// Starts a node on these sockets.
    pub fn open(&mut self, node: &Arc<NodeDriver>, binding: Binding) -> Result<()> {
        let mut state = node.lock();
        if node.driver != Driver::Host {
            let thread = self.reactor.take().map_or_else(ReactorThread::start, Ok);
            let thread = self.reactor.insert(thread.map_err(Error::system("start a thread"))?);
            thread.reactor.add(node.id, node.clone());
            state.reactor = Some(thread.reactor.clone());
        }
        let opened = node.open(&mut state, binding);
        drop(state);
        opened.inspect_err(|_| self.close(node, "its socket could not be watched"))
    }

    /// Frees a node's port, and ends the background thread with its last node.
    pub fn close(&mut self, node: &Arc<NodeDriver>, reason: &'static str) {
        let mut state = node.lock();
        node.flush(&mut state);
        if !matches!(state.lifecycle, Lifecycle::Closed(_)) || state.reactor.is_some() {
            node.close(&mut state, reason);
        }
        drop(state);
        self.nodes.retain(|other| !Arc::ptr_eq(other, node));
        self.reactor.take_if(|thread| thread.is_idle());
    }
}

pub(super) fn random_seed() -> Result<[u8; 32]> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(Error::system("get random bytes"))?;
    Ok(seed)
}
