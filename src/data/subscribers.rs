//! A host's subscriptions and watches, from their opening to their end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::operation::{Operation, Outcome, unreadable};
use crate::base::event_queue::EventQueue;
use crate::channel::{ChannelSpec, Delivery, Readers, Start};
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::map::{Reads, Reply, Update, Watch};
use crate::proposal::Proposer;
use crate::{Answer, Error, MapEntry, RequestId, Result, StorageInfo, SubscriptionId, Time};

/// Who waits for an operation.
pub(super) enum WriteCaller {
    Host(RequestId),
    Upload(RequestId),
    Subscription(SubscriptionId),
}

/// Who waits for a query.
pub(super) enum ReadCaller {
    Get(RequestId),
    /// With its deadline, and the pages so far.
    List(RequestId, Time, Vec<MapEntry>),
    Storage(RequestId, Time, Vec<StorageInfo>),
    Watch(SubscriptionId),
}

/// What a member asks of the leader.
#[derive(Default)]
pub(super) struct LeaderCalls {
    pub proposer: Proposer<Operation, WriteCaller>,
    pub reads: Reads<ReadCaller>,
}

enum State {
    /// It waits for the operation with this serial number. Without a request it never gives up.
    Opening {
        serial: u64,
        spec: ChannelSpec,
        start: Start,
        request: Option<RequestId>,
    },
    Reading,
    /// With the serial number of its query, while that is unanswered.
    Watching(Box<Watch>, Option<u64>),
    /// It has ended, and its host has yet to hear why.
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Subscribers {
    states: BTreeMap<SubscriptionId, State>,
    pub readers: Readers,
}

impl Subscribers {
    pub fn len(&self) -> usize {
        self.states.len()
    }

    fn check_room(&self) -> Result<()> {
        let full = Error::Full {
            what: "the table of subscriptions and watches",
            limit: MAX_SUBSCRIPTIONS,
        };
        (self.states.len() < MAX_SUBSCRIPTIONS).then_some(()).ok_or(full)
    }

    pub fn subscribe(
        &mut self,
        calls: &mut LeaderCalls,
        (id, spec, start): (SubscriptionId, ChannelSpec, Start),
        request: Option<(RequestId, Time)>,
    ) -> Result<()> {
        self.check_room()?;
        let (request, deadline) = request.unzip();
        let (open, deadline) = (Operation::Open(spec.clone()), deadline.unwrap_or(Time::NEVER));
        let serial = calls.proposer.propose(open, WriteCaller::Subscription(id), deadline)?;
        self.states.insert(id, State::Opening { serial, spec, start, request });
        Ok(())
    }

    pub fn watch(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
        prefix: Arc<str>,
    ) -> Result<()> {
        self.check_room()?;
        self.states.insert(id, State::Watching(Box::new(Watch::new(prefix)), None));
        self.advance_one(calls, events, id);
        Ok(())
    }

    pub fn unsubscribe(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) {
        match self.states.remove(&id) {
            Some(State::Opening { serial, request, .. }) => {
                calls.proposer.cancel(serial);
                request
                    .into_iter()
                    .for_each(|it| events.requests.complete(it, Err(Error::Unsubscribed)));
            }
            Some(State::Watching(_, Some(serial))) => calls.reads.cancel(serial),
            _ => {}
        }
        self.readers.unsubscribe(id);
        events.set_readable(id, false);
    }

    /// Ends all, for an election that can serve none.
    pub fn fail_all(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        error: impl Fn() -> Error,
    ) {
        let running = self.states.iter().filter(|(_, state)| !matches!(state, State::Failed(_)));
        for id in running.map(|(&id, _)| id).collect::<Vec<_>>() {
            if let State::Opening { request: Some(request), .. } = self.states[&id] {
                events.requests.complete(request, Err(error()));
            }
            self.unsubscribe(calls, events, id);
            self.fail(events, id, error());
        }
    }

    fn fail(&mut self, events: &mut EventQueue, id: SubscriptionId, error: Error) {
        self.states.insert(id, State::Failed(error));
        events.set_readable(id, true);
    }

    /// `outcome` is `None` if the leader has not confirmed the opening.
    pub fn handle_opened(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
        outcome: Option<Outcome>,
    ) {
        let Some(State::Opening { spec, start, request, .. }) = self.states.remove(&id) else {
            return;
        };
        let opened = match outcome {
            None if request.is_none() => {
                let again = self.subscribe(calls, (id, spec, start), None);
                return again.unwrap_or_else(|error| self.fail(events, id, error));
            }
            None => Err(Error::Timeout("no leader has said where the channel ends")),
            Some(Outcome::Opened(opened)) => match start.from.filter(|&from| from > opened.end) {
                None => Ok(opened),
                Some(from) => Err(Error::invalid(format!(
                    "position {from} is past the channel's next message, which is {}: the channel may \
                     have been deleted since",
                    opened.end
                ))),
            },
            Some(other) => other.into_answer().and_then(|_| Err(unreadable())),
        };
        if let Ok(opened) = opened {
            self.states.insert(id, State::Reading);
            self.readers.subscribe(id, start, opened);
        }
        match (request, opened) {
            (Some(request), opened) => {
                events.requests.complete(request, opened.map(|it| Answer::Position(it.end)))
            }
            (None, Err(error)) => self.fail(events, id, error),
            (None, Ok(_)) => {}
        }
    }

    pub fn handle_page(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
        reply: Option<Reply>,
    ) {
        let Some(State::Watching(watch, serial)) = self.states.get_mut(&id) else { return };
        *serial = None;
        if let Some(Reply::Page(page)) = reply
            && let Some((start, opened)) = watch.handle_page(page)
        {
            self.readers.subscribe(id, start, opened);
        }
        self.advance_one(calls, events, id);
    }

    /// Tells the host of what the readers have got. Returns whether they have more to do.
    pub fn advance(&mut self, calls: &mut LeaderCalls, events: &mut EventQueue) -> bool {
        let readable = std::mem::take(&mut self.readers.readable);
        readable.iter().for_each(|&id| self.advance_one(calls, events, id));
        self.readers.has_work()
    }

    /// A watch reads on only while its host has taken all updates.
    fn advance_one(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) {
        if let Some(State::Watching(watch, serial @ None)) = self.states.get_mut(&id)
            && watch.updates.is_empty()
        {
            match self.readers.take(id) {
                Some(Ok(Delivery::Messages(messages))) => watch.handle_changes(&messages),
                Some(_) => {
                    self.readers.unsubscribe(id);
                    watch.handle_gap();
                }
                None => {}
            }
            *serial = watch
                .query()
                .map(|query| calls.reads.ask(query, ReadCaller::Watch(id), Time::NEVER));
        }
        events.set_readable(id, self.states.contains_key(&id) && self.is_readable(id));
    }

    /// Whether a take would give anything, if only an error.
    pub fn is_readable(&self, id: SubscriptionId) -> bool {
        match self.states.get(&id) {
            Some(State::Opening { .. }) => false,
            Some(State::Reading) => self.readers.is_readable(id),
            Some(State::Watching(watch, _)) => !watch.updates.is_empty(),
            Some(State::Failed(_)) | None => true,
        }
    }

    pub fn take_delivery(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) -> Result<Option<Delivery>> {
        events.set_readable(id, false);
        let taken = self.check_is_running(id).and_then(|()| self.readers.take(id).transpose());
        taken.inspect_err(|_| self.unsubscribe(calls, events, id))
    }

    pub fn take_updates(
        &mut self,
        calls: &mut LeaderCalls,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) -> Result<Option<Vec<Update>>> {
        events.set_readable(id, false);
        self.check_is_running(id)?;
        let Some(State::Watching(watch, _)) = self.states.get_mut(&id) else { return Ok(None) };
        let updates = std::mem::take(&mut watch.updates);
        self.advance_one(calls, events, id);
        Ok(Some(updates).filter(|updates| !updates.is_empty()))
    }

    fn check_is_running(&mut self, id: SubscriptionId) -> Result<()> {
        match self.states.get(&id) {
            Some(State::Failed(_)) | None => match self.states.remove(&id) {
                Some(State::Failed(error)) => Err(error),
                _ => Err(Error::Unsubscribed),
            },
            Some(_) => Ok(()),
        }
    }
}
