//! The feeds that this member serves: its children in each channel's tree.
//!
//! A member that has enough children sends a newcomer on to one of them. So no voter's traffic grows
//! with the number of subscribers, and 4,000 of them are three hops from a voter.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::seq::IteratorRandom;
use uuid::Uuid;

use super::feed::Feed;
use super::fetch::{Context, Fetch, FetchMessage, Fetched};
use super::page::{self, Page, PageQuery};
use super::record::ChannelId;
use crate::Time;
use crate::base::deadline_map::DeadlineMap;
use crate::base::member::Peer;
use crate::election::{Election, To};
use crate::transport::is_client_address;

/// In all channels. Clients cannot relay, so a member may have many more than its share.
const MAX_CHILDREN: usize = 65_536;
/// A child repeats its question at least twice a second.
const CHILD_LIFETIME: Duration = Duration::from_secs(2);

/// What a member that is up to date serves from: its feed, or else its log.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    feed: Option<&'a Feed>,
    depth: u8,
}

impl<'a> Source<'a> {
    pub fn of(now: Time, election: &Election, feed: Option<&'a Feed>) -> Option<Source<'a>> {
        match election.is_up_to_date(now) {
            true => Some(Source { feed: None, depth: 0 }),
            false => Some(Source { feed, depth: feed?.depth(now)? }),
        }
    }

    fn read(self, cx: &Context, query: PageQuery) -> Option<Page> {
        let size = cx.election.options().log_sizes.page();
        match self.feed {
            Some(feed) => feed.read(query.from, size),
            None => page::read(cx.election, cx.io.now, query, size),
        }
    }
}

struct Child {
    peer: Peer,
    /// Its question, until that is answered.
    waiting: Option<Fetch>,
}

#[derive(Default)]
pub(super) struct Children(DeadlineMap<(ChannelId, Uuid), Child>);

fn keys(channel: ChannelId) -> RangeInclusive<(ChannelId, Uuid)> {
    (channel, Uuid::nil())..=(channel, Uuid::max())
}

pub(super) fn reply(cx: &mut Context, to: Peer, fetch: Fetch, fetched: Fetched) {
    cx.outbox.push((To::Peer(to), FetchMessage::Fetched(fetch.id, fetched)));
}

impl Children {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn channels(&self) -> impl Iterator<Item = ChannelId> {
        self.0.iter().map(|((channel, _), _)| channel)
    }

    /// Takes a feed's question. Without a source this member is not up to date.
    pub fn admit(&mut self, cx: &mut Context, peer: Peer, fetch: Fetch, source: Option<Source>) {
        let key = (fetch.query.channel, peer.uuid);
        let is_new = self.0.get(key).is_none();
        let Some(source) = source.filter(|_| !is_new || self.0.len() < MAX_CHILDREN) else {
            return reply(cx, peer, fetch, Fetched::Unavailable);
        };
        let children = || self.0.range(keys(key.0)).map(|(_, child)| child.peer);
        if is_new
            && !fetch.is_direct
            && children().nth(cx.election.options().log_sizes.fan_out - 1).is_some()
        {
            let relays = children().filter(|child| !is_client_address(child.addr));
            if let Some(relay) = relays.choose(&mut cx.io.rng) {
                return reply(cx, peer, fetch, Fetched::Redirect(relay));
            }
        }
        if is_new || fetch.is_repeat {
            reply(cx, peer, fetch, Fetched::Waiting { depth: source.depth });
        }
        let page = source.read(cx, fetch.query);
        let waiting = page.is_none().then_some(fetch);
        self.0.insert(key, cx.io.now + CHILD_LIFETIME, Child { peer, waiting });
        if let Some(page) = page {
            reply(cx, peer, fetch, Fetched::Page { page, depth: source.depth });
        }
    }

    /// Answers the questions that the source has a page for. Without one it sends all children away.
    pub fn serve(&mut self, cx: &mut Context, channel: ChannelId, source: Option<Source>) {
        let Some(source @ Source { depth, .. }) = source else { return self.dismiss(cx, channel) };
        // Children mostly wait at one position.
        let mut last: Option<(PageQuery, Option<Page>)> = None;
        for (_, child) in self.0.range_mut(keys(channel)) {
            let Some(fetch) = child.waiting else { continue };
            last.take_if(|(query, _)| *query != fetch.query);
            if let (_, Some(page)) =
                last.get_or_insert_with(|| (fetch.query, source.read(cx, fetch.query)))
            {
                reply(cx, child.peer, fetch, Fetched::Page { page: page.clone(), depth });
                child.waiting = None;
            }
        }
    }

    fn dismiss(&mut self, cx: &mut Context, channel: ChannelId) {
        while let Some(key) = { self.0.range(keys(channel)).next().map(|(key, _)| key) } {
            if let Some(Child { peer, waiting: Some(fetch) }) = self.0.remove(key) {
                reply(cx, peer, fetch, Fetched::Unavailable);
            }
        }
    }

    pub fn expire(&mut self, now: Time) {
        while self.0.pop_expired(now).is_some() {}
    }

    pub fn deadline(&self) -> Time {
        self.0.deadline()
    }
}
