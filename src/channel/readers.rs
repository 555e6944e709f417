//! All that reads a group's channels through one member: its subscriptions, feeds and children.

use std::collections::{BTreeMap, BTreeSet};

use super::children::{Children, Source, reply};
use super::delivery::Delivery;
use super::feed::Feed;
use super::fetch::{Context, Fetch, FetchId, Fetched, Outbox};
use super::page;
use super::record::ChannelId;
use super::subscription::{Start, Subscription};
use super::writer::Opened;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::election::Election;
use crate::log::Table;
use crate::transport::Io;
use crate::{Result, SubscriptionId, Time};

/// Subscriptions go first, since they start the feeds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Subscription(SubscriptionId),
    /// Runs the channel's feed and serves its children.
    Channel(ChannelId),
}

/// A channel that has subscriptions on this member.
#[derive(Default)]
struct Subscribed {
    subscriptions: BTreeSet<SubscriptionId>,
    feed: Option<Feed>,
}

#[derive(Default)]
pub(crate) struct Readers {
    subscriptions: BTreeMap<SubscriptionId, Subscription>,
    channels: BTreeMap<ChannelId, Subscribed>,
    children: Children,
    dirty: BTreeSet<Task>,
    timers: DeadlineMap<Task>,
    /// What the last call saw: the commit index, the leader's term, and until when the log is up to date.
    commit_index: u64,
    term: Option<u64>,
    up_to_date_until: Option<Time>,
    pub outbox: Outbox,
    /// The subscriptions that have got a delivery, until the owner takes them.
    pub readable: Vec<SubscriptionId>,
}

impl Readers {
    /// How many feeds this member serves.
    pub fn children(&self) -> usize {
        self.children.len()
    }

    pub fn subscribe(&mut self, id: SubscriptionId, start: Start, opened: Opened) {
        self.subscriptions.insert(id, Subscription::new(start, opened));
        self.channels.entry(opened.channel).or_default().subscriptions.insert(id);
        self.dirty.insert(Task::Subscription(id));
    }

    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        let Some(Subscription { query, .. }) = self.subscriptions.remove(&id) else { return };
        let subscribed = self.channels.get_mut(&query.channel).expect("it had this subscription");
        subscribed.subscriptions.remove(&id);
        if subscribed.subscriptions.is_empty() {
            self.channels.remove(&query.channel);
        }
        self.dirty.extend([Task::Subscription(id), Task::Channel(query.channel)]);
    }

    pub fn has_work(&self) -> bool {
        !self.dirty.is_empty()
    }

    pub fn is_readable(&self, id: SubscriptionId) -> bool {
        self.subscriptions.get(&id).is_some_and(|it| it.ready.is_some())
    }

    pub fn take(&mut self, id: SubscriptionId) -> Option<Result<Delivery>> {
        let delivery = self.subscriptions.get_mut(&id)?.ready.take()?;
        self.dirty.insert(Task::Subscription(id));
        Some(delivery)
    }

    pub fn handle_fetch(&mut self, io: &mut Io, election: &Election, from: Peer, fetch: Fetch) {
        let now = io.now;
        let cx = &mut Context { io, election, outbox: &mut self.outbox };
        if fetch.id.subscription.is_none() {
            let feed = self.channels.get(&fetch.query.channel).and_then(|it| it.feed.as_ref());
            return self.children.admit(cx, from, fetch, Source::of(now, election, feed));
        }
        // What is committed can be served even while there is no leader.
        let size = election.options().log_sizes.page();
        let Some(page) = page::read(election, now, fetch.query, size) else {
            return reply(cx, from, fetch, Fetched::Unavailable);
        };
        if fetch.is_repeat {
            reply(cx, from, fetch, Fetched::Waiting { depth: 0 });
        }
        reply(cx, from, fetch, Fetched::Page { page, depth: 0 });
    }

    pub fn handle_fetched(
        &mut self,
        io: &mut Io,
        election: &Election,
        from: Peer,
        id: FetchId,
        fetched: Fetched,
    ) {
        let cx = &Context { io, election, outbox: &mut self.outbox };
        let Some(subscribed) = self.channels.get_mut(&id.channel) else { return };
        if let Some(subscription) = id.subscription.map(SubscriptionId) {
            if let Some(reader) = self.subscriptions.get_mut(&subscription) {
                reader.handle(cx, from, id.nonce, fetched);
                self.readable.extend(reader.ready.is_some().then_some(subscription));
                self.dirty.insert(Task::Subscription(subscription));
            }
        } else if let Some(feed) = &mut subscribed.feed {
            feed.handle(cx, from, id.nonce, fetched);
            self.wake(id.channel);
        }
    }

    fn wake(&mut self, channel: ChannelId) {
        let subscriptions =
            self.channels.get(&channel).into_iter().flat_map(|it| &it.subscriptions);
        self.dirty.extend(subscriptions.map(|&id| Task::Subscription(id)));
        self.dirty.insert(Task::Channel(channel));
    }

    fn wake_all(&mut self) {
        self.dirty.extend(self.subscriptions.keys().map(|&id| Task::Subscription(id)));
        let channels = self.channels.keys().copied().chain(self.children.channels());
        self.dirty.extend(channels.map(Task::Channel));
    }

    /// Wakes the readers that the election's news concerns.
    fn follow(&mut self, now: Time, election: &Election) {
        let after = std::mem::replace(&mut self.commit_index, election.commit_index());
        let up_to_date_until = Some(election.up_to_date_until()).filter(|&until| now < until);
        let was_up_to_date =
            std::mem::replace(&mut self.up_to_date_until, up_to_date_until).is_some();
        let term = election.leader().map(|leader| leader.term);
        if std::mem::replace(&mut self.term, term) != term
            || was_up_to_date != up_to_date_until.is_some()
        {
            let feeds = self.channels.values_mut().filter_map(|it| it.feed.as_mut());
            feeds.for_each(|feed| feed.fetcher.retry_now());
            self.wake_all();
        } else if after != self.commit_index && self.subscriptions.len() + self.children.len() > 0 {
            let Some(log) = election.log() else { return };
            let parse = |name| ChannelId::parse(name, log.state().recoveries());
            match log.written_after(after, Table::Channels) {
                Some(names) => names.filter_map(parse).for_each(|id| self.wake(id)),
                None => self.wake_all(),
            }
        }
    }

    pub fn advance(&mut self, io: &mut Io, election: &Election) {
        self.follow(io.now, election);
        self.children.expire(io.now);
        while let Some((task, ())) = self.timers.pop_expired(io.now) {
            self.dirty.insert(task);
        }
        while let Some(task) = self.dirty.pop_first() {
            let deadline = match task {
                Task::Subscription(id) => self.advance_subscription(io, election, id),
                Task::Channel(channel) => self.advance_channel(io, election, channel),
            };
            match deadline {
                Time::NEVER => _ = self.timers.remove(task),
                deadline => self.timers.insert(task, deadline, ()),
            }
        }
    }

    fn advance_subscription(
        &mut self,
        io: &mut Io,
        election: &Election,
        id: SubscriptionId,
    ) -> Time {
        let Some(subscription) = self.subscriptions.get_mut(&id).filter(|it| it.ready.is_none())
        else {
            return Time::NEVER;
        };
        let channel = subscription.query.channel;
        let feed = &mut self.channels.get_mut(&channel).expect("it has this subscription").feed;
        let had_feed = feed.is_some();
        let deadline =
            subscription.advance(&mut Context { io, election, outbox: &mut self.outbox }, id, feed);
        self.dirty.extend((feed.is_some() && !had_feed).then_some(Task::Channel(channel)));
        self.readable.extend(subscription.ready.is_some().then_some(id));
        deadline
    }

    fn advance_channel(&mut self, io: &mut Io, election: &Election, channel: ChannelId) -> Time {
        let now = io.now;
        let cx = &mut Context { io, election, outbox: &mut self.outbox };
        let is_up_to_date = election.is_up_to_date(now);
        let mut feed = self.channels.get_mut(&channel).and_then(|subscribed| {
            subscribed.feed.take_if(|_| is_up_to_date);
            subscribed.feed.as_mut()
        });
        let deadline = feed.as_mut().map_or(Time::NEVER, |feed| feed.advance(cx));
        self.children.serve(cx, channel, Source::of(now, election, feed.as_deref()));
        deadline
    }

    pub fn deadline(&self) -> Time {
        let has_readers = self.subscriptions.len() + self.children.len() > 0;
        let stale_at = self.up_to_date_until.filter(|_| has_readers).unwrap_or(Time::NEVER);
        self.timers.deadline().min(self.children.deadline()).min(stale_at)
    }
}
