//! What the parts of an election are handed with each input.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use uuid::Uuid;

use super::message::{Message, Priority, Receipt, To};
use super::{Context, ElectionOptions, Output};
use crate::Time;
use crate::base::member::Peer;

pub(super) struct Step<'a> {
    pub now: Time,
    pub unix_time: Duration,
    pub me: Peer,
    pub rng: &'a mut StdRng,
    pub options: &'a ElectionOptions,
    /// Whether the host would take the lead: it is not stalled and has not just resigned.
    pub is_willing: bool,
    pub out: &'a mut VecDeque<Output>,
    /// Messages to this member, which is one of its own voters. They are handled within the step.
    pub local: VecDeque<Message>,
}

impl<'a> Step<'a> {
    pub fn new(
        cx: &'a mut Context,
        options: &'a ElectionOptions,
        is_willing: bool,
        out: &'a mut VecDeque<Output>,
    ) -> Step<'a> {
        let local = VecDeque::new();
        let Context { now, unix_time, me, .. } = *cx;
        Step { now, unix_time, me, rng: cx.rng, options, is_willing, out, local }
    }

    pub fn send(&mut self, to: To, message: Message) {
        if to == To::Member(self.me.uuid) || to == To::Peer(self.me) {
            self.local.push_back(message);
        } else {
            self.out.push_back(Output::Send(to, message));
        }
    }

    pub fn send_each(&mut self, ids: impl IntoIterator<Item = Uuid>, message: &Message) {
        ids.into_iter().for_each(|id| self.send(To::Member(id), message.clone()));
    }

    pub fn reply(&mut self, to: Peer, message: Message) {
        self.send(To::Peer(to), message);
    }

    pub fn warn(&mut self, text: String) {
        self.out.push_back(Output::Warning(text));
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { boot: self.me.boot, nanos: self.now.as_nanos() }
    }

    /// Whether an answer is to a question that this run of the member asked.
    pub fn owns(&self, receipt: Receipt) -> bool {
        receipt.boot == self.me.boot && receipt.asked_at() <= self.now
    }

    pub fn priority(&self) -> Priority {
        (self.options.rank, self.me.uuid)
    }

    /// Every timer is a fraction of the lease, so that one option tunes them all.
    pub fn after(&self, fraction: u32) -> Time {
        self.now + self.options.lease / fraction
    }

    /// A random span of up to that fraction of the lease.
    pub fn jitter(&mut self, fraction: u32) -> Duration {
        (self.options.lease / fraction).mul_f64(self.rng.random())
    }
}
