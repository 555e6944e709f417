//! What a program does with channels and maps, as blocking calls in a simulated cluster.

use std::time::Duration;

use crate::log::Sizes;
use crate::node::Machine;
use crate::sim::{Cluster, ELECTION, LEASE};
use crate::{
    Answer, ChannelSpec, Delivery, MapEntry, PutOptions, RequestId, Result, SubscriptionId, Update,
};

pub(super) const TIMEOUT: Duration = LEASE.saturating_mul(10);
pub(super) const MAP: &str = "settings";

pub(super) fn spec(keep: Option<usize>) -> ChannelSpec {
    ChannelSpec::new("orders", keep).unwrap()
}

/// A group that has a leader, which is node 0.
pub(super) fn group(members: usize, voters: usize, sizes: Sizes) -> Cluster {
    let mut cluster =
        Cluster::group_with(1, members, voters, |_, options| options.log_sizes = sizes);
    assert_eq!(cluster.elect(), 0);
    cluster.run_for(LEASE);
    cluster
}

/// A delivery, in a form that tests compare.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Read {
    Message(u64, Vec<u8>),
    Checkpoint(u64, Vec<u8>),
    Gap(u64, u64),
}

impl Cluster {
    pub(super) fn wait(&mut self, id: usize, request: RequestId) -> Result<Answer> {
        self.step_until(TIMEOUT * 10, |it| !it.node(id).io.events.requests.is_running(request));
        self.node_mut(id).unwrap().take_result(request).unwrap()
    }

    pub(super) fn call(
        &mut self,
        id: usize,
        start: impl FnOnce(&mut Machine) -> Result<RequestId>,
    ) -> Result<Answer> {
        let request = self.with(id, start)?;
        self.wait(id, request)
    }

    pub(super) fn publish(&mut self, id: usize, spec: &ChannelSpec, data: &[u8]) -> Result<u64> {
        Ok(self.call(id, |node| node.publish(ELECTION, spec, data, TIMEOUT))?.number().unwrap())
    }

    /// Starts them all at once.
    pub(super) fn publish_many(
        &mut self,
        id: usize,
        spec: &ChannelSpec,
        count: usize,
        size: usize,
    ) {
        let data = vec![7; size];
        let start = |node: &mut Machine| -> Vec<_> {
            (0..count).map(|_| node.publish(ELECTION, spec, &data, TIMEOUT * 5).unwrap()).collect()
        };
        for request in self.with(id, start) {
            self.wait(id, request).unwrap();
        }
        self.take_events(id);
    }

    pub(super) fn checkpoint(&mut self, id: usize, position: u64, state: &[u8]) -> Result<Answer> {
        self.call(id, |node| {
            node.checkpoint(ELECTION, &spec(None), position, state.into(), TIMEOUT)
        })
    }

    pub(super) fn subscribe_from(
        &mut self,
        id: usize,
        position: u64,
        takes_checkpoints: bool,
    ) -> SubscriptionId {
        self.with(id, |node| {
            node.subscribe_from(ELECTION, &spec(None), position, takes_checkpoints)
        })
        .unwrap()
    }

    pub(super) fn recv(&mut self, id: usize, subscription: SubscriptionId) -> Result<Delivery> {
        self.step_until(TIMEOUT, |it| it.node(id).is_readable(ELECTION, subscription));
        self.with(id, |node| node.take_delivery(ELECTION, subscription)).map(Option::unwrap)
    }

    /// Reads up to and including a position.
    pub(super) fn read_to(
        &mut self,
        id: usize,
        subscription: SubscriptionId,
        last: u64,
    ) -> Vec<Read> {
        let mut read = Vec::new();
        while !matches!(read.last(), Some(Read::Message(at, _) | Read::Checkpoint(at, _)) if *at >= last)
        {
            match self.recv(id, subscription).unwrap() {
                Delivery::Messages(messages) => {
                    read.extend(
                        messages.iter().map(|it| Read::Message(it.position, it.data.into())),
                    );
                }
                Delivery::Checkpoint { position, state } => {
                    read.push(Read::Checkpoint(position, state))
                }
                Delivery::Gap { first_lost, next } => read.push(Read::Gap(first_lost, next)),
            }
        }
        read
    }

    pub(super) fn put_with(
        &mut self,
        id: usize,
        key: &str,
        value: &[u8],
        options: PutOptions,
    ) -> Result<u64> {
        Ok(self
            .call(id, |node| node.put(ELECTION, (MAP, key), value, options, TIMEOUT))?
            .number()
            .unwrap())
    }

    pub(super) fn put(&mut self, id: usize, key: &str, value: &[u8]) -> u64 {
        self.put_with(id, key, value, PutOptions::new()).unwrap()
    }

    pub(super) fn delete(
        &mut self,
        id: usize,
        key: &str,
        if_version: Option<u64>,
    ) -> Result<Answer> {
        self.call(id, |node| node.delete_key(ELECTION, (MAP, key), if_version, TIMEOUT))
    }

    pub(super) fn get(&mut self, id: usize, key: &str) -> Option<MapEntry> {
        match self.call(id, |node| node.get(ELECTION, (MAP, key), TIMEOUT)) {
            Ok(Answer::Entry(entry)) => entry,
            other => panic!("{other:?}"),
        }
    }

    pub(super) fn list(&mut self, id: usize, prefix: &str) -> Vec<MapEntry> {
        match self.call(id, |node| node.list(ELECTION, (MAP, prefix), TIMEOUT)) {
            Ok(Answer::Entries(entries)) => entries,
            other => panic!("{other:?}"),
        }
    }

    /// All that a watch reports until it has been quiet for a lease.
    pub(super) fn updates(&mut self, id: usize, watch: SubscriptionId) -> Vec<Update> {
        let next = || {
            self.run_for(LEASE);
            self.with(id, |node| node.take_updates(ELECTION, watch)).unwrap()
        };
        std::iter::from_fn(next).flatten().collect()
    }

    pub(super) fn stored_bytes(&self, id: usize) -> usize {
        self.election(id).log().unwrap().state().bytes()
    }
}
