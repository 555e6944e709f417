//! A machine's commands about channels and maps. [`crate::Channel`] and [`crate::Map`] document what
//! they mean. A key or a prefix comes with its map's name.

use std::sync::Arc;
use std::time::Duration;

use super::{ElectionId, Machine};
use crate::channel::Start;
use crate::data::Data;
use crate::{
    ChannelSpec, Delivery, Error, PutOptions, RequestId, Result, SubscriptionId, Time, Update,
};

impl Machine {
    /// Fails for an election that has no voters to store anything.
    pub fn check_has_storage(&self, election: ElectionId) -> Result<()> {
        (!self.groups.get(election)?.election.is_voteless())
            .then_some(())
            .ok_or_else(Error::no_storage)
    }

    fn start_data_request(
        &mut self,
        election: ElectionId,
        timeout: Duration,
        start: impl FnOnce(&mut Data, (RequestId, Time)) -> Result<()>,
    ) -> Result<RequestId> {
        let (group, requests) = (self.groups.get_mut(election)?, &mut self.io.events.requests);
        let id = requests.begin()?;
        start(&mut group.data, (id, self.io.now + timeout)).inspect_err(|_| requests.forget(id))?;
        Ok(id)
    }

    fn start_write(
        &mut self,
        election: ElectionId,
        timeout: Duration,
        start: impl FnOnce(&mut Data, (RequestId, Time)) -> Result<()>,
    ) -> Result<RequestId> {
        let id = self.start_data_request(election, timeout, start)?;
        self.io.events.requests.mark_write(id);
        Ok(id)
    }

    /// Appends a message to a channel. It yields its position.
    pub fn publish(
        &mut self,
        election: ElectionId,
        channel: &ChannelSpec,
        message: &[u8],
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_write(election, timeout, |data, call| data.publish(call, channel, message))
    }

    /// Saves a channel's checkpoint.
    pub fn checkpoint(
        &mut self,
        election: ElectionId,
        channel: &ChannelSpec,
        position: u64,
        state: Arc<[u8]>,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_write(election, timeout, |data, call| {
            data.checkpoint(call, channel, (position, state))
        })
    }

    /// Deletes a channel.
    pub fn delete_channel(
        &mut self,
        election: ElectionId,
        channel: &ChannelSpec,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_write(election, timeout, |data, call| data.delete_channel(call, channel))
    }

    /// Subscribes to what comes next. The request yields its position.
    pub fn subscribe(
        &mut self,
        election: ElectionId,
        channel: &ChannelSpec,
        takes_checkpoints: bool,
        timeout: Duration,
    ) -> Result<(SubscriptionId, RequestId)> {
        let (id, start) =
            (self.groups.new_subscription_id(), Start { from: None, takes_checkpoints });
        let request = self.start_data_request(election, timeout, |data, call| {
            data.subscribe(Some(call), id, channel, start)
        })?;
        Ok((id, request))
    }

    /// Subscribes from a position.
    pub fn subscribe_from(
        &mut self,
        election: ElectionId,
        channel: &ChannelSpec,
        position: u64,
        takes_checkpoints: bool,
    ) -> Result<SubscriptionId> {
        let (id, start) =
            (self.groups.new_subscription_id(), Start { from: Some(position), takes_checkpoints });
        self.groups.get_mut(election)?.data.subscribe(None, id, channel, start).and(Ok(id))
    }

    /// Sets a key. It yields the version.
    pub fn put(
        &mut self,
        election: ElectionId,
        key: (&str, &str),
        value: &[u8],
        options: PutOptions,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_write(election, timeout, |data, call| data.put(call, key, value, options))
    }

    /// Deletes a key. It yields whether there was one.
    pub fn delete_key(
        &mut self,
        election: ElectionId,
        key: (&str, &str),
        if_version: Option<u64>,
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_write(election, timeout, |data, call| data.delete_key(call, key, if_version))
    }

    /// Reads a key.
    pub fn get(
        &mut self,
        election: ElectionId,
        key: (&str, &str),
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_data_request(election, timeout, |data, call| data.get(call, key))
    }

    /// Reads the keys that have a prefix.
    pub fn list(
        &mut self,
        election: ElectionId,
        prefix: (&str, &str),
        timeout: Duration,
    ) -> Result<RequestId> {
        self.start_data_request(election, timeout, |data, call| data.list(call, prefix))
    }

    /// Lists the channels and the maps.
    pub fn storage(&mut self, election: ElectionId, timeout: Duration) -> Result<RequestId> {
        self.start_data_request(election, timeout, Data::storage)
    }

    /// Watches the keys that have a prefix.
    pub fn watch(&mut self, election: ElectionId, prefix: (&str, &str)) -> Result<SubscriptionId> {
        let id = self.groups.new_subscription_id();
        self.groups.get_mut(election)?.data.watch(&mut self.io.events, id, prefix).and(Ok(id))
    }

    /// Whether a subscription or a watch has something to take, if only an error.
    pub fn is_readable(&self, election: ElectionId, id: SubscriptionId) -> bool {
        self.groups.get(election).map_or(true, |group| group.data.is_readable(id))
    }

    /// Takes what a subscription has. An error ends it.
    pub fn take_delivery(
        &mut self,
        election: ElectionId,
        id: SubscriptionId,
    ) -> Result<Option<Delivery>> {
        self.groups.get_mut(election)?.data.take_delivery(&mut self.io.events, id)
    }

    /// Takes what a watch has. An error ends it.
    pub fn take_updates(
        &mut self,
        election: ElectionId,
        id: SubscriptionId,
    ) -> Result<Option<Vec<Update>>> {
        self.groups.get_mut(election)?.data.take_updates(&mut self.io.events, id)
    }

    /// Ends a subscription or a watch.
    pub fn unsubscribe(&mut self, election: ElectionId, id: SubscriptionId) {
        match self.groups.get_mut(election) {
            Ok(group) => group.data.unsubscribe(&mut self.io.events, id),
            Err(_) => self.io.events.set_readable(id, false),
        }
    }
}
