//! One subscriber's position in a channel, and the one delivery that waits for its host.

use super::delivery::{Delivery, Messages};
use super::feed::Feed;
use super::fetch::{Context, Fetched, Fetcher};
use super::page::{self, CheckpointUse, Page, PageQuery, end_of_segments};
use super::record::Checkpoint;
use super::writer::Opened;
use crate::base::member::Peer;
use crate::limits::MAX_CHECKPOINT;
use crate::log::MAX_TERM;
use crate::{Result, SubscriptionId, Time};

/// A host gets one delivery for each poll, and each poll may bring several pages. So a delivery from
/// this member's own memory, which copies nothing, has up to 1 MiB.
const PAGES_PER_DELIVERY: usize = 8;

/// Where a subscription starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Start {
    /// `None` for the channel's next message.
    pub from: Option<u64>,
    pub takes_checkpoints: bool,
}

pub(super) struct Subscription {
    /// What it reads next.
    pub query: PageQuery,
    /// Where the channel ended when it began. A feed that it starts begins no earlier.
    opened_at: u64,
    /// The part of a checkpoint that has arrived.
    state: Vec<u8>,
    pub fetcher: Fetcher,
    pub ready: Option<Result<Delivery>>,
}

impl Subscription {
    pub fn new(start: Start, opened: Opened) -> Subscription {
        let from = start.from.unwrap_or(opened.end);
        let checkpoint = match start.takes_checkpoints {
            true if opened.checkpoint >= from => CheckpointUse::AtLeast(opened.checkpoint),
            true => CheckpointUse::IfLost,
            false => CheckpointUse::Never,
        };
        let query = PageQuery { channel: opened.channel, from, checkpoint };
        Subscription {
            query,
            opened_at: opened.end,
            state: Vec::new(),
            fetcher: Fetcher::default(),
            ready: None,
        }
    }

    /// Reads on, unless a delivery waits. Returns when to call again, if nothing else happens.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        id: SubscriptionId,
        feed: &mut Option<Feed>,
    ) -> Time {
        let (query, now) = (self.query, cx.io.now);
        let size = cx.election.options().log_sizes.page() * PAGES_PER_DELIVERY;
        if self.ready.is_some() {
            return Time::NEVER;
        } else if let Some(page) = page::read(cx.election, now, query, size) {
            self.accept(page);
            // A checkpoint is read a chunk at a time, so that the node does other work between.
            return if self.ready.is_none() && self.query != query { now } else { Time::NEVER };
        } else if cx.election.is_up_to_date(now) {
            return Time::NEVER;
        }
        let feed =
            feed.get_or_insert_with(|| Feed::new(query.channel, query.from.max(self.opened_at)));
        let wants_checkpoint =
            matches!(query.checkpoint, CheckpointUse::AtLeast(_) | CheckpointUse::Resume(..));
        match feed.read(query.from, size) {
            Some(page @ Page::Ended(_)) => self.accept(page),
            page if wants_checkpoint || matches!(page, Some(Page::Gap { .. })) => {
                return self.fetcher.advance(cx, Some(id.0), query);
            }
            page => page.into_iter().for_each(|page| self.accept(page)),
        }
        Time::NEVER
    }

    pub fn handle(&mut self, cx: &Context, from: Peer, nonce: u64, fetched: Fetched) {
        if self.ready.is_none()
            && self.fetcher.is_asking(self.query)
            && let Some((_, Some(page))) = self.fetcher.handle(cx, from, nonce, fetched)
        {
            self.accept(page);
        }
    }

    /// Ignores a page that does not continue from its position.
    fn accept(&mut self, page: Page) {
        let from = self.query.from;
        let (delivery, next) = match page {
            Page::Segments { segments, .. } => {
                let Some(end) = end_of_segments(&segments, from) else { return };
                (Delivery::Messages(Messages::new(segments, from)), end)
            }
            Page::Chunk { checkpoint, offset, bytes }
                if self.add_chunk(checkpoint, offset, &bytes) =>
            {
                let (position, state) = (checkpoint.position, std::mem::take(&mut self.state));
                (Delivery::Checkpoint { position, state }, position + 1)
            }
            Page::Gap { next } if next > from => (Delivery::Gap { first_lost: from, next }, next),
            Page::Ended(end) => return self.ready = Some(Err(end.into())),
            Page::Chunk { .. } | Page::Gap { .. } => return,
        };
        if self.query.checkpoint != CheckpointUse::Never {
            (self.query.checkpoint, self.state) = (CheckpointUse::IfLost, Vec::new());
        }
        (self.ready, self.query.from) = (Some(Ok(delivery)), next);
    }

    /// Returns whether the checkpoint is whole.
    fn add_chunk(&mut self, checkpoint: Checkpoint, offset: usize, bytes: &[u8]) -> bool {
        let PageQuery { from, checkpoint: usage, .. } = self.query;
        let is_valid = (from..MAX_TERM).contains(&checkpoint.position)
            && offset.saturating_add(bytes.len()) <= checkpoint.size
            && checkpoint.size <= MAX_CHECKPOINT;
        let is_first = offset == 0 && usage != CheckpointUse::Never;
        if !is_valid || !is_first && usage != CheckpointUse::Resume(checkpoint, offset) {
            return false;
        } else if is_first {
            self.state = Vec::with_capacity(checkpoint.size);
        }
        self.state.extend(bytes);
        self.query.checkpoint = CheckpointUse::Resume(checkpoint, self.state.len());
        self.state.len() == checkpoint.size
    }
}
