//! What all connections share: the memory budgets, the counters and the queue of events.

use std::collections::VecDeque;

use super::message::{Class, LinkEvent, Message, Outcome};
use crate::limits::MAX_QUEUED_BYTES;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Resources {
    pub events: VecDeque<LinkEvent>,
    /// Bytes held in partly received messages.
    pub partial_bytes: usize,
    pub pieces_lost: u64,
    pub packets_refused: u64,
    /// Unsettled bytes for all targets.
    queued: Vec<(Class, usize)>,
}

impl Resources {
    pub fn queued_bytes(&self) -> usize {
        self.queued.iter().map(|(_, bytes)| bytes).sum()
    }

    pub fn push(&mut self, event: LinkEvent) {
        self.events.push_back(event);
    }

    pub fn admit(&mut self, message: &Message) -> Result<()> {
        let queued = self.queued_in(message.class());
        if *queued + message.cost() > MAX_QUEUED_BYTES {
            return Err(Error::Full { what: "the send queue", limit: MAX_QUEUED_BYTES });
        }
        *queued += message.cost();
        Ok(())
    }

    /// Returns an admitted message's share of the budget.
    pub fn release(&mut self, message: &Message) {
        *self.queued_in(message.class()) -= message.cost();
    }

    fn queued_in(&mut self, class: Class) -> &mut usize {
        let index =
            self.queued.iter().position(|(other, _)| *other == class).unwrap_or_else(|| {
                self.queued.push((class, 0));
                self.queued.len() - 1
            });
        &mut self.queued[index].1
    }

    pub fn settle(&mut self, message: &Message, outcome: Outcome) {
        self.release(message);
        let (to, layer, id) = (message.to.uuid, message.layer, message.id);
        self.push(LinkEvent::Settled { to, layer, id, outcome });
    }
}
