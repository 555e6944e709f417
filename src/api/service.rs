//! Calls by name, so that the modules of a program can share a node.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use uuid::Uuid;

use super::Node;
use crate::calls::check_service_name;
use crate::driver::handle::Handle;
use crate::{RequestId, Result};

/// One module's use of a service: it calls that service on any member, and may serve it on this one.
///
/// Its calls arrive as [`Event::Call`](crate::Event::Call), with
/// [`Service::Named`](crate::Service::Named) and the name, and [`Node::reply`] answers them.
///
/// ```
/// use std::time::Duration;
/// use swimring::{Config, Error, Event, Node, Uuid};
///
/// let config = |id| Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
/// let (server, timeout) = (Node::new(&config(1))?, Duration::from_secs(10));
/// let cache = server.service("cache")?;
/// cache.accept_calls(true)?;
/// let client = Node::new(&config(2).seeds([server.me().addr.into()]))?;
/// std::thread::spawn(move || {
///     while let Some((_, event)) = server.inbox().poll(timeout) {
///         if let Event::Call(call) = event && call.service_name == "cache" {
///             server.reply(call.id, Ok(b"a miss")).unwrap();
///         }
///     }
/// });
/// client.wait_joined(timeout)?;
/// let call = |name| client.service(name)?.call(Uuid::from_u128(1), b"user:7", timeout);
/// assert_eq!(call("cache")?, b"a miss");
/// assert!(matches!(call("billing"), Err(Error::NoService { .. })));
/// # Ok::<(), swimring::Error>(())
/// ```
#[must_use = "the member stops serving the name when this is dropped"]
pub struct NamedService {
    node: Handle,
    name: String,
    /// Whether this is the handle that serves the name. It changes only under the node's lock.
    is_accepting: AtomicBool,
}

impl Node {
    /// Opens a service. A name is 1 to [`MAX_SERVICE_NAME`](crate::limits::MAX_SERVICE_NAME) bytes
    /// with no control characters. Any number of handles may have one name.
    pub fn service(&self, name: &str) -> Result<NamedService> {
        check_service_name(name)?;
        Ok(NamedService { node: self.0.clone(), name: name.into(), is_accepting: false.into() })
    }
}

impl NamedService {
    /// The name that it was opened with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Says whether the host answers this service's calls. Until it does, callers get
    /// [`Error::NoService`](crate::Error::NoService). It fails while another handle accepts the calls
    /// of this name, and `false` never stops another handle.
    pub fn accept_calls(&self, accepts: bool) -> Result<()> {
        self.node.command(|machine| {
            if accepts != self.is_accepting.load(Ordering::Relaxed) {
                match accepts {
                    true => machine.add_service(&self.name)?,
                    false => machine.remove_service(&self.name),
                }
                self.is_accepting.store(accepts, Ordering::Relaxed);
            }
            Ok(())
        })
    }

    /// Like [`Node::call`], for the member's handler of this service.
    pub fn call(&self, uuid: Uuid, data: &[u8], timeout: Duration) -> Result<Vec<u8>> {
        let answer = self
            .node
            .request(|machine| machine.start_service_call(uuid, &self.name, data, timeout))?;
        Ok(answer.into_reply().expect("a call is answered with a reply").data)
    }

    /// Starts a [`NamedService::call`] and returns at once, as [`Node::start_call`] does.
    pub fn start_call(&self, uuid: Uuid, data: &[u8], timeout: Duration) -> Result<RequestId> {
        self.node
            .batched_command(|machine| machine.start_service_call(uuid, &self.name, data, timeout))
    }

    /// Stops accepting calls, as dropping the handle does. Calls under way, in or out, go on.
    pub fn close(self) {}
}

impl Drop for NamedService {
    fn drop(&mut self) {
        if *self.is_accepting.get_mut() {
            self.node.closing_command(|machine| machine.remove_service(&self.name));
        }
    }
}

impl fmt::Debug for NamedService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NamedService({:?}, {:?})", self.node.id, self.name)
    }
}
