//! Calls between members, and the waits that all requests share.

use std::time::Duration;

use uuid::Uuid;

use super::Node;
use crate::{Answer, CallId, RequestId, Result};

impl Node {
    /// Runs a member's handler on `data`, at most once, and returns its reply. Each holds up to
    /// [`MAX_DATA`](crate::limits::MAX_DATA) bytes. The error says whether the call may have run.
    ///
    /// ```
    /// use std::time::Duration;
    /// use swimring::{Config, Event, Node, Uuid};
    ///
    /// let config = |id| Config::new().uuid(Uuid::from_u128(id)).uri("127.0.0.1:0".parse().unwrap());
    /// let (server, timeout) = (Node::new(&config(1))?, Duration::from_secs(10));
    /// server.accept_calls(true)?;
    /// let client = Node::new(&config(2).seeds([server.me().addr.into()]))?;
    /// std::thread::spawn(move || {
    ///     while let Some((_, event)) = server.inbox().poll(timeout) {
    ///         if let Event::Call(call) = event {
    ///             server.reply(call.id, Ok(&call.data.to_ascii_uppercase())).unwrap();
    ///         }
    ///     }
    /// });
    /// client.wait_joined(timeout)?;
    /// assert_eq!(client.call(Uuid::from_u128(1), b"hello", timeout)?, b"HELLO");
    /// # Ok::<(), swimring::Error>(())
    /// ```
    pub fn call(&self, uuid: Uuid, data: &[u8], timeout: Duration) -> Result<Vec<u8>> {
        let answer = self.0.request(|machine| machine.start_call(uuid, data, timeout))?;
        Ok(answer.into_reply().expect("a call is answered with a reply").data)
    }

    /// Starts a [`Node::call`] and returns at once. [`Event::Completed`](crate::Event::Completed)
    /// follows within `timeout`, and [`Node::wait`] gives an [`Answer::Reply`].
    pub fn start_call(&self, uuid: Uuid, data: &[u8], timeout: Duration) -> Result<RequestId> {
        self.0.batched_command(|machine| machine.start_call(uuid, data, timeout))
    }

    /// Takes the result of a request, waiting for it if need be. Every request must be taken once.
    /// No event announces a request from the moment that it is waited for.
    pub fn wait(&self, request: RequestId) -> Result<Answer> {
        self.0.result_of(request)
    }

    /// Says whether the host answers [`Event::Call`](crate::Event::Call). Until it does, callers get
    /// [`Error::NoHandler`](crate::Error::NoHandler).
    pub fn accept_calls(&self, accepts: bool) -> Result<()> {
        self.0.command(|machine| {
            machine.accept_calls(accepts);
            Ok(())
        })
    }

    /// Answers a call, from any thread, with a reply or with the text of an error. It does nothing
    /// if the call is answered or has timed out. If the reply is refused here, the caller is told.
    pub fn reply(&self, call: CallId, reply: Result<&[u8], &str>) -> Result<()> {
        self.0.batched_command(|machine| machine.reply(call, reply))
    }

    /// Turns a call down without running it. Its caller gets
    /// [`Error::NoHandler`](crate::Error::NoHandler).
    pub fn decline(&self, call: CallId) -> Result<()> {
        self.0.command(|machine| {
            machine.decline(call);
            Ok(())
        })
    }
}
