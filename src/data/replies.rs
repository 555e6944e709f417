//! Turns the leader's replies into the host's answers, and asks for the next page of a long one.

use super::machine::Data;
use super::subscribers::ReadCaller;
use crate::base::event_queue::EventQueue;
use crate::limits::MAX_STORED_BYTES;
use crate::map::{self, Query, Reply};
use crate::{Answer, Error};

/// More than a group can store, so that no leader can make a list endless.
const MAX_LISTED: usize = MAX_STORED_BYTES / 64;

impl Data {
    /// `unanswered` makes the error of a query that has no reply.
    pub(super) fn dispatch_replies(
        &mut self,
        events: &mut EventQueue,
        unanswered: impl Fn() -> Error,
    ) {
        let too_long = || Err(Error::Full { what: "the list", limit: MAX_LISTED });
        while let Some((caller, query, reply)) = self.calls.reads.ended.pop_front() {
            let reads = &mut self.calls.reads;
            let (request, answer) = match (caller, query, reply) {
                (ReadCaller::Watch(id), _, reply) => {
                    self.subscribers.handle_page(&mut self.calls, events, id, reply);
                    continue;
                }
                (ReadCaller::Get(request), Query::Get(key), Some(Reply::Value(value))) => {
                    (request, Ok(Answer::Entry(value.map(|stored| map::entry(&key, &stored)))))
                }
                (
                    ReadCaller::List(request, deadline, mut listed),
                    Query::List { prefix, .. },
                    Some(Reply::Page(page)),
                ) => {
                    listed.extend(page.items.iter().map(|(key, stored)| map::entry(key, stored)));
                    match page.items.last().filter(|_| !page.is_last) {
                        None => (request, Ok(Answer::Entries(listed))),
                        Some(_) if listed.len() > MAX_LISTED => (request, too_long()),
                        Some((last, _)) => {
                            let next = Query::List { prefix, after: Some(last.clone()) };
                            reads.ask(next, ReadCaller::List(request, deadline, listed), deadline);
                            continue;
                        }
                    }
                }
                (
                    ReadCaller::Storage(request, deadline, mut listed),
                    _,
                    Some(Reply::Storage(page)),
                ) => {
                    page.shares.into_iter().for_each(|share| map::add_share(&mut listed, share));
                    match page.next {
                        None => (request, Ok(Answer::Storage(listed))),
                        Some(_) if listed.len() > MAX_LISTED => (request, too_long()),
                        Some(next) => {
                            let caller = ReadCaller::Storage(request, deadline, listed);
                            reads.ask(Query::Storage(next), caller, deadline);
                            continue;
                        }
                    }
                }
                (
                    ReadCaller::Get(request)
                    | ReadCaller::List(request, ..)
                    | ReadCaller::Storage(request, ..),
                    ..,
                ) => (request, Err(unanswered())),
            };
            events.requests.complete(request, answer);
        }
    }
}
