//! What all connections share: the memory budgets, the counters and the queue of events.

use std::collections::VecDeque;

use foldhash::HashMap;
use uuid::Uuid;

use super::message::{LinkEvent, Message, Outcome, SizeClass};
use crate::limits::{MAX_QUEUED_BYTES, MAX_QUEUED_BYTES_PER_MEMBER};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Resources {
    pub events: VecDeque<LinkEvent>,
    /// Bytes held in partly received messages.
    pub partial_bytes: usize,
    pub pieces_lost: u64,
    pub packets_refused: u64,
    /// Unsettled bytes for each target and (`None`) for all. Each channel and size class has its
    /// own budget, so that a flood of calls cannot keep out a vote, nor large replies a refusal.
    queued: HashMap<((u8, SizeClass), Option<Uuid>), usize>,
}

impl Resources {
    /// What a message counts for in a budget, with its bookkeeping.
    pub const fn cost(len: usize) -> usize {
        len + 256
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued.iter().filter(|((_, target), _)| target.is_none()).map(|(_, bytes)| bytes).sum()
    }

    pub fn push(&mut self, event: LinkEvent) {
        self.events.push_back(event);
    }

    pub fn admit(&mut self, message: &Message) -> Result<()> {
        let (class, cost) =
            ((message.channel.0, message.class()), Resources::cost(message.data.len()));
        let budgets = [
            (Some(message.to.uuid), "the send queue to this member", MAX_QUEUED_BYTES_PER_MEMBER),
            (None, "the send queue", MAX_QUEUED_BYTES),
        ];
        for (target, what, limit) in budgets {
            if self.queued.get(&(class, target)).unwrap_or(&0) + cost > limit {
                return Err(Error::Full { what, limit });
            }
        }
        for (target, ..) in budgets {
            *self.queued.entry((class, target)).or_default() += cost;
        }
        Ok(())
    }

    /// Returns an admitted message's share of the budgets.
    pub fn release(&mut self, message: &Message) {
        for target in [Some(message.to.uuid), None] {
            let key = ((message.channel.0, message.class()), target);
            let queued = self.queued.get_mut(&key).expect("the message was admitted");
            *queued -= Resources::cost(message.data.len());
            if *queued == 0 {
                self.queued.remove(&key);
            }
        }
    }

    pub fn settle(&mut self, message: &Message, outcome: Outcome) {
        self.release(message);
        let (to, channel, id) = (message.to.uuid, message.channel, message.id);
        self.push(LinkEvent::Settled { to, channel, id, outcome });
    }
}
