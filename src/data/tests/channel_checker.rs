//! The promises of one channel, checked against all that its publishers and subscribers are told.

use std::collections::{BTreeMap, BTreeSet};

use crate::sim::uuid_of;
use crate::{Delivery, Error, Result};

/// A message is its number, and padding.
pub(super) fn message(number: u64, padding: usize) -> Vec<u8> {
    [&number.to_be_bytes()[..], &vec![0; padding]].concat()
}

/// The same for whoever saves it, so that a subscriber can check it.
pub(super) fn state_at(position: u64, scale: usize) -> Vec<u8> {
    (0..position as usize % 7 * scale).map(|at| (position as usize + at) as u8).collect()
}

struct Published {
    /// The host, and which of its runs.
    sender: (usize, u64),
    /// The highest position that anybody had been told of before.
    after: u64,
    is_refused: bool,
    position: Option<u64>,
}

#[derive(Default)]
pub(super) struct ChannelChecker {
    /// Whether `keep` is so small that messages are dropped.
    pub is_trimmed: bool,
    pub checkpoint_scale: usize,
    published: Vec<Published>,
    numbers: BTreeMap<u64, usize>,
    checkpoints: BTreeSet<u64>,
    pub last_checkpoint: u64,
    /// No gap has reached this position.
    after_gaps: u64,
}

impl ChannelChecker {
    pub fn last_position(&self) -> u64 {
        self.numbers.last_key_value().map_or(0, |(&position, _)| position)
    }

    /// Returns the new message's number.
    pub fn begin_publish(&mut self, sender: (usize, u64)) -> u64 {
        self.published.push(Published {
            sender,
            after: self.last_position(),
            is_refused: false,
            position: None,
        });
        self.published.len() as u64 - 1
    }

    pub fn end_publish(&mut self, number: u64, result: Result<u64>) {
        match result {
            Ok(position) => self.place(number as usize, position),
            Err(Error::Unconfirmed(_)) => {}
            Err(error) => {
                let published = &mut self.published[number as usize];
                assert!(
                    published.position.is_none(),
                    "unsafe: {number} was delivered, yet: {error}"
                );
                published.is_refused = true;
            }
        }
    }

    fn place(&mut self, number: usize, position: u64) {
        let published = &mut self.published[number];
        assert!(!published.is_refused, "unsafe: {number} was said not to be applied");
        assert!(position > published.after, "unsafe: {number} is before an earlier message");
        let known = *published.position.get_or_insert(position);
        assert!(known == position, "unsafe: {number} is at {known} and at {position}");
        let known = *self.numbers.entry(position).or_insert(number);
        assert!(known == number, "unsafe: position {position} has {known} and {number}");
    }

    pub fn begin_checkpoint(&mut self, position: u64) {
        self.checkpoints.insert(position);
    }

    /// Takes what a subscriber at `next` got, and returns its position after that.
    pub fn deliver(&mut self, mut next: u64, takes_checkpoints: bool, delivery: Delivery) -> u64 {
        match delivery {
            Delivery::Messages(messages) => {
                for message in messages.iter() {
                    let number = u64::from_be_bytes(*message.data.first_chunk().unwrap()) as usize;
                    assert!(
                        message.position == next,
                        "unsafe: {} follows {}",
                        message.position,
                        next - 1
                    );
                    assert!(
                        message.sender == uuid_of(self.published[number].sender.0),
                        "unsafe: its sender"
                    );
                    self.place(number, next);
                    next += 1;
                }
                next
            }
            Delivery::Checkpoint { position, state } => {
                let is_saved = self.checkpoints.contains(&position)
                    && state == state_at(position, self.checkpoint_scale);
                assert!(
                    takes_checkpoints && position >= next && is_saved,
                    "unsafe: checkpoint {position} at {next}"
                );
                position + 1
            }
            Delivery::Gap { first_lost, next: after } => {
                assert!(
                    self.is_trimmed && first_lost == next && after > next,
                    "unsafe: a gap from {first_lost} to {after} at {next}"
                );
                self.after_gaps = self.after_gaps.max(after);
                after
            }
        }
    }

    /// Follows a last subscriber, which has read all from `first_kept` on.
    pub fn finish(&self, first_kept: u64) {
        assert!(self.after_gaps <= first_kept, "unsafe: a gap had messages that are still kept");
        assert!(self.is_trimmed || first_kept == 1, "unsafe: messages were dropped");
        let mut last_of = BTreeMap::new();
        for (position, &number) in &self.numbers {
            let earlier = last_of.insert(self.published[number].sender, number);
            assert!(
                earlier < Some(number),
                "unsafe: position {position} is out of its sender's order"
            );
        }
    }
}
