//! Asks another member for a page, until one comes.
//!
//! A server that has nothing yet keeps the question and answers when it has, as in long polling. The
//! reader repeats the question, which shows each side that the other is there.

use rand::RngExt;
use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};

use super::page::{Page, PageQuery};
use super::record::ChannelId;
use crate::Time;
use crate::base::backoff::Backoff;
use crate::base::member::Peer;
use crate::election::{Election, To};
use crate::transport::Io;

/// A server that leaves this many questions in a row unanswered is given up.
const MAX_UNANSWERED: u32 = 3;
/// After this many relays have been silent, a voter is asked to serve the reader itself.
const MAX_SILENT_RELAYS: u32 = 2;
/// No tree is nearly as deep, so more than this means a circle.
pub(super) const MAX_DEPTH: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FetchId {
    pub channel: ChannelId,
    /// The subscription that catches up; `None` for the feed.
    pub subscription: Option<u64>,
    pub nonce: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub id: FetchId,
    pub query: PageQuery,
    pub is_repeat: bool,
    /// Whether it must not be redirected.
    pub is_direct: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fetched {
    /// `depth` counts the relays between a voter and the reader.
    Page { page: Page, depth: u8 },
    /// The server has the question, and will send a page or has.
    Waiting { depth: u8 },
    /// The server has enough readers, of which this is one.
    Redirect(Peer),
    /// The server is not up to date.
    Unavailable,
}

#[derive(Debug)]
pub(crate) enum FetchMessage {
    Fetch(Fetch),
    Fetched(FetchId, Fetched),
}

pub(super) type Outbox = Vec<(To, FetchMessage)>;

/// What every reader is handed.
pub(super) struct Context<'a> {
    pub io: &'a mut Io,
    pub election: &'a Election,
    pub outbox: &'a mut Outbox,
}

#[derive(Default)]
pub(super) struct Fetcher {
    /// A voter, or the relay that one has named.
    server: Option<To>,
    /// Whether that server has taken this reader on.
    pub is_attached: bool,
    /// The question that is unanswered, and its nonce.
    asked: Option<(PageQuery, u64)>,
    due_at: Time,
    unanswered: Backoff,
    /// Spaces the repeats while there is no news, and the attempts while no server is up to date.
    idle: Backoff,
    redirects: u8,
    /// How many servers have failed in a row, and how many of those were silent relays.
    failures: u32,
    silent_relays: u32,
}

impl Fetcher {
    /// Asks, if that is due. Returns when to call again.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        subscription: Option<u64>,
        query: PageQuery,
    ) -> Time {
        let (now, is_repeat) = (cx.io.now, self.is_asking(query));
        if is_repeat && now < self.due_at {
            return self.due_at;
        } else if !is_repeat {
            self.asked = Some((query, cx.io.rng.random()));
            (self.unanswered, self.idle) = Default::default();
        } else if self.unanswered.attempts >= MAX_UNANSWERED {
            self.silent_relays += u32::from(matches!(self.server, Some(To::Peer(_))));
            self.leave_server();
        }
        let (first, longest) = cx.election.resend_intervals();
        self.due_at = now + self.unanswered.next(first, longest);
        self.server = self.server.or_else(|| self.choose_voter(cx));
        if let (Some(server), Some((_, nonce))) = (self.server, self.asked) {
            let id = FetchId { channel: query.channel, subscription, nonce };
            let is_direct = self.silent_relays >= MAX_SILENT_RELAYS;
            cx.outbox
                .push((server, FetchMessage::Fetch(Fetch { id, query, is_repeat, is_direct })));
        }
        self.due_at
    }

    /// The leader has enough to send, so it is asked only once as many tries as there are voters have failed.
    fn choose_voter(&self, cx: &mut Context) -> Option<To> {
        let (me, voters) = (cx.io.me().uuid, cx.election.voters());
        let leader = cx.election.leader().map(|leader| leader.peer.uuid);
        let spared = leader.filter(|_| (self.failures as usize) < voters.len());
        let others = || voters.iter().copied().filter(|&id| id != me);
        let follower = others().filter(|&id| Some(id) != spared).choose(&mut cx.io.rng);
        follower.or_else(|| others().next()).map(To::Member)
    }

    fn leave_server(&mut self) {
        (self.server, self.is_attached, self.redirects) = (None, false, 0);
        (self.unanswered, self.failures) = (Backoff::default(), self.failures.saturating_add(1));
    }

    pub fn is_asking(&self, query: PageQuery) -> bool {
        self.asked.is_some_and(|(asked, _)| asked == query)
    }

    /// A new leader has brought the voters up to date, so a reader that has no server need not wait.
    pub fn retry_now(&mut self) {
        if !self.is_attached {
            (self.due_at, self.idle, self.failures) = Default::default();
        }
    }

    /// Returns the depth of a server that is up to date, and the page if it sent one.
    pub fn handle(
        &mut self,
        cx: &Context,
        from: Peer,
        nonce: u64,
        fetched: Fetched,
    ) -> Option<(u8, Option<Page>)> {
        self.asked.filter(|&(_, asked)| asked == nonce)?;
        let is_server = self.server.is_some_and(|server| match server {
            To::Peer(relay) => relay.uuid == from.uuid,
            voter => voter == To::Member(from.uuid),
        });
        let (now, (first, longest)) = (cx.io.now, cx.election.resend_intervals());
        let (depth, page) = match fetched {
            // A server that was given up may only be far away, and its page is as good as any.
            Fetched::Page { page, depth } if !is_server => return Some((depth, Some(page))),
            _ if !is_server => return None,
            Fetched::Page { page, depth } if depth < MAX_DEPTH => (depth, Some(page)),
            Fetched::Waiting { depth } if depth < MAX_DEPTH => (depth, None),
            Fetched::Redirect(relay) if self.redirects < MAX_DEPTH => {
                (self.server, self.is_attached) = (Some(To::Peer(relay)), false);
                (self.redirects, self.due_at, self.unanswered) =
                    (self.redirects + 1, now, Backoff::default());
                return None;
            }
            _ => {
                self.leave_server();
                self.due_at = now + self.idle.next(first, longest);
                return None;
            }
        };
        (self.is_attached, self.due_at) = (true, now + self.idle.next(first, longest));
        (self.unanswered, self.redirects, self.failures, self.silent_relays) = Default::default();
        Some((depth, page))
    }
}
