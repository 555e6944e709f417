//! What the nodes of one process share.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, Once, Weak};

use super::driver::{Driver, Shared};
use super::inbox::Mailbox;
use super::phase::Phase;
use super::ports::Ports;
use super::reactor::Running;
use super::takeover::Ancestors;
use super::{fork, lock, threads};
use crate::{Error, Result};

pub(super) struct Process {
    pub nodes: Vec<Arc<Shared>>,
    pub inboxes: Vec<Weak<Mailbox>>,
    pub reactor: Option<Running>,
    /// A pipe that nothing is written to. Its end closes when we exit, which our children see.
    pub lifeline: Option<(OwnedFd, OwnedFd)>,
    pub ancestors: Option<Arc<Ancestors>>,
}

static PROCESS: Mutex<Process> = Mutex::new(Process {
    nodes: Vec::new(),
    inboxes: Vec::new(),
    reactor: None,
    lifeline: None,
    ancestors: None,
});

pub(super) fn process() -> MutexGuard<'static, Process> {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        threads::pin_code();
        fork::install_handlers();
    });
    lock(&PROCESS)
}

impl Process {
    pub fn add_inbox(&mut self, mailbox: &Arc<Mailbox>) {
        self.inboxes.retain(|inbox| inbox.strong_count() > 0);
        self.inboxes.push(Arc::downgrade(mailbox));
    }

    /// Sets a node going on these sockets.
    pub fn open(&mut self, node: &Arc<Shared>, ports: Ports) -> Result<()> {
        let mut state = node.enter();
        if node.driver != Driver::Host {
            let running = self.reactor.take().map_or_else(Running::start, Ok);
            let running = self.reactor.insert(running.map_err(Error::system("start a thread"))?);
            running.reactor.add(node.clone());
            state.reactor = Some(running.reactor.clone());
        }
        let opened = node.open(&mut state, ports);
        drop(state);
        opened.inspect_err(|_| self.close(node, "its socket could not be watched"))
    }

    /// Frees a node's port, and ends the background thread with its last node.
    pub fn close(&mut self, node: &Arc<Shared>, reason: &'static str) {
        let mut state = node.enter();
        node.uncork(&mut state);
        if !matches!(state.phase, Phase::Closed(_)) || state.reactor.is_some() {
            node.close(&mut state, reason);
        }
        drop(state);
        self.nodes.retain(|other| !Arc::ptr_eq(other, node));
        self.reactor.take_if(|running| running.is_idle());
    }
}
