//! The handle through which a host routes by key.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Node;
use crate::driver::handle::Handle;
use crate::{Answer, Id, IdRange, Moves, Owner, Ownership, Reply, RequestId, Result};

/// A member's part in key routing. It owns keys until this is dropped.
///
/// Calls to its keys arrive as [`Event::Call`](crate::Event::Call), with
/// [`Service::Router`](crate::Service::Router). Ownership is eventually consistent: for a moment
/// after a change, and throughout a partition, two members can both own a key.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Event, Node, Router, Uuid};
///
/// let config = |id| Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
/// let (server, timeout) = (Node::new(&config(1))?, Duration::from_secs(10));
/// let _share = server.router(Router::DEFAULT_POINTS)?;
/// let client = Node::new(&config(2).seeds([server.me().addr.into()]))?;
/// std::thread::spawn(move || {
///     while let Some((_, event)) = server.inbox().poll(timeout) {
///         if let Event::Call(call) = event {
///             server.reply(call.id, Ok(&call.key)).unwrap();
///         }
///     }
/// });
/// let router = client.router(0)?;
/// assert_eq!(router.owner(b"user:7", timeout)?.uuid, Uuid::from_u128(1));
/// assert_eq!(router.call(b"user:7", b"", timeout)?.data, b"user:7");
/// # Ok::<(), swimring::Error>(())
/// ```
#[must_use = "the member gives up its keys when its router is dropped"]
pub struct Router(Handle);

impl Node {
    /// Opens the node's one router. Its share of the keys is in proportion to `points`, up to
    /// [`MAX_POINTS`](crate::limits::MAX_POINTS); with 0 it owns nothing and only asks and calls.
    /// An overlay node with any points has one id.
    pub fn router(&self, points: u16) -> Result<Router> {
        self.0.command(|machine| machine.open_router(points))?;
        Ok(Router(self.0.clone()))
    }
}

impl Router {
    /// The points that Lua, and a bare `swimring agent --points`, use.
    pub const DEFAULT_POINTS: u16 = 128;

    /// The member that owns a key. It waits only in an overlay, and while a new router is hearing
    /// from the other members.
    pub fn owner(&self, key: &[u8], timeout: Duration) -> Result<Owner> {
        match self.ownership().and_then(|table| table.owner(Id::of(key)).copied()) {
            Some(owner) => Ok(owner),
            None => Ok(self.owners(key, 1, timeout)?[0]),
        }
    }

    /// The owner and the members next in line, for replicas: `count` distinct ones, or all if there
    /// are fewer. An overlay names up to [`MAX_OVERLAY_OWNERS`](crate::limits::MAX_OVERLAY_OWNERS).
    pub fn owners(&self, key: &[u8], count: usize, timeout: Duration) -> Result<Vec<Owner>> {
        match self.find_owners(key, count, timeout)? {
            Answer::Owners { owners, .. } => Ok(owners),
            _ => unreachable!("a search is answered with owners"),
        }
    }

    pub(crate) fn find_owners(
        &self,
        key: &[u8],
        count: usize,
        timeout: Duration,
    ) -> Result<Answer> {
        self.0.request(|machine| machine.start_owners(key, count, timeout))
    }

    /// Starts a [`Router::owners`] and returns at once. [`Node::wait`] gives [`Answer::Owners`].
    pub fn start_owners(&self, key: &[u8], count: usize, timeout: Duration) -> Result<RequestId> {
        self.0.command(|machine| machine.start_owners(key, count, timeout))
    }

    /// The present table, which answers without a lock. There is none in an overlay, or before the
    /// first [`Event::OwnersChanged`](crate::Event::OwnersChanged); each such event brings a new one.
    pub fn ownership(&self) -> Option<Arc<Ownership>> {
        self.0.note_use().peek().machine.ownership()
    }

    /// The ids that this member owns, in order.
    pub fn ranges(&self) -> Vec<IdRange> {
        self.0.note_use().peek().machine.owned_ranges().to_vec()
    }

    /// What this member has gained and lost since the last call, or since the router was opened.
    pub fn take_moves(&self) -> Moves {
        self.0.peek().machine.take_moves()
    }

    /// Runs the handler of a key's owner, at most once. The error says whether it may have run.
    pub fn call(&self, key: &[u8], data: &[u8], timeout: Duration) -> Result<Reply> {
        let answer = self.0.request(|machine| machine.start_routed_call(key, data, timeout))?;
        Ok(answer.into_reply().expect("a call is answered with a reply"))
    }

    /// Starts a [`Router::call`] and returns at once, as [`Node::start_call`] does.
    pub fn start_call(&self, key: &[u8], data: &[u8], timeout: Duration) -> Result<RequestId> {
        self.0.batched_command(|machine| machine.start_routed_call(key, data, timeout))
    }

    /// Hands this member's keys to the others, as dropping the router does.
    pub fn close(self) {}
}

impl Drop for Router {
    fn drop(&mut self) {
        // A node that has stopped owns nothing already.
        self.0.closing_command(|machine| machine.close_router());
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Router({:?})", self.0.id)
    }
}
