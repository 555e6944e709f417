//! What a host may ask of channels and maps. Each request ends once, unless the call fails.

use std::sync::Arc;

use super::machine::Data;
use super::operation::Operation;
use super::subscribers::{ReadCaller, WriteCaller};
use crate::base::event_queue::EventQueue;
use crate::base::text::check_size;
use crate::channel::{ChannelSpec, Delivery, Start};
use crate::limits::MAX_DATA;
use crate::map::{self, PutOptions, Query, Update, full_key, full_prefix};
use crate::{Error, RequestId, Result, StorageKind, SubscriptionId, Time};

/// A request and its deadline.
type Call = (RequestId, Time);

impl Data {
    fn propose(&mut self, (request, deadline): Call, operation: Operation) -> Result<()> {
        self.calls.proposer.propose(operation, WriteCaller::Host(request), deadline).map(drop)
    }

    pub fn publish(&mut self, call: Call, spec: &ChannelSpec, data: &[u8]) -> Result<()> {
        check_size("a message", data.len(), MAX_DATA)?;
        self.propose(call, Operation::Publish(spec.clone(), data.into()))
    }

    pub fn checkpoint(
        &mut self,
        (request, deadline): Call,
        spec: &ChannelSpec,
        state: (u64, Arc<[u8]>),
    ) -> Result<()> {
        self.uploads.start(request, spec, state, deadline)
    }

    pub fn delete_channel(&mut self, call: Call, spec: &ChannelSpec) -> Result<()> {
        self.propose(call, Operation::DeleteChannel(spec.clone()))
    }

    pub fn put(
        &mut self,
        call: Call,
        key: (&str, &str),
        value: &[u8],
        options: PutOptions,
    ) -> Result<()> {
        check_size("a value", value.len(), MAX_DATA)?;
        let PutOptions { if_version, is_ephemeral } = options;
        let write =
            map::Write { key: full_key(key)?, value: Some(value.into()), if_version, owner: None };
        self.propose(
            call,
            if is_ephemeral { Operation::Ephemeral(write) } else { Operation::Write(write) },
        )?;
        self.needs_session |= is_ephemeral;
        Ok(())
    }

    pub fn delete_key(
        &mut self,
        call: Call,
        key: (&str, &str),
        if_version: Option<u64>,
    ) -> Result<()> {
        let write = map::Write { key: full_key(key)?, value: None, if_version, owner: None };
        self.propose(call, Operation::Write(write))
    }

    pub fn get(&mut self, (request, deadline): Call, key: (&str, &str)) -> Result<()> {
        self.calls.reads.ask(Query::Get(full_key(key)?), ReadCaller::Get(request), deadline);
        Ok(())
    }

    pub fn list(&mut self, (request, deadline): Call, prefix: (&str, &str)) -> Result<()> {
        let query = Query::List { prefix: full_prefix(prefix)?, after: None };
        self.calls.reads.ask(query, ReadCaller::List(request, deadline, Vec::new()), deadline);
        Ok(())
    }

    pub fn storage(&mut self, (request, deadline): Call) -> Result<()> {
        let query = Query::Storage(map::start_of(StorageKind::Channel));
        self.calls.reads.ask(query, ReadCaller::Storage(request, deadline, Vec::new()), deadline);
        Ok(())
    }

    pub fn subscribe(
        &mut self,
        call: Option<Call>,
        id: SubscriptionId,
        spec: &ChannelSpec,
        start: Start,
    ) -> Result<()> {
        if start.from == Some(0) {
            return Err(Error::invalid(
                "a channel's positions start at 1, so none can be read from 0",
            ));
        }
        self.subscribers.subscribe(&mut self.calls, (id, spec.clone(), start), call)
    }

    pub fn watch(
        &mut self,
        events: &mut EventQueue,
        id: SubscriptionId,
        prefix: (&str, &str),
    ) -> Result<()> {
        self.subscribers.watch(&mut self.calls, events, id, full_prefix(prefix)?)
    }

    pub fn is_readable(&self, id: SubscriptionId) -> bool {
        self.subscribers.is_readable(id)
    }

    pub fn take_delivery(
        &mut self,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) -> Result<Option<Delivery>> {
        self.subscribers.take_delivery(&mut self.calls, events, id)
    }

    pub fn take_updates(
        &mut self,
        events: &mut EventQueue,
        id: SubscriptionId,
    ) -> Result<Option<Vec<Update>>> {
        self.subscribers.take_updates(&mut self.calls, events, id)
    }

    pub fn unsubscribe(&mut self, events: &mut EventQueue, id: SubscriptionId) {
        self.subscribers.unsubscribe(&mut self.calls, events, id);
    }
}
