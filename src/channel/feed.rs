//! The newest messages of one channel, on a member that has no up-to-date log.
//!
//! A feed follows the channel whatever its host does. Its member's subscriptions read from it, and so
//! do the members that it relays to. So a slow host slows nobody.

use std::collections::VecDeque;

use super::fetch::{Context, Fetched, Fetcher};
use super::page::{CheckpointUse, End, Page, PageQuery, end_of_segments};
use super::record::ChannelId;
use super::segment::Segment;
use crate::Time;
use crate::base::member::Peer;
use crate::log::{Sizes, take_about};

/// A feed keeps this many batches of the log: 1 MiB.
const KEPT_BATCHES: usize = 16;
/// A feed that has not been at the end for this many leases is too slow to relay.
const STALE_LEASES: u32 = 2;

pub(super) struct Feed {
    channel: ChannelId,
    segments: VecDeque<Segment>,
    bytes: usize,
    end: u64,
    ended: Option<End>,
    pub fetcher: Fetcher,
    depth: u8,
    up_to_date_until: Time,
}

impl Feed {
    pub fn new(channel: ChannelId, from: u64) -> Feed {
        Feed {
            channel,
            segments: VecDeque::new(),
            bytes: 0,
            end: from,
            ended: None,
            fetcher: Fetcher::default(),
            depth: 0,
            up_to_date_until: Time::ZERO,
        }
    }

    /// The depth of its readers, if it is fit to serve any.
    pub fn depth(&self, now: Time) -> Option<u8> {
        (self.fetcher.is_attached && now < self.up_to_date_until)
            .then(|| self.depth.saturating_add(1))
    }

    /// A gap only says that this feed lacks the messages. `None` if it has nothing yet.
    pub fn read(&self, from: u64, size: usize) -> Option<Page> {
        let first = self.segments.front().map_or(self.end, |segment| segment.first);
        if let Some(end) = self.ended {
            return Some(Page::Ended(end));
        } else if from < first {
            return Some(Page::Gap { next: first });
        }
        let rest = self.segments.range(self.segments.partition_point(|it| it.end <= from)..);
        let segments = take_about(rest.cloned(), size, Segment::size);
        let is_last = segments.last()?.end == self.end;
        Some(Page::Segments { segments, is_last })
    }

    /// Returns when to call again.
    pub fn advance(&mut self, cx: &mut Context) -> Time {
        let query =
            PageQuery { channel: self.channel, from: self.end, checkpoint: CheckpointUse::Never };
        if self.ended.is_some() { Time::NEVER } else { self.fetcher.advance(cx, None, query) }
    }

    pub fn handle(&mut self, cx: &Context, from: Peer, nonce: u64, fetched: Fetched) {
        let Some((depth, page)) = self.fetcher.handle(cx, from, nonce, fetched) else { return };
        self.depth = depth;
        if matches!(page, None | Some(Page::Segments { is_last: true, .. })) {
            self.up_to_date_until = cx.io.now + cx.election.pace() * STALE_LEASES;
        }
        match page {
            Some(Page::Segments { segments, .. }) => {
                self.extend(segments, cx.election.options().log_sizes)
            }
            Some(Page::Gap { next }) if next > self.end => {
                (self.segments, self.bytes, self.end) = (VecDeque::new(), 0, next);
            }
            Some(Page::Ended(end)) => {
                (self.segments, self.bytes, self.ended) = (VecDeque::new(), 0, Some(end))
            }
            _ => {}
        }
    }

    fn extend(&mut self, segments: Vec<Segment>, sizes: Sizes) {
        let Some(end) = end_of_segments(&segments, self.end) else { return };
        while self.bytes > sizes.batch * KEPT_BATCHES
            && let Some(oldest) = self.segments.pop_front()
        {
            self.bytes -= oldest.size();
        }
        self.bytes += segments.iter().map(Segment::size).sum::<usize>();
        self.segments.extend(segments);
        self.end = end;
    }
}
