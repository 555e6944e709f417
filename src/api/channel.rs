//! The handles through which a host publishes to a channel and reads it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Election;
use super::reader::Reader;
use crate::data::unreadable;
use crate::driver::handle::Handle;
use crate::node::{ElectionId, Machine};
use crate::{Answer, ChannelSpec, Delivery, RequestId, Result, SubscriptionId};

/// A named stream of messages that every subscriber reads in the same order. Any thread may use it.
///
/// A write that fails with [`Error::Unconfirmed`](crate::Error::Unconfirmed) may have been applied,
/// or may still be, and so may one whose wait was interrupted. After any other error it was not.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Delivery, ElectionOptions, Node, Uuid, Voters};
///
/// let (id, timeout) = (Uuid::from_u128(1), Duration::from_secs(20));
/// let node = Node::new(&Config::new().uuid(id).uri("127.0.0.1:0".parse().unwrap()))?;
/// let state_dir = tempfile::tempdir().unwrap();
/// let mut options = ElectionOptions::new(Voters::List(vec![id]));
/// options.state_dir = Some(state_dir.path().into());
/// let election = node.election(&options)?;
///
/// let deploys = election.channel("deploys", None)?;
/// let subscription = deploys.subscribe(timeout)?;
/// assert_eq!(deploys.publish(b"v42", timeout)?, 1);
/// let Some(Delivery::Messages(messages)) = subscription.recv(timeout)? else { panic!() };
/// for message in messages.iter() {
///     assert_eq!((message.position, message.sender, message.data), (1, id, &b"v42"[..]));
/// }
/// # Ok::<(), swimring::Error>(())
/// ```
#[derive(Clone)]
pub struct Channel {
    node: Handle,
    election: ElectionId,
    spec: ChannelSpec,
}

/// A place in a channel. Any thread may use it. Dropping it closes it.
///
/// It holds one [`Delivery`] at a time and reads on only when that is taken, so a host that stays
/// away costs no memory. [`Event::Readable`](crate::Event::Readable) says when there is one.
#[derive(Debug)]
pub struct Subscription(Reader);

impl Election {
    /// Names a channel, and sends nothing. The channel exists from its first use until it is deleted.
    ///
    /// Each publish through this handle sets how many bytes of messages the voters `keep`. With
    /// `None` that stays as it is, which for a new channel is
    /// [`DEFAULT_KEEP`](crate::limits::DEFAULT_KEEP).
    pub fn channel(&self, name: &str, keep: Option<usize>) -> Result<Channel> {
        let spec = ChannelSpec::new(name, keep)?;
        self.node.command(|machine| machine.check_has_storage(self.id))?;
        Ok(Channel { node: self.node.clone(), election: self.id, spec })
    }
}

impl Channel {
    /// The name that it was opened with.
    pub fn name(&self) -> &str {
        self.spec.name()
    }

    /// Appends a message, and returns its position once a majority of the voters has synced it.
    pub fn publish(&self, data: &[u8], timeout: Duration) -> Result<u64> {
        let start =
            |machine: &mut Machine| machine.publish(self.election, &self.spec, data, timeout);
        self.node.request(start)?.number().ok_or_else(unreadable)
    }

    /// [`Channel::publish`] without the wait. It yields an [`Answer::Position`]. A member's messages
    /// are appended in the order of these calls.
    pub fn start_publish(&self, data: &[u8], timeout: Duration) -> Result<RequestId> {
        self.node
            .batched_command(|machine| machine.publish(self.election, &self.spec, data, timeout))
    }

    /// Subscribes to what comes next. It waits for the leader, so that every message that is
    /// published after it returns is delivered.
    pub fn subscribe(&self, timeout: Duration) -> Result<Subscription> {
        self.subscribe_with(false, timeout)
    }

    /// Like [`Channel::subscribe`]. With `takes_checkpoints`, a subscriber that falls too far behind
    /// gets the checkpoint in place of a gap.
    pub fn subscribe_with(
        &self,
        takes_checkpoints: bool,
        timeout: Duration,
    ) -> Result<Subscription> {
        let mut opened = None;
        let answer = self.node.request(|machine| {
            let started =
                machine.subscribe(self.election, &self.spec, takes_checkpoints, timeout)?;
            Ok(opened.insert(started).1)
        });
        let subscription = opened.map(|(id, _)| self.subscription(id));
        answer.map(|_: Answer| subscription.expect("the request was started"))
    }

    /// [`Channel::subscribe_with`] without the wait. The request yields the [`Answer::Position`] of
    /// the first message to come. If it fails, the subscription ends too.
    pub fn start_subscribe(
        &self,
        takes_checkpoints: bool,
        timeout: Duration,
    ) -> Result<(Subscription, RequestId)> {
        let (id, request) = self.node.command(|machine| {
            machine.subscribe(self.election, &self.spec, takes_checkpoints, timeout)
        })?;
        Ok((self.subscription(id), request))
    }

    /// Subscribes from a position, which is 1 for all. It does not wait, and goes on trying for as
    /// long as there is no leader. With `takes_checkpoints` it starts with the checkpoint, if that
    /// covers `position`.
    pub fn subscribe_from(&self, position: u64, takes_checkpoints: bool) -> Result<Subscription> {
        let id = self.node.command(|machine| {
            machine.subscribe_from(self.election, &self.spec, position, takes_checkpoints)
        })?;
        Ok(self.subscription(id))
    }

    fn subscription(&self, id: SubscriptionId) -> Subscription {
        Subscription(Reader::new(self.node.clone(), self.election, id))
    }

    /// Saves the state that the messages up to `position` have built. It succeeds, and changes
    /// nothing, if the channel has a checkpoint at that position or a later one.
    pub fn checkpoint(&self, position: u64, state: &[u8], timeout: Duration) -> Result<()> {
        self.node.request(self.checkpoint_command(position, state, timeout)).map(drop)
    }

    /// [`Channel::checkpoint`] without the wait.
    pub fn start_checkpoint(
        &self,
        position: u64,
        state: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        self.node.command(self.checkpoint_command(position, state, timeout))
    }

    /// The state is copied before the node is locked.
    fn checkpoint_command(
        &self,
        position: u64,
        state: &[u8],
        timeout: Duration,
    ) -> impl FnOnce(&mut Machine) -> Result<RequestId> {
        let state = Arc::from(state);
        move |machine| machine.checkpoint(self.election, &self.spec, position, state, timeout)
    }

    /// Deletes the messages and the checkpoint, so that positions start at 1 again. Its subscriptions
    /// end with [`Error::ChannelDeleted`](crate::Error::ChannelDeleted). A channel that does not exist
    /// is no error.
    pub fn delete(&self, timeout: Duration) -> Result<()> {
        self.node.request(|node| node.delete_channel(self.election, &self.spec, timeout)).map(drop)
    }

    /// [`Channel::delete`] without the wait.
    pub fn start_delete(&self, timeout: Duration) -> Result<RequestId> {
        self.node.command(|machine| machine.delete_channel(self.election, &self.spec, timeout))
    }
}

impl Subscription {
    /// What [`Event::Readable`](crate::Event::Readable) names.
    pub fn id(&self) -> SubscriptionId {
        self.0.id
    }

    /// Takes what comes next, waiting up to `timeout` for it. With a timeout of zero it never blocks.
    /// If more is ready, another event follows. An error ends the subscription.
    pub fn recv(&self, timeout: Duration) -> Result<Option<Delivery>> {
        self.0.recv(timeout, Machine::take_delivery)
    }

    /// Ends it, and any wait for it on another thread.
    pub fn close(&self) {
        self.0.close();
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.spec).finish()
    }
}
