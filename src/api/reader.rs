//! What the handles of a subscription and of a watch share.

use std::fmt;
use std::time::Duration;

use crate::driver::clock;
use crate::driver::handle::Handle;
use crate::node::{ElectionId, Machine};
use crate::{Result, SubscriptionId};

pub(super) struct Reader {
    node: Handle,
    election: ElectionId,
    pub id: SubscriptionId,
}

impl Reader {
    pub fn new(node: Handle, election: ElectionId, id: SubscriptionId) -> Reader {
        Reader { node, election, id }
    }

    /// Taking is a command, since it may send the request for what follows.
    pub fn recv<T>(
        &self,
        timeout: Duration,
        take: fn(&mut Machine, ElectionId, SubscriptionId) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let take = |machine: &mut Machine| take(machine, self.election, self.id);
        if timeout.is_zero() {
            return self.node.batched_command(take);
        }
        let until = clock::now() + timeout;
        let is_readable =
            |node: &mut Machine| node.is_readable(self.election, self.id).then_some(());
        loop {
            let taken = self.node.command(take)?;
            if taken.is_some() || self.node.wait(until - clock::now(), is_readable)?.is_none() {
                return Ok(taken);
            }
        }
    }

    pub fn close(&self) {
        self.node.closing_command(|machine| machine.unsubscribe(self.election, self.id));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
